#pragma once

#include <optional>

#include "engines/session.h"

namespace mind::engines {

// One call of fixed shapes, with everything prepared. It serves one thread at a time. With one
// thread of its own, a call that neither prints nor fails allocates nothing, takes no lock and
// makes no system call.
class ExtremeEngine {
 public:
  // `examples` give the shapes; without them each open dimension is 1. The engine has a buffer for
  // each input, which starts with the example's elements if it has any, and otherwise with zeros.
  // With `block_axis`, the examples' extent on that open axis is the most that `set_block` takes.
  explicit ExtremeEngine(const Model& model, List<Tensor> examples = {}, int threads = 1,
                         Poll poll = {}, std::string_view block_axis = {},
                         std::function<void(std::string_view)> on_print = {});

  const std::vector<NamedTensor>& inputs() const { return inputs_; }
  const std::vector<NamedTensor>& outputs() const { return outputs_; }
  // It holds the state that the model declares.
  Session& session() { return session_; }

  // The extent of the block's axis from now on. The buffers stay where they are.
  void set_block(int64_t extent);

  // From now on, each call that succeeds copies that output to the buffer of that input.
  void carry(std::string_view input, std::string_view output);
  bool is_carried(size_t input) const;
  // Gives the carried inputs what they held when `carry` was called, and the model's state its
  // initial values.
  void reset();

  // One address for each input and output. Null, as an address or as a whole list, stands for the
  // engine's own buffer. An output may overlap an input.
  void run(const void* const* inputs = nullptr, void* const* outputs = nullptr);
  // The same with only the first input that is not carried, and the first output.
  void infer(const void* input, int64_t input_bytes, void* output, int64_t output_bytes);

 private:
  struct Buffer {
    std::byte* own;
    int64_t bytes;
    uintptr_t misaligned_bits;
  };
  struct Link {
    size_t input;
    size_t output;
    Tensor initial;
  };
  struct Addresses {
    const void* input;
    int64_t input_bytes;
    void* output;
    int64_t output_bytes;

    bool operator==(const Addresses&) const = default;
  };

  static Buffer add_buffer(std::vector<NamedTensor>& list, const std::string& name,
                           const Tensor& example, int64_t room);
  void warm_up();
  bool overlaps_input(const void* output, int64_t bytes) const;
  void check_and_infer(const Addresses& addresses);
  void carry_states();

  Session session_;
  std::vector<NamedTensor> inputs_;
  std::vector<NamedTensor> outputs_;
  std::vector<Buffer> input_buffers_;
  std::vector<Buffer> output_buffers_;
  std::vector<Link> links_;
  size_t first_free_input_ = 0;

  // What the runner gets in this call.
  std::vector<const void*> sources_;
  std::vector<void*> targets_;
  // What `infer` passes to `run`: all null but one.
  std::vector<const void*> only_input_;
  std::vector<void*> only_output_;
  // Set while the runner is bound to them, so that the same call again needs no checks.
  std::optional<Addresses> latest_infer_;
};

}  // namespace mind::engines

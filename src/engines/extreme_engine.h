#pragma once

#include <optional>

#include "engines/samples.h"

namespace mind::engines {

// One call of fixed shapes, with everything prepared. It serves one thread at a time. With one
// thread of its own, a call that neither prints nor fails allocates nothing, takes no lock and
// makes no system call.
class ExtremeEngine {
 public:
  // `examples` give the shapes; without them each open dimension is 1. The engine has a buffer for
  // each input, which starts with the example's elements if it has any, and otherwise with zeros.
  explicit ExtremeEngine(const Model& model, List<Tensor> examples = {}, int threads = 1,
                         Poll poll = {});

  const std::vector<NamedTensor>& inputs() const { return inputs_; }
  const std::vector<NamedTensor>& outputs() const { return outputs_; }
  Runner& runner() { return runner_; }

  // From now on, each call that succeeds copies that output to the buffer of that input.
  void carry(std::string_view input, std::string_view output);
  bool is_carried(size_t input) const;
  // Gives the carried inputs what they held when `carry` was called.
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

  ExtremeEngine(const Model& model, const Specialization& compiled, List<Tensor> examples,
                Poll poll);
  static Buffer add_buffer(std::vector<NamedTensor>& list, const std::string& name,
                           const Tensor& example);
  void warm_up();
  bool overlaps_input(const void* output, int64_t bytes) const;
  void check_and_infer(const Addresses& addresses);
  void carry_states();

  Runner runner_;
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

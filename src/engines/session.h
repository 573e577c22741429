#pragma once

#include "engines/samples.h"

namespace mind::engines {

// A model's state, and the calls that carry it on. It serves one thread at a time.
//
// State of one shape is updated in place. State that grows, as a decoder's cache does, goes back
// and forth between two buffers.
class Session {
 public:
  // 0 threads stands for the model's own choice.
  explicit Session(const Model& model, int threads = 0, Poll poll = {});

  const Model& model() const { return model_; }

  // Prepares calls with the examples' shapes, and with each smaller extent from 1 on the open axis
  // `block_axis`, if one is named. On one thread, those calls allocate nothing.
  void prepare(List<Tensor> examples, std::string_view block_axis = {});
  // The same for blocks of up to `most`, with 1 on the other open axes. The block's axis is by
  // default the last of the open ones.
  void prepare_blocks(int64_t most, std::string_view block_axis = {});

  std::vector<NamedTensor> run(List<Tensor> arguments);

  // A run in two steps, into the caller's memory. The first reads only the arguments' types, and
  // gives those of the outputs. It holds for any number of runs, unless the state grows.
  std::span<const TensorType> select(List<Tensor> arguments);
  // The same for a block that has been prepared.
  std::span<const TensorType> select_block(int64_t extent);
  // The outputs overlap nothing.
  void run(List<const void*> inputs, List<void*> outputs) {
    states_.empty() ? selected_->runner.run(inputs, outputs) : run_with_state(inputs, outputs);
  }
  // These are of the selected shapes.
  const Executable& executable() const { return selected_->runner.executable(); }
  std::span<const std::string> output_names() const {
    return std::span(selected_->specialization->output_names).subspan(states_.size());
  }
  // The most that an output takes in any prepared call.
  int64_t most_output_bytes(size_t index) const;

  void reset();
  // Copies. Before the first call, an open extent that does not grow is 1.
  std::vector<NamedTensor> state() const;
  void set_state(std::string_view name, const Tensor& value);

  std::function<void(std::string_view)> on_print;

 private:
  struct Shapes {
    std::shared_ptr<const Specialization> specialization;
    Runner runner;
  };
  // Memory on the model's device, which is kept as the value grows and shrinks.
  struct Store {
    Tensor value;  // It has elements only on the CPU.
    Buffer memory;

    void resize(const TensorType& type, Device device);
    void assign(const Tensor& tensor, Device device);
    Tensor copy() const;
  };
  struct State {
    Store now;
    Store next;
    TensorType initial_type;
    std::optional<Tensor> initial;
    bool is_initial = true;
  };

  std::vector<Tensor> with_states(List<Tensor> arguments);
  std::unique_ptr<Shapes> make_shapes(List<Tensor> all,
                                      const std::shared_ptr<WorkingMemory>& memory) const;
  Shapes* find_prepared(List<Tensor> arguments);
  void restart(State& state);
  void expect_whole() const;
  bool depends_on_data(List<Tensor> all) const;
  Device device() const { return model_.options().device; }
  void run_with_state(List<const void*> inputs, List<void*> outputs);

  Model model_;
  Model exposed_;
  Poll poll_;
  std::vector<State> states_;
  bool is_damaged_ = false;

  std::vector<std::unique_ptr<Shapes>> prepared_;  // By falling extent of the block.
  std::optional<std::pair<size_t, int>> block_place_;
  std::unique_ptr<Shapes> latest_;  // Of those that were not prepared.
  Shapes* selected_ = nullptr;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<Device> devices_;
};

}  // namespace mind::engines

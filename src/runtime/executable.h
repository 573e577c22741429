#pragma once

#include <atomic>
#include <functional>

#include "base/function_ref.h"
#include "base/memory.h"
#include "cpu/kernel.h"
#include "ir/graph.h"
#include "passes/pass_log.h"
#include "plan/plan.h"
#include "runtime/back_end.h"
#include "runtime/compiled_graph.h"
#include "runtime/kernel_table.h"
#include "runtime/options.h"
#include "runtime/tiers.h"
#include "runtime/working_memory.h"

namespace mind {

class Segments;

// A graph optimised, planned and prepared for this machine and for one set of input shapes. Threads
// can share it; each runs it through a `Runner` of its own. Only its tier ever changes.
class Executable {
 public:
  // If the graph's parameters have symbolic extents, it is for their hints.
  Executable(GraphPtr graph, const CompileOptions& options, PassLog* log = nullptr);
  Executable(std::shared_ptr<const CompiledGraph> compiled, Extents extents);
  Executable(std::shared_ptr<const Segments> segments, std::vector<TensorType> input_types);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  // The same compiled graph for other input shapes. Null if it does not hold for those.
  std::shared_ptr<const Executable> rebound(List<TensorType> inputs) const;
  const CompileOptions& options() const;

  // After the passes. It may have symbols, which `fixed_graph` replaces with their values.
  const Graph& graph() const { return *graph_; }
  GraphPtr fixed_graph() const;
  // Set if some shapes depend on data. The plan is then empty, the output types may have symbols,
  // and only the `Runner::run` that takes tensors can run it.
  const Segments* segments() const { return segments_.get(); }
  // Fails if they do. `what` cannot be done without fixed shapes.
  void expect_fixed_shapes(std::string_view what) const;
  std::span<const plan::InPlace> in_place() const;
  bool has_large_steps() const { return has_large_steps_; }
  // Whether it only bound a graph that was compiled already.
  bool is_bound() const { return extents_.has_value(); }
  // About what it and a runner take, without working memory, weights and what it shares.
  int64_t memory_bytes() const;
  const plan::Plan& plan() const { return plan_; }
  const cpu::Target& target() const { return target_; }
  // Null on the CPU.
  const DeviceProgram* device_program() const { return device_program_.get(); }
  const std::vector<TensorType>& input_types() const { return input_types_; }
  const std::vector<TensorType>& output_types() const { return output_types_; }

  // The tier that the next run takes, and the one in which it ends up.
  int tier() const { return kernels().tier(); }
  int final_tier() const { return final_tier_; }

  // Goes to the final tier now, and not by call count.
  void promote() const { enter(final_tier_); }

  // Counts a call, promotes if that is due, and gives the kernels for it.
  const KernelTable& kernels_for_call() const;

  // These describe the present tier.
  const KernelTable& kernels() const { return *current_.load(std::memory_order_acquire); }

  int64_t scratch_bytes() const { return kernels().scratch_bytes(); }
  int thread_count() const { return kernels().thread_count(); }

  // The steps that are kernels, whether or not a tier fuses them.
  int64_t kernel_count() const;

  // The plan, one line a step.
  std::string describe() const;

 private:
  void enter(int tier) const;
  void prepare(PassLog* log);

  std::shared_ptr<const CompiledGraph> compiled_;
  std::optional<Extents> extents_;
  std::shared_ptr<const Segments> segments_;
  GraphPtr graph_;
  plan::Plan plan_;
  cpu::Target target_;
  std::vector<TensorType> input_types_;
  std::vector<TensorType> output_types_;
  int64_t cache_bytes_;  // 0 without fusion.
  int final_tier_;
  bool has_large_steps_ = false;
  std::unique_ptr<DeviceProgram> device_program_;
  std::optional<KernelTable> first_;
  // A lower tier stays alive, since another thread may still be running it.
  mutable std::atomic<const KernelTable*> promoted_[kTopTier] = {};
  mutable std::atomic<const KernelTable*> current_ = nullptr;
};

// The memory to run an executable in, for one thread at a time.
class Runner {
 public:
  // Runners that wait in a cache share their working memory, and their runs may allocate it.
  enum class Memory : uint8_t { kOwn, kShared };

  // With kOwn, runners that take turns may be given one `working` memory. If a later one makes it
  // grow, the others must be promoted again.
  explicit Runner(std::shared_ptr<const Executable> executable, Memory memory = Memory::kOwn,
                  std::shared_ptr<WorkingMemory> working = nullptr);
  Runner(Runner&&) = default;
  Runner& operator=(Runner&&) = default;
  ~Runner();

  const Executable& executable() const { return *executable_; }

  // Promotes the executable now, so that no later run does. Real-time callers need this.
  void promote();

  // On the CPU it allocates nothing, unless the program prints or fails, or this call enters a new
  // tier. Every tensor is dense, is in host memory and has the executable's type. No output
  // overlaps another tensor, but that each of `in_place` is its input. In a bool input, any byte
  // but 0 is true.
  void run(List<const void*> inputs, List<void*> outputs);

  // The same, with tensors that may be on the executable's device. It waits for the device only if
  // an output is in host memory, or if the plan branches or checks indices.
  void run_operands(const Operands& operands);
  // What it holds of a device's memory.
  int64_t device_bytes() const { return device_ != nullptr ? device_->memory_bytes() : 0; }

  // Checks the inputs' types, and allocates the outputs. It may throw `UnmetGuard`.
  std::vector<Tensor> run(List<Tensor> inputs);

  // How many runs have failed after they began to change an input in place.
  int64_t unfinished_updates() const { return unfinished_updates_; }

  // Takes each printed line, without its newline. By default lines go to standard output.
  std::function<void(std::string_view)> on_print;
  // Called now and then in a long run. It may throw to stop the run, and so is not called once an
  // output has begun to take the place of an input.
  std::function<void()> on_poll;

 private:
  void adopt(const KernelTable& kernels);
  WorkingMemory::Size memory_size() const;
  void bind_memory(WorkingMemory::Size size);
  void bind_constants();
  void list_calls();
  List<const void*> with_canonical_bools(const Operands& operands);
  void run_in_shared_memory(List<const void*> inputs, List<void*> outputs);
  void run_in_bound_memory(List<const void*> inputs, List<void*> outputs);
  void run_on_host(size_t& step);
  bool has_overwritten(size_t step) const;
  void run_observed(size_t& step);
  void run_on_device(const Operands& operands);
  template <class Machine>
  void run_steps(size_t& step, const Machine& machine);
  void print(const plan::Print& action, FunctionRef<Tensor(size_t)> value_at) const;

  // An argument that lies in the caller's memory, and so is set on each run.
  struct Binding {
    uint32_t argument;
    uint32_t tensor;
    int64_t offset;
  };

  // A plan of a few small kernels and nothing else runs from a flat list of these. Through the
  // general loop, small MLPs at batch 1 took 9% longer from C++ on Zen 5.
  struct ListedKernel {
    const cpu::Kernel* kernel;
    uint32_t first_argument;
    uint32_t step;
  };

  // A run from that list reads only these, and touches no cache line of the executable or its plan.
  uint32_t input_count_;
  uint32_t output_count_;
  bool flushes_subnormals_;
  bool has_bool_inputs_ = false;
  bool is_in_final_tier_ = false;
  bool borrows_memory_ = false;
  std::unique_ptr<DeviceRunner> device_;  // It takes the place of the memory here.
  std::byte* scratch_ = nullptr;
  std::vector<std::byte*> arguments_;
  std::vector<Binding> input_bindings_;
  std::vector<Binding> output_bindings_;
  std::vector<ListedKernel> calls_;  // Empty if the plan needs the general loop.

  std::shared_ptr<const Executable> executable_;
  const KernelTable* kernels_ = nullptr;
  bool may_share_memory_;
  std::shared_ptr<WorkingMemory> memory_;
  std::byte* arena_ = nullptr;  // Where the arguments point.
  bool has_large_steps_ = false;
  int64_t unfinished_updates_ = 0;

  // Each has room for a copy, which is touched only if the caller's bytes are not all 0 or 1.
  struct BoolInput {
    uint32_t index;
    size_t count;
    AlignedBytes copy;
  };
  std::vector<BoolInput> bool_inputs_;
  std::vector<const void*> checked_inputs_;
  std::vector<std::unique_ptr<Runner>> of_segments_;
};

// To standard output, with a newline.
void print_line(std::string line);

// Compiles and runs once.
std::vector<Tensor> run_graph(GraphPtr graph, List<Tensor> inputs,
                              const CompileOptions& options = {});

// The `Evaluator` for front ends and constant folding.
std::vector<Tensor> evaluate_constants(const Graph& graph);

}  // namespace mind

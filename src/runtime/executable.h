#pragma once

#include <atomic>
#include <functional>

#include "base/function_ref.h"
#include "base/memory.h"
#include "cpu/kernel.h"
#include "ir/graph.h"
#include "passes/pass_log.h"
#include "plan/plan.h"
#include "runtime/device.h"
#include "runtime/kernel_table.h"
#include "runtime/options.h"
#include "runtime/tiers.h"
#include "runtime/working_memory.h"

namespace mind {

// A graph optimised, planned and prepared for this machine. Threads can share it; each runs it
// through a `Runner` of its own. Only its tier ever changes.
class Executable {
 public:
  Executable(GraphPtr graph, const CompileOptions& options, PassLog* log = nullptr);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  const Graph& graph() const { return *graph_; }  // After the passes.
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
  const cpu::Kernel* kernel(size_t step) const { return kernels()[step].kernel; }
  int64_t scratch_bytes() const { return kernels().scratch_bytes(); }
  int thread_count() const { return kernels().thread_count(); }

  // The steps that are kernels, whether or not a tier fuses them.
  int64_t kernel_count() const;

  // For each step, the first of those that the final tier interleaves with it, a tile at a time.
  std::vector<size_t> tiled_run_starts() const;

  // The plan, one line a step.
  std::string describe() const;

 private:
  void enter(int tier) const;

  GraphPtr graph_;
  plan::Plan plan_;
  cpu::Target target_;
  std::vector<TensorType> input_types_;
  std::vector<TensorType> output_types_;
  int64_t cache_bytes_;  // 0 without fusion.
  int final_tier_;
  std::unique_ptr<DeviceProgram> device_program_;
  std::optional<KernelTable> first_;
  // A lower tier stays alive, since another thread may still be running it.
  mutable std::atomic<const KernelTable*> promoted_[kTopTier] = {};
  mutable std::atomic<const KernelTable*> current_ = nullptr;
  mutable std::atomic<int> calls_ = 0;
};

// The memory to run an executable in, for one thread at a time.
class Runner {
 public:
  // Runners that wait in a cache share their working memory, and their runs may allocate it.
  enum class Memory : uint8_t { kOwn, kShared };

  explicit Runner(std::shared_ptr<const Executable> executable, Memory memory = Memory::kOwn);
  Runner(Runner&&) = default;
  Runner& operator=(Runner&&) = default;
  ~Runner();

  const Executable& executable() const { return *executable_; }

  // Promotes the executable now, so that no later run does. Real-time callers need this.
  void promote();

  // On the CPU it allocates nothing, unless the program prints or fails, or this call enters a new
  // tier. Every tensor is dense, is in host memory and has the executable's type, and no output
  // overlaps another tensor. In a bool input, any byte but 0 is true.
  void run(List<const void*> inputs, List<void*> outputs);

  // Checks the inputs' types, and allocates the outputs.
  std::vector<Tensor> run(List<Tensor> inputs);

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
  List<const void*> with_canonical_bools(List<const void*> inputs);
  void run_in_shared_memory(List<const void*> inputs, List<void*> outputs);
  void run_in_bound_memory(List<const void*> inputs, List<void*> outputs);
  void run_on_host(size_t& step, List<const void*> inputs, List<void*> outputs);
  void run_observed(size_t& step);
  void run_on_device(List<const void*> inputs, List<void*> outputs);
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

  // Each has room for a copy, which is touched only if the caller's bytes are not all 0 or 1.
  struct BoolInput {
    uint32_t index;
    size_t count;
    AlignedBytes copy;
  };
  std::vector<BoolInput> bool_inputs_;
  std::vector<const void*> checked_inputs_;
};

// Compiles and runs once.
std::vector<Tensor> run_graph(GraphPtr graph, List<Tensor> inputs,
                              const CompileOptions& options = {});

// The `Evaluator` for front ends and constant folding.
std::vector<Tensor> evaluate_constants(const Graph& graph);

}  // namespace mind

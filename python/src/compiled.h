// An executable, with how a Python call's leaves reach its inputs and its outputs reach Python.
#pragma once

#include "signature.h"

namespace mind::python {

// What Python holds of the compiler's objects.
struct GraphHandle {
  GraphPtr graph;
};
struct ExecutableHandle {
  std::shared_ptr<const Executable> executable;
};

// The working memory of one call. It is reused, so that a call allocates only its results.
struct Frame {
  Signature signature;
  std::span<PyObject* const> arguments;  // Those with keywords too.
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  std::vector<Device> devices;  // Of the inputs and the outputs, unless it runs on the CPU.
  std::vector<uint64_t> numbers;
  std::vector<nb::object> results;
  std::vector<nb::object> copies;

  void clear();
};

// Everything here needs the interpreter's lock.
class Compiled {
 public:
  // _core.pyi describes the arguments.
  Compiled(const ExecutableHandle& executable, nb::handle inputs, nb::handle writes,
           nb::handle guards, nb::handle result, const GraphHandle* view_graph);
  ~Compiled();
  // The same calls on another executable of the same graph.
  Compiled(const Compiled& model, std::shared_ptr<const Executable> executable);
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;

  const std::shared_ptr<const Executable>& executable() const { return executable_; }

  // Whether its graph may hold for other shapes, and the executable for the leaves' if it does.
  bool is_symbolic() const { return executable_->graph().symbols() != nullptr; }
  std::shared_ptr<const Executable> executable_for(const Frame& frame) const;

  // Whether the numbers among the leaves are ones that it was traced for.
  bool accepts(std::span<const Leaf> leaves) const {
    for (const auto& [leaf, low, high] : guards_) {
      if (leaves[leaf].bits < low || leaves[leaf].bits > high) return false;
    }
    return true;
  }
  // Checks once that a signature's leaves have the executable's types.
  void check(std::span<const Leaf> leaves) const;

  // `uses` gives for each input the time in the trace of its first write and of its last use.
  // `on_overlap` is told of an input that is used after a write to memory that it may share.
  void forbid_overlaps(nb::handle uses, nb::object on_overlap);

  // Makes the result a copy where its view would have gaps, as NumPy's ravel does.
  void view_only_dense() { views_only_dense_ = true; }

  // For an executable of the GPU. Otherwise its results come back to the host.
  void leave_results_on_gpu() { result_device_ = Device::kCuda; }
  // See `Operands`.
  void defer_checks() { defers_checks_ = true; }

  nb::object call(Frame& frame);
  int traverse(visitproc visit, void* arg) const;

  // Frees the memory of every large runner that is not running.
  static void release_idle_runners() {
    trim_idle_runners(0, nullptr);
    WorkingMemory::release_idle();
  }

 private:
  // A leaf of the call, or else a Bunch that the function captured.
  struct Source {
    size_t leaf = 0;
    nb::object captured;

    PyObject* object(const Frame& frame) const {
      return captured ? captured.ptr() : frame.signature.leaves[leaf].object;
    }
  };
  struct Input {
    Source source;
    int64_t bytes = 0;
    bool is_read = false;
    int64_t first_write = 0;
    int64_t last_use = 0;
  };
  struct Guard {
    size_t leaf;
    int64_t low;
    int64_t high;
  };
  struct Result {
    enum class Kind : uint8_t {
      kOutput,
      kLeaf,
      kConstant,
      kTuple,
      kList,
      kDict,
      kCall,
      kArguments
    };
    Kind kind;
    size_t index = 0;
    nb::object payload;
    std::vector<Result> children;

    int traverse(visitproc visit, void* arg) const;
  };

  static Source parse_source(nb::handle source);
  static Result parse_result(nb::handle result);
  void study_plan();
  void find_view_chain(const GraphPtr& graph);

  nb::object try_view(const Frame& frame) const;
  void report_overlaps(const Frame& frame);
  void bind_inputs(Frame& frame) const;
  void bind_writes(Frame& frame) const;
  std::vector<plan::InPlace> pairs_with_aliases(const Frame& frame) const;
  nb::object call_bound(Frame& frame);
  void run(Frame& frame);
  void run_on_gpu(Frame& frame, Runner& runner) const;
  void run_segments(Frame& frame);
  nb::object build(const Result& result, Frame& frame) const;

  std::unique_ptr<Runner> take_idle_runner();
  std::unique_ptr<Runner> take_runner();
  void keep_runner(std::unique_ptr<Runner> runner);
  static void trim_idle_runners(int64_t most_bytes, const Compiled* spared);

  std::shared_ptr<const Executable> executable_;
  std::vector<Input> inputs_;
  std::vector<Source> writes_;  // Where the last outputs go.
  std::vector<Guard> guards_;
  Result result_;
  // For calls such as `add(a, b, out=a)`, where a target is also another input.
  std::shared_ptr<Compiled> with_aliases_;
  bool may_have_aliases_ = false;
  bool releases_gil_ = false;
  bool is_on_gpu_ = false;
  bool defers_checks_ = false;
  Device result_device_ = Device::kCpu;

  nb::object on_overlap_;
  bool captures_are_checked_ = false;  // Against each other, which never changes.

  GraphPtr view_graph_;  // Set if the result is only a view of the first input.
  std::vector<NodeId> view_chain_;
  bool views_only_dense_ = false;

  std::unique_ptr<Runner> idle_runner_;
  int64_t device_bytes_ = 0;  // Of that runner.
};

}  // namespace mind::python

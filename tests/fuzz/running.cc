#include "fuzz/running.h"

#include <map>
#include <optional>

#include "fuzz/attempt.h"
#include "io/elements.h"
#include "ir/verifier.h"
#include "profile/work.h"
#include "runtime/segments.h"

namespace mind::fuzz {
namespace {

constexpr int64_t kMostInputElements = 1 << 14;
constexpr double kMostWork = 2e6;  // Flops and bytes.
constexpr double kWorkOfAStep = 500;

using Results = std::optional<std::vector<Tensor>>;

// A large one has no elements, and so is only compiled for.
Tensor made_up(const InputSpec& input, int64_t open_extent) {
  TensorType type{input.dtype};
  for (const Dimension& dimension : input.shape) {
    type.shape.push_back(dimension.is_fixed() ? dimension.extent : open_extent);
  }
  if (element_count(type.shape) > kMostInputElements) {
    if (input.decides_shapes) fail(Code::kBadInput, "its values are needed");
    return {type, nullptr};
  }
  Tensor tensor(type);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const double value = is_float(type.dtype) ? 0.75 * (i % 7 - 2) : (i + 1) % 2;
    tensor.set(i, Scalar::of(type.dtype, value));
  }
  return tensor;
}

double work_of_one_trip(const plan::Plan& plan) {
  double total = 0;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const profile::Work work = profile::work_of(plan, step, 1);
    total += kWorkOfAStep + work.flops + work.bytes;
  }
  return total;
}

Results run(const GraphPtr& graph, List<Tensor> arguments, const CompileOptions& options) {
  const auto executable = std::make_shared<Executable>(graph, options);
  try {
    if (executable->segments() == nullptr) verify(*executable->fixed_graph());
  } catch (const Error& error) {
    report_finding("the compiled graph is not valid: " + error.describe());
  }
  for (const Tensor& argument : arguments) {
    if (argument.data() == nullptr) return {};
  }
  const auto run_part = [](size_t /*index*/, const std::shared_ptr<const Executable>& part,
                           List<Tensor> inputs) {
    if (work_of_one_trip(part->plan()) > kMostWork) fail(Code::kInterrupted, "it is too large");
    Runner runner(part);
    runner.on_print = [](std::string_view /*line*/) {};
    runner.on_poll = [] { fail(Code::kInterrupted, "it runs too long"); };
    return runner.run(inputs);
  };
  const Segments* const segments = executable->segments();
  return segments != nullptr ? segments->run(arguments, run_part)
                             : run_part(0, executable, arguments);
}

// The same arguments, with a symbol for each open extent.
std::vector<Tensor> with_symbols(const std::vector<InputSpec>& inputs, List<Tensor> arguments,
                                 Symbols& table) {
  std::map<std::string, Dim> named;
  std::vector<Tensor> open;
  for (size_t i = 0; i < inputs.size(); ++i) {
    TensorType type = arguments[i].type();
    for (int axis = 0; axis < type.shape.size(); ++axis) {
      const Dimension& dimension = inputs[i].shape[axis];
      if (dimension.is_fixed()) continue;
      if (dimension.symbol.empty() || !named.contains(dimension.symbol)) {
        named[dimension.symbol] =
            table.add_symbol(dimension.symbol, Knowledge::kGiven, type.shape[axis], kLeastSymbolic);
      }
      type.shape[axis] = named[dimension.symbol];
    }
    open.emplace_back(type, arguments[i].storage());
  }
  return open;
}

}  // namespace

void compile_and_run(const std::vector<InputSpec>& inputs, FunctionRef<Program(List<Tensor>)> stage,
                     Dice& dice) {
  constexpr int64_t kOpenExtents[] = {0, 1, 2, 3, 3, 17};
  const int64_t open_extent = dice.pick(kOpenExtents);
  std::vector<Tensor> arguments;
  arguments.reserve(inputs.size());
  for (const InputSpec& input : inputs) arguments.push_back(made_up(input, open_extent));
  const GraphPtr graph = stage(arguments).graph;

  CompileOptions optimised{.opt_level = dice.one_in(2) ? 2 : 3, .threads = 1};
  optimised.check_divisions = dice.one_in(2);
  optimised.tier = dice.one_in(4) ? 1 : 2;
  optimised.cache_bytes = dice.one_in(2) ? 4096 : 0;
  optimised.fast_math = dice.one_in(8);
  const auto table = std::make_shared<Symbols>();
  const bool is_symbolic = open_extent >= kLeastSymbolic && dice.one_in(2);
  const Results actual =
      run(is_symbolic ? stage(with_symbols(inputs, arguments, *table)).graph : graph, arguments,
          optimised);
  if (!actual || optimised.fast_math) return;

  CompileOptions plain{.opt_level = 0, .check_divisions = optimised.check_divisions, .threads = 1};
  if (dice.one_in(2)) plain.isa = cpu::Isa::kScalar;
  const Results expected = run(graph, arguments, plain);
  for (size_t i = 0; expected && i < expected->size(); ++i) {
    const Tensor& a = (*actual)[i];
    const Tensor& b = (*expected)[i];
    if (a.type() != b.type() || io::canonical_bytes(a).bytes != io::canonical_bytes(b).bytes) {
      report_finding(cat("result ", i, " is\n", a, "\nbut with no passes it is\n", b));
    }
  }
}

}  // namespace mind::fuzz

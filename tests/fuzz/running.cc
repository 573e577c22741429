#include "fuzz/running.h"

#include <optional>

#include "fuzz/attempt.h"
#include "io/elements.h"
#include "ir/verifier.h"
#include "profile/work.h"
#include "runtime/executable.h"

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
    verify(executable->graph());
  } catch (const Error& error) {
    report_finding("the compiled graph is not valid: " + error.describe());
  }
  const double work = work_of_one_trip(executable->plan());
  if (work > kMostWork) return {};
  for (const Tensor& argument : arguments) {
    if (argument.data() == nullptr) return {};
  }
  Runner runner(executable);
  runner.on_print = [](std::string_view /*line*/) {};
  runner.on_poll = [] { fail(Code::kInterrupted, "it runs too long"); };
  return runner.run(arguments);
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
  const Results actual = run(graph, arguments, optimised);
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

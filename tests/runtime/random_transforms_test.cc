// Gradients and vmap of random graphs, which mix the primitives as no table of cases does.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <random>

#include "ir/printer.h"
#include "ops/ops.h"
#include "passes/rewriter.h"
#include "runtime/executable.h"
#include "runtime/interpreter.h"
#include "runtime/random_graph.h"
#include "support/errors.h"
#include "transforms/grad.h"
#include "transforms/vmap.h"

namespace mind::testing {
namespace {

const uint64_t kSeeds = std::getenv("MIND_FULL_TESTS") != nullptr ? 10'000 : 1000;

Values params_for(Builder& builder, const std::vector<Tensor>& inputs) {
  Values params;
  for (const Tensor& input : inputs) params.push_back(builder.param(input.type()));
  return params;
}

GraphPtr without_effects(const RandomGraph& sample) {
  Builder builder;
  return builder.finish(
      builder.inline_graph(*sample.graph, params_for(builder, sample.inputs), false));
}

std::vector<Tensor> run(const GraphPtr& graph, const std::vector<Tensor>& inputs, int level = 2) {
  return run_graph(graph, inputs, {.opt_level = level, .threads = 1});
}

Tensor row_of(const Tensor& batch, int64_t row) {
  Tensor part({batch.dtype(), batch.shape().from(1)});
  for (int64_t i = 0; i < part.count(); ++i) part.set(i, batch.at(row * part.count() + i));
  return part;
}

// Rotations of the tensor, every other one negated.
Tensor variations_of(const Tensor& tensor, int64_t rows) {
  Tensor batch({tensor.dtype(), tensor.shape().inserted(0, rows)});
  for (int64_t i = 0; i < batch.count(); ++i) {
    const int64_t row = i / tensor.count();
    const auto value = tensor.at((i + row) % tensor.count()).as<double>();
    batch.set(i, Scalar::of(tensor.dtype(), row % 2 == 0 ? value : -value));
  }
  return batch;
}

TEST(RandomGraphs, EachRowOfVmapHasTheBitsOfItsOwnCall) {
  constexpr int64_t kRows = 3;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const RandomGraph sample = random_graph(seed);
    if (sample.inputs.empty()) continue;
    SCOPED_TRACE(cat("seed ", seed));
    const GraphPtr graph = without_effects(sample);
    std::mt19937_64 random(seed);
    std::vector<Tensor> inputs = sample.inputs;
    std::vector<MappedAxis> axes(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (i != seed % inputs.size() && random() % 2 == 0) continue;
      axes[i] = 0;
      inputs[i] = variations_of(inputs[i], kRows);
    }
    Builder builder;
    const auto call = [&](List<Value> row) { return builder.inline_graph(*graph, row); };
    const GraphPtr batched = builder.finish(vmap(call, params_for(builder, inputs), axes));
    const std::vector<Tensor> actual = run(batched, inputs, static_cast<int>(seed % 4));
    for (int64_t row = 0; row < kRows; ++row) {
      std::vector<Tensor> own = inputs;
      for (size_t i = 0; i < own.size(); ++i) own[i] = axes[i] ? row_of(own[i], row) : own[i];
      const std::vector<Tensor> expected = run(graph, own);
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_EQ(reference::difference(row_of(actual[i], row), expected[i]), "")
            << cat(*graph, *batched);
      }
    }
  }
}

// A small step from a huge number would be rounded away.
Tensor moderated(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return tensor;
  Tensor result({DType::kF64, tensor.shape()});
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const auto value = tensor.at(i).as<double>();
    result.set(i, Scalar::of(DType::kF64, std::abs(value) > 1e6 ? 1.5 : value));
  }
  return result;
}

// Makes a graph that finite differences can follow: all in f64, and with nothing hidden.
class Widen final : public passes::Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    const DType dtype = is_float(node.dtype()) ? DType::kF64 : node.dtype();
    if (node.op == Op::kLiteral) {
      return prim::constant(builder, moderated(Tensor::filled({}, node.literal())));
    }
    if (node.op == Op::kConstant)
      return prim::constant(builder, moderated(node.payload->constant.tensor()));
    if (node.op == Op::kStopGradient) return operands[0];
    if (node.is(ScalarOp::kCast)) return ops::cast(operands[0], dtype);
    if (node.is(ScalarOp::kFastExp)) return ops::exp(operands[0]);
    return builder.emit_like(node, operands);
  }
};

// A smooth scalar that depends on every float of the values, or null if there are none.
Value score_of(const Values& values) {
  Value score;
  for (const Value value : values) {
    if (!is_float(value.dtype())) continue;
    const Value phase = ops::cast(prim::iota(value.builder(), value.shape()), DType::kF64);
    const Value term = ops::sum(ops::atan(ops::cast(value, DType::kF64)) * ops::cos(phase));
    score = score ? score + term : term;
  }
  return score;
}

// The score of the sample as a function of one f64, which moves all its float inputs, or null.
GraphPtr along_a_line(const RandomGraph& sample) {
  Builder builder;
  const Value distance = builder.param({DType::kF64, {}});
  Values arguments;
  for (const Tensor& input : sample.inputs) {
    Value argument = prim::constant(builder, input);
    if (is_float(input.dtype())) {
      const Value key = ops::random_key(builder, arguments.size());
      const Value course = ops::random_normal(key, input.shape(), DType::kF64);
      argument = ops::cast(ops::cast(argument, DType::kF64) + distance * course, input.dtype());
    }
    arguments.push_back(argument);
  }
  const Value score = score_of(builder.inline_graph(*sample.graph, arguments, false));
  return score ? Widen(*builder.finish({score})).run() : nullptr;
}

GraphPtr derivative_of(const Graph& graph) {
  Builder builder;
  const Value x = builder.param({DType::kF64, {}});
  return builder.finish(grad(builder.inline_graph(graph, {x})[0], {x}));
}

TEST(RandomGraphs, TwoOrdersOfGradientMatchFiniteDifferences) {
  constexpr double kPoint = 0.01;
  constexpr double kStep = 1e-7;
  const auto at = [](const GraphPtr& graph, double x, int level = 2) {
    return run(graph, {Tensor::of<double>({}, {x})}, level)[0];
  };
  uint64_t compared = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    GraphPtr graph = along_a_line(random_graph(seed));
    for (int order = 1; graph && order <= 2; ++order) {
      SCOPED_TRACE(cat("seed ", seed, ", order ", order));
      const GraphPtr derivative = derivative_of(*graph);
      const Tensor result = at(derivative, kPoint);
      ASSERT_EQ(reference::difference(result, at(derivative, kPoint, seed % 2 * 3)), "");
      const auto value = [&](double x) { return at(graph, x).at(0).as<double>(); };
      const double middle = value(kPoint);
      const auto difference = [&](double step) { return (value(kPoint + step) - middle) / step; };
      const double expected = difference(kStep);
      const double tolerance = 1e-4 * (1 + std::abs(expected)) + 1e-7 * std::abs(middle);
      // A kink or a staircase has no derivative, and one beside an infinity may come out NaN.
      // Rounding makes wide stairs of log1p(erf(-5)), which only a long step can see.
      const double from_afar = (difference(kStep * 1000) + difference(-kStep * 1000)) / 2;
      const bool is_smooth = std::abs(difference(-kStep) - expected) < tolerance / 2 &&
                             std::abs(from_afar - expected) < tolerance &&
                             std::abs(difference(kStep / 30) - expected) < tolerance / 2;
      const auto slope = result.at(0).as<double>();
      if (!is_smooth || !std::isfinite(slope)) break;
      ASSERT_NEAR(slope, expected, tolerance) << cat(*graph);
      compared += slope != 0;
      graph = derivative;
    }
  }
  EXPECT_GT(compared, kSeeds * 2 / 3);
}

TEST(Gradients, ABareConstantThatABranchHasCopiedIsRefused) {
  Builder builder;
  const Value weight = prim::literal(builder, Scalar::of(DType::kF32, 3));
  const Region side = builder.trace({}, [&](List<Value>) { return Values{weight * weight}; });
  const Value loss = prim::branch(builder.param({DType::kBool, {}}), side, side)[0];
  EXPECT_ERROR(grad(loss, {weight}), "E5001");
}

}  // namespace
}  // namespace mind::testing

// What the passes and the planner promise beyond the right bits.
#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>

#include "ir/primitives.h"
#include "ir/printer.h"
#include "plan/printer.h"
#include "runtime/allocation_counter.h"
#include "runtime/executable.h"
#include "runtime/random_graph.h"
#include "support/errors.h"

namespace mind::testing {
namespace {

using enum DType;
using enum ScalarOp;
using prim::elementwise;

class Planning : public ::testing::Test {
 protected:
  Value input(const Shape& shape) { return builder.param({kF32, shape}); }
  Value number(double value, DType dtype = kF32) {
    return prim::literal(builder, Scalar::of(dtype, value));
  }
  Values repeat(int trips, Value first, FunctionRef<Value(Value, Value)> step) {
    const Value go = number(1, kBool);
    const Region body = builder.trace({{kI64, {}}, first.type()}, [&](List<Value> params) {
      return Values{go, step(params[0], params[1])};
    });
    return prim::loop(number(trips, kI64), go, {first}, body);
  }

  // One line a step.
  std::string steps(List<Value> outputs, int level = 2) {
    const Executable executable(builder.finish(outputs), {.opt_level = level});
    std::string text;
    for (const plan::Step& step : executable.plan().steps)
      text += plan::summary_of(step.action) + '\n';
    return text;
  }

  Builder builder;
};

TEST_F(Planning, ChainsFuseThroughReshapesAndIntoReductions) {
  const Value a = input({4, 6});
  const Value sum = prim::reshape(elementwise(kAdd, {a, input({6})}), {24});
  const Value total = prim::reduce(ReduceKind::kSum, elementwise(kExp, {sum}), 0, 1);
  EXPECT_EQ(steps({total}), "reduce sum [1, 24, 1] { add exp }\n");
  EXPECT_EQ(steps({total, sum}), "reduce sum [1, 24, 1] { add exp }\n");
  EXPECT_EQ(steps({total}, 1), "map 24 { add }\nmap 24 { exp }\nreduce sum [1, 24, 1]\n");
}

TEST_F(Planning, MatMulTakesTransposesBiasAndRelu) {
  const Value x = input({2, 5, 3});
  const Value product = prim::matmul(x, prim::transpose(input({7, 3}), {1, 0}));
  const Value biased = elementwise(kAdd, {input({7}), product});
  EXPECT_EQ(steps({elementwise(kMax, {biased, number(0)})}),
            "matmul f32 10x3 by 3x7 transposed +bias +relu\n");
}

TEST_F(Planning, MatMulTakesThemThroughTheReshapeOfVmap) {
  const Value product = prim::reshape(prim::matmul(input({10, 3}), input({3, 7})), {10, 1, 7});
  const Value biased = elementwise(kAdd, {product, input({1, 1, 7})});
  EXPECT_EQ(steps({elementwise(kRelu, {biased})}), "matmul f32 10x3 by 3x7 +bias +relu\n");
}

TEST_F(Planning, LevelsFoldShareAndReduceStrength) {
  const Value x = input({8});
  const Value four = elementwise(kSqrt, {number(16)});
  const Value y = elementwise(kAdd, {elementwise(kDiv, {x, four}), elementwise(kDiv, {x, four})});
  EXPECT_EQ(steps({y}, 0), "map 1 { sqrt }\nmap 8 { div }\nmap 8 { div }\nmap 8 { add }\n");
  EXPECT_EQ(steps({y}, 1), "map 8 { div }\nmap 8 { add }\n");
  EXPECT_EQ(steps({y}, 2), "map 8 { mul add }\n");
}

TEST_F(Planning, LargeRandomWeightsAreMadeOnce) {
  const Value counters = prim::cast(prim::iota(builder, {100, 100}), kU64);
  const Value weights = prim::cast(elementwise(kRandomBits, {number(1, kU64), counters}), kF32);
  EXPECT_NE(steps({prim::matmul(weights, weights)}).find("random_bits"), std::string::npos);
  EXPECT_EQ(steps({prim::matmul(input({1, 100}), weights)}), "matmul f32 1x100 by 100x100\n");
}

TEST_F(Planning, InexactRewritesAreNotMade) {
  const Value x = input({8});
  const Value third = elementwise(kDiv, {x, number(3)});
  const Value y = elementwise(kAdd, {elementwise(kMul, {third, number(0)}), number(0)});
  EXPECT_EQ(steps({y}), "map 8 { div mul add }\n");
}

TEST_F(Planning, LoopsUpdateInPlaceAndShedInvariants) {
  const Value scale = input({});
  const Values table = repeat(9, input({1000}), [&](Value i, Value rows) {
    const Value entry = elementwise(kMul, {prim::gather(rows, i, 0), elementwise(kExp, {scale})});
    return prim::scatter(rows, i, entry, 0, 0, false);
  });
  const std::string text = steps(table);
  const std::string body = text.substr(text.find("loop"));
  EXPECT_EQ(body.find("copy [1000]"), std::string::npos) << text;
  EXPECT_EQ(body.find("exp"), std::string::npos) << text;
  EXPECT_NE(body.find("scatter"), std::string::npos) << text;
}

TEST_F(Planning, LevelThreeUnrollsShortLoops) {
  const Values y = repeat(3, input({8}), [](Value, Value x) { return elementwise(kTanh, {x}); });
  EXPECT_EQ(steps(y, 3), "map 8 { tanh tanh tanh }\n");
  EXPECT_NE(steps(y, 2).find("loop"), std::string::npos);
}

TEST_F(Planning, OneStepOnAVectorIsOneKernel) {
  const Value biases = input({1, 5});
  const Value weights = input({5, 5});
  const Values y = repeat(1, input({5}), [&](Value trip, Value x) {
    const Value product = prim::reshape(prim::matmul(prim::reshape(x, {1, 5}), weights), {5});
    return elementwise(kRelu, {elementwise(kAdd, {prim::gather(biases, trip, 0), product})});
  });
  EXPECT_EQ(steps(y), "matmul f32 1x5 by 5x5 +bias +relu\n");
}

TEST_F(Planning, TheArenaReusesBuffers) {
  Value x = input({16, 64});
  for (int layer = 0; layer < 200; ++layer) x = prim::matmul(x, input({64, 64}));
  EXPECT_EQ(Executable(builder.finish({x}), {}).plan().arena_bytes, 2 * 16 * 64 * 4);
}

TEST_F(Planning, RunTimeErrorsNameTheirPlace) {
  builder.site = builder.sites().add({.file = builder.sites().add_name("m.mind"), .line = 7});
  const Value table = input({2});
  const GraphPtr graph = builder.finish({prim::gather(table, builder.param({kI32, {}}), 0)});
  const std::vector<Tensor> inputs{Tensor::of<float>({2}, {5, 6}), Tensor::of<int32_t>({}, {9})};
  EXPECT_ERROR(run_graph(graph, inputs, CompileOptions::debug()), "m.mind:7: error[E6001]");
  EXPECT_ERROR(run_graph(graph, inputs, CompileOptions::release_safe()), "m.mind:7: error[E6001]");
  EXPECT_ERROR(run_graph(graph, inputs, CompileOptions::release()), "m.mind:7: error[E6001]");
}

TEST_F(Planning, TheCallersRoundingModeChangesNothingAndIsKept) {
  const Value folded = elementwise(kDiv, {number(1), number(3)});
  const GraphPtr graph = builder.finish({elementwise(kDiv, {input({}), number(3)}), folded});
  const std::vector<Tensor> inputs{Tensor::of<float>({}, {1})};
  std::fesetround(FE_DOWNWARD);
  const std::vector<Tensor> thirds = run_graph(graph, inputs);
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  std::fesetround(FE_TONEAREST);
  for (const Tensor& third : thirds) EXPECT_EQ(third.at(0).bits, 0x3eaaaaab);
}

TEST(Runner, AllocatesNothing) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const RandomGraph sample = random_graph(seed);
    if (sample.graph->has_effects()) continue;
    Runner runner(std::make_shared<Executable>(sample.graph, CompileOptions{.threads = 2}));
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    std::vector<Tensor> results;
    inputs.reserve(sample.inputs.size());
    for (const Tensor& tensor : sample.inputs) inputs.push_back(tensor.data());
    for (const TensorType& type : runner.executable().output_types()) {
      outputs.push_back(results.emplace_back(type).data());
    }
    const int64_t before = allocation_count();
    runner.run(inputs, outputs);
    ASSERT_EQ(allocation_count(), before) << "seed " << seed;
  }
}

}  // namespace
}  // namespace mind::testing

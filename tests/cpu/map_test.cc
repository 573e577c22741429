#include "cpu/program.h"

namespace mind::cpu::test {
namespace {

using Values = Random::Values;

TEST(Map, RandomProgramsMatchTheReference) {
  for (int seed = 0; seed < (runs_full_tests() ? 5000 : 300); ++seed) {
    Random random(seed);
    const Dims shape = random.shape(seed % 50 == 0 ? 150000 : random.length(8000));
    const Program program = random_program(random, shape, random.between(1, 4),
                                           random.between(0, 8), random.between(1, 4));
    ASSERT_TRUE(gives_everywhere(program.spec, program.test)) << "seed " << seed;
  }
}

TEST(Map, TakesANumberForEachRow) {
  for (int seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const DType dtype = random.one_in(3) ? DType::kF64 : DType::kF32;
    const int64_t width = 31 + random.length(3000);
    const Layout numbers = {{1 + random.length(seed % 8 == 0 ? 100 : 9), width}, {1, 0}};
    Program program(numbers.shape.product());
    uint16_t operands[] = {program.load(random.array(dtype, program.spec.count, Values::kSpecial)),
                           program.load(random.array(dtype, numbers), numbers)};
    if (random.one_in(2)) std::swap(operands[0], operands[1]);
    const ScalarOp op = random.one_in(2) ? ScalarOp::kAdd : ScalarOp::kMul;
    const uint16_t value = program.op(op, dtype, operands[0], operands[1]);
    random.one_in(2) ? program.store(value) : program.store_over_input(value, 0);
    EXPECT_EQ(prepare(program.spec, {})->strategy(), cat("rows of ", width));
    ASSERT_TRUE(gives_everywhere(program.spec, program.test)) << "seed " << seed;
  }
}

TEST(Map, RunsLargePrograms) {
  Random random(1);
  const Program program = random_program(random, {9, 11, 30}, 64, 250, 20);
  EXPECT_TRUE(gives_everywhere(program.spec, program.test));
}

TEST(Map, ReadsEachKindOfLayoutOnSeveralThreads) {
  const Layout layouts[] = {
      {{30000, 10}, {0, 1}},  {{600, 512}, {0, 1}},           {{60, 5000}, {0, 1}},
      {{30000, 10}, {1, 0}},  {{300, 1000}, {1, 0}},          {{300000}, {-1}},
      {{500, 600}, {1, 500}}, {{3, 100000}, {1, 3}},          {{100000, 3}, {1, 100000}},
      {{300000}, {0}},        {{40, 70, 110}, {1, 40, 2800}}, {{10, 50, 600}, {30000, 1, 50}},
      {{300001}, {3}},        {{4000, 71}, {214, 3}},         {{600, 509}, {1019, 1}},
      {{600, 511}, {1, 0}},
  };
  Random random(2);
  for (const Layout& layout : layouts) {
    Program program(layout.shape.product());
    const uint16_t view = program.load(random.array(DType::kF32, layout), layout);
    const uint16_t dense = program.load(random.array(DType::kF32, program.spec.count));
    program.store(program.op(ScalarOp::kAdd, DType::kF32, view, dense));
    EXPECT_EQ(prepare(program.spec, {Isa::kScalar, 2})->thread_count(), 2);
    EXPECT_TRUE(gives_everywhere(program.spec, program.test)) << cat(layout.shape, layout.strides);
  }
}

TEST(Map, CopiesAView) {
  Random random(8);
  for (int round = 0; round < 30; ++round) {
    const Layout layout = random.layout(random.shape(3000), true);
    Program program(layout.shape.product());
    program.store(program.load(random.array(DType::kF16, layout), layout));
    ASSERT_TRUE(gives_everywhere(program.spec, program.test)) << cat(layout.shape, layout.strides);
  }
}

TEST(Map, SwapsTwoInputsInPlace) {
  Random random(3);
  Program program(3000);
  const uint16_t a = program.load(random.array(DType::kF32, 3000));
  const uint16_t b = program.load(random.array(DType::kI32, 3000));
  program.store_over_input(b, 0);
  program.store_over_input(a, 1);
  program.store(a);
  program.store(program.literal(Scalar::of(DType::kU8, 7)));
  EXPECT_TRUE(gives_everywhere(program.spec, program.test));
  EXPECT_EQ(prepare(program.spec, {Isa::kScalar, 7})->thread_count(), 1);
}

}  // namespace
}  // namespace mind::cpu::test

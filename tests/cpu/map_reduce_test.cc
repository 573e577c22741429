#include <algorithm>

#include "base/memory.h"
#include "cpu/harness.h"
#include "support/reference_reduce.h"

namespace mind::cpu::test {
namespace {

using Kind = Instruction::Kind;
using Values = Random::Values;

constexpr ReduceKind kKinds[] = {ReduceKind::kSum, ReduceKind::kProd,   ReduceKind::kMin,
                                 ReduceKind::kMax, ReduceKind::kArgMin, ReduceKind::kArgMax};

template <class Visitor>
Scalar visit_compute_dtype(DType dtype, const Visitor& visitor) {
  return visit_dtype(dtype, [&]<class T>(T zero) -> Scalar {
    if constexpr (compute_dtype(dtype_of<T>()) == dtype_of<T>()) return visitor(zero);
    throw std::logic_error("not a compute dtype");
  });
}

// Enough ops to have every arity, and results narrower and wider than their operands.
Scalar apply(const Instruction& instruction, Scalar a, Scalar b, Scalar c) {
  if (instruction.op == ScalarOp::kCast) return a.cast(instruction.dtype);
  if (instruction.op == ScalarOp::kSelect) return a.bits != 0 ? b : c;
  return visit_compute_dtype(a.dtype, [&]<class T>(T) {
    const T x = a.as<T>();
    const T y = b.as<T>();
    if (instruction.op == ScalarOp::kLess) return Scalar::of(DType::kBool, x < y);
    const ReduceKind kind = instruction.op == ScalarOp::kAdd   ? ReduceKind::kSum
                            : instruction.op == ScalarOp::kMul ? ReduceKind::kProd
                                                               : ReduceKind::kMax;
    return Scalar::of(a.dtype, reference::combine(kind, x, y));
  });
}

// Builds a map, and works out each value for all positions as it goes.
struct Program {
  MapSpec spec;
  Case test;
  std::vector<Array> values;

  explicit Program(int64_t count) { spec.count = count; }

  template <class At>
  uint16_t define(const Instruction& instruction, const At& at) {
    Array value(instruction.dtype, spec.count);
    for (int64_t i = 0; i < spec.count; ++i) value.set(i, at(i));
    spec.code.push_back(instruction);
    values.push_back(std::move(value));
    return values.size() - 1;
  }

  uint16_t load(const Array& array, const Layout& layout) {
    test.add_input(array);
    spec.inputs.push_back({array.dtype, layout.collapsed()});
    return define({Kind::kLoad, {}, array.dtype, {}, spec.inputs.size() - 1},
                  [&](int64_t i) { return array.get(offset_of(layout, i)); });
  }
  uint16_t load(const Array& array) { return load(array, Layout::dense({spec.count})); }

  uint16_t literal(Scalar value) {
    return define({Kind::kLiteral, {}, value.dtype, {}, value.bits},
                  [&](int64_t) { return value; });
  }

  uint16_t index() {
    return define({Kind::kIndex, {}, DType::kI64},
                  [](int64_t i) { return Scalar::of(DType::kI64, i); });
  }

  uint16_t op(ScalarOp scalar_op, DType dtype, uint16_t a, uint16_t b = 0, uint16_t c = 0) {
    const Instruction instruction = {Kind::kApply, scalar_op, dtype, {a, b, c}};
    return define(instruction, [&](int64_t i) {
      return apply(instruction, values[a].get(i), values[b].get(i), values[c].get(i));
    });
  }

  void store(uint16_t value) {
    spec.outputs.push_back(value);
    test.add_result(values[value]);
  }

  void store_over_input(uint16_t value, size_t input) {
    spec.outputs.push_back(value);
    test.arguments.push_back(input);
    test.after[input] = values[value];
  }
};

// An earlier value, likely a recent one, cast if need be.
uint16_t random_operand(Random& random, Program& program, DType dtype) {
  const auto count = static_cast<int64_t>(program.values.size());
  const uint16_t value = count - random.length(count);
  return program.values[value].dtype == dtype ? value : program.op(ScalarOp::kCast, dtype, value);
}

void add_random_op(Random& random, Program& program) {
  const DType dtype = random.one_in(2) ? DType::kF32 : kComputeDTypes[random.between(0, 5)];
  const uint16_t a = random_operand(random, program, dtype);
  const uint16_t b = random_operand(random, program, dtype);
  switch (random.between(0, 7)) {
    case 0: program.op(ScalarOp::kMul, dtype, a, b); break;
    case 1: program.op(ScalarOp::kMax, dtype, a, b); break;
    case 2:
      program.op(ScalarOp::kSelect, dtype, program.op(ScalarOp::kLess, DType::kBool, b, a), a, b);
      break;
    case 3: program.literal(random.array(dtype, 1).get(0)); break;
    case 4:
      random.one_in(3) ? program.index() : program.op(ScalarOp::kLess, DType::kBool, a, b);
      break;
    default: program.op(ScalarOp::kAdd, dtype, a, b);
  }
}

Program random_program(Random& random, const Shape& shape, int64_t inputs, int64_t ops,
                       int64_t outputs) {
  Program program(shape.product());
  for (int64_t i = 0; i < inputs; ++i) {
    const auto dtype =
        random.one_in(2) ? DType::kF32 : static_cast<DType>(random.between(0, kDTypeCount - 1));
    const Layout layout = random.one_in(2) ? Layout::dense(shape) : random.layout(shape, true);
    program.load(random.array(dtype, layout), layout);
  }
  for (int64_t i = 0; i < ops; ++i) add_random_op(random, program);
  for (size_t k = 0; k < static_cast<size_t>(outputs); ++k) {
    const bool overwrites =
        k < program.spec.inputs.size() && program.spec.inputs[k].layout.is_dense();
    if (overwrites && !random.one_in(4)) {
      program.store_over_input(random_operand(random, program, program.spec.inputs[k].dtype), k);
    } else {
      program.store(program.values.size() - random.length(program.values.size()));
    }
  }
  return program;
}

TEST(Map, RandomProgramsMatchTheReference) {
  for (int seed = 0; seed < (runs_full_tests() ? 5000 : 300); ++seed) {
    Random random(seed);
    const Shape shape = random.shape(seed % 50 == 0 ? 150000 : random.length(8000));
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

testing::AssertionResult reduces(Program program, uint16_t value, ReduceKind kind,
                                 AxisSplit split) {
  Array& values = program.values[value];
  Array result(gives_index(kind) ? DType::kI64 : values.dtype, split.outer * split.inner);
  for (int64_t i = 0; i < result.count(); ++i) {
    result.set(i, visit_compute_dtype(values.dtype, [&]<class T>(T) {
                 const T* line = values.data<T>() + i / split.inner * split.extent * split.inner +
                                 i % split.inner;
                 return gives_index(kind)
                            ? Scalar::of(result.dtype, reference::arg_reduce(
                                                           kind, line, split.extent, split.inner))
                            : Scalar::of(result.dtype,
                                         reference::reduce(kind, line, split.extent, split.inner));
               }));
  }
  program.test.add_result(result);
  return gives_everywhere(ReduceSpec{kind, split, program.spec, value}, program.test)
         << cat(": ", name_of(kind), " of ", values.dtype,
                Shape{split.outer, split.extent, split.inner});
}

// Straight from an input, or through a producer that changes nothing.
testing::AssertionResult reduces(const Array& values, ReduceKind kind, AxisSplit split,
                                 bool fused) {
  Program program(values.count());
  uint16_t value = program.load(values);
  if (fused) value = program.op(ScalarOp::kCast, values.dtype, value);
  return reduces(program, value, kind, split);
}

AxisSplit random_split(Random& random, int64_t most_elements) {
  const int64_t inner =
      random.one_in(3) ? 1 : random.length(std::min<int64_t>(most_elements, 3000));
  const int64_t extent = random.length(most_elements / inner);
  return {random.length(most_elements / inner / extent), extent, inner};
}

TEST(Reduce, RandomShapesMatchTheReference) {
  for (int seed = 0; seed < (runs_full_tests() ? 20000 : 800); ++seed) {
    Random random(seed);
    const DType dtype = random.one_in(2) ? DType::kF32 : random.pick(kComputeDTypes);
    const ReduceKind kind = kKinds[random.between(dtype == DType::kBool ? 2 : 0, 5)];
    const AxisSplit split = random_split(random, seed % 40 == 0 ? 600000 : 30000);
    const Values usual = kind == ReduceKind::kProd ? Values::kNearOne : Values::kRough;
    const Values values = random.pick(std::array{usual, usual, Values::kTies, Values::kSpecial});
    const Array array = random.array(dtype, split.outer * split.extent * split.inner, values);
    ASSERT_TRUE(reduces(array, kind, split, random.one_in(2))) << ", seed " << seed;
  }
}

TEST(Reduce, EveryShortExtentKeepsTheOrder) {
  Random random(4);
  for (int64_t extent = 1; extent <= 131; ++extent) {
    for (const AxisSplit split : {AxisSplit{37, extent, 1}, {3, extent, 7}, {1, extent, 150}}) {
      const Array array = random.array(DType::kF32, split.outer * extent * split.inner);
      ASSERT_TRUE(reduces(array, ReduceKind::kSum, split, extent % 2 == 0));
    }
  }
}

TEST(Reduce, LargeShapesAreSharedAmongThreads) {
  const AxisSplit splits[] = {{1, 700001, 1}, {3, 230000, 1}, {1, 233000, 3}, {1, 5200, 135},
                              {1, 7, 100000}, {1, 700, 1000}, {70000, 10, 1}, {5000, 9, 16}};
  Random random(5);
  bool fused = false;
  for (const AxisSplit split : splits) {
    const int64_t count = split.outer * split.extent * split.inner;
    const MapSpec load = {count, {{DType::kF32, Layout::dense({count})}}, {{Kind::kLoad}}};
    EXPECT_EQ(prepare(ReduceSpec{ReduceKind::kSum, split, load}, {Isa::kScalar, 2})->thread_count(),
              2);
    fused = !fused;
    EXPECT_TRUE(reduces(random.array(DType::kF32, count), ReduceKind::kSum, split, fused));
    const Values values = fused ? Values::kTies : Values::kSpecial;
    EXPECT_TRUE(
        reduces(random.array(DType::kF32, count, values), ReduceKind::kArgMax, split, !fused));
  }
}

TEST(Reduce, AVeryLongRowKeepsTheTree) {
  constexpr int64_t kCount = (3 << 20) + 1025;
  EXPECT_TRUE(
      reduces(Random(8).array(DType::kF32, kCount), ReduceKind::kSum, {1, kCount, 1}, false));
}

TEST(Reduce, ThreadsShareTheLanesOfOneChunk) {
  Random random(9);
  for (const AxisSplit split : {AxisSplit{1, 1021, 523}, {2, 259, 1100}}) {
    const Array values = random.array(DType::kF32, split.outer * split.extent * split.inner);
    EXPECT_TRUE(reduces(values, ReduceKind::kSum, split, split.outer == 2));
    EXPECT_TRUE(reduces(values, ReduceKind::kMax, split, false));
  }
}

TEST(Reduce, TallColumnsGoByGroupsOfLanes) {
  for (int seed = 0; seed < (runs_full_tests() ? 200 : 14); ++seed) {
    Random random(seed);
    const DType dtype =
        random.one_in(2) ? DType::kF32 : random.pick(std::array{DType::kF64, DType::kI32});
    const int64_t extent = seed % 2 == 0 ? random.between(384, 1024)
                                         : 1024 * random.between(1, 3) + random.length(200);
    const AxisSplit split = {random.between(1, 2), extent, 128 + random.length(600000 / extent)};
    const bool multiplies = random.one_in(5);
    const Array values = random.array(dtype, split.outer * extent * split.inner,
                                      multiplies ? Values::kNearOne : Values::kRough);
    ASSERT_TRUE(reduces(values, multiplies ? ReduceKind::kProd : ReduceKind::kSum, split, false))
        << ", seed " << seed;
  }
}

TEST(Reduce, RandomProducersStoreTheirOutputsOnce) {
  for (int seed = 0; seed < (runs_full_tests() ? 5000 : 200); ++seed) {
    Random random(seed);
    const Shape shape = random.shape(seed % 50 == 0 ? 200000 : 10000);
    Program program = random_program(random, shape, random.between(1, 3), random.between(0, 3),
                                     random.between(0, 2));
    const uint16_t value =
        random_operand(random, program, random.one_in(4) ? DType::kI64 : DType::kF32);
    const int first = static_cast<int>(random.between(0, shape.size() - 1));
    const AxisSplit split =
        AxisSplit::around(shape, first, static_cast<int>(random.between(first + 1, shape.size())));
    ASSERT_TRUE(reduces(program, value, random.pick(kKinds), split)) << ", seed " << seed;
  }
}

TEST(Reduce, DotProductsRoundEachProduct) {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const DType dtype = random.one_in(3) ? DType::kF64 : DType::kF32;
    const int64_t extent = seed == 0 ? 300001 : random.length(5000);
    const AxisSplit split = {random.length(20000 / extent + 1), extent, 1};
    Program program(split.outer * extent);
    const uint16_t a = program.load(random.array(dtype, program.spec.count));
    const uint16_t b = random.one_in(3) ? a : program.load(random.array(dtype, program.spec.count));
    const uint16_t product = program.op(ScalarOp::kMul, dtype, b, a);
    ASSERT_TRUE(reduces(program, product, ReduceKind::kSum, split)) << ", seed " << seed;
  }
}

TEST(Reduce, SumsSquaresOfWhatItProduces) {
  for (int seed = 0; seed < 48; ++seed) {
    Random random(seed);
    const DType dtype = random.one_in(3) ? DType::kF64 : DType::kF32;
    const AxisSplit split = {random.length(20), random.length(6000), seed % 8 == 0 ? 3 : 1};
    Program program(split.outer * split.extent * split.inner);
    const Layout means = {{split.outer, split.extent * split.inner}, {1, 0}};
    const uint16_t x = program.load(random.array(dtype, program.spec.count));
    const uint16_t mean = program.load(random.array(dtype, means), means);
    const uint16_t centred = program.op(ScalarOp::kAdd, dtype, x, mean);
    const uint16_t square = program.op(ScalarOp::kMul, dtype, centred, centred);
    if (seed % 3 != 0) program.store_over_input(seed % 3 == 1 ? centred : square, 0);
    ASSERT_TRUE(reduces(program, square, ReduceKind::kSum, split)) << ", seed " << seed;
  }
}

TEST(Reduce, TakesExtremesAlongAxesThatLieApart) {
  int reordered = 0;
  for (int seed = 0; seed < 100; ++seed) {
    Random random(seed);
    Layout memory =
        Layout::dense({random.length(9), random.length(12), random.length(9), random.length(40)});
    Layout view;
    while (!memory.shape.empty()) {
      const auto axis = static_cast<int>(random.between(0, memory.shape.size() - 1));
      view.shape.push_back(memory.shape[axis]);
      view.strides.push_back(memory.strides[axis]);
      memory = {memory.shape.erased(axis), memory.strides.erased(axis)};
    }
    Program program(view.shape.product());
    const Values values = random.one_in(2) ? Values::kTies : Values::kSpecial;
    const uint16_t value =
        program.load(random.array(random.pick(kComputeDTypes), view, values), view);
    const auto first = static_cast<int>(random.between(0, 2));
    const auto split =
        AxisSplit::around(view.shape, first, static_cast<int>(random.between(first + 1, 4)));
    const ReduceKind kind = kKinds[random.between(2, 3)];
    ASSERT_TRUE(reduces(program, value, kind, split)) << ", seed " << seed;
    const auto kernel = prepare(ReduceSpec{kind, split, program.spec, value}, {});
    reordered += static_cast<int>(kernel->strategy().find(", then ") != std::string::npos);
  }
  EXPECT_GT(reordered, 30);
}

TEST(Reduce, ExtremesSurviveBothInfinitiesAndEitherZero) {
  constexpr float kPairs[][2] = {{0.0F, -0.0F},          {-0.0F, 0.0F},   {INFINITY, -INFINITY},
                                 {-INFINITY, -INFINITY}, {3e38F, -3e38F}, {1, -NAN}};
  for (const auto& [usual, odd] : kPairs) {
    constexpr int64_t kExtent = 139;
    Array values(DType::kF32, kExtent * kExtent);
    std::fill_n(values.data<float>(), values.count(), usual);
    for (int64_t i = 0; i < kExtent; ++i) values.data<float>()[i * kExtent + i] = odd;
    for (const ReduceKind kind : {ReduceKind::kMin, ReduceKind::kMax}) {
      for (const AxisSplit split : {AxisSplit{kExtent, kExtent, 1}, {1, kExtent, kExtent}}) {
        EXPECT_TRUE(reduces(values, kind, split, false));
      }
    }
  }
}

TEST(Reduce, ReadsPoolingWindows) {
  Random random(7);
  for (const int64_t channels : {1, 6, 7, 11, 64, 200}) {
    // Three by three windows, two apart, on an image of 21 by 21.
    const Layout windows = {{10, 10, 3, 3, channels},
                            {42 * channels, 2 * channels, 21 * channels, channels, 1}};
    Program program(windows.shape.product());
    const Values values = channels == 6    ? Values::kTies
                          : channels == 11 ? Values::kSpecial
                                           : Values::kRough;
    const uint16_t value = program.load(random.array(DType::kF32, windows, values), windows);
    for (const ReduceKind kind : kKinds) {
      EXPECT_TRUE(reduces(program, value, kind, {100, 9, channels}));
      EXPECT_TRUE(reduces(program, value, kind, {1, 900, channels}));
    }
  }
}

TEST(Reduce, NanWinsFromEveryPosition) {
  for (const int64_t extent : {3, 16, 17, 64, 100, 129}) {
    // Line i has its NaN at position i, along either axis.
    Array values = Random(6).array(DType::kF32, extent * extent);
    for (int64_t i = 0; i < extent; ++i) values.data<float>()[i * extent + i] = NAN;
    for (const ReduceKind kind : kKinds) {
      EXPECT_TRUE(reduces(values, kind, {extent, extent, 1}, false));
      EXPECT_TRUE(reduces(values, kind, {1, extent, extent}, false));
    }
  }
}

TEST(Reduce, KeepsTheSignOfZero) {
  for (const int64_t extent : {1, 5, 70, 1100}) {
    Array values(DType::kF32, extent);
    std::fill_n(values.data<float>(), extent, -0.0F);
    EXPECT_TRUE(std::signbit(reference::reduce(ReduceKind::kSum, values.data<float>(), extent)));
    for (const ReduceKind kind : kKinds) EXPECT_TRUE(reduces(values, kind, {1, extent, 1}, false));
    values.data<float>()[extent / 2] = 0;
    EXPECT_FALSE(std::signbit(reference::reduce(ReduceKind::kMax, values.data<float>(), extent)));
    for (const ReduceKind kind : kKinds) EXPECT_TRUE(reduces(values, kind, {1, extent, 1}, false));
  }
}

TEST(Reduce, SumsAMillionSmallValuesAccurately) {
  constexpr int64_t kCount = 1000000;
  Program program(kCount);
  const uint16_t value = program.literal(Scalar::of(DType::kF32, 1.0 / 255));
  const float* values = program.values[value].data<float>();
  EXPECT_NEAR(reference::reduce(ReduceKind::kSum, values, kCount), 3921.57, 0.005);
  EXPECT_TRUE(reduces(program, value, ReduceKind::kSum, {1, kCount, 1}));
}

ReduceSpec reduce_widened_bytes(ReduceKind kind, AxisSplit split) {
  const int64_t count = split.outer * split.extent * split.inner;
  const std::vector<Instruction> code = {{Kind::kLoad, {}, DType::kU8},
                                         {Kind::kApply, ScalarOp::kCast, DType::kI32}};
  return {kind, split, {count, {{DType::kU8, Layout::dense({count})}}, code}, 1};
}

TEST(Reduce, ScratchStaysSmallForHugeInputs) {
  constexpr int64_t kHuge = int64_t{1} << 34;
  for (const AxisSplit split :
       {AxisSplit{1, kHuge, 1}, {kHuge, 3, 1}, {1, 3, kHuge}, {1, kHuge >> 10, 1024}}) {
    for (const ReduceKind kind : kKinds) {
      EXPECT_LT(prepare(reduce_widened_bytes(kind, split), {Isa::kScalar, 2})->scratch_bytes(),
                1 << 20);
    }
  }
}

TEST(Reduce, FindsAPositionPastTwoBillion) {
  if (!runs_full_tests()) GTEST_SKIP() << "needs 2 GiB: set MIND_FULL_TESTS=1";
  constexpr int64_t kCount = (int64_t{1} << 31) + 8;
  std::vector<std::byte> bytes(kCount);
  bytes.back() = std::byte{1};
  for (const int threads : {1, 2}) {
    const auto kernel = prepare(reduce_widened_bytes(ReduceKind::kArgMax, {1, kCount, 1}),
                                {default_isa(), threads});
    const AlignedBytes scratch = allocate_aligned(kernel->scratch_bytes());
    int64_t position = 0;
    std::byte* const arguments[] = {bytes.data(), reinterpret_cast<std::byte*>(&position)};
    kernel->run({arguments, scratch.get()});
    EXPECT_EQ(position, kCount - 1);
  }
}

}  // namespace
}  // namespace mind::cpu::test

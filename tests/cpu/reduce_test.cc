#include <algorithm>

#include "base/memory.h"
#include "cpu/program.h"
#include "support/reference_reduce.h"

namespace mind::cpu::test {
namespace {

using Kind = Instruction::Kind;
using Values = Random::Values;

constexpr ReduceKind kKinds[] = {ReduceKind::kSum, ReduceKind::kProd,   ReduceKind::kMin,
                                 ReduceKind::kMax, ReduceKind::kArgMin, ReduceKind::kArgMax};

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
                Dims{split.outer, split.extent, split.inner});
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
    const Dims shape = random.shape(seed % 50 == 0 ? 200000 : 10000);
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

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "cpu/harness.h"

namespace mind::cpu::test {
namespace {

using Values = Random::Values;

constexpr DType kOneOfEachSize[] = {DType::kU8, DType::kU16, DType::kU32, DType::kU64};

DType random_number_dtype(Random& random) { return kComputeDTypes[random.between(0, 5)]; }

Scalar add(Scalar a, Scalar b) {
  if (a.dtype == DType::kF32) return Scalar::of(a.dtype, a.as<float>() + b.as<float>());
  if (a.dtype == DType::kF64) return Scalar::of(a.dtype, a.as<double>() + b.as<double>());
  return Scalar::of(a.dtype, a.bits + b.bits);
}

int seed_count(int usual) { return runs_full_tests() ? 20 * usual : usual; }

// Now and then large enough for threads.
AxisSplit random_split(Random& random, int seed) {
  const int64_t most = seed % 25 == 0 ? 400000 : 5000;
  const int64_t inner = random.one_in(3) ? 1 : random.length(most / 100);
  const int64_t extent = random.length(most / inner);
  return {random.between(1, most / inner / extent), extent, inner};
}

int64_t count_of(AxisSplit split) { return split.outer * split.extent * split.inner; }

int64_t line_start(AxisSplit split, int64_t line) {
  return line / split.inner * split.extent * split.inner + line % split.inner;
}

testing::AssertionResult copies(Random& random, DType dtype, const Layout& from, const Layout& to) {
  Case test;
  test.add_input(random.array(dtype, from));
  const Array initial = random.array(dtype, to);
  Array expected = initial;
  for (int64_t i = 0; i < from.shape.product(); ++i) {
    expected.set(offset_of(to, i), test.before[0].get(offset_of(from, i)));
  }
  test.add(initial, expected);
  return gives_everywhere(CopySpec{size_of(dtype), from.shape, from.strides, to.strides}, test)
         << cat(": ", dtype, from.shape, " from ", from.strides, " to ", to.strides);
}

TEST(Copy, RandomLayoutsMatchTheReference) {
  for (int seed = 0; seed < seed_count(600); ++seed) {
    Random random(seed);
    const Dims shape = random.shape(seed % 50 == 0 ? 400000 : random.length(10000));
    const Layout to = random.one_in(2) ? Layout::dense(shape) : random.layout(shape, false);
    ASSERT_TRUE(copies(random, random.pick(kOneOfEachSize), random.layout(shape, true), to));
  }
}

TEST(Copy, TransposesRowsThatShareCacheSets) {
  Random random(4);
  for (const DType dtype : kOneOfEachSize) {
    for (const Dims& shape : {Dims{300, 70}, {70, 150}, {17, 19}}) {
      EXPECT_TRUE(copies(random, dtype, {shape, {1, 1024}}, Layout::dense(shape)));
      EXPECT_TRUE(copies(random, dtype, {shape, {1, shape[0]}}, {shape, {1024, 1}}));
    }
  }
}

TEST(Copy, CopiesAScalar) {
  Random random(1);
  EXPECT_TRUE(copies(random, DType::kU32, {}, {}));
}

TEST(Copy, TransposesAroundEveryTileEdge) {
  Random random(2);
  constexpr int64_t kSides[] = {2, 3, 4, 5, 8, 15, 16, 17, 33, 64, 67, 130, 256};
  for (const DType dtype : kOneOfEachSize) {
    for (const int64_t rows : kSides) {
      for (const int64_t columns : kSides) {
        ASSERT_TRUE(
            copies(random, dtype, {{rows, columns}, {1, rows}}, Layout::dense({rows, columns})));
      }
    }
  }
}

// A table, indices into it, and the table position of each element that they pick.
struct Picks {
  Indexing indexing;
  Array table;
  Array indices;
  std::vector<int64_t> positions;
};

Picks random_picks(Random& random, int seed, DType dtype) {
  const AxisSplit split = random_split(random, seed);
  const auto [outer, extent, inner] = split;
  const Indexing indexing = {dtype, random.one_in(2) ? DType::kI32 : DType::kI64,
                             random.between(1, 2), split, random.between(1, extent + 3)};
  Picks picks = {indexing, random.array(dtype, indexing.batch * count_of(split)),
                 random.array(indexing.index_dtype, indexing.batch * indexing.index_count)};
  for (int64_t i = 0; i < picks.indices.count(); ++i) {
    picks.indices.set(i, Scalar::of(indexing.index_dtype, random.between(-extent, extent - 1)));
  }
  for (int64_t slab = 0; slab < indexing.batch * outer; ++slab) {
    for (int64_t i = 0; i < indexing.index_count; ++i) {
      const auto index = picks.indices.get(slab / outer * indexing.index_count + i).as<int64_t>();
      const int64_t row = index < 0 ? index + extent : index;
      for (int64_t j = 0; j < inner; ++j)
        picks.positions.push_back((slab * extent + row) * inner + j);
    }
  }
  return picks;
}

TEST(Gather, RandomIndicesMatchTheReference) {
  for (int seed = 0; seed < seed_count(150); ++seed) {
    Random random(seed);
    const Picks picks = random_picks(random, seed, random.pick(kOneOfEachSize));
    Array result(picks.table.dtype, picks.positions.size());
    for (int64_t i = 0; i < result.count(); ++i) result.set(i, picks.table.get(picks.positions[i]));
    Case test;
    test.add_input(picks.table);
    test.add_input(picks.indices);
    test.add_result(result);
    ASSERT_TRUE(gives_everywhere(GatherSpec{picks.indexing}, test)) << ", seed " << seed;
  }
}

TEST(Scatter, RandomUpdatesApplyInOrder) {
  for (int seed = 0; seed < seed_count(200); ++seed) {
    Random random(seed);
    const bool adds = seed % 2 == 0;
    const Picks picks = random_picks(
        random, seed, adds ? random_number_dtype(random) : random.pick(kOneOfEachSize));
    const Array updates = random.array(picks.table.dtype, picks.positions.size());
    Array table = picks.table;
    for (int64_t i = 0; i < updates.count(); ++i) {
      const int64_t at = picks.positions[i];
      table.set(at, adds ? add(table.get(at), updates.get(i)) : updates.get(i));
    }
    Case test;
    test.add_input(picks.indices);
    test.add_input(updates);
    test.add(picks.table, table);
    ASSERT_TRUE(gives_everywhere(ScatterSpec{picks.indexing, adds}, test)) << ", seed " << seed;
  }
}

std::string error_of(const Kernel& kernel, std::vector<std::byte*> arguments) {
  try {
    kernel.run({arguments.data(), nullptr});
  } catch (const Error& error) {
    return cat(error.code, ' ', error.what());
  }
  return "no error";
}

TEST(Indexing, ABadIndexNamesItselfAndTheExtent) {
  constexpr int64_t kCount = 200000;
  const Indexing indexing = {DType::kF32, DType::kI64, 1, {1, 5, 1}, kCount};
  for (const int64_t bad : {int64_t{5}, int64_t{-6}, INT64_MAX, INT64_MIN}) {
    Array table(DType::kF32, 5);
    Array picked = Random(3).array(DType::kF32, kCount);
    std::vector<int64_t> indices(kCount, -5);
    indices[kCount - 9] = bad;
    indices.back() = 77;
    auto* index_bytes = reinterpret_cast<std::byte*>(indices.data());
    const std::string message =
        cat("E6001 index ", bad, " is out of bounds for an axis of extent 5");
    for (const Target& target : targets()) {
      EXPECT_EQ(error_of(*prepare(ScatterSpec{indexing, true}, target),
                         {index_bytes, picked.bytes.data(), table.bytes.data()}),
                message);
      EXPECT_EQ(table.bytes, Array(DType::kF32, 5).bytes);
      EXPECT_EQ(error_of(*prepare(GatherSpec{indexing}, target),
                         {table.bytes.data(), index_bytes, picked.bytes.data()}),
                message);
    }
  }
}

TEST(CumSum, RandomShapesMatchTheReference) {
  for (int seed = 0; seed < seed_count(150); ++seed) {
    Random random(seed);
    const CumSumSpec spec = {random_number_dtype(random), random_split(random, seed),
                             random.one_in(2)};
    const auto [outer, extent, inner] = spec.split;
    Array sums = random.array(spec.dtype, count_of(spec.split),
                              random.one_in(4) ? Values::kTies : Values::kRough);
    Case test;
    test.add_input(sums);
    const int64_t step = spec.reverse ? -inner : inner;
    for (int64_t line = 0; line < outer * inner; ++line) {
      int64_t at = line_start(spec.split, line) + (spec.reverse ? (extent - 1) * inner : 0);
      for (int64_t i = 1; i < extent; ++i, at += step)
        sums.set(at + step, add(sums.get(at), sums.get(at + step)));
    }
    test.add_result(sums);
    ASSERT_TRUE(gives_everywhere(spec, test)) << ", seed " << seed;
  }
}

bool sorts_before(Scalar a, Scalar b) {
  if (is_unsigned(a.dtype)) return a.bits < b.bits;
  if (!is_float(a.dtype)) return a.as<int64_t>() < b.as<int64_t>();
  const auto x = a.as<double>();
  const auto y = b.as<double>();
  return x < y || (std::isnan(y) && !std::isnan(x));
}

TEST(ArgSort, RandomLinesMatchAStableSort) {
  for (int seed = 0; seed < seed_count(150); ++seed) {
    Random random(seed);
    const ArgSortSpec spec = {random.pick(kComputeDTypes), random_split(random, 1),
                              random.one_in(2)};
    const auto [outer, extent, inner] = spec.split;
    const Array values = random.array(spec.dtype, count_of(spec.split),
                                      random.one_in(3) ? Values::kTies : Values::kSpecial);
    Array result(DType::kI64, values.count());
    for (int64_t line = 0; line < outer * inner; ++line) {
      const int64_t start = line_start(spec.split, line);
      const auto at = [&](int64_t i) { return values.get(start + i * spec.split.inner); };
      std::vector<int64_t> order(extent);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
        return spec.descending ? sorts_before(at(b), at(a)) : sorts_before(at(a), at(b));
      });
      for (int64_t i = 0; i < extent; ++i) result.data<int64_t>()[start + i * inner] = order[i];
    }
    Case test;
    test.add_input(values);
    test.add_result(result);
    ASSERT_TRUE(gives_everywhere(spec, test)) << ", seed " << seed;
  }
}

TEST(OverlapAdd, RandomWindowsAddInTapOrder) {
  for (int seed = 0; seed < seed_count(150); ++seed) {
    Random random(seed);
    OverlapAddSpec spec = {
        random_number_dtype(random), random_split(random, seed), 0,
        random.between(1, 5),        random.between(1, 3),       random.between(1, 3)};
    const auto [outer, extent, inner] = spec.split;
    const int64_t reach = (spec.taps - 1) * spec.dilation + 1;
    spec.positions = extent < reach ? 0 : (extent - reach) / spec.stride + 1;
    const int64_t count = outer * spec.positions * spec.taps * inner;
    const Array windows =
        count == 0
            ? Array(spec.dtype, 1)
            : random.array(spec.dtype, count, random.one_in(4) ? Values::kTies : Values::kRough);
    Array result(spec.dtype, count_of(spec.split));
    std::fill(result.bytes.begin(), result.bytes.end(), std::byte{0});
    for (int64_t tap = 0; tap < spec.taps; ++tap) {
      for (int64_t window = 0; window < outer * spec.positions; ++window) {
        const int64_t row = window / spec.positions * extent +
                            window % spec.positions * spec.stride + tap * spec.dilation;
        for (int64_t j = 0; j < inner; ++j) {
          const Scalar term = windows.get((window * spec.taps + tap) * inner + j);
          result.set(row * inner + j, add(result.get(row * inner + j), term));
        }
      }
    }
    Case test;
    test.add_input(windows);
    test.add_result(result);
    ASSERT_TRUE(gives_everywhere(spec, test)) << ", seed " << seed;
  }
}

}  // namespace
}  // namespace mind::cpu::test

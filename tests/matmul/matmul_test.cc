#include "matmul/products.h"

namespace mind::cpu {
namespace {

class MatMuls : public Products {
 protected:
  template <class T>
  Guarded<T> random_view(const Dims& shape, const Dims& strides) {
    int64_t below = 0;
    int64_t above = 0;
    for (int axis = 0; axis < shape.size(); ++axis) {
      (strides[axis] < 0 ? below : above) += std::abs(strides[axis]) * (shape[axis] - 1);
    }
    Guarded<T> buffer = random_values<T>(below + above + 1);
    buffer.origin = below;
    return buffer;
  }

  Dims random_strides(const Dims& shape) {
    Dims order = Dims::iota(shape.size());
    if (one_in(3)) std::swap(order[shape.size() - 2], order.back());
    if (one_in(6)) std::swap(order[0], order[between(0, shape.size() - 1)]);
    Dims strides = shape;
    int64_t stride = one_in(12) ? 2 : 1;
    for (int place = shape.size() - 1; place >= 0; --place) {
      const bool broadcast = one_in(order[place] < shape.size() - 2 ? 3 : 25);
      strides[order[place]] = broadcast ? 0 : one_in(12) ? -stride : stride;
      if (!broadcast) stride *= shape[order[place]] + one_in(6);
    }
    return strides;
  }

  static Dims matrices(Dims batch, int64_t rows, int64_t columns) {
    batch.push_back(rows);
    batch.push_back(columns);
    return batch;
  }

  MatMulSpec dense(int64_t m, int64_t k, int64_t n, bool flip_a = false, bool flip_b = false) {
    return {DType::kF32,
            {},
            m,
            n,
            k,
            flip_a ? Dims{1, m} : Dims{k, 1},
            flip_b ? Dims{1, k} : Dims{n, 1},
            {one_in(2), one_in(2)}};
  }

  template <class T>
  void check(MatMulSpec spec) {
    spec.dtype = dtype_of<T>();
    SCOPED_TRACE(cat(spec.dtype, spec.batch, " ", spec.m, "x", spec.k, "x", spec.n, " strides ",
                     spec.a_strides, spec.b_strides));
    const auto a = random_view<T>(matrices(spec.batch, spec.m, spec.k), spec.a_strides);
    const auto b = random_view<T>(matrices(spec.batch, spec.k, spec.n), spec.b_strides);
    const auto bias = random_values<T>(spec.n);
    const int rank = spec.batch.size();
    std::vector<T> expected(spec.batch.product() * spec.m * spec.n);
    for (int64_t index = 0; index < std::ssize(expected); ++index) {
      const int64_t column = index % spec.n;
      int64_t at_a = index / spec.n % spec.m * spec.a_strides[rank];
      int64_t at_b = column * spec.b_strides[rank + 1];
      for (int64_t axis = rank - 1, item = index / spec.n / spec.m; axis >= 0; --axis) {
        at_a += item % spec.batch[axis] * spec.a_strides[axis];
        at_b += item % spec.batch[axis] * spec.b_strides[axis];
        item /= spec.batch[axis];
      }
      const auto factors = [&](int64_t k) {
        return std::pair(a[at_a + k * spec.a_strides[rank + 1]],
                         b[at_b + k * spec.b_strides[rank]]);
      };
      expected[index] = reference<T>(spec.k, factors, spec.epilogue, bias[column]);
    }
    expect_everywhere(spec, a, b, bias.bytes(), expected);
  }

  template <class T>
  void check_random_matmuls(int count) {
    const auto extent = [&] { return between(1, one_of({1, 4, 20, 20, 80, 300})); };
    for (int done = 0; done < count * kRounds && !HasFailure();) {
      MatMulSpec spec = dense(extent(), one_in(4) ? between(250, 800) : extent(), extent());
      while (one_in(3) && spec.batch.size() < 3) spec.batch.push_back(between(1, 4));
      if (spec.batch.product() * spec.m * spec.n * spec.k > 100'000 * kRounds) continue;
      spec.a_strides = random_strides(matrices(spec.batch, spec.m, spec.k));
      spec.b_strides = random_strides(matrices(spec.batch, spec.k, spec.n));
      check<T>(spec);
      ++done;
    }
  }
};

TEST_F(MatMuls, RandomFloatMatMuls) {
  check_random_matmuls<float>(200);
  check_random_matmuls<double>(80);
}

TEST_F(MatMuls, IntegerMatMulsWrap) {
  check_random_matmuls<int32_t>(30);
  check_random_matmuls<uint32_t>(15);
  check_random_matmuls<int64_t>(30);
  check_random_matmuls<uint64_t>(15);
}

TEST_F(MatMuls, EveryTileShape) {
  for (int64_t m = 1; m <= 12; ++m) {
    for (const int64_t n : {7, 16, 23, 41, 63, 64, 200}) {
      check<float>(dense(m, 3, n));
      check<double>(dense(m, 3, n / 2));
    }
  }
}

TEST_F(MatMuls, OneSampleOfEveryWidth) {
  for (int64_t n = 1; n <= 272; n += n < 17 ? 1 : 5) {
    check<float>(dense(1, between(1, 13), n, false, one_in(2)));
  }
}

TEST_F(MatMuls, SkippingZerosKeepsEveryBit) {
  for (int round = 0; round < 120; ++round) {
    MatMulSpec spec = dense(1, between(40, 200), between(1, 80));
    spec.a_has_zeros = true;
    spec.epilogue = {};
    const auto a = random_values<float>(spec.k);
    const auto b = random_values<float>(spec.k * spec.n);
    for (float& value : a.values) {
      if (one_in(2)) value = one_in(2) ? 0.0F : -0.0F;
      if (round % 2 == 0) value *= 0x1p-100F;
    }
    // Such products underflow to zeros of either sign, which a zero factor can then change.
    for (float& weight : b.values) weight *= round % 2 == 0 ? 0x1p-100F : 1;
    std::vector<float> expected(spec.n);
    for (int64_t column = 0; column < spec.n; ++column) {
      expected[column] = reference<float>(
          spec.k, [&](int64_t k) { return std::pair(a[k], b[k * spec.n + column]); });
    }
    expect_everywhere(spec, a, b, nullptr, expected);
  }
}

TEST_F(MatMuls, EveryMatMulStrategy) {
  check<float>(dense(33, 56, 444));
  check<float>(dense(29, 300, 150));
  check<float>(dense(2, 515, 301));
  check<float>(dense(150, 260, 70, true, false));
  check<float>(dense(400, 70, 150));
  check<float>(dense(16, 300, 210, false, true));
  check<float>(dense(1500, 300, 1));
  check<int32_t>(dense(1600, 257, 9));
  check<float>(dense(40'000, 9, 2, true, false));
  check<float>(dense(5, 20'000, 7));
  check<float>(dense(40, 9000, 1));
  check<float>(dense(1, 70'001, 1));
  check<double>(dense(1, 9000, 1));
  check<float>(dense(1, 1 << 21, 1));
  check<float>(dense(1, 2049, 1));
  check<int32_t>(dense(3, 20'000, 5));
  check<float>(dense(1, 531, 77, false, true));
  check<double>(dense(1, 531, 77, false, true));
  check<float>(dense(1, 259, 1111));
  check<float>(dense(1, 512, 1001));
  check<double>(dense(1, 35, 4099));
  expect_reached({"packed", "in place", "streamed", "k split", "dot"});
  if (has_wide_vectors()) expect_reached({"transposed", "turned in registers"});
}

TEST_F(MatMuls, StrategiesOfNarrowPanels) {
  for (const int64_t m : {2, 5, 7, 12}) check<float>(dense(m, 256 + between(1, 40), 500 + m));
  check<float>(dense(3, 130, 1100, true, false));
  check<double>(dense(4, 273, 257));
  check<float>(dense(97, 259, 1027));
  check<float>(dense(101, 301, 67, true, false));
  check<float>(dense(1550, 9, 70, true, false));
  check<double>(dense(99, 258, 35, true, true));
  if (default_isa() == Isa::kAvx2) expect_reached({"sliced", "left packed"});
}

TEST_F(MatMuls, StrategiesOfWidePanels) {
  // An operand ends at a page's end, so its length decides whether it starts on a cache line.
  for (const auto& [n, stride] : {std::pair{128, 128}, {124, 128}, {130, 130}}) {
    for (const int64_t m : {4, 9, 25, 50}) {
      MatMulSpec spec = dense(m, 263, n);
      spec.b_strides = {stride, 1};
      check<float>(spec);
    }
  }
  check<double>(dense(25, 263, 67));
  check<float>(dense(49, 21, 50));
  check<float>(dense(1, 40, 301));
  check<float>(dense(17, 1100, 261));
  for (const int64_t n : {1, 3, 8}) check<float>(dense(70, 300, n));
  if (default_isa() != Isa::kAvx512) return;
  expect_reached({"in place if aligned"});
  // Short rows borrow AVX2's tile, which native-only and sanitized builds leave out.
  if (std::ranges::count(supported_isas(), Isa::kAvx2) != 0) expect_reached({"tiles 6x16"});
}

TEST_F(MatMuls, AVectorOnEitherSideOfAMatrix) {
  for (int64_t length = 1; length < 45; ++length) {
    const int64_t k = one_in(4) ? one_of({257, 261, 1024}) : between(1, 70);
    check<float>(dense(length, k, 1));
    check<float>(dense(1, k, length));
    check<double>(dense(1, k, length, false, true));
  }
  check<float>(dense(1100, 19, 1));
  check<double>(dense(21, 512, 1));
}

TEST_F(MatMuls, ARowDoesNotDependOnItsBatch) {
  const auto x = random_values<float>(17 * 1000);
  const auto weights = random_values<float>(1000 * 1000);
  std::vector<float> expected;
  for (const int64_t batch : {1, 2, 17}) {
    for (int64_t i = std::ssize(expected); i < batch * 1000; ++i) {
      expected.push_back(reference<float>(1000, [&](int64_t k) {
        return std::pair(x[i / 1000 * 1000 + k], weights[k * 1000 + i % 1000]);
      }));
    }
    MatMulSpec spec = dense(batch, 1000, 1000);
    spec.epilogue = {};
    for (const Target& target : {Target{default_isa(), 1}, Target{default_isa(), 6}}) {
      for (const ConstantWeights& constant : {ConstantWeights(), weights.constant()}) {
        expect_result(*prepare(spec, target, constant), x.bytes(), weights.bytes(), nullptr,
                      expected);
      }
    }
  }
}

TEST_F(MatMuls, ASumThatUnderflowsKeepsItsSign) {
  for (const int64_t k : {1, 300, 40'000}) {
    const Guarded<float> a(2 * k);
    const Guarded<float> b(k * 3);
    std::ranges::fill(a.values, -1e-30F);
    std::ranges::fill(b.values, 1e-30F);
    MatMulSpec spec = dense(2, k, 3);
    for (const bool relu : {false, true}) {
      spec.epilogue = {false, relu};
      expect_everywhere(spec, a, b, nullptr, std::vector<float>(6, relu ? 0.0F : -0.0F));
    }
  }
}

TEST_F(MatMuls, ConstantsShareAndReleasePackedForms) {
  const Constant constant(Tensor::filled({64}, Scalar::of(DType::kF32, 1)));
  int packs = 0;
  const auto packed = [&](int64_t recipe) {
    return constant.packed({{recipe}, 64, [&](const std::byte*, std::byte*) { ++packs; }});
  };
  PackedWeights first = packed(1);
  EXPECT_EQ(packed(1), first);
  EXPECT_NE(packed(2), first);
  EXPECT_EQ(packs, 2);
  first.reset();
  packed(1);
  EXPECT_EQ(packs, 3);
}

TEST_F(MatMuls, PackedWeightsAreHeldOnceAndComeBackWithTheSameBits) {
  std::mt19937 bits(1);
  for (const Isa isa : supported_isas()) {
    for (int round = 0; round < 8; ++round) {
      const int64_t k = 130 + bits() % 500;
      const int64_t n = 130 + bits() % 100;
      MatMulSpec spec = dense(40, n, k, false, round % 2 == 1);
      spec.dtype = round % 4 < 2 ? DType::kF32 : DType::kF64;
      Tensor tensor({spec.dtype, {k * n}});
      std::generate_n(tensor.data(), tensor.byte_count(), [&] { return std::byte(bits()); });
      const std::vector<std::byte> expected(tensor.data(), tensor.data() + tensor.byte_count());
      const std::weak_ptr<std::byte> plain = tensor.storage();
      const Constant constant(std::exchange(tensor, {}));

      EXPECT_TRUE(prepare(spec, {isa, 1}, {&constant})->has_packed(1));
      EXPECT_TRUE(plain.expired());
      const Tensor again = constant.tensor();
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), again.data())) << k << " by " << n;
    }
  }
}

TEST_F(MatMuls, WeightsThatArePackedInPartAreKept) {
  const Constant constant(Tensor::filled({300, 200}, Scalar::of(DType::kF32, 1)));
  const std::weak_ptr<std::byte> plain = constant.tensor().storage();
  MatMulSpec overlapping = dense(40, 200, 300);
  overlapping.b_strides = {100, 1};
  for (const MatMulSpec& spec : {dense(40, 200, 299), overlapping}) {
    EXPECT_TRUE(prepare(spec, {default_isa(), 1}, {&constant})->has_packed(1));
    EXPECT_FALSE(plain.expired());
  }
}

}  // namespace
}  // namespace mind::cpu

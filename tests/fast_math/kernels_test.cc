// Winograd and Strassen against plain sums in a wider type, and the
// flushing of subnormals.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/text.h"
#include "cpu/matmul/strategies.h"
#include "ir/primitives.h"
#include "runtime/executable.h"
#include "support/guarded.h"

namespace mind::cpu {
namespace {

class FastKernels : public testing::Test {
 protected:
  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool coin() { return between(0, 1) == 1; }

  template <class T>
  Guarded<T> random_values(int64_t count) {
    Guarded<T> buffer(count);
    for (T& value : buffer.values) value = static_cast<int64_t>(random_()) * 0x1p-63;
    return buffer;
  }

  static double finished(long double sum, Epilogue epilogue, double bias) {
    if (epilogue.add_bias) sum += bias;
    return epilogue.relu && sum < 0 ? 0 : sum;
  }

  // `bound` is in units of epsilon * sqrt(depth), for operands in [-1, 1].
  template <class T>
  static void expect_close(const Kernel& kernel, const Guarded<T>& a, const Guarded<T>& b,
                           const Guarded<T>& bias, const std::vector<double>& expected,
                           int64_t depth, double bound) {
    const Guarded<T> result(expected.size());
    const Guarded<uint8_t> scratch(round_up(kernel.scratch_bytes(), 64));
    std::ranges::fill(result.values, NAN);
    std::ranges::fill(scratch.values, uint8_t{0xff});
    std::byte* const arguments[] = {a.bytes(), b.bytes(), result.bytes(), bias.bytes()};
    kernel.run({arguments, scratch.bytes()});
    bound *= std::numeric_limits<T>::epsilon() * std::sqrt(depth);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (std::abs(result[i] - expected[i]) <= bound) continue;
      FAIL() << "element " << i << " is " << result[i] << ", not " << expected[i] << ", with "
             << kernel.strategy();
    }
  }

  template <class Check>
  void on_every_target(const Check& check) {
    for (const Isa isa : supported_isas()) {
      for (const int threads : {1, 2, 5}) {
        SCOPED_TRACE(cat(name_of(isa), " on ", threads, " threads"));
        check(Target{.isa = isa, .threads = threads, .fast_math = true});
      }
    }
  }

  static ConvShapes conv_shapes(const Dims& image, int64_t outputs,
                                const ConvGeometry& geometry = {{1, 1, 1, 1}, {1, 1, 1, 1}}) {
    return {DType::kF32,
            image,
            {3, 3, image[3] / geometry.groups, outputs},
            {image[0], geometry.height.positions(image[1], 3),
             geometry.width.positions(image[2], 3), outputs},
            geometry};
  }

  void check_winograd(const ConvShapes& shapes) {
    SCOPED_TRACE(cat(shapes.image, " to ", shapes.output));
    const ConvSpec spec = {shapes, {coin(), coin()}};
    const int64_t inputs = shapes.filter[2];
    const int64_t outputs = shapes.filter[3];
    const auto image = random_values<float>(shapes.image.product());
    const auto filter = random_values<float>(shapes.filter.product());
    const auto bias = random_values<float>(outputs);
    std::vector<double> expected(shapes.output.product());
    for (int64_t at = 0; at < std::ssize(expected); ++at) {
      const int64_t output = at % outputs;
      const int64_t line = at / outputs / shapes.output[2];
      double sum = 0;
      for (int tap = 0; tap < 9; ++tap) {
        const int64_t y = line % shapes.output[1] + tap / 3 - shapes.geometry.height.pad_before;
        const int64_t x =
            at / outputs % shapes.output[2] + tap % 3 - shapes.geometry.width.pad_before;
        if (y < 0 || y >= shapes.image[1] || x < 0 || x >= shapes.image[2]) continue;
        const int64_t pixel = (line / shapes.output[1] * shapes.image[1] + y) * shapes.image[2] + x;
        for (int64_t input = 0; input < inputs; ++input) {
          sum += double{image[pixel * inputs + input]} *
                 filter[(tap * inputs + input) * outputs + output];
        }
      }
      expected[at] = finished(sum, spec.epilogue, bias[output]);
    }
    on_every_target([&](const Target& target) {
      for (const int tile : {2, 4}) {
        // Not drawn, or later operands would depend on how many instruction sets the CPU has.
        const bool constant = (target.threads + tile / 2) % 2 == 0;
        const auto kernel =
            prepare_winograd(spec, target, constant ? filter.constant() : ConstantWeights(), tile);
        expect_close(*kernel, image, filter, bias, expected, 9 * inputs, tile == 2 ? 10 : 30);
      }
    });
  }

  template <class T>
  void check_strassen(DType dtype, int64_t items, int64_t m, int64_t n, int64_t k) {
    SCOPED_TRACE(cat(m, 'x', k, " by ", k, 'x', n));
    const Dims a_strides = coin() ? Dims{m * k, k, 1} : Dims{m * k, 1, m};
    const Dims b_strides = coin() ? Dims{0, n, 1} : Dims{k * n, 1, k};
    const MatMulSpec spec = {dtype, {items}, m, n, k, a_strides, b_strides, {coin(), coin()}};
    const auto a = random_values<T>(items * m * k);
    const auto b = random_values<T>((items - 1) * b_strides[0] + k * n);
    const auto bias = random_values<T>(n);
    std::vector<double> expected(items * m * n);
    for (int64_t at = 0; at < std::ssize(expected); ++at) {
      const int64_t row = at / n / m * a_strides[0] + at / n % m * a_strides[1];
      const int64_t column = at / n / m * b_strides[0] + at % n * b_strides[2];
      long double sum = 0;
      for (int64_t step = 0; step < k; ++step) {
        sum += static_cast<long double>(a[row + step * a_strides[2]]) *
               b[column + step * b_strides[1]];
      }
      expected[at] = finished(sum, spec.epilogue, bias[at % n]);
    }
    on_every_target([&](const Target& target) {
      for (const int levels : {1, 2}) {
        expect_close(*prepare_strassen(spec, target, levels), a, b, bias, expected, k, 15 * levels);
      }
    });
  }

 private:
  std::mt19937_64 random_{5};
};

TEST_F(FastKernels, WinogradOnOddShapes) {
  for (int round = 0; round < 24; ++round) {
    const ConvGeometry geometry = {{1, 1, between(0, 3), between(0, 2)},
                                   {1, 1, between(0, 2), between(0, 3)}};
    check_winograd(conv_shapes({between(1, 3), between(3, 14), between(3, 14), between(1, 37)},
                               between(1, 83), geometry));
  }
}

TEST_F(FastKernels, WinogradOverManyBlocks) {
  check_winograd(conv_shapes({1, 1, 1, 1}, 1));
  check_winograd(conv_shapes({2, 41, 37, 16}, 32));
  check_winograd(conv_shapes({1, 5, 7, 263}, 200));
}

TEST_F(FastKernels, StrassenOnOddShapes) {
  for (int round = 0; round < 12; ++round) {
    check_strassen<float>(DType::kF32, between(1, 2), between(1, 70), between(1, 70),
                          between(1, 70));
    check_strassen<double>(DType::kF64, between(1, 2), between(1, 30), between(1, 30),
                           between(1, 30));
  }
  check_strassen<float>(DType::kF32, 1, 301, 259, 203);
  check_strassen<double>(DType::kF64, 1, 9, 21, 2101);
}

TEST_F(FastKernels, AreChosenOnlyUnderFastMathAndWhereTheyApply) {
  const auto uses = [](const auto& spec, bool fast_math, std::string_view method) {
    return prepare(spec, {.isa = default_isa(), .fast_math = fast_math})
        ->strategy()
        .starts_with(method);
  };
  const Dims image = {8, 56, 56, 64};
  const ConvSpec conv = {conv_shapes(image, 64)};
  EXPECT_TRUE(uses(conv, true, "Winograd 4x4"));
  EXPECT_FALSE(uses(conv, false, "Winograd"));
  for (const ConvGeometry& other : {ConvGeometry{{2}}, {{}, {1, 2}}, {{}, {}, 2}}) {
    EXPECT_FALSE(uses(ConvSpec{conv_shapes(image, 64, other)}, true, "Winograd"));
  }
  const auto square = [](DType dtype, int64_t n) {
    return MatMulSpec{dtype, {}, n, n, n, {n, 1}, {n, 1}};
  };
  EXPECT_TRUE(uses(square(DType::kF32, 4096), true, "Strassen, 2 levels"));
  EXPECT_FALSE(uses(square(DType::kF32, 4096), false, "Strassen"));
  EXPECT_FALSE(uses(square(DType::kF32, 256), true, "Strassen"));
  EXPECT_FALSE(uses(square(DType::kI32, 4096), true, "Strassen"));
}

#if defined(__x86_64__) || defined(__aarch64__)

bool keeps_subnormals() {
  volatile float tiny = 0x1p-126F;
  tiny = tiny / 4;
  return tiny * 4 == 0x1p-126F;
}

TEST(Subnormals, AreFlushedOnEveryThreadAndOnlyDuringTheRun) {
  const TensorType type = {DType::kF32, {1 << 20}};
  Builder builder;
  const Value x = builder.param(type);
  prim::print(prim::literal(builder, Scalar::of(DType::kBool, 1)), {}, {"running"});
  const GraphPtr graph = builder.finish({prim::elementwise(ScalarOp::kMul, {x, x})});
  const Tensor input = Tensor::filled(type.shape, Scalar::of(DType::kF32, 0x1p-70));
  for (const bool fast_math : {true, false, true, false}) {
    Runner runner(
        std::make_shared<Executable>(graph, CompileOptions{.threads = 3, .fast_math = fast_math}));
    EXPECT_GT(runner.executable().thread_count(), 1);
    bool host_keeps_them = false;
    runner.on_print = [&](std::string_view) { host_keeps_them = keeps_subnormals(); };
    const Tensor result = runner.run({input})[0];
    const auto* values = reinterpret_cast<const float*>(result.data());
    EXPECT_EQ(std::count(values, values + result.count(), fast_math ? 0 : 0x1p-140F),
              result.count());
    EXPECT_TRUE(host_keeps_them);
    EXPECT_TRUE(keeps_subnormals());
  }
}

TEST(Subnormals, AreKeptAgainAfterAFailedRun) {
  Builder builder;
  prim::assert_that(builder.param({DType::kBool, {}}), "no");
  const Tensor no = Tensor::filled({}, Scalar::of(DType::kBool, 0));
  EXPECT_THROW(run_graph(builder.finish({}), {no}, {.fast_math = true}), Error);
  EXPECT_TRUE(keeps_subnormals());
}

#endif

}  // namespace
}  // namespace mind::cpu

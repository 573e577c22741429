#include "matmul/products.h"

namespace mind::cpu {
namespace {

class Convs : public Products {
 protected:
  static ConvShapes conv(const Dims& image, const Dims& filter, const ConvGeometry& geometry) {
    return {DType::kF32, image, filter,
            Dims{image[0], geometry.height.positions(image[1], filter[0]),
                 geometry.width.positions(image[2], filter[1]), filter[3]},
            geometry};
  }

  // The convolution and its filter's gradient.
  template <class T>
  void check(ConvShapes shapes, std::optional<T> scale_after_relu = {}, int one_kept_in = 1) {
    shapes.dtype = dtype_of<T>();
    const Dims& in = shapes.image;
    const Dims& taps = shapes.filter;
    const Dims& out = shapes.output;
    const WindowAxis& down = shapes.geometry.height;
    const WindowAxis& across = shapes.geometry.width;
    SCOPED_TRACE(cat(shapes.dtype, in, taps, out, Dims{down.stride, down.dilation, down.pad_before},
                     Dims{across.stride, across.dilation, across.pad_before}));
    const auto image = random_values<T>(in.product());
    const auto filter = random_values<T>(taps.product());
    const auto gradient = random_values<T>(out.product());
    const auto bias = random_values<T>(out[3]);
    if (scale_after_relu) {
      for (T& value : image.values) value = std::isfinite(value) ? std::max<T>(value, 0) : 0;
      for (T& value : filter.values) value = std::isfinite(value) ? value : 1;
      for (T& value : image.values) value *= one_in(one_kept_in) ? *scale_after_relu : -T{0};
      for (T& value : filter.values) value *= *scale_after_relu;
    }
    const int64_t n = out[3];
    const auto input = [&](int64_t pixel, int64_t tap, int64_t output) {
      const int64_t y = pixel / out[2] % out[1] * down.stride - down.pad_before +
                        tap / taps[2] / taps[1] * down.dilation;
      const int64_t x = pixel % out[2] * across.stride - across.pad_before +
                        tap / taps[2] % taps[1] * across.dilation;
      if (y < 0 || y >= in[1] || x < 0 || x >= in[2]) return T{0};
      const int64_t channel = output / (n / shapes.geometry.groups) * taps[2] + tap % taps[2];
      return image[((pixel / out[2] / out[1] * in[1] + y) * in[2] + x) * in[3] + channel];
    };

    const bool is_masked = one_kept_in > 1;
    const ConvSpec spec = {shapes, is_masked ? Epilogue() : Epilogue{one_in(2), one_in(2)},
                           scale_after_relu && !is_masked, is_masked};
    if (is_masked && one_in(8)) filter.values[0] = std::numeric_limits<T>::infinity();
    std::vector<T> expected(out.product());
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      const auto factors = [&](int64_t tap) {
        return std::pair(input(i / n, tap, i % n), filter[tap * n + i % n]);
      };
      expected[i] = reference<T>(taps.product(0, 3), factors, spec.epilogue, bias[i % n]);
    }
    expect_everywhere(spec, image, filter, bias.bytes(), expected);
    if (scale_after_relu) return;

    expected.resize(taps.product());
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      expected[i] = reference<T>(out.product(0, 3), [&](int64_t pixel) {
        return std::pair(input(pixel, i / n, i % n), gradient[pixel * n + i % n]);
      });
    }
    expect_everywhere(ConvFilterGradSpec{shapes}, image, gradient, nullptr, expected);
  }

  template <class T>
  void check_random_convs(int count) {
    const auto axis = [&] {
      return WindowAxis{one_of({1, 1, 1, 1, 2, 5}), one_of({1, 1, 1, 2, 7}),
                        one_of({0, 0, 1, 2, 9}), one_of({0, 0, 1, 3})};
    };
    const auto extent = [&] { return between(1, one_of({3, 12, 12, 40, 600})); };
    for (int done = 0; done < count * kRounds && !HasFailure();) {
      const bool depthwise = one_in(5);
      const int64_t groups = depthwise ? between(2, 70) : one_of({1, 1, 1, 2, 3});
      const int64_t inputs = depthwise ? 1 : between(1, one_of({1, 4, 40}));
      const int64_t outputs = depthwise ? 1 : between(1, one_of({6, 20, 140}));
      const ConvShapes shapes =
          conv({between(1, 4), extent(), extent(), inputs * groups},
               {between(1, 4), between(1, 4), inputs, outputs * groups}, {axis(), axis(), groups});
      const int64_t work = shapes.output.product() * shapes.filter.product(0, 3);
      if (work == 0 || work > 100'000 * kRounds) continue;
      check<T>(shapes);
      ++done;
    }
  }
};

TEST_F(Convs, ConvSkipsZerosAndKeepsEveryBit) {
  const WindowAxis same = {1, 1, 1, 1};
  check<float>(conv({2, 5, 4, 64}, {3, 3, 64, 64}, {same, same}), 1);
  check<float>(conv({1, 11, 13, 128}, {3, 1, 128, 128}, {{2, 2, 3, 0}, {2, 1, 0, 2}}), 1);
  check<float>(conv({1, 6, 7, 64}, {2, 3, 64, 256}, {same, same}), 1);
  check<float>(conv({1, 35, 31, 64}, {1, 1, 64, 64}, {{2, 1, 0, 0}, {}}), 1);
  // Every product underflows to a zero of either sign.
  for (int round = 0; round < 8; ++round) {
    const Dims filter = {1, 1 + round % 2 * 4, 64, round < 4 ? 64 : 128};
    check<float>(conv({1, 6, 6, 64}, filter, {same, {1, 1, 2, 2}}), 0x1p-100F);
  }
  if (std::ranges::count(supported_isas(), Isa::kAvx2) != 0) expect_reached({"zeros skipped"});
}

TEST_F(Convs, ScatteringKeepsEveryBit) {
  const auto axis = [&](int64_t taps) {
    const int64_t dilation = one_of({1, 1, 2});
    const int64_t reach = (taps - 1) * dilation;
    return WindowAxis{1, dilation, between(reach / 2, reach), between(reach / 2, reach + 1)};
  };
  for (int round = 0; round < 30 * kRounds && !HasFailure(); ++round) {
    const Dims filter = {between(2, 5), between(2, 5), between(30, 140), between(3, 26)};
    const Dims image = {between(2, 4), between(4, 7), between(4, 7), filter[2]};
    check<float>(conv(image, filter, {axis(filter[0]), axis(filter[1])}), one_in(5) ? 0x1p-100F : 1,
                 one_in(8) ? 2 : 12);
  }
  if (std::ranges::count(supported_isas(), Isa::kAvx2) != 0) expect_reached({"scattered"});
}

TEST_F(Convs, PlanarConvSkipsRowsOfPadding) {
  for (int round = 0; round < 12; ++round) {
    const WindowAxis down = {1, between(1, 2), between(2, 9), between(2, 9)};
    const ConvShapes shapes =
        conv({2, between(5, 10), between(6, 20), 16}, {5, 5, 16, between(1, 6)},
             {down, {1, 1, between(0, 6), between(0, 6)}});
    check<float>(shapes,
                 round % 3 == 0 ? std::nullopt : std::optional(round % 3 == 1 ? 1 : 0x1p-100F));
  }
  if (has_wide_vectors()) expect_reached({"planar"});
}

TEST_F(Convs, RandomConvs) {
  check_random_convs<float>(120);
  check_random_convs<double>(40);
}

TEST_F(Convs, EveryConvStrategy) {
  const WindowAxis same = {1, 1, 1, 1};
  check<float>(conv({2, 9, 9, 3}, {3, 3, 3, 16}, {same, same}));
  check<float>(conv({1, 5, 6, 32}, {3, 3, 32, 130}, {same, same}));
  check<float>(conv({2, 7, 7, 20}, {1, 1, 20, 30}, {}));
  check<float>(conv({12, 28, 28, 1}, {3, 3, 1, 6}, {same, same}));
  check<float>(conv({3, 30, 30, 35}, {3, 3, 1, 35}, {same, same, 35}));
  check<float>(conv({2, 2, 2500, 2}, {2, 3, 2, 9}, {same, same}));
  check<float>(conv({2, 9, 20, 70}, {3, 3, 35, 4}, {same, same, 2}));
  check<float>(conv({3, 14, 14, 40}, {3, 3, 40, 2}, {same, {1, 2, 2, 2}}));
  check<float>(conv({5, 40, 40, 8}, {3, 2, 4, 38}, {same, same, 2}));
  check<double>(conv({1, 3, 2500, 6}, {3, 3, 3, 2}, {same, same, 2}));
  expect_reached({"direct", "depthwise", "k split"});
  if (has_wide_vectors()) expect_reached({"planar"});
}

TEST_F(Convs, HugePaddingNeedsNoMemory) {
  constexpr int64_t kFar = int64_t{1} << 30;
  check<float>(conv({2, 5, 5, 3}, {3, 3, 3, 4}, {{1, kFar, kFar, kFar}, {kFar, 1, kFar, kFar}}));
  check<float>(conv({2, 5, 5, 3}, {3, 3, 3, 4}, {{kFar, 1, kFar, kFar}, {1, kFar, kFar, kFar}}));
}

}  // namespace
}  // namespace mind::cpu

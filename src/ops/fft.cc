// Cooley and Tukey's method with large radices, each of which is one matrix product. So a transform
// has the product's speed, order and gradient on every back end.
#include "ops/fft.h"

#include <bit>
#include <numbers>

#include "ir/evaluate.h"
#include "ops/ops.h"

namespace mind::ops {

Value precomputed(Value x, DType dtype) {
  x = cast(x, dtype);
  Builder& builder = x.builder();
  const std::optional<Tensor> known = builder.evaluator != nullptr
                                          ? try_evaluate(x, builder.evaluator, kMaxElements)
                                          : std::nullopt;
  return known ? prim::constant(builder, *known) : x;
}

Value roots_of_unity(Value k, int64_t n, bool inverse) {
  const Value step = rem(k, n);
  const Value angle = cast(where(gt(2 * step, n), step - n, step), DType::kF64) *
                      ((inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(n));
  const Value is_real = eq(rem(2 * step, n), 0);
  const Value is_imaginary = eq(rem(4 * step, n), 0) & ~is_real;
  return stack({where(is_imaginary, 0, cos(angle)), where(is_real, 0, sin(angle))}, -1);
}

namespace {

constexpr int64_t kLargestRadix = 32;
// Up to here, a product with the whole Fourier matrix is quicker than Bluestein's three transforms.
constexpr int64_t kLargestPrime = 127;
constexpr int64_t kLongest = int64_t{1} << 28;

Value real_part(Value z) { return index_axis(z, -1, 0); }
Value imaginary_part(Value z) { return index_axis(z, -1, 1); }

Value products_of_indices(Builder& builder, int64_t rows, int64_t columns) {
  return prim::iota(builder, {rows, 1}) * prim::iota(builder, {columns});
}

Value times(Value a, Value b) {
  return stack({real_part(a) * real_part(b) - imaginary_part(a) * imaginary_part(b),
                real_part(a) * imaginary_part(b) + imaginary_part(a) * real_part(b)},
               -1);
}

Value conjugate(Value z) { return stack({real_part(z), -imaginary_part(z)}, -1); }

// The functions from here on take [rows, n, 2].
Value by_matrix(Value x, bool inverse) {
  const int64_t n = x.shape()[1];
  const Value w = roots_of_unity(products_of_indices(x.builder(), n, n), n, inverse);
  const Value turned = stack({-imaginary_part(w), real_part(w)}, -1);
  const Value matrix = precomputed(prim::reshape(stack({w, turned}, 1), {2 * n, 2 * n}), x.dtype());
  return prim::reshape(matmul(flatten(x, 1), matrix), x.shape());
}

Value transform(Value x, bool inverse);

// As a convolution with a chirp, whose length is a power of two.
Value by_bluestein(Value x, bool inverse) {
  Builder& builder = x.builder();
  const int64_t n = x.shape()[1];
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const Value chirp =
      precomputed(roots_of_unity(square(arange(builder, n)), 2 * n, inverse), DType::kF64);
  const Value position = arange(builder, length);
  const Value filter =
      roots_of_unity(square(minimum(position, length - position)), 2 * n, !inverse);
  const Value spectrum =
      precomputed(transform(expand_dims(filter, {0}), false) / length, x.dtype());
  const Value weighted = pad(times(x, cast(chirp, x.dtype())), {0, 0, 0}, {0, length - n, 0});
  const Value convolved = transform(times(transform(weighted, false), spectrum), true);
  return times(part_of_axis(convolved, 1, 0, n), cast(chirp, x.dtype()));
}

// The largest factor of n that is a radix, or else its smallest if that is not n itself.
int64_t radix_of(int64_t n) {
  for (int64_t radix = std::min(kLargestRadix, n / 2); radix > 1; --radix) {
    if (n % radix == 0) return radix;
  }
  for (int64_t radix = kLargestRadix; radix <= kLargestPrime && radix < n; ++radix) {
    if (n % radix == 0) return radix;
  }
  return n;
}

Value transform(Value x, bool inverse) {
  const Dim rows = x.shape()[0];
  const int64_t n = x.shape()[1];
  const int64_t radix = n <= kLargestRadix ? n : radix_of(n);
  if (radix == n) return n <= kLargestPrime ? by_matrix(x, inverse) : by_bluestein(x, inverse);
  const int64_t rest = n / radix;
  const auto columns = [&](Value y, int64_t height, int64_t width) {
    return flatten(swap_axes(prim::reshape(y, {rows, height, width, 2}), 1, 2), 0, 1);
  };
  const Value first =
      prim::reshape(by_matrix(columns(x, radix, rest), inverse), {rows, rest, radix, 2});
  const Value twiddles = precomputed(
      roots_of_unity(products_of_indices(x.builder(), rest, radix), n, inverse), x.dtype());
  const Value second = transform(columns(times(first, twiddles), rest, radix), inverse);
  return prim::reshape(columns(second, radix, rest), x.shape());
}

int64_t checked_length(Dim n) {
  if (n < 1 || n > kLongest)
    fail(Code::kLimit, "a Fourier transform's length is from 1 to 2^28, not ", n);
  return n;
}

}  // namespace

Value fft(Value x, bool inverse) {
  const int axis = x.rank() - 2;
  const Shape rows{x.shape().product(0, axis), checked_length(x.shape()[axis]), 2};
  return prim::reshape(transform(prim::reshape(x, rows), inverse), x.shape());
}

Value real_fft(Value x) {
  Builder& builder = x.builder();
  const int axis = x.rank() - 1;
  const int64_t n = checked_length(x.shape()[axis]);
  const int64_t bins = n / 2 + 1;
  const Shape shape = x.shape().with(axis, bins).inserted(axis + 1, 2);
  if (n <= kLargestPrime) {
    const Value matrix = precomputed(
        flatten(roots_of_unity(products_of_indices(builder, n, bins), n, false), 1), x.dtype());
    return prim::reshape(matmul(x, matrix), shape);
  }
  if (n % 2 == 1) return part_of_axis(fft(stack({x, zeros_like(x)}, -1)), axis, 0, bins);
  // The even and the odd samples are the two parts of a complex signal of half the length.
  const Value packed = fft(prim::reshape(x, shape.with(axis, n / 2)));
  const Value z = concat({packed, part_of_axis(packed, axis, 0, 1)}, axis);
  const Value mirrored = conjugate(flip(z, {axis}));
  const Value w = roots_of_unity(arange(builder, bins), n, false);
  const Value turn = precomputed(stack({imaginary_part(w), -real_part(w)}, -1), x.dtype());
  return ((z + mirrored) + times(z - mirrored, turn)) * 0.5;
}

Value with_mirrored_bins(Value bins, int64_t n) {
  const int axis = bins.rank() - 2;
  return concat({bins, conjugate(flip(part_of_axis(bins, axis, 1, (n - 1) / 2), {axis}))}, axis);
}

}  // namespace mind::ops

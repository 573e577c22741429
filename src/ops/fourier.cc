// Fourier transforms of any length. A complex tensor is two: its real and its imaginary parts.
#include <bit>
#include <cmath>

#include "base/fft_lengths.h"
#include "ops/fft.h"
#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

struct Signal {
  Value re;
  Value im;

  Signal swapped() const { return {im, re}; }
  Signal each(FunctionRef<Value(Value)> change) const { return {change(re), change(im)}; }
};

Signal times(const Signal& a, const Signal& b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

Signal precomputed_roots(Value k, int64_t n, bool inverse, DType dtype) {
  const Value roots = roots_of_unity(k, n, inverse);
  return {precomputed(index_axis(roots, -1, 0), dtype),
          precomputed(index_axis(roots, -1, 1), dtype)};
}

Signal primitive(List<Value> parts) {
  const Value y = prim::emit(attrs::Fft{}, parts);
  return {index_axis(y, 1, 0), index_axis(y, 1, 1)};
}

Value resized(Value rows, Dim length) {
  const Dim present = rows.shape()[1];
  return length <= present ? part_of_axis(rows, 1, 0, length)
                           : pad(rows, {0, 0}, {0, length - present});
}

// The functions from here on take [rows, n], and do not divide by n.

// Bluestein's convolution with a chirp, for a length with a large prime factor.
Signal by_convolution(const Signal& z) {
  Builder& builder = z.re.builder();
  const DType dtype = z.re.dtype();
  const int64_t n = z.re.shape()[1];
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const Signal chirp = precomputed_roots(square(arange(builder, n)), 2 * n, false, dtype);
  const Value position = prim::iota(builder, {1, length});
  const Signal filter =
      precomputed_roots(square(minimum(position, length - position)), 2 * n, true, DType::kF64);
  const Signal spectrum = primitive({filter.re, filter.im}).each([&](Value part) {
    return precomputed(part / length, dtype);
  });
  const Signal padded = times(z, chirp).each([&](Value part) { return resized(part, length); });
  const Signal product = times(primitive({padded.re, padded.im}), spectrum);
  const Signal convolved = primitive({product.im, product.re}).swapped();
  return times(convolved.each([&](Value part) { return resized(part, n); }), chirp);
}

Signal forward(const Signal& z) {
  const int64_t n = z.re.shape()[1];
  if (n == 1) return z;
  return is_fft_length(n) ? primitive({z.re, z.im}) : by_convolution(z);
}

Signal inverse(const Signal& z) { return forward(z.swapped()).swapped(); }

Signal forward_real(Value x) {
  const int64_t n = x.shape()[1];
  if (is_real_fft_length(n)) return primitive({x});
  return forward({x, zeros_like(x)}).each([&](Value part) { return resized(part, n / 2 + 1); });
}

// It takes n / 2 + 1 bins. Those that are their own mirror images count as real.
Value inverse_real(Signal z, int64_t n) {
  Builder& builder = z.re.builder();
  const int64_t half = n / 2;
  z.im = where(eq(rem(2 * arange(builder, half + 1), n), 0), 0, z.im);
  const Signal mirrored =
      z.each([&](Value part) { return flip(part_of_axis(part, 1, 1, half), {1}); });
  if (n % 2 == 1)
    return inverse({concat({z.re, mirrored.re}, 1), concat({z.im, -mirrored.im}, 1)}).re;
  // The even and the odd samples are the two parts of a complex signal of half the length.
  const Signal own = z.each([&](Value part) { return resized(part, half); });
  const Signal odd = times({own.re - mirrored.re, own.im + mirrored.im},
                           precomputed_roots(arange(builder, half), n, true, z.re.dtype()));
  const Signal pairs = inverse({own.re + mirrored.re - odd.im, own.im - mirrored.im + odd.re});
  return flatten(stack({pairs.re, pairs.im}, 2), 1);
}

enum class Norm : uint8_t { kBackward, kOrtho, kForward };

// Moves between the user's tensors and rows of the transform's length.
class Frame {
 public:
  Frame(std::string_view op, Value x, int64_t axis) : dtype_(x.dtype()) {
    expect_float(op, x);
    expect_rank_at_least(op, x, 1);
    axis_ = normalize_axis(op, axis, x.rank());
    others_ = x.shape().erased(axis_);
    extent = x.shape()[axis_];
  }

  Value rows(Value x, int64_t length) const {
    const Value last = move_axis(widened(x), axis_, -1);
    return resized(prim::reshape(last, {others_.product(), extent}), length);
  }

  Value result(Value rows, int64_t n, Norm norm, Norm dividing) const {
    const auto count = static_cast<double>(n);
    if (norm == Norm::kOrtho) rows = rows * (1 / std::sqrt(count));
    if (norm == dividing) rows = rows * (1 / count);
    const Shape shape = others_.inserted(others_.size(), rows.shape()[1]);
    return move_axis(cast(prim::reshape(rows, shape), dtype_), -1, axis_);
  }

  Dim extent;

 private:
  DType dtype_;
  int axis_;
  Shape others_;
};

int64_t checked_length(std::string_view op, int64_t n) {
  if (n < 1) fail(Code::kInvalidArgument, op, ": the length is ", n, ", but must be at least 1");
  if (n > kLongestFft / 2) fail(Code::kLimit, op, ": the length is at most 2^28, not ", n);
  return n;
}

void expect_parts(std::string_view op, Value real, Value imag) {
  expect_same_dtype(op, real, imag);
  if (!must_equal(real.shape(), imag.shape())) {
    fail(Code::kDimension, op, ": the real parts are ", real.shape(), ", but the imaginary ones ",
         imag.shape());
  }
}

template <bool kIsInverse>
Values cfft(Value real, Value imag, std::optional<int64_t> n, int64_t axis, Norm norm) {
  constexpr std::string_view kName = kIsInverse ? "icfft" : "cfft";
  expect_parts(kName, real, imag);
  const Frame frame(kName, real, axis);
  const int64_t length = checked_length(kName, n ? *n : int64_t{frame.extent});
  const Signal z{frame.rows(real, length), frame.rows(imag, length)};
  const auto [re, im] = kIsInverse ? inverse(z) : forward(z);
  constexpr Norm kDividing = kIsInverse ? Norm::kBackward : Norm::kForward;
  return {frame.result(re, length, norm, kDividing), frame.result(im, length, norm, kDividing)};
}

Values rfft(Value x, std::optional<int64_t> n, int64_t axis, Norm norm) {
  const Frame frame("rfft", x, axis);
  const int64_t length = checked_length("rfft", n ? *n : int64_t{frame.extent});
  const auto [re, im] = forward_real(frame.rows(x, length));
  return {frame.result(re, length, norm, Norm::kForward),
          frame.result(im, length, norm, Norm::kForward)};
}

Value irfft(Value real, Value imag, std::optional<int64_t> n, int64_t axis, Norm norm) {
  expect_parts("irfft", real, imag);
  const Frame frame("irfft", real, axis);
  const int64_t length = checked_length("irfft", n ? *n : 2 * (int64_t{frame.extent} - 1));
  const Signal z{frame.rows(real, length / 2 + 1), frame.rows(imag, length / 2 + 1)};
  return frame.result(inverse_real(z, length), length, norm, Norm::kBackward);
}

#define MIND_FFT_OPTIONS "n: int = none, axis: int = -1, norm: {backward|ortho|forward} = backward)"

constexpr Schema kOps[] = {
    define<cfft<false>>("cfft(real: data, imag: data, " MIND_FFT_OPTIONS " -> tensor, tensor",
                        "The real and imaginary parts of the Fourier transform of a complex "
                        "signal, which is first cut or padded with zeros to `n` samples. `norm` "
                        "says which direction divides by `n`, and with `ortho` each divides by its "
                        "square root. Python also has `flow.fft`, which takes complex arrays."),
    define<cfft<true>>("icfft(real: data, imag: data, " MIND_FFT_OPTIONS " -> tensor, tensor",
                       "The inverse of `cfft`."),
    define<rfft>("rfft(x: data, " MIND_FFT_OPTIONS " -> tensor, tensor",
                 "The first `n / 2 + 1` bins of `cfft`, for a real signal."),
    define<irfft>("irfft(real: data, imag: data, " MIND_FFT_OPTIONS,
                  "The inverse of `rfft`. By default `n` is the even length that has this many "
                  "bins."),
};

#undef MIND_FFT_OPTIONS

}  // namespace

Family fourier_family() { return {"Fourier transforms", kOps}; }

}  // namespace mind::ops

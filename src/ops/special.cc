#include "ops/special.h"

#include <limits>
#include <numbers>

#include "ops/make.h"
#include "ops/reduce.h"
#include "ops/schema.h"
#include "ops/special_coefficients.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

using std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_single(Value x) { return x.dtype() == DType::kF32; }

// `magnitude` where the flag is false, and its negative where it is true.
Value signed_by(Value is_negative, double magnitude, DType dtype) {
  return where(is_negative, full(is_negative.builder(), {}, -magnitude, dtype), magnitude);
}

Value polynomial(Value x, std::span<const double> single, std::span<const double> twice) {
  const std::span<const double> coefficients = is_single(x) ? single : twice;
  Value sum = fma(x, coefficients[0], coefficients[1]);
  for (const double coefficient : coefficients.subspan(2)) sum = fma(sum, x, coefficient);
  return sum;
}

Value in_floats(std::string_view op, Value a, Value b, FunctionRef<Value(Value, Value)> formula) {
  staged_pair(op, a, b);
  return in_float(op, a, [&](Value first) { return formula(first, widened(b)); });
}

// For x from -0.5 up. Small ones are moved to within 0.5 of 2, by Gamma(x + 1) = x Gamma(x).
Value log_gamma_of_positive(Value x) {
  constexpr int kLastShifted = 8;
  const Value whole = round(x);
  const Value part = x - whole;
  Value factors = where(lt(whole, 1), abs(x) * (x + 1), where(lt(whole, 2), x, 1));
  for (int k = 2; k < kLastShifted; ++k) factors = factors * where(gt(whole, k), part + k, 1);
  const Value is_large = gt(whole, kLastShifted);
  const Value logarithm = log(where(is_large, x, factors));
  const Value shifted = fma(part, polynomial(part, kLogGammaF32, kLogGammaF64),
                            where(lt(whole, 2), -logarithm, logarithm));
  constexpr double kHalfLogTwoPiLessHalf = 0.41893853320467274178;
  const Value inverse = 1 / x;
  const Value tail =
      fma(inverse, polynomial(square(inverse), kStirlingF32, kStirlingF64), kHalfLogTwoPiLessHalf);
  return where(is_large, fma(x - 0.5, logarithm - 1, tail), shifted);
}

}  // namespace

Value signbit(Value x) {
  if (!is_float(x.dtype())) return lt(x, 0);
  return lt(x, 0) | lt(1 / x, 0);
}

Value copysign(Value magnitude, Value sign) {
  return in_floats("copysign", magnitude, sign,
                   [](Value a, Value b) { return where(signbit(b), -abs(a), abs(a)); });
}

Value atan2(Value y, Value x) {
  return in_floats("atan2", y, x, [](Value up, Value across) {
    const DType dtype = up.dtype();
    const Value is_steep = gt(abs(up), abs(across));
    const Value is_left = signbit(across);
    // Two zeros or two infinities have no quotient, but their signs still give a direction.
    const Value has_no_ratio = eq(abs(up), abs(across)) & (eq(up, 0) | isinf(up));
    const Value rise = where(has_no_ratio, trunc(clamp(up, -1, 1)), where(is_steep, across, up));
    const Value run =
        where(has_no_ratio, signed_by(is_left, 1, dtype), where(is_steep, up, across));
    const Value angle = atan(rise / run);
    const Value half_turn = signed_by(signbit(up), pi, dtype);
    return where(is_steep, half_turn * 0.5 - angle, where(is_left, half_turn + angle, angle));
  });
}

Value hypot(Value a, Value b) {
  return in_floats("hypot", a, b, [](Value x, Value y) {
    // A power of two keeps the squares in range, and costs no accuracy.
    const double large = is_single(x) ? 0x1p50 : 0x1p500;
    const double factor = is_single(x) ? 0x1p100 : 0x1p600;
    const Value size = maximum(abs(x), abs(y));
    const Value one = full(x.builder(), {}, 1, x.dtype());
    const Value scale = where(gt(size, large), 1 / factor, where(lt(size, 1 / large), factor, one));
    const Value scaled = x * scale;
    const Value root = root_of_squares(fma(scaled, scaled, square(y * scale))) / scale;
    return where(isinf(x) | isinf(y), kInfinity, root);
  });
}

// exp(-a^2) (1 + s P(s - 1)) / (1 + 2a), with a = |x| and s = 2a / (a + 4).
Value erfc(Value x) {
  return in_float("erfc", x, [](Value v) {
    constexpr double kCentre = 4;
    constexpr double kUnderflows = 28;
    const Value is_negative = lt(v, 0);
    const Value a = minimum(where(is_negative, -v, v), kUnderflows);
    const Value s = (a + a) / (a + kCentre);
    const Value scaled = fma(s, polynomial(s - 1, kErfcF32, kErfcF64), 1) / fma(a, 2, 1);
    // The square's rounding error would otherwise grow a^2 times in the exponential.
    const Value squared = square(a);
    const Value lost = stop_gradient(fma(-a, a, squared));
    const Value tail = fma(scaled, lost, scaled) * exp(-squared);
    return where(is_negative, 2 - tail, tail);
  });
}

Value lgamma(Value x) {
  return in_float("lgamma", x, [](Value v) {
    const Value reflects = lt(v, -0.5);
    const Value direct = log_gamma_of_positive(where(reflects, -v, v));
    const Value sine = abs(v * sin((v - round(v)) * pi));
    return where(isinf(v), kInfinity, where(reflects, log(pi / sine) - direct, direct));
  });
}

namespace {

Value cbrt(Value x) {
  return in_float("cbrt", x, [](Value v) {
    const Value is_negative = lt(v, 0);
    const Value size = where(is_negative, -v, v);
    const Value guess = exp(log(size) * (1.0 / 3));
    const Value newton = fma(size / square(guess) - guess, 1.0 / 3, guess);
    // At 0 and at infinity the square root has the same value and the same slope.
    const Value root = where(gt(size, 0) & isfinite(size), newton, sqrt(size));
    return where(is_negative, -root, root);
  });
}

Value logit(Value p) {
  return in_float("logit", p, [](Value v) {
    // Near a half the quotient is close to 1, where its logarithm would lose digits.
    return where(lt(v, 0.25), log(v / (1 - v)), log1p(fma(v, 2, -1) / (1 - v)));
  });
}

Value xlogy(Value a, Value b) {
  return in_floats("xlogy", a, b, [](Value x, Value y) {
    const Value logarithm = log(y);
    return where(eq(x, 0) & ~isnan(y) & ~isfinite(logarithm), 0, x * logarithm);
  });
}

Value sinc(Value x) {
  return in_float("sinc", x, [](Value v) {
    // The quotient's derivatives cancel near 0, so a series takes over there.
    constexpr double kSeries[] = {1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1};
    const Value angle = v * pi;
    return where(lt(abs(angle), 0.1), polynomial(square(angle), kSeries, kSeries),
                 sin(angle) / angle);
  });
}

Value nextafter(Value x, Value towards) {
  staged_pair("nextafter", x, towards);
  expect_float("nextafter", x);
  struct Limits {
    double half_ulp, least_normal, largest;
  };
  const auto [half_ulp, least_normal, largest] =
      x.dtype() == DType::kF64   ? Limits{0x1p-53, 0x1p-1022, 0x1.fffffffffffffp1023}
      : x.dtype() == DType::kF32 ? Limits{0x1p-24, 0x1p-126, 0x1.fffffep127}
      : x.dtype() == DType::kF16 ? Limits{0x1p-11, 0x1p-14, 65504}
                                 : Limits{0x1p-8, 0x1p-126, 0x1.fep127};
  const Value falls = lt(towards, x);
  const Value from = widened(where(falls, -x, x));
  const Value fixed = stop_gradient(from);
  // A step of just over half a unit in the last place rounds to the neighbour.
  const Value normal = fma(abs(fixed), half_ulp * (1 + 2 * half_ulp), from);
  const Value least = full(x.builder(), {}, 2 * half_ulp * least_normal, from.dtype());
  const Value tiny = where(lt(fixed, 0), -(-from - least), from + least);
  const Value next = cast(
      where(eq(fixed, -kInfinity), -largest, where(lt(abs(fixed), 2 * least_normal), tiny, normal)),
      x.dtype());
  return where(eq(x, towards) | isnan(towards), towards, where(falls, -next, next));
}

constexpr Schema kOps[] = {
    define<atan2>("atan2|arctan2(y: float, x: float)",
                  "The angle of the point (`x`, `y`), from -pi to pi."),
    define<hypot>("hypot(a: float, b: float)", "`sqrt(a * a + b * b)`, with no overflow."),
    define<cbrt>("cbrt(x: float)", "The real cube root."),
    define<erfc>("erfc(x: float)", "`1 - erf(x)`, accurate for large `x`."),
    define<lgamma>("lgamma|gammaln(x: float)",
                   "The logarithm of the absolute value of the gamma function."),
    define<logit>("logit(x: float)", "`log(x / (1 - x))`, the inverse of `sigmoid`."),
    define<xlogy>("xlogy(x: float, y: float)", "`x * log(y)`, but 0 where `x` is 0."),
    define<sinc>("sinc(x: float)", "`sin(pi * x) / (pi * x)`, and 1 at 0."),
    define<signbit>("signbit(x: operand)",
                    "Whether each element is negative or -0. It is false for every NaN."),
    define<copysign>("copysign(a: float, b: float)", "The size of `a` with the sign of `b`."),
    define<nextafter>("nextafter(a: float, b: float)",
                      "The float that follows `a` in the direction of `b`."),
};

}  // namespace

Family special_family() { return {"Maths", kOps}; }

}  // namespace mind::ops

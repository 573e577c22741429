// Exponentials and logarithms.
#include <numbers>

#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

struct Base {
  double value;
  double log;
  // The powers of it that an f64 holds exactly, or to full precision.
  int least_power;
  int largest_power;
};

// log(x) / log(base) alone would miss whole numbers by a rounding, and its floor by a whole 1.
Value logarithm(std::string_view op, Value x, const Base& base) {
  expect_float(op, x);
  const auto estimate = [&](Value v) { return log(v) / base.log; };
  if (x.dtype() != DType::kF64) return cast(estimate(cast(x, DType::kF64)), x.dtype());
  // With the nearest power divided out, the rest is too small to spoil the whole part.
  Value whole = round(estimate(x));
  whole = where(isfinite(whole), clamp(whole, base.least_power, base.largest_power), 0);
  return whole + estimate(x / pow(base.value, whole));
}

Value log2(Value x) { return logarithm("log2", x, {2, std::numbers::ln2, -1074, 1023}); }
Value log10(Value x) { return logarithm("log10", x, {10, std::numbers::ln10, -307, 308}); }

Value exp2(Value x) {
  expect_float("exp2", x);
  return pow(2, x);
}

Value logaddexp(Value a, Value b) {
  expect_same_dtype("logaddexp", a, b);
  return in_float("logaddexp", a, [&](Value x) {
    const Value y = widened(b);
    // Even in a tie one side is chosen as a whole, so each derivative is that of a smooth formula.
    const Value high = where(gt(x, y), x, y);
    const Value low = where(gt(x, y), y, x);
    return high + softplus(where(isinf(x) & eq(x, y), 0, low - high));
  });
}

constexpr Schema kOps[] = {
    define<exp>("exp(x: float)", "e to the power `x`."),
    define<fast_exp>("fast_exp(x: float)",
                     "A faster and less accurate `exp`, with the same bits everywhere."),
    define<exp2>("exp2(x: float)", "2 to the power `x`."),
    define<expm1>("expm1(x: float)", "`exp(x) - 1`, accurate near 0."),
    define<log>("log|ln(x: float)", "The natural logarithm."),
    define<log2>("log2(x: float)", "The logarithm to base 2, exact at the powers of 2."),
    define<log10>("log10(x: float)", "The logarithm to base 10, exact at the powers of 10."),
    define<log1p>("log1p(x: float)", "`log(1 + x)`, accurate near 0."),
    define<logaddexp>("logaddexp(a: float, b: float)", "`log(exp(a) + exp(b))`, with no overflow."),
    define<erf>("erf(x: float)", "The error function."),
};

}  // namespace

Family logarithms_family() { return {"Maths", kOps}; }

}  // namespace mind::ops

// Comparisons within a tolerance, and the functions that replace or pass over what is not a number.
#include <limits>

#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

Value isclose(Value a, Value b, Operand rtol, Operand atol, bool equal_nan) {
  staged_pair("isclose", a, b);
  expect_float("isclose", a);
  const Value x = widened(a);
  const Value y = widened(b);
  const auto tolerance = [&](Operand given) {
    return cast(given.staged("isclose", x.builder(), x.dtype()), x.dtype());
  };
  const Value allowed = tolerance(atol) + tolerance(rtol) * abs(y);
  const Value is_close = (le(abs(x - y), allowed) & isfinite(y)) | eq(x, y);
  return equal_nan ? is_close | (isnan(x) & isnan(y)) : is_close;
}

Value allclose(Value a, Value b, Operand rtol, Operand atol, bool equal_nan) {
  return all(isclose(a, b, rtol, atol, equal_nan));
}

Value nan_to_num(Value x, Operand nan, std::optional<Operand> posinf,
                 std::optional<Operand> neginf) {
  if (!is_float(x.dtype())) return prim::identity(x);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double largest = x.dtype() == DType::kF64   ? std::numeric_limits<double>::max()
                         : x.dtype() == DType::kF32 ? std::numeric_limits<float>::max()
                         : x.dtype() == DType::kF16 ? 65504
                                                    : 0x1.fep127;
  const auto replaced = [&](Value condition, Operand fill, Value otherwise) {
    return where(condition, cast(fill.beside("nan_to_num", x), x.dtype()), otherwise);
  };
  return replaced(isnan(x), nan,
                  replaced(eq(x, kInfinity), posinf.value_or(largest),
                           replaced(eq(x, -kInfinity), neginf.value_or(-largest), x)));
}

template <Value (*kChoose)(Operand, Operand)>
Value unless_nan(Value a, Value b) {
  const Value chosen = kChoose(a, b);
  return is_float(a.dtype()) ? where(isnan(a), b, where(isnan(b), a, chosen)) : chosen;
}

constexpr Schema kOps[] = {
    define<isclose>("isclose(a: float, b: float, rtol: scalar = 1e-5, atol: scalar = 1e-8, "
                    "equal_nan: bool = false)",
                    "Whether each of `a` is within `atol + rtol * abs(b)` of `b`."),
    define<allclose>("allclose(a: float, b: float, rtol: scalar = 1e-5, atol: scalar = 1e-8, "
                     "equal_nan: bool = false)",
                     "Whether all of them are."),
    define<nan_to_num>(
        "nan_to_num(x: tensor, nan: scalar = 0, posinf: scalar = none, neginf: scalar = none)",
        "Replaces NaNs and infinities, the latter by default with the largest finite floats."),
    define<unless_nan<maximum>>("fmax(a: operand, b: operand)",
                                "The larger of each pair. NaN loses."),
    define<unless_nan<minimum>>("fmin(a: operand, b: operand)",
                                "The smaller of each pair. NaN loses."),
};

}  // namespace

Family closeness_family() { return {"Comparisons and bits", kOps}; }

}  // namespace mind::ops

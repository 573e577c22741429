#include "ops/trigonometry.h"

#include <numbers>

#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// Past this, 1 is nothing beside x * x, which may overflow.
constexpr double kHuge = 1e9;

// f(|x|) with the sign of x. Unlike `abs` and `sign`, this has the right gradient at 0.
Value odd(std::string_view op, Value x, FunctionRef<Value(Value)> formula) {
  return in_float(op, x, [&](Value v) {
    const Value negative = lt(v, 0);
    const Value y = formula(where(negative, -v, v));
    return where(negative, -y, y);
  });
}

// exp(x) / 2, which is finite for some x whose exp is not.
Value half_exp(Value x) {
  const Value root = exp(x * 0.5);
  return root * 0.5 * root;
}

}  // namespace

Value asin(Value x) {
  return in_float("asin", x, [](Value v) { return atan(v / sqrt((1 - v) * (1 + v))); });
}

Value acos(Value x) {
  return in_float("acos", x, [](Value v) { return 2 * atan(sqrt((1 - v) / (1 + v))); });
}

Value sinh(Value x) {
  return odd("sinh", x,
             [](Value v) { return where(lt(v, 20), (expm1(v) - expm1(-v)) * 0.5, half_exp(v)); });
}

Value cosh(Value x) {
  return in_float("cosh", x, [](Value v) { return half_exp(v) + half_exp(-v); });
}

Value asinh(Value x) {
  return odd("asinh", x, [](Value v) {
    const Value squared = square(v);
    return where(lt(v, kHuge), log1p(v + squared / (1 + sqrt(1 + squared))),
                 log(v) + std::numbers::ln2);
  });
}

Value acosh(Value x) {
  return in_float("acosh", x, [](Value v) {
    const Value excess = v - 1;
    return where(lt(v, kHuge), log1p(excess + sqrt(excess) * sqrt(v + 1)),
                 log(v) + std::numbers::ln2);
  });
}

Value atanh(Value x) {
  return odd("atanh", x, [](Value v) { return log1p(2 * v / (1 - v)) * 0.5; });
}

namespace {

Value deg2rad(Value x) {
  return in_float("deg2rad", x, [](Value v) { return v * (std::numbers::pi / 180); });
}

Value rad2deg(Value x) {
  return in_float("rad2deg", x, [](Value v) { return v * (180 / std::numbers::pi); });
}

constexpr Schema kOps[] = {
    define<sin>("sin(x: float)", "The sine, of radians."),
    define<cos>("cos(x: float)", "The cosine, of radians."),
    define<tan>("tan(x: float)", "The tangent, of radians."),
    define<asin>("asin|arcsin(x: float)", "The inverse sine."),
    define<acos>("acos|arccos(x: float)", "The inverse cosine."),
    define<atan>("atan|arctan(x: float)", "The inverse tangent."),
    define<sinh>("sinh(x: float)", "The hyperbolic sine."),
    define<cosh>("cosh(x: float)", "The hyperbolic cosine."),
    define<tanh>("tanh(x: float)", "The hyperbolic tangent."),
    define<asinh>("asinh|arcsinh(x: float)", "The inverse hyperbolic sine."),
    define<acosh>("acosh|arccosh(x: float)", "The inverse hyperbolic cosine."),
    define<atanh>("atanh|arctanh(x: float)", "The inverse hyperbolic tangent."),
    define<deg2rad>("deg2rad|radians(x: float)", "Converts degrees to radians."),
    define<rad2deg>("rad2deg|degrees(x: float)", "Converts radians to degrees."),
};

}  // namespace

Family trigonometry_family() { return {"Maths", kOps}; }

}  // namespace mind::ops

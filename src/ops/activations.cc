#include "ops/activations.h"

#include <numbers>

#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {

// A product, because a gradient that has passed through a `where` makes later matmuls check it.
Value leaky_relu(Value x, Operand slope) {
  expect_float("leaky_relu", x);
  return x * where(gt(x, 0), 1, staged_pair("leaky_relu", x, slope).second);
}

Value gelu_tanh(Value x) {
  expect_float("gelu_tanh", x);
  constexpr double kSqrt2OverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Value wide = widened(x);
  const Value inner = kSqrt2OverPi * (wide + 0.044715 * pow(wide, 3));
  return cast((0.5 * wide) * (1 + tanh(inner)), x.dtype());
}

Value mish(Value x) {
  return in_float("mish", x, [](Value v) { return v * tanh(softplus(v)); });
}

Value elu(Value x, double alpha) {
  return in_float("elu", x, [&](Value v) { return where(lt(v, 0), alpha * expm1(v), v); });
}

Value celu(Value x, double alpha) {
  return in_float("celu", x,
                  [&](Value v) { return maximum(v, 0) + minimum(alpha * expm1(v / alpha), 0); });
}

Value selu(Value x, double alpha, double scale) {
  return in_float("selu", x, [&](Value v) { return scale * where(gt(v, 0), v, alpha * expm1(v)); });
}

Value softsign(Value x) {
  return in_float("softsign", x, [](Value v) { return v / (1 + abs(v)); });
}

Value hard_sigmoid(Value x, double slope, double offset) {
  return in_float("hard_sigmoid", x, [&](Value v) { return clamp(v * slope + offset, 0, 1); });
}

Value hard_swish(Value x) {
  return in_float("hard_swish", x, [](Value v) { return v * hard_sigmoid(v, 1.0 / 6, 0.5); });
}

namespace {

enum class GeluForm : uint8_t { kExact, kTanh };

Value gelu_op(Value x, GeluForm form) { return form == GeluForm::kExact ? gelu(x) : gelu_tanh(x); }

constexpr Schema kOps[] = {
    define<relu>("relu(x: operand)", "`maximum(x, 0)`"),
    define<leaky_relu>("leaky_relu(x: float, slope|alpha|negative_slope: float = 0.01)",
                       "`x` where it is positive, and `slope * x` elsewhere."),
    define<sigmoid>("sigmoid(x: float)", "`1 / (1 + exp(-x))`"),
    define<softplus>("softplus(x: float)", "`log(1 + exp(x))`"),
    define<silu>("silu(x: float)", "`x * sigmoid(x)`"),
    define<gelu_op>("gelu(x: float, approximate: {none|tanh} = none)",
                    "The Gaussian error linear unit: exact, or in the form that uses `tanh`."),
    define<mish>("mish(x: float)", "`x * tanh(softplus(x))`"),
    define<elu>("elu(x: float, alpha: number = 1.0)",
                "`x` where it is positive, and `alpha * expm1(x)` elsewhere."),
    define<celu>("celu(x: float, alpha: number = 1.0)",
                 "`x` where it is positive, and `alpha * expm1(x / alpha)` elsewhere."),
    define<selu>(
        "selu(x: float, alpha: number = 1.6732632423543772, scale: number = 1.0507009873554805)",
        "`scale * elu(x, alpha)`"),
    define<softsign>("softsign(x: float)", "`x / (1 + abs(x))`"),
    define<hard_sigmoid>(
        "hard_sigmoid(x: float, slope: number = 0.16666666666666666, offset: number = 0.5)",
        "`clamp(x * slope + offset, 0, 1)`"),
    define<hard_swish>("hard_swish(x: float)", "`x * hard_sigmoid(x)`"),
};

}  // namespace

Family activations_family() { return {"Activations", kOps}; }

}  // namespace mind::ops

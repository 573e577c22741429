#include "onnx/operator.h"
#include "onnx/small_types.h"
#include "ops/activations.h"
#include "ops/make.h"
#include "ops/support.h"
#include "ops/trigonometry.h"

namespace mind::onnx {
namespace {

using namespace ops;

template <Value (*function)(Value)>
Results unary(const NodeView& node) {
  return function(node[0]);
}

template <Value (*function)(Operand, Operand)>
Results binary(const NodeView& node) {
  return function(node[0], node[1]);
}

template <Value (*function)(Operand, Operand)>
Results variadic(const NodeView& node) {
  Value result = node[0];
  for (const Value next : node.inputs(1)) result = function(result, next);
  return result;
}

// A formula of several steps, which is worked out in f32 or f64 and rounded once.
template <Value (*formula)(const NodeView&, Value)>
Results activation(const NodeView& node) {
  const Value x = node[0];
  return cast(formula(node, is_float(x.dtype()) ? widened(x) : cast(x, DType::kF64)), x.dtype());
}

Value celu(const NodeView& node, Value x) { return ops::celu(x, node.number("alpha", 1)); }
Value elu(const NodeView& node, Value x) { return ops::elu(x, node.number("alpha", 1)); }

Value selu(const NodeView& node, Value x) {
  return ops::selu(x, node.number("alpha", 1.6732632423543772),
                   node.number("gamma", 1.0507009873554805));
}

Value hard_sigmoid(const NodeView& node, Value x) {
  return ops::hard_sigmoid(x, node.number("alpha", 0.2), node.number("beta", 0.5));
}

Value leaky(const NodeView& node, Value x) { return leaky_relu(x, node.number("alpha", 0.01)); }

Value swish(const NodeView& node, Value x) {
  const double alpha = node.number("alpha", 1);
  return alpha == 1 ? silu(x) : x * sigmoid(x * alpha);
}

Value shrink(const NodeView& node, Value x) {
  const double bias = node.number("bias", 0);
  const double threshold = node.number("lambd", 0.5);
  return where(lt(x, -threshold), x + bias, where(gt(x, threshold), x - bias, 0));
}

Value thresholded_relu(const NodeView& node, Value x) {
  return where(gt(x, node.number("alpha", 1)), x, 0);
}

Value error_function(const NodeView& /*node*/, Value x) { return erf(x); }

Value gaussian_unit(const NodeView& node, Value x) {
  return node.text("approximate", "none") == "none" ? gelu(x) : gelu_tanh(x);
}

template <Value (*gate)(const NodeView&, Value)>
Results gated(const NodeView& node) {
  require(node[0].shape() == node[1].shape(), "the shapes ", node[0].shape(), " and ",
          node[1].shape(), " differ");
  return gate(node, node[0]) * node[1];
}

Results parametric_relu(const NodeView& node) {
  const Value x = node[0];
  return where(lt(x, 0), x * node[1], x);
}

Results clip(const NodeView& node) {
  Value x = node[0];
  if (node.has_attribute("min")) x = maximum(x, node.number("min", 0));
  if (node.has(1)) x = maximum(x, node[1]);
  if (node.has_attribute("max")) x = minimum(x, node.number("max", 0));
  if (node.has(2)) x = minimum(x, node[2]);
  return x;
}

Results power(const NodeView& node) {
  const Value base = node[0];
  const Value exponent = node[1];
  DType dtype = compute_dtype(base.dtype());
  if (base.dtype() == dtype && exponent.dtype() == dtype) return pow(base, exponent);
  if (!is_float(dtype)) dtype = is_float(exponent.dtype()) ? DType::kF64 : DType::kI64;
  // A literal stays one, so that a small whole power is still a product.
  const std::optional<Scalar> known = known_number(exponent);
  const Operand raised =
      known && exponent.rank() == 0 ? Operand(known->cast(dtype)) : Operand(cast(exponent, dtype));
  return cast(pow(cast(base, dtype), raised), base.dtype());
}

Results modulo(const NodeView& node) {
  const Value divisor = node[1];
  if (node.flag("fmod")) return rem(node[0], divisor);
  const Value y = mod(node[0], divisor);
  // A zero has the divisor's sign too.
  return is_float(y.dtype()) ? where(eq(y, 0) & lt(divisor, 0), -abs(y), y) : y;
}

Results average(const NodeView& node) {
  return variadic<add>(node).values[0] / static_cast<int64_t>(node.input_count());
}

Results bit_shift(const NodeView& node) {
  require(node.has_attribute("direction"), "the attribute direction is missing");
  return (node.text("direction") == "LEFT" ? shift_left : shift_right)(node[0], node[1]);
}

Results is_infinite(const NodeView& node) {
  const Value x = node[0];
  Value found = isinf(x);
  if (!node.flag("detect_negative", true)) found = found & gt(x, 0);
  if (!node.flag("detect_positive", true)) found = found & lt(x, 0);
  return found;
}

Results choose(const NodeView& node) { return where(node[0], node[1], node[2]); }

Value cast_as_told(const NodeView& node, DType dtype) {
  const SmallType* const small = node.small_output_type();
  if (small == nullptr) return cast(node[0], dtype);
  return small->convert(node[0], node.flag("saturate", true), node.text("round_mode", "up"));
}

Results cast_to(const NodeView& node) {
  require(node.integer("to") != 0, "the attribute to names no type");
  return cast_as_told(node, node.dtype("to", DType::kF32));
}

Results cast_like(const NodeView& node) { return cast_as_told(node, node[1].dtype()); }

Results bit_cast(const NodeView& node) {
  if (node.small_type(0) || node.small_output_type())
    refuse("a type of under 16 bits other than bytes");
  require(node.integer("to") != 0, "the attribute to names no type");
  const DType from = node[0].dtype();
  const DType to = node.dtype("to", from);
  require(size_of(from) == size_of(to), from, " and ", to, " differ in size");
  if (from != to && (is_float(from) || is_float(to))) refuse("reading ", from, " as ", to);
  return cast(node[0], to);
}

// Identity and Constant are resolved with the names, so only a malformed one is staged.
Results resolved_earlier(const NodeView& /*node*/) { fail(Code::kArity, "it takes one input"); }

constexpr Operator each(std::string_view name, int since, Results (*stage)(const NodeView&),
                        Signature signature = {}) {
  return {
      .name = name, .since = since, .stage = stage, .signature = signature, .is_elementwise = true};
}

constexpr Operator kOperators[] = {
    each("Abs", 6, unary<abs>),
    each("Acos", 7, unary<acos>),
    each("Acosh", 9, unary<acosh>),
    each("Add", 7, binary<add>, {"A B"}),
    each("And", 7, binary<bit_and>, {"A B"}),
    each("Asin", 7, unary<asin>),
    each("Asinh", 9, unary<asinh>),
    each("Atan", 7, unary<atan>),
    each("Atanh", 9, unary<atanh>),
    {"BitCast", 26, bit_cast, {"X", "to"}, "Not to or from floats."},
    each("BitShift", 11, bit_shift, {"X Y", "direction(LEFT|RIGHT)"}),
    each("BitwiseAnd", 18, binary<bit_and>, {"A B"}),
    each("BitwiseNot", 18, unary<bit_not>),
    each("BitwiseOr", 18, binary<bit_or>, {"A B"}),
    each("BitwiseXor", 18, binary<bit_xor>, {"A B"}),
    each("Cast", 6, cast_to, {"X", "round_mode(up|down|nearest)>=24 saturate>=19 to"}),
    {"CastLike",
     15,
     cast_like,
     {"input target_type", "round_mode(up|down|nearest)>=24 saturate>=19"}},
    each("Ceil", 6, unary<ceil>),
    each("Celu", 12, activation<celu>, {"X", "alpha"}),
    each("Clip", 6, clip, {"input min>=11 max>=11", "max<11 min<11"}),
    {"Constant",
     1,
     resolved_earlier,
     {"",
      "sparse_value>=11 value value_float>=12 value_floats>=12 value_int>=12 value_ints>=12 "
      "value_string>=12 value_strings>=12"}},
    each("Cos", 7, unary<cos>),
    each("Cosh", 9, unary<cosh>),
    each("Div", 7, binary<div>, {"A B"}),
    each("Elu", 6, activation<elu>, {"X", "alpha"}),
    each("Equal", 7, binary<eq>, {"A B"}),
    each("Erf", 9, activation<error_function>),
    each("Exp", 6, unary<exp>),
    each("Expm1", 29, unary<expm1>),
    each("Floor", 6, unary<floor>),
    {"GeGLU", 29, in_f32<gated<gaussian_unit>>, {"A B", "approximate(none|tanh)"}},
    each("Gelu", 20, activation<gaussian_unit>, {"X", "approximate(none|tanh)"}),
    each("Greater", 7, binary<gt>, {"A B"}),
    each("GreaterOrEqual", 12, binary<ge>, {"A B"}),
    each("HardSigmoid", 6, activation<hard_sigmoid>, {"X", "alpha beta"}),
    each("HardSwish", 14, unary<hard_swish>),
    {"Identity", 1, resolved_earlier},
    each("IsInf", 10, is_infinite, {"X", "detect_negative detect_positive"}),
    each("IsNaN", 9, unary<isnan>),
    each("LeakyRelu", 6, activation<leaky>, {"X", "alpha"}),
    each("Less", 7, binary<lt>, {"A B"}),
    each("LessOrEqual", 12, binary<le>, {"A B"}),
    each("Log", 6, unary<log>),
    each("Log1p", 29, unary<log1p>),
    each("Max", 6, variadic<maximum>, {"inputs..."}),
    each("Mean", 6, in_f32<average>, {"inputs..."}),
    each("Min", 6, variadic<minimum>, {"inputs..."}),
    each("Mish", 18, unary<mish>),
    each("Mod", 10, modulo, {"A B", "fmod"}),
    each("Mul", 7, binary<mul>, {"A B"}),
    each("Neg", 6, unary<neg>),
    each("Not", 1, unary<bit_not>),
    each("Or", 7, binary<bit_or>, {"A B"}),
    each("PRelu", 7, parametric_relu, {"A B"}),
    each("Pow", 7, power, {"A B"}),
    each("Reciprocal", 6, unary<reciprocal>),
    each("Relu", 6, unary<relu>),
    each("Round", 11, unary<round>),
    each("Selu", 6, activation<selu>, {"X", "alpha gamma"}),
    each("Shrink", 9, activation<shrink>, {"X", "bias lambd"}),
    each("Sigmoid", 6, unary<sigmoid>),
    each("Sign", 9, unary<sign>),
    each("Sin", 7, unary<sin>),
    each("Sinh", 9, unary<sinh>),
    each("Softplus", 1, unary<softplus>),
    each("Softsign", 1, unary<softsign>),
    each("Sqrt", 6, unary<sqrt>),
    each("Sub", 7, binary<sub>, {"A B"}),
    each("Sum", 6, in_f32<variadic<add>>, {"inputs..."}),
    {"SwiGLU", 28, in_f32<gated<swish>>, {"A B", "alpha"}},
    each("Swish", 24, activation<swish>, {"X", "alpha"}),
    each("Tan", 7, unary<tan>),
    each("Tanh", 6, unary<tanh>),
    each("ThresholdedRelu", 10, activation<thresholded_relu>, {"X", "alpha"}),
    each("Where", 9, choose, {"condition X Y"}),
    each("Xor", 7, binary<bit_xor>, {"A B"}),
};

}  // namespace

Family elementwise_operators() { return {"element-wise", kOperators}; }

}  // namespace mind::onnx

#include "onnx/small_types.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/ops.h"
#include "ops/quantization.h"

namespace mind::onnx {
namespace {

using namespace ops;
using enum SmallType::Specials;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

constexpr SmallType kTypes[] = {
    {17, DType::kF16, 8, -448, 448, 3, 7, kNan},
    {18, DType::kF16, 8, -240, 240, 3, 8, kNanForMinusZero},
    {19, DType::kF16, 8, -57344, 57344, 2, 15, kInfinities},
    {20, DType::kF16, 8, -57344, 57344, 2, 16, kNanForMinusZero},
    {21, DType::kU8, 4, 0, 15},
    {22, DType::kI8, 4, -8, 7},
    {23, DType::kF16, 4, -6, 6, 1, 1},
    {24, DType::kF32, 8, 0x1p-127, 0x1p127, 0, 127, kNan},
    {25, DType::kU8, 2, 0, 3},
    {26, DType::kI8, 2, -2, 1},
};

double value_of(const SmallType& type, int code) {
  const int sign_bit = 1 << (type.bits - 1);
  if (!is_float(type.carrier)) return code > type.highest ? code - 2 * sign_bit : code;
  if (type.mantissa_bits == 0)
    return code == 255 ? kNotANumber : std::ldexp(1, code - type.exponent_bias);
  if (type.specials == kNanForMinusZero && code == sign_bit) return kNotANumber;
  const int one = 1 << type.mantissa_bits;
  const int exponent = (code % sign_bit) / one;
  double size = std::ldexp(code % one + (exponent == 0 ? 0 : one),
                           std::max(exponent, 1) - type.exponent_bias - type.mantissa_bits);
  if (size > type.highest)
    size = type.specials == kInfinities && code % one == 0 ? kInfinity : kNotANumber;
  return code >= sign_bit ? -size : size;
}

// The largest power of two that is at most |x|, for an f64 of moderate size. The two products round
// differently by just that much.
Value leading_power(Value x) {
  const Value scaled = x * (0x1p52 + 1);
  return abs(scaled - scaled * (1 - 0x1p-53));
}

Value to_power_of_two(const SmallType& type, Value x, bool saturates, std::string_view mode) {
  const Value inside = clamp(x, type.lowest, type.highest);
  const Value below = leading_power(inside);
  const Value goes_up =
      mode == "up" ? gt(inside, below) : ge(inside, below * (mode == "down" ? 2 : 1.5));
  const Value power = where(goes_up, below * 2, below);
  return saturates ? power : where(eq(x, inside), power, kNotANumber);
}

}  // namespace

Value SmallType::decode(Value bytes, const Shape& shape) const {
  const Value codes =
      prim::reshape(part_of_axis(unpack_bits(bytes, bits), 0, 0, shape.product()), shape);
  if (!is_float(carrier)) return convert(codes);
  const Tensor table({carrier, {1 << bits}});
  for (int code = 0; code < 1 << bits; ++code)
    table.set(code, Scalar::of(carrier, value_of(*this, code)));
  return gather(prim::constant(bytes.builder(), table), codes);
}

Value SmallType::convert(Value x, bool saturates, std::string_view round_mode) const {
  if (!is_float(carrier)) {
    if (!is_float(x.dtype())) return shift_right(shift_left(cast(x, carrier), 8 - bits), 8 - bits);
    // ONNX leaves a float that is out of range undefined, and its own tests give 0.
    return cast(where(gt(x, lowest - 1) & lt(x, highest + 1), x, 0), carrier);
  }
  x = cast(x, DType::kF64);
  if (mantissa_bits == 0) return cast(to_power_of_two(*this, x, saturates, round_mode), carrier);
  x = clamp(x, 2 * lowest, 2 * highest);
  const Value step =
      maximum(leading_power(x), std::ldexp(1, 1 - exponent_bias)) / (1 << mantissa_bits);
  Value y = round(x / step) * step;
  if (saturates || specials == kNone) {
    y = clamp(y, lowest, highest);
  } else {
    y = where(gt(abs(y), highest), y * (specials == kInfinities ? kInfinity : kNotANumber), y);
  }
  if (specials == kNone) y = where(isnan(y), -0.0, y);
  return cast(specials == kNanForMinusZero ? where(eq(y, 0), 0, y) : y, carrier);
}

const SmallType* find_small_type(int64_t element_type) {
  const auto* const found = std::ranges::find(kTypes, element_type, &SmallType::element_type);
  return found != std::end(kTypes) ? found : nullptr;
}

}  // namespace mind::onnx

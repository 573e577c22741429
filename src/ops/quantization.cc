#include "ops/quantization.h"

#include <algorithm>

#include "ops/ops.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

constexpr int64_t kDefaultBlockOfNibbles = 32;

int64_t row_length(const QuantizedTensor& tensor) {
  return tensor.values.shape().back() * (tensor.bits == 4 ? 2 : 1);
}

Value pad_last(Value x, Dim extent) {
  const Shape none = Shape::filled(x.rank(), 0);
  return pad(x, none, none.with(x.rank() - 1, extent - x.shape().back()));
}

// Combines each element of a row with its block's parameter.
Value by_block(ScalarOp op, Value x, Value parameters, int64_t block) {
  if (block == 0 || parameters.rank() == 0) return apply(op, {x, parameters});
  const Value blocks = apply(op, {in_blocks(x, block), expand_dims(parameters, {-1})});
  return part_of_axis(flatten(blocks, -2), x.rank() - 1, 0, x.shape().back());
}

int64_t choose_block(std::string_view op, int64_t bits, int64_t block, int64_t length) {
  if (bits != 4 && bits != 8) fail(Code::kInvalidArgument, op, ": bits is ", bits, ", not 4 or 8");
  if (length == 0) fail(Code::kDimension, op, ": the rows are empty");
  if (block == 0) block = bits == 4 ? kDefaultBlockOfNibbles : kMostIntegerTerms;
  if (block < 0 || (block < length && block % kBlockUnit != 0)) {
    fail(Code::kInvalidArgument, op, ": a block of ", block, " is neither a multiple of ",
         kBlockUnit, " nor a whole row of ", length);
  }
  return std::min(block, length);
}

QuantizedTensor checked(std::string_view op, Value values, Value scales, Value zero_points,
                        int64_t bits, int64_t block) {
  expect_rank_at_least(op, values, 1);
  if (values.dtype() != DType::kU8 && (values.dtype() != DType::kI8 || bits == 4)) {
    fail(Code::kDTypeNotAllowed, op, ": values of ", bits, " bits are ",
         bits == 4 ? "u8, two in each" : "i8 or u8", ", not ", values.type());
  }
  QuantizedTensor tensor{values, scales, zero_points, static_cast<int>(bits)};
  tensor.block = choose_block(op, bits, block, row_length(tensor));
  expect_float(op, scales);
  const Shape groups =
      values.shape().with(values.rank() - 1, ceil_div(row_length(tensor), tensor.block));
  if (!must_equal(scales.shape(), groups)) {
    throw_error(Code::kDimension,
                cat(op, ": values ", values.shape(), " of ", bits, " bits in blocks of ",
                    tensor.block, " need scales ", groups, ", not ", scales.shape()),
                "give the bits and the block with which they were quantised");
  }
  if (zero_points &&
      (zero_points.dtype() != values.dtype() || !must_equal(zero_points.shape(), groups))) {
    fail(Code::kDimension, op, ": the zero points should be ", TensorType{values.dtype(), groups},
         ", not ", zero_points.type());
  }
  return tensor;
}

Value or_zero(Value zero_point, Value x) {
  if (!zero_point) return zeros(x.builder(), {}, x.dtype());
  if (zero_point.dtype() != x.dtype())
    fail(Code::kDTypeMismatch, "the zero point ", zero_point.type(), " does not suit ", x.type());
  return surely_equal(zero_point.count(), 1) ? prim::reshape(zero_point, {}) : zero_point;
}

// Adds up the products of at most `most` positions of an axis at a time.
Value in_parts(Dim extent, int64_t most, FunctionRef<Value(const Slice&)> product) {
  if (stays_within(extent, 0, most)) return product({});
  Value total;
  for (int64_t first = 0; first < extent; first += most) {
    const Value part = cast(product({first, first + most}), DType::kI64);
    total = total ? total + part : part;
  }
  return total;
}

}  // namespace

Value unpack_bits(Value bytes, int bits) {
  if (bits == 8) return bytes;
  const Value shifts = arange(bytes.builder(), 0, 8, bits, DType::kU8);
  return flatten(shift_right(expand_dims(bytes, {-1}), shifts) & ((1 << bits) - 1), -2);
}

Value pack_nibbles(Value numbers) {
  const Value pairs = in_blocks(numbers, 2);
  return index_axis(pairs, -1, 0) | shift_left(index_axis(pairs, -1, 1), 4);
}

Value in_blocks(Value x, int64_t block) {
  const Dim count = ceil_div(x.shape().back(), block);
  return prim::reshape(pad_last(x, count * block),
                       x.shape().with(x.rank() - 1, count).inserted(x.rank(), block));
}

Value zero_points_of(const QuantizedTensor& tensor) {
  if (tensor.zero_points) return tensor.zero_points;
  const DType dtype = tensor.values.dtype();
  return full(tensor.values.builder(), {}, dtype == DType::kU8 ? 1 << (tensor.bits - 1) : 0, dtype);
}

Value centred_values(const QuantizedTensor& tensor) {
  return by_block(ScalarOp::kSub, cast(unpack_bits(tensor.values, tensor.bits), DType::kF32),
                  cast(zero_points_of(tensor), DType::kF32), tensor.block);
}

Value dequantize(const QuantizedTensor& tensor) {
  if (!tensor.scales) return cast(tensor.values, DType::kF32);
  return by_block(ScalarOp::kMul, centred_values(tensor), cast(tensor.scales, DType::kF32),
                  tensor.block);
}

QuantizedTensor quantize(Value x, int bits, int64_t block) {
  x = cast(stop_gradient(x), DType::kF32);
  if (bits == 4) x = flatten(in_blocks(x, 2), -2);
  block = choose_block("quantize", bits, block, x.shape().back());
  const Value blocks = in_blocks(x, block);
  Value scales = max(abs(blocks), {-1}) / 127;
  if (bits == 4) {
    // The one extra level, -8, goes to the largest magnitude, whatever its sign.
    const Value high = max(blocks, {-1});
    const Value low = min(blocks, {-1});
    scales = where(gt(high, -low), high, low) / -8;
  }
  const Value levels = cast(round(by_block(ScalarOp::kDiv, x, scales, block)), DType::kI8);
  return {bits == 4 ? pack_nibbles(cast(clamp(levels, -8, 7) + 8, DType::kU8)) : levels,
          scales,
          {},
          bits,
          block};
}

std::pair<Value, Value> round_activations(Value x) {
  const Value largest = extreme(true, abs(x), {-1});
  return {cast(round(x * (127 / largest)), DType::kI8), largest / 127};
}

Value quantized_matmul(Value x, QuantizedTensor weights, bool rounds_activations) {
  constexpr std::string_view kName = "quantized_matmul";
  expect_float(kName, x);
  const int64_t length = row_length(weights);
  const bool is_odd =
      weights.bits == 4 && x.rank() > 0 && surely_equal(x.shape().back(), length - 1);
  if (x.rank() == 0 || weights.values.rank() != 2 ||
      !(is_odd || must_equal(x.shape().back(), length))) {
    throw_error(Code::kDimension,
                cat(kName, ": ", x.shape(), " does not fit weights ",
                    weights.values.shape().with(weights.values.rank() - 1, length)),
                "the weights have one row for each output");
  }
  weights.block = std::min(weights.block, length);
  if (rounds_activations && weights.block > kMostIntegerTerms) {
    fail(Code::kLimit, kName, ": a sum over a block of ", weights.block,
         " could pass i32; the limit is ", kMostIntegerTerms);
  }
  const Value rows = pad_last(cast(x.rank() == 1 ? expand_dims(x, {0}) : x, DType::kF32), length);
  const bool is_half = weights.scales.dtype() == DType::kF16;
  Values operands{rows, weights.values,
                  is_half ? weights.scales : cast(weights.scales, DType::kF32)};
  if (weights.zero_points) operands.push_back(weights.zero_points);
  const Value y =
      prim::emit(attrs::NarrowMatMul{weights.bits, weights.block, rounds_activations}, operands);
  return cast(x.rank() == 1 ? squeeze(y, {0}) : y, x.dtype());
}

// The kernel takes one zero point for `a`, and a list for `b`. The sum is linear in any others.
Value integer_matmul(Value a, Value b, Value a_zero, Value b_zero) {
  if (b.rank() == 1) return squeeze(integer_matmul(a, expand_dims(b, {1}), a_zero, b_zero), {-1});
  if (a.rank() == 1) return squeeze(integer_matmul(expand_dims(a, {0}), b, a_zero, b_zero), {-2});
  a_zero = or_zero(a_zero, a);
  b_zero = or_zero(b_zero, b);
  const auto less = [](Value whole, Value zero, Value of_ones) {
    return whole - cast(zero, whole.dtype()) * of_ones;
  };
  if (a_zero.rank() > 0) {
    const Value row = ones(a.builder(), {1, a.shape().back()}, a.dtype());
    return less(integer_matmul(a, b, {}, b_zero), a_zero, integer_matmul(row, b, {}, b_zero));
  }
  if (b_zero.rank() > 1) {
    const Value column = ones(a.builder(), {a.shape().back(), 1}, b.dtype());
    return less(integer_matmul(a, b, a_zero, {}), b_zero, integer_matmul(a, column, a_zero, {}));
  }
  if (a.rank() == 0 || b.rank() == 0 || !must_equal(a.shape().back(), b.shape()[b.rank() - 2]))
    fail(Code::kDimension, "the inner dimensions of ", a.shape(), " and ", b.shape(), " differ");
  if (b_zero.rank() == 1 && !must_equal(b_zero.count(), b.shape().back()))
    fail(Code::kDimension, "the zero points ", b_zero.shape(), " do not fit ", b.shape());
  return in_parts(a.shape().back(), kMostIntegerTerms, [&](const Slice& terms) {
    return prim::emit(attrs::IntegerMatMul{},
                      {slice_axis(a, -1, terms), slice_axis(b, -2, terms), a_zero, b_zero});
  });
}

Value integer_conv(Value image, Value filter, Value image_zero, Value filter_zero,
                   const ConvGeometry& geometry) {
  image_zero = or_zero(image_zero, image);
  filter_zero = or_zero(filter_zero, filter);
  if (image_zero.rank() != 0 ||
      (filter_zero.rank() != 0 && !must_equal(filter_zero.shape(), {filter.shape().back()}))) {
    fail(Code::kDimension, "the zero points ", image_zero.shape(), " and ", filter_zero.shape(),
         " should be one for the image, and one for the filter or for each of its outputs");
  }
  if (stays_within(filter.shape().product(0, 3), 0, kMostIntegerTerms))
    return prim::emit(attrs::IntegerConv{{geometry}}, {image, filter, image_zero, filter_zero});
  // Any window's sum is exact in f64.
  const auto centred = [](Value x, Value zero) {
    return cast(x, DType::kF64) - cast(zero, DType::kF64);
  };
  return cast(prim::conv(centred(image, image_zero), centred(filter, filter_zero), geometry),
              DType::kI64);
}

namespace {

enum class Activations : uint8_t { kInt8, kFloat };

Values quantize_op(Value x, int64_t bits, std::optional<int64_t> block) {
  expect_float("quantize", x);
  expect_rank_at_least("quantize", x, 1);
  const QuantizedTensor tensor = quantize(
      x, static_cast<int>(std::clamp<int64_t>(bits, INT32_MIN, INT32_MAX)), block.value_or(0));
  return {tensor.values, tensor.scales};
}

Value dequantize_op(Value values, Value scales, Value zero_points, int64_t bits,
                    std::optional<int64_t> block) {
  return cast(
      dequantize(checked("dequantize", values, scales, zero_points, bits, block.value_or(0))),
      scales.dtype());
}

Value quantized_matmul_op(Value x, Value values, Value scales, Value zero_points, int64_t bits,
                          std::optional<int64_t> block, Activations activations) {
  return quantized_matmul(
      x, checked("quantized_matmul", values, scales, zero_points, bits, block.value_or(0)),
      activations == Activations::kInt8);
}

constexpr Schema kOps[] = {
    define<quantize_op>(
        "quantize(x: data, bits: int = 8, block: int = none) -> tensor, tensor",
        "Integer values, and an f32 scale for each block of the last axis. With 8 bits the values "
        "are i8, and a block is by default a row. With 4 bits each u8 holds two values, and a "
        "block "
        "is by default 32."),
    define<dequantize_op>(
        "dequantize(values: tensor, scales: tensor, zero_points: tensor = none, bits: int = 8, "
        "block: int = none)",
        "`(values - zero_points) * scales`, block by block. A zero point is by default the middle "
        "of the values' range."),
    define<quantized_matmul_op>(
        "quantized_matmul(x: data, values: tensor, scales: tensor, zero_points: tensor = none, "
        "bits: int = 8, block: int = none, activations: {int8|float} = int8)",
        "`x @ dequantize(...).T`, with the weights kept narrow. `int8` first rounds each block of "
        "`x` to 8 bits, which is several times as fast. The gradient ignores that rounding."),
};

}  // namespace

Family quantization_family() { return {"Quantisation", kOps}; }

}  // namespace mind::ops

#include "ops/matrices.h"

#include <numbers>

namespace mind::ops::matrices {

Value diagonal_of(Value a) {
  const int64_t n = a.shape()[2];
  // The rows that an LU factorisation has after its factors are left out without a copy.
  return prim::slice(flatten(a, 1), {0, 0}, {a.shape()[0], n}, {1, n + 1});
}

Value on_diagonal(Builder& builder, Dim n) {
  return eq(prim::iota(builder, {n, 1}), arange(builder, n));
}

Value symmetric_from_lower(Value a) {
  const Dim n = a.shape()[1];
  return where(ge(prim::iota(a.builder(), {n, 1}), arange(a.builder(), n)), a, matrix_transpose(a));
}

Value permuted_rows(Value a, Value order) { return prim::gather(a, order, 1, 1); }

Value largest_magnitude(Value a, const Dims& axes) {
  return maximum(extreme(true, abs(stop_gradient(a)), axes), 0);
}

Value scale_of(Value largest) {
  // Neither this power nor its reciprocal is subnormal.
  constexpr int kLargestExponent = 1000;
  const Value usable = where(isfinite(largest) & gt(largest, 0), largest, 1);
  return pow(2.0,
             clamp(round(log(usable) * std::numbers::log2e), -kLargestExponent, kLargestExponent));
}

Value scaled_down(Value a, Value largest) {
  return where(isfinite(largest), a * (1 / scale_of(largest)), 0);
}

Value solve_lower(Value a, Value b, bool unit_diagonal) {
  return prim::emit(attrs::SolveLower{unit_diagonal}, {a, b});
}

Value solve_upper(Value a, Value b, bool unit_diagonal) {
  return flip(solve_lower(flip(a, {1, 2}), flip(b, {1}), unit_diagonal), {1});
}

LuFactors unpack_lu(Value packed) {
  const Dim n = packed.shape()[2];
  return {part_of_axis(packed, 1, 0, n), cast(index_axis(packed, 1, n), DType::kI64)};
}

Value stand_in_pivot(Value factors) {
  constexpr double kBelowRounding = 0x1p-60;
  const Value largest = largest_magnitude(triu(factors), {1, 2});
  return squeeze(where(gt(largest, 0), largest, 1), {2}) * kBelowRounding;
}

QrColumns unpack_qr(Value packed) {
  const Dim count = packed.shape()[1], length = packed.shape()[2] - count;
  return {part_of_axis(packed, 2, 0, length), part_of_axis(packed, 2, length, count)};
}

SingularTriples unpack_svd(Value packed) {
  const Value values = index_axis(packed, 2, 0);
  const Dim count = packed.shape()[1], length = packed.shape()[2] - 1 - count;
  return {values, part_of_axis(packed, 2, 1, length), part_of_axis(packed, 2, 1 + length, count)};
}

SingularTriples thin_svd(Value a, bool with_vectors) {
  const bool is_tall = a.shape()[1] >= a.shape()[2];
  const Value packed = prim::emit(attrs::Svd{with_vectors}, {is_tall ? matrix_transpose(a) : a});
  if (!with_vectors) return {index_axis(packed, 2, 0)};
  const auto [values, left, right] = unpack_svd(packed);
  return {values, is_tall ? left : right, is_tall ? right : left};
}

Value leading_signs(Value rows) {
  if (rows.shape()[2] == 0) return ones(rows.builder(), rows.shape().with(2, 1), DType::kF64);
  const Value fixed = stop_gradient(rows);
  const Value leading = take_along_axis(fixed, argmax(abs(fixed), {2}, true), 2);
  return cast(where(lt(leading, 0), -1, 1), DType::kF64);
}

Value is_significant(Value values, Value share) {
  return gt(values, largest_magnitude(values, {1}) * expand_dims(share, {1}));
}

}  // namespace mind::ops::matrices

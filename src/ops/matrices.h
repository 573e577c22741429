// What the ops and the primitives of linear algebra share. All of it takes f64 stacks of rank 3.
#pragma once

#include "ops/ops.h"

namespace mind::ops::matrices {

// [batch, n]
Value diagonal_of(Value a);
// [n, n] bools, which are true on the diagonal.
Value on_diagonal(Builder& builder, Dim n);
// The upper triangle becomes the mirror image of the lower one.
Value symmetric_from_lower(Value a);
// Row i of each result is row `order[i]` of its matrix.
Value permuted_rows(Value a, Value order);
// The largest magnitude along the axes, which are kept. It is 0 if there is none.
Value largest_magnitude(Value a, const Dims& axes);
// A power of two near that, or 1 if it is 0 or not finite. It has no gradient.
Value scale_of(Value largest);
// a / scale, but zeros where the largest magnitude is not finite.
Value scaled_down(Value a, Value largest);

// These read one triangle of a.
Value solve_lower(Value a, Value b, bool unit_diagonal = false);
Value solve_upper(Value a, Value b, bool unit_diagonal = false);

struct LuFactors {
  Value factors;
  Value order;  // i64 [batch, n]
};
LuFactors unpack_lu(Value packed);
inline LuFactors lu(Value a) { return unpack_lu(prim::emit(attrs::Lu{}, {a})); }
// What stands in for a pivot of zero in a gradient, so that a singular matrix's determinant has
// one. It is [batch, 1].
Value stand_in_pivot(Value factors);

// Each column of the operand, of Q and of R is a row.
struct QrColumns {
  Value q;
  Value r;
};
QrColumns unpack_qr(Value packed);

// Each vector is a row.
struct SingularTriples {
  Value values;
  Value left;
  Value right;
};
SingularTriples unpack_svd(Value packed);
SingularTriples thin_svd(Value a, bool with_vectors = true);
// 1 or -1 for each row, as [batch, rows, 1], whichever makes its largest element positive.
Value leading_signs(Value rows);
// Which singular values count. `share` has one number for each matrix.
Value is_significant(Value values, Value share);

}  // namespace mind::ops::matrices

// Ops whose results' shapes depend on data. Each counts what it keeps, and that count is a new
// symbol: see ir/measure.h.
#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

// The row-major positions of the elements that are not zero, in order, as i64.
Value flat_nonzero(Value x);
// Their coordinates, one vector for each axis.
Values nonzero(Value x);

struct Unique {
  Value values;
  Value first_positions;  // Where each first stands in the input.
  Value inverse;          // For each of the input's items, its place among the values.
  Value counts;
};
// The distinct rows of x along its first axis, in order of size or else of first appearance. All
// NaNs are one value.
Unique unique_rows(Value x, bool sorted = true);

// Greedy non-maximum suppression, within each group apart. `corners` is [images, boxes, 4]: two
// opposite corners of each box. The images have equal runs of the groups. `scores` and
// `is_candidate` are [groups, boxes]. The others are scalars. It gives the group and the box of
// each that is kept, by group and then by falling score.
std::pair<Value, Value> suppress_overlaps(Value corners, Value scores, Value is_candidate,
                                          Value most_overlap, Value most_kept);

}  // namespace mind::ops

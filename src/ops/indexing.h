// Indexing as in NumPy. Negative indices count from the end. One that is out of range is E6001:
// now if it is a number, and otherwise at run time where the build checks indices.
#pragma once

#include <optional>
#include <variant>

#include "ops/elementwise.h"

namespace mind::ops {

// start:stop:step. The ends are clamped, as in Python.
struct Slice {
  std::optional<Dim> start;
  std::optional<Dim> stop;
  int64_t step = 1;
};
// `count` elements from a start that is known only at run time. Nothing is clamped.
struct DynamicSlice {
  Value start;
  Dim count;
  int64_t step = 1;
};
struct NewAxis {};
struct Ellipsis {};

// What stands between two commas in x[...]. A `Value` holds integers, and several of them
// broadcast together. A bool mask stands for the positions at which it is true, on as many axes as
// it has.
using Index = std::variant<Dim, Slice, Value, DynamicSlice, NewAxis, Ellipsis>;

// x[indices...]
Value index(Value x, List<Index> indices);
// A copy of x after x[indices...] = update. The update broadcasts. Of repeated indices the last
// wins.
Value index_set(Value x, List<Index> indices, Operand update);
// Likewise, but every repeat adds.
Value index_add(Value x, List<Index> indices, Operand update);

// The same for a place that is known to fit, and an update of just that shape.
Value set_slice(Value x, const attrs::Slice& place, Value update, bool add = false);

// One entry for each of the leading axes. No steps means ones.
Value slice(Value x, const Shape& starts, const Shape& ends, const Dims& steps = {});
Value slice_axis(Value x, int64_t axis, const Slice& range);
// `count` elements from `start`, which the caller knows to fit.
Value part_of_axis(Value x, int axis, Dim start, Dim count);
// Removes the axis.
Value index_axis(Value x, int64_t axis, Dim position);

// The indices' axes take the place of `axis`.
Value gather(Value x, Value indices, int64_t axis = 0);
// The indices have the rank of x, and the other axes broadcast.
Value take_along_axis(Value x, Value indices, int64_t axis = -1);
Value put_along_axis(Value x, Value indices, Operand updates, int64_t axis = -1, bool add = false);

}  // namespace mind::ops

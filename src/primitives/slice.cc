#include <algorithm>

#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::Slice> : attrs::Slice {
  TensorType type(const Typing& t) const {
    const Shape& from = t.operand(0).shape;
    t.require(starts.size() == from.size());
    for (int axis = 0; axis < from.size(); ++axis) {
      const auto fits = [&](__int128 position) { return position >= 0 && position < from[axis]; };
      const auto last = starts[axis] + (static_cast<__int128>(counts[axis]) - 1) * steps[axis];
      if (counts[axis] != 0 && !(fits(starts[axis]) && fits(last))) {
        fail(Code::kDimension, "slice: ", counts[axis], " elements from ", starts[axis],
             " do not fit axis ", axis, " of ", from);
      }
      t.require(steps[axis] != 0);
    }
    return {t.operand(0).dtype, counts};
  }

  void gradient(const Adjoint& adjoint) const {
    // Padding each of n small slices to full size would make their gradient cost n^2.
    constexpr int64_t kSmallShare = 16;
    const Value x = adjoint.operand(0);
    if (adjoint.backward.total(x).value && counts.product() * kSmallShare <= x.count())
      return add_in_place(adjoint);
    Dims before, after, between, reversed;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t end = starts[axis] + (counts[axis] - 1) * step(axis);
      if (step(axis) < 0) reversed.push_back(axis);
      before.push_back(std::min(starts[axis], end));
      after.push_back(x.shape()[axis] - 1 - std::max(starts[axis], end));
      between.push_back(std::abs(step(axis)) - 1);
    }
    const Value g = reversed.empty() ? adjoint.g : ops::flip(adjoint.g, reversed);
    adjoint.give(0, prim::pad(g, ops::zeros(g.builder(), {}, g.dtype()), before, after, between));
  }

  Value batch(const BatchedNode& rows) const {
    return rows.emit(
        Slice{starts.inserted(0, 0), counts.inserted(0, rows.batch.size), steps.inserted(0, 1)});
  }

  int row_axis(const RowsInOperand& rows) const {
    const int axis = rows.axis;
    return starts[axis] == 0 && counts[axis] == rows.operand_shape()[axis] && steps[axis] == 1
               ? axis
               : kMixedRows;
  }

  bool view(const Node& /*node*/, View& place) const {
    for (int axis = 0; axis < counts.size(); ++axis) {
      int64_t& stride = place.layout.strides[axis];
      place.offset += starts[axis] * stride;
      stride = counts[axis] > 1 ? stride * steps[axis] : 0;
    }
    place.layout.shape = counts;
    return true;
  }

 private:
  // The step of one element is never taken, and may be large enough to overflow.
  int64_t step(int axis) const { return counts[axis] == 1 ? 1 : steps[axis]; }

  void add_in_place(const Adjoint& adjoint) const {
    std::vector<ops::Index> ranges;
    for (int axis = 0; axis < counts.size(); ++axis) {
      const int64_t stop = starts[axis] + counts[axis] * step(axis);
      ranges.emplace_back(
          ops::Slice{starts[axis], stop < 0 ? std::nullopt : std::optional(stop), step(axis)});
    }
    const transforms::Cotangent sum = adjoint.backward.take(adjoint.operand(0));
    adjoint.backward.add(adjoint.operand(0), {ops::index_add(sum.value, ranges, adjoint.g),
                                              sum.masked || adjoint.masked});
  }
};
template struct Rules<attrs::Slice>;

}  // namespace mind

#include <algorithm>

#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::Slice> : attrs::Slice {
  TensorType type(const Typing& t) const {
    const Shape& from = t.operand(0).shape;
    t.require(starts.size() == from.size());
    for (int axis = 0; axis < from.size(); ++axis) {
      t.require(steps[axis].is_fixed() && steps[axis] != 0);
      if (!fits(axis, from[axis])) {
        fail(Code::kDimension, "slice: ", counts[axis], " elements from ", starts[axis],
             " do not fit axis ", axis, " of ", from);
      }
    }
    return {t.operand(0).dtype, counts};
  }

  void gradient(const Adjoint& adjoint) const {
    // Padding each of n small slices to full size would make their gradient cost n^2.
    constexpr int64_t kSmallShare = 16;
    const Value x = adjoint.operand(0);
    if (adjoint.backward.total(x).value && counts.product() * kSmallShare <= x.count())
      return add_in_place(adjoint);
    Shape before, after, between;
    Dims reversed;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Dim span =
          step(axis) == 1 ? counts[axis] : max_of((counts[axis] - 1) * std::abs(step(axis)) + 1, 0);
      if (step(axis) < 0) reversed.push_back(axis);
      before.push_back(step(axis) > 0 ? starts[axis] : starts[axis] + 1 - span);
      after.push_back(x.shape()[axis] - before.back() - span);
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
    return surely_equal(starts[axis], 0) &&
                   surely_equal(counts[axis], rows.operand_shape()[axis]) && steps[axis] == 1
               ? axis
               : kMixedRows;
  }

  bool view(const Node& /*node*/, View& place) const {
    for (int axis = 0; axis < counts.size(); ++axis) {
      Dim& stride = place.layout.strides[axis];
      place.offset += starts[axis] * stride;
      stride = counts[axis] > 1 ? stride * steps[axis] : Dim(0);
    }
    place.layout.shape = counts;
    return true;
  }

 private:
  // The step of one element is never taken, and may be large enough to overflow.
  int64_t step(int axis) const { return surely_equal(counts[axis], 1) ? 1 : steps[axis].word(); }

  // Open extents are checked once they are given, since an empty slice may start anywhere.
  bool fits(int axis, Dim extent) const {
    const Dim start = starts[axis];
    const Dim count = counts[axis];
    if (std::min({knowledge_of(start), knowledge_of(count), knowledge_of(extent)}) !=
        Knowledge::kGiven)
      return true;
    if (steps[axis] == 1)
      return (start >= 0 && start <= extent && count <= extent - start) || count == 0;
    if (count == 0) return true;
    if (start < 0 || start >= extent || count < 0) return false;
    const int64_t stride = std::clamp(steps[axis].word(), -kMaxElements, kMaxElements);
    return count - 1 <= floor_quotient(stride > 0 ? extent - 1 - start : start, std::abs(stride));
  }

  void add_in_place(const Adjoint& adjoint) const {
    std::vector<ops::Index> ranges;
    for (int axis = 0; axis < counts.size(); ++axis) {
      const Dim stop = starts[axis] + counts[axis] * step(axis);
      ranges.emplace_back(
          ops::Slice{starts[axis], step(axis) < 0 && stop < 0 ? std::nullopt : std::optional(stop),
                     step(axis)});
    }
    const transforms::Cotangent sum = adjoint.backward.take(adjoint.operand(0));
    adjoint.backward.add(adjoint.operand(0), {ops::index_add(sum.value, ranges, adjoint.g),
                                              sum.masked || adjoint.masked});
  }
};
template struct Rules<attrs::Slice>;

}  // namespace mind

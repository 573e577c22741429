// Sliding windows along an axis, and their adjoint.
#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::Windows> : attrs::Windows {
  TensorType type(const Typing& t) const {
    const Shape& from = t.operand(0).shape;
    expect_axis(t, axis, from.size());
    const WindowAxis window{stride, dilation};
    expect_window(t.name, window, taps);
    return {t.operand(0).dtype,
            from.with(axis, window.positions(from[axis], taps)).inserted(axis + 1, taps)};
  }

  void gradient(const Adjoint& adjoint) const {
    const Dim extent = adjoint.operand(0).shape()[axis];
    if (taps != stride || dilation != 1) {
      return adjoint.give(0, prim::overlap_add(adjoint.g, axis, extent, stride, dilation));
    }
    // The windows lie end to end, so there is nothing to add.
    const Value tiled = ops::flatten(adjoint.g, axis, axis + 1);
    const Shape none = Shape::filled(tiled.rank(), 0);
    adjoint.give(0, ops::pad(tiled, none, none.with(axis, extent - tiled.shape()[axis])));
  }

  Value batch(const BatchedNode& rows) const {
    return rows.emit(Windows{axis + 1, taps, stride, dilation});
  }

  int row_axis(const RowsInOperand& rows) const {
    return rows.axis > axis ? rows.from_the_end() : rows.unless_along(axis);
  }

  bool view(const Node& node, View& place) const {
    // A stride along an axis of one element is never used, and must not overflow.
    const auto scaled = [&](int64_t factor, int along) {
      return node.shape()[along] > 1 ? place.layout.strides[axis] * factor : Dim(0);
    };
    place.layout = {node.shape(), place.layout.strides.with(axis, scaled(stride, axis))
                                      .inserted(axis + 1, scaled(dilation, axis + 1))};
    return true;
  }
};
template struct Rules<attrs::Windows>;

template <>
struct Definition<attrs::OverlapAdd> : attrs::OverlapAdd {
  TensorType type(const Typing& t) const {
    expect_computable(t, DTypeClass::kNumber, t.operand(0));
    const Shape& from = t.operand(0).shape;
    expect_axis(t, axis, from.size() - 1);
    const WindowAxis window{stride, dilation};
    expect_window(t.name, window, from[axis + 1]);
    t.require(must_equal(window.positions(element_count({extent}), from[axis + 1]), from[axis]));
    return {t.operand(0).dtype, from.with(axis, extent).erased(axis + 1)};
  }

  void gradient(const Adjoint& adjoint) const {
    const int64_t taps = adjoint.operand(0).shape()[axis + 1];
    adjoint.give(0, prim::windows(adjoint.g, axis, taps, stride, dilation));
  }

  Value batch(const BatchedNode& rows) const {
    return rows.emit(OverlapAdd{axis + 1, extent, stride, dilation});
  }

  int row_axis(const RowsInOperand& rows) const {
    if (rows.axis < axis) return rows.axis;
    return rows.axis > axis + 1 ? rows.from_the_end() : kMixedRows;
  }

  void lower(NodeLowering& lowering) const {
    if (lowering.zero_if_an_operand_is_empty()) return;
    const Shape& windows = lowering.operand(0).shape();
    lowering.run_on_dense(
        OverlapAddSpec{lowering.node.dtype(), split_words(lowering.node.shape(), axis),
                       windows[axis].word(), windows[axis + 1], stride, dilation});
  }
};
template struct Rules<attrs::OverlapAdd>;

}  // namespace mind

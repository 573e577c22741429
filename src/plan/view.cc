#include "plan/view.h"

#include "ir/rules.h"

namespace mind::plan {

SymbolicLayout broadcast_layout(const SymbolicLayout& layout, const Shape& shape) {
  SymbolicLayout result{shape, Shape::filled(shape.size(), 0)};
  const int skipped = shape.size() - layout.shape.size();
  for (int axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] != 1) result.strides[skipped + axis] = layout.strides[axis];
  }
  return result;
}

View View::part(int axis, Dim start, Dim extent, Dim step) const {
  View result = *this;
  result.offset += start * layout.strides[axis];
  result.layout.shape[axis] = extent;
  if (extent > 1) result.layout.strides[axis] *= step;
  return result;
}

std::optional<View> derive_view(const Node& node, View source) {
  if (node.count() == 0) return View::dense(source.buffer, *node.type);
  const auto rule = [&]<class Attrs>(std::type_identity<Attrs>) {
    return Rules<Attrs>::view(node, source);
  };
  return visit_op(node.op, rule) ? std::optional(source) : std::nullopt;
}

}  // namespace mind::plan

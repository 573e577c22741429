// The primitives that move elements.
#include <cstdlib>

#include "mlir/primitives.h"

namespace mind::mlir {
namespace {

using enum ScalarOp;

void check_indices(TensorWriter& w, const TensorValue& indices, int64_t extent) {
  const TensorValue flat = w.reshape(indices, {indices.shape().product()});
  ElementWriter& e = w.element;
  const TensorValue all_fit =
      w.generic(1, true, {{flat, {"d0"}}}, {{w.filled({}, Scalar{DType::kBool, 1}), {}}},
                [&](const Elements& x) {
                  const Element index = e.cast(x[0], DType::kI64);
                  const Element fits =
                      e.apply(kAnd, {e.apply(kLessEqual, {e.constant(DType::kI64, -extent), index}),
                                     e.apply(kLess, {index, e.constant(DType::kI64, extent)})});
                  return Elements{e.apply(kAnd, {x[1], fits})};
                })[0];
  w.out.statement("cf.assert $0, \"an index is out of range for an axis of $1 elements\"",
                  {w.extract(all_fit), extent});
}

// The table's position for one position of a gather's result or of a scatter's updates.
Indices indexed_position(TensorWriter& w, const attrs::Gather& picks, const Tensors& in,
                         const Indices& at) {
  const auto [axis, batch_axes] = picks;
  const int64_t after = axis + in[1].shape().size() - batch_axes;
  Indices in_indices(at.begin(), at.begin() + batch_axes);
  in_indices.insert(in_indices.end(), at.begin() + axis, at.begin() + after);

  ElementWriter& e = w.element;
  const int64_t extent = in[0].shape()[axis];
  const Element zero = e.constant(DType::kI64, 0);
  Element index = e.cast(w.extract(in[1], in_indices), DType::kI64);
  index = e.apply(kSelect, {e.apply(kLess, {index, zero}),
                            e.apply(kAdd, {index, e.constant(DType::kI64, extent)}), index});
  index = e.apply(kMin, {e.apply(kMax, {index, zero}), e.constant(DType::kI64, extent - 1)});

  Indices in_table(at.begin(), at.begin() + axis);
  in_table.push_back(w.to_index(index));
  in_table.insert(in_table.end(), at.begin() + after, at.end());
  return in_table;
}

}  // namespace

template <>
TensorValue write_node(const attrs::Reshape& attrs, TensorWriter& w, const Node& /*node*/,
                       const Tensors& in) {
  return w.reshape(in[0], attrs.shape);
}

template <>
TensorValue write_node(const attrs::Transpose& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  return {w.out.value("linalg.transpose ins($0 : $1) outs($2 : $3) permutation = $4",
                      {in[0], in[0].type, w.empty(*node.type), *node.type, attrs.permutation}),
          *node.type};
}

template <>
TensorValue write_node(const attrs::Broadcast& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  return w.map(*node.type, {{in[0], broadcast_access(in[0].shape(), attrs.shape)}},
               [](const Elements& x) { return x[0]; });
}

// Takes the elements in ascending order, and then turns round the axes that descend.
template <>
TensorValue write_node(const attrs::Slice& attrs, TensorWriter& w, const Node& /*node*/,
                       const Tensors& in) {
  const TensorValue& x = in[0];
  Box box = Box::whole(x.shape());
  Dims descending;
  for (int axis = 0; axis < x.shape().size(); ++axis) {
    const int64_t start = attrs.starts[axis];
    const int64_t count = attrs.counts[axis];
    const int64_t step = count > 1 ? attrs.steps[axis].word() : 1;
    box = box.along(axis, std::min(start, start + (count - 1) * step), count, std::abs(step));
    if (step < 0) descending.push_back(axis);
  }
  TensorValue part = w.slice(x, box);
  if (descending.empty()) return part;
  return w.map(part.type, {}, [&](const Elements& /*in*/) {
    Indices at = w.positions(x.shape().size());
    for (const int64_t axis : descending) {
      at[axis] =
          w.out.value("arith.subi $0, $1 : index", {w.index(box.counts[axis] - 1), at[axis]});
    }
    return w.extract(part, at);
  });
}

template <>
TensorValue write_node(const attrs::Windows& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  const TensorValue& x = in[0];
  const int axis = attrs.axis;
  Indices at = loop_names(node.shape().size());
  at[axis] = format("$0 * $1 + $2 * $3", {at[axis], attrs.stride, at[axis + 1], attrs.dilation});
  at.erase(at.begin() + axis + 1);
  return w.map(*node.type, {{x, at}}, [](const Elements& read) { return read[0]; });
}

template <>
TensorValue write_node(const attrs::OverlapAdd& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  const TensorValue& x = in[0];
  const int axis = attrs.axis;
  TensorValue zeros = w.filled(node.shape(), Scalar{node.dtype(), 0});
  if (x.shape().product() == 0) return zeros;
  return w.repeat(
      w.index(x.shape()[axis + 1]), {zeros}, [&](const std::string& tap, const Tensors& sums) {
        const std::string start =
            w.out.value("arith.muli $0, $1 : index", {tap, w.index(attrs.dilation)});
        const Box box = Box::whole(node.shape()).along(axis, start, x.shape()[axis], attrs.stride);
        const TensorValue terms =
            w.reshape(w.slice(x, Box::whole(x.shape()).along(axis + 1, tap, 1)), box.counts);
        return Tensors{w.replace(sums[0], box, w.combine(kAdd, w.slice(sums[0], box), terms))};
      })[0];
}

template <>
TensorValue write_node(const attrs::Pad& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  const TensorValue& x = in[0];
  Box box = Box::whole(x.shape());
  const auto& [before, after, between] = attrs;
  for (int axis = 0; axis < x.shape().size(); ++axis) {
    box = box.along(axis, before[axis], x.shape()[axis], between[axis] + 1);
  }
  const Element fill = w.extract(in[1]);
  const bool is_one_piece = box.steps == Dims::filled(before.size(), 1) && x.shape().product() > 0;
  return is_one_piece ? w.pad(x, fill, before, after)
                      : w.replace(w.filled(node.shape(), fill), box, x);
}

// MLIR 19 cannot bufferize tensor.concat.
template <>
TensorValue write_node(const attrs::Concat& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  const int axis = attrs.axis;
  TensorValue whole = w.empty(*node.type);
  int64_t start = 0;
  for (const TensorValue& part : in) {
    whole = w.replace(whole, Box::whole(part.shape()).along(axis, start, part.shape()[axis]), part);
    start += part.shape()[axis];
  }
  return whole;
}

template <>
TensorValue write_node(const attrs::Gather& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  check_indices(w, in[1], in[0].shape()[attrs.axis]);
  return w.map(*node.type, {}, [&](const Elements& /*in*/) {
    return w.extract(in[0], indexed_position(w, attrs, in, w.positions(node.shape().size())));
  });
}

template <>
TensorValue write_node(const attrs::Scatter& attrs, TensorWriter& w, const Node& /*node*/,
                       const Tensors& in) {
  if (in[2].shape().product() == 0) return in[0];
  check_indices(w, in[1], in[0].shape()[attrs.picks.axis]);
  return w.walk(in[2].shape(), in[0], [&](const Indices& at, const TensorValue& table) {
    const Indices target = indexed_position(w, attrs.picks, in, at);
    Element value = w.extract(in[2], at);
    if (attrs.add) value = w.element.apply(kAdd, {w.extract(table, target), value});
    return w.insert(table, target, value);
  });
}

}  // namespace mind::mlir

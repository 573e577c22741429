// Matrix products and convolutions, in the order of docs/reference/numerics.md. linalg's named
// products round each term twice, so these are generics around math.fma.
#include <algorithm>

#include "mlir/primitives.h"

namespace mind::mlir {
namespace {

constexpr int64_t kBlock = 256;

// Sums a * b along the loop that follows those of the result.
TensorValue contract(TensorWriter& w, const Shape& shape, const Access& a, const Access& b) {
  const DType dtype = a.tensor.dtype();
  const int rank = shape.size();
  const auto summed_axis = [&](const Access& factor) {
    return static_cast<int>(std::ranges::find(factor.at, format("d$0", {rank})) -
                            factor.at.begin());
  };
  const auto block_sum = [&](const Piece& start, int64_t count) {
    const auto part = [&](const Access& factor) {
      const Box box = Box::whole(factor.tensor.shape()).along(summed_axis(factor), start, count);
      return Access{w.slice(factor.tensor, box), factor.at};
    };
    const Access parts[] = {part(a), part(b)};
    return w.generic(
        rank + 1, true, parts, {{w.filled(shape, Scalar{dtype, 0}), loop_names(rank)}},
        [&](const Elements& x) { return Elements{w.element.apply(ScalarOp::kFma, x)}; })[0];
  };
  const int64_t terms = a.tensor.shape()[summed_axis(a)];
  if (terms <= kBlock || !is_float(dtype)) return block_sum(0, terms);

  const int64_t whole_blocks = terms / kBlock;
  TensorValue total = block_sum(0, kBlock);
  if (whole_blocks > 1) {
    const auto add_next = [&](const std::string& done, const Tensors& sums) {
      const std::string block = w.out.value("arith.addi $0, $1 : index", {done, w.index(1)});
      const std::string start = w.out.value("arith.muli $0, $1 : index", {block, w.index(kBlock)});
      return Tensors{w.combine(ScalarOp::kAdd, sums[0], block_sum(start, kBlock))};
    };
    total = w.repeat(w.index(whole_blocks - 1), {total}, add_next)[0];
  }
  if (terms % kBlock == 0) return total;
  return w.combine(ScalarOp::kAdd, total, block_sum(whole_blocks * kBlock, terms % kBlock));
}

// What lies under the filter, as [output positions, groups, taps and channels].
TensorValue patches_of(TensorWriter& w, const TensorValue& image, const Shape& filter,
                       const Shape& output, const ConvGeometry& geometry) {
  const auto& [height, width, groups] = geometry;
  const TensorValue padded =
      w.pad(image, w.element.constant(image.dtype(), 0),
            {0, height.pad_before, width.pad_before, 0}, {0, height.pad_after, width.pad_after, 0});
  const Shape shape = output.with(3, groups).append(filter.range(0, 3));
  const Indices at = {"d0", format("d1 * $0 + d4 * $1", {height.stride, height.dilation}),
                      format("d2 * $0 + d5 * $1", {width.stride, width.dilation}),
                      format("d3 * $0 + d6", {filter[2]})};
  const TensorValue patches =
      w.map({image.dtype(), shape}, {{padded, at}}, [](const Elements& x) { return x[0]; });
  return w.reshape(patches, {output.product(0, 3), groups, filter.product(0, 3)});
}

TensorValue write_conv(TensorWriter& w, const Node& node, const Tensors& in,
                       const ConvGeometry& geometry) {
  if (in[0].shape().product() == 0 || in[1].shape().product() == 0) {
    return w.filled(node.shape(), Scalar{node.dtype(), 0});
  }
  const bool is_forward = node.op == Op::kConv;
  const TensorValue patches = patches_of(w, in[0], is_forward ? in[1].shape() : node.shape(),
                                         is_forward ? node.shape() : in[1].shape(), geometry);
  const auto by_groups = [&](const Shape& shape) {
    return Shape{shape.product(0, 3), geometry.groups, shape[3] / geometry.groups};
  };
  const Indices in_patches = is_forward ? Indices{"d0", "d1", "d3"} : Indices{"d3", "d1", "d0"};
  const Access other{w.reshape(in[1], by_groups(in[1].shape())), {"d3", "d1", "d2"}};
  return w.reshape(contract(w, by_groups(node.shape()), {patches, in_patches}, other),
                   node.shape());
}

}  // namespace

template <>
TensorValue write_node(const attrs::MatMul& /*attrs*/, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  if (in[0].shape().back() == 0) return w.filled(node.shape(), Scalar{node.dtype(), 0});
  const int rank = node.shape().size();
  const Indices loops = loop_names(rank + 1);
  const auto access = [&](const TensorValue& factor, int row, int column) {
    Indices at = broadcast_access(factor.shape().range(0, factor.shape().size() - 2),
                                  node.shape().range(0, rank - 2));
    at.insert(at.end(), {loops[row], loops[column]});
    return Access{factor, at};
  };
  return contract(w, node.shape(), access(in[0], rank - 2, rank), access(in[1], rank, rank - 1));
}

template <>
TensorValue write_node(const attrs::Conv& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  return write_conv(w, node, in, attrs.geometry);
}

template <>
TensorValue write_node(const attrs::ConvFilterGrad& attrs, TensorWriter& w, const Node& node,
                       const Tensors& in) {
  return write_conv(w, node, in, attrs.conv.geometry);
}

}  // namespace mind::mlir

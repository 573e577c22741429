#include <algorithm>

#include "onnx/layout.h"
#include "onnx/operator.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

Results shape_of(const NodeView& node) {
  const Shape shape = node[0].shape();
  const auto end_point = [&](std::string_view name, int64_t otherwise) {
    const int64_t given = node.integer(name, otherwise);
    return static_cast<int>(
        std::clamp<int64_t>(given < 0 ? given + shape.size() : given, 0, shape.size()));
  };
  const int start = end_point("start", 0);
  const Shape part = shape.range(start, std::max(start, end_point("end", shape.size())));
  return prim::constant(node.builder(), Tensor::of<int64_t>({part.size()}, part));
}

Results size(const NodeView& node) {
  return full(node.builder(), {}, node[0].count(), DType::kI64);
}

Results constant_of_shape(const NodeView& node) {
  require(node.has(0), "the shape is missing");
  require(node.has(1) == node.has_attribute("value"), "the attribute value should be a tensor");
  const Value fill = node.has(1) ? prim::reshape(node[1], {}) : zeros(node.builder(), {});
  return broadcast_to(fill, node.dims("shape", 0));
}

Results eye_like(const NodeView& node) {
  const Value x = node.of_rank(0, 2, 2);
  return eye(node.builder(), x.shape()[0], x.shape()[1], node.dtype("dtype", x.dtype()),
             node.integer("k", 0));
}

Results range(const NodeView& node) {
  return arange(node.builder(), node.known_scalar(0), node.known_scalar(1), node.known_scalar(2),
                node[0].dtype());
}

Results reshape_to(const NodeView& node) {
  const Value x = node[0];
  require(node.has(1), "the shape is missing");
  Shape shape = node.dims("shape", 1);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 0 || node.flag("allowzero")) continue;
    require(axis < x.rank(), "the shape ", shape, " copies an axis that ", x.shape(), " lacks");
    shape[axis] = x.shape()[axis];
  }
  return reshape(x, shape);
}

Results flatten_at(const NodeView& node) {
  const Value x = node[0];
  const int64_t given = node.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : normalize_axis("axis", given, x.rank());
  return prim::reshape(x, {x.shape().product(0, axis), x.shape().product(axis, x.rank())});
}

Results squeeze_axes(const NodeView& node) { return squeeze(node[0], node.dims("axes", 1)); }

Results unsqueeze(const NodeView& node) {
  require(node.has(1) || node.has_attribute("axes"), "the axes are missing");
  return expand_dims(node[0], node.dims("axes", 1));
}

Results permute(const NodeView& node) {
  if (!node.has_attribute("perm")) return transpose(node[0]);
  const Arranged in(node[0]);
  return prim::transpose(in.value, in.axes(node.dims("perm")));
}

Results expand(const NodeView& node) {
  const Value x = node[0];
  require(node.has(1), "the shape is missing");
  const Shape shape = node.dims("shape", 1);
  element_count(shape);
  return broadcast_to(x, broadcast_shapes("expand", x.shape(), shape));
}

Results repeat_tiles(const NodeView& node) { return tile(node[0], node.dims("repeats", 1)); }

Results join(const NodeView& node) {
  const Value first = node[0];
  Values parts = node.inputs();
  const bool same_rank =
      std::ranges::all_of(parts, [&](Value part) { return part.rank() == first.rank(); });
  const bool moves = same_rank && std::ranges::any_of(parts, is_channels_last);
  const Arranged in(first, moves);
  if (moves) std::ranges::transform(parts, parts.begin(), to_channels_last);
  return in.restore(concat(parts, in.axis(node.integer("axis"))));
}

Results split_up(const NodeView& node) {
  const Arranged in(node[0]);
  const int axis = in.axis(node.integer("axis", 0));
  std::vector<int64_t> sizes = node.integers("split", 1);
  const auto count = static_cast<int64_t>(node.output_count());
  require(count > 0 && count == node.integer("num_outputs", count),
          "num_outputs is not the number of its outputs");
  if (sizes.empty()) {
    const int64_t extent = in.value.shape()[axis];
    require(node.opset() >= 18 || extent % count == 0, extent, " does not divide by ", count);
    const int64_t each = ceil_div(extent, count);
    for (int64_t i = 0; i < count; ++i) {
      sizes.push_back(std::clamp<int64_t>(extent - i * each, 0, each));
    }
  }
  require(sizes.size() == node.output_count(), "it has ", sizes.size(), " sizes for ",
          node.output_count(), " outputs");
  Values parts = split(in.value, sizes, axis);
  for (Value& part : parts) part = in.restore(part);
  return parts;
}

Dims axes_or_first(const NodeView& node, size_t input, int count) {
  const Dims axes = node.dims("axes", input);
  return axes.empty() ? Dims::iota(count) : axes;
}

Results slice_ranges(const NodeView& node) {
  const Arranged in(node[0]);
  require(node.has(1) || node.has_attribute("starts"), "the starts are missing");
  const Dims starts = node.dims("starts", 1);
  const Dims ends = node.dims("ends", 2);
  const Dims axes = in.axes(axes_or_first(node, 3, starts.size()));
  const Dims steps = node.has(4) ? node.dims("steps", 4) : Dims::filled(starts.size(), 1);
  require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "starts, ends, axes and steps differ in length");
  Value x = in.value;
  for (int i = 0; i < axes.size(); ++i) {
    // Unlike Python's, a backward slice that starts before the first element starts at it.
    const int64_t start = std::max(starts[i], -x.shape()[axes[i]]);
    x = slice_axis(x, axes[i], {start, ends[i], steps[i]});
  }
  return in.restore(x);
}

// A negative amount removes elements.
Value pad_or_crop(Value x, Dims before, Dims after, Operand fill, PadMode mode) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t extent = x.shape()[axis];
    if (std::min(before[axis], after[axis]) < -kMaxElements ||
        std::max(before[axis], after[axis]) > kMaxElements) {
      fail(Code::kLimit, "the pads of axis ", axis, " are over the limit of 2^56 elements");
    }
    const int64_t length = before[axis] + extent + after[axis];
    const int64_t start = -std::min<int64_t>(before[axis], 0);
    const int64_t stop = extent + std::min<int64_t>(after[axis], 0);
    // What one side removes beyond the elements comes out of the other side's padding.
    const bool removes_padding = start > stop;
    require(length >= 0 && (!removes_padding || mode == PadMode::kConstant),
            "the pads remove more than axis ", axis, " has");
    x = slice_axis(x, axis, removes_padding ? Slice{0, 0} : Slice{start, stop});
    before[axis] = removes_padding ? length : std::max<int64_t>(before[axis], 0);
    after[axis] = length - before[axis] - x.shape()[axis];
  }
  return pad(x, before, after, fill, mode);
}

Results pad_edges(const NodeView& node) {
  const Arranged in(node[0]);
  const int rank = in.value.rank();
  const Dims axes = in.axes(axes_or_first(node, 3, rank));
  const std::vector<int64_t> pads = node.integers("pads", 1);
  require(std::ssize(pads) == 2 * axes.size(), "it needs two pads for each axis");
  Dims before = Dims::filled(rank, 0);
  Dims after = before;
  for (int i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[i + axes.size()];
  }
  const std::string_view name = node.text("mode", "constant");
  PadMode mode = name == "edge" ? PadMode::kEdge : PadMode::kConstant;
  if (name == "reflect") mode = PadMode::kReflect;
  if (name == "wrap") mode = PadMode::kWrap;
  const Operand fill = node.has(2) && node[2].count() != 0
                           ? Operand(prim::reshape(node[2], {}))
                           : Operand(Scalar::of(in.value.dtype(), node.number("value", 0)));
  return in.restore(pad_or_crop(in.value, before, after, fill, mode));
}

Results center_crop_pad(const NodeView& node) {
  const Value x = node[0];
  const Shape target = node.dims("shape", 1);
  element_count(target);
  const Dims axes =
      normalize_axes("axes", axes_or_first(node, NodeView::kNoInput, x.rank()), x.rank());
  require(axes.size() == target.size(), "it needs one extent for each axis");
  Dims before = Dims::filled(x.rank(), 0);
  Dims after = before;
  for (int i = 0; i < axes.size(); ++i) {
    const int64_t change = target[i] - x.shape()[axes[i]];
    before[axes[i]] = change / 2;
    after[axes[i]] = change - change / 2;
  }
  return pad_or_crop(x, before, after, Scalar{x.dtype()}, PadMode::kConstant);
}

int64_t block_size(const NodeView& node) {
  const int64_t size = node.integer("blocksize");
  require(size >= 1 && size < 1 << 24, "the blocksize ", size, " is out of range");
  return size;
}

Results depth_to_space(const NodeView& node) {
  const Value x = to_channels_last(node.of_rank(0, 4, 4));
  const int64_t size = block_size(node);
  const int64_t depth = x.shape()[3] / (size * size);
  const bool depth_last = node.text("mode", "DCR") == "DCR";
  const Value blocks = prim::reshape(
      x,
      x.shape().range(0, 3).append(depth_last ? Dims{size, size, depth} : Dims{depth, size, size}));
  const Value spread =
      prim::transpose(blocks, depth_last ? Dims{0, 1, 3, 2, 4, 5} : Dims{0, 1, 4, 2, 5, 3});
  return from_channels_last(flatten(flatten(spread, 3, 4), 1, 2));
}

Results space_to_depth(const NodeView& node) {
  const Value x = to_channels_last(node.of_rank(0, 4, 4));
  const int64_t size = block_size(node);
  const Shape& shape = x.shape();
  const Value blocks =
      prim::reshape(x, {shape[0], shape[1] / size, size, shape[2] / size, size, shape[3]});
  const bool depth_last = node.text("mode", "DCR") == "DCR";
  const Dims order = depth_last ? Dims{0, 1, 3, 2, 4, 5} : Dims{0, 1, 3, 5, 2, 4};
  return from_channels_last(flatten(prim::transpose(blocks, order), 3));
}

Results triangle(const NodeView& node) {
  const int64_t offset = node.has(1) ? node.known_scalar(1).as<int64_t>() : 0;
  return (node.flag("upper", true) ? triu : tril)(node[0], offset);
}

// We have no optional values, so an input is either a tensor or left out.
Results optional_value(const NodeView& node) { return node[0]; }
Results is_present(const NodeView& node) {
  return full(node.builder(), {}, node.has(0), DType::kBool);
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", 18, center_crop_pad, {"input_data shape", "axes"}, {1}},
    {"Concat", 4, join, {"inputs...", "axis"}},
    {"ConstantOfShape", 9, constant_of_shape, {"X", "value"}, {0}},
    {"DepthToSpace", 1, depth_to_space, {"X", "blocksize mode(DCR|CRD)>=11"}},
    {"Expand", 8, expand, {"input shape"}, {1}},
    {.name = "EyeLike",
     .since = 9,
     .stage = eye_like,
     .signature = {"X", "dtype k"},
     .unread = {0}},
    {"Flatten", 1, flatten_at, {"X", "axis"}},
    {"OptionalGetElement", 18, optional_value, {}, {}, "Of a tensor."},
    {"OptionalHasElement", 18, is_present, {}, {}, "Of a tensor, or of no input.", {0}},
    {"Pad",
     2,
     pad_edges,
     {"data pads>=11 constant_value>=11 axes>=18",
      "mode(constant|edge|reflect|wrap) pads<11 value<11"},
     {1, 3}},
    {"Range", 11, range, {"start limit delta", "stash_type>=27"}, {0, 1, 2}},
    {"Reshape", 5, reshape_to, {"data shape", "allowzero>=14"}, {1}},
    {.name = "Shape",
     .since = 1,
     .stage = shape_of,
     .signature = {"X", "end>=15 start>=15"},
     .unread = {0}},
    {.name = "Size", .since = 1, .stage = size, .unread = {0}},
    {"Slice",
     1,
     slice_ranges,
     {"data starts>=10 ends>=10 axes>=10 steps>=10", "axes<10 ends<10 starts<10"},
     {1, 2, 3, 4}},
    {"SpaceToDepth", 1, space_to_depth, {"X", "blocksize mode(DCR|CRD)>=28"}},
    {"Split", 2, split_up, {"input split>=13", "axis num_outputs>=18 split<13", "outputs..."}, {1}},
    {"Squeeze", 1, squeeze_axes, {"data axes>=13", "axes<13"}, {1}},
    {"Tile", 6, repeat_tiles, {"input repeats"}, {1}},
    {"Transpose", 1, permute, {"X", "perm"}},
    {"Trilu", 14, triangle, {"input k", "upper"}, {1}},
    {"Unsqueeze", 1, unsqueeze, {"data axes>=13", "axes<13"}, {1}},
};

}  // namespace

Family shape_operators() { return {"shape", kOperators}; }

}  // namespace mind::onnx

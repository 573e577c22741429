#include <algorithm>

#include "base/symbols.h"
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
  if (part.is_fixed())
    return prim::constant(node.builder(), Tensor::of<int64_t>({part.size()}, Dims(part)));
  Values extents;
  for (const Dim extent : part) extents.push_back(prim::extent(node.builder(), extent));
  return stack(extents);
}

Results size(const NodeView& node) {
  return full(node.builder(), {}, node[0].count(), DType::kI64);
}

Results constant_of_shape(const NodeView& node) {
  require(node.has(0), "the shape is missing");
  require(node.has(1) == node.has_attribute("value"), "the attribute value should be a tensor");
  const Value fill = node.has(1) ? prim::reshape(node[1], {}) : zeros(node.builder(), {});
  return broadcast_to(fill, node.shape("shape", 0));
}

Results eye_like(const NodeView& node) {
  const Value x = node.of_rank(0, 2, 2);
  return eye(node.builder(), x.shape()[0], x.shape()[1], node.dtype("dtype", x.dtype()),
             node.integer("k", 0));
}

Results range(const NodeView& node) {
  Builder& builder = node.builder();
  const DType dtype = node[0].dtype();
  const Values given{node[0], node[1], node[2]};
  if (std::ranges::all_of(given,
                          [](Value x) { return x.node().is_constant && !x.node().is_symbolic; })) {
    return arange(builder, node.known_scalar(0), node.known_scalar(1), node.known_scalar(2), dtype);
  }
  const bool counts_up_by_whole_numbers = node.find_extent(given[0]) &&
                                          node.find_extent(given[1]) &&
                                          node.find_extent(given[2]).value_or(0) > 0;
  if (!is_float(dtype) || counts_up_by_whole_numbers) {
    const Dim start = node.extent_of(given[0]);
    const Dim stop = node.extent_of(given[1]);
    return arange(builder, start, stop, node.extent_of(given[2]), dtype);
  }
  const auto wide = [&](size_t input) {
    return cast(prim::reshape(given[input], {}), DType::kF64);
  };
  prim::assert_that(ne(wide(2), 0), "the step of a Range is 0");
  const Value count = where(eq(wide(2), 0), 0, ceil((wide(1) - wide(0)) / wide(2)));
  const Value distances = arange(builder, node.extent_of(count), DType::kF64) * wide(2);
  return cast(where(eq(wide(0), 0), distances, distances + wide(0)), dtype);
}

// Whether the entry of a Reshape's shape is a 0, which stands for the input's own extent.
bool copies_extent(Dim entry, Value x, int axis) {
  const Dim own = axis < x.rank() ? x.shape()[axis] : Dim(1);
  if (entry.is_fixed()) return entry == 0;
  if (surely_equal(entry, own)) return false;
  // An exporter that computes an entry means that very number.
  if (knowledge_of(entry) != Knowledge::kGiven) return !must_be_at_most(min_of(own, 1), entry);
  return entry == 0;
}

Results reshape_to(const NodeView& node) {
  const Value x = node[0];
  require(node.has(1), "the shape is missing");
  Shape shape = node.shape("shape", 1);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (node.flag("allowzero") || !copies_extent(shape[axis], x, axis)) continue;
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
  const Shape shape = node.shape("shape", 1);
  element_count(shape);
  return broadcast_to(x, broadcast_shapes("expand", x.shape(), shape));
}

Results repeat_tiles(const NodeView& node) { return tile(node[0], node.shape("repeats", 1)); }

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
  std::vector<Dim> sizes = node.extents("split", 1);
  const auto count = static_cast<int64_t>(node.output_count());
  require(count > 0 && count == node.integer("num_outputs", count),
          "num_outputs is not the number of its outputs");
  if (sizes.empty()) {
    const Dim extent = in.value.shape()[axis];
    require(node.opset() >= 18 || must_divide(count, extent), extent, " does not divide by ",
            count);
    const Dim each = ceil_div(extent, count);
    for (int64_t i = 0; i < count; ++i) {
      sizes.push_back(clamped(extent - i * each, 0, each));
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
  const Shape starts = node.shape("starts", 1);
  const Shape ends = node.shape("ends", 2);
  const Dims axes = in.axes(axes_or_first(node, 3, starts.size()));
  const Dims steps = node.has(4) ? node.dims("steps", 4) : Dims::filled(starts.size(), 1);
  require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "starts, ends, axes and steps differ in length");
  Value x = in.value;
  for (int i = 0; i < axes.size(); ++i) {
    // Unlike Python's, a backward slice that starts before the first element starts at it.
    const Dim start = steps[i] < 0 ? max_of(starts[i], -x.shape()[axes[i]]) : starts[i];
    x = slice_axis(x, axes[i], {start, ends[i], steps[i]});
  }
  return in.restore(x);
}

// A negative amount removes elements.
Value pad_or_crop(Value x, Shape before, Shape after, Operand fill, PadMode mode) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim extent = x.shape()[axis];
    if (!must_be_in(before[axis], -kMaxElements, kMaxElements) ||
        !must_be_in(after[axis], -kMaxElements, kMaxElements)) {
      fail(Code::kLimit, "the pads of axis ", axis, " are over the limit of 2^56 elements");
    }
    const Dim length = before[axis] + extent + after[axis];
    const Dim start = before[axis] < 0 ? -before[axis] : Dim(0);
    const Dim stop = after[axis] < 0 ? extent + after[axis] : extent;
    // What one side removes beyond the elements comes out of the other side's padding.
    const bool removes_padding = start > stop;
    require(must_be_at_most(0, length) && (!removes_padding || mode == PadMode::kConstant),
            "the pads remove more than axis ", axis, " has");
    x = removes_padding ? part_of_axis(x, axis, 0, 0) : part_of_axis(x, axis, start, stop - start);
    before[axis] = removes_padding ? length : before[axis] + start;
    after[axis] = length - before[axis] - x.shape()[axis];
  }
  return pad(x, before, after, fill, mode);
}

Results pad_edges(const NodeView& node) {
  const Arranged in(node[0]);
  const int rank = in.value.rank();
  const Dims axes = in.axes(axes_or_first(node, 3, rank));
  const std::vector<Dim> pads = node.extents("pads", 1);
  require(std::ssize(pads) == 2 * axes.size(), "it needs two pads for each axis");
  Shape before = Shape::filled(rank, 0);
  Shape after = before;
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
  const Shape target = node.shape("shape", 1);
  element_count(target);
  const Dims axes =
      normalize_axes("axes", axes_or_first(node, NodeView::kNoInput, x.rank()), x.rank());
  require(axes.size() == target.size(), "it needs one extent for each axis");
  Shape before = Shape::filled(x.rank(), 0);
  Shape after = before;
  for (int i = 0; i < axes.size(); ++i) {
    const Dim change = target[i] - x.shape()[axes[i]];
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
  const Dim offset = node.has(1) ? node.extent_of(node[1]) : Dim(0);
  return (node.flag("upper", true) ? triu : tril)(node[0], offset);
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", 18, center_crop_pad, {"input_data shape", "axes"}},
    {"Concat", 4, join, {"inputs...", "axis"}},
    {"ConstantOfShape", 9, constant_of_shape, {"X", "value"}},
    {"DepthToSpace", 1, depth_to_space, {"X", "blocksize mode(DCR|CRD)>=11"}},
    {"Expand", 8, expand, {"input shape"}},
    {"EyeLike", 9, eye_like, {"X", "dtype k"}},
    {"Flatten", 1, flatten_at, {"X", "axis"}},

    {"Pad",
     2,
     pad_edges,
     {"data pads>=11 constant_value>=11 axes>=18",
      "mode(constant|edge|reflect|wrap) pads<11 value<11"}},
    {"Range", 11, range, {"start limit delta", "stash_type>=27"}},
    {"Reshape", 5, reshape_to, {"data shape", "allowzero>=14"}},
    {"Shape", 1, shape_of, {"X", "end>=15 start>=15"}},
    {"Size", 1, size},
    {"Slice",
     1,
     slice_ranges,
     {"data starts>=10 ends>=10 axes>=10 steps>=10", "axes<10 ends<10 starts<10"}},
    {"SpaceToDepth", 1, space_to_depth, {"X", "blocksize mode(DCR|CRD)>=28"}},
    {"Split", 2, split_up, {"input split>=13", "axis num_outputs>=18 split<13", "outputs..."}},
    {"Squeeze", 1, squeeze_axes, {"data axes>=13", "axes<13"}},
    {"Tile", 6, repeat_tiles, {"input repeats"}},
    {"Transpose", 1, permute, {"X", "perm"}},
    {"Trilu", 14, triangle, {"input k", "upper"}},
    {"Unsqueeze", 1, unsqueeze, {"data axes>=13", "axes<13"}},
};

}  // namespace

Family shape_operators() { return {"shape", kOperators}; }

}  // namespace mind::onnx

#include "ops/shape.h"

#include <algorithm>

#include "ops/indexing.h"
#include "ops/schema.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

bool has(const Dims& axes, int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

void expect_one_for_each_axis(std::string_view op, const Shape& amounts, Value x) {
  if (amounts.size() == x.rank()) return;
  fail(Code::kRank, op, ": ", amounts, " does not have one entry for each axis of ", x.shape());
}

// The element that each position of a padded axis repeats.
Value padding_sources(Value position, Dim extent, PadMode mode) {
  if (mode == PadMode::kEdge || extent.word() == 1) return clamp(position, 0, extent - 1);
  if (mode == PadMode::kWrap) return mod(position, extent);
  const Dim period = max_of(2 * (extent - 1), 1);
  const Value phase = mod(position, period);
  return minimum(phase, period - phase);
}

// How far each element of the last two axes lies above the main diagonal.
Value diagonal_numbers(std::string_view op, Value x) {
  expect_rank_at_least(op, x, 2);
  const Value rows = prim::iota(x.builder(), {x.shape()[x.rank() - 2], 1});
  return prim::iota(x.builder(), {x.shape().back()}) - rows;
}

}  // namespace

Dims normalize_axes(std::string_view op, const Dims& axes, int rank) {
  Dims normal;
  for (const int64_t given : axes) {
    const int axis = normalize_axis(op, given, rank);
    if (has(normal, axis)) fail(Code::kDuplicateAxis, op, ": ", axes, " repeats axis ", axis);
    normal.push_back(axis);
  }
  return normal;
}

Value reshape(Value x, const Shape& shape) {
  const auto is_open = [](Dim extent) { return extent == -1; };
  const auto* open = std::ranges::find_if(shape, is_open);
  if (open == shape.end()) return prim::reshape(x, shape);
  if (std::ranges::count_if(shape, is_open) > 1) {
    fail(Code::kDimension, "reshape: only one dimension of ", shape, " may be -1");
  }
  const auto axis = static_cast<int>(open - shape.begin());
  const Dim rest = element_count(shape.with(axis, 1));
  if (!must_divide(rest, x.count())) {
    fail(Code::kElementCount, "reshape: the ", x.count(), " elements of ", x.shape(),
         " do not divide into ", shape);
  }
  return prim::reshape(x, shape.with(axis, floor_quotient(x.count(), rest)));
}

Value flatten(Value x, int64_t first, int64_t last) {
  const Shape shape = x.rank() == 0 ? Shape{1} : x.shape();
  const int begin = normalize_axis("flatten", first, shape.size());
  const int end = normalize_axis("flatten", last, shape.size()) + 1;
  if (end <= begin) fail(Code::kInvalidAxis, "flatten: axis ", first, " comes after axis ", last);
  Shape merged = shape.range(0, begin);
  merged.push_back(shape.product(begin, end));
  return prim::reshape(x, merged.append(shape.from(end)));
}

Value expand_dims(Value x, const Dims& axes) {
  const int rank = x.rank() + axes.size();
  const Dims added = normalize_axes("expand_dims", axes, rank);
  Shape shape;
  for (int axis = 0, old_axis = 0; axis < rank; ++axis) {
    shape.push_back(has(added, axis) ? Dim(1) : x.shape()[old_axis++]);
  }
  return prim::reshape(x, shape);
}

Value squeeze(Value x, const Dims& axes) {
  const Dims removed = normalize_axes("squeeze", axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim extent = x.shape()[axis];
    if (has(removed, axis) && !must_equal(extent, 1)) {
      fail(Code::kSqueeze, "squeeze: axis ", axis, " of ", x.shape(), " does not have extent 1");
    }
    if (axes.empty() ? extent != 1 : !has(removed, axis)) shape.push_back(extent);
  }
  return prim::reshape(x, shape);
}

Value broadcast_to(Value x, const Shape& shape) {
  element_count(shape);
  expect_broadcasts_to("broadcast_to", "shape", x, shape);
  return prim::broadcast(x, shape);
}

Value transpose(Value x) {
  Dims order = Dims::iota(x.rank());
  std::reverse(order.begin(), order.end());
  return prim::transpose(x, order);
}

Value transpose(Value x, const Dims& permutation) {
  Dims order = permutation;
  for (int64_t& axis : order) {
    if (axis < 0 && axis >= -x.rank()) axis += x.rank();
  }
  return prim::transpose(x, order);
}

Value swap_axes(Value x, int64_t a, int64_t b) {
  Dims order = Dims::iota(x.rank());
  const int first = normalize_axis("swap_axes", a, x.rank());
  std::swap(order[first], order[normalize_axis("swap_axes", b, x.rank())]);
  return prim::transpose(x, order);
}

Value move_axis(Value x, int64_t from, int64_t to) {
  const int source = normalize_axis("move_axis", from, x.rank());
  const int target = normalize_axis("move_axis", to, x.rank());
  if (source == target) return x;
  return prim::transpose(x, Dims::iota(x.rank()).erased(source).inserted(target, source));
}

Value flip(Value x, const Dims& axes) {
  Shape starts = Shape::filled(x.rank(), 0);
  Dims steps = Dims::filled(x.rank(), 1);
  const Dims flipped = axes.empty() ? Dims::iota(x.rank()) : normalize_axes("flip", axes, x.rank());
  for (const int64_t axis : flipped) {
    if (surely_at_most(x.shape()[axis], 1)) continue;
    starts[axis] = x.shape()[axis] - 1;
    steps[axis] = -1;
  }
  return prim::slice(x, starts, x.shape(), steps);
}

Value concat(List<Value> parts, int64_t axis) {
  if (parts.empty()) fail(Code::kArity, "concat needs at least one tensor");
  return prim::concat(parts, normalize_axis("concat", axis, parts[0].rank()));
}

Value stack(List<Value> parts, int64_t axis) {
  if (parts.empty()) fail(Code::kArity, "stack needs at least one tensor");
  const Shape& shape = parts[0].shape();
  const int place = normalize_axis("stack", axis, shape.size() + 1);
  const Shape layer = shape.inserted(place, 1);
  Values layers;
  layers.reserve(parts.size());
  for (const Value part : parts) {
    expect_same_dtype("stack", parts[0], part);
    if (!must_equal(part.shape(), shape)) {
      fail(part.rank() == shape.size() ? Code::kDimension : Code::kRank, "stack: the shapes ",
           shape, " and ", part.shape(), " differ");
    }
    layers.push_back(prim::reshape(part, layer));
  }
  return prim::concat(layers, place);
}

Values split(Value x, List<Dim> sizes, int64_t axis) {
  const int along = normalize_axis("split", axis, x.rank());
  const Dim extent = x.shape()[along];
  Dim start;
  Values parts;
  for (const Dim size : sizes) {
    if (!must_be_in(size, 0, extent - start)) break;
    parts.push_back(part_of_axis(x, along, start, size));
    start += size;
  }
  if (parts.size() != sizes.size() || !must_equal(start, extent)) {
    fail(Code::kDimension, "split: the sizes do not add up to axis ", along, " of ", x.shape());
  }
  return parts;
}

Value tile(Value x, const Shape& repeats) {
  expect_one_for_each_axis("tile", repeats, x);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Dim times = repeats[axis];
    if (!must_be_at_most(0, times))
      fail(Code::kInvalidArgument, "tile: ", repeats, " has a negative count");
    if (times.word() == 1) continue;
    const Shape& shape = x.shape();
    const Value once = prim::reshape(x, shape.inserted(axis, 1));
    x = flatten(prim::broadcast(once, shape.inserted(axis, times)), axis, axis + 1);
  }
  return x;
}

Value pad(Value x, const Shape& before, const Shape& after, Operand fill, PadMode mode) {
  expect_one_for_each_axis("pad", before, x);
  expect_one_for_each_axis("pad", after, x);
  const Value filled =
      prim::pad(x, fill.beside("pad", x), before, after, Dims::filled(x.rank(), 0));
  if (mode == PadMode::kConstant) return filled;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim extent = x.shape()[axis];
    if (filled.shape()[axis] == extent) continue;
    if (!must_be_at_most(1, extent)) {
      fail(Code::kDimension, "pad: axis ", axis, " of ", x.shape(), " has no element to repeat");
    }
    const Value position = prim::iota(x.builder(), {filled.shape()[axis]}) - before[axis];
    x = prim::gather(x, padding_sources(position, extent, mode), axis);
  }
  return x;
}

Value tril(Value x, Dim offset) { return where(le(diagonal_numbers("tril", x), offset), x, 0); }
Value triu(Value x, Dim offset) { return where(ge(diagonal_numbers("triu", x), offset), x, 0); }

namespace {

Value ravel(Value x) { return flatten(x); }

Value transpose_op(Value x, const std::optional<Dims>& axes) {
  return axes ? transpose(x, *axes) : transpose(x);
}

template <Value (*kFunction)(Value, const Dims&)>
Value on_axes(Value x, const std::optional<Dims>& axes) {
  return axes && axes->empty() ? x : kFunction(x, or_all(axes));
}

Values split_equally(Value x, int64_t count, int64_t axis) {
  constexpr int64_t kMostParts = 1 << 16;
  const int along = normalize_axis("split", axis, x.rank());
  if (count < 1 || count > kMostParts || !must_divide(count, x.shape()[along])) {
    fail(Code::kInvalidArgument, "split: axis ", along, " of ", x.shape(), " does not divide into ",
         count, " parts");
  }
  const std::vector<Dim> sizes(count, x.shape()[along] / count);
  return split(x, sizes, along);
}

// The shape and the counts line up at their ends, as in broadcasting.
Value tile_op(Value x, const Shape& repeats) {
  const int rank = std::max(x.rank(), repeats.size());
  const auto aligned = [&](const Shape& dims) {
    return Shape::filled(rank - dims.size(), 1).append(dims);
  };
  return tile(prim::reshape(x, aligned(x.shape())), aligned(repeats));
}

Value repeat_op(Value x, Dim repeats, std::optional<int64_t> axis) {
  if (!must_be_at_most(0, repeats))
    fail(Code::kInvalidArgument, "repeat: the count ", repeats, " is negative");
  if (!axis || x.rank() == 0) x = flatten(x);
  const int along = normalize_axis("repeat", axis.value_or(0), x.rank());
  const Value positions = prim::iota(x.builder(), {element_count({x.shape()[along], repeats})});
  return prim::gather(x, positions / max_of(repeats, 1), along);
}

Value pad_op(Value x, const Amounts& amounts, std::optional<Operand> fill, PadMode mode) {
  const int count = amounts.before.size();
  if (amounts.rule != Padding::kAsGiven || (!amounts.is_paired && (count < 1 || count > 2))) {
    fail(Code::kInvalidArgument, "pad: `padding` must be [[before, after], ...]");
  }
  if (amounts.is_paired && count != 1 && count != x.rank()) {
    fail(Code::kRank, "pad: ", x.shape(), " needs ", "a pair of amounts for each of its ", x.rank(),
         " axes, not ", count);
  }
  if (amounts.is_paired && count != 1)
    return pad(x, amounts.before, amounts.after, fill.value_or(0), mode);
  return pad(x, Shape::filled(x.rank(), amounts.before[0]),
             Shape::filled(x.rank(), amounts.after.back()), fill.value_or(0), mode);
}

// As in NumPy, a vector stands for each row of a square.
template <Value (*kFunction)(Value, Dim)>
Value triangle(Value x, Dim offset) {
  return kFunction(x.rank() == 1 ? prim::broadcast(x, {x.count(), x.count()}) : x, offset);
}

constexpr Schema kOps[] = {
    define<reshape>("reshape(x: tensor, shape|dims|new_shape: shape) -> view",
                    "The same elements in another shape. One extent may be -1."),
    define<flatten>("flatten(x: tensor, start_axis|start|axis|start_dim: int = 0, "
                    "end_axis|end|end_dim: int = -1) -> elements",
                    "Merges the axes from `start_axis` to `end_axis`."),
    define<ravel>("ravel(x: tensor) -> view", "All the elements along one axis."),
    define<transpose_op>(
        "transpose|permute_dims(x: tensor, axes|permutation|perm: ints = none) -> view",
        "Permutes the axes, and by default reverses them."),
    define<swap_axes>("swapaxes(x: tensor, axis1: int, axis2: int) -> view", "Exchanges two axes."),
    define<move_axis>("moveaxis(x: tensor, source: int, destination: int) -> view",
                      "Moves one axis, and keeps the order of the others."),
    define<expand_dims>("expand_dims|unsqueeze(x: tensor, axis|axes|dim: ints = 0) -> view",
                        "Adds axes of extent 1, at these positions of the result."),
    define<on_axes<squeeze>>("squeeze(x: tensor, axis|axes|dim: ints = none) -> view",
                             "Removes these axes of extent 1, or all of them."),
    define<broadcast_to>("broadcast_to(x: tensor, shape: shape) -> view",
                         "Repeats `x` to fill a shape."),
    define<on_axes<flip>>("flip(x: tensor, axis|axes: ints = none) -> view",
                          "Reverses these axes, or all of them."),
    define<contiguous>("contiguous(x: tensor) -> elements",
                       "A dense copy, which no optimisation removes."),
    define<concat>("concat|concatenate(arrays|parts: tensors, axis|dim: int = 0) -> elements",
                   "Joins tensors along an axis that they have."),
    define<stack>("stack(arrays|parts: tensors, axis|dim: int = 0) -> elements",
                  "Joins tensors of one shape along a new axis."),
    define<split_equally>("split(x: tensor, parts|sizes: int, axis|dim: int = 0) -> elements...",
                          "Cuts an axis into equal parts. A list gives the parts' sizes in "
                          "`.mind`, and the positions of the cuts in Python."),
    define<tile_op>("tile(x: tensor, reps|repeats: extents) -> elements",
                    "Repeats the whole tensor along each axis."),
    define<repeat_op>("repeat(x: tensor, repeats: extent, axis|dim: int = none) -> elements",
                      "Repeats each element along an axis. With no axis, `x` is flattened first."),
    define<pad_op>(
        "pad(x: tensor, padding|paddings|pads|pad_width|widths: padding, "
        "value|constant_values|fill: scalar = none, mode: {constant|edge|reflect|wrap} = constant)",
        "Adds elements before and after each axis: one amount, one `[before, after]` pair, or a "
        "pair for each axis. The constant is 0 by default."),
    define<triangle<tril>>("tril(x: tensor, k: extent = 0)",
                           "Zeroes what lies above diagonal `k` of the last two axes."),
    define<triangle<triu>>("triu(x: tensor, k: extent = 0)",
                           "Zeroes what lies below diagonal `k` of the last two axes."),
};

}  // namespace

Family shape_family() { return {"Shapes", kOps}; }

}  // namespace mind::ops

#include "onnx/layout.h"
#include "onnx/operator.h"
#include "ops/ops.h"
#include "ops/recurrent.h"
#include "ops/selection.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

Value as_index(Value indices) {
  require(is_integer(indices.dtype()), "the indices should be integers, not ", indices.type());
  return cast(indices, DType::kI64);
}

// 0, 1, ... along one axis of a tensor of this rank.
Value positions(Builder& builder, int rank, int axis, Dim extent) {
  return prim::iota(builder, Shape::filled(rank, 1).with(axis, extent));
}

// The row-major position for one coordinate on each axis of `extents`. If any is out of range, so
// is the result: it must not land on some other element.
Value flat_position(List<Value> coordinates, const Shape& extents) {
  Value flat;
  Value valid;
  for (int axis = 0; axis < extents.size(); ++axis) {
    const Dim extent = extents[axis];
    const Value given = coordinates[axis];
    const Value place = where(lt(given, 0), given + extent, given);
    const Value inside = ge(place, 0) & lt(place, extent);
    flat = flat ? flat * extent + place : place;
    valid = valid ? valid & inside : inside;
  }
  return where(valid, flat, extents.product());
}

// The last axis of `indices` holds coordinates on the axes of `data` from `first` on.
struct Tuples {
  Tuples(Value data, Value indices, int first) {
    const int64_t length = indices.shape().back();
    require(length <= data.rank() - first, "the indices ", indices.shape(), " do not fit the data ",
            data.shape());
    // An empty tuple stands for all of the data.
    if (length == 0) {
      table = expand_dims(data, {first});
      rows = zeros(data.builder(), indices.shape().erased(indices.rank() - 1), DType::kI64);
      return;
    }
    const int last = first + static_cast<int>(length);
    Values coordinates;
    for (int i = 0; i < length; ++i) coordinates.push_back(index_axis(as_index(indices), -1, i));
    table = flatten(data, first, last - 1);
    rows = flat_position(coordinates, data.shape().range(first, last));
  }

  Value table;
  Value rows;
};

Results gather_slices(const NodeView& node) {
  return gather(node[0], node[1], node.integer("axis", 0));
}

Results gather_elements(const NodeView& node) {
  Value x = node[0];
  const Value indices = node.of_rank(1, x.rank(), x.rank());
  const int along = normalize_axis("axis", node.integer("axis", 0), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == along) continue;
    require(must_be_at_most(indices.shape()[axis], x.shape()[axis]), "the indices ",
            indices.shape(), " are larger than the data");
    x = part_of_axis(x, axis, 0, indices.shape()[axis]);
  }
  return take_along_axis(x, indices, along);
}

Results gather_tuples(const NodeView& node) {
  const Value indices = node.of_rank(1, 1);
  const int64_t batch = node.integer("batch_dims", 0);
  require(batch >= 0 && batch < indices.rank(), "batch_dims ", batch, " is out of range");
  const auto axis = static_cast<int>(batch);
  const Tuples tuples(node[0], indices, axis);
  return prim::gather(tuples.table, tuples.rows, axis, axis);
}

// The table's own row counts as one of the terms.
Value scatter_mean(Value table, Value rows, Value updates) {
  const DType dtype = table.dtype();
  require(dtype != DType::kBool, "bools have no mean");
  const DType wide = is_float(dtype) ? DType::kF64 : is_unsigned(dtype) ? DType::kU64 : DType::kI64;
  Builder& builder = table.builder();
  const Value counts = prim::scatter(ones(builder, {table.shape()[0]}, wide), rows,
                                     ones(builder, rows.shape(), wide), 0, 0, true);
  const Value count = prim::reshape(counts, Shape::filled(table.rank(), 1).with(0, counts.count()));
  const Value count_of_update = prim::gather(count, rows, 0);
  const auto total = [&](Value (*share)(Operand, Operand)) {
    return prim::scatter(share(cast(table, wide), count), rows,
                         share(cast(updates, wide), count_of_update), 0, 0, true);
  };
  // Each term is divided first, so that no sum overflows.
  return cast(is_float(dtype) ? total(div) : total(floor_div) + total(mod) / count, dtype);
}

Value scatter_rows(const NodeView& node, Value table, Value rows, Value updates) {
  std::string_view how = node.text("reduction", "none");
  if (table.dtype() == DType::kBool && how == "add") how = "max";
  if (table.dtype() == DType::kBool && how == "mul") how = "min";
  const Value scattered = prim::scatter(table, rows, updates, 0, 0, how == "add");
  if (how == "none" || how == "add" || rows.is_surely_empty()) return scattered;
  if (how == "mean") return scatter_mean(table, rows, updates);
  // One row at a time, since an index may repeat.
  const auto combine = how == "mul" ? mul : (how == "max" ? maximum : minimum);
  const auto step = [&](List<Value> carried, List<Value> row) {
    const Value combined = combine(prim::gather(carried[0], row[0], 0), row[1]);
    return Scanned{{prim::scatter(carried[0], row[0], combined, 0, 0, false)}};
  };
  const Values inputs{flatten(rows),
                      prim::reshape(widened(updates), table.shape().with(0, rows.count()))};
  const Scanned result = scan(node.builder(), rows.count(), {widened(table)}, inputs, step);
  return cast(result.carried[0], table.dtype());
}

Results scatter_elements(const NodeView& node) {
  const Value x = node.of_rank(0, 1);
  const Value indices = node.of_rank(1, x.rank(), x.rank());
  const int along = normalize_axis("axis", node.integer("axis", 0), x.rank());
  Values coordinates;
  for (int axis = 0; axis < x.rank(); ++axis) {
    coordinates.push_back(axis == along
                              ? as_index(indices)
                              : positions(node.builder(), x.rank(), axis, indices.shape()[axis]));
  }
  const Value rows = flat_position(coordinates, x.shape());
  return prim::reshape(scatter_rows(node, flatten(x), rows, node[2]), x.shape());
}

Results scatter_tuples(const NodeView& node) {
  const Value x = node[0];
  const Tuples tuples(x, node.of_rank(1, 1), 0);
  return prim::reshape(scatter_rows(node, tuples.table, tuples.rows, node[2]), x.shape());
}

// One integer for each position on an axis, ready to broadcast against a tensor of this rank.
Value per_position(Value list, int rank, int axis) {
  return prim::reshape(as_index(list), Shape::filled(rank, 1).with(axis, list.count()));
}

Results update_cache(const NodeView& node) {
  const Value cache = node.of_rank(0, 2);
  const int rank = cache.rank();
  const Value update = node.of_rank(1, rank, rank);
  const int axis = normalize_axis("axis", node.integer("axis", -2), rank);
  require(axis != 0, "the sequence axis cannot be the batch axis");
  Value places = positions(node.builder(), rank, axis, update.shape()[axis]);
  if (node.has(2)) places = places + per_position(node[2], rank, 0);
  if (node.text("mode", "linear") == "circular") {
    places = mod(places, cache.shape()[axis]);
  }
  return put_along_axis(cache, places, update, axis);
}

Results reverse_sequence(const NodeView& node) {
  const Value x = node.of_rank(0, 2);
  const int time = normalize_axis("time_axis", node.integer("time_axis", 0), 2);
  require(node.integer("batch_axis", 1) == 1 - time, "the two axes should be 0 and 1");
  const Value lengths = per_position(checked_lengths(node[1], x.shape()[time]), x.rank(), 1 - time);
  const Value step = positions(node.builder(), x.rank(), time, x.shape()[time]);
  return take_along_axis(x, where(lt(step, lengths), lengths - 1 - step, step), time);
}

Results encode_one_hot(const NodeView& node) {
  const Dim depth = node.extent_of(node[1]);
  require(must_be_at_most(1, depth), "the depth ", depth, " should be positive");
  const Value given = cast(node[0], DType::kI64);
  const Value wrapped = node.opset() < 11 ? given : where(lt(given, 0), given + depth, given);
  const Value hot = move_axis(one_hot(wrapped, depth, DType::kBool), -1, node.integer("axis", -1));
  const Value values = prim::reshape(node[2], {2});
  return where(hot, index_axis(values, 0, 1), index_axis(values, 0, 0));
}

Results compress(const NodeView& node) {
  const Value x = node.has_attribute("axis") ? node[0] : flatten(node[0]);
  return gather(x, flat_nonzero(node[1]), node.integer("axis", 0));
}

Results non_zero(const NodeView& node) { return stack(nonzero(node.of_rank(0, 1))); }

Results distinct(const NodeView& node) {
  const int64_t axis = node.integer("axis", 0);
  const Value rows = node.has_attribute("axis") ? move_axis(node[0], axis, 0) : flatten(node[0]);
  const Unique found = unique_rows(rows, node.flag("sorted", true));
  return {move_axis(found.values, 0, axis), found.first_positions, found.inverse, found.counts};
}

Results suppress(const NodeView& node) {
  Value boxes = node.of_rank(0, 3, 3);
  const Value given = node.of_rank(1, 3, 3);
  require(must_equal(boxes.shape(), {given.shape()[0], given.shape()[2], 4}), "the boxes ",
          boxes.shape(), " do not fit the scores ", given.shape());
  if (node.flag("center_point_box")) {
    const Value centres = slice_axis(boxes, 2, {0, 2});
    const Value halves = slice_axis(boxes, 2, {2, 4}) / 2;
    boxes = concat({centres - halves, centres + halves}, 2);
  }
  const auto setting = [&](size_t input) {
    return node.has(input) ? prim::reshape(node[input], {}) : zeros(node.builder(), {});
  };
  const Value scores = flatten(given, 0, 1);
  const Value is_candidate = node.has(4) ? gt(scores, setting(4)) : ~isnan(scores);
  const auto [group, box] = suppress_overlaps(boxes, scores, is_candidate, setting(3), setting(2));
  const Dim classes = max_of(given.shape()[1], 1);
  return stack({group / classes, rem(group, classes), box}, 1);
}

constexpr Operator kOperators[] = {
    {"Compress", 9, compress, {"input condition", "axis"}},
    {"Gather", 1, gather_slices, {"data indices", "axis"}},
    {"GatherElements", 11, gather_elements, {"data indices", "axis"}},
    {"GatherND", 11, gather_tuples, {"data indices", "batch_dims>=12"}},
    {"NonMaxSuppression",
     10,
     suppress,
     {"boxes scores max_output_boxes_per_class iou_threshold score_threshold", "center_point_box"}},
    {"NonZero", 9, non_zero},
    {"OneHot", 9, encode_one_hot, {"indices depth values", "axis"}},
    {"ReverseSequence", 10, reverse_sequence, {"input sequence_lens", "batch_axis time_axis"}},
    {"Scatter", 9, scatter_elements, {"data indices updates", "axis"}},
    {"ScatterElements",
     11,
     scatter_elements,
     {"data indices updates", "axis reduction(none|add|mul|max|min|mean)>=16"}},
    {"ScatterND",
     11,
     scatter_tuples,
     {"data indices updates", "reduction(none|add|mul|max|min|mean)>=16"}},
    {"TensorScatter",
     24,
     update_cache,
     {"past_cache update write_indices", "axis mode(linear|circular)"}},
    {"Unique", 11, distinct, {"X", "axis sorted", "Y indices inverse_indices counts"}},
};

}  // namespace

Family indexing_operators() { return {"indexing", kOperators}; }

}  // namespace mind::onnx

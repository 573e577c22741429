// Walks both graphs in step. A tensor holds rows along the one axis on which its two shapes differ,
// so what is left to check is that each op keeps that axis apart.
#include "transforms/rows.h"

#include <algorithm>
#include <cstring>

namespace mind::transforms {
namespace {

constexpr int kMixed = -2;

int unless_along(int64_t working_axis, int axis) { return axis == working_axis ? kMixed : axis; }

int through_reshape(const Shape& from, int axis, const Shape& to, int result_axis) {
  const bool stays_outermost =
      result_axis >= 0 && from.product(0, axis) == to.product(0, result_axis);
  return stays_outermost ? result_axis : kMixed;
}

// A table [B..., P..., n, Q...] and indices [B..., I...] pick [B..., P..., I..., Q...].
int through_indexing(const Graph& graph, const Node& node, size_t operand, int axis) {
  const auto indexed = static_cast<int>(node.attrs[0]);
  const auto batch_axes = static_cast<int>(node.attrs[1]);
  const int index_axes = graph[node.operands[1]].shape().size() - batch_axes;
  const bool gathers = node.op == Op::kGather;
  if (operand == 0) {
    return gathers && axis > indexed ? axis + index_axes - 1 : unless_along(indexed, axis);
  }
  if (operand == 1) {
    if (axis < batch_axes) return axis;
    return gathers ? indexed + axis - batch_axes : kMixed;
  }
  if (axis < indexed) return axis;
  return axis < indexed + index_axes ? kMixed : axis - index_axes + 1;
}

// Where the rows along `axis` of an operand lie in the result. A reshape can only confirm the axis
// that the result's shapes suggest.
int through(const Graph& graph, const Node& node, size_t operand, int axis, int suggested) {
  const Shape& from = graph[node.operands[operand]].shape();
  const auto attrs = node.attrs;
  const int aligned = axis + node.shape().size() - from.size();
  switch (node.op) {
    case Op::kElementwise:
    case Op::kBroadcast:
    case Op::kContiguous:
    case Op::kIdentity:
    case Op::kStopGradient: return aligned;
    case Op::kReduce: return axis < attrs[1] ? axis : axis >= attrs[2] ? aligned : kMixed;
    case Op::kCumSum:
    case Op::kArgSort:
    case Op::kConcat: return unless_along(attrs[0], axis);
    case Op::kMatMul: return axis == from.size() - (operand == 0 ? 1 : 2) ? kMixed : aligned;
    case Op::kConv: return operand == 0 && axis == 0 ? 0 : kMixed;
    case Op::kReshape: return through_reshape(from, axis, node.shape(), suggested);
    case Op::kTranspose: return static_cast<int>(std::ranges::find(attrs, axis) - attrs.begin());
    case Op::kSlice: {
      const auto cut = attrs.subspan(3 * static_cast<size_t>(axis), 3);
      return cut[0] == 0 && cut[1] == from[axis] && cut[2] == 1 ? axis : kMixed;
    }
    case Op::kWindows: return axis > attrs[0] ? aligned : unless_along(attrs[0], axis);
    case Op::kOverlapAdd: return axis < attrs[0] ? axis : axis > attrs[0] + 1 ? aligned : kMixed;
    case Op::kPad: return node.shape()[axis] == from[axis] ? axis : kMixed;
    case Op::kGather:
    case Op::kScatter: return through_indexing(graph, node, operand, axis);
    default: return kMixed;
  }
}

bool same_elements(const Constant& a, const Constant& b) {
  return a.type() == b.type() &&
         (a.identity() == b.identity() || a.byte_count() == 0 ||
          std::memcmp(a.tensor().data(), b.tensor().data(), a.byte_count()) == 0);
}

// Whether the attributes agree, apart from those that only spell out the shape.
bool same_attributes(const Node& a, const Node& b, int axis) {
  if (a.op == Op::kParam || a.op == Op::kReshape || a.op == Op::kBroadcast) return true;
  if (a.op == Op::kConstant) return same_elements(a.payload->constant, b.payload->constant);
  if (a.attrs.size() != b.attrs.size()) return false;
  for (int i = 0; i < std::ssize(a.attrs); ++i) {
    const bool counts_rows = a.op == Op::kSlice && i == 3 * axis + 1;
    if (a.attrs[i] != b.attrs[i] && !counts_rows) return false;
  }
  return true;
}

class Matcher {
 public:
  Matcher(int64_t larger_rows, int64_t smaller_rows)
      : larger_rows_(larger_rows), smaller_rows_(smaller_rows) {}

  // Fills in a twin for each parameter, and for each node that an output needs.
  bool match(const Graph& a, const Graph& b, std::vector<RowAxes::Twin>& twins) const {
    twins.assign(a.size(), {});
    if (!pair(a, a.params(), b, b.params(), twins)) return false;
    if (!pair(a, a.outputs(), b, b.outputs(), twins)) return false;
    for (NodeId id = a.size(); id-- > 0;) {
      if (twins[id].node != kNoNode && !match_node(a, id, b, twins)) return false;
    }
    return true;
  }

 private:
  int axis_of(const TensorType& a, const TensorType& b) const {
    if (a.dtype != b.dtype || a.shape.size() != b.shape.size()) return kMixed;
    int found = kNoRows;
    for (int axis = 0; axis < a.shape.size(); ++axis) {
      if (a.shape[axis] == b.shape[axis]) continue;
      const bool scales = a.shape[axis] % larger_rows_ == 0 &&
                          a.shape[axis] / larger_rows_ * smaller_rows_ == b.shape[axis];
      if (!scales || found != kNoRows) return kMixed;
      found = axis;
    }
    return found;
  }

  bool pair(const Graph& a, std::span<const NodeId> in_a, const Graph& b,
            std::span<const NodeId> in_b, std::vector<RowAxes::Twin>& twins) const {
    if (in_a.size() != in_b.size()) return false;
    for (size_t i = 0; i < in_a.size(); ++i) {
      RowAxes::Twin& twin = twins[in_a[i]];
      if (twin.node != kNoNode && twin.node != in_b[i]) return false;
      twin = {in_b[i], axis_of(*a[in_a[i]].type, *b[in_b[i]].type)};
      if (twin.axis == kMixed) return false;
    }
    return true;
  }

  bool match_node(const Graph& a, NodeId id, const Graph& b,
                  std::vector<RowAxes::Twin>& twins) const {
    const Node& node = a[id];
    const auto [twin_id, axis] = twins[id];
    const Node& twin = b[twin_id];
    if (node.op == twin.op) {
      if (!same_attributes(node, twin, axis)) return false;
      if (!pair(a, node.operands, b, twin.operands, twins)) return false;
    } else {
      // With one row, a view may change nothing, and is then left out.
      if (node.op != Op::kReshape && node.op != Op::kBroadcast) return false;
      if (!pair(a, node.operands, b, {&twin_id, 1}, twins)) return false;
    }
    // A condition or a count of trips is a scalar, and so depends on no row.
    if (has_regions(node.op)) {
      std::vector<RowAxes::Twin> inner;
      for (size_t i = 0; i < node.payload->regions.size(); ++i) {
        if (!match(node.region(i), twin.region(i), inner)) return false;
      }
      return true;
    }
    bool explains_rows =
        node.op == Op::kParam || node.op == Op::kResult || node.op == Op::kBroadcast;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const int operand_axis = twins[node.operands[i]].axis;
      if (operand_axis == kNoRows) continue;
      if (through(a, node, i, operand_axis, axis) != axis) return false;
      explains_rows = true;
    }
    return axis == kNoRows || explains_rows;
  }

  int64_t larger_rows_;
  int64_t smaller_rows_;
};

// The two extents of the inputs' axes that differ, if those all agree.
std::optional<std::pair<int64_t, int64_t>> row_counts(const Graph& a, const Graph& b) {
  std::optional<std::pair<int64_t, int64_t>> counts;
  for (size_t i = 0; i < std::min(a.params().size(), b.params().size()); ++i) {
    const Shape& one = a[a.params()[i]].shape();
    const Shape& other = b[b.params()[i]].shape();
    for (int axis = 0; axis < std::min(one.size(), other.size()); ++axis) {
      if (one[axis] == other[axis]) continue;
      if (counts && *counts != std::pair(one[axis], other[axis])) return {};
      counts = {one[axis], other[axis]};
    }
  }
  return counts;
}

}  // namespace

std::optional<RowAxes> independent_rows(const Graph& larger, const Graph& smaller) {
  if (larger.has_effects() || smaller.has_effects()) return {};
  const auto counts = row_counts(larger, smaller);
  if (!counts || counts->second < 1 || counts->first < counts->second) return {};
  RowAxes axes;
  if (!Matcher(counts->first, counts->second).match(larger, smaller, axes.twins)) return {};
  for (const NodeId id : larger.params()) axes.inputs.push_back(axes.twins[id].axis);
  for (const NodeId id : larger.outputs()) axes.outputs.push_back(axes.twins[id].axis);
  return axes;
}

}  // namespace mind::transforms

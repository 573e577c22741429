// Walks both graphs in step. A tensor holds rows along the one axis on which its two shapes differ,
// so what is left to check is that each op keeps that axis apart.
#include "transforms/rows.h"

#include <algorithm>
#include <cstring>

#include "ir/rules.h"

namespace mind::transforms {
namespace {

bool same_elements(const Constant& a, const Constant& b) {
  return a.type() == b.type() &&
         (a.identity() == b.identity() || a.byte_count() == 0 ||
          std::memcmp(a.tensor().data(), b.tensor().data(), a.byte_count()) == 0);
}

// Whether the attributes agree, apart from those that only spell out the shape.
bool same_attributes(const Node& a, const Node& b, int axis) {
  if (a.op == Op::kParam || a.op == Op::kReshape || a.op == Op::kBroadcast) return true;
  if (a.op == Op::kConstant) return same_elements(a.payload->constant, b.payload->constant);
  if (a.op != Op::kSlice || axis == kNoRows) return std::ranges::equal(a.attr_words, b.attr_words);
  const auto one = a.as<attrs::Slice>();
  const auto other = b.as<attrs::Slice>();
  return one.starts == other.starts && one.steps == other.steps;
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
    if (a.dtype != b.dtype || a.shape.size() != b.shape.size()) return kMixedRows;
    int found = kNoRows;
    for (int axis = 0; axis < a.shape.size(); ++axis) {
      if (a.shape[axis] == b.shape[axis]) continue;
      const bool scales = a.shape[axis] % larger_rows_ == 0 &&
                          a.shape[axis] / larger_rows_ * smaller_rows_ == b.shape[axis];
      if (!scales || found != kNoRows) return kMixedRows;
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
      if (twin.axis == kMixedRows) return false;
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
      const RowsInOperand rows{a, node, i, operand_axis, axis};
      const auto rule = [&]<class Attrs>(std::type_identity<Attrs>) {
        return Rules<Attrs>::row_axis(rows);
      };
      if (visit_op(node.op, rule) != axis) return false;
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

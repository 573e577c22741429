// A tensor holds rows along the one axis whose extent is a multiple of their number, so what is
// left to check is that each op keeps that axis apart.
#include "transforms/rows.h"

#include <algorithm>

#include "ir/rules.h"

namespace mind::transforms {
namespace {

class RowFinder {
 public:
  explicit RowFinder(Dim rows) : rows_(rows) {}

  std::optional<std::vector<int>> find(const Graph& graph) const {
    std::vector<int> axes(graph.size());
    for (NodeId id = 0; id < graph.size(); ++id) {
      axes[id] = axis_of(graph[id].shape());
      if (axes[id] == kMixedRows || !keeps_rows_apart(graph, id, axes)) return std::nullopt;
    }
    return axes;
  }

 private:
  bool depends_on_rows(Dim extent) const {
    return std::ranges::count(symbols_in({extent}), rows_.word(), &Dim::word) != 0;
  }

  int axis_of(const Shape& shape) const {
    int found = kNoRows;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (!depends_on_rows(shape[axis])) continue;
      if (found != kNoRows || depends_on_rows(floor_quotient(shape[axis], rows_)))
        return kMixedRows;
      found = axis;
    }
    return found;
  }

  // As in `x / batch`, or `x[batch - 1]`: it mixes no rows, yet it depends on their number.
  bool counts_rows(const Node& node) const {
    if (node.op == Op::kExtent) return depends_on_rows(node.as<attrs::Extent>().value);
    if (node.op != Op::kSlice) return false;
    return std::ranges::any_of(node.as<attrs::Slice>().starts,
                               [&](Dim start) { return depends_on_rows(start); });
  }

  bool keeps_rows_apart(const Graph& graph, NodeId id, const std::vector<int>& axes) const {
    const Node& node = graph[id];
    if (counts_rows(node)) return false;
    // A condition or a count of trips is a scalar, and so depends on no row.
    if (has_regions(node.op)) {
      return std::ranges::all_of(node.payload->regions,
                                 [&](const GraphPtr& region) { return find(*region).has_value(); });
    }
    bool explains_rows =
        node.op == Op::kParam || node.op == Op::kResult || node.op == Op::kBroadcast;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const int operand_axis = axes[node.operands[i]];
      if (operand_axis == kNoRows) continue;
      const RowsInOperand rows{graph, node, i, operand_axis, axes[id]};
      const auto rule = [&]<class Attrs>(std::type_identity<Attrs>) {
        return Rules<Attrs>::row_axis(rows);
      };
      if (visit_op(node.op, rule) != axes[id]) return false;
      explains_rows = true;
    }
    return axes[id] == kNoRows || explains_rows;
  }

  Dim rows_;
};

}  // namespace

std::optional<std::vector<int>> independent_rows(const Graph& graph, Dim rows) {
  return graph.has_effects() ? std::nullopt : RowFinder(rows).find(graph);
}

}  // namespace mind::transforms

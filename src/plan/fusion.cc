#include "plan/fusion.h"

#include <algorithm>
#include <utility>

namespace mind::plan {
namespace {

// Bounds on one group, which keep its blocks in the L1 cache.
constexpr int kMostMembers = 64;
constexpr int kMostInputs = 48;

class FusionFinder {
 public:
  FusionFinder(const Graph& graph, bool fuse) : graph_(graph), fuse_(fuse), uses_(graph.size()) {
    fusion_.entries.resize(graph.size());
  }

  Fusion find() && {
    if (fuse_) attach_epilogues();
    for (const NodeId output : graph_.outputs()) uses_[output].note_memory(Fusion::kForever);
    // Backwards, so that every reader has its position before the node that it reads is placed.
    for (NodeId id = graph_.size(); id-- > 0;) place(id);
    return std::move(fusion_);
  }

 private:
  // The positions at which a value is read.
  struct Uses {
    NodeId first_streamed = kNoNode;  // Element by element in order, so a register would do.
    NodeId first_in_memory = kNoNode;
    NodeId last = 0;
    uint32_t readers = 0;
    NodeId reader = kNoNode;  // One of them.
    int members = 0;          // These two describe the group, on its root.
    int inputs = 0;

    void note_streamed(NodeId position) {
      first_streamed = std::min(first_streamed, position);
      last = std::max(last, position);
    }
    void note_memory(NodeId position) {
      first_in_memory = std::min(first_in_memory, position);
      last = std::max(last, position);
    }
  };

  // The only reader of a product, if that is `op` and keeps the product's shape.
  NodeId only_reader(NodeId id, ScalarOp op) const {
    const NodeId reader = uses_[id].reader;
    const bool fits = uses_[id].readers == 1 && reader != kNoNode && graph_[reader].is(op) &&
                      graph_[reader].shape() == graph_[id].shape() &&
                      fusion_[reader].root == kNoNode;
    return fits ? reader : kNoNode;
  }

  NodeId bias_reader(NodeId product) const {
    const NodeId sum = only_reader(product, ScalarOp::kAdd);
    if (sum == kNoNode) return kNoNode;
    const auto terms = graph_[sum].operands;
    const Node& bias = graph_[terms[0] == product ? terms[1] : terms[0]];
    const bool is_row = !bias.shape().empty() && surely_equal(bias.shape().back(), bias.count()) &&
                        surely_equal(bias.count(), graph_[product].shape().back());
    return is_row ? sum : kNoNode;
  }

  // A step of an integer product's epilogue, whose other operand has one value or one for each
  // column.
  NodeId column_reader(NodeId id, ScalarOp op) const {
    const NodeId reader = only_reader(id, op);
    if (reader == kNoNode) return kNoNode;
    const auto terms = graph_[reader].operands;
    const Node& other = graph_[terms[0] == id ? terms[1] : terms[0]];
    const bool fits =
        surely_equal(other.count(), 1) || (surely_equal(other.shape().back(), other.count()) &&
                                           surely_equal(other.count(), graph_[id].shape().back()));
    return fits ? reader : kNoNode;
  }

  // The steps of `IntegerEpilogue`, as far as they follow.
  void attach_integer_epilogue(NodeId product) {
    std::vector<NodeId> members{product};
    const auto take = [&](NodeId next) {
      if (next != kNoNode) members.push_back(next);
      return next != kNoNode;
    };
    const auto take_cast = [&](List<DType> dtypes) {
      const NodeId next = only_reader(members.back(), ScalarOp::kCast);
      return next != kNoNode && std::ranges::count(dtypes, graph_[next].dtype()) != 0 && take(next);
    };
    take(column_reader(product, ScalarOp::kAdd));
    if (take_cast({DType::kF32})) {
      take(column_reader(members.back(), ScalarOp::kMul));
      take(column_reader(members.back(), ScalarOp::kAdd));
      take(only_reader(members.back(), ScalarOp::kRelu));
      const size_t as_floats = members.size();
      if (take(only_reader(members.back(), ScalarOp::kRound))) {
        take(column_reader(members.back(), ScalarOp::kAdd));
        if (!take_cast({DType::kU8, DType::kI8})) members.resize(as_floats);
      }
    }
    for (const NodeId member : members) fusion_.entries[member].root = members.back();
  }

  void attach_epilogues() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      for (const NodeId operand : graph_[id].operands) {
        ++uses_[operand].readers;
        uses_[operand].reader = id;
      }
    }
    for (const NodeId output : graph_.outputs()) ++uses_[output].readers;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (role_of(node.op) != Role::kProduct) continue;
      if (node.count() == 0 || graph_[node.operands[0]].count() == 0) continue;
      if (node.op == Op::kIntegerMatMul || node.op == Op::kIntegerConv) attach_integer_epilogue(id);
      if (!is_float(node.dtype())) continue;
      const NodeId sum = bias_reader(id);
      const NodeId before_relu = sum == kNoNode ? id : sum;
      const NodeId relu = only_reader(before_relu, ScalarOp::kRelu);
      const NodeId root = relu == kNoNode ? before_relu : relu;
      for (const NodeId member : {id, before_relu, root}) fusion_.entries[member].root = root;
    }
  }

  // A node joins the first kernel that reads it, unless something needs it in memory by then.
  NodeId choose_root(NodeId id) {
    const Node& node = graph_[id];
    const Uses& uses = uses_[id];
    const NodeId root = uses.first_streamed;
    if (node.op != Op::kElementwise || root >= uses.first_in_memory) return id;
    // Widening belongs to the reduction's definition, and must not need a wide copy at any level.
    const bool widens = node.is(ScalarOp::kCast) && graph_[root].op == Op::kReduce;
    const Uses& group = uses_[root];
    const bool has_room = group.members < kMostMembers && group.inputs < kMostInputs;
    return (fuse_ || widens) && has_room ? root : id;
  }

  void pass_through(NodeId id) {
    const Uses& uses = uses_[id];
    Uses& source = uses_[graph_[id].operands[0]];
    if (keeps_order(graph_[id].op)) {
      source.first_streamed = std::min(source.first_streamed, uses.first_streamed);
    } else {
      source.first_in_memory = std::min(source.first_in_memory, uses.first_streamed);
    }
    source.first_in_memory = std::min(source.first_in_memory, uses.first_in_memory);
    source.last = std::max(source.last, uses.last);
  }

  void place(NodeId id) {
    const Node& node = graph_[id];
    Fusion::Entry& entry = fusion_.entries[id];
    entry.last_read = uses_[id].last;
    if (shares_memory(node.op)) return pass_through(id);
    if (node.operands.empty() || node.op == Op::kResult) return;

    const bool in_epilogue = entry.root != kNoNode;
    if (!in_epilogue) entry.root = choose_root(id);
    const NodeId root = entry.root;
    entry.stored = root == id || entry.last_read != root;
    entry.next_member = std::exchange(fusion_.entries[root].first_member, id);
    uses_[root].members += 1;
    uses_[root].inputs += static_cast<int>(node.operands.size()) - 1;

    for (const NodeId operand : node.operands) {
      const Dim count = graph_[operand].count();
      const bool streams = node.op == Op::kReduce ||
                           (node.op == Op::kElementwise && !in_epilogue && count == node.count());
      if (streams && count != 0) {
        uses_[operand].note_streamed(root);
      } else {
        uses_[operand].note_memory(root);
      }
    }
  }

  const Graph& graph_;
  bool fuse_;
  LargeVector<Uses> uses_;
  Fusion fusion_;
};

}  // namespace

Fusion find_fusion(const Graph& graph, bool fuse) { return FusionFinder(graph, fuse).find(); }

}  // namespace mind::plan

// Decides which nodes run together as one kernel, and so which values ever reach memory.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace mind::plan {

// A kernel runs at the position of its last node, the root.
struct Fusion {
  struct Entry {
    NodeId root = kNoNode;          // None for a node that needs no kernel, such as a view.
    NodeId next_member = kNoNode;   // In graph order.
    NodeId first_member = kNoNode;  // Set on a root.
    NodeId last_read = 0;           // The last position that reads its memory, through views too.
    bool stored = false;
  };
  static constexpr NodeId kForever = kNoNode;

  LargeVector<Entry> entries;

  const Entry& operator[](NodeId id) const { return entries[id]; }
};

// A kernel is an element-wise group, which may end in a reduction; a product with its epilogue; or
// any other single node.
Fusion find_fusion(const Graph& graph, bool fuse);

// The node has its operand's elements in the same row-major order.
constexpr bool keeps_order(Op op) { return op == Op::kReshape || role_of(op) == Role::kAlias; }
constexpr bool shares_memory(Op op) { return is_view(op) || keeps_order(op); }

inline NodeId behind_reshapes(const Graph& graph, NodeId id) {
  while (keeps_order(graph[id].op)) id = graph[id].operands[0];
  return id;
}

}  // namespace mind::plan

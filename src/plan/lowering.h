#pragma once

#include "plan/fusion.h"
#include "plan/plan_writer.h"

namespace mind::plan {

// Turns one graph into steps. The work is split by subject: lowering.cc places values in memory,
// lower_maps.cc writes element-wise programs, node_lowering.cc serves the other primitives, and
// lower_control.cc branches, loops and effects.
class Lowering {
 public:
  Lowering(PlanWriter& writer, const Graph& graph);

  // Leaves each output in its destination, a whole dense buffer. The graph may write to those
  // buffers once it has read them, and to no other that it is given.
  void run(List<View> params, List<View> destinations);

 private:
  // lowering.cc
  void lend_destination(NodeId output);
  const View& view_of(NodeId id);
  const View& set_view(NodeId id, const View& view);
  void recycle_views(NodeId root);
  const View& dense_view_of(NodeId id);
  View dense_copy(const View& source);
  View derived_view(NodeId id);
  bool is_whole(const View& view) const;
  bool can_overwrite(const View& view, NodeId position);
  const View& occupy(NodeId id, BufferId buffer);
  BufferId wanted_if_free(NodeId id, NodeId position);
  BufferId buffer_for(NodeId id, NodeId position);
  const View& place(NodeId id, NodeId position) { return occupy(id, buffer_for(id, position)); }
  BufferId take_over(NodeId reader, size_t operand_index);
  void deliver(List<View> destinations);

  // lower_maps.cc
  class MapWriter;
  void lower_map(NodeId root);
  void lower_iota(const View& destination);

  // node_lowering.cc
  friend class NodeLowering;
  void lower_kernel(NodeId root);
  void fill(NodeId id, Scalar value);

  // lower_control.cc
  void lower_branch(NodeId id);
  void lower_loop(NodeId id);
  void lower_effect(const Node& node);
  std::vector<NodeId> result_nodes(NodeId id, size_t count) const;
  View result_home(NodeId result, const TensorType& type, NodeId position, BufferId donated);
  void run_region(const Graph& region, List<View> params, List<View> destinations);

  struct Slot {
    View* view = nullptr;
    BufferId wanted = kNoBuffer;   // The destination that it will have to reach.
    NodeId next_result = kNoNode;  // Links an `if` or a loop to the nodes of its results.
    uint16_t map_value = 0;
  };

  PlanWriter& writer_;
  const Graph& graph_;
  const Fusion fusion_;
  LargeVector<Slot> slots_;
  Arena views_;
  std::vector<View*> spare_views_;
};

}  // namespace mind::plan

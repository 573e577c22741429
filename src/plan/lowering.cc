#include "plan/lowering.h"

#include <algorithm>
#include <utility>

namespace mind::plan {

Lowering::Lowering(PlanWriter& writer, const Graph& graph)
    : writer_(writer),
      graph_(graph),
      fusion_(find_fusion(graph, writer.options.fuse)),
      slots_(graph.size()) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op != Op::kResult) continue;
    slots_[id].next_result = std::exchange(slots_[graph[id].operands[0]].next_result, id);
  }
}

void Lowering::run(List<View> params, List<View> destinations) {
  for (size_t i = 0; i < destinations.size(); ++i) {
    writer_.tenancy(destinations[i].buffer) = {this, 0, true};
    slots_[behind_reshapes(graph_, graph_.outputs()[i])].wanted = destinations[i].buffer;
  }
  for (const NodeId output : graph_.outputs()) lend_destination(behind_reshapes(graph_, output));
  for (size_t i = 0; i < params.size(); ++i) {
    const NodeId id = graph_.params()[i];
    set_view(id, params[i]);
    PlanWriter::Tenancy& tenancy = writer_.tenancy(params[i].buffer);
    if (tenancy.region == this)
      tenancy.last_read = std::max(tenancy.last_read, fusion_[id].last_read);
  }
  for (NodeId id = 0; id < graph_.size(); ++id) {
    if (fusion_[id].root != id) continue;
    writer_.site = graph_[id].site;
    NodeId member = fusion_[id].first_member;
    writer_.come_from(graph_[member]);
    while ((member = fusion_[member].next_member) != kNoNode)
      writer_.come_also_from(graph_[member]);
    lower_kernel(id);
    recycle_views(id);
  }
  deliver(destinations);
}

// Softmax and the norms store a value as they reduce it, and then scale it. That can wait where the
// result will be, and be scaled in place.
void Lowering::lend_destination(NodeId output) {
  const NodeId root = fusion_[output].root;
  if (root == kNoNode || graph_[fusion_[root].first_member].op != Op::kElementwise) return;
  NodeId source = kNoNode;
  for (NodeId id = fusion_[root].first_member; id != kNoNode; id = fusion_[id].next_member) {
    for (const NodeId operand : graph_[id].operands) {
      const NodeId read = behind_reshapes(graph_, operand);
      if (fusion_[read].root == root || graph_[read].count() != graph_[output].count()) continue;
      // An update such as `w -= g` would lose its chance to run in place.
      if (source != kNoNode && source != read) return;
      source = read;
    }
  }
  if (source != kNoNode && graph_[source].op == Op::kElementwise &&
      graph_[fusion_[source].root].op == Op::kReduce && fusion_[source].last_read == root &&
      graph_[source].dtype() == graph_[output].dtype() && slots_[source].wanted == kNoBuffer) {
    slots_[source].wanted = slots_[output].wanted;
  }
}

const View& Lowering::set_view(NodeId id, const View& view) {
  if (spare_views_.empty()) spare_views_.push_back(views_.allocate<View>(1));
  slots_[id].view = std::construct_at(spare_views_.back(), view);
  spare_views_.pop_back();
  return *slots_[id].view;
}

// Views are large, so those that this kernel was the last to read make room for later ones.
void Lowering::recycle_views(NodeId root) {
  for (NodeId id = fusion_[root].first_member; id != kNoNode; id = fusion_[id].next_member) {
    for (const NodeId operand : graph_[id].operands) {
      if (fusion_[operand].last_read != root || slots_[operand].view == nullptr) continue;
      spare_views_.push_back(std::exchange(slots_[operand].view, nullptr));
    }
  }
}

// Views are worked out on first use: a fused node has no memory until its kernel's turn, and most
// literals never need any.
const View& Lowering::view_of(NodeId id) {
  if (slots_[id].view != nullptr) return *slots_[id].view;
  std::vector<NodeId> chain;
  NodeId base = id;
  for (; slots_[base].view == nullptr && shares_memory(graph_[base].op);
       base = graph_[base].operands[0]) {
    chain.push_back(base);
  }
  if (slots_[base].view == nullptr) {
    const Node& node = graph_[base];
    if (node.op == Op::kLiteral) {
      set_view(base, writer_.literal(node.literal()));
    } else if (node.op == Op::kExtent) {
      set_view(base, writer_.extent(node.as<attrs::Extent>()));
    } else if (node.op == Op::kConstant) {
      set_view(base, writer_.constant(node.payload->constant));
    } else {
      MIND_CHECK(node.op == Op::kIota);
      lower_iota(occupy(base, writer_.temporary(*node.type).buffer));
    }
  }
  for (size_t i = chain.size(); i-- > 0;) set_view(chain[i], derived_view(chain[i]));
  return *slots_[id].view;
}

View Lowering::derived_view(NodeId id) {
  const View& source = *slots_[graph_[id].operands[0]].view;
  if (const auto view = derive_view(graph_[id], source)) return *view;
  return occupy(id, dense_copy(source).buffer);
}

View Lowering::dense_copy(const View& source) {
  const View copy = writer_.temporary(source.type());
  writer_.copy(source, copy);
  return copy;
}

const View& Lowering::dense_view_of(NodeId id) {
  const View& view = view_of(id);
  return view.layout.is_dense() ? view : occupy(id, dense_copy(view).buffer);
}

bool Lowering::is_whole(const View& view) const {
  return view.offset == 0 && view.layout.is_dense() &&
         view.count() * size_of(view.dtype) == writer_.bytes_of(view.buffer);
}

bool Lowering::can_overwrite(const View& view, NodeId position) {
  const PlanWriter::Tenancy& tenancy = writer_.tenancy(view.buffer);
  return tenancy.region == this && tenancy.last_read <= position && is_whole(view);
}

const View& Lowering::occupy(NodeId id, BufferId buffer) {
  writer_.note_write(buffer);
  PlanWriter::Tenancy& tenancy = writer_.tenancy(buffer);
  tenancy.region = this;
  tenancy.last_read = std::max({tenancy.last_read, fusion_[id].last_read, id});
  return set_view(id, View::dense(buffer, *graph_[id].type));
}

BufferId Lowering::wanted_if_free(NodeId id, NodeId position) {
  const BufferId wanted = slots_[id].wanted;
  return wanted != kNoBuffer && writer_.tenancy(wanted).last_read < position ? wanted : kNoBuffer;
}

BufferId Lowering::buffer_for(NodeId id, NodeId position) {
  const BufferId wanted = wanted_if_free(id, position);
  return wanted != kNoBuffer ? wanted : writer_.temporary(*graph_[id].type).buffer;
}

// The operand's buffer, if the reader is its last and sees it through no other operand.
BufferId Lowering::take_over(NodeId reader, size_t operand_index) {
  const auto operands = graph_[reader].operands;
  const View& view = view_of(operands[operand_index]);
  if (!can_overwrite(view, reader)) return kNoBuffer;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (i != operand_index && view_of(operands[i]).buffer == view.buffer) return kNoBuffer;
  }
  return view.buffer;
}

// The copies happen as if at once: one destination may hold what another needs.
void Lowering::deliver(List<View> destinations) {
  std::vector<std::pair<View, const View*>> moves;
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (destinations[i].count() == 0) continue;
    const NodeId output = graph_.outputs()[i];
    writer_.site = graph_[output].site;
    writer_.come_from(graph_[output]);
    const View& view = view_of(output);
    if (view.buffer == destinations[i].buffer && is_whole(view)) continue;
    const PlanWriter::Tenancy tenancy = writer_.tenancy(view.buffer);
    const bool at_risk = tenancy.region == this && tenancy.reserved;
    moves.emplace_back(at_risk ? dense_copy(view) : view, &destinations[i]);
  }
  for (const auto& [source, destination] : moves) writer_.copy(source, *destination);
}

Plan make_plan(const Graph& graph, const PlanOptions& options) {
  MIND_CHECK(!graph.has_measures());
  PlanWriter writer(options, graph.size() / 2 + 1);
  const auto views_for = [&](const std::vector<NodeId>& ids, Buffer::Kind kind) {
    std::vector<View> views;
    views.reserve(ids.size());
    for (const NodeId id : ids) {
      const TensorType& type = *graph[id].type;
      writer.site = graph[id].site;
      views.push_back(View::dense(writer.add_buffer(kind, views.size(), type.byte_count()), type));
    }
    return views;
  };
  std::vector<View> inputs = views_for(graph.params(), Buffer::Kind::kInput);
  const std::vector<View> outputs = views_for(graph.outputs(), Buffer::Kind::kOutput);
  for (const auto [input, output] : options.in_place) {
    MIND_CHECK(inputs[input].type() == outputs[output].type());
    inputs[input] = outputs[output];
  }
  Lowering(writer, graph).run(inputs, outputs);
  return std::move(writer).finish();
}

}  // namespace mind::plan

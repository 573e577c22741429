#include <algorithm>
#include <utility>

#include "ir/evaluate.h"
#include "plan/lowering.h"

namespace mind::plan {
namespace {

constexpr size_t kNoParam = ~size_t{0};

// The parameter of `graph` that a node would update in place if it could, or kNoParam.
size_t updated_param(const Graph& graph, NodeId id);

size_t updated_capture(const Node& branch, size_t result) {
  for (const GraphPtr& region : branch.payload->regions) {
    const size_t param = updated_param(*region, region->outputs()[result]);
    if (param != kNoParam) return param;
  }
  return kNoParam;
}

size_t updated_param(const Graph& graph, NodeId id) {
  while (graph[id].op != Op::kParam) {
    const Node& node = graph[id];
    if (node.op == Op::kScatter || node.op == Op::kSetSlice || keeps_order(node.op)) {
      id = node.operands[0];
    } else if (node.op != Op::kResult) {
      return kNoParam;
    } else if (const Node& source = graph[node.operands[0]]; source.op == Op::kLoop) {
      id = source.operands[kFirstCarriedOperand + node.as<attrs::Result>().index];
    } else {
      const size_t capture = updated_capture(source, node.as<attrs::Result>().index);
      if (capture == kNoParam) return kNoParam;
      id = source.operands[1 + capture];
    }
  }
  const std::vector<NodeId>& params = graph.params();
  return std::lower_bound(params.begin(), params.end(), id) - params.begin();
}

// Flags the nodes that some kernel in the graph or its regions would have to copy if strided.
std::vector<bool> find_dense_reads(const Graph& graph) {
  std::vector<bool> dense(graph.size());
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    if (node.op == Op::kGather || node.op == Op::kConv || node.op == Op::kConvFilterGrad ||
        (keeps_order(node.op) && dense[id])) {
      for (const NodeId operand : node.operands) dense[operand] = true;
    }
    if (!has_regions(node.op)) continue;
    for (const GraphPtr& region : node.payload->regions) {
      const std::vector<bool> inner = find_dense_reads(*region);
      // Parameters and operands line up at their ends.
      const size_t skipped = node.operands.size() - region->params().size();
      for (size_t i = 0; i < region->params().size(); ++i) {
        if (inner[region->params()[i]]) dense[node.operands[skipped + i]] = true;
      }
    }
  }
  return dense;
}

}  // namespace

// By index. A result that nothing reads has no node.
std::vector<NodeId> Lowering::result_nodes(NodeId id, size_t count) const {
  std::vector<NodeId> results(count, kNoNode);
  for (NodeId next = slots_[id].next_result; next != kNoNode; next = slots_[next].next_result) {
    NodeId& slot = results[graph_[next].as<attrs::Result>().index];
    MIND_CHECK(slot == kNoNode);
    slot = next;
  }
  return results;
}

View Lowering::result_home(NodeId result, const TensorType& type, NodeId position,
                           BufferId donated) {
  if (result == kNoNode) return writer_.temporary(type);
  return occupy(result, donated != kNoBuffer ? donated : buffer_for(result, position));
}

void Lowering::run_region(const Graph& region, List<View> params, List<View> destinations) {
  std::vector<PlanWriter::Tenancy> outer;
  outer.reserve(destinations.size());
  for (const View& view : destinations) outer.push_back(writer_.tenancy(view.buffer));
  const SiteId site = writer_.site;
  const NodeRange nodes = writer_.nodes;
  Lowering(writer_, region).run(params, destinations);
  writer_.site = site;
  writer_.nodes = nodes;
  for (size_t i = 0; i < outer.size(); ++i) writer_.tenancy(destinations[i].buffer) = outer[i];
}

void Lowering::lower_branch(NodeId id) {
  const Node& node = graph_[id];
  const Argument condition = view_of(node.operands[0]).argument();
  std::vector<View> captures;
  for (const NodeId operand : node.operands.subspan(1)) captures.push_back(view_of(operand));

  const Graph& taken = node.region(0);
  const std::vector<NodeId> results = result_nodes(id, taken.outputs().size());
  std::vector<View> homes;
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t capture = updated_capture(node, i);
    const BufferId donated = capture == kNoParam ? kNoBuffer : take_over(id, 1 + capture);
    homes.push_back(result_home(results[i], *taken[taken.outputs()[i]].type, id, donated));
  }

  const uint32_t test = writer_.emit(JumpUnless{}, {condition});
  run_region(taken, captures, homes);
  const uint32_t leave = writer_.emit(Jump{}, {});
  writer_.jump_here<JumpUnless>(test);
  run_region(node.region(1), captures, homes);
  writer_.jump_here<Jump>(leave);
}

void Lowering::lower_loop(NodeId id) {
  const Node& node = graph_[id];
  const Graph& body = node.region();
  const auto carried_count = static_cast<size_t>(node.as<attrs::Loop>().carried_count);
  const std::vector<NodeId> results = result_nodes(id, carried_count);

  const View trips = view_of(node.operands[0]);
  const View index = writer_.temporary(trips.type());
  writer_.copy(writer_.literal({DType::kI64, 0}), index);
  // A loop with no early exit tests its first flag each time, and stores none.
  const bool always_goes_on = uniform_value(body, body.outputs()[0]) == Scalar{DType::kBool, 1};
  const View go =
      always_goes_on ? view_of(node.operands[1]) : dense_copy(view_of(node.operands[1]));
  std::vector<View> params{index};
  std::vector<View> homes{always_goes_on ? writer_.temporary({DType::kBool, {0}}) : go};
  for (size_t i = 0; i < carried_count; ++i) {
    const View& first = view_of(node.operands[kFirstCarriedOperand + i]);
    const BufferId donated = take_over(id, kFirstCarriedOperand + i);
    const View home = result_home(results[i], first.type(), id, donated);
    if (home.buffer != donated) writer_.copy(first, home);
    params.push_back(home);
    homes.push_back(home);
  }
  // A strided capture is made dense once here, and not in every iteration.
  const std::vector<bool> read_densely = find_dense_reads(body);
  for (const NodeId capture : node.operands.subspan(kFirstCarriedOperand + carried_count)) {
    const bool dense = read_densely[body.params()[params.size()]];
    params.push_back(dense ? dense_view_of(capture) : view_of(capture));
  }

  const uint32_t test =
      writer_.emit(LoopTest{}, {index.argument(), trips.argument(), go.argument()});
  run_region(body, params, homes);
  writer_.emit(LoopNext{test}, {index.argument()});
  writer_.jump_here<LoopTest>(test);
  writer_.close_loop(test);
}

void Lowering::lower_effect(const Node& node) {
  std::vector<Argument> arguments;
  for (const NodeId operand : node.operands) arguments.push_back(dense_view_of(operand).argument());
  if (node.op == Op::kAssert) {
    writer_.emit(Assert{node.payload->texts[0]}, arguments);
    return;
  }
  Print print{{}, node.payload->texts};
  for (const NodeId operand : node.operands.subspan(1))
    print.types.push_back(*graph_[operand].type);
  writer_.emit(std::move(print), arguments);
}

}  // namespace mind::plan

// Branches, loops and effects on a batch.
#include "ops/ops.h"
#include "transforms/batching.h"
#include "transforms/custom_gradient.h"
#include "transforms/dependence.h"

namespace mind::transforms {
namespace {

using namespace ops;

Flags batched_among(const BatchedValues& list) {
  Flags flags;
  for (const MaybeBatched& rows : list) flags.push_back(rows.batched);
  return flags;
}

// The values, each with a batch axis exactly where its flag is set.
Values as_flagged(const Batch& batch, const BatchedValues& list, const Flags& batched) {
  Values values;
  for (size_t i = 0; i < list.size(); ++i) {
    MIND_CHECK(batched[i] || !list[i].batched);
    values.push_back(batched[i] ? batch.stacked(list[i]) : list[i].value);
  }
  return values;
}

BatchedValues with_flags(List<Value> values, const Flags& batched, size_t first_flag = 0) {
  BatchedValues list;
  for (size_t i = 0; i < values.size(); ++i) list.push_back({values[i], batched[first_flag + i]});
  return list;
}

Value among_live(const Batch& batch, Value flags) {
  return batch.live ? flags & batch.live : flags;
}

// Cheap, and harmless to run even if no row takes it.
bool is_only_elementwise(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Op op = graph[id].op;
    if (role_of(op) != Role::kLeaf && op != Op::kElementwise && !is_view(op)) return false;
  }
  return true;
}

// One side of a branch, for the rows that take it.
Values run_side(const Batch& batch, Value takers, const Graph& side,
                const BatchedValues& arguments) {
  const Batch inner{batch.builder, batch.size, among_live(batch, takers)};
  const auto run = [&] {
    return as_flagged(inner, inner.run(side, arguments), Flags(side.outputs().size(), true));
  };
  if (is_only_elementwise(side)) return run();
  return cond(any(inner.live), run, [&] {
    Values unused;
    for (const NodeId id : side.outputs()) {
      unused.push_back(
          zeros(batch.builder, side[id].shape().inserted(0, batch.size), side[id].dtype()));
    }
    return unused;
  });
}

// The rows stop at different times: the loop goes on while any is running, and those that have
// stopped keep their values.
BatchedValues diverging_loop(const Batch& batch, const Node& node, const BatchedValues& operands) {
  const Graph& body = node.region();
  const size_t count = body.outputs().size() - kFirstCarriedInRegion;
  const MaybeBatched& trips = operands[0];
  // The flags of the running rows are carried first.
  Values carried{among_live(batch, batch.stacked(operands[1]) & gt(trips.value, 0))};
  for (size_t i = 0; i < count; ++i)
    carried.push_back(batch.stacked(operands[kFirstCarriedOperand + i]));
  std::vector<TensorType> params = types_of(carried);
  params.insert(params.begin(), {DType::kI64, {}});

  const Region trip = batch.builder.trace(params, [&](List<Value> given) {
    const Value running = given[1];
    const List<Value> old = given.subspan(2);
    BatchedValues arguments(operands.begin() + 1, operands.end());
    arguments[0] = {given[0]};
    for (size_t i = 0; i < count; ++i) arguments[kFirstCarriedInRegion + i] = {old[i], true};
    const BatchedValues outputs = Batch{batch.builder, batch.size, running}.run(body, arguments);
    const Value still_running = running & outputs[0].value & lt(given[0] + 1, trips.value);
    Values next{any(still_running), still_running};
    for (size_t i = 0; i < count; ++i) {
      next.push_back(
          choose_rows(running, batch.stacked(outputs[kFirstCarriedInRegion + i]), old[i]));
    }
    return next;
  });
  const Value most_trips =
      trips.batched ? prim::reduce(ReduceKind::kMax, trips.value, 0, 1) : trips.value;
  const Values results =
      prim::loop(most_trips, any(carried[0]), carried, trip, node.as<attrs::Loop>().trip_bound);
  return with_flags(std::span(results).subspan(1), Flags(count, true));
}

// Each row has a gradient of its own, so all that gets one is given a batch axis.
BatchedValues with_batched_gradient(const Batch& batch, const Node& node, BatchedValues arguments) {
  const Graph& rule = node.region(kGradientRegion);
  const size_t count = node.region().outputs().size();
  Flags batched = batched_among(arguments);
  const bool has_rows = std::ranges::count(batched, true) > 0;
  std::fill_n(batched.begin(), rule.outputs().size(), has_rows);
  // The rule must know which rows are live, so that the others fail none of its checks.
  if (batch.live) {
    arguments.push_back({batch.live, true});
    batched.push_back(true);
  }
  const Flags all_rows(rule.outputs().size(), has_rows);
  const auto on_rows = [&](List<Value> given) {
    const size_t own = node.operands.size() - 1;
    const Batch inner{batch.builder, batch.size, batch.live ? given[own] : Value()};
    BatchedValues params = with_flags(given.first(own), batched);
    for (const Value cotangent : given.subspan(batched.size()))
      params.push_back({cotangent, has_rows});
    if (has_rows) return as_flagged(inner, inner.run(rule, params), all_rows);
    return batch.builder.inline_graph(rule, as_flagged(inner, params, Flags(params.size())));
  };
  return with_flags(pass_with_gradient(as_flagged(batch, arguments, batched), count, on_rows),
                    all_rows);
}

}  // namespace

BatchedValues batch_branch(const Batch& batch, const Node& node, const BatchedValues& operands) {
  const auto [condition, diverges] = operands[0];
  const BatchedValues arguments(operands.begin() + 1, operands.end());
  if (has_custom_gradient(node)) return with_batched_gradient(batch, node, arguments);
  if (diverges) {
    const Values taken = run_side(batch, condition, node.region(0), arguments);
    const Values otherwise = run_side(batch, ~condition, node.region(1), arguments);
    BatchedValues results;
    for (size_t i = 0; i < taken.size(); ++i) {
      results.push_back({choose_rows(condition, taken[i], otherwise[i]), true});
    }
    return results;
  }
  Flags batched = outputs_after(node.region(0), batched_among(arguments), Paths::kAll);
  const Flags also = outputs_after(node.region(1), batched_among(arguments), Paths::kAll);
  for (size_t i = 0; i < batched.size(); ++i) batched[i] = batched[i] || also[i];
  const auto side = [&](size_t which) {
    return as_flagged(batch, batch.run(node.region(which), arguments), batched);
  };
  return with_flags(cond(
                        condition, [&] { return side(0); }, [&] { return side(1); }),
                    batched);
}

BatchedValues batch_loop(const Batch& batch, const Node& node, const BatchedValues& operands) {
  const Graph& body = node.region();
  const size_t own_params = body.outputs().size();
  BatchedValues arguments(operands.begin() + 1, operands.end());
  bool go_is_batched = false;
  const Flags batched = spread_forward(body, batched_among(arguments), Paths::kAll, &go_is_batched);
  if (go_is_batched || operands[0].batched || operands[1].batched) {
    return diverging_loop(batch, node, operands);
  }
  // The index takes the place of `go`.
  arguments[0] = operands[0];
  Values first = as_flagged(batch, arguments, batched);
  first.resize(own_params);
  const Region trip = batch.builder.trace(types_of(first), [&](List<Value> given) {
    for (size_t i = 0; i < own_params; ++i) arguments[i] = {given[i], batched[i]};
    return as_flagged(batch, batch.run(body, arguments), batched);
  });
  const List<Value> carried = std::span<const Value>(first).subspan(kFirstCarriedInRegion);
  return with_flags(prim::loop(operands[0].value, operands[1].value, carried, trip,
                               node.as<attrs::Loop>().trip_bound),
                    batched, kFirstCarriedInRegion);
}

void batch_effect(const Batch& batch, const Node& node, const BatchedValues& operands) {
  Builder& builder = batch.builder;
  if (node.op == Op::kAssert) {
    const Value holds = operands[0].value;
    builder.emit_like(node, {all(batch.live ? holds | ~batch.live : holds)});
    return;
  }
  repeat(full(builder, {}, batch.size, DType::kI64), {}, [&](Value row, List<Value>) {
    Values values;
    for (const auto& [value, batched] : operands) {
      values.push_back(batched ? prim::gather(value, row, 0) : value);
    }
    if (batch.live) values[0] = values[0] & prim::gather(batch.live, row, 0);
    builder.emit_like(node, values);
    return Values{};
  });
}

}  // namespace mind::transforms

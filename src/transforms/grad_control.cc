// Gradients through branches and loops. Both compute their regions again, without the effects.
#include <algorithm>
#include <bit>

#include "ir/site_scopes.h"
#include "ops/control.h"
#include "ops/make.h"
#include "transforms/backward.h"
#include "transforms/custom_gradient.h"
#include "transforms/dependence.h"

namespace mind::transforms {
namespace {

// Above these sizes a loop keeps checkpoints, not every state. One that can stop early may have a
// bound far above its real trips, so it gets less.
constexpr int64_t kMaxHistoryBytes = int64_t{1} << 30;
constexpr int64_t kMaxEarlyExitHistoryBytes = int64_t{1} << 24;
// Enough for 2^48 trips.
constexpr int64_t kMaxCheckpoints = 48;

// Positions among a region's parameters.
using Positions = std::vector<size_t>;

// A copy that a profile counts with the backward pass.
GraphPtr recomputed(const Graph& region) {
  const auto copy = std::make_shared<Graph>(region.sites());
  for (NodeId id = 0; id < region.size(); ++id) {
    Node node = region[id];
    if (node.op == Op::kParam) {
      copy->append_param(*node.type, node.site);
      continue;
    }
    if (!node.operands.empty()) node.site = in_backward_pass(*region.sites(), node.site);
    copy->append(node, node.operands);
  }
  copy->set_outputs(region.outputs());
  return copy;
}

// What the node passes to its regions. A loop's index has a stand-in.
Values region_arguments(Value source) {
  Values arguments;
  for (size_t i = 1; i < source.node().operands.size(); ++i) arguments.push_back(source.operand(i));
  return arguments;
}

Flags wanted_among(const Backward& backward, const Values& arguments) {
  Flags wanted;
  for (const Value argument : arguments) wanted.push_back(backward.wants(argument));
  return wanted;
}

Positions in_gradient_order(const Node& node, const Flags& active, const Flags& useful) {
  Positions positions;
  for (const size_t operand : region_operand_order(node)) {
    if (active[operand - 1] && useful[operand - 1]) positions.push_back(operand - 1);
  }
  return positions;
}

Value or_zeros(const Cotangent& cotangent, Value model) {
  return cotangent.value ? cotangent.value : ops::zeros_like(model);
}

// Stages the region and its gradient. `sums` has the cotangent so far of each `wanted` argument,
// and gets the region's share added. None of them is left null.
void pull_through(const Graph& region, Values arguments, const Positions& wanted,
                  const Cotangents& of_outputs, Cotangents& sums) {
  Values wrt;
  for (const size_t at : wanted) wrt.push_back(arguments[at] = prim::identity(arguments[at]));
  const Values outputs = wrt[0].builder().inline_graph(*recomputed(region), arguments, false);
  Backward backward(outputs, wrt);
  for (size_t i = 0; i < wrt.size(); ++i) backward.add(wrt[i], sums[i]);
  for (size_t i = 0; i < outputs.size(); ++i) backward.add(outputs[i], of_outputs[i]);
  backward.run();
  for (size_t i = 0; i < wrt.size(); ++i) {
    const Cotangent total = backward.total(wrt[i]);
    sums[i] = {or_zeros(total, wrt[i]), total.masked};
  }
}

Values joined(Values first, List<Value> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values values_at(const Values& values, const Positions& positions) {
  Values picked;
  for (const size_t at : positions) picked.push_back(values[at]);
  return picked;
}

bool is_always_true(const Node& flag) {
  return flag.op == Op::kLiteral && flag.literal().bits != 0;
}

// Runs a loop again, keeping what lets its trips be visited last to first.
class History {
 public:
  // `needed` flags the carried values that the visits read.
  History(Value loop, const Flags& needed)
      : builder_(loop.builder()),
        body_(loop.node().region()),
        arguments_(region_arguments(loop)),
        trips_(loop.operand(0)),
        bound_(loop.node().as<attrs::Loop>().trip_bound) {
    const bool runs_all_trips =
        is_always_true(loop.operand(1).node()) && is_always_true(body_[body_.outputs()[0]]);
    saved_ = carried_among(needed);
    if (runs_all_trips && saved_.empty()) return;

    Flags only_go(body_.outputs().size());
    only_go[0] = true;
    Flags roots = params_behind(body_, only_go, Paths::kAll);
    for (const size_t at : saved_) roots[at] = true;
    replayed_ = carried_among(spread_backward(body_, roots, Paths::kAll));

    Dim rows = max_of(bound_, 1);
    const int64_t limit = runs_all_trips ? kMaxHistoryBytes : kMaxEarlyExitHistoryBytes;
    const Dim state_bytes = bytes_of(saved_);

    // Checkpoints change no bit, so an open size needs no guard.
    const auto is_too_large = [&] {
      if (std::min(knowledge_of(rows), knowledge_of(state_bytes)) != Knowledge::kGiven)
        return !runs_all_trips;
      return state_bytes > floor_quotient(limit, rows);
    };
    if (!saved_.empty() && (bound_ < 0 || is_too_large())) {
      const int64_t slots =
          bound_ < 0 || !rows.is_fixed() ? kMaxCheckpoints : std::bit_width<uint64_t>(rows);
      const auto guessed = [](Dim size) { return static_cast<double>(hint_of(size)); };
      has_checkpoints_ =
          bound_ < 0 || guessed(rows) * guessed(state_bytes) >
                            static_cast<double>(slots) * guessed(bytes_of(replayed_));
      if (has_checkpoints_) {
        saved_ = replayed_;
        rows = slots;
      }
    }
    const Value counted = record(loop.operand(1), rows);
    if (!runs_all_trips) trips_ = counted;
  }

  // carried = visit(the body's arguments on that trip, carried) for each trip, last to first.
  Values walk_back(const Values& carried,
                   FunctionRef<Values(const Values&, List<Value>)> visit) const {
    const Value last = trips_ - 1;
    const auto body = [&](Value turn, List<Value> old) {
      const Value trip = last - turn;
      if (!has_checkpoints_) return visit(arguments_on(trip, saved_, load(buffers_, trip)), old);
      const Values found = replay_to(trip, old.subspan(carried.size()));
      const std::span<const Value> state(found.data(), saved_.size());
      return joined(visit(arguments_on(trip, saved_, state), old.first(carried.size())),
                    std::span(found).subspan(saved_.size()));
    };
    Values results =
        ops::repeat(trips_, has_checkpoints_ ? joined(carried, buffers_) : carried, body, bound_);
    results.resize(carried.size());
    return results;
  }

 private:
  Positions carried_among(const Flags& params) const {
    Positions positions;
    for (size_t at = kFirstCarriedInRegion; at < body_.outputs().size(); ++at) {
      if (params[at]) positions.push_back(at);
    }
    return positions;
  }

  Dim bytes_of(const Positions& positions) const {
    Dim bytes;
    for (const size_t at : positions)
      bytes = min_of(bytes + arguments_[at].type().byte_count(), 8 * kMaxElements);
    return bytes;
  }

  // The carried values that are not given keep their first values, which feed only dead code.
  Values arguments_on(Value trip, const Positions& given, List<Value> state) const {
    Values arguments = arguments_;
    arguments[0] = trip;
    for (size_t i = 0; i < given.size(); ++i) arguments[given[i]] = state[i];
    return arguments;
  }

  // The state before trip j is kept at popcount(j). That leaves in place the states whose numbers
  // are prefixes of j in binary, so that a walk back replays only O(n log n) trips.
  Value row_of(Value trip) const {
    return has_checkpoints_ ? prim::elementwise(ScalarOp::kPopCount, {trip}) : trip;
  }

  Values load(List<Value> buffers, Value trip) const {
    const Value row = row_of(trip);
    Values state;
    for (const Value buffer : buffers) state.push_back(prim::gather(buffer, row, 0));
    return state;
  }

  Values store(List<Value> buffers, Value trip, const Values& state) const {
    const Value row = row_of(trip);
    Values stored;
    for (size_t i = 0; i < state.size(); ++i) {
      stored.push_back(prim::scatter(buffers[i], row, state[i], 0, 0, false));
    }
    return stored;
  }

  // Fills the buffers, and counts the trips that really run.
  Value record(Value go, Dim rows) {
    Values carried = values_at(arguments_, replayed_);
    for (const Value first : values_at(arguments_, saved_)) {
      carried.push_back(ops::zeros(builder_, first.shape().inserted(0, rows), first.dtype()));
    }
    carried.push_back(ops::zeros_like(trips_));
    const Region body =
        builder_.trace(types_of(joined({trips_}, carried)), [&](List<Value> params) {
          const Value trip = params[0];
          const Values arguments = arguments_on(trip, replayed_, params.subspan(1));
          const Values stored =
              store(params.subspan(1 + replayed_.size()), trip, values_at(arguments, saved_));
          const Values next = builder_.inline_graph(body_, arguments, false);
          return joined(joined(joined({next[0]}, values_at(next, replayed_)), stored), {trip + 1});
        });
    const Values results = prim::loop(trips_, go, carried, body, bound_);
    buffers_.assign(results.begin() + std::ssize(replayed_), results.end() - 1);
    return results.back();
  }

  // The state before the trip, and then the buffers with the checkpoints made on the way.
  Values replay_to(Value trip, List<Value> buffers) const {
    const Value from = trip & (trip + 1);
    const auto body = [&](Value offset, List<Value> old) {
      const Value now = from + offset;
      const Values outputs = builder_.inline_graph(body_, arguments_on(now, saved_, old), false);
      const Values state = values_at(outputs, saved_);
      return joined(state, store(old.subspan(saved_.size()), now + 1, state));
    };
    return ops::repeat(trip - from, joined(load(buffers, from), buffers), body, bound_);
  }

  Builder& builder_;
  const Graph& body_;
  Values arguments_;
  Value trips_;
  Dim bound_;
  Positions saved_;     // The carried values that have a buffer.
  Positions replayed_;  // Those, and all that they and the decision to go on depend on.
  Values buffers_;
  bool has_checkpoints_ = false;
};

// One trip of the backward loop. It maps the body's index and carried values, and then `sums`, to
// the new sums: a cotangent for each wanted carried value, and a running total for each capture.
Region backward_trip(Value loop, const Positions& wanted, Cotangents& sums) {
  const Graph& body = loop.node().region();
  const size_t own_params = body.outputs().size();
  Values arguments = region_arguments(loop);
  std::vector<TensorType> params = types_of(std::span<const Value>(arguments).first(own_params));
  params[0] = loop.operand(0).type();
  for (const size_t at : wanted) params.push_back(arguments[at].type());

  bool settled = true;
  const auto stage = [&](List<Value> given) {
    std::copy_n(given.begin(), own_params, arguments.begin());
    Cotangents of_outputs(own_params);
    Cotangents totals(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      Cotangent& place = wanted[i] < own_params ? of_outputs[wanted[i]] : totals[i];
      place = {given[own_params + i], sums[i].masked};
    }
    pull_through(body, arguments, wanted, of_outputs, totals);
    Values next;
    for (size_t i = 0; i < wanted.size(); ++i) {
      next.push_back(totals[i].value);
      settled &= sums[i].masked || !totals[i].masked || wanted[i] >= own_params;
      sums[i].masked |= totals[i].masked;
    }
    return next;
  };
  Region trip = loop.builder().trace(params, stage);
  if (settled) return trip;
  // What one trip masks, the trip before it receives.
  for (Cotangent& sum : sums) sum.masked = true;
  return loop.builder().trace(params, stage);
}

void custom_rule(Backward& backward, Value node, const Cotangents& results) {
  Values arguments = region_arguments(node);
  bool masked = false;
  for (size_t i = 0; i < results.size(); ++i) {
    arguments.push_back(or_zeros(results[i], arguments[i]));
    masked |= results[i].masked;
  }
  const Values terms = node.builder().inline_graph(node.node().region(kGradientRegion), arguments);
  for (size_t i = 0; i < terms.size(); ++i) backward.add(arguments[i], {terms[i], masked});
}

}  // namespace

void branch_rule(Backward& backward, Value branch, const Cotangents& results) {
  const Node node = branch.node();
  if (has_custom_gradient(node)) return custom_rule(backward, branch, results);
  const Values arguments = region_arguments(branch);
  Flags given;
  for (const Cotangent& result : results) given.push_back(static_cast<bool>(result.value));
  Flags useful = params_behind(node.region(0), given, Paths::kDifferentiable);
  const Flags also_useful = params_behind(node.region(1), given, Paths::kDifferentiable);
  for (size_t i = 0; i < useful.size(); ++i) useful[i] = useful[i] || also_useful[i];
  const Positions wanted = in_gradient_order(node, wanted_among(backward, arguments), useful);
  if (wanted.empty()) return;

  Cotangents sums;
  for (const size_t at : wanted) sums.push_back(backward.take(arguments[at]));
  const auto side = [&](size_t which) {
    Cotangents totals = sums;
    pull_through(node.region(which), arguments, wanted, results, totals);
    Values values;
    for (size_t i = 0; i < totals.size(); ++i) {
      values.push_back(totals[i].value);
      sums[i].masked |= totals[i].masked;
    }
    return values;
  };
  const Values totals = ops::cond(
      branch.operand(0), [&] { return side(0); }, [&] { return side(1); });
  for (size_t i = 0; i < wanted.size(); ++i) {
    backward.add(arguments[wanted[i]], {totals[i], sums[i].masked});
  }
}

void loop_rule(Backward& backward, Value loop, const Cotangents& results) {
  const Node node = loop.node();
  const Graph& body = node.region();
  const size_t own_params = body.outputs().size();
  const Values arguments = region_arguments(loop);
  Flags given(arguments.size());
  for (size_t i = 0; i < results.size(); ++i) {
    given[kFirstCarriedInRegion + i] = static_cast<bool>(results[i].value);
  }
  Positions wanted = in_gradient_order(
      node, spread_forward(body, wanted_among(backward, arguments), Paths::kDifferentiable),
      spread_backward(body, given, Paths::kDifferentiable));
  if (wanted.empty()) return;

  Cotangents sums;
  Values first_sums;
  for (const size_t at : wanted) {
    sums.push_back(at < own_params ? results[at - kFirstCarriedInRegion]
                                   : backward.take(arguments[at]));
    first_sums.push_back(or_zeros(sums.back(), arguments[at]));
  }
  const Region trip = backward_trip(loop, wanted, sums);
  const History history(loop, params_behind(*trip.graph, Flags(wanted.size(), true), Paths::kAll));
  const Values totals = history.walk_back(first_sums, [&](const Values& state, List<Value> old) {
    const Values own(state.begin(), state.begin() + static_cast<ptrdiff_t>(own_params));
    return loop.builder().inline_graph(*trip.graph, joined(joined(own, old), trip.captures));
  });
  for (size_t i = 0; i < wanted.size(); ++i) {
    backward.add(arguments[wanted[i]], {totals[i], sums[i].masked});
  }
}

}  // namespace mind::transforms

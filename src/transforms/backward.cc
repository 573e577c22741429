#include "transforms/backward.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/rules.h"
#include "ir/site_scopes.h"
#include "ops/control.h"
#include "ops/reduce.h"
#include "transforms/dependence.h"

namespace mind::transforms {
namespace {

bool is_zero(Value x) { return x.node().op == Op::kLiteral && x.node().literal().bits == 0; }

// The one axis along which x is a tensor with zeros around it, as a slice's gradient is, or -1.
int padded_axis(Value x) {
  if (x.node().op != Op::kPad || !is_zero(x.operand(1))) return -1;
  int found = -1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (surely_equal(x.shape()[axis], x.operand(0).shape()[axis])) continue;
    if (found >= 0 || !surely_equal(x.node().as<attrs::Pad>().between[axis], 0)) return -1;
    found = axis;
  }
  return found;
}

// The gradients of neighbouring slices, such as a query, a key and a value, lie side by side. So
// their sum is a concatenation, plus the +0 that each would have met. Null for any other terms.
Value sum_of_neighbours(Value a, Value b) {
  const int axis = padded_axis(a);
  if (axis < 0 || axis != padded_axis(b)) return {};
  const auto follows = [&](Value first, Value second) {
    return surely_equal(first.node().as<attrs::Pad>().before[axis] + first.operand(0).shape()[axis],
                        second.node().as<attrs::Pad>().before[axis]);
  };
  if (!follows(a, b)) std::swap(a, b);
  if (!follows(a, b)) return {};
  Values parts;
  for (const Value x : {a.operand(0), b.operand(0)}) {
    const Node inner =
        x.node().is(ScalarOp::kAdd) && is_zero(x.operand(1)) ? x.operand(0).node() : x.node();
    if (inner.op != Op::kConcat || inner.as<attrs::Concat>().axis != axis) {
      parts.push_back(x);
      continue;
    }
    for (const NodeId part : inner.operands) parts.emplace_back(x.builder(), part);
  }
  const Value joined = prim::concat(parts, axis) + 0;
  const attrs::Pad first = a.node().as<attrs::Pad>();
  const Shape after = b.node().as<attrs::Pad>().after;
  return surely_equal(joined.shape(), a.shape())
             ? joined
             : prim::pad(joined, a.operand(1), first.before, after, first.between);
}

void accumulate(Cotangent& sum, const Cotangent& term) {
  const Value joined = sum.value ? sum_of_neighbours(sum.value, term.value) : term.value;
  sum = {joined ? joined : sum.value + term.value, sum.masked || term.masked};
}

bool is_all_ones(Value x) {
  while (is_view(x.node().op)) x = x.operand(0);
  return x.node().op == Op::kLiteral && x.node().literal().as<double>() == 1;
}

}  // namespace

Value chain(Value g, Value factor) {
  if (!is_all_ones(g)) return prim::elementwise(ScalarOp::kChainMul, {g, factor});
  return prim::broadcast(factor, broadcast_shapes("chain", g.shape(), factor.shape()));
}

// Zeros that a `where` put in g must silence infinities and NaNs in the other operand, which a
// kernel's multiply-add does not do.
void Adjoint::give_product(size_t index, FunctionRef<Value(Value, Value)> product) const {
  using namespace ops;
  if (!wants(index)) return;
  const Value other = operand(1 - index);
  if (!masked) return give(index, product(g, other));
  const auto plain = [&] { return Values{product(g, other)}; };
  const auto silenced = [&] {
    const Value finite = isfinite(other);
    const Value meetings = product(cast(ne(g, 0), g.dtype()), cast(~finite, g.dtype()));
    return Values{where(gt(meetings, 0), product(g, other), product(g, where(finite, other, 0)))};
  };
  give(index, cond(all(isfinite(other)), plain, silenced)[0]);
}

Backward::Backward(List<Value> outputs, List<Value> wrt) : builder_(wrt[0].builder()) {
  NodeId end = 0;
  for (const Value x : wrt) {
    first_ = std::min(first_, x.id());
    end = std::max(end, x.id() + 1);
  }
  std::vector<NodeId> roots;
  for (const Value output : outputs) {
    roots.push_back(output.id());
    end = std::max(end, output.id() + 1);
  }
  const Graph& graph = builder_.graph();
  order_ = gradient_order(graph, roots, first_);
  roles_.resize(end - first_);
  sums_.resize(end - first_);
  for (const Value x : wrt) roles_[x.id() - first_] = Role::kWrt;

  // Only the nodes with an active operand have a rule to apply.
  size_t kept = 0;
  for (const NodeId id : order_) {
    const auto operands = graph[id].operands;
    const bool active = std::any_of(operands.begin(), operands.end(),
                                    [&](NodeId operand) { return role(operand) != Role::kIdle; });
    if (!active) continue;
    if (role(id) == Role::kIdle) roles_[id - first_] = Role::kActive;
    order_[kept++] = id;
  }
  order_.resize(kept);
}

void Backward::add(Value x, const Cotangent& term) {
  if (!term.value || !wants(x)) return;
  MIND_CHECK(must_equal(term.value.type(), x.type()));
  accumulate(sums_[x.id() - first_], term);
}

Cotangent Backward::take(Value x) {
  return wants(x) ? std::exchange(sums_[x.id() - first_], {}) : Cotangent{};
}

void Backward::run() {
  std::unordered_map<NodeId, Cotangents> results;
  std::optional<SiteId> forward_site;
  SiteId backward_site = 0;
  for (auto next = order_.rbegin(); next != order_.rend(); ++next) {
    const Value y(builder_, *next);
    const Node node = y.node();
    if (std::exchange(forward_site, node.site) != node.site)
      backward_site = in_backward_pass(builder_.sites(), node.site);
    const SiteScope scope(builder_, backward_site);
    const Cotangent sum = sums_[*next - first_];
    if (has_regions(node.op)) {
      const auto found = results.find(*next);
      if (found == results.end()) continue;
      (node.op == Op::kIf ? branch_rule : loop_rule)(*this, y, found->second);
    } else if (sum.value && node.op == Op::kResult) {
      Cotangents& all = results[node.operands[0]];
      const Node source = y.operand(0).node();
      all.resize(source.region().outputs().size() - (source.op == Op::kLoop ? 1 : 0));
      accumulate(all[node.as<attrs::Result>().index], sum);
    } else if (sum.value) {
      const Adjoint adjoint{*this, y, node, sum.value, sum.masked};
      visit_op(node.op,
               [&]<class Attrs>(std::type_identity<Attrs>) { Rules<Attrs>::gradient(adjoint); });
    }
  }
}

}  // namespace mind::transforms

#include "transforms/jvp.h"

#include <unordered_map>

#include "ops/ops.h"
#include "transforms/custom_gradient.h"
#include "transforms/dependence.h"
#include "transforms/grad.h"
#include "transforms/vmap.h"

namespace mind {
namespace {

using namespace ops;
using transforms::Flags;
using transforms::Paths;

struct Dual {
  Value value;
  Value tangent;  // Null means zeros.

  Value tangent_or_zeros() const { return tangent ? tangent : zeros_like(value); }
};
using Duals = std::vector<Dual>;

Duals push(Builder& builder, const Graph& graph, const Duals& arguments);

Values joined(Values first, List<Value> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values values_of(const Duals& duals) {
  Values values;
  for (const Dual& dual : duals) values.push_back(dual.value);
  return values;
}

Flags moving_among(const Duals& duals) {
  Flags flags;
  for (const Dual& dual : duals) flags.push_back(static_cast<bool>(dual.tangent));
  return flags;
}

// The values, and then the tangents of those that are flagged.
Values packed(const Duals& duals, const Flags& moving) {
  Values all = values_of(duals);
  for (size_t i = 0; i < duals.size(); ++i) {
    if (moving[i]) all.push_back(duals[i].tangent_or_zeros());
  }
  return all;
}

Duals unpacked(List<Value> all, const Flags& moving) {
  Duals duals;
  size_t next = moving.size();
  for (size_t i = 0; i < moving.size(); ++i)
    duals.push_back({all[i], moving[i] ? all[next++] : Value()});
  return duals;
}

// What the node gives: its tensor, or the results of its regions.
Values staged(Builder& builder, const Node& node, List<Value> operands) {
  const Value whole = builder.emit_like(node, operands);
  if (!has_regions(node.op)) return {whole};
  const int64_t count = node.op == Op::kLoop ? node.as<attrs::Loop>().carried_count
                                             : std::ssize(node.region().outputs());
  Values results;
  for (int64_t i = 0; i < count; ++i) results.push_back(prim::emit(attrs::Result{i}, {whole}));
  return results;
}

// Whether the node is linear in all of its floats together, and so is its own derivative.
bool is_linear(const Node& node) {
  constexpr Op kLinear[] = {Op::kPad,        Op::kConcat, Op::kGather,     Op::kScatter,
                            Op::kOverlapAdd, Op::kCumSum, Op::kContiguous, Op::kIdentity,
                            Op::kSetSlice,   Op::kFft};
  return is_view(node.op) || std::ranges::count(kLinear, node.op) > 0 ||
         (node.op == Op::kReduce && node.as<attrs::Reduce>().kind == ReduceKind::kSum);
}

// The sources were staged one after another.
bool depends_on_any(List<Value> values, List<Value> sources) {
  const Graph& graph = sources[0].builder().graph();
  const NodeId first = sources[0].id();
  Flags depends(graph.size() - first);
  for (const Value source : sources) depends[source.id() - first] = true;
  const auto is_marked = [&](NodeId id) { return id >= first && depends[id - first]; };
  for (NodeId id = first; id < graph.size(); ++id) {
    if (std::ranges::any_of(graph[id].operands, is_marked)) depends[id - first] = true;
  }
  return std::ranges::any_of(values, is_marked, &Value::id);
}

// A gradient rule is linear in its cotangent, and the transpose of that map is the derivative. So a
// primitive needs no second rule.
Duals by_transposing(Builder& builder, const Node& node, const Duals& operands) {
  Values arguments, wrt, tangents;
  for (const auto& [value, tangent] : operands) {
    arguments.push_back(tangent ? prim::identity(value) : value);
    if (!tangent) continue;
    wrt.push_back(arguments.back());
    tangents.push_back(tangent);
  }
  const Values results = staged(builder, node, arguments);
  Values cotangents;
  for (const Value y : results) cotangents.push_back(prim::identity(full_like(y, 1)));
  const Values slopes = vjp(vjp(results, cotangents, wrt), tangents, cotangents);
  if (has_custom_gradient(node) && depends_on_any(slopes, cotangents)) {
    throw_error(Code::kNotDifferentiable,
                "forward mode needs a custom gradient that is linear in its cotangent",
                "use grad or vjp");
  }
  return unpacked(joined(results, slopes), Flags(results.size(), true));
}

Duals through_branch(Builder& builder, const Node& node, const Duals& operands) {
  const Duals arguments(operands.begin() + 1, operands.end());
  Flags moving = outputs_after(node.region(0), moving_among(arguments), Paths::kDifferentiable);
  const Flags also = outputs_after(node.region(1), moving_among(arguments), Paths::kDifferentiable);
  for (size_t i = 0; i < moving.size(); ++i) moving[i] = moving[i] || also[i];
  const auto taken = [&] { return packed(push(builder, node.region(0), arguments), moving); };
  const auto otherwise = [&] { return packed(push(builder, node.region(1), arguments), moving); };
  return unpacked(cond(operands[0].value, taken, otherwise), moving);
}

Duals through_loop(Builder& builder, const Node& node, const Duals& operands) {
  const Graph& body = node.region();
  const auto own_params = std::ssize(body.outputs());
  Duals arguments(operands.begin() + 1, operands.end());
  // The index takes the place of `go`.
  arguments[0] = operands[0];
  Flags moving = spread_forward(body, moving_among(arguments), Paths::kDifferentiable);
  moving.resize(own_params);
  const Values first = packed({arguments.begin(), arguments.begin() + own_params}, moving);
  const Region trip = builder.trace(types_of(first), [&](List<Value> given) {
    std::ranges::copy(unpacked(given, moving), arguments.begin());
    return packed(push(builder, body, arguments), moving);
  });
  moving.erase(moving.begin());
  const List<Value> carried = std::span<const Value>(first).subspan(kFirstCarriedInRegion);
  return unpacked(prim::loop(operands[0].value, operands[1].value, carried, trip,
                             node.as<attrs::Loop>().trip_bound),
                  moving);
}

Duals through(Builder& builder, const Node& node, const Duals& operands) {
  const bool moves = std::ranges::any_of(operands, [](const Dual& x) { return bool{x.tangent}; });
  const bool gives_nothing = role_of(node.op) == Role::kEffect;
  if (!moves || gives_nothing || !transforms::passes(node, Paths::kDifferentiable)) {
    const Values results = staged(builder, node, values_of(operands));
    return unpacked(results, Flags(results.size()));
  }
  if (node.op == Op::kLoop) return through_loop(builder, node, operands);
  if (node.op == Op::kIf && !has_custom_gradient(node))
    return through_branch(builder, node, operands);
  if (!is_linear(node)) return by_transposing(builder, node, operands);
  Values tangents;
  for (const Dual& x : operands)
    tangents.push_back(is_float(x.value.dtype()) ? x.tangent_or_zeros() : x.value);
  return {{builder.emit_like(node, values_of(operands)), builder.emit_like(node, tangents)}};
}

Duals push(Builder& builder, const Graph& graph, const Duals& arguments) {
  Duals duals(graph.size());
  for (size_t i = 0; i < arguments.size(); ++i) duals[graph.params()[i]] = arguments[i];
  std::unordered_map<NodeId, Duals> results;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op == Op::kParam) continue;
    if (node.op == Op::kResult) {
      duals[id] = results[node.operands[0]][node.as<attrs::Result>().index];
      continue;
    }
    const SiteScope scope(builder, node.site);
    Duals operands;
    for (const NodeId operand : node.operands) operands.push_back(duals[operand]);
    Duals given = through(builder, node, operands);
    if (has_regions(node.op)) {
      results[id] = std::move(given);
    } else {
      duals[id] = given[0];
    }
  }
  Duals outputs;
  for (const NodeId output : graph.outputs()) outputs.push_back(duals[output]);
  return outputs;
}

void expect_floats(std::string_view role, List<Value> values) {
  if (values.empty()) fail(Code::kNotDifferentiable, "there is nothing to differentiate ", role);
  for (const Value x : values) {
    if (is_float(x.dtype())) continue;
    throw_error(Code::kNotDifferentiable, cat("cannot differentiate ", role, ' ', x.type()),
                "only floats have gradients");
  }
}

bool holds_custom_gradient(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!has_regions(graph[id].op)) continue;
    if (has_custom_gradient(graph[id])) return true;
    for (const GraphPtr& region : graph[id].payload->regions) {
      if (holds_custom_gradient(*region)) return true;
    }
  }
  return false;
}

Dim total_count(List<Value> values) {
  Dim count;
  for (const Value x : values) count += x.count();
  return count;
}

// Maps the function over every way of putting a single 1 among the elements of `models`.
Values on_unit_vectors(StagedFunction function, List<Value> models) {
  const Dim count = total_count(models);
  Values basis;
  Dim start;
  for (const Value x : models) {
    basis.push_back(prim::reshape(eye(x.builder(), count, x.count(), x.dtype(), -start),
                                  x.shape().inserted(0, count)));
    start += x.count();
  }
  return vmap(function, basis, {MappedAxis(0)}, {int64_t{0}});
}

}  // namespace

Derivative jvp(StagedFunction function, List<Value> primals, List<Value> tangents) {
  expect_floats("with respect to", primals);
  MIND_CHECK(primals.size() == tangents.size());
  Duals arguments;
  for (size_t i = 0; i < primals.size(); ++i) {
    if (!must_equal(tangents[i].type(), primals[i].type())) {
      fail(tangents[i].dtype() == primals[i].dtype() ? Code::kDimension : Code::kDTypeMismatch,
           "jvp: the argument is ", primals[i].type(), ", but its tangent is ", tangents[i].type());
    }
    arguments.push_back({primals[i], tangents[i]});
  }
  Builder& builder = primals[0].builder();
  const Region region = builder.trace(types_of(primals), function);
  for (const Value capture : region.captures) arguments.push_back({capture});
  Derivative found;
  for (const Dual& output : push(builder, *region.graph, arguments)) {
    found.outputs.push_back(output.value);
    found.slopes.push_back(output.tangent_or_zeros());
  }
  return found;
}

Derivative jacobian(StagedFunction function, List<Value> primals, Mode mode,
                    FunctionRef<size_t()> auxiliary_count) {
  expect_floats("with respect to", primals);
  Builder& builder = primals[0].builder();
  const Region region = builder.trace(types_of(primals), function);
  const auto call = [&](List<Value> arguments, bool keep_effects) {
    return builder.inline_graph(
        *region.graph, joined({arguments.begin(), arguments.end()}, region.captures), keep_effects);
  };
  Derivative found{call(primals, true)};
  Values results = found.outputs;
  results.resize(results.size() - auxiliary_count());
  expect_floats("a result of type", results);
  const auto quietly = [&](List<Value> arguments) {
    Values outputs = call(arguments, false);
    outputs.resize(results.size());
    return outputs;
  };
  const bool goes_forward =
      mode == Mode::kForward || (mode == Mode::kAuto && !holds_custom_gradient(*region.graph) &&
                                 total_count(primals) <= total_count(results));
  const auto column = [&](List<Value> tangents) { return jvp(quietly, primals, tangents).slopes; };
  const auto row = [&](List<Value> cotangents) {
    Values wrt;
    for (const Value x : primals) wrt.push_back(prim::identity(x));
    return vjp(quietly(wrt), cotangents, wrt);
  };
  const Values lines =
      goes_forward ? on_unit_vectors(column, primals) : on_unit_vectors(row, results);
  Dim first_row;
  for (size_t i = 0; i < results.size(); ++i) {
    const Value y = results[i];
    Dim first_column;
    for (size_t j = 0; j < primals.size(); ++j) {
      const Value x = primals[j];
      const Value block = goes_forward
                              ? move_axis(part_of_axis(lines[i], 0, first_column, x.count()), 0, -1)
                              : part_of_axis(lines[j], 0, first_row, y.count());
      found.slopes.push_back(
          cast(prim::reshape(block, Shape(y.shape()).append(x.shape())), y.dtype()));
      first_column += x.count();
    }
    first_row += y.count();
  }
  return found;
}

}  // namespace mind

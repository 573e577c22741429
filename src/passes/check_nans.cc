// Beside each tensor of floats go two scalars, which say where its NaNs and its infinities came
// from, if it has any. Only a NaN that reaches a result is reported, since many a formula makes one
// and then drops it with `where`.
#include <cmath>
#include <unordered_map>

#include "ir/primitives.h"
#include "ir/printer.h"
#include "ir/site_scopes.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace mind::passes {
namespace {

// The origin of what came with an input or a constant.
constexpr int32_t kGiven = -1;

Value apply(ScalarOp function, List<Value> operands) {
  return prim::elementwise(function, operands);
}
Value any(Value flags) { return prim::reduce(ReduceKind::kMax, flags, 0, flags.rank()); }
Value nans_of(Value x) { return apply(ScalarOp::kNotEqual, {x, x}); }
Value infinities_of(Value x) {
  const Value infinity = prim::literal(x.builder(), Scalar::of(x.dtype(), INFINITY));
  return apply(ScalarOp::kEqual, {apply(ScalarOp::kAbs, {x}), infinity});
}

class CheckNans final : public Rewriter {
 public:
  explicit CheckNans(const Graph& graph) : Rewriter(graph), root_(graph) {}

  GraphPtr run_and_check() {
    Values params;
    for (const NodeId id : root_.params()) params.push_back(builder.param(*root_[id].type));
    Values outputs = replay(root_, params);
    Value has_nan = prim::literal(builder, Scalar::of(DType::kBool, false));
    Value origin = number(kGiven);
    for (const Value output : outputs) {
      if (!is_float(output.dtype())) continue;
      const Value is_bad = any(nans_of(output));
      origin = apply(ScalarOp::kSelect, {has_nan, origin, origins_of(output).nan});
      has_nan = apply(ScalarOp::kOr, {has_nan, is_bad});
    }
    const Region report = builder.trace({}, [&](List<Value>) { return name_the_origin(origin); });
    prim::branch(has_nan, report, builder.trace({}, [](List<Value>) { return Values(); }));
    // What is updated in place is written only after the check.
    for (Value& output : outputs) output = prim::contiguous(output);
    return builder.finish(outputs);
  }

 private:
  struct Origins {
    Value nan;
    Value infinity;
  };
  struct Suspect {
    SiteId site;
    std::string message;
  };

  Value number(int32_t value) { return prim::literal(builder, Scalar::of(DType::kI32, value)); }

  Origins origins_of(Value x) {
    const auto found = origins_.find(x.id());
    return found != origins_.end() ? found->second : Origins{number(kGiven), number(kGiven)};
  }

  Value suspect(const Node& node, std::string_view what) {
    const auto [module, is_backward] = scopes_of(builder.sites(), node.site);
    const std::string_view pass = module.empty() ? "the backward pass" : "the backward pass of ";
    const std::string where = cat(is_backward ? pass : "", module);
    suspects_.push_back({node.site, cat(label_of(node), " giving ", *node.type, ' ', what,
                                        where.empty() ? "" : ", in ", where)});
    return number(static_cast<int32_t>(suspects_.size() - 1));
  }

  Value rewrite(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    const Value result = copy(node, operands);
    if (!is_float(node.dtype()) || operands.empty()) return result;
    if (is_view(node.op) || role_of(node.op) == Role::kAlias) {
      origins_[result.id()] = origins_of(operands[0]);
      return result;
    }
    // Whether something in an operand can have led to something in the result.
    const auto leads_to = [&](Value in_operand, Value in_result) {
      return node.op == Op::kElementwise ? any(apply(ScalarOp::kAnd, {in_operand, in_result}))
                                         : any(in_operand);
    };
    const auto is_computed = [&](Value origin) {
      return apply(ScalarOp::kNotEqual, {origin, number(kGiven)});
    };
    const auto prefer = [](Value& origin, Value condition, Value other) {
      origin = apply(ScalarOp::kSelect, {condition, other, origin});
    };
    const Value nans = nans_of(result);
    Origins own{suspect(node, "made a NaN"), suspect(node, "made an infinity that became a NaN")};
    const Value reader = suspect(node, "read a NaN from an input or a constant");
    for (const Value x : operands) {
      if (!is_float(x.dtype())) continue;
      const Value infinities = infinities_of(x);
      const Value source = origins_of(x).infinity;
      prefer(own.infinity, leads_to(infinities, infinities_of(result)), source);
      prefer(own.nan, apply(ScalarOp::kAnd, {leads_to(infinities, nans), is_computed(source)}),
             source);
    }
    for (const Value x : operands) {
      if (!is_float(x.dtype())) continue;
      Value source = reader;
      prefer(source, is_computed(origins_of(x).nan), origins_of(x).nan);
      prefer(own.nan, leads_to(nans_of(x), nans), source);
    }
    origins_[result.id()] = own;
    return result;
  }

  // The values, and then both origins of each.
  Values with_origins(List<Value> values) {
    Values all(values.begin(), values.end());
    for (const Value x : values) {
      const auto [nan, infinity] = origins_of(x);
      all.insert(all.end(), {nan, infinity});
    }
    return all;
  }
  Values without_origins(List<Value> all) {
    const size_t count = all.size() / 3;
    for (size_t i = 0; i < count; ++i)
      origins_[all[i].id()] = {all[count + 2 * i], all[count + 2 * i + 1]};
    return {all.begin(), all.begin() + static_cast<ptrdiff_t>(count)};
  }

  Values rewrite_control(const Graph& graph, NodeId id, List<Value> operands) override {
    const Node& node = graph[id];
    if (node.op == Op::kIf) {
      const auto side = [&](size_t index) {
        return builder.trace({}, [&](List<Value>) {
          return with_origins(replay(node.region(index), operands.subspan(1)));
        });
      };
      const Region taken = side(0);
      return without_origins(prim::branch(operands[0], taken, side(1)));
    }
    const auto [count, trip_bound] = node.as<attrs::Loop>();
    const auto captures = operands.subspan(kFirstCarriedOperand + count);
    const Values carried = with_origins(operands.subspan(kFirstCarriedOperand, count));
    std::vector<TensorType> types = types_of(carried);
    types.insert(types.begin(), operands[0].type());
    const Region body = builder.trace(types, [&](List<Value> params) {
      Values arguments = without_origins(params.subspan(kFirstCarriedInRegion));
      arguments.insert(arguments.begin(), params[0]);
      arguments.insert(arguments.end(), captures.begin(), captures.end());
      const Values outputs = replay(node.region(), arguments);
      Values next = with_origins(std::span(outputs).subspan(kFirstCarriedInRegion));
      next.insert(next.begin(), outputs[0]);
      return next;
    });
    return without_origins(prim::loop(operands[0], operands[1], carried, body, trip_bound));
  }

  Values name_the_origin(Value origin) {
    const auto expect_other = [&](int32_t index, const std::string& message) {
      prim::assert_that(apply(ScalarOp::kNotEqual, {origin, number(index)}), message);
    };
    expect_other(kGiven, "a result has a NaN straight from an input or a constant");
    for (size_t i = 0; i < suspects_.size(); ++i) {
      const SiteScope scope(builder, suspects_[i].site);
      expect_other(static_cast<int32_t>(i), suspects_[i].message);
    }
    return {};
  }

  const Graph& root_;
  std::unordered_map<NodeId, Origins> origins_;
  std::vector<Suspect> suspects_;
};

}  // namespace

GraphPtr check_nans(const GraphPtr& graph, const Context& /*context*/) {
  return CheckNans(*graph).run_and_check();
}

}  // namespace mind::passes

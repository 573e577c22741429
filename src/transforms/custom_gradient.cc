#include "transforms/custom_gradient.h"

#include "ir/primitives.h"

namespace mind {
namespace {

void append(Values& values, List<Value> more) {
  values.insert(values.end(), more.begin(), more.end());
}

}  // namespace

Values transforms::pass_with_gradient(List<Value> operands, size_t result_count,
                                      FunctionRef<Values(List<Value>)> rule) {
  Builder& builder = operands[0].builder();
  const Region unchanged = builder.trace(types_of(operands), [&](List<Value> given) {
    return Values(given.begin(), given.begin() + static_cast<ptrdiff_t>(result_count));
  });
  Values with_cotangents(operands.begin(), operands.end());
  append(with_cotangents, operands.first(result_count));
  const Region gradient = builder.trace(types_of(with_cotangents), rule);
  MIND_CHECK(gradient.captures.empty());

  const PayloadPtr payload = region_payload({unchanged.graph, unchanged.graph, gradient.graph});
  Values all{prim::literal(builder, {DType::kBool, 1})};
  append(all, operands);
  const Value node = prim::emit(attrs::If{}, all, payload.get());
  Values results;
  for (size_t i = 0; i < result_count; ++i)
    results.push_back(prim::emit(attrs::Result{static_cast<int64_t>(i)}, {node}));
  return results;
}

Values with_custom_gradient(List<Value> results, List<Value> inputs,
                            FunctionRef<Values(List<Value>)> rule) {
  Values operands(results.begin(), results.end());
  if (results.empty() || inputs.empty()) return operands;
  Builder& builder = results[0].builder();
  Values params(inputs.begin(), inputs.end());
  append(params, results);
  const Region own = builder.trace(types_of(params), [&](List<Value> given) {
    Values gradients = rule(given);
    MIND_CHECK(gradients.size() == inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (must_equal(gradients[i].type(), inputs[i].type())) continue;
      fail(gradients[i].dtype() == inputs[i].dtype() ? Code::kDimension : Code::kDTypeMismatch,
           "custom_vjp: the argument is ", inputs[i].type(), ", but its gradient is ",
           gradients[i].type());
    }
    return gradients;
  });
  append(operands, inputs);
  append(operands, own.captures);
  return transforms::pass_with_gradient(operands, results.size(), [&](List<Value> given) {
    const List<Value> cotangents = given.subspan(operands.size());
    Values arguments;
    append(arguments, given.subspan(results.size(), inputs.size()));
    append(arguments, cotangents);
    append(arguments, given.subspan(results.size() + inputs.size(), own.captures.size()));
    Values gradients(cotangents.begin(), cotangents.end());
    append(gradients, builder.inline_graph(*own.graph, arguments));
    return gradients;
  });
}

}  // namespace mind

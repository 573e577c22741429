#include "transforms/grad.h"

#include <algorithm>

#include "ops/make.h"
#include "transforms/backward.h"

namespace mind {
namespace {

void expect_differentiable(std::string_view what, Value x, const Builder& builder) {
  if (&x.builder() != &builder || builder.is_retired(x.id())) {
    fail(Code::kInvalidGraph, "a value is used outside the function, branch or loop that made it");
  }
  if (is_float(x.dtype())) return;
  throw_error(Code::kNotDifferentiable, cat("cannot differentiate ", what, x.type()),
              "only floats have gradients");
}

// Branches and loops hold their own copies of the bare constants that they use.
bool has_copy_in_regions(const Node& node, const Node& constant) {
  if (!has_regions(node.op)) return false;
  for (const GraphPtr& region : node.payload->regions) {
    for (NodeId id = 0; id < region->size(); ++id) {
      const Node& inner = (*region)[id];
      const bool is_copy = inner.op == constant.op && inner.payload == constant.payload &&
                           inner.site == constant.site &&
                           std::ranges::equal(inner.attr_words, constant.attr_words);
      if (is_copy || has_copy_in_regions(inner, constant)) return true;
    }
  }
  return false;
}

void expect_no_hidden_uses(Value x) {
  const Node constant = x.node();
  if (constant.op != Op::kLiteral && constant.op != Op::kConstant) return;
  const Builder& builder = x.builder();
  for (NodeId id = x.id(); id < builder.mark(); ++id) {
    if (builder.is_retired(id) || !has_copy_in_regions(builder.graph()[id], constant)) continue;
    throw_error(Code::kNotDifferentiable,
                cat("cannot differentiate with respect to the constant ", x.type(),
                    ", which was folded into a branch or loop"),
                "make it the argument of a function, and use `grad(f)(x)`");
  }
}

}  // namespace

Values vjp(List<Value> outputs, List<Value> cotangents, List<Value> wrt) {
  if (outputs.size() != cotangents.size()) {
    fail(Code::kArity, "vjp: ", outputs.size(), " results need as many cotangents, not ",
         cotangents.size());
  }
  if (wrt.empty()) return {};
  const Builder& builder = wrt[0].builder();
  for (const Value x : wrt) {
    expect_differentiable("with respect to ", x, builder);
    expect_no_hidden_uses(x);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    expect_differentiable("a result of type ", outputs[i], builder);
    if (must_equal(cotangents[i].type(), outputs[i].type())) continue;
    fail(Code::kTypeMismatch, "vjp: the result is ", outputs[i].type(), ", but its cotangent is ",
         cotangents[i].type());
  }
  transforms::Backward backward(outputs, wrt);
  for (size_t i = 0; i < outputs.size(); ++i) backward.add(outputs[i], {cotangents[i]});
  backward.run();
  Values gradients;
  gradients.reserve(wrt.size());
  for (const Value x : wrt) {
    const Value total = backward.total(x).value;
    gradients.push_back(total ? total : ops::zeros_like(x));
  }
  return gradients;
}

Values grad(Value loss, List<Value> wrt) {
  expect_differentiable("a result of type ", loss, loss.builder());
  if (!must_equal(loss.count(), 1)) {
    throw_error(Code::kNotDifferentiable,
                cat("a gradient needs a scalar result, not ", loss.type()),
                "reduce it with sum or mean, or use vjp");
  }
  return vjp({loss}, {ops::full_like(loss, 1)}, wrt);
}

}  // namespace mind

// The walk from outputs back to inputs, and what it gives to the gradient rules.
#pragma once

#include "ops/elementwise.h"

namespace mind::transforms {

struct Cotangent {
  Value value;  // Null means zeros.
  // It has passed through a `where`, so its zeros may stand against infinities and NaNs.
  bool masked = false;
};
using Cotangents = std::vector<Cotangent>;

class Backward {
 public:
  // There is at least one of `wrt`.
  Backward(List<Value> outputs, List<Value> wrt);

  // Whether x lies on a path from one of `wrt`.
  bool wants(Value x) const { return role(x.id()) != Role::kIdle && !x.is_surely_empty(); }
  bool is_wrt(Value x) const { return role(x.id()) == Role::kWrt; }

  // Does nothing unless x is wanted.
  void add(Value x, const Cotangent& term);
  // Removes the sum so far, for a rule that adds to it in place and gives it back.
  Cotangent take(Value x);
  Cotangent total(Value x) const { return wants(x) ? sums_[x.id() - first_] : Cotangent{}; }

  // Applies the rules, once the outputs' cotangents have been added.
  void run();

 private:
  enum class Role : uint8_t { kIdle, kActive, kWrt };
  Role role(NodeId id) const {
    return id - first_ < roles_.size() ? roles_[id - first_] : Role::kIdle;
  }

  Builder& builder_;
  NodeId first_ = kNoNode;
  std::vector<NodeId> order_;
  std::vector<Role> roles_;
  Cotangents sums_;
};

// One node, with the cotangent of its result.
struct Adjoint {
  Backward& backward;
  Value y;
  Node node;
  Value g;
  bool masked;

  Value operand(size_t index) const { return {y.builder(), node.operands[index]}; }
  bool wants(size_t index) const { return backward.wants(operand(index)); }
  void give(size_t index, Value term) const { backward.add(operand(index), {term, masked}); }
  // Gives one of two operands the bilinear product(g, other operand), if it is wanted.
  void give_product(size_t index, FunctionRef<Value(Value, Value)> product) const;
};

// g * factor, but exactly zero wherever g is.
Value chain(Value g, Value factor);

// These two take a cotangent for each result.
void branch_rule(Backward& backward, Value branch, const Cotangents& results);
void loop_rule(Backward& backward, Value loop, const Cotangents& results);

}  // namespace mind::transforms

// A primitive's file specialises `Definition` with the rules that ir/rules.h describes, and then
// instantiates `Rules`. A rule that the primitive's role needs and that is missing fails to
// compile.
#pragma once

#include "ir/rules.h"
#include "ops/ops.h"
#include "plan/node_lowering.h"
#include "transforms/backward.h"
#include "transforms/batching.h"
#include "transforms/rows.h"

namespace mind {

using plan::NodeLowering;
using plan::split_words;
using plan::View;
using plan::words_of;
using transforms::Adjoint;
using transforms::BatchedNode;
using transforms::kMixedRows;
using transforms::RowsInOperand;

// It derives from the attributes, so a rule reads them by name.
template <class Attrs>
struct Definition;

template <class Attrs>
Definition<Attrs> definition_of(const Node& node) {
  return {node.as<Attrs>()};
}

template <class Attrs>
TensorType Rules<Attrs>::type(const Typing& typing) {
  return definition_of<Attrs>(typing.node).type(typing);
}

template <class Attrs>
void Rules<Attrs>::gradient([[maybe_unused]] const Adjoint& adjoint) {
  if constexpr (maps_tensors(op_of<Attrs>())) definition_of<Attrs>(adjoint.node).gradient(adjoint);
}

template <class Attrs>
Value Rules<Attrs>::batch([[maybe_unused]] const BatchedNode& rows) {
  if constexpr (maps_tensors(op_of<Attrs>())) return definition_of<Attrs>(rows.node).batch(rows);
  return {};
}

template <class Attrs>
int Rules<Attrs>::row_axis([[maybe_unused]] const RowsInOperand& rows) {
  if constexpr (maps_tensors(op_of<Attrs>())) return definition_of<Attrs>(rows.node).row_axis(rows);
  return kMixedRows;
}

template <class Attrs>
bool Rules<Attrs>::view([[maybe_unused]] const Node& node, [[maybe_unused]] View& place) {
  if constexpr (is_view(op_of<Attrs>())) return definition_of<Attrs>(node).view(node, place);
  return true;
}

template <class Attrs>
void Rules<Attrs>::lower([[maybe_unused]] NodeLowering& lowering) {
  constexpr Role kRole = role_of(op_of<Attrs>());
  if constexpr (is_always_expanded(op_of<Attrs>())) {
    throw_internal("the primitive has been expanded", __FILE__, __LINE__);
  } else if constexpr (kRole == Role::kKernel || kRole == Role::kProduct) {
    definition_of<Attrs>(lowering.node).lower(lowering);
  }
}

template <class Attrs>
Value Rules<Attrs>::expand([[maybe_unused]] const Node& node,
                           [[maybe_unused]] List<Value> operands) {
  if constexpr (has_expansion(op_of<Attrs>())) return definition_of<Attrs>(node).expand(operands);
  return {};
}

inline void expect_axis(const Typing& t, int axis, int rank) {
  t.require(axis >= 0);
  normalize_axis(t.name, axis, rank);
}

// The functions in ir/primitives.h widen first, so a narrow dtype is not the user's mistake.
inline void expect_computable(const Typing& t, DTypeClass allowed, const TensorType& type) {
  expect_dtype(t.name, allowed, type);
  t.require(compute_dtype(type.dtype) == type.dtype);
}

}  // namespace mind

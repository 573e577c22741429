// Stages a graph that has symbols again, for other extents.
#pragma once

#include "ir/builder.h"

namespace mind {

// Gives each symbol that is a whole axis of a parameter the extent that its argument has there.
Substitution match_params(const Graph& graph, List<TensorType> arguments);

// The graph on these arguments, whose shapes give its symbols, if it has any, their values. What it
// measures is measured anew. It fails with E6102 if the extents break one of its conditions.
Values replay(Builder& builder, const Graph& graph, List<Value> arguments);

// A copy with other extents, which measures nothing. No condition is checked.
GraphPtr converted(const Graph& graph, FunctionRef<Dim(Dim)> convert);

// The graph for just the call that it was staged for.
GraphPtr with_present_extents(const GraphPtr& graph);

// Says what the model needs of its extents, and what they are.
Error broken_condition_error(const Condition& condition, Substitution& values);

}  // namespace mind

// Weights that have been folded, by how they were made. Every graph that makes one the same way
// gets the same constant, and so do its packed forms: a model holds them once for all its shapes.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace mind::passes {

// All that decides the elements of a constant node: the ops, and the constants that they read.
using Recipe = std::vector<int64_t>;

// None if the recipe would be large beside the result.
std::optional<Recipe> recipe_of(const Graph& graph, NodeId id);

// A weight is remembered only while something else holds it.
std::optional<Constant> find_folded(const Recipe& recipe);
void remember_folded(Recipe recipe, const Constant& weight);

}  // namespace mind::passes

#pragma once

#include "ir/builder.h"

namespace mind {

// The same computation with other parameters and outputs. `make_params` gives a value for each old
// parameter: a new parameter, or anything else of its type. `outputs` are positions among the old.
GraphPtr with_ports(const Graph& graph, FunctionRef<Values(Builder&)> make_params,
                    List<size_t> outputs);

// The new parameter i is the old one at params[i]. Each old one is listed once.
GraphPtr with_ports(const Graph& graph, List<size_t> params, List<size_t> outputs);

}  // namespace mind

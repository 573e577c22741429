#pragma once

#include "ir/builder.h"

namespace mind {

// Equal values, whose gradient computes the nodes from `first` on again, so that none of those
// stays in memory until then. Prints and assertions stay where they are.
Values rematerialized(NodeId first, List<Value> outputs);

}  // namespace mind

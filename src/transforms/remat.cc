#include "transforms/remat.h"

#include "ops/make.h"

namespace mind {

// A branch's gradient computes its region again, so this is a branch that is always taken. No pass
// looks through the copy of its condition.
Values rematerialized(NodeId first, List<Value> outputs) {
  if (outputs.empty()) return {};
  Builder& builder = outputs[0].builder();
  // A front end may add parameters as it meets them.
  Values params;
  for (const NodeId id : builder.graph().params()) {
    if (id >= first && !builder.is_retired(id)) params.emplace_back(builder, id);
  }
  Region taken = builder.cut(first, params, outputs, first, first);
  taken.captures.insert(taken.captures.begin(), params.begin(), params.end());
  const Region never = builder.trace({}, [&](List<Value>) {
    Values zeros;
    for (const Value output : outputs) zeros.push_back(ops::zeros_like(output));
    return zeros;
  });
  return prim::branch(prim::contiguous(ops::ones(builder, {}, DType::kBool)), taken, never);
}

}  // namespace mind

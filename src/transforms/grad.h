// Reverse-mode differentiation of what has been staged. It stages more nodes on the same builder,
// so its results can be differentiated in turn. docs/reference/autodiff.md has the rules.
#pragma once

#include "ir/builder.h"

namespace mind {

// For each of `wrt`, the sum over the outputs of cotangent times derivative: zeros where there is
// no path. Each cotangent has its output's type. The outputs and `wrt` are floats, or it is E5001.
//
// `wrt` may be any staged values, and every use of one counts. To differentiate a function at x,
// call it on prim::identity(x), so that what it captures is told from its argument. This can be
// called any number of times on the same outputs, and repeats no print or assert.
Values vjp(List<Value> outputs, List<Value> cotangents, List<Value> wrt);

// The gradients of a loss, which has one element.
Values grad(Value loss, List<Value> wrt);

}  // namespace mind

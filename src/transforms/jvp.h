// Forward-mode differentiation, and Jacobians in either mode.
#pragma once

#include "ir/builder.h"

namespace mind {

using StagedFunction = FunctionRef<Values(List<Value>)>;

struct Derivative {
  Values outputs;
  Values slopes;
};

// The function's outputs, and how fast each changes as the primals move along their tangents: zeros
// for one that is not a float. A loop carries its tangents along, and so keeps no history.
Derivative jvp(StagedFunction function, List<Value> primals, List<Value> tangents);

enum class Mode : uint8_t { kAuto, kForward, kReverse };

// For each output and then for each primal, a block with the axes of both and the output's dtype.
// The last `auxiliary_count()` outputs get none; that is asked once the function has been staged.
// kAuto goes forward unless there are fewer elements in the outputs, or a custom gradient.
Derivative jacobian(StagedFunction function, List<Value> primals, Mode mode,
                    FunctionRef<size_t()> auxiliary_count);

}  // namespace mind

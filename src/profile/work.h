// What kernels have to do, counted from their specs. docs/reference/profiling.md gives the rules.
#pragma once

#include "plan/plan.h"

namespace mind::profile {

struct Work {
  double flops = 0;
  double bytes = 0;
  int element_size = 4;  // The widest that it computes in, and at least 4.
};

// For one call of the kernel that does these steps.
Work work_of(const plan::Plan& plan, size_t first_step, size_t step_count);

// An estimate of a node's part in its kernel's time, in no unit. It is above 0.
double weight_of(const Node& node, const plan::Step& step);

}  // namespace mind::profile

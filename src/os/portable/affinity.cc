// Leaves it to the system where threads run.
#include "os/affinity.h"

#include "os/cgroup.h"

namespace mind::os {

void take_process_affinity(int /*thread_count*/) {}
int current_cpu() { return -1; }

AwayFrom::AwayFrom(int /*cpu*/) {}
AwayFrom::~AwayFrom() = default;

int cgroup_cpu_limit(const std::string& /*root*/) { return 0; }

}  // namespace mind::os

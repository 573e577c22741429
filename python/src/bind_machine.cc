#include "base/version.h"
#include "bindings.h"
#include "cli/machine.h"
#include "compiled.h"
#include "cuda/sharing.h"
#include "pool.h"
#include "threads/pool.h"

namespace mind::python {
namespace {

nb::dict memory_stats() {
  const pool::Usage& usage = pool::usage();
  nb::dict stats;
  stats["live_bytes"] = usage.live_bytes;
  stats["peak_bytes"] = usage.peak_bytes;
  stats["kept_bytes"] = usage.kept_bytes;
  stats["allocations"] = usage.allocations;
  stats["reuses"] = usage.reuses;
  return stats;
}

nb::dict tiered_stats() {
  const TierStatistics totals = tier_statistics();
  nb::dict stats;
  for (int tier = 0; tier <= kTopTier; ++tier) {
    stats[from_text(cat("tier", tier))] = totals.executables[tier];
  }
  stats["promotions"] = totals.promotions;
  stats["generated_loops"] = totals.generated_loops;
  stats["code_bytes"] = totals.code_bytes;
  return stats;
}

}  // namespace

void bind_machine(nb::module_& module) {
  module.attr("version") = from_text(version());
  module.attr("max_threads") = threads::kMaxThreads;
  module.def("describe_machine", [] { return from_text(cli::describe_machine(true)); });
  module.def("set_num_threads", [](int count) { chosen_threads = count; });
  module.def("get_num_threads",
             [] { return chosen_threads != 0 ? chosen_threads : threads::default_count(); });
  module.def("memory_stats", memory_stats);
  module.def("tiered_stats", tiered_stats);
  module.def("release_memory", [] {
    pool::release();
    Compiled::release_idle_runners();
    cuda::release_idle_memory();
  });
}

}  // namespace mind::python

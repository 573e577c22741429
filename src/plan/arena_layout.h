#pragma once

#include <vector>
#include "plan/plan.h"

namespace mind::plan {

// Gives each arena buffer an offset, so that no two that are alive at once overlap. Returns the
// arena's size.
int64_t lay_out_arena(std::span<Buffer> buffers);

// Remembers which buffers lay on top of which, so that the same ones with other sizes are laid out
// in one pass.
class ArenaOrder {
 public:
  // They have been laid out.
  explicit ArenaOrder(std::span<const Buffer> buffers);

  // As `lay_out_arena`, to which it turns where the order would waste much memory.
  int64_t lay_out(std::span<Buffer> buffers) const;

 private:
  struct Place {
    BufferId buffer;
    uint32_t end_of_supports;
  };

  std::vector<Place> places_;       // The lowest first. Empty if the plan is too crowded.
  std::vector<BufferId> supports_;  // For each place, the lower buffers that are alive with it.
  uint32_t step_count_ = 0;
};

}  // namespace mind::plan

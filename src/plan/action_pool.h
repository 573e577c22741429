#pragma once

#include <array>

#include "plan/plan.h"

namespace mind::plan {

// Collects a plan's actions. Large graphs repeat a few layers, so equal kernels mostly become one.
class ActionPool {
 public:
  // Gives its index. A jump or an effect is always new.
  uint32_t add(Action action);
  Action& operator[](uint32_t index) { return *actions_[index]; }

  std::vector<std::shared_ptr<const Action>> finish() && {
    return {std::move_iterator(actions_.begin()), std::move_iterator(actions_.end())};
  }

 private:
  std::vector<std::shared_ptr<Action>> actions_;
  std::array<uint32_t, 256> latest_ = {};  // The index of the last action with each hash.
};

}  // namespace mind::plan

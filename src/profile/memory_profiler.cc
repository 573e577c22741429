#include "base/fork.h"
#include "profile/profilers.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "profile/allocation_watch.h"
#include "profile/table.h"

namespace mind::profile {

struct MemoryProfiler::State {
  class TrackedSection {
   public:
    TrackedSection(std::shared_ptr<State> state, size_t row)
        : state_(std::move(state)), row_(row) {}
    TrackedSection(const TrackedSection&) = delete;
    TrackedSection& operator=(const TrackedSection&) = delete;
    ~TrackedSection() {
      const Allocations seen = watch_.figures();
      const std::lock_guard lock(state_->mutex);
      SectionMemory& section = state_->sections[row_];
      ++section.calls;
      section.allocations += seen.count;
      section.allocated_bytes += seen.total_bytes;
      section.peak_bytes = std::max(section.peak_bytes, seen.peak_bytes);
      section.retained_bytes += seen.live_bytes;
    }

   private:
    std::shared_ptr<State> state_;
    size_t row_;
    AllocationWatch watch_;
  };

  size_t row_of(std::string name) {
    const std::lock_guard lock(mutex);
    if (rows.size() >= kMostSections && !rows.contains(name)) {
      name = kFurtherSections;
    }
    if (!rows.contains(name)) sections.push_back({name});
    return rows.emplace(name, sections.size() - 1).first->second;
  }

  Mutex mutex;
  std::vector<SectionMemory> sections;
  std::map<std::string, size_t> rows;
};

MemoryProfiler::MemoryProfiler() : state_(std::make_shared<State>()) {}

ProfileScope MemoryProfiler::track(std::string_view name) {
  return ProfileScope(
      std::make_shared<State::TrackedSection>(state_, state_->row_of(std::string(name))));
}

std::vector<SectionMemory> MemoryProfiler::sections() const {
  const std::lock_guard lock(state_->mutex);
  return state_->sections;
}

std::string MemoryProfiler::summary() const {
  Table table{"lrrrrr", {{"section", "peak", "retained", "allocated", "allocations", "calls"}}};
  for (const SectionMemory& section : sections()) {
    table.rows.push_back(
        {section.name, format_bytes(section.peak_bytes), format_bytes(section.retained_bytes),
         format_bytes(section.allocated_bytes), cat(section.allocations), cat(section.calls)});
  }
  return table.as_text();
}

}  // namespace mind::profile

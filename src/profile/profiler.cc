#include "base/fork.h"
#include "profile/profilers.h"

#include <algorithm>
#include <thread>

#include "base/units.h"
#include "profile/clock.h"
#include "profile/drawings.h"
#include "profile/json_profile.h"
#include "profile/markup.h"
#include "profile/recorder.h"
#include "profile/report_page.h"
#include "profile/time_tables.h"

namespace mind::profile {
namespace {

profile::Table section_table(const std::vector<SectionTime>& sections) {
  constexpr int kDeepestIndent = 20;
  Table table{"lrrrr", {{"section", "total", "average", "calls", "percent"}}};
  for (const SectionTime& section : sections) {
    const std::string indent(2 * std::min(section.depth, kDeepestIndent), ' ');
    table.rows.push_back({indent + section.name, format_duration(section.total_time * 1e6),
                          format_duration(section.average_time * 1e6), cat(section.calls),
                          percent(section.percent / 100)});
  }
  return table;
}

}  // namespace

struct Profiler::State {
  struct Section {
    std::string name;
    int depth = -1;
    int64_t calls = 0;
    int64_t nanoseconds = 0;
    std::map<std::string, uint32_t, std::less<>> children;
  };

  class OpenSection {
   public:
    OpenSection(std::shared_ptr<State> state, std::string_view name) : state_(std::move(state)) {
      if (state_->recorder != nullptr) recording_.emplace(state_->recorder);
      const std::lock_guard lock(state_->mutex);
      const std::vector<const OpenSection*>& open = state_->open;
      const auto outer = std::find_if(open.rbegin(), open.rend(), [&](const OpenSection* other) {
        return other->thread_ == thread_;
      });
      section_ = state_->child_of(outer != open.rend() ? (*outer)->section_ : 0, name);
      state_->open.push_back(this);
      begin_ = nanoseconds_now();
    }
    OpenSection(const OpenSection&) = delete;
    OpenSection& operator=(const OpenSection&) = delete;
    ~OpenSection() {
      const int64_t end = nanoseconds_now();
      const std::lock_guard lock(state_->mutex);
      std::erase(state_->open, this);
      ++state_->sections[section_].calls;
      state_->sections[section_].nanoseconds += end - begin_;
      if (state_->recorder != nullptr) state_->recorder->add_section(section_, begin_, end);
    }

   private:
    std::shared_ptr<State> state_;
    std::optional<Recording> recording_;
    std::thread::id thread_ = std::this_thread::get_id();
    uint32_t section_ = 0;
    int64_t begin_ = 0;
  };

  uint32_t child_of(uint32_t parent, std::string_view name) {
    const auto known = sections[parent].children.find(name);
    if (known != sections[parent].children.end()) return known->second;
    if (sections.size() > kMostSections && name != kFurtherSections) {
      return child_of(parent, kFurtherSections);
    }
    const auto index = static_cast<uint32_t>(sections.size());
    sections.push_back({std::string(name), sections[parent].depth + 1});
    sections[parent].children.emplace(name, index);
    return index;
  }

  TimeProfile kernel_profile(bool with_roofs) {
    if (recorder == nullptr) {
      throw_error(Code::kInvalidArgument, "this profiler does not time kernels",
                  "make it with the option `kernels` set to true");
    }
    TimeProfile times = recorder->profile();
    if (with_roofs) measure_roofs(times);
    const std::lock_guard lock(mutex);
    for (const Section& section : sections) times.section_names.push_back(section.name);
    return times;
  }

  Mutex mutex;
  std::vector<Section> sections{1};  // The first holds the outermost ones.
  std::vector<const OpenSection*> open;
  std::shared_ptr<Recorder> recorder;
};

Profiler::Profiler(ProfilerOptions options) : state_(std::make_shared<State>()) {
  if (options.kernels) state_->recorder = std::make_shared<Recorder>(true);
}

ProfileScope Profiler::section(std::string_view name) {
  return ProfileScope(std::make_shared<State::OpenSection>(state_, name));
}

std::vector<SectionTime> Profiler::sections() const {
  const std::lock_guard lock(state_->mutex);
  const std::vector<State::Section>& all = state_->sections;
  int64_t whole = 0;
  for (const auto& child : all[0].children) whole += all[child.second].nanoseconds;
  std::vector<SectionTime> rows;
  for (std::vector<std::pair<int64_t, uint32_t>> pending{{0, 0}}; !pending.empty();) {
    const State::Section& section = all[pending.back().second];
    pending.pop_back();
    const auto first_child = std::ssize(pending);
    for (const auto& child : section.children) {
      pending.emplace_back(all[child.second].nanoseconds, child.second);
    }
    std::sort(pending.begin() + first_child, pending.end());
    if (section.depth < 0) continue;
    const auto total = static_cast<double>(section.nanoseconds);
    rows.push_back({section.name, section.depth, section.calls, total * 1e-9,
                    total * 1e-9 / std::max<int64_t>(section.calls, 1),
                    whole > 0 ? 100 * total / whole : 0});
  }
  return rows;
}

std::string Profiler::summary() const {
  const std::string text = section_table(sections()).as_text();
  return cat(text, state_->recorder ? '\n' + time_text(state_->kernel_profile(true)) : "");
}

std::string Profiler::json() const { return time_json(state_->kernel_profile(true)); }

std::string Profiler::trace() const { return chrome_trace(state_->kernel_profile(false)); }

std::string Profiler::flame_graph() const {
  return profile::flame_graph(state_->kernel_profile(false));
}

std::string Profiler::report(std::string_view title) const {
  const Table table = section_table(sections());
  return report_page(title, state_->kernel_profile(true), nullptr, &table);
}

}  // namespace mind::profile

#include "profile/json_profile.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "io/json_text.h"

namespace mind::profile {
namespace {

using io::Json;

// The version of the time profile's and the memory profile's JSON. New keys do not raise it.
constexpr int kProfileVersion = 1;
constexpr int kIndent = 1;

double microseconds(double nanoseconds) { return std::round(nanoseconds) / 1000; }

Json joined(std::initializer_list<Json> objects) {
  Json all;
  for (const Json& object : objects) all.update(object);
  return all;
}

Json source_json(const SourceLine& source) {
  return {{"source", cat(source)},
          {"file", source.file},
          {"line", source.line},
          {source.line != 0 ? "function" : "node", source.function}};
}

Json credit_json(const Credit& credit) {
  Json object = source_json(credit.stack.back());
  object["fraction"] = credit.fraction;
  object["module"] = credit.module;
  object["backward"] = credit.is_backward;
  Json& callers = object["callers"] = Json::array();
  for (const SourceLine& caller : std::span(credit.stack).first(credit.stack.size() - 1)) {
    callers.push_back(source_json(caller));
  }
  return object;
}

Json kernel_json(const TimeProfile& profile, const KernelTime& kernel) {
  Json::array_t sources(kernel.credits.size());
  std::ranges::transform(kernel.credits, sources.begin(), credit_json);
  return joined({{{"step", kernel.step}, {"kernel", kernel.summary}},
                 source_json(kernel.source()),
                 {{"ops", kernel.ops},
                  {"result", kernel.result},
                  {"tier", kernel.target.tier},
                  {"threads", kernel.threads},
                  {"calls", kernel.calls},
                  {"total_us", microseconds(kernel.nanoseconds)},
                  {"mean_us", microseconds(kernel.mean_nanoseconds())},
                  {"share", profile.share_of(kernel.nanoseconds)},
                  {"flops", kernel.work.flops},
                  {"bytes", kernel.work.bytes},
                  {"gflops", kernel.gflops()},
                  {"gb_per_second", kernel.gigabytes_per_second()},
                  {"roof_gflops", kernel.roof.gflops},
                  {"roof_gb_per_second", kernel.roof.gigabytes_per_second},
                  {"roof_fraction", kernel.roof_fraction()},
                  {"limit", limit_of(kernel.work, kernel.roof)},
                  {"sources", std::move(sources)}}});
}

Json metadata_event(std::string_view name, uint32_t track, const Json& arguments) {
  return {{"name", name}, {"ph", "M"}, {"pid", 1}, {"tid", track}, {"args", arguments}};
}

// It lacks the track and the times.
Json timed_event(std::string_view name, std::string_view category) {
  return {{"ph", "X"}, {"pid", 1}, {"name", name}, {"cat", category}};
}

Json kernel_event(const KernelTime& kernel) {
  constexpr size_t kLongestName = 80;
  Json event = timed_event(kernel.summary.substr(0, kLongestName), "kernel");
  event["args"] = {{"source", cat(kernel.source())}, {"step", kernel.step}};
  return event;
}

}  // namespace

std::string time_json(const TimeProfile& profile) {
  Json report = {{"version", kProfileVersion},
                 {"runs", profile.runs},
                 {"total_us", microseconds(profile.nanoseconds)},
                 {"modules", Json::array()},
                 {"lines", Json::array()},
                 {"kernels", Json::array()}};
  for (const auto& [name, total, backward] : module_times(profile)) {
    report["modules"].push_back({{"module", name},
                                 {"total_us", microseconds(total)},
                                 {"backward_us", microseconds(backward)},
                                 {"share", profile.share_of(total)}});
  }
  for (const LineTime& line : slowest_lines(profile)) {
    report["lines"].push_back(
        joined({source_json(line.source),
                {{"total_us", microseconds(line.nanoseconds)},
                 {"backward_us", microseconds(line.backward_nanoseconds)},
                 {"share", profile.share_of(line.nanoseconds)},
                 {"limit", limit_of(line.main_kernel->work, line.main_kernel->roof)}}}));
  }
  for (const KernelTime* kernel : slowest_kernels(profile)) {
    report["kernels"].push_back(kernel_json(profile, *kernel));
  }
  return io::json_text(report, kIndent) + '\n';
}

std::string memory_json(const MemoryProfile& profile) {
  Json report = {{"version", kProfileVersion}, {"peak_bytes", profile.peak_bytes()}};
  if (profile.allocator_peak_bytes) report["allocator_peak_bytes"] = *profile.allocator_peak_bytes;
  const std::vector<int64_t>& live = profile.live_bytes;
  report.update({{"arena_bytes", profile.arena_bytes},
                 {"scratch_bytes", profile.scratch_bytes},
                 {"output_bytes", profile.output_bytes},
                 {"input_bytes", profile.input_bytes},
                 {"constant_bytes", profile.constant_bytes},
                 {"peak_live_bytes", live.empty() ? 0 : std::ranges::max(live)},
                 {"bytes_without_reuse", profile.bytes_without_reuse},
                 {"bytes_saved_by_reuse", profile.saved_bytes()},
                 {"live_bytes", live},
                 {"buffers", Json::array()}});
  for (const BufferUse& buffer : profile.buffers) {
    report["buffers"].push_back(joined({{{"name", buffer.name}},
                                        source_json(buffer.source),
                                        {{"written_by", buffer.writer},
                                         {"bytes", buffer.bytes},
                                         {"offset", buffer.offset},
                                         {"first_step", buffer.first_step},
                                         {"last_step", buffer.last_step}}}));
  }
  return io::json_text(report, kIndent) + '\n';
}

// Each event becomes text at once, since a tree of them all would take many times the memory.
std::string chrome_trace(const TimeProfile& profile) {
  std::set<uint32_t> tracks;
  int64_t start = INT64_MAX;
  for (const Event& event : profile.events) {
    tracks.insert(event.track);
    start = std::min(start, event.begin);
  }
  std::string text = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const auto add = [&](const Json& event) {
    text.append(text.ends_with('[') ? "\n" : ",\n").append(io::json_text(event));
  };
  add(metadata_event("process_name", 0, {{"name", "mindc"}}));
  constexpr uint32_t kFirstWorkerPosition = 100'000;  // Viewers show workers below callers.
  uint32_t position = 0;
  for (const uint32_t track : tracks) {
    const bool is_caller = track >= kFirstCallerTrack;
    const std::string name =
        is_caller ? cat("caller ", track - kFirstCallerTrack) : cat("worker ", track);
    add(metadata_event("thread_name", track, {{"name", name}}));
    add(metadata_event("thread_sort_index", track,
                       {{"sort_index", is_caller ? position : kFirstWorkerPosition + track}}));
    ++position;
  }
  Json::array_t kernels(profile.kernels.size());
  std::ranges::transform(profile.kernels, kernels.begin(), kernel_event);
  Json::array_t sections;
  for (const std::string& name : profile.section_names)
    sections.push_back(timed_event(name, "section"));
  Json run = timed_event("run", "run");
  for (const Event& event : profile.events) {
    Json& json = event.kind == Event::Kind::kKernel ? kernels[event.index]
                 : event.kind == Event::Kind::kRun  ? run
                                                    : sections[event.index];
    json["tid"] = event.track;
    json["ts"] = microseconds(event.begin - start);
    json["dur"] = microseconds(event.end - event.begin);
    add(json);
  }
  return cat(text, "\n],\"otherData\":", io::json_text({{"complete", profile.has_all_events}}),
             "}\n");
}

}  // namespace mind::profile

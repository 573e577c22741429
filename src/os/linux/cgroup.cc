#include "os/cgroup.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <string_view>
#include <vector>

#include "os/posix/descriptor.h"

namespace mind::os {
namespace {

// Empty if the file cannot be read: a missing controller is no error.
std::string contents_of(const std::string& path) {
  return read_all(Descriptor(path, O_RDONLY).number());
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + 1));
  }
  return parts;
}

bool lists(std::string_view controllers, std::string_view controller) {
  return std::ranges::count(split(controllers, ','), controller) > 0;
}

// The kernel writes a space in a mount's path as \040.
std::string unescaped_folder(std::string_view field) {
  std::string path;
  for (size_t i = 0; i < field.size(); ++i) {
    unsigned code = static_cast<unsigned char>(field[i]);
    if (code == '\\' && i + 3 < field.size()) {
      std::from_chars(field.data() + i + 1, field.data() + i + 4, code, 8);
      i += 3;
    }
    path += static_cast<char>(code);
  }
  return path == "/" ? "" : path;
}

int64_t leading_number(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

int tighter(int a, int b) { return a == 0 || b == 0 ? a + b : std::min(a, b); }

int cpu_limit_of(const std::string& folder, bool v2) {
  const std::string text = contents_of(folder + (v2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
  const int64_t quota = leading_number(text);
  if (quota <= 0) return 0;
  const auto fields = split(text, ' ');
  const int64_t period = v2 ? leading_number(fields.size() == 2 ? fields[1] : "")
                            : leading_number(contents_of(folder + "/cpu.cfs_period_us"));
  if (period <= 0) return 0;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

// The number on the line of memory.stat that has this name, or 0.
int64_t statistic(std::string_view statistics, std::string_view name) {
  for (const std::string_view line : split(statistics, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() == 2 && fields[0] == name) return leading_number(fields[1]);
  }
  return 0;
}

std::optional<MemoryLimit> memory_limit_of(const std::string& folder, bool v2) {
  const auto number_in = [&](const char* file) {
    return leading_number(contents_of(folder + file));
  };
  // For no limit, v2 says "max" and v1 gives nearly 2^63.
  const int64_t limit = number_in(v2 ? "/memory.max" : "/memory.limit_in_bytes");
  if (limit <= 0 || limit > INT64_MAX / 2) return std::nullopt;
  int64_t used = number_in(v2 ? "/memory.current" : "/memory.usage_in_bytes");
  const std::string statistics = contents_of(folder + "/memory.stat");
  for (const char* cache : {"active_file", "inactive_file", "slab_reclaimable"}) {
    used -= statistic(statistics, std::string(v2 ? "" : "total_") + cache);
  }
  return MemoryLimit{limit, limit - std::max<int64_t>(used, 0)};
}

// Each line is "id:controllers:path", and the v2 hierarchy has no controllers.
std::optional<std::string_view> own_group(std::string_view memberships, std::string_view controller,
                                          bool v2) {
  for (const std::string_view line : split(memberships, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() >= 3 && (v2 ? fields[1].empty() : lists(fields[1], controller))) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

// Calls `visit(folder, is_v2)`.
template <class Visit>
void for_each_group(const std::string& root, std::string_view controller, const Visit& visit) {
  const std::string memberships = contents_of(root + "/proc/self/cgroup");
  const std::string mounts = contents_of(root + "/proc/self/mountinfo");
  for (const std::string_view line : split(mounts, '\n')) {
    // "id parent device root mount-point options... - type source super-options"
    const size_t dash = line.find(" - cgroup");
    if (dash == std::string_view::npos) continue;
    const auto mount = split(line.substr(0, dash), ' ');
    const auto system = split(line.substr(dash + 3), ' ');
    const bool v2 = system[0] == "cgroup2";
    if (mount.size() < 5 || !(v2 || lists(system.back(), controller))) continue;
    const auto group = own_group(memberships, controller, v2);
    if (!group) continue;

    // A container mounts only its own part of the hierarchy.
    const std::string mounted = unescaped_folder(mount[3]);
    const std::string path = std::string(*group) + '/';
    if (!path.starts_with(mounted + '/') || path.starts_with("/../")) continue;
    std::string folder = root + unescaped_folder(mount[4]);
    visit(folder, v2);
    for (const std::string_view name : split(std::string_view(path).substr(mounted.size()), '/')) {
      if (name.empty()) continue;
      (folder += '/') += name;
      visit(folder, v2);
    }
  }
}

}  // namespace

int cgroup_cpu_limit(const std::string& root) {
  int limit = 0;
  for_each_group(root, "cpu", [&](const std::string& folder, bool v2) {
    limit = tighter(limit, cpu_limit_of(folder, v2));
  });
  return limit;
}

std::optional<MemoryLimit> cgroup_memory_limit(const std::string& root) {
  std::optional<MemoryLimit> tightest;
  for_each_group(root, "memory", [&](const std::string& folder, bool v2) {
    const std::optional<MemoryLimit> limit = memory_limit_of(folder, v2);
    if (limit && (!tightest || limit->free_bytes < tightest->free_bytes)) tightest = limit;
  });
  return tightest;
}

}  // namespace mind::os

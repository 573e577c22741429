// Which files have been read as sources. Apart from outputs.cc, since the runtime writes no file.
#include <algorithm>
#include <set>
#include <vector>

#include "base/fork.h"
#include "io/file.h"
#include "io/outputs.h"
#include "os/files.h"

namespace mind::io {
namespace {

// Never destroyed, because a thread may read a file while the process exits.
Mutex sources_mutex;
std::set<std::string>* sources = nullptr;

}  // namespace

void note_source(const std::string& path) {
  const std::string real = os::real_path(path);
  if (const auto info = os::file_info(real); !info || !info->is_regular) return;
  const std::lock_guard lock(sources_mutex);
  if (sources == nullptr) sources = new std::set<std::string>;
  sources->insert(real);
}

bool is_source(const std::string& path) {
  if (!file_exists(path)) return false;
  std::vector<std::string> known;
  if (const std::lock_guard lock(sources_mutex); sources != nullptr) {
    known.assign(sources->begin(), sources->end());
  }
  return std::ranges::any_of(known, [&](const auto& source) { return is_same_file(source, path); });
}

}  // namespace mind::io

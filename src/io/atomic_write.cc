#include "io/atomic_write.h"

#include <vector>

#include "io/file_error.h"

namespace mind::io {

void check_can_write(const std::string& path) {
  reporting_file_errors([&] { os::check_can_write(path); });
}

void write_files_atomically(List<NewFile> files) {
  std::vector<os::NewFile> all;
  for (const NewFile& file : files) all.push_back({file.path, file.parts, file.executable});
  reporting_file_errors([&] { os::replace_files(all); });
}

void write_file_atomically(const std::string& path, List<std::string_view> parts, bool executable) {
  write_files_atomically({NewFile{path, parts, executable}});
}

}  // namespace mind::io

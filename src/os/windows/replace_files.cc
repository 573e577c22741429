#include <atomic>
#include <list>

#include "os/files.h"
#include "os/windows/win32.h"

namespace mind::os {
namespace {

// One file's new contents, under another name until `commit`.
class Replacement {
 public:
  explicit Replacement(const NewFile& file) : new_(file) {}
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (!temporary_.empty()) DeleteFileW(to_utf16(temporary_).c_str());
  }

  void write() {
    check_can_write(new_.path);
    const std::optional<FileInfo> old = file_info(new_.path);
    if (old && !old->is_regular) return fill(Handle(new_.path, GENERIC_WRITE, OPEN_EXISTING));
    target_ = old ? real_path(new_.path) : new_.path;
    static constinit std::atomic<uint64_t> counter = 0;
    std::string name = target_ + ".mindc-" + std::to_string(GetCurrentProcessId()) + '-' +
                       std::to_string(counter++) + ".tmp";
    const Handle file(name, GENERIC_WRITE, CREATE_NEW);
    if (file.is_open()) temporary_ = std::move(name);
    fill(file);
    if (!FlushFileBuffers(file.get())) refuse();
  }

  void commit() {
    if (temporary_.empty()) return;
    if (!MoveFileExW(to_utf16(temporary_).c_str(), to_utf16(target_).c_str(),
                     MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)) {
      refuse();
    }
    temporary_.clear();
  }

 private:
  [[noreturn]] void refuse() const { fail_with_last_error("write", new_.path); }

  void fill(const Handle& file) const {
    if (!file.is_open()) refuse();
    for (const std::string_view part : new_.parts) write_all(file.get(), part, new_.path);
  }

  const NewFile& new_;
  std::string target_;
  std::string temporary_;
};

}  // namespace

void check_can_write(const std::string& path) {
  check_path("write", path);
  if (const auto old = file_info(path); !old) {
    if (!file_info(path.substr(0, path.find_last_of("/\\") + 1) + '.'))
      fail_access("write", path, ENOENT);
  } else if (old->number != 0) {  // It is no device and no pipe.
    if (!old->is_regular) fail_access("write", path, EISDIR);
    if (!Handle(path, GENERIC_WRITE, OPEN_EXISTING).is_open()) fail_with_last_error("write", path);
  }
}

void replace_files(std::span<const NewFile> files) {
  std::list<Replacement> replacements;
  for (const NewFile& file : files) replacements.emplace_back(file).write();
  for (Replacement& replacement : replacements) replacement.commit();
}

}  // namespace mind::os

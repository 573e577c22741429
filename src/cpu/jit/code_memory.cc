#include "cpu/jit/code_memory.h"

#include <unordered_map>

#include "base/dims.h"
#include "base/fork.h"
#include "os/memory.h"

namespace mind::cpu::jit {
namespace {

class CodeMemory {
 public:
  // Never destroyed, since kernels may outlive static objects.
  static CodeMemory& instance() {
    const DelayForks until_made;
    static CodeMemory& memory = *new CodeMemory;
    return memory;
  }

  // Counts one more holder of the code, which is empty if it cannot be mapped.
  std::string_view hold(std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    auto entry = holders_.find(bytes);
    if (entry == holders_.end()) {
      const char* mapped = map(bytes);
      if (mapped == nullptr) return {};
      entry = holders_.emplace(std::string_view(mapped, bytes.size()), 0).first;
    }
    ++entry->second;
    ++statistics_.loads;
    return entry->first;
  }

  void release(std::string_view code) {
    const std::lock_guard lock(mutex_);
    const auto entry = holders_.find(code);
    if (--entry->second != 0) return;
    holders_.erase(entry);
    os::unmap_code(code);
    statistics_.bytes -= mapped_size(code);
  }

  CodeStatistics statistics() {
    const std::lock_guard lock(mutex_);
    return statistics_;
  }

 private:
  static int64_t mapped_size(std::string_view bytes) {
    return round_up(std::ssize(bytes), os::page_bytes());
  }

  const char* map(std::string_view bytes) {
    const int64_t size = mapped_size(bytes);
    if (is_denied_ || statistics_.bytes + size > kMostCodeBytes) return nullptr;
    const os::MappedCode code = os::map_code(bytes);
    is_denied_ = code.is_denied;  // Asking again would only fill the host's audit log.
    if (code.first != nullptr) statistics_.bytes += size;
    return code.first;
  }

  Mutex mutex_;
  std::unordered_map<std::string_view, int64_t> holders_;  // Each key is the mapped code itself.
  CodeStatistics statistics_;
  bool is_denied_ = false;
};

}  // namespace

Code load_code(std::string_view bytes) {
  const std::string_view code = CodeMemory::instance().hold(bytes);
  if (code.empty()) return nullptr;
  return {reinterpret_cast<const std::byte*>(code.data()),
          [code](const std::byte* /*first*/) { CodeMemory::instance().release(code); }};
}

CodeStatistics code_statistics() { return CodeMemory::instance().statistics(); }

}  // namespace mind::cpu::jit

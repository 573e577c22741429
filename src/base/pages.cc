#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace mind {
namespace {

void advise_whole_pages(std::string_view bytes, int advice) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t first = (start + page - 1) / page * page;
  const uintptr_t last = (start + bytes.size()) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, advice);
}

}  // namespace

void avoid_huge_pages(std::string_view bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (bytes.size() >= kHugePage) advise_whole_pages(bytes, MADV_NOHUGEPAGE);
}

void populate_pages(std::string_view bytes) {
  constexpr int kPopulateWrite = 23;  // Of Linux 5.14.
  advise_whole_pages(bytes, kPopulateWrite);
}

void release_pages(std::string_view bytes) { advise_whole_pages(bytes, MADV_DONTNEED); }

}  // namespace mind

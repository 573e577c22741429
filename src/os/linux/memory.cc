#include "os/memory.h"

#include <malloc.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>

namespace mind::os {
namespace {

void advise_whole_pages(std::string_view bytes, int advice) {
  const auto page = static_cast<uintptr_t>(page_bytes());
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t first = (start + page - 1) / page * page;
  const uintptr_t last = (start + bytes.size()) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, advice);
}

}  // namespace

void trim_heap() { malloc_trim(0); }

void populate_pages(std::string_view bytes) {
  constexpr int kPopulateWrite = 23;  // Of Linux 5.14.
  advise_whole_pages(bytes, kPopulateWrite);
}

void release_pages(std::string_view bytes) { advise_whole_pages(bytes, MADV_DONTNEED); }

bool offer_pages(void* block, size_t bytes) { return madvise(block, bytes, MADV_FREE) == 0; }

void prefer_huge_pages(void* block, size_t bytes) { madvise(block, bytes, MADV_HUGEPAGE); }

void avoid_huge_pages(std::string_view bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (bytes.size() >= kHugePage) advise_whole_pages(bytes, MADV_NOHUGEPAGE);
}

MappedCode map_code(std::string_view code) {
  void* pages =
      mmap(nullptr, code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return {};
  char* first = static_cast<char*>(std::memcpy(pages, code.data(), code.size()));
  __builtin___clear_cache(first, first + code.size());
  if (mprotect(pages, code.size(), PROT_READ | PROT_EXEC) == 0) return {first};
  const bool is_denied = errno != ENOMEM;
  munmap(pages, code.size());
  return {nullptr, is_denied};
}

void unmap_code(std::string_view code) { munmap(const_cast<char*>(code.data()), code.size()); }

}  // namespace mind::os

// Alone in its file, because it adds a section to whatever links it.
#include <link.h>
#include <sys/mman.h>

#include <cerrno>
#include <span>

#include "os/process.h"

extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

// cmake/model_segment.ld gives this section a segment of its own, after all the others. It holds no
// variable, whose bounds a sanitizer would apply to the model.
asm(".pushsection .mind_model, \"a\"\n.quad 0\n.popsection");

namespace mind::os {

std::optional<std::string_view> own_model_bytes() {
  const auto* const base = reinterpret_cast<const char*>(&__ehdr_start);
  const auto* const segments = reinterpret_cast<const ElfW(Phdr)*>(base + __ehdr_start.e_phoff);
  const ElfW(Phdr)* first = nullptr;
  std::string_view last;
  for (const ElfW(Phdr) & segment : std::span(segments, __ehdr_start.e_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    if (first == nullptr) first = &segment;
    last = {base + (segment.p_vaddr - first->p_vaddr), segment.p_filesz};
  }
  // Reading past the end of a file that was cut short would kill the host. Linux 5.14 can tell.
  constexpr int kPopulateRead = 22;
  if (madvise(const_cast<char*>(last.data()), last.size(), kPopulateRead) != 0 && errno == EFAULT)
    return std::nullopt;
  return last;
}

}  // namespace mind::os

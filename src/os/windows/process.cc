#include "os/process.h"

#include <span>

#include "os/windows/win32.h"
// These need windows.h first.
#include <psapi.h>
#include <shellapi.h>

extern "C" IMAGE_DOS_HEADER __ImageBase;

namespace mind::os {

// `main` receives them in a code page, which lacks most letters.
std::vector<std::string> command_line(int /*argc*/, const char* const* /*argv*/) {
  int count = 0;
  wchar_t** const wide = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> words;
  for (const wchar_t* word : std::span(wide, count)) words.push_back(to_utf8(word));
  LocalFree(wide);
  return words;
}

std::string own_executable() {
  std::wstring path(UNICODE_STRING_MAX_CHARS, 0);
  path.resize(GetModuleFileNameW(nullptr, path.data(), path.size()));
  return to_utf8(path);
}

// cli/pe_image.cc adds it as the last section.
std::optional<std::string_view> own_model_bytes() {
  const auto* const base = reinterpret_cast<const char*>(&__ImageBase);
  const auto* const headers =
      reinterpret_cast<const IMAGE_NT_HEADERS*>(base + __ImageBase.e_lfanew);
  const IMAGE_SECTION_HEADER& last =
      IMAGE_FIRST_SECTION(headers)[headers->FileHeader.NumberOfSections - 1];
  return std::string_view(base + last.VirtualAddress, last.Misc.VirtualSize);
}

int64_t peak_memory_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return static_cast<int64_t>(counters.PeakWorkingSetSize);
}

}  // namespace mind::os

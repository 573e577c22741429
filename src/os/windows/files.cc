#include "os/files.h"

#include <algorithm>

#include "os/windows/win32.h"

namespace mind::os {
namespace {

constexpr size_t kMostBytesAtOnce = 1 << 30;

FileInfo info_of(HANDLE file) {
  BY_HANDLE_FILE_INFORMATION info{};
  if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &info)) return {};
  const auto join = [](uint64_t high, uint64_t low) { return high << 32 | low; };
  constexpr uint64_t kTicksBefore1970 = 116'444'736'000'000'000;
  const FILETIME time = info.ftLastWriteTime;
  const auto written_at = static_cast<int64_t>(
      (join(time.dwHighDateTime, time.dwLowDateTime) - kTicksBefore1970) * 100);
  return {(info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0,
          static_cast<int64_t>(join(info.nFileSizeHigh, info.nFileSizeLow)),
          info.dwVolumeSerialNumber,
          join(info.nFileIndexHigh, info.nFileIndexLow),
          written_at,
          written_at};
}

// Opening a pipe would take its one connection.
bool names_pipe(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return path.starts_with("//./pipe/");
}

}  // namespace

std::wstring to_utf16(std::string_view text) {
  std::wstring wide(text.size(), 0);
  const int size = static_cast<int>(text.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string to_utf8(std::wstring_view text) {
  std::string narrow(3 * text.size(), 0);
  const int size = static_cast<int>(text.size());
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), size, narrow.data(), 3 * size, nullptr,
                                    nullptr));
  return narrow;
}

void fail_with_last_error(const char* verb, const std::string& path) {
  const DWORD error = GetLastError();
  wchar_t text[512];
  const DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS,
                                      nullptr, error, 0, text, std::size(text), nullptr);
  std::string reason = to_utf8({text, length});
  reason.erase(reason.find_last_not_of(".\r\n ") + 1);
  throw FileError(verb, path, reason.empty() ? "error " + std::to_string(error) : reason);
}

std::optional<FileInfo> file_info(const std::string& path) {
  if (names_pipe(path)) return FileInfo();
  const Handle file(path, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  if (!file.is_open()) return std::nullopt;
  return info_of(file.get());
}

std::string real_path(const std::string& path) {
  errno = ENOENT;
  if (names_pipe(path)) return {};
  const Handle file(path, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  if (!file.is_open()) return {};
  std::wstring real(GetFinalPathNameByHandleW(file.get(), nullptr, 0, 0), 0);
  real.resize(GetFinalPathNameByHandleW(file.get(), real.data(), real.size(), 0));
  return to_utf8(real);
}

InputFile::InputFile(const std::string& path) : path_(path) {
  check_path("read", path);
  Handle file(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_SEQUENTIAL_SCAN);
  if (!file.is_open()) fail_with_last_error("read", path);
  handle_ = reinterpret_cast<intptr_t>(file.release());
}

InputFile::~InputFile() { CloseHandle(reinterpret_cast<HANDLE>(handle_)); }

FileInfo InputFile::info() const { return info_of(reinterpret_cast<HANDLE>(handle_)); }

int64_t InputFile::read_some(std::span<char> to) const {
  DWORD count = 0;
  if (!ReadFile(reinterpret_cast<HANDLE>(handle_), to.data(), std::min(to.size(), kMostBytesAtOnce),
                &count, nullptr) &&
      GetLastError() != ERROR_BROKEN_PIPE) {
    fail_with_last_error("read", path_);
  }
  return count;
}

void write_all(HANDLE file, std::string_view bytes, const std::string& name) {
  for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    if (!WriteFile(file, bytes.data(), std::min(bytes.size(), kMostBytesAtOnce), &count, nullptr))
      fail_with_last_error("write", name);
  }
}

void write_to_standard_output(std::string_view bytes) {
  const HANDLE output = GetStdHandle(STD_OUTPUT_HANDLE);
  DWORD count = 0;
  if (!GetConsoleMode(output, &count)) return write_all(output, bytes, "standard output");
  // A console would read bytes in its own code page.
  const std::wstring wide = to_utf16(bytes);
  for (std::wstring_view rest = wide; !rest.empty(); rest.remove_prefix(count)) {
    if (!WriteConsoleW(output, rest.data(), rest.size(), &count, nullptr))
      fail_with_last_error("write", "standard output");
  }
}

bool standard_error_is_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode);
}

}  // namespace mind::os

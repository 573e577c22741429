// What the Windows files share.
#pragma once

#define NOMINMAX 1
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <string>
#include <string_view>
#include <utility>

namespace mind::os {

std::wstring to_utf16(std::string_view text);
std::string to_utf8(std::wstring_view text);

// Throws a FileError for GetLastError.
[[noreturn]] void fail_with_last_error(const char* verb, const std::string& path);

class Handle {
 public:
  Handle(const std::string& path, DWORD access, DWORD disposition, DWORD flags = 0)
      : handle_(CreateFileW(to_utf16(path).c_str(), access,
                            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                            disposition, flags, nullptr)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (is_open()) CloseHandle(handle_);
  }

  bool is_open() const { return handle_ != INVALID_HANDLE_VALUE; }
  HANDLE get() const { return handle_; }
  HANDLE release() { return std::exchange(handle_, INVALID_HANDLE_VALUE); }

 private:
  HANDLE handle_;
};

// `name` is for the message.
void write_all(HANDLE file, std::string_view bytes, const std::string& name);

}  // namespace mind::os

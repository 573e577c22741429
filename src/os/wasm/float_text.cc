// The linker puts these in the place of two functions behind libc++'s to_chars, whose tables would
// be a fifth of the download. The C library's digits are as exact, and it has no other locale.
#include <charconv>
#include <cstdint>
#include <cstdio>

namespace {

std::to_chars_result print(char* first, char* last, const char* format, double number,
                           uint32_t precision) {
  const int length = std::snprintf(first, last - first, format, precision, number);
  if (length < 0 || length >= last - first) return {last, std::errc::value_too_large};
  return {first + length, std::errc()};
}

}  // namespace

extern "C" {

std::to_chars_result __wrap__ZNSt3__220__d2fixed_buffered_nEPcS0_dj(char* first, char* last,
                                                                    double number,
                                                                    uint32_t precision) {
  return print(first, last, "%.*f", number, precision);
}

std::to_chars_result __wrap__ZNSt3__218__d2exp_buffered_nEPcS0_dj(char* first, char* last,
                                                                  double number,
                                                                  uint32_t precision) {
  return print(first, last, "%.*e", number, precision);
}
}

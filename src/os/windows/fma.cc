// MinGW's fma and fmaf round more than once, so these take their place.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace {

// digits * 2^exponent
struct Exact {
  __int128 digits;
  int exponent;
};

// It has 53 digits. The number is finite and not zero.
Exact exact(double number) {
  int exponent = 0;
  const double fraction = std::frexp(number, &exponent);
  return {static_cast<int64_t>(fraction * 0x1p53), exponent - 53};
}

// The lowest bit records whether anything was lost.
__int128 shifted_down(__int128 digits, int count) {
  count = std::min(count, 127);
  return digits >> count | (digits >> count << count != digits ? 1 : 0);
}

double rounded(Exact number) {
  const __int128 size = number.digits < 0 ? -number.digits : number.digits;
  const auto high = static_cast<uint64_t>(size >> 64);
  const int width =
      high != 0 ? 128 - std::countl_zero(high) : 64 - std::countl_zero(static_cast<uint64_t>(size));
  // Two bits are kept below the result's last.
  const int last = std::max(number.exponent + width - 53, -1074);
  const int extra = last - 2 - number.exponent;
  const auto kept = static_cast<int64_t>(extra >= 0 ? shifted_down(size, extra) : size << -extra);
  const double result = std::ldexp(static_cast<double>((kept + 1 + (kept >> 2 & 1)) >> 2), last);
  return number.digits < 0 ? -result : result;
}

}  // namespace

extern "C" double fma(double a, double b, double c) {
  if (!std::isfinite(a) || !std::isfinite(b) || a == 0 || b == 0) return a * b + c;
  if (!std::isfinite(c)) return c;
  if (c == 0) return a * b;
  // Both fill 126 bits at most, so bits are lost only where the sum cannot cancel.
  const Exact x = exact(a), y = exact(b), z = exact(c);
  Exact larger{x.digits * y.digits << 20, x.exponent + y.exponent - 20};
  Exact smaller{z.digits << 73, z.exponent - 73};
  if (larger.exponent < smaller.exponent) std::swap(larger, smaller);
  larger.digits += shifted_down(smaller.digits, larger.exponent - smaller.exponent);
  return rounded(larger);
}

// The product is exact as a double. A sum that is rounded to odd may be rounded again.
extern "C" float fmaf(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double added = sum - product;
  const double error = (product - (sum - added)) + (c - added);
  if (!std::isfinite(sum) || error == 0) return static_cast<float>(sum);
  const uint64_t truncated = std::bit_cast<uint64_t>(sum) - ((sum < 0) != (error < 0) ? 1 : 0);
  return static_cast<float>(std::bit_cast<double>(truncated | 1));
}

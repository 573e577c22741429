#pragma once

#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/dim.h"
#include "base/dtype.h"

namespace mind {

template <class T>
inline constexpr bool kIs16BitFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat>;

// The definition of a cast: floats round once, integers wrap, float to integer truncates and
// saturates with NaN as 0, and anything but zero is true.
template <class To, class From>
To convert(From value) {
  if constexpr (kIs16BitFloat<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (kIs16BitFloat<To>) {
    if constexpr (std::is_integral_v<From> && sizeof(From) == 8) {
      // Folding the low bits into one keeps the step through double from rounding as well.
      const bool inexact_in_double = value >> 53 != 0 && value >> 53 != static_cast<From>(-1);
      if (inexact_in_double && (value & 0x7ff) != 0) value = (value & ~From{0x7ff}) | 0x800;
    }
    return To::from(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value > static_cast<From>(Limits::min())) return static_cast<To>(value);
    return value < 0 ? Limits::min() : 0;
  } else {
    return static_cast<To>(value);
  }
}

static_assert(std::endian::native == std::endian::little);

// One element of any dtype, held in the low bytes of `bits`.
struct Scalar {
  DType dtype = DType::kF32;
  uint64_t bits = 0;

  static Scalar load(DType dtype, const void* element) {
    Scalar scalar{dtype};
    std::memcpy(&scalar.bits, element, size_of(dtype));
    return scalar;
  }

  template <class T>
  static Scalar of(DType dtype, T value) {
    return visit_dtype(dtype, [&]<class Stored>(Stored) {
      const auto stored = convert<Stored>(value);
      Scalar scalar{dtype};
      std::memcpy(&scalar.bits, &stored, sizeof stored);
      return scalar;
    });
  }

  template <class T>
  T as() const {
    return visit_dtype(dtype, [&]<class Stored>(Stored stored) {
      std::memcpy(&stored, &bits, sizeof stored);
      return convert<T>(stored);
    });
  }

  Scalar cast(DType to) const;
  bool operator==(const Scalar&) const = default;
};

// The identities of max and min: the infinities, or an integer's limits.
Scalar lowest_of(DType dtype);
Scalar highest_of(DType dtype);

// Whether an integer dtype holds the extent, as a requirement: see dim.h.
bool must_fit(Dim extent, DType dtype);

void append_text(std::string& out, Scalar scalar);

}  // namespace mind

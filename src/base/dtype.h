#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mind {

// The 16-bit floats. Narrowing rounds once, to nearest even; widening is exact.
struct Half {
  uint16_t bits;
  static Half from(double value);
  explicit operator float() const;
};

struct BFloat {
  uint16_t bits;
  static BFloat from(double value);
  explicit operator float() const;
};

// A row's position is the dtype's number in the C interface, so a new row goes at the end. Nothing
// else may depend on the order. A bool is one byte that holds 0 or 1.
// clang-format off
#define MIND_DTYPES(ROW)                  \
  /* enumerator, name, element, kind */   \
  ROW(kBool, "bool", bool,     kBool)     \
  ROW(kU8,   "u8",   uint8_t,  kUnsigned) \
  ROW(kU16,  "u16",  uint16_t, kUnsigned) \
  ROW(kU32,  "u32",  uint32_t, kUnsigned) \
  ROW(kU64,  "u64",  uint64_t, kUnsigned) \
  ROW(kI8,   "i8",   int8_t,   kSigned)   \
  ROW(kI16,  "i16",  int16_t,  kSigned)   \
  ROW(kI32,  "i32",  int32_t,  kSigned)   \
  ROW(kI64,  "i64",  int64_t,  kSigned)   \
  ROW(kF16,  "f16",  Half,     kFloat)    \
  ROW(kBF16, "bf16", BFloat,   kFloat)    \
  ROW(kF32,  "f32",  float,    kFloat)    \
  ROW(kF64,  "f64",  double,   kFloat)
// clang-format on

enum class DType : uint8_t {
#define MIND_ROW(dtype, ...) dtype,
  MIND_DTYPES(MIND_ROW)
#undef MIND_ROW
};

enum class DTypeKind : uint8_t { kBool, kUnsigned, kSigned, kFloat };

struct DTypeTraits {
  char name[6];
  uint8_t size;
  DTypeKind kind;
};

inline constexpr DTypeTraits kDTypeTraits[] = {
#define MIND_ROW(dtype, name, Element, kind) {name, sizeof(Element), DTypeKind::kind},
    MIND_DTYPES(MIND_ROW)
#undef MIND_ROW
};
inline constexpr int kDTypeCount = std::size(kDTypeTraits);
constexpr int enumerator_count(DType /*any*/) { return kDTypeCount; }

constexpr const DTypeTraits& traits(DType dtype) { return kDTypeTraits[static_cast<int>(dtype)]; }
constexpr std::string_view name_of(DType dtype) { return traits(dtype).name; }
constexpr int size_of(DType dtype) { return traits(dtype).size; }
constexpr bool is_float(DType dtype) { return traits(dtype).kind == DTypeKind::kFloat; }
constexpr bool is_unsigned(DType dtype) { return traits(dtype).kind == DTypeKind::kUnsigned; }
constexpr bool is_integer(DType dtype) {
  return is_unsigned(dtype) || traits(dtype).kind == DTypeKind::kSigned;
}

// Kernels do arithmetic in bool, i32, u32, i64, u64, f32 and f64 only. A narrower value is widened
// to this dtype, and the result is rounded or wrapped back once.
constexpr DType compute_dtype(DType dtype) {
  if (dtype == DType::kBool || size_of(dtype) >= 4) return dtype;
  return is_float(dtype) ? DType::kF32 : DType::kI32;
}

std::optional<DType> dtype_from_name(std::string_view name);
void append_text(std::string& out, DType dtype);

// Calls `visitor(T{})` with the C++ type that stores `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
#define MIND_ROW(enumerator, name, Element, kind) \
  case DType::enumerator: return visitor(std::type_identity_t<Element>{});
    MIND_DTYPES(MIND_ROW)
#undef MIND_ROW
  }
  __builtin_unreachable();
}

template <class T>
constexpr DType dtype_of() {
#define MIND_ROW(dtype, name, Element, kind)  \
  if constexpr (std::is_same_v<T, Element>) { \
    return DType::dtype;                      \
  } else
  MIND_DTYPES(MIND_ROW)
#undef MIND_ROW
  {
    static_assert(sizeof(T) == 0, "no dtype has elements of this type");
  }
}

}  // namespace mind

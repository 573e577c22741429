#pragma once

#include <cstdint>
#include <string_view>

#include "base/dtype.h"

namespace mind {

// The element-wise functions: the one vocabulary that the graph and the kernels share.
// clang-format off
#define MIND_SCALAR_OPS(OP)                                                                       \
  /* enumerator, name, operands, dtypes, kind */                                                  \
  OP(kCast,       "cast",        1, kAny,     kPlain)   /* as `convert` in scalar.h */            \
  OP(kNeg,        "neg",         1, kNumber,  kPlain)                                             \
  OP(kAbs,        "abs",         1, kNumber,  kPlain)                                             \
  OP(kRelu,       "relu",        1, kNumber,  kPlain)   /* x <= 0 ? +0 : x */                     \
  OP(kFloor,      "floor",       1, kFloat,   kPlain)                                             \
  OP(kCeil,       "ceil",        1, kFloat,   kPlain)                                             \
  OP(kRound,      "round",       1, kFloat,   kPlain)   /* ties to even */                        \
  OP(kTrunc,      "trunc",       1, kFloat,   kPlain)                                             \
  OP(kSqrt,       "sqrt",        1, kFloat,   kPlain)                                             \
  OP(kExp,        "exp",         1, kFloat,   kPolynomial)                                        \
  OP(kFastExp,    "fast_exp",    1, kFloat,   kPolynomial) /* less accurate than exp */           \
  OP(kExpm1,      "expm1",       1, kFloat,   kPolynomial)                                        \
  OP(kLog,        "log",         1, kFloat,   kPolynomial)                                        \
  OP(kLog1p,      "log1p",       1, kFloat,   kPolynomial)                                        \
  OP(kSin,        "sin",         1, kFloat,   kPolynomial)                                        \
  OP(kCos,        "cos",         1, kFloat,   kPolynomial)                                        \
  OP(kTan,        "tan",         1, kFloat,   kPolynomial)                                        \
  OP(kAtan,       "atan",        1, kFloat,   kPolynomial)                                        \
  OP(kTanh,       "tanh",        1, kFloat,   kPolynomial)                                        \
  OP(kErf,        "erf",         1, kFloat,   kPolynomial)                                        \
  OP(kSigmoid,    "sigmoid",     1, kFloat,   kPolynomial)                                        \
  OP(kSoftplus,   "softplus",    1, kFloat,   kPolynomial)                                        \
  OP(kSilu,       "silu",        1, kFloat,   kPolynomial)                                        \
  OP(kGelu,       "gelu",        1, kFloat,   kPolynomial) /* the exact form, with erf */         \
  OP(kNot,        "not",         1, kBits,    kBitwise) /* logical on bool, else bitwise */       \
  OP(kPopCount,   "popcount",    1, kInteger, kBitwise)                                           \
  OP(kAdd,        "add",         2, kNumber,  kPlain)                                             \
  OP(kSub,        "sub",         2, kNumber,  kPlain)                                             \
  OP(kMul,        "mul",         2, kNumber,  kPlain)                                             \
  OP(kDiv,        "div",         2, kNumber,  kPlain)   /* integer x/0 is 0, MIN/-1 is MIN */     \
  OP(kRem,        "rem",         2, kNumber,  kPlain)   /* the sign of a; integer x%0 is 0 */     \
  OP(kPow,        "pow",         2, kNumber,  kPlain)   /* integer x**-n is exactly 1/x**n */     \
  OP(kMin,        "minimum",     2, kAny,     kPlain)   /* NaN wins, and -0 is below +0 */        \
  OP(kMax,        "maximum",     2, kAny,     kPlain)                                             \
  OP(kChainMul,   "chain_mul",   2, kFloat,   kPlain)   /* a == 0 ? +0 : a * b */                 \
  OP(kChainDiv,   "chain_div",   2, kFloat,   kPlain)   /* a == 0 ? +0 : a / b */                 \
  OP(kAnd,        "and",         2, kBits,    kBitwise)                                           \
  OP(kOr,         "or",          2, kBits,    kBitwise)                                           \
  OP(kXor,        "xor",         2, kBits,    kBitwise)                                           \
  OP(kShiftLeft,  "shift_left",  2, kInteger, kBitwise) /* a count past the width gives 0 */      \
  OP(kShiftRight, "shift_right", 2, kInteger, kBitwise) /* arithmetic on signed dtypes */         \
  OP(kRandomBits, "random_bits", 2, kU64,     kBitwise) /* Threefry-2x32-20, low word first */    \
  OP(kEqual,      "equal",       2, kAny,     kCompare)                                           \
  OP(kNotEqual,   "not_equal",   2, kAny,     kCompare)                                           \
  OP(kLess,       "less",        2, kAny,     kCompare)                                           \
  OP(kLessEqual,  "less_equal",  2, kAny,     kCompare)                                           \
  OP(kSelect,     "where",       3, kAny,     kPlain)   /* the first operand is bool */           \
  OP(kFma,        "fma",         3, kNumber,  kPlain)
// clang-format on

enum class ScalarOp : uint8_t {
#define MIND_ENUMERATOR(op, ...) op,
  MIND_SCALAR_OPS(MIND_ENUMERATOR)
#undef MIND_ENUMERATOR
};

enum class DTypeClass : uint8_t { kAny, kNumber, kFloat, kInteger, kBits, kU64 };

// A polynomial is one of the functions of src/math, and costs some thirty plain operations.
enum class ScalarOpKind : uint8_t { kPlain, kPolynomial, kBitwise, kCompare };

struct ScalarOpInfo {
  std::string_view name;
  int arity;
  DTypeClass dtypes;
  ScalarOpKind kind;
};

inline constexpr ScalarOpInfo kScalarOps[] = {
#define MIND_ROW(op, name, arity, dtypes, kind) \
  {name, arity, DTypeClass::dtypes, ScalarOpKind::kind},
    MIND_SCALAR_OPS(MIND_ROW)
#undef MIND_ROW
};
inline constexpr int kScalarOpCount = sizeof kScalarOps / sizeof kScalarOps[0];

constexpr int enumerator_count(ScalarOp /*any*/) { return kScalarOpCount; }

constexpr const ScalarOpInfo& info(ScalarOp op) { return kScalarOps[static_cast<int>(op)]; }

constexpr bool is_comparison(ScalarOp op) { return info(op).kind == ScalarOpKind::kCompare; }
constexpr bool is_polynomial(ScalarOp op) { return info(op).kind == ScalarOpKind::kPolynomial; }

constexpr bool contains(DTypeClass dtypes, DType dtype) {
  switch (dtypes) {
    case DTypeClass::kNumber: return dtype != DType::kBool;
    case DTypeClass::kFloat: return is_float(dtype);
    case DTypeClass::kInteger: return is_integer(dtype);
    case DTypeClass::kBits: return !is_float(dtype);
    case DTypeClass::kU64: return dtype == DType::kU64;
    case DTypeClass::kAny: break;
  }
  return true;
}

// On bool, min is "all" and max is "any". The arg kinds give i64.
enum class ReduceKind : uint8_t { kSum, kProd, kMin, kMax, kArgMin, kArgMax };

inline constexpr std::string_view kReduceNames[] = {"sum", "prod",   "min",
                                                    "max", "argmin", "argmax"};
constexpr int enumerator_count(ReduceKind /*any*/) { return std::size(kReduceNames); }
constexpr std::string_view name_of(ReduceKind kind) { return kReduceNames[static_cast<int>(kind)]; }

constexpr bool gives_index(ReduceKind kind) {
  return kind == ReduceKind::kArgMin || kind == ReduceKind::kArgMax;
}
// The result is one of the elements or its position, so no order of visiting them changes it.
constexpr bool picks_element(ReduceKind kind) {
  return kind != ReduceKind::kSum && kind != ReduceKind::kProd;
}

}  // namespace mind

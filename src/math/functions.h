// The maths functions by their ScalarOp, for any lane type. docs/reference/maths.md gives their
// accuracy.
#pragma once

#include "base/scalar_op.h"
#include "math/error_function.h"
#include "math/exponential.h"
#include "math/logarithm.h"
#include "math/remainder.h"
#include "math/trigonometry.h"

namespace mind::math {

// clang-format off
#define MIND_UNARY_FUNCTIONS(F)                                                              \
  F(kExp, exp) F(kFastExp, fast_exp) F(kExpm1, expm1) F(kLog, log) F(kLog1p, log1p)          \
  F(kSin, sin) F(kCos, cos) F(kTan, tan) F(kAtan, atan) F(kTanh, tanh) F(kErf, erf)          \
  F(kSigmoid, sigmoid) F(kSoftplus, softplus) F(kSilu, silu) F(kGelu, gelu)
#define MIND_BINARY_FUNCTIONS(F) F(kRem, rem) F(kPow, pow)
// clang-format on

// A unary function ignores `y`.
template <ScalarOp kOp, class L>
MIND_LANE_FUNCTION Vector<L> evaluate(L l, Vector<L> x, [[maybe_unused]] Vector<L> y) {
#define MIND_UNARY(op, name) \
  if constexpr (kOp == ScalarOp::op) return name(l, x);
#define MIND_BINARY(op, name) \
  if constexpr (kOp == ScalarOp::op) return name(l, x, y);
  MIND_UNARY_FUNCTIONS(MIND_UNARY)
  MIND_BINARY_FUNCTIONS(MIND_BINARY)
#undef MIND_UNARY
#undef MIND_BINARY
}

}  // namespace mind::math

// Element-wise functions. They broadcast as NumPy does, and two tensors' dtypes must match.
#pragma once

#include "ir/primitives.h"

namespace mind {

// A tensor, or a plain number or an extent that takes the dtype of the tensor beside it. A float
// beside an integer tensor, or an integer that the dtype cannot hold, is E2004.
class Operand {
 public:
  Operand(Value tensor) : tensor_(tensor) {}
  Operand(Scalar number) : number_(number) {}
  Operand(Dim extent)
      : number_{DType::kI64, static_cast<uint64_t>(extent.word())},
        is_symbolic_(!extent.is_fixed()) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number)
      : number_(Scalar::load(dtype_of<T>(), &number)) {}

  // Null for a number.
  Value tensor() const { return tensor_; }
  // This pins an extent.
  Scalar number() const {
    return is_symbolic_ ? Scalar::of(DType::kI64, int64_t{extent()}) : number_;
  }
  bool is_symbolic() const { return is_symbolic_; }
  // Of an integer.
  Dim extent() const {
    return is_symbolic_ ? Dim::from_word(static_cast<int64_t>(number_.bits))
                        : Dim(number_.as<int64_t>());
  }
  DType number_dtype() const { return number_.dtype; }
  // The tensor as it is, or the number as a literal of this dtype. `op` is for the message.
  Value staged(std::string_view op, Builder& builder, DType dtype) const;
  Value beside(std::string_view op, Value other) const {
    return tensor_ ? tensor_ : staged(op, other.builder(), other.dtype());
  }

 private:
  Value tensor_;
  Scalar number_;
  bool is_symbolic_ = false;
};

}  // namespace mind

namespace mind::ops {

// Any function of scalar_op.h but the cast. Here and below, at least one operand is a tensor.
Value apply(ScalarOp op, List<Operand> operands);

using prim::cast;
using prim::stop_gradient;

Value neg(Value x);
Value abs(Value x);
Value sign(Value x);
Value square(Value x);
Value reciprocal(Value x);
Value sqrt(Value x);
Value rsqrt(Value x);
Value exp(Value x);
Value fast_exp(Value x);
Value expm1(Value x);
Value log(Value x);
Value log1p(Value x);
Value sin(Value x);
Value cos(Value x);
Value tan(Value x);
Value atan(Value x);
Value tanh(Value x);
Value erf(Value x);

// These four leave integers as they are.
Value floor(Value x);
Value ceil(Value x);
Value round(Value x);
Value trunc(Value x);

Value relu(Value x);
Value sigmoid(Value x);
Value softplus(Value x);
Value silu(Value x);
Value gelu(Value x);

Value isnan(Value x);
Value isinf(Value x);
Value isfinite(Value x);

Value add(Operand a, Operand b);
Value sub(Operand a, Operand b);
Value mul(Operand a, Operand b);
// C's pair: integers truncate, and the remainder has the sign of a.
Value div(Operand a, Operand b);
Value rem(Operand a, Operand b);
// Python's pair: the quotient rounds down, and the remainder has the sign of b.
Value floor_div(Operand a, Operand b);
Value mod(Operand a, Operand b);
// A literal exponent of 0, 1, 2, 3, 4, -1 or 0.5 takes the short form in
// docs/reference/numerics.md.
Value pow(Operand base, Operand exponent);
Value minimum(Operand a, Operand b);
Value maximum(Operand a, Operand b);
Value clamp(Value x, Operand low, Operand high);
Value fma(Operand a, Operand b, Operand c);
Value lerp(Operand from, Operand to, Operand weight);
// Two numbers give f32 if either is a float, and otherwise i64 or bool.
Value where(Value condition, Operand a, Operand b);

Value eq(Operand a, Operand b);
Value ne(Operand a, Operand b);
Value lt(Operand a, Operand b);
Value le(Operand a, Operand b);
Value gt(Operand a, Operand b);
Value ge(Operand a, Operand b);

// Logical on bool, bitwise on integers.
Value bit_not(Value x);
Value bit_and(Operand a, Operand b);
Value bit_or(Operand a, Operand b);
Value bit_xor(Operand a, Operand b);
Value shift_left(Operand a, Operand b);
Value shift_right(Operand a, Operand b);

}  // namespace mind::ops

namespace mind {

// C++ leaves the order of evaluation of operands open. That changes the order of the nodes, on
// which no result depends, gradients included.
inline Value operator-(Value x) { return ops::neg(x); }
inline Value operator~(Value x) { return ops::bit_not(x); }
inline Value operator+(Operand a, Operand b) { return ops::add(a, b); }
inline Value operator-(Operand a, Operand b) { return ops::sub(a, b); }
inline Value operator*(Operand a, Operand b) { return ops::mul(a, b); }
inline Value operator/(Operand a, Operand b) { return ops::div(a, b); }
inline Value operator&(Operand a, Operand b) { return ops::bit_and(a, b); }
inline Value operator|(Operand a, Operand b) { return ops::bit_or(a, b); }

}  // namespace mind

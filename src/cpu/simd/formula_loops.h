// Element-wise formulas that are compiled whole. On a short row, one op at a time would spend as
// long between the ops as in them. A formula is a type, from which come both its loop and the
// pattern that map/formula_map.cc looks for.
#pragma once

#include <cstdint>

#include "base/scalar_op.h"
#include "cpu/isa.h"

namespace mind::cpu::formulas {

template <int kIndex>
struct Input {};
template <ScalarOp kOp, class... Operands>
struct Apply {};
template <int kInputCount, class... Outputs>
struct Formula {};

template <class A, class B>
using Add = Apply<ScalarOp::kAdd, A, B>;
template <class A, class B>
using Sub = Apply<ScalarOp::kSub, A, B>;
template <class A, class B>
using Mul = Apply<ScalarOp::kMul, A, B>;
template <class A>
using Sigmoid = Apply<ScalarOp::kSigmoid, A>;
template <class A>
using Tanh = Apply<ScalarOp::kTanh, A>;

// The inputs are the four gates and the cell.
using NextCell = Add<Mul<Sigmoid<Input<0>>, Tanh<Input<2>>>, Mul<Sigmoid<Input<1>>, Input<4>>>;
using Lstm = Formula<5, NextCell, Mul<Sigmoid<Input<3>>, Tanh<NextCell>>>;

// The inputs are two shares of each of the three gates, and the state.
using Candidate = Tanh<Add<Input<4>, Mul<Sigmoid<Add<Input<0>, Input<1>>>, Input<5>>>>;
using Update = Sigmoid<Add<Input<2>, Input<3>>>;
using Gru = Formula<7, Add<Candidate, Mul<Sub<Input<6>, Candidate>, Update>>>;

inline constexpr int kMostPlaces = 8;

// In f32. `places` has the inputs and then the outputs, each of which may be an input.
using Loop = void (*)(float* const* places, int64_t count);

struct Loops {
  Loop lstm;
  Loop gru;
};

// Null where a multiply-add has to be emulated, or vectors have no size.
template <Isa>
Loops loops();

}  // namespace mind::cpu::formulas

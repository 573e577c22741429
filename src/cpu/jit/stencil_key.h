// The machine that stencils make up, and the names by which the compiler asks for them.
//
// A loop works on a trip of elements at a time, in four registers of two vectors each. A value of
// up to four bytes has a 32-bit lane, in which a bool is all ones or zero. In a wide loop, one with
// values of eight bytes, a trip is half as long and the smaller values repeat in both vectors.
#pragma once

#include "base/scalar_op.h"

namespace mind::cpu::jit {

using StencilKey = uint32_t;

enum class Form : uint8_t {
  kEnter,        // Jumps to the label if there is no whole trip.
  kRepeat,       // Advances, and jumps to the label while whole trips are left.
  kLeaveIfDone,  // Goes on only if there is a partial trip.
  kRepeatOne,    // Advances by one element, and jumps to the label while any are left.
  kLeave,
  kPrefetch,  // What a later trip will store.
  kMove,
  kLoad,
  kStore,          // From kA.
  kApply,          // To kA, kB and kC in that order, into kA.
  kApplyToMemory,  // To kA and two vectors in memory.
  kCast,           // In kA.
  kHold,           // Puts a place's address in a spare register. Not every build has it.
};

inline constexpr int kSpareRegisters = 4;  // On x86-64, r8 to r11.

enum class Register : uint8_t { kA, kB, kC, kD };

// How much memory a load or store touches. The partial ones stop at the end of the block. A
// uniform is read at the start of its place, and the others at the loop's position.
enum class Span : uint8_t {
  kTwoVectors,
  kOneVector,
  kPartOfTwo,
  kPartOfOne,
  kOneElement,
  kUniform
};

template <class A = int, class B = int, class C = int>
constexpr StencilKey stencil_key(Form form, A a = {}, B b = {}, C c = {}) {
  return static_cast<uint32_t>(form) << 24 | static_cast<uint32_t>(a) << 16 |
         static_cast<uint32_t>(b) << 8 | static_cast<uint32_t>(c);
}

// Dtypes of one size share their loads and stores. A bool has its own, as its lane is a mask.
constexpr DType moved_as(DType dtype) {
  if (dtype == DType::kBool) return dtype;
  constexpr DType kBySize[] = {DType::kU8, DType::kU16, DType::kU32, DType::kU64};
  return kBySize[__builtin_ctz(size_of(dtype))];
}

constexpr StencilKey loop_key(Form form, bool is_wide) { return stencil_key(form, is_wide); }
constexpr StencilKey move_key(Register to, Register from) {
  return stencil_key(Form::kMove, to, from);
}
constexpr StencilKey load_key(Register to, DType dtype, Span span) {
  return stencil_key(Form::kLoad, to, moved_as(dtype), span);
}
constexpr StencilKey store_key(DType dtype, Span span) {
  return stencil_key(Form::kStore, Register::kA, moved_as(dtype), span);
}
constexpr StencilKey prefetch_key(DType dtype) {
  return stencil_key(Form::kPrefetch, size_of(dtype));
}
constexpr StencilKey hold_key(size_t spare) { return stencil_key(Form::kHold, spare); }
constexpr StencilKey cast_key(DType from, DType to) { return stencil_key(Form::kCast, from, to); }

// `dtype` is that of the last operand. A bool's lane orders and combines as a u32 does.
constexpr StencilKey apply_key(ScalarOp op, DType dtype) {
  return stencil_key(Form::kApply, op, dtype == DType::kBool ? DType::kU32 : dtype);
}
constexpr StencilKey apply_to_memory_key(ScalarOp op, DType dtype) {
  return stencil_key(Form::kApplyToMemory, op, dtype);
}

}  // namespace mind::cpu::jit

// The stencils of cpu/jit/stencil_key.h. This file is compiled but never linked:
// tools/extract_stencils.py takes each function's bytes, and its relocations as the holes.
#include <array>
#include <utility>

#include "cpu/jit/stencil_key.h"
#include "cpu/simd/stencils/stencil_bodies.h"

// As arguments of a tail call, all of these stay in registers from one stencil to the next. `whole`
// is where the whole trips end, and after them it is the mask of the partial one.
#define MIND_PARAMETERS                                                                          \
  std::byte *const *places, size_t count, size_t position, size_t whole, Raw a0, Raw a1, Raw b0, \
      Raw b1, Raw c0, Raw c1, Raw d0, Raw d1
#define MIND_ARGUMENTS                                                                  \
  places, count, position, whole, a.first.raw, a.second.raw, b.first.raw, b.second.raw, \
      c.first.raw, c.second.raw, d.first.raw, d.second.raw

namespace mind::cpu::jit {

using Raw = decltype(Words().raw);

extern "C" [[gnu::visibility("hidden")]] void mind_hole_next(MIND_PARAMETERS);
extern "C" [[gnu::visibility("hidden")]] void mind_hole_label(MIND_PARAMETERS);

namespace {

HWY_INLINE std::byte* patched_place(std::byte* const* places) {
  std::byte* address = nullptr;
#if HWY_ARCH_X86
  asm("movq mind_hole_place(%1), %0" : "=r"(address) : "D"(places));
#else
  asm("ldr %0, [%1, #:lo12:mind_hole_place]" : "=r"(address) : "r"(places));
#endif
  return address;
}

// Code compiled for SSE is slow until the upper halves of the registers are cleared.
HWY_INLINE void leave() {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("vzeroupper");
#endif
}

template <int kRegister>
HWY_INLINE Slot& pick(Slot& a, Slot& b, Slot& c, Slot& d) {
  return kRegister == 0 ? a : kRegister == 1 ? b : kRegister == 2 ? c : d;
}

template <StencilKey kKey>
#if !HWY_COMPILER_CLANG
[[gnu::noipa]]  // Or else equal stencils become jumps to one another.
#endif
[[gnu::flatten]] void
stencil(MIND_PARAMETERS) {
  constexpr auto kForm = static_cast<Form>(kKey >> 24);
  constexpr uint8_t kFirst = kKey >> 16 & 255;
  constexpr uint8_t kSecond = kKey >> 8 & 255;
  constexpr uint8_t kThird = kKey & 255;
  constexpr size_t kTrip = kFirst != 0 ? kWordLanes : 2 * kWordLanes;
  Slot a{Words{a0}, Words{a1}};
  Slot b{Words{b0}, Words{b1}};
  Slot c{Words{c0}, Words{c1}};
  Slot d{Words{d0}, Words{d1}};
  if constexpr (kForm == Form::kEnter) {
    position = 0;
    whole = count & -kTrip;
    if (whole == 0) return mind_hole_label(MIND_ARGUMENTS);
  } else if constexpr (kForm == Form::kRepeat) {
    position += kTrip;
#if HWY_ARCH_X86
    // g++ has no conditional tail call, and would spend two jumps on each trip. The constraints
    // keep the two integers in their argument registers.
    asm volatile("cmpq %1, %0; jne mind_hole_label" : "+d"(position), "+c"(whole) : : "cc");
#else
    if (HWY_LIKELY(position != whole)) return mind_hole_label(MIND_ARGUMENTS);
#endif
  } else if constexpr (kForm == Form::kLeaveIfDone) {
    if (HWY_UNLIKELY(position == count)) return leave();
    if constexpr (kThisIsa == Isa::kAvx512) whole = (size_t{1} << (count - position)) - 1;
  } else if constexpr (kForm == Form::kRepeatOne) {
    if (HWY_LIKELY(++position != count)) return mind_hole_label(MIND_ARGUMENTS);
  } else if constexpr (kForm == Form::kPrefetch) {
    constexpr size_t kAheadBytes = 2048;
    const std::byte* const ahead = patched_place(places) + position * kFirst + kAheadBytes;
    __builtin_prefetch(ahead);
    if constexpr (sizeof(Slot) > 64) __builtin_prefetch(ahead + 64);
#ifdef MIND_HAS_SPARE_REGISTERS
  } else if constexpr (kForm == Form::kHold) {
    asm volatile("movq mind_hole_place(%0), %%r%c1" : : "D"(places), "i"(8 + kFirst));
#endif
  } else if constexpr (kForm == Form::kLeave) {
    return leave();
  } else if constexpr (kForm == Form::kMove) {
    pick<kFirst>(a, b, c, d) = pick<kSecond>(a, b, c, d);
  } else if constexpr (kForm == Form::kLoad) {
    pick<kFirst>(a, b, c, d) =
        load_slot<TypeOf<kSecond>, Span{kThird}>(patched_place(places), position, whole);
  } else if constexpr (kForm == Form::kStore) {
    store_slot<TypeOf<kSecond>, Span{kThird}>(a, patched_place(places), position, whole);
  } else if constexpr (kForm == Form::kApply) {
    a = apply_to_slots<ScalarOp{kFirst}, TypeOf<kSecond>>(a, b, c);
  } else if constexpr (kForm == Form::kApplyToMemory) {
    using T = TypeOf<kSecond>;
    std::byte* place = patched_place(places);
    const auto apply = [&] {
      const Slot second = load_slot<T, Span::kTwoVectors>(place, position, whole);
      return apply_to_slots<ScalarOp{kFirst}, T>(a, second, second);
    };
    a.first = apply().first;
#if HWY_ARCH_X86
    // g++ would read the upper vector first, against the direction of the stream.
    asm volatile("" : "+v"(a.first.raw), "+r"(place), "+r"(position) : : "memory");
#endif
    a.second = apply().second;
  } else {
    a = cast_slot<TypeOf<kSecond>, TypeOf<kFirst>>(a);
  }
  return mind_hole_next(MIND_ARGUMENTS);
}

// An op without a stencil runs as a precompiled loop between two generated ones.
constexpr bool has_stencil(ScalarOp op, DType dtype) {
  using enum ScalarOp;
  if (op == kCast || size_of(dtype) < 4 || !contains(info(op).dtypes, dtype)) return false;
  if (is_maths_function(op, is_float(dtype))) {
    // Only with 32 vector registers is there room to interleave two polynomials.
    const bool is_short =
        op == kExp || op == kFastExp || op == kTanh || op == kSigmoid || op == kSilu;
    return is_short && dtype == DType::kF32 && kThisIsa == Isa::kAvx512;
  }
  if (is_float(dtype)) return op != kFma || HWY_NATIVE_FMA != 0;
  return op != kDiv && op != kRem && op != kPow && op != kPopCount && op != kRandomBits;
}

constexpr bool has_stencil(DType from, DType to) {
  const auto is_compute = [](DType dtype) { return compute_dtype(dtype) == dtype; };
  const auto widens_to = [&](DType narrow, DType wide) {
    return !is_compute(narrow) && (wide == DType::kF32 || wide == compute_dtype(narrow));
  };
  return from != to &&
         ((is_compute(from) && is_compute(to)) || widens_to(from, to) || widens_to(to, from));
}

struct Keys {
  std::array<StencilKey, 512> keys = {};
  size_t count = 0;

  constexpr void add(StencilKey key) { keys[count++] = key; }

  constexpr void add_accesses(DType dtype) {
    using enum Span;
    for (const Span span :
         {kTwoVectors, kOneVector, kPartOfTwo, kPartOfOne, kOneElement, kUniform}) {
      if (span == kOneElement && kThisIsa == Isa::kAvx512) continue;
      if ((span == kPartOfTwo || span == kPartOfOne) && kThisIsa != Isa::kAvx512) continue;
      if ((span == kOneVector || span == kPartOfOne) && size_of(dtype) == 8) continue;
      for (const Register to : {Register::kA, Register::kB, Register::kC}) {
        add(load_key(to, dtype, span));
      }
      if (span != kUniform) add(store_key(dtype, span));
    }
  }
};

constexpr Keys list_keys() {
  Keys list;
  for (const Form form : {Form::kEnter, Form::kRepeat}) {
    for (const bool is_wide : {false, true}) list.add(loop_key(form, is_wide));
  }
  list.add(stencil_key(Form::kLeaveIfDone));
  list.add(stencil_key(Form::kRepeatOne));
  list.add(stencil_key(Form::kLeave));
#ifdef MIND_HAS_SPARE_REGISTERS
  for (int spare = 0; spare < kSpareRegisters; ++spare) list.add(hold_key(spare));
#endif
  for (const DType dtype : {DType::kU32, DType::kU64}) list.add(prefetch_key(dtype));
  for (uint8_t to = 0; to < 4; ++to) {
    for (uint8_t from = 0; from < 4; ++from) {
      if (to != from) list.add(move_key(Register{to}, Register{from}));
    }
  }
  for (const ScalarOp op : {ScalarOp::kAdd, ScalarOp::kSub, ScalarOp::kMul}) {
    for (const DType dtype : {DType::kF32, DType::kF64}) list.add(apply_to_memory_key(op, dtype));
  }
  for (uint8_t i = 0; i < kDTypeCount; ++i) {
    const DType dtype{i};
    if (moved_as(dtype) == dtype) list.add_accesses(dtype);
    for (uint8_t op = 0; op < kScalarOpCount; ++op) {
      if (has_stencil(ScalarOp{op}, dtype)) list.add(apply_key(ScalarOp{op}, dtype));
    }
    for (uint8_t to = 0; to < kDTypeCount; ++to) {
      if (has_stencil(dtype, DType{to})) list.add(cast_key(dtype, DType{to}));
    }
  }
  return list;
}

constexpr Keys kKeys = list_keys();

struct Address {
  void (*function)(MIND_PARAMETERS);
};

template <size_t... kIndices>
constexpr auto instantiate(std::index_sequence<kIndices...> /*indices*/) {
  return std::array<Address, sizeof...(kIndices)>{Address{stencil<kKeys.keys[kIndices]>}...};
}

[[gnu::used]] constexpr auto kStencils = instantiate(std::make_index_sequence<kKeys.count>());

}  // namespace
}  // namespace mind::cpu::jit

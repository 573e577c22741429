// What an expression gives while a program is staged. Only tensors reach the graph.
#pragma once

#include <algorithm>

#include "base/symbols.h"
#include "ir/graph.h"
#include "lang/syntax/tree.h"

namespace mind::lang {

struct Compound;
struct Formula;
struct Frame;
struct Slot;

// How far a number's dtype bends to what it meets, from most to least.
enum class Adapts : uint8_t {
  kUntyped,  // A literal, a dimension, a loop counter, or a scalar made of those. Held in 64 bits.
  kListed,   // A list of those. Arithmetic fixes the default dtype, unless it needs an i64.
  kIndex,    // What argmax gives: an i64 that takes any integer dtype.
  kFixed,
};

// A dtype and how firm it is. Below kIndex, the dtype is the default: i32, i64 or f32.
struct Typing {
  DType dtype = DType::kI32;
  Adapts adapts = Adapts::kUntyped;

  bool operator==(const Typing&) const = default;
};

// What two numbers take when they meet.
inline Typing combine(Typing a, Typing b) {
  if (a.adapts >= Adapts::kIndex || b.adapts >= Adapts::kIndex) return a.adapts >= b.adapts ? a : b;
  const bool is_b_wider = is_float(b.dtype) || a.dtype == DType::kI32;
  return {is_b_wider ? b.dtype : a.dtype, std::max(a.adapts, b.adapts)};
}

struct Object;
Scalar pinned_value(const Object& number);

struct Object {
  enum Kind : uint8_t {
    kUnset,   // A variable or a symbol that has no value yet.
    kNever,   // What code gives that has left by `return`, `break` or `continue`.
    kPoison,  // Not known, after a mistake or in a check. Using it gives poison and no error.
    kNumber,  // Known now. A float with a dtype is a kTensor, so that run time does its arithmetic.
    kTensor,
    kString,
    kDType,
    kState,  // Only in a variable's slot: it stands for `slot`.
             // These have a `compound`.
    kTuple,
    kList,
    kRecord,    // The items are in the order of the struct, which is `syntax`.
    kRange,     // Start, end, step and perhaps a typed 0 for the counter. One left out is `()`.
    kFunction,  // `syntax`, and the `frame` around it.
    kType,      // Likewise, for a struct or an alias.
    kDeferred,  // Likewise, for a top-level constant that has not been worked out yet.
    kBuiltin,   // `builtin`, with the items as its first arguments.
  };

  Kind kind = kUnset;
  DType dtype = DType::kF32;
  Adapts adapts = Adapts::kFixed;
  bool symbolic = false;  // In a check: a number that only a specialisation knows.
  bool is_wide = false;   // Integers in the graph that adapt, and may not fit in an i32.
  // A number that is made from symbolic extents. An integer is a `Dim`, and a float has a
  // `formula`.
  bool is_open = false;
  union {
    uint64_t bits = 0;
    NodeId node;
    const std::string_view* text;
    const Compound* compound;
    const Formula* formula;
    Slot* slot;
  };

  static Object number(Scalar value, Adapts adapts = Adapts::kFixed, bool symbolic = false) {
    return {kNumber, value.dtype, adapts, symbolic, false, false, {value.bits}};
  }
  static Object of_extent(Dim value, DType dtype = DType::kI64, Adapts adapts = Adapts::kUntyped) {
    const bool only_checks = !value.is_fixed() && value.expression()->table->only_checks();
    return {kNumber,
            dtype,
            adapts,
            only_checks,
            false,
            !value.is_fixed(),
            {static_cast<uint64_t>(value.word())}};
  }
  static Object integer(int64_t value, bool symbolic = false) {
    return number({DType::kI64, static_cast<uint64_t>(value)}, Adapts::kUntyped, symbolic);
  }
  static Object boolean(bool value, bool symbolic = false) {
    return number({DType::kBool, value ? 1U : 0U}, Adapts::kFixed, symbolic);
  }
  static Object of(Kind kind, const Compound* compound) {
    Object object{kind};
    object.compound = compound;
    return object;
  }
  static Object unit();

  // This pins the extents that an open number is made from.
  Scalar scalar() const { return is_open ? pinned_value(*this) : Scalar{dtype, bits}; }
  // Of an integer. A u64 that no i64 holds counts as the largest.
  Dim extent() const {
    if (is_open) return Dim::from_word(static_cast<int64_t>(bits));
    return dtype == DType::kU64 && bits > INT64_MAX ? INT64_MAX : scalar().as<int64_t>();
  }
  std::span<const Object> items() const;
  Typing typing() const;

  bool is_unknown() const { return kind == kNever || kind == kPoison; }
  bool holds_unknown() const;
  bool is_unit() const { return kind == kTuple && items().empty(); }
  bool is_sequence() const { return kind == kTuple || kind == kList; }
  bool has_parts() const { return is_sequence() || kind == kRecord; }
  bool is_callable() const {
    return kind == kFunction || kind == kBuiltin || kind == kDType || kind == kType;
  }
  // A number, a tensor, or nested lists of those.
  bool is_numeric() const;
  // A list that is known now, and so is one tensor and not several things.
  bool is_number_list() const;
  bool same_as(const Object& other) const {
    if (kind == kString && other.kind == kString) return *text == *other.text;
    return kind == other.kind && dtype == other.dtype && adapts == other.adapts &&
           symbolic == other.symbolic && is_open == other.is_open && bits == other.bits;
  }
};

struct Compound {
  std::span<const Object> items;
  const Syntax* syntax = nullptr;
  Frame* frame = nullptr;
  const Builtin* builtin = nullptr;
  bool is_shape = false;  // `==` compares it whole.

  // These follow from the items.
  bool holds_unknown = false;
  bool is_numeric = true;
  bool only_numbers = true;
  bool holds_open = false;
  Typing typing{DType::kI32, Adapts::kListed};
  uint32_t depth = 0;
  int64_t leaf_count = 0;
  mutable NodeId staged = kNoNode;  // The last tensor made of a list of numbers.
};

inline constexpr Compound kNoItems;
inline constexpr Object kPoison{Object::kPoison};
inline constexpr Object kNever{Object::kNever};

inline Object Object::unit() { return of(kTuple, &kNoItems); }
inline std::span<const Object> Object::items() const { return compound->items; }
inline bool Object::holds_unknown() const {
  return kind >= kTuple ? compound->holds_unknown : is_unknown();
}
inline bool Object::is_numeric() const {
  return kind == kNumber || kind == kTensor || (kind == kList && compound->is_numeric);
}
inline bool Object::is_number_list() const { return kind == kList && compound->only_numbers; }

inline Typing Object::typing() const {
  if (kind == kList) return compound->typing;
  if (adapts >= Adapts::kIndex) return {dtype, adapts};
  if (is_float(dtype)) return {DType::kF32, adapts};
  if (is_open)
    return {symbolic || stays_within(extent(), INT32_MIN, INT32_MAX) ? DType::kI32 : DType::kI64,
            adapts};
  const auto value = static_cast<int64_t>(bits);
  const bool needs_64_bits =
      kind == kNumber ? value != static_cast<int32_t>(value) && !symbolic : is_wide;
  return {needs_64_bits ? DType::kI64 : DType::kI32, adapts};
}

inline Typing counter_typing(const Object& range) {
  const std::span<const Object> parts = range.items();
  return parts.size() > 3 ? parts[3].typing() : combine(parts[0].typing(), parts[1].typing());
}

// Thrown where a check cannot go on without a value that only a specialisation has.
struct Undecided {};

}  // namespace mind::lang

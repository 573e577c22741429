// Writes the element-wise functions as scalar code, with the bits that the vector loops give.
#pragma once

#include <map>

#include "base/scalar_op.h"
#include "cpu/loop/scalar_code.h"

namespace mind::cpu::loop {

class ScalarWriter {
 public:
  // The frame's first slots are left to the caller.
  explicit ScalarWriter(int32_t reserved_slots) { code.slot_count = reserved_slots; }

  // An operation without an effect is written once, unless it is a load.
  Ref add(const Operation& operation);
  Ref new_slot() { return add({.op = Opcode::kSlot, .offset = code.slot_count++}); }
  int32_t slot_of(Ref slot) const { return code.operations[slot].offset; }
  Ref constant(uint64_t bits);
  Ref integer(Opcode op, Ref a, Ref b) { return add({op, 8, a, b}); }
  Ref select(Ref condition, Ref a, Ref b) { return add({Opcode::kSelect, 8, a, b, condition}); }

  // Whether `apply` can write it. `dtype` is that of the last operand.
  static bool is_inline(ScalarOp op, DType dtype, DType result);
  Ref apply(ScalarOp op, DType dtype, DType result, Ref a, Ref b = kNone, Ref c = kNone);

  ScalarCode code;
  std::map<uint64_t, Ref> constants;

 private:
  // These give kNone for what they cannot write.
  Ref cast(DType from, DType to, Ref a);
  Ref apply_to_floats(ScalarOp op, uint8_t size, Ref a, Ref b, Ref c);
  Ref apply_to_integers(ScalarOp op, DType dtype, Ref a, Ref b);

  std::map<Operation, Ref> written_;
};

}  // namespace mind::cpu::loop

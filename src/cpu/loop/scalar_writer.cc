#include "cpu/loop/scalar_writer.h"

namespace mind::cpu::loop {

Ref ScalarWriter::add(const Operation& operation) {
  const auto next = static_cast<Ref>(code.operations.size());
  if (operation.op != Opcode::kLoad && operation.op != Opcode::kStore &&
      operation.op != Opcode::kCall) {
    if (const Ref known = written_.try_emplace(operation, next).first->second; known != next)
      return known;
  }
  code.operations.push_back(operation);
  return next;
}

Ref ScalarWriter::constant(uint64_t bits) {
  const auto [entry, is_new] = constants.try_emplace(bits);
  if (is_new) entry->second = new_slot();
  return entry->second;
}

bool ScalarWriter::is_inline(ScalarOp op, DType dtype, DType result) {
  ScalarWriter trial(0);
  const Ref any = trial.new_slot();
  return trial.apply(op, dtype, result, any, any, any) != kNone;
}

Ref ScalarWriter::apply(ScalarOp op, DType dtype, DType result, Ref a, Ref b, Ref c) {
  if (op == ScalarOp::kCast) return cast(dtype, result, a);
  if (op == ScalarOp::kSelect) return select(a, b, c);
  if (op == ScalarOp::kNotEqual) {
    const Ref equal = apply(ScalarOp::kEqual, dtype, result, a, b);
    return equal == kNone ? kNone : integer(Opcode::kXor, equal, constant(1));
  }
  if (dtype == DType::kF32 || dtype == DType::kF64)
    return apply_to_floats(op, static_cast<uint8_t>(size_of(dtype)), a, b, c);
  const bool is_known = dtype == DType::kI64 || dtype == DType::kI32 || dtype == DType::kBool;
  return is_known ? apply_to_integers(op, dtype, a, b) : kNone;
}

Ref ScalarWriter::cast(DType from, DType to, Ref a) {
  if (from == to) return a;
  const bool to_float = to == DType::kF32 || to == DType::kF64;
  const auto size = static_cast<uint8_t>(size_of(to));
  if (from == DType::kF32 || from == DType::kF64)
    return to_float ? add({Opcode::kConvert, size, a}) : kNone;
  if (from != DType::kI64 && from != DType::kI32 && from != DType::kBool) return kNone;
  if (from == DType::kI32) a = add({Opcode::kSignExtend, 8, a});
  if (to_float) return add({Opcode::kFromInteger, size, a});
  return is_integer(to) && size >= 4 ? a : kNone;
}

Ref ScalarWriter::apply_to_floats(ScalarOp op, uint8_t size, Ref a, Ref b, Ref c) {
  using enum ScalarOp;
  const uint64_t sign = uint64_t{1} << (8 * size - 1);
  const auto of = [&](Opcode opcode, Ref x, Ref y) { return add({opcode, size, x, y}); };
  switch (op) {
    case kAdd: return of(Opcode::kAdd, a, b);
    case kSub: return of(Opcode::kSub, a, b);
    case kMul: return of(Opcode::kMul, a, b);
    case kDiv: return of(Opcode::kDiv, a, b);
    case kSqrt: return of(Opcode::kSqrt, a, kNone);
    case kFma: return add({Opcode::kFma, size, a, b, c});
    case kNeg: return of(Opcode::kFloatXor, a, constant(sign));
    case kAbs: return of(Opcode::kFloatAnd, a, constant(sign - 1));
    case kEqual: return of(Opcode::kEqual, a, b);
    case kLess: return of(Opcode::kLess, a, b);
    case kLessEqual: return of(Opcode::kLessEqual, a, b);
    case kRelu: return select(of(Opcode::kLessEqual, a, constant(0)), constant(0), a);
    case kChainMul:
    case kChainDiv: {
      const Ref plain = of(op == kChainMul ? Opcode::kMul : Opcode::kDiv, a, b);
      return select(of(Opcode::kEqual, a, constant(0)), constant(0), plain);
    }
    case kMin:
    case kMax: {
      // Equal operands differ at most in the sign of a zero, and the sum of others is a NaN.
      const Ref tie = integer(op == kMin ? Opcode::kOr : Opcode::kAnd, a, b);
      const Ref equal = of(Opcode::kEqual, a, b);
      const Ref undecided = select(equal, tie, of(Opcode::kAdd, a, b));
      const Ref unless_less = select(of(Opcode::kLess, b, a), op == kMin ? b : a, undecided);
      return select(of(Opcode::kLess, a, b), op == kMin ? a : b, unless_less);
    }
    default: return kNone;
  }
}

Ref ScalarWriter::apply_to_integers(ScalarOp op, DType dtype, Ref a, Ref b) {
  using enum ScalarOp;
  const auto compared = [&](Opcode opcode, Ref x, Ref y) {
    const Ref wide = cast(dtype, DType::kI64, x);
    return integer(opcode, wide, cast(dtype, DType::kI64, y));
  };
  switch (op) {
    case kAdd: return integer(Opcode::kIntegerAdd, a, b);
    case kSub: return integer(Opcode::kIntegerSub, a, b);
    case kMul: return integer(Opcode::kIntegerMul, a, b);
    case kNeg: return integer(Opcode::kIntegerSub, constant(0), a);
    case kAnd: return integer(Opcode::kAnd, a, b);
    case kOr: return integer(Opcode::kOr, a, b);
    case kXor: return integer(Opcode::kXor, a, b);
    case kNot: return integer(Opcode::kXor, a, constant(dtype == DType::kBool ? 1 : ~uint64_t{0}));
    case kEqual: return compared(Opcode::kIntegerEqual, a, b);
    case kLess: return compared(Opcode::kIntegerLess, a, b);
    case kLessEqual: {
      const Ref greater = compared(Opcode::kIntegerLess, b, a);
      return integer(Opcode::kXor, greater, constant(1));
    }
    case kMin: return select(compared(Opcode::kIntegerLess, a, b), a, b);
    case kMax: return select(compared(Opcode::kIntegerLess, a, b), b, a);
    default: return kNone;
  }
}

}  // namespace mind::cpu::loop

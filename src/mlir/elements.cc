#include "mlir/elements.h"

namespace mind::mlir {
namespace {

using enum ScalarOp;

bool is_signed_integer(DType dtype) { return is_integer(dtype) && !is_unsigned(dtype); }
int width_of(DType dtype) { return dtype == DType::kBool ? 1 : 8 * size_of(dtype); }

std::string predicate_of(ScalarOp op, DType dtype) {
  if (op == kEqual) return is_float(dtype) ? "oeq" : "eq";
  if (op == kNotEqual) return is_float(dtype) ? "une" : "ne";
  const char* kind = is_float(dtype) ? "o" : is_signed_integer(dtype) ? "s" : "u";
  return format("$0$1", {kind, op == kLess ? "lt" : "le"});
}

}  // namespace

Element ElementWriter::constant(Scalar value) {
  return {out_.value("arith.constant $0 : $1", {number_literal(value), value.dtype}), value.dtype};
}

Element ElementWriter::plain(std::string_view operation, List<Element> operands) {
  const DType dtype = operands.back().dtype;
  return {out_.value("$0 $1 : $2", {operation, names_of(operands), dtype}), dtype};
}

Element ElementWriter::compare(std::string_view predicate, const Element& a, const Element& b) {
  return {out_.value("arith.cmp$0 $1, $2, $3 : $4",
                     {is_float(a.dtype) ? "f" : "i", predicate, a, b, a.dtype}),
          DType::kBool};
}

Element ElementWriter::convert(std::string_view operation, const Element& x, DType to) {
  return {out_.value("arith.$0 $1 : $2 to $3", {operation, x, x.dtype, to}), to};
}

Element ElementWriter::select(const Element& condition, const Element& a, const Element& b) {
  return plain("arith.select", {condition, a, b});
}

Element ElementWriter::is_nan(const Element& x) {
  return is_float(x.dtype) ? compare("uno", x, x) : constant(DType::kBool, 0);
}

Element ElementWriter::apply(ScalarOp op, List<Element> operands) {
  std::vector<Element> x;
  for (const Element& operand : operands) x.push_back(cast(operand, compute_dtype(operand.dtype)));
  const DType dtype = x.back().dtype;
  if (is_comparison(op)) return compare(predicate_of(op, dtype), x[0], x[1]);
  if ((op == kMin || op == kMax) && operands[0].dtype == DType::kF16) {
    return cast(extreme_of(op, x[0], x[1]), DType::kF16);
  }
  const Element result = op == kSelect     ? select(x[0], x[1], x[2])
                         : is_float(dtype) ? on_floats(op, x)
                                           : on_integers(op, x);
  return cast(result, operands.back().dtype);
}

// The two orders differ only for a NaN or for zeros, and merging their bits settles both cases.
Element ElementWriter::extreme_of(ScalarOp op, const Element& a, const Element& b) {
  const DType word = a.dtype == DType::kF32 ? DType::kU32 : DType::kU64;
  const auto first_if_better = [&](const Element& first, const Element& second) {
    const Element is_better = compare(op == kMin ? "olt" : "ogt", first, second);
    return convert("bitcast", select(is_better, first, second), word);
  };
  const Element both[] = {first_if_better(a, b), first_if_better(b, a)};
  Element merged = plain("arith.ori", both);
  if (op == kMax) {
    const Element sign = constant({word, uint64_t{1} << (width_of(word) - 1)});
    merged = plain("arith.xori", {merged, plain("arith.andi", {plain("arith.xori", both), sign})});
  }
  return convert("bitcast", merged, a.dtype);
}

Element ElementWriter::on_floats(ScalarOp op, List<Element> x) {
  const DType dtype = x[0].dtype;
  switch (op) {
    case kNeg: return plain("arith.negf", x);
    case kAbs: return plain("math.absf", x);
    case kFloor: return plain("math.floor", x);
    case kCeil: return plain("math.ceil", x);
    case kRound: return plain("math.roundeven", x);
    case kTrunc: return plain("math.trunc", x);
    case kSqrt: return plain("math.sqrt", x);
    case kAdd: return plain("arith.addf", x);
    case kSub: return plain("arith.subf", x);
    case kMul: return plain("arith.mulf", x);
    case kDiv: return plain("arith.divf", x);
    case kMin: return plain("arith.minimumf", x);
    case kMax: return plain("arith.maximumf", x);
    case kFma: return plain("math.fma", x);
    case kRelu: {
      const Element zero = constant(dtype, 0);
      return select(compare("ole", x[0], zero), zero, x[0]);
    }
    case kChainMul:
    case kChainDiv: {
      const Element zero = constant(dtype, 0);
      const Element result = on_floats(op == kChainMul ? kMul : kDiv, x);
      return select(compare("oeq", x[0], zero), zero, result);
    }
    default:
      return {out_.value(x.size() == 1 ? "func.call $0($1) : ($3) -> $3"
                                       : "func.call $0($1, $2) : ($3, $3) -> $3",
                         {functions_.symbol(op, dtype, 0), x[0], x.back(), dtype}),
              dtype};
  }
}

Element ElementWriter::on_integers(ScalarOp op, List<Element> x) {
  const DType dtype = x[0].dtype;
  const bool is_signed = is_signed_integer(dtype);
  switch (op) {
    case kNeg: return plain("arith.subi", {constant(dtype, 0), x[0]});
    case kAbs: return is_signed ? plain("math.absi", x) : x[0];
    case kRelu: return on_integers(kMax, {x[0], constant(dtype, 0)});
    case kNot: return plain("arith.xori", {x[0], constant(dtype, -1)});
    case kPopCount: return plain("math.ctpop", x);
    case kAdd: return plain("arith.addi", x);
    case kSub: return plain("arith.subi", x);
    case kMul: return plain("arith.muli", x);
    case kMin: return plain(is_signed ? "arith.minsi" : "arith.minui", x);
    case kMax: return plain(is_signed ? "arith.maxsi" : "arith.maxui", x);
    case kAnd: return plain("arith.andi", x);
    case kOr: return plain("arith.ori", x);
    case kXor: return plain("arith.xori", x);
    case kFma: return plain("arith.addi", {plain("arith.muli", x.first(2)), x[2]});
    case kDiv:
    case kRem: return divide(op, x[0], x[1]);
    case kPow: return power(x[0], x[1]);
    case kShiftLeft:
    case kShiftRight: return shift(op, x[0], x[1]);
    case kRandomBits: return random_bits(x[0], x[1]);
    default: fail(Code::kInternal, info(op).name, " on ", dtype, " has no form in MLIR");
  }
}

// MLIR leaves x/0 and MIN/-1 undefined, so those divide by 1.
Element ElementWriter::divide(ScalarOp op, const Element& a, const Element& b) {
  const bool is_signed = is_signed_integer(a.dtype);
  const Element zero = constant(a.dtype, 0);
  const Element is_zero = compare("eq", b, zero);
  const Element negates = is_signed ? compare("eq", b, constant(a.dtype, -1)) : is_zero;
  const Element is_special = plain("arith.ori", {is_zero, negates});
  const Element divisor = select(is_special, constant(a.dtype, 1), b);
  if (op == kRem) return plain(is_signed ? "arith.remsi" : "arith.remui", {a, divisor});
  Element quotient = plain(is_signed ? "arith.divsi" : "arith.divui", {a, divisor});
  if (is_signed) quotient = select(negates, plain("arith.subi", {zero, a}), quotient);
  return select(is_zero, zero, quotient);
}

Element ElementWriter::power(const Element& base, const Element& exponent) {
  const Element zero = constant(base.dtype, 0);
  const Element one = constant(base.dtype, 1);
  Element result = one;
  Element square = base;
  Element bits = exponent;
  for (int i = 0; i < width_of(base.dtype); ++i) {
    const Element is_set = convert("trunci", bits, DType::kBool);
    result = plain("arith.muli", {result, select(is_set, square, one)});
    square = plain("arith.muli", {square, square});
    bits = plain("arith.shrui", {bits, one});
  }
  if (!is_signed_integer(base.dtype)) return result;
  const Element is_unit = compare("eq", plain("math.absi", {base}), one);
  return select(plain("arith.ori", {is_unit, compare("sge", exponent, zero)}), result, zero);
}

// A negative count is past the width too.
Element ElementWriter::shift(ScalarOp op, const Element& a, const Element& count) {
  const Element most = constant(a.dtype, width_of(a.dtype) - 1);
  const Element limited = plain("arith.minui", {count, most});
  if (op == kShiftRight && is_signed_integer(a.dtype)) return plain("arith.shrsi", {a, limited});
  const Element shifted = plain(op == kShiftLeft ? "arith.shli" : "arith.shrui", {a, limited});
  const Element fits = compare("ule", count, most);
  return select(fits, shifted, constant(a.dtype, 0));
}

// Threefry-2x32-20, as docs/reference/numerics.md gives it.
Element ElementWriter::random_bits(const Element& key, const Element& counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr DType kWord = DType::kU32;
  const Element half = constant(DType::kU64, 32);
  const auto high = [&](const Element& x) { return cast(plain("arith.shrui", {x, half}), kWord); };
  const auto add = [&](const Element& a, const Element& b) { return plain("arith.addi", {a, b}); };
  Element keys[3] = {cast(key, kWord), high(key)};
  keys[2] =
      plain("arith.xori", {plain("arith.xori", {keys[0], keys[1]}), constant(kWord, 0x1bd11bda)});
  Element x0 = add(cast(counter, kWord), keys[0]);
  Element x1 = add(high(counter), keys[1]);
  for (int round = 1; round <= 20; ++round) {
    const int places = kRotations[(round - 1) % 8];
    x0 = add(x0, x1);
    x1 = plain("arith.ori", {plain("arith.shli", {x1, constant(kWord, places)}),
                             plain("arith.shrui", {x1, constant(kWord, 32 - places)})});
    x1 = plain("arith.xori", {x1, x0});
    if (round % 4 != 0) continue;
    x0 = add(x0, keys[round / 4 % 3]);
    x1 = add(x1, add(keys[(round / 4 + 1) % 3], constant(kWord, round / 4)));
  }
  return plain("arith.ori",
               {cast(x0, DType::kU64), plain("arith.shli", {cast(x1, DType::kU64), half})});
}

// LLVM leaves casts to bf16, and those from f64 to f16, to a run-time library. These need none.
Element ElementWriter::cast(const Element& x, DType to) {
  const DType from = x.dtype;
  if (from == to) return x;
  if (from == DType::kF16) return cast(convert("extf", x, DType::kF32), to);
  if (from == DType::kBF16) {
    const Element bits = cast(convert("bitcast", x, DType::kU16), DType::kU32);
    const Element moved = plain("arith.shli", {bits, constant(DType::kU32, 16)});
    return cast(convert("bitcast", moved, DType::kF32), to);
  }
  if (to == DType::kF16) return convert("truncf", round_to_odd_float(x), to);
  if (to == DType::kBF16) return round_to_bfloat(round_to_odd_float(x));
  if (to == DType::kBool) return compare(predicate_of(kNotEqual, from), x, constant(from, 0));
  if (is_float(from)) {
    return is_float(to) ? convert(to == DType::kF64 ? "extf" : "truncf", x, to) : saturate(x, to);
  }
  if (is_float(to)) return convert(is_signed_integer(from) ? "sitofp" : "uitofp", x, to);
  if (width_of(to) == width_of(from)) return {x.name, to};
  if (width_of(to) < width_of(from)) return convert("trunci", x, to);
  return convert(is_signed_integer(from) ? "extsi" : "extui", x, to);
}

Element ElementWriter::saturate(const Element& x, DType to) {
  const Element low = constant(lowest_of(to).cast(x.dtype));
  const Element high = constant(highest_of(to).cast(x.dtype));
  const Element fits = plain("arith.andi", {compare("olt", low, x), compare("olt", x, high)});
  const Element in_range = select(fits, x, constant(x.dtype, 0));
  Element result = convert(is_unsigned(to) ? "fptoui" : "fptosi", in_range, to);
  result = select(compare("ole", x, low), constant(lowest_of(to)), result);
  return select(compare("oge", x, high), constant(highest_of(to)), result);
}

// Truncates to f32 and sets the last bit if that lost anything, so that a later rounding to 16 bits
// gives what a single one would.
Element ElementWriter::round_to_odd_float(Element x) {
  if (x.dtype == DType::kF32 || size_of(x.dtype) < 4) return cast(x, DType::kF32);
  if (is_integer(x.dtype) && size_of(x.dtype) == 8) {
    const Element low = constant(x.dtype, 0x7ff);
    const Element carry = plain("arith.addi", {plain("arith.andi", {x, low}), low});
    const Element folded =
        plain("arith.andi", {plain("arith.ori", {x, carry}), constant(x.dtype, ~0x7ff)});
    const Element size = on_integers(kAbs, {x});
    x = select(compare("ult", size, constant(x.dtype, int64_t{1} << 53)), x, folded);
  }
  const Element exact = cast(x, DType::kF64);
  const Element nearest = cast(exact, DType::kF32);
  const Element size = plain("math.absf", {exact});
  const Element rounded_size = plain("math.absf", {cast(nearest, DType::kF64)});
  const Element truncated =
      plain("arith.subi", {convert("bitcast", nearest, DType::kU32),
                           cast(compare("ogt", rounded_size, size), DType::kU32)});
  const Element is_inexact = cast(compare("one", rounded_size, size), DType::kU32);
  return convert("bitcast", plain("arith.ori", {truncated, is_inexact}), DType::kF32);
}

Element ElementWriter::round_to_bfloat(const Element& x) {
  constexpr DType kWord = DType::kU32;
  const Element places = constant(kWord, 16);
  const Element bits = convert("bitcast", x, kWord);
  const Element odd =
      plain("arith.andi", {plain("arith.shrui", {bits, places}), constant(kWord, 1)});
  const Element sum =
      plain("arith.addi", {plain("arith.addi", {bits, odd}), constant(kWord, 0x7fff)});
  const Element rounded =
      select(is_nan(x), constant(kWord, 0x7fc0), plain("arith.shrui", {sum, places}));
  return convert("bitcast", cast(rounded, DType::kU16), DType::kBF16);
}

}  // namespace mind::mlir

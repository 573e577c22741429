#include "mlir/maths.h"

#include <climits>

#define MIND_LANE_FUNCTION inline
#include "math/functions.h"

namespace mind::mlir {
namespace {

// One pass through a maths function. Where the source asks whether any lane is a rare case, the
// first `rare_answers` questions get a yes. The others get a no, and the results then hold only if
// no lane is set in `is_rare`.
struct Trace {
  Writer& out;
  DType dtype;
  int lanes;
  int rare_answers;
  std::string is_rare;
  std::vector<std::string> names;

  DType bits_dtype() const { return dtype == DType::kF32 ? DType::kU32 : DType::kU64; }

  // In the pattern, $0 to $2 are the operands, and $3 to $5 the types of floats, bits and masks.
  size_t write(std::string_view pattern, size_t a = 0, size_t b = 0, size_t c = 0) {
    names.push_back(
        out.value(pattern, {names[a], names[b], names[c], lanes_type(dtype, lanes),
                            lanes_type(bits_dtype(), lanes), lanes_type(DType::kBool, lanes)}));
    return names.size() - 1;
  }

  size_t constant(Scalar value) {
    names.push_back(
        out.value(lanes == 0 ? "arith.constant $0 : $1" : "arith.constant dense<$0> : $1",
                  {number_literal(value), lanes_type(value.dtype, lanes)}));
    return names.size() - 1;
  }

  bool takes_rare_path(size_t mask, bool where_clear) {
    if (rare_answers-- > 0) return true;
    if (where_clear) mask = write("arith.xori $0, $1 : $5", mask, constant({DType::kBool, 1}));
    is_rare = is_rare.empty() ? names[mask]
                              : out.value("arith.ori $0, $1 : $2",
                                          {is_rare, names[mask], lanes_type(DType::kBool, lanes)});
    return false;
  }
};

// The lane type whose primitives write MLIR. math/scalar_lanes.h says what each one means.
template <class Float>
struct TextLanes {
  using T = Float;
  struct V {
    size_t id;
  };
  struct U {
    size_t id;
  };
  struct M {
    size_t id;
  };
  static constexpr bool kHasScale = false;

  Trace* trace;

  template <class Result, class... Operands>
  Result write(const char* pattern, Operands... operands) const {
    return {trace->write(pattern, operands.id...)};
  }

  V operator()(T constant) const {
    return {trace->constant(Scalar::load(trace->dtype, &constant))};
  }
  U integer(uint64_t constant) const { return {trace->constant({trace->bits_dtype(), constant})}; }
  U bits(V a) const { return write<U>("arith.bitcast $0 : $3 to $4", a); }
  V from_bits(U a) const { return write<V>("arith.bitcast $0 : $4 to $3", a); }

  V add(V a, V b) const { return write<V>("arith.addf $0, $1 : $3", a, b); }
  V sub(V a, V b) const { return write<V>("arith.subf $0, $1 : $3", a, b); }
  V mul(V a, V b) const { return write<V>("arith.mulf $0, $1 : $3", a, b); }
  V div(V a, V b) const { return write<V>("arith.divf $0, $1 : $3", a, b); }
  V fma(V a, V b, V c) const { return write<V>("math.fma $0, $1, $2 : $3", a, b, c); }
  V fms(V a, V b, V c) const { return fma(a, b, write<V>("arith.negf $0 : $3", c)); }
  V fnma(V a, V b, V c) const { return fma(write<V>("arith.negf $0 : $3", a), b, c); }
  V abs(V a) const { return write<V>("math.absf $0 : $3", a); }
  V round(V a) const { return write<V>("math.roundeven $0 : $3", a); }
  V select(M mask, V a, V b) const {
    return write<V>("arith.select $0, $1, $2 : $5, $3", mask, a, b);
  }
  V lesser(V a, V b) const { return select(less(a, b), a, b); }
  V greater(V a, V b) const { return select(less(b, a), a, b); }

  U add(U a, U b) const { return write<U>("arith.addi $0, $1 : $4", a, b); }
  U sub(U a, U b) const { return write<U>("arith.subi $0, $1 : $4", a, b); }
  U bit_and(U a, U b) const { return write<U>("arith.andi $0, $1 : $4", a, b); }
  U bit_or(U a, U b) const { return write<U>("arith.ori $0, $1 : $4", a, b); }
  U bit_xor(U a, U b) const { return write<U>("arith.xori $0, $1 : $4", a, b); }
  template <int kCount>
  U shift_left(U a, math::Places<kCount>) const {
    return write<U>("arith.shli $0, $1 : $4", a, integer(kCount));
  }
  template <int kCount>
  U shift_right(U a, math::Places<kCount>) const {
    return write<U>("arith.shrui $0, $1 : $4", a, integer(kCount));
  }

  M less(V a, V b) const { return write<M>("arith.cmpf olt, $0, $1 : $3", a, b); }
  M less_equal(V a, V b) const { return write<M>("arith.cmpf ole, $0, $1 : $3", a, b); }
  M equal(V a, V b) const { return write<M>("arith.cmpf oeq, $0, $1 : $3", a, b); }
  M is_odd(U a) const { return write<M>("arith.trunci $0 : $4 to $5", a); }
  M both(M a, M b) const { return write<M>("arith.andi $0, $1 : $5", a, b); }
  M either(M a, M b) const { return write<M>("arith.ori $0, $1 : $5", a, b); }
  bool any(M mask) const { return trace->takes_rare_path(mask.id, false); }
  bool all(M mask) const { return !trace->takes_rare_path(mask.id, true); }
};

// The trace starts with the names of the operands.
template <class Float>
size_t evaluate(Trace& trace, ScalarOp op) {
  const TextLanes<Float> lanes{&trace};
  switch (op) {
#define MIND_CASE(function, name) \
  case ScalarOp::function:        \
    return math::evaluate<ScalarOp::function>(lanes, {0}, {trace.names.size() - 1}).id;
    MIND_UNARY_FUNCTIONS(MIND_CASE)
    MIND_BINARY_FUNCTIONS(MIND_CASE)
#undef MIND_CASE
    default: fail(Code::kInternal, info(op).name, " is not a maths function");
  }
}

std::string result_of(Trace& trace, ScalarOp op) {
  const size_t result =
      (trace.dtype == DType::kF32 ? evaluate<float> : evaluate<double>)(trace, op);
  return trace.names[result];
}

}  // namespace

bool is_maths_function(ScalarOp op, DType dtype) {
  switch (op) {
#define MIND_CASE(function, name) case ScalarOp::function:
    MIND_UNARY_FUNCTIONS(MIND_CASE)
    MIND_BINARY_FUNCTIONS(MIND_CASE)
#undef MIND_CASE
    return is_float(dtype);
    default: return false;
  }
}

Element write_in_line(Writer& out, ScalarOp op, List<Element> operands) {
  Trace trace{out, operands[0].dtype, 0, INT_MAX, {}, names_of(operands)};
  return {result_of(trace, op), trace.dtype};
}

std::string lanes_type(DType dtype, int lanes) {
  return format(lanes == 0 ? "$0" : "vector<$1x$0>", {dtype, lanes});
}

std::string MathsFunctions::symbol(ScalarOp op, DType dtype, int lanes) {
  std::string name = format(lanes == 0 ? "@$0_$1" : "@$0_$2x$1", {info(op).name, dtype, lanes});
  if (defined_.insert(name).second) define(name, op, dtype, lanes, false);
  return name;
}

void MathsFunctions::define(const std::string& name, ScalarOp op, DType dtype, int lanes,
                            bool is_general) {
  // Each question of `rem` is a step of long division, and most quotients need one or two.
  const int usual_answers = op == ScalarOp::kRem ? 2 : 0;
  Writer out(1);
  Trace trace{out, dtype, lanes, is_general ? INT_MAX : usual_answers};
  const std::string type = lanes_type(dtype, lanes);
  std::vector<std::string> parameters;
  parameters.reserve(info(op).arity);
  for (int i = 0; i < info(op).arity; ++i) {
    parameters.push_back(format("$0: $1", {trace.names.emplace_back(out.fresh_name()), type}));
  }
  const std::vector<std::string> operands = trace.names;
  const std::string attributes =
      format(" attributes {llvm.linkage = #llvm.linkage<internal>, passthrough = [\"$0\"]}",
             {is_general ? "noinline" : "alwaysinline"});
  out.open(0, "func.func private $0($1) -> $2$3",
           {name, parameters, type, is_for_llvm_ ? attributes : ""});
  std::string result = result_of(trace, op);
  if (!trace.is_rare.empty()) {
    const std::string general = name + "_general";
    define(general, op, dtype, lanes, true);
    const std::string is_rare = lanes == 0
                                    ? trace.is_rare
                                    : out.value("vector.reduction <or>, $0 : $1 into i1",
                                                {trace.is_rare, lanes_type(DType::kBool, lanes)});
    const std::string chosen = out.open(1, "scf.if $0 -> $1", {is_rare, type})[0];
    const std::string called =
        out.value("func.call $0($1) : ($2) -> $3",
                  {general, operands, std::vector<std::string>(operands.size(), type), type});
    out.statement("scf.yield $0 : $1", {called, type});
    out.label("} else {");
    out.statement("scf.yield $0 : $1", {result, type});
    out.close();
    result = chosen;
  }
  out.statement("return $0 : $1", {result, type});
  out.close();
  definitions_ += out.text;
}

}  // namespace mind::mlir

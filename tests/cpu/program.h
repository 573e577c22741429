// Element-wise programs, each with the values that a scalar loop gives for it.
#pragma once

#include "cpu/harness.h"
#include "support/reference_reduce.h"

namespace mind::cpu::test {

template <class Visitor>
Scalar visit_compute_dtype(DType dtype, const Visitor& visitor) {
  return visit_dtype(dtype, [&]<class T>(T zero) -> Scalar {
    if constexpr (compute_dtype(dtype_of<T>()) == dtype_of<T>()) return visitor(zero);
    throw std::logic_error("not a compute dtype");
  });
}

// Enough ops to have every arity, and results narrower and wider than their operands.
inline Scalar apply(const Instruction& instruction, Scalar a, Scalar b, Scalar c) {
  if (instruction.op == ScalarOp::kCast) return a.cast(instruction.dtype);
  if (instruction.op == ScalarOp::kSelect) return a.bits != 0 ? b : c;
  return visit_compute_dtype(a.dtype, [&]<class T>(T) {
    const T x = a.as<T>();
    const T y = b.as<T>();
    if (instruction.op == ScalarOp::kLess) return Scalar::of(DType::kBool, x < y);
    const ReduceKind kind = instruction.op == ScalarOp::kAdd   ? ReduceKind::kSum
                            : instruction.op == ScalarOp::kMul ? ReduceKind::kProd
                                                               : ReduceKind::kMax;
    return Scalar::of(a.dtype, reference::combine(kind, x, y));
  });
}

// Builds a map, and works out each value for all positions as it goes.
struct Program {
  MapSpec spec;
  Case test;
  std::vector<Array> values;

  explicit Program(int64_t count) { spec.count = count; }

  template <class At>
  uint16_t define(const Instruction& instruction, const At& at) {
    Array value(instruction.dtype, spec.count);
    for (int64_t i = 0; i < spec.count; ++i) value.set(i, at(i));
    spec.code.push_back(instruction);
    values.push_back(std::move(value));
    return values.size() - 1;
  }

  uint16_t load(const Array& array, const Layout& layout) {
    test.add_input(array);
    spec.inputs.push_back({array.dtype, layout.collapsed()});
    return define({Instruction::Kind::kLoad, {}, array.dtype, {}, spec.inputs.size() - 1},
                  [&](int64_t i) { return array.get(offset_of(layout, i)); });
  }
  uint16_t load(const Array& array) { return load(array, Layout::dense({spec.count})); }

  uint16_t literal(Scalar value) {
    return define({Instruction::Kind::kLiteral, {}, value.dtype, {}, value.bits},
                  [&](int64_t) { return value; });
  }

  uint16_t index() {
    return define({Instruction::Kind::kIndex, {}, DType::kI64},
                  [](int64_t i) { return Scalar::of(DType::kI64, i); });
  }

  uint16_t op(ScalarOp scalar_op, DType dtype, uint16_t a, uint16_t b = 0, uint16_t c = 0) {
    const Instruction instruction = {Instruction::Kind::kApply, scalar_op, dtype, {a, b, c}};
    return define(instruction, [&](int64_t i) {
      return apply(instruction, values[a].get(i), values[b].get(i), values[c].get(i));
    });
  }

  void store(uint16_t value) {
    spec.outputs.push_back(value);
    test.add_result(values[value]);
  }

  void store_over_input(uint16_t value, size_t input) {
    spec.outputs.push_back(value);
    test.arguments.push_back(input);
    test.after[input] = values[value];
  }
};

// An earlier value, likely a recent one, cast if need be.
inline uint16_t random_operand(Random& random, Program& program, DType dtype) {
  const auto count = static_cast<int64_t>(program.values.size());
  const uint16_t value = count - random.length(count);
  return program.values[value].dtype == dtype ? value : program.op(ScalarOp::kCast, dtype, value);
}

inline void add_random_op(Random& random, Program& program) {
  const DType dtype = random.one_in(2) ? DType::kF32 : kComputeDTypes[random.between(0, 5)];
  const uint16_t a = random_operand(random, program, dtype);
  const uint16_t b = random_operand(random, program, dtype);
  switch (random.between(0, 7)) {
    case 0: program.op(ScalarOp::kMul, dtype, a, b); break;
    case 1: program.op(ScalarOp::kMax, dtype, a, b); break;
    case 2:
      program.op(ScalarOp::kSelect, dtype, program.op(ScalarOp::kLess, DType::kBool, b, a), a, b);
      break;
    case 3: program.literal(random.array(dtype, 1).get(0)); break;
    case 4:
      random.one_in(3) ? program.index() : program.op(ScalarOp::kLess, DType::kBool, a, b);
      break;
    default: program.op(ScalarOp::kAdd, dtype, a, b);
  }
}

inline Program random_program(Random& random, const Dims& shape, int64_t inputs, int64_t ops,
                              int64_t outputs) {
  Program program(shape.product());
  for (int64_t i = 0; i < inputs; ++i) {
    const auto dtype =
        random.one_in(2) ? DType::kF32 : static_cast<DType>(random.between(0, kDTypeCount - 1));
    const Layout layout = random.one_in(2) ? Layout::dense(shape) : random.layout(shape, true);
    program.load(random.array(dtype, layout), layout);
  }
  for (int64_t i = 0; i < ops; ++i) add_random_op(random, program);
  for (size_t k = 0; k < static_cast<size_t>(outputs); ++k) {
    const bool overwrites =
        k < program.spec.inputs.size() && program.spec.inputs[k].layout.is_dense();
    if (overwrites && !random.one_in(4)) {
      program.store_over_input(random_operand(random, program, program.spec.inputs[k].dtype), k);
    } else {
      program.store(program.values.size() - random.length(program.values.size()));
    }
  }
  return program;
}

}  // namespace mind::cpu::test

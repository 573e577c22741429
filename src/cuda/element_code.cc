#include "cuda/element_code.h"

#include <algorithm>

#include "math/functions.h"

namespace mind::cuda {
namespace {

bool is_in_math(const Instruction& instruction) {
#define MIND_LISTED(op, ...) ScalarOp::op,
  constexpr ScalarOp kInMath[] = {MIND_UNARY_FUNCTIONS(MIND_LISTED)
                                      MIND_BINARY_FUNCTIONS(MIND_LISTED)};
#undef MIND_LISTED
  return is_float(instruction.dtype) && std::ranges::count(kInMath, instruction.op) != 0;
}

std::string application(const Instruction& instruction) {
  const ScalarOpInfo& op = info(instruction.op);
  std::string operands;
  for (int i = 0; i < op.arity; ++i) operands += cat(i > 0 ? ", v" : "v", instruction.operands[i]);
  if (instruction.op == ScalarOp::kCast) {
    return cat("cast<", instruction.dtype, ">(", operands, ')');
  }
  if (!is_in_math(instruction)) return cat("op_", op.name, '(', operands, ')');
  return cat("math::", op.name, "(math::ScalarLanes<", instruction.dtype, ">(), ", operands, ')');
}

}  // namespace

void write_values(KernelWriter& out, const MapSpec& spec, const std::vector<std::string>& inputs,
                  std::string_view indent) {
  for (size_t i = 0; i < spec.code.size(); ++i) {
    const Instruction& instruction = spec.code[i];
    std::string value;
    switch (instruction.kind) {
      using enum Instruction::Kind;
      case kLoad: value = inputs[instruction.immediate]; break;
      case kLiteral: value = out.literal(instruction.dtype, instruction.immediate); break;
      case kIndex: value = "at"; break;
      case kApply: value = application(instruction); break;
    }
    out.line(indent, "const ", instruction.dtype, " v", i, " = ", value, ';');
  }
}

Spacing spacing_of(const StepView& step, size_t argument, DType dtype, const Layout& layout,
                   int64_t width) {
  const int rank = layout.shape.size();
  if (rank == 0) return Spacing::kOnePlace;
  if (rank > 1 && layout.shape.back() % width != 0) return Spacing::kApart;
  if (layout.strides.back() == 0) return Spacing::kOnePlace;
  const bool is_aligned = step.is_aligned(argument, width * size_of(dtype)) &&
                          std::all_of(layout.strides.begin(), layout.strides.end() - 1,
                                      [&](int64_t stride) { return stride % width == 0; });
  return layout.strides.back() == 1 && is_aligned ? Spacing::kPack : Spacing::kApart;
}

}  // namespace mind::cuda

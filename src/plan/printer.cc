#include "plan/printer.h"

namespace mind::plan {
namespace {

std::string shown(const ConvShapes& shapes) {
  return cat(shapes.dtype, ' ', shapes.image, " by ", shapes.filter, " to ", shapes.output);
}

std::string shown(const Indexing& indexing) {
  return cat(indexing.dtype, ' ', indexing.batch * indexing.index_count, " of ", indexing.split);
}

std::string shown(const MapSpec& spec) {
  std::string ops;
  for (const Instruction& instruction : spec.code) {
    if (instruction.kind == Instruction::Kind::kIndex) ops += " iota";
    if (instruction.kind == Instruction::Kind::kApply) ops += cat(' ', info(instruction.op).name);
  }
  return ops.empty() ? ops : cat(" {", ops, " }");
}

// Whether the operand's rows, and not its columns, are the ones that are adjacent in memory.
const char* orientation(const Dims& strides) {
  return strides.back() > 1 && strides[strides.size() - 2] == 1 ? " transposed" : "";
}

struct Summary {
  std::string operator()(const MapSpec& spec) const { return cat("map ", spec.count, shown(spec)); }
  std::string operator()(const ReduceSpec& spec) const {
    return cat("reduce ", name_of(spec.kind), ' ', spec.split, shown(spec.producer));
  }
  std::string operator()(const CopySpec& spec) const { return cat("copy ", spec.shape); }
  std::string operator()(const MatMulSpec& spec) const {
    return cat("matmul ", spec.dtype, ' ', spec.batch.empty() ? "" : cat(spec.batch, " of "),
               spec.m, 'x', spec.k, orientation(spec.a_strides), " by ", spec.k, 'x', spec.n,
               orientation(spec.b_strides), spec.epilogue.summary());
  }
  std::string operator()(const ConvSpec& spec) const {
    return cat("conv2d ", shown(spec.shapes), spec.epilogue.summary());
  }
  std::string operator()(const ConvFilterGradSpec& spec) const {
    return "conv2d_filter_grad " + shown(spec.shapes);
  }
  std::string operator()(const GatherSpec& spec) const { return "gather " + shown(spec.indexing); }
  std::string operator()(const ScatterSpec& spec) const {
    return cat(spec.add ? "scatter_add " : "scatter ", shown(spec.indexing));
  }
  std::string operator()(const auto& spec) const { return spec.summary(); }
  std::string operator()(const Jump& jump) const { return cat("jump to ", jump.target); }
  std::string operator()(const JumpUnless& jump) const { return cat("if, else to ", jump.target); }
  std::string operator()(const LoopTest& test) const { return cat("loop, then to ", test.target); }
  std::string operator()(const LoopNext& next) const { return cat("repeat from ", next.target); }
  std::string operator()(const Print& /*print*/) const { return "print"; }
  std::string operator()(const Assert& check) const { return "assert " + quote(check.why); }
};

std::string name_of(const Plan& plan, const Argument& argument) {
  constexpr std::string_view kPrefixes[] = {"t", "in", "out", "const"};
  const Buffer& buffer = plan.buffers[argument.buffer];
  return cat(kPrefixes[static_cast<int>(buffer.kind)],
             buffer.kind == Buffer::Kind::kArena ? argument.buffer : buffer.index,
             argument.byte_offset == 0 ? "" : cat('+', argument.byte_offset));
}

}  // namespace

std::string summary_of(const Action& action) { return std::visit(Summary{}, action); }

std::string describe(const Plan& plan, const SiteTable& sites,
                     FunctionRef<std::string(size_t)> remark) {
  std::string text = "steps:\n";
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    std::string names;
    for (const Argument& argument : plan.arguments_of(step)) {
      names += cat(names.empty() ? "" : ", ", name_of(plan, argument));
    }
    text += cat("  ", index, ": ", summary_of(step.action), " (", names, ')');
    if (const std::string words = remark(index); !words.empty()) text += cat(" [", words, ']');
    if (step.site != 0) text += cat("  at ", sites.place(step.site));
    text += '\n';
  }
  text += cat("arena: ", plan.arena_bytes, " bytes, of which ", peak_live_bytes(plan),
              " are alive at the peak\n");
  for (BufferId id = 0; id < plan.buffers.size(); ++id) {
    const Buffer& buffer = plan.buffers[id];
    if (!buffer.is_in_arena()) continue;
    text += cat("  t", id, ": ", buffer.bytes, " bytes at ", buffer.offset, ", steps ",
                buffer.first_step, " to ", buffer.last_step, '\n');
  }
  return text;
}

}  // namespace mind::plan

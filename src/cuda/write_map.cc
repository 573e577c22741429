// Element-wise kernels, copies, and reductions with their element-wise producers.
#include <algorithm>
#include <bit>

#include "cuda/kernel_writer.h"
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

// Defines v0, v1 and so on at the position `at`, given the C++ for each input's element.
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

std::string input_pointer(KernelWriter& out, const MapSpec& spec, size_t input) {
  return out.argument(cat("const ", spec.inputs[input].dtype), "in", input);
}

std::string output_pointer(KernelWriter& out, const MapSpec& spec, size_t output) {
  const DType dtype = spec.code[spec.outputs[output]].dtype;
  return out.argument(name_of(dtype), "out", spec.inputs.size() + output);
}

// Everything at the one position `at`. The outputs are dense, unless there is a `destination`.
void write_element(KernelWriter& out, const MapSpec& spec, const Layout* destination,
                   std::string_view indent) {
  std::vector<std::string> inputs;
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    const std::string pointer = input_pointer(out, spec, i);
    inputs.push_back(cat(pointer, '[', out.offset(spec.inputs[i].layout, "at"), ']'));
  }
  write_values(out, spec, inputs, indent);
  if (!spec.outputs.empty()) out.line(indent, "finish_loads();");
  for (size_t i = 0; i < spec.outputs.size(); ++i) {
    const std::string pointer = output_pointer(out, spec, i);
    out.line(indent, pointer, '[', destination ? out.offset(*destination, "at") : "at", "] = v",
             spec.outputs[i], ';');
  }
}

// How the `width` positions of a thread lie in a tensor.
enum class Spread : uint8_t { kOnePlace, kPack, kApart };

Spread spread_of(const StepView& step, size_t argument, DType dtype, const Layout& layout,
                 int64_t width) {
  const int rank = layout.shape.size();
  if (rank == 0) return Spread::kOnePlace;
  if (rank > 1 && layout.shape.back() % width != 0) return Spread::kApart;
  if (layout.strides.back() == 0) return Spread::kOnePlace;
  const bool is_aligned = step.is_aligned(argument, width * size_of(dtype)) &&
                          std::all_of(layout.strides.begin(), layout.strides.end() - 1,
                                      [&](int64_t stride) { return stride % width == 0; });
  return layout.strides.back() == 1 && is_aligned ? Spread::kPack : Spread::kApart;
}

// Everything at `width` positions from `first`. Lanes past the end repeat the last position.
void write_packs(KernelWriter& out, const StepView& step, const MapSpec& spec,
                 const Layout& destination, int64_t width) {
  const auto begin_lanes = [&] {
    out.line("#pragma unroll");
    out.line("for (int lane = 0; lane < ", width, "; ++lane) {");
    out.line("  [[maybe_unused]] const I at = first + lesser(I(lane), left - 1);");
  };
  std::vector<std::string> inputs;
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    const auto& [dtype, layout] = spec.inputs[i];
    const std::string pointer = input_pointer(out, spec, i);
    const Spread spread = spread_of(step, i, dtype, layout, width);
    const std::string offset = out.offset(layout, spread == Spread::kApart ? "at" : "first");
    if (spread == Spread::kPack) {
      out.line("const auto x", i, " = load_pack<", width, ">(", pointer, " + ", offset, ", left);");
    }
    inputs.push_back(spread == Spread::kPack ? cat('x', i, ".lane[lane]")
                                             : cat(pointer, '[', offset, ']'));
  }
  for (size_t i = 0; i < spec.outputs.size(); ++i) {
    out.line("Pack<", spec.code[spec.outputs[i]].dtype, ", ", width, "> y", i, ';');
  }
  begin_lanes();
  write_values(out, spec, inputs, "  ");
  for (size_t i = 0; i < spec.outputs.size(); ++i) {
    out.line("  y", i, ".lane[lane] = v", spec.outputs[i], ';');
  }
  out.line('}');
  out.line("finish_loads();");
  for (size_t i = 0; i < spec.outputs.size(); ++i) {
    const std::string pointer = output_pointer(out, spec, i);
    const DType dtype = spec.code[spec.outputs[i]].dtype;
    if (spread_of(step, spec.inputs.size() + i, dtype, destination, width) == Spread::kPack) {
      out.line("store_pack(", pointer, " + ", out.offset(destination, "first"), ", left, y", i,
               ");");
    } else {
      begin_lanes();
      out.line("  if (lane < left) ", pointer, '[', out.offset(destination, "at"), "] = y", i,
               ".lane[lane];");
      out.line('}');
    }
  }
}

StepCode write_map(const StepView& step, std::string_view kind, const MapSpec& spec,
                   const Layout* destination) {
  if (spec.count == 0) return {};
  const bool is_large = spec.count >= step.tuning.large_count;
  KernelWriter out(step, kind, is_large);
  out.line("const I count = ", out.number("count", spec.count), ';');
  if (!is_large) {
    out.line("const I at = thread_number<I>();");
    out.line("if (at >= count) return;");
    write_element(out, spec, destination, "");
    return {{out.finish(spec.count)}};
  }
  int widest = 1;
  for (const MapSpec::Input& input : spec.inputs) widest = std::max(widest, size_of(input.dtype));
  for (const uint16_t value : spec.outputs) {
    widest = std::max(widest, size_of(spec.code[value].dtype));
  }
  const int width = kAccessBytes / widest;
  out.line("const I first = thread_number<I>() * ", width, ';');
  out.line("const I left = count - first;");
  out.line("if (left <= 0) return;");
  write_packs(out, step, spec, destination ? *destination : Layout::dense({spec.count}), width);
  return {{out.finish(ceil_div(spec.count, width))}, 0, cat(width, " elements a thread")};
}

// One thread reduces an axis of up to this length, with the producer unrolled for each element.
constexpr int64_t kLongestForAThread = 16;

// One launch of a reduction, from [outer, extent, inner] to [outer, pieces, inner]. The last writes
// the result, and the others write states to the scratch.
struct ReduceStage {
  const StepView& step;
  const ReduceSpec& spec;
  int64_t extent;
  int64_t pieces;
  int64_t scratch_offset;

  DType dtype() const { return spec.producer.code[spec.value].dtype; }
  std::string reducer() const { return cat("Reduce_", name_of(spec.kind), '<', dtype(), '>'); }
  int64_t count() const { return spec.split.outer * pieces * spec.split.inner; }
  int64_t scratch_end() const {
    constexpr int64_t kValueAndIndexBytes = 16;
    const int64_t state_bytes = gives_index(spec.kind) ? kValueAndIndexBytes : size_of(dtype());
    return scratch_offset + (pieces > 1 ? round_up(count() * state_bytes, kAccessBytes) : 0);
  }

  void call(KernelWriter& out, std::string_view function, std::string_view source,
            std::string_view more_parameters = {}) const {
    const DType result = gives_index(spec.kind) ? DType::kI64 : dtype();
    const std::string totals =
        pieces > 1 ? out.scratch(reducer() + "::State", "totals", scratch_offset)
                   : out.argument(name_of(result), "totals", step.arguments().size() - 1);
    const std::string how_many = out.number("count", count());
    const std::string length = out.number("extent", extent);
    out.line(function, '<', reducer(), more_parameters, ">(", totals, ", ", how_many, ", ", length,
             ", ", out.size("inner", spec.split.inner), ", ", source, ");");
  }
};

}  // namespace

template <>
StepCode write_step(const StepView& step, const MapSpec& spec) {
  return write_map(step, "map", spec, nullptr);
}

template <>
StepCode write_step(const StepView& step, const CopySpec& spec) {
  constexpr DType kBySize[] = {DType::kU8, DType::kU16, DType::kU32, DType::kU64};
  const DType dtype = kBySize[std::countr_zero(static_cast<unsigned>(spec.element_size))];
  const MapSpec map{spec.shape.product(),
                    {{dtype, Layout{spec.shape, spec.source_strides}.collapsed()}},
                    {{.kind = Instruction::Kind::kLoad, .dtype = dtype}},
                    {0}};
  const Layout destination = Layout{spec.shape, spec.destination_strides}.collapsed();
  return write_map(step, "copy", map, &destination);
}

template <>
StepCode write_step(const StepView& step, const ReduceSpec& spec) {
  const int64_t extent = spec.split.extent;
  const ReduceStage first{step, spec, extent, ceil_div(extent, kSumChunk), 0};
  KernelWriter out(step, "reduce", spec.producer.count >= step.tuning.large_count);
  out.note_reach(spec.producer.count);
  out.line("const auto element = [=]([[maybe_unused]] I at) {");
  write_element(out, spec.producer, nullptr, "  ");
  out.line("  return v", spec.value, ';');
  out.line("};");
  StepCode code{.scratch_bytes = first.scratch_end()};
  if (extent <= kLongestForAThread) {
    const auto lanes = std::bit_ceil(static_cast<uint64_t>(extent));
    first.call(out, "reduce_by_threads", "element", cat(", ", lanes));
    code.launches.push_back(out.finish(first.count()));
    code.strategy = "a thread a chunk";
  } else if (spec.split.inner >= kFewestColumns) {
    first.call(out, "reduce_by_blocks", "element");
    code.launches.push_back(out.finish(ceil_div(first.count(), kWarpThreads) * kBlockThreads,
                                       kBlockThreads * kAccessBytes));
    code.strategy = "a block for 32 chunks";
  } else {
    first.call(out, "reduce_by_warps", "element");
    code.launches.push_back(out.finish(first.count() * kWarpThreads));
    code.strategy = "a warp a chunk";
  }

  for (int64_t left = first.pieces, parts_offset = 0; left > 1;) {
    const ReduceStage stage{step, spec, left, ceil_div(left, kWarpThreads), code.scratch_bytes};
    KernelWriter next(step, "totals", false);
    next.note_reach(first.count());
    stage.call(next, "combine_totals",
               next.scratch(cat("const ", stage.reducer(), "::State"), "parts", parts_offset));
    code.launches.push_back(next.finish(stage.count() * kWarpThreads));
    left = stage.pieces;
    parts_offset = stage.scratch_offset;
    code.scratch_bytes = stage.scratch_end();
  }
  return code;
}

}  // namespace mind::cuda

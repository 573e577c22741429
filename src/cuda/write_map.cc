// Element-wise kernels, copies, and reductions with their element-wise producers.
#include <algorithm>
#include <bit>

#include "cuda/element_code.h"

namespace mind::cuda {
namespace {

std::string input_pointer(KernelWriter& out, const MapSpec& spec, size_t input) {
  return out.argument(cat("const ", spec.inputs[input].dtype), "in", input);
}

std::string output_pointer(KernelWriter& out, const MapSpec& spec, size_t output) {
  const DType dtype = spec.code[spec.outputs[output]].dtype;
  return out.argument(name_of(dtype), "out", spec.inputs.size() + output);
}

std::string input_element(KernelWriter& out, const MapSpec& spec, size_t input) {
  const std::string pointer = input_pointer(out, spec, input);
  return cat(pointer, '[', out.offset(spec.inputs[input].layout, "at"), ']');
}

// Everything at the one position `at`. The outputs are dense, unless there is a `destination`. The
// input `turned` has been read already.
void write_element(KernelWriter& out, const MapSpec& spec, const Layout* destination,
                   std::string_view indent, size_t turned = SIZE_MAX) {
  std::vector<std::string> inputs;
  while (inputs.size() < spec.inputs.size())
    inputs.push_back(inputs.size() == turned ? "turned" : input_element(out, spec, inputs.size()));
  write_values(out, spec, inputs, indent);
  if (!spec.outputs.empty()) out.line(indent, "finish_loads();");
  for (size_t i = 0; i < spec.outputs.size(); ++i) {
    const std::string pointer = output_pointer(out, spec, i);
    out.line(indent, pointer, '[', destination ? out.offset(*destination, "at") : "at", "] = v",
             spec.outputs[i], ';');
  }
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
    const Spacing spacing = spacing_of(step, i, dtype, layout, width);
    const std::string offset = out.offset(layout, spacing == Spacing::kApart ? "at" : "first");
    if (spacing == Spacing::kPack) {
      out.line("const auto x", i, " = load_pack<", width, ">(", pointer, " + ", offset, ", left);");
    }
    inputs.push_back(spacing == Spacing::kPack ? cat('x', i, ".lane[lane]")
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
    if (spacing_of(step, spec.inputs.size() + i, dtype, destination, width) == Spacing::kPack) {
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

// Where an input's neighbours in memory lie along another axis than the last, a block turns a
// square of it in shared memory, so that its reads and its writes are both coalesced.
std::optional<StepCode> write_transposing(KernelWriter& out, const MapSpec& spec,
                                          const Layout* destination) {
  constexpr int64_t kShortestSide = kWarpThreads / 2;
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    const auto& [dtype, layout] = spec.inputs[i];
    const int last = layout.shape.size() - 1;
    const auto axis =
        static_cast<int>(std::ranges::find(layout.strides, 1) - layout.strides.begin());
    if (axis >= last || std::abs(layout.strides[last]) < kShortestSide ||
        std::min(layout.shape[axis], layout.shape[last]) < kShortestSide)
      continue;
    const int64_t height = layout.shape[axis];
    const int64_t width = layout.shape[last];
    out.line("const auto read = [=](I at) { return ", input_element(out, spec, i), "; };");
    out.line("const auto write = [=](I at, ", dtype, " turned) {");
    write_element(out, spec, destination, "  ", i);
    out.line("};");
    out.line("turn_square<", dtype, ">(", out.size("height", height), ", ",
             out.size("between", layout.shape.product(axis + 1, last)), ", ",
             out.size("width", width), ", read, write);");
    const int64_t squares = spec.count / (height * width) * ceil_div(height, kWarpThreads) *
                            ceil_div(width, kWarpThreads);
    out.note_reach(spec.count);
    const int shared_bytes = kWarpThreads * (kWarpThreads + 1) * std::max(size_of(dtype), 4);
    return StepCode{{out.finish(squares * kBlockThreads, shared_bytes)}, 0, "transposed in tiles"};
  }
  return std::nullopt;
}

StepCode write_map(const StepView& step, std::string_view kind, const MapSpec& spec,
                   const Layout* destination) {
  if (spec.count == 0) return {};
  const bool is_large = spec.count >= step.tuning.large_count;
  KernelWriter out(step, kind, is_large);
  if (auto code = is_large ? write_transposing(out, spec, destination) : std::nullopt)
    return std::move(*code);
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

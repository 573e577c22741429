// Products with quantised weights, where the activations are rounded to 8 bits block by block.
#include "base/memory.h"
#include "cuda/kernel_writer.h"

namespace mind::cuda {

template <>
StepCode write_step(const StepView& step, const NarrowMatMulSpec& spec) {
  MIND_CHECK(spec.rounds_activations);
  const int64_t scales_offset = round_up(spec.m * spec.k, kAccessBytes);
  const int64_t block_count = spec.m * spec.blocks();
  const auto write_rounded_rows = [&](KernelWriter& out) {
    const std::string terms = out.size("terms", spec.k);
    const std::string size = out.size("size", spec.block);
    out.line("const Blocks<I> blocks{", terms, ", ", size, ", ", out.size("count", spec.blocks()),
             "};");
    out.line("i8* const levels = ", out.scratch("i8", "bytes"), ';');
    out.line("f32* const row_scales = ", out.scratch("f32", "floats", scales_offset), ';');
  };
  KernelWriter first(step, "round_blocks", false);
  write_rounded_rows(first);
  const std::string x = first.argument("const f32", "x", 0);
  first.line("round_blocks(", first.number("total", block_count), ", blocks, ", x,
             ", levels, row_scales);");

  KernelWriter out(step, "block_product", spec.m * spec.n * spec.k >= step.tuning.large_product);
  write_rounded_rows(out);
  out.line("I row = thread_number<I>();");
  out.line("if (row >= ", out.number("outputs", spec.m * spec.n), ") return;");
  out.line("const I position = row;");
  out.line("const I column = take_axis(row, I(", out.size("columns", spec.n), "));");
  const std::string type = cat("const ", spec.dtype);
  const std::string values = out.argument(type, "values", 1);
  out.line(type, "* const own = ", values, " + column * ", out.size("stride", spec.strides[0]),
           ';');
  const std::string stride = out.size("step", spec.strides[1]);
  out.line("const auto weight = [=](I k) { return i32(",
           spec.bits == 4 ? cat("own[(k >> 1) * ", stride, "] >> (k & 1) * 4 & 15")
                          : cat("own[k * ", stride, ']'),
           "); };");
  const std::string scales = out.argument(cat("const ", spec.scales.dtype.value()), "scales", 2);
  const std::string zero = spec.scales.has_zero_points
                               ? out.argument(type, "zeros", 3) + "[column * blocks.count + block]"
                               : cat(spec.dtype == DType::kU8 ? 1 << (spec.bits - 1) : 0);
  out.line("const auto zero = [=](I block) { return i32(", zero, "); };");
  std::string value =
      cat("block_product(blocks, levels + row * blocks.terms, row_scales + row * blocks.count, ",
          scales, " + column * blocks.count, weight, zero)");
  const size_t result = 2 + spec.scales.count();
  if (spec.epilogue.add_bias)
    value += cat(" + ", out.argument("const f32", "bias", result + 1), "[column]");
  out.line(out.argument("f32", "result", result),
           "[position] = ", spec.epilogue.relu ? cat("op_relu(", value, ')') : value, ';');
  return {{first.finish(block_count), out.finish(spec.m * spec.n)},
          scales_offset + block_count * size_of(DType::kF32),
          "a thread an output"};
}

}  // namespace mind::cuda

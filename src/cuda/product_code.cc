#include "cuda/product_code.h"

namespace mind::cuda {
namespace {

Reading reading_of(const StepView& step, const MatMulSpec& spec, bool is_left) {
  const int rank = spec.batch.size();
  Dims steps = is_left ? spec.a_strides : spec.b_strides;
  const int k_axis = is_left ? rank + 1 : rank;
  const int line_axis = is_left ? rank : rank + 1;
  const int64_t lines = is_left ? spec.m : spec.n;
  if (lines == 1) steps[line_axis] = 0;
  const bool is_along_k = steps[k_axis] == 1;
  int64_t& adjacent = steps[is_along_k ? k_axis : line_axis];
  if (adjacent != 1) return {false, 1};
  adjacent = is_along_k ? spec.k : lines;  // No run may straddle the end.
  return {is_along_k, longest_run(step, is_left ? 0 : 1, spec.dtype, steps)};
}

}  // namespace

int64_t Tile::blocks(const GemmProblem& product) const {
  if (rows == 0) return ceil_div(product.outputs(), kBlockThreads);
  return product.batches * ceil_div(product.m, rows * kTileSide) *
         ceil_div(product.n, columns * kTileSide);
}

int longest_run(const StepView& step, size_t argument, DType dtype, List<int64_t> steps) {
  return static_cast<int>(step.widest_access(argument, dtype, steps)) / size_of(dtype);
}

GemmProblem problem_of(const StepView& step, const MatMulSpec& spec) {
  return {"matmul",
          spec.dtype,
          spec.batch.product(),
          spec.m,
          spec.n,
          spec.k,
          spec.epilogue,
          reading_of(step, spec, true),
          reading_of(step, spec, false),
          /*has_groups=*/false};
}

// The filter and the output's gradient both have the output channels along their rows.
GemmProblem problem_of(const StepView& step, const ConvShapes& shapes, Epilogue epilogue,
                       bool is_filter_gradient) {
  const int64_t groups = shapes.geometry.groups;
  int64_t m = shapes.output.product(0, 3);
  int64_t k = shapes.filter.product(0, 3);
  if (is_filter_gradient) std::swap(m, k);
  return {is_filter_gradient ? "conv_filter_grad" : "conv",
          shapes.dtype,
          groups,
          m,
          shapes.filter[3] / groups,
          k,
          epilogue,
          {!is_filter_gradient, longest_run(step, 0, shapes.dtype, {shapes.filter[2]})},
          {false, longest_run(step, 1, shapes.dtype, {shapes.filter[3] / groups})},
          /*has_groups=*/true,
          /*is_k_fixed=*/!is_filter_gradient};
}

void write_sizes(KernelWriter& out, const GemmProblem& product, int64_t parts) {
  const std::string batches = product.has_groups ? out.size("batches", product.batches)
                                                 : out.number("batches", product.batches);
  const std::string m = out.number("m", product.m);
  const std::string n = out.size("n", product.n);
  const std::string k = product.is_k_fixed ? out.size("k", product.k) : out.number("k", product.k);
  out.line("const GemmShape<I> p{", batches, ", ", m, ", ", n, ", ", k, ", ",
           parts == 1 ? "1" : out.number("parts", parts), "};");
  out.note_reach(parts * product.batches * product.m * product.n);
}

void write_matrices(KernelWriter& out, const MatMulSpec& spec, DType right_dtype) {
  const int rank = spec.batch.size();
  for (const bool is_left : {true, false}) {
    const Dims& strides = is_left ? spec.a_strides : spec.b_strides;
    const DType dtype = is_left ? spec.dtype : right_dtype;
    const std::string matrix = out.argument(cat("const ", dtype), "matrix", is_left ? 0 : 1);
    const std::string start =
        out.offset(Layout{spec.batch, strides.range(0, rank)}.collapsed(), "batch");
    const std::string across = out.size("stride", strides[is_left ? rank : rank + 1]);
    const std::string along = out.size("stride", strides[is_left ? rank + 1 : rank]);
    out.line("const auto ", is_left ? "left" : "right", " = [=](I batch, I line, I k) {");
    out.line("  return Place<", dtype, ">{", matrix, " + (", start, " + line * ", across, " + k * ",
             along, ")};");
    out.line("};");
  }
}

void write_patches(KernelWriter& out, const ConvShapes& shapes, bool is_filter_gradient) {
  out.line("const Patches<", shapes.dtype, ", I> patches{",
           out.argument(cat("const ", shapes.dtype), "image", 0), ',');
  for (const int axis : {1, 2}) {
    const WindowAxis& window = axis == 1 ? shapes.geometry.height : shapes.geometry.width;
    out.note_reach(window.pad_after);
    const std::string extent = out.size("extent", shapes.image[axis]);
    const std::string positions = out.size("positions", shapes.output[axis]);
    const std::string stride = out.size("stride", window.stride);
    const std::string dilation = out.size("dilation", window.dilation);
    out.line("    {", extent, ", ", positions, ", ", stride, ", ", dilation, ", ",
             out.size("padding", window.pad_before), "},");
  }
  const std::string width = out.size("width", shapes.filter[1]);
  const std::string group_channels = out.size("channels", shapes.filter[2]);
  out.line("    ", width, ", ", group_channels, ", ", out.size("channels", shapes.image[3]), "};");
  out.line("const auto left = [=](I group, I row, I k) { return patches(group, ",
           is_filter_gradient ? "k, row" : "row, k", "); };");
}

Tile choose_tensor_core_tile(const GemmProblem& product, const Tuning& tuning) {
  Tile tile{8, product.n > 4 * kTileSide ? 8 : 4};
  while (tile.rows > 2 &&
         (2 * product.m <= tile.rows * kTileSide || tile.blocks(product) < tuning.enough_blocks))
    tile.rows /= 2;
  return tile;
}

Launch finish_on_tensor_cores(KernelWriter& out, const GemmProblem& product, const Tile& tile,
                              DType right_dtype, int64_t parts, bool is_large) {
  const bool is_exact = !is_float(right_dtype);
  out.line("tensor_core_product<", is_exact ? "i32" : "f32", ", ", right_dtype, ", ", tile.rows / 2,
           ", ", tile.columns / 2, ", ", product.left.type(is_large), ", ",
           product.right.type(is_large), ">(p, left, right, a_zero, b_zero, store);");
  const int shared_bytes = 2 * (tile.rows + tile.columns) * kTileSide * kLinePitch * 4;
  constexpr int kMostSumsForTwoBlocks = 16;
  return out.finish(parts * tile.blocks(product) * kBlockThreads, shared_bytes,
                    tile.rows * tile.columns > kMostSumsForTwoBlocks ? 1 : 2);
}

}  // namespace mind::cuda

// Matrix products and convolutions. A convolution is a product for each group, whose left operand
// is read through the image's patches.
#include "base/function_ref.h"
#include "cuda/kernel_writer.h"

namespace mind::cuda {
namespace {

// A smaller product would leave most of the smallest tile idle, and takes a thread for each output.
constexpr int64_t kFewestTiledRows = kTileSide / 2;
constexpr int64_t kFewestTiledColumns = kTileSide / 4;
constexpr int64_t kLeastTiledDepth = kTileDepth / 2;
// A thread's registers hold this much of a column of outputs.
constexpr int kMostColumnBytes = 32;
// With more outputs a thread uses too many registers for two blocks per SM.
constexpr int kMostOutputsForTwoBlocks = 32;
// Split-k costs a second launch, and scratch memory for its partial sums.
constexpr int64_t kFewestParts = 3;
constexpr int64_t kMostPartialSums = int64_t{1} << 24;
// How many terms an untiled product loads at once, when it is large and when it is small.
constexpr int kLargeUnroll = 16;
constexpr int kSmallUnroll = 4;

// How an operand's neighbours in memory lie, and how many of them one access can take.
struct Reading {
  bool is_along_k;
  int run;

  std::string type(bool has_runs) const {
    return cat("Reading<", as_text(is_along_k), ", ", has_runs ? run : 1, '>');
  }
};

int longest_run(const StepView& step, size_t argument, DType dtype, List<int64_t> steps) {
  return static_cast<int>(step.widest_access(argument, dtype, steps)) / size_of(dtype);
}

struct GemmProblem {
  std::string_view kind;
  DType dtype;
  int64_t batches;
  int64_t m;
  int64_t n;
  int64_t k;
  Epilogue epilogue;
  Reading left;
  Reading right;
  bool has_groups;          // Then the batches of the result lie side by side in each row.
  bool is_k_fixed = false;  // The weights decide k, so it can be a constant in the kernel.
};

// The outputs that each thread of a block keeps.
struct Tile {
  int rows = 0;  // 0 for no tiling.
  int columns = 0;

  int64_t blocks(const GemmProblem& product) const {
    if (rows == 0) return ceil_div(product.batches * product.m * product.n, kBlockThreads);
    return product.batches * ceil_div(product.m, rows * kTileSide) *
           ceil_div(product.n, columns * kTileSide);
  }
  // Whether it fills an SM alone. No second block then hides its prologue and epilogue, so
  // only a long product takes it.
  bool runs_alone() const { return rows * columns > kMostOutputsForTwoBlocks; }
  int shared_bytes(DType dtype) const {
    if (rows == 0) return 0;
    return 2 * kTileDepth * ((rows + columns) * kTileSide + 2 * kTilePadding) * size_of(dtype);
  }
};

// The blocks of k are independent, so a long product with few outputs runs them side by side.
int64_t choose_parts(const GemmProblem& product, const Tile& tile, const Tuning& tuning) {
  const int64_t parts = ceil_div(product.k, kProductBlock);
  const bool pays = parts >= kFewestParts && tile.blocks(product) < tuning.enough_blocks &&
                    product.batches * product.m * product.n <= kMostPartialSums / parts;
  return pays ? parts : 1;
}

// The largest tile that the product fills more than half of, and that gives enough blocks to keep
// the GPU busy.
Tile choose_tile(const GemmProblem& product, const Tuning& tuning) {
  if (product.m < kFewestTiledRows || product.n < kFewestTiledColumns ||
      product.k < kLeastTiledDepth) {
    return {};
  }
  for (const Tile tile : {Tile{8, 8}, Tile{8, 4}, Tile{4, 4}, Tile{2, 2}, Tile{4, 1}}) {
    const bool fits_registers = tile.rows * size_of(product.dtype) <= kMostColumnBytes;
    const bool is_filled = 2 * product.m > tile.rows * kTileSide &&
                           (tile.columns == 1 || 2 * product.n > tile.columns * kTileSide);
    const int64_t parts = choose_parts(product, tile, tuning);
    if (tile.runs_alone() && (parts > 1 || product.k <= kProductBlock)) continue;
    const bool is_enough = tile.blocks(product) * parts >= tuning.enough_blocks;
    if (fits_registers && is_filled && is_enough) return tile;
  }
  return {1, 1};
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

constexpr std::string_view kStoreStart =
    "const auto store = [=](I batch, I row, I column, auto x) {";

void write_store(KernelWriter& out, const GemmProblem& product) {
  const auto [adds_bias, has_relu] = product.epilogue;
  const std::string result = out.argument(name_of(product.dtype), "result", 2);
  const std::string bias = adds_bias
                               ? cat(", ", out.argument(cat("const ", product.dtype), "bias", 3),
                                     product.has_groups ? " + batch * p.n" : "", " + column")
                               : "";
  out.line(kStoreStart);
  out.line("  const I at = (", product.has_groups ? "row * p.batches + batch" : "batch * p.m + row",
           ") * p.n + column;");
  out.line("  store_results<", as_text(adds_bias), ", ", as_text(has_relu), ">(", result,
           " + at, x", bias, ");");
  out.line("};");
}

void write_store_of_part(KernelWriter& out, const GemmProblem& product) {
  out.line(kStoreStart);
  out.line("  store_results<false, false>(", out.scratch(name_of(product.dtype), "sums"),
           " + ((batch * p.m + row) * p.n + column), x);");
  out.line("};");
}

// `write_operands` defines `left` and `right`.
StepCode write_product(const StepView& step, const GemmProblem& product,
                       FunctionRef<void(KernelWriter&)> write_operands) {
  const Tile tile = choose_tile(product, step.tuning);
  const int64_t parts = choose_parts(product, tile, step.tuning);
  const int64_t outputs = product.batches * product.m * product.n;
  const bool is_large =
      outputs >= step.tuning.large_product / product.k || outputs >= step.tuning.large_count;
  KernelWriter out(step, product.kind, is_large);
  write_sizes(out, product, parts);
  write_operands(out);
  (parts == 1 ? write_store : write_store_of_part)(out, product);
  StepCode code;
  if (tile.rows == 0) {
    const bool has_runs = is_large && product.left.is_along_k && product.right.is_along_k;
    const int run = has_runs ? std::min(product.left.run, product.right.run) : 1;
    out.line("chained_product<", product.dtype, ", ", run, ", ",
             is_large ? kLargeUnroll / run : kSmallUnroll, ">(p, left, right, store);");
    code.launches.push_back(out.finish(parts * outputs));
    code.strategy = "a thread an output";
  } else {
    const int run = is_large ? longest_run(step, 2, product.dtype, {product.n, tile.columns}) : 1;
    const bool has_chains = parts == 1 && (!is_large || product.k > kProductBlock);
    out.line("tiled_product<", product.dtype, ", ", tile.rows, ", ", tile.columns, ", ",
             product.left.type(is_large), ", ", product.right.type(is_large), ", ", run, ", ",
             as_text(has_chains), ">(p, left, right, store);");
    code.launches.push_back(out.finish(parts * tile.blocks(product) * kBlockThreads,
                                       tile.shared_bytes(product.dtype),
                                       tile.runs_alone() ? 1 : 2));
    code.strategy = cat(tile.rows * kTileSide, 'x', tile.columns * kTileSide, " tiles");
  }
  if (parts == 1) return code;

  KernelWriter last(step, "parts", false);
  write_sizes(last, product, parts);
  write_store(last, product);
  last.line("add_parts(p, ", last.scratch(cat("const ", product.dtype), "sums"), ", store);");
  code.launches.push_back(last.finish(outputs));
  code.scratch_bytes = parts * outputs * size_of(product.dtype);
  code.strategy += cat(", k in ", parts, " parts");
  return code;
}

void write_patches(KernelWriter& out, const ConvShapes& shapes) {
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
}

// The filter and the output's gradient both have the output channels along their rows.
StepCode write_convolution(const StepView& step, const ConvShapes& shapes, Epilogue epilogue,
                           bool is_filter_gradient) {
  const int64_t groups = shapes.geometry.groups;
  int64_t m = shapes.output.product(0, 3);
  int64_t k = shapes.filter.product(0, 3);
  if (is_filter_gradient) std::swap(m, k);
  const GemmProblem product{
      is_filter_gradient ? "conv_filter_grad" : "conv",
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
  return write_product(step, product, [&](KernelWriter& out) {
    write_patches(out, shapes);
    out.line("const auto left = [=](I group, I row, I k) { return patches(group, ",
             is_filter_gradient ? "k, row" : "row, k", "); };");
    const std::string rows = out.argument(cat("const ", shapes.dtype), "rows", 1);
    out.line("const auto right = [=](I group, I column, I k) {");
    out.line("  return Place<", shapes.dtype, ">{", rows, " + (k * ",
             out.size("channels", shapes.filter[3]), " + group * p.n + column)};");
    out.line("};");
  });
}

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

template <>
StepCode write_step(const StepView& step, const MatMulSpec& spec) {
  const int rank = spec.batch.size();
  const GemmProblem product{"matmul",
                            spec.dtype,
                            spec.batch.product(),
                            spec.m,
                            spec.n,
                            spec.k,
                            spec.epilogue,
                            reading_of(step, spec, true),
                            reading_of(step, spec, false),
                            /*has_groups=*/false};
  return write_product(step, product, [&](KernelWriter& out) {
    for (const bool is_left : {true, false}) {
      const Dims& strides = is_left ? spec.a_strides : spec.b_strides;
      const std::string matrix = out.argument(cat("const ", spec.dtype), "matrix", is_left ? 0 : 1);
      const std::string start =
          out.offset(Layout{spec.batch, strides.range(0, rank)}.collapsed(), "batch");
      const std::string across = out.size("stride", strides[is_left ? rank : rank + 1]);
      const std::string along = out.size("stride", strides[is_left ? rank + 1 : rank]);
      out.line("const auto ", is_left ? "left" : "right", " = [=](I batch, I line, I k) {");
      out.line("  return Place<", spec.dtype, ">{", matrix, " + (", start, " + line * ", across,
               " + k * ", along, ")};");
      out.line("};");
    }
  });
}

template <>
StepCode write_step(const StepView& step, const ConvSpec& spec) {
  return write_convolution(step, spec.shapes, spec.epilogue, false);
}

template <>
StepCode write_step(const StepView& step, const ConvFilterGradSpec& spec) {
  return write_convolution(step, spec.shapes, {}, true);
}

}  // namespace mind::cuda

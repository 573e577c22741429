// Matrix products and convolutions in the order of floats.
#include <algorithm>

#include "base/function_ref.h"
#include "cuda/product_code.h"

namespace mind::cuda {
namespace {

// A smaller product would leave most of the smallest tile idle, and takes a thread for each output.
constexpr int64_t kFewestTiledRows = kTileSide / 2;
constexpr int64_t kFewestTiledColumns = kTileSide / 4;
constexpr int64_t kLeastTiledDepth = 8;
constexpr int64_t kShortestTensorCoreSide = 16;
// A thread's registers hold this much of a column of outputs.
constexpr int kMostColumnBytes = 32;
// With more outputs, a thread has no registers for the totals of earlier blocks of k too.
constexpr int kMostOutputsWithTotals = 32;
constexpr int kMostStages = 4;
// Split-k costs a second launch, and scratch memory for its partial sums.
constexpr int64_t kFewestParts = 3;
constexpr int64_t kMostPartialSums = int64_t{1} << 26;
// How many terms an untiled product loads at once, when it is large and when it is small.
constexpr int kLargeUnroll = 16;
constexpr int kSmallUnroll = 4;

// Its prologue and epilogue are long, so only a long product takes such a tile.
bool is_roomy(const Tile& tile) { return tile.rows * tile.columns > kMostOutputsWithTotals; }

// The blocks of k are independent, so a long product with few outputs runs them side by side.
int64_t choose_parts(const GemmProblem& product, const Tile& tile, const Tuning& tuning) {
  const int64_t parts = ceil_div(product.k, kProductBlock);
  const bool pays = parts >= kFewestParts && tile.blocks(product) < tuning.enough_blocks &&
                    product.outputs() <= kMostPartialSums / parts;
  return pays ? parts : 1;
}

// The largest tile that the product fills more than half of, and that gives enough blocks to keep
// the GPU busy.
Tile choose_tile(const GemmProblem& product, const Tuning& tuning) {
  if (product.m < kFewestTiledRows || product.n < kFewestTiledColumns ||
      product.k < kLeastTiledDepth)
    return {};
  for (const Tile tile :
       {Tile{8, 16}, Tile{8, 8}, Tile{8, 4}, Tile{4, 4}, Tile{2, 2}, Tile{4, 1}}) {
    const bool fits_registers = tile.rows * size_of(product.dtype) <= kMostColumnBytes;
    const int64_t width = tile.columns * kTileSide;
    // The widest gains too little on the next to make up for idle columns.
    const bool is_filled = 2 * product.m > tile.rows * kTileSide &&
                           (tile.columns > tile.rows ? product.n % width == 0
                                                     : tile.columns == 1 || 2 * product.n > width);
    const int64_t parts = choose_parts(product, tile, tuning);
    if (is_roomy(tile) && (parts > 1 || product.k <= kProductBlock)) continue;
    const bool is_enough = tile.blocks(product) * parts >= tuning.enough_blocks;
    if (fits_registers && is_filled && is_enough) return tile;
  }
  return {1, 1};
}

// Defines `result` and `store`, for the sums of one part or for the finished ones.
void write_store(KernelWriter& out, const GemmProblem& product, bool is_finished) {
  const auto [adds_bias, has_relu] = is_finished ? product.epilogue : Epilogue();
  const std::string_view type = name_of(product.dtype);
  const std::string first =
      is_finished ? out.argument(type, "results", 2) : out.scratch(type, "sums");
  out.line("const auto result = [=](I batch, I row, I column) {");
  out.line("  return ", first, " + (",
           is_finished ? product.position() : "(batch * p.m + row) * p.n + column", ");");
  out.line("};");
  out.line("const auto store = [=](I batch, I row, I column, auto x) {");
  out.line("  store_results<", as_text(adds_bias), ", ", as_text(has_relu),
           ">(result(batch, row, column), x",
           adds_bias
               ? cat(", ", out.argument(cat("const ", type), "bias", 3), " + ", product.channel())
               : "",
           ");");
  out.line("};");
}

Launch finish_tiled(KernelWriter& out, const StepView& step, const GemmProblem& product,
                    const Tile& tile, int64_t parts) {
  const bool is_large = product.is_large(step.tuning);
  const int run = is_large ? longest_run(step, 2, product.dtype, {product.n, tile.columns}) : 1;
  const bool has_totals = parts == 1 && (!is_large || product.k > kProductBlock);
  const int depth = is_roomy(tile) ? 8 : 16;
  const int stage_bytes =
      depth * ((tile.rows + tile.columns) * kTileSide + 2 * kTilePadding) * size_of(product.dtype);
  const int stages = std::min(kMostSharedBytes / stage_bytes, kMostStages);
  // Neighbouring threads copy a matrix's neighbouring terms. An image's address costs more, and so
  // serves a run.
  const auto reading = [&](const Reading& how) {
    return how.type(is_large && (product.has_groups || !how.is_along_k));
  };
  out.line("tiled_product<", product.dtype, ", ", tile.rows, ", ", tile.columns, ", ", depth, ", ",
           stages, ", ", reading(product.left), ", ", reading(product.right), ", ", run,
           ", Totals::",
           !has_totals      ? "kNone"
           : is_roomy(tile) ? "kInResult"
                            : "kInRegisters",
           ">(p, left, right, result, store);");
  // As ptxas reports it for sm_80 and sm_90.
  const bool needs_whole_sm = is_roomy(tile)
                                  ? tile.columns > tile.rows || product.has_groups || run == 1 ||
                                        product.right.is_along_k || product.batches > 1
                                  : size_of(product.dtype) == 8 && tile.columns >= 4;
  return out.finish(parts * tile.blocks(product) * kBlockThreads, stages * stage_bytes,
                    needs_whole_sm ? 1 : 2);
}

// `write_operands` defines `left` and `right`.
StepCode write_product(const StepView& step, const GemmProblem& product,
                       FunctionRef<void(KernelWriter&)> write_operands) {
  const bool is_tf32 = step.is_fast_math && product.has_groups && product.dtype == DType::kF32 &&
                       std::min({product.m, product.n, product.k}) >= kShortestTensorCoreSide;
  const Tile tile = (is_tf32 ? choose_tensor_core_tile : choose_tile)(product, step.tuning);
  const int64_t parts = choose_parts(product, tile, step.tuning);
  const bool is_large = product.is_large(step.tuning);
  KernelWriter out(step, product.kind, is_large);
  write_sizes(out, product, parts);
  write_operands(out);
  write_store(out, product, parts == 1);
  StepCode code{.strategy = tile.name()};
  if (is_tf32) {
    out.line("const f32 a_zero = 0, b_zero = 0;");
    code.launches.push_back(
        finish_on_tensor_cores(out, product, tile, DType::kF32, parts, is_large));
    code.strategy += " on tensor cores in tf32";
  } else if (tile.rows == 0) {
    const bool has_runs = is_large && product.left.is_along_k && product.right.is_along_k;
    const int run = has_runs ? std::min(product.left.run, product.right.run) : 1;
    out.line("chained_product<", product.dtype, ", ", run, ", ",
             is_large ? kLargeUnroll / run : kSmallUnroll, ">(p, left, right, store);");
    code.launches.push_back(out.finish(parts * product.outputs()));
    code.strategy = "a thread an output";
  } else {
    code.launches.push_back(finish_tiled(out, step, product, tile, parts));
  }
  if (parts == 1) return code;

  KernelWriter last(step, "parts", false);
  write_sizes(last, product, parts);
  write_store(last, product, true);
  last.line("add_parts(p, ", last.scratch(cat("const ", product.dtype), "sums"), ", store);");
  code.launches.push_back(last.finish(product.outputs()));
  code.scratch_bytes = parts * product.outputs() * size_of(product.dtype);
  code.strategy += cat(", k in ", parts, " parts");
  return code;
}

StepCode write_convolution(const StepView& step, const ConvShapes& shapes, Epilogue epilogue,
                           bool is_filter_gradient) {
  return write_product(
      step, problem_of(step, shapes, epilogue, is_filter_gradient), [&](KernelWriter& out) {
        write_patches(out, shapes, is_filter_gradient);
        const std::string rows = out.argument(cat("const ", shapes.dtype), "rows", 1);
        out.line("const auto right = [=](I group, I column, I k) {");
        out.line("  return Place<", shapes.dtype, ">{", rows, " + (k * ",
                 out.size("channels", shapes.filter[3]), " + group * p.n + column)};");
        out.line("};");
      });
}

}  // namespace

template <>
StepCode write_step(const StepView& step, const MatMulSpec& spec) {
  return write_product(step, problem_of(step, spec),
                       [&](KernelWriter& out) { write_matrices(out, spec, spec.dtype); });
}

template <>
StepCode write_step(const StepView& step, const ConvSpec& spec) {
  return write_convolution(step, spec.shapes, spec.epilogue, false);
}

template <>
StepCode write_step(const StepView& step, const ConvFilterGradSpec& spec) {
  return write_convolution(step, spec.shapes, {}, true);
}

StepCode write_relu_of_product(const StepView& step) {
  const auto& spec = std::get<MatMulSpec>(step.plan.steps[step.number].action);
  const int64_t count = spec.batch.product() * spec.m * spec.n;
  KernelWriter out(step, "relu", false);
  const std::string results = out.argument("f32", "results", 2);
  out.line("const I at = thread_number<I>();");
  out.line("if (at < ", out.number("count", count), ") ", results, "[at] = op_relu(", results,
           "[at]);");
  return {{out.finish(count)}};
}

}  // namespace mind::cuda

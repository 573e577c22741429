// What the kernels of all products share. A convolution is a product for each group, whose left
// operand is read through the image's patches.
#pragma once

#include "cuda/kernel_writer.h"

namespace mind::cuda {

// How an operand's neighbours in memory lie, and how many of them one access can take.
struct Reading {
  bool is_along_k;
  int run;

  std::string type(bool has_runs) const {
    return cat("Reading<", as_text(is_along_k), ", ", has_runs ? run : 1, '>');
  }
};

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

  int64_t outputs() const { return batches * m * n; }
  bool is_large(const Tuning& tuning) const {
    return outputs() >= tuning.large_product / k || outputs() >= tuning.large_count;
  }
  // The C++ for where a result lies, from `batch`, `row` and `column`.
  std::string position() const {
    return cat('(', has_groups ? "row * p.batches + batch" : "batch * p.m + row",
               ") * p.n + column");
  }
  // The same for its place along the last axis.
  std::string_view channel() const { return has_groups ? "batch * p.n + column" : "column"; }
};

// A block makes 16 times this many rows and columns.
struct Tile {
  int rows = 0;  // 0 for no tiling.
  int columns = 0;

  int64_t blocks(const GemmProblem& product) const;
  std::string name() const { return cat(rows * kTileSide, 'x', columns * kTileSide, " tiles"); }
};

int longest_run(const StepView& step, size_t argument, DType dtype, List<int64_t> steps);

GemmProblem problem_of(const StepView& step, const MatMulSpec& spec);
GemmProblem problem_of(const StepView& step, const ConvShapes& shapes, Epilogue epilogue,
                       bool is_filter_gradient);

// Defines `p`.
void write_sizes(KernelWriter& out, const GemmProblem& product, int64_t parts);
// Defines `left` and `right`.
void write_matrices(KernelWriter& out, const MatMulSpec& spec, DType right_dtype);
// Defines `left`.
void write_patches(KernelWriter& out, const ConvShapes& shapes, bool is_filter_gradient);

Tile choose_tensor_core_tile(const GemmProblem& product, const Tuning& tuning);
// The kernel has defined `a_zero`, `b_zero` and `store` too.
Launch finish_on_tensor_cores(KernelWriter& out, const GemmProblem& product, const Tile& tile,
                              DType right_dtype, int64_t parts, bool is_large);

}  // namespace mind::cuda

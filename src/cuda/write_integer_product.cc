// Products of bytes. Their sums are exact in any order, so they use the tensor cores in every mode.
#include "cuda/product_code.h"

namespace mind::cuda {
namespace {

// The width of a fragment.
constexpr int64_t kFewestColumnsForTensorCores = 8;

void write_epilogue(KernelWriter& out, const GemmProblem& product, DType right_dtype,
                    const IntegerEpilogue& epilogue) {
  size_t next = 2;
  const auto parameter = [&](DType dtype, Spread spread) {
    return cat(out.argument(cat("const ", dtype), "values", next++), '[',
               spread == Spread::kByColumn ? product.channel() : "0", ']');
  };
  out.line("const ", product.dtype, " a_zero = ", parameter(product.dtype, Spread::kOne), ';');
  out.line("const auto b_zero = [=](I batch, I column) { return ",
           parameter(right_dtype, epilogue.weight_zeros), "; };");
  const std::string results = out.argument(name_of(epilogue.result), "results", next++);
  std::string value = "x.lane[0]";
  const auto apply = [&](std::string_view op, DType dtype, Spread spread) {
    if (spread != Spread::kAbsent)
      value = cat("op_", op, '(', value, ", ", parameter(dtype, spread), ')');
  };
  apply("add", DType::kI32, epilogue.offset);
  if (epilogue.result != DType::kI32) value = cat("cast<f32>(", value, ')');
  apply("mul", DType::kF32, epilogue.scale);
  apply("add", DType::kF32, epilogue.bias);
  if (epilogue.relu) value = cat("op_relu(", value, ')');
  if (size_of(epilogue.result) == 1) value = cat("op_round(", value, ')');
  apply("add", DType::kF32, epilogue.result_zero);
  out.line("const auto store = [=](I batch, I row, I column, Pack<i32, 1> x) {");
  out.line("  ", results, '[', product.position(), "] = cast<", epilogue.result, ">(", value, ");");
  out.line("};");
}

// `out` has defined the operands.
StepCode finish_product(KernelWriter& out, const StepView& step, const GemmProblem& product,
                        DType right_dtype, const IntegerEpilogue& epilogue) {
  write_epilogue(out, product, right_dtype, epilogue);
  if (product.n < kFewestColumnsForTensorCores) {
    out.line("chained_byte_product(p, left, right, a_zero, b_zero, store);");
    return {{out.finish(product.outputs())}, 0, "a thread an output"};
  }
  const Tile tile = choose_tensor_core_tile(product, step.tuning);
  return {
      {finish_on_tensor_cores(out, product, tile, right_dtype, 1, product.is_large(step.tuning))},
      0,
      tile.name() + " on tensor cores"};
}

}  // namespace

template <>
StepCode write_step(const StepView& step, const IntegerMatMulSpec& spec) {
  MatMulSpec matrices{spec.a_dtype, spec.batch,     spec.m,        spec.n,
                      spec.k,       spec.a_strides, spec.b_strides};
  for (int64_t& stride : matrices.a_strides) stride *= spec.m * spec.k;
  matrices.a_strides.push_back(spec.k);
  matrices.a_strides.push_back(1);
  const GemmProblem product = problem_of(step, matrices);
  KernelWriter out(step, "integer_matmul", product.is_large(step.tuning));
  write_sizes(out, product, 1);
  write_matrices(out, matrices, spec.b_dtype);
  return finish_product(out, step, product, spec.b_dtype, spec.epilogue);
}

template <>
StepCode write_step(const StepView& step, const IntegerConvSpec& spec) {
  const auto& [dtype, strides] = spec.weights;
  const int64_t channels = spec.shapes.filter[2];
  GemmProblem product = problem_of(step, spec.shapes, {}, false);
  product.right = {strides[1] == 1,
                   longest_run(step, 1, dtype, {channels, strides[0], strides[2]})};
  KernelWriter out(step, "integer_conv", product.is_large(step.tuning));
  write_sizes(out, product, 1);
  write_patches(out, spec.shapes, false);
  const std::string filter = out.argument(cat("const ", dtype), "filter", 1);
  const std::string term =
      out.offset(Layout{{product.k / channels, channels}, strides.range(0, 2)}.collapsed(), "k");
  out.line("const auto right = [=](I group, I column, I k) {");
  out.line("  return Place<", dtype, ">{", filter, " + (", term, " + (group * p.n + column) * ",
           out.size("stride", strides[2]), ")};");
  out.line("};");
  return finish_product(out, step, product, dtype, spec.epilogue);
}

}  // namespace mind::cuda

// Under fast math, picks the products that go to cuBLASLt.
#pragma once

#include <map>

#include "plan/plan.h"

namespace mind::cuda {

// One operand, whose rows or whose columns are dense.
struct StridedMatrix {
  bool is_transposed = false;  // Its columns are the dense ones.
  int64_t pitch = 0;           // From one dense line to the next.
  int64_t batch_stride = 0;
};

// The arguments are those of the step's `MatMulSpec`. f32 operands are multiplied as TF32.
struct TensorCoreProduct {
  DType operand_dtype = DType::kF32;
  DType result_dtype = DType::kF32;
  int64_t batches = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  StridedMatrix a;
  StridedMatrix b;
  Epilogue epilogue;
};

// A plan multiplies f16 and bf16 as f32, between casts. This one keeps such operands and results in
// 16 bits. Steps and arguments keep their numbers, and a cast that is no longer needed becomes a
// map of no elements.
struct TensorCorePlan {
  plan::Plan plan;
  std::map<size_t, TensorCoreProduct> products;  // By step.
};
// `first_guarded` is that of `StepView`.
TensorCorePlan move_to_tensor_cores(const plan::Plan& original, size_t first_guarded);

}  // namespace mind::cuda

#pragma once

#include <memory>

#include "cuda/api.h"
#include "cuda/tensor_core_plan.h"

namespace mind::cuda {

// The scratch that a call may use: what NVIDIA advises for its newest GPUs.
inline constexpr int64_t kWorkspaceBytes = 32 << 20;

// A product set up in cuBLASLt, without its relu. The context is current in both methods.
class TensorCoreCall {
 public:
  // Fails with E6002 if cuBLASLt is not installed.
  TensorCoreCall(const TensorCoreProduct& product, List<plan::Argument> arguments);
  ~TensorCoreCall();

  void enqueue(const Address* arguments, Address workspace, Stream stream) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mind::cuda

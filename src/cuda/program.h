#pragma once

#include <mutex>

#include "cuda/allocator.h"
#include "cuda/modules.h"
#include "cuda/tensor_core_plan.h"
#include "runtime/back_end.h"

namespace mind::cuda {

class Program final : public DeviceProgram {
 public:
  // What all of a program's runners share on the GPU.
  struct Resident {
    std::map<std::string, LoadedKernel, std::less<>> kernels;
    // By their index in the plan. Programs that have the same constant share its copy.
    std::vector<std::shared_ptr<const DeviceBlock>> constants;
  };

  Program(const plan::Plan& plan, const SiteTable& sites, const CompileOptions& options,
          List<plan::InPlace> in_place, const Tuning& tuning);

  std::unique_ptr<DeviceRunner> make_runner() const override;
  std::string source() const override;
  std::string strategy(size_t step) const override { return steps_[step].strategy; }
  uint32_t fused_steps(size_t step) const override { return steps_[step].steps; }
  int64_t scratch_bytes() const override;

  const plan::Plan& plan() const { return changed_plan_ ? *changed_plan_ : given_plan_; }
  List<plan::InPlace> in_place() const { return in_place_; }
  // By the number of each step that takes indices.
  std::map<size_t, Place> places_of_indices() const;
  const StepCode& code(size_t step) const { return steps_[step]; }
  const std::map<size_t, TensorCoreProduct>& tensor_core_products() const { return products_; }

  // The first call compiles the kernels and uploads the constants. The context is current.
  const Resident& resident() const;

 private:
  std::vector<const KernelText*> kernels() const;

  const plan::Plan& given_plan_;
  const SiteTable& sites_;
  std::vector<plan::InPlace> in_place_;
  std::optional<plan::Plan> changed_plan_;
  std::map<size_t, TensorCoreProduct> products_;
  std::vector<StepCode> steps_;  // Only the first launch of each kernel keeps its definition.
  mutable std::mutex mutex_;
  mutable std::optional<Resident> resident_;
};

}  // namespace mind::cuda

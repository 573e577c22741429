// Finds a step whose result is only copied by the steps after it, and has its kernel write straight
// to where those copies go: a map into a slice, or a Fourier transform into its two parts.
#pragma once

#include "cpu/kernel.h"
#include "plan/plan.h"

namespace mind {

class CopyFusion {
 public:
  struct Fused {
    std::unique_ptr<cpu::Kernel> kernel;  // Null if the step is no such one.
    uint32_t steps = 0;
  };

  CopyFusion(const plan::Plan& plan, const cpu::Target& target) : plan_(plan), target_(target) {}

  Fused kernel_from(size_t step);

 private:
  bool is_only_copied(size_t step, size_t copies);
  bool is_jump_target(size_t step);
  std::unique_ptr<cpu::Kernel> into_slice(size_t step, const MapSpec& map) const;
  std::unique_ptr<cpu::Kernel> into_parts(size_t step, const FftSpec& fft) const;

  const plan::Plan& plan_;
  const cpu::Target& target_;
  std::vector<bool> jump_targets_;  // Found when first needed.
};

}  // namespace mind

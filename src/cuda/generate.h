// Turns the steps of a plan into CUDA C++ and launches. It needs no part of CUDA.
#pragma once

#include <optional>
#include <string>

#include <string_view>
#include <vector>

#include "cuda/limits.h"
#include "plan/plan.h"

namespace mind::cuda {

// The thresholds between the forms of a kernel. None changes a bit of a result.
struct Tuning {
  // From this many elements up, a kernel is compiled for its shapes and moves 16 bytes at a time.
  // Smaller ones take their shapes as parameters, so that they share their code.
  int64_t large_count = int64_t{1} << 15;
  // The same for the multiply-adds of a product.
  int64_t large_product = int64_t{1} << 22;
  // From here up, indices have 64 bits. It leaves room for the sum of a few.
  int64_t wide_index = int64_t{1} << 29;
  // The blocks that keep a whole GPU busy.
  int64_t enough_blocks = 128;
};

// The step that code is being written for, or several that are fused.
struct StepView {
  const plan::Plan& plan;
  size_t number;
  const Tuning& tuning;
  // From this step on, kernels do nothing once an index has been out of range.
  size_t first_guarded = SIZE_MAX;
  bool is_fast_math = false;
  size_t count = 1;

  bool is_guarded() const { return number + count > first_guarded; }
  std::span<const plan::Argument> arguments() const {
    const plan::Step& last = plan.steps[number + count - 1];
    return std::span(plan.arguments)
        .first(last.first_argument + last.argument_count)
        .subspan(plan.steps[number].first_argument);
  }
  // Every buffer starts on a multiple of 16 bytes.
  bool is_aligned(size_t argument, int64_t bytes) const {
    return arguments()[argument].byte_offset % bytes == 0;
  }
  // The most bytes in one access that starts at any sum of multiples of `steps`, in elements.
  int64_t widest_access(size_t argument, DType dtype, List<int64_t> steps) const {
    int64_t bits = arguments()[argument].byte_offset | kAccessBytes;
    for (const int64_t each : steps) bits |= each * size_of(dtype);
    return bits & -bits;
  }
};

// A kernel may have 4 KB of parameters.
inline constexpr size_t kMostWords = 4096 / 8;

// A parameter of a kernel. Each has 8 bytes.
struct Word {
  enum class Kind : uint8_t {
    kNumber,
    kArgument,  // The address of argument `value` of the plan.
    kScratch,   // The address `value` bytes into the scratch.
    kFault,     // The address of the run's `Fault`.
  };
  Kind kind = Kind::kNumber;
  int64_t value = 0;
};

struct KernelText {
  std::string name;  // It ends in a hash of the rest, so that equal names mean equal code.
  std::string definition;
};

struct Launch {
  KernelText kernel;
  uint32_t blocks = 0;
  uint32_t shared_bytes = 0;
  std::vector<Word> words;
};

struct StepCode {
  std::vector<Launch> launches;
  int64_t scratch_bytes = 0;
  std::string strategy;
  uint32_t steps = 1;  // Of the plan, that it does.
};

// A step that is not a kernel has no launches.
StepCode generate(const StepView& step);

// Whether a jump leads to each step.
std::vector<bool> jump_targets(const plan::Plan& plan);
// One kernel for this reduction along rows and the steps after it, if they can share one.
std::optional<StepCode> write_rows(const StepView& step, const std::vector<bool>& are_targets,
                                   List<plan::InPlace> in_place);
// For a matmul that cuBLASLt does, whose own relu would turn NaN into 0.
StepCode write_relu_of_product(const StepView& step);

// What every translation unit starts with: src/math and src/cuda/device.
std::string_view device_library();

// What NVRTC must be told, besides the architecture.
inline constexpr const char* kCompilerOptions[] = {
    "--std=c++20",     "--device-as-default-execution-space",
    "--fmad=false",    "--ftz=false",
    "--prec-div=true", "--prec-sqrt=true"};

std::string translation_unit(List<const KernelText*> kernels);

}  // namespace mind::cuda

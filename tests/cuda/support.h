// The tests run on the stand-in, or on a real GPU if MIND_REAL_GPU is set.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <random>

#include "cuda/cuda_back_end.h"
#include "cuda/program.h"
#include "cuda/stand_in/stand_in.h"
#include "io/file.h"
#include "runtime/executable.h"

namespace mind::cuda::test {

inline const bool kIsFull = std::getenv("MIND_FULL_TESTS") != nullptr;
inline const bool kIsRealGpu = std::getenv("MIND_REAL_GPU") != nullptr;

// So that small tensors take the paths of large ones.
inline constexpr Tuning kAsIfLarge{.large_count = 0, .large_product = 0, .enough_blocks = 1};
inline constexpr Tuning kAsIfHuge{.large_count = 0, .wide_index = 0, .enough_blocks = 4};

class CudaTest : public ::testing::Test {
 protected:
  static inline CudaBackEnd cuda;
  static inline Tuning& tuning = cuda.tuning;

  void SetUp() override {
    install_cuda_back_end(cuda);
    tuning = {};
    setenv("MIND_CUDA_CACHE", "", 1);
    if (kIsRealGpu) return;
    for (const char* variable : {"MIND_CUDA_DRIVER", "MIND_NVRTC", "MIND_CUBLASLT"}) {
      setenv(variable, MIND_STAND_IN, 1);
    }
  }

  static stand_in::Controls& controls() {
    static void* const function = dlsym(dlopen(MIND_STAND_IN, RTLD_NOW), "stand_in_controls");
    return *reinterpret_cast<stand_in::Controls* (*)()>(function)();
  }

  // Floats have many magnitudes, so that the order of a sum shows.
  Tensor random_tensor(DType dtype, const Shape& shape) {
    const Tensor tensor({dtype, shape});
    for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
      const auto whole = static_cast<int64_t>(random() % 2001) - 1000;
      const double scale = 0.0007 * static_cast<double>(1 + random() % 8);
      tensor.set(i, is_float(dtype) ? Scalar::of(dtype, whole * scale) : Scalar::of(dtype, whole));
    }
    return tensor;
  }

  std::mt19937_64 random{1};
};

inline CompileOptions on_gpu(CompileOptions options = {}) {
  options.device = Device::kCuda;
  return options;
}

// Empty if they have the same bits, with all NaNs equal.
inline std::string difference(List<Tensor> actual, List<Tensor> expected) {
  for (size_t output = 0; output < expected.size(); ++output) {
    const Tensor& ours = actual[output];
    if (ours.count() == 0) continue;
    if (std::memcmp(ours.data(), expected[output].data(), ours.byte_count()) == 0) continue;
    for (int64_t i = 0, count = ours.count(); i < count; ++i) {
      const Scalar a = ours.at(i);
      const Scalar b = expected[output].at(i);
      if (a == b || (std::isnan(a.as<double>()) && std::isnan(b.as<double>()))) continue;
      return cat("element ", i, " of output ", output, ", ", ours.type(), ", is ", a, ", not ", b);
    }
  }
  return {};
}

// Runs twice, since the second run is a replay and finds the arena dirty. Gives the plan.
// With MIND_KEEP_SOURCES it only writes the source to that folder, for NVRTC to compile.
inline std::string expect_cpu_bits(const GraphPtr& graph, List<Tensor> inputs,
                                   const CompileOptions& options = {}, int runs = 2) {
  std::string printed[2];
  const auto executable = std::make_shared<Executable>(graph, on_gpu(options));
  std::string plan = executable->describe();
  if (const char* folder = std::getenv("MIND_KEEP_SOURCES")) {
    static int kept = 0;
    io::write_file_atomically(cat(folder, '/', ++kept), {executable->device_program()->source()});
    return plan;
  }
  Runner cpu(std::make_shared<Executable>(graph, options));
  Runner gpu(executable);
  cpu.on_print = [&](std::string_view line) { printed[0] += cat(line, '\n'); };
  gpu.on_print = [&](std::string_view line) { printed[1] += cat(line, '\n'); };
  for (int run = 0; run < runs; ++run) {
    EXPECT_EQ(difference(gpu.run(inputs), cpu.run(inputs)), "") << plan;
    EXPECT_EQ(printed[1], printed[0]);
  }
  return plan;
}

}  // namespace mind::cuda::test

#include "profile/roofline.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "base/float_mode.h"
#include "base/fork.h"
#include "base/memory.h"
#include "profile/clock.h"
#include "runtime/tiers.h"

namespace mind::profile {
namespace {

constexpr double kSmallestProbeBytes = 32 << 10;
constexpr double kLargestProbeBytes = 256 << 20;

// Written, so that each page is its own and not the system's one page of zeros.
AlignedBytes zeroed(int64_t bytes) {
  AlignedBytes block = allocate_aligned(bytes);
  std::memset(block.get(), 0, bytes);
  return block;
}

// The best of several tries, since other work on the machine only ever slows one.
double best_nanoseconds(const cpu::Kernel& kernel, List<std::byte*> arguments, int64_t budget) {
  constexpr int kFewestTries = 3;
  const AlignedBytes scratch = allocate_aligned(kernel.scratch_bytes());
  int64_t best = INT64_MAX;
  const int64_t start = nanoseconds_now();
  for (int64_t tries = 0, before = start; tries < kFewestTries || before - start < budget;
       ++tries) {
    kernel.run({arguments.data(), scratch.get()});
    const int64_t after = nanoseconds_now();
    best = std::min(best, after - before);
    before = after;
  }
  return static_cast<double>(std::max<int64_t>(best, 1));
}

// A product with packed weights that stay in the cache is all fused multiply-adds.
double measure_gflops(const cpu::Target& target) {
  constexpr int64_t kSide = 256;
  constexpr int64_t kBudget = 10'000'000;
  const int64_t rows = 384 * int64_t{target.threads};
  const MatMulSpec spec{DType::kF32, {}, rows, kSide, kSide, {kSide, 1}, {kSide, 1}};
  const AlignedBytes left = zeroed(rows * kSide * 4);
  const AlignedBytes result = zeroed(rows * kSide * 4);
  const Tensor right = Tensor::filled({kSide, kSide}, Scalar::of(DType::kF32, 0));
  const Constant weights(right);
  return 2.0 * static_cast<double>(rows * kSide * kSide) /
         best_nanoseconds(*cpu::prepare(spec, target, {&weights}),
                          {left.get(), right.data(), result.get()}, kBudget);
}

// The faster of reading alone, and of reading one half while writing the other.
double measure_bandwidth(const cpu::Target& target, int64_t bytes) {
  constexpr int64_t kBudget = 1'000'000;
  const auto loading = [](int64_t count) {
    return MapSpec{count, {{DType::kF32, Layout::dense({count})}}, {{Instruction::Kind::kLoad}}};
  };
  const ReduceSpec sum{ReduceKind::kSum, {1, bytes / 4, 1}, loading(bytes / 4)};
  MapSpec negate = loading(bytes / 8);
  negate.code.push_back({.op = ScalarOp::kNeg});
  negate.outputs = {1};
  const AlignedBytes block = zeroed(bytes);
  std::byte* const half = block.get() + bytes / 2;
  alignas(kAlignment) std::byte total[4];
  return static_cast<double>(bytes) /
         std::min(best_nanoseconds(*cpu::prepare(sum, target), {block.get(), total}, kBudget),
                  best_nanoseconds(*cpu::prepare(negate, target), {block.get(), half}, kBudget));
}

// GFLOP/s for 0 bytes, and otherwise GB/s.
double measured(const cpu::Target& target, int64_t bytes) {
  static Mutex mutex;
  const std::lock_guard lock(mutex);
  static std::map<std::array<int64_t, 3>, double> known;
  double& rate = known[{static_cast<int64_t>(target.isa), target.threads, bytes}];
  const DefaultFloatMode float_mode;
  if (rate == 0) rate = bytes == 0 ? measure_gflops(target) : measure_bandwidth(target, bytes);
  return rate;
}

}  // namespace

Roof roof_for(const Work& work, cpu::Target target) {
  target.tier = kTopTier;
  target.fast_math = false;
  const auto bytes = static_cast<int64_t>(std::bit_floor(
      static_cast<uint64_t>(std::clamp(work.bytes, kSmallestProbeBytes, kLargestProbeBytes))));
  return {measured(target, 0) * 4 / work.element_size, measured(target, bytes)};
}

double least_nanoseconds(const Work& work, const Roof& roof) {
  if (roof.gflops == 0) return 0;
  return std::max(work.flops / roof.gflops, work.bytes / roof.gigabytes_per_second);
}

std::string_view limit_of(const Work& work, const Roof& roof) {
  constexpr double kCallNanoseconds = 30;
  if (roof.gflops == 0 && work.bytes > 0) return "unknown";
  if (least_nanoseconds(work, roof) < kCallNanoseconds) return "overhead";
  return work.flops / roof.gflops > work.bytes / roof.gigabytes_per_second ? "compute" : "memory";
}

}  // namespace mind::profile

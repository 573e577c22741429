#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "cpu/isa.h"
#include "plan/in_place.h"

namespace mind::cpu {
class PrebuiltLoops;
}

namespace mind {

// Where the kernels run: what users call the target.
enum class Device : uint8_t { kCpu, kCuda };

// How a graph becomes kernels. Only `fast_math` changes a bit of a result.
struct CompileOptions {
  // 0: nothing. 1: folding, CSE and dead code. 2: also fusion and strength reduction. 3: also
  // inlines and unrolls short loops.
  int opt_level = 2;
  bool enable_fusion = true;
  bool check_divisions = false;  // If true, an integer divided by 0 is an error, and not 0.
  bool check_nans = false;       // If true, a NaN in a result is an error that names its origin.

  int threads = 0;              // 0 stands for MIND_THREADS, or else all that the process may use.
  std::optional<cpu::Isa> isa;  // By default MIND_ISA, or else the fastest.
  // Whether integer products may use VNNI or Arm's dot product. By default they do, unless
  // MIND_ISA names an instruction set without them.
  std::optional<bool> dot_product;
  std::optional<int> tier;  // Pins 0, 1 or 2. By default MIND_TIER, or else by call count.
  int64_t cache_bytes = 0;  // What tier 2 sizes its tiles for. 0 stands for one core's L2.

  bool fast_math = false;

  // Whether a built executable gives time profiles and memory profiles. Its kernels are the same.
  bool profile = false;
  bool trace_alloc = false;

  Device device = Device::kCpu;

  // The level, 0 to 3, at which fused loops are built ahead of time through MLIR, and those loops.
  std::optional<int> mlir_opt;
  std::shared_ptr<const cpu::PrebuiltLoops> prebuilt_loops;

  // Pairs for which the caller gives one buffer, if `Executable::in_place` lists them.
  std::vector<plan::InPlace> in_place;

  static CompileOptions debug() { return {.opt_level = 0, .check_divisions = true}; }
  static CompileOptions release() { return {}; }
  static CompileOptions release_safe() { return {.check_divisions = true}; }
};

}  // namespace mind

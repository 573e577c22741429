// Fused loops that were compiled ahead of time and travel with a model. src/mlir builds them.
#pragma once

#include <functional>
#include <string>

#include "base/fork.h"
#include "cpu/map/block_code.h"

namespace mind::cpu {

// How the strategy of a kernel that runs one ends.
inline constexpr char kRunsPrebuiltLoop[] = ", prebuilt loop";

// What a BlockCode computes. A loop for it is `void (std::byte* const* places, int64_t count)`,
// and takes any count from 1. Shapes and layouts do not matter, since BlockProgram deals with them.
struct LoopRequest {
  const MapSpec& spec;
  std::optional<KeptValue> kept;
  std::span<const jit::PlaceKind> places;

  bool repeats(size_t input) const { return places[input] == jit::PlaceKind::kUniform; }
};

struct PrebuiltLoop {
  // All that the code does, spelled out by name. No release takes the code for anything else.
  std::string program;
  // For each input, '1' if the code reads only its first element, and otherwise '0'.
  std::string repeats;
  uint32_t offset = 0;

  static PrebuiltLoop wanted_for(const LoopRequest& request);
  std::string summary() const;  // Its ops, such as "sub exp".
};

class PrebuiltLoops {
 public:
  // The code is position-independent, and starts on a page boundary.
  PrebuiltLoops(std::string isa, std::vector<PrebuiltLoop> loops, std::string code);
  // Holds no loop, and tells `listener` which ones are asked for.
  explicit PrebuiltLoops(std::function<void(const LoopRequest&)> listener)
      : listener_(std::move(listener)) {}

  const std::string& isa() const { return isa_; }
  const std::vector<PrebuiltLoop>& loops() const { return loops_; }
  const std::string& code() const { return code_; }

  // Whether a target with this instruction set has the code's, and executable memory to hold it.
  bool can_run_on(Isa isa) const;
  std::optional<jit::GeneratedCode> find(const LoopRequest& request, Isa isa) const;

 private:
  std::string isa_;
  std::vector<PrebuiltLoop> loops_;
  std::string code_;
  std::function<void(const LoopRequest&)> listener_;
  mutable Mutex mutex_;
  mutable bool has_tried_mapping_ = false;
  mutable jit::Code mapped_;
};

}  // namespace mind::cpu

#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include "cpu/jit/generated_code.h"
#include "cpu/kernel.h"
#include "cpu/simd/plane_loops.h"

namespace mind::cpu {

// One more output after the spec's own, cast to `dtype`. It shares memory with nothing.
struct KeptValue {
  uint16_t value;
  DType dtype;
};

// The table of addresses through which a block is computed. It holds the inputs and the outputs in
// the order of the arguments, then these, then the registers.
struct Places {
  uint32_t index;  // The flat positions.
  uint32_t kept;
  uint32_t first_register;

  explicit Places(const MapSpec& spec)
      : index(spec.inputs.size() + spec.outputs.size()),
        kept(index + 1),
        first_register(index + 2) {}
};

// Whether every position reads the same element. A lone element counts as dense instead.
bool is_uniform(const Layout& layout);

// Computes one block of a map from inputs that are dense over the block: one op at a time in tier
// 0, and above that by generated loops where it can.
class BlockCode {
 public:
  BlockCode(const MapSpec& spec, std::optional<KeptValue> kept, const Target& target);

  size_t place_count() const { return first_register_ + registers_.size(); }

  // These two are for one element of a block.
  int64_t register_bytes() const { return register_bytes_; }
  double nanoseconds() const { return nanoseconds_; }

  int generated_loops() const { return generated_ ? generated_->loop_count() : 0; }

  bool is_prebuilt() const { return generated_ && generated_->is_prebuilt(); }

  // Null unless one step does all the work.
  const BlockStep* lone_step() const {
    return steps_.size() == 1 && !is_prebuilt() ? steps_.data() : nullptr;
  }

  // Whether only the first element of a place that repeats one is read.
  bool broadcasts() const { return generated_ && !generated_->reads_whole_uniforms(); }

  // Whether a block may be longer than the registers and the uniform places.
  bool takes_any_count() const { return broadcasts() && !generated_->touches_registers(); }

  // Points the table at the registers, which are `block` elements long, and computes `count`
  // elements of each value that all positions share. The uniform inputs are in the table already.
  void start(std::byte** places, std::byte* registers, int64_t block, int64_t count) const {
    for (size_t i = 0; i < registers_.size(); ++i) {
      const Register& held = registers_[i];
      std::byte* memory = places[first_register_ + i] = registers + held.offset * block;
      if (held.splat == nullptr) continue;
      if (count == 1) {
        std::memcpy(memory, &held.literal, sizeof held.literal);
      } else {
        held.splat(&held.literal, memory, count);
      }
    }
    for (const BlockStep& step : uniform_steps_) step.run(places, count);
  }

  void compute(std::byte* const* places, int64_t count) const {
    if (generated_) return generated_->run(places, count);
    for (const BlockStep& step : steps_) step.run(places, count);
  }

 private:
  class Compiler;

  struct Register {
    uint32_t offset;     // In bytes for each element of the block.
    uint32_t next_free;  // Only the compiler reads it.
    Splat splat;         // Null but for a literal.
    uint64_t literal;
  };

  std::vector<BlockStep> steps_;
  std::vector<BlockStep> uniform_steps_;
  std::optional<jit::GeneratedCode> generated_;
  std::vector<Register> registers_;
  uint32_t first_register_;
  uint32_t register_bytes_ = 0;
  double nanoseconds_ = 0;
};

}  // namespace mind::cpu

#pragma once

#include <string>
#include <vector>

#include "cpu/jit/stencil_set.h"

namespace mind::cpu::jit {

// Copies stencils end to end and patches their holes. The code runs at any aligned address.
class Assembler {
 public:
  // The most that every instruction set can address.
  static constexpr uint32_t kMostPlaces = 512;

  explicit Assembler(const StencilSet& stencils) : stencils_(stencils) { code_.reserve(1024); }

  bool has(StencilKey key) const { return stencils_.find(key) != nullptr; }

  // Where the next stencil goes.
  size_t here() const { return code_.size(); }
  void align();

  // `argument` is a place, or the position of a label. Gives the stencil's own position.
  size_t add(StencilKey key, size_t argument = 0);

  // Until `release_places`, stencils find this place's address in a register, if one is spare.
  void hold_place(size_t place);
  void release_places() { held_.clear(); }

  // For a stencil that jumps forwards.
  void set_label(StencilKey key, size_t position, size_t label);

  // Empty if the build lacks a stencil that was asked for.
  std::string finish() &&;

 private:
  void patch(size_t position, const Hole& hole, size_t value);
  void patch_place(size_t position, const Hole& hole, size_t place);

  const StencilSet& stencils_;
  std::string code_;
  std::vector<std::pair<size_t, Hole>> constant_holes_;
  std::vector<size_t> held_;  // The place in each spare register.
  bool is_complete_ = true;
};

}  // namespace mind::cpu::jit

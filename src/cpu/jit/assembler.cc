#include "cpu/jit/assembler.h"

#include <algorithm>
#include <cstring>

#include "base/dims.h"
#include "base/memory.h"

namespace mind::cpu::jit {
namespace {

void append(std::string& code, std::span<const uint8_t> bytes) {
  code.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

uint32_t with_field(uint32_t word, int lowest_bit, int bits, int64_t value) {
  const uint32_t mask = ((uint32_t{1} << bits) - 1) << lowest_bit;
  return (word & ~mask) | (static_cast<uint32_t>(value) << lowest_bit & mask);
}

}  // namespace

#ifndef MIND_HAS_STENCILS
const StencilSet* stencils_for(Isa /*isa*/) { return nullptr; }
#endif

const Stencil* StencilSet::find(StencilKey key) const {
  const auto found = std::ranges::lower_bound(stencils, key, {}, &Stencil::key);
  return found != stencils.end() && found->key == key ? &*found : nullptr;
}

void Assembler::align() { code_.resize(round_up(std::ssize(code_), kAlignment)); }

size_t Assembler::add(StencilKey key, size_t argument) {
  const size_t position = here();
  const Stencil* stencil = stencils_.find(key);
  if (stencil == nullptr) {
    is_complete_ = false;
    return position;
  }
  append(code_, stencils_.code.subspan(stencil->first_byte, stencil->byte_count));
  for (const Hole& hole : stencils_.holes.subspan(stencil->first_hole, stencil->hole_count)) {
    switch (hole.value) {
      case Hole::Value::kNext: patch(position, hole, here()); break;
      case Hole::Value::kLabel: patch(position, hole, argument); break;
      case Hole::Value::kPlace: patch_place(position, hole, argument); break;
      case Hole::Value::kConstants: constant_holes_.emplace_back(position, hole); break;
    }
  }
  return position;
}

void Assembler::hold_place(size_t place) {
  const StencilKey key = hold_key(held_.size());
  if (!has(key) || std::ranges::count(held_, place) != 0) return;
  add(key, place);
  held_.push_back(place);
}

void Assembler::patch_place(size_t position, const Hole& hole, size_t place) {
  const auto held = std::ranges::find(held_, place);
  if (held == held_.end()) return patch(position, hole, place * sizeof(std::byte*));
  // `mov place(%rdi), R` becomes `lea 0(%r8 + n), R`, which is as long and needs no load.
  char* const instruction = &code_[position + hole.offset - 3];
  instruction[0] |= 1;  // REX.B
  instruction[1] = '\x8d';
  instruction[2] = static_cast<char>((instruction[2] & ~7) | (held - held_.begin()));
  patch(position, hole, 0);
}

void Assembler::set_label(StencilKey key, size_t position, size_t label) {
  if (!is_complete_) return;
  const Stencil* stencil = stencils_.find(key);
  for (const Hole& hole : stencils_.holes.subspan(stencil->first_hole, stencil->hole_count)) {
    if (hole.value == Hole::Value::kLabel) patch(position, hole, label);
  }
}

std::string Assembler::finish() && {
  constexpr size_t kShortestReach = size_t{1} << 19;
  if (!is_complete_ || here() > kShortestReach) return {};
  if (!constant_holes_.empty()) {
    align();
    for (const auto& [position, hole] : constant_holes_) patch(position, hole, here());
    append(code_, stencils_.constants);
  }
  return std::move(code_);
}

void Assembler::patch(size_t position, const Hole& hole, size_t value) {
  const size_t field = position + hole.offset;
  const int64_t absolute = static_cast<int64_t>(value) + hole.addend;
  const int64_t relative = absolute - static_cast<int64_t>(field);
  uint32_t word = 0;
  std::memcpy(&word, &code_[field], sizeof word);
  switch (hole.encoding) {
    using enum Hole::Encoding;
    case kRelative32: word = static_cast<uint32_t>(relative); break;
    case kAbsolute32: word = static_cast<uint32_t>(absolute); break;
    case kArmBranch26: word = with_field(word, 0, 26, relative >> 2); break;
    case kArmRelative19: word = with_field(word, 5, 19, relative >> 2); break;
    case kArmAddress21:
      word = with_field(with_field(word, 29, 2, relative), 5, 19, relative >> 2);
      break;
    case kArmOffset12: word = with_field(word, 10, 12, absolute >> 3); break;
  }
  std::memcpy(&code_[field], &word, sizeof word);
}

}  // namespace mind::cpu::jit

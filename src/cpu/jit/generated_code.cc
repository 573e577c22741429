#include "cpu/jit/generated_code.h"

#include <algorithm>
#include <utility>

#include "cpu/jit/assembler.h"

namespace mind::cpu::jit {
namespace {

using enum Register;

bool is_copy(const BlockStep& step) { return step.op == ScalarOp::kCast && step.from == step.to; }

bool is_function(const BlockStep& step) { return is_polynomial(step.op); }

bool is_wide(const BlockStep& step) { return size_of(step.from) == 8 || size_of(step.to) == 8; }

StencilKey key_of(const BlockStep& step) {
  return step.op == ScalarOp::kCast ? cast_key(step.from, step.to) : apply_key(step.op, step.from);
}

bool commutes(ScalarOp op) {
  using enum ScalarOp;
  return op == kAdd || op == kMul || op == kMin || op == kMax || op == kAnd || op == kOr ||
         op == kXor || op == kEqual || op == kNotEqual || op == kFma;
}

bool prefetches_result(const BlockStep& step, std::span<const PlaceKind> places, int64_t count,
                       Isa isa) {
  constexpr int64_t kLeastBytes = int64_t{512} << 10;
  return count * size_of(step.to) >= kLeastBytes && size_of(step.to) >= 4 &&
         places[step.result] == PlaceKind::kArgument && gains_from_store_prefetch(isa);
}

// Writes steps [first, last) as one loop. Each result appears in kA. If it is wanted later than in
// the next step, it waits in kD or kC, and failing those in the place that its step names.
class LoopWriter {
 public:
  LoopWriter(Assembler& assembler, std::span<const BlockStep> steps, size_t first, size_t last,
             std::span<const PlaceKind> places)
      : assembler_(assembler), steps_(steps), first_(first), last_(last), places_(places) {
    for (const BlockStep& step : steps.subspan(first, last - first)) {
      is_wide_ |= is_wide(step);
    }
  }

  void write(int64_t count, Isa isa) {
    hold_places();
    const StencilKey enter = loop_key(Form::kEnter, is_wide_);
    const size_t entry = assembler_.add(enter);
    const size_t top = assembler_.here();
    for (const BlockStep& step : steps_.subspan(first_, last_ - first_)) {
      if (prefetches_result(step, places_, count, isa)) {
        assembler_.add(prefetch_key(step.to), step.result);
      }
    }
    write_trip(Trip::kWhole);
    assembler_.add(loop_key(Form::kRepeat, is_wide_), top);
    assembler_.set_label(enter, entry, assembler_.here());
    assembler_.add(stencil_key(Form::kLeaveIfDone));
    const size_t tail = assembler_.here();
    write_trip(isa == Isa::kAvx512 ? Trip::kMasked : Trip::kSingle);
    if (trip_ == Trip::kSingle) assembler_.add(stencil_key(Form::kRepeatOne), tail);
    assembler_.add(stencil_key(Form::kLeave));
    assembler_.release_places();
  }

  bool stores_to_registers() const { return stores_to_registers_; }

 private:
  static constexpr uint32_t kNoPlace = ~uint32_t{0};

  enum class Trip : uint8_t { kWhole, kMasked, kSingle };

  // What a register holds, and the last step that reads it there.
  struct Content {
    uint32_t place = kNoPlace;
    size_t until = 0;
  };

  Content& content(Register held) { return contents_[static_cast<int>(held)]; }

  // A cheap loop is bound by its loads, and would spend a third of them on addresses.
  void hold_places() {
    for (const BlockStep& step : steps_.subspan(first_, last_ - first_)) {
      for (const uint32_t place : std::span(step.operands).first(info(step.op).arity)) {
        if (places_[place] != PlaceKind::kRegister) assembler_.hold_place(place);
      }
      if (places_[step.result] != PlaceKind::kRegister) assembler_.hold_place(step.result);
    }
  }

  void write_trip(Trip trip) {
    trip_ = trip;
    contents_ = {};
    for (size_t time = first_; time < last_; ++time) {
      const BlockStep& step = steps_[time];
      std::array<uint32_t, 3> operands = step.operands;
      if (commutes(step.op) && operands[1] == content(kA).place)
        std::swap(operands[0], operands[1]);
      if (!apply_to_memory(step, operands)) {
        // kA comes last, because the others may need what it holds.
        for (int i = info(step.op).arity - 1; i >= 0; --i) {
          const bool is_mask = step.op == ScalarOp::kSelect && i == 0;
          fetch(static_cast<Register>(i), operands[i], is_mask ? DType::kBool : step.from);
        }
        if (!is_copy(step)) assembler_.add(key_of(step));
      }
      keep_result(time);
    }
  }

  // The commonest ops can read their second operand straight from memory.
  bool apply_to_memory(const BlockStep& step, const std::array<uint32_t, 3>& operands) {
    const StencilKey key = apply_to_memory_key(step.op, step.from);
    if (!assembler_.has(key) || span_of(step.from) != Span::kTwoVectors ||
        places_[operands[1]] == PlaceKind::kUniform || operands[0] == operands[1] ||
        std::ranges::count(contents_, operands[1], &Content::place) != 0) {
      return false;
    }
    fetch(kA, operands[0], step.from);
    assembler_.add(key, operands[1]);
    return true;
  }

  Span span_of(DType dtype) const {
    if (trip_ == Trip::kSingle) return Span::kOneElement;
    const bool is_masked = trip_ == Trip::kMasked;
    if (is_wide_ && size_of(dtype) < 8) return is_masked ? Span::kPartOfOne : Span::kOneVector;
    return is_masked ? Span::kPartOfTwo : Span::kTwoVectors;
  }

  void fetch(Register to, uint32_t place, DType dtype) {
    if (content(to).place == place) return;
    const auto holder = std::ranges::find(contents_, place, &Content::place);
    if (holder != contents_.end()) {
      assembler_.add(move_key(to, static_cast<Register>(holder - contents_.begin())));
    } else {
      const bool is_uniform = places_[place] == PlaceKind::kUniform;
      assembler_.add(load_key(to, dtype, is_uniform ? Span::kUniform : span_of(dtype)), place);
    }
    content(to) = {place};
  }

  // The last step that reads the result of this one.
  size_t last_read(size_t time) const {
    const uint32_t place = steps_[time].result;
    size_t last = time;
    for (size_t later = time + 1; later < steps_.size(); ++later) {
      if (std::ranges::count(steps_[later].operands, place) != 0) last = later;
      if (steps_[later].result == place) break;
    }
    return last;
  }

  std::optional<Register> free_register(size_t time, size_t until) {
    const auto needs_c = [](const BlockStep& step) { return info(step.op).arity == 3; };
    if (content(kC).until <= time &&
        std::ranges::none_of(steps_.subspan(time + 1, until - time), needs_c)) {
      return kC;
    }
    return content(kD).until <= time ? std::optional(kD) : std::nullopt;
  }

  void keep_result(size_t time) {
    const BlockStep& step = steps_[time];
    for (Content& stale : contents_) {
      if (stale.place == step.result) stale = {};
    }
    content(kA) = {step.result};
    const size_t until = last_read(time);
    const bool is_register = places_[step.result] == PlaceKind::kRegister;
    if (is_register && until < last_) {
      if (until <= time + 1) return;
      if (const auto free = free_register(time, until)) {
        assembler_.add(move_key(*free, kA));
        content(*free) = {step.result, until};
        return;
      }
    }
    assembler_.add(store_key(step.to, span_of(step.to)), step.result);
    stores_to_registers_ |= is_register;
  }

  Assembler& assembler_;
  std::span<const BlockStep> steps_;
  size_t first_;
  size_t last_;
  std::span<const PlaceKind> places_;
  std::array<Content, 4> contents_;
  bool is_wide_ = false;
  Trip trip_ = Trip::kWhole;
  bool stores_to_registers_ = false;
};

// In the time of one multiplication.
int latency_of(const BlockStep& step) {
  using enum ScalarOp;
  constexpr int kFunctionLatency = 18;
  constexpr int kDivisionLatency = 3;
  if (is_function(step)) return kFunctionLatency;
  return step.op == kDiv || step.op == kChainDiv || step.op == kSqrt ? kDivisionLatency : 1;
}

// A loop ends at an op without a stencil, or where its chain of dependent ops gets so long that the
// CPU could not overlap one trip with the next. A wide loop does narrow ops twice, so it takes no
// slow ones.
size_t end_of_loop(std::span<const BlockStep> steps, size_t first, const StencilSet& stencils) {
  constexpr int kLongestChain = 32;
  std::array<uint8_t, Assembler::kMostPlaces> ready = {};
  bool has_wide = false;
  bool has_slow_narrow = false;
  for (size_t time = first; time < steps.size(); ++time) {
    const BlockStep& step = steps[time];
    const auto [a, b, c] = step.operands;
    const int done = std::max({ready[a], ready[b], ready[c]}) + latency_of(step);
    if (done > kLongestChain || (!is_copy(step) && stencils.find(key_of(step)) == nullptr))
      return time;
    has_wide |= is_wide(step);
    has_slow_narrow |= !is_wide(step) && latency_of(step) > 1;
    if (has_wide && has_slow_narrow) return time;
    ready[step.result] = static_cast<uint8_t>(done);
  }
  return steps.size();
}

}  // namespace

std::optional<GeneratedCode> GeneratedCode::compile(std::span<const BlockStep> steps,
                                                    std::span<const PlaceKind> places,
                                                    int64_t count, Isa isa) {
  const StencilSet* stencils = stencils_for(isa);
  if (stencils == nullptr || places.size() > Assembler::kMostPlaces) return {};
  const auto reads_uniform = [&](const BlockStep& step) {
    return std::ranges::any_of(
        step.operands, [&](uint32_t place) { return places[place] == PlaceKind::kUniform; });
  };
  GeneratedCode result;
  Assembler assembler(*stencils);
  std::vector<std::pair<size_t, size_t>> entries;  // A piece, and where its code starts.
  for (size_t first = 0, last = 0; first < steps.size(); first = last) {
    last = end_of_loop(steps, first, *stencils);
    // A lone op has nothing to keep in registers, and a precompiled function interleaves more.
    if (last == first + 1 && !reads_uniform(steps[first]) &&
        (is_copy(steps[first]) || is_function(steps[first]) ||
         !prefetches_result(steps[first], places, count, isa))) {
      last = first;
    }
    result.pieces_.push_back({nullptr, steps[first]});
    if (last == first) {
      const BlockStep& step = steps[last++];
      result.reads_whole_uniforms_ |= reads_uniform(step);
      result.touches_registers_ |= places[step.result] == PlaceKind::kRegister;
      continue;
    }
    assembler.align();
    entries.emplace_back(result.pieces_.size() - 1, assembler.here());
    LoopWriter writer(assembler, steps, first, last, places);
    writer.write(count, isa);
    result.touches_registers_ |= writer.stores_to_registers();
  }
  const std::string bytes = std::move(assembler).finish();
  if (!bytes.empty()) result.code_ = load_code(bytes);
  if (result.code_ == nullptr) return {};
  for (const auto& [piece, position] : entries) {
    result.pieces_[piece].loop =
        reinterpret_cast<Loop>(const_cast<std::byte*>(result.code_.get() + position));
  }
  return result;
}

GeneratedCode GeneratedCode::prebuilt(Code code, size_t offset, bool reads_whole_uniforms) {
  GeneratedCode result;
  result.pieces_.push_back({reinterpret_cast<Loop>(const_cast<std::byte*>(code.get() + offset))});
  result.code_ = std::move(code);
  result.reads_whole_uniforms_ = reads_whole_uniforms;
  result.is_prebuilt_ = true;
  return result;
}

int GeneratedCode::loop_count() const {
  return static_cast<int>(
      std::ranges::count_if(pieces_, [](const Piece& piece) { return piece.loop != nullptr; }));
}

}  // namespace mind::cpu::jit

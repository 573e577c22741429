#include "cpu/map/formula_map.h"

#include "base/text.h"
#include "cpu/dispatch.h"
#include "cpu/simd/formula_loops.h"
#include "cpu/work_split.h"

namespace mind::cpu {
namespace {

using namespace formulas;

constexpr uint8_t kUnbound = 0xff;
constexpr int64_t kLongestRow = 4096;  // Threads share only whole rows.
// Several shorter rows are quicker as one general map, whose blocks span them.
constexpr int64_t kShortestRow = 32;
constexpr double kNanosecondsEach = 1.5;

// For each of a formula's places, the map's argument.
using Binding = std::array<uint8_t, kMostPlaces>;

class Matcher {
 public:
  explicit Matcher(const MapSpec& spec) : spec_(spec) { binding_.fill(kUnbound); }

  template <int kInputs, class... Outputs>
  std::optional<Binding> match(Formula<kInputs, Outputs...> /*formula*/) {
    if (spec_.inputs.size() != kInputs || spec_.outputs.size() != sizeof...(Outputs)) return {};
    size_t output = 0;
    if (!(is(Outputs(), spec_.outputs[output++]) && ...)) return {};
    for (size_t i = kInputs; i < kInputs + sizeof...(Outputs); ++i) binding_[i] = i;
    return binding_;
  }

 private:
  template <int kIndex>
  bool is(Input<kIndex> /*term*/, uint16_t value) {
    const Instruction& load = spec_.code[value];
    if (load.kind != Instruction::Kind::kLoad || load.dtype != DType::kF32) return false;
    if (binding_[kIndex] == kUnbound) binding_[kIndex] = load.immediate;
    return binding_[kIndex] == load.immediate;
  }

  template <ScalarOp kOp, class A>
  bool is(Apply<kOp, A> /*term*/, uint16_t value) {
    return applies(kOp, value) && is(A(), spec_.code[value].operands[0]);
  }

  template <ScalarOp kOp, class A, class B>
  bool is(Apply<kOp, A, B> /*term*/, uint16_t value) {
    if (!applies(kOp, value)) return false;
    const auto [first, second, unused] = spec_.code[value].operands;
    const Binding before = binding_;
    if (is(A(), first) && is(B(), second)) return true;
    binding_ = before;
    return kOp != ScalarOp::kSub && is(A(), second) && is(B(), first);
  }

  bool applies(ScalarOp op, uint16_t value) const {
    return spec_.code[value].kind == Instruction::Kind::kApply && spec_.code[value].op == op;
  }

  const MapSpec& spec_;
  Binding binding_;
};

// The length of the rows that all the inputs have, or 0.
int64_t row_length(const MapSpec& spec) {
  int64_t length = spec.count;
  for (const auto& [dtype, layout] : spec.inputs) {
    if (layout.is_dense()) continue;
    if (layout.shape.size() != 2 || layout.strides[1] != 1) return 0;
    if (length != spec.count && length != layout.shape[1]) return 0;
    length = layout.shape[1];
  }
  return length;
}

class FormulaMap final : public Kernel {
 public:
  FormulaMap(const MapSpec& spec, Loop loop, const Binding& binding, std::string_view name,
             const Target& target)
      : loop_(loop),
        length_(row_length(spec)),
        rows_(spec.count / length_),
        binding_(binding),
        threads_(threads_for(kNanosecondsEach * spec.count, rows_, target)),
        name_(name) {
    for (size_t i = 0; i < binding_.size(); ++i) {
      if (binding_[i] == kUnbound) binding_[i] = 0;  // The loop does not read it.
      const bool is_dense =
          binding_[i] >= spec.inputs.size() || spec.inputs[binding_[i]].layout.is_dense();
      strides_[i] = is_dense ? length_ : spec.inputs[binding_[i]].layout.strides[0];
    }
  }

  void run(const KernelCall& call) const override {
    if (rows_ != 1) return run_rows(call);
    float* places[kMostPlaces];
#pragma GCC unroll 8
    for (int i = 0; i < kMostPlaces; ++i) places[i] = call.argument<float>(binding_[i]);
    loop_(places, length_);
  }

  int thread_count() const override { return threads_; }
  std::string strategy() const override { return cat(name_, " cell, rows of ", length_); }

 private:
  [[gnu::noinline]] void run_rows(const KernelCall& call) const {
    for_ranges(threads_, rows_, 1, [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t row = first; row < last; ++row) {
        float* places[kMostPlaces];
        for (int i = 0; i < kMostPlaces; ++i) {
          places[i] = call.argument<float>(binding_[i]) + row * strides_[i];
        }
        loop_(places, length_);
      }
    });
  }

  Loop loop_;
  int64_t length_;
  int64_t rows_;
  Binding binding_;
  int threads_;
  std::string_view name_;
  std::array<int64_t, kMostPlaces> strides_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_formula(const MapSpec& spec, const Target& target) {
  const int64_t length = row_length(spec);
  if (length == 0 || length > kLongestRow || (length < kShortestRow && length != spec.count))
    return nullptr;
  const Loops all = dispatch(target.isa, []<Isa kIsa> { return loops<kIsa>(); });
  if (all.lstm == nullptr) return nullptr;
  if (const auto binding = Matcher(spec).match(Lstm())) {
    return std::make_unique<FormulaMap>(spec, all.lstm, *binding, "LSTM", target);
  }
  if (const auto binding = Matcher(spec).match(Gru())) {
    return std::make_unique<FormulaMap>(spec, all.gru, *binding, "GRU", target);
  }
  return nullptr;
}

}  // namespace mind::cpu

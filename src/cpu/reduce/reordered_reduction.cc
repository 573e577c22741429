// A min or max along axes that lie apart in memory. Their order changes nothing, so the outermost
// is reduced first, where it lies, and only what is left is read as a view.
#include "cpu/reduce/reduction.h"

namespace mind::cpu {
namespace {

class TwoReductions final : public Kernel {
 public:
  TwoReductions(const ReduceSpec& first, const ReduceSpec& second, const Target& target)
      : first_(prepare(first, target)),
        second_(prepare(second, target)),
        between_bytes_(
            round_up(second.producer.count * size_of(second.producer.code[0].dtype), kAlignment)) {}

  void run(const KernelCall& call) const override {
    std::byte* const arguments[] = {call.arguments[0], call.scratch, call.arguments[1]};
    first_->run({arguments, call.scratch + between_bytes_});
    second_->run({arguments + 1, call.scratch + between_bytes_});
  }

  int64_t scratch_bytes() const override {
    return between_bytes_ + std::max(first_->scratch_bytes(), second_->scratch_bytes());
  }
  int thread_count() const override {
    return std::max(first_->thread_count(), second_->thread_count());
  }
  std::string strategy() const override {
    return first_->strategy() + ", then " + second_->strategy();
  }

 private:
  std::unique_ptr<Kernel> first_;
  std::unique_ptr<Kernel> second_;
  int64_t between_bytes_;
};

// Whether the view walks dense memory with its axes in some order.
bool is_permutation(const Layout& layout) {
  int64_t covered = 1;
  for (int found = 0; found < layout.shape.size(); ++found) {
    const auto* next = std::ranges::find(layout.strides, covered);
    if (next == layout.strides.end()) return false;
    covered *= layout.shape[next - layout.strides.begin()];
  }
  return true;
}

}  // namespace

std::unique_ptr<Kernel> prepare_reordered_reduction(const ReduceSpec& spec, const Target& target) {
  const MapSpec& map = spec.producer;
  if (!is_lone_load(map) || !picks_element(spec.kind) || spec.split.extent == 1) return nullptr;
  Layout rest = map.inputs[0].layout;
  // Cutting it into outer, reduced and inner axes may add two.
  if (rest.is_dense() || rest.shape.size() > kMaxRank - 2 || !is_permutation(rest)) return nullptr;
  const std::optional<Layout> inner = split_off(rest, spec.split.inner);
  const std::optional<Layout> reduced = inner ? split_off(rest, spec.split.extent) : std::nullopt;
  if (!reduced) return nullptr;
  const auto axis =
      static_cast<int>(std::ranges::max_element(reduced->strides) - reduced->strides.begin());
  const int64_t extent = reduced->shape[axis];
  const int64_t stride = reduced->strides[axis];

  ReduceSpec first = spec;
  first.split = {map.count / extent / stride, extent, stride};
  first.producer.inputs[0].layout = Layout::dense({map.count});

  rest.shape.append(reduced->shape.erased(axis)).append(inner->shape);
  rest.strides.append(reduced->strides.erased(axis)).append(inner->strides);
  for (int64_t& other : rest.strides) other /= other > stride ? extent : 1;
  ReduceSpec second = spec;
  second.split.extent /= extent;
  second.producer.count /= extent;
  second.producer.inputs[0].layout = rest.collapsed();
  return std::make_unique<TwoReductions>(first, second, target);
}

}  // namespace mind::cpu

#include "cpu/matmul/one_sample.h"

#include "cpu/dispatch.h"
#include "cpu/matmul/product.h"
#include "cpu/simd/short_row.h"

namespace mind::cpu::gemm {
namespace {

constexpr int64_t kMostWeights = 16 << 10;
// In a shorter row, finding the zeros takes as long as skipping them saves.
constexpr int64_t kLeastSkipping = 48;

// The columns are cut into the widest groups, and a last one that may be narrower.
struct RowProduct {
  // `offset` is in a row of the result.
  void run_group(std::byte* const* arguments, int64_t offset) const {
    const std::byte* const bias = adds_bias ? arguments[3] + offset : nullptr;
    if (offset == last_offset) return last_loop(last, arguments[0], bias, arguments[2] + offset);
    widest_loop({last.matrix - last.depth * (last_offset - offset), last.depth, lanes, last.relu},
                arguments[0], bias, arguments[2] + offset);
  }

  ShortRow last;
  ShortRowLoop widest_loop;
  ShortRowLoop last_loop;
  int32_t last_offset;
  int16_t lanes;
  bool adds_bias;
  PackedWeights packed;
};

// Each group is one stream, so that the prefetcher runs past only one end of it.
PackedWeights pack_groups(const Loops& loops, const ConstantWeights& weights,
                          const RightShape& right) {
  const int64_t width = kShortRowVectors * loops.lanes;
  const auto pack = [=](const std::byte* from, std::byte* to) {
    for (int64_t first = 0; first < right.n; first += width) {
      const int64_t columns = std::min(width, right.n - first);
      loops.copy({from + first * right.column_stride, right.step_stride, right.column_stride},
                 right.k, columns, {to, packed_bytes(loops, 1, columns)}, RowEnd::kPadded);
      to += packed_bytes(loops, right.k, columns);
    }
  };
  return share_packed(weights,
                      {{-1, width, right.k, right.n, right.step_stride, right.column_stride},
                       packed_bytes(loops, right.k, right.n),
                       pack});
}

std::optional<RowProduct> row_product(const MatMulSpec& spec, const Target& target,
                                      const ConstantWeights& weights) {
  const int rank = spec.batch.size();
  const bool suits = weights && spec.dtype == DType::kF32 && spec.m * spec.batch.product() == 1 &&
                     spec.k > 0 && spec.k <= kChainLength && spec.n > 0 &&
                     spec.k * spec.n <= kMostWeights &&
                     (spec.k == 1 || spec.a_strides[rank + 1] == 1);
  if (!suits) return {};
  const Loops loops = loops_of(target.isa, DType::kF32);
  constexpr int64_t kSize = sizeof(float);
  const RightShape right = {spec.k, spec.n, spec.b_strides[rank] * kSize,
                            spec.b_strides[rank + 1] * kSize};
  const bool skips_zeros =
      spec.a_has_zeros && spec.k >= kLeastSkipping &&
      are_finite(weights.constant->tensor().data() + weights.byte_offset, right);
  const auto widths =
      dispatch(target.isa, [&]<Isa kIsa> { return short_row_loops<kIsa>(skips_zeros); });
  if (widths[0] == nullptr) return {};
  PackedWeights packed = pack_groups(loops, weights, right);
  const int64_t last_column = (spec.n - 1) % (kShortRowVectors * loops.lanes);
  const int64_t last_offset = (spec.n - 1 - last_column) * kSize;
  const ShortRow last = {packed.get() + spec.k * last_offset, spec.k, last_column % loops.lanes + 1,
                         spec.epilogue.relu};
  return RowProduct{last,
                    widths.back(),
                    widths[last_column / loops.lanes],
                    static_cast<int32_t>(last_offset),
                    static_cast<int16_t>(loops.lanes),
                    spec.epilogue.add_bias,
                    std::move(packed)};
}

// Every other call starts at the last group, so weights that just overfill a cache mostly stay.
template <size_t kCount>
class OneSample final : public Kernel {
 public:
  explicit OneSample(std::array<RowProduct, kCount> products) : products_(std::move(products)) {}

  void run(const Call& call) const override {
    const RowProduct& only = products_[0];
    if (kCount > 1 || only.last_offset != 0) return run_groups(call);
    only.last_loop(only.last, call.arguments[0], only.adds_bias ? call.arguments[3] : nullptr,
                   call.arguments[2]);
  }

  std::string strategy() const override {
    return kCount == 1 ? "one row, packed once" : "2 steps fused, one row each, packed once";
  }

 private:
  [[gnu::noinline]] void run_groups(const Call& call) const {
    const int64_t last_offset = products_[0].last_offset;
    const int64_t group_bytes = kShortRowVectors * int64_t{sizeof(float)} * products_[0].lanes;
    for (int64_t done = 0; done <= last_offset; done += group_bytes) {
      std::byte* const* arguments = call.arguments;
      for (const RowProduct& product : products_) {
        product.run_group(arguments, call.is_reversed ? last_offset - done : done);
        arguments += product.adds_bias ? 4 : 3;
      }
    }
  }

  std::array<RowProduct, kCount> products_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_one_sample(const MatMulSpec& spec, const Target& target,
                                           const ConstantWeights& weights) {
  std::optional<RowProduct> product = row_product(spec, target, weights);
  return product ? std::make_unique<OneSample<1>>(std::array{std::move(*product)}) : nullptr;
}

std::unique_ptr<Kernel> prepare_sample_pair(const std::array<const MatMulSpec*, 2>& specs,
                                            const Target& target,
                                            const std::array<ConstantWeights, 2>& weights) {
  std::optional<RowProduct> first = row_product(*specs[0], target, weights[0]);
  std::optional<RowProduct> second = row_product(*specs[1], target, weights[1]);
  if (!first || !second) return nullptr;
  return std::make_unique<OneSample<2>>(std::array{std::move(*first), std::move(*second)});
}

}  // namespace mind::cpu::gemm

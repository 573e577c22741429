#include "cpu/matmul/one_sample.h"

#include "cpu/dispatch.h"
#include "cpu/matmul/product.h"
#include "cpu/simd/short_row.h"

namespace mind::cpu::gemm {
namespace {

constexpr int64_t kMostWeights = 16 << 10;
// In a shorter row, finding the zeros takes as long as skipping them saves.
constexpr int64_t kLeastSkipping = 48;

using Widths = std::array<ShortRowLoop, kShortRowVectors>;

// The columns are cut into the widest groups, and a last one that may be narrower.
class OneSample final : public Kernel {
 public:
  OneSample(const MatMulSpec& spec, const RightShape& right, const Loops& loops,
            const Widths& widths, const ConstantWeights& weights)
      : widest_(widths.back()), add_bias_(spec.epilogue.add_bias) {
    const int64_t columns = kShortRowVectors * loops.lanes;
    packed_ = pack_shared(loops, weights, right, {});
    group_bytes_ = columns * loops.element_size;
    last_offset_ = (spec.n - 1) / columns * group_bytes_;
    const int64_t last_column = (spec.n - 1) % columns;
    last_loop_ = widths[last_column / loops.lanes];
    first_ = {packed_.get(), spec.k, loops.lanes, spec.epilogue.relu};
    last_ = {packed_.get() + spec.k * last_offset_, spec.k, last_column % loops.lanes + 1,
             spec.epilogue.relu};
  }

  void run(const Call& call) const override {
    if (last_offset_ != 0) return run_groups(call.arguments, call.is_reversed);
    last_loop_(last_, call.arguments[0], add_bias_ ? call.arguments[3] : nullptr,
               call.arguments[2]);
  }

  std::string strategy() const override { return "one row, packed once"; }

 private:
  [[gnu::noinline]] void run_groups(std::byte* const* arguments, bool is_reversed) const {
    ShortRow group = first_;
    for (int64_t done = 0; done <= last_offset_; done += group_bytes_) {
      const int64_t offset = is_reversed ? last_offset_ - done : done;
      const std::byte* const bias = add_bias_ ? arguments[3] + offset : nullptr;
      group.matrix = first_.matrix + group.depth * offset;
      offset == last_offset_ ? last_loop_(last_, arguments[0], bias, arguments[2] + offset)
                             : widest_(group, arguments[0], bias, arguments[2] + offset);
    }
  }

  ConstantWeights packed_;
  ShortRow first_;
  ShortRow last_;
  ShortRowLoop widest_;
  ShortRowLoop last_loop_;
  int64_t group_bytes_;
  int64_t last_offset_;  // In a row of the result.
  bool add_bias_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_one_sample(const MatMulSpec& spec, const Target& target,
                                           const ConstantWeights& weights) {
  const int rank = spec.batch.size();
  const bool suits = weights && spec.dtype == DType::kF32 && spec.m * spec.batch.product() == 1 &&
                     spec.k > 0 && spec.k <= kChainLength && spec.n > 0 &&
                     spec.k * spec.n <= kMostWeights &&
                     (spec.k == 1 || spec.a_strides[rank + 1] == 1);
  if (!suits) return nullptr;
  const Loops loops = loops_of(target.isa, DType::kF32);
  constexpr int64_t kSize = sizeof(float);
  const RightShape right = {spec.k, spec.n, spec.b_strides[rank] * kSize,
                            spec.b_strides[rank + 1] * kSize};
  const bool skips_zeros =
      spec.a_has_zeros && spec.k >= kLeastSkipping && are_finite(weights.get(), right);
  const Widths widths = dispatch(target.isa, [&]<Isa kIsa> {
    return short_row_loops<kIsa>(loops.panel_columns / loops.lanes, skips_zeros);
  });
  if (widths[0] == nullptr) return nullptr;
  return std::make_unique<OneSample>(spec, right, loops, widths, weights);
}

}  // namespace mind::cpu::gemm

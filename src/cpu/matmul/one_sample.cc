#include "cpu/dispatch.h"
#include "cpu/matmul/product.h"
#include "cpu/matmul/strategies.h"
#include "cpu/simd/short_row.h"

namespace mind::cpu::gemm {
namespace {

constexpr int64_t kSize = sizeof(float);
constexpr int64_t kMostWeights = 16 << 10;
// In a shorter row, finding the zeros takes as long as skipping them saves.
constexpr int64_t kLeastSkipping = 48;

// The columns are cut into groups of kShortRowVectors vectors, and a last one that may be narrower.
class OneSample final : public Kernel {
 public:
  OneSample(const MatMulSpec& spec, int64_t lanes,
            const std::array<ShortRowLoop, kShortRowVectors>& widths, PackedWeights packed)
      : lanes_(lanes), adds_bias_(spec.epilogue.add_bias), packed_(std::move(packed)) {
    const int64_t last_column = (spec.n - 1) % (kShortRowVectors * lanes);
    last_offset_ = (spec.n - 1 - last_column) * kSize;
    last_ = {packed_.get() + spec.k * last_offset_, spec.k, last_column % lanes + 1,
             spec.epilogue.relu};
    widest_loop_ = widths.back();
    last_loop_ = widths[last_column / lanes];
  }

  void run(const KernelCall& call) const override {
    if (last_offset_ != 0) return run_groups(call);
    run_group(last_loop_, last_, call, 0);
  }

  std::string strategy() const override { return "one row, packed once"; }

 private:
  // `offset` is in bytes, along a row of the result.
  void run_group(ShortRowLoop loop, const ShortRow& group, const KernelCall& call,
                 int64_t offset) const {
    loop(group, call.arguments[0], adds_bias_ ? call.arguments[3] + offset : nullptr,
         call.arguments[2] + offset);
  }

  [[gnu::noinline]] void run_groups(const KernelCall& call) const {
    for (int64_t offset = 0; offset < last_offset_; offset += kShortRowVectors * lanes_ * kSize) {
      run_group(widest_loop_,
                {packed_.get() + last_.depth * offset, last_.depth, lanes_, last_.relu}, call,
                offset);
    }
    run_group(last_loop_, last_, call, last_offset_);
  }

  ShortRow last_;
  ShortRowLoop last_loop_;
  int64_t last_offset_;
  ShortRowLoop widest_loop_;
  int64_t lanes_;
  bool adds_bias_;
  PackedWeights packed_;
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
  const RightShape right = {spec.k, spec.n, spec.b_strides[rank] * kSize,
                            spec.b_strides[rank + 1] * kSize};
  const bool skips_zeros =
      spec.a_has_zeros && spec.k >= kLeastSkipping &&
      are_finite(weights.constant->tensor().data() + weights.byte_offset, right);
  const auto widths =
      dispatch(target.isa, [&]<Isa kIsa> { return short_row_loops<kIsa>(skips_zeros); });
  if (widths[0] == nullptr) return nullptr;
  return std::make_unique<OneSample>(spec, loops.lanes, widths, pack_groups(loops, weights, right));
}

}  // namespace mind::cpu::gemm

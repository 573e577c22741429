#include <atomic>

#include "cpu/data/indices.h"
#include "cpu/work_split.h"

namespace mind::cpu {
namespace {

// Gives whether an index had to be clamped.
template <class Index, class RowCopy>
bool gather_rows(const std::byte* table, int64_t extent, const Index* indices, int64_t count,
                 std::byte* result, RowCopy copy) {
  bool strayed = false;
  for (int64_t i = 0; i < count; ++i) {
    copy(result + i * copy.row_bytes(),
         table + row_of(indices[i], extent, &strayed) * copy.row_bytes());
  }
  return strayed;
}

constexpr double kNanosecondsPerIndex = 0.5;

class GatherKernel final : public Kernel {
 public:
  GatherKernel(const Indexing& indexing, const Target& target)
      : indexing_(indexing),
        row_bytes_(indexing.split.inner * size_of(indexing.dtype)),
        rows_(indexing.batch * indexing.split.outer * indexing.index_count),
        threads_(threads_for(rows_ * (kNanosecondsPerIndex + 2 * kNanosecondsPerByte * row_bytes_),
                             rows_, target)) {}

  void run(const KernelCall& call) const override {
    indexing_.index_dtype == DType::kI32 ? gather<int32_t>(call) : gather<int64_t>(call);
  }

  int thread_count() const override { return threads_; }

 private:
  template <class Index>
  void gather(const KernelCall& call) const {
    std::atomic<bool> strayed = false;
    for_ranges(threads_, rows_, 1, [&](int64_t first, int64_t last, int) {
      const bool any = visit_row_copy(
          row_bytes_, [&](auto copy) { return gather_range<Index>(call, first, last, copy); });
      if (any) strayed.store(true, std::memory_order_relaxed);
    });
    if (strayed.load(std::memory_order_relaxed)) {
      check_indices(indexing_, call.argument<Index>(1));
    }
  }

  // Rows [first, last) of the result. A slab is the table's [extent, inner] at one outer position.
  template <class Index, class RowCopy>
  bool gather_range(const KernelCall& call, int64_t first, int64_t last, RowCopy copy) const {
    const int64_t count = indexing_.index_count;
    const int64_t extent = indexing_.split.extent;
    const int64_t outer = indexing_.split.outer;
    int64_t slab = first / count;
    int64_t slabs_in_batch = outer - slab % outer;
    const Index* indices = call.argument<Index>(1) + slab / outer * count;
    bool strayed = false;
    for (int64_t skipped = first % count; first < last; ++slab, skipped = 0) {
      const int64_t rows = std::min(count - skipped, last - first);
      strayed |= gather_rows(call.arguments[0] + slab * extent * row_bytes_, extent,
                             indices + skipped, rows, call.arguments[2] + first * row_bytes_, copy);
      first += rows;
      if (--slabs_in_batch == 0) {
        slabs_in_batch = outer;
        indices += count;
      }
    }
    return strayed;
  }

  Indexing indexing_;
  int64_t row_bytes_;
  int64_t rows_;
  int threads_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const GatherSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  return std::make_unique<GatherKernel>(spec.indexing, target);
}

}  // namespace mind::cpu

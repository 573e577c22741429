#include "cpu/block_ops.h"
#include "cpu/data/addition.h"
#include "cpu/data/indices.h"
#include "cpu/work_split.h"

namespace mind::cpu {
namespace {

template <class T>
struct ShortRowAdd {
  int64_t width;

  int64_t row_bytes() const { return width * static_cast<int64_t>(sizeof(T)); }
  void operator()(std::byte* row, const std::byte* update) const {
    T* totals = reinterpret_cast<T*>(row);
    for (int64_t i = 0; i < width; ++i) totals[i] += reinterpret_cast<const T*>(update)[i];
  }
};

template <class T>
struct ElementAdd {
  static int64_t row_bytes() { return sizeof(T); }
  void operator()(std::byte* element, const std::byte* update) const {
    *reinterpret_cast<T*>(element) += *reinterpret_cast<const T*>(update);
  }
};

struct LongRowAdd {
  BlockOp add;
  int64_t width;
  int64_t bytes;

  int64_t row_bytes() const { return bytes; }
  void operator()(std::byte* row, const std::byte* update) const {
    add(row, update, nullptr, row, width);
  }
};

// A slab is the table's [extent, inner] at one outer position. Each task owns some rows of the
// table and applies only their updates, so the order holds on any number of threads.
class ScatterKernel final : public Kernel {
 public:
  ScatterKernel(const ScatterSpec& spec, const Target& target)
      : indexing_(spec.indexing),
        add_(spec.add ? block_op(target.isa, ScalarOp::kAdd, indexing_.dtype) : nullptr),
        row_bytes_(indexing_.split.inner * size_of(indexing_.dtype)),
        slabs_(indexing_.batch * indexing_.split.outer) {
    // Each thread that shares a slab reads all of its indices, which pays only if rows are long.
    constexpr int64_t kShortestSharedRow = 256;
    grain_ = row_bytes_ >= kShortestSharedRow ? ceil_div(indexing_.split.extent, target.threads)
                                              : indexing_.split.extent;
    constexpr double kNanosecondsPerIndex = 1;
    constexpr int kAccesses = 3;  // An update and a row are read, and the row is written.
    const double per_row = kNanosecondsPerIndex + kAccesses * kNanosecondsPerByte * row_bytes_;
    threads_ = threads_for(per_row * slabs_ * indexing_.index_count,
                           slabs_ * indexing_.split.extent / grain_, target);
  }

  void run(const KernelCall& call) const override {
    indexing_.index_dtype == DType::kI32 ? scatter<int32_t>(call) : scatter<int64_t>(call);
  }

  int thread_count() const override { return threads_; }

 private:
  template <class Index>
  void scatter(const KernelCall& call) const {
    // Checking first leaves the table as it was when an index is bad.
    check_indices(indexing_, call.argument<Index>(0));
    const int64_t width = indexing_.split.inner;
    for_ranges(
        threads_, slabs_ * indexing_.split.extent, grain_, [&](int64_t first, int64_t last, int) {
          const auto apply = [&](auto update) { update_rows<Index>(call, first, last, update); };
          if (add_ == nullptr) return visit_row_copy(row_bytes_, apply);
          if (width >= kShortestVectorRow) return apply(LongRowAdd{add_, width, row_bytes_});
          visit_addend(indexing_.dtype, [&]<class T>(T) {
            width == 1 ? apply(ElementAdd<T>{}) : apply(ShortRowAdd<T>{width});
          });
        });
  }

  // Rows [first, last) of the table, counted through all the slabs.
  template <class Index, class Update>
  void update_rows(const KernelCall& call, int64_t first, int64_t last, Update update) const {
    const int64_t count = indexing_.index_count;
    const int64_t extent = indexing_.split.extent;
    std::byte* const table = call.arguments[2];
    bool strayed = false;
    for (int64_t slab = first / extent; slab * extent < last; ++slab) {
      const Index* indices = call.argument<Index>(0) + slab / indexing_.split.outer * count;
      const std::byte* updates = call.arguments[1] + slab * count * row_bytes_;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t row = slab * extent + row_of(indices[i], extent, &strayed);
        if (row < first || row >= last) continue;
        update(table + row * update.row_bytes(), updates + i * update.row_bytes());
      }
    }
  }

  Indexing indexing_;
  BlockOp add_;
  int64_t row_bytes_;
  int64_t slabs_;
  int64_t grain_;
  int threads_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const ScatterSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  return std::make_unique<ScatterKernel>(spec, target);
}

}  // namespace mind::cpu

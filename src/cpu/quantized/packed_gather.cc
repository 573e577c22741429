// Looks up the rows of a table in the panels that a product has made of it.
#include "cpu/data/indices.h"
#include "cpu/quantized/panels.h"

namespace mind::cpu::quantized {
namespace {

class PackedGather final : public Kernel {
 public:
  PackedGather(Panels panels, const Indexing& indexing)
      : panels_(std::move(panels)), indexing_(indexing) {}

  void run(const KernelCall& call) const override {
    indexing_.index_dtype == DType::kI32 ? gather<int32_t>(call) : gather<int64_t>(call);
  }
  bool has_packed(size_t argument) const override { return argument == 0; }
  std::string strategy() const override { return "from packed weights"; }

 private:
  template <class Index>
  void gather(const KernelCall& call) const {
    const Index* const indices = call.argument<Index>(1);
    check_indices(indexing_, indices);
    for (int64_t i = 0; i < indexing_.index_count; ++i) {
      panels_.read_column(indices[i] + (indices[i] < 0 ? indexing_.split.extent : 0),
                          call.arguments[2] + i * panels_.layout().column_stride);
    }
  }

  Panels panels_;
  Indexing indexing_;
};

}  // namespace

std::unique_ptr<Kernel> gather_columns(const Panels& panels, const GatherSpec& spec) {
  const PanelLayout& layout = panels.layout();
  const Indexing& indexing = spec.indexing;
  const bool fits = panels.is_packed() && layout.has_dense_columns() && indexing.batch == 1 &&
                    size_of(indexing.dtype) == layout.element_size &&
                    indexing.split == AxisSplit{1, layout.columns, layout.depth};
  return fits ? std::make_unique<PackedGather>(panels, indexing) : nullptr;
}

}  // namespace mind::cpu::quantized

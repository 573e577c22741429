// Narrow weights as the kernels read them. A matrix is cut into panels of columns, and a panel is a
// list of rows that hold one cell for each column. A cell of weights is a 32-bit word of
// consecutive terms, and a cell of scales or zero points is one element.
#pragma once

#include "cpu/kernel.h"
#include "kernel/layout.h"

namespace mind::cpu::quantized {

inline constexpr int64_t kWordBytes = 4;

struct PanelLayout {
  // Where the elements are, in bytes. A column has `depth` of them for each tap.
  int64_t element_size = 1;
  int64_t taps = 1;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t tap_stride = 0;
  int64_t step_stride = 0;
  int64_t column_stride = 0;

  // Where they go. The last panel is padded to whole vectors, with zeros.
  int64_t lanes = 1;
  int64_t panel_columns = 1;
  int64_t cell_bytes = kWordBytes;
  bool pads_taps = false;  // Each tap starts a cell.
  uint8_t flip = 0;        // Each byte is xored with this, which changes its signedness.
  bool has_sums = false;   // One more row has the sum of each column's signed bytes.

  bool has_dense_columns() const {
    return taps == 1 && step_stride == element_size && column_stride == depth * element_size;
  }
  int64_t tap_cells() const { return ceil_div(depth * element_size, cell_bytes); }
  int64_t cells() const {
    return pads_taps ? taps * tap_cells() : ceil_div(taps * depth * element_size, cell_bytes);
  }
  int64_t column_bytes() const { return (cells() + (has_sums ? 1 : 0)) * cell_bytes; }
  // Of the panel that starts at this column.
  int64_t width(int64_t first) const {
    return std::min(panel_columns, (columns - first + lanes - 1) & -lanes);
  }
};

// A constant is packed once and shared. Any other argument is packed a panel at a time.
class Panels {
 public:
  Panels() = default;
  // There is a matrix at each of the offsets of `batch`, which are in bytes.
  Panels(const PanelLayout& layout, const Layout& batch, Isa isa, const ConstantWeights& weights);

  const PanelLayout& layout() const { return layout_; }
  bool is_packed() const { return packed_ != nullptr; }
  int64_t scratch_bytes() const;
  const std::byte* panel(const std::byte* argument, int64_t item, int64_t first_column,
                         std::byte* scratch) const;
  // The elements of one column of the first matrix, which must be packed.
  void read_column(int64_t column, std::byte* to) const;

 private:
  PanelLayout layout_;
  Layout batch_;  // Of the packed form, if there is one.
  Isa isa_ = Isa::kScalar;
  PackedWeights packed_;
};

// See `Kernel::gather_from_packed`.
std::unique_ptr<Kernel> gather_columns(const Panels& panels, const GatherSpec& spec);

}  // namespace mind::cpu::quantized

#include "cpu/quantized/panels.h"

#include <cstring>
#include <utility>

#include "cpu/matmul/product.h"
#include "os/memory.h"

namespace mind::cpu::quantized {
namespace {

// Below this, holding a matrix twice for a moment is of no account.
constexpr int64_t kLeastReleasedBytes = 4 << 20;

using Bytes = uint8_t __attribute__((vector_size(16)));
using Halves = uint16_t __attribute__((vector_size(16)));
using Sums = int32_t __attribute__((vector_size(16)));

template <class Vector>
Vector load(const std::byte* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

void interleave_halves(Halves a, Halves b, std::byte* to) {
  const Halves mixed[] = {__builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11),
                          __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15)};
  std::memcpy(to, mixed, sizeof mixed);
}

// One vector from each of two or four rows becomes words.
void interleave(const std::byte* from, int64_t stride, int64_t element_size, std::byte* to) {
  if (element_size == 2)
    return interleave_halves(load<Halves>(from), load<Halves>(from + stride), to);
  Halves low[2], high[2];
  for (int pair = 0; pair < 2; ++pair) {
    const auto a = load<Bytes>(from + 2 * stride * pair);
    const auto b = load<Bytes>(from + 2 * stride * pair + stride);
    low[pair] = reinterpret_cast<Halves>(
        __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
    high[pair] = reinterpret_cast<Halves>(__builtin_shufflevector(
        a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31));
  }
  interleave_halves(low[0], low[1], to);
  interleave_halves(high[0], high[1], to + 2 * sizeof(Halves));
}

// Calls `move(offset in the matrix, offset in the panel)` for the elements of these columns, from
// position `first_step` of each tap on.
void for_elements(const PanelLayout& layout, gemm::Range columns, int64_t width, int64_t first_step,
                  const auto& move) {
  const int64_t tap_bytes = layout.pads_taps ? layout.tap_cells() * layout.cell_bytes
                                             : layout.depth * layout.element_size;
  for (int64_t tap = 0; tap < layout.taps; ++tap) {
    for (int64_t step = first_step; step < layout.depth; ++step) {
      const int64_t down = tap * tap_bytes + step * layout.element_size;
      const int64_t within = down & (layout.cell_bytes - 1);
      const int64_t from = tap * layout.tap_stride + step * layout.step_stride;
      for (int64_t column = columns.begin; column < columns.end; ++column)
        move(from + column * layout.column_stride,
             (down - within) * width + column * layout.cell_bytes + within);
    }
  }
}

void copy_element(std::byte* to, const std::byte* from, int64_t size, uint8_t flip) {
  if (size == 1) {
    *to = *from ^ std::byte{flip};
  } else {
    size == 2 ? std::memcpy(to, from, 2) : std::memcpy(to, from, 4);
  }
}

// Whole words that lie along a column or a row move as vectors. It gives their number.
int64_t pack_words(const PanelLayout& layout, Isa isa, const std::byte* from, int64_t columns,
                   int64_t width, std::byte* to) {
  const int64_t size = layout.element_size;
  const int64_t words = layout.depth * size / kWordBytes;
  if (layout.taps != 1 || layout.cell_bytes != kWordBytes || words == 0) return 0;
  if (layout.step_stride == size &&
      (reinterpret_cast<intptr_t>(from) | layout.column_stride) % kWordBytes == 0) {
    gemm::loops_of(isa, DType::kF32)
        .copy({from, kWordBytes, layout.column_stride}, words, columns, {to, width * kWordBytes},
              gemm::RowEnd::kExact);
  } else if (layout.column_stride == size && size < kWordBytes &&
             columns * size % sizeof(Bytes) == 0) {
    for (int64_t word = 0; word < words; ++word, from += kWordBytes / size * layout.step_stride) {
      for (int64_t column = 0; column < columns; column += int64_t{sizeof(Bytes)} / size)
        interleave(from + column * size, layout.step_stride, size,
                   to + (word * width + column) * kWordBytes);
    }
  } else {
    return 0;
  }
  return words;
}

void flip_words(std::byte* row, int64_t count, uint8_t flip) {
  int64_t at = 0;
  for (; at + int64_t{sizeof(Bytes)} <= count * kWordBytes; at += sizeof(Bytes)) {
    const Bytes flipped = load<Bytes>(row + at) ^ flip;
    std::memcpy(row + at, &flipped, sizeof flipped);
  }
  for (; at < count * kWordBytes; ++at) row[at] ^= std::byte{flip};
}

template <class Words>
void add_columns(std::byte* first, int64_t cells, int64_t row_bytes) {
  Words total{};
  for (int64_t cell = 0; cell < cells; ++cell) {
    const auto word = load<Words>(first + cell * row_bytes);
    total += (word << 24 >> 24) + (word << 16 >> 24) + (word << 8 >> 24) + (word >> 24);
  }
  std::memcpy(first + cells * row_bytes, &total, sizeof total);
}

void pack_panel(const PanelLayout& layout, Isa isa, const std::byte* matrix, int64_t first,
                std::byte* to) {
  const std::byte* const from = matrix + first * layout.column_stride;
  const int64_t width = layout.width(first);
  const int64_t columns = std::min(width, layout.columns - first);
  const int64_t row_bytes = width * layout.cell_bytes;
  if (columns < width || layout.depth * layout.element_size % layout.cell_bytes != 0)
    std::memset(to, 0, layout.cells() * row_bytes);
  const int64_t words = pack_words(layout, isa, from, columns, width, to);
  for (int64_t word = 0; layout.flip != 0 && word < words; ++word)
    flip_words(to + word * row_bytes, columns, layout.flip);
  // A few columns at a time, since their strides may all fall into one set of the cache.
  constexpr int64_t kColumnsAtOnce = 8;
  for (int64_t column = 0; column < columns; column += kColumnsAtOnce) {
    for_elements(
        layout, {column, std::min(column + kColumnsAtOnce, columns)}, width,
        words * kWordBytes / layout.element_size,
        [to, from, size = layout.element_size, flip = layout.flip](int64_t source, int64_t target) {
          copy_element(to + target, from + source, size, flip);
        });
  }
  for (int64_t at = 0; layout.has_sums && at < row_bytes;) {
    const bool is_whole = at + int64_t{sizeof(Sums)} <= row_bytes;
    (is_whole ? add_columns<Sums> : add_columns<int32_t>)(to + at, layout.cells(), row_bytes);
    at += is_whole ? sizeof(Sums) : sizeof(int32_t);
  }
}

void unpack_panel(const PanelLayout& layout, const std::byte* panel, int64_t first,
                  std::byte* matrix) {
  std::byte* const to = matrix + first * layout.column_stride;
  const int64_t width = layout.width(first);
  for_elements(layout, {0, std::min(width, layout.columns - first)}, width, 0,
               [&](int64_t target, int64_t source) {
                 copy_element(to + target, panel + source, layout.element_size, layout.flip);
               });
}

}  // namespace

Panels::Panels(const PanelLayout& layout, const Layout& batch, Isa isa,
               const ConstantWeights& weights)
    : layout_(layout), batch_(batch), isa_(isa) {
  // Packing a broadcast would multiply its size.
  if (!weights || (layout.step_stride == 0 && layout.depth > 1) ||
      (layout.column_stride == 0 && layout.columns > 1))
    return;
  const int64_t each = round_up(layout.columns, layout.lanes) * layout.column_bytes();
  Layout distinct = batch;
  int64_t bytes = each;
  for (int axis = batch.shape.size() - 1; axis >= 0; --axis) {
    if (batch.strides[axis] == 0) {
      distinct = {distinct.shape.erased(axis), distinct.strides.erased(axis)};
    } else {
      batch_.strides[axis] = std::exchange(bytes, bytes * batch.shape[axis]);
    }
  }
  std::vector<int64_t> recipe{-layout.cell_bytes, weights.byte_offset,  layout.element_size,
                              layout.taps,        layout.depth,         layout.columns,
                              layout.tap_stride,  layout.step_stride,   layout.column_stride,
                              layout.lanes,       layout.panel_columns, layout.pads_taps,
                              layout.flip,        layout.has_sums};
  recipe.insert(recipe.end(), distinct.shape.begin(), distinct.shape.end());
  recipe.insert(recipe.end(), distinct.strides.begin(), distinct.strides.end());
  packed_ = weights.constant->find_packed(recipe);
  if (packed_ != nullptr) return;

  const auto for_panels = [layout, distinct, each,
                           offset = weights.byte_offset](const auto& visit) {
    for (int64_t item = 0; item < distinct.shape.product(); ++item) {
      for (int64_t first = 0; first < layout.columns; first += layout.panel_columns) {
        visit(offset + offset_of(distinct.shape, distinct.strides, item), first,
              item * each + first * layout.column_bytes());
      }
    }
  };
  const Layout walk{Dims(distinct.shape).append(Dims{layout.taps, layout.depth, layout.columns}),
                    Dims(distinct.strides)
                        .append(Dims{layout.tap_stride, layout.step_stride, layout.column_stride})};
  Packing packing{.recipe = std::move(recipe),
                  .bytes = bytes,
                  .is_reversible = gemm::covers_once(*weights.constant, walk)};
  packing.pack = [=](const std::byte* from, std::byte* to) {
    for_panels([&](int64_t matrix, int64_t first, int64_t panel) {
      pack_panel(layout, isa, from + matrix, first, to + panel);
    });
  };
  packing.unpack = [=](const std::byte* from, std::byte* to) {
    for_panels([&](int64_t matrix, int64_t first, int64_t panel) {
      unpack_panel(layout, from + panel, first, to + matrix);
    });
  };
  if (distinct.shape.empty() && layout.has_dense_columns() && bytes >= kLeastReleasedBytes) {
    packing.pack_and_release = [=](const std::byte* from, std::byte* to) {
      int64_t released = 0;
      for_panels([&](int64_t matrix, int64_t first, int64_t panel) {
        pack_panel(layout, isa, from + matrix, first, to + panel);
        const int64_t done = first * layout.column_stride;
        if (done - released < kLeastReleasedBytes) return;
        os::release_pages({reinterpret_cast<const char*>(from), static_cast<size_t>(done)});
        released = done;
      });
    };
  }
  packed_ = weights.constant->packed(std::move(packing));
}

void Panels::read_column(int64_t column, std::byte* to) const {
  const int64_t first = column - column % layout_.panel_columns;
  const int64_t row_bytes = layout_.width(first) * kWordBytes;
  const std::byte* const top =
      packed_.get() + first * layout_.column_bytes() + (column - first) * kWordBytes;
  for (int64_t at = 0; at < layout_.column_stride; ++at)
    to[at] = top[at / kWordBytes * row_bytes + at % kWordBytes] ^ std::byte{layout_.flip};
}

int64_t Panels::scratch_bytes() const {
  return is_packed() ? 0 : round_up(layout_.width(0) * layout_.column_bytes(), kAlignment);
}

const std::byte* Panels::panel(const std::byte* argument, int64_t item, int64_t first_column,
                               std::byte* scratch) const {
  const int64_t offset = offset_of(batch_.shape, batch_.strides, item);
  if (is_packed()) return packed_.get() + offset + first_column * layout_.column_bytes();
  pack_panel(layout_, isa_, argument + offset, first_column, scratch);
  return scratch;
}

}  // namespace mind::cpu::quantized

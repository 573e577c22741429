// Packing, transposing and adding up for matmul and conv.
#include <utility>

#include "cpu/simd/gemm_square.h"

namespace mind::cpu::gemm {
inline namespace MIND_SIMD_NAMESPACE {
namespace {

template <class D>
void copy_rows(D d, const Source from, int64_t rows, int64_t columns, StridedRows to, RowEnd end) {
  const int64_t whole = columns / lanes_of(d) * vector_bytes(d);
  const int64_t rest = columns % lanes_of(d);
  int64_t row = 0;
  if (whole == 0 && end == RowEnd::kPadded && from.row_stride > 0) {
    // A whole vector is quicker to load than a part, and what it reads past a row is the next rows.
    const auto is_kept = hn::FirstN(d, rest);
    for (; (rows - 1 - row) * from.row_stride >= vector_bytes(d); ++row) {
      store(d, hn::IfThenElseZero(is_kept, load(d, from.data + row * from.row_stride)),
            to.data + row * to.stride);
    }
  }
  for (; row < rows; ++row) {
    const std::byte* source = from.data + row * from.row_stride;
    std::byte* target = to.data + row * to.stride;
    for (int64_t at = 0; at < whole; at += vector_bytes(d)) {
      store(d, load(d, source + at), target + at);
    }
    if (rest == 0) continue;
    store_first(d, load_first(d, source + whole, rest), target + whole,
                end == RowEnd::kPadded ? lanes_of(d) : rest);
  }
}

template <class D>
void copy_elements(D d, const Source from, int64_t rows, int64_t columns, StridedRows to,
                   RowEnd end) {
  constexpr int64_t kSize = sizeof(hn::TFromD<D>);
  const int64_t last_vector = (columns - 1) / lanes_of(d) * vector_bytes(d);
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* source = from.data + row * from.row_stride;
    std::byte* target = to.data + row * to.stride;
    if (end == RowEnd::kPadded) store(d, hn::Zero(d), target + last_vector);
    for (int64_t column = 0; column < columns; ++column) {
      __builtin_memcpy(target + column * kSize, source + column * from.column_stride, kSize);
    }
  }
}

#if !MIND_TRANSPOSES_IN_REGISTERS

template <class D>
void transpose(D d, const Source from, int64_t rows, int64_t columns, StridedRows to, RowEnd end) {
  copy_elements(d, from, rows, columns, to, end);
}

#else

template <class D, size_t... kLane>
HWY_INLINE void transpose_square(D d, const Source from, int64_t rows, int64_t columns,
                                 StridedRows to, RowEnd end,
                                 std::index_sequence<kLane...> each_lane) {
  constexpr int64_t kCount = sizeof...(kLane);
  hn::Vec<D> square[kCount];
  load_square(d, from.data, from.column_stride, rows, columns, square, each_lane);
  const int64_t width = end == RowEnd::kPadded ? kCount : columns;
  const auto next_row = [&] {
    std::byte* row = to.data;
    to.data += to.stride;
    hide_from_optimiser(to.data);
    return row;
  };
  if (rows == kCount && width == kCount) {
    (store(d, square[kLane], next_row()), ...);
  } else {
    ((int64_t{kLane} < rows ? store_first(d, square[kLane], next_row(), width) : void()), ...);
  }
}

template <class D>
void transpose(D d, const Source from, int64_t rows, int64_t columns, StridedRows to, RowEnd end) {
  constexpr int64_t kCount = hn::MaxLanes(D());
  constexpr int64_t kSize = sizeof(hn::TFromD<D>);
  // Where narrow rows lie end to end, the next ones overwrite the padding of a whole store.
  const bool is_narrow = columns < kCount && to.stride == columns * kSize;
  for (int64_t column = 0; column < columns; column += kCount) {
    for (int64_t row = 0; row < rows; row += kCount) {
      const bool has_room = is_narrow && (rows - row - kCount + 1) * columns >= kCount;
      const std::byte* source = from.data + row * kSize + column * from.column_stride;
      transpose_square(d, {source, kSize, from.column_stride}, HWY_MIN(kCount, rows - row),
                       HWY_MIN(kCount, columns - column),
                       {to.data + row * to.stride + column * kSize, to.stride},
                       has_room ? RowEnd::kPadded : end, std::make_index_sequence<kCount>());
    }
  }
}

#endif

}  // namespace

template <class T>
void Copies<T>::copy(const Source& from, int64_t rows, int64_t columns, StridedRows to,
                     RowEnd end) {
  // Only bits move, so integers share the floats' code.
  const hn::ScalableTag<std::conditional_t<sizeof(T) == 4, float, double>> d;
  if (from.column_stride == sizeof(T)) return copy_rows(d, from, rows, columns, to, end);
  if (from.row_stride == sizeof(T)) return transpose(d, from, rows, columns, to, end);
  copy_elements(d, from, rows, columns, to, end);
}

template <class T>
void Copies<T>::pack(const Source& from, int64_t rows, int64_t panels, int64_t panel_bytes,
                     std::byte* to) {
  const hn::ScalableTag<T> d;
  // Both sides move on in a few places at a time, however their strides fall into the cache's sets.
  constexpr int64_t kBand = 8;
  const Source matrix = from;
  for (int64_t first = 0; first < rows; first += kBand) {
    const int64_t height = HWY_MIN(kBand, rows - first);
    for (int64_t panel = 0; panel < panels; ++panel) {
      const std::byte* source = matrix.data + first * matrix.row_stride + panel * panel_bytes;
      std::byte* target = to + (panel * rows + first) * panel_bytes;
      const std::byte* const end = target + height * panel_bytes;
      if (panel_bytes == 2 * vector_bytes(d)) {
        for (; target != end; target += panel_bytes, source += matrix.row_stride) {
          __builtin_prefetch(source + kBand * matrix.row_stride + panel_bytes - 1);
          store(d, load(d, source), target);
          store(d, load(d, source + vector_bytes(d)), target + vector_bytes(d));
        }
        continue;
      }
      for (; target != end; target += panel_bytes, source += matrix.row_stride) {
        for (int64_t at = 0; at < panel_bytes; at += vector_bytes(d)) {
          store(d, load(d, source + at), target + at);
        }
      }
    }
  }
}

template <class T>
void Copies<T>::add_up(const std::byte* sums, int64_t count, int64_t rows, int64_t columns,
                       StridedRows result, const Finish& finish) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kSize = sizeof(T);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += lanes_of(d)) {
      const int64_t width = HWY_MIN(lanes_of(d), columns - column);
      const int64_t at = (row * columns + column) * kSize;
      std::byte* target = result.data + row * result.stride + column * kSize;
      auto total = load_first(d, finish.add_to_result ? target : sums + at, width);
      for (int64_t index = finish.add_to_result ? 0 : 1; index < count; ++index) {
        total = hn::Add(total, load_first(d, sums + index * rows * columns * kSize + at, width));
      }
      if (finish.bias) total = hn::Add(total, load_first(d, finish.bias + column * kSize, width));
      store_first(d, finish.relu ? relu(d, total) : total, target, width);
    }
  }
}

template <class T>
void Copies<T>::finish_transposed(StridedRows sums, int64_t rows, int64_t columns,
                                  const Finish& finish) {
  const hn::ScalableTag<T> d;
  const bool rectifies = finish.relu;
  const T* bias = reinterpret_cast<const T*>(finish.bias);
  if (!bias && !rectifies) return;
  for (int64_t row = 0; row < rows; ++row, sums.data += sums.stride) {
    const auto addend = hn::Set(d, bias ? bias[row] : 0);
    for (int64_t at = 0; at < columns * int64_t{sizeof(T)}; at += vector_bytes(d)) {
      auto total = load(d, sums.data + at);
      if (bias) total = hn::Add(total, addend);
      store(d, rectifies ? relu(d, total) : total, sums.data + at);
    }
  }
}

template struct Copies<float>;
template struct Copies<double>;
template struct Copies<int32_t>;
template struct Copies<int64_t>;

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu::gemm

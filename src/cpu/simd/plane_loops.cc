#include "cpu/simd/plane_loops.h"

#include "cpu/simd/strips.h"
#include "cpu/simd/transpose.h"

namespace mind::cpu {
namespace {

template <class T>
HWY_INLINE T load_element(const void* element) {
  T value;
  __builtin_memcpy(&value, element, sizeof value);
  return value;
}

// Stores `vector(column)` along a row of at least one vector. The last store steps back over the
// one before it, so none is partial.
template <class D, class T, class Vector>
HWY_INLINE void store_row(D d, T* row, int64_t columns, const Vector& vector) {
  const int64_t lanes = lanes_of(d);
  const int64_t last = columns - lanes;
  if constexpr (kIsWidest<D>) {
    for (int64_t column = 0; column < last; column += lanes) {
      hn::StoreU(vector(column), d, row + column);
    }
  } else {
    hn::StoreU(vector(0), d, row);
  }
  hn::StoreU(vector(last), d, row + last);
}

[[gnu::flatten]] HWY_NOINLINE void copy_runs(const uint8_t* source, int64_t source_row,
                                             uint8_t* destination, int64_t destination_row,
                                             int64_t rows, int64_t bytes) {
  constexpr int64_t kLongRun = kStripLanes<uint8_t> * 32;
  if (bytes >= kLongRun) {
    for (int64_t row = 0; row < rows; ++row) {
      __builtin_memcpy(destination + row * destination_row, source + row * source_row, bytes);
    }
    return;
  }
  with_widest_vector<uint8_t>(bytes, [=](auto d) {
    for (int64_t row = 0; row < rows; ++row) {
      store_row(d, destination + row * destination_row, bytes,
                [=](int64_t column) { return hn::LoadU(d, source + row * source_row + column); });
    }
  });
}

template <class T>
[[gnu::flatten]] HWY_NOINLINE void fill_rows(const T* source, T* destination, const Plane plane) {
  with_widest_vector<T>(plane.columns, [=](auto d) {
    for (int64_t row = 0; row < plane.rows; ++row) {
      const auto value = hn::Set(d, load_element<T>(source + row * plane.source_row));
      store_row(d, destination + row * plane.destination_row, plane.columns,
                [&](int64_t) { return value; });
    }
  });
}

template <class T>
HWY_NOINLINE void reverse_rows(const T* source, T* destination, const Plane plane) {
  with_widest_vector<T>(plane.columns, [=](auto d) {
    for (int64_t row = 0; row < plane.rows; ++row) {
      const T* first_vector = source + row * plane.source_row - (lanes_of(d) - 1);
      store_row(d, destination + row * plane.destination_row, plane.columns, [=](int64_t column) {
        return hn::Reverse(d, hn::LoadU(d, first_vector - column));
      });
    }
  });
}

// A vector reads past the last element that it keeps, so the end of a row is copied apart.
template <int kStep, class T>
HWY_NOINLINE void copy_every(const T* source, T* destination, const Plane plane) {
  const hn::CappedTag<T, kStripLanes<T>> d;
  const int64_t last = plane.columns - 1;
  for (int64_t row = 0; row < plane.rows; ++row) {
    const T* from = source + row * plane.source_row;
    T* to = destination + row * plane.destination_row;
    store_row(d, to, last, [=](int64_t column) {
      hn::Vec<decltype(d)> kept;
      hn::Vec<decltype(d)> second;
      if constexpr (kStep == 2) {
        hn::LoadInterleaved2(d, from + 2 * column, kept, second);
      } else {
        hn::Vec<decltype(d)> third;
        hn::LoadInterleaved3(d, from + 3 * column, kept, second, third);
      }
      return kept;
    });
    __builtin_memcpy(to + last, from + kStep * last, sizeof(T));
  }
}

template <class T>
HWY_INLINE void copy_line(const T* source, int64_t source_step, T* destination,
                          int64_t destination_step, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    __builtin_memcpy(destination + i * destination_step, source + i * source_step, sizeof(T));
  }
}

// Works in bands, so that the cache lines of one row still serve the next.
template <class T>
HWY_NOINLINE void copy_elements(const T* source, T* destination, Plane plane) {
  constexpr int64_t kShortRow = 8;
  if (plane.columns < kShortRow && plane.rows > plane.columns) {
    plane = {plane.columns,
             plane.rows,
             plane.source_column,
             plane.source_row,
             plane.destination_column,
             plane.destination_row};
  }
  // Rows this close share cache lines, which a narrow band of columns keeps at hand.
  constexpr int64_t kCloseRows = 16;
  constexpr int64_t kBandColumns = 64;
  const bool rows_share_lines = __builtin_llabs(plane.source_row) < kCloseRows ||
                                __builtin_llabs(plane.destination_row) < kCloseRows;
  const int64_t band = plane.rows > 1 && rows_share_lines ? kBandColumns : plane.columns;
  for (int64_t left = 0; left < plane.columns; left += band) {
    const T* from = source + left * plane.source_column;
    T* to = destination + left * plane.destination_column;
    for (int64_t row = 0; row < plane.rows; ++row) {
      copy_line(from + row * plane.source_row, plane.source_column,
                to + row * plane.destination_row, plane.destination_column,
                HWY_MIN(band, plane.columns - left));
    }
  }
}

template <class T>
void copy_plane(const std::byte* source_bytes, std::byte* destination_bytes, const Plane& plane) {
  constexpr int64_t kSize = sizeof(T);
  const auto* source = reinterpret_cast<const T*>(source_bytes);
  auto* destination = reinterpret_cast<T*>(destination_bytes);
  if (plane.destination_column == 1) {
    if (plane.source_column == 1) {
      return copy_runs(reinterpret_cast<const uint8_t*>(source), plane.source_row * kSize,
                       reinterpret_cast<uint8_t*>(destination), plane.destination_row * kSize,
                       plane.rows, plane.columns * kSize);
    }
    if (plane.source_column == 0) return fill_rows(source, destination, plane);
    if constexpr (kSize >= 4) {
      if (plane.source_column == -1) return reverse_rows(source, destination, plane);
    }
    const bool transposes = plane.source_row == 1 && plane.rows > 1;
    if (transposes && transpose_with_vectors(source, destination, plane)) return;
    if (plane.columns > static_cast<int64_t>(kStripLanes<T>)) {
      if (plane.source_column == 2) return copy_every<2>(source, destination, plane);
      if (plane.source_column == 3) return copy_every<3>(source, destination, plane);
    }
  }
  copy_elements(source, destination, plane);
}

template <class T>
void splat(const void* element, std::byte* destination, int64_t count) {
  with_widest_vector<T>(count, [=](auto d) {
    const auto value = hn::Set(d, load_element<T>(element));
    store_row(d, reinterpret_cast<T*>(destination), count, [&](int64_t) { return value; });
  });
}

void iota(int64_t first, int64_t* destination, int64_t count) {
  with_widest_vector<int64_t>(count, [=](auto d) {
    const auto start = hn::Add(hn::Iota(d, 0), hn::Set(d, first));
    store_row(d, destination, count, [&](int64_t i) { return hn::Add(start, hn::Set(d, i)); });
  });
}

}  // namespace

template <>
const PlaneLoops& plane_loops<kThisIsa>() {
  static constexpr PlaneLoops kLoops = {
      {copy_plane<uint8_t>, copy_plane<uint16_t>, copy_plane<uint32_t>, copy_plane<uint64_t>},
      {splat<uint8_t>, splat<uint16_t>, splat<uint32_t>, splat<uint64_t>},
      iota};
  return kLoops;
}

}  // namespace mind::cpu

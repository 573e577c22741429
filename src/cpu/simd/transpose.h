// Copies a plane whose source is dense down the rows and whose destination is dense along them.
#pragma once

#include "cpu/simd/plane_loops.h"
#include "cpu/simd/strips.h"

namespace mind::cpu {
inline namespace MIND_SIMD_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

// Every instruction set shuffles cheaply within 16 bytes, so a tile is that many rows high.
template <class T>
inline constexpr int64_t kTileRows = 16 / sizeof(T);

// Fills each 16 bytes of a vector from its own place, `step` elements after the one before.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_pieces(D d, const T* source, [[maybe_unused]] int64_t step) {
  if constexpr (hn::MaxLanes(D()) <= kTileRows<T>) {
    return hn::LoadU(d, source);
  } else {
    const hn::Half<D> half;
    constexpr int64_t kPieces = hn::MaxLanes(hn::Half<D>()) / kTileRows<T>;
    return hn::Combine(d, load_pieces(half, source + kPieces * step, step),
                       load_pieces(half, source, step));
  }
}

// A tile of kTileRows by one vector. Each round interleaves the first half of the vectors with the
// second. The compiler keeps the two buffers in registers.
template <class D, class T>
HWY_INLINE void transpose_tile(D d, const T* source, int64_t column, T* destination, int64_t row) {
  constexpr int64_t kRows = kTileRows<T>;
  constexpr int kRounds = __builtin_ctz(kRows);
  HWY_ALIGN T tiles[2][kRows][hn::MaxLanes(D())];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows; ++i) {
    hn::Store(load_pieces(d, source + i * column, column * kRows), d, tiles[0][i]);
  }
#pragma GCC unroll 4
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kRows / 2; ++i) {
      const auto a = hn::Load(d, tiles[round % 2][i]);
      const auto b = hn::Load(d, tiles[round % 2][i + kRows / 2]);
      hn::Store(hn::InterleaveLower(d, a, b), d, tiles[1 - round % 2][2 * i]);
      hn::Store(hn::InterleaveUpper(d, a, b), d, tiles[1 - round % 2][2 * i + 1]);
    }
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows; ++i) {
    hn::StoreU(hn::Load(d, tiles[kRounds % 2][i]), d, destination + i * row);
  }
}

// The last tile each way steps back over the one before it, so none is partial.
template <class D, class T>
HWY_NOINLINE void transpose_tiles(D d, const T* source, T* destination, const Plane plane) {
  constexpr int64_t kBand = 64;  // Rows whose pages and cache lines stay at hand.
  const int64_t lanes = lanes_of(d);
  for (int64_t top = 0; top < plane.rows; top += kBand) {
    const int64_t bottom = HWY_MIN(top + kBand, plane.rows);
    for (int64_t left = 0; left < plane.columns; left += lanes) {
      const int64_t column = HWY_MIN(left, plane.columns - lanes);
      for (int64_t next = top; next < bottom; next += kTileRows<T>) {
        const int64_t row = HWY_MIN(next, plane.rows - kTileRows<T>);
        transpose_tile(d, source + column * plane.source_column + row, plane.source_column,
                       destination + row * plane.destination_row + column, plane.destination_row);
      }
    }
  }
}

// Lines that lie a multiple of 1 KiB apart share a few cache sets and evict each other. So a patch
// of the source is copied to where they do not, and goes out from there a few rows at a time.
template <class D, class T>
HWY_NOINLINE void transpose_patches(D d, const T* source, T* destination, const Plane plane) {
  constexpr int64_t kRows = 256 / sizeof(T);
  constexpr int64_t kColumns = 64;
  constexpr int64_t kPitch = kRows + kStripLanes<T>;
  HWY_ALIGN T patch[kColumns][kPitch];
  const int64_t lanes = lanes_of(d);
  const int64_t rows = HWY_MIN(kRows, plane.rows & -lanes);
  const int64_t columns = HWY_MIN(kColumns, plane.columns & -lanes);
  for (int64_t top = 0; top < plane.rows; top += rows) {
    const int64_t row = HWY_MIN(top, plane.rows - rows);
    for (int64_t left = 0; left < plane.columns; left += columns) {
      const int64_t column = HWY_MIN(left, plane.columns - columns);
      for (int64_t j = 0; j < columns; ++j) {
        const T* from = source + (column + j) * plane.source_column + row;
        for (int64_t i = 0; i < rows; i += lanes)
          hn::Store(hn::LoadU(d, from + i), d, patch[j] + i);
      }
      T* corner = destination + row * plane.destination_row + column;
      for (int64_t i = 0; i < rows; i += kTileRows<T>) {
        for (int64_t j = 0; j < columns; j += lanes) {
          transpose_tile(d, &patch[0][0] + j * kPitch + i, kPitch,
                         corner + i * plane.destination_row + j, plane.destination_row);
        }
      }
    }
  }
}

// Takes two or three interleaved channels apart.
template <class D, class T>
HWY_NOINLINE void split_channels(D d, const T* source, T* destination, const Plane plane) {
  const int64_t lanes = lanes_of(d);
  for (int64_t left = 0; left < plane.columns; left += lanes) {
    const int64_t column = HWY_MIN(left, plane.columns - lanes);
    hn::Vec<D> a;
    hn::Vec<D> b;
    if (plane.rows == 2) {
      hn::LoadInterleaved2(d, source + 2 * column, a, b);
    } else {
      hn::Vec<D> c;
      hn::LoadInterleaved3(d, source + 3 * column, a, b, c);
      hn::StoreU(c, d, destination + 2 * plane.destination_row + column);
    }
    hn::StoreU(a, d, destination + column);
    hn::StoreU(b, d, destination + plane.destination_row + column);
  }
}

// Interleaves two or three channels.
template <class D, class T>
HWY_NOINLINE void join_channels(D d, const T* source, T* destination, const Plane plane) {
  const int64_t lanes = lanes_of(d);
  for (int64_t top = 0; top < plane.rows; top += lanes) {
    const int64_t row = HWY_MIN(top, plane.rows - lanes);
    const auto a = hn::LoadU(d, source + row);
    const auto b = hn::LoadU(d, source + plane.source_column + row);
    if (plane.columns == 2) {
      hn::StoreInterleaved2(a, b, d, destination + 2 * row);
    } else {
      const auto c = hn::LoadU(d, source + 2 * plane.source_column + row);
      hn::StoreInterleaved3(a, b, c, d, destination + 3 * row);
    }
  }
}

// False if no vector loop suits the plane.
template <class T>
HWY_INLINE bool transpose_with_vectors(const T* source, T* destination, const Plane& plane) {
  constexpr int64_t kTile = kTileRows<T>;
  const hn::CappedTag<T, kTile> piece;
  const hn::CappedTag<T, HWY_HAVE_SCALABLE ? kTile : kStripLanes<T>> wide;
  const int64_t lanes = lanes_of(wide);
  if (plane.rows >= kTile && plane.columns >= kTile) {
    // Lines at multiples of this stride share a few cache sets, which hold only so many of them.
    constexpr size_t kCollidingBytes = 1024;
    constexpr int64_t kMostCollidingRows = 32;
    const bool collides = plane.source_column * sizeof(T) % kCollidingBytes == 0 ||
                          (plane.destination_row * sizeof(T) % kCollidingBytes == 0 &&
                           plane.rows > kMostCollidingRows);
    if (collides && plane.columns >= lanes && plane.rows >= lanes) {
      transpose_patches(wide, source, destination, plane);
    } else if (sizeof(T) >= 4 && plane.columns >= lanes) {
      if constexpr (sizeof(T) >= 4) transpose_tiles(wide, source, destination, plane);
    } else {
      transpose_tiles(piece, source, destination, plane);
    }
    return true;
  }
  if constexpr (sizeof(T) <= 4) {
    if (plane.rows <= 3 && plane.source_column == plane.rows && plane.columns >= lanes) {
      split_channels(wide, source, destination, plane);
      return true;
    }
    if ((plane.columns == 2 || plane.columns == 3) && plane.destination_row == plane.columns &&
        plane.rows >= lanes) {
      join_channels(wide, source, destination, plane);
      return true;
    }
  }
  return false;
}

#else

template <class T>
HWY_INLINE bool transpose_with_vectors(const T*, T*, const Plane&) {
  return false;
}

#endif

}  // namespace MIND_SIMD_NAMESPACE
}  // namespace mind::cpu

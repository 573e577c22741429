#include "cpu/simd/linalg_loops.h"

#include "cpu/simd/target.h"

#if !HWY_HAVE_SCALABLE
#include "cpu/simd/fused_multiply_add.h"
#include "cpu/simd/gemm.h"
#include "cpu/simd/unrolled.h"
#include "kernel/linalg_specs.h"

namespace mind::cpu::linalg {
namespace {

using Wide = hn::ScalableTag<double>;
using Single = hn::CappedTag<double, 1>;
using V = hn::Vec<Wide>;
constexpr Wide kWide;
constexpr int64_t kLanes = hn::MaxLanes(kWide);

constexpr int kTileRows = 6;
constexpr int kTileVectors = kThisIsa == Isa::kAvx512 || kThisIsa == Isa::kNeon ? 4 : 2;
// A packed panel of this depth fills half of the first-level cache.
constexpr int64_t kPanelDepth = 96;

// c - a * b, rounded once.
template <class D, class Vector>
HWY_INLINE Vector less_product([[maybe_unused]] D d, Vector a, Vector b, Vector c) {
#if HWY_NATIVE_FMA && HWY_TARGET != HWY_SCALAR
  return hn::NegMulAdd(a, b, c);
#else
  return fused_multiply_add(d, hn::Neg(a), b, c);
#endif
}

template <class D, int kRows, int kVectors>
HWY_NOINLINE void update_tile(Rows result, Strided left, Rows right, int64_t depth) {
  const D d;
  constexpr int64_t kStep = hn::MaxLanes(D());
  hn::Vec<D> sums[kRows][kVectors];
  MIND_EACH(i, kRows,
            MIND_EACH(j, kVectors,
                      sums[i][j] = hn::LoadU(d, result.data + i * result.stride + j * kStep)));
  for (int64_t k = 0; k < depth; ++k, left.data += left.column_stride, right.data += right.stride) {
    hn::Vec<D> terms[kVectors];
    MIND_EACH(j, kVectors, terms[j] = hn::LoadU(d, right.data + j * kStep));
    MIND_EACH(i, kRows, const auto factor = hn::Set(d, left.data[i * left.row_stride]);
              MIND_EACH(j, kVectors, sums[i][j] = less_product(d, factor, terms[j], sums[i][j])));
  }
  MIND_EACH(i, kRows,
            MIND_EACH(j, kVectors,
                      hn::StoreU(sums[i][j], d, result.data + i * result.stride + j * kStep)));
}

// Takes as many columns as fill such tiles, from `column` on.
template <class D, int kVectors>
HWY_INLINE void update_panels(const Update& u, int64_t step, int64_t depth, int64_t& column) {
  const D d;
  constexpr int64_t kStep = hn::MaxLanes(D());
  constexpr int64_t kWidth = kVectors * kStep;
  HWY_ALIGN double packed[kPanelDepth * kWidth];
  for (; column + kWidth <= u.columns; column += kWidth) {
    const int64_t rows = HWY_MIN(u.rows, column + kWidth - u.diagonal);
    Rows right{u.right.data + step * u.right.stride + column, u.right.stride};
    // Rows that lie a power of two apart would evict each other.
    if (rows > 2 * kTileRows && right.stride > kWidth) {
      for (int64_t k = 0; k < depth; ++k) {
        MIND_EACH(j, kVectors,
                  hn::Store(hn::LoadU(d, right.data + k * right.stride + j * kStep), d,
                            packed + k * kWidth + j * kStep));
      }
      right = {packed, kWidth};
    }
    int64_t row = 0;
    const auto take = [&]<int kRows>() {
      for (; row + kRows <= rows; row += kRows) {
        update_tile<D, kRows, kVectors>(
            {u.result.data + row * u.result.stride + column, u.result.stride},
            {u.left.data + row * u.left.row_stride + step * u.left.column_stride, u.left.row_stride,
             u.left.column_stride},
            right, depth);
      }
    };
    take.template operator()<kVectors == 1 ? 8 : kTileRows>();
    take.template operator()<4>();
    take.template operator()<2>();
    take.template operator()<1>();
  }
}

void update(const Update& u) {
  for (int64_t step = 0; step < u.depth; step += kPanelDepth) {
    const int64_t depth = HWY_MIN(kPanelDepth, u.depth - step);
    int64_t column = 0;
    update_panels<Wide, kTileVectors>(u, step, depth, column);
    update_panels<Wide, 1>(u, step, depth, column);
    update_panels<Single, 1>(u, step, depth, column);
  }
}

void divide(double* row, int64_t count, double divisor) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(hn::Div(hn::LoadU(kWide, row + i), hn::Set(kWide, divisor)), kWide, row + i);
  for (; i < count; ++i) row[i] /= divisor;
}

// One small matrix in each lane. Spare lanes repeat the last matrix.
class LaneMatrix {
 public:
  LaneMatrix(const Stack& from, int64_t first, int64_t count, int64_t rows, int64_t columns)
      : columns_(columns) {
    const double* starts[kLanes];
    MIND_EACH(lane, kLanes,
              starts[lane] = from.first.data + HWY_MIN(first + lane, count - 1) * from.stride);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        const int64_t offset = i * from.first.row_stride + j * from.first.column_stride;
        MIND_EACH(lane, kLanes, elements_[i * columns + j][lane] = starts[lane][offset]);
      }
    }
  }

  V get(int64_t i, int64_t j) const { return hn::Load(kWide, elements_[i * columns_ + j]); }
  void set(int64_t i, int64_t j, V value) { hn::Store(value, kWide, elements_[i * columns_ + j]); }

  void write(double* result, int64_t first, int64_t count, int64_t rows) const {
    const int64_t size = rows * columns_;
    double* starts[kLanes];
    MIND_EACH(lane, kLanes, starts[lane] = result + HWY_MIN(first + lane, count - 1) * size);
    for (int64_t i = 0; i < size; ++i)
      MIND_EACH(lane, kLanes, starts[lane][i] = elements_[i][lane]);
  }

 private:
  HWY_ALIGN double elements_[(kLargestInLane + 1) * kLargestInLane][kLanes];
  int64_t columns_;
};

V number(int64_t value) { return hn::Set(kWide, static_cast<double>(value)); }

// Row n holds the permutation.
void swap_in_pivots(LaneMatrix& a, int64_t n, int64_t step) {
  V best = hn::Abs(a.get(step, step)), chosen = number(step);
  for (int64_t i = step + 1; i < n; ++i) {
    const V size = hn::Abs(a.get(i, step));
    const auto is_better = hn::AndNot(hn::Le(size, best), hn::Eq(best, best));
    best = hn::IfThenElse(is_better, size, best);
    chosen = hn::IfThenElse(is_better, number(i), chosen);
  }
  for (int64_t i = step + 1; i < n; ++i) {
    const auto is_chosen = hn::Eq(chosen, number(i));
    const auto swap = [&](int64_t row, int64_t column, int64_t other_row, int64_t other_column) {
      const V x = a.get(row, column), y = a.get(other_row, other_column);
      a.set(row, column, hn::IfThenElse(is_chosen, y, x));
      a.set(other_row, other_column, hn::IfThenElse(is_chosen, x, y));
    };
    for (int64_t j = 0; j < n; ++j) swap(step, j, i, j);
    swap(n, step, n, i);
  }
}

void lu_in_lanes(const Stack& from, int64_t count, int64_t n, double* result) {
  for (int64_t first = 0; first < count; first += kLanes) {
    LaneMatrix a(from, first, count, n, n);
    for (int64_t j = 0; j < n; ++j) a.set(n, j, number(j));
    for (int64_t k = 0; k + 1 < n; ++k) {
      swap_in_pivots(a, n, k);
      const V pivot = hn::IfThenElse(hn::Eq(a.get(k, k), number(0)), number(1), a.get(k, k));
      for (int64_t i = k + 1; i < n; ++i) {
        const V factor = hn::Div(a.get(i, k), pivot);
        a.set(i, k, factor);
        for (int64_t j = k + 1; j < n; ++j)
          a.set(i, j, less_product(kWide, factor, a.get(k, j), a.get(i, j)));
      }
    }
    a.write(result, first, count, n + 1);
  }
}

void cholesky_in_lanes(const Stack& from, int64_t count, int64_t n, double* result) {
  for (int64_t first = 0; first < count; first += kLanes) {
    LaneMatrix a(from, first, count, n, n);
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t i = 0; i < j; ++i) a.set(i, j, number(0));
      for (int64_t i = j; i < n; ++i) {
        V rest = a.get(i, j);
        for (int64_t k = 0; k < j; ++k) rest = less_product(kWide, a.get(i, k), a.get(j, k), rest);
        a.set(i, j, i == j ? hn::Sqrt(rest) : hn::Div(rest, a.get(j, j)));
      }
    }
    a.write(result, first, count, n);
  }
}

void solve_in_lanes(const Stack& matrices, const Stack& sides, int64_t count, int64_t n,
                    int64_t columns, bool unit_diagonal, double* result) {
  for (int64_t first = 0; first < count; first += kLanes) {
    const LaneMatrix a(matrices, first, count, n, n);
    LaneMatrix x(sides, first, count, n, columns);
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        V rest = x.get(i, j);
        for (int64_t k = 0; k < i; ++k) rest = less_product(kWide, a.get(i, k), x.get(k, j), rest);
        x.set(i, j, unit_diagonal ? rest : hn::Div(rest, a.get(i, i)));
      }
    }
    x.write(result, first, count, n);
  }
}

constexpr int kDotVectors = kDotLanes / kLanes;

V multiply_add(V a, V b, V c) { return fused_multiply_add(kWide, a, b, c); }

// Each lane is one matrix product, and they are added as `sum` would.
double dot(const double* x, const double* y, int64_t first, int64_t end) {
  constexpr int64_t kBlock = gemm::kChainLength * kDotLanes;
  V totals[kDotVectors];
  MIND_EACH(j, kDotVectors, totals[j] = hn::Zero(kWide));
  while (first < end) {
    V sums[kDotVectors];
    MIND_EACH(j, kDotVectors, sums[j] = hn::Zero(kWide));
    for (const int64_t stop = HWY_MIN(end, (first | (kBlock - 1)) + 1); first < stop;
         first += kDotLanes) {
      MIND_EACH(j, kDotVectors,
                sums[j] = multiply_add(hn::Load(kWide, x + first + j * kLanes),
                                       hn::Load(kWide, y + first + j * kLanes), sums[j]));
    }
    MIND_EACH(j, kDotVectors, totals[j] = hn::Add(totals[j], sums[j]));
  }
#pragma GCC unroll 8
  for (int half = kDotVectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 16
    for (int j = 0; j < half; ++j) totals[j] = hn::Add(totals[j], totals[j + half]);
  }
  HWY_ALIGN double lanes[kLanes];
  hn::Store(totals[0], kWide, lanes);
#pragma GCC unroll 8
  for (int half = kLanes / 2; half > 0; half /= 2) {
#pragma GCC unroll 4
    for (int j = 0; j < half; ++j) lanes[j] += lanes[j + half];
  }
  return lanes[0];
}

void add_multiple(double* row, double factor, const double* x, int64_t first, int64_t end) {
#pragma GCC unroll 4
  for (int64_t i = first; i < end; i += kLanes) {
    hn::Store(
        multiply_add(hn::Set(kWide, factor), hn::Load(kWide, x + i), hn::Load(kWide, row + i)),
        kWide, row + i);
  }
}

void add_multiples(double* row, double of_x, const double* x, double of_y, const double* y,
                   int64_t first, int64_t end) {
#pragma GCC unroll 4
  for (int64_t i = first; i < end; i += kLanes) {
    const V part =
        multiply_add(hn::Set(kWide, of_x), hn::Load(kWide, x + i), hn::Load(kWide, row + i));
    hn::Store(multiply_add(hn::Set(kWide, of_y), hn::Load(kWide, y + i), part), kWide, row + i);
  }
}

void rotate(double* x, double* y, double c, double s, int64_t count) {
  const V cosine = hn::Set(kWide, c), sine = hn::Set(kWide, s), opposite = hn::Set(kWide, -s);
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i += kLanes) {
    const V first = hn::Load(kWide, x + i), second = hn::Load(kWide, y + i);
    hn::Store(multiply_add(cosine, first, hn::Mul(sine, second)), kWide, x + i);
    hn::Store(multiply_add(cosine, second, hn::Mul(opposite, first)), kWide, y + i);
  }
}

// The row that one rotation hands to the next stays in registers.
void rotate_strip(Rows rows, const Rotation* rotations, int64_t count) {
  constexpr int kVectors = HWY_MIN(kDotVectors, 4);
  for (double* strip = rows.data; strip < rows.data + kDotLanes; strip += kVectors * kLanes) {
    for (int64_t next = 0; next < count;) {
      int64_t row = rotations[next].row;
      double* x = strip + row * rows.stride;
      V held[kVectors];
      MIND_EACH(j, kVectors, held[j] = hn::Load(kWide, x + j * kLanes));
      for (; next < count && rotations[next].row == row; ++next, ++row, x += rows.stride) {
        const V cosine = hn::Set(kWide, rotations[next].c),
                sine = hn::Set(kWide, rotations[next].s);
        const V opposite = hn::Neg(sine);
        MIND_EACH(j, kVectors, const V y = hn::Load(kWide, x + rows.stride + j * kLanes);
                  hn::Store(multiply_add(cosine, held[j], hn::Mul(sine, y)), kWide, x + j * kLanes);
                  held[j] = multiply_add(cosine, y, hn::Mul(opposite, held[j])));
      }
      MIND_EACH(j, kVectors, hn::Store(held[j], kWide, x + j * kLanes));
    }
  }
}

}  // namespace

template <>
const Loops& loops<kThisIsa>() {
  static constexpr Loops kLoops = {
      kLanes, update,       divide,        lu_in_lanes, cholesky_in_lanes, solve_in_lanes,
      dot,    add_multiple, add_multiples, rotate,      rotate_strip};
  return kLoops;
}

}  // namespace mind::cpu::linalg
#endif

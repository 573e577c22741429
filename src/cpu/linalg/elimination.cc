// LU, Cholesky and substitution. Each halves its rows again and again, so that nearly all the work
// is in large products.
#include <cmath>
#include <numeric>

#include "cpu/linalg/matrix_work.h"
#include "threads/interrupt.h"

namespace mind::cpu::linalg {
namespace {

constexpr int64_t kPanelColumns = 8;

// Whole tiles and vectors fit both halves, where the range is long enough.
int64_t middle_of(int64_t first, int64_t last) {
  const int64_t half = (last - first) / 2;
  const int64_t unit = half >= 32 ? 32 : last - first > kPanelColumns ? kPanelColumns : 1;
  return first + std::max(unit, (half + unit / 2) / unit * unit);
}

void update(const MatrixWork& work, const Update& whole) {
  constexpr int64_t kRowGrain = 24, kColumnGrain = 32;
  const int threads = work.threads_for_operations(
      2 * static_cast<double>(whole.rows * whole.columns) * static_cast<double>(whole.depth));
  if (whole.depth >= kColumnGrain) threads::check_interrupt();
  if (threads == 1) return work.loops->update(whole);
  const bool by_rows = whole.rows > 2 * whole.columns;
  for_ranges(
      threads, by_rows ? whole.rows : whole.columns, by_rows ? kRowGrain : kColumnGrain,
      [&](int64_t first, int64_t last, int /*worker*/) {
        const int64_t row = by_rows ? first : 0, column = by_rows ? 0 : first;
        work.loops->update({from(whole.result, row, column), from(whole.left, row, 0),
                            from(whole.right, 0, column), by_rows ? last - first : whole.rows,
                            by_rows ? whole.columns : last - first, whole.depth,
                            whole.diagonal + row - column});
      });
}

// The first NaN, or else the first of the largest.
int64_t find_pivot(const double* column, int64_t first, int64_t end) {
  int64_t chosen = first;
  double best = -1;
  for (int64_t i = first; i < end; ++i) {
    const double size = std::abs(column[i]);
    if (size <= best) continue;
    if (std::isnan(size)) return i;
    best = size;
    chosen = i;
  }
  return chosen;
}

struct Lu {
  const MatrixWork& work;
  Rows a;
  Rows panel;  // A few columns, each as a row.
  double* permutation;
  int64_t n;

  void factor_panel(int64_t first, int64_t width) const {
    const int64_t height = n - first;
    work.copy(transposed(strided(from(a, first, first))), panel, width, height);
    for (int64_t j = 0; j < width; ++j) {
      double* const column = row_of(panel, j);
      if (const int64_t pivot = find_pivot(column, j, height); pivot != j) {
        for (int64_t k = 0; k < width; ++k) std::swap(row_of(panel, k)[j], row_of(panel, k)[pivot]);
        swap_rows(first + j, first + pivot);
      }
      if (column[j] != 0) work.loops->divide(column + j + 1, height - j - 1, column[j]);
      work.loops->update({from(panel, j + 1, j + 1), strided(from(panel, j + 1, j)),
                          from(panel, j, j + 1), width - j - 1, height - j - 1, 1});
    }
    work.copy(transposed(strided(panel)), from(a, first, first), height, width);
  }

  void swap_rows(int64_t i, int64_t j) const {
    double* const spare = row_of(panel, kPanelColumns);
    std::copy_n(row_of(a, i), n, spare);
    std::copy_n(row_of(a, j), n, row_of(a, i));
    std::copy_n(spare, n, row_of(a, j));
    std::swap(permutation[i], permutation[j]);
  }

  void factor(int64_t first, int64_t last) const {
    if (last - first <= kPanelColumns) return factor_panel(first, last - first);
    const int64_t middle = middle_of(first, last);
    factor(first, middle);
    const Rows upper = from(a, first, middle);
    solve_lower(work, strided(from(a, first, first)), upper, middle - first, last - middle, true);
    update(work, {from(a, middle, middle), strided(from(a, middle, first)), upper, n - middle,
                  last - middle, middle - first});
    factor(middle, last);
  }
};

void run_lu(MatrixWork work, const FactorSpec& spec, Strided a, double* result) {
  const int64_t n = spec.rows;
  const Lu lu{work, work.take_rows(n, n), work.take_rows(kPanelColumns + 1, n), result + n * n, n};
  work.copy(a, lu.a, n, n);
  std::iota(lu.permutation, lu.permutation + n, 0.0);
  lu.factor(0, n);
  work.copy(strided(lu.a), {result, n}, n, n);
}

// It works on the factor's transpose, whose rows are the ones that are divided and subtracted.
void factor_upper(const MatrixWork& work, Rows u, int64_t n, int64_t first, int64_t last) {
  if (last - first == 1) {
    double* const diagonal = row_of(u, first) + first;
    *diagonal = std::sqrt(*diagonal);
    return work.loops->divide(diagonal + 1, n - last, *diagonal);
  }
  const int64_t middle = middle_of(first, last);
  factor_upper(work, u, n, first, middle);
  // From the start of a cache line, since what is left of the diagonal is never read.
  const int64_t column = middle / kPanelColumns * kPanelColumns;
  update(work,
         {from(u, middle, column), transposed(strided(from(u, first, middle))),
          from(u, first, column), last - middle, n - column, middle - first, middle - column});
  factor_upper(work, u, n, middle, last);
}

void run_cholesky(MatrixWork work, const FactorSpec& spec, Strided a, double* result) {
  constexpr int64_t kBand = 32;
  const int64_t n = spec.rows;
  const Rows u = work.take_rows(n, n);
  const Rows lower{result, n};
  for (int64_t row = 0; row < n; row += kBand) {
    work.copy(transposed(from(a, row, row)), from(u, row, row), std::min(kBand, n - row), n - row);
  }
  factor_upper(work, u, n, 0, n);
  for (int64_t row = 0; row < n; row += kBand) {
    const int64_t end = std::min(row + kBand, n);
    work.copy(transposed(strided(from(u, 0, row))), from(lower, row, 0), end - row, end);
    for (int64_t i = row; i < end; ++i) std::fill_n(row_of(lower, i) + i + 1, n - i - 1, 0.0);
  }
}

}  // namespace

void solve_lower(const MatrixWork& work, Strided a, Rows x, int64_t rows, int64_t columns,
                 bool unit_diagonal) {
  if (rows == 1) {
    if (!unit_diagonal) work.loops->divide(x.data, columns, *a.data);
    return;
  }
  const int64_t middle = middle_of(0, rows);
  solve_lower(work, a, x, middle, columns, unit_diagonal);
  update(work, {from(x, middle, 0), from(a, middle, 0), x, rows - middle, columns, middle});
  solve_lower(work, from(a, middle, middle), from(x, middle, 0), rows - middle, columns,
              unit_diagonal);
}

const FactorMethod kLu = {[](const FactorSpec& spec) {
                            return (spec.rows + kPanelColumns + 1) * padded_stride(spec.rows);
                          },
                          run_lu};
const FactorMethod kCholesky = {
    [](const FactorSpec& spec) { return spec.rows * padded_stride(spec.rows); }, run_cholesky};

}  // namespace mind::cpu::linalg

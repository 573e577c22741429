// What the work on one matrix has to hand, and the methods that use it.
#pragma once

#include "cpu/simd/linalg_loops.h"
#include "cpu/simd/plane_loops.h"
#include "cpu/work_split.h"
#include "kernel/linalg_specs.h"

namespace mind::cpu::linalg {

inline double* row_of(Rows rows, int64_t row) { return rows.data + row * rows.stride; }
inline Rows from(Rows rows, int64_t row, int64_t column) {
  return {row_of(rows, row) + column, rows.stride};
}
inline Strided from(Strided a, int64_t row, int64_t column) {
  return {a.data + row * a.row_stride + column * a.column_stride, a.row_stride, a.column_stride};
}
inline Strided strided(Rows rows) { return {rows.data, rows.stride, 1}; }
inline Strided transposed(Strided a) { return {a.data, a.column_stride, a.row_stride}; }

// An odd number of cache lines, so that the rows of a column fall into different sets.
inline int64_t padded_stride(int64_t columns) {
  constexpr int64_t kLine = kAlignment / sizeof(double);
  return round_up(columns, kLine) | kLine;
}

struct MatrixWork {
  const Loops* loops;
  CopyPlane copy_plane;
  int threads;
  double* scratch;

  // The next part of the scratch memory.
  Rows take_rows(int64_t rows, int64_t columns) {
    const Rows taken{scratch, padded_stride(columns)};
    scratch += rows * taken.stride;
    return taken;
  }

  void copy(Strided source, Rows to, int64_t rows, int64_t columns) const {
    copy_plane(reinterpret_cast<const std::byte*>(source.data),
               reinterpret_cast<std::byte*>(to.data),
               {rows, columns, source.row_stride, source.column_stride, to.stride});
  }

  int threads_for_operations(double operations) const {
    constexpr double kOperationsPerThread = 1e6;
    return static_cast<int>(std::clamp<double>(operations / kOperationsPerThread, 1, threads));
  }
};

// Each method writes a dense result, and needs this many doubles of scratch for one matrix.
struct FactorMethod {
  int64_t (*scratch_count)(const FactorSpec& spec);
  void (*run)(MatrixWork work, const FactorSpec& spec, Strided a, double* result);
};

// elimination.cc
extern const FactorMethod kLu;
extern const FactorMethod kCholesky;
// Replaces x with the solution.
void solve_lower(const MatrixWork& work, Strided a, Rows x, int64_t rows, int64_t columns,
                 bool unit_diagonal);

// orthogonal.cc
extern const FactorMethod kQr;
extern const FactorMethod kEigh;
extern const FactorMethod kJacobi;

}  // namespace mind::cpu::linalg

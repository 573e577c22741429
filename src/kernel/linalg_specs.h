// Factorisations and substitution, on stacks of f64 matrices. ir/op.h gives the results' layouts.
#pragma once

#include "kernel/specs.h"

namespace mind {

// A dot product of two columns has this many chains, each over every such element.
inline constexpr int64_t kDotLanes = 32;
// The squares below these are too near underflow to define a reflection or a rotation. Operands
// have been scaled to a largest element of about 1, so what they stand for is far below rounding.
inline constexpr double kLeastSquare = 1e-290;
inline constexpr double kLeastRotatedSquare = 1e-120;
// An element beside the diagonal counts as zero up to this, whatever its neighbours are.
inline constexpr double kLeastCoupling = 1e-60;
inline constexpr double kUnitRoundoff = 0x1p-53;
// Both iterations converge long before these, which only rule out a loop without end.
inline constexpr int64_t kMostStepsForEigenvalue = 30;
inline constexpr int64_t kMostJacobiSweeps = 60;

// The square of the cosine up to which two rows of n elements count as orthogonal.
constexpr double jacobi_tolerance(int64_t n) {
  return 4 * kUnitRoundoff * kUnitRoundoff * static_cast<double>(n);
}

// Arguments: the [batch, rows, columns] operand, and the result.
struct FactorSpec {
  enum class Method : uint8_t { kLu, kCholesky, kQr, kEigh, kJacobi };
  Method method = Method::kLu;
  bool with_vectors = true;
  int64_t batch = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  Dims strides;
  int64_t result_count = 0;  // For one matrix.

  // For one matrix. Those of the iterations are typical.
  double operations() const {
    constexpr double kForEachCube[] = {2.0 / 3, 1.0 / 3, 8.0 / 3, 9, 40};
    const double share = with_vectors ? 1 : 0.4;
    return kForEachCube[static_cast<int>(method)] * share * static_cast<double>(rows * columns) *
           static_cast<double>(rows);
  }
  void sizes(auto& visit) { visit(batch, strides); }
  std::string summary() const {
    constexpr std::string_view kNames[] = {"lu", "cholesky", "qr", "eigh", "jacobi"};
    return cat(kNames[static_cast<int>(method)], ' ', Dims{batch, rows, columns});
  }
  void tally(auto& work) const {
    work.compute(static_cast<double>(batch) * operations(), DType::kF64);
    work.read(static_cast<double>(batch * rows * columns), DType::kF64);
    work.write(static_cast<double>(batch * result_count), DType::kF64);
  }
};

// Arguments: the [batch, rows, rows] matrices, the [batch, rows, columns] right-hand sides, and a
// result like those.
struct SolveLowerSpec {
  bool unit_diagonal = false;
  int64_t batch = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  Dims a_strides;
  Dims b_strides;

  double operations() const {
    return static_cast<double>(rows * columns) * static_cast<double>(rows);
  }
  void sizes(auto& visit) { visit(batch, rows, columns, a_strides, b_strides); }
  std::string summary() const { return cat("solve_lower ", Dims{batch, rows, columns}); }
  void tally(auto& work) const {
    work.compute(static_cast<double>(batch) * operations(), DType::kF64);
    work.read(static_cast<double>(batch * rows * (rows + 1)) / 2, DType::kF64);
    work.read(static_cast<double>(batch * rows * columns), DType::kF64);
    work.write(static_cast<double>(batch * rows * columns), DType::kF64);
  }
};

}  // namespace mind

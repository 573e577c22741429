// The inner loops of the factorisations. All work on f64, and strides count elements.
#pragma once

#include <cstdint>

#include "cpu/isa.h"

namespace mind::cpu::linalg {

struct Strided {
  const double* data;
  int64_t row_stride;
  int64_t column_stride;
};

struct Rows {
  double* data;
  int64_t stride;
};

// Each element of `result` goes on as `fma(-left[i, k], right[k, j], result[i, j])`, for ascending
// k. So no way of cutting a factorisation into these changes a bit.
struct Update {
  Rows result;
  Strided left;
  Rows right;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  // Row i needs only the columns from i + this on. Others may change too.
  int64_t diagonal = INT32_MIN;
};

// Matrices up to this size are taken a lane each.
inline constexpr int64_t kLargestInLane = 16;

// `count` matrices, of which the result's are dense.
struct Stack {
  Strided first;
  int64_t stride;
};

// Rows `row` and `row + 1` become `c * x + s * y` and `c * y - s * x`.
struct Rotation {
  int64_t row;
  double c;
  double s;
};

struct Loops {
  int64_t lanes;

  void (*update)(const Update& update);
  void (*divide)(double* row, int64_t count, double divisor);

  void (*lu_in_lanes)(const Stack& a, int64_t count, int64_t n, double* result);
  void (*cholesky_in_lanes)(const Stack& a, int64_t count, int64_t n, double* result);
  void (*solve_in_lanes)(const Stack& a, const Stack& b, int64_t count, int64_t n, int64_t columns,
                         bool unit_diagonal, double* result);

  // The rest take aligned rows, and ranges whose ends are multiples of kDotLanes.
  double (*dot)(const double* x, const double* y, int64_t first, int64_t end);
  // row = fma(factor, x, row)
  void (*add_multiple)(double* row, double factor, const double* x, int64_t first, int64_t end);
  // The same for x, and then for y.
  void (*add_multiples)(double* row, double of_x, const double* x, double of_y, const double* y,
                        int64_t first, int64_t end);
  void (*rotate)(double* x, double* y, double c, double s, int64_t count);
  // Applies them in order to the first kDotLanes columns.
  void (*rotate_strip)(Rows rows, const Rotation* rotations, int64_t count);
};

// Only for instruction sets with fixed vectors.
template <Isa>
const Loops& loops();

}  // namespace mind::cpu::linalg

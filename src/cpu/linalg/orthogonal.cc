// The methods that reflect and rotate. Their rows are padded with zeros to whole groups of lanes.
// Skipping terms that are zero changes only the signs of zeros, so every zero is given as +0.
#include <cmath>
#include <utility>

#include "cpu/linalg/matrix_work.h"
#include "threads/interrupt.h"

namespace mind::cpu::linalg {
namespace {

int64_t padded(int64_t count) { return round_up(count, kDotLanes); }
int64_t group_of(int64_t position) { return position / kDotLanes * kDotLanes; }

Rows take_padded(MatrixWork& work, int64_t rows, int64_t columns) {
  const Rows taken = work.take_rows(rows, padded(columns));
  std::fill_n(taken.data, rows * taken.stride, 0.0);
  return taken;
}

void write_row(const double* row, int64_t count, double* result) {
  for (int64_t i = 0; i < count; ++i) result[i] = row[i] + 0.0;
}

// Reflection j is I - tau[j] v v^T, where v is row j, which is 1 at `j + offset` and 0 before that.
struct Reflections {
  const MatrixWork& work;
  Rows vectors;
  double* tau;
  int64_t offset;
  int64_t length;

  // Row j becomes the vector that clears the rest of that row. Gives the element that is left.
  double make(int64_t j) const {
    double* const v = row_of(vectors, j);
    const int64_t head = j + offset;
    const double alpha = v[head];
    std::fill_n(v, head + 1, 0.0);
    const double tail = work.loops->dot(v, v, group_of(head), padded(length));
    tau[j] = 0;
    if (!(tail > kLeastSquare)) return alpha;
    const double norm = std::sqrt(alpha * alpha + tail);
    const double beta = alpha >= 0 ? -norm : norm;
    tau[j] = (beta - alpha) / beta;
    work.loops->divide(v + head + 1, length - head - 1, alpha - beta);
    v[head] = 1;
    return beta;
  }

  void apply(int64_t j, double* row) const {
    if (tau[j] == 0) return;
    const double* const v = row_of(vectors, j);
    const int64_t first = group_of(j + offset), end = padded(length);
    work.loops->add_multiple(row, -(tau[j] * work.loops->dot(v, row, first, end)), v, first, end);
  }

  // Calls `visit(first, last)` on a few rows at a time, which then stay in the cache together.
  void for_blocks(int64_t first, int64_t end, int64_t reflections, const auto& visit) const {
    const int threads = work.threads_for_operations(
        4 * static_cast<double>((end - first) * length) * static_cast<double>(reflections));
    threads::parallel_for(
        threads, ceil_div(end - first, kBlock), [&](int64_t block, int /*worker*/) {
          visit(first + block * kBlock, std::min(end, first + (block + 1) * kBlock));
        });
  }

  // The first `rows` columns of the product of `count` reflections, each as a row.
  void multiply_out(int64_t count, Rows columns, int64_t rows) const {
    for_blocks(0, rows, count, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) row_of(columns, i)[i] = 1;
      for (int64_t j = std::min(count, last) - 1; j >= 0; --j) {
        for (int64_t i = std::max(first, j + offset); i < last; ++i) apply(j, row_of(columns, i));
      }
    });
  }

  static constexpr int64_t kBlock = 4;
};

int64_t qr_scratch(const FactorSpec& spec) {
  return (2 * spec.rows + 1) * padded_stride(padded(spec.columns));
}

void run_qr(MatrixWork work, const FactorSpec& spec, Strided a, double* result) {
  constexpr int64_t kPanel = 16;
  const int64_t count = spec.rows, length = spec.columns;
  const Rows columns = take_padded(work, count, length), q = take_padded(work, count, length);
  const Reflections reflections{work, columns, work.take_rows(1, count).data, 0, length};
  const Rows out{result, length + count};
  work.copy(a, columns, count, length);
  for (int64_t start = 0; start < count; start += kPanel) {
    const int64_t stop = std::min(start + kPanel, count);
    for (int64_t j = start; j < stop; ++j) {
      for (int64_t k = start; k < j; ++k) reflections.apply(k, row_of(columns, j));
      double* const r = row_of(out, j) + length;
      write_row(row_of(columns, j), j, r);
      r[j] = reflections.make(j) + 0.0;
      std::fill(r + j + 1, r + count, 0.0);
    }
    reflections.for_blocks(stop, count, kPanel, [&](int64_t first, int64_t last) {
      for (int64_t k = start; k < stop; ++k) {
        for (int64_t i = first; i < last; ++i) reflections.apply(k, row_of(columns, i));
      }
    });
  }
  reflections.multiply_out(count, q, count);
  for (int64_t j = 0; j < count; ++j) write_row(row_of(q, j), length, row_of(out, j));
}

// Rotations wait here, so that many reach a strip of the vectors while it is in the cache.
class PendingRotations {
 public:
  static int64_t capacity(int64_t n) { return 16 * n; }

  PendingRotations(MatrixWork& work, Rows vectors, int64_t n)
      : work_(work), vectors_(vectors), n_(n), list_(reinterpret_cast<Rotation*>(work.scratch)) {}

  void add(const Rotation& rotation) {
    if (vectors_.data == nullptr) return;
    list_[count_++] = rotation;
    if (count_ == capacity(n_)) apply();
  }

  void apply() {
    if (count_ == 0) return;
    threads::parallel_for(work_.threads_for_operations(6 * static_cast<double>(count_ * n_)),
                          padded(n_) / kDotLanes, [&](int64_t strip, int /*worker*/) {
                            work_.loops->rotate_strip(from(vectors_, 0, strip * kDotLanes), list_,
                                                      count_);
                          });
    count_ = 0;
  }

 private:
  const MatrixWork& work_;
  Rows vectors_;
  int64_t n_;
  Rotation* list_;
  int64_t count_ = 0;
};

// d is the diagonal, and e[k] couples k with k + 1.
struct Tridiagonal {
  double* d;
  double* e;
  int64_t n;

  bool is_coupled(int64_t k) const {
    return std::abs(e[k]) > kUnitRoundoff * (std::abs(d[k]) + std::abs(d[k + 1])) + kLeastCoupling;
  }

  // One implicit QR step with Wilkinson's shift, on the rows from `low` to `high`.
  void step(int64_t low, int64_t high, PendingRotations& rotations) const {
    const double gap = (d[high - 1] - d[high]) * 0.5, square = e[high - 1] * e[high - 1];
    const double root = std::sqrt(gap * gap + square);
    double x = d[low] - (d[high] - square / (gap >= 0 ? gap + root : gap - root));
    double z = e[low];
    for (int64_t k = low; k < high; ++k) {
      const double squares = x * x + z * z, r = std::sqrt(squares);
      const bool turns = squares > kLeastSquare;
      const double c = turns ? x / r : 1, s = turns ? z / r : 0;
      if (k > low) e[k - 1] = r;
      const double q = (d[k + 1] - d[k]) * s + (c + c) * e[k];
      d[k] += s * q;
      d[k + 1] -= s * q;
      x = e[k] = c * q - e[k];
      if (k + 1 < high) {
        z = s * e[k + 1];
        e[k + 1] *= c;
      }
      rotations.add({k, c, s});
    }
  }

  void diagonalize(PendingRotations& rotations) const {
    int64_t high = n - 1;
    for (int64_t steps = 0; steps < kMostStepsForEigenvalue * n; ++steps) {
      while (high > 0 && !is_coupled(high - 1)) e[--high] = 0;
      if (high == 0) break;
      int64_t low = high - 1;
      while (low > 0 && is_coupled(low - 1)) --low;
      if (low > 0) e[low - 1] = 0;
      threads::check_interrupt();
      step(low, high, rotations);
    }
    rotations.apply();
  }
};

// Reflects the rows and columns after j on both sides. `w` is zero up to j.
void reflect_rest(const Reflections& reflections, int64_t j, double* w) {
  const Loops& loops = *reflections.work.loops;
  const Rows a = reflections.vectors;
  const int64_t n = reflections.length, first = group_of(j + 1), end = padded(n);
  const double* const v = row_of(a, j);
  const double tau = reflections.tau[j];
  for (int64_t i = j + 1; i < n; ++i) w[i] = tau * loops.dot(v, row_of(a, i), first, end);
  loops.add_multiple(w, -(0.5 * tau * loops.dot(v, w, first, end)), v, first, end);
  // Backwards, so that each pass starts with the rows that the last one left in the cache.
  for (int64_t i = n - 1; i > j; --i)
    loops.add_multiples(row_of(a, i), -v[i], w, -w[i], v, first, end);
}

int64_t eigh_scratch(const FactorSpec& spec) {
  constexpr int64_t kDoublesInRotation = sizeof(Rotation) / sizeof(double);
  const int64_t n = spec.rows;
  return ((spec.with_vectors ? 2 * n : n) + 4) * padded_stride(padded(n)) +
         kDoublesInRotation * PendingRotations::capacity(n);
}

void run_eigh(MatrixWork work, const FactorSpec& spec, Strided matrix, double* result) {
  const int64_t n = spec.rows;
  const Rows a = take_padded(work, n, n), lists = take_padded(work, 4, n);
  const Rows vectors = spec.with_vectors ? take_padded(work, n, n) : Rows{};
  const Tridiagonal reduced{row_of(lists, 0), row_of(lists, 1), n};
  const Reflections reflections{work, a, row_of(lists, 2), 1, n};
  double* const w = row_of(lists, 3);
  work.copy(matrix, a, n, n);
  for (int64_t j = 0; j < n; ++j) {
    reduced.d[j] = row_of(a, j)[j];
    if (j + 1 == n) break;
    reduced.e[j] = reflections.make(j);
    w[j] = 0;
    threads::check_interrupt();
    if (reflections.tau[j] != 0) reflect_rest(reflections, j, w);
  }
  if (spec.with_vectors) reflections.multiply_out(n - 1, vectors, n);
  PendingRotations rotations(work, vectors, n);
  reduced.diagonalize(rotations);
  write_row(reduced.d, n, result);
  for (int64_t i = 0; spec.with_vectors && i < n; ++i)
    write_row(row_of(vectors, i), n, result + (i + 1) * n);
}

int64_t jacobi_width(const FactorSpec& spec) {
  return padded(spec.rows) * (spec.with_vectors ? 2 : 1);
}

int64_t jacobi_scratch(const FactorSpec& spec) {
  return (spec.rows + 1) * padded_stride(jacobi_width(spec));
}

struct Jacobi {
  const Loops& loops;
  Rows a;
  double* squares;
  int64_t n;
  int64_t width;

  static constexpr int64_t kBlock = 4;

  // The pairs (p, total - p) for p in [first, last). They share no row, so their slow square roots
  // and divisions overlap.
  bool rotate_pairs(int64_t first, int64_t last, int64_t total) const {
    double tangents[kBlock];
    for (int64_t p = first; p < last; ++p)
      tangents[p - first] = loops.dot(row_of(a, p), row_of(a, total - p), 0, padded(n));
    double cosines[kBlock];
    for (int64_t p = first; p < last; ++p) {
      double &alpha = squares[p], &beta = squares[total - p], &t = tangents[p - first];
      const double gamma = std::exchange(t, 0);
      if (!(alpha > kLeastRotatedSquare && beta > kLeastRotatedSquare &&
            gamma * gamma > jacobi_tolerance(n) * (alpha * beta))) {
        continue;
      }
      const double zeta = (beta - alpha) / (gamma + gamma);
      t = (zeta >= 0 ? 1 : -1) / (std::abs(zeta) + std::sqrt(1 + zeta * zeta));
      cosines[p - first] = 1 / std::sqrt(1 + t * t);
      alpha -= t * gamma;
      beta += t * gamma;
    }
    bool has_rotated = false;
    for (int64_t p = first; p < last; ++p) {
      const double t = tangents[p - first];
      if (t == 0) continue;
      const double c = cosines[p - first];
      loops.rotate(row_of(a, p), row_of(a, total - p), c, -(c * t), width);
      has_rotated = true;
    }
    return has_rotated;
  }

  // Each row meets the others in ascending order, and that alone decides the bits.
  bool sweep() const {
    for (int64_t i = 0; i < n; ++i)
      squares[i] = loops.dot(row_of(a, i), row_of(a, i), 0, padded(n));
    bool has_rotated = false;
    for (int64_t block = 0; block + 1 < n; block += kBlock) {
      threads::check_interrupt();
      for (int64_t total = 2 * block + 1; total < block + kBlock + n - 1; ++total) {
        has_rotated |= rotate_pairs(std::max(block, total - n + 1),
                                    std::min(block + kBlock, (total + 1) / 2), total);
      }
    }
    return has_rotated;
  }
};

void run_jacobi(MatrixWork work, const FactorSpec& spec, Strided matrix, double* result) {
  const int64_t n = spec.rows, width = jacobi_width(spec);
  const Rows a = take_padded(work, n, width);
  const Jacobi jacobi{*work.loops, a, work.take_rows(1, n).data, n, width};
  work.copy(matrix, a, n, n);
  for (int64_t i = 0; spec.with_vectors && i < n; ++i) row_of(a, i)[padded(n) + i] = 1;
  for (int64_t sweeps = 0; sweeps < kMostJacobiSweeps && jacobi.sweep();) ++sweeps;
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t part = 0; part < width; part += padded(n), result += n)
      write_row(row_of(a, i) + part, n, result);
  }
}

}  // namespace

const FactorMethod kQr = {qr_scratch, run_qr};
const FactorMethod kEigh = {eigh_scratch, run_eigh};
const FactorMethod kJacobi = {jacobi_scratch, run_jacobi};

}  // namespace mind::cpu::linalg

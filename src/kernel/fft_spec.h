// Stockham's Fourier transform. Every back end takes its stages and tables from here.
#pragma once

#include <vector>

#include "base/fft_lengths.h"
#include "kernel/specs.h"

namespace mind {

// Transforms [rows, length] of f32 or f64, whose rows are dense.
// Arguments: the real parts, the imaginary ones unless `is_real`, and the [rows, 2, bins] result.
struct FftSpec {
  DType dtype = DType::kF64;
  bool is_real = false;
  int64_t rows = 1;
  int64_t length = 0;
  int64_t real_stride = 0;  // From row to row.
  int64_t imaginary_stride = 0;

  int64_t bins() const { return is_real ? length / 2 + 1 : length; }
  double operations() const {
    return 5.0 * static_cast<double>(rows * bins()) *
           static_cast<double>(std::bit_width(static_cast<uint64_t>(length - 1)));
  }
  void sizes(auto& visit) { visit(rows, real_stride, imaginary_stride); }
  std::string summary() const { return cat(is_real ? "rfft " : "fft ", Dims{rows, length}); }
  void tally(auto& work) const {
    work.compute(operations(), dtype);
    work.read(static_cast<double>(rows * length), dtype);
    if (!is_real) work.read(static_cast<double>(rows * length), dtype);
    work.write(static_cast<double>(2 * rows * bins()), dtype);
  }
};

// A stage turns [radix, groups, run] into [groups, radix, run]. The first has a run of 1, and the
// last has one group.
struct FftStage {
  int radix;
  int64_t groups;
  int64_t run;

  // [radix - 1, 2, groups]: what each output but the first is multiplied by.
  std::vector<double> twiddles() const;
  // [radix, 2]: the roots of unity of the butterfly itself.
  std::vector<double> roots() const;
};
std::vector<FftStage> fft_stages(int64_t length);

// [2, length / 2 + 1]: the factors with which `join_real_halves` finds a real signal's bins.
std::vector<double> real_fft_turns(int64_t length);

}  // namespace mind

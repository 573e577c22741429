#include "kernel/fft_spec.h"

#include <numbers>

#include "kernel/butterflies.h"
#include "math/scalar_lanes.h"
#include "math/trigonometry.h"

namespace mind {
namespace {

// exp(-2 pi i k / n), from an angle of at most an eighth of a turn.
Complex<double> root_of_unity(int64_t k, int64_t n) {
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double angle =
      std::numbers::pi / 2 * (static_cast<double>(4 * k - quarters * n) / static_cast<double>(n));
  const math::ScalarLanes<double> lanes;
  Complex<double> root{math::cos(lanes, angle), -math::sin(lanes, angle)};
  for (int64_t turn = 0; turn < quarters; ++turn) root = {root.im, -root.re};
  return root;
}

int next_radix(int64_t n) {
  // Of 16, two fours take fewer operations than an eight and a two.
  if (n % 8 == 0 && n % 32 != 16) return 8;
  if (n % 4 == 0) return 4;
  int radix = 2;
  while (n % radix != 0) ++radix;
  return radix;
}

}  // namespace

std::vector<double> FftStage::twiddles() const {
  std::vector<double> table(2 * groups * (radix - 1));
  for (int64_t k = 1; k < radix; ++k) {
    for (int64_t group = 0; group < groups; ++group) {
      const auto [re, im] = root_of_unity(k * group, radix * groups);
      table[(2 * k - 2) * groups + group] = re;
      table[(2 * k - 1) * groups + group] = im;
    }
  }
  return table;
}

std::vector<double> FftStage::roots() const {
  std::vector<double> table;
  for (int64_t k = 0; k < radix; ++k) {
    const auto [re, im] = root_of_unity(k, radix);
    table.insert(table.end(), {re, im});
  }
  return table;
}

std::vector<FftStage> fft_stages(int64_t length) {
  std::vector<FftStage> stages;
  for (int64_t run = 1; run < length; run *= stages.back().radix) {
    const int radix = next_radix(length / run);
    stages.push_back({radix, length / run / radix, run});
  }
  return stages;
}

std::vector<double> real_fft_turns(int64_t length) {
  const int64_t bins = length / 2 + 1;
  std::vector<double> table(2 * bins);
  for (int64_t k = 0; k < bins; ++k) {
    const auto [re, im] = root_of_unity(k, length);
    table[k] = im / 2;
    table[bins + k] = -re / 2;
  }
  return table;
}

}  // namespace mind

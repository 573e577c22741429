// The reductions of docs/reference/numerics.md as plain scalar loops.
#pragma once

#include <cmath>
#include <vector>

#include "base/scalar_op.h"

namespace mind::reference {

// One step of a sum, product, min or max. Integers wrap.
template <class T>
T combine(ReduceKind kind, T a, T b) {
  if (kind == ReduceKind::kSum || kind == ReduceKind::kProd) {
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const auto x = static_cast<Wide>(a);
    const auto y = static_cast<Wide>(b);
    const Wide result = kind == ReduceKind::kSum ? x + y : x * y;
    return static_cast<T>(result);
  }
  if (std::isnan(a)) return a;
  if (std::isnan(b)) return b;
  const bool a_is_lower = a < b || (a == b && std::signbit(static_cast<double>(a)));
  return a_is_lower == (kind == ReduceKind::kMin) ? a : b;
}

// A sum, product, min or max of `extent` elements that lie `stride` apart.
template <class T>
T reduce(ReduceKind kind, const T* values, int64_t extent, int64_t stride = 1) {
  constexpr int64_t kChunk = 1024;
  constexpr int64_t kLanes = 64;
  std::vector<T> totals;
  for (int64_t start = 0; start < extent; start += kChunk) {
    const int64_t count = std::min(kChunk, extent - start);
    T lanes[kLanes] = {};
    for (int64_t i = 0; i < count; ++i) {
      const T value = values[(start + i) * stride];
      lanes[i % kLanes] = i < kLanes ? value : combine(kind, lanes[i % kLanes], value);
    }
    for (int64_t half = kLanes / 2; half >= 1; half /= 2) {
      for (int64_t j = 0; j < half && j + half < count; ++j) {
        lanes[j] = combine(kind, lanes[j], lanes[j + half]);
      }
    }
    totals.push_back(lanes[0]);
  }
  while (totals.size() > 1) {
    std::vector<T> next;
    for (size_t i = 0; i + 1 < totals.size(); i += 2) {
      next.push_back(combine<T>(kind, totals[i], totals[i + 1]));
    }
    if (totals.size() % 2 != 0) next.push_back(totals.back());
    totals = next;
  }
  return totals[0];
}

// Argmin or argmax: the first NaN, or else the first of the best values.
template <class T>
int64_t arg_reduce(ReduceKind kind, const T* values, int64_t extent, int64_t stride = 1) {
  int64_t best = 0;
  for (int64_t i = 0; i < extent; ++i) {
    const T value = values[i * stride];
    if (std::isnan(value)) return i;
    const T leader = values[best * stride];
    if (kind == ReduceKind::kArgMax ? value > leader : value < leader) best = i;
  }
  return best;
}

}  // namespace mind::reference

#include "cpu/simd/forest_loops.h"

#include "cpu/simd/target.h"

namespace mind::cpu {
namespace {

using Keys = hn::CappedTag<int32_t, kRowsInSweep>;

void sweep(const Split<int32_t>* splits, int32_t root, int32_t count, const int32_t* keys,
           int64_t stride, int32_t (*reached)[kRowsInSweep]) {
  const Keys d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int32_t i = count - 1; i >= 0; --i) {
    const Split<int32_t> split = splits[root + i];
    const int32_t* const own = keys + split.feature * stride;
    const auto choose = [&](const auto& low, const auto& high) {
#pragma GCC unroll 8
      for (int64_t row = 0; row < kRowsInSweep; row += lanes) {
        const auto is_high = hn::Gt(hn::LoadU(d, own + row), hn::Set(d, split.threshold));
        hn::StoreU(hn::IfThenElse(is_high, high(row), low(row)), d, reached[i] + row);
      }
    };
    const auto with_child = [&](int32_t child, const auto& use) {
      if (child < 0) return use([&](int64_t /*row*/) { return hn::Set(d, child); });
      use([&](int64_t row) { return hn::LoadU(d, reached[child - root] + row); });
    };
    with_child(split.children[0], [&](const auto& low) {
      with_child(split.children[1], [&](const auto& high) { choose(low, high); });
    });
  }
}

}  // namespace

template <>
ForestLoops forest_loops<kThisIsa>() {
  return {sweep, static_cast<int>(hn::Lanes(Keys()))};
}

}  // namespace mind::cpu

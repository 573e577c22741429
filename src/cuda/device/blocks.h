// Products of floats with quantised blocks, by the rule of docs/reference/numerics.md.
#pragma once

#include "cuda/device/access.h"

namespace mind {

// Rows of `terms` elements, each cut into `count` blocks. The last of those may be short.
template <class I>
struct Blocks {
  I terms;
  I size;
  I count;
};

// A thread rounds one block of one row to 8 bits.
template <class I>
__forceinline__ void round_blocks(I total, Blocks<I> blocks, const f32* x, i8* levels,
                                  f32* scales) {
  const I position = thread_number<I>();
  if (position >= total) return;
  I row = position;
  const I start = take_axis(row, blocks.count) * blocks.size;
  const I first = row * blocks.terms + start;
  const I end = first + lesser(blocks.size, blocks.terms - start);
  f32 largest = 0;
  for (I at = first; at < end; ++at) largest = op_maximum(largest, op_abs(x[at]));
  const f32 factor = 127 / largest;
  for (I at = first; at < end; ++at) levels[at] = cast<i8>(op_round(x[at] * factor));
  scales[position] = largest / 127;
}

// One output. `weight(k)` is a term as it is stored, and `zero(block)` its zero point.
template <class I, class Scale, class Weight, class Zero>
__forceinline__ f32 block_product(Blocks<I> blocks, const i8* levels, const f32* row_scales,
                                  const Scale* scales, const Weight& weight, const Zero& zero) {
  f32 total = 0;
  for (I block = 0, k = 0; block < blocks.count; ++block) {
    const i32 centre = zero(block);
    i32 sum = 0;
#pragma unroll 8
    for (const I end = lesser(k + blocks.size, blocks.terms); k < end; ++k)
      sum += levels[k] * (weight(k) - centre);
    total += f32(sum) * (row_scales[block] * cast<f32>(scales[block]));
  }
  return total;
}

}  // namespace mind

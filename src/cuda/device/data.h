// The kernels that transpose, index, scan and sort. kernel/specs.h defines each. `count` threads
// have work.
#pragma once

#include "cuda/device/access.h"

namespace mind {

// A block takes 32 by 32 positions of [outer, height, between, width]. It reads them with its
// threads down the height, and writes them with its threads across the width.
template <class T, class I, class Read, class Write>
__forceinline__ void turn_square(I height, I between, I width, const Read& read,
                                 const Write& write) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  struct alignas(sizeof(T) < 4 ? 4 : sizeof(T)) Slot {
    T value;
  };
  I outer = blockIdx.x;
  const I left = take_axis(outer, quotient_up(width, I(kWarpThreads))) * kWarpThreads;
  const I top = take_axis(outer, quotient_up(height, I(kWarpThreads))) * kWarpThreads;
  const I middle = take_axis(outer, between);
  const auto visit = [&](int row, int column, const auto& action) {
    if (top + row >= height || left + column >= width) return;
    action(((outer * height + top + row) * between + middle) * width + left + column,
           shared<Slot>()[row * (kWarpThreads + 1) + column].value);
  };
  const int lane = threadIdx.x % kWarpThreads;
  const int warp = threadIdx.x / kWarpThreads;
#pragma unroll
  for (int i = 0; i < kWarpThreads; i += kWarps)
    visit(lane, warp + i, [&](I at, T& slot) { slot = read(at); });
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kWarpThreads; i += kWarps) visit(warp + i, lane, write);
}

// [batch, length] indices into the middle of a [batch, outer, extent, inner] table.
template <class Index, class I>
struct Indices {
  const Index* values;
  I total;
  I length;
  I outer;
  I extent;
  I inner;
  Fault* fault;
  i64 step;

  __forceinline__ bool is_valid(i64 index) const { return index >= -extent && index < extent; }

  // `slab` counts over batch and outer.
  __forceinline__ I row(I slab, I place) const {
    const i64 index = values[quotient(slab, outer) * length + place];
    if (is_valid(index)) return I(index < 0 ? index + extent : index);
    report();
    return index < 0 ? 0 : extent - 1;
  }

  // Whichever thread comes first looks for the first bad index, so the message is always the same.
  __forceinline__ void report() const {
    if (atomicCAS(&fault->step_after, u64{0}, u64(step + 1)) != 0) return;
    I first = 0;
    while (first + 1 < total && is_valid(values[first])) ++first;
    fault->index = values[first];
    fault->extent = extent;
  }
};

template <class T, class Index, class I>
__forceinline__ void gather(I count, const T* table, Indices<Index, I> indices, T* result) {
  const I position = thread_number<I>();
  if (position >= count) return;
  I slab = position;
  const I column = take_axis(slab, indices.inner);
  const I place = take_axis(slab, indices.length);
  result[position] =
      table[(slab * indices.extent + indices.row(slab, place)) * indices.inner + column];
}

// Each element of the table has one thread, which makes its updates in order. The rows of a column
// are dealt out to `owners` threads, a power of two, that each read all the indices.
template <bool kAdds, class T, class Index, class I>
__forceinline__ void scatter(I count, I owners, Indices<Index, I> indices, const T* updates,
                             T* table) {
  I slab = thread_number<I>();
  if (slab >= count) return;
  const I column = take_axis(slab, indices.inner);
  const I owner = take_axis(slab, owners);
  for (I place = 0; place < indices.length; ++place) {
    const I row = indices.row(slab, place);
    if ((row & (owners - 1)) != owner) continue;
    T& element = table[(slab * indices.extent + row) * indices.inner + column];
    const T update = updates[(slab * indices.length + place) * indices.inner + column];
    if constexpr (kAdds) {
      element = op_add(element, update);
    } else {
      element = update;
    }
  }
}

template <class Index, class I>
__forceinline__ void resolve_indices(Indices<Index, I> indices, i64* rows) {
  I batch = thread_number<I>();
  if (batch >= indices.total) return;
  const I place = take_axis(batch, indices.length);
  rows[thread_number<I>()] = indices.row(batch * indices.outer, place);
}

// `order` sorts `rows` stably, so the updates of a row are one run of it. The thread at the start
// of each run makes them in order, for one column.
template <bool kAdds, class T, class Index, class I>
__forceinline__ void scatter_sorted(I count, Indices<Index, I> indices, const i64* rows,
                                    const i64* order, const T* updates, T* table) {
  I slab = thread_number<I>();
  if (slab >= count) return;
  const I column = take_axis(slab, indices.inner);
  const I first = take_axis(slab, indices.length);
  const I start = quotient(slab, indices.outer) * indices.length;
  const auto row_at = [&](I rank) { return I(rows[start + order[start + rank]]); };
  const auto update_at = [&](I rank) {
    return updates[(slab * indices.length + I(order[start + rank])) * indices.inner + column];
  };
  const I row = row_at(first);
  if (first > 0 && row_at(first - 1) == row) return;
  I end = first + 1;
  I past = indices.length;
  for (I reach = 1; end < past; reach = lesser(2 * reach, indices.length)) {
    const I middle = end + lesser(reach - 1, (past - end) / 2);
    if (row_at(middle) == row) {
      end = middle + 1;
    } else {
      past = middle;
    }
  }
  T& element = table[(slab * indices.extent + row) * indices.inner + column];
  if constexpr (kAdds) {
    T total = element;
#pragma unroll 8
    for (I rank = first; rank < end; ++rank) total = op_add(total, update_at(rank));
    element = total;
  } else {
    element = update_at(end - 1);
  }
}

// `kSharers` threads take a line: one, or a warp that reads it side by side and then all add the
// same terms. The next elements are on their way while these are added.
template <bool kIsReversed, int kSharers, class T, class I>
__forceinline__ void cumsum(I count, I extent, I inner, const T* source, T* result) {
  constexpr int kAhead = kSharers == 1 ? 16 : 4;
  I outer = thread_number<I>();
  if (outer >= count) return;
  const I sharer = take_axis(outer, I(kSharers));
  const I column = take_axis(outer, inner);
  const auto position = [&](I i) {
    return (outer * extent + (kIsReversed ? extent - 1 - i : i)) * inner + column;
  };
  const auto fetch = [&](I i) { return i < extent ? source[position(i)] : T(0); };
  T ahead[kAhead];
#pragma unroll
  for (int i = 0; i < kAhead; ++i) ahead[i] = fetch(i * kSharers + sharer);
  T total = T(-0.0);
  for (I first = 0; first < extent; first += kAhead * kSharers) {
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      const I place = first + i * kSharers + sharer;
      const T term = ahead[i];
      ahead[i] = fetch(place + kAhead * kSharers);
      T own = total;
#pragma unroll
      for (int other = 0; other < kSharers; ++other) {
        total = op_add(total, kSharers == 1 ? term : __shfl_sync(kWholeWarp, term, other));
        if (other == sharer) own = total;
      }
      if (place < extent) result[position(place)] = own;
    }
  }
}

template <class T, class I>
__forceinline__ void overlap_add(I count, I extent, I inner, I positions, I taps, I stride,
                                 I dilation, const T* windows, T* result) {
  const I position = thread_number<I>();
  if (position >= count) return;
  I outer = position;
  const I column = take_axis(outer, inner);
  I start = take_axis(outer, extent);
  T total = 0;
  for (I tap = 0; tap < taps && start >= 0; ++tap, start -= dilation) {
    I window = start;
    if (take_axis(window, stride) != 0 || window >= positions) continue;
    total = op_add(total, windows[((outer * positions + window) * taps + tap) * inner + column]);
  }
  result[position] = total;
}

// One element's view of the line that it is sorted in. No two elements tie, so an element's place
// is the number that come before it.
template <bool kDescends, class T, class I>
struct SortedLine {
  const T* keys;
  I inner;
  I place;
  I first;  // The flat position of the line's first element.

  __forceinline__ SortedLine(const T* source, I extent, I step) : keys(source), inner(step) {
    I outer = thread_number<I>();
    const I column = take_axis(outer, inner);
    place = take_axis(outer, extent);
    first = outer * extent * inner + column;
  }
  __forceinline__ I at(I index) const { return first + index * inner; }

  static __forceinline__ bool is_below(T a, T b) { return a < b || (a == a && b != b); }
  __forceinline__ bool precedes(I one, I other) const {
    const T a = keys[at(kDescends ? other : one)];
    const T b = keys[at(kDescends ? one : other)];
    return is_below(a, b) || (one < other && !is_below(b, a));
  }
};

template <bool kDescends, class T, class I>
__forceinline__ void sort_runs(I count, I extent, I inner, const T* source, i64* order) {
  if (thread_number<I>() >= count) return;
  const SortedLine<kDescends, T, I> line(source, extent, inner);
  const I start = line.place - modulo(line.place, I(kSortedRun));
  const I end = lesser(start + kSortedRun, extent);
  I rank = start;
  for (I other = start; other < end; ++other) rank += line.precedes(other, line.place);
  order[line.at(rank)] = line.place;
}

// Merges neighbouring runs of `length`: each element searches the other run.
template <bool kDescends, class T, class I>
__forceinline__ void merge_runs(I count, I extent, I inner, const T* source, i64* order, I length,
                                const i64* runs) {
  if (thread_number<I>() >= count) return;
  const SortedLine<kDescends, T, I> line(source, extent, inner);
  const I element = I(runs[line.at(line.place)]);
  const I run = quotient(line.place, length);
  const I other_start = lesser((run ^ 1) * length, extent);
  I low = other_start;
  for (I high = lesser(other_start + length, extent); low < high;) {
    const I middle = low + (high - low) / 2;
    if (line.precedes(I(runs[line.at(middle)]), element)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  order[line.at(line.place - (run & 1) * length + low - other_start)] = element;
}

}  // namespace mind

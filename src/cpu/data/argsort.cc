#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "cpu/work_split.h"
#include "threads/interrupt.h"

namespace mind::cpu {
namespace {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// An unsigned integer that orders as the value does.
template <class T, class Key = KeyOf<T>>
Key key_of(T value) {
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return std::numeric_limits<Key>::max();
    const Key bits = std::bit_cast<Key>(value);
    return (bits & kSign) != 0 ? Key{0} - bits : bits | kSign;  // Both zeros give kSign.
  } else {
    return static_cast<Key>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

// Positions are as wide as keys, so a very long row of a narrow dtype takes wide keys.
template <class Key>
struct Entry {
  Key key;
  Key position;
};

// Up to here, counting each key's rank takes less time than the passes of a radix sort.
template <class Key>
constexpr int64_t kLongestRanked = sizeof(Key) == 4 ? 96 : 64;

// Free of branches, and in groups that the compiler turns into vectors.
template <class Key>
void sort_by_rank(Key* keys, int64_t count, int64_t* result, int64_t step) {
  constexpr int64_t kGroup = 8;
  std::fill_n(keys + count, round_up(count, kGroup) - count, Key{0});
  Key ranks[kLongestRanked<Key>];
  for (int64_t first = 0; first < count; first += kGroup) {
    Key below[kGroup] = {};
    for (int64_t other = 0; other < count; ++other) {
      for (int64_t i = 0; i < kGroup; ++i) below[i] += keys[other] < keys[first + i];
    }
    std::copy_n(below, kGroup, ranks + first);
  }
  uint8_t ties[kLongestRanked<Key>] = {};
  for (int64_t i = 0; i < count; ++i)
    result[static_cast<int64_t>(ranks[i] + ties[ranks[i]]++) * step] = i;
}

// A byte at a time from the lowest, skipping those in which all the keys agree. Gives whichever
// of the two arrays ends up sorted.
template <class Key>
const Entry<Key>* radix_sort(Entry<Key>* entries, Entry<Key>* spare, int64_t count) {
  constexpr int kDigits = sizeof(Key);
  Key starts[kDigits][256] = {};
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 8
    for (int digit = 0; digit < kDigits; ++digit)
      ++starts[digit][entries[i].key >> 8 * digit & 255];
  }
  for (int digit = 0; digit < kDigits; ++digit) {
    Key* start = starts[digit];
    const int shift = 8 * digit;
    if (start[entries[0].key >> shift & 255] == static_cast<Key>(count)) continue;
    Key total = 0;
    for (int bucket = 0; bucket < 256; ++bucket) total += std::exchange(start[bucket], total);
    for (int64_t i = 0; i < count; ++i) spare[start[entries[i].key >> shift & 255]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

template <class T, class Key>
void sort_line(const ArgSortSpec& spec, const std::byte* source, int64_t* result,
               std::byte* scratch) {
  const int64_t count = spec.split.extent;
  const int64_t step = spec.split.inner;
  const Key flip = spec.descending ? ~Key{0} : 0;
  const auto key_at = [&](int64_t i) {
    return static_cast<Key>(key_of(reinterpret_cast<const T*>(source)[i * step]) ^ flip);
  };
  if (count <= kLongestRanked<Key>) {
    Key keys[kLongestRanked<Key>];
    for (int64_t i = 0; i < count; ++i) keys[i] = key_at(i);
    return sort_by_rank(keys, count, result, step);
  }
  auto* entries = reinterpret_cast<Entry<Key>*>(scratch);
  for (int64_t i = 0; i < count; ++i) entries[i] = {key_at(i), static_cast<Key>(i)};
  const Entry<Key>* sorted = radix_sort(entries, entries + count, count);
  for (int64_t i = 0; i < count; ++i) result[i * step] = static_cast<int64_t>(sorted[i].position);
}

class ArgSortKernel final : public Kernel {
 public:
  ArgSortKernel(const ArgSortSpec& spec, const Target& target) : spec_(spec) {
    const auto [outer, extent, inner] = spec.split;
    const bool is_wide = size_of(spec.dtype) == 8 || extent > std::numeric_limits<uint32_t>::max();
    visit_dtype(spec.dtype, [&]<class T>(T) {
      if constexpr (compute_dtype(dtype_of<T>()) == dtype_of<T>()) {
        sort_line_ = is_wide ? sort_line<T, uint64_t> : sort_line<T, KeyOf<T>>;
      }
    });
    MIND_CHECK(sort_line_ != nullptr);
    const int64_t entry_bytes = is_wide ? sizeof(Entry<uint64_t>) : sizeof(Entry<uint32_t>);
    worker_bytes_ = round_up(2 * extent * entry_bytes, kAlignment);
    constexpr double kNanosecondsPerElement = 5;
    threads_ = threads_for(kNanosecondsPerElement * outer * extent * inner, outer * inner, target);
  }

  void run(const KernelCall& call) const override {
    const int64_t inner = spec_.split.inner;
    for_ranges(
        threads_, spec_.split.outer * inner, 1, [&](int64_t first, int64_t last, int worker) {
          for (int64_t line = first; line < last; ++line) {
            if (line > first) threads::check_interrupt();
            const int64_t start = line / inner * spec_.split.extent * inner + line % inner;
            sort_line_(spec_, call.arguments[0] + start * size_of(spec_.dtype),
                       call.argument<int64_t>(1) + start, call.scratch + worker * worker_bytes_);
          }
        });
  }

  int64_t scratch_bytes() const override { return threads_ * worker_bytes_; }
  int thread_count() const override { return threads_; }

 private:
  ArgSortSpec spec_;
  void (*sort_line_)(const ArgSortSpec&, const std::byte*, int64_t*, std::byte*) = nullptr;
  int64_t worker_bytes_;
  int threads_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const ArgSortSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  return std::make_unique<ArgSortKernel>(spec, target);
}

}  // namespace mind::cpu

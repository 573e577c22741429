// Runs a kernel on every target, with guard bytes around all of its memory.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "base/scalar.h"
#include "base/text.h"
#include "cpu/kernel.h"

namespace mind::cpu::test {

inline constexpr DType kComputeDTypes[] = {DType::kF32, DType::kF64, DType::kI32, DType::kI64,
                                           DType::kU32, DType::kU64, DType::kBool};

bool runs_full_tests();

// Elements of one dtype, from `first` on. A view with negative strides starts inside its memory.
struct Array {
  DType dtype;
  std::vector<std::byte> bytes;
  int64_t first = 0;

  // Filled with a pattern that no test expects as a result.
  Array(DType element_dtype, int64_t count);

  int64_t count() const { return static_cast<int64_t>(bytes.size()) / size_of(dtype); }
  Scalar get(int64_t i) const { return Scalar::load(dtype, &bytes[(first + i) * size_of(dtype)]); }
  void set(int64_t i, Scalar value) {
    std::memcpy(&bytes[(first + i) * size_of(dtype)], &value.bits, size_of(dtype));
  }
  template <class T>
  T* data() {
    return reinterpret_cast<T*>(bytes.data()) + first;
  }
};

// Where flat position `position` of a view lies.
int64_t offset_of(const Layout& layout, int64_t position);

class Random {
 public:
  enum class Values : uint8_t {
    kRough,    // Floats of many magnitudes, so that the order of a sum shows. Any integer.
    kNearOne,  // Products neither overflow nor vanish.
    kTies,     // A few small values, with both zeros.
    kSpecial,  // Rough, with a rare NaN, infinity, zero or subnormal.
  };

  explicit Random(uint64_t seed) : engine_(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool one_in(int64_t odds) { return between(1, odds) == 1; }
  // Short lengths are as likely as long ones.
  int64_t length(int64_t longest);
  template <class Items>
  auto pick(const Items& items) {
    return std::begin(items)[between(0, static_cast<int64_t>(std::size(items)) - 1)];
  }

  Dims shape(int64_t most_elements);
  // Permuted, sliced, reversed and, if allowed, broadcast.
  Layout layout(const Dims& shape, bool may_broadcast);
  Array array(DType dtype, int64_t count, Values values = Values::kRough);
  // Just large enough for the view.
  Array array(DType dtype, const Layout& layout, Values values = Values::kRough);

 private:
  Scalar scalar(DType dtype, Values values, int64_t special_odds);

  std::mt19937_64 engine_;
};

// The memory of a call, and what it must hold afterwards.
struct Case {
  std::vector<Array> before;
  std::vector<Array> after;
  std::vector<size_t> arguments;  // Which array each one is.

  void add_input(const Array& array) { add(array, array); }
  void add_result(const Array& array) { add(Array(array.dtype, array.count()), array); }
  void add(const Array& initial, const Array& expected) {
    arguments.push_back(before.size());
    before.push_back(initial);
    after.push_back(expected);
  }
};

// Every instruction set on one thread in tiers 0 and 1, and 2 and 7 threads on some.
std::vector<Target> targets();

// Bit for bit, but one NaN equals another.
testing::AssertionResult gives(const Kernel& kernel, const Case& test);

template <class Spec>
testing::AssertionResult gives_everywhere(const Spec& spec, const Case& test) {
  for (const Target& target : targets()) {
    auto result = gives(*prepare(spec, target), test);
    if (!result)
      return result << " on " << name_of(target.isa) << " x" << target.threads << " in tier "
                    << target.tier;
  }
  return testing::AssertionSuccess();
}

}  // namespace mind::cpu::test

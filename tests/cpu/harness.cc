#include "cpu/harness.h"

#include <algorithm>
#include <cmath>

#include "base/memory.h"

namespace mind::cpu::test {
namespace {

constexpr std::byte kGuard{0xa5};
constexpr int64_t kGuardBytes = 128;

class GuardedBytes {
 public:
  GuardedBytes(int64_t size, int64_t misalignment)
      : start_(kGuardBytes + misalignment),
        end_(start_ + size),
        memory_(allocate_aligned(end_ + kGuardBytes)) {
    std::fill_n(memory_.get(), end_ + kGuardBytes, kGuard);
  }

  std::byte* data() const { return memory_.get() + start_; }
  bool is_intact() const {
    const std::byte* memory = memory_.get();
    return std::count(memory, memory + start_, kGuard) == start_ &&
           std::count(memory + end_, memory + end_ + kGuardBytes, kGuard) == kGuardBytes;
  }

 private:
  int64_t start_;
  int64_t end_;
  AlignedBytes memory_;
};

testing::AssertionResult holds(const std::byte* memory, const Array& expected) {
  if (std::memcmp(memory, expected.bytes.data(), expected.bytes.size()) == 0) {
    return testing::AssertionSuccess();
  }
  for (int64_t i = 0; i < expected.count(); ++i) {
    const Scalar actual = Scalar::load(expected.dtype, memory + i * size_of(expected.dtype));
    const Scalar wanted = expected.get(i - expected.first);
    if (actual == wanted) continue;
    if (std::isnan(actual.as<double>()) && std::isnan(wanted.as<double>())) continue;
    return testing::AssertionFailure() << cat("element ", i, " is ", actual, ", not ", wanted);
  }
  return testing::AssertionSuccess();
}

}  // namespace

bool runs_full_tests() {
  const char* setting = std::getenv("MIND_FULL_TESTS");
  return setting != nullptr && std::string_view(setting) == "1";
}

Array::Array(DType element_dtype, int64_t count)
    : dtype(element_dtype), bytes(count * size_of(dtype), std::byte{0x5b}) {}

int64_t offset_of(const Layout& layout, int64_t position) {
  int64_t offset = 0;
  for (int axis = layout.shape.size() - 1; axis >= 0; --axis) {
    offset += position % layout.shape[axis] * layout.strides[axis];
    position /= layout.shape[axis];
  }
  return offset;
}

int64_t Random::length(int64_t longest) {
  const double exponent = static_cast<double>(between(0, 1000)) / 1000;
  return std::clamp<int64_t>(std::llround(std::pow(longest, exponent)), 1, longest);
}

Dims Random::shape(int64_t most_elements) {
  Dims result;
  for (int64_t rank = between(1, 4); rank > 0; --rank) {
    const int64_t room = most_elements / result.product();
    result.push_back(rank == 1 ? between(1, room) : length(std::min<int64_t>(room, 600)));
  }
  std::shuffle(result.begin(), result.end(), engine_);
  return result;
}

Layout Random::layout(const Dims& shape, bool may_broadcast) {
  Dims order = Dims::iota(shape.size());
  if (one_in(2)) std::shuffle(order.begin(), order.end(), engine_);
  Layout result = {shape, Dims::filled(shape.size(), 0)};
  int64_t stride = one_in(6) ? between(2, 3) : 1;
  for (int i = shape.size() - 1; i >= 0; --i) {
    if (may_broadcast && one_in(4)) continue;
    result.strides[order[i]] = one_in(6) ? -stride : stride;
    stride = stride * shape[order[i]] + (one_in(5) ? between(1, 3) : 0);
  }
  return result;
}

Scalar Random::scalar(DType dtype, Values values, int64_t special_odds) {
  if (dtype == DType::kBool) {
    const bool is_rare = one_in(values == Values::kTies ? 2 : special_odds);
    return Scalar::of(dtype, is_rare == (values == Values::kRough));
  }
  if (values == Values::kTies) {
    constexpr double kFew[] = {-0.0, 0.0, -1, 1};
    return Scalar::of(dtype, kFew[between(0, special_odds % 3 + 1)]);
  }
  if (!is_float(dtype)) return Scalar::of(dtype, engine_() | (values == Values::kNearOne ? 1 : 0));
  const double unit = static_cast<double>(static_cast<int64_t>(engine_())) * 0x1p-63;
  if (values == Values::kNearOne) return Scalar::of(dtype, 1 + unit / 64);
  if (values == Values::kSpecial && one_in(special_odds)) {
    constexpr double kSpecials[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0, 1e-40};
    return Scalar::of(dtype, pick(kSpecials));
  }
  return Scalar::of(dtype, unit * static_cast<double>(1 << between(0, 8)));
}

Array Random::array(DType dtype, int64_t count, Values values) {
  Array result(dtype, count);
  const int64_t special_odds = length(count) + 1;
  for (int64_t i = 0; i < count; ++i) result.set(i, scalar(dtype, values, special_odds));
  return result;
}

Array Random::array(DType dtype, const Layout& layout, Values values) {
  int64_t lowest = 0;
  int64_t highest = 0;
  for (int axis = 0; axis < layout.shape.size(); ++axis) {
    const int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis];
    (reach < 0 ? lowest : highest) += reach;
  }
  Array result = array(dtype, highest - lowest + 1, values);
  result.first = -lowest;
  return result;
}

std::vector<Target> targets() {
  const std::vector<Isa> isas = supported_isas();
  std::vector<Target> result = {{isas.back(), 2, 1}, {isas[isas.size() / 2], 7, 0}};
  for (const Isa isa : isas) {
    result.push_back({isa, 1, 0});
    if (isa != Isa::kScalar) result.push_back({isa, 1, 1});
  }
  return result;
}

testing::AssertionResult gives(const Kernel& kernel, const Case& test) {
  std::vector<GuardedBytes> memory;
  memory.reserve(test.before.size());
  for (const Array& array : test.before) {
    memory.emplace_back(array.bytes.size(), size_of(array.dtype) * (memory.size() % 3));
    std::copy(array.bytes.begin(), array.bytes.end(), memory.back().data());
  }
  std::vector<std::byte*> arguments;
  for (const size_t index : test.arguments) {
    const Array& array = test.before[index];
    arguments.push_back(memory[index].data() + array.first * size_of(array.dtype));
  }
  const GuardedBytes scratch(kernel.scratch_bytes(), 0);
  kernel.run({arguments.data(), scratch.data()});
  if (!scratch.is_intact()) return testing::AssertionFailure() << "it wrote outside its scratch";
  for (size_t i = 0; i < memory.size(); ++i) {
    if (!memory[i].is_intact()) return testing::AssertionFailure() << "it overran array " << i;
    auto result = holds(memory[i].data(), test.after[i]);
    if (!result) return result << " in array " << i << " (" << kernel.strategy() << ")";
  }
  return testing::AssertionSuccess();
}

}  // namespace mind::cpu::test

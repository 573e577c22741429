#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "base/dim.h"
#include "base/dtype.h"

namespace mind {

inline constexpr int kMaxRank = 12;
// Far past any memory, and small enough that byte counts and offsets cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 56;

[[noreturn]] void fail_rank_limit();

// One item an axis, held inline.
template <class Item>
class AxisList {
 public:
  AxisList() = default;
  AxisList(std::initializer_list<Item> values) {
    for (const Item value : values) push_back(value);
  }
  explicit AxisList(std::span<const Item> values) { append(values); }
  // From a `Shape` to `Dims`, this pins each extent.
  template <class Other>
  AxisList(const AxisList<Other>& other) : size_(other.size()) {
    for (int axis = 0; axis < size_; ++axis) values_[axis] = other[axis];
  }
  static AxisList filled(int size, Item value);
  static AxisList iota(int size);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Item* data() { return values_; }
  const Item* data() const { return values_; }
  Item* begin() { return values_; }
  Item* end() { return values_ + size_; }
  const Item* begin() const { return values_; }
  const Item* end() const { return values_ + size_; }
  Item& operator[](int64_t axis) { return values_[axis]; }
  Item operator[](int64_t axis) const { return values_[axis]; }
  Item& back() { return values_[size_ - 1]; }
  Item back() const { return values_[size_ - 1]; }

  void push_back(Item value) {
    if (size_ == kMaxRank) fail_rank_limit();
    values_[size_++] = value;
  }
  void pop_back() { --size_; }
  AxisList& append(std::span<const Item> values) {
    for (const Item value : values) push_back(value);
    return *this;
  }
  template <class Other>
  AxisList& append(const AxisList<Other>& values) {
    for (const Other value : values) push_back(value);
    return *this;
  }

  // Changed copies.
  AxisList range(int first, int last) const {
    return AxisList(std::span(values_ + first, values_ + last));
  }
  AxisList from(int first) const { return range(first, size_); }
  AxisList with(int axis, Item value) const;
  AxisList inserted(int axis, Item value) const;
  AxisList erased(int axis) const;
  AxisList permuted(const AxisList<int64_t>& order) const;
  // Of a permutation.
  AxisList inverse() const requires std::integral<Item>;

  // Unchecked: see `element_count` for a shape that the user gave.
  Item product(int first, int last) const {
    uint64_t result = 1;
    bool has_symbols = false;
    for (int axis = first; axis < last; ++axis) {
      result *= word_of(values_[axis]);
      if constexpr (!std::integral<Item>) has_symbols |= !values_[axis].is_fixed();
    }
    return has_symbols ? symbolic_product(first, last) : Item(static_cast<int64_t>(result));
  }
  Item product() const { return product(0, size_); }

  bool is_fixed() const requires(!std::integral<Item>) {
    bool fixed = true;
    for (const Item value : *this) fixed &= value.is_fixed();
    return fixed;
  }

  // With symbols this records guards, as comparing their extents does.
  template <class Other>
  bool operator==(const AxisList<Other>& other) const {
    if (size_ != other.size()) return false;
    for (int axis = 0; axis < size_; ++axis) {
      if (word_of(values_[axis]) != word_of(other[axis]) && values_[axis] != other[axis])
        return false;
    }
    return true;
  }

 private:
  static int64_t word_of(int64_t number) { return number; }
  static int64_t word_of(Dim dim) { return dim.word(); }
  Item symbolic_product(int first, int last) const;

  Item values_[kMaxRank] = {};
  int size_ = 0;
};

// Plain integers: a permutation, a list of axes, or the extents or strides that a kernel sees.
using Dims = AxisList<int64_t>;
// Extents or positions, which in a graph may be symbolic.
using Shape = AxisList<Dim>;

// As for two extents: see dim.h.
bool surely_equal(const Shape& a, const Shape& b);
bool must_equal(const Shape& a, const Shape& b);
bool must_broadcast_to(const Shape& from, const Shape& to);
inline bool is_surely_empty(const Shape& shape) {
  for (const Dim extent : shape) {
    if (extent.word() == 0) return true;
  }
  return false;
}
// Whether they are spelled alike. It asks nothing of the symbols.
inline bool is_identical(const Shape& a, const Shape& b) {
  if (a.size() != b.size()) return false;
  for (int axis = 0; axis < a.size(); ++axis) {
    if (a[axis].word() != b[axis].word()) return false;
  }
  return true;
}

// Fails on a negative extent, or where the non-zero extents multiply to more than kMaxElements.
Dim element_count(const Shape& shape);

// Row-major strides, in elements.
template <class Item>
AxisList<Item> dense_strides(const AxisList<Item>& shape) {
  AxisList<Item> strides = shape;
  Item stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

// NumPy's rule. `op` is for the message.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

// Turns an axis that may count from the end into one in [0, rank).
int normalize_axis(std::string_view op, int64_t axis, int rank);

struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;

  Dim byte_count() const { return shape.product() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

inline bool is_identical(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype && is_identical(a.shape, b.shape);
}
inline bool must_equal(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype && must_equal(a.shape, b.shape);
}

void append_text(std::string& out, const Shape& shape);
void append_text(std::string& out, const Dims& dims);        // [2, 3]
void append_text(std::string& out, const TensorType& type);  // f32[2, 3]

}  // namespace mind

#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "base/dtype.h"

namespace mind {

inline constexpr int kMaxRank = 12;
// Far past any memory, and small enough that byte counts and offsets cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 56;

// One integer an axis, held inline: a shape, strides, a permutation or a list of axes.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) { append({values.begin(), values.size()}); }
  explicit Dims(std::span<const int64_t> values) { append(values); }
  static Dims filled(int size, int64_t value);
  static Dims iota(int size);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* data() { return values_; }
  const int64_t* data() const { return values_; }
  int64_t* begin() { return values_; }
  int64_t* end() { return values_ + size_; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }
  int64_t& operator[](int64_t axis) { return values_[axis]; }
  int64_t operator[](int64_t axis) const { return values_[axis]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }

  void push_back(int64_t value) {
    if (size_ == kMaxRank) fail_rank_limit();
    values_[size_++] = value;
  }
  void pop_back() { --size_; }
  Dims& append(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
    return *this;
  }

  // Changed copies.
  Dims range(int first, int last) const { return Dims(std::span(values_ + first, values_ + last)); }
  Dims from(int first) const { return range(first, size_); }
  Dims with(int axis, int64_t value) const;
  Dims inserted(int axis, int64_t value) const;
  Dims erased(int axis) const;
  Dims permuted(const Dims& order) const;
  // Of a permutation.
  Dims inverse() const;

  // Unchecked: see `element_count` for a shape that the user gave.
  int64_t product(int first, int last) const {
    int64_t result = 1;
    for (int axis = first; axis < last; ++axis) result *= values_[axis];
    return result;
  }
  int64_t product() const { return product(0, size_); }

  bool operator==(const Dims& other) const {
    if (size_ != other.size_) return false;
    for (int axis = 0; axis < size_; ++axis) {
      if (values_[axis] != other.values_[axis]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] static void fail_rank_limit();

  int64_t values_[kMaxRank] = {};
  int size_ = 0;
};

using Shape = Dims;

// Fails on a negative extent, or where the non-zero extents multiply to more than kMaxElements.
int64_t element_count(const Shape& shape);

// Row-major strides, in elements.
Dims dense_strides(const Shape& shape);

// NumPy's rule. `op` is for the message.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

// Turns an axis that may count from the end into one in [0, rank).
int normalize_axis(std::string_view op, int64_t axis, int rank);

struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;

  int64_t byte_count() const { return shape.product() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

void append_text(std::string& out, const Dims& dims);        // [2, 3]
void append_text(std::string& out, const TensorType& type);  // f32[2, 3]

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace mind

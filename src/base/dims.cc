#include "base/dims.h"

#include <algorithm>

#include "base/error.h"

namespace mind {

template <class Item>
AxisList<Item> AxisList<Item>::filled(int size, Item value) {
  AxisList list;
  while (list.size() < size) list.push_back(value);
  return list;
}

template <class Item>
AxisList<Item> AxisList<Item>::iota(int size) {
  AxisList list;
  while (list.size() < size) list.push_back(list.size());
  return list;
}

template <class Item>
AxisList<Item> AxisList<Item>::with(int axis, Item value) const {
  AxisList list = *this;
  list[axis] = value;
  return list;
}

template <class Item>
AxisList<Item> AxisList<Item>::inserted(int axis, Item value) const {
  AxisList list = range(0, axis);
  list.push_back(value);
  return list.append({begin() + axis, end()});
}

template <class Item>
AxisList<Item> AxisList<Item>::erased(int axis) const {
  return range(0, axis).append({begin() + axis + 1, end()});
}

template <class Item>
AxisList<Item> AxisList<Item>::permuted(const Dims& order) const {
  AxisList result;
  for (const int64_t axis : order) result.push_back(values_[axis]);
  return result;
}

template <class Item>
AxisList<Item> AxisList<Item>::inverse() const requires std::integral<Item> {
  AxisList result = *this;
  for (int axis = 0; axis < size_; ++axis) result[values_[axis]] = axis;
  return result;
}

template <class Item>
Item AxisList<Item>::symbolic_product(int first, int last) const {
  Item result = 1;
  for (int axis = first; axis < last; ++axis) result *= values_[axis];
  return result;
}

template class AxisList<int64_t>;
template class AxisList<Dim>;

void fail_rank_limit() { fail(Code::kLimit, "a tensor has at most ", kMaxRank, " axes"); }

bool surely_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return surely_equal(x, y); });
}

bool must_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return must_equal(x, y); });
}

bool must_broadcast_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](Dim x, Dim y) { return must_broadcast_to(x, y); });
}

Dim element_count(const Shape& shape) {
  int64_t fixed = 1;
  Dim open = 1;
  bool is_empty = false;
  for (const Dim extent : shape) {
    if (!must_be_at_most(0, extent))
      fail(Code::kDimension, "shape ", shape, " has a negative dimension");
    if (!extent.is_fixed()) {
      open *= extent;
    } else if (extent.word() == 0) {
      is_empty = true;
    } else if (__builtin_mul_overflow(fixed, extent.word(), &fixed) || fixed > kMaxElements) {
      fail(Code::kLimit, "shape ", shape, " has more than 2^56 elements");
    }
  }
  if (open.word() == 1) return is_empty ? 0 : fixed;
  if (!must_be_at_most(open, kMaxElements / fixed))
    fail(Code::kLimit, "shape ", shape, " has more than 2^56 elements");
  return is_empty ? Dim(0) : open * fixed;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const int skipped = result.size() - shorter.size();
  for (int axis = 0; axis < shorter.size(); ++axis) {
    const std::optional<Dim> extent = broadcast_extents(result[skipped + axis], shorter[axis]);
    if (!extent) {
      throw_error(Code::kBroadcast, cat(op, ": cannot broadcast shapes ", a, " and ", b),
                  "counting from the last axis, each pair of dimensions must be equal or hold a 1");
    }
    result[skipped + axis] = *extent;
  }
  return result;
}

int normalize_axis(std::string_view op, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(Code::kInvalidAxis, op, ": axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

namespace {

void append_list(std::string& out, const auto& list) {
  out += '[';
  for (int axis = 0; axis < list.size(); ++axis) out += cat(axis == 0 ? "" : ", ", list[axis]);
  out += ']';
}

}  // namespace

void append_text(std::string& out, const Shape& shape) { append_list(out, shape); }
void append_text(std::string& out, const Dims& dims) { append_list(out, dims); }

void append_text(std::string& out, const TensorType& type) { out += cat(type.dtype, type.shape); }

}  // namespace mind

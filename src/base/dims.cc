#include "base/dims.h"

#include "base/error.h"

namespace mind {

Dims Dims::filled(int size, int64_t value) {
  Dims dims;
  while (dims.size() < size) dims.push_back(value);
  return dims;
}

Dims Dims::iota(int size) {
  Dims dims;
  while (dims.size() < size) dims.push_back(dims.size());
  return dims;
}

Dims Dims::with(int axis, int64_t value) const {
  Dims dims = *this;
  dims[axis] = value;
  return dims;
}

Dims Dims::inserted(int axis, int64_t value) const {
  Dims dims = range(0, axis);
  dims.push_back(value);
  return dims.append({begin() + axis, end()});
}

Dims Dims::permuted(const Dims& order) const {
  Dims result;
  for (const int64_t axis : order) result.push_back(values_[axis]);
  return result;
}

Dims Dims::inverse() const {
  Dims result = *this;
  for (int axis = 0; axis < size_; ++axis) result[values_[axis]] = axis;
  return result;
}

Dims Dims::erased(int axis) const { return range(0, axis).append({begin() + axis + 1, end()}); }

void Dims::fail_rank_limit() { fail(Code::kLimit, "a tensor has at most ", kMaxRank, " axes"); }

int64_t element_count(const Shape& shape) {
  int64_t nonzero = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) fail(Code::kDimension, "shape ", shape, " has a negative dimension");
    if (extent == 0) continue;
    if (__builtin_mul_overflow(nonzero, extent, &nonzero) || nonzero > kMaxElements) {
      fail(Code::kLimit, "shape ", shape, " has more than 2^56 elements");
    }
  }
  return shape.product();
}

Dims dense_strides(const Shape& shape) {
  Dims strides = shape;
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const int skipped = result.size() - shorter.size();
  for (int axis = 0; axis < shorter.size(); ++axis) {
    int64_t& extent = result[skipped + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      throw_error(Code::kBroadcast, cat(op, ": cannot broadcast shapes ", a, " and ", b),
                  "counting from the last axis, each pair of dimensions must be equal or hold a 1");
    }
  }
  return result;
}

int normalize_axis(std::string_view op, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(Code::kInvalidAxis, op, ": axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void append_text(std::string& out, const Dims& dims) {
  out += '[';
  for (int axis = 0; axis < dims.size(); ++axis) out += cat(axis == 0 ? "" : ", ", dims[axis]);
  out += ']';
}

void append_text(std::string& out, const TensorType& type) { out += cat(type.dtype, type.shape); }

}  // namespace mind

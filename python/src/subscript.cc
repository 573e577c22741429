// Basic indexing moves no element and compiles nothing, so a loop over rows stays cheap.
#include <algorithm>

#include "array.h"

namespace mind::python {
namespace {

// An array is never one, even if it has `__index__`.
bool is_position(PyObject* item) {
  if (PyLong_CheckExact(item)) return true;
  return PyIndex_Check(item) != 0 && !PyBool_Check(item) && PyMapping_Check(item) == 0;
}

}  // namespace

std::optional<ArrayView> basic_view(const ArrayView& array, PyObject* key, bool& is_element) {
  const std::span<PyObject* const> items = PyTuple_Check(key) ? items_of(key) : std::span(&key, 1);
  int64_t named_axes = 0;
  int64_t ellipses = 0;
  for (PyObject* const item : items) {
    if (PySlice_Check(item) || is_position(item)) {
      ++named_axes;
    } else if (item == Py_Ellipsis) {
      ++ellipses;
    } else if (item != Py_None) {
      return std::nullopt;
    }
  }
  const auto& [shape, strides] = array.layout;
  if (ellipses > 1) fail(Code::kIndexOutOfBounds, "a subscript has at most one ellipsis");
  if (named_axes > shape.size()) {
    fail(Code::kIndexOutOfBounds, named_axes, " indices are too many for ", array.type());
  }

  ArrayView view{
      .data = array.data, .dtype = array.dtype, .writable = array.writable, .device = array.device};
  int64_t offset = 0;
  int axis = 0;
  const auto add_axis = [&](int64_t extent, int64_t stride) {
    view.layout.shape.push_back(extent);
    view.layout.strides.push_back(stride);
  };
  const auto keep_axes = [&](int64_t count) {
    for (; count > 0; --count, ++axis)
      add_axis(array.layout.shape[axis], array.layout.strides[axis]);
  };
  for (PyObject* const item : items) {
    if (item == Py_None) {
      add_axis(1, 0);
    } else if (item == Py_Ellipsis) {
      keep_axes(shape.size() - named_axes);
    } else if (PySlice_Check(item)) {
      Py_ssize_t start = 0;
      Py_ssize_t stop = 0;
      Py_ssize_t step = 0;
      if (PySlice_Unpack(item, &start, &stop, &step) != 0) throw nb::python_error();
      const int64_t count = PySlice_AdjustIndices(shape[axis], &start, &stop, step);
      offset += start * strides[axis];
      add_axis(count, count > 1 ? step * strides[axis] : 0);
      ++axis;
    } else {
      const int64_t position = PyNumber_AsSsize_t(item, PyExc_IndexError);
      if (position == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
      if (position < -shape[axis] || position >= shape[axis]) {
        fail(Code::kIndexOutOfBounds, "index ", position, " is out of range for axis ", axis,
             " of ", shape);
      }
      offset += (position < 0 ? position + shape[axis] : position) * strides[axis];
      ++axis;
    }
  }
  keep_axes(shape.size() - axis);
  if (view.layout.shape.product() != 0) view.data += offset * size_of(view.dtype);
  is_element = view.layout.shape.empty() && ellipses == 0;
  return view;
}

}  // namespace mind::python

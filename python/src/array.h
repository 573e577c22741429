// Arrays in and out of Python: what any binding needs to take a Bunch or a NumPy array, and to
// return a Bunch.
#pragma once

#include <optional>

#include "host.h"
#include "kernel/layout.h"

namespace mind::python {

// Where an array's elements lie. It borrows from the Python object.
struct ArrayView {
  std::byte* data = nullptr;
  DType dtype = DType::kF32;
  bool writable = true;
  bool dense = true;
  Device device = Device::kCpu;
  Layout layout;

  TensorType type() const { return {dtype, layout.shape}; }
  int64_t byte_count() const { return layout.shape.product() * size_of(dtype); }
};

// The base of the Python class Bunch.
struct ArrayObject {
  PyObject header;
  ArrayView view;
  PyObject* owner;  // Keeps the elements alive. If null, they are this array's block of the pool.
};

inline bool is_bunch(PyObject* object) { return Py_TYPE(object) == package.bunch_type; }
inline const ArrayView& bunch_view(nb::handle bunch) {
  return reinterpret_cast<ArrayObject*>(bunch.ptr())->view;
}

// False unless the object is a plain NumPy array that kernels can read as it lies: aligned, in this
// machine's byte order, and of a dtype that mindc has. Strides are left out if it is dense.
bool read_ndarray(PyObject* object, ArrayView& view);

// A Bunch's own view, or such a NumPy array's, which is read into `spare`. Null for anything else.
inline const ArrayView* find_view(PyObject* object, ArrayView& spare) {
  if (is_bunch(object)) return &bunch_view(object);
  return read_ndarray(object, spare) ? &spare : nullptr;
}

inline ArrayView tensor_view(const Tensor& tensor) {
  return {.data = tensor.data(), .dtype = tensor.dtype(), .layout = Layout::dense(tensor.shape())};
}

// A Bunch or such a NumPy array, with its strides. Anything else is a TypeError: in Python,
// `flow.asarray` converts it first.
ArrayView view_of(nb::handle array);

// Dense and uninitialised.
nb::object new_bunch(const TensorType& type);
nb::object new_bunch(const TensorType& type, Device device);
// Over elements that `owner` keeps alive. `view.dense` is worked out here.
nb::object share_bunch(const ArrayView& view, nb::handle owner);
// By default on the same device.
nb::object copy_to_bunch(const ArrayView& view, std::optional<Device> device = {});

// Between two arrays of one type that do not overlap, on any devices.
void copy_elements(const ArrayView& from, const ArrayView& to);

// Shares a dense host array's elements, and copies any other's. Any thread may drop the tensor.
Tensor borrow_tensor(nb::handle array);
std::vector<Tensor> borrow_tensors(nb::handle arrays);
Tensor copy_to_tensor(nb::handle array);
// Shares the elements.
nb::object from_tensor(const Tensor& tensor);

// As a model's call gives them: one array, a tuple of several, or None.
nb::object as_results(const nb::list& arrays);
nb::object as_results(List<NamedTensor> tensors);

// The view that integers, slices, None and an ellipsis select. Empty if the key holds anything
// else. `is_element` is set if the key is one integer for each axis.
std::optional<ArrayView> basic_view(const ArrayView& array, PyObject* key, bool& is_element);

}  // namespace mind::python

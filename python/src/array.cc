#include "array.h"

// Only the layout of NumPy's structs is used, so there is no import_array.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/ndarraytypes.h>

#include "base/bool_bytes.h"

#include "pool.h"
#include "threads/pool.h"

namespace mind::python {
namespace {

constexpr int64_t kLargeCopyBytes = 1 << 18;

std::optional<DType> dtype_from_numpy(int type_number) {
  static_assert(sizeof(long) == 8);
  switch (type_number) {
    case NPY_BOOL: return DType::kBool;
    case NPY_UBYTE: return DType::kU8;
    case NPY_USHORT: return DType::kU16;
    case NPY_UINT: return DType::kU32;
    case NPY_ULONG:
    case NPY_ULONGLONG: return DType::kU64;
    case NPY_BYTE: return DType::kI8;
    case NPY_SHORT: return DType::kI16;
    case NPY_INT: return DType::kI32;
    case NPY_LONG:
    case NPY_LONGLONG: return DType::kI64;
    case NPY_HALF: return DType::kF16;
    case NPY_FLOAT: return DType::kF32;
    case NPY_DOUBLE: return DType::kF64;
    default: return std::nullopt;
  }
}

ArrayObject& object_of(nb::handle bunch) { return *reinterpret_cast<ArrayObject*>(bunch.ptr()); }

nb::object blank_bunch() { return checked(package.bunch_type->tp_alloc(package.bunch_type, 0)); }

std::span<const std::byte> bytes_of(const ArrayView& dense) {
  return {dense.data, static_cast<size_t>(dense.byte_count())};
}

// Only dense bytes cross the bus, and a device takes no bool but 0 and 1.
void transfer(const ArrayView& from, const ArrayView& to) {
  const bool goes_up = from.device == Device::kCpu;
  if (!from.dense) return transfer(bunch_view(copy_to_bunch(from)), to);
  if (!to.dense) return copy_elements(bunch_view(copy_to_bunch(from, to.device)), to);
  if (goes_up && from.dtype == DType::kBool && !are_canonical_bools(bytes_of(from))) {
    const nb::object canonical = new_bunch(from.type());
    write_canonical_bools(bytes_of(from), bunch_view(canonical).data);
    return transfer(bunch_view(canonical), to);
  }
  without_gil([&] {
    goes_up ? back_end(to.device).upload(to.data, from.data, from.byte_count())
            : back_end(from.device).download(to.data, from.data, from.byte_count());
  });
}

}  // namespace

bool read_ndarray(PyObject* object, ArrayView& view) {
  if (Py_TYPE(object) != package.ndarray_type) return false;
  auto* const array = reinterpret_cast<PyArrayObject*>(object);
  const std::optional<DType> dtype = dtype_from_numpy(PyArray_TYPE(array));
  const int rank = PyArray_NDIM(array);
  if (!dtype || rank > kMaxRank || !PyArray_ISALIGNED(array) ||
      !PyArray_ISNBO(PyArray_DESCR(array)->byteorder)) {
    return false;
  }
  view.data = static_cast<std::byte*>(PyArray_DATA(array));
  view.dtype = *dtype;
  view.device = Device::kCpu;
  view.writable = PyArray_ISWRITEABLE(array);
  view.dense = PyArray_IS_C_CONTIGUOUS(array);
  while (!view.layout.shape.empty()) view.layout.shape.pop_back();
  view.layout.shape.append(std::span<const int64_t>(PyArray_DIMS(array), rank));
  if (view.dense) return true;
  view.layout.strides = view.layout.shape;
  for (int axis = 0; axis < rank; ++axis) {
    view.layout.strides[axis] = PyArray_STRIDE(array, axis) / size_of(*dtype);
  }
  return true;
}

ArrayView view_of(nb::handle array) {
  if (is_bunch(array.ptr())) return bunch_view(array);
  ArrayView view;
  if (!read_ndarray(array.ptr(), view)) {
    fail(Code::kTypeMismatch, "expected a Bunch or an aligned NumPy array of at most ", kMaxRank,
         " axes, not this ", Py_TYPE(array.ptr())->tp_name);
  }
  element_count(view.layout.shape);
  if (view.dense) view.layout.strides = dense_strides(view.layout.shape);
  return view;
}

nb::object new_bunch(const TensorType& type) {
  nb::object bunch = blank_bunch();
  ArrayView& view = object_of(bunch).view;
  view.dtype = type.dtype;
  view.writable = view.dense = true;
  for (const Dim extent : type.shape) view.layout.shape.push_back(extent.word());
  view.layout.strides.append(view.layout.shape);
  int64_t count = 1;
  for (int axis = type.shape.size(); axis-- > 0; count *= view.layout.shape[axis])
    view.layout.strides[axis] = count;
  view.data = pool::take(count * size_of(type.dtype));
  return bunch;
}

nb::object new_bunch(const TensorType& type, Device device) {
  if (device == Device::kCpu) return new_bunch(type);
  auto buffer = std::make_unique<Buffer>(back_end(device).allocate(type.byte_count()));
  const ArrayView view{.data = buffer->data(),
                       .dtype = type.dtype,
                       .device = device,
                       .layout = Layout::dense(type.shape)};
  return share_bunch(view, nb::capsule(buffer.release(), [](void* kept) noexcept {
                       delete static_cast<Buffer*>(kept);
                     }));
}

nb::object share_bunch(const ArrayView& view, nb::handle owner) {
  nb::object bunch = blank_bunch();
  ArrayObject& array = object_of(bunch);
  // Views of views hold the first owner, so that no long chain forms.
  if (is_bunch(owner.ptr()) && object_of(owner).owner != nullptr) owner = object_of(owner).owner;
  array.owner = owner.inc_ref().ptr();
  array.view = view;
  array.view.dense = view.layout.shape.product() == 0 || view.layout.is_dense();
  if (array.view.dense) array.view.layout.strides = dense_strides(view.layout.shape);
  return bunch;
}

nb::object copy_to_bunch(const ArrayView& view, std::optional<Device> device) {
  nb::object bunch = new_bunch(view.type(), device.value_or(view.device));
  copy_elements(view, bunch_view(bunch));
  return bunch;
}

void copy_elements(const ArrayView& from, const ArrayView& to) {
  const int64_t bytes = from.byte_count();
  if (bytes == 0) return;
  if (from.device != to.device) return transfer(from, to);
  const bool large = bytes >= kLargeCopyBytes;
  if (from.dense && to.dense && !large && from.device == Device::kCpu) {
    std::memcpy(to.data, from.data, bytes);
    return;
  }
  const int threads = !large ? 1 : chosen_threads != 0 ? chosen_threads : threads::default_count();
  const CopySpec spec{size_of(from.dtype), from.layout.shape, from.layout.strides,
                      to.layout.strides};
  const auto run = [&] { back_end(from.device).copy(spec, from.data, to.data, threads); };
  large ? without_gil(run) : run();
}

Tensor borrow_tensor(nb::handle array) {
  const ArrayView view = view_of(array);
  if (!view.dense || view.device != Device::kCpu ||
      (view.dtype == DType::kBool && !are_canonical_bools(bytes_of(view)))) {
    return copy_to_tensor(array);
  }
  const auto release = [owner = array.inc_ref()](std::byte*) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire lock;
    owner.dec_ref();
  };
  return {view.type(), std::shared_ptr<std::byte>(view.data, release)};
}

std::vector<Tensor> borrow_tensors(nb::handle arrays) {
  std::vector<Tensor> tensors;
  for (const nb::handle array : arrays) tensors.push_back(borrow_tensor(array));
  return tensors;
}

nb::object as_results(const nb::list& arrays) {
  if (arrays.size() == 1) return arrays[0];
  return arrays.empty() ? nb::none() : nb::object(nb::tuple(arrays));
}

nb::object as_results(List<NamedTensor> tensors) {
  nb::list arrays;
  for (const NamedTensor& named : tensors) arrays.append(from_tensor(named.tensor));
  return as_results(arrays);
}

Tensor copy_to_tensor(nb::handle array) {
  const ArrayView view = view_of(array);
  Tensor tensor(view.type());
  const ArrayView copy = tensor_view(tensor);
  copy_elements(view, copy);
  if (view.dtype == DType::kBool) write_canonical_bools(bytes_of(copy), copy.data);
  return tensor;
}

nb::object from_tensor(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  return share_bunch(tensor_view(tensor), owner);
}

}  // namespace mind::python

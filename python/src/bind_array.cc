// The C type under Bunch. It is a plain CPython type, because one is made for every eager result.
#include "array.h"
#include "base/float_mode.h"
#include "bindings.h"
#include "cpu/block_ops.h"
#include "pool.h"

namespace mind::python {
namespace {

void deallocate(PyObject* self) {
  const auto& array = *reinterpret_cast<ArrayObject*>(self);
  if (array.owner != nullptr) {
    Py_DECREF(array.owner);
  } else if (array.view.data != nullptr) {
    pool::give_back(array.view.data, array.view.byte_count());
  }
  PyTypeObject* const type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* subscript(PyObject* self, PyObject* key) {
  return guarded([&] {
    bool is_element = false;
    const auto view = is_tracing() ? std::nullopt : basic_view(bunch_view(self), key, is_element);
    if (!view) return call_python(nb::handle(self).attr("_pick"), key);
    // NumPy's scalars do not alias either, which `a[0], a[1] = a[1], a[0]` relies on.
    return is_element ? copy_to_bunch(*view) : share_bunch(*view, self);
  });
}

const char* buffer_format(DType dtype) {
  switch (dtype) {
    case DType::kBool: return "?";
    case DType::kU8: return "B";
    case DType::kU16: return "H";
    case DType::kU32: return "I";
    case DType::kU64: return "L";
    case DType::kI8: return "b";
    case DType::kI16: return "h";
    case DType::kI32: return "i";
    case DType::kI64: return "l";
    case DType::kF16: return "e";
    case DType::kF32: return "f";
    case DType::kF64: return "d";
    case DType::kBF16: break;
  }
  return nullptr;
}

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  // A trace must know which elements the traced code itself could have read.
  if (is_tracing()) {
    buffer->obj = nullptr;
    if (!nb::steal(PyObject_CallMethod(self, "_expose", nullptr))) return -1;
  }
  const ArrayView& view = bunch_view(self);
  const char* const format = buffer_format(view.dtype);
  const auto wants = [&](int wanted) { return (flags & wanted) == wanted; };
  const auto refuse = [&](const char* why) {
    buffer->obj = nullptr;
    PyErr_SetString(PyExc_BufferError, why);
    return -1;
  };
  const int rank = view.layout.shape.size();
  if (view.device != Device::kCpu)
    return refuse("the Bunch is on the GPU; call .to(\"cpu\") first");
  if (format == nullptr) return refuse("the buffer protocol has no bfloat16");
  if (wants(PyBUF_WRITABLE) && !view.writable) return refuse("the Bunch is read-only");
  const bool needs_dense = !wants(PyBUF_STRIDES) || wants(PyBUF_C_CONTIGUOUS) ||
                           wants(PyBUF_F_CONTIGUOUS) || wants(PyBUF_ANY_CONTIGUOUS);
  if ((needs_dense && !view.dense) || (wants(PyBUF_F_CONTIGUOUS) && rank > 1)) {
    return refuse("the Bunch is not contiguous in that order");
  }
  auto* const strides = PyMem_New(Py_ssize_t, kMaxRank);
  if (strides == nullptr) return refuse("out of memory");
  for (int axis = 0; axis < rank; ++axis) {
    strides[axis] = view.layout.strides[axis] * size_of(view.dtype);
  }
  *buffer = {.buf = view.data,
             .obj = Py_NewRef(self),
             .len = view.byte_count(),
             .itemsize = size_of(view.dtype),
             .readonly = static_cast<int>(!view.writable),
             .ndim = wants(PyBUF_ND) ? rank : 1,
             .format = wants(PyBUF_FORMAT) ? const_cast<char*>(format) : nullptr,
             .shape = wants(PyBUF_ND) ? const_cast<int64_t*>(view.layout.shape.data()) : nullptr,
             .strides = wants(PyBUF_STRIDES) ? strides : nullptr,
             .internal = strides};
  return 0;
}

void release_buffer(PyObject*, Py_buffer* buffer) { PyMem_Free(buffer->internal); }

PyObject* get_shape(PyObject* self, void*) {
  return guarded([&] { return from_dims(bunch_view(self).layout.shape); });
}

PyObject* get_dtype(PyObject* self, void*) {
  return from_dtype(bunch_view(self).dtype).release().ptr();
}

PyObject* get_device(PyObject* self, void*) {
  return PyUnicode_InternFromString(bunch_view(self).device == Device::kCpu ? "cpu" : "cuda");
}

nb::object make_type() {
  static PyGetSetDef properties[] = {
      {"shape", get_shape, nullptr, "The extent of each axis."},
      {"dtype", get_dtype, nullptr, "The type of the elements, as a NumPy dtype."},
      {"device", get_device, nullptr, "Where the elements are: \"cpu\" or \"cuda\"."},
      {}};
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                         {Py_mp_subscript, reinterpret_cast<void*>(subscript)},
                         {Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                         {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
                         {Py_tp_getset, properties},
                         {}};
  PyType_Spec spec = {"mindc._core.Storage", sizeof(ArrayObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots};
  return checked(PyType_FromSpec(&spec));
}

nb::object reinterpret(nb::handle array, nb::handle dtype) {
  ArrayView view = view_of(array);
  MIND_CHECK(size_of(to_dtype(dtype)) == size_of(view.dtype));
  view.dtype = to_dtype(dtype);
  return share_bunch(view, array);
}

// Unlike `astype`, this is never staged.
nb::object convert_array(nb::handle array, nb::handle dtype) {
  const Tensor source = borrow_tensor(array);
  nb::object result = new_bunch({to_dtype(dtype), source.shape()});
  const DefaultFloatMode float_mode;
  cpu::block_cast(cpu::default_isa(), source.dtype(), to_dtype(dtype))(
      source.data(), nullptr, nullptr, bunch_view(result).data, source.count());
  const Device device = view_of(array).device;
  return device == Device::kCpu ? result : copy_to_bunch(bunch_view(result), device);
}

}  // namespace

void bind_array(nb::module_& module) {
  module.attr("Storage") = make_type();
  module.def("share", [](nb::handle array) { return share_bunch(view_of(array), array); });
  module.def("copy", [](nb::handle array) { return copy_to_bunch(view_of(array)); });
  module.def("reinterpret", reinterpret);
  module.def("convert", convert_array);

  module.def(
      "basic_view",
      [](nb::handle array, nb::handle key) {
        bool is_element = false;
        const auto view = basic_view(view_of(array), key.ptr(), is_element);
        return view ? share_bunch(*view, array) : nb::none();
      },
      nb::arg(), nb::arg().none());
}

}  // namespace mind::python

// Moving arrays between devices, and sharing them through DLPack.
#include "array.h"
#include "bindings.h"
#include "cuda/counters.h"
#include "cuda/install.h"
#include "cuda/sharing.h"

namespace mind::python {
namespace {

// The start of DLPack's DLTensor.
struct DlpackTensor {
  void* data;
  int32_t device_type;
  int32_t device_number;
  int32_t rank;
  uint8_t type_code;
};

// NumPy does the exchange. It knows no GPU and no bfloat16, so those pass through it in disguise.
DlpackTensor& tensor_in(nb::handle capsule) {
  constexpr int kVersionedHeader = 32;
  constexpr char kVersioned[] = "dltensor_versioned";
  const bool versioned = PyCapsule_IsValid(capsule.ptr(), kVersioned) != 0;
  auto* const start = static_cast<std::byte*>(
      PyCapsule_GetPointer(capsule.ptr(), versioned ? kVersioned : "dltensor"));
  if (start == nullptr) throw nb::python_error();
  return *reinterpret_cast<DlpackTensor*>(start + (versioned ? kVersionedHeader : 0));
}

nb::dict gpu_stats() {
  nb::dict stats;
  stats["uploaded_bytes"] = cuda::counters.uploaded_bytes.load();
  stats["downloaded_bytes"] = cuda::counters.downloaded_bytes.load();
  stats["kernel_launches"] = cuda::counters.kernel_launches.load();
  stats["graph_launches"] = cuda::counters.graph_launches.load();
  stats["live_bytes"] = cuda::counters.live_bytes.load();
  stats["kept_bytes"] = cuda::counters.kept_bytes.load();
  return stats;
}

}  // namespace

void bind_devices(nb::module_& module) {
  module.def("copy_to", [](nb::handle array, nb::handle device) {
    return copy_to_bunch(view_of(array), device_from_name(to_text(device)));
  });
  module.def("download", [](nb::handle bunch) {
    if (is_tracing()) call_python(bunch.attr("_expose"));
    return copy_to_bunch(view_of(bunch), Device::kCpu);
  });
  module.def("place_of", [](nb::handle array) {
    const ArrayView view = view_of(array);
    return nb::make_tuple(reinterpret_cast<uintptr_t>(view.data), from_dims(view.layout.strides),
                          view.writable);
  });
  module.def("share_on_gpu", [](nb::handle addresses) {
    ArrayView view = view_of(addresses);
    view.device = Device::kCuda;
    return share_bunch(view, addresses);
  });
  module.def("retag_dlpack", [](nb::handle capsule, uint8_t from, uint8_t to) {
    uint8_t& code = tensor_in(capsule).type_code;
    if (code != from) return false;
    code = to;
    return true;
  });
  module.def("set_dlpack_device", [](nb::handle capsule, int32_t type, int32_t number) {
    tensor_in(capsule).device_type = type;
    tensor_in(capsule).device_number = number;
  });
  module.def("gpu_ordinal", cuda::gpu_ordinal);
  module.def("gpu_stats", gpu_stats);
  module.def("make_stream_wait", cuda::make_stream_wait);
  module.def("finish_gpu_work",
             [](bool of_all_streams) { without_gil([&] { cuda::finish_work(of_all_streams); }); });
  module.def("wait_for_gpu", [] { without_gil([] { back_end(Device::kCuda).wait(); }); });
  module.def("search_cuda_packages_in",
             [](nb::handle folders) { cuda::search_packages_in(to_text(folders)); });
}

}  // namespace mind::python

#include "cuda/cuda_back_end.h"

#include "cuda/compiler.h"
#include "cuda/driver.h"
#include "cuda/index_check.h"
#include "cuda/install.h"
#include "cuda/limits.h"
#include "cuda/program.h"
#include "cuda/transfers.h"

namespace mind::cuda {
namespace {

Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

int64_t bytes_spanned(const CopySpec& spec, const Dims& strides) {
  int64_t elements = 1;
  for (int axis = 0; axis < strides.size(); ++axis)
    elements += (spec.shape[axis] - 1) * std::abs(strides[axis]);
  return elements * spec.element_size;
}

}  // namespace

void install() {
  static constinit const CudaBackEnd kBackEnd;
  install_cuda_back_end(kBackEnd);
}

std::string CudaBackEnd::describe() const {
  const Gpu& found = gpu();
  const KernelText trial{"trial",
                         "extern \"C\" __global__ void __launch_bounds__(1) trial(f32* x) {\n"
                         "  *x = math::log(math::ScalarLanes<f32>(), *x);\n}\n"};
  cuda::compile(translation_unit({&trial}));
  return cat(found.name, " (sm_", found.architecture, ", CUDA ", found.driver_version / 1000, '.',
             found.driver_version % 1000 / 10, ", NVRTC ", compiler_version(), ')');
}

Buffer CudaBackEnd::allocate(int64_t bytes) const {
  const ContextScope context;
  const auto block = std::make_shared<DeviceBlock>(std::max<int64_t>(bytes, 1));
  return {Device::kCuda, {block, reinterpret_cast<std::byte*>(block->address())}, bytes};
}

void CudaBackEnd::upload(void* to, const void* from, int64_t bytes) const {
  const ContextScope context;
  cuda::upload(address_of(to), from, bytes);
}

void CudaBackEnd::download(void* to, const void* from, int64_t bytes) const {
  const ContextScope context;
  report_deferred_checks();
  cuda::download({{to, address_of(from), bytes}});
}

void CudaBackEnd::wait() const { download(nullptr, nullptr, 0); }

void CudaBackEnd::copy(const CopySpec& spec, const void* from, void* to, int /*threads*/) const {
  const ContextScope context;
  const Address addresses[] = {address_of(from), address_of(to)};
  if (Layout{spec.shape, spec.source_strides}.is_dense() &&
      Layout{spec.shape, spec.destination_strides}.is_dense()) {
    return driver().copy_on_device(addresses[1], addresses[0],
                                   spec.shape.product() * spec.element_size, main_stream());
  }
  const plan::Action action = spec;
  plan::Plan plan;
  plan.steps.push_back({.action = action, .argument_count = 2});
  for (const plan::BufferId i : {0, 1}) {
    plan.buffers.push_back(
        {.bytes = bytes_spanned(spec, i == 0 ? spec.source_strides : spec.destination_strides)});
    plan.arguments.push_back({i, static_cast<int64_t>(addresses[i] % kAccessBytes)});
  }
  const auto value_of = [&](const Word& word) -> uint64_t {
    return word.kind == Word::Kind::kArgument ? addresses[word.value] : word.value;
  };
  for (const Launch& launch : generate({plan, 0, tuning}).launches)
    launch_kernel(load_kernels({&launch.kernel})[0].get(), launch, value_of, main_stream());
}

std::unique_ptr<DeviceProgram> CudaBackEnd::compile(const plan::Plan& plan, const SiteTable& sites,
                                                    const CompileOptions& options,
                                                    List<plan::InPlace> in_place) const {
  return std::make_unique<Program>(plan, sites, options, in_place, tuning);
}

}  // namespace mind::cuda

#include "cuda/program.h"

#include <set>

#include "cuda/back_end.h"
#include "cuda/compiler.h"
#include "cuda/driver.h"
#include "cuda/limits.h"
#include "cuda/tensor_cores.h"

namespace mind::cuda {
namespace {

// The tensor stays alive with its copy, so that no other can take its address.
struct Upload {
  Tensor tensor;
  DeviceBlock block;
};

std::shared_ptr<const DeviceBlock> upload_once(const Tensor& tensor, Stream stream) {
  struct Table {
    std::mutex mutex;
    std::map<std::pair<const void*, int64_t>, std::weak_ptr<Upload>> uploads;
    size_t next_sweep = 0;
  };
  static Table& table = *new Table;
  const std::lock_guard lock(table.mutex);
  if (table.uploads.size() >= table.next_sweep) {
    std::erase_if(table.uploads, [](const auto& entry) { return entry.second.expired(); });
    table.next_sweep = 2 * table.uploads.size() + 64;
  }
  std::weak_ptr<Upload>& known = table.uploads[{tensor.data(), tensor.byte_count()}];
  std::shared_ptr<Upload> upload = known.lock();
  if (upload == nullptr) {
    upload = std::make_shared<Upload>(Upload{tensor, DeviceBlock(tensor.byte_count(), nullptr)});
    driver().copy_to_device(upload->block.address(), tensor.data(), tensor.byte_count(), stream);
    // Other streams may read it as soon as it is in the table.
    driver().synchronize(stream);
    known = upload;
  }
  return {upload, &upload->block};
}

std::unique_ptr<DeviceProgram> make_program(const plan::Plan& plan, const CompileOptions& options) {
  return std::make_unique<Program>(plan, options);
}

std::string describe_gpu() {
  const Gpu& found = gpu();
  compiler_fingerprint();  // Fails without NVRTC.
  return cat(found.name, " (sm_", found.architecture, ", CUDA ", found.driver_version / 1000, '.',
             found.driver_version % 1000 / 10, ')');
}

}  // namespace

void install() {
  static constexpr DeviceBackEnd kBackEnd{make_program, describe_gpu};
  install_cuda_back_end(kBackEnd);
}

Program::Program(const plan::Plan& plan, const CompileOptions& options, const Tuning& tuning)
    : given_plan_(plan), steps_(plan.steps.size()) {
  if (options.fast_math) {
    TensorCorePlan moved = move_to_tensor_cores(plan);
    changed_plan_ = std::move(moved.plan);
    products_ = std::move(moved.products);
  }
  std::set<std::string_view> defined;
  for (size_t step = 0; step < steps_.size(); ++step) {
    if (const auto product = products_.find(step); product != products_.end()) {
      const DType dtype = product->second.operand_dtype;
      steps_[step].scratch_bytes = kWorkspaceBytes;
      steps_[step].strategy = cat("cuBLASLt in ", dtype == DType::kF32 ? "tf32" : name_of(dtype));
      continue;
    }
    steps_[step] = generate(this->plan(), step, tuning);
    for (Launch& launch : steps_[step].launches) {
      if (!defined.insert(launch.kernel.name).second) launch.kernel.definition = std::string();
    }
  }
}

std::vector<const KernelText*> Program::kernels() const {
  std::vector<const KernelText*> all;
  for (const StepCode& step : steps_) {
    for (const Launch& launch : step.launches) {
      if (!launch.kernel.definition.empty()) all.push_back(&launch.kernel);
    }
  }
  return all;
}

std::string Program::source() const {
  std::string text = translation_unit(kernels()) + '\n';
  for (size_t step = 0; step < steps_.size(); ++step) {
    if (products_.contains(step)) text += cat("// step ", step, ": ", strategy(step), '\n');
    for (const Launch& launch : steps_[step].launches) {
      text += cat("// step ", step, ": ", launch.kernel.name, "<<<", launch.blocks, ", ",
                  kBlockThreads, ", ", launch.shared_bytes, ">>>\n");
    }
  }
  return text;
}

const Program::Resident& Program::resident(Stream stream) const {
  const std::lock_guard lock(mutex_);
  if (resident_) return *resident_;
  Resident loaded;
  const std::vector<const KernelText*> texts = kernels();
  const std::vector<LoadedKernel> functions = load_kernels(texts);
  for (size_t i = 0; i < texts.size(); ++i) loaded.kernels[texts[i]->name] = functions[i];
  loaded.constants.resize(plan().constants.size());
  for (const plan::Argument& argument : plan().arguments) {
    const plan::Buffer& buffer = plan().buffers[argument.buffer];
    if (buffer.kind != plan::Buffer::Kind::kConstant || buffer.bytes == 0) continue;
    std::shared_ptr<const DeviceBlock>& copy = loaded.constants[buffer.index];
    if (copy == nullptr) copy = upload_once(plan().constants[buffer.index].tensor(), stream);
  }
  return resident_.emplace(std::move(loaded));
}

}  // namespace mind::cuda

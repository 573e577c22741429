#include "cuda/program.h"

#include <algorithm>
#include <set>

#include "cuda/limits.h"
#include "cuda/tensor_cores.h"
#include "cuda/transfers.h"
#include "runtime/compiled_graph.h"

namespace mind::cuda {
namespace {

std::shared_ptr<const DeviceBlock> upload_once(const Constant& constant) {
  struct Table {
    std::mutex mutex;
    std::map<int64_t, std::weak_ptr<const DeviceBlock>> copies;  // By identity.
    size_t next_sweep = 0;
  };
  static Table& table = *new Table;
  const std::lock_guard lock(table.mutex);
  if (table.copies.size() >= table.next_sweep) {
    std::erase_if(table.copies, [](const auto& entry) { return entry.second.expired(); });
    table.next_sweep = 2 * table.copies.size() + 64;
  }
  std::weak_ptr<const DeviceBlock>& known = table.copies[constant.identity()];
  std::shared_ptr<const DeviceBlock> copy = known.lock();
  if (copy == nullptr) {
    copy = std::make_shared<DeviceBlock>(constant.byte_count());
    upload(copy->address(), constant.tensor().data(), constant.byte_count());
    known = copy;
  }
  return copy;
}

bool takes_indices(const plan::Step& step) {
  return std::holds_alternative<GatherSpec>(step.action) ||
         std::holds_alternative<ScatterSpec>(step.action);
}

}  // namespace

Program::Program(const plan::Plan& plan, const SiteTable& sites, const CompileOptions& options,
                 List<plan::InPlace> in_place, const Tuning& tuning)
    : given_plan_(plan),
      sites_(sites),
      in_place_(in_place.begin(), in_place.end()),
      steps_(plan.steps.size()) {
  const size_t first_guarded =
      std::ranges::any_of(plan.steps, takes_indices) ? plan.first_overwrite : SIZE_MAX;
  if (options.fast_math) {
    TensorCorePlan moved = move_to_tensor_cores(plan, first_guarded);
    changed_plan_ = std::move(moved.plan);
    products_ = std::move(moved.products);
  }
  const std::vector<bool> are_targets = jump_targets(plan);
  std::set<std::string_view> defined;
  for (size_t step = 0; step < steps_.size(); step += steps_[step].steps) {
    const StepView view{this->plan(), step, tuning, first_guarded, options.fast_math};
    if (const auto product = products_.find(step); product != products_.end()) {
      const DType dtype = product->second.operand_dtype;
      if (product->second.epilogue.relu) steps_[step] = write_relu_of_product(view);
      steps_[step].scratch_bytes = kWorkspaceBytes;
      steps_[step].strategy = cat("cuBLASLt in ", dtype == DType::kF32 ? "tf32" : name_of(dtype));
    } else {
      std::optional<StepCode> rows =
          fuses(options) ? write_rows(view, are_targets, in_place) : std::nullopt;
      steps_[step] = rows ? std::move(*rows) : generate(view);
    }
    for (Launch& launch : steps_[step].launches) {
      if (!defined.insert(launch.kernel.name).second) launch.kernel.definition = std::string();
    }
  }
}

int64_t Program::scratch_bytes() const {
  int64_t most = 0;
  for (const StepCode& step : steps_) most = std::max(most, step.scratch_bytes);
  return most;
}

std::map<size_t, Place> Program::places_of_indices() const {
  std::map<size_t, Place> places;
  for (size_t step = 0; step < steps_.size(); ++step) {
    if (takes_indices(plan().steps[step])) places[step] = sites_.place(plan().steps[step].site);
  }
  return places;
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

const Program::Resident& Program::resident() const {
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
    if (copy == nullptr) copy = upload_once(plan().constants[buffer.index]);
  }
  return resident_.emplace(std::move(loaded));
}

}  // namespace mind::cuda

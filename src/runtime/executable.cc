#include "runtime/executable.h"

#include <algorithm>
#include <utility>

#include "base/float_mode.h"
#include "cpu/tiled_kernel.h"
#include "passes/passes.h"
#include "plan/printer.h"
#include "runtime/observer.h"
#include "threads/pool.h"

namespace mind {
namespace {

cpu::Target choose_target(const CompileOptions& options) {
  if (options.threads < 0 || options.threads > threads::kMaxThreads) {
    fail(Code::kInvalidArgument, "the thread count is ", options.threads,
         ", but must be from 1 to ", threads::kMaxThreads);
  }
  if (options.isa) {
    const std::vector<cpu::Isa> supported = cpu::supported_isas();
    if (std::find(supported.begin(), supported.end(), *options.isa) == supported.end()) {
      fail(Code::kBackendUnavailable, "this CPU does not run ", cpu::name_of(*options.isa));
    }
  }
  if (options.mlir_opt && options.prebuilt_loops == nullptr) {
    fail(Code::kInvalidArgument, "mlir_opt is set, but mlir::with_prebuilt_loops has not run");
  }
  // Pinning tier 0 is how a host says that no memory may be made executable.
  const std::optional<int> tier = pinned_tier(options.tier);
  return {options.isa ? *options.isa : cpu::default_isa(),
          options.threads != 0 ? options.threads : threads::default_count(), tier.value_or(0),
          options.fast_math, tier == 0 ? nullptr : options.prebuilt_loops};
}

std::vector<TensorType> types_at(const Graph& graph, const std::vector<NodeId>& ids) {
  std::vector<TensorType> types;
  types.reserve(ids.size());
  for (const NodeId id : ids) types.push_back(*graph[id].type);
  return types;
}

bool fuses(const CompileOptions& options) {
  return options.opt_level >= 2 && options.enable_fusion;
}

int64_t choose_cache_bytes(const CompileOptions& options) {
  if (options.cache_bytes < 0) {
    fail(Code::kInvalidArgument, "the cache size is ", options.cache_bytes, " bytes");
  }
  if (!fuses(options) || options.device != Device::kCpu) return 0;
  return options.cache_bytes != 0 ? options.cache_bytes : cpu::core_cache_bytes();
}

int choose_final_tier(const CompileOptions& options) {
  if (options.device != Device::kCpu) return kTopTier;
  const int unpinned = fuses(options) ? kTopTier : std::clamp(options.opt_level, 0, 1);
  return pinned_tier(options.tier).value_or(unpinned);
}

// A step of a device's program. The scratch of a call to it is the `DeviceRunner`.
class DeviceKernel final : public cpu::Kernel {
 public:
  DeviceKernel(const DeviceProgram& program, size_t step) : program_(program), step_(step) {}

  void run(const cpu::KernelCall& call) const override {
    reinterpret_cast<DeviceRunner*>(call.scratch)->launch(step_);
  }
  int64_t scratch_bytes() const override { return program_.scratch_bytes(step_); }
  std::string strategy() const override { return program_.strategy(step_); }

 private:
  const DeviceProgram& program_;
  size_t step_;
};

std::vector<std::unique_ptr<cpu::Kernel>> device_kernels(const plan::Plan& plan,
                                                         const DeviceProgram& program) {
  std::vector<std::unique_ptr<cpu::Kernel>> kernels(plan.steps.size());
  for (size_t step = 0; step < kernels.size(); ++step) {
    if (!is_kernel(plan.steps[step].action)) continue;
    kernels[step] = std::make_unique<DeviceKernel>(program, step);
  }
  return kernels;
}

}  // namespace

Executable::Executable(GraphPtr graph, const CompileOptions& options, PassLog* log)
    : target_(choose_target(options)),
      cache_bytes_(choose_cache_bytes(options)),
      final_tier_(choose_final_tier(options)) {
  const DefaultFloatMode float_mode;
  const bool is_on_device = options.device != Device::kCpu;
  const bool has_fma =
      is_on_device || (target_.isa != cpu::Isa::kScalar && target_.isa != cpu::Isa::kSse4);
  const passes::Context context{options.opt_level, evaluate_constants, options.fast_math, has_fma};
  if (options.check_divisions) graph = passes::check_divisions(graph, context);
  graph_ = passes::optimize(std::move(graph), context, log);
  input_types_ = types_at(*graph_, graph_->params());
  output_types_ = types_at(*graph_, graph_->outputs());
  plan_ = timed(log, "fuse and plan", [&] { return plan::make_plan(*graph_, {fuses(options)}); });
  if (is_on_device) {
    device_program_ =
        timed(log, "generate CUDA", [&] { return cuda_back_end().compile(plan_, options); });
    current_ = &first_.emplace(device_kernels(plan_, *device_program_));
    return;
  }
  if (runs_long(plan_)) target_.tier = final_tier_;
  current_ = timed(log, "prepare kernels",
                   [&] { return &first_.emplace(plan_, target_, cache_bytes_, nullptr); });
  record_tier_entered(target_.tier, false);
}

Executable::~Executable() {
  for (const auto& table : promoted_) delete table.load();
}

// No lock, so that a fork at any moment leaves the child able to promote. Threads that race each
// build a table, and all take the one that is published first.
void Executable::enter(int tier) const {
  const KernelTable* current = &kernels();
  if (current->tier() >= tier) return;
  const DefaultFloatMode float_mode;
  cpu::Target target = target_;
  target.tier = tier;
  auto built = std::make_unique<const KernelTable>(plan_, target, cache_bytes_, &*first_);
  const KernelTable* table = nullptr;
  if (promoted_[tier - 1].compare_exchange_strong(table, built.get())) {
    table = built.release();
    record_tier_entered(tier, true);
  }
  while (current->tier() < tier && !current_.compare_exchange_weak(current, table)) continue;
}

const KernelTable& Executable::kernels_for_call() const {
  if (const KernelTable& table = kernels(); table.tier() == final_tier_) return table;
  const int call = calls_.fetch_add(1, std::memory_order_relaxed) + 1;
  int due = final_tier_;
  while (due > 0 && call < kCallsToEnterTier[due]) --due;
  enter(due);
  return kernels();
}

int64_t Executable::kernel_count() const {
  int64_t count = 0;
  for (size_t step = 0; step < plan_.steps.size(); ++step) count += kernel(step) != nullptr;
  return count;
}

std::vector<size_t> Executable::tiled_run_starts() const {
  cpu::Target target = target_;
  target.tier = final_tier_;
  const std::optional<plan::Tiler> tiler = tiler_for(plan_, target, cache_bytes_);
  std::vector<size_t> starts;
  for (size_t step = 0; step < plan_.steps.size(); step = starts.size()) {
    const auto run = tiler ? tiler->run_from(step) : std::nullopt;
    starts.insert(starts.end(), run ? run->stages.size() : 1, step);
  }
  return starts;
}

std::string Executable::describe() const {
  const KernelTable& table = kernels();
  size_t fused_first = 0;
  const std::string heading = target_.fast_math ? "fast math\n" : "";
  return heading + plan::describe(plan_, *graph_->sites(), [&](size_t step) -> std::string {
           if (step > fused_first && step < fused_first + table[fused_first].steps) {
             return cat("fused into step ", fused_first);
           }
           fused_first = step;
           const cpu::Kernel* kernel = table[step].kernel;
           if (kernel == nullptr) return {};
           std::string words = kernel->strategy();
           const int count = kernel->thread_count();
           if (count > 1) words += cat(words.empty() ? "" : ", ", count, " threads");
           return words;
         });
}

std::vector<Tensor> run_graph(GraphPtr graph, List<Tensor> inputs, const CompileOptions& options) {
  return Runner(std::make_shared<Executable>(std::move(graph), options)).run(inputs);
}

std::vector<Tensor> evaluate_constants(const Graph& graph) {
  const ObserverScope part_of_compiling(nullptr);
  const GraphPtr borrowed(GraphPtr(), &graph);
  return run_graph(borrowed, {}, {.opt_level = 0, .threads = 1, .tier = 0});
}

}  // namespace mind

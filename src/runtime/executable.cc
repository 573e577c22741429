#include "runtime/executable.h"

#include <algorithm>
#include <utility>

#include "base/float_mode.h"
#include "cpu/tiled_kernel.h"
#include "ir/replay.h"
#include "plan/printer.h"
#include "runtime/observer.h"
#include "runtime/segments.h"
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
          options.threads != 0 ? options.threads : threads::default_count(),
          tier.value_or(0),
          options.fast_math,
          tier == 0 ? nullptr : options.prebuilt_loops,
          options.dot_product.value_or(options.isa || cpu::default_allows_dot_product())};
}

std::vector<TensorType> types_at(const Graph& graph, const std::vector<NodeId>& ids,
                                 const std::optional<Extents>& extents) {
  std::vector<TensorType> types;
  types.reserve(ids.size());
  for (const NodeId id : ids) {
    types.push_back(*graph[id].type);
    if (!extents) continue;
    for (Dim& extent : types.back().shape) extent = (*extents)[extent];
  }
  return types;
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

int tier_after(int calls, int final_tier) {
  int due = final_tier;
  while (due > 0 && calls < kCallsToEnterTier[due]) --due;
  return due;
}

}  // namespace

Executable::Executable(GraphPtr graph, const CompileOptions& options, PassLog* log)
    : target_(choose_target(options)),
      cache_bytes_(choose_cache_bytes(options)),
      final_tier_(choose_final_tier(options)) {
  if (graph->has_measures()) {
    segments_ = std::make_shared<Segments>(graph, options);
    graph_ = std::move(graph);
  } else {
    if (const Symbols* symbols = graph->symbols().get();
        symbols != nullptr && std::ranges::all_of(symbols->symbols(), is_pinned))
      graph = with_present_extents(graph);
    const std::shared_ptr<Symbols> symbols = graph->symbols();
    auto compiled = std::make_shared<CompiledGraph>(std::move(graph), options, log);
    if (symbols != nullptr) {
      std::vector<int64_t> hints;
      for (const Dim symbol : symbols->symbols()) hints.push_back(hint_of(symbol));
      extents_.emplace(*symbols, hints);
    }
    plan_ = extents_ ? compiled->bind(*extents_) : compiled->take_plan();
    compiled_ = std::move(compiled);
  }
  prepare(log);
}

Executable::Executable(std::shared_ptr<const CompiledGraph> compiled, Extents extents)
    : compiled_(std::move(compiled)),
      extents_(std::move(extents)),
      plan_(compiled_->bind(*extents_)),
      target_(choose_target(compiled_->options)),
      cache_bytes_(choose_cache_bytes(compiled_->options)),
      final_tier_(choose_final_tier(compiled_->options)) {
  target_.tier = std::max(
      target_.tier, tier_after(compiled_->calls.load(std::memory_order_relaxed) + 1, final_tier_));
  prepare(nullptr);
}

Executable::Executable(std::shared_ptr<const Segments> segments,
                       std::vector<TensorType> input_types)
    : segments_(std::move(segments)),
      graph_(segments_->graph()),
      target_(choose_target(segments_->options())),
      cache_bytes_(0),
      final_tier_(choose_final_tier(segments_->options())) {
  prepare(nullptr);
  input_types_ = std::move(input_types);
}

void Executable::prepare(PassLog* log) {
  const DefaultFloatMode float_mode;
  if (compiled_ != nullptr) graph_ = compiled_->graph;
  input_types_ = types_at(*graph_, graph_->params(), extents_);
  output_types_ = types_at(*graph_, graph_->outputs(), extents_);
  if (segments_ != nullptr) {
    for (TensorType& type : input_types_)
      std::ranges::transform(type.shape, type.shape.begin(), hint_of);
    final_tier_ = kTopTier;
    current_ = &first_.emplace();
    return;
  }
  has_large_steps_ = compiled_->has_large_steps(extents_ ? &*extents_ : nullptr);
  const CompileOptions& options = compiled_->options;
  device_program_ = timed(options.device != Device::kCpu ? log : nullptr, "generate CUDA", [&] {
    return back_end(options.device).compile(plan_, *graph_->sites(), options, in_place());
  });
  if (device_program_ != nullptr) {
    current_ = &first_.emplace(plan_, *device_program_);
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
  enter(tier_after(compiled_->calls.fetch_add(1, std::memory_order_relaxed) + 1, final_tier_));
  return kernels();
}

const CompileOptions& Executable::options() const {
  return segments_ != nullptr ? segments_->options() : compiled_->options;
}

std::shared_ptr<const Executable> Executable::rebound(List<TensorType> inputs) const {
  const Symbols* const symbols = graph_->symbols().get();
  if (symbols == nullptr) return nullptr;
  Substitution values = match_params(*graph_, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = (*graph_)[graph_->params()[i]].shape();
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Dim given = inputs[i].shape[axis];
      if (values.find(shape[axis]) != given ||
          (!shape[axis].is_fixed() && given < shape[axis].expression()->least))
        return nullptr;
    }
  }
  if (segments_ != nullptr) {
    if (values.broken_condition() != nullptr) return nullptr;
    return std::make_shared<Executable>(segments_, std::vector(inputs.begin(), inputs.end()));
  }
  std::vector<int64_t> of_symbols;
  for (const Dim symbol : symbols->symbols())
    of_symbols.push_back(values.find(symbol).value_or(hint_of(symbol)));
  Extents extents(*symbols, of_symbols);
  return extents.broken_condition() != nullptr
             ? nullptr
             : std::make_shared<Executable>(compiled_, std::move(extents));
}

GraphPtr Executable::fixed_graph() const {
  expect_fixed_shapes("this");
  return extents_ ? converted(*graph_, [&](Dim extent) { return Dim((*extents_)[extent]); })
                  : graph_;
}

void Executable::expect_fixed_shapes(std::string_view what) const {
  if (segments_ == nullptr) return;
  NodeId id = 0;
  while ((*graph_)[id].op != Op::kMeasure) ++id;
  Error error(Code::kNotConstant,
              cat(what, " needs fixed shapes, but here a shape depends on data"));
  error.place = graph_->sites()->place((*graph_)[id].site);
  throw error;  // NOLINT(*-throw-by-value-catch-by-reference)
}

std::span<const plan::InPlace> Executable::in_place() const {
  return compiled_ != nullptr ? std::span(compiled_->in_place) : std::span<const plan::InPlace>();
}

int64_t Executable::memory_bytes() const {
  // Measured over image and text models.
  constexpr int64_t kStepBytes = 256;
  const auto ports =
      static_cast<int64_t>((input_types_.size() + output_types_.size()) * sizeof(TensorType));
  const int64_t own = int64_t{sizeof(Executable) + sizeof(Runner)} + ports +
                      plan::memory_of(plan_) + std::ssize(plan_.steps) * kStepBytes;
  return extents_ || segments_ ? own : own + memory_of(*graph_);
}

int64_t Executable::kernel_count() const {
  return std::ranges::count_if(plan_.steps,
                               [](const plan::Step& step) { return is_kernel(step.action); });
}

std::string Executable::describe() const {
  if (segments_ != nullptr) return segments_->describe();
  const KernelTable& table = kernels();
  size_t fused_first = 0;
  const std::string heading = target_.fast_math ? "fast math\n" : "";
  return heading + plan::describe(plan_, *graph_->sites(), [&](size_t step) -> std::string {
           if (step > fused_first && step < fused_first + table[fused_first].steps) {
             return cat("fused into step ", fused_first);
           }
           fused_first = step;
           if (device_program_ != nullptr) return device_program_->strategy(step);
           if (const CompiledLoop* loop = table.loop_at(step)) return loop->strategy();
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

#include "mlir/prebuild.h"

#include <algorithm>

#include "io/bytes.h"
#include "ir/replay.h"
#include "mlir/loop_module.h"
#include "mlir/toolchain.h"

namespace mind::mlir {
namespace {

// Heads, strides and windows divide it.
constexpr int64_t kLargeExtent = 96;

// Each has fused multiply-add, and no feature beyond those that cpu/isa.cc tests for.
struct Machine {
  cpu::Isa isa;
  int vector_bytes;
  const char* triple;
  const char* features;
};
constexpr Machine kMachines[] = {
    {cpu::Isa::kAvx2, 32, "x86_64-linux-gnu", "+avx2,+fma,+f16c,+bmi,+bmi2,+popcnt"},
    {cpu::Isa::kAvx512, 64, "x86_64-linux-gnu",
     "+avx512f,+avx512vl,+avx512dq,+avx512bw,+evex512,+bmi,+bmi2,+popcnt"},
    {cpu::Isa::kNeon, 16, "aarch64-linux-gnu", "+neon"},
};

const Machine& machine_for(const CompileOptions& options) {
  const cpu::Isa in_use = options.isa ? *options.isa : cpu::default_isa();
  const cpu::Isa isa = in_use == cpu::Isa::kSve ? cpu::Isa::kNeon : in_use;
  const Machine* machine = std::ranges::find(kMachines, isa, &Machine::isa);
  if (machine != std::end(kMachines)) return *machine;
  throw_error(Code::kBackendUnavailable, cat("--mlir-opt cannot build loops for ", name_of(isa)),
              "build on a CPU with AVX2, AVX-512 or NEON");
}

constexpr char kLowering[] =
    "--pass-pipeline=builtin.module(transform-preload-library{transform-library-paths=$0},"
    "transform-interpreter,convert-linalg-to-loops,canonicalize,cse,fold-memref-alias-ops,"
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,convert-vector-to-llvm,"
    "convert-math-to-llvm,convert-arith-to-llvm,finalize-memref-to-llvm,convert-func-to-llvm,"
    "convert-cf-to-llvm,reconcile-unrealized-casts)";

// One flat image: a table of the loops' offsets, their code, and its constants. Linking fails if
// the code needs anything from outside.
std::string linker_script(size_t loop_count) {
  std::string table;
  for (int64_t i = 0; i < static_cast<int64_t>(loop_count); ++i)
    table += format("LONG(loop_$0) ", {i});
  return format(
      "ENTRY(loop_0) SECTIONS { .text 0 : { $0 *(.text .text.*) *(.rodata .rodata.*) } "
      "/DISCARD/ : { *(.eh_frame .comment .note.*) } }",
      {table});
}

class LoopBuilder {
 public:
  explicit LoopBuilder(const Model& model)
      : model_(model),
        level_(model.options().mlir_opt.value_or(-1)),
        machine_(machine_for(model.options())),
        module_(level_, machine_.vector_bytes) {
    if (level_ < 0 || level_ > 3)
      fail(Code::kInvalidArgument, "the MLIR level must be from 0 to 3");
    if (model.options().device != Device::kCpu) {
      fail(Code::kInvalidArgument, "--mlir-opt builds loops for the CPU only");
    }
    require_tools();
  }

  // The kernels themselves say which loops they want, both whole and in tiles. The options are
  // fixed, so that every machine with this instruction set builds the same bytes.
  void add_loops(const GraphPtr& graph) {
    constexpr int64_t kUsualCacheBytes = int64_t{512} << 10;
    CompileOptions options = model_.options();
    options.threads = 1;
    options.cache_bytes = kUsualCacheBytes;
    options.prebuilt_loops = std::make_shared<cpu::PrebuiltLoops>(
        [this](const cpu::LoopRequest& request) { add(request); });

    for (int tier = 1; tier <= kTopTier; ++tier) {
      options.tier = tier;
      const Executable asks_for_loops(graph, options);
    }
  }

  Model finish(PassLog* log) {
    std::string code = loops_.empty() ? "" : compile(log);
    io::ByteReader table(code, 0);
    for (cpu::PrebuiltLoop& loop : loops_) loop.offset = table.read<uint32_t>();
    CompileOptions options = model_.options();
    options.prebuilt_loops = std::make_shared<cpu::PrebuiltLoops>(
        std::string(name_of(machine_.isa)), std::move(loops_), std::move(code));
    return model_.with_options(options);
  }

 private:
  void add(const cpu::LoopRequest& request) {
    cpu::PrebuiltLoop loop = cpu::PrebuiltLoop::wanted_for(request);
    if (!known_.insert(loop.program + loop.repeats).second) return;
    loops_.push_back(std::move(loop));
    module_.add(request);
  }

  std::string compile(PassLog* log) const {
    std::string text = module_.text();
    const auto pass_through = [&](const char* tool, List<std::string> arguments,
                                  std::string_view script = {}) {
      text = timed(log, tool, [&] { return run_tool(tool, arguments, text, script); });
    };
    const std::string level = cat("-O", level_);
    const std::string triple = cat("-mtriple=", machine_.triple);
    const std::string features = cat("-mattr=", machine_.features);
    pass_through("mlir-opt", {format(kLowering, {kScriptPath})}, module_.schedule());
    pass_through("mlir-translate", {"--mlir-to-llvmir"});
    // The schedule has chosen the unrolling, and there is no memcpy to turn a loop into.
    pass_through(
        "opt", {level, triple, features, "-disable-loop-unrolling", "-disable-simplify-libcalls"});
    pass_through("llc", {level, triple, features, "-fp-contract=off", "-relocation-model=pic",
                         "-filetype=obj"});
    pass_through("ld.lld", {kInputPath, "-T", kScriptPath, "--oformat=binary", "-o", "-"},
                 linker_script(loops_.size()));
    if (std::ssize(text) > cpu::jit::kMostCodeBytes) {
      fail(Code::kLimit, "the loops take ", text.size(), " bytes, and a process can load only ",
           cpu::jit::kMostCodeBytes);
    }
    return text;
  }

  const Model& model_;
  int level_;
  const Machine& machine_;
  LoopModule module_;
  std::vector<cpu::PrebuiltLoop> loops_;
  std::set<std::string> known_;
};

// Null if staging needs an extent's value. Such a model is staged for each shape that it meets.
GraphPtr open_graph(const Model& model) {
  try {
    return model.stage_open().graph;
  } catch (const Error& error) {
    if (error.code != Code::kNotConstant) throw;
    return nullptr;
  }
}

GraphPtr with_open_axes_as(const GraphPtr& graph, int64_t extent) {
  const Symbols* const symbols = graph->symbols().get();
  if (symbols == nullptr) return graph;
  std::vector<int64_t> values;
  for (const Dim symbol : symbols->symbols())
    values.push_back(std::clamp(extent, low_bound(symbol), high_bound(symbol)));
  const Extents extents(*symbols, values);
  if (const Condition* const broken = extents.broken_condition())
    fail(Code::kBadInput, "the model needs ", *broken);
  return converted(*graph, [&](Dim open) { return Dim(extents[open]); });
}

}  // namespace

Model with_prebuilt_loops(const Model& model, List<Tensor> arguments, PassLog* log) {
  LoopBuilder builder(model);
  builder.add_loops(with_present_extents(model.stage(arguments).graph));
  return builder.finish(log);
}

// A loop's program does not depend on extents, but for which of them are 1. So the graph is
// taken twice: with each open axis past every vector's width, and with each as 1.
Model with_loops_for_any_inputs(const Model& model, PassLog* log) {
  LoopBuilder builder(model);
  std::optional<GraphPtr> open;
  std::vector<std::string> refusals;
  for (const int64_t extent : {kLargeExtent, int64_t{1}}) {
    try {
      if (!open) open = open_graph(model);
      builder.add_loops(*open != nullptr
                            ? with_open_axes_as(*open, extent)
                            : with_present_extents(model.stage(model.placeholders(extent)).graph));
    } catch (const Error& error) {
      if (model.has_fixed_shapes() || error.code == Code::kInternal) throw;
      refusals.emplace_back(error.what());
    }
    if (model.has_fixed_shapes()) break;
  }
  if (refusals.size() == 2) {
    throw_error(Code::kBadInput,
                cat("--mlir-opt cannot build loops for all shapes: ", refusals.front()),
                "fix its shapes with --shape");
  }
  return builder.finish(log);
}

}  // namespace mind::mlir

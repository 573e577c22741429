// The kernels that index, scan and sort.
#include <algorithm>
#include <bit>

#include "cuda/kernel_writer.h"

namespace mind::cuda {
namespace {

// The most bytes at a time in which the rows of two arguments can be copied.
int64_t copy_unit(const StepView& step, const Indexing& indexing, size_t one, size_t other) {
  return std::min(step.widest_access(one, indexing.dtype, {indexing.split.inner}),
                  step.widest_access(other, indexing.dtype, {indexing.split.inner}));
}

// Defines `indices`, for rows of `inner` units.
void write_indices(KernelWriter& out, const StepView& step, const Indexing& indexing,
                   size_t argument, int64_t inner) {
  const std::string fields[] = {
      out.argument(cat("const ", indexing.index_dtype), "values", argument),
      out.number("total", indexing.batch * indexing.index_count),
      out.number("length", indexing.index_count),
      out.number("outer", indexing.split.outer),
      out.number("extent", indexing.split.extent),
      out.size("inner", inner),
      out.fault(),
      out.number("step", static_cast<int64_t>(step.number))};
  out.line("const Indices<", indexing.index_dtype, ", I> indices{");
  for (const std::string& field : fields) out.line("    ", field, ',');
  out.line("};");
}

// The first three arguments of a function that works along an axis.
std::string axis_arguments(KernelWriter& out, int64_t threads, const AxisSplit& split) {
  const std::string count = out.number("count", threads);
  const std::string extent = out.number("extent", split.extent);
  return cat(count, ", ", extent, ", ", out.size("inner", split.inner));
}

int64_t count_of(const AxisSplit& split) { return split.outer * split.extent * split.inner; }

}  // namespace

template <>
StepCode write_step(const StepView& step, const GatherSpec& spec) {
  const Indexing& indexing = spec.indexing;
  const int64_t unit = copy_unit(step, indexing, 0, 2);
  const int64_t inner = indexing.split.inner * size_of(indexing.dtype) / unit;
  const int64_t count = indexing.batch * indexing.split.outer * indexing.index_count * inner;
  KernelWriter out(step, "gather", count >= step.tuning.large_count);
  write_indices(out, step, indexing, 1, inner);
  const std::string table = out.argument(cat("const ", type_of_size(unit)), "table", 0);
  const std::string result = out.argument(type_of_size(unit), "result", 2);
  out.line("gather(", out.number("count", count), ", ", table, ", indices, ", result, ");");
  return {{out.finish(count)}};
}

template <>
StepCode write_step(const StepView& step, const ScatterSpec& spec) {
  const Indexing& indexing = spec.indexing;
  const int64_t unit = spec.add ? size_of(indexing.dtype) : copy_unit(step, indexing, 1, 2);
  const std::string_view type = spec.add ? name_of(indexing.dtype) : type_of_size(unit);
  const int64_t inner = indexing.split.inner * size_of(indexing.dtype) / unit;
  const int64_t columns = indexing.batch * indexing.split.outer * inner;
  const int64_t useful = std::min({ceil_div(step.tuning.enough_blocks * kBlockThreads, columns),
                                   indexing.split.extent, indexing.index_count});
  const auto owners = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(useful)));
  KernelWriter out(step, "scatter", false);
  write_indices(out, step, indexing, 0, inner);
  const std::string updates = out.argument(cat("const ", type), "updates", 1);
  const std::string table = out.argument(type, "table", 2);
  const std::string count = out.number("count", columns * owners);
  out.line("scatter<", as_text(spec.add), ">(", count, ", ", out.number("owners", owners),
           ", indices, ", updates, ", ", table, ");");
  return {{out.finish(columns * owners)}};
}

template <>
StepCode write_step(const StepView& step, const CumSumSpec& spec) {
  const bool shares = spec.split.extent >= kWarpThreads && spec.split.inner < kFewestColumns;
  const int sharers = shares ? kWarpThreads : 1;
  const int64_t threads = spec.split.outer * spec.split.inner * sharers;
  KernelWriter out(step, "cumsum", false);
  const std::string source = out.argument(cat("const ", spec.dtype), "source", 0);
  const std::string result = out.argument(name_of(spec.dtype), "result", 1);
  out.line("cumsum<", as_text(spec.reverse), ", ", sharers, ">(",
           axis_arguments(out, threads, spec.split), ", ", source, ", ", result, ");");
  return {{out.finish(threads)}, 0, shares ? "a warp a line" : "a thread a line"};
}

// The passes go to and fro between the result and the scratch, and end in the result.
template <>
StepCode write_step(const StepView& step, const ArgSortSpec& spec) {
  const int64_t count = count_of(spec.split);
  const auto runs = static_cast<uint64_t>(ceil_div(spec.split.extent, kSortedRun));
  const auto merges = static_cast<int>(std::bit_width(runs - 1));
  StepCode code{.scratch_bytes = merges > 0 ? count * size_of(DType::kI64) : 0};
  for (int pass = 0; pass <= merges; ++pass) {
    const std::string_view function = pass == 0 ? "sort_runs" : "merge_runs";
    KernelWriter out(step, function, false);
    const auto order_after = [&](int which) {
      return (merges - which) % 2 == 0 ? out.argument("i64", "order", 1)
                                       : out.scratch("i64", "order");
    };
    std::string arguments = axis_arguments(out, count, spec.split);
    arguments += ", " + out.argument(cat("const ", spec.dtype), "source", 0);
    arguments += ", " + order_after(pass);
    if (pass > 0) {
      arguments += ", " + out.number("length", int64_t{kSortedRun} << (pass - 1));
      arguments += ", " + order_after(pass - 1);
    }
    out.line(function, '<', as_text(spec.descending), ">(", arguments, ");");
    code.launches.push_back(out.finish(count));
  }
  return code;
}

template <>
StepCode write_step(const StepView& step, const OverlapAddSpec& spec) {
  const int64_t count = count_of(spec.split);
  KernelWriter out(step, "overlap_add", count >= step.tuning.large_count);
  std::string arguments = axis_arguments(out, count, spec.split);
  arguments += ", " + out.size("positions", spec.positions);
  arguments += ", " + out.size("taps", spec.taps);
  arguments += ", " + out.size("stride", spec.stride);
  arguments += ", " + out.size("dilation", spec.dilation);
  arguments += ", " + out.argument(cat("const ", spec.dtype), "windows", 0);
  arguments += ", " + out.argument(name_of(spec.dtype), "result", 1);
  out.line("overlap_add(", arguments, ");");
  return {{out.finish(count)}};
}

}  // namespace mind::cuda

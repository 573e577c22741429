// The kernels that index, scan and sort.
#include <algorithm>
#include <bit>

#include "base/function_ref.h"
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

int merges_for(int64_t extent) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(ceil_div(extent, kSortedRun)) - 1));
}

using Pointer = FunctionRef<std::string(KernelWriter&)>;

// The passes go to and fro between `order` and the scratch that they add, and end in `order`.
void add_sort(StepCode& code, const StepView& step, const ArgSortSpec& spec, Pointer source,
              Pointer order) {
  const int64_t count = count_of(spec.split);
  const int merges = merges_for(spec.split.extent);
  for (int pass = 0; pass <= merges; ++pass) {
    const std::string_view function = pass == 0 ? "sort_runs" : "merge_runs";
    KernelWriter out(step, function, false);
    const auto order_after = [&](int which) {
      return (merges - which) % 2 == 0 ? order(out)
                                       : out.scratch("i64", "order", code.scratch_bytes);
    };
    std::string arguments = axis_arguments(out, count, spec.split);
    arguments += ", " + source(out);
    arguments += ", " + order_after(pass);
    if (pass > 0) {
      arguments += ", " + out.number("length", int64_t{kSortedRun} << (pass - 1));
      arguments += ", " + order_after(pass - 1);
    }
    out.line(function, '<', as_text(spec.descending), ">(", arguments, ");");
    code.launches.push_back(out.finish(count));
  }
  if (merges > 0) code.scratch_bytes += count * size_of(DType::kI64);
}

// With fewer indices, it costs less for each thread to read them all.
constexpr int64_t kFewestSortedIndices = 128;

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
  const bool sorts = indexing.index_count >= kFewestSortedIndices;
  const int64_t total = indexing.batch * indexing.index_count;
  const int64_t order_offset = total * size_of(DType::kI64);
  const auto rows = [](KernelWriter& out) { return out.scratch("i64", "rows"); };
  const auto order = [&](KernelWriter& out) { return out.scratch("i64", "order", order_offset); };
  StepCode code;
  // An update in place must know that all its indices are good before it starts.
  if (sorts || step.is_guarded()) {
    KernelWriter first(step, "resolve", false);
    write_indices(first, step, indexing, 0, inner);
    first.line("resolve_indices(indices, ", rows(first), ");");
    code = {{first.finish(total)}, 2 * order_offset};
  }
  KernelWriter out(step, "scatter", false);
  write_indices(out, step, indexing, 0, inner);
  std::string tensors = out.argument(cat("const ", type), "updates", 1);
  tensors += ", " + out.argument(type, "table", 2);
  int64_t threads = columns * indexing.index_count;
  if (sorts) {
    add_sort(code, step, {DType::kI64, {indexing.batch, indexing.index_count, 1}}, rows, order);
    const std::string count = out.number("count", threads);
    const std::string keys = rows(out);
    out.line("scatter_sorted<", as_text(spec.add), ">(", count, ", indices, ", keys, ", ",
             order(out), ", ", tensors, ");");
    code.strategy = "sorted by row";
  } else {
    const int64_t useful = std::min({ceil_div(step.tuning.enough_blocks * kBlockThreads, columns),
                                     indexing.split.extent, indexing.index_count});
    const auto owners = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(useful)));
    threads = columns * owners;
    const std::string count = out.number("count", threads);
    out.line("scatter<", as_text(spec.add), ">(", count, ", ", out.number("owners", owners),
             ", indices, ", tensors, ");");
  }
  code.launches.push_back(out.finish(threads));
  return code;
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

template <>
StepCode write_step(const StepView& step, const ArgSortSpec& spec) {
  StepCode code;
  add_sort(
      code, step, spec,
      [&](KernelWriter& out) { return out.argument(cat("const ", spec.dtype), "source", 0); },
      [](KernelWriter& out) { return out.argument("i64", "order", 1); });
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

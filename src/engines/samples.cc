#include "engines/samples.h"

#include <algorithm>
#include <cstring>

#include "model/signature.h"
#include "threads/pool.h"
#include "transforms/vmap.h"

namespace mind::engines {

bool restore_batch_axis(const Model& model, std::span<Tensor> arguments) {
  bool restored = false;
  for (size_t i = 0; i < std::min(arguments.size(), model.inputs().size()); ++i) {
    const InputSpec& input = model.inputs()[i];
    const Shape& shape = arguments[i].shape();
    if (shape.size() + 1 != std::ssize(input.shape) || !fits(input, shape.inserted(0, 1))) continue;
    arguments[i] = arguments[i].reshaped(shape.inserted(0, 1));
    restored = true;
  }
  return restored;
}

Shape without_batch_axis(const Shape& shape) {
  return !shape.empty() && shape[0] == 1 ? shape.from(1) : shape;
}

Model on_threads(const Model& model, int threads) {
  if (threads < 0 || threads > threads::kMaxThreads) {
    fail(Code::kInvalidArgument, "the thread count is ", threads, ", but must be from 1 to ",
         threads::kMaxThreads, ", or 0 for the default");
  }
  CompileOptions options = model.options();
  if (threads != 0) options.threads = threads;
  if (options.threads == 0) options.threads = threads::default_count();
  return options.threads == model.options().threads ? model : model.with_options(options);
}

Tensor small_copy(const TensorType& type, const std::byte* elements) {
  const int64_t bytes = type.byte_count();
  auto words = std::make_shared_for_overwrite<uint64_t[]>(bytes / sizeof(uint64_t) + 1);
  auto* const first = reinterpret_cast<std::byte*>(words.get());
  if (bytes > 0) std::memcpy(first, elements, bytes);
  return {type, std::shared_ptr<std::byte>(std::move(words), first)};
}

CallKey::CallKey(const Model& model, List<Tensor> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorType& type = arguments[i].type();
    const bool decides = i < model.inputs().size() && model.inputs()[i].decides_shapes;
    arguments_.push_back(decides ? small_copy(type, arguments[i].data()) : Tensor(type, nullptr));
  }
}

bool CallKey::matches(List<Tensor> arguments) const {
  return std::ranges::equal(arguments_, arguments, [](const Tensor& kept, const Tensor& given) {
    return kept.type() == given.type() &&
           (kept.data() == nullptr || kept.count() == 0 ||
            std::memcmp(kept.data(), given.data(), kept.byte_count()) == 0);
  });
}

std::shared_ptr<const Executable> compile_stacked(const Executable& sample,
                                                  const std::vector<bool>& stacked, int64_t rows,
                                                  const CompileOptions& options) {
  Builder builder;
  Values params;
  std::vector<MappedAxis> axes(stacked.size());
  for (size_t i = 0; i < stacked.size(); ++i) {
    TensorType type = sample.input_types()[i];
    if (stacked[i]) {
      type.shape = type.shape.inserted(0, rows);
      axes[i] = 0;
    }
    params.push_back(builder.param(type));
  }
  // From the optimised graph, so that folded weights, and so their packed copies, are shared.
  const GraphPtr graph = sample.fixed_graph();
  const auto one_row = [&](List<Value> row) { return builder.inline_graph(*graph, row); };
  return std::make_shared<Executable>(builder.finish(vmap(one_row, params, axes)), options);
}

int64_t rows_at_once(const Executable& sample, const std::vector<bool>& stacked) {
  constexpr int64_t kCachedBytes = 256 << 10;
  int64_t row_bytes = sample.plan().arena_bytes + 1;
  int64_t shared_bytes = 0;
  for (const TensorType& type : sample.output_types()) row_bytes += type.byte_count().word();
  for (const Constant& constant : sample.plan().constants) shared_bytes += constant.byte_count();
  for (size_t i = 0; i < stacked.size(); ++i) {
    (stacked[i] ? row_bytes : shared_bytes) += sample.input_types()[i].byte_count().word();
  }
  return std::max<int64_t>(1, std::max(kCachedBytes, shared_bytes) / row_bytes);
}

}  // namespace mind::engines

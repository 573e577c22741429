#include "ir/measure.h"

#include <algorithm>
#include <cstring>

#include "ir/primitives.h"

namespace mind {
namespace {

struct Hints final : ExtentMap {
  Dim convert(Dim extent) override {
    are_true &= knowledge_of(extent) == Knowledge::kGiven;
    return hint_of(extent);
  }
  bool are_true = true;
};

}  // namespace

std::optional<Tensor> present_value(Value elements) {
  const Builder& builder = elements.builder();
  if (builder.evaluator == nullptr) return std::nullopt;
  Builder fixed(builder.graph().sites());
  std::vector<NodeId> params;
  const std::optional<Graph> needed =
      subgraph(builder.graph(), {elements.id()}, [&](const Node& node) {
        const auto id = static_cast<NodeId>(&node - &builder.graph()[0]);
        if (node.op == Op::kParam) params.push_back(id);
        return node.op != Op::kParam || builder.argument(id) != nullptr;
      });
  if (!needed) return std::nullopt;
  std::ranges::sort(params);
  Hints hints;
  Values arguments;
  for (const NodeId id : params) {
    const Tensor& argument = *builder.argument(id);
    TensorType type = argument.type();
    for (Dim& extent : type.shape) extent = hints.convert(extent);
    if (!hints.are_true) return std::nullopt;
    arguments.push_back(prim::constant(fixed, Tensor(type, argument.storage())));
  }
  // Whether a mistake is reached at all is for the run to decide.
  try {
    const GraphPtr graph = fixed.finish(fixed.inline_graph(*needed, arguments, false, &hints));
    if (hints.are_true) return builder.evaluator(*graph)[0];
  } catch (const Error& error) {
    if (hints.are_true && error.code != Code::kIndexOutOfBounds) throw;
  }
  return std::nullopt;
}

Shape measure(Value elements, bool is_count) {
  const bool is_integers = !is_float(elements.dtype());
  if (elements.dtype() == DType::kU64) {
    elements = prim::elementwise(
        ScalarOp::kMin, {elements, prim::extent(elements.builder(), kMostMeasured, DType::kU64)});
  }
  elements = prim::cast(elements, is_integers ? DType::kI64 : compute_dtype(elements.dtype()));
  const int64_t count = int64_t{elements.count()} * (elements.dtype() == DType::kF64 ? 2 : 1);
  if (count > kMaxRank) fail_rank_limit();
  if (count == 0) return {};
  const bool is_known = elements.node().is_constant && !elements.node().is_symbolic;
  if (elements.builder().is_in_region() && !is_known) fail_to_measure_in_region();
  const std::optional<Tensor> now = present_value(elements);
  const std::vector<int64_t> values = now ? measured_values(*now) : std::vector<int64_t>();
  if (is_known && now) return Dims(values);
  const Builder& builder = elements.builder();
  std::shared_ptr<Symbols> table = builder.graph().symbols();
  if (table == nullptr)
    table = builder.symbols != nullptr ? builder.symbols : std::make_shared<Symbols>();
  if (table->symbols().size() >= kMostMeasures)
    fail(Code::kLimit, "over ", kMostMeasures, " extents depend on data");
  Shape symbols;
  for (int64_t i = 0; i < count; ++i) {
    const size_t position = table->symbols().size();
    symbols.push_back(table->add_symbol(
        cat("n", position), now ? Knowledge::kGiven : Knowledge::kOpen,
        now ? values[i] : Symbols::generic_hint(position), is_count ? 0 : -kMostMeasured - 1));
  }
  prim::emit(attrs::Measure{symbols}, {elements});
  return symbols;
}

std::vector<int64_t> measured_values(const Tensor& elements) {
  std::vector<int64_t> values;
  if (elements.dtype() == DType::kI64) {
    for (const int64_t value : elements.elements<int64_t>())
      values.push_back(std::clamp(value, -kMostMeasured, kMostMeasured));
    return values;
  }
  std::vector<uint32_t> words(elements.byte_count() / sizeof(uint32_t));
  std::memcpy(words.data(), elements.data(), elements.byte_count());
  return {words.begin(), words.end()};
}

}  // namespace mind

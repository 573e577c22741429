#include "ir/replay.h"

#include "ir/measure.h"

namespace mind {
namespace {

class Replay final : public ExtentMap {
 public:
  explicit Replay(Substitution values) : values_(std::move(values)) { check_conditions(); }

  Dim convert(Dim extent) override {
    if (const std::optional<Dim> value = values_.find(extent)) return *value;
    fail(Code::kInvalidGraph, "nothing gives the extent ", extent, " a value");
  }

  void measure(const Shape& symbols, Value elements) override {
    const Shape measured = mind::measure(elements, symbols[0].expression()->least >= 0);
    for (int i = 0; i < symbols.size(); ++i) values_.set(symbols[i], measured[i]);
    check_conditions();
  }

 private:
  void check_conditions() {
    if (const Condition* broken = values_.broken_condition())
      throw broken_condition_error(*broken, values_);
  }

  Substitution values_;
};

}  // namespace

Substitution match_params(const Graph& graph, List<TensorType> arguments) {
  MIND_CHECK(arguments.size() == graph.params().size());
  Substitution values(*graph.symbols());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Shape& shape = graph[graph.params()[i]].shape();
    MIND_CHECK(shape.size() == arguments[i].shape.size());
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Expression* const extent = shape[axis].expression();
      if (extent != nullptr && extent->kind == Expression::Kind::kSymbol &&
          !values.find(shape[axis]))
        values.set(shape[axis], arguments[i].shape[axis]);
    }
  }
  return values;
}

Values replay(Builder& builder, const Graph& graph, List<Value> arguments) {
  if (graph.symbols() == nullptr) return builder.inline_graph(graph, arguments);
  Replay extents(match_params(graph, types_of(arguments)));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorType& declared = *graph[graph.params()[i]].type;
    TensorType type = declared;
    for (Dim& extent : type.shape) extent = extents.convert(extent);
    if (!must_equal(type, arguments[i].type()))
      fail(Code::kBadInput, "input number ", i + 1, " should be ", declared, ", but is ",
           arguments[i].type());
  }
  return builder.inline_graph(graph, arguments, true, &extents);
}

GraphPtr converted(const Graph& graph, FunctionRef<Dim(Dim)> convert) {
  struct Converter final : ExtentMap {
    explicit Converter(FunctionRef<Dim(Dim)> given) : function(given) {}
    Dim convert(Dim extent) override { return function(extent); }
    FunctionRef<Dim(Dim)> function;
  } extents(convert);

  Builder builder(graph.sites());
  Values params;
  for (const NodeId id : graph.params()) {
    TensorType type = *graph[id].type;
    for (Dim& extent : type.shape) extent = convert(extent);
    builder.site = graph[id].site;
    params.push_back(builder.param(type));
  }
  builder.site = 0;
  return builder.finish(builder.inline_graph(graph, params, true, &extents));
}

GraphPtr with_present_extents(const GraphPtr& graph) {
  if (graph->symbols() == nullptr) return graph;
  return converted(*graph, [](Dim extent) {
    if (knowledge_of(extent) != Knowledge::kGiven)
      fail(Code::kBadInput, "a shape depends on data, so the inputs' values must be given");
    return Dim(hint_of(extent));
  });
}

Error broken_condition_error(const Condition& condition, Substitution& values) {
  std::string found;
  for (const Dim symbol : symbols_in({condition.value}))
    found +=
        cat(found.empty() ? "" : " and ", symbol, " is ", values.find(symbol).value_or(symbol));
  return {Code::kBadInput, cat("the model needs ", condition, ", but ", found)};
}

}  // namespace mind

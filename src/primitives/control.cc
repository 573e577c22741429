// The types of branches, loops and effects. src/transforms and src/plan each have a file for them.
#include <algorithm>

#include "base/format.h"
#include "primitives/definition.h"
#include "transforms/custom_gradient.h"

namespace mind {
namespace {

const TensorType kNoTensor{DType::kBool, {0}};
const TensorType kFlag{DType::kBool, {}};
const TensorType kCounter{DType::kI64, {}};

bool types_match(const Graph& a, std::span<const NodeId> in_a, const Graph& b,
                 std::span<const NodeId> in_b) {
  return std::equal(in_a.begin(), in_a.end(), in_b.begin(), in_b.end(),
                    [&](NodeId x, NodeId y) { return must_equal(*a[x].type, *b[y].type); });
}

void expect_same_results(std::string_view problem, const Graph& a, std::span<const NodeId> in_a,
                         const Graph& b, std::span<const NodeId> in_b) {
  if (in_a.size() != in_b.size()) {
    fail(Code::kTypeMismatch, problem, ": ", in_a.size(), " values and ", in_b.size());
  }
  for (size_t i = 0; i < in_a.size(); ++i) {
    const TensorType& first = *a[in_a[i]].type;
    const TensorType& second = *b[in_b[i]].type;
    if (first != second) fail(Code::kTypeMismatch, problem, ": ", first, " and ", second);
  }
}

void expect_flag(const Typing& t, const TensorType& type) {
  if (type != kFlag) fail(Code::kTypeMismatch, t.name, " needs one bool to test, not ", type);
}

void expect_gradient_region(const Typing& t) {
  const Graph& rule = t.node.region(kGradientRegion);
  const auto captures = t.node.operands.subspan(1);
  const auto results = std::span(t.node.region().outputs());
  const auto params = std::span(rule.params());
  t.require(params.size() == captures.size() + results.size() && !results.empty() &&
            results.size() <= rule.outputs().size() && rule.outputs().size() <= captures.size());
  t.require(types_match(t.graph, captures, rule, params.first(captures.size())) &&
            types_match(t.node.region(), results, rule, params.subspan(captures.size())) &&
            types_match(t.node.region(), results, t.graph, captures.first(results.size())) &&
            types_match(t.graph, captures.first(rule.outputs().size()), rule, rule.outputs()));
}

}  // namespace

template <>
struct Definition<attrs::If> : attrs::If {
  TensorType type(const Typing& t) const {
    t.require(!t.node.operands.empty() && t.node.payload != nullptr);
    const std::span regions(t.node.payload->regions);
    t.require(regions.size() == kGradientRegion || regions.size() == kGradientRegion + 1);
    expect_flag(t, t.operand(0));
    if (has_custom_gradient(t.node)) expect_gradient_region(t);
    for (const GraphPtr& region : regions.first(kGradientRegion)) {
      t.require(types_match(t.graph, t.node.operands.subspan(1), *region, region->params()));
    }
    const Graph& taken = t.node.region(0);
    const Graph& otherwise = t.node.region(1);
    expect_same_results("the two branches give different results", taken, taken.outputs(),
                        otherwise, otherwise.outputs());
    return kNoTensor;
  }
};
template struct Rules<attrs::If>;

template <>
struct Definition<attrs::Loop> : attrs::Loop {
  TensorType type(const Typing& t) const {
    t.require(t.node.payload != nullptr && t.node.payload->regions.size() == 1);
    t.require(carried_count >= 0 &&
              carried_count <= std::ssize(t.node.operands) - kFirstCarriedOperand);
    const Graph& body = t.node.region();
    t.require(t.operand(0) == kCounter && !body.params().empty() && !body.outputs().empty());
    t.require(*body[body.params()[0]].type == kCounter);
    expect_flag(t, t.operand(1));
    expect_flag(t, *body[body.outputs()[0]].type);
    const auto passed = t.node.operands.subspan(kFirstCarriedOperand);
    t.require(types_match(t.graph, passed, body,
                          std::span(body.params()).subspan(kFirstCarriedInRegion)));
    expect_same_results("the loop changes the type of what it carries", t.graph,
                        passed.first(carried_count), body,
                        std::span(body.outputs()).subspan(kFirstCarriedInRegion));
    return kNoTensor;
  }
};
template struct Rules<attrs::Loop>;

template <>
struct Definition<attrs::Result> : attrs::Result {
  TensorType type(const Typing& t) const {
    const Node& source = t.graph[t.node.operands[0]];
    const Graph& region = source.region();
    const auto results =
        std::span(region.outputs()).subspan(source.op == Op::kLoop ? kFirstCarriedInRegion : 0);
    t.require(index >= 0 && index < std::ssize(results));
    return *region[results[index]].type;
  }
};
template struct Rules<attrs::Result>;

template <>
struct Definition<attrs::Print> : attrs::Print {
  TensorType type(const Typing& t) const {
    t.require(t.node.payload != nullptr && !t.node.operands.empty());
    const std::vector<std::string>& texts = t.node.payload->texts;
    const size_t count = t.node.operands.size();
    t.require(texts.size() == count || texts.size() == 2 * count - 1);
    expect_flag(t, t.operand(0));
    for (size_t i = count; i < texts.size(); ++i)
      Format::parse(texts[i]).expect_to_suit(t.operand(1 + i - count).dtype);
    return kNoTensor;
  }
};
template struct Rules<attrs::Print>;

template <>
struct Definition<attrs::Assert> : attrs::Assert {
  TensorType type(const Typing& t) const {
    t.require(t.node.payload != nullptr && t.node.payload->texts.size() == 1);
    expect_flag(t, t.operand(0));
    return kNoTensor;
  }
};
template struct Rules<attrs::Assert>;

template <>
struct Definition<attrs::Measure> : attrs::Measure {
  TensorType type(const Typing& t) const {
    const TensorType& elements = t.operand(0);
    const int words = elements.dtype == DType::kF64 ? 2 : 1;
    t.require(elements.dtype == DType::kI64 || elements.dtype == DType::kF32 || words == 2);
    t.require(!symbols.empty() && surely_equal(elements.shape.product() * words, symbols.size()));
    for (const Dim symbol : symbols)
      t.require(!symbol.is_fixed() && symbol.expression()->kind == Expression::Kind::kSymbol);
    return kNoTensor;
  }
};
template struct Rules<attrs::Measure>;

}  // namespace mind

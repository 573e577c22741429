#include <gtest/gtest.h>

#include <algorithm>

#include "ir/builder.h"
#include "ops/elementwise.h"
#include "transforms/rows.h"
#include "verify/fingerprint.h"
#include "verify/verifier.h"

namespace mind::verify {
namespace {

std::vector<Tensor> inputs_for(const Model& model, int64_t rows) {
  std::vector<Tensor> inputs;
  for (const Tensor& placeholder : model.placeholders(rows)) {
    const Tensor& tensor = inputs.emplace_back(placeholder.type());
    for (int64_t i = 0; i < tensor.count(); ++i) {
      tensor.set(i, Scalar::of(tensor.dtype(), static_cast<double>(i * 37 % 101) / 50));
    }
  }
  return inputs;
}

std::vector<Check> failures_of(const Verifier& verifier) {
  std::vector<Check> failures;
  const auto keep = [&](const Check& check) {
    if (!check.matches) failures.push_back(check);
  };
  verifier.check_configurations(keep);
  verifier.check_batch_splits(keep);
  return failures;
}

// The graph as a machine with a wrong kernel for exp would run it. With `if_fused`, the kernel is
// wrong only where its result never reaches memory.
GraphPtr with_wrong_exp(const Graph& graph, bool if_fused) {
  static constexpr int64_t kWrong[] = {static_cast<int64_t>(ScalarOp::kFastExp)};
  auto copy = std::make_shared<Graph>(graph.sites());
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    if (node.op == Op::kParam) {
      copy->append_param(*node.type, node.site);
      continue;
    }
    const bool is_output = std::ranges::count(graph.outputs(), id) != 0;
    if (node.is(ScalarOp::kExp) && !(if_fused && is_output)) node.attr_words = kWrong;
    PayloadPtr payload;
    if (has_regions(node.op)) {
      std::vector<GraphPtr> regions = node.payload->regions;
      for (GraphPtr& region : regions) region = with_wrong_exp(*region, if_fused);
      payload = region_payload(regions);
      node.payload = payload.get();
    }
    copy->append(node, node.operands);
  }
  copy->set_outputs(graph.outputs());
  return copy;
}

using When = bool (*)(const CompileOptions&, List<Tensor>);

Backend wrong_exp(When when, bool if_fused = false) {
  return [=](const GraphPtr& graph, List<Tensor> inputs, const CompileOptions& options) {
    return run_on_cpu(when(options, inputs) ? with_wrong_exp(*graph, if_fused) : graph, inputs,
                      options);
  };
}

bool in_tier_1(const CompileOptions& options, List<Tensor> /*inputs*/) { return options.tier == 1; }

constexpr const char* kChain = R"(fn main(x: Tensor<f32, [batch, 20]>) {
  let a = x * 3.0 - 1.0;
  let b = exp(a);
  let c = b + x;
  sum(c * c, axis=1)
})";

Verifier verifier_of(const char* source, Backend backend = run_on_cpu) {
  const Model model = Model::from_text(source);
  return {model, inputs_for(model, 9), std::move(backend)};
}

void expect_exp_on_line(const Check& check, uint32_t line) {
  EXPECT_FALSE(check.matches);
  const NodeName node = check.node.value_or(NodeName{});
  EXPECT_EQ(node.what, "exp giving f32[9, 20]");
  EXPECT_EQ(node.place.line, line);
}

TEST(Verify, PassesTheRealKernels) { EXPECT_TRUE(failures_of(verifier_of(kChain)).empty()); }

TEST(Verify, NamesAWrongKernelAndOnlyTheRunsThatUseIt) {
  const std::vector<Check> failures = failures_of(verifier_of(kChain, wrong_exp(in_tier_1)));
  ASSERT_EQ(failures.size(), 3 + cpu::supported_isas().size());
  for (const Check& check : failures) EXPECT_NE(check.name.find("tier 1"), std::string::npos);
  expect_exp_on_line(failures[0], 3);
}

TEST(Verify, NamesTheReaderOfAKernelThatIsWrongOnlyWhenFused) {
  const std::vector<Check> failures = failures_of(verifier_of(kChain, wrong_exp(in_tier_1, true)));
  ASSERT_FALSE(failures.empty());
  EXPECT_EQ(failures[0].node.value_or(NodeName{}).place.line, 4U);
}

TEST(Verify, LooksInsideLoopsAndBranches) {
  constexpr const char* kLoop = R"(fn main(x: Tensor<f32, [batch, 20]>) {
    let mut y = x;
    for i in 0..40 {
      if sum(y) > 0.0 {
        y = exp(-y);
      }
    }
    y
  })";
  const std::vector<Check> failures = failures_of(verifier_of(kLoop, wrong_exp(in_tier_1)));
  ASSERT_FALSE(failures.empty());
  expect_exp_on_line(failures[0], 5);
}

TEST(Verify, CatchesAKernelThatIsWrongForOneRow) {
  const When for_one_row = [](const CompileOptions&, List<Tensor> x) { return x[0].count() == 20; };
  const std::vector<Check> failures = failures_of(verifier_of(kChain, wrong_exp(for_one_row)));
  ASSERT_EQ(failures.size(), 1U);
  EXPECT_EQ(failures[0].name, "batch split as 1 + 8");
  expect_exp_on_line(failures[0], 3);
}

TEST(Verify, ComparesWhatIsPrinted) {
  const char* source = "fn main(x: Tensor<f32, [batch, 20]>) {\n print(sum(exp(x)));\n}";
  const std::vector<Check> failures = failures_of(verifier_of(source, wrong_exp(in_tier_1)));
  ASSERT_FALSE(failures.empty());
  expect_exp_on_line(failures[0], 2);
}

TEST(Verify, NamesAWrongKernelOnAnotherMachine) {
  const When always = [](const CompileOptions&, List<Tensor>) { return true; };
  const Record theirs = parse_record(to_json(verifier_of(kChain, wrong_exp(always)).record()), "r");
  expect_exp_on_line(verifier_of(kChain).check_against(theirs, "r"), 3);
}

TEST(Fingerprint, FollowsTheExpressionAndNotTheOrderOfStaging) {
  const auto staged = [](bool left_first, double factor) {
    Builder builder;
    const Value x = builder.param({DType::kF32, {3}});
    const Value first = left_first ? x * factor : x + 1.0;
    const Value second = left_first ? x + 1.0 : x * factor;
    return fingerprint(*builder.finish({left_first ? first - second : second - first}));
  };
  EXPECT_EQ(staged(true, 2), staged(false, 2));
  EXPECT_NE(staged(true, 2), staged(true, 3));
}

struct RowCase {
  const char* expression;
  std::optional<int> axis;  // Of the result's rows, if they are independent.
};

// x is [n, 4, 4], w is [4, 4], and i is [n] of i32. With n = 4 no axis stands out by its extent.
TEST(IndependentRows, AreProvedOnlyWhereSplittingChangesNothing) {
  const RowCase cases[] = {
      {"softmax(x @ w + w[0])", 0},
      {"w @ x", 0},
      {"w @ transpose(x[:, 0])", 1},
      {"transpose(x, [1, 2, 0])", 2},
      {"sum(transpose(x, [1, 0, 2]), axis=0)", 0},
      {"reshape(reshape(x, [n * 4, 4]) @ w, [n, 16])", 0},
      {"reshape(x, [n * 4, 4])", 0},
      {"layer_norm(x)[:, 1:3]", 0},
      {"attention(x, x, x, causal=true)", 0},
      {"concat([x, zeros([n, 1, 4])], axis=1)", 0},
      {"cumsum(sort(x), axis=1)", 0},
      {"w[i]", 0},
      {"maxpool2d(conv2d(reshape(x, [n, 4, 4, 1]), reshape(w, [2, 2, 1, 4]), 1, Same), 3, 2, Same)",
       0},
      {"{ let mut h = zeros([n, 4]); for t in 0..4 { h = tanh(h @ w + x[:, t]); } h }", 0},
      {"if sum(w) > 0.0 { x } else { -x }", 0},
      {"w @ w", transforms::kNoRows},
      {"x / n as f32", {}},
      {"x - mean(x, axis=0)", {}},
      {"softmax(x, axis=0)", {}},
      {"cumsum(x, axis=0)", {}},
      {"sort(x, axis=0)", {}},
      {"x[::-1]", {}},
      {"x[0]", {}},
      {"x[i]", {}},
      {"i + arange(n) as i32", {}},
      {"dropout(x, 0.5, seed=1)", {}},
      {"concat([x, x], axis=0)", {}},
      {"reshape(x, [4, n, 4])", {}},
      {"x[:, 0] @ transpose(x[:, 0])", {}},
      {"transpose(x[:, 0]) @ x[:, 0]", {}},
      {"if sum(x) > 0.0 { x } else { -x }", {}},
      {"{ let mut y = x; for t in 0..n { y = tanh(y); } y }", {}},
      {"{ let mut y = x; for t in 0..3 { y = y - max(y); } y }", {}},
      {"{ print(1); x }", {}},
  };
  for (const auto& [expression, axis] : cases) {
    SCOPED_TRACE(expression);
    const Model model = Model::from_text(
        cat("fn main(x: Tensor<f32, [n, 4, 4]>, w: Tensor<f32, [4, 4]>, i: Tensor<i32, [n]>) {",
            "let result = ", expression, "; result }"));
    const GraphPtr graph = model.stage_open().graph;
    const auto proof =
        transforms::independent_rows(*graph, (*graph)[graph->params()[0]].shape()[0]);
    EXPECT_EQ(proof ? std::optional((*proof)[graph->outputs()[0]]) : std::nullopt, axis);
    const Verifier verifier(model, inputs_for(model, 9));
    const auto expect_match = [&](const Check& check) { EXPECT_EQ(check.hash, verifier.hash()); };
    EXPECT_EQ(verifier.check_batch_splits(expect_match), axis.has_value());
  }
}

}  // namespace
}  // namespace mind::verify

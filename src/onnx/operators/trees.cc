#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/forest_tables.h"
#include "onnx/operators/classical.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;
using Test = DecisionNode::Test;

std::vector<double> numbers_or_tensor(const NodeView& node, const std::string& name) {
  return node.numbers(node.has_attribute(name) ? name : name + "_as_tensor");
}

template <class T>
std::vector<T> of_length(std::vector<T> list, size_t length, std::string_view name) {
  require(list.size() == length, name, " has ", list.size(), " entries, and not ", length);
  return list;
}

std::vector<int64_t> column(const NodeView& node, const std::string& name, size_t length) {
  return of_length(node.integers(name), length, name);
}

// What both forms of the attributes give alike.
std::vector<DecisionNode> nodes_with(const NodeView& node, const std::vector<double>& values) {
  const size_t count = values.size();
  const std::vector<int64_t> features = column(node, "nodes_featureids", count);
  const std::vector<int64_t> if_true = column(node, "nodes_truenodeids", count);
  const std::vector<int64_t> if_false = column(node, "nodes_falsenodeids", count);
  const std::vector<int64_t> for_nan = node.integers("nodes_missing_value_tracks_true");
  std::vector<DecisionNode> nodes(count);
  for (size_t i = 0; i < count; ++i)
    nodes[i] = {Test::kLeaf, i < for_nan.size() && for_nan[i] != 0,
                features[i], values[i],
                if_true[i],  if_false[i]};
  return nodes;
}

// Here a node is named by its tree and a number, and a tree's first node is its root. `votes`
// starts the names of the leaves' attributes.
DecisionTrees numbered_trees(const NodeView& node, const std::string& votes) {
  constexpr std::string_view kTests[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                         "BRANCH_EQ",  "BRANCH_NEQ", "",           "LEAF"};
  DecisionTrees trees{nodes_with(node, numbers_or_tensor(node, "nodes_values"))};
  const size_t count = trees.nodes.size();
  const std::vector<std::string_view> tests =
      of_length(node.texts("nodes_modes"), count, "nodes_modes");
  const std::vector<int64_t> owners = column(node, "nodes_treeids", count);
  const std::vector<int64_t> numbers = column(node, "nodes_nodeids", count);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto name_of = [&](int64_t i) { return std::pair(owners[i], numbers[i]); };
  if (!std::ranges::is_sorted(order, {}, name_of)) std::ranges::sort(order, {}, name_of);
  require(std::ranges::adjacent_find(order, {}, name_of) == order.end(),
          "two nodes of a tree have one number");
  // Most files list each tree's nodes in the order of their numbers.
  const auto position = [&](int64_t tree, int64_t number, int64_t guess) {
    if (guess >= 0 && guess < std::ssize(order) && name_of(guess) == std::pair(tree, number))
      return guess;
    const auto found = std::ranges::lower_bound(order, std::pair(tree, number), {}, name_of);
    require(found != order.end() && name_of(*found) == std::pair(tree, number), "tree ", tree,
            " has no node ", number);
    return *found;
  };
  const auto after = [](int64_t root, int64_t number) {
    return root + std::clamp<int64_t>(number, 0, INT32_MAX);
  };
  for (size_t i = 0; i < count; ++i) {
    if (i == 0 || owners[i] != owners[i - 1]) trees.roots.push_back(static_cast<int64_t>(i));
    DecisionNode& own = trees.nodes[i];
    own.test = static_cast<Test>(std::ranges::find(kTests, tests[i]) - kTests);
    require(own.test <= Test::kLeaf && own.test != Test::kMember, "a node has the mode ",
            quote(tests[i]));
    if (own.test == Test::kLeaf) continue;
    for (int64_t* const child : {&own.if_true, &own.if_false})
      *child = position(owners[i], *child, after(trees.roots.back(), *child));
  }
  const std::vector<double> weights = numbers_or_tensor(node, votes + "_weights");
  const std::vector<int64_t> targets = column(node, votes + "_ids", weights.size());
  const std::vector<int64_t> voters = column(node, votes + "_treeids", weights.size());
  const std::vector<int64_t> leaves = column(node, votes + "_nodeids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    const bool is_listed = voters[i] >= 0 && voters[i] < std::ssize(trees.roots);
    const int64_t leaf =
        position(voters[i], leaves[i], is_listed ? after(trees.roots[voters[i]], leaves[i]) : -1);
    trees.nodes[leaf].votes.emplace_back(targets[i], weights[i]);
  }
  return trees;
}

// Here the leaves have a list of their own.
DecisionTrees listed_trees(const NodeView& node) {
  DecisionTrees trees{nodes_with(node, node.numbers("nodes_splits")), node.integers("tree_roots")};
  const size_t count = trees.nodes.size();
  const std::vector<int64_t> tests = column(node, "nodes_modes", count);
  const std::vector<int64_t> ends_if_true = column(node, "nodes_trueleafs", count);
  const std::vector<int64_t> ends_if_false = column(node, "nodes_falseleafs", count);
  const std::vector<double> members = node.numbers("membership_values");
  auto next_member = members.begin();
  const auto position = [&](int64_t id, int64_t is_leaf) {
    const bool is_valid = id >= 0 && id < (is_leaf != 0 ? INT32_MAX : static_cast<int64_t>(count));
    return !is_valid ? -1 : is_leaf != 0 ? static_cast<int64_t>(count) + id : id;
  };
  for (size_t i = 0; i < count; ++i) {
    require(tests[i] >= 0 && tests[i] < static_cast<int>(Test::kLeaf), "a node has the mode ",
            tests[i]);
    DecisionNode& own = trees.nodes[i];
    own.test = static_cast<Test>(tests[i]);
    own.if_true = position(own.if_true, ends_if_true[i]);
    own.if_false = position(own.if_false, ends_if_false[i]);
    if (own.test != Test::kMember) continue;
    require(next_member != members.end(), "membership_values has too few sets");
    const auto end =
        std::find_if(next_member, members.end(), [](double value) { return std::isnan(value); });
    own.members.assign(next_member, end);
    next_member = end == members.end() ? end : end + 1;
  }
  const std::vector<double> weights = node.numbers("leaf_weights");
  const std::vector<int64_t> targets = column(node, "leaf_targetids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i)
    trees.nodes.push_back({.votes = {{targets[i], weights[i]}}});
  return trees;
}

// In the order of TreeEnsemble's numbers.
enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };

// `describe` may add one integer of its own, which comes back as `note`.
struct Scores {
  Value values;
  int64_t note;
};

Scores run_forest(const NodeView& node, Aggregate aggregate,
                  FunctionRef<DecisionTrees(int64_t& note)> describe) {
  const DType dtype = node[0].dtype() == DType::kF64 ? DType::kF64 : DType::kF32;
  const ReduceKind combine = aggregate == Aggregate::kMin   ? ReduceKind::kMin
                             : aggregate == Aggregate::kMax ? ReduceKind::kMax
                                                            : ReduceKind::kSum;
  const Values tables = node.prepared([&] {
    int64_t note = 0;
    DecisionTrees trees = describe(note);
    require(trees.targets >= 1 && trees.targets <= 1 << 24, "it cannot have ", trees.targets,
            " targets");
    trees.combine = combine;
    std::vector<Tensor> made = forest_tables(trees, dtype);
    made.push_back(Tensor::of<int64_t>({2}, {trees.targets, note}));
    return made;
  });
  const auto fact = [&](size_t table, int64_t i) {
    return node.known(tables[table]).at(i).as<int64_t>();
  };
  Value x = feature_rows(node, dtype);
  require(must_be_at_most(fact(4, 0), x.shape()[1]), "its trees read ", fact(4, 0),
          " features, but the input is ", node[0].shape());
  if (fact(4, 1) != 0) x = flatten(stack({x, -x}, 2), 1);
  Value y = prim::emit(attrs::Forest{combine, fact(5, 0)},
                       {x, tables[0], tables[1], tables[2], tables[3]});
  if (aggregate == Aggregate::kAverage) y = y / tables[2].shape()[0];
  // A target that no leaf votes for is 0.
  if (combine != ReduceKind::kSum)
    y = where(eq(y, combine == ReduceKind::kMin ? HUGE_VAL : -HUGE_VAL), 0, y);
  return {y, fact(5, 1)};
}

Value with_base(const NodeView& node, Value scores, const std::vector<double>& base) {
  if (base.empty()) return scores;
  require(std::ssize(base) == scores.shape()[1], "base_values has ", base.size(), " entries for ",
          scores.shape()[1], " scores");
  return scores + constant_list(node.builder(), base, scores.dtype());
}

Results ensemble(const NodeView& node) {
  const auto describe = [&](int64_t& /*note*/) {
    DecisionTrees trees = listed_trees(node);
    trees.targets = node.integer("n_targets");
    return trees;
  };
  const Value y =
      run_forest(node, static_cast<Aggregate>(node.integer("aggregate_function", 1)), describe)
          .values;
  return cast(transformed(y, static_cast<Transform>(node.integer("post_transform", 0))),
              node[0].dtype());
}

Results regress(const NodeView& node) {
  const auto describe = [&](int64_t& /*note*/) {
    DecisionTrees trees = numbered_trees(node, "target");
    trees.targets = node.integer("n_targets");
    return trees;
  };
  const Aggregate aggregate =
      node.has_attribute("aggregate_function")
          ? node.choice<Aggregate>("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"})
          : Aggregate::kSum;
  const Value y = with_base(node, run_forest(node, aggregate, describe).values,
                            numbers_or_tensor(node, "base_values"));
  return cast(transformed(y, transform_of(node)), DType::kF32);
}

// With two classes, the leaves may give only the second one's score, under either number.
Results classify(const NodeView& node) {
  const int64_t classes = class_count(node);
  const auto describe = [&](int64_t& has_negative_votes) {
    DecisionTrees trees = numbered_trees(node, "class");
    const std::vector<int64_t> voted = node.integers("class_ids");
    const bool has_one_score =
        classes == 2 && std::ranges::adjacent_find(voted, std::not_equal_to()) == voted.end();
    trees.targets = has_one_score ? 1 : classes;
    for (DecisionNode& leaf : trees.nodes) {
      for (auto& [target, weight] : leaf.votes) {
        if (has_one_score && target == 1) target = 0;
        has_negative_votes |= weight < 0 ? 1 : 0;
      }
    }
    return trees;
  };
  const auto [sums, has_negative_votes] = run_forest(node, Aggregate::kSum, describe);
  std::vector<double> base = numbers_or_tensor(node, "base_values");
  const Transform how = transform_of(node);
  if (sums.shape()[1] == classes) {
    const Value scores = with_base(node, sums, base);
    return {labels_at(node, argmax(scores, {1})), cast(transformed(scores, how), DType::kF32)};
  }
  if (base.size() == 2) base.erase(base.begin());
  const Value score = with_base(node, sums, base);
  const bool is_probability = has_negative_votes == 0 && how != Transform::kLogistic;
  return {labels_at(node, cast(gt(flatten(score), is_probability ? 0.5 : 0), DType::kI64)),
          cast(two_columns(score, is_probability, how), DType::kF32)};
}

#define MIND_NUMBERED_NODES                                                                  \
  "base_values base_values_as_tensor>=3 nodes_falsenodeids nodes_featureids nodes_hitrates " \
  "nodes_hitrates_as_tensor>=3 nodes_missing_value_tracks_true nodes_modes nodes_nodeids "   \
  "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor>=3 "

constexpr Operator kOperators[] = {
    {"TreeEnsemble",
     5,
     ensemble,
     {"X",
      "aggregate_function(0|1|2|3) leaf_targetids leaf_weights membership_values n_targets "
      "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
      "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
      "nodes_truenodeids post_transform(0|1|2|3|4) tree_roots"}},
    {"TreeEnsembleClassifier", 1, classify,
     scored(MIND_NUMBERED_NODES "class_ids class_nodeids class_treeids class_weights "
                                "class_weights_as_tensor>=3 classlabels_int64s classlabels_strings",
            "Y Z")},
    {"TreeEnsembleRegressor", 1, regress,
     scored(MIND_NUMBERED_NODES
            "aggregate_function(SUM|AVERAGE|MIN|MAX) n_targets target_ids "
            "target_nodeids target_treeids target_weights target_weights_as_tensor>=3")},
};

#undef MIND_NUMBERED_NODES

}  // namespace

Family tree_operators() { return classical_family("ai.onnx.ml tree ensembles", kOperators); }

}  // namespace mind::onnx

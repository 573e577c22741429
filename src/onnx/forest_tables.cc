#include "onnx/forest_tables.h"

#include <algorithm>
#include <cmath>

#include "base/float_mode.h"
#include "base/forest_tables.h"
#include "onnx/operator.h"

namespace mind::onnx {
namespace {

using Test = DecisionNode::Test;

// Nodes are added after their children, and the table is turned around at the end.
template <class T>
class Tabulator {
 public:
  explicit Tabulator(const DecisionTrees& trees)
      : given_(trees), places_(trees.nodes.size(), kUnseen) {
    require(!trees.roots.empty(), "it has no trees");
    for (const int64_t root : trees.roots) add_tree(root);
  }

  std::vector<Tensor> tables() {
    const auto last = static_cast<int32_t>(nodes_.size() - 1);
    std::vector<int32_t> nodes;
    for (int32_t i = last; i >= 0; --i) {
      const auto& [feature, children, leaf] = nodes_[i];
      nodes.insert(nodes.end(), {negates_ ? feature : feature / 2, last - children[0],
                                 last - children[1], leaf});
    }
    std::ranges::reverse(thresholds_);

    int64_t width = 1;
    for (const Tree& tree : trees_)
      width = std::max(width, tree.last_target - tree.first_target + 1);
    const double identity = given_.combine == ReduceKind::kSum   ? 0
                            : given_.combine == ReduceKind::kMin ? HUGE_VAL
                                                                 : -HUGE_VAL;
    std::vector<T> values(element_count({std::ssize(leaves_), width}), identity);
    std::vector<int32_t> trees;
    size_t leaf = 0;
    for (const Tree& tree : trees_) {
      const int64_t first = std::min(tree.first_target, given_.targets - width);
      trees.insert(trees.end(), {last - tree.root, static_cast<int32_t>(first)});
      for (; leaf < tree.end_of_leaves; ++leaf) {
        for (const auto& [target, weight] : leaves_[leaf]->votes)
          combine(values[leaf * width + target - first], weight);
      }
    }
    return {Tensor::of<int32_t>({last + 1, 4}, nodes), Tensor::of<T>({last + 1}, thresholds_),
            Tensor::of<int32_t>({std::ssize(trees_), 2}, trees),
            Tensor::of<T>({std::ssize(leaves_), width}, values),
            Tensor::of<int64_t>({2}, {feature_count_, int64_t{negates_}})};
  }

 private:
  static constexpr int32_t kUnseen = -1;
  static constexpr int32_t kOpen = -2;
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  struct Tree {
    int32_t root = 0;
    int64_t first_target = INT32_MAX;
    int64_t last_target = 0;
    size_t end_of_leaves = 0;
  };

  void combine(T& value, T weight) const {
    value = given_.combine == ReduceKind::kSum   ? value + weight
            : given_.combine == ReduceKind::kMin ? std::min(value, weight)
                                                 : std::max(value, weight);
  }

  // Trees may share nodes, and then each has its own copy.
  void add_tree(int64_t root) {
    Tree tree;
    std::vector<int64_t> seen;
    for (std::vector<std::pair<int64_t, bool>> pending{{root, false}}; !pending.empty();) {
      const auto [id, has_children] = pending.back();
      pending.pop_back();
      require(id >= 0 && id < std::ssize(places_), "a tree refers to a node that it does not have");
      const DecisionNode& node = given_.nodes[id];
      if (has_children) {
        places_[id] = add_test(node);
        continue;
      }
      require(places_[id] != kOpen, "a tree has a cycle");
      if (places_[id] != kUnseen) continue;
      seen.push_back(id);
      places_[id] = node.test == Test::kLeaf ? add_leaf(node, tree) : kOpen;
      if (node.test != Test::kLeaf)
        pending.insert(pending.end(), {{id, true}, {node.if_true, false}, {node.if_false, false}});
    }
    tree.root = places_[root];
    tree.end_of_leaves = leaves_.size();
    trees_.push_back(tree);
    for (const int64_t id : seen) places_[id] = kUnseen;
  }

  int32_t add(const ForestNode& node, T threshold) {
    if (nodes_.size() == std::min<size_t>(kMostForestNodes, 16 * places_.size() + (1 << 20)))
      fail(Code::kLimit, "its trees expand to over ", nodes_.size(), " nodes");
    nodes_.push_back(node);
    thresholds_.push_back(threshold);
    return static_cast<int32_t>(nodes_.size() - 1);
  }

  int32_t add_leaf(const DecisionNode& node, Tree& tree) {
    for (const auto& [target, weight] : node.votes) {
      require(target >= 0 && target < given_.targets, "a leaf votes for target ", target, " of ",
              given_.targets);
      tree.first_target = std::min(tree.first_target, target);
      tree.last_target = std::max(tree.last_target, target);
    }
    const auto self = static_cast<int32_t>(nodes_.size());
    leaves_.push_back(&node);
    return add({0, {self, self}, static_cast<int32_t>(leaves_.size() - 1)}, 0);
  }

  // `low` if x <= value, and otherwise `high`, also for NaN.
  int32_t at_most(int32_t column, double value, int32_t low, int32_t high) {
    negates_ |= column % 2 == 1;
    const T rounded = static_cast<T>(value);
    return add({column, {low, high}},
               rounded > value ? std::nextafter(rounded, -kInfinity) : rounded);
  }

  int32_t below(int32_t column, double value, int32_t low, int32_t high) {
    return value == -HUGE_VAL ? high : at_most(column, std::nextafter(value, -HUGE_VAL), low, high);
  }

  // A binary search. NaN is no member.
  int32_t member(int32_t column, List<double> sorted, int32_t yes, int32_t no) {
    if (sorted.empty()) return no;
    if (sorted.size() == 1)
      return at_most(column, sorted[0], below(column, sorted[0], no, yes), no);
    const size_t half = sorted.size() / 2;
    const int32_t high = member(column, sorted.subspan(half), yes, no);
    return at_most(column, sorted[half - 1], member(column, sorted.first(half), yes, no), high);
  }

  int32_t add_test(const DecisionNode& node) {
    require(node.feature >= 0 && node.feature < INT32_MAX / 2, "a node reads feature ",
            node.feature);
    feature_count_ = std::max(feature_count_, node.feature + 1);
    const auto column = static_cast<int32_t>(2 * node.feature);
    const int32_t yes = places_[node.if_true];
    const int32_t no = places_[node.if_false];
    const int32_t for_nan = node.is_true_for_nan || node.test == Test::kUnequal ? yes : no;
    if (node.test >= Test::kEqual || std::isnan(node.value)) {
      std::vector<double> members =
          node.test == Test::kMember ? node.members : std::vector{node.value};
      std::erase_if(members, [](double value) { return std::isnan(value); });
      std::ranges::sort(members);
      if (node.test == Test::kUnequal) return member(column, members, no, yes);
      const int32_t for_numbers = member(column, members, yes, no);
      return for_nan == no ? for_numbers : at_most(column, HUGE_VAL, for_numbers, yes);
    }
    const bool is_true_if_low = node.test == Test::kAtMost || node.test == Test::kBelow;
    const bool value_is_low = node.test == Test::kAtMost || node.test == Test::kAbove;
    const int32_t low = is_true_if_low ? yes : no;
    const int32_t high = is_true_if_low ? no : yes;
    if (for_nan == high)
      return value_is_low ? at_most(column, node.value, low, high)
                          : below(column, node.value, low, high);
    // NaN always takes the second child, so here the comparison is of the negations.
    return value_is_low ? below(column + 1, -node.value, high, low)
                        : at_most(column + 1, -node.value, high, low);
  }

  const DecisionTrees& given_;
  std::vector<int32_t> places_;
  std::vector<ForestNode> nodes_;
  std::vector<T> thresholds_;
  std::vector<const DecisionNode*> leaves_;
  std::vector<Tree> trees_;
  int64_t feature_count_ = 1;
  bool negates_ = false;
};

}  // namespace

std::vector<Tensor> forest_tables(const DecisionTrees& trees, DType dtype) {
  const DefaultFloatMode mode;
  return dtype == DType::kF32 ? Tabulator<float>(trees).tables()
                              : Tabulator<double>(trees).tables();
}

}  // namespace mind::onnx

#include "passes/folded_weights.h"

#include <map>

#include "base/fork.h"
#include "ir/evaluate.h"

namespace mind::passes {
namespace {

// A front end makes small constants anew for each shape, so these count by their elements.
constexpr int64_t kMostSpelledElements = 4096;
// Looking at a node takes about as long as folding this many elements.
constexpr int64_t kElementsPerNode = 16;

Mutex mutex;

struct Table {
  std::map<Recipe, Constant::Weak> weights;
  size_t size_after_sweep = 0;
};

// The caller holds the mutex.
Table& table() {
  static Table& table = *new Table;
  return table;
}

template <class Words>
void append_list(Recipe& recipe, const Words& words) {
  recipe.push_back(std::ssize(words));
  recipe.insert(recipe.end(), words.begin(), words.end());
}

void append_constant(Recipe& recipe, const Constant& constant) {
  const TensorType& type = constant.type();
  recipe.push_back(static_cast<int64_t>(type.dtype));
  append_list(recipe, Dims(type.shape));
  if (type.shape.product() > kMostSpelledElements) return recipe.push_back(constant.identity());
  const Tensor tensor = constant.tensor();
  for (int64_t i = 0; i < tensor.count(); ++i) {
    recipe.push_back(static_cast<int64_t>(tensor.at(i).bits));
  }
}

}  // namespace

std::optional<Recipe> recipe_of(const Graph& graph, NodeId id) {
  int64_t nodes_left = graph[id].count() / kElementsPerNode;
  const auto needed = subgraph(graph, {id}, [&](const Node&) { return --nodes_left >= 0; });
  if (!needed) return std::nullopt;
  Recipe recipe;
  for (NodeId step = 0; step < needed->size(); ++step) {
    const Node& node = (*needed)[step];
    recipe.push_back(static_cast<int64_t>(node.op));
    append_list(recipe, node.operands);
    append_list(recipe, node.attr_words);
    if (node.op == Op::kConstant) append_constant(recipe, node.payload->constant);
    if (std::ssize(recipe) > graph[id].count()) return std::nullopt;
  }
  return recipe;
}

std::optional<Constant> find_folded(const Recipe& recipe) {
  const std::lock_guard lock(mutex);
  const auto found = table().weights.find(recipe);
  return found != table().weights.end() ? found->second.lock() : std::nullopt;
}

void remember_folded(Recipe recipe, const Constant& weight) {
  const std::lock_guard lock(mutex);
  auto& [weights, size_after_sweep] = table();
  if (weights.size() >= 2 * size_after_sweep) {
    std::erase_if(weights, [](const auto& entry) { return !entry.second.lock(); });
    size_after_sweep = weights.size();
  }
  weights.insert_or_assign(std::move(recipe), Constant::Weak(weight));
}

}  // namespace mind::passes

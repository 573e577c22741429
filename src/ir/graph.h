#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/constant.h"
#include "base/symbols.h"
#include "ir/arena.h"
#include "ir/attr_words.h"
#include "ir/site.h"

namespace mind {

using NodeId = uint32_t;
inline constexpr NodeId kNoNode = ~NodeId{0};
inline constexpr size_t kMaxNodes = 4'000'000;

class Graph;
using GraphPtr = std::shared_ptr<const Graph>;

// What the few nodes that need more than integers hold. It is shared, and never changed.
struct Payload : std::enable_shared_from_this<Payload> {
  Constant constant;
  std::vector<GraphPtr> regions;
  std::vector<std::string> texts;
};
using PayloadPtr = std::shared_ptr<const Payload>;

// Cheap to copy. What it points to lives as long as its graph and never moves.
struct Node {
  Op op = Op::kParam;
  bool has_effects = false;  // A print or an assert, or a region that holds one.
  bool is_constant = false;  // Depends on no parameter, loop or branch.
  bool is_symbolic = false;  // A symbol is in its type or attributes, or in those of its sources.
  SiteId site = 0;
  const TensorType* type = nullptr;  // An empty tensor for a node that gives none.
  std::span<const NodeId> operands;
  std::span<const int64_t> attr_words;
  const Payload* payload = nullptr;

  DType dtype() const { return type->dtype; }
  const Shape& shape() const { return type->shape; }
  Dim count() const { return type->shape.product(); }
  bool is_surely_empty() const { return mind::is_surely_empty(type->shape); }

  template <class Attrs>
  Attrs as() const {
    MIND_CHECK(op == op_of<Attrs>());
    return read_attrs<Attrs>(attr_words, [](auto /*any*/, int64_t word) { return word; });
  }
  // Passes ask these of every node, so they skip the checks of `as`.
  ScalarOp scalar_op() const { return static_cast<ScalarOp>(attr_words[0]); }
  bool is(ScalarOp function) const { return op == Op::kElementwise && scalar_op() == function; }
  Scalar literal() const { return {dtype(), static_cast<uint64_t>(attr_words[1])}; }
  const Graph& region(size_t index = 0) const { return *payload->regions[index]; }
};

inline bool divides_integers(const Node& node) {
  return (node.is(ScalarOp::kDiv) || node.is(ScalarOp::kRem)) && !is_float(node.dtype()) &&
         !node.is_surely_empty();
}

// Typed SSA. Operands come before their users, and effects happen in order.
// A graph is closed: a region reads its surroundings only through its parameters.
class Graph {
 public:
  explicit Graph(std::shared_ptr<SiteTable> sites) : sites_(std::move(sites)) {}

  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const std::vector<NodeId>& params() const { return params_; }
  const std::vector<NodeId>& outputs() const { return outputs_; }
  bool has_effects() const { return has_effects_; }
  const std::shared_ptr<SiteTable>& sites() const { return sites_; }
  // The table of its symbolic extents, or null if it has none.
  const std::shared_ptr<Symbols>& symbols() const { return symbols_; }
  // Whether some of its shapes depend on data.
  bool has_measures() const { return has_measures_; }

  // Adds a node like `model`, with these operands. It checks nothing: `Builder` is the usual way
  // in.
  NodeId append(const Node& model, std::span<const NodeId> operands);
  NodeId append_param(const TensorType& type, SiteId site = 0);
  void set_outputs(std::vector<NodeId> outputs) { outputs_ = std::move(outputs); }
  void reserve(size_t node_count) { nodes_.reserve(node_count); }

 private:
  bool note_symbols(const Node& node);
  const TensorType* intern(const TensorType& type, std::span<const NodeId> operands);

  LargeVector<Node> nodes_;
  std::vector<NodeId> params_;
  std::vector<NodeId> outputs_;
  bool has_effects_ = false;
  bool has_measures_ = false;
  std::shared_ptr<Symbols> symbols_;
  Arena arena_;
  std::vector<PayloadPtr> payloads_;
  std::shared_ptr<SiteTable> sites_;
};

PayloadPtr region_payload(std::vector<GraphPtr> regions);

}  // namespace mind

#pragma once

#include <optional>

#include "base/function_ref.h"
#include "ir/graph.h"

namespace mind {

class Builder;

// A tensor in a graph that is being built. A default one is null.
class Value {
 public:
  Value() = default;
  Value(Builder& builder, NodeId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }
  NodeId id() const { return id_; }
  bool same_as(Value other) const { return builder_ == other.builder_ && id_ == other.id_; }

  Node node() const;
  Value operand(size_t index) const { return {*builder_, node().operands[index]}; }
  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return shape().size(); }
  Dim count() const { return shape().product(); }
  bool is_surely_empty() const { return mind::is_surely_empty(shape()); }

 private:
  Builder* builder_ = nullptr;
  NodeId id_ = 0;
};
using Values = std::vector<Value>;

// A closed graph, and the outer values to pass after its own parameters.
struct Region {
  GraphPtr graph;
  Values captures;
};

// Runs a graph that has no parameters. The runtime supplies it, so that what is computed while
// compiling has the same bits as what is computed later, and front ends still know no back end.
using Evaluator = std::vector<Tensor> (*)(const Graph& graph);

// How the symbols of a graph are to change as it is inlined.
class ExtentMap {
 public:
  virtual Dim convert(Dim extent) = 0;
  // In place of a `measure` node.
  virtual void measure(const Shape& /*symbols*/, Value /*elements*/) {}

 protected:
  ~ExtentMap() = default;
};

// Stages nodes in one list, checking each. Code inside a branch or a loop uses outer values freely:
// it is staged like any other, and then cut out as a region.
class Builder {
 public:
  explicit Builder(std::shared_ptr<SiteTable> sites = std::make_shared<SiteTable>());
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // All that has been staged, dead and retired nodes included.
  const Graph& graph() const { return graph_; }
  SiteTable& sites() const { return *graph_.sites(); }

  Value param(const TensorType& type);
  // With the elements of the present call, if it has any. Shapes that depend on data are staged for
  // those, as others are for the call's extents.
  Value param(const Tensor& argument);
  void set_argument(Value param, const Tensor& argument);
  // Null for a parameter that came without elements.
  const Tensor* argument(NodeId param) const;
  template <class Attrs>
  Value emit(const Attrs& attrs, List<Value> operands = {}, const Payload* payload = nullptr) {
    const AttrWords encoded(attrs);
    return emit_like({.op = op_of<Attrs>(), .attr_words = encoded.words(), .payload = payload},
                     operands);
  }
  // The op, attributes and payload of `node`, on other operands and at the current site.
  Value emit_like(Node node, List<Value> operands);
  // The same with no check, for operands of the types that `node` was checked with.
  Value emit_typed(Node node, List<Value> operands);

  void reserve(size_t node_count) { graph_.reserve(node_count); }

  // Stages a copy of `graph` on these arguments.
  Values inline_graph(const Graph& graph, List<Value> arguments, bool keep_effects = true,
                      ExtentMap* extents = nullptr);

  // Whether `trace` is under way.
  bool is_in_region() const { return open_traces_ > 0; }
  // Stages `body` on new parameters, and cuts it out.
  Region trace(List<TensorType> params, FunctionRef<Values(List<Value>)> body);

  // The parts of `trace`, for a front end that learns a region's outputs late. It can stage both
  // branches of an `if`, then the outputs of both, cut twice with the same `first`, and retire.
  NodeId mark() const { return graph_.size(); }
  // Copies what the outputs and the effects in [first_effect, last_effect) need. Nodes before
  // `first` become captures, apart from literals and constants, which are copied.
  Region cut(NodeId first, List<Value> params, List<Value> outputs, NodeId first_effect,
             NodeId last_effect);
  Region cut(NodeId first, List<Value> params, List<Value> outputs) {
    return cut(first, params, outputs, first, mark());
  }
  // Drops the effects of the nodes from `first` on, and makes any later use of them an error.
  void retire(NodeId first);
  bool is_retired(NodeId id) const { return retired_[id] != 0; }

  // The whole graph, with every parameter that is not retired, and with no dead code.
  GraphPtr finish(List<Value> outputs);

  SiteId site = 0;          // Given to each new node.
  SiteId checked_site = 0;  // That of the last node to be checked, and so of one that was refused.
                            // For `measure`. Without a table, it takes the graph's or makes one.
  Evaluator evaluator = nullptr;
  std::shared_ptr<Symbols> symbols;

 private:
  Region cut_out(NodeId first, List<Value> params, List<Value> outputs, NodeId first_effect,
                 NodeId last_effect);
  NodeId checked_id(Value value) const;
  Value added(NodeId id);
  Values inline_at(const Graph& graph, List<Value> arguments, bool keep_effects, SiteId site_offset,
                   ExtentMap* extents);
  PayloadPtr inlined_regions(const Node& node, bool keep_effects, SiteId site_offset,
                             ExtentMap* extents);
  Value emit_converted(Node node, List<Value> operands, ExtentMap& extents);

  Graph graph_;
  int open_traces_ = 0;
  std::vector<uint8_t> retired_;
  std::vector<std::pair<NodeId, Tensor>> arguments_;
  std::vector<NodeId> operand_ids_;  // Reused, so that `emit` allocates nothing.
};

inline Node Value::node() const { return builder_->graph()[id_]; }
inline const TensorType& Value::type() const { return *builder_->graph()[id_].type; }

[[noreturn]] void fail_to_measure_in_region();

// Sets the builder's site until the end of the scope.
class SiteScope {
 public:
  SiteScope(Builder& builder, SiteId site) : builder_(builder), outer_(builder.site) {
    builder.site = site;
  }
  ~SiteScope() { builder_.site = outer_; }
  SiteScope(const SiteScope&) = delete;
  SiteScope& operator=(const SiteScope&) = delete;

 private:
  Builder& builder_;
  SiteId outer_;
};

std::vector<TensorType> types_of(List<Value> values);

}  // namespace mind

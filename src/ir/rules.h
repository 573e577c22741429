// What the compiler asks of a primitive. One file under src/primitives answers all of it for each.
#pragma once

#include "ir/builder.h"

namespace mind {
namespace transforms {
struct Adjoint;
struct BatchedNode;
struct RowsInOperand;
}  // namespace transforms
namespace plan {
class NodeLowering;
struct View;
}  // namespace plan

// A node whose type is to be found.
struct Typing {
  const Graph& graph;
  const Node& node;
  std::string_view name;

  const TensorType& operand(size_t index) const { return *graph[node.operands[index]].type; }
  void require(bool condition) const {
    if (!condition) fail_malformed(node.op);
  }
};

template <class Attrs>
struct Rules {
  // Checks the operands and attributes, and gives the result's type.
  static TensorType type(const Typing& typing);

  // A primitive that maps tensors to a tensor has these three.
  // Gives each operand its share of the result's cotangent.
  static void gradient(const transforms::Adjoint& adjoint);
  // Stages the node for a batch, without changing the order of any sum.
  static Value batch(const transforms::BatchedNode& rows);
  // The axis of the result on which an operand's rows end up, or `kMixedRows`.
  static int row_axis(const transforms::RowsInOperand& rows);

  // A view turns its operand's place in memory into its own. It gives false if no strides can.
  static bool view(const Node& node, plan::View& place);
  // A kernel or a product adds its steps to the plan. Its result is not empty.
  static void lower(plan::NodeLowering& lowering);
  // A primitive that has an expansion stages that, with the same bits.
  static Value expand(const Node& node, List<Value> operands);
};

// The type of a node whose operands are in `graph`; its own `type` is not read. Anything that the
// op does not accept is an error, so this also guards graphs that come from files.
TensorType infer_type(const Graph& graph, const Node& node);

// Checks that type rules and composites share. `op` is the name for the message.
void expect_dtype(std::string_view op, DTypeClass allowed, const TensorType& type);
void expect_same_dtype(std::string_view op, const TensorType& a, const TensorType& b);
void expect_window(std::string_view op, const WindowAxis& axis, int64_t taps);

}  // namespace mind

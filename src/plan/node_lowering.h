#pragma once

#include "plan/view.h"

namespace mind::plan {

class Lowering;

// What a primitive's `lower` rule works with: one node, and the memory of its operands and result.
class NodeLowering {
 public:
  // `root` is the last node of the kernel, which for a product may be its bias or relu.
  NodeLowering(Lowering& lowering, NodeId root);

  const Node& operand(size_t index) const;
  // Whether this element-wise function made the operand, with only views after it.
  bool comes_from(ScalarOp function, size_t index) const;

  const View& strided(size_t index);
  // A copy if the operand is not dense already.
  const View& dense(size_t index);
  const View& result();
  // The result in an operand's buffer, or null if something else still needs that.
  const View* result_over(size_t index);
  // The result, starting with an operand's elements. It takes over their buffer where it can.
  const View& result_in_place_of(size_t index);

  void emit(Action action, List<Argument> arguments);
  // The source broadcasts.
  void copy(const View& source, const View& destination);
  // Where an operand is empty and the result is not, each element is a sum of no terms. Then this
  // fills the result with zeros, and gives true.
  bool zero_if_an_operand_is_empty();
  // Runs a kernel whose arguments are the dense operands and then the result.
  void run_on_dense(Action action);
  // Adds the result and any bias to a product's arguments, and says what follows the product.
  Epilogue finish_product(std::vector<Argument>& arguments);

  IntegerEpilogue finish_integer_product(std::vector<Argument>& arguments);

  const Node& node;

 private:
  Lowering& lowering_;
  NodeId root_;
};

}  // namespace mind::plan

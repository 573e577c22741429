#include "ir/rules.h"

#include <algorithm>

namespace mind {

void fail_malformed(Op op) { fail(Code::kInvalidGraph, "a ", name_of(op), " node is malformed"); }

TensorType infer_type(const Graph& graph, const Node& node) {
  const auto& [name, operand_count, role] = traits(node.op);
  const Typing typing{graph, node, name};
  typing.require(operand_count == kAnyCount || operand_count == std::ssize(node.operands));
  for (const NodeId operand : node.operands) {
    typing.require(role == Role::kResult ? has_regions(graph[operand].op)
                                         : gives_tensor(graph[operand].op));
  }
  TensorType type = visit_op(
      node.op, [&]<class Attrs>(std::type_identity<Attrs>) { return Rules<Attrs>::type(typing); });
  element_count(type.shape);
  return type;
}

void expect_dtype(std::string_view op, DTypeClass allowed, const TensorType& type) {
  constexpr std::string_view kWords[] = {"anything", "numbers",           "floats",
                                         "integers", "integers or bools", "u64"};
  if (contains(allowed, type.dtype)) return;
  fail(Code::kDTypeNotAllowed, op, " takes ", kWords[static_cast<int>(allowed)], ", not ", type);
}

void expect_same_dtype(std::string_view op, const TensorType& a, const TensorType& b) {
  if (a.dtype == b.dtype) return;
  throw_error(Code::kDTypeMismatch, cat(op, ": the dtypes of ", a, " and ", b, " differ"),
              "convert one of them first");
}

void expect_window(std::string_view op, const WindowAxis& axis, int64_t taps) {
  // Keeps the products of window sizes, strides and padding from overflowing.
  constexpr int64_t kMaxWindowTerm = int64_t{1} << 31;
  const auto [least, most] = std::minmax({taps, axis.stride, axis.dilation});
  if (least < 1 || most > kMaxWindowTerm) {
    fail(Code::kInvalidArgument, op, ": window size ", taps, ", stride ", axis.stride,
         " and dilation ", axis.dilation, " must each be from 1 to 2^31");
  }
  const auto [least_pad, most_pad] = std::minmax({axis.pad_before, axis.pad_after});
  if (least_pad < 0 || most_pad > kMaxWindowTerm) {
    fail(Code::kInvalidArgument, op, ": padding ", axis.pad_before, " and ", axis.pad_after,
         " must each be from 0 to 2^31");
  }
}

}  // namespace mind

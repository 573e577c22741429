#include "onnx_export/layers.h"

#include <cmath>
#include <limits>

namespace mind::onnx_export {
namespace {

// A node, or nothing. Each step from nothing gives nothing, so a pattern is one chain of steps.
class Cursor {
 public:
  explicit Cursor(const Graph& graph, NodeId start) : id(start), graph_(&graph) {
    while (id != kNoNode && role_of(graph[id].op) == Role::kAlias) id = graph[id].operands[0];
  }

  explicit operator bool() const { return id != kNoNode; }
  bool same_as(Cursor other) const { return id != kNoNode && id == other.id; }
  const Node* operator->() const { return &(*graph_)[id]; }
  bool is(Op op) const { return *this && (*this)->op == op; }
  Cursor only_if(bool condition) const { return Cursor(*graph_, condition ? id : kNoNode); }

  Cursor operand(Op op, size_t index = 0) const {
    return Cursor(*graph_, is(op) ? (*this)->operands[index] : kNoNode);
  }
  Cursor operand(ScalarOp function, size_t index = 0) const {
    return only_if(*this && (*this)->is(function)).operand(Op::kElementwise, index);
  }
  bool is_number(double value) const {
    return is(Op::kLiteral) && (*this)->literal().as<double>() == value;
  }
  // x, where this is 1 / x.
  Cursor inverted() const {
    return operand(ScalarOp::kDiv, 1).only_if(operand(ScalarOp::kDiv, 0).is_number(1));
  }
  // The reduction of which this is the result with its axes kept.
  Cursor kept_reduction(ReduceKind kind) const {
    const Cursor reduction = operand(Op::kReshape);
    if (!reduction.is(Op::kReduce)) return only_if(false);
    const auto how = reduction->as<attrs::Reduce>();
    Shape kept = reduction.operand(Op::kReduce)->shape();
    for (int axis = how.first; axis < how.last; ++axis) kept[axis] = 1;
    return reduction.only_if(how.kind == kind && is_identical(kept, (*this)->shape()));
  }
  // The same, where this is that sum divided by its count.
  Cursor kept_mean() const {
    const Cursor sum = operand(ScalarOp::kDiv, 0).kept_reduction(ReduceKind::kSum);
    if (!sum) return sum;
    const auto how = sum->as<attrs::Reduce>();
    const Dim count = sum.operand(Op::kReduce)->shape().product(how.first, how.last);
    return sum.only_if(count.is_fixed() &&
                       operand(ScalarOp::kDiv, 1).is_number(static_cast<double>(count.word())));
  }

  NodeId id;

 private:
  const Graph* graph_;
};

bool have_same_axes(Cursor a, Cursor b) {
  if (!a || !b) return false;
  const auto first = a->as<attrs::Reduce>();
  const auto second = b->as<attrs::Reduce>();
  return first.first == second.first && first.last == second.last;
}

// Attention's form gives zeros for a row that is all -inf, where Softmax gives NaN.
std::optional<Layer> find_softmax(Cursor result) {
  const Cursor weights = result.operand(ScalarOp::kMul, 0);
  const Cursor shifted = weights.operand(ScalarOp::kExp);
  const Cursor x = shifted.operand(ScalarOp::kSub, 0);
  Cursor largest = shifted.operand(ScalarOp::kSub, 1);
  Cursor total = result.operand(ScalarOp::kMul, 1).inverted();
  const Cursor is_unseen = total.operand(ScalarOp::kAdd, 1).operand(ScalarOp::kCast);
  const bool is_masked =
      is_unseen.operand(ScalarOp::kEqual, 0).same_as(total.operand(ScalarOp::kAdd, 0)) &&
      is_unseen.operand(ScalarOp::kEqual, 1).is_number(0) &&
      largest.operand(ScalarOp::kMax, 1).is_number(std::numeric_limits<float>::lowest());
  if (is_masked) {
    largest = largest.operand(ScalarOp::kMax, 0);
    total = total.operand(ScalarOp::kAdd, 0);
  }
  const Cursor max = largest.kept_reduction(ReduceKind::kMax);
  const Cursor sum = total.kept_reduction(ReduceKind::kSum);
  if (!have_same_axes(max, sum) || !max.operand(Op::kReduce).same_as(x) ||
      !sum.operand(Op::kReduce).same_as(weights))
    return std::nullopt;
  const auto how = sum->as<attrs::Reduce>();
  if (how.last != how.first + 1) return std::nullopt;
  return Layer{x.id, [is_masked, axis = how.first](const Term& scores) {
                 Term shares = op("Softmax", {scores}, {Attribute::integer("axis", axis)});
                 if (!is_masked) return shares;
                 // Unlike a maximum, a sum is sure to keep a NaN.
                 const Term hidden = equal(scores, like(scores, -INFINITY));
                 const Term seen = op("ReduceSum", {cast(logical_not(hidden), scores.dtype),
                                                    scores.scope->extent(axis)});
                 return where(equal(seen, like(seen, 0)), like(scores, 0), shares);
               }};
}

std::optional<Layer> find_layer_norm(Cursor result) {
  const Cursor centred = result.operand(ScalarOp::kMul, 0);
  const Cursor x = centred.operand(ScalarOp::kSub, 0);
  const Cursor mean = centred.operand(ScalarOp::kSub, 1).kept_mean();
  const Cursor padded = result.operand(ScalarOp::kMul, 1).inverted().operand(ScalarOp::kSqrt);
  const Cursor variance = padded.operand(ScalarOp::kAdd, 0).kept_mean();
  const Cursor epsilon = padded.operand(ScalarOp::kAdd, 1);
  const Cursor squares = variance.operand(Op::kReduce);
  if (!have_same_axes(mean, variance) || !epsilon.is(Op::kLiteral) ||
      !mean.operand(Op::kReduce).same_as(x) ||
      !squares.operand(ScalarOp::kMul, 0).same_as(centred) ||
      !squares.operand(ScalarOp::kMul, 1).same_as(centred))
    return std::nullopt;
  const auto how = mean->as<attrs::Reduce>();
  if (how.last != x->shape().size()) return std::nullopt;
  return Layer{
      x.id, [how, shape = x->shape().from(how.first),
             epsilon = epsilon->literal().as<float>()](const Term& input) {
        return op("LayerNormalization", {input, expand(like(input, 1), shape)},
                  {Attribute::integer("axis", how.first), Attribute::number("epsilon", epsilon)});
      }};
}

// Windows along the height and then the width, whose taps a transpose brings together.
std::optional<Layer> find_pool(Cursor result) {
  const Cursor taps = result.operand(Op::kReduce);
  const Cursor across = taps.operand(Op::kTranspose);
  const Cursor down = across.operand(Op::kWindows);
  const Cursor image = down.operand(Op::kWindows);
  if (!image || taps->as<attrs::Transpose>().permutation != Dims{0, 1, 3, 2, 4, 5})
    return std::nullopt;
  const auto how = result->as<attrs::Reduce>();
  const auto rows = down->as<attrs::Windows>();
  const auto columns = across->as<attrs::Windows>();
  const bool is_max = how.kind == ReduceKind::kMax;
  const bool is_sum = how.kind == ReduceKind::kSum && rows.dilation == 1 && columns.dilation == 1;
  if (how.first != 3 || how.last != 5 || rows.axis != 1 || columns.axis != 3 || !(is_max || is_sum))
    return std::nullopt;
  return Layer{
      image.id, [=](const Term& input) {
        std::vector attributes{Attribute::integers("kernel_shape", {rows.taps, columns.taps}),
                               Attribute::integers("strides", {rows.stride, columns.stride})};
        if (is_max) {
          attributes.push_back(Attribute::integers("dilations", {rows.dilation, columns.dilation}));
        }
        const Term planes = transpose(input, {0, 3, 1, 2});
        const Term pooled =
            transpose(op(is_max ? "MaxPool" : "AveragePool", {planes}, attributes), {0, 2, 3, 1});
        return is_max ? pooled : pooled * like(pooled, rows.taps * columns.taps);
      }};
}

// ONNX Runtime can crash as it fuses a transpose, a cast and a product, so the cast goes first.
std::optional<Layer> find_transposed_cast(Cursor result) {
  const Cursor transposed = result.operand(ScalarOp::kCast);
  if (!transposed.is(Op::kTranspose) || !is_float(result->dtype())) return std::nullopt;
  return Layer{transposed.operand(Op::kTranspose).id,
               [to = result->dtype(), how = transposed->as<attrs::Transpose>()](const Term& input) {
                 return transpose(cast(input, to), how.permutation);
               }};
}

}  // namespace

std::optional<Layer> find_layer(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (role_of(node.op) != Role::kFused || node.is_surely_empty()) return std::nullopt;
  if (node.is(ScalarOp::kCast)) return find_transposed_cast(Cursor(graph, id));
  if (node.dtype() != DType::kF32) return std::nullopt;
  for (const auto find : {find_softmax, find_layer_norm, find_pool}) {
    if (std::optional<Layer> layer = find(Cursor(graph, id))) return layer;
  }
  return std::nullopt;
}

}  // namespace mind::onnx_export

#include "runtime/interpreter.h"

#include <algorithm>
#include <numeric>

#include "base/function_ref.h"
#include "math/functions.h"
#include "math/scalar_lanes.h"
#include "support/reference_reduce.h"
#include "support/reference_scalar_ops.h"

namespace mind::reference {
namespace {

using Tensors = std::vector<Tensor>;

Dims position_of(int64_t flat, const Shape& shape) {
  Dims position = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    position[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  return position;
}

// The position may have more axes than the shape, and is broadcast.
int64_t flat_of(const Dims& position, const Shape& shape) {
  int64_t flat = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t index = position[position.size() - shape.size() + axis];
    flat = flat * shape[axis] + (shape[axis] == 1 ? 0 : index);
  }
  return flat;
}

Scalar at(const Tensor& tensor, const Dims& position) {
  return tensor.at(flat_of(position, tensor.shape()));
}

Tensor generate(const TensorType& type, FunctionRef<Scalar(Dims)> element) {
  Tensor result(type);
  for (int64_t i = 0; i < result.count(); ++i) result.set(i, element(position_of(i, type.shape)));
  return result;
}

template <class Visitor>
auto visit_compute(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::kBool: return visitor(bool{});
    case DType::kI32: return visitor(int32_t{});
    case DType::kU32: return visitor(uint32_t{});
    case DType::kI64: return visitor(int64_t{});
    case DType::kU64: return visitor(uint64_t{});
    case DType::kF32: return visitor(float{});
    default: return visitor(double{});
  }
}

template <class T>
T maths_function(ScalarOp op, T x, T y) {
  switch (op) {
#define MIND_CASE(function, name) \
  case function: return math::evaluate<function>(math::ScalarLanes<T>{}, x, y);
    MIND_UNARY_FUNCTIONS(MIND_CASE)
    MIND_BINARY_FUNCTIONS(MIND_CASE)
#undef MIND_CASE
    default: fail(Code::kInternal, info(op).name, " has no reference");
  }
}

Scalar apply(ScalarOp op, Scalar a, Scalar b, Scalar c = {}) {
  const DType dtype = compute_dtype(b.dtype);
  if (op == kSelect) return a.bits != 0 ? b : c;
  a = a.cast(dtype);
  b = b.cast(dtype);
  return visit_compute(dtype, [&]<class T>(T) {
    if (const auto exact = exact_result<T>(op, a, b, c.cast(dtype))) return *exact;
    if constexpr (std::is_floating_point_v<T>) {
      return Scalar::of(dtype, maths_function(op, a.as<T>(), b.as<T>()));
    }
    return Scalar{};
  });
}

// The chain of fused multiply-adds behind each element of a matmul or conv.
class Chain {
 public:
  explicit Chain(DType dtype) : block_{dtype, 0} {}

  void add(Scalar a, Scalar b) {
    if (terms_ > 0 && terms_ % kBlock == 0) {
      earlier_ = total();
      block_.bits = 0;
    }
    block_ = apply(kFma, a, b, block_);
    ++terms_;
  }
  Scalar total() const { return earlier_ ? apply(kAdd, *earlier_, block_) : block_; }

 private:
  static constexpr int64_t kBlock = 256;
  std::optional<Scalar> earlier_;
  Scalar block_;
  int64_t terms_ = 0;
};

Tensor reduce_node(const Node& node, const Tensor& x) {
  const ReduceKind kind = node.as<attrs::Reduce>().kind;
  const int last = node.as<attrs::Reduce>().last;
  const int64_t extent = x.shape().product(node.as<attrs::Reduce>().first, last);
  const int64_t inner = x.shape().product(last, x.shape().size());
  return generate(*node.type, [&](const Dims& position) {
    if (extent == 0) return Scalar::of(x.dtype(), kind == ReduceKind::kProd ? 1 : 0);
    const int64_t flat = flat_of(position, node.shape());
    return visit_compute(x.dtype(), [&]<class T>(T) {
      const T* first = x.elements<T>().data() + flat / inner * extent * inner + flat % inner;
      return gives_index(kind) ? Scalar::of(DType::kI64, arg_reduce(kind, first, extent, inner))
                               : Scalar::of(x.dtype(), reduce(kind, first, extent, inner));
    });
  });
}

Tensor cumsum_node(const Node& node, const Tensor& x) {
  Tensor result(x.type());
  const auto [axis, reverse] = node.as<attrs::CumSum>();
  for (int64_t step = 0; step < x.count(); ++step) {
    const int64_t i = reverse ? x.count() - 1 - step : step;
    Dims before = position_of(i, x.shape());
    before[axis] += reverse ? 1 : -1;
    const bool is_first = before[axis] < 0 || before[axis] == x.shape()[axis];
    result.set(i, is_first ? x.at(i) : apply(kAdd, at(result, before), x.at(i)));
  }
  return result;
}

Tensor argsort_node(const Node& node, const Tensor& x) {
  Tensor result(*node.type);
  const int axis = node.as<attrs::ArgSort>().axis;
  const auto less = [](Scalar a, Scalar b) {
    if (std::isnan(a.as<double>())) return false;
    return std::isnan(b.as<double>()) || apply(kLess, a, b).bits != 0;
  };
  for (int64_t i = 0; i < x.count(); ++i) {
    const Dims first = position_of(i, x.shape());
    if (first[axis] != 0) continue;
    std::vector<int64_t> order(x.shape()[axis]);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      if (node.as<attrs::ArgSort>().descending) std::swap(a, b);
      return less(at(x, first.with(axis, a)), at(x, first.with(axis, b)));
    });
    for (int64_t j = 0; j < std::ssize(order); ++j) {
      result.set(flat_of(first.with(axis, j), x.shape()), Scalar::of(DType::kI64, order[j]));
    }
  }
  return result;
}

// The image's element under one tap of the filter, at one position of the output.
Scalar under_tap(const Node& node, const Tensor& image, const Shape& filter, const Dims& tap,
                 const Dims& output) {
  const auto [height, width, groups] = node.op == Op::kConv
                                           ? node.as<attrs::Conv>().geometry
                                           : node.as<attrs::ConvFilterGrad>().conv.geometry;
  const int64_t y = output[1] * height.stride + tap[0] * height.dilation - height.pad_before;
  const int64_t x = output[2] * width.stride + tap[1] * width.dilation - width.pad_before;
  if (y < 0 || y >= image.shape()[1] || x < 0 || x >= image.shape()[2]) return {image.dtype(), 0};
  return at(image, {output[0], y, x, tap[3] / (filter[3] / groups) * filter[2] + tap[2]});
}

Scalar product_element(const Node& node, const Tensor& a, const Tensor& b, const Dims& position) {
  Chain chain(node.dtype());
  if (a.count() == 0) return chain.total();  // An empty image has no padding either.
  if (node.op == Op::kMatMul) {
    const int last = position.size() - 1;
    for (int64_t k = 0; k < a.shape().back(); ++k) {
      chain.add(at(a, position.with(last, k)), at(b, position.with(last - 1, k)));
    }
    return chain.total();
  }
  const Shape summed = b.shape().range(0, 3);
  for (int64_t k = 0; k < summed.product(); ++k) {
    const Dims in_b = position_of(k, summed).inserted(3, position[3]);
    chain.add(node.op == Op::kConv ? under_tap(node, a, b.shape(), in_b, position)
                                   : under_tap(node, a, node.shape(), position, in_b),
              at(b, in_b));
  }
  return chain.total();
}

// The table's position for one position of a gather's result or of a scatter's updates.
Dims indexed_position(const Node& node, const Shape& table, const Tensor& indices,
                      const Dims& position) {
  const auto [axis, batch_axes] =
      node.op == Op::kGather ? node.as<attrs::Gather>() : node.as<attrs::Scatter>().picks;
  const int after = axis + indices.shape().size() - batch_axes;
  auto index =
      at(indices, position.range(0, batch_axes).append(position.range(axis, after))).as<int64_t>();
  index = std::clamp<int64_t>(index < 0 ? index + table[axis].word() : index, 0, table[axis] - 1);
  return position.range(0, axis).inserted(axis, index).append(position.from(after));
}

Tensor scatter_node(const Node& node, const Tensors& in) {
  Tensor table = generate(*node.type, [&](const Dims& position) { return at(in[0], position); });
  for (int64_t i = 0; i < in[2].count(); ++i) {
    const int64_t flat = flat_of(
        indexed_position(node, table.shape(), in[1], position_of(i, in[2].shape())), table.shape());
    table.set(flat, node.as<attrs::Scatter>().add ? apply(kAdd, table.at(flat), in[2].at(i))
                                                  : in[2].at(i));
  }
  return table;
}

Scalar element_of(const Node& node, const Tensors& in, Dims position) {
  switch (node.op) {
    case Op::kLiteral: return node.literal();
    case Op::kIota: return Scalar::of(DType::kI64, flat_of(position, node.shape()));
    case Op::kElementwise:
      if (node.is(kCast)) return at(in[0], position);
      return apply(node.scalar_op(), at(in[0], position), at(in[in.size() > 1 ? 1 : 0], position),
                   at(in.back(), position));
    case Op::kMatMul:
    case Op::kConv:
    case Op::kConvFilterGrad: return product_element(node, in[0], in[1], position);
    case Op::kReshape: return in[0].at(flat_of(position, node.shape()));
    case Op::kTranspose: {
      Dims source = position;
      const Dims order = node.as<attrs::Transpose>().permutation;
      for (int i = 0; i < position.size(); ++i) source[order[i]] = position[i];
      return at(in[0], source);
    }
    case Op::kSlice: {
      const auto [starts, counts, steps] = node.as<attrs::Slice>();
      for (int i = 0; i < position.size(); ++i) position[i] = starts[i] + position[i] * steps[i];
      return at(in[0], position);
    }
    case Op::kWindows: {
      const auto [axis, taps, stride, dilation] = node.as<attrs::Windows>();
      position[axis] = position[axis] * stride + position[axis + 1] * dilation;
      return at(in[0], position.erased(axis + 1));
    }
    case Op::kOverlapAdd: {
      const auto [axis, extent, stride, dilation] = node.as<attrs::OverlapAdd>();
      Scalar sum{node.dtype(), 0};
      for (int64_t tap = 0; tap < in[0].shape()[axis + 1]; ++tap) {
        const int64_t start = position[axis] - tap * dilation;
        if (start < 0 || start % stride != 0 || start / stride >= in[0].shape()[axis]) continue;
        sum = apply(kAdd, sum,
                    at(in[0], position.with(axis, start / stride).inserted(axis + 1, tap)));
      }
      return sum;
    }
    case Op::kPad: {
      const auto [before, after, between] = node.as<attrs::Pad>();
      for (int i = 0; i < position.size(); ++i) {
        const int64_t from_first = position[i] - before[i];
        const int64_t step = between[i] + 1;
        position[i] = from_first / step;
        if (from_first < 0 || from_first % step != 0 || position[i] >= in[0].shape()[i]) {
          return in[1].at(0);
        }
      }
      return at(in[0], position);
    }
    case Op::kConcat: {
      const int axis = node.as<attrs::Concat>().axis;
      size_t part = 0;
      while (position[axis] >= in[part].shape()[axis]) position[axis] -= in[part++].shape()[axis];
      return at(in[part], position);
    }
    case Op::kGather: return at(in[0], indexed_position(node, in[0].shape(), in[1], position));
    default: return at(in[0], position);
  }
}

Tensors run_loop(const Node& node, const Tensors& in, std::string& printed) {
  Tensors state(in.begin() + 1, in.end());
  for (int64_t index = 0; index < in[0].at(0).as<int64_t>() && state[0].at(0).bits != 0; ++index) {
    state[0] = Tensor::of<int64_t>({}, {index});
    const Tensors next = interpret(node.region(), state, printed);
    std::copy(next.begin(), next.end(), state.begin());
  }
  return {state.begin() + 1, state.end()};
}

Tensors results_of(const Node& node, const Tensors& in, std::string& printed) {
  switch (node.op) {
    case Op::kConstant: return {node.payload->constant.tensor()};
    case Op::kReduce: return {reduce_node(node, in[0])};
    case Op::kCumSum: return {cumsum_node(node, in[0])};
    case Op::kArgSort: return {argsort_node(node, in[0])};
    case Op::kScatter: return {scatter_node(node, in)};
    case Op::kLoop: return run_loop(node, in, printed);
    case Op::kIf:
      return interpret(node.region(in[0].at(0).bits != 0 ? 0 : 1), std::span(in).subspan(1),
                       printed);
    case Op::kAssert:
      if (in[0].at(0).bits == 0) fail(Code::kAssertionFailed, node.payload->texts[0]);
      return {};
    case Op::kPrint:
      if (in[0].at(0).bits == 0) return {};
      for (size_t i = 1; i < in.size(); ++i) printed += cat(node.payload->texts[i - 1], in[i]);
      printed += node.payload->texts.back() + '\n';
      return {};
    default:
      return {generate(*node.type, [&](const Dims& at) { return element_of(node, in, at); })};
  }
}

}  // namespace

std::vector<Tensor> interpret(const Graph& graph, List<Tensor> inputs, std::string& printed) {
  std::vector<Tensors> results(graph.size());
  for (size_t i = 0; i < inputs.size(); ++i) results[graph.params()[i]] = {inputs[i]};
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op == Op::kResult) {
      results[id] = {results[node.operands[0]][node.as<attrs::Result>().index]};
    } else if (node.op != Op::kParam) {
      Tensors operands;
      for (const NodeId operand : node.operands) operands.push_back(results[operand][0]);
      results[id] = results_of(node, operands, printed);
    }
  }
  Tensors outputs;
  for (const NodeId id : graph.outputs()) outputs.push_back(results[id][0]);
  return outputs;
}

std::string difference(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type()) return cat(actual.type(), " should be ", expected.type());
  for (int64_t i = 0; i < actual.count(); ++i) {
    const Scalar a = actual.at(i);
    const Scalar b = expected.at(i);
    if (a == b || (std::isnan(a.as<double>()) && std::isnan(b.as<double>()))) continue;
    return cat("element ", i, " of ", actual.type(), " is ", a, ", but should be ", b);
  }
  return {};
}

}  // namespace mind::reference

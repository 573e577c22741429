#include "ir/primitives.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/op_table.h"

namespace mind::prim {
namespace {

Value emit(Op op, List<Value> operands, List<int64_t> attrs = {},
           const Payload* payload = nullptr) {
  if (operands.empty()) fail(Code::kArity, name_of(op), " needs at least one tensor");
  return operands[0].builder().emit(op, operands, attrs, payload);
}

Value widened(Value x) { return cast(x, compute_dtype(x.dtype())); }

// Operands of two dtypes are left alone, so that the error names them as the user has them.
Value emit_widened(Op op, Value a, Value b, List<int64_t> attrs = {}) {
  if (a.dtype() != b.dtype()) return emit(op, {a, b}, attrs);
  return cast(emit(op, {widened(a), widened(b)}, attrs), a.dtype());
}

Value as_indices(Value indices) {
  const DType dtype = indices.dtype();
  if (!is_integer(dtype)) return indices;
  if (dtype == DType::kU64) {
    // The upper half would turn negative and count from the end.
    const Value limit = literal(indices.builder(), Scalar::of(dtype, INT64_MAX));
    indices = elementwise(ScalarOp::kMin, {indices, limit});
  }
  return cast(indices, compute_dtype(dtype) == DType::kI32 ? DType::kI32 : DType::kI64);
}

Value emit_per_axis(Op op, List<Value> operands, const Dims& a, const Dims& b, const Dims& c) {
  MIND_CHECK(a.size() == b.size() && a.size() == c.size());
  int64_t attrs[3 * kMaxRank];
  size_t used = 0;
  for (int axis = 0; axis < a.size(); ++axis) {
    for (const Dims* dims : {&a, &b, &c}) attrs[used++] = (*dims)[axis];
  }
  return emit(op, operands, {attrs, used});
}

Dims geometry_attrs(const ConvGeometry& geometry) {
  Dims attrs;
  for (const WindowAxis& axis : {geometry.height, geometry.width}) {
    attrs.append(Dims{axis.stride, axis.dilation, axis.pad_before, axis.pad_after});
  }
  attrs.push_back(geometry.groups);
  return attrs;
}

Values results_of(Value source, size_t count) {
  Values results;
  results.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    results.push_back(emit(Op::kResult, {source}, {static_cast<int64_t>(i)}));
  }
  return results;
}

bool precedes(Value a, Value b) { return a.id() < b.id(); }

// The region with a parameter for each of `captures`, which is sorted and includes its own.
GraphPtr with_captures(const Region& region, const Values& captures) {
  const auto same = [](Value a, Value b) { return a.same_as(b); };
  if (std::equal(captures.begin(), captures.end(), region.captures.begin(), region.captures.end(),
                 same)) {
    return region.graph;
  }
  Builder builder(region.graph->sites());
  Values params;
  for (const Value capture : captures) params.push_back(builder.param(capture.type()));
  Values arguments;
  for (const Value own : region.captures) {
    const auto found = std::lower_bound(captures.begin(), captures.end(), own, precedes);
    arguments.push_back(params[found - captures.begin()]);
  }
  return builder.finish(builder.inline_graph(*region.graph, arguments));
}

}  // namespace

Value literal(Builder& builder, Scalar value) {
  return builder.emit(Op::kLiteral, {},
                      {static_cast<int64_t>(value.dtype), static_cast<int64_t>(value.bits)});
}

Value constant(Builder& builder, const Tensor& tensor) {
  if (tensor.count() == 1) return reshape(literal(builder, tensor.at(0)), tensor.shape());
  return constant(builder, Constant(tensor));
}

Value constant(Builder& builder, const Constant& shared) {
  if (shared.type().shape.product() == 1) return constant(builder, shared.tensor());
  const auto payload = std::make_shared<Payload>();
  payload->constant = shared;
  return builder.emit(Op::kConstant, {}, {}, payload.get());
}

Value iota(Builder& builder, const Shape& shape) { return builder.emit(Op::kIota, {}, shape); }

Value elementwise(ScalarOp op, List<Value> operands) {
  return emit(Op::kElementwise, operands, {static_cast<int64_t>(op)});
}

Value cast(Value x, DType to) {
  if (x.dtype() == to) return x;
  return emit(Op::kElementwise, {x},
              {static_cast<int64_t>(ScalarOp::kCast), static_cast<int64_t>(to)});
}

Value reduce(ReduceKind kind, Value x, int first, int last) {
  const Value result = emit(Op::kReduce, {widened(x)}, {static_cast<int64_t>(kind), first, last});
  return gives_index(kind) ? result : cast(result, x.dtype());
}

Value cumsum(Value x, int axis, bool reverse) {
  return cast(emit(Op::kCumSum, {widened(x)}, {axis, reverse}), x.dtype());
}

Value argsort(Value x, int axis, bool descending) {
  return emit(Op::kArgSort, {widened(x)}, {axis, descending});
}

Value matmul(Value a, Value b) { return emit_widened(Op::kMatMul, a, b); }

Value conv(Value image, Value filter, const ConvGeometry& geometry) {
  return emit_widened(Op::kConv, image, filter, geometry_attrs(geometry));
}

Value conv_filter_grad(Value image, Value output_gradient, const ConvGeometry& geometry,
                       int64_t filter_height, int64_t filter_width) {
  return emit_widened(Op::kConvFilterGrad, image, output_gradient,
                      geometry_attrs(geometry).append(Dims{filter_height, filter_width}));
}

Value reshape(Value x, const Shape& shape) {
  return x.shape() == shape ? x : emit(Op::kReshape, {x}, shape);
}

Value transpose(Value x, const Dims& permutation) {
  return permutation == Dims::iota(x.rank()) ? x : emit(Op::kTranspose, {x}, permutation);
}

Value broadcast(Value x, const Shape& shape) {
  return x.shape() == shape ? x : emit(Op::kBroadcast, {x}, shape);
}

Value slice(Value x, const Dims& starts, const Shape& counts, const Dims& steps) {
  const bool whole = counts == x.shape() && starts == Dims::filled(x.rank(), 0) &&
                     steps == Dims::filled(x.rank(), 1);
  return whole ? x : emit_per_axis(Op::kSlice, {x}, starts, counts, steps);
}

Value windows(Value x, int axis, int64_t taps, int64_t stride, int64_t dilation) {
  return emit(Op::kWindows, {x}, {axis, taps, stride, dilation});
}

Value overlap_add(Value windows, int axis, int64_t extent, int64_t stride, int64_t dilation) {
  return cast(emit(Op::kOverlapAdd, {widened(windows)}, {axis, extent, stride, dilation}),
              windows.dtype());
}

Value pad(Value x, Value fill, const Dims& before, const Dims& after, const Dims& between) {
  const Value padded = emit_per_axis(Op::kPad, {x, fill}, before, after, between);
  return padded.shape() == x.shape() ? x : padded;
}

Value concat(List<Value> parts, int axis) {
  const Value joined = emit(Op::kConcat, parts, {axis});
  return parts.size() == 1 ? parts[0] : joined;
}

Value gather(Value table, Value indices, int axis, int batch_axes) {
  return emit(Op::kGather, {table, as_indices(indices)}, {axis, batch_axes});
}

Value scatter(Value table, Value indices, Value updates, int axis, int batch_axes, bool add) {
  const DType dtype = table.dtype();
  if (add && updates.dtype() == dtype) {
    table = widened(table);
    updates = widened(updates);
  }
  return cast(emit(Op::kScatter, {table, as_indices(indices), updates}, {axis, batch_axes, add}),
              dtype);
}

Value contiguous(Value x) { return emit(Op::kContiguous, {x}); }
Value identity(Value x) { return emit(Op::kIdentity, {x}); }
Value stop_gradient(Value x) { return emit(Op::kStopGradient, {x}); }

Values branch(Value condition, const Region& taken, const Region& otherwise) {
  Values captures = taken.captures;
  captures.insert(captures.end(), otherwise.captures.begin(), otherwise.captures.end());
  std::sort(captures.begin(), captures.end(), precedes);
  const auto same = [](Value a, Value b) { return a.same_as(b); };
  captures.erase(std::unique(captures.begin(), captures.end(), same), captures.end());
  const PayloadPtr payload =
      region_payload({with_captures(taken, captures), with_captures(otherwise, captures)});
  captures.insert(captures.begin(), condition);
  return results_of(emit(Op::kIf, captures, {}, payload.get()), taken.graph->outputs().size());
}

Values loop(Value trips, Value go, List<Value> carried, const Region& body, int64_t trip_bound) {
  if (trips.node().op == Op::kLiteral) {
    const auto known = trips.node().literal().as<int64_t>();
    if (known <= kMaxElements) trip_bound = std::max<int64_t>(known, 0);
  }
  Values operands{trips, go};
  operands.insert(operands.end(), carried.begin(), carried.end());
  operands.insert(operands.end(), body.captures.begin(), body.captures.end());
  const PayloadPtr payload = region_payload({body.graph});
  const Value node = emit(Op::kLoop, operands, {std::ssize(carried), trip_bound}, payload.get());
  return results_of(node, carried.size());
}

void print(Value enabled, List<Value> values, std::vector<std::string> texts) {
  const auto payload = std::make_shared<Payload>();
  payload->texts = std::move(texts);
  Values operands{enabled};
  operands.insert(operands.end(), values.begin(), values.end());
  emit(Op::kPrint, operands, {}, payload.get());
}

void assert_that(Value condition, std::string why) {
  const auto payload = std::make_shared<Payload>();
  payload->texts.push_back(std::move(why));
  emit(Op::kAssert, {condition}, {}, payload.get());
}

}  // namespace mind::prim

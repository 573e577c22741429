#include "ir/primitives.h"

#include <algorithm>
#include <utility>

namespace mind::prim {
namespace {

Value widened(Value x) { return cast(x, compute_dtype(x.dtype())); }

// Operands of two dtypes are left alone, so that the error names them as the user has them.
Value emit_widened(const auto& attrs, Value a, Value b) {
  if (a.dtype() != b.dtype()) return emit(attrs, {a, b});
  return cast(emit(attrs, {widened(a), widened(b)}), a.dtype());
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

Values results_of(Value source, size_t count) {
  Values results;
  results.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    results.push_back(emit(attrs::Result{static_cast<int64_t>(i)}, {source}));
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
  return builder.emit(attrs::Literal{value.dtype, value.bits});
}

Value constant(Builder& builder, const Tensor& tensor) {
  if (tensor.count() == 1) return reshape(literal(builder, tensor.at(0)), tensor.shape());
  return constant(builder, Constant(tensor));
}

Value constant(Builder& builder, const Constant& shared) {
  if (shared.type().shape.product() == 1) return constant(builder, shared.tensor());
  const auto payload = std::make_shared<Payload>();
  payload->constant = shared;
  return builder.emit(attrs::Constant{}, {}, payload.get());
}

Value iota(Builder& builder, const Shape& shape) { return builder.emit(attrs::Iota{shape}); }

Value extent(Builder& builder, Dim value, DType dtype) {
  if (value.is_fixed()) return literal(builder, Scalar::of(dtype, value.word()));
  return builder.emit(attrs::Extent{dtype, value});
}

Value elementwise(ScalarOp op, List<Value> operands) {
  return emit(attrs::Elementwise{op}, operands);
}

Value cast(Value x, DType to) {
  if (x.dtype() == to) return x;
  return emit(attrs::Elementwise{ScalarOp::kCast, to}, {x});
}

Value reduce(ReduceKind kind, Value x, int first, int last) {
  const Value result = emit(attrs::Reduce{kind, first, last}, {widened(x)});
  return gives_index(kind) ? result : cast(result, x.dtype());
}

Value cumsum(Value x, int axis, bool reverse) {
  return cast(emit(attrs::CumSum{axis, reverse}, {widened(x)}), x.dtype());
}

Value argsort(Value x, int axis, bool descending) {
  return emit(attrs::ArgSort{axis, descending}, {widened(x)});
}

Value matmul(Value a, Value b) { return emit_widened(attrs::MatMul{}, a, b); }

Value conv(Value image, Value filter, const ConvGeometry& geometry) {
  return emit_widened(attrs::Conv{geometry}, image, filter);
}

Value conv_filter_grad(Value image, Value output_gradient, const ConvGeometry& geometry,
                       int64_t filter_height, int64_t filter_width) {
  return emit_widened(attrs::ConvFilterGrad{{geometry}, filter_height, filter_width}, image,
                      output_gradient);
}

Value reshape(Value x, const Shape& shape) {
  return is_identical(x.shape(), shape) ? x : emit(attrs::Reshape{shape}, {x});
}

Value transpose(Value x, const Dims& permutation) {
  return permutation == Dims::iota(x.rank()) ? x : emit(attrs::Transpose{permutation}, {x});
}

Value broadcast(Value x, const Shape& shape) {
  return is_identical(x.shape(), shape) ? x : emit(attrs::Broadcast{shape}, {x});
}

Value slice(Value x, const Shape& starts, const Shape& counts, const Shape& steps) {
  const bool whole = is_identical(counts, x.shape()) &&
                     is_identical(starts, Shape::filled(x.rank(), 0)) &&
                     is_identical(steps, Shape::filled(x.rank(), 1));
  return whole ? x : emit(attrs::Slice{starts, counts, steps}, {x});
}

Value windows(Value x, int axis, int64_t taps, int64_t stride, int64_t dilation) {
  return emit(attrs::Windows{axis, taps, stride, dilation}, {x});
}

Value overlap_add(Value windows, int axis, Dim extent, int64_t stride, int64_t dilation) {
  return cast(emit(attrs::OverlapAdd{axis, extent, stride, dilation}, {widened(windows)}),
              windows.dtype());
}

Value pad(Value x, Value fill, const Shape& before, const Shape& after, const Shape& between) {
  const Value padded = emit(attrs::Pad{before, after, between}, {x, fill});
  return is_identical(padded.shape(), x.shape()) ? x : padded;
}

Value concat(List<Value> parts, int axis) {
  const Value joined = emit(attrs::Concat{axis}, parts);
  return parts.size() == 1 ? parts[0] : joined;
}

Value gather(Value table, Value indices, int axis, int batch_axes) {
  return emit(attrs::Gather{axis, batch_axes}, {table, as_indices(indices)});
}

Value scatter(Value table, Value indices, Value updates, int axis, int batch_axes, bool add) {
  const DType dtype = table.dtype();
  if (add && updates.dtype() == dtype) {
    table = widened(table);
    updates = widened(updates);
  }
  return cast(emit(attrs::Scatter{{axis, batch_axes}, add}, {table, as_indices(indices), updates}),
              dtype);
}

Value contiguous(Value x) { return emit(attrs::Contiguous{}, {x}); }
Value identity(Value x) { return emit(attrs::Identity{}, {x}); }
Value stop_gradient(Value x) { return emit(attrs::StopGradient{}, {x}); }

Values branch(Value condition, const Region& taken, const Region& otherwise) {
  Values captures = taken.captures;
  captures.insert(captures.end(), otherwise.captures.begin(), otherwise.captures.end());
  std::sort(captures.begin(), captures.end(), precedes);
  const auto same = [](Value a, Value b) { return a.same_as(b); };
  captures.erase(std::unique(captures.begin(), captures.end(), same), captures.end());
  const PayloadPtr payload =
      region_payload({with_captures(taken, captures), with_captures(otherwise, captures)});
  captures.insert(captures.begin(), condition);
  return results_of(emit(attrs::If{}, captures, payload.get()), taken.graph->outputs().size());
}

Values loop(Value trips, Value go, List<Value> carried, const Region& body, Dim trip_bound) {
  if (trips.node().op == Op::kExtent)
    trip_bound = clamped(trips.node().as<attrs::Extent>().value, 0, kMaxElements);
  if (trips.node().op == Op::kLiteral) {
    const auto known = trips.node().literal().as<int64_t>();
    if (known <= kMaxElements) trip_bound = std::max<int64_t>(known, 0);
  }
  Values operands{trips, go};
  operands.insert(operands.end(), carried.begin(), carried.end());
  operands.insert(operands.end(), body.captures.begin(), body.captures.end());
  const PayloadPtr payload = region_payload({body.graph});
  const Value node = emit(attrs::Loop{std::ssize(carried), trip_bound}, operands, payload.get());
  return results_of(node, carried.size());
}

void print(Value enabled, List<Value> values, std::vector<std::string> texts) {
  const auto payload = std::make_shared<Payload>();
  payload->texts = std::move(texts);
  Values operands{enabled};
  operands.insert(operands.end(), values.begin(), values.end());
  emit(attrs::Print{}, operands, payload.get());
}

void assert_that(Value condition, std::string why) {
  const auto payload = std::make_shared<Payload>();
  payload->texts.push_back(std::move(why));
  emit(attrs::Assert{}, {condition}, payload.get());
}

}  // namespace mind::prim

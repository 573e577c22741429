#include "ir/type_rules.h"

#include <algorithm>

#include "base/format.h"
#include "ir/op_table.h"

namespace mind::type_rules {
namespace {

const TensorType kNoTensor{DType::kBool, {0}};
const TensorType kFlag{DType::kBool, {}};
const TensorType kCounter{DType::kI64, {}};

// Keeps the products of window sizes, strides and padding from overflowing.
constexpr int64_t kMaxWindowTerm = int64_t{1} << 31;
// Preparing a convolution makes a table with an offset for each of a window's inputs.
constexpr int64_t kMaxWindowInputs = int64_t{1} << 26;

DType dtype_attr(const Typing& t, size_t index) {
  t.require(index < t.node.attrs.size() && t.attr(index) >= 0 && t.attr(index) < kDTypeCount);
  return static_cast<DType>(t.attr(index));
}

int axis_attr(const Typing& t, int rank) {
  t.require(t.attr(0) >= 0);
  return normalize_axis(t.name, t.attr(0), rank);
}

void expect_same_dtype(std::string_view op, const TensorType& a, const TensorType& b) {
  if (a.dtype == b.dtype) return;
  throw_error(Code::kDTypeMismatch, cat(op, ": the dtypes of ", a, " and ", b, " differ"),
              "convert one of them first");
}

void expect_dtype(std::string_view op, DTypeClass allowed, const TensorType& type) {
  constexpr std::string_view kWords[] = {"anything", "numbers",           "floats",
                                         "integers", "integers or bools", "u64"};
  if (contains(allowed, type.dtype)) return;
  fail(Code::kDTypeNotAllowed, op, " takes ", kWords[static_cast<int>(allowed)], ", not ", type);
}

// The functions in primitives.h widen first, so a narrow dtype is not the user's mistake.
void expect_computable(const Typing& t, DTypeClass allowed, const TensorType& type) {
  expect_dtype(t.name, allowed, type);
  t.require(compute_dtype(type.dtype) == type.dtype);
}

int64_t window_positions(const Typing& t, const WindowAxis& axis, int64_t extent, int64_t taps) {
  const auto [least, most] = std::minmax({taps, axis.stride, axis.dilation});
  if (least < 1 || most > kMaxWindowTerm) {
    fail(Code::kInvalidArgument, t.name, ": window size ", taps, ", stride ", axis.stride,
         " and dilation ", axis.dilation, " must each be from 1 to 2^31");
  }
  const auto [least_pad, most_pad] = std::minmax({axis.pad_before, axis.pad_after});
  if (least_pad < 0 || most_pad > kMaxWindowTerm) {
    fail(Code::kInvalidArgument, t.name, ": padding ", axis.pad_before, " and ", axis.pad_after,
         " must each be from 0 to 2^31");
  }
  return axis.positions(extent, taps);
}

Shape conv_output(const Typing& t, const Shape& image, const Shape& filter) {
  if (image.size() != 4 || filter.size() != 4) {
    fail(Code::kRank, t.name, " takes an NHWC image and an HWIO filter, both of rank 4, not ",
         image, " and ", filter);
  }
  const auto [height, width, groups] = conv_geometry(t.node);
  if (groups < 1 || image[3] % groups != 0 || filter[3] % groups != 0) {
    fail(Code::kDimension, t.name, ": ", groups, " groups do not divide the channels of image ",
         image, " and filter ", filter);
  }
  if (image[3] / groups != filter[2]) {
    throw_error(
        Code::kDimension,
        cat(t.name, ": image ", image, " has ", image[3] / groups,
            " channels in a group, but filter ", filter, " takes ", filter[2]),
        "images are [batch, height, width, channels]; filters are [height, width, in, out]");
  }
  if (element_count(filter.range(0, 3)) > kMaxWindowInputs) {
    fail(Code::kLimit, t.name, ": a window of filter ", filter, " has more than 2^26 inputs");
  }
  return {image[0], window_positions(t, height, image[1], filter[0]),
          window_positions(t, width, image[2], filter[1]), filter[3]};
}

bool types_match(const Graph& a, std::span<const NodeId> in_a, const Graph& b,
                 std::span<const NodeId> in_b) {
  return std::equal(in_a.begin(), in_a.end(), in_b.begin(), in_b.end(),
                    [&](NodeId x, NodeId y) { return *a[x].type == *b[y].type; });
}

void expect_same_results(std::string_view problem, const Graph& a, std::span<const NodeId> in_a,
                         const Graph& b, std::span<const NodeId> in_b) {
  if (in_a.size() != in_b.size()) {
    fail(Code::kTypeMismatch, problem, ": ", in_a.size(), " values and ", in_b.size());
  }
  for (size_t i = 0; i < in_a.size(); ++i) {
    const TensorType& first = *a[in_a[i]].type;
    const TensorType& second = *b[in_b[i]].type;
    if (first != second) fail(Code::kTypeMismatch, problem, ": ", first, " and ", second);
  }
}

void expect_flag(const Typing& t, const TensorType& type) {
  if (type != kFlag) fail(Code::kTypeMismatch, t.name, " needs one bool to test, not ", type);
}

}  // namespace

TensorType param(const Typing& t) { return {dtype_attr(t, 0), Shape(t.node.attrs.subspan(1))}; }

TensorType literal(const Typing& t) {
  const DType dtype = dtype_attr(t, 0);
  const int width = dtype == DType::kBool ? 1 : 8 * size_of(dtype);
  t.require(width == 64 || t.attr(1) >> width == 0);
  return {dtype, {}};
}

TensorType constant(const Typing& t) {
  t.require(t.node.payload != nullptr);
  return t.node.payload->constant.type();
}

TensorType iota(const Typing& t) { return {DType::kI64, Shape(t.node.attrs)}; }

TensorType elementwise(const Typing& t) {
  t.require(!t.node.attrs.empty() && t.attr(0) >= 0 && t.attr(0) < kScalarOpCount);
  const ScalarOp op = t.node.scalar_op();
  const auto& [name, arity, dtypes] = info(op);
  t.require(arity == std::ssize(t.node.operands));
  if (op == ScalarOp::kCast) return {dtype_attr(t, 1), t.operand(0).shape};

  const int first_value = op == ScalarOp::kSelect ? 1 : 0;
  if (op == ScalarOp::kSelect && t.operand(0).dtype != DType::kBool) {
    fail(Code::kDTypeNotAllowed, name, " takes a bool condition, not ", t.operand(0));
  }
  TensorType type{t.operand(first_value).dtype, t.operand(0).shape};
  for (int i = 1; i < arity; ++i) {
    expect_same_dtype(name, t.operand(first_value), t.operand(i));
    type.shape = broadcast_shapes(name, type.shape, t.operand(i).shape);
  }
  expect_dtype(name, dtypes, t.operand(first_value));
  if (is_comparison(op)) type.dtype = DType::kBool;
  return type;
}

TensorType reduce(const Typing& t) {
  const TensorType& x = t.operand(0);
  t.require(t.attr(0) >= 0 && t.attr(0) <= static_cast<int>(ReduceKind::kArgMax));
  t.require(t.attr(1) >= 0 && t.attr(1) <= t.attr(2) && t.attr(2) <= x.shape.size());
  const auto kind = static_cast<ReduceKind>(t.attr(0));
  const auto first = static_cast<int>(t.attr(1));
  const auto last = static_cast<int>(t.attr(2));
  const bool has_identity = kind == ReduceKind::kSum || kind == ReduceKind::kProd;
  expect_computable({t.graph, t.node, name_of(kind)},
                    has_identity ? DTypeClass::kNumber : DTypeClass::kAny, x);
  if (!has_identity && x.shape.product(first, last) == 0) {
    fail(Code::kDimension, name_of(kind), " has no answer along an empty axis of ", x.shape);
  }
  return {gives_index(kind) ? DType::kI64 : x.dtype,
          x.shape.range(0, first).append(x.shape.from(last))};
}

TensorType cumsum(const Typing& t) {
  axis_attr(t, t.operand(0).shape.size());
  expect_computable(t, DTypeClass::kNumber, t.operand(0));
  return t.operand(0);
}

TensorType argsort(const Typing& t) {
  axis_attr(t, t.operand(0).shape.size());
  expect_computable(t, DTypeClass::kAny, t.operand(0));
  return {DType::kI64, t.operand(0).shape};
}

TensorType matmul(const Typing& t) {
  expect_same_dtype(t.name, t.operand(0), t.operand(1));
  expect_computable(t, DTypeClass::kNumber, t.operand(0));
  const Shape& a = t.operand(0).shape;
  const Shape& b = t.operand(1).shape;
  if (a.size() < 2 || b.size() < 2) {
    fail(Code::kRank, "matmul takes matrices, not ", a, " and ", b);
  }
  if (a.back() != b[b.size() - 2]) {
    throw_error(Code::kDimension, cat("matmul: the inner dimensions of ", a, " and ", b, " differ"),
                "the left operand needs as many columns as the right one has rows");
  }
  Shape shape = broadcast_shapes(t.name, a.range(0, a.size() - 2), b.range(0, b.size() - 2));
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b.back());
  return {t.operand(0).dtype, shape};
}

TensorType conv(const Typing& t) {
  expect_same_dtype(t.name, t.operand(0), t.operand(1));
  expect_computable(t, DTypeClass::kFloat, t.operand(0));
  return {t.operand(0).dtype, conv_output(t, t.operand(0).shape, t.operand(1).shape)};
}

TensorType conv_filter_grad(const Typing& t) {
  expect_same_dtype(t.name, t.operand(0), t.operand(1));
  expect_computable(t, DTypeClass::kFloat, t.operand(0));
  const Shape& image = t.operand(0).shape;
  const Shape& output = t.operand(1).shape;
  const int64_t groups = conv_geometry(t.node).groups;
  t.require(image.size() == 4 && output.size() == 4 && groups >= 1);
  const Shape filter{t.attr(kGeometryAttrs), t.attr(kGeometryAttrs + 1), image[3] / groups,
                     output[3]};
  t.require(conv_output(t, image, filter) == output);
  return {t.operand(0).dtype, filter};
}

TensorType reshape(const Typing& t) {
  const Shape& from = t.operand(0).shape;
  const Shape to(t.node.attrs);
  if (element_count(to) != from.product()) {
    fail(Code::kElementCount, "reshape: ", from, " has ", from.product(), " elements, but ", to,
         " has ", to.product());
  }
  return {t.operand(0).dtype, to};
}

TensorType transpose(const Typing& t) {
  const Shape& from = t.operand(0).shape;
  const Dims permutation(t.node.attrs);
  const Dims axes = Dims::iota(from.size());
  if (!std::is_permutation(permutation.begin(), permutation.end(), axes.begin(), axes.end())) {
    fail(Code::kPermutation, "transpose: ", permutation, " is not a permutation of the axes of ",
         from);
  }
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(from[axis]);
  return {t.operand(0).dtype, shape};
}

TensorType broadcast(const Typing& t) {
  const Shape to(t.node.attrs);
  if (broadcast_shapes(t.name, t.operand(0).shape, to) != to) {
    fail(Code::kBroadcast, "cannot broadcast ", t.operand(0).shape, " to ", to);
  }
  return {t.operand(0).dtype, to};
}

TensorType slice(const Typing& t) {
  TensorType type = t.operand(0);
  t.require(std::ssize(t.node.attrs) == 3 * type.shape.size());
  for (int axis = 0; axis < type.shape.size(); ++axis) {
    const int64_t start = t.attr(3 * axis);
    const int64_t count = t.attr(3 * axis + 1);
    const int64_t extent = type.shape[axis];
    const auto last = start + (static_cast<__int128>(count) - 1) * t.attr(3 * axis + 2);
    if (count != 0 && (start < 0 || start >= extent || last < 0 || last >= extent)) {
      fail(Code::kDimension, "slice: ", count, " elements from ", start, " do not fit axis ", axis,
           " of ", t.operand(0).shape);
    }
    t.require(t.attr(3 * axis + 2) != 0);
    type.shape[axis] = count;
  }
  return type;
}

TensorType windows(const Typing& t) {
  const Shape& from = t.operand(0).shape;
  const int axis = axis_attr(t, from.size());
  const int64_t positions = window_positions(t, {t.attr(2), t.attr(3)}, from[axis], t.attr(1));
  return {t.operand(0).dtype, from.with(axis, positions).inserted(axis + 1, t.attr(1))};
}

TensorType overlap_add(const Typing& t) {
  expect_computable(t, DTypeClass::kNumber, t.operand(0));
  const Shape& from = t.operand(0).shape;
  const int axis = axis_attr(t, from.size() - 1);
  const int64_t extent = element_count({t.attr(1)});
  t.require(window_positions(t, {t.attr(2), t.attr(3)}, extent, from[axis + 1]) == from[axis]);
  return {t.operand(0).dtype, from.with(axis, extent).erased(axis + 1)};
}

TensorType pad(const Typing& t) {
  TensorType type = t.operand(0);
  expect_same_dtype(t.name, type, t.operand(1));
  if (!t.operand(1).shape.empty()) fail(Code::kRank, "pad fills with a scalar, not ", t.operand(1));
  t.require(std::ssize(t.node.attrs) == 3 * type.shape.size());
  for (int axis = 0; axis < type.shape.size(); ++axis) {
    const Dims amounts(t.node.attrs.subspan(3 * axis, 3));
    for (const int64_t amount : amounts) {
      if (amount < 0) fail(Code::kInvalidArgument, "pad: the amount ", amount, " is negative");
      element_count({amount});
    }
    const int64_t gaps = std::max<int64_t>(type.shape[axis] - 1, 0);
    type.shape[axis] += amounts[0] + amounts[1] + element_count({gaps, amounts[2]});
  }
  return type;
}

TensorType concat(const Typing& t) {
  if (t.node.operands.empty()) fail(Code::kArity, "concat needs at least one tensor");
  const TensorType& first = t.operand(0);
  const int axis = axis_attr(t, first.shape.size());
  TensorType type = first;
  for (size_t i = 1; i < t.node.operands.size(); ++i) {
    const Shape& next = t.operand(i).shape;
    expect_same_dtype(t.name, first, t.operand(i));
    if (next.size() != first.shape.size()) {
      fail(Code::kRank, "concat: the ranks of ", first.shape, " and ", next, " differ");
    }
    if (next.erased(axis) != first.shape.erased(axis)) {
      fail(Code::kDimension, "concat: ", first.shape, " and ", next, " may differ only on axis ",
           axis);
    }
    type.shape[axis] = element_count({type.shape[axis] + next[axis]});
  }
  return type;
}

TensorType gather(const Typing& t) {
  const Shape& table = t.operand(0).shape;
  const Shape& indices = t.operand(1).shape;
  const DType index_dtype = t.operand(1).dtype;
  if (index_dtype != DType::kI32 && index_dtype != DType::kI64) {
    fail(Code::kDTypeNotAllowed, t.name, " takes integer indices, not ", t.operand(1));
  }
  const int axis = axis_attr(t, table.size());
  t.require(t.attr(1) >= 0 && t.attr(1) <= std::min(axis, indices.size()));
  const auto batch_axes = static_cast<int>(t.attr(1));
  if (table.range(0, batch_axes) != indices.range(0, batch_axes)) {
    fail(Code::kDimension, t.name, ": the leading dimensions of ", table, " and of the indices ",
         indices, " differ");
  }
  const Shape shape =
      table.range(0, axis).append(indices.from(batch_axes)).append(table.from(axis + 1));
  if (table[axis] == 0 && element_count(shape) != 0) {
    fail(Code::kIndexOutOfBounds, t.name, ": axis ", axis, " of ", table,
         " has no element to index");
  }
  return {t.operand(0).dtype, shape};
}

TensorType scatter(const Typing& t) {
  expect_same_dtype(t.name, t.operand(0), t.operand(2));
  if (t.attr(2) != 0) expect_computable(t, DTypeClass::kNumber, t.operand(0));
  const Shape picked = gather(t).shape;
  if (t.operand(2).shape != picked) {
    fail(Code::kDimension, "scatter: the indices pick ", picked, ", but the updates are ",
         t.operand(2).shape);
  }
  return t.operand(0);
}

TensorType unchanged(const Typing& t) { return t.operand(0); }

TensorType branch(const Typing& t) {
  t.require(!t.node.operands.empty() && t.node.payload && t.node.payload->regions.size() == 2);
  expect_flag(t, t.operand(0));
  for (const GraphPtr& region : t.node.payload->regions) {
    t.require(types_match(t.graph, t.node.operands.subspan(1), *region, region->params()));
  }
  const Graph& taken = t.node.region(0);
  const Graph& otherwise = t.node.region(1);
  expect_same_results("the two branches give different results", taken, taken.outputs(), otherwise,
                      otherwise.outputs());
  return kNoTensor;
}

TensorType loop(const Typing& t) {
  t.require(t.node.payload != nullptr && t.node.payload->regions.size() == 1);
  t.require(t.attr(0) >= 0 && t.attr(0) <= std::ssize(t.node.operands) - kFirstCarriedOperand);
  const Graph& body = t.node.region();
  t.require(t.operand(0) == kCounter && !body.params().empty() && !body.outputs().empty());
  t.require(*body[body.params()[0]].type == kCounter);
  expect_flag(t, t.operand(1));
  expect_flag(t, *body[body.outputs()[0]].type);
  const auto passed = t.node.operands.subspan(kFirstCarriedOperand);
  t.require(
      types_match(t.graph, passed, body, std::span(body.params()).subspan(kFirstCarriedInRegion)));
  expect_same_results("the loop changes the type of what it carries", t.graph,
                      passed.first(t.attr(0)), body,
                      std::span(body.outputs()).subspan(kFirstCarriedInRegion));
  return kNoTensor;
}

TensorType result(const Typing& t) {
  const Node& source = t.graph[t.node.operands[0]];
  const Graph& region = source.region();
  const auto results =
      std::span(region.outputs()).subspan(source.op == Op::kLoop ? kFirstCarriedInRegion : 0);
  t.require(t.attr(0) >= 0 && t.attr(0) < std::ssize(results));
  return *region[results[t.attr(0)]].type;
}

TensorType print(const Typing& t) {
  t.require(t.node.payload != nullptr && !t.node.operands.empty());
  const std::vector<std::string>& texts = t.node.payload->texts;
  const size_t count = t.node.operands.size();
  t.require(texts.size() == count || texts.size() == 2 * count - 1);
  expect_flag(t, t.operand(0));
  for (size_t i = count; i < texts.size(); ++i)
    Format::parse(texts[i]).expect_to_suit(t.operand(1 + i - count).dtype);
  return kNoTensor;
}

TensorType assertion(const Typing& t) {
  t.require(t.node.payload != nullptr && t.node.payload->texts.size() == 1);
  expect_flag(t, t.operand(0));
  return kNoTensor;
}

}  // namespace mind::type_rules

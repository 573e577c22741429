#include "onnx/qdq.h"

#include <cmath>

#include "onnx/layout.h"
#include "onnx/network.h"
#include "onnx/operators/windows.h"
#include "ops/ops.h"
#include "ops/quantization.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

// A smaller weight is dequantised once, for the kernels of f32. The bits are the same.
constexpr int64_t kLeastNarrowElements = 32 << 10;

bool is_bytes(const Quantized* form) {
  return form != nullptr &&
         (form->values.dtype() == DType::kU8 || form->values.dtype() == DType::kI8);
}
bool is_whole(const Quantized& form) { return form.axis == Quantized::kWhole; }
bool is_whole_or_along(const Quantized& form, int axis) {
  return is_whole(form) || (form.axis == axis && form.block == 0);
}

Value noted(const NodeView& node, const Quantized& form) {
  const Value value = dequantize(form);
  node.quantized().tensors[value.id()] = form;
  return value;
}

// Whether both are known, and each pair of their elements passes the test. Null stands for 0.
bool all_pairs(const NodeView& node, Value a, Value b, bool (*test)(double, double)) {
  const auto known = [&](Value x) {
    return x ? node.find_constant(x) : Tensor::filled({}, {DType::kF32});
  };
  const std::optional<Tensor> left = known(a);
  const std::optional<Tensor> right = known(b);
  if (!left || !right) return false;
  const int64_t count = std::max<int64_t>(left->count(), right->count());
  const auto fits = [&](const Tensor& x) { return x.count() == 1 || x.count() == count; };
  if (!fits(*left) || !fits(*right)) return false;
  for (int64_t i = 0; i < count; ++i) {
    if (!test(left->at(i % left->count()).as<double>(), right->at(i % right->count()).as<double>()))
      return false;
  }
  return true;
}

bool are_equal(const NodeView& node, Value a, Value b) {
  return all_pairs(node, a, b, [](double x, double y) { return x == y; });
}

bool is_positive(const NodeView& node, Value scale) {
  return all_pairs(node, scale, {}, [](double x, double zero) { return x > zero; });
}

// A bias joins the sums if it is i32 in their units, up to the rounding of its scale.
Value bias_of_sums(const NodeView& node, const Quantized& a, const Quantized& b) {
  const Quantized* const bias = node.quantized().find(node.optional(2));
  const auto are_close = [](double x, double y) { return std::abs(x - y) <= 1e-6 * std::abs(y); };
  const bool fits = bias != nullptr && bias->values.dtype() == DType::kI32 &&
                    bias->values.rank() == 1 && !bias->is_rectified && !bias->excess &&
                    bias->block == 0 && are_equal(node, bias->zero, {}) &&
                    all_pairs(node, bias->scale, a.scale * b.scale, are_close);
  return fits ? bias->values : Value();
}

bool is_large_weight(const Quantized& form) {
  return form.values.node().is_constant &&
         surely_at_most(kLeastNarrowElements, form.values.count());
}

// Float activations times a [k, n] matrix. Null if its scales do not suit the kernel.
Value times_narrow_weights(Value x, const Quantized& matrix) {
  const bool has_blocks = matrix.block != 0;
  if (!is_large_weight(matrix) ||
      (has_blocks ? matrix.axis != 0 || matrix.block % kBlockUnit != 0 : matrix.axis == 0))
    return {};
  const Shape& shape = matrix.values.shape();
  const auto rows = [&](Value parameter) {
    return has_blocks ? matrix_transpose(parameter)
                      : prim::broadcast(reshape(parameter, {-1, 1}), {shape[1], 1});
  };
  Value zero =
      matrix.zero ? matrix.zero : zeros(x.builder(), matrix.scale.shape(), matrix.values.dtype());
  const bool is_packed = matrix.nibbles && has_blocks;
  if (is_packed) zero = cast(zero + matrix.zero_shift, DType::kU8);
  return quantized_matmul(
      x,
      {is_packed ? matrix.nibbles : matrix_transpose(matrix.values), rows(matrix.scale), rows(zero),
       is_packed ? 4 : 8, has_blocks ? matrix.block : int64_t{shape[0]}},
      false);
}

Value product(const NodeView& node, bool is_gemm) {
  const Quantized* const given = node.quantized().find(node.optional(1));
  const Value x = node[0];
  if (!is_bytes(given) || x.dtype() != DType::kF32 || x.rank() == 0 || given->values.rank() == 0)
    return {};
  if (is_gemm && (x.rank() != 2 || given->values.rank() != 2 || node.integer("transA", 0) != 0 ||
                  node.number("alpha", 1) != 1 || node.number("beta", 1) != 1))
    return {};
  const Quantized b = is_gemm && node.integer("transB", 0) != 0 ? transposed(*given) : *given;
  const int rank = b.values.rank();
  const Quantized* const a = node.quantized().find(x);
  Value y;
  if (is_bytes(a) && is_whole(*a) &&
      is_whole_or_along(b, rank > 1 ? rank - 1 : Quantized::kWhole)) {
    const Value bias = bias_of_sums(node, *a, b);
    y = noted(node, integer_matmul(node, *a, b, bias));
    if (bias) return y;
  } else if (rank == 2) {
    y = times_narrow_weights(x, b);
  }
  if (!y || !node.has(2)) return y;
  expect_broadcasts_to("Gemm", "C", node[2], y.shape());
  return y + node[2];
}

Value convolution(const NodeView& node) {
  const Quantized* const filter = node.quantized().find(node.optional(1));
  const Value x = node.of_rank(0, 3);
  if (!is_bytes(filter) || !is_whole_or_along(*filter, 0) || x.dtype() != DType::kF32) return {};
  Value y;
  if (const Quantized* const image = node.quantized().find(x);
      is_bytes(image) && is_whole(*image)) {
    const Value bias = bias_of_sums(node, *image, *filter);
    y = noted(node, integer_conv(node, *image, *filter, bias));
    if (bias || !node.has(2)) return y;
    y = to_channels_last(y);
  } else {
    if (!is_large_weight(*filter) || x.rank() > 4) return {};
    const Value taps = arranged_filter(filter->values);
    const Shape channels{taps.shape().back()};
    const Value zero = filter->zero ? filter->zero : zeros(x.builder(), {}, taps.dtype());
    const auto narrow = [&](Value pixels, Value values, const ConvGeometry& geometry) {
      return prim::emit(attrs::NarrowConv{{geometry}},
                        {pixels, values, prim::broadcast(filter->scale, channels),
                         prim::broadcast(zero, channels)});
    };
    const Value pixels = to_channels_last(x);
    y = convolve_with(pixels, taps, windows_of(node, pixels, taps), node.integer("group", 1),
                      narrow);
  }
  return from_channels_last(with_bias(y, node.optional(2)));
}

const QuantizedSum* find_sum(const NodeView& node) {
  const auto& sums = node.quantized().sums;
  const auto found = node.has(0) ? sums.find(node[0].id()) : sums.end();
  return found != sums.end() ? &found->second : nullptr;
}

Value quantization(const NodeView& node) {
  const DType dtype = node.dtype("output_dtype", node.has(2) ? node[2].dtype() : DType::kU8);
  if (node.small_output_type() != nullptr || node.has_attribute("precision") ||
      node[1].dtype() != DType::kF32 || node[1].count() != 1 ||
      (node.has(2) && (node[2].count() != 1 || node[2].dtype() != dtype)))
    return {};
  Quantized to = parameters_for(node[0], node[1], node.optional(2), 0, 0);
  if (are_equal(node, to.zero, {})) to.zero = {};
  if (const QuantizedSum* const sum = find_sum(node)) return requantize(*sum, to, dtype);
  if (node.quantized().find(node[0]) == nullptr) return {};
  const Quantized& x = *node.quantized().find(node[0]);
  if (size_of(x.values.dtype()) > 2 && !x.zero && x.block == 0) return requantize(x, to, dtype);
  const bool is_unchanged = x.values.dtype() == dtype && is_whole(x) &&
                            are_equal(node, x.scale, to.scale) && are_equal(node, x.zero, to.zero);
  return is_unchanged ? x.values : Value();
}

}  // namespace

const Quantized* QuantizedForms::find(Value value) const {
  const auto found = value ? tensors.find(value.id()) : tensors.end();
  return found != tensors.end() ? &found->second : nullptr;
}

void note_quantized_sum(const NodeView& node, const Step& step, Value result) {
  QuantizedForms& forms = node.quantized();
  if (step.is("Add")) {
    const Quantized* const a = forms.find(node[0]);
    const Quantized* const b = forms.find(node[1]);
    if (is_bytes(a) && is_bytes(b) && is_whole(*a) && is_whole(*b))
      forms.sums[result.id()] = {{*a, *b}};
  } else if (const QuantizedSum* const sum = step.is("Relu") ? find_sum(node) : nullptr) {
    (forms.sums[result.id()] = *sum).is_rectified = true;
  }
}

Value stage_on_quantized(const NodeView& node, const Step& step) {
  if (step.is("Conv")) return convolution(node);
  if (step.is("MatMul") || step.is("Gemm")) return product(node, step.is("Gemm"));
  if (step.is("QuantizeLinear")) return quantization(node);
  const Quantized* const x = node.quantized().find(node.optional(0));
  if (x == nullptr || node.wants(1)) return {};
  Quantized y = *x;
  if (step.is("Relu") && !is_bytes(x) && size_of(x->values.dtype()) > 2) {
    y.is_rectified = true;
  } else if (is_bytes(x) && is_whole(*x) &&
             (only_moves_elements(step) || (step.is("MaxPool") && is_positive(node, x->scale)))) {
    y.values = node.stage_on(x->values);
  } else if (is_bytes(x) && step.is("Transpose") && x->values.rank() == 2 &&
             (!node.has_attribute("perm") || node.dims("perm") == Dims{1, 0})) {
    y = transposed(y);
  } else {
    return {};
  }
  return noted(node, y);
}

}  // namespace mind::onnx

#include "kernel/butterflies.h"
#include "kernel/fft_spec.h"
#include "primitives/definition.h"

namespace mind {

using namespace ops;

namespace {

using Signal = Complex<Value>;

Signal planes_of(Value x) { return {index_axis(x, -2, 0), index_axis(x, -2, 1)}; }

Value table_like(Value x, const Shape& shape, const std::vector<double>& elements) {
  return cast(prim::constant(x.builder(), Tensor::of<double>(shape, elements)), x.dtype());
}

Signal run_stage(const Signal& z, const FftStage& stage) {
  const int radix = stage.radix;
  const Shape by_input{z.re.shape()[0], radix, stage.groups, stage.run};
  Signal x[kLargestFftRadix];
  for (int j = 0; j < radix; ++j) {
    x[j] = {index_axis(prim::reshape(z.re, by_input), 1, j),
            index_axis(prim::reshape(z.im, by_input), 1, j)};
  }
  Values roots;
  for (const double part : stage.roots())
    roots.push_back(cast(full(z.re.builder(), {}, part, DType::kF64), z.re.dtype()));
  butterfly(x, radix, [&](int index) { return roots[index]; });
  const Value twiddles = table_like(z.re, {radix - 1, 2, stage.groups, 1}, stage.twiddles());
  Values re, im;
  for (int k = 0; k < radix; ++k) {
    if (k > 0 && stage.groups > 1) {
      const Value own = index_axis(twiddles, 0, k - 1);
      x[k] = x[k] * Signal{index_axis(own, 0, 0), index_axis(own, 0, 1)};
    }
    re.push_back(x[k].re);
    im.push_back(x[k].im);
  }
  return {prim::reshape(stack(re, 2), z.re.shape()), prim::reshape(stack(im, 2), z.re.shape())};
}

Signal run_stages(Signal z) {
  for (const FftStage& stage : fft_stages(z.re.shape()[1])) z = run_stage(z, stage);
  return z;
}

Signal transform_real(Value x) {
  const int64_t length = x.shape()[1];
  const Signal half = run_stages({slice_axis(x, 1, {0, {}, 2}), slice_axis(x, 1, {1, {}, 2})});
  const auto wrapped = [](Value part) { return concat({part, part_of_axis(part, 1, 0, 1)}, 1); };
  const Signal own{wrapped(half.re), wrapped(half.im)};
  return join_real_halves(own, {flip(own.re, {1}), flip(own.im, {1})},
                          planes_of(table_like(x, {2, length / 2 + 1}, real_fft_turns(length))),
                          full(x.builder(), {}, 0.5, x.dtype()));
}

}  // namespace

template <>
struct Definition<attrs::Fft> : attrs::Fft {
  TensorType type(const Typing& t) const {
    const size_t parts = t.node.operands.size();
    t.require(parts == 1 || (parts == 2 && t.operand(0) == t.operand(1)));
    const auto& [dtype, shape] = t.operand(0);
    expect_computable(t, DTypeClass::kFloat, t.operand(0));
    t.require(shape.size() == 2);
    const int64_t length = shape[1];
    t.require(parts == 1 ? is_real_fft_length(length) : is_fft_length(length));
    return {dtype, {shape[0], 2, parts == 1 ? length / 2 + 1 : length}};
  }

  // The adjoint is the inverse transform, which is the transform with the two parts swapped.
  void gradient(const Adjoint& adjoint) const {
    const Dim missing = adjoint.operand(0).shape()[1] - adjoint.g.shape()[2];
    const Signal g = planes_of(pad(adjoint.g, {0, 0, 0}, {0, 0, missing}));
    const Signal swapped = planes_of(prim::emit(Fft{}, {g.im, g.re}));
    adjoint.give(0, swapped.im);
    if (adjoint.node.operands.size() == 2) adjoint.give(1, swapped.re);
  }

  Value batch(const BatchedNode& rows) const {
    Values parts;
    for (size_t i = 0; i < rows.operands.size(); ++i)
      parts.push_back(flatten(rows.stacked(i), 0, 1));
    return prim::reshape(prim::emit(Fft{}, parts), rows.node.shape().inserted(0, rows.batch.size));
  }

  int row_axis(const RowsInOperand& rows) const { return rows.unless_along(1); }

  Value expand(List<Value> parts) const {
    const Signal z =
        parts.size() == 1 ? transform_real(parts[0]) : run_stages({parts[0], parts[1]});
    return stack({z.re, z.im}, 1);
  }

  void lower(NodeLowering& lowering) const {
    const Shape& shape = lowering.operand(0).shape();
    FftSpec spec{lowering.node.dtype(), lowering.node.operands.size() == 1, shape[0].word(),
                 shape[1]};
    std::vector<plan::Argument> arguments;
    for (size_t i = 0; i < lowering.node.operands.size(); ++i) {
      const bool has_dense_rows = surely_equal(lowering.strided(i).layout.strides[1], 1);
      const View& part = has_dense_rows ? lowering.strided(i) : lowering.dense(i);
      arguments.push_back(part.argument());
      (i == 0 ? spec.real_stride : spec.imaginary_stride) = part.layout.strides[0].word();
    }
    arguments.push_back(lowering.result().argument());
    lowering.emit(spec, arguments);
  }
};
template struct Rules<attrs::Fft>;

}  // namespace mind

// Every form of every kernel, against the CPU's bits.
#include "cuda/support.h"
#include "ir/primitives.h"
#include "model/model.h"
#include "runtime/random_graph.h"

namespace mind::cuda::test {
namespace {

// Each test gathers its cases in one graph, which is compiled in one go.
class Kernels : public CudaTest {
 protected:
  Value input(const Tensor& tensor) {
    inputs.push_back(tensor);
    return builder.param(tensor.type());
  }
  Value input(DType dtype, const Shape& shape) { return input(random_tensor(dtype, shape)); }

  // Under each tuning. The plans must mention each of `strategies`.
  void check(List<Tuning> tunings, List<const char*> strategies = {}) {
    const GraphPtr graph = builder.finish(outputs);
    std::string plans;
    for (const Tuning& each : tunings) {
      tuning = each;
      plans += expect_cpu_bits(graph, inputs, CompileOptions::release(), 1);
    }
    for (const char* words : strategies) EXPECT_NE(plans.find(words), plans.npos) << words;
  }

  // Limits, ties of every narrower float, subnormals and the like.
  Tensor edges(DType dtype) {
    // clang-format off
    const double floats[] = {
        0, -0.0, 1, -1, 0.5, -2.5, 3, 31, 32, 64, -7, 0.3, 88.7, -103.9, 255.5, 1e5, 65519.99, 65520,
        0x1.002p0, 0x1.0020000001p0, 0x1.01p0, 0x1.0100000001p0, 0x1p-25, 0x1.0000000001p-25,
        0x1.0000000001p-134, 1e-40, -1e-310, 0x1p31, -0x1p31, 0x1p32, 0x1p63, -0x1p63, 0x1p64, 3.4e38,
        1e300, INFINITY, -INFINITY, NAN};
    // clang-format on
    const int64_t integers[] = {(int64_t{257} << 54) + 1, -(int64_t{257} << 54) - 1, 0x1010001};
    std::vector<Scalar> all;
    for (const double value : floats) all.push_back(Scalar::of(dtype, value));
    for (const int64_t value : integers) all.push_back(Scalar::of(dtype, value));
    const Tensor tensor({dtype, {std::ssize(all)}});
    for (int64_t i = 0; i < std::ssize(all); ++i) tensor.set(i, all[i]);
    return tensor;
  }

  Builder builder;
  std::vector<Tensor> inputs;
  Values outputs;
};

using enum DType;

TEST_F(Kernels, EveryOpOnEveryPairOfEdges) {
  for (const DType dtype : {kBool, kI32, kU32, kI64, kU64, kF32, kF64}) {
    const Value row = input(edges(dtype));
    const Value column = prim::reshape(row, {row.count(), 1});
    const Value third = input(dtype, {row.count(), row.count()});
    for (int code = 1; code < kScalarOpCount; ++code) {
      const auto op = static_cast<ScalarOp>(code);
      if (!contains(info(op).dtypes, dtype)) continue;
      Values operands{op == ScalarOp::kSelect ? prim::cast(row, kBool) : row, column, third};
      operands.resize(info(op).arity);
      outputs.push_back(prim::elementwise(op, operands));
    }
  }
  check({Tuning{}});
}

TEST_F(Kernels, EveryCast) {
  for (int from = 0; from < kDTypeCount; ++from) {
    const Value x = input(edges(static_cast<DType>(from)));
    for (int to = 0; to < kDTypeCount; ++to) {
      if (to != from) outputs.push_back(prim::cast(x, static_cast<DType>(to)));
    }
  }
  check({Tuning{}});
}

TEST_F(Kernels, PacksOfEveryAlignmentAndTail) {
  for (const DType dtype : {kU8, kF16, kF32, kF64}) {
    const Value x = input(dtype, {9, 48});
    const Value flat = prim::reshape(x, {9 * 48});
    const Value views[] = {prim::slice(flat, {0}, {419}, {1}),
                           prim::slice(flat, {1}, {419}, {1}),
                           prim::slice(x, {1, 16}, {7, 32}, {1, 1}),
                           prim::slice(x, {8, 0}, {9, 47}, {-1, 1}),
                           prim::transpose(x, {1, 0}),
                           prim::broadcast(input(dtype, {9, 1}), {9, 32})};
    for (const Value view : views) outputs.push_back(prim::elementwise(ScalarOp::kNeg, {view}));
    outputs.push_back(prim::concat({x, views[5], views[3], input(dtype, {9, 1})}, 1));
  }
  check({kAsIfLarge}, {"16 elements a thread", "2 elements a thread"});
}

TEST_F(Kernels, MoreNumbersThanParametersHold) {
  const Shape shape = Dims::filled(10, 2);
  Dims axes = Dims::iota(10);
  const Value x = input(kF32, shape);
  Value sum = x;
  for (int term = 0; term < 45; ++term) {
    std::shuffle(axes.begin(), axes.end(), random);
    sum = prim::elementwise(ScalarOp::kAdd, {sum, prim::transpose(x, axes)});
  }
  outputs = {sum};
  check({Tuning{}});
}

TEST_F(Kernels, ReductionsKeepTheTree) {
  const Shape shapes[] = {{3, 1, 2},    {5, 9, 1},     {2, 32, 3},
                          {3, 33, 1},   {2, 65, 20},   {1, 100, 3},
                          {1, 1025, 1}, {1, 2500, 16}, {1, 34 * 1024 + 5, 1}};
  for (const Shape& shape : shapes) {
    const Tensor numbers = random_tensor(kF32, shape);
    const Value x = input(numbers);
    const Value ties = prim::elementwise(ScalarOp::kTrunc, {x});
    const Value with_nan = input(kF64, shape);
    for (int i = 0; i < 2; ++i)
      inputs.back().set(random() % numbers.count(), Scalar::of(kF64, NAN));
    const Value zeros = input(Tensor::filled(shape, Scalar::of(kF32, -0.0)));
    using enum ReduceKind;
    const std::pair<ReduceKind, Value> cases[] = {
        {kSum, x},           {kSum, zeros},   {kProd, input(kI64, shape)}, {kMax, with_nan},
        {kArgMin, with_nan}, {kArgMax, ties}, {kMin, prim::cast(x, kBool)}};
    for (const auto& [kind, value] : cases) outputs.push_back(prim::reduce(kind, value, 1, 2));
  }
  check({Tuning{}, Tuning{.wide_index = 0, .enough_blocks = 1}},
        {"a warp a chunk", "a thread a chunk", "a block for 32 chunks"});
}

TEST_F(Kernels, ProductsKeepTheChains) {
  const auto multiply = [&](Value a, Value b) { outputs.push_back(prim::matmul(a, b)); };
  const auto transposed = [&](DType dtype, const Shape& shape) {
    return prim::transpose(input(dtype, shape), {1, 0});
  };
  multiply(input(kF32, {131, 270}), input(kF32, {270, 35}));
  multiply(input(kF32, {70, 530}), input(kF32, {530, 256}));
  multiply(transposed(kF64, {20, 70}), transposed(kF64, {67, 20}));
  // Operands that are read 16 bytes at a time, along k and across it, and views that cannot be.
  multiply(input(kF32, {132, 260}), input(kF32, {260, 68}));
  multiply(transposed(kF32, {24, 68}), transposed(kF32, {72, 24}));
  multiply(input(kF32, {20, 264}), input(kF32, {264, 1}));
  const Value wide = input(kF32, {40, 48});
  multiply(prim::slice(wide, {0, 1}, {40, 20}, {1, 1}),
           prim::slice(wide, {0, 2}, {20, 40}, {1, 1}));
  multiply(prim::slice(wide, {0, 0}, {40, 22}, {1, 1}),
           prim::slice(wide, {0, 0}, {22, 38}, {1, 1}));
  multiply(input(kI32, {2, 1, 20, 9}), input(kI32, {3, 9, 18}));
  multiply(input(kF32, {40, 17}), input(kF32, {17, 5}));
  multiply(input(kF32, {9, 1030}), input(kF32, {1030, 6}));
  multiply(input(kF32, {1, 800}), input(kF32, {800, 7}));
  // Each chain ends in -0, which terms of +0 past the end of k would lose.
  multiply(input(Tensor::filled({9, 9}, Scalar::of(kF32, -1e-30))),
           input(Tensor::filled({9, 9}, Scalar::of(kF32, 1e-30))));
  for (const int64_t k : {12, 600}) {
    const Value product = prim::matmul(input(kF32, {10, k}), input(kF32, {k, 6}));
    outputs.push_back(prim::elementwise(
        ScalarOp::kRelu, {prim::elementwise(ScalarOp::kAdd, {product, input(kF32, {6})})}));
  }
  check({kAsIfLarge, Tuning{.wide_index = 0, .enough_blocks = 3}},
        {"128x256 tiles", "128x128 tiles", "128x64 tiles", "64x64 tiles", "32x32 tiles",
         "64x16 tiles", "16x16 tiles, k in 5 parts", "a thread an output, k in 4 parts",
         "+bias +relu"});
}

// The stand-in stops at a pack that is misaligned, and one that straddles an end changes the bits.
TEST_F(Kernels, ProductsOfViewsReadPacksOnlyWhereTheyFit) {
  const auto mostly_fours = [&](int64_t most) {
    const int64_t unit = random() % 4 != 0 ? 4 : 1 + static_cast<int64_t>(random() % 2);
    return unit * static_cast<int64_t>(random() % (most / unit + 1));
  };
  const auto view = [&](DType dtype, int64_t rows, int64_t columns) {
    const bool is_transposed = random() % 2 == 0;
    if (is_transposed) std::swap(rows, columns);
    const int64_t margin = mostly_fours(4);
    const int64_t pitch = margin + columns + mostly_fours(4);
    const Value part =
        prim::slice(input(dtype, {2, rows, pitch}), {0, 0, margin}, {2, rows, columns}, {1, 1, 1});
    return is_transposed ? prim::transpose(part, {0, 2, 1}) : part;
  };
  for (int round = 0; round < (kIsFull ? 200 : 20); ++round) {
    const DType dtype = round % 3 == 0 ? kF64 : kF32;
    int64_t extents[3];
    for (int64_t& extent : extents) extent = std::max<int64_t>(mostly_fours(44), 1);
    const auto [m, k, n] = extents;
    const Value left = view(dtype, m, k);
    outputs.push_back(prim::matmul(left, view(dtype, k, n)));
  }
  check({kAsIfLarge});
}

TEST_F(Kernels, ConvolutionsAndTheirFilterGradients) {
  const auto convolve = [&](DType dtype, const Shape& image, const Shape& filter,
                            const ConvGeometry& geometry) {
    const Value x = input(dtype, image);
    const Value y = prim::conv(x, input(dtype, filter), geometry);
    outputs.push_back(prim::elementwise(ScalarOp::kAdd, {y, input(dtype, {filter[3]})}));
    outputs.push_back(
        prim::conv_filter_grad(x, input(dtype, y.shape()), geometry, filter[0], filter[1]));
  };
  convolve(kF32, {2, 9, 8, 30}, {3, 3, 30, 5}, {{1, 1, 1, 1}, {1, 1, 1, 1}});
  convolve(kF32, {3, 20, 19, 4}, {2, 3, 2, 8}, {{2, 1, 0, 3}, {1, 2, 2, 0}, 2});
  convolve(kF32, {1, 9, 10, 16}, {3, 3, 8, 40}, {{1, 1, 1, 1}, {1, 1, 1, 1}, 2});
  convolve(kF64, {1, 6, 7, 3}, {3, 3, 1, 3}, {{1, 1, 1, 1}, {1, 1, 0, 0}, 3});
  check({Tuning{}, kAsIfLarge}, {"tiles", "parts", "a thread an output"});
}

TEST_F(Kernels, SortsScansAndIndexing) {
  for (const Shape& shape :
       {Shape{2, 64, 1}, Shape{1, 65, 3}, Shape{2, 200, 1}, Shape{1, 300, 2}, Shape{2, 37, 9}}) {
    const Tensor keys = random_tensor(kF32, shape);
    keys.set(7, Scalar::of(kF32, NAN));
    const Value x = prim::elementwise(ScalarOp::kTrunc, {input(keys)});
    for (const bool backwards : {false, true}) {
      outputs.push_back(prim::argsort(x, 1, backwards));
      outputs.push_back(prim::cumsum(input(kF32, shape), 1, backwards));
    }
  }
  for (const int64_t inner : {1, 8}) {
    const Value table = input(kF32, {2, 3, 900, inner});
    const Value numbers = input(inner == 1 ? kI32 : kI64, {2, 150});
    const Value extent = prim::literal(builder, Scalar::of(numbers.dtype(), 900));
    const Value indices = prim::elementwise(ScalarOp::kRem, {numbers, extent});
    const Value updates = input(kF32, {2, 3, 150, inner});
    outputs.push_back(prim::gather(table, indices, 2, 1));
    for (const bool adds : {false, true}) {
      outputs.push_back(prim::scatter(table, indices, updates, 2, 1, adds));
    }
  }
  outputs.push_back(prim::overlap_add(input(kF32, {2, 9, 4, 3}), 1, 26, 2, 3));
  const Value few = prim::cast(prim::cast(input(kI32, {300}), kU8), kI64);
  for (const int64_t count : {40, 300}) {
    const Value rows = prim::elementwise(
        ScalarOp::kRem,
        {prim::slice(few, {0}, {count}, {1}), prim::literal(builder, Scalar::of(kI64, 7))});
    for (const bool adds : {false, true})
      outputs.push_back(
          prim::scatter(input(kF32, {9, 5}), rows, input(kF32, {count, 5}), 0, 0, adds));
  }
  check({Tuning{.enough_blocks = 1}}, {"sorted by row", "a warp a line", "a thread a line"});
}

TEST_F(Kernels, TransposesGoThroughTiles) {
  for (const DType dtype : {kU8, kF32, kF64}) {
    const Value x = input(dtype, {2, 35, 3, 70});
    const Value turned = prim::transpose(x, {0, 3, 2, 1});
    outputs.push_back(turned);
    outputs.push_back(prim::elementwise(ScalarOp::kAdd, {input(dtype, turned.shape()), turned}));
    outputs.push_back(prim::concat(
        {turned, prim::slice(turned, {0, 0, 0, 34}, {2, 70, 3, 33}, {1, 1, 1, -1})}, 3));
  }
  check({kAsIfLarge}, {"transposed in tiles"});
}

TEST_F(Kernels, RowsAreReadOnceAndKeepTheTree) {
  const Model model = Model::from_text(
      R"(fn main(x: Tensor<f32, [n, w]>, g: Tensor<f32, [w]>, labels: Tensor<i32, [n]>) {
      let h = layer_norm(x @ (expand_dims(g, 1) * linspace(0.0, 1.0, 24)));
      (softmax(x), layer_norm(x * 2.0, g, g), rms_norm(x[:, 1:] as f64), value_and_grad(|t| cross_entropy(t, labels))(x + 1.0),
       grad(|t| sum(sin(layer_norm(t, g, g))))(x - 1.0), softmax(h as f16))
  })");
  for (const int64_t width : {20, 131, 384, 1025, 3000, 8192}) {
    tuning = width % 3 == 0 ? kAsIfLarge : Tuning();
    inputs = {random_tensor(kF32, {3, width}), random_tensor(kF32, {width}),
              Tensor::of<int32_t>({3}, {3, 19, 0})};
    const std::string plan =
        expect_cpu_bits(model.stage(inputs).graph, inputs, CompileOptions::release(), 1);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "threads a row", plan);
  }
}

TEST_F(Kernels, ProductsOfBytesAreExact) {
  for (const DType left : {kU8, kI8}) {
    const DType right = left == kU8 ? kI8 : kU8;
    const auto multiply = [&](Value a, Value b, const Shape& zeros) {
      outputs.push_back(prim::emit(attrs::IntegerMatMul{},
                                   {a, b, input(a.dtype(), {}), input(b.dtype(), zeros)}));
    };
    multiply(input(left, {70, 68}), prim::transpose(input(right, {67, 68}), {1, 0}), {67});
    multiply(input(left, {2, 5, 33}), input(left, {2, 33, 9}), {});
    multiply(input(left, {9, 70}), input(right, {70, 3}), {3});
    for (const int64_t groups : {1, 8}) {
      const attrs::Conv conv{{{1, 1, 1, 1}, {2, 1, 1, 0}, groups}};
      const Value sums =
          prim::emit(attrs::IntegerConv{conv},
                     {input(left, {1, 5, 6, 8}), input(right, {3, 3, 8 / groups, 16}),
                      input(left, {}), input(right, {16})});
      Value y = prim::cast(prim::elementwise(ScalarOp::kAdd, {sums, input(kI32, {16})}), kF32);
      y = prim::elementwise(ScalarOp::kMul, {y, prim::literal(builder, Scalar::of(kF32, 0.003))});
      y = prim::elementwise(ScalarOp::kRelu,
                            {prim::elementwise(ScalarOp::kAdd, {y, input(kF32, {16})})});
      y = prim::elementwise(ScalarOp::kAdd,
                            {prim::elementwise(ScalarOp::kRound, {y}), input(kF32, {})});
      outputs.push_back(prim::cast(y, left));
    }
  }
  check({Tuning{}, kAsIfLarge}, {"128x128 tiles on tensor cores", "32x64 tiles on tensor cores",
                                 "+offset *scale +bias +relu to u8"});
}

// MIND_RANDOM_GRAPHS asks for another number.
TEST_F(Kernels, RandomGraphs) {
  const char* const asked = std::getenv("MIND_RANDOM_GRAPHS");
  const uint64_t count = asked != nullptr ? std::strtoull(asked, nullptr, 10) : kIsFull ? 200 : 12;
  for (uint64_t seed = 0; seed < count && !HasFailure(); ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    const Tuning tunings[] = {{}, kAsIfLarge, kAsIfHuge};
    tuning = tunings[seed % 3];
    CompileOptions options = CompileOptions::release();
    options.opt_level = static_cast<int>(3 - seed % 4);
    const testing::RandomGraph sample = testing::random_graph(seed, seed % 7 < 3);
    expect_cpu_bits(sample.graph, sample.inputs, options);
  }
}

TEST_F(Kernels, ALeNetTrainingStep) {
  const Model model = Model::from_text(R"(
    struct Layer { weight: Tensor, bias: Tensor }
    struct Net { conv1: Layer, conv2: Layer, dense1: Layer, dense2: Layer, dense3: Layer }
    fn layer(shape, seed: i32) -> Layer {
        let weight = random_uniform(shape, -0.1, 0.1, seed=seed);
        Layer { weight, bias: random_uniform([shape[-1]], -0.1, 0.1, seed=seed + 10) }
    }
    fn dense(x, layer: Layer) { x @ layer.weight + layer.bias }
    fn convolve(x, layer: Layer, padding) {
        maxpool2d(relu(conv2d(x, layer.weight, padding=padding) + layer.bias))
    }
    fn logits(net: Net, images) {
        let features = flatten(convolve(convolve(images, net.conv1, Same), net.conv2, Valid), 1);
        dense(relu(dense(relu(dense(features, net.dense1)), net.dense2)), net.dense3)
    }
    fn main(images: Tensor<f32, [2, 28, 28, 1]>, labels: Tensor<i32, [2]>) {
        let net = Net {
            conv1: layer([5, 5, 1, 6], 1), conv2: layer([5, 5, 6, 16], 2),
            dense1: layer([400, 120], 3), dense2: layer([120, 84], 4), dense3: layer([84, 10], 5),
        };
        let (loss, gradient) = value_and_grad(|n| cross_entropy(logits(n, images), labels))(net);
        (loss, gradient, net - 0.001 * gradient / ((gradient * gradient) ** 0.5 + 1e-8))
    })");
  inputs = {random_tensor(kF32, {2, 28, 28, 1}), Tensor::of<int32_t>({2}, {3, 8})};
  const std::string plan = expect_cpu_bits(model.stage(inputs).graph, inputs, {}, kIsFull ? 2 : 1);
  EXPECT_NE(plan.find("conv2d_filter_grad"), plan.npos);
}

}  // namespace
}  // namespace mind::cuda::test

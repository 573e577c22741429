#include "golden/cases.h"

#include <random>

#include "ir/primitives.h"
#include "ops/fft.h"
#include "ops/indexing.h"
#include "ops/make.h"
#include "ops/matrices.h"
#include "ops/normalization.h"
#include "ops/quantization.h"
#include "ops/shape.h"
#include "ops/softmax.h"

namespace mind::golden {
namespace {

constexpr int kRandomGraphs = 400;

// Stages a graph on seeded inputs. Every draw is a statement of its own, because compilers order a
// call's arguments differently.
class Stage {
 public:
  // In [-scale, scale).
  Value uniform(const TensorType& type, double scale = 1) {
    return input(type, [&] {
      return Scalar::of(type.dtype, (static_cast<double>(random_() >> 11) * 0x1p-52 - 1) * scale);
    });
  }

  // In turn: any bits at all, a value at which some op changes its ways, and everyday sizes.
  Value varied(DType dtype) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    constexpr double kEdges[] = {0,      1,      2,     0.5,   1.5,    2.5,    31,       32,
                                 64,     88.7,   103.9, 709.7, 745,    65504,  65520,    0x1p31,
                                 0x1p63, 0x1p64, 1e-7,  1e-40, 1e-310, 3.4e38, kInfinity};
    return input({dtype, {2003}}, [&] {
      const uint64_t kind = random_() % 4;
      const uint64_t bits = random_();
      if (dtype == DType::kBool) return Scalar{dtype, bits & 1};
      if (kind == 0) return Scalar{dtype, bits >> (64 - 8 * size_of(dtype))};
      const double size = kind == 1
                              ? kEdges[bits / 2 % std::size(kEdges)]
                              : static_cast<double>(bits >> 11) * (kind == 2 ? 0x1p-52 : 0x1p-47);
      return Scalar::of(dtype, bits % 2 == 0 ? size : -size);
    });
  }

  Sample finish(List<Value> outputs) { return {builder_.finish(outputs), inputs_}; }

 private:
  Value input(const TensorType& type, FunctionRef<Scalar()> draw) {
    const Tensor& tensor = inputs_.emplace_back(type);
    for (int64_t i = 0, count = tensor.count(); i < count; ++i) tensor.set(i, draw());
    return builder_.param(type);
  }

  std::mt19937_64 random_{1};  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  Builder builder_;
  std::vector<Tensor> inputs_;
};

using Cases = std::vector<Case>;

void add(Cases& cases, std::string name, const std::function<Values(Stage&)>& body) {
  cases.push_back({std::move(name), [body] {
                     Stage stage;
                     return stage.finish(body(stage));
                   }});
}

void add_functions(Cases& cases) {
  for (int index = 0; index < kScalarOpCount; ++index) {
    const auto op = static_cast<ScalarOp>(index);
    if (op == ScalarOp::kCast) continue;
    add(cases, cat("function/", info(op).name), [op](Stage& stage) {
      using enum DType;
      Values results;
      for (const DType dtype : {kBool, kU32, kU64, kI32, kI64, kF32, kF64}) {
        if (!contains(info(op).dtypes, dtype)) continue;
        Values operands{stage.varied(op == ScalarOp::kSelect ? kBool : dtype)};
        while (std::ssize(operands) < info(op).arity) operands.push_back(stage.varied(dtype));
        results.push_back(prim::elementwise(op, operands));
      }
      return results;
    });
  }
  for (int from = 0; from < kDTypeCount; ++from) {
    add(cases, cat("cast/", static_cast<DType>(from)), [from](Stage& stage) {
      const Value x = stage.varied(static_cast<DType>(from));
      Values results;
      for (int to = 0; to < kDTypeCount; ++to) {
        results.push_back(prim::cast(x, static_cast<DType>(to)));
      }
      return results;
    });
  }
}

// Depths of several blocks, and widths that leave a tail on every instruction set.
void add_products(Cases& cases) {
  struct Product {
    const char* name;
    DType dtype;
    Shape left;
    Shape right;
    bool is_transposed = false;
  };
  const Product products[] = {
      {"f32", DType::kF32, {53, 530}, {530, 139}},
      {"f64", DType::kF64, {19, 300}, {300, 71}},
      {"i32", DType::kI32, {13, 300}, {300, 37}},
      {"transposed", DType::kF32, {23, 300}, {75, 300}, true},
      {"row", DType::kF32, {1, 600}, {600, 301}},
      {"row_transposed", DType::kF32, {1, 600}, {131, 600}, true},
      {"column", DType::kF32, {131, 600}, {600, 1}},
      {"batched", DType::kF32, {3, 5, 17, 33}, {5, 33, 21}},
  };
  for (const Product& product : products) {
    add(cases, cat("matmul/", product.name), [product](Stage& stage) -> Values {
      const double scale = is_float(product.dtype) ? 1 : 1e6;
      const Value a = stage.uniform({product.dtype, product.left}, scale);
      const Value b = stage.uniform({product.dtype, product.right}, scale);
      const Value y = prim::matmul(a, product.is_transposed ? prim::transpose(b, {1, 0}) : b);
      return {y + stage.uniform({product.dtype, {y.shape().back()}})};
    });
  }
}

void add_convolutions(Cases& cases) {
  struct Convolution {
    const char* name;
    Shape image;
    Shape filter;
    ConvGeometry geometry;
  };
  constexpr WindowAxis kSame{1, 1, 1, 1};
  const Convolution convolutions[] = {
      {"3_channels", {1, 30, 31, 3}, {3, 3, 3, 16}, {kSame, kSame}},
      {"16_channels", {2, 12, 13, 16}, {3, 3, 16, 19}, {kSame, kSame}},
      {"deep_strided", {1, 13, 12, 40}, {3, 3, 40, 35}, {{2, 1, 1, 0}, {2, 2, 2, 2}}},
      {"depthwise", {1, 20, 19, 37}, {3, 3, 1, 37}, {kSame, kSame, 37}},
      {"pointwise", {1, 14, 15, 48}, {1, 1, 48, 40}, {}},
      {"one_plane", {1, 50, 90, 1}, {5, 5, 1, 1}, {}},
  };
  for (const Convolution& conv : convolutions) {
    add(cases, cat("conv/", conv.name), [conv](Stage& stage) -> Values {
      const Value image = stage.uniform({DType::kF32, conv.image});
      const Value y = prim::conv(image, stage.uniform({DType::kF32, conv.filter}), conv.geometry);
      return {y, prim::conv_filter_grad(image, y, conv.geometry, conv.filter[0], conv.filter[1])};
    });
  }
}

void add_reductions(Cases& cases) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kI32}) {
    add(cases, cat("reduce/", dtype), [dtype](Stage& stage) {
      const Value x = stage.uniform({dtype, {1100, 67}}, is_float(dtype) ? 1 : 1e6);
      Values results;
      for (int kind = 0; kind <= static_cast<int>(ReduceKind::kArgMax); ++kind) {
        const auto reduction = static_cast<ReduceKind>(kind);
        // Near 1, so that a product neither vanishes nor overflows.
        const Value terms = reduction == ReduceKind::kProd && is_float(dtype) ? x / 64 + 1 : x;
        for (const auto& [first, last] : {std::pair(0, 1), {1, 2}, {0, 2}}) {
          results.push_back(prim::reduce(reduction, terms, first, last));
        }
      }
      return results;
    });
  }
  add(cases, "reduce/million", [](Stage& stage) -> Values {
    const Value x = stage.uniform({DType::kF32, {1'000'003}});
    return {prim::reduce(ReduceKind::kSum, x, 0, 1), prim::reduce(ReduceKind::kSum, x * x, 0, 1)};
  });
  add(cases, "reduce/layers", [](Stage& stage) -> Values {
    const Value x = stage.uniform({DType::kF32, {9, 1100}}, 8);
    return {ops::softmax(x),    ops::softmax(x, 0), ops::log_softmax(x),
            ops::layer_norm(x), prim::cumsum(x, 1), prim::argsort(x, 1)};
  });
}

// Bytes from the whole range, so that any saturating instruction would show.
// The trees are complete, and small enough to be swept or too large for that.
void add_forests_and_transforms(Cases& cases) {
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    add(cases, cat("forest/", dtype), [=](Stage& stage) {
      std::vector<int32_t> nodes, trees;
      for (const int32_t splits : {3, 127, 3, 0}) {
        const auto root = static_cast<int32_t>(nodes.size() / 4);
        trees.insert(trees.end(), {root, splits % 2});
        for (int32_t i = 0; i <= 2 * splits; ++i) {
          const int32_t low = root + (i < splits ? 2 * i + 1 : i);
          nodes.insert(nodes.end(), {(i + root) % 5, low, low + (i < splits ? 1 : 0), root + i});
        }
      }
      const int64_t count = std::ssize(nodes) / 4;
      const Value thresholds = stage.uniform({dtype, {count}});
      const Value leaves = stage.uniform({dtype, {count, 2}});
      const Value x = stage.uniform({dtype, {83, 5}});
      const Value node_table = prim::constant(x.builder(), Tensor::of<int32_t>({count, 4}, nodes));
      const Value tree_table = prim::constant(x.builder(), Tensor::of<int32_t>({4, 2}, trees));
      Values results;
      for (const Value rows : {x, ops::slice_axis(x, 0, {0, 3})})
        results.push_back(prim::emit(attrs::Forest{ReduceKind::kSum, 3},
                                     {rows, node_table, thresholds, tree_table, leaves}));
      return results;
    });
  }
  add(cases, "fft", [](Stage& stage) -> Values {
    const Value real = stage.uniform({DType::kF64, {2, 400}});
    const Value prime = stage.uniform({DType::kF32, {131, 2}});
    return {ops::real_fft(real), ops::fft(prime, true)};
  });
}

void add_paged_attention(Cases& cases) {
  for (const DType dtype : {DType::kF16, DType::kF32}) {
    add(cases, cat("paged_attention/", dtype), [=](Stage& stage) -> Values {
      const Value query = stage.uniform({DType::kF32, {7, 6, 72}});
      const Value keys = stage.uniform({dtype, {3, 2, 72, 48}});
      const Value values = stage.uniform({dtype, {3, 2, 48, 72}});
      Builder& builder = query.builder();
      const Value pages =
          ops::broadcast_to(ops::rem(ops::arange(builder, 23, DType::kI32), 3), {7, 23});
      const Value positions = ops::arange(builder, 7, DType::kI32) + 1020;
      const Value scale = ops::full(builder, {}, 0.3);
      return {prim::emit(attrs::PagedAttention{dtype == DType::kF16 ? 0 : 300},
                         {query, keys, values, pages, positions, scale})};
    });
  }
}

void add_quantized(Cases& cases) {
  const auto bytes = [](Stage& stage, DType dtype, const Shape& shape) {
    return prim::cast(stage.uniform({DType::kI32, shape}, 1000), dtype);
  };
  for (const DType dtype : {DType::kU8, DType::kI8}) {
    add(cases, cat("integer/", dtype), [=](Stage& stage) {
      Values results;
      const Value zero = bytes(stage, dtype, {});
      for (const auto& [groups, outputs] : {std::pair(1, 83), {4, 20}, {20, 20}}) {
        const Value image = bytes(stage, dtype, {1, 6, 7, 20});
        const Value filter = bytes(stage, DType::kI8, {3, 3, 20 / groups, outputs});
        const Value zeros = bytes(stage, DType::kI8, {outputs});
        const Value scale = stage.uniform({DType::kF32, {outputs}}, 1e-3);
        const ConvGeometry geometry{{1, 1, 1, 1}, {2, 1, 1, 0}, groups};
        results.push_back(ops::integer_conv(image, filter, zero, zeros, geometry));
        const Value sums =
            prim::cast(ops::integer_conv(image, filter, zero, {}, geometry), DType::kF32);
        results.push_back(prim::cast(ops::round(sums * scale) + 3, dtype));
      }
      for (const int64_t rows : {1, 13}) {
        const Value a = bytes(stage, dtype, {rows, 301});
        results.push_back(ops::integer_matmul(a, bytes(stage, DType::kU8, {301, 70}), zero, {}));
      }
      return results;
    });
  }
  for (const int bits : {4, 8}) {
    add(cases, cat("narrow/", bits), [=](Stage& stage) {
      Values results;
      ops::QuantizedTensor weights{
          bytes(stage, DType::kU8, {70, 312 * bits / 8}), {}, {}, bits, 32};
      for (const int64_t rows : {1, 13}) {
        weights.scales = stage.uniform({rows == 1 ? DType::kF16 : DType::kF32, {70, 10}});
        const Value x = stage.uniform({DType::kF32, {rows, 312}}, 9);
        for (const bool rounds : {false, true})
          results.push_back(ops::quantized_matmul(x, weights, rounds));
        weights.zero_points = bytes(stage, DType::kU8, {70, 10}) & ((1 << bits) - 1);
      }
      return results;
    });
  }
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    add(cases, cat("narrow/", dtype), [=](Stage& stage) -> Values {
      const Value weights = prim::cast(stage.uniform({dtype, {301, 120}}), DType::kF32);
      const Value row = stage.uniform({DType::kF32, {1, 301}});
      const Value rows = stage.uniform({DType::kF32, {7, 301}});
      return {prim::matmul(row, weights), prim::matmul(rows, weights)};
    });
  }
}

void add_copies(Cases& cases) {
  for (const DType dtype : {DType::kI8, DType::kI16, DType::kI32, DType::kI64}) {
    add(cases, cat("copy/", dtype), [dtype](Stage& stage) {
      const Value x = stage.uniform({dtype, {72, 256}}, 127);
      Values results{prim::slice(x, {0, 255}, {72, 250}, {1, -1}),
                     prim::slice(x, {0, 1}, {72, 125}, {1, 2})};
      for (const int64_t columns : {2, 3, 36, 256, 1024}) {
        results.push_back(
            prim::transpose(prim::reshape(x, {x.count() / columns, columns}), {1, 0}));
      }
      for (const int64_t rows : {2, 3}) {
        results.push_back(prim::transpose(prim::reshape(x, {rows, x.count() / rows}), {1, 0}));
      }
      return results;
    });
  }
}

void add_matrices_and_spectra(Cases& cases) {
  for (const Shape& shape : {Shape{5, 3, 3}, Shape{1, 19, 19}}) {
    add(cases, cat("solve/", shape[1]), [shape](Stage& stage) -> Values {
      const Value a = stage.uniform({DType::kF64, shape});
      const Value positive = prim::matmul(a, ops::matrix_transpose(a));
      return {prim::emit(attrs::Solve{}, {a, positive}), prim::emit(attrs::Cholesky{}, {positive})};
    });
  }
  add(cases, "eigh", [](Stage& stage) -> Values {
    return {prim::emit(attrs::Eigh{}, {ops::matrices::symmetric_from_lower(
                                          stage.uniform({DType::kF64, {1, 5, 5}}))})};
  });
  add(cases, "svd", [](Stage& stage) -> Values {
    return {prim::emit(attrs::Svd{}, {stage.uniform({DType::kF64, {1, 4, 70}})})};
  });
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    add(cases, cat("stockham/", dtype), [dtype](Stage& stage) -> Values {
      const Value signal = stage.uniform({dtype, {2, 960}});
      const Value part = stage.uniform({dtype, {9, 14}});
      return {prim::emit(attrs::Fft{}, {signal}), prim::emit(attrs::Fft{}, {part, part * part})};
    });
  }
}

}  // namespace

std::vector<Case> all_cases() {
  Cases cases;
  add_functions(cases);
  add_products(cases);
  add_convolutions(cases);
  add_reductions(cases);
  add_copies(cases);
  add_quantized(cases);
  add_paged_attention(cases);
  add_forests_and_transforms(cases);
  add_matrices_and_spectra(cases);
  cases.push_back({"digits/brief", [] { return digits_training(100, 5); }});
  cases.push_back({"digits/whole", [] { return digits_training(1198, 301); }, true});
  for (int seed = 0; seed < kRandomGraphs; ++seed) {
    cases.push_back({cat("random/", seed), [seed] { return testing::random_graph(seed); }});
  }
  return cases;
}

}  // namespace mind::golden

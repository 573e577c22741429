// What each kernel computes, for any back end. A spec holds sizes and strides but no address, and
// knows nothing of the graph. Tensors are dense unless a layout or strides are given, arguments are
// aligned to their element's size only, and no result is empty. docs/reference/numerics.md fixes
// the orders.
#pragma once

#include <bit>
#include <variant>

#include "base/conv_geometry.h"
#include "base/text.h"
#include "kernel/map_spec.h"

namespace mind {

// A dense tensor seen as [outer, extent, inner], for work along the middle axis.
struct AxisSplit {
  int64_t outer = 1;
  int64_t extent = 1;
  int64_t inner = 1;

  static AxisSplit around(const Dims& shape, int first, int last) {
    return {shape.product(0, first), shape.product(first, last), shape.product(last, shape.size())};
  }
  static AxisSplit at(const Dims& shape, int axis) { return around(shape, axis, axis + 1); }
  double count() const { return static_cast<double>(outer * extent * inner); }
  bool operator==(const AxisSplit&) const = default;
};

inline void append_text(std::string& out, const AxisSplit& split) {
  append_text(out, Dims{split.outer, split.extent, split.inner});
}

// Arguments: source, destination. They do not overlap.
struct CopySpec {
  int element_size = 4;
  Dims shape;
  Dims source_strides;
  Dims destination_strides;

  bool operator==(const CopySpec&) const = default;
};

// Reduces `value` of the producer, which has a compute dtype, over an extent of at least 1.
// Arguments: the producer's inputs and outputs, then the [outer, inner] result.
struct ReduceSpec {
  ReduceKind kind = ReduceKind::kSum;
  AxisSplit split;
  MapSpec producer;
  uint16_t value = 0;

  bool operator==(const ReduceSpec&) const = default;
};

// Element-wise work on a product while it is still in registers, in this order.
struct Epilogue {
  bool add_bias = false;  // Adds a dense vector along the last axis, as one more rounded add.
  bool relu = false;

  std::string summary() const { return cat(add_bias ? " +bias" : "", relu ? " +relu" : ""); }
  bool operator==(const Epilogue&) const = default;
};

// [batch..., m, k] times [batch..., k, n], with k at least 1, in any compute dtype but bool.
// Arguments: a, b, result, then the bias if there is one.
struct MatMulSpec {
  DType dtype = DType::kF32;
  Dims batch;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Dims a_strides;  // One for each batch axis, then the row's and the column's.
  Dims b_strides;
  Epilogue epilogue;
  bool a_has_zeros = false;  // Only a hint: `a` comes from a relu.

  bool operator==(const MatMulSpec&) const = default;
};

// The three tensors of a convolution, none of them empty, in f32 or f64.
struct ConvShapes {
  DType dtype = DType::kF32;
  Dims image;   // [batch, height, width, channels]
  Dims filter;  // [height, width, channels / groups, output channels]
  Dims output;  // [batch, height, width, output channels]
  ConvGeometry geometry;
};

// Arguments: image, filter, output, then the bias if there is one.
struct ConvSpec {
  ConvShapes shapes;
  Epilogue epilogue;
  bool image_has_zeros = false;  // Only a hint: it comes from a relu.
  bool image_is_masked = false;  // Likewise, from a `where`, as a pool's or a relu's gradient does.
};

// Arguments: image, the output's gradient, and the filter's gradient as the result.
struct ConvFilterGradSpec {
  ConvShapes shapes;
};

// Picks from a [batch, outer, extent, inner] table by [batch, index_count] indices of i32 or i64.
// An index in [-extent, 0) counts from the end. Past either end it is E6001.
// `extent` is at least 1.
struct Indexing {
  DType dtype = DType::kF32;
  DType index_dtype = DType::kI64;
  int64_t batch = 1;
  AxisSplit split;
  int64_t index_count = 1;
};

// Arguments: table, indices, and the [batch, outer, index_count, inner] result.
struct GatherSpec {
  Indexing indexing;
};

// Applies the updates in ascending order. Adding takes a compute dtype.
// Arguments: indices, [batch, outer, index_count, inner] updates, and the table to change in place.
struct ScatterSpec {
  Indexing indexing;
  bool add = false;
};

// The specs from here on describe themselves, as a new one should: `summary` is for --emit=plan,
// `tally` tells the profiler their operations and the elements that each argument reads or writes,
// and `sizes` lists what may depend on symbolic extents.

// An inclusive running sum in a compute dtype, one element after another.
// Arguments: source, result.
struct CumSumSpec {
  DType dtype = DType::kF32;
  AxisSplit split;
  bool reverse = false;

  void sizes(auto& visit) { visit(split); }
  std::string summary() const { return cat("cumsum ", split); }
  void tally(auto& work) const {
    work.compute(split.count(), dtype);
    work.read(split.count(), dtype);
    work.write(split.count(), dtype);
  }
};

// The i64 positions that sort a compute dtype stably. NaN is the largest value, and -0 equals +0.
// Arguments: source, result.
struct ArgSortSpec {
  DType dtype = DType::kF32;
  AxisSplit split;
  bool descending = false;

  void sizes(auto& visit) { visit(split); }
  std::string summary() const { return cat("argsort ", split); }
  void tally(auto& work) const {
    work.compute(split.count() * std::bit_width(static_cast<uint64_t>(split.extent)), dtype);
    work.read(split.count(), dtype);
    work.write(split.count(), DType::kI64);
  }
};

// Sums [outer, positions, taps, inner] windows into the [outer, extent, inner] result, in a compute
// dtype. Each element starts at +0 and takes its taps in ascending order.
// Arguments: windows, result.
struct OverlapAddSpec {
  DType dtype = DType::kF32;
  AxisSplit split;
  int64_t positions = 0;
  int64_t taps = 0;
  int64_t stride = 1;
  int64_t dilation = 1;

  void sizes(auto& visit) { visit(split, positions); }
  std::string summary() const { return cat("overlap_add ", taps, " taps into ", split); }
  void tally(auto& work) const {
    const double windows = AxisSplit{split.outer, positions * taps, split.inner}.count();
    work.compute(windows, dtype);
    work.read(windows, dtype);
    work.write(split.count(), dtype);
  }
};

// The other headers of this folder define these.
struct FactorSpec;
struct SolveLowerSpec;
struct FftSpec;
struct ForestSpec;
struct PagedAttentionSpec;
struct IntegerMatMulSpec;
struct IntegerConvSpec;
struct NarrowMatMulSpec;
struct NarrowConvSpec;

// Any spec, or one of `Others`.
template <class... Others>
using SpecOr =
    std::variant<MapSpec, ReduceSpec, CopySpec, MatMulSpec, ConvSpec, ConvFilterGradSpec,
                 GatherSpec, ScatterSpec, CumSumSpec, ArgSortSpec, OverlapAddSpec,
                 IntegerMatMulSpec, IntegerConvSpec, NarrowMatMulSpec, NarrowConvSpec, ForestSpec,
                 PagedAttentionSpec, FactorSpec, SolveLowerSpec, FftSpec, Others...>;

// That of a primitive with an expansion, whose constant operands the CPU packs together.
template <class Spec>
concept IsCpuSpec = std::is_same_v<Spec, IntegerMatMulSpec> ||
    std::is_same_v<Spec, IntegerConvSpec> || std::is_same_v<Spec, NarrowMatMulSpec> ||
    std::is_same_v<Spec, NarrowConvSpec> || std::is_same_v<Spec, ForestSpec>;

}  // namespace mind

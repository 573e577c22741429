// The products of integers, and of floats with narrow weights.
// Strides are in elements.
#pragma once

#include <optional>

#include "kernel/specs.h"

namespace mind {

// How many values a parameter of an epilogue has.
enum class Spread : uint8_t { kAbsent, kOne, kByColumn };

// What becomes of the exact sums, in this order. Its arguments are the two zero points, the result,
// and then those of the four parameters that are not absent.
struct IntegerEpilogue {
  Spread weight_zeros = Spread::kOne;
  Spread offset = Spread::kAbsent;  // Adds i32s. The rest comes after a cast to f32.
  Spread scale = Spread::kAbsent;
  Spread bias = Spread::kAbsent;
  bool relu = false;
  Spread result_zero = Spread::kAbsent;  // For a result of 8 bits: rounds, adds this, and casts.
  DType result = DType::kI32;

  std::string summary() const {
    const auto word = [](Spread spread, const char* text) {
      return spread == Spread::kAbsent ? "" : text;
    };
    return cat(word(offset, " +offset"), word(scale, " *scale"), word(bias, " +bias"),
               relu ? " +relu" : "", " to ", result);
  }
  void tally(auto& work, double count) const {
    work.read(1, DType::kU8);
    work.read(1, DType::kU8);
    work.write(count, result);
  }
};

// Arguments: the dense matrices of a, b, and those of the epilogue.
struct IntegerMatMulSpec {
  DType a_dtype = DType::kU8;
  DType b_dtype = DType::kI8;
  Dims batch;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t a_rows = 0;  // In all of its matrices.
  Dims a_strides;      // For each batch axis, in matrices.
  Dims b_strides;      // For each batch axis, then the row's and the column's.
  IntegerEpilogue epilogue;

  void sizes(auto& visit) { visit(batch, m, n, k, a_rows, a_strides, b_strides); }
  std::string summary() const {
    return cat("integer matmul ", batch.empty() ? "" : cat(batch, " of "), a_dtype, ' ', m, 'x', k,
               " by ", b_dtype, ' ', k, 'x', n, epilogue.summary());
  }
  void tally(auto& work) const {
    const auto count = static_cast<double>(batch.product() * m * n);
    work.compute(2 * count * static_cast<double>(k), DType::kI32);
    work.read(static_cast<double>(a_rows * k), a_dtype);
    work.read(static_cast<double>(batch.product()) * static_cast<double>(k * n), b_dtype);
    epilogue.tally(work, count);
  }
};

struct ConvWeights {
  DType dtype = DType::kI8;
  Dims strides;  // Of a tap, an input channel and an output channel.
};

// Arguments: image, filter, and those of the epilogue.
struct IntegerConvSpec {
  ConvShapes shapes;  // Its dtype is the image's.
  ConvWeights weights;
  IntegerEpilogue epilogue;

  void sizes(auto& visit) { visit(shapes, weights.strides); }
  std::string summary() const {
    return cat("integer conv2d ", shapes.dtype, ' ', shapes.image, " by ", weights.dtype, ' ',
               shapes.filter, " to ", shapes.output, epilogue.summary());
  }
  void tally(auto& work) const {
    work.convolve(shapes);
    work.read(static_cast<double>(shapes.filter.product()), weights.dtype);
    epilogue.tally(work, static_cast<double>(shapes.output.product()));
  }
};

// The dense arguments that follow narrow values.
struct WeightScales {
  std::optional<DType> dtype;  // None for 16-bit floats.
  bool has_zero_points = false;

  size_t count() const { return size_t{dtype.has_value()} + size_t{has_zero_points}; }
  void tally(auto& work, double groups) const {
    if (dtype) work.read(groups, *dtype);
    if (has_zero_points) work.read(groups, DType::kU8);
  }
};

// A dense f32 [m, k] times the transpose of [n, k] weights.
// Arguments: x, values, any scales and zero points, the result, and any bias.
struct NarrowMatMulSpec {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  DType dtype = DType::kI8;
  int bits = 8;
  int64_t block = 0;
  Dims strides;
  bool rounds_activations = false;
  WeightScales scales;
  Epilogue epilogue;

  int64_t blocks() const { return ceil_div(k, block); }
  void sizes(auto& visit) { visit(m, n, strides); }
  std::string summary() const {
    return cat("narrow matmul ", m, 'x', k, rounds_activations ? " in i8" : "", " by ", k, 'x', n,
               " of ", bits == 4 ? "4 bits" : name_of(dtype),
               block < k ? cat(" in blocks of ", block) : "", epilogue.summary());
  }
  void tally(auto& work) const {
    const auto count = static_cast<double>(m * n);
    work.compute(2 * count * static_cast<double>(k), DType::kF32);
    work.read(static_cast<double>(m * k), DType::kF32);
    work.read(static_cast<double>(n * k) * bits / 8, DType::kU8);
    scales.tally(work, static_cast<double>(n * blocks()));
    work.finish_product(epilogue, count, n, DType::kF32);
  }
};

// Arguments: as above, with an image for x.
struct NarrowConvSpec {
  ConvShapes shapes;
  ConvWeights weights;
  WeightScales scales;
  Epilogue epilogue;

  void sizes(auto& visit) { visit(shapes, weights.strides); }
  std::string summary() const {
    return cat("narrow conv2d ", shapes.image, " by ", weights.dtype, ' ', shapes.filter, " to ",
               shapes.output, epilogue.summary());
  }
  void tally(auto& work) const {
    const int64_t columns = shapes.output.back();
    work.convolve(shapes);
    work.read(static_cast<double>(shapes.filter.product()), weights.dtype);
    scales.tally(work, static_cast<double>(columns));
    work.finish_product(epilogue, static_cast<double>(shapes.output.product()), columns,
                        DType::kF32);
  }
};

}  // namespace mind

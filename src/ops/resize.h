#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

// Two whole numbers. Coordinates are computed in f64, where their products with positions are
// exact, so a coordinate is rounded only by its one division and a whole or half one stays so.
struct Fraction {
  double numerator = 1;
  double denominator = 1;

  double value() const { return numerator / denominator; }
};

// One axis that is resized. The crop is a share of it, for `kCropAndResize`.
struct Stretch {
  Dim from;
  Dim to;
  std::optional<Fraction> stated_scale;  // Otherwise it is `to` over `from`.
  double crop_start = 0;
  double crop_end = 1;

  // The extent follows from an f32 scale, or the scale from the extent.
  static Stretch by(Dim from, double scale);
  static Stretch onto(Dim from, Dim to) { return {from, element_count({to})}; }

  // This may pin the extents.
  Fraction scale() const;
  bool keeps_scale() const {
    return stated_scale ? stated_scale->value() == 1 : to == max_of(from, 1);
  }
  bool crops() const { return crop_start != 0 || crop_end != 1; }
};

// The enumerators are those of ONNX's Resize.
struct Resampling {
  enum Mode : uint8_t { kNearest, kLinear, kCubic };
  enum Coordinates : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kHalfPixelForNearest,
    kCropAndResize
  };
  enum Rounding : uint8_t { kPreferFloor, kPreferCeil, kFloor, kCeil, kCeilIfShrinking };

  Mode mode = kNearest;
  Coordinates coordinates = kHalfPixel;
  Rounding rounding = kFloor;
  bool antialias = false;
  bool excludes_outside = false;  // Taps beyond the edge weigh nothing, and do not repeat it.
  double cubic_slope = -0.75;
  double outside_value = 0;  // For what a crop reaches beyond the edge.
};

// One stretch for each of `axes`.
Value resize(Value x, const Dims& axes, List<Stretch> stretches, const Resampling& how);

// Keys' kernel, whose slope at distance 1 is `a`.
Value cubic_weight(Value distance, double a);

}  // namespace mind::ops

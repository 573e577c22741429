#include <numbers>

#include "onnx/operator.h"
#include "ops/fft.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

constexpr double kTurn = 2 * std::numbers::pi;

// a0 - a1 cos(t) + a2 cos(2t), over one turn.
Value cosine_window(const NodeView& node, double a0, double a1, double a2) {
  const int64_t size = element_count({node.known_scalar(0).as<int64_t>()});
  const auto period = static_cast<double>(node.flag("periodic", true) ? size : size - 1);
  const Value angle = arange(node.builder(), size, DType::kF64) * (kTurn / period);
  return cast(a0 - a1 * cos(angle) + a2 * cos(2 * angle),
              node.dtype("output_datatype", DType::kF32));
}

Results hann(const NodeView& node) { return cosine_window(node, 0.5, 0.5, 0); }
Results blackman(const NodeView& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

Results hamming(const NodeView& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(node, node.number("alpha", 0.54), node.number("beta", 0.46), 0);
}

// The signal is [..., samples, 1 or 2] in f64, and the result [..., bins, 2].
Value fourier(Value signal, bool one_sided, bool inverse) {
  const int64_t parts = signal.shape().back();
  require(parts == 1 || parts == 2, "the last axis should hold a real or a complex number");
  const int64_t length = signal.shape()[signal.rank() - 2];
  if (parts == 1 && !inverse) {
    const Value bins = real_fft(index_axis(signal, -1, 0));
    return one_sided ? bins : with_mirrored_bins(bins, length);
  }
  const Value y = fft(parts == 1 ? concat({signal, zeros_like(signal)}, -1) : signal, inverse);
  return one_sided ? slice_axis(y, -2, {0, length / 2 + 1}) : y;
}

// Cut, or padded with zeros, on the last axis but one.
Value with_length(Value signal, int64_t length) {
  const Value kept = slice_axis(signal, -2, {0, length});
  const int axis = signal.rank() - 2;
  const Shape none = Shape::filled(signal.rank(), 0);
  return pad(kept, none, none.with(axis, length - kept.shape()[axis]));
}

Results transform(const NodeView& node) {
  const Value x = node.of_rank(0, 2);
  const int64_t given = node.has(2) ? node.known_scalar(2).as<int64_t>()
                                    : node.integer("axis", node.opset() < 20 ? 1 : -2);
  const int axis = normalize_axis("axis", given, x.rank());
  require(axis != x.rank() - 1, "the last axis is not a signal's");
  const bool inverse = node.flag("inverse");
  const bool one_sided = node.flag("onesided");
  const int64_t extent = x.shape()[axis];
  const int64_t natural = inverse && one_sided ? 2 * (extent - 1) : extent;
  const int64_t length = node.has(1) ? node.known_scalar(1).as<int64_t>() : natural;
  require(length >= 1, "the length ", length, " is not positive");
  const Value signal = cast(move_axis(x, axis, -2), DType::kF64);
  const bool is_half = inverse && one_sided;
  require(!is_half || x.shape().back() == 2, "a one-sided spectrum should be complex");
  Value y = fourier(is_half ? with_mirrored_bins(with_length(signal, length / 2 + 1), length)
                            : with_length(signal, length),
                    one_sided && !inverse, inverse);
  if (inverse) y = (one_sided ? slice_axis(y, -1, {0, 1}) : y) / length;
  return cast(move_axis(y, -2, axis), x.dtype());
}

Results short_time(const NodeView& node) {
  const Value x = node.of_rank(0, 2, 3);
  const int64_t length = node.has(3)   ? node.extent_of(node[3])
                         : node.has(2) ? node[2].count()
                                       : x.shape()[1];
  const Value signal = cast(x.rank() == 2 ? expand_dims(x, {2}) : x, DType::kF64);
  Value frames = prim::windows(signal, 1, length, node.known_scalar(1).as<int64_t>(), 1);
  if (node.has(2)) frames = frames * cast(prim::reshape(node[2], {length, 1}), DType::kF64);
  return cast(fourier(frames, node.flag("onesided", true), false), x.dtype());
}

// Triangles between bins that are evenly spaced on the mel scale.
Results mel_weights(const NodeView& node) {
  Builder& builder = node.builder();
  const int64_t bands = element_count({node.known_scalar(0).as<int64_t>()});
  const int64_t length = element_count({node.known_scalar(1).as<int64_t>()});
  const auto number = [&](size_t input) {
    return cast(prim::reshape(node[input], {}), DType::kF64);
  };
  const auto mel = [](Value hertz) { return log1p(hertz / 700); };
  const Value step = (mel(number(4)) - mel(number(3))) / (bands + 2);
  const Value hertz = 700 * expm1(arange(builder, bands + 2, DType::kF64) * step + mel(number(3)));
  const Value edges = floor(hertz * (length + 1) / number(2));
  const Value low = part_of_axis(edges, 0, 0, bands);
  const Value peak = part_of_axis(edges, 0, 1, bands);
  const Value high = part_of_axis(edges, 0, 2, bands);
  const Value bin = expand_dims(arange(builder, length / 2 + 1, DType::kF64), {1});
  const Value slope =
      where(lt(bin, peak), (bin - low) / (peak - low), (high - bin) / (high - peak));
  const Value weights = where(eq(bin, peak), 1, where(gt(bin, low) & lt(bin, high), slope, 0));
  return cast(weights, node.dtype("output_datatype", DType::kF32));
}

constexpr Operator kOperators[] = {
    {"BlackmanWindow", 17, blackman, {"X", "output_datatype periodic"}},
    {"DFT", 17, transform, {"input dft_length axis>=20", "axis<20 inverse onesided"}},
    {"HammingWindow", 17, hamming, {"X", "alpha>=29 beta>=29 output_datatype periodic"}},
    {"HannWindow", 17, hann, {"X", "output_datatype periodic"}},
    {"MelWeightMatrix",
     17,
     mel_weights,
     {"num_mel_bins dft_length sample_rate lower_edge_hertz upper_edge_hertz", "output_datatype"}},
    {"STFT", 17, short_time, {"signal frame_step window frame_length", "onesided"}},
};

}  // namespace

Family signal_operators() { return {"signal", kOperators}; }

}  // namespace mind::onnx

#include <numbers>

#include "onnx/operator.h"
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

// The first `bins` of a transform of this length, as two matmuls in f64. The signal is
// [..., samples, 1 or 2], with at most `length` samples, and the result is [..., bins, 2].
Value fourier(Value signal, int64_t length, int64_t bins, bool inverse) {
  const int64_t parts = signal.shape().back();
  require(parts == 1 || parts == 2, "the last axis should hold a real or a complex number");
  require(length >= 1 && length <= 1 << 24, "the length ", length, " is out of range");
  Builder& builder = signal.builder();
  const Value sample = prim::iota(builder, {signal.shape()[signal.rank() - 2], 1});
  const Value phase = cast(rem(sample * prim::iota(builder, {bins}), length), DType::kF64);
  const Value angle = phase * ((inverse ? kTurn : -kTurn) / static_cast<double>(length));
  const Value cosine = cos(angle);
  // A half turn is not exact in binary, so its sine would not be 0.
  const Value sine = where(eq(2 * phase, length), 0, sin(angle));
  const Value real = cast(index_axis(signal, -1, 0), DType::kF64);
  if (parts == 1) return stack({matmul(real, cosine), matmul(real, sine)}, -1);
  const Value imaginary = cast(index_axis(signal, -1, 1), DType::kF64);
  return stack({matmul(real, cosine) - matmul(imaginary, sine),
                matmul(real, sine) + matmul(imaginary, cosine)},
               -1);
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
  const int64_t half = length / 2 + 1;
  Value signal = cast(move_axis(x, axis, -2), DType::kF64);
  signal = slice_axis(signal, -2, {0, inverse && one_sided ? half : length});
  if (inverse && one_sided) {
    // Each bin but the two real ones stands for its mirror image too.
    const Value bin = prim::iota(node.builder(), {signal.shape()[x.rank() - 2], 1});
    signal = where(eq(bin, 0) | eq(2 * bin, length), signal, 2 * signal);
  }
  Value y = fourier(signal, length, one_sided && !inverse ? half : length, inverse);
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
  const int64_t bins = node.flag("onesided", true) ? length / 2 + 1 : length;
  return cast(fourier(frames, length, bins, false), x.dtype());
}

constexpr std::string_view kQuadratic = "A product with the Fourier matrix, so slow when long.";

constexpr Operator kOperators[] = {
    {"BlackmanWindow", 17, blackman, {"X", "output_datatype periodic"}},
    {"DFT", 17, transform, {"input dft_length axis>=20", "axis<20 inverse onesided"}, kQuadratic},
    {"HammingWindow", 17, hamming, {"X", "alpha>=29 beta>=29 output_datatype periodic"}},
    {"HannWindow", 17, hann, {"X", "output_datatype periodic"}},
    {"STFT", 17, short_time, {"signal frame_step window frame_length", "onesided"}, kQuadratic},
};

}  // namespace

Family signal_operators() { return {"signal", kOperators}; }

}  // namespace mind::onnx

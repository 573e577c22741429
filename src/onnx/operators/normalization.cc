#include "onnx/layout.h"
#include "onnx/operator.h"
#include "ops/ops.h"
#include "ops/support.h"

namespace mind::onnx {
namespace {

using namespace ops;

double epsilon_of(const NodeView& node) { return node.number("epsilon", 1e-5); }

// An input in the dtype that x is worked on in. Parameters need not have the dtype of x.
Value parameter(const NodeView& node, size_t input, Value x) {
  return cast(node[input], compute_dtype(x.dtype()));
}

// In f32 at least, and in f64 if stash_type asks for it.
Value stashed(const NodeView& node, Value x) {
  return node.dtype("stash_type", DType::kF32) == DType::kF64 ? cast(x, DType::kF64) : widened(x);
}

Results batch(const NodeView& node) {
  const Value given = node.of_rank(0, 1);
  const Arranged in(given.rank() == 1 ? expand_dims(given, {1}) : given);
  const Value x = widened(in.value);
  const int channels = in.axis(1);
  Value centre = parameter(node, 3, x);
  Value spread = parameter(node, 4, x);
  Values results(1);
  if (node.flag("training_mode")) {
    const Dims others = Dims::iota(x.rank()).erased(channels);
    const double momentum = node.number("momentum", 0.9);
    const auto update = [&](size_t input, Value& running, Value current) {
      results.push_back(cast(running * momentum + current * (1 - momentum), node[input].dtype()));
      running = current;
    };
    update(3, centre, mean(x, others));
    update(4, spread, variance(x, others));
  }
  const Value y = batch_norm(x, parameter(node, 1, x), parameter(node, 2, x), centre, spread,
                             epsilon_of(node), channels);
  results[0] = prim::reshape(in.restore(cast(y, given.dtype())), given.shape());
  return results;
}

Results instance(const NodeView& node) {
  const Arranged in(node.of_rank(0, 3));
  const Value x = widened(in.value);
  const Value y =
      instance_norm(x, parameter(node, 1, x), parameter(node, 2, x), epsilon_of(node), in.axis(1));
  return in.restore(cast(y, in.value.dtype()));
}

Results group(const NodeView& node) {
  const Arranged in(node.of_rank(0, 2));
  const Value x = stashed(node, in.value);
  const int channels = in.axis(1);
  const int64_t groups = node.integer("num_groups");
  require(groups >= 1 && x.shape()[channels] % groups == 0, groups, " groups do not divide ",
          x.shape()[channels], " channels");
  // Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
  const auto by_channel = [&](size_t input) {
    const Value given = parameter(node, input, x);
    if (node.opset() >= 21) return given;
    require(given.shape() == Shape{groups}, "a parameter is ", given.shape(), ", not [", groups,
            ']');
    return flatten(broadcast_to(expand_dims(given, {1}), {groups, x.shape()[channels] / groups}));
  };
  const Value y = group_norm(x, groups, by_channel(1), by_channel(2), epsilon_of(node), channels);
  return in.restore(cast(y, in.value.dtype()));
}

Results layer(const NodeView& node) {
  const Value x = stashed(node, node[0]);
  const int first = normalize_axis("axis", node.integer("axis", -1), x.rank());
  const Value y =
      cast(layer_norm(x, parameter(node, 1, x), node.has(2) ? parameter(node, 2, x) : Value(),
                      epsilon_of(node), first),
           node[0].dtype());
  if (node.output_count() < 2) return y;
  const Dims axes = Dims::iota(x.rank()).from(first);
  const DType stash = node.dtype("stash_type", DType::kF32);
  return {y, cast(mean(x, axes, true), stash),
          cast(rsqrt(variance(x, axes, true) + epsilon_of(node)), stash)};
}

Results root_mean_square(const NodeView& node) {
  const Value x = stashed(node, node[0]);
  return cast(rms_norm(x, parameter(node, 1, x), epsilon_of(node), node.integer("axis", -1)),
              node[1].dtype());
}

Results unit_length(const NodeView& node) {
  const int64_t p = node.integer("p", 2);
  const Value x = widened(node[0]);
  const Dims axis{node.integer("axis", -1)};
  const Value length = p == 1 ? sum(abs(x), axis, true) : sqrt(sum(square(x), axis, true));
  return cast(where(eq(length, 0), 0, x / length), node[0].dtype());
}

Results mean_variance(const NodeView& node) {
  const Value x = widened(node[0]);
  const Dims axes = node.has_attribute("axes") ? node.dims("axes") : Dims{0, 2, 3};
  return cast((x - mean(x, axes, true)) /
                  (root_of_squares(variance(x, axes, true)) + node.number("epsilon", 1e-9)),
              node[0].dtype());
}

Results local_response(const NodeView& node) {
  const Arranged in(node.of_rank(0, 2));
  const Value x = widened(in.value);
  const int channels = in.axis(1);
  const int64_t size = node.integer("size");
  require(size >= 1, "size should be positive");
  const Dims none = Dims::filled(x.rank(), 0);
  const Value squares =
      pad(square(x), none.with(channels, (size - 1) / 2), none.with(channels, size / 2));
  const Value nearby = sum(prim::windows(squares, channels, size, 1, 1), {channels + 1});
  const Value damping =
      node.number("bias", 1) + nearby * (node.number("alpha", 1e-4) / static_cast<double>(size));
  return in.restore(cast(x / pow(damping, node.number("beta", 0.75)), in.value.dtype()));
}

constexpr Operator kOperators[] = {
    {"BatchNormalization",
     7,
     batch,
     {"X scale B mean var", "epsilon momentum spatial(1)<9 training_mode>=14",
      "Y running_mean>=14 running_var>=14"},
     "Training mode from opset 14."},
    {"GroupNormalization", 18, group, {"X scale bias", "epsilon num_groups stash_type>=21"}},
    {"InstanceNormalization", 6, instance, {"input scale B", "epsilon"}},
    {"LRN", 1, local_response, {"X", "alpha beta bias size"}},
    {"LayerNormalization", 1, layer, {"X Scale B", "axis epsilon stash_type", "Y Mean InvStdDev"}},
    {"LpNormalization", 1, unit_length, {"X", "axis p(1|2)"}},
    {"MeanVarianceNormalization", 9, mean_variance, {"X", "axes epsilon>=29"}},
    {"RMSNormalization", 23, root_mean_square, {"X scale", "axis epsilon stash_type"}},
    {"SimplifiedLayerNormalization",
     1,
     root_mean_square,
     {"X scale", "axis epsilon stash_type"},
     "ONNX Runtime's name for `RMSNormalization`."},
};

}  // namespace

Family normalization_operators() { return {"normalisation", kOperators}; }

}  // namespace mind::onnx

#include <algorithm>

#include "onnx/operator.h"
#include "onnx/stager.h"

namespace mind::onnx {
namespace {

// A larger result is folded only if it is no larger than what it is made from.
constexpr int64_t kAlwaysFolded = 4096;

class Folder {
 public:
  explicit Folder(Network& network) : network_(network), readers_(network.weights.size()) {
    for (const auto& weight : network.weights) {
      if (weight)
        budget_ += 4 * std::min<int64_t>(weight->type().shape.product(), int64_t{1} << 34);
    }
    count_readers(network.main);
  }

  void fold(Block& block) {
    std::vector<Step> kept;
    for (Step& step : block.steps) {
      for (Block& inner : step.blocks) fold(inner);
      if (fold_constant(step) || (!kept.empty() && merge_batch_norm(kept.back(), step))) continue;
      kept.push_back(std::move(step));
    }
    block.steps = std::move(kept);
  }

 private:
  void count_readers(const Block& block) {
    const auto count = [&](const std::vector<Slot>& slots) {
      for (const Slot slot : slots) {
        if (slot != kAbsent) ++readers_[slot];
      }
    };
    count(block.outputs);
    for (const Step& step : block.steps) {
      count(step.inputs);
      for (const Block& inner : step.blocks) count_readers(inner);
    }
  }

  bool has_only_weights(const Step& step, size_t first) const {
    return std::all_of(step.inputs.begin() + static_cast<int64_t>(first), step.inputs.end(),
                       [&](Slot slot) { return slot == kAbsent || network_.is_weight(slot); });
  }

  // A product may take the weight as it is.
  bool widens_weight(const Step& step) const {
    if (step.is("DequantizeLinear")) return true;
    if (!step.is("Cast") || step.inputs.empty() || !network_.is_weight(step.inputs[0]))
      return false;
    const auto& [dtype, shape] = network_.weights[step.inputs[0]]->type();
    return is_float(dtype) && size_of(dtype) == 2 && shape.product() > kAlwaysFolded;
  }

  bool fold_constant(const Step& step) {
    if (!step.blocks.empty() || step.is("ZipMap") || !has_only_weights(step, 0) ||
        widens_weight(step))
      return false;
    int64_t limit = 0;
    for (const Slot slot : step.inputs) {
      if (slot == kAbsent) continue;
      limit =
          std::min<int64_t>(limit + network_.weights[slot]->type().shape.product(), kMaxElements);
    }
    limit = std::min(std::max(limit, kAlwaysFolded), budget_);
    const bool is_last_reader = std::ranges::all_of(
        step.inputs, [&](Slot slot) { return slot == kAbsent || readers_[slot] == 1; });
    std::vector<std::shared_ptr<const Constant>> results(step.outputs.size());
    try {
      Stager stager(network_);
      const Values values = stager.stage(step);
      for (size_t i = 0; i < results.size(); ++i) {
        if (step.outputs[i] == kAbsent) continue;
        if (stager.containers.holds(values[i])) return false;
        const std::optional<Constant> folded = stager.try_fold(values[i], limit, is_last_reader);
        if (!folded) return false;
        budget_ -= folded->type().shape.product();
        results[i] = std::make_shared<Constant>(*folded);
      }
    } catch (const Error&) {
      // It is an error only if a specialisation reaches this node.
      return false;
    }
    for (const Slot slot : step.inputs) {
      if (slot != kAbsent && --readers_[slot] == 0) network_.weights[slot] = nullptr;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i]) network_.weights[step.outputs[i]] = results[i];
    }
    return true;
  }

  // The convolution takes the four parameters as further inputs, and the epsilon as its own.
  bool merge_batch_norm(Step& conv, const Step& norm) const {
    if (!conv.is("Conv") || !norm.is("BatchNormalization")) return false;
    const proto::Attribute* training = norm.find("training_mode");
    const bool merges =
        (conv.inputs.size() == 2 || conv.inputs.size() == 3) && conv.outputs.size() == 1 &&
        norm.inputs.size() == 5 && norm.outputs.size() == 1 && norm.inputs[0] == conv.outputs[0] &&
        std::ranges::count(norm.inputs, kAbsent) == 0 && readers_[conv.outputs[0]] == 1 &&
        has_only_weights(conv, 1) && has_only_weights(norm, 1) &&
        (training == nullptr || training->integers == std::vector<int64_t>{0});
    if (!merges) return false;
    conv.inputs.resize(3, kAbsent);
    conv.inputs.insert(conv.inputs.end(), norm.inputs.begin() + 1, norm.inputs.end());
    if (const auto* epsilon = norm.find("epsilon"))
      conv.attributes.emplace_back("epsilon", epsilon);
    conv.outputs = norm.outputs;
    return true;
  }

  Network& network_;
  std::vector<uint32_t> readers_;
  int64_t budget_ = 1 << 22;  // In elements: a chain of nodes could double its size at each.
};

}  // namespace

void fold_weights(Network& network) { Folder(network).fold(network.main); }

}  // namespace mind::onnx

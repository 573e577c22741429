#include "runtime/copy_fusion.h"

#include <algorithm>

#include "cpu/fft.h"
#include "cpu/map/slice_map.h"

namespace mind {
namespace {

// The arena may give a copy's destination the place of a buffer that the step was the last to read.
bool overlap(const plan::Plan& plan, plan::BufferId first, plan::BufferId second) {
  const plan::Buffer &a = plan.buffers[first], &b = plan.buffers[second];
  return first == second || (a.is_in_arena() && b.is_in_arena() && a.offset < b.offset + b.bytes &&
                             b.offset < a.offset + a.bytes);
}

}  // namespace

CopyFusion::Fused CopyFusion::kernel_from(size_t step) {
  const plan::Action& action = plan_.steps[step].action;
  if (const auto* map = std::get_if<MapSpec>(&action); map != nullptr && is_only_copied(step, 1))
    return {into_slice(step, *map), 2};
  if (const auto* fft = std::get_if<FftSpec>(&action); fft != nullptr && is_only_copied(step, 2))
    return {into_parts(step, *fft), 3};
  return {};
}

bool CopyFusion::is_only_copied(size_t step, size_t copies) {
  const plan::BufferId result = plan_.arguments_of(plan_.steps[step]).back().buffer;
  if (!plan_.buffers[result].is_in_arena() || plan_.buffers[result].last_step != step + copies)
    return false;
  for (size_t next = step + 1; next <= step + copies; ++next) {
    const plan::Step& copy = plan_.steps[next];
    if (!std::holds_alternative<CopySpec>(copy.action) ||
        plan_.arguments_of(copy)[0].buffer != result || is_jump_target(next))
      return false;
  }
  return true;
}

// The other jumps all go to a step that follows a jump, or that tests a loop.
bool CopyFusion::is_jump_target(size_t step) {
  if (jump_targets_.empty()) {
    jump_targets_.resize(plan_.steps.size() + 1);
    for (const plan::Step& each : plan_.steps) {
      if (const auto* jump = std::get_if<plan::Jump>(&each.action))
        jump_targets_[jump->target] = true;
    }
  }
  return jump_targets_[step];
}

std::unique_ptr<cpu::Kernel> CopyFusion::into_slice(size_t step, const MapSpec& map) const {
  const auto& copy = std::get<CopySpec>(plan_.steps[step + 1].action);
  const auto arguments = plan_.arguments_of(plan_.steps[step]);
  const auto ends = plan_.arguments_of(plan_.steps[step + 1]);
  if (target_.prebuilt_loops != nullptr || map.outputs.size() != 1 || ends[0] != arguments.back() ||
      copy.shape.product() != map.count || !Layout{copy.shape, copy.source_strides}.is_dense()) {
    return nullptr;
  }
  std::vector<std::optional<int64_t>> shifts;
  for (const auto& [buffer, byte_offset] : arguments.first(map.inputs.size())) {
    shifts.emplace_back();
    if (buffer == ends[1].buffer) {
      shifts.back() = (byte_offset - ends[1].byte_offset) / copy.element_size;
    } else if (overlap(plan_, buffer, ends[1].buffer)) {
      return nullptr;
    }
  }
  return cpu::prepare_slice_map(map, copy, shifts, target_);
}

std::unique_ptr<cpu::Kernel> CopyFusion::into_parts(size_t step, const FftSpec& fft) const {
  const Layout part = Layout{{fft.rows, fft.bins()}, {2 * fft.bins(), 1}}.collapsed();
  const auto arguments = plan_.arguments_of(plan_.steps[step]);
  std::vector<plan::Argument> in_use(arguments.begin(), arguments.end());
  for (int64_t index = 0; index < 2; ++index) {
    const auto& copy = std::get<CopySpec>(plan_.steps[step + 1 + index].action);
    const auto ends = plan_.arguments_of(plan_.steps[step + 1 + index]);
    const auto is_in_the_way = [&](const plan::Argument& other) {
      return overlap(plan_, other.buffer, ends[1].buffer);
    };
    if (ends[0].byte_offset != index * fft.bins() * size_of(fft.dtype) ||
        Layout{copy.shape, copy.source_strides}.collapsed() != part ||
        !Layout{copy.shape, copy.destination_strides}.is_dense() ||
        std::ranges::any_of(in_use, is_in_the_way)) {
      return nullptr;
    }
    in_use.push_back(ends[1]);
  }
  return cpu::prepare_fft_into_parts(fft, target_);
}

}  // namespace mind

#include "cuda/row_group.h"

#include <algorithm>
#include <bit>

namespace mind::cuda {
namespace {

using Kind = plan::Buffer::Kind;

// A thread reduces a shorter row by itself, and a longer one does not fit a block's registers.
constexpr int64_t kShortestRow = 17;
constexpr int64_t kLongestRow = 8192;
constexpr int64_t kWantedElements = 8;  // For each thread.
constexpr int64_t kMostRegisters = 128;
constexpr int64_t kMostReducedBytes = 128;  // For each thread, which makes 32 KiB of shared memory.
constexpr size_t kMostArguments = 64;

class Grouper {
 public:
  Grouper(const StepView& step, List<plan::InPlace> in_place) : step_(step), in_place_(in_place) {}

  // False if the step does not fit, which leaves the group unusable.
  bool add(RowGroup& group, const plan::Step& step) const {
    const auto* const reduce = std::get_if<ReduceSpec>(&step.action);
    const MapSpec* const map =
        reduce != nullptr ? &reduce->producer : std::get_if<MapSpec>(&step.action);
    if (map == nullptr || (reduce != nullptr && !fits(group, *reduce))) return false;
    RowStage stage{map, reduce, map->count == group.rows * group.extent,
                   step.first_argument - first_argument()};
    if ((!stage.is_wide && map->count != group.rows) ||
        stage.first_argument + step.argument_count > kMostArguments)
      return false;
    size_t next = stage.first_argument;
    for (const MapSpec::Input& input : map->inputs) {
      if (!read(group, stage, input, next++)) return false;
    }
    for (const uint16_t value : map->outputs) {
      if (!write(group, stage, {next++, map->code[value].dtype, stage.is_wide, true})) return false;
    }
    if (reduce != nullptr &&
        !write(group, stage, {next, map->code[reduce->value].dtype, false, true}))
      return false;
    group.stages.push_back(std::move(stage));
    return group.registers() <= kMostRegisters;
  }

  // Rows run in any order, so no row may store over what another reads.
  bool settle_stores(RowGroup& group) const {
    for (RowValue& value : group.values) {
      const plan::Buffer& buffer = buffer_of(value.argument);
      value.is_stored =
          value.is_written && value.is_current &&
          (buffer.kind != Kind::kArena || buffer.last_step >= step_.number + group.stages.size());
      if (value.is_stored && !is_safe_to_store(group, value)) return false;
    }
    return true;
  }

 private:
  struct Span {
    Kind kind;
    uint32_t index;
    int64_t start;
    int64_t end;

    bool overlaps(const Span& other) const {
      return kind == other.kind && index == other.index && start < other.end && other.start < end;
    }
    bool operator==(const Span&) const = default;
  };

  size_t first_argument() const { return step_.plan.steps[step_.number].first_argument; }
  const plan::Argument& argument(size_t number) const {
    return step_.plan.arguments[first_argument() + number];
  }
  const plan::Buffer& buffer_of(size_t number) const {
    return step_.plan.buffers[argument(number).buffer];
  }

  Span whole_buffer(size_t number) const {
    const plan::Buffer& buffer = buffer_of(number);
    if (buffer.kind == Kind::kArena)
      return {Kind::kArena, 0, buffer.offset, buffer.offset + buffer.bytes};
    for (const auto [input, output] : in_place_) {
      if (buffer.kind == Kind::kOutput && buffer.index == output)
        return {Kind::kInput, input, 0, buffer.bytes};
    }
    return {buffer.kind, buffer.index, 0, buffer.bytes};
  }

  Span span_of(const RowGroup& group, const RowValue& value) const {
    Span span = whole_buffer(value.argument);
    span.start += argument(value.argument).byte_offset;
    span.end = span.start + group.rows * (value.is_wide ? group.extent : 1) * size_of(value.dtype);
    return span;
  }

  bool share_a_buffer(size_t one, size_t other) const {
    return argument(one).buffer == argument(other).buffer ||
           (buffer_of(one).kind != Kind::kArena && whole_buffer(one) == whole_buffer(other));
  }

  static bool fits(const RowGroup& group, const ReduceSpec& reduce) {
    const int size = size_of(reduce.producer.code[reduce.value].dtype);
    return reduce.split == AxisSplit{group.rows, group.extent, 1} && !gives_index(reduce.kind) &&
           size >= 4 && group.elements_per_thread() * size <= kMostReducedBytes;
  }

  bool read(RowGroup& group, RowStage& stage, const MapSpec::Input& input, size_t number) const {
    const bool is_dense = input.layout.is_dense();
    const bool follows_rows =
        is_dense ||
        (stage.is_wide && input.layout == Layout{{group.rows, group.extent}, {1, 0}}.collapsed());
    const RowValue wanted{number, input.dtype, stage.is_wide && is_dense, false};
    std::optional<size_t> found;
    for (size_t i = 0; i < group.values.size(); ++i) {
      const RowValue& held = group.values[i];
      if (!held.is_current || !share_a_buffer(held.argument, number)) continue;
      if (follows_rows && held.dtype == wanted.dtype &&
          span_of(group, held) == span_of(group, wanted)) {
        found = i;
      } else if (held.is_written) {
        return false;
      }
    }
    if (follows_rows && !found) {
      found = group.values.size();
      group.values.push_back(wanted);
    }
    stage.inputs.push_back(found);
    return true;
  }

  bool write(RowGroup& group, RowStage& stage, const RowValue& value) const {
    for (RowValue& held : group.values) {
      if (!held.is_current || !share_a_buffer(held.argument, value.argument)) continue;
      if (held.is_written && span_of(group, held) != span_of(group, value)) return false;
      held.is_current = false;
    }
    stage.outputs.push_back(group.values.size());
    group.values.push_back(value);
    return true;
  }

  bool is_safe_to_store(const RowGroup& group, const RowValue& value) const {
    const Span stored = span_of(group, value);
    for (const RowStage& stage : group.stages) {
      for (size_t i = 0; i < stage.inputs.size(); ++i) {
        const std::optional<size_t> held = stage.inputs[i];
        if (held && group.values[*held].is_written) continue;
        const Span loaded =
            held ? span_of(group, group.values[*held]) : whole_buffer(stage.first_argument + i);
        if (loaded.overlaps(stored) && !(held && loaded == stored)) return false;
      }
    }
    return true;
  }

  const StepView& step_;
  List<plan::InPlace> in_place_;
};

}  // namespace

int64_t RowGroup::registers() const {
  int64_t words = 0;
  for (const RowValue& value : values)
    words += value.is_wide ? ceil_div(size_of(value.dtype), 4) : 0;
  return words * elements_per_thread();
}

std::vector<bool> jump_targets(const plan::Plan& plan) {
  std::vector<bool> are_targets(plan.steps.size() + 1);
  for (const plan::Step& step : plan.steps) {
    std::visit(
        [&](const auto& action) {
          if constexpr (requires { action.target; }) are_targets[action.target] = true;
        },
        step.action);
  }
  return are_targets;
}

std::optional<RowGroup> find_row_group(const StepView& step, const std::vector<bool>& are_targets,
                                       List<plan::InPlace> in_place) {
  const auto* const first = std::get_if<ReduceSpec>(&step.plan.steps[step.number].action);
  if (first == nullptr || first->split.extent < kShortestRow || first->split.extent > kLongestRow)
    return std::nullopt;
  const auto wanted =
      std::bit_ceil(static_cast<unsigned>(ceil_div(first->split.extent, kWantedElements)));
  RowGroup group{first->split.outer, first->split.extent,
                 std::clamp<int>(static_cast<int>(wanted), kWarpThreads, kBlockThreads)};
  const Grouper grouper(step, in_place);
  std::optional<RowGroup> longest;
  for (size_t next = step.number; next < step.plan.steps.size(); ++next) {
    if ((next > step.number && are_targets[next]) || !grouper.add(group, step.plan.steps[next]))
      break;
    if (std::ranges::count(group.stages, true, &RowStage::is_wide) > 1 &&
        grouper.settle_stores(group))
      longest = group;
  }
  return longest;
}

}  // namespace mind::cuda

#pragma once

#include <variant>

#include "ir/graph.h"
#include "kernel/fft_spec.h"
#include "kernel/forest_spec.h"
#include "kernel/linalg_specs.h"
#include "kernel/paged_attention_spec.h"
#include "kernel/quantized_specs.h"
#include "plan/in_place.h"

namespace mind::plan {

using BufferId = uint32_t;

struct Buffer {
  enum class Kind : uint8_t { kArena, kInput, kOutput, kConstant };
  Kind kind = Kind::kArena;
  uint32_t index = 0;  // Which input, output or constant.
  int64_t bytes = 0;
  SiteId site = 0;

  // For the arena: where it lies, and the steps between which it is alive, both included.
  int64_t offset = 0;
  uint32_t first_step = ~uint32_t{0};
  uint32_t last_step = 0;

  bool is_in_arena() const { return kind == Kind::kArena && first_step <= last_step && bytes > 0; }
};

struct Argument {
  BufferId buffer = 0;
  int64_t byte_offset = 0;

  bool operator==(const Argument&) const = default;
};

struct Jump {
  uint32_t target = 0;
};
// Jumps if its argument, a bool, is false.
struct JumpUnless {
  uint32_t target = 0;
};
// Jumps out unless `go` holds and `index` is below `trips`. Arguments: index, trips, go.
struct LoopTest {
  uint32_t target = 0;
};
// Adds 1 to its argument, the index, and jumps back to the test.
struct LoopNext {
  uint32_t target = 0;
};
// Arguments: enabled, then the dense values.
struct Print {
  std::vector<TensorType> types;
  std::vector<std::string> texts;
};
// Argument: the condition.
struct Assert {
  std::string why;
};

using Action = SpecOr<Jump, JumpUnless, LoopTest, LoopNext, Print, Assert>;

template <class Kind>
concept IsSpec = std::is_constructible_v<SpecOr<>, Kind>;

// The nodes that a step computes, or copies for: a range of `Plan::nodes`.
struct NodeRange {
  uint32_t first = 0;
  uint32_t count = 0;
};

struct Step {
  const Action& action;
  uint32_t action_index = 0;  // In `Plan::actions`. Steps that do the same work may share one.
  SiteId site = 0;
  uint32_t first_argument = 0;
  uint32_t argument_count = 0;
  NodeRange nodes;
};

// A flat list of kernel calls and jumps over one arena. It suits any back end.
struct Plan {
  LargeVector<Step> steps;
  std::vector<std::shared_ptr<const Action>> actions;
  LargeVector<Argument> arguments;
  LargeVector<Buffer> buffers;
  std::vector<Constant> constants;
  std::vector<const Node*> nodes;  // They live as long as the graph that was planned.
  int64_t arena_bytes = 0;

  // No step before this one changes an input that an output takes the place of.
  uint32_t first_overwrite = ~uint32_t{0};

  // Extents that steps read as scalars. Binding writes them into the constant that holds literals.
  struct ExtentLiteral {
    uint32_t constant;
    uint32_t slot;
    attrs::Extent extent;
  };
  std::vector<ExtentLiteral> extents;

  std::span<const Argument> arguments_of(const Step& step) const {
    return std::span(arguments).subspan(step.first_argument, step.argument_count);
  }
  std::span<const Node* const> nodes_of(const Step& step) const {
    return std::span(nodes).subspan(step.nodes.first, step.nodes.count);
  }
};

struct PlanOptions {
  bool fuse = true;
  std::span<const InPlace> in_place;
};

// If the graph has symbols, the plan must be bound before anything else reads it: see binding.h.
Plan make_plan(const Graph& graph, const PlanOptions& options);

// The most bytes of the arena that are alive at one step: the least that it could be.
int64_t peak_live_bytes(const Plan& plan);

}  // namespace mind::plan

#pragma once

#include "plan/action_pool.h"
#include "plan/view.h"

namespace mind::plan {

// Appends steps and buffers to a plan, and keeps each buffer's lifetime up to date.
class PlanWriter {
 public:
  PlanWriter(const PlanOptions& plan_options, size_t expected_steps);

  Dim bytes_of(BufferId id) const { return Dim::from_word(plan_.buffers[id].bytes); }
  BufferId add_buffer(Buffer::Kind kind, size_t index, Dim bytes);
  View temporary(const TensorType& type);
  View constant(const Constant& value);
  View literal(Scalar value);
  View extent(const attrs::Extent& extent);

  // Gives the step's number.
  uint32_t emit(Action action, List<Argument> arguments);
  uint32_t next_step() const { return static_cast<uint32_t>(plan_.steps.size()); }
  template <class Kind>
  void jump_here(uint32_t step) {
    std::get<Kind>(actions_[plan_.steps[step].action_index]).target = next_step();
  }

  // The source is broadcast to the destination's shape.
  void copy(const View& source, const View& destination);

  // Whatever was alive at the loop's first step and is used inside must last through its last.
  void close_loop(uint32_t first_step);

  // The next step may be the first to write the buffer.
  void note_write(BufferId id);

  Plan finish() &&;

  // Who may write over a buffer, and from when. Each region numbers positions by its own nodes.
  struct Tenancy {
    const void* region = nullptr;
    NodeId last_read = 0;
    bool reserved = false;  // It must end up holding one of the region's outputs.
  };
  Tenancy& tenancy(BufferId id) { return tenancies_[id]; }

  // New steps come from this node, and then also from each that is added.
  void come_from(const Node& node) {
    nodes = {static_cast<uint32_t>(plan_.nodes.size()), 0};
    come_also_from(node);
  }
  void come_also_from(const Node& node) {
    plan_.nodes.push_back(&node);
    ++nodes.count;
  }

  const PlanOptions options;
  SiteId site = 0;  // Given to new steps and buffers.
  NodeRange nodes;

 private:
  Plan plan_;
  ActionPool actions_;
  LargeVector<Tenancy> tenancies_;
  std::vector<uint64_t> literals_;
  BufferId literal_buffer_ = kNoBuffer;
};

}  // namespace mind::plan

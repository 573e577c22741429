#include "plan/binding.h"

#include <cstring>

namespace mind::plan {
namespace {

// Calls `change` on each word of an action that may stand for an expression.
template <class Change>
struct Sizes {
  Change change;

  void operator()(auto&... parts) { (visit(parts), ...); }

  void visit(int64_t& word) { change(word); }
  void visit(Dims& words) {
    for (int64_t& word : words) change(word);
  }
  void visit(AxisSplit& split) { (*this)(split.outer, split.extent, split.inner); }
  void visit(Indexing& picks) { (*this)(picks.batch, picks.split, picks.index_count); }
  void visit(ConvShapes& shapes) { (*this)(shapes.image, shapes.filter, shapes.output); }
  void visit(MapSpec& spec) {
    change(spec.count);
    for (MapSpec::Input& input : spec.inputs) (*this)(input.layout.shape, input.layout.strides);
  }
  void visit(ReduceSpec& spec) { (*this)(spec.split, spec.producer); }
  void visit(CopySpec& spec) { (*this)(spec.shape, spec.source_strides, spec.destination_strides); }
  void visit(MatMulSpec& spec) {
    (*this)(spec.batch, spec.m, spec.n, spec.k, spec.a_strides, spec.b_strides);
  }
  void visit(ConvSpec& spec) { visit(spec.shapes); }
  void visit(ConvFilterGradSpec& spec) { visit(spec.shapes); }
  void visit(GatherSpec& spec) { visit(spec.indexing); }
  void visit(ScatterSpec& spec) { visit(spec.indexing); }
  void visit(Print& print) {
    for (TensorType& type : print.types) {
      for (Dim& extent : type.shape) {
        int64_t word = extent.word();
        change(word);
        extent = Dim::from_word(word);
      }
    }
  }
  template <class Kind>
  void visit(Kind& other) {
    if constexpr (IsSpec<Kind>) other.sizes(*this);
  }
};

template <class Change>
void for_each_size(Action& action, Change change) {
  std::visit(Sizes<Change>{change}, action);
}

// Axes may merge for these extents that do not for all.
void collapse_inputs(Action& action) {
  auto* const reduce = std::get_if<ReduceSpec>(&action);
  MapSpec* const map = reduce != nullptr ? &reduce->producer : std::get_if<MapSpec>(&action);
  if (map == nullptr) return;
  for (MapSpec::Input& input : map->inputs) {
    if (input.layout.shape.size() > 1) input.layout = input.layout.collapsed();
  }
}

ArenaOrder order_for_hints(LargeVector<Buffer> buffers) {
  for (Buffer& buffer : buffers) buffer.bytes = hint_of(Dim::from_word(buffer.bytes));
  lay_out_arena(buffers);
  return ArenaOrder(buffers);
}

}  // namespace

SymbolicPlan::SymbolicPlan(Plan plan)
    : plan_(std::move(plan)), order_(order_for_hints(plan_.buffers)) {
  for (uint32_t index = 0; index < plan_.actions.size(); ++index) {
    Action action = *plan_.actions[index];
    bool is_open = false;
    for_each_size(action, [&](int64_t word) { is_open |= Dim::is_expression(word); });
    if (is_open) open_actions_.push_back(index);
  }
}

Plan SymbolicPlan::bind(const Extents& extents) const {
  const auto bind_word = [&](int64_t& word) { word = extents[Dim::from_word(word)]; };
  Plan plan{.actions = plan_.actions,
            .arguments = plan_.arguments,
            .buffers = plan_.buffers,
            .constants = plan_.constants,
            .nodes = plan_.nodes,
            .first_overwrite = plan_.first_overwrite};
  for (const uint32_t index : open_actions_) {
    auto action = std::make_shared<Action>(*plan_.actions[index]);
    for_each_size(*action, bind_word);
    collapse_inputs(*action);
    plan.actions[index] = std::move(action);
  }
  plan.steps.reserve(plan_.steps.size());
  for (const Step& step : plan_.steps) {
    plan.steps.push_back({*plan.actions[step.action_index], step.action_index, step.site,
                          step.first_argument, step.argument_count, step.nodes});
  }
  for (Argument& argument : plan.arguments) bind_word(argument.byte_offset);
  for (Buffer& buffer : plan.buffers) bind_word(buffer.bytes);
  plan.arena_bytes = order_.lay_out(plan.buffers);

  if (plan_.extents.empty()) return plan;
  Constant& pool = plan.constants[plan_.extents[0].constant];
  const Tensor literals(pool.type());
  std::memcpy(literals.data(), pool.tensor().data(), literals.byte_count());
  for (const auto& [constant, slot, extent] : plan_.extents)
    literals.elements<uint64_t>()[slot] = Scalar::of(extent.dtype, extents[extent.value]).bits;
  pool = Constant(literals);
  return plan;
}

int64_t memory_of(const Plan& plan) {
  const auto bytes = [](const auto& list) {
    return static_cast<int64_t>(list.capacity() * sizeof(*list.data()));
  };  // NOLINT(*-sizeof-*)
  return bytes(plan.steps) + bytes(plan.arguments) + bytes(plan.buffers) + bytes(plan.constants) +
         bytes(plan.nodes) + std::ssize(plan.actions) * int64_t{sizeof(Action)};
}

}  // namespace mind::plan

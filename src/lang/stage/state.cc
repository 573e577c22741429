// `state name = value;` The variable starts each call as a parameter of the graph, and what it
// holds when the call ends is an output.
#include <algorithm>
#include <numeric>

#include "ir/evaluate.h"
#include "ir/ports.h"
#include "lang/stage/interpreter.h"

namespace mind::lang {
namespace {

constexpr size_t kMostStates = 10'000;

[[noreturn]] void refuse_changing_states() {
  throw_error(Code::kCannotInfer, "which states there are depends on the inputs' shapes");
}

StateSpec spec_of(const std::string& name, Value initial, Evaluator evaluator) {
  StateSpec spec{{name, initial.dtype()}};
  for (const Dim extent : initial.shape()) {
    if (!extent.is_fixed() && (knowledge_of(extent) != Knowledge::kDistinct ||
                               extent.expression()->kind != Expression::Kind::kSymbol)) {
      fail(Code::kNotConstant,
           "each extent of a state is a number or an input's named dimension, but `", name, "` is ",
           initial.type());
    }
    spec.input.shape.push_back(extent.is_fixed() ? Dimension{extent} : Dimension{-1, cat(extent)});
  }
  if (const std::optional<Scalar> fill = uniform_value(initial); fill && fill->bits == 0)
    return spec;
  const std::optional<Tensor> value =
      initial.node().is_symbolic ? std::nullopt : try_evaluate(initial, evaluator, kMaxElements);
  if (!value) {
    throw_error(Code::kNotConstant,
                cat("the first value of the state `", name, "` must be known at compile time"),
                "a state whose shape is open starts as zeros");
  }
  spec.initial = Constant(*value);
  return spec;
}

}  // namespace

Object Interpreter::make_state(const std::string& name, Value initial) {
  Builder& builder = context.builder;
  if (checking_uncalled_) return Context::tensor(builder.param(initial.type()));
  if (state_specs_.size() == kMostStates)
    give_up(*current_, cat("there are over ", kMostStates, " states"));
  state_parameters_.push_back(inputs_.size() + state_specs_.size());
  if (!job_.arguments) {
    state_specs_.push_back(spec_of(name, initial, context.evaluator));
    return Context::tensor(builder.param(initial.type()));
  }
  const size_t position = job_.input_count + state_specs_.size();
  state_specs_.push_back({{name}});
  if (position >= job_.arguments->size() ||
      !must_equal((*job_.arguments)[position].type(), initial.type()))
    refuse_changing_states();
  return Context::tensor(builder.param((*job_.arguments)[position]));
}

void Interpreter::declare_state(const Syntax& node, const Object& initial) {
  at(node);
  own_slot(node.pattern()).value = kPoison;
  // A check must find every state, so none of these is ever put down to a guess.
  const auto refuse = [&](const Error& error) {
    report_.add(node.span, error.code, error.what(), error.hint);
  };
  if (!checking_uncalled_ && (region_ > 0 || open_transforms_ > 0)) {
    return refuse(
        {Code::kNotConstant,
         "a state cannot be declared inside a run-time branch, a counted loop or a `vmap`, "
         "`jvp`, `jacobian` or `custom_vjp`",
         "declare it before them; a `for` over a list gives each item a state of its own"});
  }
  if (initial.holds_unknown()) return;
  // A function that is called again has a state for each call.
  const auto earlier = std::ranges::count(states_, node.pattern().name, [](const State& state) {
    return state.declaration->pattern().name;
  });
  const std::string name =
      earlier == 0 ? cat(node.pattern().text()) : cat(node.pattern().text(), '#', earlier + 1);
  size_t part = 0;
  const bool is_one = initial.is_numeric();
  const auto as_parameter = [&](const Object& leaf) {
    return leaf.is_numeric()
               ? make_state(is_one ? name : cat(name, '.', part++), context.settled(leaf))
               : leaf;
  };
  try {
    const Object before =
        is_one ? as_parameter(initial) : context.map_leaves(initial, as_parameter);
    const auto number = static_cast<uint32_t>(states_.size() + 1);
    Object reference{Object::kState};
    reference.slot = &states_.emplace_back(State{{before, region_, number}, &node, before}).slot;
    own_slot(node.pattern()) = {reference, region_};
  } catch (const Error& error) {
    checking_uncalled_ ? report(node, error) : refuse(error);
  }
}

Values Interpreter::next_states() {
  if (job_.arguments && report_.empty() &&
      job_.input_count + state_specs_.size() != job_.arguments->size())
    refuse_changing_states();
  Values next;
  for (const State& state : states_) {
    const auto add = [&](const Object& before, const Object& after) {
      if (after.holds_unknown() || (!before.is_numeric() && !before.has_parts())) return before;
      const Value value = before.kind == Object::kTensor && after.is_numeric()
                              ? context.adapted(after, before.dtype)
                              : Value();
      if (!value || !must_equal(value.type(), context.node(before).type())) {
        fail(Code::kTypeMismatch, "the state `", state.declaration->pattern().text(),
             "` starts as ", context.describe(before), ", but ends as ", context.describe(after));
      }
      next.push_back(value);
      return before;
    };
    recovering(*state.declaration,
               [&] { return context.zip_leaves(state.before, state.slot.value, add); });
  }
  return next;
}

GraphPtr Interpreter::with_states_last(const GraphPtr& graph) const {
  if (state_parameters_.empty()) return graph;
  std::vector<size_t> params;
  for (size_t i = 0; i < graph->params().size(); ++i) {
    if (!std::ranges::binary_search(state_parameters_, i)) params.push_back(i);
  }
  params.insert(params.end(), state_parameters_.begin(), state_parameters_.end());
  std::vector<size_t> outputs(graph->outputs().size());
  std::iota(outputs.begin(), outputs.end(), 0);
  return with_ports(*graph, params, outputs);
}

}  // namespace mind::lang

#include "lang/stage/arithmetic.h"
#include "lang/stage/interpreter.h"
#include "lang/stage/overflow.h"
#include "ops/elementwise.h"
#include "ops/make.h"

namespace mind::lang {
namespace {

// What one variable takes round a loop. Its type is not known until the body has been staged: an
// untyped `0` takes the dtype of what is added to it. Then the start is widened, and the body is
// staged again.
class Carried {
 public:
  Carried(Context& context, Slot& variable, const Name* name)
      : slot(&variable), context_(&context), name_(name), start_(variable.value) {}

  void add_first_values(Values& values) {
    context_->map_leaves(start_, [&](const Object& leaf) {
      if (leaf.is_numeric()) values.push_back(context_->held(leaf));
      return leaf;
    });
  }

  // The variable inside the body, made of the next parameters.
  Object enter(const Value*& parameter) {
    inside_ = context_->map_leaves(start_, [&](const Object& leaf) {
      return leaf.is_numeric() ? context_->computed(*parameter++, leaf.typing().adapts) : leaf;
    });
    return inside_;
  }

  // Adds what the body leaves in the variable. False means that the start must be widened.
  bool add_next_values(Values& values) {
    end_ = slot->value;
    bool fits = true;
    context_->zip_leaves(inside_, end_, [&](const Object& before, const Object& after) {
      if (before.kind == Object::kPoison || before.kind == Object::kUnset) return before;
      if (after.kind == Object::kNever) {
        context_->map_leaves(before, [&](const Object& leaf) {
          if (leaf.kind == Object::kTensor) values.push_back(context_->node(leaf));
          return leaf;
        });
      } else if (needs_widening(before, after)) {
        fits = false;
      } else if (before.kind == Object::kTensor) {
        values.push_back(next_value(before, after));
      } else if (!before.same_as(after)) {
        fail_changed(Code::kTypeMismatch, before, after);
      }
      return before;
    });
    return fits;
  }

  // The body's nodes are retired by now, so only their types are read.
  void widen() {
    start_ = context_->zip_leaves(start_, end_, [&](const Object& before, const Object& after) {
      if (before.kind == Object::kPoison || before.kind == Object::kUnset ||
          after.kind == Object::kNever)
        return before;
      if (after.holds_unknown()) return kPoison;
      if (before.kind == Object::kNever)
        return context_->map_leaves(after, [&](const Object& leaf) { return zero_like(leaf); });
      if (!before.is_numeric() || !after.is_numeric()) return before;
      const Typing typing = combine(before.typing(), after.typing());
      Value value = context_->held(before, typing);
      if (before.typing().adapts == Adapts::kUntyped)
        value = prim::broadcast(value, context_->shape_of(after));
      if (typing.adapts == Adapts::kUntyped) return context_->computed(value, typing.adapts);
      return Context::tensor(value, typing.adapts == Adapts::kIndex && is_float(value.dtype())
                                        ? Adapts::kFixed
                                        : typing.adapts);
    });
  }

  void poison() { start_ = kPoison; }

  // A part that the body leaves alone keeps its first value, which may be a constant.
  Object leave(const Values& results, const std::vector<bool>& unchanged, size_t& next) {
    return context_->map_leaves(start_, [&](const Object& leaf) {
      if (!leaf.is_numeric()) return leaf;
      const size_t position = next++;
      return unchanged[position] ? leaf
                                 : context_->computed(results[position], leaf.typing().adapts);
    });
  }

  Slot* slot;

 private:
  bool needs_widening(const Object& before, const Object& after) {
    if (before.kind == Object::kNever || after.holds_unknown()) return true;
    if (!before.is_numeric() || !after.is_numeric()) return false;
    if (before.kind == Object::kList) return true;
    const Typing typing = combine(before.typing(), after.typing());
    return typing.adapts != before.adapts || is_float(typing.dtype) != is_float(before.dtype) ||
           (typing.adapts == Adapts::kListed && typing.dtype != before.dtype);
  }

  Value next_value(const Object& before, const Object& after) {
    if (!after.is_numeric()) fail_changed(Code::kTypeMismatch, before, after);
    const TensorType& type = context_->node(before).type();
    Value value = context_->adapted(after, type.dtype);
    if (after.typing().adapts == Adapts::kUntyped) value = prim::broadcast(value, type.shape);
    if (!must_equal(value.type(), type))
      fail_changed(value.dtype() != type.dtype ? Code::kDTypeMismatch : Code::kTypeMismatch, before,
                   after);
    return value;
  }

  Object zero_like(const Object& leaf) {
    if (!leaf.is_numeric()) return leaf;
    const Typing typing = leaf.typing();
    const Value zero =
        context_->held(Object::number({DType::kI64, 0}, Adapts::kUntyped),
                       {typing.dtype == DType::kBool ? DType::kI32 : typing.dtype, typing.adapts});
    return Context::tensor(
        prim::broadcast(typing.dtype == DType::kBool ? prim::cast(zero, DType::kBool) : zero,
                        context_->shape_of(leaf)),
        typing.adapts);
  }

  [[noreturn]] void fail_changed(Code code, const Object& before, const Object& after) {
    throw_error(code,
                cat("the loop changes ", name_ ? cat('`', name_->text, '`') : "the result",
                    " from ", context_->describe(before), " to ", context_->describe(after)),
                "a loop stays a loop, so only numbers and tensors can change in it, and they keep "
                "their types");
  }

  Context* context_;
  const Name* name_;
  Object start_;
  Object inside_;
  Object end_;
};

bool breaks(const Syntax& node, const StackGuard& stack) {
  stack.check();
  if (node.kind == Syntax::kFor || node.kind == Syntax::kWhile || node.kind == Syntax::kFunction)
    return false;
  return node.kind == Syntax::kBreak ||
         std::ranges::any_of(node.children,
                             [&](const Syntax* child) { return child && breaks(*child, stack); });
}

}  // namespace

// The loop has dealt with an exit of this kind or a weaker one.
void Interpreter::end_exit(Exit code) {
  if (exit().kind == Object::kNumber) {
    if (exit().bits <= static_cast<uint64_t>(code)) set_exit(exit_code(kRunning));
    return;
  }
  const Value now = context.node(exit());
  set_exit(Context::tensor(ops::where(ops::le(now, int32_t{code}), int32_t{kRunning}, now)));
}

// Stages the body, and gives whether another trip follows.
Object Interpreter::run_trip(const Syntax& node, FunctionRef<Object()> go_on) {
  const Scoped in_loop(frame_->open_loops, frame_->open_loops + 1);
  evaluate(*node.body());
  at(node);
  const Object stays = binary(context, Operator::kLess, exit(), exit_code(kBroke));
  const Object left = exit();
  set_exit(exit_code(kRunning));
  const bool tests_again = node.kind == Syntax::kWhile && node.child(1)->kind != Syntax::kNumber;
  const Object again =
      tests_again ? choose(node, stays, go_on, [] { return Object::boolean(false); }) : stays;
  set_exit(left);
  node.has(Syntax::kReturns) ? end_exit(kBroke) : set_exit(exit_code(kRunning));
  return again.is_numeric() ? again : Object::boolean(false);
}

void Interpreter::stage_loop(const Syntax& node, Value trips, Value go,
                             FunctionRef<void(Value)> enter, FunctionRef<Object()> go_on) {
  Builder& builder = context.builder;
  std::vector<Carried> carried;
  for (const Syntax* assigned : node.child(3)->children)
    carried.emplace_back(context, slot_of(*assigned), assigned->name);
  // Any function that the body calls may assign to a state.
  for (State& state : states_) {
    carried.emplace_back(context, state.slot, state.declaration->pattern().name);
  }
  if (node.has(Syntax::kReturns)) {
    for (const uint32_t slot : {kExitSlot, kResultSlot})
      carried.emplace_back(context, frame_->slots[slot], nullptr);
  }
  Values first_values;
  std::vector<bool> unchanged;
  Region body;
  while (body.graph == nullptr) {
    first_values.clear();
    for (Carried& variable : carried) variable.add_first_values(first_values);
    {
      const RegionScope scope(*this, node);
      Values parameters{builder.param({DType::kI64})};
      context.ranges.note_loop_index(parameters[0], trips);
      for (const Value value : first_values) parameters.push_back(builder.param(value.type()));
      const Value* next_parameter = parameters.data() + kFirstCarriedInRegion;
      for (Carried& variable : carried) set(*variable.slot, variable.enter(next_parameter));
      set_exit(exit_code(kRunning));
      loop_indices_.push_back(parameters[0]);
      enter(parameters[0]);
      Values outputs{context.settled(run_trip(node, go_on))};
      bool fits = true;
      for (Carried& variable : carried) {
        const Object outcome =
            recovering(node, [&] { return Object::boolean(variable.add_next_values(outputs)); });
        if (outcome.kind == Object::kPoison) variable.poison();
        fits &= outcome.kind == Object::kNumber && outcome.bits != 0;
      }
      if (fits) {
        for (size_t i = kFirstCarriedInRegion; i < outputs.size(); ++i)
          unchanged.push_back(outputs[i].same_as(parameters[i]));
        body = builder.cut(scope.first, parameters, outputs);
        break;
      }
    }
    for (Carried& variable : carried) variable.widen();
  }
  const Values results = prim::loop(trips, go, first_values, body);
  size_t next = 0;
  for (Carried& variable : carried) set(*variable.slot, variable.leave(results, unchanged, next));
}

void Interpreter::counted_loop(const Syntax& node, const Object& range,
                               FunctionRef<Object(const Object&)> item) {
  const auto [written_start, written_end, written_step] =
      std::tie(range.items()[0], range.items()[1], range.items()[2]);
  const int64_t step =
      written_step.is_unit() ? Dim(1) : context.integer(written_step, "a range's step");
  if (step == 0 || step == INT64_MIN)
    fail(Code::kInvalidArgument, "a range's step cannot be ", step);
  const auto wide = [&](const Object& bound) {
    if (!context.is_scalar(bound) || !is_integer(bound.dtype)) {
      fail(Code::kTypeMismatch, "a loop counts from one integer to another, but this range has ",
           bound.is_unit() ? "an open end" : context.describe(bound));
    }
    return cast(context, context.known(bound).value_or(bound), DType::kI64);
  };
  const Object start = wide(written_start);
  const Object end = wide(written_end);
  const Typing typing = counter_typing(range);
  const auto apply = [&](Operator op, const Object& a, int64_t b) {
    return binary(context, op, a, Object::integer(b));
  };

  const bool from_zero = start.kind == Object::kNumber && start.bits == 0;
  Object trips = from_zero && step > 0 ? end
                                       : binary(context, Operator::kSub, step > 0 ? end : start,
                                                step > 0 ? start : end);
  if (std::abs(step) != 1)
    trips = apply(Operator::kDiv, apply(Operator::kAdd, trips, std::abs(step) - 1), std::abs(step));
  const bool is_counted = trips.kind == Object::kNumber && !trips.symbolic &&
                          knowledge_of(trips.extent()) == Knowledge::kGiven;
  if (is_counted && trips.extent() <= 0) return;
  if (typing.adapts == Adapts::kFixed) {
    check_conversion(context, written_start, typing.dtype);
    // An end that lies behind every value of the dtype only makes the range empty.
    if (written_end.kind == Object::kNumber && written_end.adapts == Adapts::kUntyped) {
      const Object last = apply(Operator::kSub, written_end, step);
      if ((step > 0) == (last.extent() > 0)) check_conversion(context, last, typing.dtype);
    }
  }

  // As in `0u8..n`, where n is an i32. A reversed range has kept within its counter's dtype.
  const bool may_outgrow =
      range.items().size() == 3 && written_end.dtype != typing.dtype &&
      (written_end.kind == Object::kTensor || written_end.adapts == Adapts::kFixed);
  const auto enter = [&](Value index) {
    Object counter = Context::tensor(index);
    if (step != 1) counter = apply(Operator::kMul, counter, step);
    if (!from_zero) counter = binary(context, Operator::kAdd, counter, start);
    if (typing.adapts == Adapts::kFixed) {
      const Value count = context.node(counter);
      counter = Context::tensor(may_outgrow ? narrowed(context, count, typing.dtype)
                                            : prim::cast(count, typing.dtype));
    }
    bind(node.pattern(), item(context.computed(context.node(counter), typing.adapts)));
  };
  stage_loop(node, context.settled(trips), context.settled(Object::boolean(true)), enter,
             [] { return kNever; });
}

// The items of a tuple or a list may differ in type, so each gets its own copy of the body.
void Interpreter::unrolled_loop(const Syntax& node, const Object& items) {
  {
    const Scoped in_loop(frame_->open_loops, frame_->open_loops + 1);
    for (const Object& item : items.items()) {
      unless_left(node, [&] {
        bind(node.pattern(), item);
        evaluate(*node.body());
        end_exit(kContinued);
        return kNever;
      });
    }
  }
  node.has(Syntax::kReturns) ? end_exit(kBroke) : set_exit(exit_code(kRunning));
}

void Interpreter::for_loop(const Syntax& node) {
  const Object items = evaluate(*node.child(1));
  unless_left(node, [&] {
    at(node);
    if (items.is_sequence()) {
      unrolled_loop(node, items);
    } else if (items.holds_unknown()) {
      const auto enter = [&](Value) { bind(node.pattern(), kPoison); };
      const Scoped unsure(tentative_, tentative_ + 1);
      stage_loop(node, ops::zeros(context.builder, {}, DType::kI64),
                 context.settled(Object::boolean(true)), enter, [] { return kNever; });
    } else if (items.kind == Object::kRange) {
      counted_loop(node, items, [](const Object& counter) { return counter; });
    } else {
      const Object rows = context.compound_of(
          Object::kRange,
          {Object::integer(0), Object::of_extent(length_of(context, items)), Object::unit()});
      counted_loop(node, rows,
                   [&](const Object& counter) { return item_at(context, items, counter); });
    }
    return kNever;
  });
}

void Interpreter::while_loop(const Syntax& node) {
  const auto test = [&] { return condition(*node.child(1)); };
  const Object first = test();
  if (first.kind == Object::kNumber && !first.symbolic && first.bits == 0) return;
  unless_left(node, [&] {
    at(node);
    const Value go = context.settled(first.is_numeric() ? first : Object::boolean(true));
    stage_loop(
        node, prim::literal(context.builder, highest_of(DType::kI64)), go, [](Value) {}, test);
    // Only `return` leaves `loop { ... }`.
    if (node.has(Syntax::kReturns) && node.child(1)->kind == Syntax::kNumber &&
        !breaks(*node.body(), stack_))
      set_exit(exit_code(kReturned));
    return kNever;
  });
}

}  // namespace mind::lang

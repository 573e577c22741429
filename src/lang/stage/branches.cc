// `break`, `continue` and `return` set the frame's exit slot. A branch merges it like any variable,
// and the code that follows runs under a test of it.
#include "lang/limits.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/interpreter.h"
#include "ops/make.h"

namespace mind::lang {
namespace {

// The slots that are not states are all in one frame, so this order is the same in every run.
std::pair<uint32_t, Slot*> order_of(const std::pair<Slot*, Object>& change) {
  return {change.first->state, change.first};
}

// Pairs up what the two sides of a branch give. Until the branch exists, a merged tensor holds its
// position among the branch's results, and is marked by `symbolic`.
class Merger {
 public:
  Merger(Context& context, NodeId first) : context_(context), first_(first) {}

  Object merge(const Object& a, const Object& b) {
    if (a.same_as(b) && (a.kind != Object::kTensor || a.node < first_) && !a.has_parts()) return a;
    if (a.kind == Object::kNever || b.kind == Object::kNever) {
      const bool from_taken = b.kind == Object::kNever;
      return context_.map_leaves(from_taken ? a : b,
                                 [&](const Object& leaf) { return one_sided(leaf, from_taken); });
    }
    return context_.zip_leaves(
        a, b, [&](const Object& x, const Object& y) { return merge_leaves(x, y); });
  }

  Object resolve(const Object& merged, const Values& results) {
    return context_.map_leaves(merged, [&](const Object& leaf) {
      return leaf.kind == Object::kTensor && leaf.symbolic
                 ? context_.computed(results[leaf.node], leaf.adapts)
                 : leaf;
    });
  }

  void assert_checks(const Values& results) const {
    for (const auto& [position, why] : checks_) prim::assert_that(results[position], why);
  }

  Values taken;
  Values otherwise;

 private:
  // Both sides have been staged, so it is too late to add an assertion to one of them. What that
  // would check becomes a result of the branch.
  Value held(const Object& leaf, Typing typing, bool from_taken) {
    std::vector<Check> checks;
    const Scoped postponed(context_.postponed_checks, &checks);
    const Value value = context_.held(leaf, typing);
    for (Check& check : checks) {
      const Value holds = context_.settled(Object::boolean(true));
      checks_.emplace_back(taken.size(), std::move(check.why));
      add(from_taken ? check.holds : holds, from_taken ? holds : check.holds, Adapts::kFixed);
    }
    return value;
  }

  Object add(Value a, Value b, Adapts adapts) {
    taken.push_back(a);
    otherwise.push_back(b);
    return {Object::kTensor, a.dtype(), adapts, true, false, false, {taken.size() - 1}};
  }

  Object one_sided(const Object& leaf, bool from_taken) {
    if (leaf.kind != Object::kTensor || leaf.node < first_) return leaf;
    const Value value = context_.node(leaf);
    const Value unused = ops::zeros_like(value);
    return from_taken ? add(value, unused, leaf.adapts) : add(unused, value, leaf.adapts);
  }

  static bool are_equal(const Object& a, const Object& b) {
    if (a.kind != b.kind) return false;
    if (a.kind == Object::kBuiltin && a.compound->builtin != b.compound->builtin) return false;
    if (a.kind == Object::kBuiltin || a.is_number_list())
      return std::ranges::equal(a.items(), b.items(), are_equal);
    return a.same_as(b);
  }

  Object merge_leaves(const Object& a, const Object& b) {
    if (a.kind == Object::kNever || b.kind == Object::kNever) return merge(a, b);
    if (a.holds_unknown() || b.holds_unknown()) return kPoison;
    if (a.kind == Object::kUnset || b.kind == Object::kUnset) return {};
    if (are_equal(a, b)) return a;
    if (!a.is_numeric() || !b.is_numeric()) fail_to_merge(Code::kTypeMismatch, a, b);
    const Typing typing = combine(a.typing(), b.typing());
    Value x = held(a, typing, true);
    Value y = held(b, typing, false);
    if (a.typing().adapts == Adapts::kUntyped) x = prim::broadcast(x, y.shape());
    if (b.typing().adapts == Adapts::kUntyped) y = prim::broadcast(y, x.shape());
    if (!must_equal(x.type(), y.type()))
      fail_to_merge(x.dtype() != y.dtype() ? Code::kDTypeMismatch : Code::kTypeMismatch, a, b);
    return add(x, y, typing.adapts);
  }

  [[noreturn]] void fail_to_merge(Code code, const Object& a, const Object& b) {
    throw_error(code,
                cat("one branch gives ", context_.describe(a), " and the other ",
                    a.is_callable() && b.is_callable() ? "another" : context_.describe(b)),
                "the condition is known only at run time, so both must give numbers or tensors of "
                "one type");
  }

  Context& context_;
  NodeId first_;
  std::vector<std::pair<size_t, std::string>> checks_;
};

}  // namespace

Interpreter::RegionScope::RegionScope(Interpreter& interpreter, const Syntax& node)
    : first(interpreter.context.builder.mark()),
      interpreter_(interpreter),
      first_change_(interpreter.changes_.size()),
      condition_count_(interpreter.open_conditions_.size()),
      index_count_(interpreter.loop_indices_.size()) {
  if (interpreter.region_ == kMaxRegionNesting) {
    // Recursion on an integer input ends once that is a constant.
    for (const Value condition : interpreter.open_conditions_)
      interpreter.context.ask_for_constant(condition);
    interpreter.give_up(
        node, cat("run-time branches and loops nest over ", kMaxRegionNesting, " deep"),
        "recursion must end at compile time; use a loop where it depends on an input");
  }
  ++interpreter.region_;
}

Interpreter::RegionScope::~RegionScope() {
  undo();
  interpreter_.context.builder.retire(first);
  interpreter_.open_conditions_.resize(condition_count_);
  interpreter_.loop_indices_.resize(index_count_);
  --interpreter_.region_;
}

void Interpreter::RegionScope::undo() {
  std::vector<Change>& changes = interpreter_.changes_;
  for (; changes.size() > first_change_; changes.pop_back())
    *changes.back().slot = changes.back().before;
}

std::vector<std::pair<Slot*, Object>> Interpreter::RegionScope::take_changes() {
  std::vector<std::pair<Slot*, Object>> reached;
  for (const Change& change : std::span(interpreter_.changes_).subspan(first_change_)) {
    reached.emplace_back(change.slot, change.slot->value);
  }
  undo();
  std::ranges::sort(reached, {}, order_of);
  return reached;
}

Object Interpreter::branch(const Syntax& node, Value condition, FunctionRef<Object()> taken,
                           FunctionRef<Object()> otherwise) {
  struct Side {
    Object value;
    bool returned;
    std::vector<std::pair<Slot*, Object>> changes;
  };
  Builder& builder = context.builder;
  Merger merger(context, builder.mark());
  std::vector<std::pair<Slot*, Object>> merged;
  Object value;
  Region regions[2];
  {
    RegionScope scope(*this, node);
    open_conditions_.push_back(condition);
    const auto run_side = [&](FunctionRef<Object()> work) {
      const Object given = work();
      return Side{given, exit_is(kReturned), scope.take_changes()};
    };
    const Side a = run_side(taken);
    const NodeId middle = builder.mark();
    const Side b = run_side(otherwise);
    at(node);

    // After a `return`, a side's variables no longer matter.
    const auto value_in = [&](const Side& side, Slot* slot) {
      if (side.returned && slot->state == 0 && slot >= &frame_->slots[kResultSlot] + 1)
        return kNever;
      const auto found = std::ranges::lower_bound(side.changes, order_of({slot, {}}), {}, order_of);
      return found != side.changes.end() && found->first == slot ? found->second : slot->value;
    };
    std::ranges::set_union(a.changes, b.changes, std::back_inserter(merged), {}, order_of,
                           order_of);
    for (auto& change : merged) {
      change.second = recovering(
          node, [&] { return merger.merge(value_in(a, change.first), value_in(b, change.first)); });
    }
    value = recovering(node, [&] { return merger.merge(a.value, b.value); });
    regions[0] = builder.cut(scope.first, {}, merger.taken, scope.first, middle);
    regions[1] = builder.cut(scope.first, {}, merger.otherwise, middle, builder.mark());
  }
  const bool is_needed =
      !merger.taken.empty() || regions[0].graph->has_effects() || regions[1].graph->has_effects();
  const Values results = is_needed ? prim::branch(condition, regions[0], regions[1]) : Values{};
  merger.assert_checks(results);
  for (const auto& [slot, pending] : merged) set(*slot, merger.resolve(pending, results));
  return merger.resolve(value, results);
}

Object Interpreter::unless_left(const Syntax& node, FunctionRef<Object()> work) {
  if (exit().kind != Object::kTensor) return exit_is(kRunning) ? work() : kNever;
  at(node);
  const Value running =
      context.node(binary(context, Operator::kEqual, exit(), exit_code(kRunning)));
  const auto go_on = [&] {
    set_exit(exit_code(kRunning));
    return work();
  };
  const auto stay_out = [&] {
    if (frame_->open_loops == 0) set_exit(exit_code(kReturned));
    return kNever;
  };
  return branch(node, running, go_on, stay_out);
}

// A bool that is a number if it is known now, or else a scalar tensor; or poison.
Object Interpreter::condition(const Syntax& node) {
  const Object value = evaluate(node);
  return recovering(node, [&] {
    if (value.holds_unknown()) return kPoison;
    if (!value.is_numeric() || value.typing().dtype != DType::kBool) {
      throw_error(Code::kTypeMismatch,
                  cat("a condition must be a bool, not ", context.describe(value)),
                  value.is_numeric() ? "compare it, as in `x != 0`" : "");
    }
    if (context.shape_of(value).product() != 1) {
      throw_error(Code::kTypeMismatch,
                  cat("a condition must be one bool, not ", context.describe(value)),
                  "reduce it with `all` or `any`, or choose element by element with `where`");
    }
    if (const std::optional<Object> known = context.known(value)) return *known;
    return Context::tensor(prim::reshape(context.settled(value), {}));
  });
}

Object Interpreter::choose(const Syntax& node, const Object& condition, FunctionRef<Object()> taken,
                           FunctionRef<Object()> otherwise) {
  return unless_left(node, [&] {
    if (condition.kind == Object::kTensor)
      return branch(node, context.node(condition), taken, otherwise);
    if (condition.kind == Object::kNumber && !condition.symbolic)
      return condition.bits != 0 ? taken() : otherwise();

    // Only a specialisation can tell, so both sides are checked, with less confidence. If either
    // may leave or fail, that goes for the rest of the function too.
    saw_undecided_ = true;
    ++tentative_;
    const int dead_ends = dead_ends_;
    const Object value = branch(node, context.settled(Object::boolean(true)), taken, otherwise);
    if (exit_is(kRunning) && dead_ends_ == dead_ends) --tentative_;
    return value;
  });
}

Object Interpreter::if_expression(const Syntax& node) {
  const auto side = [&](const Syntax* body) {
    const Object value = body != nullptr ? evaluate(*body) : Object::unit();
    return node.has(Syntax::kDiscarded) && value.kind != Object::kNever ? Object::unit() : value;
  };
  return choose(
      node, condition(*node.child(0)), [&] { return side(node.child(1)); },
      [&] { return side(node.child(2)); });
}

Object Interpreter::short_circuit(const Syntax& node) {
  const auto operand = [&](const Syntax& written) {
    const Object value = evaluate(written);
    if (value.holds_unknown() || (value.is_numeric() && value.typing().dtype == DType::kBool))
      return value;
    fail(Code::kTypeMismatch, '`', spelling_of(node.op), "` takes bools, not ",
         context.describe(value));
  };
  const Object left = operand(*node.child(0));
  const bool is_and = node.op == Operator::kAnd;
  if (left.is_numeric() && !context.shape_of(left).empty()) {
    const Object right = operand(*node.child(1));
    at(node);
    return binary(context, node.op, left, right);
  }
  Object right = Object::boolean(false);
  const auto needed = [&] { return right = operand(*node.child(1)); };
  // If the right side is a tensor, the answer is filled to its shape.
  const auto skipped = [&] {
    const Object answer = Object::boolean(!is_and);
    if (!right.is_numeric() || context.shape_of(right).empty()) return answer;
    return Context::tensor(prim::broadcast(context.settled(answer), context.shape_of(right)));
  };
  at(node);
  const Object test = context.known(left).value_or(left);
  const Object result =
      choose(node, is_and || test.holds_unknown() ? test : invert(context, test), needed, skipped);
  if (test.kind == Object::kTensor || (test.kind == Object::kNumber && !test.symbolic))
    return result;
  return right.kind == Object::kNumber ? Object::boolean(is_and, true) : kPoison;
}

}  // namespace mind::lang

#include "lang/stage/interpreter.h"

#include "lang/limits.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/overflow.h"

namespace mind::lang {
namespace {

constexpr size_t kMostCallersShown = 4;
constexpr Scalar kLeastI64Negated{DType::kU64, uint64_t{1} << 63};

// Whether another choice of branch could make the mistake go away.
bool depends_on_the_branch(Code code) {
  return code != Code::kUndefinedName && code != Code::kDTypeMismatch &&
         code != Code::kDTypeNotAllowed && code != Code::kArity && code != Code::kFileAccess &&
         code != Code::kFileFormat;
}

}  // namespace

Interpreter::Interpreter(const Job& job, Report& report, const StackGuard& stack)
    : context(job.request),
      job_(job),
      tree_(job.tree),
      report_(report),
      stack_(stack),
      file_frames_(tree_.files.size()),
      definitions_(tree_.definitions.size()),
      caller_(&outermost_) {
  if (job.arguments) {
    context.builder.evaluator = context.evaluator;
  } else {
    context.builder.symbols = std::make_shared<Symbols>(true);
  }
  // The names of the files, and then of the functions, in the order that `at` counts on.
  SiteTable& sites = context.builder.sites();
  sites.names.reserve(1 + tree_.files.size() + tree_.definitions.size());
  const size_t expected_nodes = std::clamp<size_t>(tree_.files[0]->text.size() / 6, 64, 1 << 17);
  sites.sites.reserve(expected_nodes);
  context.builder.reserve(expected_nodes);
  for (const auto& file : tree_.files) sites.add_name(file->path);
  for (const Syntax* definition : tree_.definitions)
    sites.add_name(definition->name ? definition->text() : "closure");
}

void Interpreter::at(const Syntax& node) {
  current_ = &node;
  const Span& span = node.span;
  context.builder.site = context.builder.sites().add(
      {1 + span.file, caller_->function, span.line, span.column, caller_->site});
}

void Interpreter::report(const Syntax& node, const Error& error) {
  if (error.code == Code::kLimit && context.builder.mark() >= kMaxNodes)
    give_up(node, error.what());
  if (tentative_ > 0 && depends_on_the_branch(error.code)) return;
  if (error.code == Code::kNotConstant && (checking_uncalled_ || saw_undecided_)) return;
  if (error.code == Code::kInvalidGraph && checking_uncalled_) return;
  Problem problem{node.span, error};
  for (const Caller* caller = caller_; caller->outer && problem.callers.size() < kMostCallersShown;
       caller = caller->outer) {
    const bool is_own = caller->call == nullptr || caller->call->kind == Syntax::kFunction ||
                        caller->call->span == node.span;
    if (!is_own && (problem.callers.empty() || problem.callers.back() != caller->call->span))
      problem.callers.push_back(caller->call->span);
  }
  report_.add(std::move(problem));
  if (report_.is_full()) throw GiveUp{};
}

void Interpreter::give_up(const Syntax& node, const std::string& message, std::string hint) {
  report_.add(node.span, Code::kLimit, message, std::move(hint));
  throw GiveUp{};
}

void Interpreter::spend(const Syntax& node, int64_t steps) {
  if (context.value_bytes > kMaxValueBytes) {
    give_up(node,
            cat("compiling the program goes through over ", kMaxValueBytes >> 30,
                " GiB of strings, tuples, lists and structs"),
            "keep large data in tensors");
  }
  steps_ += steps;
  if (steps_ <= kMaxSteps) return;
  give_up(node, cat("compiling the program takes over ", kMaxSteps, " steps"),
          "every call is inlined, so use a loop in place of heavy recursion");
}

Symbols::Counts Interpreter::question_counts() const {
  return context.builder.symbols != nullptr ? context.builder.symbols->counts : Symbols::Counts{};
}

// Whether a check has made this mistake for extents that the program need not accept. A number that
// was pinned may have gone anywhere since.
bool Interpreter::may_be_wrong_guess(Code code, const Symbols::Counts& before) const {
  const Symbols::Counts now = question_counts();
  const bool is_about_size = code == Code::kLimit || code == Code::kElementCount ||
                             code == Code::kIndexOutOfBounds || code == Code::kInvalidArgument;
  if (now.pinned_guesses > before.pinned_guesses) return true;
  if (is_about_size && now.questions > before.questions) return true;
  return depends_on_the_branch(code) && (now.pinned_guesses > 0 || now.guesses > before.guesses);
}

Object Interpreter::recovering(const Syntax& node, FunctionRef<Object()> work) {
  const Symbols::Counts before = question_counts();
  try {
    return work();
  } catch (const Error& error) {
    // It is no mistake of the program's, so it must not be weighed, and perhaps dropped, as one.
    if (error.code == Code::kAllocationFailed) throw;
    if (!may_be_wrong_guess(error.code, before)) report(node, error);
  } catch (const Undecided&) {
    saw_undecided_ = true;
  }
  return kPoison;
}

Frame* Interpreter::new_frame(const Syntax& definition, Frame* parent) {
  const uint32_t count = definition.frame.slot_count;
  spend(definition, count);
  const auto slots = context.new_items<Slot>(count);
  std::uninitialized_fill(slots.begin(), slots.end(), Slot{{}, region_});
  slots[kExitSlot].value = exit_code(kRunning);
  slots[kResultSlot].value = kNever;
  return new (context.arena.allocate<Frame>(1)) Frame{slots, parent, &definition};
}

Slot& Interpreter::slot_of(const Syntax& variable) {
  Slot& own = own_slot(variable);
  return own.value.kind == Object::kState ? *own.value.slot : own;
}

Slot& Interpreter::own_slot(const Syntax& variable) {
  const Address& address = variable.address;
  if (address.in_file) return file_frames_[address.steps]->slots[address.slot];
  Frame* frame = frame_;
  for (int step = 0; step < address.steps; ++step) frame = frame->parent;
  return frame->slots[address.slot];
}

Object Interpreter::variable(const Syntax& node) {
  Slot& slot = slot_of(node);
  if (slot.value.kind == Object::kUnset) {
    fail(Code::kCannotInfer, '`', node.text(), "` is used before it has a value");
  }
  if (slot.value.kind != Object::kDeferred) return slot.value;
  const Object deferred = std::exchange(slot.value, {});
  const Scoped scope(frame_, deferred.compound->frame);
  evaluate(*deferred.compound->syntax);
  return slot.value;
}

Object Interpreter::sequence(const Syntax& node, Object::Kind kind) {
  if (kind == Object::kTuple && node.children.empty()) return Object::unit();
  const std::span<Object> items = context.new_items(node.children.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = evaluate(*node.child(i));
  const Object result = context.compound(kind, {items});
  if (result.is_number_list()) context.shape_of(result);  // It must not be ragged.
  return result;
}

// `[item; count]`
Object Interpreter::repeated(const Syntax& node) {
  const Object item = evaluate(*node.child(0));
  const Object written_count = evaluate(*node.child(1));
  const Dim count = element_count({context.integer(written_count, "a list's length")});
  at(node);
  if (item.is_numeric() && (!stays_within(count, 1, kMaxRank))) {
    const auto make = [this, item, count](DType dtype) {
      const Value row = context.adapted(item, dtype);
      return prim::broadcast(row, row.shape().inserted(0, count));
    };
    const Typing typing = item.typing();
    return typing.adapts < Adapts::kIndex ? context.of_literals(typing.dtype, make)
                                          : Context::tensor(make(typing.dtype), typing.adapts);
  }
  if (written_count.symbolic || item.holds_unknown()) return kPoison;
  spend(node, count);
  const std::span<Object> items = context.new_items(count);
  std::ranges::fill(items, item);
  return context.compound(Object::kList, {items});
}

Object Interpreter::range(const Syntax& node) {
  const std::span<Object> parts = context.new_items(3);
  for (size_t i = 0; i < 3; ++i)
    parts[i] = node.child(i) ? evaluate(*node.child(i)) : Object::unit();
  if (node.has(Syntax::kInclusive)) {
    at(node);
    // The counter keeps its dtype through the start, so that `0..=255u8` does not wrap.
    if (parts[1].is_numeric() && parts[1].typing().adapts == Adapts::kFixed &&
        is_integer(parts[1].dtype) && size_of(parts[1].dtype) < 4) {
      parts[0] = cast(context, parts[0], parts[1].dtype);
      parts[1] = cast(context, parts[1], DType::kI64);
    }
    parts[1] = binary(context, Operator::kAdd, parts[1], Object::integer(1));
  }
  return context.compound(Object::kRange, {parts, &node});
}

Object Interpreter::operation(const Syntax& node) {
  const Syntax& first = *node.child(0);
  if (node.kind == Syntax::kNegate && first.kind == Syntax::kNumber && first.has(Syntax::kTyped) &&
      is_integer(first.value.dtype) && first.name == nullptr && first.value != kLeastI64Negated) {
    check_typed_literal(context, first, true);
    return Object::number(Scalar::of(first.value.dtype, -first.value.bits));
  }
  const Object left = evaluate(first);
  if (node.kind != Syntax::kBinary) {
    at(node);
    return node.kind == Syntax::kNegate ? negate(context, left) : invert(context, left);
  }
  const Object right = evaluate(*node.child(1));
  at(node);
  if (first.kind == Syntax::kNumber && node.child(1)->kind == Syntax::kNumber)
    check_result(context, node.op, left, right, true);
  return binary(context, node.op, left, right);
}

// Works out the subscripts of `root.a[i].b`, and gives the root.
const Syntax& Interpreter::evaluate_path(const Syntax& node, std::span<const Selector>& path) {
  size_t length = 0;
  const Syntax* root = &node;
  for (; root->kind == Syntax::kField || root->kind == Syntax::kIndex; root = root->child(0))
    ++length;
  const auto steps = context.new_items<const Syntax*>(length);
  const Syntax* step = &node;
  for (size_t i = length; i-- > 0; step = step->child(0)) steps[i] = step;
  Selector* selectors = context.arena.allocate<Selector>(length);
  for (size_t i = 0; i < length; ++i) {
    const std::span<Object> subscripts = context.new_items(steps[i]->children.size() - 1);
    for (size_t k = 0; k < subscripts.size(); ++k)
      subscripts[k] = evaluate(*steps[i]->child(k + 1));
    selectors[i] = {steps[i]->name, subscripts};
  }
  path = {selectors, length};
  return *root;
}

Object Interpreter::selection(const Syntax& node) {
  const Syntax* root = &node;
  while (root->kind == Syntax::kField || root->kind == Syntax::kIndex) root = root->child(0);
  Object object = evaluate(*root);
  std::span<const Selector> path;
  evaluate_path(node, path);
  return unless_left(node, [&] {
    at(node);
    if (object.kind == Object::kBuiltin && path[0].field == nullptr) {
      // tensor.zeros[f32, (2, 3)]
      std::vector<Argument> arguments;
      for (const Object& subscript : path[0].subscripts) arguments.push_back({subscript});
      object = call(object, arguments);
      path = path.subspan(1);
    }
    return select(context, object, path);
  });
}

Object Interpreter::dispatch(const Syntax& node, const Expectation* expectation) {
  switch (node.kind) {
    case Syntax::kNumber:
      if (!node.has(Syntax::kTyped)) return Object::number(node.value, Adapts::kUntyped);
      check_typed_literal(context, node, false);
      return context.typed(node.value);
    case Syntax::kString: {
      Object text{Object::kString};
      text.text = &node.name->text;
      return text;
    }
    case Syntax::kVariable: return variable(node);
    case Syntax::kBuiltin: return context.compound(Object::kBuiltin, {.builtin = node.builtin});
    case Syntax::kDType: return {Object::kDType, node.value.dtype};
    case Syntax::kTuple: return sequence(node, Object::kTuple);
    case Syntax::kList: return sequence(node, Object::kList);
    case Syntax::kRepeat: return repeated(node);
    case Syntax::kRange: return range(node);
    case Syntax::kRecord: return record_expression(node);
    case Syntax::kField:
    case Syntax::kIndex: return selection(node);
    case Syntax::kCall:
    case Syntax::kMethodCall: return call_expression(node, expectation);
    case Syntax::kBinary:
      if (node.op == Operator::kAnd || node.op == Operator::kOr) return short_circuit(node);
      return operation(node);
    case Syntax::kNegate:
    case Syntax::kNot: return operation(node);
    case Syntax::kCast: return cast_expression(node);
    case Syntax::kShaped: {
      const Object value = evaluate(*node.child(0));
      at(node);
      return conform(value, *node.type(), {Subject::kValue, node.child(0)});
    }
    case Syntax::kBlock: return block(node, false);
    case Syntax::kIf: return if_expression(node);
    case Syntax::kBreak:
    case Syntax::kContinue:
      set_exit(exit_code(node.kind == Syntax::kBreak ? kBroke : kContinued));
      return kNever;
    case Syntax::kReturn:
      finish(node, node.child(0) ? evaluate_as(*node.child(0), result_type()) : Object::unit());
      return kNever;
    case Syntax::kFunction: return function_object(node);
    case Syntax::kFor: for_loop(node); return Object::unit();
    case Syntax::kWhile: while_loop(node); return Object::unit();
    case Syntax::kLet: return let(node);
    case Syntax::kAssign: return assign(node);
    default: return kPoison;
  }
}

Object Interpreter::evaluate(const Syntax& node, const Expectation* expectation) {
  stack_.check();
  spend(node, 1);
  if (!exit_is(kRunning)) return unless_left(node, [&] { return evaluate(node, expectation); });
  return recovering(node, [&] { return dispatch(node, expectation); });
}

Object Interpreter::evaluate_as(const Syntax& node, const Syntax* type) {
  const bool is_builtin_call =
      node.kind == Syntax::kCall && node.child(0)->kind == Syntax::kBuiltin;
  if (!is_builtin_call || type == nullptr || type->kind != Syntax::kTensorType)
    return evaluate(node);
  Expectation expectation;
  recovering(*type, [&] {
    expectation = {dtype_of(*type->child(0)), shape_of(*type)};
    return kNever;
  });
  return evaluate(node, &expectation);
}

}  // namespace mind::lang

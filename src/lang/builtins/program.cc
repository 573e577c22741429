// Effects, compile-time errors, and what loops go over.
#include "lang/builtins/call.h"
#include "lang/builtins/printed_line.h"
#include "lang/stage/arithmetic.h"
#include "ops/reduce.h"

namespace mind::lang {
namespace {

std::string message_of(const BuiltinCall& call) {
  return PrintedLine(call.context, call.rest(), false).fixed_text();
}

Object print(BuiltinCall& call) {
  PrintedLine(call.context, call.rest(), true).print();
  return Object::unit();
}

Object assert_that(BuiltinCall& call, const Object& condition) {
  if (!condition.is_numeric() || condition.typing().dtype != DType::kBool) {
    fail(Code::kTypeMismatch, "an assertion must be a bool, not ",
         call.context.describe(condition));
  }
  if (condition.symbolic) call.interpreter.doubt_the_rest();
  if (condition.kind == Object::kNumber && condition.bits != 0) return Object::unit();
  const Value holds = call.context.settled(condition);
  prim::assert_that(holds.rank() == 0 ? holds : ops::all(holds), message_of(call));
  return Object::unit();
}

Object compile_error(BuiltinCall& call) {
  call.interpreter.note_dead_end();
  if (call.interpreter.might_not_be_reached()) throw Undecided{};
  fail(Code::kCompileError, message_of(call));
}

Object load(BuiltinCall& call) {
  LoadOptions options;
  if (call.has("dtype")) options.emplace_back("dtype", cat(call.dtype()));
  for (const char* flag : {"header", "row_labels", "skip_empty", "allow_missing"}) {
    if (call.has(flag)) options.emplace_back(flag, call.flag(flag) ? "true" : "false");
  }
  if (call.has("decimal")) options.emplace_back("decimal", call.text("decimal"));
  if (call.has("skip_rows")) options.emplace_back("skip_rows", cat(call.axis("skip_rows", 0)));
  const Constant stored = call.interpreter.load(call.text("path"), call.text("name"), options);
  const bool converts = call.has("dtype") && call.dtype() != stored.type().dtype;
  return result(prim::constant(call.builder,
                               converts ? Constant(stored.tensor().cast(call.dtype())) : stored));
}

Object range(BuiltinCall& call) {
  const bool from_zero = !call.has("end");
  return call.context.compound_of(
      Object::kRange,
      {from_zero ? Object::integer(0) : call["start"], call[from_zero ? "start" : "end"],
       call.has("step") ? call["step"] : Object::unit()});
}

Object step_of(const Object& range) {
  return range.items()[2].is_unit() ? Object::integer(1) : range.items()[2];
}

Object step_by(BuiltinCall& call) {
  const Object& range = call.first();
  if (range.kind != Object::kRange) call.fail_argument("range", "a range");
  std::vector<Object> parts(range.items().begin(), range.items().end());
  parts[2] =
      binary(call.context, Operator::kMul, step_of(range), Object::integer(call.axis("step", 1)));
  return call.context.compound_of(Object::kRange, parts);
}

Object reversed(BuiltinCall& call) {
  Context& context = call.context;
  const Object& items = call.first();
  if (items.kind != Object::kRange) {
    return item_at(
        context, items,
        context.compound_of(Object::kRange, {Object::unit(), Object::unit(), Object::integer(-1)}));
  }
  const auto apply = [&](Operator op, const Object& a, const Object& b) {
    return binary(context, op, a, b);
  };
  Object start = items.items()[0];
  Object stop = items.items()[1];
  // The new end lies before the start, where an unsigned dtype has no value.
  const Typing typing = start.is_numeric() && stop.is_numeric() ? counter_typing(items) : Typing{};
  const bool widens = context.language_version >= 2 && typing.adapts == Adapts::kFixed &&
                      is_integer(start.typing().dtype) && is_integer(stop.typing().dtype);
  if (widens) {
    start = cast(context, start, DType::kI64);
    stop = cast(context, stop, DType::kI64);
  }
  const int64_t step = context.integer(step_of(items), "a range's step");
  if (step == 0 || step == INT64_MIN)
    fail(Code::kInvalidArgument, "a range's step cannot be ", step);
  const Object stride = Object::integer(step);
  const Object span = apply(Operator::kAdd, apply(Operator::kSub, stop, start),
                            Object::integer(step > 0 ? step - 1 : step + 1));
  const Object end = apply(Operator::kSub, start, stride);
  const Object last = apply(Operator::kAdd, end,
                            apply(Operator::kMul, apply(Operator::kDiv, span, stride), stride));
  const Object parts[] = {last, end, Object::integer(-step), Object::number({typing.dtype})};
  return context.compound_of(Object::kRange, {parts, widens ? 4U : 3U});
}

// A list of tuples, each with the position if `kCounts`, and then one item of every argument.
template <bool kCounts>
Object zip(BuiltinCall& call) {
  std::vector<Object> rows;
  size_t count = call.rest().empty() ? 0 : SIZE_MAX;
  for (const Argument& argument : call.rest()) {
    if (!argument.value.is_sequence()) {
      throw_error(Code::kTypeMismatch,
                  cat('`', call.name(), "` takes lists and tuples, not ",
                      call.context.describe(argument.value)),
                  "go over the rows of a tensor with `for i in 0..len(x)`");
    }
    count = std::min(count, argument.value.items().size());
  }
  for (size_t i = 0; i < count; ++i) {
    std::vector<Object> row(kCounts ? 1 : 0, Object::integer(static_cast<int64_t>(i)));
    for (const Argument& argument : call.rest()) row.push_back(argument.value.items()[i]);
    rows.push_back(call.context.compound_of(Object::kTuple, row));
  }
  return call.context.compound_of(Object::kList, rows);
}

Object length(BuiltinCall& call) {
  return Object::of_extent(length_of(call.context, call.first()));
}

Object unchanged(BuiltinCall& call) { return call.first(); }

constexpr Builtin kBuiltins[] = {
    {"print", "values...", print},
    {"println", "values...", print},
    {"assert", "condition message...",
     [](BuiltinCall& call) { return assert_that(call, call.first()); }},
    {"assert_eq", "a b message...",
     [](BuiltinCall& call) {
       return assert_that(call, binary(call.context, Operator::kEqual, call["a"], call["b"]));
     }},
    {"compile_error", "message...", compile_error},
    {"load", "path name? dtype? header? row_labels? decimal? skip_rows? skip_empty? allow_missing?",
     load},
    {"len", "x", length},
    {"range", "start end|stop? step?", range},
    {"step_by", "range step", step_by},
    {"rev", "items", reversed},
    {"zip", "items...", zip<false>},
    {"enumerate", "items...", zip<true>},
    {"iter", "items", unchanged},
    {"clone", "x", unchanged},
};

}  // namespace

std::span<const Builtin> program_builtins() { return kBuiltins; }

}  // namespace mind::lang

#include "lang/builtins/op_call.h"

#include "lang/builtins/trees.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/overflow.h"

namespace mind::lang {
namespace {

using ops::Parameter;
using ops::Type;
using ops::Yields;

bool is_operand(const Parameter& parameter) {
  return parameter.type == Type::kOperand || parameter.type == Type::kFloat;
}

std::string_view wanted_for(const Parameter& parameter) {
  const bool is_tensor = parameter.type == Type::kData || parameter.type == Type::kIndices;
  return is_tensor ? "a tensor" : "given";
}

class OpCall {
 public:
  OpCall(BuiltinCall& call, List<ReadyArgument> ready)
      : call_(call), context_(call.context), signature_(call.signature()), ready_(ready) {}

  Object stage() {
    if (std::ranges::any_of(signature_.all(), is_operand)) return on_operands();
    const auto list = std::ranges::find(signature_.all(), Type::kTensors, &Parameter::type);
    if (list != signature_.all().end()) return on_list(*list);
    const Parameter& first = signature_.parameters[0];
    if (first.type == Type::kTensor) {
      const Value x = call_.tensor(first.name());
      return staged(call_.first().typing(), {x},
                    [&](List<Value> given) { arguments_[0] = given[0]; });
    }
    dtype_ = first.type == Type::kData ? dtype_of_data() : dtype_of_result();
    return results(build(), {dtype_, Adapts::kFixed});
  }

 private:
  Object on_operands() {
    Object operands[ops::Signature::kMaxParameters];
    size_t positions[ops::Signature::kMaxParameters];
    size_t count = 0;
    bool needs_floats = false;
    for (size_t i = 0; i < signature_.count; ++i) {
      const Parameter& parameter = signature_.parameters[i];
      const bool is_given = call_.has(parameter.name()) || parameter.fallback.empty();
      if (!is_operand(parameter) || (!is_given && parameter.fallback == "none")) continue;
      needs_floats |= parameter.type == Type::kFloat;
      operands[count] =
          is_given ? call_[parameter.name()]
                   : Object::number(std::get<Scalar>(ops::default_of(parameter)), Adapts::kUntyped);
      positions[count++] = i;
    }
    MIND_CHECK(!signature_.gives_several());
    const auto on_leaves = [&](List<Object> leaves) {
      return in_common_dtype(context_, leaves, needs_floats, [&](List<Value> values) {
        for (size_t i = 0; i < values.size(); ++i) arguments_[positions[i]] = values[i];
        dtype_ = values[0].dtype();
        return build()[0];
      });
    };
    const std::span<const Object> all(operands, count);
    if (std::ranges::find(all, Object::kRecord, &Object::kind) == all.end()) return on_leaves(all);
    return map_trees(call_, all, [&](List<Object> leaves) {
      // The other arguments adapt to each field's dtype anew.
      std::ranges::fill(arguments_, ops::Argument());
      return on_leaves(leaves);
    });
  }

  Object on_list(const Parameter& list) {
    std::vector<Object> parts;
    if (list.takes_rest) {
      for (const Argument& argument : call_.rest()) parts.push_back(argument.value);
    } else if (const Object& given = call_[list.name()]; given.is_sequence()) {
      parts.assign(given.items().begin(), given.items().end());
    }
    const auto [values, typing] = in_one_dtype(call_, parts);
    return staged(typing, values, [&](List<Value> given) {
      arguments_[&list - signature_.parameters] = Values(given.begin(), given.end());
    });
  }

  // A total may be staged again on wider operands, which `place` puts among the arguments.
  Object staged(Typing typing, List<Value> operands, FunctionRef<void(List<Value>)> place) {
    dtype_ = operands[0].dtype();
    const auto on = [&](List<Value> given) {
      place(given);
      return build();
    };
    if (signature_.result(0) != Yields::kTotal) return results(on(operands), typing);
    const Value total = without_overflow(context_, typing, operands,
                                         [&](List<Value> given) { return on(given)[0]; });
    // A count of bools is an i64, though no dtype was asked for.
    const bool is_count =
        total.dtype() == DType::kI64 && (dtype_ == DType::kBool || typing.adapts == Adapts::kIndex);
    return is_count ? index_result(total) : context_.derived(total, typing);
  }

  DType dtype_of_data() const {
    Typing typing{DType::kF32};
    for (const Parameter& parameter : signature_.all()) {
      if (parameter.type != Type::kData || !call_.has(parameter.name())) continue;
      const Typing own = context_.typing_of(call_[parameter.name()]);
      if (is_float(own.dtype)) typing = combine(typing, own);
    }
    return typing.dtype;
  }

  DType dtype_of_result() const {
    const auto dtype = std::ranges::find(signature_.all(), Type::kDType, &Parameter::type);
    return dtype == signature_.all().end() ? DType::kF32 : call_.dtype();
  }

  Values build() {
    for (size_t i = 0; i < signature_.count; ++i) {
      if (arguments_[i].index() != 0) continue;
      const Parameter& parameter = signature_.parameters[i];
      const auto ready = std::ranges::find(ready_, parameter.name(), &ReadyArgument::parameter);
      arguments_[i] = ready != ready_.end() ? ready->value : converted(parameter);
    }
    return call_.op().build(call_.builder, arguments_);
  }

  ops::Argument converted(const Parameter& parameter) const {
    const std::string_view name = parameter.name();
    if (parameter.type == Type::kSeed) return call_.random_key();
    if (parameter.type == Type::kShape) return call_.shape(name);
    if (!call_.has(name)) {
      if (parameter.fallback.empty()) call_.fail_argument(name, wanted_for(parameter));
      const ops::Argument fallback = ops::default_of(parameter);
      const DType* dtype = std::get_if<DType>(&fallback);
      return dtype != nullptr ? call_.dtype(*dtype) : fallback;
    }
    const Object& given = call_[name];
    switch (parameter.type) {
      case Type::kTensor: return context_.settled(given);
      case Type::kData: return context_.adapted(given, dtype_);
      case Type::kIndices: return context_.held(given);
      case Type::kBools: return context_.converted(given, DType::kBool);
      case Type::kScalar: return as_argument(call_.operand(name, dtype_));
      case Type::kNumber: {
        const Object known = context_.constant(given, cat(call_.name(), ": `", name, '`'));
        if (known.is_open && known.dtype == DType::kI64) return known.extent();
        if (known.symbolic) throw Undecided{};
        return known.scalar();
      }
      case Type::kInt: return Scalar::of(DType::kI64, call_.axis(name, 0));
      case Type::kExtent: return call_.integer(name);
      case Type::kInts: {
        const Shape axes = call_.axes(name);
        return axes.empty() && parameter.fallback == "none" ? ops::Argument() : axes;
      }
      case Type::kExtents: return call_.integers(name);
      case Type::kBool: return Scalar::of(DType::kBool, call_.flag(name));
      case Type::kDType: return call_.dtype();
      case Type::kText: return std::string(call_.text(name));
      case Type::kChoice: return ops::choice_of(call_.name(), parameter, call_.text(name));
      case Type::kPadding: return amounts(name);
      case Type::kOperand:
      case Type::kFloat:
      case Type::kTensors:
      case Type::kSeed:
      case Type::kShape: break;
    }
    return {};
  }

  ops::Amounts amounts(std::string_view name) const {
    const Object& given = call_[name];
    if (given.kind == Object::kString) return ops::named_padding(call_.name(), *given.text);
    if (!given.is_sequence() || std::ranges::none_of(given.items(), &Object::is_sequence)) {
      const Shape listed = context_.integers(given, "an amount of padding");
      return {.before = listed, .after = listed};
    }
    ops::Amounts pairs{.before = {}, .after = {}, .is_paired = true};
    for (const Object& item : given.items()) {
      const Shape pair = context_.integers(item, "an amount of padding");
      if (pair.empty() || pair.size() > 2)
        call_.fail_argument(name, "[[before, after], ...]", Code::kInvalidArgument);
      pairs.before.push_back(pair[0]);
      pairs.after.push_back(pair.back());
    }
    return pairs;
  }

  Object results(const Values& values, Typing typing) const {
    const auto one = [&](size_t index) {
      const Yields yields = signature_.result(index);
      if (yields == Yields::kTensor) return result(values[index]);
      return yields == Yields::kIndices ? index_result(values[index])
                                        : moved(context_, values[index], typing);
    };
    if (!signature_.gives_several()) return one(0);
    std::vector<Object> items;
    items.reserve(values.size());
    for (size_t i = 0; i < values.size(); ++i) items.push_back(one(i));
    return context_.compound_of(Object::kTuple, items);
  }

  BuiltinCall& call_;
  Context& context_;
  const ops::Signature& signature_;
  List<ReadyArgument> ready_;
  DType dtype_ = DType::kF32;  // What literals adapt to.
  ops::Argument arguments_[ops::Signature::kMaxParameters];
};

}  // namespace

Object stage_op(BuiltinCall& call, List<ReadyArgument> ready) {
  return OpCall(call, ready).stage();
}

}  // namespace mind::lang

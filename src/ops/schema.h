// The table of ops. An op's row gives `.mind` its builtin, Python its function and stub, and the
// manual its entry. docs/internals/extending.md describes the signatures.
#pragma once

#include <optional>
#include <utility>
#include <variant>

#include "ops/elementwise.h"
#include "ops/signature.h"

namespace mind::ops {

// kSame gives ceil(extent / stride) positions, with any odd padding at the end; kSameLower puts
// it at the start. Both replace any amounts that are given.
enum class Padding : uint8_t { kAsGiven, kSame, kSameLower };

// An argument of the type `padding`: "valid", "same", some integers, or some pairs of them.
struct Amounts {
  Padding rule = Padding::kAsGiven;
  Shape before{0};
  Shape after{0};
  bool is_paired = false;  // Otherwise `before` and `after` both hold the integers.
};

// Numbers, bools and choices are Scalars, unless they are symbolic. An argument that is `none`
// holds nothing.
using Argument =
    std::variant<std::monostate, Value, Scalar, Dim, Shape, DType, std::string, Values, Amounts>;

struct Schema {
  std::string_view signature;
  std::string_view doc;
  // Takes one argument for each parameter.
  Values (*build)(Builder& builder, const Argument* arguments);

  // Separated by bars. The first is the one that messages and the manual use.
  constexpr std::string_view names() const { return signature.substr(0, signature.find('(')); }
};

// The build finds each function under src that gives one of these, so no list of them is kept.
struct Family {
  std::string_view title;
  std::span<const Schema> ops;
};
std::span<Family (*const)()> families();

Argument default_of(const Parameter& parameter);
// These read a word in any case. `op` is for the message.
Scalar choice_of(std::string_view op, const Parameter& parameter, std::string_view word);
Amounts named_padding(std::string_view op, std::string_view word);

namespace detail {

template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

template <class T>
T unpack(const Argument& argument) {
  if constexpr (kIsOptional<T>) {
    return argument.index() == 0 ? T() : T(unpack<typename T::value_type>(argument));
  } else if constexpr (std::is_same_v<T, Value>) {
    return argument.index() == 0 ? Value() : std::get<Value>(argument);
  } else if constexpr (std::is_same_v<T, Operand>) {
    if (const Dim* extent = std::get_if<Dim>(&argument)) return *extent;
    const Value* tensor = std::get_if<Value>(&argument);
    return tensor != nullptr ? Operand(*tensor) : Operand(std::get<Scalar>(argument));
  } else if constexpr (std::is_same_v<T, Dim>) {
    return unpack<Operand>(argument).extent();
  } else if constexpr (std::is_same_v<T, Scalar>) {
    return unpack<Operand>(argument).number();
  } else if constexpr (std::is_same_v<T, Dims>) {
    return std::get<Shape>(argument);
  } else if constexpr (std::is_same_v<T, double>) {
    return unpack<Scalar>(argument).as<double>();
  } else if constexpr (std::is_integral_v<T> || (std::is_enum_v<T> && !std::is_same_v<T, DType>)) {
    return static_cast<T>(unpack<Scalar>(argument).bits);
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    return std::get<std::string>(argument);
  } else if constexpr (std::is_same_v<T, List<Value>>) {
    return std::get<Values>(argument);
  } else {
    return std::get<T>(argument);
  }
}

// Whether a C++ parameter of type T can take what the front ends make of this one.
template <class T>
constexpr bool suits(Parameter parameter) {
  using enum Type;
  if constexpr (kIsOptional<T>) {
    return std::exchange(parameter.fallback, {}) == "none" &&
           suits<typename T::value_type>(parameter);
  }
  const auto is = [&](auto... types) { return ((parameter.type == types) || ...); };
  if (std::is_same_v<T, Value>)
    return is(kTensor, kData, kIndices, kBools, kOperand, kFloat, kSeed);
  if (parameter.fallback == "none" && !is(kChoice)) return false;
  if (std::is_same_v<T, Operand>) return is(kOperand, kFloat, kScalar, kIndices, kBools, kNumber);
  if (std::is_same_v<T, List<Value>>) return is(kTensors);
  if (std::is_same_v<T, Scalar> || std::is_same_v<T, double>) return is(kNumber);
  if (std::is_same_v<T, int64_t>) return is(kInt);
  if (std::is_same_v<T, Dim>) return is(kExtent);
  if (std::is_same_v<T, Dims>) return is(kInts);
  if (std::is_same_v<T, Shape>) return is(kExtents, kShape);
  if (std::is_same_v<T, bool>) return is(kBool);
  if (std::is_same_v<T, DType>) return is(kDType);
  if (std::is_same_v<T, std::string_view>) return is(kText);
  return std::is_same_v<T, Amounts> ? is(kPadding) : std::is_enum_v<T> && is(kChoice);
}

template <class... Ts>
struct Binding {
  static constexpr bool matches(const Signature& signature) {
    size_t next = 0;
    return signature.count == sizeof...(Ts) && (suits<Ts>(signature.parameters[next++]) && ...);
  }

  static Values call(const auto& function, const Argument* arguments) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return Values{function(unpack<Ts>(arguments[kIndex])...)};
    }
    (std::index_sequence_for<Ts...>());
  }
};

template <class Result, class... Ts>
Binding<std::remove_cvref_t<Ts>...> binding_of(Result (*function)(Ts...));
template <class Result, class... Ts>
Binding<std::remove_cvref_t<Ts>...> binding_of(Result (*function)(Builder&, Ts...));

template <class Result, class... Ts>
Values invoke(Result (*function)(Ts...), Builder& /*builder*/, const Argument* arguments) {
  return decltype(binding_of(function))::call(function, arguments);
}

template <class Result, class... Ts>
Values invoke(Result (*function)(Builder&, Ts...), Builder& builder, const Argument* arguments) {
  return decltype(binding_of(function))::call(
      [&](const auto&... given) { return function(builder, given...); }, arguments);
}

template <auto kFunction>
Values build(Builder& builder, const Argument* arguments) {
  return invoke(kFunction, builder, arguments);
}

}  // namespace detail

// A row. The function takes the signature's parameters in order, perhaps after a `Builder&`, and
// gives a `Value` or `Values`. If the two do not agree, the row does not compile.
template <auto kFunction>
consteval Schema define(std::string_view signature, std::string_view doc) {
  if (!decltype(detail::binding_of(kFunction))::matches(Signature(signature))) {
    signature_does_not_match_its_function();
  }
  return {signature, doc, detail::build<kFunction>};
}

}  // namespace mind::ops

// Reads a signature such as "top_k(x: tensor, k: extent, axis|dim: int = -1) -> elements, indices".
// Each is read once as its row compiles, so a mistake in one never reaches a run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace mind::ops {

// What a front end makes of an argument before the op sees it.
enum class Type : uint8_t {
  kTensor,   // In its own dtype.
  kOperand,  // All of an op's operands meet in one dtype, by the front end's own rules.
  kFloat,    // An operand, in a dtype that is a float.
  kData,     // A layer's floats. Literals take the dtype of the first.
  kTensors,  // A list that meets in one dtype. After a `*`, all the remaining arguments.
  kIndices,  // A tensor in which a list of integers stays one.
  kBools,    // A tensor in which anything but zero is true.
  kScalar,   // A number at full precision, or a tensor.
  kSeed,     // An integer tensor. Without one, the front end draws the next of its sequence.
  kNumber,   // This and all that follow are known when compiling.
  kInt,
  kInts,
  kExtent,  // An int that may be computed from open dimensions.
  kExtents,
  kShape,  // Extents, which in `.mind` may be left to an annotation, as a dtype may.
  kBool,
  kDType,
  kText,
  kPadding,
  kChoice,  // Written as its words in braces. The op gets the word's position.
};
inline constexpr std::string_view kTypeNames[] = {
    "tensor", "operand", "float",  "data", "tensors", "indices", "bools",
    "scalar", "seed",    "number", "int",  "ints",    "extent",  "extents",
    "shape",  "bool",    "dtype",  "text", "padding", "choice"};

// What a front end makes of a result.
enum class Yields : uint8_t {
  kTensor,
  kElements,  // Some of the first argument's elements, which adapt to other dtypes as they did.
  kView,      // Elements that in Python share the first argument's memory where strides allow.
  kTotal,     // A combination of them, which in `.mind` must not overflow in silence.
  kIndices,   // Positions, which in `.mind` take any integer dtype.
};
inline constexpr std::string_view kYieldsNames[] = {"tensor", "elements", "view", "total",
                                                    "indices"};

// These are not constexpr, so reaching one while a row compiles makes its name the error.
inline void signature_does_not_match_its_function() {}
inline void signature_has_an_unknown_word() {}

// Removes the text up to the separator from `text`, and the separator too.
constexpr std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

struct Parameter {
  std::string_view names;     // Separated by bars.
  std::string_view fallback;  // The default as it is written. Empty if there is none.
  std::string_view choices;   // Separated by bars.
  Type type;
  bool takes_rest;

  constexpr std::string_view name() const { return names.substr(0, names.find('|')); }
};

struct Signature {
  static constexpr size_t kMaxParameters = 12;

  constexpr Signature() = default;
  constexpr explicit Signature(std::string_view text) {
    std::string_view names = take_until(text, '(');
    name = take_until(names, '|');
    for (std::string_view list = take_until(text, ')'); !list.empty();) {
      parameters[count++] = read_parameter(take_until(list, ','));
    }
    if (text.starts_with(" ->")) text.remove_prefix(3);
    gives_list = text.ends_with("...");
    if (gives_list) text.remove_suffix(3);
    for (size_t next = 0; !text.empty(); result_count = next) {
      results[next++] =
          static_cast<Yields>(position_in(kYieldsNames, take_until(text, ',').substr(1)));
    }
  }

  constexpr std::span<const Parameter> all() const { return {parameters, count}; }
  constexpr bool gives_several() const { return gives_list || result_count > 1; }
  constexpr Yields result(size_t index) const { return results[gives_list ? 0 : index]; }

  std::string_view name;
  Parameter parameters[kMaxParameters] = {};
  size_t count = 0;
  Yields results[4] = {};
  size_t result_count = 1;
  bool gives_list = false;

 private:
  static constexpr size_t position_in(std::span<const std::string_view> words,
                                      std::string_view word) {
    const auto position = static_cast<size_t>(std::ranges::find(words, word) - words.begin());
    if (position == words.size()) signature_has_an_unknown_word();
    return position;
  }

  static constexpr Parameter read_parameter(std::string_view text) {
    Parameter parameter{.takes_rest = text.find('*') != std::string_view::npos};
    text.remove_prefix(text.find_first_not_of(" *"));
    parameter.names = take_until(text, ' ');
    parameter.names.remove_suffix(1);
    const std::string_view type = take_until(text, ' ');
    if (type.starts_with('{')) parameter.choices = type.substr(1, type.size() - 2);
    parameter.type =
        type.starts_with('{') ? Type::kChoice : static_cast<Type>(position_in(kTypeNames, type));
    take_until(text, ' ');
    parameter.fallback = text;
    return parameter;
  }
};

}  // namespace mind::ops

#include "cli/values.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "io/json_text.h"
#include "io/number_text.h"
#include "io/strings.h"

namespace mind::cli {
namespace {

class LiteralParser {
 public:
  LiteralParser(std::string_view text, const InputSpec& input) : rest_(text), input_(input) {}

  Tensor parse() {
    const Dims shape = parse_item(0);
    skip_spaces();
    if (!rest_.empty()) refuse("has ", quote(rest_), " after its end");
    Tensor tensor({input_.dtype, shape});
    for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, values_[i]);
    return tensor;
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(Code::kBadInput, "the literal for input `", input_.name, "` ", parts...);
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(char letter) {
    skip_spaces();
    const bool is_next = rest_.starts_with(letter);
    if (is_next) rest_.remove_prefix(1);
    return is_next;
  }

  Dims parse_item(int depth) {
    if (!accept('[')) {
      parse_number();
      return {};
    }
    if (depth == kMaxRank) refuse("has more than ", kMaxRank, " axes");
    Dims item_shape;
    int64_t count = 0;
    while (!accept(']')) {
      const Dims shape = parse_item(depth + 1);
      if (count++ > 0 && shape != item_shape) {
        refuse("is ragged: it has items of shape ", item_shape, " and ", shape);
      }
      item_shape = shape;
      if (!accept(',') && !rest_.starts_with(']')) refuse("lacks a comma or a closing bracket");
    }
    return item_shape.inserted(0, count);
  }

  void parse_number() {
    const std::string_view text = rest_.substr(0, rest_.find_first_of("[], \t\r\n"));
    rest_.remove_prefix(text.size());
    const std::optional<Scalar> value = io::parse_number(text, input_.dtype);
    if (!io::is_number(text)) refuse("has ", quote(text), " where a number should be");
    if (!value) refuse("has ", text, ", which does not fit ", input_.dtype);
    values_.push_back(*value);
  }

  std::string_view rest_;
  const InputSpec& input_;
  std::vector<Scalar> values_;
};

Tensor parse_strings(std::string_view text, const InputSpec& input) {
  const io::Json whole = io::Json::parse(text, nullptr, false);
  std::vector<const io::Json*> items{&whole};
  Dims shape;
  bool is_valid = true;
  while (is_valid && shape.size() + 1 < std::ssize(input.shape)) {
    const size_t extent = items.empty() ? 0 : items[0]->size();
    std::vector<const io::Json*> inner;
    for (const io::Json* const item : items) {
      is_valid &= item->is_array() && item->size() == extent;
      for (size_t i = 0; is_valid && i < extent; ++i) inner.push_back(&(*item)[i]);
    }
    shape.push_back(static_cast<int64_t>(extent));
    items = std::move(inner);
  }
  if (!is_valid || !std::ranges::all_of(items, &io::Json::is_string)) {
    fail(Code::kBadInput, "the literal for input `", input.name, "` should be JSON strings in ",
         std::ssize(input.shape) - 1, " levels of lists, none of them ragged");
  }
  std::vector<std::string_view> strings(items.size());
  std::ranges::transform(items, strings.begin(), [](const io::Json* item) -> std::string_view {
    return item->get_ref<const std::string&>();
  });
  return io::from_strings(shape, strings);
}

}  // namespace

Dims pattern_of(const InputSpec& input) {
  Dims pattern;
  for (const Dimension& dimension : input.shape) pattern.push_back(dimension.extent);
  return pattern;
}

bool is_literal(std::string_view text) {
  return text.starts_with('[') || text.starts_with('"') || io::is_number(text);
}

Tensor parse_literal(std::string_view text, const InputSpec& input) {
  if (input.name.ends_with(io::kStringField)) return parse_strings(text, input);
  Tensor tensor = LiteralParser(text, input).parse();
  const bool fills =
      tensor.shape().empty() && std::ranges::all_of(input.shape, &Dimension::is_fixed);
  return fills ? Tensor::filled(pattern_of(input), tensor.at(0)) : tensor;
}

Tensor convert_for(const InputSpec& input, const Tensor& tensor, const Reporter& reporter) {
  if (tensor.dtype() == input.dtype) return tensor;
  Tensor converted = tensor.cast(input.dtype);
  int64_t rounded = 0;
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    if (io::is_same_number(tensor.at(i), converted.at(i))) continue;
    if (!is_float(tensor.dtype()) || !is_float(input.dtype) ||
        std::isinf(converted.at(i).as<double>())) {
      fail(Code::kBadInput, "input `", input.name, "` is ", input.dtype, ", which cannot hold ",
           tensor.at(i), " (element ", i, " of the ", tensor.type(), " given)");
    }
    ++rounded;
  }
  const bool narrows_floats =
      is_float(tensor.dtype()) && size_of(tensor.dtype()) > size_of(input.dtype);
  if (rounded > 0 || (narrows_floats && is_float(input.dtype))) {
    reporter.notice(cat("input `", input.name, "` is converted from ", tensor.dtype(), " to ",
                        input.dtype, ", which rounds ", rounded, " of its ", tensor.count(),
                        " values"));
  }
  return converted;
}

Tensor random_tensor(const TensorType& type, uint64_t seed) {
  // The standard fixes this engine's bits, but not those of its distributions.
  std::mt19937_64 engine(seed);
  Tensor tensor(type);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const uint64_t bits = engine();
    const double uniform = static_cast<double>(bits >> 40) * 0x1p-23 - 1;
    tensor.set(i, is_float(type.dtype) ? Scalar::of(type.dtype, uniform)
                                       : Scalar::of(type.dtype, bits >> 63));
  }
  return tensor;
}

}  // namespace mind::cli

// The operators of ai.onnx.ml that turn categories and maps into features.
#include "onnx/containers.h"
#include "onnx/operators/classical.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

// The position of each element of x among the keys in the attribute that suits its type, or -1.
Value position_in(const NodeView& node, Value x, std::string_view strings, std::string_view numbers,
                  int64_t& count) {
  const Dictionary* const dictionary = node.containers().find<Dictionary>(x);
  require(dictionary != nullptr || !node.containers().holds(x), "it takes a tensor, not ",
          node.containers().describe(x));
  const std::string_view name = dictionary != nullptr ? strings : numbers;
  require(node.has_attribute(name), "it has no keys for an input that is ",
          node.containers().describe(x));
  const auto among = [&](const auto& keys, const auto& sought) {
    count = std::ssize(keys);
    return position_among(keys, sought);
  };
  if (dictionary != nullptr) return among(node.texts(name), Strings{x, *dictionary});
  const bool are_floats = is_float(x.dtype()) && !name.ends_with("int64s");
  return are_floats ? among(node.numbers(name), x) : among(node.integers(name), x);
}

// With the default last, where a position of -1 finds it.
template <class T>
std::vector<T> with_default(std::vector<T> values, T otherwise, int64_t key_count) {
  require(std::ssize(values) == key_count, "it has ", key_count, " keys, but ", values.size(),
          " values");
  values.push_back(otherwise);
  return values;
}

Value strings_at(const NodeView& node, const std::vector<std::string_view>& texts, Value position) {
  return node.containers().add({position, constant_strings(node.builder(), texts).dictionary});
}

Value values_at(const NodeView& node, std::string_view name, Value position, int64_t count) {
  const auto stated = [&](const auto& defaults, auto otherwise) {
    return defaults.empty() ? otherwise : defaults[0];
  };
  const std::optional<Tensor> tensor = node.tensor_attribute(name);
  if (name.ends_with("strings") || (name.ends_with("tensor") && !tensor)) {
    const std::string_view otherwise =
        stated(node.texts("default_tensor"), node.text("default_string", "_Unused"));
    return strings_at(node, with_default(node.texts(name), otherwise, count), position);
  }
  const DType dtype = tensor                     ? tensor->dtype()
                      : name.ends_with("floats") ? DType::kF32
                                                 : DType::kI64;
  const auto pick = [&](const auto& values) {
    return gather(constant_list(node.builder(), values, dtype), position);
  };
  if (is_float(dtype))
    return pick(with_default(
        node.numbers(name),
        stated(node.numbers("default_tensor"), node.number("default_float", -0.0)), count));
  return pick(with_default(
      node.integers(name),
      stated(node.integers("default_tensor"), node.integer("default_int64", -1)), count));
}

Results map_categories(const NodeView& node) {
  int64_t count = 0;
  const Value position = position_in(node, node[0], "cats_strings", "cats_int64s", count);
  return values_at(node, node.has_strings(0) ? "cats_int64s" : "cats_strings", position, count);
}

// In opset 1, a string stands for its position in a list.
Value encode_by_position(const NodeView& node) {
  const std::vector<std::string_view> classes = node.texts("classes_strings");
  if (node.has_strings(0)) {
    const Value position = position_among(classes, node.strings(0));
    return where(lt(position, 0), node.integer("default_int64", -1), position);
  }
  const Value x = cast(node.tensor(0), DType::kI64);
  return strings_at(
      node, with_default(classes, node.text("default_string", "_Unused"), std::ssize(classes)),
      where(ge(x, 0) & lt(x, std::ssize(classes)), x, -1));
}

Results encode_labels(const NodeView& node) {
  if (node.opset() < 2) return encode_by_position(node);
  const auto keys = [&](std::string_view list) {
    return node.has_attribute("keys_tensor") ? "keys_tensor" : list;
  };
  int64_t count = 0;
  const Value position =
      position_in(node, node[0], keys("keys_strings"),
                  keys(is_float(node[0].dtype()) ? "keys_floats" : "keys_int64s"), count);
  for (const std::string_view name :
       {"values_floats", "values_int64s", "values_strings", "values_tensor"}) {
    if (node.has_attribute(name)) return values_at(node, name, position, count);
  }
  fail(Code::kInvalidArgument, "it has no values");
}

Results encode_one_hot(const NodeView& node) {
  int64_t count = 0;
  const Value position = position_in(node, node[0], "cats_strings", "cats_int64s", count);
  if (!node.flag("zeros", true))
    prim::assert_that(all(ge(position, 0)), "a category is not among the encoder's");
  return one_hot(position, count);
}

Map map_input(const NodeView& node) {
  const Map* const map = node.containers().find<Map>(node[0]);
  require(map != nullptr, "it takes a map, not ", node.containers().describe(node[0]));
  if (node.containers().holds(map->values)) refuse("a map whose values are strings");
  return *map;
}

// One row. A position of -1 is dropped.
Value spread(Value values, Value positions, int64_t width) {
  const Value row = prim::scatter(zeros(values.builder(), {width + 1}, values.dtype()), positions,
                                  values, 0, 0, false);
  return expand_dims(part_of_axis(row, 0, 0, width), {0});
}

Results vectorize_map(const NodeView& node) {
  const auto [keys, values] = map_input(node);
  int64_t count = 0;
  const bool has_strings = node.containers().holds(keys);
  const Value positions = has_strings ? position_in(node, keys, "string_vocabulary", "", count)
                                      : position_in(node, keys, "", "int64_vocabulary", count);
  return spread(values, positions, count);
}

Results cast_map(const NodeView& node) {
  const auto [keys, given] = map_input(node);
  require(!node.containers().holds(keys), "the keys should be integers");
  const Value values = cast(given, node.text("cast_to") == "TO_INT64" ? DType::kI64 : DType::kF32);
  if (node.text("map_form") != "SPARSE") return expand_dims(gather(values, argsort(keys)), {0});
  const int64_t width = element_count({node.integer("max_map", 1)});
  return spread(values, where(ge(keys, 0) & lt(keys, width), keys, -1), width);
}

Results join_features(const NodeView& node) {
  const std::vector<int64_t> widths = node.integers("inputdimensions");
  require(widths.size() == node.input_count(), "inputdimensions needs one entry for each input");
  Values parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    const Value x = cast(node.of_rank(i, 1), DType::kF32);
    const Value kept = slice_axis(x.rank() == 1 ? expand_dims(x, {0}) : flatten(x, 1), 1,
                                  {0, element_count({widths[i]})});
    parts.push_back(pad(kept, {0, 0}, {0, widths[i] - kept.shape()[1]}));
  }
  return concat(parts, 1);
}

constexpr std::string_view kOfNumbers = "The map's values are numbers.";

constexpr Operator kOperators[] = {
    on_containers({"CastMap",
                   1,
                   cast_map,
                   {"X", "cast_to(TO_FLOAT|TO_INT64) map_form(DENSE|SPARSE) max_map"},
                   kOfNumbers}),
    on_containers({"CategoryMapper",
                   1,
                   map_categories,
                   {"X", "cats_int64s cats_strings default_int64 default_string"}}),
    on_containers({"DictVectorizer",
                   1,
                   vectorize_map,
                   {"X", "int64_vocabulary string_vocabulary"},
                   kOfNumbers}),
    {"FeatureVectorizer", 1, join_features, {"X...", "inputdimensions"}},
    on_containers(
        {"LabelEncoder",
         1,
         encode_labels,
         {"X",
          "classes_strings<2 default_float>=2 default_int64 default_string default_tensor>=4 "
          "keys_floats>=2 keys_int64s>=2 keys_strings>=2 keys_tensor>=4 values_floats>=2 "
          "values_int64s>=2 values_strings>=2 values_tensor>=4"}}),
    on_containers({"OneHotEncoder", 1, encode_one_hot, {"X", "cats_int64s cats_strings zeros"}}),
};

}  // namespace

Family encoding_operators() {
  return classical_family("ai.onnx.ml categories and maps", kOperators);
}

}  // namespace mind::onnx

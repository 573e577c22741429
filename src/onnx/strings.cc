#include "onnx/strings.h"

#include <algorithm>

#include "io/strings.h"
#include "ir/measure.h"
#include "onnx/lookup.h"
#include "ops/ops.h"

namespace mind::onnx {

using namespace ops;

Value Dictionary::rows(Dim columns) const {
  const Value column = arange(characters.builder(), columns);
  const Value is_inside = lt(column, expand_dims(lengths, {1}));
  return where(is_inside,
               gather(characters, where(is_inside, expand_dims(starts, {1}) + column, 0)), 0);
}

Value Dictionary::rows() const {
  return rows(width ? *width : measure(maximum(extreme(true, lengths, {}), 1), true)[0]);
}

Strings from_padded(Value points) {
  Builder& builder = points.builder();
  const Dim width = points.shape().back();
  const Shape shape = points.shape().range(0, points.rank() - 1);
  const Value rows = prim::reshape(points, {shape.product(), width});
  const Value ends = where(ne(rows, 0), arange(builder, width) + 1, 0);
  return {prim::iota(builder, shape),
          {pad(flatten(rows), {0}, {1}), arange(builder, shape.product()) * width,
           flatten(maximum(extreme(true, ends, {1}), 0)), max_of(width, 1)}};
}

Value to_padded(const Strings& strings) {
  return gather(strings.dictionary.rows(), strings.entries);
}

Strings constant_strings(Builder& builder, List<std::string_view> texts) {
  std::vector<uint32_t> characters{0};
  std::vector<int64_t> starts, lengths;
  int64_t width = 1;
  for (const std::string_view text : texts) {
    const std::u32string points = io::code_points(text);
    starts.push_back(std::ssize(characters));
    width = std::max(width, lengths.emplace_back(std::ssize(points)));
    characters.insert(characters.end(), points.begin(), points.end());
  }
  return {arange(builder, std::ssize(texts)),
          {constant_list(builder, characters), constant_list(builder, starts),
           constant_list(builder, lengths), width}};
}

void share_dictionary(std::span<Strings> all) {
  Values characters, starts, lengths;
  std::optional<Dim> width = 1;
  Dim character_count = 0;
  Dim entry_count = 0;
  for (auto& [entries, own] : all) {
    characters.push_back(own.characters);
    starts.push_back(own.starts + character_count);
    lengths.push_back(own.lengths);
    width = width && own.width ? std::optional(max_of(*width, *own.width)) : std::nullopt;
    entries = entries + entry_count;
    character_count += own.characters.count();
    entry_count += own.size();
  }
  const Dictionary shared{concat(characters), concat(starts), concat(lengths), width};
  for (Strings& strings : all) strings.dictionary = shared;
}

Value are_equal(const Strings& a, const Strings& b) {
  const Value left = to_padded(a);
  const Value right = gather(b.dictionary.rows(left.shape().back()), b.entries);
  return eq(gather(a.dictionary.lengths, a.entries), gather(b.dictionary.lengths, b.entries)) &
         all(eq(left, right), {-1});
}

}  // namespace mind::onnx

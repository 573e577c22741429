#include "onnx/lookup.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "io/strings.h"
#include "ops/ops.h"

namespace mind::onnx {
namespace {

using namespace ops;

template <class T>
Value search(const std::map<T, int64_t>& positions, Value x) {
  Builder& builder = x.builder();
  if (positions.empty()) return full(builder, x.shape(), -1, DType::kI64);
  std::vector<T> keys;
  std::vector<int64_t> places;
  for (const auto& [key, place] : positions) {
    keys.push_back(key);
    places.push_back(place);
  }
  keys.resize(std::bit_ceil(keys.size()), keys.back());
  places.resize(keys.size(), places.back());
  const Value sorted = constant_list(builder, keys);
  const Value at = last_at_most(sorted, x);
  return where(eq(gather(sorted, at), x), gather(constant_list(builder, places), at), -1);
}

// Folds each entry's first characters into a value, a column at a time, so that one long string
// does not widen all the others.
Value fold_characters(const Dictionary& dictionary, Value lengths, Value first,
                      FunctionRef<Value(Value value, Value character, Value column)> step) {
  const Value longest = prim::reshape(maximum(extreme(true, lengths, {}), 0), {});
  return repeat(longest, {first}, [&](Value column, List<Value> value) {
    const Value is_inside = lt(column, lengths);
    const Value character =
        gather(dictionary.characters, where(is_inside, dictionary.starts + column, 0));
    return Values{where(is_inside, step(value[0], character, column), value[0])};
  })[0];
}

}  // namespace

Value last_at_most(Value sorted, Value x) {
  Value at = zeros(x.builder(), x.shape(), DType::kI32);
  for (int64_t step = int64_t{sorted.count()} / 2; step > 0; step /= 2)
    at = where(le(gather(sorted, at + step), x), at + step, at);
  return at;
}

Value position_among(List<int64_t> keys, Value x) {
  std::map<int64_t, int64_t> positions;
  for (int64_t i = 0; i < std::ssize(keys); ++i) positions[keys[i]] = i;
  return search(positions, cast(x, DType::kI64));
}

Value position_among(List<double> keys, Value x) {
  std::map<double, int64_t> positions;
  int64_t of_nan = -1;
  for (int64_t i = 0; i < std::ssize(keys); ++i)
    (std::isnan(keys[i]) ? of_nan : positions[keys[i]]) = i;
  return where(isnan(x), of_nan, search(positions, cast(x, DType::kF64)));
}

// A hash names the one key that an entry can be, and the two are then compared.
Value position_among(List<std::string_view> keys, const Strings& x) {
  Builder& builder = x.entries.builder();
  if (keys.empty()) return full_like(x.entries, -1);
  constexpr int kMostTries = 8;
  uint64_t factor = 0x9e3779b97f4a7c15;
  std::map<uint64_t, int64_t> positions;
  for (int64_t i = 0, tries = 1; i < std::ssize(keys);) {
    uint64_t hash = 1;
    for (const char32_t point : io::code_points(keys[i]))
      hash = std::rotl((hash ^ point) * factor, 32);
    int64_t& position = positions.try_emplace(hash, i).first->second;
    if (keys[position] == keys[i]) {
      position = i++;
      continue;
    }
    if (++tries > kMostTries) fail(Code::kLimit, "its strings cannot be told apart by a hash");
    factor += 2;
    positions.clear();
    i = 0;
  }

  const Dictionary& own = x.dictionary;
  const Dictionary known = constant_strings(builder, keys).dictionary;
  const auto mix = [&](Value hash, Value character, Value /*column*/) {
    const Value product = bit_xor(hash, cast(character, DType::kU64)) * factor;
    return shift_left(product, 32) | shift_right(product, 32);
  };
  const Value found =
      search(positions, fold_characters(own, minimum(own.lengths, known.width.value_or(0)),
                                        ones(builder, {own.size()}, DType::kU64), mix));
  const Value may_match = ge(found, 0) & eq(gather(known.lengths, found), own.lengths);
  const Value starts = gather(known.starts, found);
  const auto compare = [&](Value matches, Value character, Value column) {
    return matches & eq(character, gather(known.characters,
                                          minimum(starts + column, known.characters.count() - 1)));
  };
  const Value matches = fold_characters(own, where(may_match, own.lengths, 0), may_match, compare);
  return gather(where(matches, found, -1), x.entries);
}

}  // namespace mind::onnx

// The operators that a text pipeline is exported with.

#include <algorithm>
#include <bit>
#include <map>

#include "io/strings.h"
#include "ir/measure.h"
#include "onnx/containers.h"
#include "onnx/layout.h"
#include "onnx/lookup.h"
#include "onnx/operator.h"
#include "onnx/regex.h"
#include "ops/ops.h"
#include "ops/selection.h"
#include "os/host.h"

namespace mind::onnx {
namespace {

using namespace ops;

Value symbols_of(const Automaton& automaton, Value points) {
  std::vector<uint32_t> firsts = automaton.first_points;
  const int64_t last = std::ssize(firsts) - 1;
  firsts.resize(std::bit_ceil(firsts.size()), UINT32_MAX);
  return minimum(last_at_most(constant_list(points.builder(), firsts), points), last);
}

// For [positions, texts] code points that end in zeros: where the longest match from each position
// ends, or -1. It goes backwards, and carries that answer for every state, so its time is linear.
Value match_ends(std::string_view pattern, Value points) {
  Builder& builder = points.builder();
  const Automaton automaton = compile_regex(pattern);
  const Shape table{std::ssize(automaton.starts), automaton.state_count};
  const Value next = prim::reshape(constant_list(builder, automaton.next), table);
  const Value accepts =
      prim::reshape(constant_list(builder, automaton.accepts, DType::kBool), table);
  const Dim length = points.shape()[0];
  const Value symbols = symbols_of(automaton, points);
  const Value before = part_of_axis(pad(symbols, {1, 0}, {0, 0}), 0, 0, length);
  const auto step = [&](List<Value> later, List<Value> here) {
    const Value further = prim::gather(later[0], gather(next, here[0]), 1, 1);
    const Value ends = where(lt(further, 0) & gather(accepts, here[0]), here[2], further);
    return Scanned{{ends}, {prim::gather(ends, here[1], 1, 1)}};
  };
  return scan(builder, length, {full(builder, {points.shape()[1], table[1]}, -1, DType::kI32)},
              {symbols, gather(constant_list(builder, automaton.starts), before),
               arange(builder, length, DType::kI32)},
              step, true)
      .outputs[0];
}

Value columns_of(const Dictionary& dictionary) {
  return pad(matrix_transpose(dictionary.rows()), {0, 0}, {1, 0});
}

Value positions_down(Value points) {
  return expand_dims(arange(points.builder(), points.shape()[0], DType::kI32), {1});
}

// Takes the matches of `shortest` characters or more from left to right, with no overlap. For each
// position it gives the end of the last one that starts there or before.
Value ends_of_taken(Value ends, int64_t shortest) {
  Builder& builder = ends.builder();
  const auto step = [&](List<Value> last, List<Value> here) {
    const Value end =
        where(ge(here[1], last[0]) & ge(here[0] - here[1], shortest), here[0], last[0]);
    return Scanned{{end}, {end}};
  };
  return scan(builder, ends.shape()[0], {zeros(builder, {ends.shape()[1]}, DType::kI32)},
              {ends, arange(builder, ends.shape()[0], DType::kI32)}, step)
      .outputs[0];
}

// [positions, texts]: the length of the token that starts there, or 0.
Value token_lengths(const NodeView& node, Value points) {
  const int64_t shortest = node.integer("mincharnum");
  require(shortest >= 1 && shortest <= INT32_MAX, "mincharnum should be positive");
  const std::vector<std::string_view> separators = node.texts("separators");
  std::string_view pattern = node.text("tokenexp");
  require(separators.empty() != pattern.empty(), "it takes either separators or tokenexp");
  const Value position = positions_down(points);
  if (pattern == "." || (separators.size() == 1 && separators[0].empty())) {
    require(shortest == 1, "single characters are shorter than mincharnum");
    return cast(ne(points, 0), DType::kI32);
  }
  for (const std::string_view separator : separators) {
    points = where(lt(position, ends_of_taken(match_ends(separator, points), 1)), 0, points);
    pattern = "(?:.|\n)+";
  }
  const Value taken = ends_of_taken(match_ends(pattern, points), shortest);
  const Value before = part_of_axis(pad(taken, {1, 0}, {0, 0}), 0, 0, taken.shape()[0]);
  return where(ne(taken, before), taken - position, 0);
}

Results tokenize(const NodeView& node) {
  Builder& builder = node.builder();
  const auto [entries, texts] = node.strings(0);
  require(entries.rank() == 1 || entries.rank() == 2, "the input ", entries.shape(),
          " should have one or two axes");
  const Value lengths = matrix_transpose(token_lengths(node, columns_of(texts)));
  const Values places = nonzero(lengths);
  const Dictionary tokens{texts.characters, gather(texts.starts, places[0]) + places[1],
                          cast(index(lengths, {places[0], places[1]}), DType::kI64)};
  const Value counts = sum(gt(lengths, 0), {1});
  const Value count = expand_dims(gather(counts, entries), {-1});
  const int64_t marks = node.flag("mark") ? 1 : 0;
  const Dim most = measure(maximum(extreme(true, count, {}), 0), true)[0];
  const Value column = arange(builder, most + 2 * marks) - marks;

  // The three constants come first.
  Strings all[] = {
      constant_strings(builder, {node.text("pad_value"), "\x02", "\x03"}),
      {expand_dims(gather(cumsum(counts, 0) - counts, entries), {-1}) + column, tokens}};
  share_dictionary(all);
  const Value after = where(eq(column, count), 2 * marks, 0);
  return node.containers().add(
      {where(lt(column, 0), 1, where(lt(column, count), all[1].entries, after)),
       all[1].dictionary});
}

Results match_whole(const NodeView& node) {
  const auto [entries, texts] = node.strings(0);
  const Value ends = index_axis(match_ends(node.text("pattern"), columns_of(texts)), 0, 0);
  return gather(eq(cast(ends, DType::kI64), texts.lengths), entries);
}

Results join_strings(const NodeView& node) {
  const Strings left = node.strings(0);
  const Value first = to_padded(left);
  const Value second = to_padded(node.strings(1));
  const Dim width = first.shape().back() + second.shape().back();
  const auto widened_to = [](Value x, Dim extent) {
    const Shape none = Shape::filled(x.rank(), 0);
    return pad(x, none, none.with(x.rank() - 1, extent - x.shape().back()));
  };
  const Value offset = arange(node.builder(), width) -
                       expand_dims(gather(left.dictionary.lengths, left.entries), {-1});
  const int rank = std::max(first.rank(), second.rank());
  // A negative offset counts from the end, where the padding is.
  const Value moved =
      take_along_axis(with_rank(widened_to(second, width), rank), with_rank(offset, rank));
  return node.containers().add(from_padded(widened_to(first, width) | moved));
}

// Unicode's simple case mappings, up to the last letter that has one.
Tensor case_table(bool is_upper) {
  constexpr int64_t kPoints = 0x1E944;
  const auto table = os::case_mappings(is_upper, kPoints);
  if (!table) fail(Code::kBackendUnavailable, "changing case needs the C library's C.UTF-8 locale");
  return Tensor::of<uint32_t>({kPoints}, *table);
}

Results normalize_strings(const NodeView& node) {
  Builder& builder = node.builder();
  Strings x = node.strings(0);
  require(x.entries.rank() == 1 || (x.entries.rank() == 2 && must_equal(x.entries.shape()[0], 1)),
          "the input ", x.entries.shape(), " should be [C] or [1, C]");
  const std::string_view action = node.text("case_change_action", "NONE");
  const Value table = node.prepared([&] { return std::vector{case_table(action == "UPPER")}; })[0];
  const auto changed = [&](Value points) {
    return where(lt(points, table.count()),
                 gather(table, cast(minimum(points, table.count() - 1), DType::kI32)), points);
  };
  Strings in_one_case = x;
  in_one_case.dictionary.characters = changed(x.dictionary.characters);
  const std::vector<std::string_view> given = node.texts("stopwords");
  Strings result = action == "NONE" ? x : in_one_case;
  if (given.empty()) return node.containers().add(result);

  const bool is_exact = node.flag("is_case_sensitive");
  const Value listed = prim::constant(builder, io::from_strings({std::ssize(given)}, given));
  const std::vector<std::string> words =
      io::to_strings(node.known(is_exact ? listed : changed(listed)));
  const Value is_kept = lt(position_among(std::vector<std::string_view>(words.begin(), words.end()),
                                          is_exact ? x : in_one_case),
                           0);
  // If nothing is left, the result is one empty string.
  Strings both[] = {result, constant_strings(builder, {""})};
  share_dictionary(both);
  const Value kept =
      gather(concat({flatten(both[0].entries), both[1].entries}),
             flat_nonzero(concat({flatten(is_kept), ~any(flatten(is_kept), {}, true)})));
  return node.containers().add({with_rank(kept, x.entries.rank()), both[0].dictionary});
}

// A trie of the n-grams, with one level for each length. A key is the position of a prefix in the
// level before, times the pool's size, plus a word's position in the pool.
struct GramLevel {
  std::vector<int64_t> keys;
  std::vector<int64_t> columns;  // Of the result, or `spare` for a mere prefix. One more ends it.
};

std::vector<GramLevel> gram_levels(const NodeView& node, const std::vector<int64_t>& words,
                                   int64_t spare) {
  std::vector<int64_t> starts = node.integers("ngram_counts");
  const std::vector<int64_t> columns = node.integers("ngram_indexes");
  starts.push_back(std::ssize(words));
  require(std::ranges::is_sorted(starts) && starts[0] >= 0, "ngram_counts does not fit the pool");
  std::vector<GramLevel> levels(std::min(node.integer("max_gram_length"), std::ssize(starts) - 1));
  std::vector<std::map<int64_t, int64_t>> positions(levels.size());
  size_t gram = 0;
  for (int64_t n = 1; n <= std::ssize(levels); ++n) {
    require((starts[n] - starts[n - 1]) % n == 0, "the pool's ", n, "-grams are not whole");
    for (int64_t at = starts[n - 1]; at < starts[n]; at += n) {
      int64_t prefix = 0;
      for (int64_t i = 0; i < n; ++i) {
        const int64_t key = prefix * std::ssize(words) + words[at + i];
        prefix = positions[i].try_emplace(key, std::ssize(levels[i].keys)).first->second;
        if (prefix < std::ssize(levels[i].keys)) continue;
        levels[i].keys.push_back(key);
        levels[i].columns.push_back(spare);
      }
      require(gram < columns.size(), "ngram_indexes is shorter than the pool");
      levels[n - 1].columns[prefix] = columns[gram++];
    }
  }
  for (GramLevel& level : levels) level.columns.push_back(spare);
  return levels;
}

// Each word of the pool as the position of its last copy, as `position_among` gives it.
template <class Word>
std::vector<int64_t> numbered(const std::vector<Word>& pool) {
  std::map<Word, int64_t> last;
  for (int64_t i = 0; i < std::ssize(pool); ++i) last[pool[i]] = i;
  std::vector<int64_t> numbers(pool.size());
  std::ranges::transform(pool, numbers.begin(), [&](const Word& word) { return last[word]; });
  return numbers;
}

Results count_grams(const NodeView& node) {
  constexpr int64_t kMostPasses = 256;
  Builder& builder = node.builder();
  const int rank = node.of_rank(0, 0, 2).rank();
  const bool has_strings = node.has_strings(0);
  const std::vector<int64_t> pool =
      has_strings ? numbered(node.texts("pool_strings")) : numbered(node.integers("pool_int64s"));
  const Value words =
      with_rank(has_strings ? position_among(node.texts("pool_strings"), node.strings(0))
                            : position_among(node.integers("pool_int64s"), node.tensor(0)),
                2);
  const std::vector<int64_t> columns = node.integers("ngram_indexes");
  require(!pool.empty() && !columns.empty() && std::ranges::min(columns) >= 0 &&
              std::ranges::max(columns) < INT32_MAX,
          "it needs a pool of the input's type, and ngram_indexes");
  const int64_t width = std::ranges::max(columns) + 1;
  const int64_t shortest = node.integer("min_gram_length");
  const int64_t skips = node.integer("max_skip_count");
  require(shortest >= 1 && shortest <= node.integer("max_gram_length") && skips >= 0,
          "its lengths or its skips are out of range");
  const std::vector<GramLevel> levels = gram_levels(node, pool, width);
  if (skips >= kMostPasses / std::max<int64_t>(std::ssize(levels), 1))
    fail(Code::kLimit, "it has over ", kMostPasses, " pairs of a length and a skip");

  Value counts = zeros(builder, {words.shape()[0], width + 1});
  for (int64_t distance = 1; distance <= skips + 1; ++distance) {
    Value prefix = zeros_like(words);
    for (int64_t n = 1; n <= std::ssize(levels); ++n) {
      const int64_t offset = (n - 1) * distance;
      const Value word =
          part_of_axis(pad(words, {0, 0}, {0, offset}, -1), 1, offset, words.shape()[1]);
      prefix = position_among(levels[n - 1].keys, where(ge(prefix, 0) & ge(word, 0),
                                                        prefix * std::ssize(pool) + word, -1));
      if (n < shortest || (n == 1 && distance > 1)) continue;
      counts = prim::scatter(counts, gather(constant_list(builder, levels[n - 1].columns), prefix),
                             ones(builder, words.shape()), 1, 1, true);
    }
  }
  counts = part_of_axis(counts, 1, 0, width);
  const std::string_view mode = node.text("mode");
  if (mode == "IDF") counts = minimum(counts, 1);
  if (mode != "TF" && node.has_attribute("weights"))
    counts = counts * constant_list(builder, node.numbers("weights"), DType::kF32);
  return rank == 2 ? counts : flatten(counts);
}

constexpr std::string_view kPatterns = "A pattern has no flags, Unicode classes or lazy repeats.";

constexpr Operator kOperators[] = {
    on_containers({"RegexFullMatch", 20, match_whole, {"X", "pattern"}, kPatterns}),
    on_containers({"StringConcat", 20, join_strings, {"X Y"}}),
    on_containers({"StringNormalizer",
                   10,
                   normalize_strings,
                   {"X", "case_change_action(NONE|LOWER|UPPER) is_case_sensitive locale stopwords"},
                   "It uses Unicode's simple case mappings, whatever the locale."}),
    on_containers(
        {"TfIdfVectorizer",
         9,
         count_grams,
         {"X",
          "max_gram_length max_skip_count min_gram_length mode(TF|IDF|TFIDF) ngram_counts "
          "ngram_indexes pool_int64s pool_strings weights"}}),
};

constexpr Operator kContributed[] = {
    on_containers({"Tokenizer",
                   1,
                   tokenize,
                   {"X", "mark mincharnum pad_value separators tokenexp"},
                   kPatterns}),
};

}  // namespace

Family text_operators() { return {"text", kOperators}; }
Family contributed_text_operators() {
  return {"com.microsoft text", kContributed, "com.microsoft", 1};
}

}  // namespace mind::onnx

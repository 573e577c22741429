#include "onnx/regex.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "io/strings.h"
#include "onnx/operator.h"

namespace mind::onnx {
namespace {

constexpr char32_t kEnd = 0x110000;
constexpr size_t kMostPoints = 4096;
constexpr size_t kMostPlaces = 2048;
constexpr size_t kMostStates = 512;
constexpr size_t kMostSymbols = 256;
constexpr int kMostDepth = 32;

using Ranges = std::vector<std::pair<char32_t, char32_t>>;  // With both ends.

Ranges word_characters() { return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}; }

bool contains(const Ranges& ranges, char32_t point) {
  return std::ranges::any_of(
      ranges, [&](const auto& range) { return range.first <= point && point <= range.second; });
}

Ranges complement(Ranges ranges) {
  std::ranges::sort(ranges);
  Ranges others;
  char32_t next = 1;
  for (const auto& [first, last] : ranges) {
    if (first > next) others.emplace_back(next, first - 1);
    next = std::max<char32_t>(next, last + 1);
  }
  if (next < kEnd) others.emplace_back(next, kEnd - 1);
  return others;
}

// A state of Thompson's nondeterministic automaton.
struct Place {
  Ranges reads;            // If it has any, it reads one of them on the way to `next`.
  char32_t assertion = 0;  // One of ^ $ b B.
  std::vector<size_t> next;
};

// Each function adds what it reads after a place, and gives the place at its end.
class Parser {
 public:
  explicit Parser(std::string_view pattern) : pattern_(pattern), text_(io::code_points(pattern)) {
    if (text_.size() > kMostPoints) fail_size();
    last = alternatives(0, 0);
    expect(at_ == text_.size(), "has an unmatched )");
  }

  [[noreturn]] void fail_size() const {
    fail(Code::kLimit, "the pattern ", quote(pattern_), " is too large");
  }

  std::vector<Place> places{1};
  size_t last = 0;

 private:
  void expect(bool condition, std::string_view what) const {
    require(condition, "the pattern ", quote(pattern_), ' ', what);
  }
  [[noreturn]] void lack(std::string_view what) const {
    refuse(what, " in the pattern ", quote(pattern_));
  }

  char32_t peek() const { return at_ < text_.size() ? text_[at_] : 0; }
  bool accept(char32_t point) { return peek() == point && ++at_ != 0; }
  char32_t take() {
    expect(peek() != 0, "ends too soon");
    return text_[at_++];
  }

  size_t add(size_t from, Place place = {}) {
    if (places.size() == kMostPlaces) fail_size();
    places[from].next.push_back(places.size());
    places.push_back(std::move(place));
    return places.size() - 1;
  }

  size_t alternatives(size_t from, int depth) {
    if (depth > kMostDepth) fail_size();
    std::vector<size_t> ends;
    do {
      size_t end = add(from);
      while (peek() != 0 && peek() != '|' && peek() != ')') end = repeated(end, depth);
      ends.push_back(end);
    } while (accept('|'));
    const size_t joined = add(ends[0]);
    for (const size_t end : std::span(ends).subspan(1)) places[end].next.push_back(joined);
    return joined;
  }

  std::optional<size_t> number() {
    std::optional<size_t> value;
    while (peek() >= '0' && peek() <= '9')
      value = std::min(value.value_or(0) * 10 + take() - '0', kMostPlaces);
    return value;
  }

  // The fewest and the most times. No most means any number.
  std::pair<size_t, std::optional<size_t>> counts() {
    if (accept('*')) return {0, {}};
    if (accept('+')) return {1, {}};
    if (accept('?')) return {0, 1};
    const size_t before = at_;
    if (const std::optional<size_t> fewest = accept('{') ? number() : std::nullopt) {
      const std::optional<size_t> most = accept(',') ? number() : fewest;
      if (accept('}')) return {*fewest, most};
    }
    at_ = before;
    return {1, 1};
  }

  // Each copy of the atom is parsed again.
  size_t repeated(size_t from, int depth) {
    const size_t begin = at_;
    const size_t first = add(from);
    size_t end = atom(first, depth);
    const size_t after_atom = at_;
    const auto [fewest, most] = counts();
    if (at_ == after_atom) return end;
    if (peek() == '?') lack("a lazy repeat");
    expect(most.value_or(fewest) >= fewest, "has a bad count");
    const size_t after = at_;
    std::vector<size_t> entries{first};
    while (entries.size() < most.value_or(fewest)) {
      at_ = begin;
      end = atom(entries.emplace_back(add(end)), depth);
    }
    at_ = after;
    if (most == 0) return add(from);
    if (!most) places[end].next.push_back(entries.back());
    end = add(end);
    for (const size_t entry : std::span(entries).subspan(fewest)) places[entry].next.push_back(end);
    return end;
  }

  size_t atom(size_t from, int depth) {
    const auto step = [&](Place place) { return add(add(from, std::move(place))); };
    const char32_t point = take();
    expect(point != '*' && point != '+' && point != '?', "repeats nothing");
    if (point == '^' || point == '$') return step({{}, point});
    if (point == '\\' && (peek() == 'b' || peek() == 'B')) return step({{}, take()});
    if (point == '.') return step({complement({{'\n', '\n'}})});
    if (point == '[') return step({bracketed()});
    if (point != '(') return step({point == '\\' ? escaped() : Ranges{{point, point}}});
    if (accept('?') && !accept(':')) lack("a flag or a special group");
    const size_t end = alternatives(from, depth + 1);
    expect(accept(')'), "has an unmatched (");
    return end;
  }

  Ranges escaped() {
    const char32_t point = take();
    const Ranges spaces{{'\t', '\n'}, {'\f', '\r'}, {' ', ' '}};
    if (point == 'w' || point == 'W')
      return point == 'w' ? word_characters() : complement(word_characters());
    if (point == 's' || point == 'S') return point == 's' ? spaces : complement(spaces);
    if (point == 'd' || point == 'D')
      return point == 'd' ? Ranges{{'0', '9'}} : complement({{'0', '9'}});
    if (const size_t control = std::u32string_view(U"tnvfr").find(point);
        control != std::u32string_view::npos)
      return {{'\t' + control, '\t' + control}};
    if (point != '_' && contains(word_characters(), point))
      lack(cat("the escape \\", static_cast<char>(point)));
    return {{point, point}};
  }

  Ranges bracketed() {
    const bool is_negated = accept('^');
    const auto member = [&] {
      const char32_t point = take();
      if (point == '[' && peek() == ':') lack("a named class");
      return point == '\\' ? escaped() : Ranges{{point, point}};
    };
    const auto is_single = [](const Ranges& item) {
      return item.size() == 1 && item[0].first == item[0].second;
    };
    Ranges ranges;
    do {
      Ranges item = member();
      if (is_single(item) && peek() == '-' && text_[at_ + 1] != ']') {
        ++at_;
        const Ranges end = member();
        expect(is_single(end) && end[0].first >= item[0].first, "has a bad range");
        item[0].second = end[0].first;
      }
      ranges.insert(ranges.end(), item.begin(), item.end());
    } while (!accept(']'));
    if (is_negated) ranges = complement(ranges);
    return ranges.empty() ? Ranges{{kEnd, kEnd}} : ranges;
  }

  std::string_view pattern_;
  std::u32string text_;
  size_t at_ = 0;
};

enum class Kind : uint8_t { kEdge, kWord, kOther };

// Where the places lead between two characters of these kinds, without reading either.
std::vector<bool> closure(const std::vector<Place>& places, std::vector<size_t> pending,
                          Kind before, Kind after) {
  const bool is_boundary = (before == Kind::kWord) != (after == Kind::kWord);
  std::vector<bool> reached(places.size());
  while (!pending.empty()) {
    const size_t at = pending.back();
    pending.pop_back();
    if (reached[at]) continue;
    reached[at] = true;
    const auto& [reads, assertion, next] = places[at];
    const bool holds = assertion == '^'   ? before == Kind::kEdge
                       : assertion == '$' ? after == Kind::kEdge
                                          : assertion == 0 || (assertion == 'b') == is_boundary;
    if (reads.empty() && holds) pending.insert(pending.end(), next.begin(), next.end());
  }
  return reached;
}

}  // namespace

// By the subset construction.
Automaton compile_regex(std::string_view pattern) {
  const Parser parser(pattern);
  const std::vector<Place>& places = parser.places;
  const bool looks_around =
      std::ranges::any_of(places, [](const Place& place) { return place.assertion != 0; });
  const Ranges words = looks_around ? word_characters() : Ranges();
  std::set<uint32_t> cuts{0, 1};
  const auto cut_at = [&](const Ranges& ranges) {
    for (const auto& [first, last] : ranges) cuts.insert({first, last + 1});
  };
  cut_at(words);
  for (const Place& place : places) cut_at(place.reads);
  if (cuts.size() > kMostSymbols) parser.fail_size();
  const auto kind_of = [&](char32_t point) {
    return !looks_around            ? Kind::kOther
           : point == 0             ? Kind::kEdge
           : contains(words, point) ? Kind::kWord
                                    : Kind::kOther;
  };

  using State = std::pair<std::vector<size_t>, Kind>;
  std::vector<State> states(1);
  std::map<State, int32_t> numbers;
  const auto number_of = [&](const State& state) {
    if (state.first.empty()) return 0;
    const auto [entry, is_new] = numbers.try_emplace(state, states.size());
    if (is_new) states.push_back(state);
    if (states.size() > kMostStates) parser.fail_size();
    return entry->second;
  };
  Automaton automaton{{cuts.begin(), cuts.end()}};
  for (const char32_t point : cuts) automaton.starts.push_back(number_of({{0}, kind_of(point)}));
  std::vector<std::vector<std::pair<int32_t, bool>>> columns(cuts.size());
  for (; automaton.state_count < std::ssize(states); ++automaton.state_count) {
    const auto [own, before] = states[automaton.state_count];
    std::map<Kind, std::vector<bool>> closures;
    for (const Kind after : {Kind::kEdge, Kind::kWord, Kind::kOther})
      closures[after] = closure(places, own, before, after);
    for (size_t symbol = 0; symbol < cuts.size(); ++symbol) {
      const char32_t point = automaton.first_points[symbol];
      const std::vector<bool>& reached = closures[kind_of(point)];
      std::vector<size_t> next;
      for (size_t at = 0; at < places.size(); ++at) {
        if (reached[at] && contains(places[at].reads, point)) next.push_back(places[at].next[0]);
      }
      columns[symbol].emplace_back(number_of({next, kind_of(point)}), reached[parser.last]);
    }
  }
  for (const auto& column : columns) {
    for (const auto& [next, accepts] : column) {
      automaton.next.push_back(next);
      automaton.accepts.push_back(accepts);
    }
  }
  return automaton;
}

}  // namespace mind::onnx

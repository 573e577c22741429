#include "base/symbols.h"

#include <algorithm>

#include "base/dims.h"
#include "base/error.h"

namespace mind {
namespace {

using Kind = Expression::Kind;
using Relation = Condition::Relation;

constexpr size_t kMostExpressions = 1 << 20;
// An expression that shares its parts can be exponentially longer as text.
constexpr size_t kMostLetters = 200;

struct Interval {
  int64_t low;
  int64_t high;
};

Interval interval_of(Dim dim) { return {low_bound(dim), high_bound(dim)}; }

Interval product(Interval a, Interval b) {
  const auto [low, high] = std::minmax({__int128{a.low} * b.low, __int128{a.low} * b.high,
                                        __int128{a.high} * b.low, __int128{a.high} * b.high});
  return {saturated(low), saturated(high)};
}

// The limits of an i64 stand for no limit.
Interval bounds_of_sum(const Expression& sum) {
  constexpr __int128 kEndless = __int128{1} << 100;
  __int128 low = 0;
  __int128 high = 0;
  for (const Expression::Term& term : sum.terms) {
    Interval range{term.coefficient, term.coefficient};
    for (const Expression* factor : term.factors) range = product(range, interval_of(Dim(factor)));
    low += range.low == INT64_MIN ? -kEndless : range.low;
    high += range.high == INT64_MAX ? kEndless : range.high;
  }
  return {saturated(low), saturated(high)};
}

Interval bounds_of(const Expression& expression) {
  if (expression.kind == Kind::kSum) return bounds_of_sum(expression);
  const Interval a = interval_of(expression.left);
  const Interval b = interval_of(expression.right);
  if (expression.kind == Kind::kMin) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (expression.kind == Kind::kMax) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (expression.kind == Kind::kBroadcast)
    return {std::min(a.low, b.low), std::max(a.high, b.high)};
  const auto divided = [](int64_t number, int64_t divisor) {
    if (number == INT64_MIN || number == INT64_MAX) return number;
    return floor_quotient(number, std::max<int64_t>(divisor, 1)).word();
  };
  return {divided(a.low, a.low < 0 ? b.low : b.high), divided(a.high, a.high < 0 ? b.high : b.low)};
}

void for_each_operand(const Expression& expression, FunctionRef<void(Dim)> visit) {
  visit(expression.left);
  visit(expression.right);
  for (const Expression::Term& term : expression.terms) {
    for (const Expression* factor : term.factors) visit(Dim(factor));
  }
}

// A bound on `factor * atom + constant` is one on the atom, from which later expressions gain.
void narrow_atom(const Expression& sum) {
  const Expression::Term& term = sum.terms[0];
  const bool has_constant = sum.terms.back().factors.empty();
  if (sum.terms.size() != (has_constant ? 2 : 1) || term.factors.size() != 1) return;
  const __int128 constant = has_constant ? sum.terms[1].coefficient : 0;
  if (term.coefficient != 1 && term.coefficient != -1) return;
  const Expression& atom = *term.factors[0];
  const auto narrow = [&](int64_t bound, bool is_low) {
    const int64_t limit = saturated((bound - constant) * term.coefficient);
    if (is_low == (term.coefficient > 0)) {
      atom.low = std::max(atom.low, limit);
    } else {
      atom.high = std::min(atom.high, limit);
    }
  };
  if (sum.low != INT64_MIN) narrow(sum.low, true);
  if (sum.high != INT64_MAX) narrow(sum.high, false);
}

void append_dim(std::string& out, size_t end, Dim dim, bool is_operand);

// The terms of one sign, as positive ones.
void append_terms(std::string& out, size_t end, const Expression& sum, int sign,
                  std::string_view separator, bool is_first) {
  for (const auto& [factors, coefficient] : sum.terms) {
    if ((coefficient > 0) != (sign > 0)) continue;
    if (!std::exchange(is_first, false)) out += separator;
    const uint64_t size = sign * static_cast<uint64_t>(coefficient);
    const bool shows_size = size != 1 || factors.empty();
    if (shows_size) out += cat(size);
    for (size_t i = factors.size(); i-- > 0;) {
      if (shows_size || i + 1 != factors.size()) out += " * ";
      append_dim(out, end, Dim(factors[i]), shows_size || factors.size() > 1);
    }
  }
}

bool has_sign(const Expression& sum, int sign) {
  return std::ranges::any_of(sum.terms, [&](const Expression::Term& term) {
    return (term.coefficient > 0) == (sign > 0);
  });
}

void append_dim(std::string& out, size_t end, Dim dim, bool is_operand) {
  if (dim.is_fixed()) return append_text(out, dim.word());
  if (out.size() > end) return append_text(out, "...");
  const Expression& expression = *dim.expression();
  const Kind kind = expression.kind;
  const bool is_call = kind == Kind::kMin || kind == Kind::kMax || kind == Kind::kBroadcast;
  const bool is_word = kind == Kind::kSymbol && expression.name.find(' ') == std::string::npos;
  const bool has_brackets = is_call || (is_operand && !is_word);
  if (is_call) out += kind == Kind::kMin ? "min" : kind == Kind::kMax ? "max" : "broadcast";
  if (has_brackets) out += '(';
  if (kind == Kind::kSymbol) {
    out += expression.name;
  } else if (kind == Kind::kSum) {
    append_terms(out, end, expression, 1, " + ", true);
    if (!has_sign(expression, 1)) out += '-';
    append_terms(out, end, expression, -1, " - ", !has_sign(expression, 1));
  } else {
    append_dim(out, end, expression.left, !is_call);
    out += is_call ? ", " : " / ";
    append_dim(out, end, expression.right, !is_call);
  }
  if (has_brackets) out += ')';
}

}  // namespace

void append_text(std::string& out, Dim dim) {
  append_dim(out, out.size() + kMostLetters, dim, false);
}

void append_text(std::string& out, const Condition& condition) {
  const char* const relation = condition.relation == Relation::kZero      ? " == "
                               : condition.relation == Relation::kNonZero ? " != "
                                                                          : " <= ";
  const Expression& value = *condition.value.expression();
  if (value.kind != Kind::kSum) return append_text(out, cat(0, relation, condition.value));
  const auto side = [&](int sign) {
    if (!has_sign(value, sign)) out += '0';
    append_terms(out, out.size() + kMostLetters, value, sign, " + ", true);
  };
  const int first = condition.relation == Relation::kNonNegative ? -1 : 1;
  side(first);
  out += relation;
  side(-first);
}

// None is a small multiple of another.
int64_t Symbols::generic_hint(size_t position) {
  return 960 * (23 + 6 * static_cast<int64_t>(position % 1024));
}

Dim Symbols::add(Expression expression) {
  MIND_CHECK(!is_frozen_);
  if (expressions_.size() == kMostExpressions)
    fail(Code::kLimit, "the shapes take over ", kMostExpressions, " expressions to describe");
  expression.table = this;
  expression.index = static_cast<uint32_t>(expressions_.size());
  return Dim(&expressions_.emplace_back(std::move(expression)));
}

Dim Symbols::add_symbol(std::string name, Knowledge knowledge, int64_t hint, int64_t least) {
  return symbols_.emplace_back(add({.name = std::move(name),
                                    .least = least,
                                    .knowledge = knowledge,
                                    .hint = hint,
                                    .low = least,
                                    .high = least < 0 ? -(least + 1) : kMaxElements}));
}

Dim Symbols::intern(Expression expression) {
  MIND_CHECK(!is_frozen_);
  std::vector<int64_t> key{static_cast<int64_t>(expression.kind)};
  for_each_operand(expression, [&](Dim operand) {
    MIND_CHECK(operand.is_fixed() || operand.expression()->table == this);
    key.push_back(operand.word());
    expression.knowledge = std::min(expression.knowledge, knowledge_of(operand));
  });
  for (const auto& [factors, coefficient] : expression.terms)
    key.insert(key.end(), {std::ssize(factors), coefficient});
  const Interval bounds = bounds_of(expression);
  auto entry = interned_.find(key);
  if (entry == interned_.end()) {
    expression.hint = expression.evaluate(hint_of);
    entry = interned_.emplace(std::move(key), add(std::move(expression))).first;
  }
  // Its operands' bounds may have narrowed since it was made.
  const Expression& known = *entry->second.expression();
  known.low = std::max(known.low, bounds.low);
  known.high = std::min(known.high, bounds.high);
  return entry->second;
}

void Symbols::record(const Condition& condition) {
  MIND_CHECK(!is_frozen_);
  ++counts.questions;
  if (only_checks_) return;
  conditions_.push_back(condition);
  const Expression& value = *condition.value.expression();
  if (condition.relation == Relation::kNonZero) {
    value.is_nonzero = true;
    if (value.low == 0) value.low = 1;
    if (value.high == 0) value.high = -1;
  } else {
    value.low = std::max<int64_t>(value.low, 0);
    if (condition.relation == Relation::kZero) value.high = std::min<int64_t>(value.high, 0);
  }
  if (value.kind == Kind::kSum) narrow_atom(value);
}

bool Symbols::has_guards() const {
  return !std::ranges::all_of(conditions_, &Condition::is_requirement);
}

void Symbols::freeze() {
  is_frozen_ = true;
  interned_.clear();
}

Extents::Extents(const Symbols& table, const std::vector<int64_t>& of_symbols) : table_(table) {
  MIND_CHECK(of_symbols.size() == table.symbols().size());
  values_.reserve(table.expressions().size());
  auto next_symbol = of_symbols.begin();
  for (const Expression& expression : table.expressions()) {
    values_.push_back(expression.kind == Kind::kSymbol
                          ? *next_symbol++
                          : expression.evaluate([&](Dim operand) { return (*this)[operand]; }));
  }
}

const Condition* Extents::broken_condition() const {
  for (const Condition& condition : table_.conditions()) {
    if (!condition.holds_for((*this)[condition.value])) return &condition;
  }
  return nullptr;
}

// An explicit stack, because an expression may be deeper than the call stack.
std::optional<Dim> Substitution::find(Dim dim) {
  if (dim.is_fixed()) return dim;
  MIND_CHECK(dim.expression()->table == &table_);
  const auto known = [&](Dim operand) {
    return operand.is_fixed() ? operand : values_[operand.expression()->index];
  };
  if (const std::optional<Dim> value = known(dim)) return value;
  std::vector<const Expression*> pending{dim.expression()};
  while (!pending.empty()) {
    const Expression& next = *pending.back();
    const size_t count = pending.size();
    if (!values_[next.index] && next.kind == Kind::kSymbol) return std::nullopt;
    for_each_operand(next, [&](Dim operand) {
      if (!known(operand)) pending.push_back(operand.expression());
    });
    if (pending.size() != count) continue;
    pending.pop_back();
    if (values_[next.index]) continue;
    bool is_fixed = true;
    const auto value_of = [&](Dim operand) { return known(operand).value_or(0); };
    for_each_operand(next, [&](Dim operand) { is_fixed &= value_of(operand).is_fixed(); });
    values_[next.index] = is_fixed ? Dim(next.evaluate([&](Dim x) { return value_of(x).word(); }))
                                   : rebuild(next, value_of);
  }
  return known(dim);
}

const Condition* Substitution::broken_condition() {
  for (const Condition& condition : table_.conditions()) {
    const std::optional<Dim> value = find(condition.value);
    if (!value) continue;
    const bool holds = condition.relation == Relation::kZero      ? must_equal(*value, 0)
                       : condition.relation == Relation::kNonZero ? *value != 0
                                                                  : must_be_at_most(0, *value);
    if (!holds) return &condition;
  }
  return nullptr;
}

std::vector<Dim> symbols_in(List<Dim> values) {
  std::vector<Dim> symbols;
  const Symbols* table = nullptr;
  std::vector<bool> is_used;
  for (const Dim value : values) {
    if (value.is_fixed()) continue;
    table = value.expression()->table;
    is_used.resize(table->expressions().size());
    is_used[value.expression()->index] = true;
  }
  for (size_t index = is_used.size(); index-- > 0;) {
    if (!is_used[index]) continue;
    const Expression& expression = table->expressions()[index];
    if (expression.kind == Kind::kSymbol) symbols.insert(symbols.begin(), Dim(&expression));
    for_each_operand(expression, [&](Dim operand) {
      if (!operand.is_fixed()) is_used[operand.expression()->index] = true;
    });
  }
  return symbols;
}

Dim rebuild(const Expression& expression, FunctionRef<Dim(Dim)> value_of) {
  if (expression.kind == Kind::kSum) {
    Dim sum;
    for (const Expression::Term& term : expression.terms) {
      Dim product = term.coefficient;
      for (const Expression* factor : term.factors)
        product = symbolic::multiply(product, value_of(Dim(factor)));
      sum = symbolic::add(sum, product, 1);
    }
    return sum;
  }
  const Dim a = value_of(expression.left);
  const Dim b = value_of(expression.right);
  if (expression.kind == Kind::kQuotient) return high_bound(b) <= 0 ? Dim(0) : floor_quotient(a, b);
  // Where they do not broadcast, the node that needs them to says so.
  if (expression.kind == Kind::kBroadcast) return broadcast_extents(a, b).value_or(a);
  return expression.kind == Kind::kMin ? min_of(a, b) : max_of(a, b);
}

}  // namespace mind

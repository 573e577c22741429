// The symbols of one graph, the expressions over them, and the conditions under which the graph
// holds. One thread at a time adds to a table, and any may read it once it is frozen.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "base/dim.h"
#include "base/function_ref.h"
#include "base/list.h"

namespace mind {

class Symbols;

// What is known of a symbol's value while a graph is staged. An expression has the least that is
// known of any of its symbols.
enum class Knowledge : uint8_t {
  kOpen,      // Nothing, so a requirement is assumed to hold and pinning is an error.
  kDistinct,  // Likewise, but the program says that it is a dimension of its own.
  kGiven,     // The hint is its value in the present call.
};

// A table holds each expression once. A sum is a polynomial in the other kinds, which are atoms.
struct Expression {
  enum class Kind : uint8_t { kSymbol, kSum, kQuotient, kMin, kMax, kBroadcast };

  struct Term {
    std::vector<const Expression*> factors;  // Atoms, newest first. A constant has none.
    int64_t coefficient = 0;
  };

  Kind kind = Kind::kSymbol;
  Dim left;
  Dim right;
  std::vector<Term> terms;
  std::string name;  // These two are a symbol's.
  int64_t least = 0;

  Symbols* table = nullptr;
  uint32_t index = 0;  // Operands come first.
  Knowledge knowledge = Knowledge::kGiven;
  int64_t hint = 0;
  // What the bounds of the symbols and the conditions so far prove.
  mutable int64_t low = INT64_MIN;
  mutable int64_t high = INT64_MAX;
  mutable bool is_nonzero = false;

  // Saturates. `value_of` takes an operand.
  template <class ValueOf>
  int64_t evaluate(const ValueOf& value_of) const;
};

struct Condition {
  enum class Relation : uint8_t { kZero, kNonZero, kNonNegative };

  Dim value;
  Relation relation = Relation::kZero;
  bool is_requirement = false;

  bool holds_for(int64_t number) const {
    return relation == Relation::kNonNegative ? number >= 0
                                              : (number == 0) == (relation == Relation::kZero);
  }
};
// Such as "length <= 512".
void append_text(std::string& out, const Condition& condition);

class Symbols : public std::enable_shared_from_this<Symbols> {
 public:
  // A table that only checks a program keeps no conditions, so that what one branch assumes does
  // not reach the others, and it lets a guess be pinned.
  explicit Symbols(bool only_checks = false) : only_checks_(only_checks) {}
  bool only_checks() const { return only_checks_; }

  // Within its scope the hints answer every question, and no answer is recorded.
  class Unguarded {
   public:
    explicit Unguarded(Symbols& table)
        : table_(table), outer_(std::exchange(table.only_checks_, true)) {}
    ~Unguarded() { table_.only_checks_ = outer_; }
    Unguarded(const Unguarded&) = delete;
    Unguarded& operator=(const Unguarded&) = delete;

   private:
    Symbols& table_;
    bool outer_;
  };

  // A hint that stands for any large extent: heads, strides and windows divide it.
  static int64_t generic_hint(size_t position);

  // With a negative `least`, it is any integer of that size, and otherwise an extent.
  Dim add_symbol(std::string name, Knowledge knowledge, int64_t hint, int64_t least = 0);

  // In the order of their making.
  const std::vector<Dim>& symbols() const { return symbols_; }
  const std::deque<Expression>& expressions() const { return expressions_; }
  const std::vector<Condition>& conditions() const { return conditions_; }
  bool has_guards() const;

  // Of the questions that the bounds did not settle.
  struct Counts {
    int64_t questions = 0;
    int64_t guesses = 0;  // The answer rests on a hint that is only a guess.
    int64_t pinned_guesses = 0;
  } counts;

  // From here on, a question that would add to the table is an internal error.
  void freeze();

  // For dim.cc.
  Dim intern(Expression expression);
  void record(const Condition& condition);

 private:
  Dim add(Expression expression);

  std::deque<Expression> expressions_;
  std::vector<Dim> symbols_;
  std::vector<Condition> conditions_;
  std::map<std::vector<int64_t>, Dim> interned_;
  bool only_checks_;
  bool is_frozen_ = false;
};

// The values of all of a table's expressions, for one value of each symbol.
class Extents {
 public:
  Extents(const Symbols& table, const std::vector<int64_t>& of_symbols);

  int64_t operator[](Dim dim) const {
    return dim.is_fixed() ? dim.word() : values_[dim.expression()->index];
  }
  // The first of the table's conditions that fails, or null.
  const Condition* broken_condition() const;

 private:
  const Symbols& table_;
  std::vector<int64_t> values_;
};

// The same for symbols that are given one after another, as numbers or as another table's
// expressions.
class Substitution {
 public:
  explicit Substitution(const Symbols& table)
      : table_(table), values_(table.expressions().size()) {}

  void set(Dim symbol, Dim value) { values_[symbol.expression()->index] = value; }
  // None if one of its symbols has no value yet.
  std::optional<Dim> find(Dim dim);
  // Asks for the conditions whose symbols all have values, and gives the first that fails, or null.
  const Condition* broken_condition();

 private:
  const Symbols& table_;
  std::vector<std::optional<Dim>> values_;
};

// The expression over other operands, which `value_of` gives.
Dim rebuild(const Expression& expression, FunctionRef<Dim(Dim)> value_of);

// Those that the values depend on, in the order of their making.
std::vector<Dim> symbols_in(List<Dim> values);

// What the conditions so far prove of a value.
inline int64_t low_bound(Dim dim) { return dim.is_fixed() ? dim.word() : dim.expression()->low; }
inline int64_t high_bound(Dim dim) { return dim.is_fixed() ? dim.word() : dim.expression()->high; }
// Its value in the present call, or a guess. It records nothing, so no result may depend on it.
inline int64_t hint_of(Dim dim) { return dim.is_fixed() ? dim.word() : dim.expression()->hint; }
inline bool is_pinned(Dim dim) { return low_bound(dim) == high_bound(dim); }
inline Knowledge knowledge_of(Dim dim) {
  return dim.is_fixed() ? Knowledge::kGiven : dim.expression()->knowledge;
}

constexpr int64_t saturated(__int128 number) {
  return number < INT64_MIN   ? INT64_MIN
         : number > INT64_MAX ? INT64_MAX
                              : static_cast<int64_t>(number);
}

template <class ValueOf>
int64_t Expression::evaluate(const ValueOf& value_of) const {
  if (kind == Kind::kSum) {
    __int128 sum = 0;
    for (const Term& term : terms) {
      int64_t product = term.coefficient;
      for (const Expression* factor : term.factors)
        product = saturated(__int128{product} * value_of(Dim(factor)));
      sum += product;
    }
    return saturated(sum);
  }
  const int64_t a = value_of(left);
  const int64_t b = value_of(right);
  if (kind == Kind::kQuotient) return b <= 0 ? 0 : a / b - (a % b < 0 ? 1 : 0);
  if (kind == Kind::kBroadcast) return a == 1 ? b : a;
  return (a < b) == (kind == Kind::kMin) ? a : b;
}

}  // namespace mind

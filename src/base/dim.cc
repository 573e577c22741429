// The algebra of extents. Sums are kept as polynomials in one normal form, so that equal ones are
// the same expression, and comparisons are proved from intervals.
#include "base/dim.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/symbols.h"

namespace mind {
namespace symbolic {
namespace {

using Kind = Expression::Kind;
using Relation = Condition::Relation;
using Term = Expression::Term;
using Factors = std::vector<const Expression*>;

// Past these, the operands are pinned. Products of sums could otherwise grow without bound.
constexpr size_t kMostTerms = 64;
constexpr size_t kMostFactors = 24;
// How many minima and maxima a proof looks into, one within another.
constexpr int kProofDepth = 3;
// A guess may stand for an expression that has so few values, as a remainder does.
constexpr int64_t kMostGuessedValues = 64;

bool is_newer(const Expression* a, const Expression* b) { return a->index > b->index; }

// By degree and then by factors. That order survives multiplication, as division needs it to.
bool leads(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, is_newer);
}

class Polynomial {
 public:
  Polynomial() = default;
  explicit Polynomial(Dim dim) {
    const Expression* const expression = dim.expression();
    if (expression == nullptr || expression->low == expression->high) {
      add({{}, low_bound(dim)});
    } else if (expression->kind != Kind::kSum) {
      add({{expression}, 1});
    } else {
      for (Term term : expression->terms) add(without_pinned_factors(std::move(term)));
    }
  }

  void add(Term term) {
    const auto place = std::ranges::lower_bound(terms, term, leads);
    if (place == terms.end() || place->factors != term.factors) {
      if (term.coefficient != 0) terms.insert(place, std::move(term));
      is_too_large |= terms.size() > kMostTerms;
      return;
    }
    is_too_large |=
        __builtin_add_overflow(place->coefficient, term.coefficient, &place->coefficient);
    if (place->coefficient == 0) terms.erase(place);
  }

  void add_product(const Polynomial& other, const Term& multiplier) {
    is_too_large |= other.is_too_large;
    for (const Term& term : other.terms) {
      Term product;
      std::ranges::merge(term.factors, multiplier.factors, std::back_inserter(product.factors),
                         is_newer);
      is_too_large |=
          __builtin_mul_overflow(term.coefficient, multiplier.coefficient, &product.coefficient) ||
          product.factors.size() > kMostFactors;
      if (!is_too_large) add(std::move(product));
    }
  }

  Dim to_dim() const {
    if (terms.empty()) return 0;
    const Term& first = terms[0];
    if (first.factors.empty()) return first.coefficient;
    if (terms.size() == 1 && first.coefficient == 1 && first.factors.size() == 1)
      return Dim(first.factors[0]);
    const Dim sum = first.factors[0]->table->intern({.kind = Kind::kSum, .terms = terms});
    return low_bound(sum) == high_bound(sum) ? Dim(low_bound(sum)) : sum;
  }

  std::vector<Term> terms;
  bool is_too_large = false;

 private:
  Term without_pinned_factors(Term term) {
    std::erase_if(term.factors, [&](const Expression* factor) {
      if (factor->low != factor->high) return false;
      is_too_large |= __builtin_mul_overflow(term.coefficient, factor->low, &term.coefficient);
      return true;
    });
    return term;
  }
};

Polynomial sum_of(Dim a, Dim b, int64_t factor) {
  Polynomial sum(a);
  sum.add_product(Polynomial(b), {{}, factor});
  return sum;
}

Dim atom(Kind kind, Dim left, Dim right) {
  Symbols& table = *(left.is_fixed() ? right : left).expression()->table;
  const Dim made = table.intern({.kind = kind, .left = left, .right = right});
  return low_bound(made) == high_bound(made) ? Dim(low_bound(made)) : made;
}

// The expression, if it is an atom of this kind.
const Expression* as_atom(Dim dim, Kind kind) {
  return !dim.is_fixed() && dim.expression()->kind == kind ? dim.expression() : nullptr;
}

std::optional<Dim> exact_quotient(Dim a, Dim b) {
  const Polynomial divisor(b);
  Polynomial rest(a);
  Polynomial quotient;
  if (divisor.terms.empty()) return std::nullopt;
  const Term& lead = divisor.terms[0];
  while (!rest.terms.empty()) {
    const Term& next = rest.terms[0];
    if (rest.is_too_large || quotient.is_too_large || next.coefficient == INT64_MIN ||
        next.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(next.factors, lead.factors, is_newer)) {
      return std::nullopt;
    }
    Term part{{}, next.coefficient / lead.coefficient};
    std::ranges::set_difference(next.factors, lead.factors, std::back_inserter(part.factors),
                                is_newer);
    rest.add_product(divisor, {part.factors, -part.coefficient});
    quotient.add(std::move(part));
  }
  return rest.is_too_large ? std::nullopt : std::optional(quotient.to_dim());
}

// Whole multiples leave the quotient, and common factors cancel, so that equal ones look alike.
Dim floor_by_number(Dim a, int64_t divisor) {
  Polynomial whole;
  Polynomial rest;
  int64_t common = divisor;
  for (Term& term : Polynomial(a).terms) {
    const int64_t remainder = term.coefficient % divisor;
    if (term.factors.empty()) {
      whole.add({{}, term.coefficient / divisor - (remainder < 0 ? 1 : 0)});
      rest.add({{}, remainder < 0 ? remainder + divisor : remainder});
    } else if (remainder == 0) {
      whole.add({term.factors, term.coefficient / divisor});
    } else {
      common = std::gcd(common, remainder);
      rest.add(std::move(term));
    }
  }
  for (Term& term : rest.terms) term.coefficient /= common;
  std::erase_if(rest.terms, [](const Term& term) { return term.coefficient == 0; });
  const Dim numerator = rest.to_dim();
  if (numerator.is_fixed())
    return add(whole.to_dim(), floor_quotient(numerator, divisor / common), 1);
  return add(whole.to_dim(), atom(Kind::kQuotient, numerator, divisor / common), 1);
}

// Of the two operands of a minimum or a maximum, one is its value.
bool is_non_negative(Dim value, int depth) {
  if (low_bound(value) >= 0 || high_bound(value) < 0 || depth == 0 || hint_of(value) < 0)
    return low_bound(value) >= 0;
  const Polynomial whole(value);
  for (const Term& term : whole.terms) {
    const Expression* const inner = term.factors.size() == 1 ? term.factors[0] : nullptr;
    if (inner == nullptr || (inner->kind != Kind::kMin && inner->kind != Kind::kMax)) continue;
    const auto holds_with = [&](Dim operand) {
      Polynomial changed = whole;
      changed.add_product(sum_of(operand, Dim(inner), -1), {{}, term.coefficient});
      return !changed.is_too_large && is_non_negative(changed.to_dim(), depth - 1);
    };
    const bool either_will_do = (inner->kind == Kind::kMax) == (term.coefficient > 0);
    return either_will_do ? holds_with(inner->left) || holds_with(inner->right)
                          : holds_with(inner->left) && holds_with(inner->right);
  }
  return false;
}

// a - b, less any factor that all its terms share. None if it is too large to form.
std::optional<Dim> reduced_difference(Dim a, Dim b, bool keeps_sign) {
  Polynomial difference = sum_of(a, b, -1);
  const auto is_least = [](const Term& term) { return term.coefficient == INT64_MIN; };
  if (difference.is_too_large || std::ranges::any_of(difference.terms, is_least))
    return std::nullopt;
  int64_t common = 0;
  for (const Term& term : difference.terms) {
    if (!keeps_sign || !term.factors.empty()) common = std::gcd(common, term.coefficient);
  }
  if (common == 0) return difference.to_dim();
  // Rounding the constant down keeps the meaning of "at least 0".
  const int64_t sign = !keeps_sign && difference.terms[0].coefficient < 0 ? -1 : 1;
  for (Term& term : difference.terms)
    term.coefficient = sign * (term.coefficient / common - (term.coefficient % common < 0 ? 1 : 0));
  std::erase_if(difference.terms, [](const Term& term) { return term.coefficient == 0; });
  return difference.to_dim();
}

bool is_number_or_symbol(Dim value) {
  return value.is_fixed() || value.expression()->kind == Kind::kSymbol;
}

// Whether it is known if the two are equal, or if either is 1.
bool are_decided(Dim a, Dim b) {
  const Knowledge knowledge = std::min(knowledge_of(a), knowledge_of(b));
  return knowledge == Knowledge::kGiven ||
         (knowledge == Knowledge::kDistinct && is_number_or_symbol(a) && is_number_or_symbol(b));
}

Symbols& table_of(Dim dim) { return *dim.expression()->table; }

}  // namespace

Dim add(Dim a, Dim b, int64_t factor) {
  if (b.word() == 0) return a;
  const Polynomial sum = sum_of(a, b, factor);
  if (!sum.is_too_large) return sum.to_dim();
  return saturated(__int128{int64_t{a}} + __int128{factor} * int64_t{b});
}

Dim multiply(Dim a, Dim b) {
  if (a.word() == 1 || b.word() == 1) return a.word() == 1 ? b : a;
  const Polynomial left(a);
  const Polynomial right(b);
  Polynomial product;
  for (const Term& term : right.terms) product.add_product(left, term);
  if (!product.is_too_large && !right.is_too_large) return product.to_dim();
  return saturated(__int128{int64_t{a}} * int64_t{b});
}

Dim floor_divide(Dim a, Dim b) {
  if (low_bound(b) == high_bound(b)) {
    MIND_CHECK(low_bound(b) > 0);
    return Polynomial(a).is_too_large ? floor_quotient(int64_t{a}, low_bound(b))
                                      : floor_by_number(a, low_bound(b));
  }
  if (const std::optional<Dim> quotient = exact_quotient(a, b)) return *quotient;
  return atom(Kind::kQuotient, a, b);
}

// As C's, so the sign matters unless nothing remains.
Dim divide(Dim a, Dim b) {
  MIND_CHECK(b != 0);
  if (const std::optional<Dim> quotient = exact_quotient(a, b)) return *quotient;
  if (b < 0) return b == INT64_MIN ? Dim(0) : -divide(a, -b);
  return a >= 0 ? floor_quotient(a, b) : -floor_quotient(add(0, a, -1), b);
}

Dim extreme(Dim a, Dim b, bool is_max) {
  if (surely_at_most(a, b)) return is_max ? b : a;
  if (surely_at_most(b, a)) return is_max ? a : b;
  if (a.is_fixed() || (!b.is_fixed() && is_newer(a.expression(), b.expression()))) std::swap(a, b);
  return atom(is_max ? Kind::kMax : Kind::kMin, a, b);
}

bool is_equal(Dim a, Dim b, Asking asking) {
  if (a.word() == b.word()) return true;
  if (high_bound(a) < low_bound(b) || high_bound(b) < low_bound(a)) return false;
  if (asking == Asking::kProof && hint_of(a) != hint_of(b)) return false;
  const std::optional<Dim> difference = reduced_difference(a, b, false);
  if (!difference) return asking != Asking::kProof && int64_t{a} == int64_t{b};
  const Dim value = *difference;
  if (low_bound(value) > 0 || high_bound(value) < 0) return false;
  if (low_bound(value) == high_bound(value)) return true;
  if (asking == Asking::kProof || value.expression()->is_nonzero) return false;

  const Knowledge knowledge = knowledge_of(value);
  const bool must_differ = knowledge == Knowledge::kDistinct && are_decided(a, b);
  const bool is_guessed = knowledge != Knowledge::kGiven && !must_differ;
  const bool holds =
      (is_guessed && asking == Asking::kRequirement) || (!must_differ && hint_of(value) == 0);
  if (is_guessed && asking == Asking::kGuard) ++table_of(value).counts.guesses;
  table_of(value).record({value, holds ? Relation::kZero : Relation::kNonZero,
                          holds && asking == Asking::kRequirement});
  return holds;
}

bool is_at_most(Dim a, Dim b, Asking asking) {
  if (a.word() == b.word() || high_bound(a) <= low_bound(b)) return true;
  if (low_bound(a) > high_bound(b)) return false;
  if (asking == Asking::kProof && hint_of(a) > hint_of(b)) return false;
  const std::optional<Dim> difference = reduced_difference(b, a, true);
  if (!difference) return asking != Asking::kProof && int64_t{a} <= int64_t{b};
  const Dim value = *difference;
  if (is_non_negative(value, kProofDepth)) return true;
  if (asking == Asking::kProof) return false;
  const Dim opposite = add(-1, value, -1);
  if (is_non_negative(opposite, kProofDepth)) return false;

  const bool is_guessed = knowledge_of(value) != Knowledge::kGiven;
  const bool holds = (is_guessed && asking == Asking::kRequirement) || hint_of(value) >= 0;
  if (is_guessed && asking == Asking::kGuard) ++table_of(value).counts.guesses;
  table_of(value).record(
      {holds ? value : opposite, Relation::kNonNegative, holds && asking == Asking::kRequirement});
  return holds;
}

std::optional<Dim> broadcast(Dim a, Dim b) {
  // The older of two equal expressions tends to be the simpler.
  if (b.is_fixed() || (!a.is_fixed() && is_newer(a.expression(), b.expression()))) std::swap(a, b);
  if (surely_equal(a, b)) return a;
  // As when a table of positions is cut to the length of a sequence.
  const Expression* const cut = as_atom(b, Kind::kMin);
  if (cut != nullptr && cut->left.word() == a.word() && low_bound(cut->right) > 1)
    return must_be_at_most(a, cut->right) ? std::optional(a) : std::nullopt;
  if (are_decided(a, b)) {
    if (a == b || b == 1) return a;
    return a == 1 ? std::optional(b) : std::nullopt;
  }
  if (a.is_fixed()) return broadcasts_to(b, a) ? std::optional(a) : std::nullopt;
  const Expression* const joined = as_atom(b, Kind::kBroadcast);
  if (joined != nullptr && (joined->left.word() == a.word() || joined->right.word() == a.word()))
    return b;
  return atom(Kind::kBroadcast, a, b);
}

bool broadcasts_to(Dim from, Dim to) {
  if (are_decided(from, to)) return from == to || from == 1;
  if (surely_equal(from, to)) return true;
  if (low_bound(from) > 1 || high_bound(from) < 1) return must_equal(from, to);
  const Expression* const joined = as_atom(to, Kind::kBroadcast);
  if (joined != nullptr &&
      (joined->left.word() == from.word() || joined->right.word() == from.word()))
    return true;
  return must_equal((from - 1) * (from - to), 0);
}

}  // namespace symbolic

bool stays_within(Dim a, int64_t least, int64_t most) {
  const bool is_within = hint_of(a) >= least && hint_of(a) <= most;
  return is_within ? must_be_in(a, least, most) : a >= least && a <= most;
}

int64_t Dim::pin() const {
  const Expression& value = *expression();
  if (value.low == value.high) return value.low;
  if (value.knowledge != Knowledge::kGiven) {
    ++value.table->counts.pinned_guesses;
    if (value.table->only_checks()) return value.hint;
    if (__int128{value.high} - value.low > symbolic::kMostGuessedValues)
      fail(Code::kNotConstant, "this needs the value of ", *this, ", which is open");
  }
  // A saturated hint is not the value.
  if (value.hint == INT64_MIN || value.hint == INT64_MAX)
    fail(Code::kLimit, "the extent ", *this, " is out of range");
  Expression difference{.kind = Expression::Kind::kSum, .terms = value.terms};
  if (value.kind != Expression::Kind::kSum) difference.terms = {{{&value}, 1}};
  if (!difference.terms.back().factors.empty()) difference.terms.emplace_back();
  int64_t& constant = difference.terms.back().coefficient;
  constant = saturated(__int128{constant} - value.hint);
  if (constant == 0) difference.terms.pop_back();
  const Dim guarded = value.hint == 0 ? *this : value.table->intern(std::move(difference));
  value.table->record({guarded, Condition::Relation::kZero});
  return value.low = value.high = value.hint;
}

}  // namespace mind

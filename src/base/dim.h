// An extent, or an integer made from extents. It is a plain number, or else an expression over
// symbols, so that one graph serves many shapes.
//
// Code is written as for numbers. Arithmetic builds expressions. A comparison is answered for the
// extents of the present call, and its answer is recorded as a guard, which other extents must pass
// to use the graph. Conversion to an integer pins the value with a guard. So any code is right, and
// the functions at the end serve only to record fewer guards.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>

namespace mind {

struct Expression;

class Dim {
 public:
  constexpr Dim() = default;
  // A number among the words that stand for expressions becomes the nearest other one. Both are
  // below -2^62, and so equally far out of any range.
  template <std::integral T>
  constexpr Dim(T number)
      : word_(is_expression(static_cast<int64_t>(number)) ? kTag - 1 : number) {}
  explicit Dim(const Expression* expression)
      : word_(kTag | reinterpret_cast<int64_t>(expression)) {}

  constexpr bool is_fixed() const { return !is_expression(word_); }
  // Null if it is fixed.
  const Expression* expression() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return is_fixed() ? nullptr : reinterpret_cast<const Expression*>(word_ ^ kTag);
  }
  operator int64_t() const { return is_fixed() ? word_ : pin(); }

  // For attributes and kernel specs, which hold plain integers. Equal words mean equal values.
  constexpr int64_t word() const { return word_; }
  static constexpr bool is_expression(int64_t word) { return word >> 56 == kTag >> 56; }
  static constexpr Dim from_word(int64_t word) {
    Dim dim;
    dim.word_ = word;
    return dim;
  }

 private:
  static constexpr int64_t kTag = int64_t{-127} * (int64_t{1} << 56);

  int64_t pin() const;

  int64_t word_ = 0;
};

// Such as "2 * batch + 1".
void append_text(std::string& out, Dim dim);

// The slow paths, for operands of which at least one is an expression.
namespace symbolic {
Dim add(Dim a, Dim b, int64_t factor);  // a + factor * b
Dim multiply(Dim a, Dim b);
Dim divide(Dim a, Dim b);
Dim floor_divide(Dim a, Dim b);
Dim extreme(Dim a, Dim b, bool is_max);

// What becomes of a question that the symbols' bounds do not settle.
enum class Asking : uint8_t { kGuard, kRequirement, kProof };
bool is_equal(Dim a, Dim b, Asking asking);
bool is_at_most(Dim a, Dim b, Asking asking);

std::optional<Dim> broadcast(Dim a, Dim b);
bool broadcasts_to(Dim from, Dim to);
}  // namespace symbolic

constexpr bool are_fixed(Dim a, Dim b) { return a.is_fixed() && b.is_fixed(); }

// Templates, so that they are preferred to the built-in operators on a pinned value.
template <class A, class B>
concept DimOperands = (std::same_as<A, Dim> && (std::same_as<B, Dim> || std::integral<B>)) ||
                      (std::integral<A> && std::same_as<B, Dim>);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MIND_DIM_OPERATOR(Result, op, otherwise)                       \
  template <class A, class B>                                          \
  requires DimOperands<A, B> Result operator op(A left, B right) {     \
    const Dim a = left;                                                \
    const Dim b = right;                                               \
    return are_fixed(a, b) ? Result(a.word() op b.word()) : otherwise; \
  }
// NOLINTEND(bugprone-macro-parentheses)
MIND_DIM_OPERATOR(Dim, +, symbolic::add(a, b, 1))
MIND_DIM_OPERATOR(Dim, -, symbolic::add(a, b, -1))
MIND_DIM_OPERATOR(Dim, *, symbolic::multiply(a, b))
MIND_DIM_OPERATOR(Dim, /, symbolic::divide(a, b))
MIND_DIM_OPERATOR(Dim, %, symbolic::add(a, a / b * b, -1))
MIND_DIM_OPERATOR(bool, ==, symbolic::is_equal(a, b, symbolic::Asking::kGuard))
MIND_DIM_OPERATOR(bool, !=, !symbolic::is_equal(a, b, symbolic::Asking::kGuard))
MIND_DIM_OPERATOR(bool, <, !symbolic::is_at_most(b, a, symbolic::Asking::kGuard))
MIND_DIM_OPERATOR(bool, >, !symbolic::is_at_most(a, b, symbolic::Asking::kGuard))
MIND_DIM_OPERATOR(bool, <=, symbolic::is_at_most(a, b, symbolic::Asking::kGuard))
MIND_DIM_OPERATOR(bool, >=, symbolic::is_at_most(b, a, symbolic::Asking::kGuard))
#undef MIND_DIM_OPERATOR

inline Dim operator-(Dim a) { return 0 - a; }
inline Dim& operator+=(Dim& a, Dim b) { return a = a + b; }
inline Dim& operator-=(Dim& a, Dim b) { return a = a - b; }
inline Dim& operator*=(Dim& a, Dim b) { return a = a * b; }

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// These record no guard. A divisor is positive.
inline Dim floor_quotient(Dim a, Dim b) {
  if (!are_fixed(a, b)) return symbolic::floor_divide(a, b);
  return a.word() / b.word() - (a.word() % b.word() < 0 ? 1 : 0);
}
template <class A, class B>
requires DimOperands<A, B> Dim ceil_div(A a, B b) { return floor_quotient(a + b - 1, b); }
inline Dim max_of(Dim a, Dim b) {
  if (!are_fixed(a, b)) return symbolic::extreme(a, b, true);
  return a.word() < b.word() ? b : a;
}
inline Dim min_of(Dim a, Dim b) {
  if (!are_fixed(a, b)) return symbolic::extreme(a, b, false);
  return a.word() < b.word() ? a : b;
}
inline Dim clamped(Dim a, Dim low, Dim high) { return min_of(max_of(a, low), high); }

// For a shortcut that changes no result: whether this holds for all extents.
inline bool surely_equal(Dim a, Dim b) {
  return a.word() == b.word() ||
         (!are_fixed(a, b) && symbolic::is_equal(a, b, symbolic::Asking::kProof));
}
inline bool surely_at_most(Dim a, Dim b) {
  if (are_fixed(a, b)) return a.word() <= b.word();
  return symbolic::is_at_most(a, b, symbolic::Asking::kProof);
}

// For a check whose failure is an error. It records a requirement and not a guard: other extents
// need no other graph, since they are the caller's mistake.
inline bool must_equal(Dim a, Dim b) {
  return a.word() == b.word() ||
         (!are_fixed(a, b) && symbolic::is_equal(a, b, symbolic::Asking::kRequirement));
}
inline bool must_be_at_most(Dim a, Dim b) {
  if (are_fixed(a, b)) return a.word() <= b.word();
  return symbolic::is_at_most(a, b, symbolic::Asking::kRequirement);
}
inline bool must_be_in(Dim a, Dim least, Dim most) {
  return must_be_at_most(least, a) && must_be_at_most(a, most);
}
// For a choice between two ways, of which the first is for all ordinary extents. If the present
// ones take it, an open extent is required to.
bool stays_within(Dim a, int64_t least, int64_t most);
inline bool must_divide(Dim divisor, Dim a) {
  return must_be_at_most(1, divisor) && must_equal(floor_quotient(a, divisor) * divisor, a);
}
inline bool must_broadcast_to(Dim from, Dim to) {
  return from.word() == to.word() || from.word() == 1 ||
         (!are_fixed(from, to) && symbolic::broadcasts_to(from, to));
}

// The extent that the two broadcast to, if they do.
inline std::optional<Dim> broadcast_extents(Dim a, Dim b) {
  if (a.word() == b.word() || b.word() == 1) return a;
  if (a.word() == 1) return b;
  return are_fixed(a, b) ? std::nullopt : symbolic::broadcast(a, b);
}

}  // namespace mind

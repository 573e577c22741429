#include "model/stored_symbols.h"

#include "ir/measure.h"

namespace mind {
namespace {

using Kind = Expression::Kind;

// Expression i is stored as this plus i. `Dim` has no number in that range.
constexpr int64_t kFirstExpression = int64_t{-127} * (int64_t{1} << 56);
static_assert(Dim::is_expression(kFirstExpression));

// The stored numbers of these two are those of the enumerators.
static_assert(static_cast<int>(Kind::kBroadcast) == 5);
static_assert(static_cast<int>(Condition::Relation::kNonNegative) == 2);

}  // namespace

int64_t stored_word(Dim dim) {
  return dim.is_fixed() ? dim.word() : kFirstExpression + dim.expression()->index;
}

void write_symbols(ByteWriter& out, const Symbols& table) {
  out.size(table.expressions().size());
  for (const Expression& expression : table.expressions()) {
    out.integer(static_cast<int>(expression.kind));
    if (expression.kind == Kind::kSymbol) {
      out.text(expression.name);
      out.integer(expression.least < 0 ? 1 : 0);
    } else if (expression.kind == Kind::kSum) {
      out.size(expression.terms.size());
      for (const auto& [factors, coefficient] : expression.terms) {
        out.integer(coefficient);
        out.size(factors.size());
        for (const Expression* factor : factors) out.integer(factor->index);
      }
    } else {
      out.integer(stored_word(expression.left));
      out.integer(stored_word(expression.right));
    }
  }
  out.size(table.conditions().size());
  for (const Condition& condition : table.conditions()) {
    out.integer(condition.value.expression()->index);
    out.integer(static_cast<int>(condition.relation));
  }
}

SymbolReader::SymbolReader(ByteReader& in) : in_(in) {
  for (size_t left = in.count(); left > 0; --left) expressions_.push_back(read_expression());
  for (size_t left = in.count(); left > 0; --left) {
    const Condition condition{expressions_[in.integer_below(std::ssize(expressions_))],
                              static_cast<Condition::Relation>(in.integer_below(3)), true};
    if (condition.value.is_fixed()) {
      in.require(condition.holds_for(condition.value));
    } else {
      table_->record(condition);
    }
  }
}

Dim SymbolReader::find(int64_t stored) const {
  if (!Dim::is_expression(stored)) return stored;
  in_.require(stored - kFirstExpression < std::ssize(expressions_));
  return expressions_[stored - kFirstExpression];
}

Dim SymbolReader::read_expression() {
  Expression expression{
      static_cast<Kind>(in_.integer_below(static_cast<int>(Kind::kBroadcast) + 1))};
  if (expression.kind == Kind::kSymbol) {
    std::string name(in_.text());
    const int64_t least = in_.integer_below(2) == 0 ? 0 : -kMostMeasured - 1;
    return table_->add_symbol(std::move(name), Knowledge::kOpen,
                              Symbols::generic_hint(table_->symbols().size()), least);
  }
  if (expression.kind != Kind::kSum) {
    expression.left = find(in_.integer());
    expression.right = find(in_.integer());
    return rebuild(expression, [](Dim operand) { return operand; });
  }
  Dim sum;
  for (size_t terms = in_.count(); terms > 0; --terms) {
    Dim product = in_.integer();
    for (size_t factors = in_.count(); factors > 0; --factors) {
      product =
          symbolic::multiply(product, expressions_[in_.integer_below(std::ssize(expressions_))]);
    }
    sum = symbolic::add(sum, product, 1);
  }
  return sum;
}

}  // namespace mind

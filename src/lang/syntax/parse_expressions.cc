#include "lang/syntax/parser.h"

namespace mind::lang {
namespace {

constexpr int kComparison = 3;

int precedence_of(Operator op) {
  using enum Operator;
  switch (op) {
    case kOr: return 1;
    case kAnd: return 2;
    case kBitOr: return 4;
    case kBitXor: return 5;
    case kBitAnd: return 6;
    case kShiftLeft:
    case kShiftRight: return 7;
    case kAdd:
    case kSub: return 8;
    case kMul:
    case kDiv:
    case kRem:
    case kMatMul: return 9;
    default: return kComparison;
  }
}

}  // namespace

bool Parser::at_operand() const {
  switch (peek().kind) {
    case Token::kName:
    case Token::kNumber:
    case Token::kTypedNumber:
    case Token::kString:
    case Token::kTrue:
    case Token::kFalse:
    case Token::kOpenParen:
    case Token::kOpenBracket:
    case Token::kIf:
    case Token::kBang: return true;
    default: return at(Operator::kSub);
  }
}

Syntax* Parser::expression() {
  const auto at_dots = [&] { return at(Token::kDotDot) || at(Token::kDotDotEqual); };
  Syntax* start = at_dots() ? nullptr : binary(0);
  if (!at_dots() || (start != nullptr && peek().starts_line)) return start;
  const Token& dots = take();
  Syntax* range =
      tree_.make(Syntax::kRange, dots.span, {start, at_operand() ? binary(0) : nullptr, nullptr});
  range->flags = dots.kind == Token::kDotDotEqual ? Syntax::kInclusive : 0;
  return range;
}

// With no semicolon before it, a line such as `-x` or `|x| x + 1` is a statement of its own, unless
// it is indented or its operator is followed by a space.
bool Parser::operator_starts_statement() const {
  const Token& token = peek();
  if (!token.starts_line || inside_ != Nested::kBraces || token.span.column > statement_column_)
    return false;
  const bool touches_next = peek(1).span.offset == token.span.offset + token.span.length;
  return (at(Operator::kSub) || at(Operator::kBitOr)) && touches_next;
}

Syntax* Parser::binary(int least_precedence) {
  Syntax* left = unary();
  while (!peek().starts_line && at("as")) {
    const Span span = take().span;
    left = tree_.make(Syntax::kCast, span, {left, type()});
  }
  bool compared = false;
  while (at(Token::kOperator) && !operator_starts_statement()) {
    const int precedence = precedence_of(peek().op);
    if (precedence < least_precedence) break;
    if (precedence == kComparison && std::exchange(compared, true)) {
      abandon(peek().span, Code::kSyntax, "comparisons cannot be chained", "join them with `&&`");
    }
    const Token& token = take();
    left = tree_.make(Syntax::kBinary, token.span, {left, binary(precedence + 1)});
    left->op = token.op;
  }
  return left;
}

Syntax* Parser::unary() {
  if (at(Operator::kBitAnd) && at(Token::kMut, 1)) {
    unsupported("mutable references (`&mut`) are", "return the new value");
  }
  if (at(Operator::kSub) || at(Token::kBang) || at(Operator::kAdd) || at(Operator::kBitAnd)) {
    const Nested nested(*this, Nested::kSame);
    const Token& token = take();
    Syntax* operand = unary();
    if (token.op == Operator::kAdd || token.op == Operator::kBitAnd) return operand;
    return tree_.make(token.kind == Token::kBang ? Syntax::kNot : Syntax::kNegate, token.span,
                      {operand});
  }
  Syntax* base = postfix(primary());
  if (!at(Operator::kPow)) return base;
  const Nested nested(*this, Nested::kSame);
  const Span span = take().span;
  Syntax* power = tree_.make(Syntax::kBinary, span, {base, unary()});
  power->op = Operator::kPow;
  return power;
}

Syntax* Parser::postfix(Syntax* operand) {
  while (true) {
    const bool is_named = operand->kind == Syntax::kName || operand->kind == Syntax::kField;
    if (at(Token::kDot) || (is_named && at(Token::kColonColon) && at(Token::kName, 1))) {
      operand = member(operand);
      continue;
    }
    if (peek().starts_line && inside_ == Nested::kBraces) return operand;
    // `print!(x)` is `print(x)`.
    if (is_named && at(Token::kBang) && at(Token::kOpenParen, 1)) take();
    const size_t first = pending_.size();
    if (at(Token::kOpenParen)) {
      pending_.push_back(operand);
      operand = call(operand, first);
    } else if (at(Token::kOpenBracket)) {
      const Span span = take().span;
      pending_.push_back(operand);
      push_items(Token::kCloseBracket, [&] { return subscript(); });
      operand = collect(Syntax::kIndex, span, first);
    } else if (is_named && at_type_arguments()) {
      operand = with_type_arguments(operand);
    } else if (is_named && inside_ != Nested::kHeader && at_record()) {
      operand = record(operand, [&] { return expression(); });
    } else {
      return operand;
    }
  }
}

Syntax* Parser::member(Syntax* operand) {
  const bool is_path = take().kind == Token::kColonColon;
  const Token& token = peek();
  Name* field = nullptr;
  if (accept(Token::kNumber)) {
    const std::string_view text = tree_.files[token.span.file]->text;
    field = tree_.intern(text.substr(token.span.offset, token.span.length));
  } else {
    field = expect(Token::kName, "a field or a method").name;
  }
  Syntax* node = tree_.make_named(Syntax::kField, token.span, field, {operand});
  node->flags = is_path ? Syntax::kPath : 0;
  return node;
}

// The callee, and any arguments that come before the brackets, are already pending.
Syntax* Parser::call(Syntax* callee, size_t first) {
  const Span bracket = take().span;
  push_items(Token::kCloseParen, [&] { return argument(); });
  const bool is_named = callee->kind == Syntax::kName || callee->kind == Syntax::kField;
  return collect(Syntax::kCall, is_named || callee->kind == Syntax::kCall ? callee->span : bracket,
                 first);
}

Syntax* Parser::argument() {
  if (!at(Token::kName) || !(at(Token::kColon, 1) || at_equals(1))) return expression();
  const Token& label = take();
  take();
  return tree_.make_named(Syntax::kLabeled, label.span, label.name, {expression()});
}

Syntax* Parser::subscript() {
  const Span span = peek().span;
  const auto part = [&] { return at_operand() ? expression() : nullptr; };
  Syntax* start = at(Token::kColon) || at(Token::kColonColon) ? nullptr : expression();
  if (accept(Token::kColonColon)) return tree_.make(Syntax::kRange, span, {start, nullptr, part()});
  if (!accept(Token::kColon)) return start;
  Syntax* end = part();
  return tree_.make(Syntax::kRange, span, {start, end, accept(Token::kColon) ? part() : nullptr});
}

Syntax* Parser::boolean(const Span& span, bool value) {
  Syntax* node = tree_.make(Syntax::kNumber, span);
  node->value = {DType::kBool, value ? 1U : 0U};
  node->flags = Syntax::kTyped;
  return node;
}

Syntax* Parser::primary() {
  const Token& token = peek();
  if (at_control_flow()) return control_flow();
  switch (token.kind) {
    case Token::kName: return word_expression();
    case Token::kNumber:
    case Token::kTypedNumber: {
      Syntax* node = tree_.make(Syntax::kNumber, take().span);
      node->value = {token.dtype, token.bits};
      node->flags = token.kind == Token::kTypedNumber ? Syntax::kTyped : 0;
      return node;
    }
    case Token::kTrue:
    case Token::kFalse: return boolean(take().span, token.kind == Token::kTrue);
    case Token::kString: return tree_.make_named(Syntax::kString, take().span, token.name);
    case Token::kOpenParen: return parenthesized([&] { return expression(); });
    case Token::kOpenBracket: return list();
    case Token::kBreak: return tree_.make(Syntax::kBreak, take().span);
    case Token::kContinue: return tree_.make(Syntax::kContinue, take().span);
    case Token::kReturn: {
      const Nested nested(*this, Nested::kSame);
      take();
      const bool continues =
          peek().starts_line && peek().span.column > statement_column_ && at_operand();
      return tree_.make(Syntax::kReturn, token.span,
                        {at_statement_end() && !continues ? nullptr : expression()});
    }
    case Token::kFn:
      if (at(Token::kOpenParen, 1)) return function();
      break;
    default: break;
  }
  if (!at(Operator::kBitOr) && !at(Operator::kOr)) expected("an expression");
  const Nested nested(*this, Nested::kSame);
  return closure();
}

Syntax* Parser::word_expression() {
  if (at("move") && (at(Operator::kBitOr, 1) || at(Operator::kOr, 1))) {
    const Nested nested(*this, Nested::kSame);
    return closure();
  }
  if (at("match") && !peek(1).starts_line) {
    const bool is_keyword =
        at(Token::kOpenParen, 1)
            ? at(Token::kOpenBrace, after_brackets(1))
            : peek(1).kind >= Token::kName && peek(1).kind <= Token::kFalse && !at("as", 1);
    if (is_keyword) unsupported("`match` is", "use `if` and `else`");
  }
  return name("an expression");
}

Syntax* Parser::list() {
  const Span span = take().span;
  const size_t first = pending_.size();
  Syntax* count = nullptr;
  push_items(Token::kCloseBracket, [&] {
    Syntax* item = expression();
    if (pending_.size() == first && accept(Token::kSemicolon)) {
      count = expression();
      if (!at(Token::kCloseBracket)) expected("`]`");
    }
    return item;
  });
  if (count != nullptr) pending_.push_back(count);
  return collect(count != nullptr ? Syntax::kRepeat : Syntax::kList, span, first);
}

// One item with no comma is that item, and anything else is a tuple.
Syntax* Parser::parenthesized(FunctionRef<Syntax*()> item) {
  const Span span = take().span;
  const size_t first = pending_.size();
  push_items(Token::kCloseParen, item);
  if (pending_.size() != first + 1 || tokens_[next_ - 2].kind == Token::kComma) {
    return collect(Syntax::kTuple, span, first);
  }
  Syntax* only = pending_.back();
  pending_.pop_back();
  return only;
}

bool Parser::at_record() const {
  if (!at(Token::kOpenBrace) || peek().starts_line) return false;
  if (at(Token::kCloseBrace, 1) || at(Token::kDotDot, 1)) return true;
  return at(Token::kName, 1) && (at(Token::kColon, 2) || at(Token::kComma, 2) ||
                                 at(Token::kCloseBrace, 2) || at_equals(2));
}

Syntax* Parser::record(Syntax* type, FunctionRef<Syntax*()> value) {
  const size_t first = pending_.size();
  pending_.push_back(type);
  take();
  push_items(Token::kCloseBrace, [&] {
    if (accept(Token::kDotDot))
      return at(Token::kCloseBrace) ? tree_.make(Syntax::kTuple, type->span) : value();
    Syntax* field = name("a field's name");
    Syntax* given = accept(Token::kColon) || accept_equals() ? value() : field;
    return tree_.make_named(Syntax::kLabeled, field->span, field->name, {given});
  });
  return collect(Syntax::kRecord, type->span, first);
}

// What comes between a keyword and its block, where `{` starts no struct.
Syntax* Parser::header() {
  const Nested nested(*this, Nested::kHeader);
  if (at(Token::kLet)) unsupported("pattern matching (`if let`, `while let`) is");
  return expression();
}

bool Parser::at_control_flow() const {
  if (!at(Token::kName))
    return at(Token::kIf) || at(Token::kFor) || at(Token::kWhile) || at(Token::kOpenBrace);
  if (inside_ == Nested::kHeader) return false;
  if (at(Token::kOpenBrace, 1)) return at("loop");
  return at("on") && at(Token::kOpenParen, 1) && at(Token::kOpenBrace, after_brackets(1));
}

// `on(device) { ... }`
Syntax* Parser::device_block() {
  const Span span = peek().span;
  const uint32_t start = peek(1).span.offset + 1;
  next_ += after_brackets(1);
  const std::string_view text = tree_.files[span.file]->text;
  Name* device = tree_.intern(text.substr(start, tokens_[next_ - 1].span.offset - start));
  Syntax* node = block();
  node->span = span;
  node->name = device;
  return node;
}

Syntax* Parser::control_flow() {
  if (at(Token::kIf)) return if_expression();
  if (at("on")) return device_block();
  if (at(Token::kOpenBrace)) return block();
  const Token& keyword = take();
  if (keyword.kind != Token::kFor) {
    Syntax* condition = keyword.kind == Token::kWhile ? header() : boolean(keyword.span, true);
    return tree_.make(Syntax::kWhile, keyword.span, {nullptr, condition, block(), nullptr});
  }
  Syntax* variable = pattern();
  if (!accept("in")) expected("`in`");
  return tree_.make(Syntax::kFor, keyword.span, {variable, header(), block(), nullptr});
}

Syntax* Parser::if_expression() {
  const Nested nested(*this, Nested::kSame);
  const Span span = take().span;
  Syntax* condition = header();
  Syntax* taken = block();
  Syntax* otherwise = nullptr;
  if (accept(Token::kElse)) otherwise = at(Token::kIf) ? if_expression() : block();
  return tree_.make(Syntax::kIf, span, {condition, taken, otherwise});
}

}  // namespace mind::lang

#include "lang/syntax/parser.h"

#include <algorithm>

#include "base/utf8.h"
#include "lang/limits.h"

namespace mind::lang {
namespace {

// These ask for nothing that could change a result, or for what mindc does anyway.
constexpr std::string_view kHarmlessAttributes[] = {
    "allow", "cold",   "deprecated", "derive",   "deterministic", "differentiable",
    "doc",   "inline", "jit",        "must_use", "warn"};

int bracket_change(Token::Kind kind) {
  if (kind < Token::kOpenParen || kind > Token::kCloseBrace) return 0;
  return (kind - Token::kOpenParen) % 2 == 0 ? 1 : -1;
}

bool is_place(const Syntax* node) {
  while (node->kind == Syntax::kField || node->kind == Syntax::kIndex) node = node->child(0);
  if (node->kind == Syntax::kTuple) return std::ranges::all_of(node->children, is_place);
  return node->kind == Syntax::kName;
}

}  // namespace

Parser::Nested::Nested(Parser& parser, Inside inside) : parser_(parser), outer_(parser.inside_) {
  parser.stack_.check();
  if (parser.depth_ == kMaxSyntaxNesting) {
    const Span span = parser.peek().span;
    parser.next_ = parser.tokens_.size() - 1;
    parser.abandon(span, Code::kLimit, cat("the program nests over ", kMaxSyntaxNesting, " deep"));
  }
  ++parser.depth_;
  if (inside != kSame) parser.inside_ = inside;
}

Parser::Nested::~Nested() {
  --parser_.depth_;
  parser_.inside_ = outer_;
}

Parser::Parser(Tree& tree, uint32_t file, Report& report, const StackGuard& stack)
    : tree_(tree), report_(report), stack_(stack), tokens_(tokenize(tree, file, report)) {
  pending_.reserve(64);
}

Syntax* Parser::parse_file() { return statements({.file = peek().span.file}, Token::kEnd); }

void Parser::abandon(const Span& span, Code code, const std::string& message, std::string hint) {
  report_.add(span, code, message, std::move(hint));
  throw Abandoned{};
}

void Parser::expected(std::string_view what) {
  if (at(Token::kInvalid)) throw Abandoned{};  // The lexer has said why.
  Span span = peek().span;
  const std::string_view text = tree_.files[span.file]->text;
  std::string found =
      cat('`', with_valid_utf8(text.substr(span.offset, std::min(span.length, 40U))), '`');
  if (at(Token::kEnd)) {
    found = "the end of the file";
    if (next_ > 0) span = tokens_[next_ - 1].span;
  }
  abandon(span, Code::kSyntax, cat("expected ", what, ", found ", found));
}

void Parser::unsupported(std::string_view feature, std::string hint) {
  if (hint.empty()) hint = "mindc implements the tensor part of MIND";
  abandon(peek().span, Code::kUnsupportedFeature, cat(feature, " not supported"), std::move(hint));
}

const Token& Parser::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) expected(what);
  return take();
}

// How far ahead the token is that follows the bracket at `ahead` and all that it encloses.
size_t Parser::after_brackets(size_t ahead) const {
  int depth = 0;
  do {
    depth += bracket_change(peek(ahead++).kind);
  } while (depth > 0 && !at(Token::kEnd, ahead));
  return ahead;
}

bool Parser::at_statement_end(size_t ahead) const {
  return peek(ahead).starts_line || at(Token::kSemicolon, ahead) || at(Token::kCloseBrace, ahead);
}

Syntax* Parser::collect(Syntax::Kind kind, const Span& span, size_t first) {
  Syntax* node = tree_.make(kind, span, std::span(pending_).subspan(first));
  pending_.resize(first);
  return node;
}

void Parser::push_items(Token::Kind closer, FunctionRef<Syntax*()> item) {
  const bool braces = closer == Token::kCloseBrace;
  const Nested nested(*this, Nested::kBrackets);
  while (!accept(closer)) {
    pending_.push_back(item());
    if (accept(Token::kComma) || at(closer)) continue;
    if (braces && (accept(Token::kSemicolon) || peek().starts_line)) continue;
    expected(braces ? "`,` or `}`" : closer == Token::kCloseParen ? "`,` or `)`" : "`,` or `]`");
  }
}

Syntax* Parser::name(std::string_view what) {
  const Token& token = expect(Token::kName, what);
  return tree_.make_named(Syntax::kName, token.span, token.name);
}

// Goes to where the statement after the broken one at `start` seems to begin.
void Parser::skip_statement(size_t start) {
  const size_t mistake = std::max(next_, start + 1);
  int braces = 0;
  int brackets = 0;
  for (next_ = start; !at(Token::kEnd); ++next_) {
    const Token& token = peek();
    if (next_ >= mistake && braces <= 0) {
      const bool keyword = at(Token::kLet) || at(Token::kFn) || at(Token::kReturn);
      const bool outdented = token.starts_line && token.span.column <= tokens_[start].span.column;
      if (at(Token::kCloseBrace) || (keyword && token.starts_line)) return;
      if (at(Token::kSemicolon) && (brackets <= 0 || peek(1).starts_line)) return;
      if (outdented && brackets <= 0 && !at(Token::kElse) && !at(Token::kOpenBrace)) return;
    }
    (at(Token::kOpenBrace) || at(Token::kCloseBrace) ? braces : brackets) +=
        bracket_change(token.kind);
  }
}

Syntax* Parser::statements(const Span& span, Token::Kind closer) {
  const size_t first = pending_.size();
  const uint32_t outer_column = statement_column_;
  uint8_t flags = 0;
  while (!accept(closer)) {
    if (accept(Token::kSemicolon)) {
      flags &= ~Syntax::kHasValue;
      continue;
    }
    if (at(Token::kEnd)) abandon(span, Code::kSyntax, "this `{` is never closed");
    const size_t start = next_;
    const size_t kept = pending_.size();
    try {
      skip_attributes();
      if (at(closer)) continue;
      statement_column_ = peek().span.column;
      Syntax* node = statement();
      const bool after_brace = tokens_[next_ - 1].kind == Token::kCloseBrace;
      if (!after_brace && !at_statement_end()) expected("`;` or a new line");
      pending_.push_back(node);
      flags |= node->is_item() ? Syntax::kHasItems : Syntax::kHasValue;
    } catch (const Abandoned&) {
      pending_.resize(kept);
      skip_statement(start);
      if (report_.is_full()) next_ = tokens_.size() - 1;
      if (at(Token::kEnd) && closer != Token::kEnd) throw;
    }
  }
  statement_column_ = outer_column;
  Syntax* node = collect(Syntax::kBlock, span, first);
  node->flags = flags;
  return node;
}

Syntax* Parser::block() {
  const Nested nested(*this, Nested::kBraces);
  return statements(expect(Token::kOpenBrace, "`{`").span, Token::kCloseBrace);
}

void Parser::skip_attributes() {
  while (at(Token::kHash)) {
    const size_t bracket = at(Token::kBang, 1) ? 2 : 1;
    if (!at(Token::kOpenBracket, bracket)) {
      abandon(peek().span, Code::kBadCharacter, "unexpected character `#`",
              "a comment starts with `//`, and an attribute with `#[`");
    }
    // Version 1 ignored them all.
    const auto is_named = [&](std::string_view word) { return at(word, bracket + 1); };
    if (tree_.language_version >= 2 && std::ranges::none_of(kHarmlessAttributes, is_named)) {
      report_.add(peek().span, Code::kUnsupportedFeature, "this attribute is not supported",
                  "mindc would ignore it, so remove it");
    }
    next_ += after_brackets(bracket);
    if (tokens_[next_ - 1].kind != Token::kCloseBracket) expected("`]`");
  }
  if (!at("pub")) return;
  const size_t item = at(Token::kOpenParen, 1) ? after_brackets(1) : 1;
  const Token::Kind kind = peek(item).kind;
  const bool is_word = kind == Token::kName || (kind >= Token::kFn && kind <= Token::kConst);
  if (is_word && !peek(item).starts_line) next_ += item;
}

void Parser::refuse_foreign_item() {
  constexpr std::pair<std::string_view, std::string_view> kFeatures[] = {
      {"trait", "traits (`trait`) are"},
      {"enum", "enums (`enum`) are"},
      {"impl", "`impl` blocks and traits are"},
      {"extern", "`extern` declarations are"},
      {"unsafe", "`unsafe` code is"},
      {"async", "`async` functions are"},
      {"mod", "inline modules (`mod`) are"},
      {"module", "inline modules (`module`) are"},
      {"macro", "macros are"},
      {"class", "classes are"}};
  for (const auto& [word, feature] : kFeatures) {
    if (at(word)) unsupported(feature);
  }
}

// A statement that starts with a word that is not reserved, or else null.
Syntax* Parser::word_statement() {
  if (at("assert")) return assert_statement();
  if (peek(1).starts_line) return nullptr;
  const bool word_follows = at(Token::kName, 1) && !at("as", 1);
  if (word_follows || at(Token::kString, 1) || at(Token::kFn, 1) || at(Token::kOpenBrace, 1) ||
      (at("impl") && at(Operator::kLess, 1))) {
    if (at("import") || at("use")) return import_item();
    if (word_follows && at("type")) return alias_item();
    if (word_follows && at("static")) return let_statement(true);
    if (word_follows && at("state")) {
      Syntax* node = let_statement(true);
      node->flags = Syntax::kState;
      return node;
    }
    refuse_foreign_item();
  }
  return nullptr;
}

Syntax* Parser::statement() {
  if (at(Token::kConst) && at(Token::kFn, 1)) take();
  if (at(Token::kFn) && !at(Token::kOpenParen, 1)) return function();
  if (at(Token::kLet) || at(Token::kConst)) return let_statement(at(Token::kConst));
  if (at(Token::kStruct)) return struct_item();
  if (at_control_flow()) return control_flow();
  if (Syntax* node = at(Token::kName) ? word_statement() : nullptr) return node;

  Syntax* place = expression();
  if (!at(Token::kAssign)) return place;
  const Token& token = take();
  if (!is_place(place)) {
    abandon(token.span, Code::kSyntax, "only a variable, a field or an element can be assigned to");
  }
  Syntax* node = tree_.make(Syntax::kAssign, token.span, {place, expression(), nullptr});
  node->op = token.op;
  return node;
}

Syntax* Parser::let_statement(bool constant) {
  take();
  Syntax* target = constant ? name("a name") : pattern();
  Syntax* annotation = accept(Token::kColon) ? type() : nullptr;
  Syntax* value = accept_equals() ? expression() : nullptr;
  if (value == nullptr) {
    if (constant || target->kind != Syntax::kName || !at_statement_end()) expected("`=`");
    target->flags |= Syntax::kMutable;
  }
  Syntax* node = tree_.make(Syntax::kLet, target->span, {target, annotation, value});
  node->flags = constant ? Syntax::kConstant : 0;
  return node;
}

// `assert cond, "why"`, or null where `assert` is an ordinary call or name.
Syntax* Parser::assert_statement() {
  if (at(Token::kAssign, 1) || at(Token::kDot, 1) || at_statement_end(1)) return nullptr;
  const size_t bracket =
      at(Token::kBang, 1) && peek(1).span.offset == peek().span.offset + 6 ? 2 : 1;
  if (at(Token::kOpenParen, bracket) && at_statement_end(after_brackets(bracket))) return nullptr;
  Syntax* callee = name("`assert`");
  Syntax* condition = expression();
  if (!accept(Token::kComma)) return tree_.make(Syntax::kCall, callee->span, {callee, condition});
  return tree_.make(Syntax::kCall, callee->span, {callee, condition, expression()});
}

Syntax* Parser::import_item() {
  take();
  const Span span = peek().span;
  const auto with_alias = [&](Syntax* item) {
    if (peek().starts_line || !accept("as")) return item;
    return tree_.make_named(Syntax::kLabeled, item->span, name("a name")->name, {item});
  };
  const size_t first = pending_.size();
  if (at(Token::kString)) {
    pending_.push_back(tree_.make_named(Syntax::kString, span, take().name));
  } else {
    do {
      if (at(Token::kOpenBrace) || accept(Operator::kMul)) break;
      pending_.push_back(name("a module's name"));
    } while (accept(Token::kColonColon) || accept(Token::kDot));
  }
  Name* alias = !peek().starts_line && accept("as") ? name("a name")->name : nullptr;
  pending_.push_back(collect(Syntax::kTuple, span, first));
  if (!peek().starts_line && accept(Token::kOpenBrace)) {
    push_items(Token::kCloseBrace, [&] { return with_alias(name("a name to import")); });
  }
  Syntax* node = collect(Syntax::kImport, span, first);
  node->name = alias;
  return node;
}

// `<T, const N: usize>`. Bounds are not needed, since each call is checked.
Syntax* Parser::generic_names() {
  const Span span = peek().span;
  const size_t first = pending_.size();
  if (accept(Operator::kLess)) {
    do {
      if (at(Operator::kGreater)) break;
      accept(Token::kConst);
      pending_.push_back(name("a generic parameter"));
      if (!accept(Token::kColon)) continue;
      do type();
      while (accept(Operator::kAdd));
    } while (accept(Token::kComma));
    close_angle();
  }
  return collect(Syntax::kTuple, span, first);
}

Syntax* Parser::parameter() {
  skip_attributes();
  Syntax* target = pattern();
  Syntax* annotation = accept(Token::kColon) ? type() : nullptr;
  return tree_.make(Syntax::kLet, target->span,
                    {target, annotation, accept_equals() ? expression() : nullptr});
}

Syntax* Parser::function() {
  const Span keyword = take().span;
  const Token* title =
      at(Token::kOpenParen) ? nullptr : &expect(Token::kName, "the function's name");
  Syntax* generics = generic_names();
  const size_t first = pending_.size();
  expect(Token::kOpenParen, "`(`");
  push_items(Token::kCloseParen, [&] { return parameter(); });
  Syntax* parameters = collect(Syntax::kTuple, keyword, first);
  Syntax* result = accept(Token::kArrow) ? type() : nullptr;
  return tree_.make_named(Syntax::kFunction, title ? title->span : keyword,
                          title ? title->name : nullptr, {parameters, result, block(), generics});
}

Syntax* Parser::closure() {
  const bool moves = accept("move");
  const Span span = peek().span;
  const size_t first = pending_.size();
  if (!accept(Operator::kOr)) {
    take();
    while (!accept(Operator::kBitOr)) {
      Syntax* target = pattern();
      pending_.push_back(tree_.make(Syntax::kLet, target->span,
                                    {target, accept(Token::kColon) ? type() : nullptr, nullptr}));
      if (!accept(Token::kComma) && !at(Operator::kBitOr)) expected("`,` or `|`");
    }
  }
  Syntax* parameters = collect(Syntax::kTuple, span, first);
  Syntax* result = accept(Token::kArrow) ? type() : nullptr;
  Syntax* body = at(Token::kOpenBrace) ? block() : expression();
  Syntax* node = tree_.make(Syntax::kFunction, span,
                            {parameters, result, body, tree_.make(Syntax::kTuple, span)});
  node->flags = moves ? Syntax::kMoves : 0;
  return node;
}

Syntax* Parser::struct_item() {
  take();
  const Token& title = expect(Token::kName, "the struct's name");
  Syntax* generics = generic_names();
  const size_t first = pending_.size();
  expect(Token::kOpenBrace, "`{`");
  push_items(Token::kCloseBrace, [&] {
    skip_attributes();
    Syntax* field = name("a field's name");
    expect(Token::kColon, "`:` and the field's type");
    return tree_.make(Syntax::kLet, field->span, {field, type(), nullptr});
  });
  return tree_.make_named(Syntax::kStruct, title.span, title.name,
                          {collect(Syntax::kTuple, title.span, first), nullptr, nullptr, generics});
}

Syntax* Parser::alias_item() {
  take();
  const Token& title = take();
  Syntax* generics = generic_names();
  if (!accept_equals()) expected("`=`");
  return tree_.make_named(Syntax::kAlias, title.span, title.name,
                          {tree_.make(Syntax::kTuple, title.span), type(), nullptr, generics});
}

Syntax* Parser::pattern() {
  if (at(Token::kOpenParen)) return parenthesized([&] { return pattern(); });
  if (at(Token::kOpenBracket)) {
    const Span span = take().span;
    const size_t first = pending_.size();
    push_items(Token::kCloseBracket, [&] { return pattern(); });
    return collect(Syntax::kTuple, span, first);
  }
  const bool is_mutable = accept(Token::kMut);
  Syntax* node = name("a name");
  if (at_record()) return record(node, [&] { return pattern(); });
  node->flags = is_mutable ? Syntax::kMutable : 0;
  return node;
}

}  // namespace mind::lang

// Recursive descent. It turns every spelling of a thing into one form.
#pragma once

#include <utility>

#include "base/function_ref.h"
#include "lang/stack_guard.h"
#include "lang/syntax/lexer.h"

namespace mind::lang {

class Parser {
 public:
  Parser(Tree& tree, uint32_t file, Report& report, const StackGuard& stack);

  // The file's block. A statement with a mistake in it is reported and left out.
  Syntax* parse_file();

 private:
  struct Abandoned {};

  // Counts one level of nesting, and sets what `{` and a line break mean inside it.
  class Nested {
   public:
    enum Inside : uint8_t { kSame, kBrackets, kBraces, kHeader };
    Nested(Parser& parser, Inside inside);
    ~Nested();
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;

   private:
    Parser& parser_;
    Inside outer_;
  };

  // parser.cc: tokens, statements and items.
  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return tokens_[peek().kind == Token::kEnd ? next_ : next_++]; }
  bool at(Token::Kind kind, size_t ahead = 0) const { return peek(ahead).kind == kind; }
  bool at(Operator op, size_t ahead = 0) const {
    return at(Token::kOperator, ahead) && peek(ahead).op == op;
  }
  bool at(std::string_view word, size_t ahead = 0) const {
    return at(Token::kName, ahead) && peek(ahead).name->text == word;
  }
  bool at_equals(size_t ahead = 0) const {
    return at(Token::kAssign, ahead) && peek(ahead).op == Operator::kNone;
  }
  template <class What>
  bool accept(What what) {
    if (!at(what)) return false;
    ++next_;
    return true;
  }
  bool accept_equals() { return at_equals() && accept(Token::kAssign); }
  const Token& expect(Token::Kind kind, std::string_view what);
  [[noreturn]] void abandon(const Span& span, Code code, const std::string& message,
                            std::string hint = {});
  [[noreturn]] void expected(std::string_view what);
  [[noreturn]] void unsupported(std::string_view feature, std::string hint = {});
  size_t after_brackets(size_t ahead) const;
  bool at_statement_end(size_t ahead = 0) const;

  // Makes a node whose children are those pushed on `pending_` since it had size `first`.
  Syntax* collect(Syntax::Kind kind, const Span& span, size_t first);
  // Pushes comma-separated items, up to and including `closer`.
  void push_items(Token::Kind closer, FunctionRef<Syntax*()> item);
  Syntax* name(std::string_view what);

  Syntax* statements(const Span& span, Token::Kind closer);
  void skip_statement(size_t start);
  void skip_attributes();
  void refuse_foreign_item();
  Syntax* block();
  Syntax* statement();
  Syntax* word_statement();
  Syntax* let_statement(bool constant);
  Syntax* assert_statement();
  Syntax* import_item();
  Syntax* function();
  Syntax* closure();
  Syntax* struct_item();
  Syntax* alias_item();
  Syntax* generic_names();
  Syntax* parameter();
  Syntax* pattern();

  // parse_expressions.cc
  Syntax* expression();
  bool at_operand() const;
  bool operator_starts_statement() const;
  Syntax* binary(int least_precedence);
  Syntax* unary();
  Syntax* postfix(Syntax* operand);
  Syntax* member(Syntax* operand);
  Syntax* call(Syntax* callee, size_t first);
  Syntax* argument();
  Syntax* subscript();
  Syntax* primary();
  Syntax* word_expression();
  Syntax* list();
  Syntax* parenthesized(FunctionRef<Syntax*()> item);
  bool at_record() const;
  Syntax* record(Syntax* type, FunctionRef<Syntax*()> value);
  Syntax* header();
  bool at_control_flow() const;
  Syntax* device_block();
  Syntax* control_flow();
  Syntax* if_expression();
  Syntax* boolean(const Span& span, bool value);

  // parse_types.cc
  Syntax* type();
  Syntax* named_type();
  Syntax* tensor_type(const Span& span, Syntax* dtype);
  Syntax* function_type();
  void close_angle();
  bool at_type_arguments() const;
  Syntax* with_type_arguments(Syntax* operand);

  Tree& tree_;
  Report& report_;
  const StackGuard& stack_;
  LargeVector<Token> tokens_;
  size_t next_ = 0;
  std::vector<Syntax*> pending_;
  int depth_ = 0;
  Nested::Inside inside_ = Nested::kBraces;
  uint32_t statement_column_ = 0;
};

}  // namespace mind::lang

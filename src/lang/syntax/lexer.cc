#include "lang/syntax/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/utf8.h"
#include "lang/syntax/number_literal.h"

namespace mind::lang {
namespace {

Token::Kind keyword_or_name(std::string_view text) {
  constexpr std::string_view kKeywords[] = {"fn",     "let",   "mut",   "if",       "else",
                                            "for",    "while", "break", "continue", "return",
                                            "struct", "const", "true",  "false"};
  const auto* found = std::ranges::find(kKeywords, text);
  if (found == std::end(kKeywords)) return Token::kName;
  return static_cast<Token::Kind>(Token::kFn + (found - kKeywords));
}

// Latin, Greek, Cyrillic and other letters, but not the look-alikes of operators and quotes.
bool is_word_character(char32_t c) {
  return (c >= 0xc0 && c < 0x2000 && c != 0xd7 && c != 0xf7) || (c >= 0x3040 && c < 0xd800);
}

class Lexer {
 public:
  Lexer(Tree& tree, uint32_t file, Report& report)
      : tree_(tree), report_(report), file_(file), text_(tree.files[file]->text) {}

  LargeVector<Token> run() {
    tokens_.reserve(std::min<size_t>(text_.size() / 2, 1 << 20) + 8);
    if (text_.starts_with("\xff\xfe") || text_.starts_with("\xfe\xff") ||
        (text_.size() >= 4 && (peek(0) == 0 ? peek(2) == 0 : peek(1) == 0 && peek(3) == 0))) {
      report_.add(here(), Code::kInvalidUtf8, "the file is in UTF-16", "save it as UTF-8");
      return {Token{}};
    }
    if (text_.starts_with("#!/")) skip_line();
    for (skip_blanks(); next_ < text_.size() && !report_.is_full(); skip_blanks()) {
      Token token{.starts_line = starts_line_, .span = here()};
      starts_line_ = false;
      token.kind = read_token(token);
      token.span.length = next_ - token.span.offset;
      tokens_.push_back(token);
    }
    tokens_.push_back({.starts_line = true, .span = here()});
    return std::move(tokens_);
  }

 private:
  char peek(size_t ahead = 0) const {
    return next_ + ahead < text_.size() ? text_[next_ + ahead] : '\0';
  }
  bool at_line_end() const { return next_ >= text_.size() || peek() == '\n' || peek() == '\r'; }
  bool accept(char c) {
    if (peek() != c) return false;
    ++next_;
    return true;
  }
  Span here(uint32_t length = 1) const {
    return {file_, next_, length, line_, next_ - column_origin_ + 1};
  }

  // Steps over one character of any kind, and says whether it was valid.
  bool advance() {
    if (at_line_end()) {
      next_ += peek() == '\r' && peek(1) == '\n' ? 2 : 1;
      ++line_;
      column_origin_ = next_;
      starts_line_ = true;
      return true;
    }
    const size_t length = (peek() & 0x80) == 0 ? 1 : character_length(text_.substr(next_));
    if (length == 0) {
      if (!saw_invalid_utf8_) {
        report_.add(here(), Code::kInvalidUtf8, "the file is not valid UTF-8", "save it as UTF-8");
      }
      saw_invalid_utf8_ = true;
      ++next_;
      return false;
    }
    next_ += length;
    column_origin_ += length - 1;
    return true;
  }

  void skip_line() {
    while (!at_line_end()) advance();
  }

  void skip_block_comment() {
    const Span start = here(2);
    for (int depth = 0; next_ < text_.size();) {
      const int change = peek() == '/' && peek(1) == '*'   ? 1
                         : peek() == '*' && peek(1) == '/' ? -1
                                                           : 0;
      if (change == 0) {
        advance();
        continue;
      }
      next_ += 2;
      depth += change;
      if (depth == 0) return;
    }
    report_.add(start, Code::kUnterminatedComment, "this comment never ends",
                "close it with `*/`; comments nest, so each `/*` needs its own");
    tokens_.push_back({.kind = Token::kInvalid, .span = start});
  }

  void skip_blanks() {
    while (next_ < text_.size()) {
      const char c = peek();
      if (c == ' ' || c == '\t' || c == '\f') {
        ++next_;
      } else if (c == '\n' || c == '\r' || (c == '\xc2' && peek(1) == '\xa0')) {
        advance();
      } else if (c == '/' && peek(1) == '/') {
        skip_line();
      } else if (c == '/' && peek(1) == '*') {
        skip_block_comment();
      } else {
        return;
      }
    }
  }

  bool at_wide_letter() const {
    if ((peek() & 0x80) == 0) return false;
    const std::string_view rest = text_.substr(next_);
    return character_length(rest) != 0 && is_word_character(first_code_point(rest));
  }

  Token::Kind read_word(Token& token) {
    for (;; advance()) {
      while (is_letter(peek()) || is_digit(peek())) ++next_;
      if (!at_wide_letter()) break;
    }
    token.name = tree_.intern(text_.substr(token.span.offset, next_ - token.span.offset));
    if (token.name->token == Token::kEnd) token.name->token = keyword_or_name(token.name->text);
    return static_cast<Token::Kind>(token.name->token);
  }

  Token::Kind read_number(Token& token) {
    std::string_view text = text_.substr(next_);
    // `pair.0.1` holds two fields and no fraction.
    const bool is_field = !tokens_.empty() && tokens_.back().kind == Token::kDot;
    text = text.substr(0, is_field ? text.find_first_not_of("0123456789", 1) : number_length(text));
    const Span span = here(text.size());
    next_ += text.size();
    try {
      const NumberLiteral number = parse_number(text);
      token.dtype = number.value.dtype;
      token.bits = number.value.bits;
      return number.typed ? Token::kTypedNumber : Token::kNumber;
    } catch (const Error& error) {
      report_.add({span, error});
      return Token::kInvalid;
    }
  }

  // Reads what follows the `\u` or `\x` of an escape.
  bool read_code_point(std::string& out, size_t digit_count) {
    const bool braced = digit_count == 4 && accept('{');
    const std::string_view digits = text_.substr(next_, braced ? 6 : digit_count);
    uint32_t code = 0;
    const size_t used =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr - digits.data();
    next_ += used;
    if (braced ? used == 0 || !accept('}') : used != digit_count) return false;
    append_utf8(out, code);
    return code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  }

  void read_escape(std::string& out) {
    constexpr std::string_view kLetters = "ntr0\\\"'";
    constexpr char kMeanings[] = "\n\t\r\0\\\"'";
    const Span span = here(2);
    ++next_;
    if (at_line_end()) return;
    const char letter = peek();
    advance();
    if (const size_t found = kLetters.find(letter); found != std::string_view::npos) {
      out += kMeanings[found];
    } else if ((letter != 'u' && letter != 'x') || !read_code_point(out, letter == 'u' ? 4 : 2)) {
      report_.add(span, Code::kInvalidEscape, "invalid escape sequence",
                  R"(the escapes are \n \t \r \0 \\ \" \' \x41 and \u{e9})");
    }
  }

  Token::Kind read_string(Token& token) {
    const char closer = text_[next_++];
    std::string value;
    while (!accept(closer)) {
      if (at_line_end()) {
        report_.add(token.span, Code::kUnterminatedString, "this string never ends",
                    cat("close it with ", closer, " on the same line"));
        return Token::kInvalid;
      }
      const uint32_t start = next_;
      if (peek() == '\\') {
        read_escape(value);
      } else if (advance()) {
        value += text_.substr(start, next_ - start);
      }
    }
    token.name = tree_.intern_copy(value);
    return Token::kString;
  }

  // Takes a following `=` too, as in `+=`.
  Token::Kind arithmetic(Token& token, Operator op) {
    token.op = op;
    return accept('=') ? Token::kAssign : Token::kOperator;
  }
  static Token::Kind plain(Token& token, Operator op) {
    token.op = op;
    return Token::kOperator;
  }

  Token::Kind read_dot(Token& token) {
    if (accept('.')) return accept('=') ? Token::kDotDotEqual : Token::kDotDot;
    // `import layers.*;` has no product in it.
    if (peek() == '*' && peek(1) == ';') return Token::kDot;
    constexpr std::string_view kElementwise = "+-*/";
    const size_t found = kElementwise.find(peek());
    if (found == std::string_view::npos) return Token::kDot;
    ++next_;
    return plain(token, static_cast<Operator>(static_cast<int>(Operator::kAdd) + found));
  }

  Token::Kind bad_character(const Token& token) {
    next_ = token.span.offset;
    if (!advance()) return Token::kInvalid;
    const char32_t code = first_code_point(text_.substr(token.span.offset));
    char hex[8];
    const std::string_view digits(hex,
                                  std::to_chars(hex, hex + sizeof hex, uint32_t{code}, 16).ptr);
    const std::string shown =
        code > ' ' && code < 0x7f
            ? cat('`', static_cast<char>(code), '`')
            : cat("U+", std::string(4 - std::min<size_t>(digits.size(), 4), '0'), digits);
    report_.add(token.span, Code::kBadCharacter, cat("unexpected character ", shown));
    return Token::kInvalid;
  }

  bool follows_operand() const {
    const char before = next_ == 0 ? ' ' : text_[next_ - 1];
    return is_letter(before) || is_digit(before) || before == ')' || before == ']' ||
           (before & 0x80) != 0;
  }

  Token::Kind read_token(Token& token) {
    using enum Operator;
    const char c = peek();
    if (is_letter(c) || at_wide_letter()) return read_word(token);
    if (is_digit(c) || (c == '.' && is_digit(peek(1)) && !follows_operand()))
      return read_number(token);
    if (c == '"' || c == '\'') return read_string(token);
    ++next_;
    switch (c) {
      case '(': return Token::kOpenParen;
      case ')': return Token::kCloseParen;
      case '[': return Token::kOpenBracket;
      case ']': return Token::kCloseBracket;
      case '{': return Token::kOpenBrace;
      case '}': return Token::kCloseBrace;
      case ',': return Token::kComma;
      case ';': return Token::kSemicolon;
      case '#': return Token::kHash;
      case '?': return Token::kQuestion;
      case ':': return accept(':') ? Token::kColonColon : Token::kColon;
      case '.': return read_dot(token);
      case '+': return arithmetic(token, kAdd);
      case '-': return accept('>') ? Token::kArrow : arithmetic(token, kSub);
      case '*': return arithmetic(token, accept('*') ? kPow : kMul);
      case '/': return arithmetic(token, kDiv);
      case '%': return arithmetic(token, kRem);
      case '@': return arithmetic(token, kMatMul);
      case '^': return arithmetic(token, kBitXor);
      case '&': return accept('&') ? plain(token, kAnd) : arithmetic(token, kBitAnd);
      case '|': return accept('|') ? plain(token, kOr) : arithmetic(token, kBitOr);
      case '!': return accept('=') ? plain(token, kNotEqual) : Token::kBang;
      case '=':
        return accept('=') ? plain(token, kEqual) : accept('>') ? Token::kFatArrow : Token::kAssign;
      case '<':
        return accept('<') ? arithmetic(token, kShiftLeft)
                           : plain(token, accept('=') ? kLessEqual : kLess);
      case '>':
        return accept('>') ? arithmetic(token, kShiftRight)
                           : plain(token, accept('=') ? kGreaterEqual : kGreater);
      default: return bad_character(token);
    }
  }

  Tree& tree_;
  Report& report_;
  uint32_t file_;
  std::string_view text_;
  LargeVector<Token> tokens_;
  uint32_t next_ = 0;
  uint32_t line_ = 1;
  uint32_t column_origin_ = 0;  // The line's start, moved on by the extra bytes of wide characters.
  bool starts_line_ = true;
  bool saw_invalid_utf8_ = false;
};

}  // namespace

LargeVector<Token> tokenize(Tree& tree, uint32_t file, Report& report) {
  return Lexer(tree, file, report).run();
}

}  // namespace mind::lang

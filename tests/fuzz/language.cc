// Checks, compiles and runs a .mind program. The mutator works on tokens and whole expressions.
#include <algorithm>
#include <cctype>

#include "fuzz/attempt.h"
#include "fuzz/running.h"
#include "lang/builtins/builtin.h"
#include "lang/module.h"
#include "ops/schema.h"
#include "runtime/executable.h"

namespace mind::fuzz {
namespace {

// A form feed ends the main file, and what follows is every file that it imports.
class FilesInMemory final : public lang::Files {
 public:
  explicit FilesInMemory(std::string_view text) : text_(text) {}

  std::string read_text(const std::string& path) override {
    const size_t end = text_.find('\f');
    if (path == "main.mind") return std::string(text_.substr(0, end));
    if (end == text_.npos) fail(Code::kFileAccess, "there is no ", path);
    return std::string(text_.substr(end + 1));
  }
  Constant load_tensor(const std::string& /*path*/, const std::string& /*name*/,
                       const lang::LoadOptions& /*options*/) override {
    return Constant(loaded_);
  }

 private:
  std::string_view text_;
  Tensor loaded_ = Tensor::of<float>({2, 3}, {1, -2, 3, 0, 5, 0.5});
};

// In these, $ is an expression of the program, ? one of its names, # an integer, ~ a list of
// integers, ` a dtype and ' an operator.
// clang-format off
constexpr std::string_view kValues[] = {
    "#", "#", "#", "~", "~", "?", "$", "#.5", "1e38", "NAN", "-INFINITY", "true", "false", "None",
    "\"same\"", "`", "()", "[]", "[~, ~]", "[$, $]", "[$; #]", "($, $)", "#..#", "|t| t ' $",
    "ones(~, `)", "randn(~)", "arange(#)", "reshape(arange(24.0), [2, 3, 4])", "(# as `)"};
// Each is put around an expression, which stands for the first $.
constexpr std::string_view kWrappers[] = {
    "($ ' $)", "($ ' #)", "(-$)", "(!$)", "($ as `)", "$[#]", "$[$]", "$[#:#:#]", "$[:, #:#]",
    "$[$:$]", "$[~, None]", "$.T", "$.shape", "$.0", "$.?", "$($)", "[$, $]", "($, $)", "{ $ }",
    "(if any($ > 0) { $ } else { $ })", "grad(|?| sum($))($)", "grad(|t| sum($ * t))($)",
    "backward(sum($), ?)", "vmap(|?| $)($)", "vmap(|t| $ ' t, in_axes=#, out_axes=#)($)",
    "vjp(|?| $)($).1($)", "{ let mut t = $; for i in #..# { t = t ' $ } t }",
    "{ let mut t = $; t[#] = $; t }", "{ let mut t = $; t[#:#] += $; t }"};
constexpr std::string_view kStatements[] = {
    "let ? = $;", "let mut ? = $;", "let ?: Tensor<`, ~> = $;", "let (?, ?) = $;", "let ?;",
    "? = $;", "? += $;", "?[$] = $;", "?.? = $;", "return $;", "break;", "continue;",
    "if $ > $ { break }", "if $ > $ { return $ }", "if $ < # { ? = $ } else { ? = $ }",
    "for ? in $ { ? += $ }", "for ? in range(#, #, #) { ? = $ }", "while $ < # { ? += # }",
    "for ? in (#..=#).step_by(#).rev() { ? = $ }", "print($);", "assert $ == $;", "const ? = $;",
    "fn ?(?) { $ }", "struct ? { ?: ` }", "type ? = [`; #];", "?<[n, #]>;", "import other;"};
constexpr std::string_view kOperators[] = {
    "+", "-", "*", "/", "%", "@", "**", "<<", ">>", "&", "|", "^", "==", "<", ">=", "&&", "||"};
// clang-format on

bool is_word(char letter) { return std::isalnum(static_cast<uint8_t>(letter)) || letter == '_'; }

struct Range {
  size_t first;
  size_t size;
};

// A rough reading that suits broken programs too.
struct Outline {
  explicit Outline(std::string_view source) : text(source) {
    size_t operand = text.npos;  // Where the operand that ends here began.
    std::vector<size_t> open;
    for (size_t at = 0, end = 1; at < text.size(); at = end++) {
      const char letter = text[at];
      const size_t first = std::exchange(operand, text.npos);
      if (is_word(letter)) {
        while (end < text.size() && is_word(text[end])) ++end;
        (std::isdigit(letter) ? numbers : names).push_back({at, end - at});
        operand = std::min(first, at);
      } else if (letter == '.') {
        operand = first;
        continue;
      } else if (letter == '(' || letter == '[') {
        open.push_back(std::min(first, at));
      } else if ((letter == ')' || letter == ']') && !open.empty()) {
        operand = open.back();
        open.pop_back();
        closers.push_back({at, 0});
      } else if (letter == ';' || letter == '{' || letter == '}' || letter == '\n') {
        gaps.push_back({end, 0});
      } else if (std::string_view("+-*/%@").find(letter) != text.npos) {
        operators.push_back({at, 1});
      }
      const bool goes_on = end < text.size() && (text[end] == '(' || text[end] == '!');
      if (operand != text.npos && !goes_on) note_expression({operand, end - operand});
    }
    for (auto* list : {&names, &numbers, &operators, &closers, &expressions}) {
      if (list->empty()) list->push_back({text.size(), 0});
    }
  }

  void note_expression(Range range) {
    constexpr std::string_view kOthers[] = {"let", "mut", "fn", "if", "else", "for", "in", "as"};
    const bool is_declared = text.substr(range.first + range.size).starts_with(':') ||
                             text.substr(0, range.first).ends_with("fn ") ||
                             text.substr(0, range.first).ends_with(": ");
    if (!is_declared && std::ranges::count(kOthers, at(range)) == 0) expressions.push_back(range);
  }

  std::string_view at(Range range) const { return text.substr(range.first, range.size); }
  std::string with(Range range, std::string_view replacement) const {
    return std::string(text).replace(range.first, range.size, replacement);
  }
  Range some_statements(Dice& dice) const {
    const size_t first = dice.below(gaps.size());
    const size_t last = std::min(first + 1 + dice.below(3), gaps.size() - 1);
    return {gaps[first].first, gaps[last].first - gaps[first].first};
  }

  std::string_view text;
  std::vector<Range> names, numbers, operators, closers, expressions;
  std::vector<Range> gaps = {{0, 0}};  // Between statements.
};

class Mutator {
 public:
  Mutator(std::string_view text, unsigned seed) : program_(text), dice_(seed) {}

  std::string mutate() {
    const Range target = dice_.pick(program_.expressions);
    const std::string_view operand = program_.at(target);
    switch (dice_.below(16)) {
      case 0:
      case 1:
      case 2: return replace(program_.numbers, "#");
      case 3: return replace(program_.names, "?");
      case 4: return replace(program_.names, dice_.one_in(2) ? "`" : any_builtin().name);
      case 5: return replace(program_.operators, "'");
      case 6: return replace(program_.closers, cat(", ", dice_.pick(kValues)));
      case 7: return replace(program_.expressions, dice_.pick(kValues));
      case 8: return replace(program_.gaps, dice_.pick(kStatements));
      case 9: return program_.with(program_.some_statements(dice_), "");
      case 10:
      case 11: return program_.with(target, fill(dice_.pick(kWrappers), operand));
      case 12:
      case 13:
      case 14: return program_.with(target, fill(any_call(), operand));
      default: break;
    }
    std::string text(program_.text);
    mutate_bytes(text);
    return text;
  }

  std::string cross(const Outline& other) {
    if (dice_.one_in(2)) {
      return program_.with(dice_.pick(program_.gaps), other.at(other.some_statements(dice_)));
    }
    return program_.with(dice_.pick(program_.expressions), other.at(dice_.pick(other.expressions)));
  }

 private:
  std::string replace(const std::vector<Range>& places, std::string_view pattern) {
    return program_.with(dice_.pick(places), fill(pattern));
  }

  std::string fill(std::string_view pattern, std::string_view operand = {}) {
    std::string text;
    for (const char letter : pattern) {
      if (letter == '$' && !operand.empty()) {
        text += operand;
        if (dice_.one_in(2)) operand = {};
      } else if (letter == '$' || letter == '?') {
        text += program_.at(dice_.pick(letter == '$' ? program_.expressions : program_.names));
      } else if (letter == '#') {
        const int64_t value = dice_.integer();
        text += value == INT64_MIN ? "i64::MIN" : cat(value);
      } else if (letter == '~') {
        text += '[';
        for (size_t left = dice_.below(5); left > 0; --left) {
          text += cat(dice_.one_in(4) ? fill("#") : cat(dice_.below(4)), ',');
        }
        text += ']';
      } else if (letter == '`') {
        text += name_of(static_cast<DType>(dice_.below(kDTypeCount)));
      } else if (letter == '\'') {
        text += dice_.pick(kOperators);
      } else {
        text += letter;
      }
    }
    return text;
  }

  const lang::Builtin& any_builtin() {
    static const auto builtins = [] {
      std::vector<const lang::Builtin*> all;
      lang::for_each_builtin([&](const lang::Builtin& builtin) { all.push_back(&builtin); });
      return all;
    }();
    return *dice_.pick(builtins);
  }

  // A pattern with the builtin's own parameters.
  std::string any_call() {
    const lang::Builtin& builtin = any_builtin();
    std::string call = cat(builtin.name, '(');
    const auto add = [&](std::string_view name, bool is_optional) {
      if (!is_optional) {
        call += cat(call.ends_with('(') || dice_.one_in(2) ? "$" : dice_.pick(kValues), ", ");
      } else if (dice_.one_in(3)) {
        call += cat(name, '=', name == "dtype" ? "`" : dice_.pick(kValues), ", ");
      }
    };
    for (std::string_view rest = builtin.parameters; !rest.empty();) {
      const std::string_view word = ops::take_until(rest, ' ');
      add(word.substr(0, word.find_first_of("|?")), word.ends_with('?'));
    }
    if (builtin.parameters.empty() && builtin.op != nullptr) {
      const ops::Signature signature(builtin.op->signature);
      for (const ops::Parameter& each : signature.all()) add(each.name(), !each.fallback.empty());
    }
    return call + ')';
  }

  Outline program_;
  Dice dice_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text = text_of(data, size);
  Dice dice(text);
  attempt([&] {
    const auto files = std::make_shared<FilesInMemory>(text);
    compile_and_run(*lang::open_module({"main.mind", "", "", files, evaluate_constants}), dice);
  });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  return deliver(Mutator(text_of(data, size), seed).mutate(), data, capacity);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t capacity,
                                            unsigned seed) {
  const Outline donor(text_of(other, other_size));
  return deliver(Mutator(text_of(data, size), seed).cross(donor), out, capacity);
}

}  // namespace mind::fuzz

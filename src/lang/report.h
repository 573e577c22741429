// Collects a program's mistakes, so that one run can show several.
#pragma once

#include <vector>

#include "lang/syntax/tree.h"

namespace mind::lang {

struct Problem {
  Span span;
  Error error;
  std::vector<Span> callers;  // The calls that led there, innermost first.
};

class Report {
 public:
  // Keeps the first problem at each place, up to the limit.
  void add(Problem problem);
  void add(const Span& span, Code code, const std::string& message, std::string hint = {}) {
    add({span, Error(code, message, std::move(hint))});
  }

  bool empty() const { return problems_.empty(); }
  bool is_full() const;

  // Throws them as `Diagnostics`, in source order.
  void throw_if_any(const Tree& tree) const;

 private:
  std::vector<Problem> problems_;
};

// "did you mean `name`?" for the closest of the names that it is shown, if one is close.
class SpellingHint {
 public:
  explicit SpellingHint(std::string_view misspelt);
  void consider(std::string_view name);
  std::string text() const;

 private:
  std::string_view misspelt_;
  std::string_view best_;
  size_t distance_to_beat_;
};

// "1 argument", "2 arguments".
std::string counted(size_t count, std::string_view noun);

}  // namespace mind::lang

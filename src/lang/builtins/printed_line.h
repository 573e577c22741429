// What `print` writes, and the messages of `assert` and `compile_error`.
#pragma once

#include "base/format.h"
#include "lang/stage/interpreter.h"

namespace mind::lang {

// Text with gaps for the values that only run time knows.
class PrintedLine {
 public:
  // A leading string is a format if other arguments follow it. In a line that `is_printed`, so is a
  // literal that looks like one.
  PrintedLine(Context& context, List<Argument> arguments, bool is_printed);

  void print();
  // With `_` for each run-time value.
  std::string fixed_text() const;

 private:
  // These two give the number of arguments that they have used.
  size_t add_by_format(List<Argument> arguments);
  size_t add_by_first_version(List<Argument> arguments);
  void add(std::string_view text) { texts_.back() += text; }
  void add(const Object& object, std::string_view spec = {});
  void add_parts(const Object& object, std::string_view spec);

  Context& context_;
  bool is_printed_;
  std::vector<std::string> texts_{1};
  Values values_;
  std::vector<std::string> specs_;  // One for each value.
};

}  // namespace mind::lang

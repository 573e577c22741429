// A set of command-line options and its help. The C library's getopt_long reads the words, because
// the C++ parsers need iostreams and locales, which would add 500 KB to every built executable.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/list.h"

namespace mind::cli {

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// `text` as a decimal number. `option` is for the message.
int64_t parse_count(std::string_view option, std::string_view text, int64_t least, int64_t most);

class Options {
 public:
  using Take = std::function<void(const std::string& value)>;

  struct Option {
    std::string name;  // "--save" or "-O".
    std::string kind;  // What the help calls the value, such as FILE. Empty for a flag.
    std::string help;
    Take take;
    bool repeats = false;
    char letter = 0;  // The 'o' of -o, for an option that also has a long name.
  };

  // Starts a section of the help.
  void add_heading(std::string_view heading);

  void add(Option option);
  void add_flag(const char* name, const char* help, bool* target = nullptr);
  void add_text(const char* name, const char* kind, const char* help, std::string& target,
                char letter = 0);
  void add_list(const char* name, const char* kind, const char* help,
                std::vector<std::string>& target);
  void add_count(const char* name, const char* help, int& target, int least, int most);
  void add_choice(const char* name, const char* help, const std::vector<std::string>& choices,
                  const std::function<void(size_t index)>& take);

  // Returns the words that belong to no option, and fails if there are over `most_operands`.
  // Only one thread may parse at a time.
  std::vector<std::string> parse(std::vector<std::string> words, size_t most_operands);

  bool is_given(std::string_view name) const;
  // Fails if more than one of them is given.
  void check_exclusive(List<std::string_view> names) const;

  const std::string& help() const { return help_; }

 private:
  std::vector<Option> options_;
  std::vector<std::string> given_;
  std::string help_;
};

}  // namespace mind::cli

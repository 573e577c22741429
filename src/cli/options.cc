#include "cli/options.h"

#include <getopt.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace mind::cli {

int64_t parse_count(std::string_view option, std::string_view text, int64_t least, int64_t most) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    throw UsageError(
        cat(option, " takes a whole number from ", least, " to ", most, ", not ", quote(text)));
  }
  return value;
}

void Options::add_heading(std::string_view heading) { help_ += cat('\n', heading, ":\n"); }

void Options::add(Option option) {
  constexpr size_t kHelpColumn = 30;
  const std::string usage = cat("  ", option.letter != 0 ? cat('-', option.letter, ',') : "",
                                option.name, option.kind.empty() ? "" : " ", option.kind);
  const bool fits = usage.size() < kHelpColumn;
  help_ += cat(usage, fits ? "" : "\n", std::string(kHelpColumn - (fits ? usage.size() : 0), ' '),
               option.help, '\n');
  if (!option.name.starts_with("--")) option.letter = option.name[1];
  options_.push_back(std::move(option));
}

void Options::add_flag(const char* name, const char* help, bool* target) {
  const auto take = [target](const std::string& /*value*/) {
    if (target != nullptr) *target = true;
  };
  add({name, "", help, take, /*repeats=*/true});
}

void Options::add_text(const char* name, const char* kind, const char* help, std::string& target,
                       char letter) {
  const auto take = [name, &target](const std::string& value) {
    if (value.empty()) throw UsageError(cat(name, " needs a value"));
    target = value;
  };
  add({name, kind, help, take, /*repeats=*/false, letter});
}

void Options::add_list(const char* name, const char* kind, const char* help,
                       std::vector<std::string>& target) {
  const auto take = [&target](const std::string& value) { target.push_back(value); };
  add({name, kind, help, take, /*repeats=*/true});
}

void Options::add_count(const char* name, const char* help, int& target, int least, int most) {
  add({name, "N", help, [=, &target](const std::string& value) {
         target = static_cast<int>(parse_count(name, value, least, most));
       }});
}

void Options::add_choice(const char* name, const char* help,
                         const std::vector<std::string>& choices,
                         const std::function<void(size_t)>& take) {
  std::string listed;
  for (const std::string& known : choices) listed += cat(listed.empty() ? "" : "|", known);
  add({name, listed, help, [=](const std::string& value) {
         const auto found = std::ranges::find(choices, value);
         if (found == choices.end())
           throw UsageError(cat(name, " takes ", listed, ", not ", value));
         take(found - choices.begin());
       }});
}

std::vector<std::string> Options::parse(std::vector<std::string> words, size_t most_operands) {
  constexpr int kOperand = 1;
  constexpr int kMissingValue = ':';
  std::string letters = "-:";  // Asks for those two codes.
  std::vector<::option> long_options;
  for (const Option& option : options_) {
    const bool is_flag = option.kind.empty();
    if (option.letter != 0) letters += cat(option.letter, is_flag ? "" : ":");
    if (!option.name.starts_with("--")) continue;
    long_options.push_back({option.name.c_str() + 2, is_flag ? no_argument : required_argument});
  }
  long_options.emplace_back();
  words.emplace(words.begin());  // In place of the program's name.
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });

  std::vector<std::string> operands;
  optind = 0;  // Forgets any earlier command line.
  for (int at = 1, code = 0; (code = getopt_long(words.size(), argv.data(), letters.c_str(),
                                                 long_options.data(), nullptr)) != -1;
       at = optind) {
    const std::string& word = words[at];
    if (code == kOperand) {
      operands.push_back(word);
      continue;
    }
    // getopt_long accepts abbreviations, but any new option could make one of them ambiguous.
    const auto found = std::ranges::find_if(options_, [&](const Option& option) {
      return word[1] == option.letter || word.substr(0, word.find('=')) == option.name;
    });
    if (found == options_.end()) throw UsageError(cat(quote(word), " is not an option"));
    if (code == kMissingValue) throw UsageError(cat(word, " needs a value: ", found->kind));
    if (code == '?') throw UsageError(cat(found->name, " takes no value"));
    if (!found->repeats && is_given(found->name)) {
      throw UsageError(cat(found->name, " may be given only once"));
    }
    given_.push_back(found->name);
    found->take(found->kind.empty() ? "" : optarg);
  }
  operands.insert(operands.end(), words.begin() + optind, words.end());  // Those after "--".
  if (operands.size() > most_operands) {
    throw UsageError(cat("the argument ", quote(operands[most_operands]), " was not expected"));
  }
  return operands;
}

bool Options::is_given(std::string_view name) const {
  return std::ranges::find(given_, name) != given_.end();
}

void Options::check_exclusive(List<std::string_view> names) const {
  std::string_view first;
  for (const std::string_view name : names) {
    if (!is_given(name)) continue;
    if (!first.empty()) throw UsageError(cat(first, " excludes ", name));
    first = name;
  }
}

}  // namespace mind::cli

#include "io/csv_numbers.h"

#include <algorithm>

#include "io/number_text.h"

namespace mind::io {
namespace {

constexpr std::string_view kMinusSign = "\u2212";

char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

// Such as 1,234 or -12,345,678.
bool is_grouped(std::string_view text, char mark) {
  for (const std::string_view sign : {kMinusSign, {"-"}, {"+"}}) {
    if (text.starts_with(sign)) text.remove_prefix(sign.size());
  }
  const size_t first = text.find(mark);
  if (first > 3 || text[0] == '0' || !is_digits(text.substr(0, first))) return false;
  for (text.remove_prefix(first); !text.empty(); text.remove_prefix(4)) {
    if (text.size() < 4 || text[0] != mark || !is_digits(text.substr(1, 3))) return false;
  }
  return true;
}

bool is_number_with(std::string_view text, char decimal_mark) {
  std::string spare;
  return is_number(plain_number(text, decimal_mark, spare));
}

}  // namespace

std::string_view plain_number(std::string_view text, char decimal_mark, std::string& spare) {
  const bool has_minus_sign = text.starts_with(kMinusSign);
  if (decimal_mark == '.' && !has_minus_sign && text.find(',') == text.npos) return text;
  const char separator = other_mark(decimal_mark);
  if (const size_t last = text.rfind(separator); last != text.npos) {
    const std::string_view whole = text.substr(0, text.find(decimal_mark));
    if (last > whole.size() || !is_grouped(whole, separator)) return {};
  }
  spare = has_minus_sign ? cat('-', text.substr(kMinusSign.size())) : cat(text);
  std::erase(spare, separator);
  std::ranges::replace(spare, ',', '.');
  return spare;
}

bool may_be_number(std::string_view text) {
  return is_number_with(text, '.') || is_number_with(text, ',');
}

bool is_missing_value(std::string_view text) {
  constexpr std::string_view kWords[] = {"",    "na",      "n/a",     "n.a.",      "#n/a", "<na>",
                                         "nil", "none",    "null",    "?",         "-",    "--",
                                         ".",   "missing", "unknown", "undefined", "\\n"};
  return std::ranges::any_of(kWords, [&](std::string_view word) { return is_word(text, word); });
}

void DecimalMarks::note(const Cell& cell) {
  const std::string_view text = cell.text;
  if (std::ssize(columns_) < cell.column) columns_.resize(cell.column);
  Column& column = columns_[cell.column - 1];
  const auto is_mark = [](char letter) { return letter == '.' || letter == ','; };
  const auto last = std::find_if(text.rbegin(), text.rend(), is_mark);
  if (last == text.rend()) {
    column.has_whole_number = column.has_whole_number || is_digits(text);
    return;
  }
  char mark = *last;
  const bool has_several = std::any_of(last + 1, text.rend(), is_mark);
  if (is_grouped(text, mark)) {
    if (!has_several) {
      Cell& first = (mark == '.' ? point_ : comma_).may_group;
      if (!first) first = cell;
      column.has_padded_point |= mark == '.' && text.ends_with('0');
      return;
    }
    mark = other_mark(mark);
  }
  Cell& first = (mark == '.' ? point_ : comma_).is_decimal;
  if ((first && !has_several) || !is_number_with(text, mark)) return;
  if (!first) first = cell;
  groups_thousands_ |= has_several;
}

char DecimalMarks::decide(char delimiter, const ReadOptions& options) const {
  const std::string hint = cat("name the decimal mark, with ", options.spell(R"(decimal=".")"),
                               " or ", options.spell(R"(decimal=",")"));
  if (point_.is_decimal && comma_.is_decimal) {
    comma_.is_decimal.refuse(cat("has a comma, but ", point_.is_decimal.describe(), " has a point"),
                             "save all the numbers with one decimal mark");
  }
  if (groups_thousands_) return comma_.is_decimal ? ',' : '.';
  const Cell& point = point_.is_decimal ? point_.is_decimal : point_.may_group;
  const Cell& comma = comma_.is_decimal ? comma_.is_decimal : comma_.may_group;
  if (point && comma) {
    comma.refuse(cat("has a comma, but ", point.describe(), " has a point, so one of them may ",
                     "mark thousands"),
                 hint);
  }
  // Files have semicolons because their commas are decimal marks.
  if (comma && !comma_.is_decimal && delimiter != ';') {
    comma.refuse("has a comma that may mark decimals or thousands", hint);
  }
  // No one format of decimals gives both 4 and 1.500.
  const bool looks_grouped = std::ranges::any_of(columns_, [](const Column& column) {
    return column.has_whole_number && column.has_padded_point;
  });
  if (point && !point_.is_decimal && (delimiter == ';' || (delimiter != ',' && looks_grouped))) {
    point.refuse("has a point that may mark decimals or thousands", hint);
  }
  return comma ? ',' : '.';
}

}  // namespace mind::io

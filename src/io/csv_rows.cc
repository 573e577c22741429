#include "io/csv_rows.h"

#include <utf8.h>

#include <algorithm>
#include <utility>

#include "io/elements.h"
#include "io/number_text.h"

namespace mind::io {
namespace {

constexpr std::string_view kLineEnds = "\r\n";
constexpr char kNoDelimiter = '\0';
constexpr int kSampledLines = 100;

FileBytes from_utf16(std::string_view bytes, std::endian order) {
  if (bytes.size() % 2 != 0) fail(Code::kFileFormat, "its UTF-16 text is cut short");
  const Tensor units = tensor_from_bytes({DType::kU16, {std::ssize(bytes) / 2}}, {bytes}, order);
  const auto* in = reinterpret_cast<const char16_t*>(units.data());
  std::string text;
  try {
    utf8::utf16to8(in, in + units.count(), std::back_inserter(text));
  } catch (const utf8::exception&) {
    fail(Code::kFileFormat, "its UTF-16 text is damaged");
  }
  return own(std::move(text));
}

// Only a byte-order mark says that text is UTF-16.
FileBytes decode(FileBytes file) {
  if (file.bytes.starts_with("\xff\xfe")) file = from_utf16(file.bytes, std::endian::little);
  if (file.bytes.starts_with("\xfe\xff")) file = from_utf16(file.bytes, std::endian::big);
  if (file.bytes.find('\0') != file.bytes.npos) {
    fail(Code::kFileFormat,
         "it is not npy, npz, safetensors or IDX, nor CSV in UTF-8 or in UTF-16 with a byte-order "
         "mark");
  }
  if (file.bytes.starts_with("\ufeff")) file.bytes.remove_prefix(3);
  if (file.bytes.ends_with('\x1a')) file.bytes.remove_suffix(1);  // The end mark of DOS.
  return file;
}

std::string_view trim(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const char space : {' ', '\t'}) {
      if (text.starts_with(space)) text.remove_prefix(1);
      if (text.ends_with(space)) text.remove_suffix(1);
    }
    constexpr std::string_view kNoBreakSpace = "\u00a0";
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  }
  return text;
}

std::string_view first_line(std::string_view text) {
  return text.substr(0, text.find_first_of(kLineEnds));
}

// Python's csv module ends rows with CR CR LF on Windows, unless it is told otherwise.
void remove_line_end(std::string_view& text) {
  const size_t size = text.starts_with("\r\r\n") ? 3 : text.starts_with("\r\n") ? 2 : 1;
  text.remove_prefix(std::min(size, text.size()));
}

std::string_view cut_line(std::string_view& text) {
  const std::string_view line = first_line(text);
  text.remove_prefix(line.size());
  remove_line_end(text);
  return line;
}

// A row may start with the same mark: #3,4 has numbers, and #N/A is a spreadsheet's error value.
bool starts_with_comment(std::string_view text, char delimiter) {
  if (!text.starts_with('#')) return false;
  std::string_view line = first_line(text).substr(1);
  if (line.empty() || line[0] == ' ') return true;
  if (line[0] >= 'A' && line[0] <= 'Z') return false;
  if (line[0] >= '0' && line[0] <= '9') return false;
  if (delimiter == ' ') line = line.substr(0, line.find(' '));
  for (size_t start = 0; start < line.size();) {
    const size_t end = std::min(line.find(delimiter, start), line.size());
    if (is_number(trim(line.substr(start, end - start)))) return false;
    start = end + 1;
  }
  return true;
}

// Goes by the first lines that start as a number does, since a title may hold any character. A
// comma may be a decimal mark, so it delimits only if nothing stronger does. Where it is known to
// be one, it delimits only beside quotes.
char guess_delimiter(std::string_view text, bool has_decimal_commas) {
  constexpr std::string_view kByStrength = ";|\t, ";
  size_t best = kByStrength.size();
  size_t in_last_line = best;
  bool has_seen_digits = false;
  int sampled = 0;
  while (!text.empty() && sampled < kSampledLines) {
    const std::string_view line = trim(cut_line(text));
    if (line.empty() || line.starts_with('#')) continue;
    const bool skips_commas = has_decimal_commas && line.find('"') == line.npos;
    size_t strongest = kByStrength.size();
    bool is_quoted = false;
    for (size_t i = 0; i < line.size(); ++i) {
      is_quoted ^= line[i] == '"';
      const bool pads_a_comma = i > 0 && line[i] == '\t' && line[i - 1] == ',';
      if (is_quoted || pads_a_comma || (skips_commas && line[i] == ',')) continue;
      strongest = std::min(strongest, kByStrength.find(line[i]));
    }
    if (line.find_first_of("0123456789+-.") == line.find_first_not_of('"')) {
      best = std::min(best, strongest);
      ++sampled;
    }
    if (line.find_first_of("0123456789") != line.npos || !has_seen_digits) in_last_line = strongest;
    has_seen_digits |= line.find_first_of("0123456789") != line.npos;
  }
  if (sampled == 0) best = in_last_line;
  return best < kByStrength.size() ? kByStrength[best] : has_decimal_commas ? kNoDelimiter : ',';
}

// Spaces usually pad columns. But where every line has equally many, and they part the words of
// some lines singly and not of others, each one delimits and the rest mark empty cells.
bool has_empty_cells_between_spaces(std::string_view text) {
  std::optional<int64_t> spaces;
  bool has_full_line = false;
  bool has_gaps = false;
  for (int sampled = 0; !text.empty() && sampled < kSampledLines; ++sampled) {
    const std::string_view line = cut_line(text);
    if (line.empty() || line.starts_with('#')) continue;
    const int64_t count = std::ranges::count(line, ' ');
    if (std::exchange(spaces, count).value_or(count) != count) return false;
    const bool is_full = line.front() != ' ' && line.back() != ' ' && line.find("  ") == line.npos;
    (is_full ? has_full_line : has_gaps) = true;
  }
  return has_full_line && has_gaps;
}

}  // namespace

std::string Cell::describe() const {
  constexpr size_t kLongestShown = 40;
  return cat("row ", row, ", column ", column,
             text.empty() ? "" : cat(" (", quote(text.substr(0, kLongestShown)), ')'));
}

void Cell::refuse(std::string_view why, std::string hint) const {
  throw_error(Code::kFileFormat, cat(describe(), ' ', why), std::move(hint));
}

CsvRows::CsvRows(FileBytes file, const TableOptions& options)
    : text_(decode(std::move(file))), at_{text_.bytes} {
  // Excel's way to name the delimiter.
  const bool names_delimiter = at_.rest.starts_with("sep=") && first_line(at_.rest).size() == 5;
  if (names_delimiter) delimiter_ = take_line().back();
  while (at_.row < options.skip_rows && !at_.rest.empty()) take_line();
  if (!names_delimiter) delimiter_ = guess_delimiter(at_.rest, options.decimal == ',');
  spaces_pad_ = delimiter_ != ' ' || !has_empty_cells_between_spaces(at_.rest);
  // Blank lines that set off an opening comment stand for no value.
  while (starts_with_comment(at_.rest, delimiter_)) {
    do take_line();
    while (!at_.rest.empty() && trim(first_line(at_.rest)).empty());
  }
}

std::string_view CsvRows::take_line() {
  ++at_.row;
  return cut_line(at_.rest);
}

void CsvRows::take_cell() {
  std::string_view& rest = at_.rest;
  size_t end = 0;
  while (spaces_pad_ && end < rest.size() && rest[end] == ' ') ++end;
  // A doubled quote closes the text and opens it again.
  while (end < rest.size() && rest[end] == '"') {
    end = rest.find('"', end + 1);
    if (end == rest.npos) fail(Code::kFileFormat, "a quote in row ", at_.row, " is not closed");
    ++end;
  }
  const auto ends_cell = [&](char c) { return c == delimiter_ || c == '\n' || c == '\r'; };
  while (end < rest.size() && !ends_cell(rest[end])) ++end;
  std::string_view text = trim(rest.substr(0, end));
  rest.remove_prefix(end);
  const bool is_quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  if (is_quoted) text = trim(text.substr(1, text.size() - 2));
  const bool is_padding =
      delimiter_ == ' ' && spaces_pad_ && text.empty() && !is_quoted && !cells_.empty();
  if (!is_padding) cells_.push_back({text, is_quoted, at_.row, std::ssize(cells_) + 1});
  if (!text.empty()) filled_width_ = std::ssize(cells_);
}

bool CsvRows::next() {
  while (starts_with_comment(at_.rest, delimiter_)) take_line();
  if (at_.rest.empty()) return false;
  cells_.clear();
  filled_width_ = 0;
  ++at_.row;
  take_cell();
  while (at_.rest.starts_with(delimiter_)) {
    at_.rest.remove_prefix(1);
    take_cell();
  }
  remove_line_end(at_.rest);
  return true;
}

}  // namespace mind::io

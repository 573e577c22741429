#include "base/diagnostics.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace mind {
namespace {

constexpr size_t kMostShownBefore = 100;
constexpr size_t kMostShown = 160;

// Columns count characters, not bytes. Control characters would move a terminal's cursor.
std::vector<std::string> printable_characters(std::string_view line) {
  std::vector<std::string> characters;
  for (const char letter : line) {
    const auto byte = static_cast<unsigned char>(letter);
    if (!starts_character(letter) && !characters.empty()) {
      characters.back() += letter;
    } else {
      characters.emplace_back(1, (byte < 0x20 && letter != '\t') || byte == 0x7f ? ' ' : letter);
    }
  }
  return characters;
}

std::string marked_line(const Diagnostic& diagnostic) {
  const Place& place = diagnostic.error.place;
  const std::vector<std::string> characters = printable_characters(diagnostic.source_line);
  const size_t start = std::min<size_t>(std::max(place.column, 1U) - 1, characters.size());
  const size_t first = start - std::min(start, kMostShownBefore);
  const size_t last = std::min(characters.size(), first + kMostShown);
  std::string line;
  std::string marker;
  for (size_t i = first; i < last; ++i) {
    line += characters[i];
    if (i < start) marker += characters[i] == "\t" ? '\t' : ' ';
  }
  marker.append(std::max<size_t>(std::min<size_t>(diagnostic.length, last - start), 1), '^');
  const std::string number = cat(place.line);
  return cat("\n  ", number, " | ", line, "\n  ", std::string(number.size(), ' '), " | ", marker);
}

}  // namespace

std::string Diagnostic::describe() const {
  Error heading = error;
  heading.hint.clear();
  std::string text = heading.describe();
  if (!source_line.empty()) text += marked_line(*this);
  for (const std::string& note : notes) text += "\n  note: " + note;
  if (!error.hint.empty()) text += "\n  hint: " + error.hint;
  return text;
}

Diagnostics::Diagnostics(std::vector<Diagnostic> diagnostics)
    : Error(diagnostics.at(0).error), all(std::move(diagnostics)) {}

std::vector<Diagnostic> diagnostics_of(const Error& error) {
  if (const auto* several = dynamic_cast<const Diagnostics*>(&error)) return several->all;
  return {{error}};
}

}  // namespace mind

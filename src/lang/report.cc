#include "lang/report.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/diagnostics.h"
#include "base/utf8.h"
#include "lang/limits.h"

namespace mind::lang {
namespace {

constexpr size_t kLongestComparedName = 40;

Place place_of(const Tree& tree, const Span& span) {
  const std::string& path = tree.files[span.file]->path;
  return {path.starts_with('/') ? path : tree.shown_folder + path, span.line, span.column};
}

Diagnostic to_diagnostic(const Tree& tree, const Problem& problem) {
  Diagnostic diagnostic{problem.error};
  diagnostic.error.place = place_of(tree, problem.span);
  if (problem.span.line == 0) return diagnostic;

  const std::string_view text = tree.files[problem.span.file]->text;
  const size_t start = text.substr(0, problem.span.offset).find_last_of("\r\n") + 1;
  diagnostic.source_line =
      with_valid_utf8(text.substr(start, text.find_first_of("\r\n", start) - start));
  const std::string_view marked = text.substr(problem.span.offset, problem.span.length);
  diagnostic.length = std::ranges::count_if(marked, starts_character);
  for (const Span& caller : problem.callers) {
    diagnostic.notes.push_back(cat("called from ", place_of(tree, caller)));
  }
  return diagnostic;
}

// Counts a swap of two neighbours as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  size_t cost[kLongestComparedName + 1][kLongestComparedName + 1];
  std::iota(cost[0], cost[0] + b.size() + 1, 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({replaced, cost[i - 1][j] + 1, cost[i][j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

void Report::add(Problem problem) {
  const auto same_place = [&](const Problem& other) { return other.span == problem.span; };
  if (is_full() || std::ranges::any_of(problems_, same_place)) return;
  problems_.push_back(std::move(problem));
}

bool Report::is_full() const { return problems_.size() >= kMaxDiagnostics; }

void Report::throw_if_any(const Tree& tree) const {
  if (empty()) return;
  std::vector<Problem> sorted = problems_;
  std::ranges::stable_sort(sorted, {}, [](const Problem& problem) {
    return std::pair(problem.span.file, problem.span.offset);
  });
  std::vector<Diagnostic> diagnostics;
  diagnostics.reserve(sorted.size());
  for (const Problem& problem : sorted) diagnostics.push_back(to_diagnostic(tree, problem));
  if (is_full())
    diagnostics.back().notes.push_back(cat("stopped after ", kMaxDiagnostics, " errors"));
  throw Diagnostics(std::move(diagnostics));
}

SpellingHint::SpellingHint(std::string_view misspelt)
    : misspelt_(misspelt), distance_to_beat_(misspelt.size() / 3 + 1) {}

void SpellingHint::consider(std::string_view name) {
  if (std::max(name.size(), misspelt_.size()) > kLongestComparedName) return;
  const size_t distance = edit_distance(misspelt_, name);
  if (distance == 0 || distance >= distance_to_beat_) return;
  best_ = name;
  distance_to_beat_ = distance;
}

std::string SpellingHint::text() const {
  return best_.empty() ? "" : cat("did you mean `", best_, "`?");
}

std::string counted(size_t count, std::string_view noun) {
  return cat(count, ' ', noun, count == 1 ? "" : "s");
}

}  // namespace mind::lang

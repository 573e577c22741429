#include "io/csv_layout.h"

#include <algorithm>
#include <map>
#include <utility>

#include "io/csv_numbers.h"
#include "io/number_text.h"

namespace mind::io {
namespace {

// Has a letter, and is no spoilt number such as "5 kg" and no spreadsheet's error such as #REF!.
bool is_name(const Cell& cell) {
  const std::string_view text = cell.text;
  const size_t letter = text.find_first_not_of("0123456789+-.,:/%$?'() ");
  if (letter == text.npos || may_be_number(text)) return false;
  const bool is_spoilt_number = text.find_first_of("0123456789") < letter &&
                                text.find(' ', letter) == text.npos;  // Not "2024 Q1 run".
  const bool is_error_value = text.starts_with('#') && (text.ends_with('!') || text.ends_with('?'));
  const bool is_numbered = text.starts_with('#') && may_be_number(text.substr(1));
  return !is_spoilt_number && !is_error_value && !is_numbered;
}

// A title or header has words and no numbers. A row of missing or spoilt values must not pass.
bool is_heading(List<Cell> cells) {
  const auto is_value = [](const Cell& cell) {
    return !cell.text.empty() && (may_be_number(cell.text) || is_missing_value(cell.text));
  };
  const auto repeats = [&](const Cell& cell) { return cell.text == cells[0].text; };
  return std::ranges::none_of(cells, is_value) && std::ranges::any_of(cells, is_name) &&
         (cells.size() == 1 || !std::ranges::all_of(cells, repeats));
}

bool spells(const Cell& cell, int64_t number) {
  return is_digits(cell.text) && cell.text == cat(number);
}

// 0, 1, 2 and so on, as pandas names columns that have no names.
bool counts_from_zero(List<Cell> cells) {
  return std::ranges::all_of(
      cells, [&](const Cell& cell) { return spells(cell, cell.column - cells[0].column); });
}

bool ascends(List<Cell> cells) {
  const auto key = [](const Cell& cell) { return std::pair(cell.text.size(), cell.text); };
  return std::ranges::all_of(cells, is_digits, &Cell::text) &&
         std::ranges::adjacent_find(cells, std::greater_equal(), key) == cells.end();
}

bool is_whole(std::string_view text) { return is_digits(text.substr(text.starts_with('-'))); }

bool allows(const Dims& wanted, const Dims& shape) {
  const auto fits = [](int64_t extent, int64_t actual) { return extent < 0 || extent == actual; };
  return std::ranges::equal(wanted, shape, fits);
}

Dims fit_shape(int64_t rows, int64_t columns, const Dims& wanted) {
  if (wanted.empty() && rows * columns == 1) return {};
  if (wanted.size() == 1 && (rows == 1 || columns == 1)) return {rows * columns};
  if (wanted.size() <= 2) return {rows, columns};
  const Dims item = wanted.from(1);
  const bool is_fixed = std::ranges::all_of(item, [](int64_t extent) { return extent >= 0; });
  if (is_fixed && element_count(item) == columns) return item.inserted(0, rows);
  const Dims padded = Dims::filled(wanted.size() - 2, 1).append(Dims{rows, columns});
  return allows(wanted, padded) ? padded : Dims{rows, columns};
}

// What one pass over the rows below the headings shows.
struct Survey {
  // Rows with no text, and the first of them.
  struct Gaps {
    int64_t count = 0;
    Cell first;

    void add(const Gaps& more) {
      if (count == 0) first = more.first;
      count += more.count;
    }
  };

  explicit Survey(CsvRows& rows) {
    Gaps blanks;  // They count only if something follows.
    while (rows.next()) {
      const Gaps row{1, rows.cells()[0]};
      if (rows.is_blank()) {
        blanks.add(row);
        continue;
      }
      gaps_of_one_column.add(std::exchange(blanks, {}));
      if (rows.filled_width() > 0) {
        note_row(rows);
        continue;
      }
      gaps_of_one_column.add(row);
      if (rows.cells().size() > 1) gaps.add(row);
      suggests_one_column |= rows.cells().size() == 1;
    }
  }

  void note_row(const CsvRows& rows) {
    const List<Cell> cells(rows.cells().data(), rows.filled_width());
    width = std::max(width, rows.filled_width());
    least_cells = std::min<int64_t>(least_cells, std::ssize(rows.cells()));

    const Cell& label = cells[0];
    labels_count_from_zero = labels_count_from_zero && spells(label, filled_rows);
    labels_are_words =
        labels_are_words && !is_missing_value(label.text) && !may_be_number(label.text);
    labels_are_whole = labels_are_whole && is_digits(label.text);
    only_labels_are_quoted = only_labels_are_quoted && label.is_quoted &&
                             (is_digits(label.text) || !may_be_number(label.text)) &&
                             std::ranges::count(cells, true, &Cell::is_quoted) == 1;

    const bool is_pair = cells.size() == 2 && is_digits(cells[1].text) && !cells[1].is_quoted;
    has_only_digit_pairs = has_only_digit_pairs && is_pair && is_whole(label.text);
    suggests_one_column |=
        is_pair && (label.text == "-0" || (cells[1].text.size() > 1 && cells[1].text[0] == '0'));

    if (filled_rows++ == 0) {
      first_row.assign(cells.begin(), cells.end());
      return;
    }
    for (const Cell& cell : cells) {
      has_quotes_below |= cell.is_quoted;
      has_whole_below = has_whole_below || is_whole(cell.text);
      has_point_zero_below |= cell.text.ends_with(".0") || cell.text.ends_with(",0");
    }
  }

  // Whether it is pandas' default header, or is written in another way than all the rows below.
  bool first_row_may_be_header() const {
    if (filled_rows < 2 || std::ssize(first_row) != width) return false;
    const auto is_quoted = [](const Cell& cell) {
      return cell.is_quoted && cell.text.find(',') == cell.text.npos;
    };
    constexpr int64_t kTooManyForChance = 32;
    const bool has_many_fractions = width > 1 && filled_rows * width > kTooManyForChance;
    return counts_from_zero(first_row) ||
           (!has_quotes_below && std::ranges::all_of(first_row, is_quoted)) ||
           (!has_whole_below && (has_point_zero_below || has_many_fractions) && ascends(first_row));
  }

  int64_t filled_rows = 0;
  int64_t width = 0;  // Up to the last cell with text in any row.
  int64_t least_cells = INT64_MAX;
  Gaps gaps;
  Gaps gaps_of_one_column;  // With the blank lines.
  std::vector<Cell> first_row;

  bool labels_count_from_zero = true;
  bool labels_are_words = true;
  bool labels_are_whole = true;
  bool only_labels_are_quoted = true;
  bool has_only_digit_pairs = true;
  bool suggests_one_column = false;  // As -0,5 and 1,05 do, and a lone empty cell.
  bool has_quotes_below = false;
  bool has_whole_below = false;
  bool has_point_zero_below = false;
};

class LayoutFinder {
 public:
  LayoutFinder(CsvRows& rows, const ReadOptions& options)
      : rows_(rows), options_(options), chosen_(options.table) {}

  TableLayout find() {
    skip_headings();
    Survey survey = survey_table();
    if (header_width_ < width_ && std::ssize(header_) >= width_ && follows_gap_) {
      // A spreadsheet pads a title, and the gap below it, to the table's width.
      rows_.move_to(layout_.start);
      while (rows_.next() && rows_.filled_width() == 0) layout_.start = rows_.position();
      survey = survey_table();
    }
    if (takes_first_row_as_header(survey)) {
      rows_.move_to(layout_.start);
      while (rows_.next() && rows_.filled_width() == 0) continue;
      take_heading();
      survey = survey_table();
    }
    check_headings();
    find_labels(survey);
    check_last_column(survey);
    check_decimal_commas(survey);
    check_gaps(survey);
    find_decimal_mark();
    layout_.has_header = has_full_header();
    layout_.shape = fit_shape(layout_.rows, layout_.columns, options_.text_shape);
    return layout_;
  }

 private:
  bool fits(int64_t rows, int64_t columns) const {
    return allows(options_.text_shape, fit_shape(rows, columns, options_.text_shape));
  }

  // Whether the wanted shape takes the table as it stands, and no table that is this much larger.
  bool fits_only_without(int64_t rows, int64_t columns) const {
    return fits(layout_.rows, layout_.columns) &&
           !fits(layout_.rows + rows, layout_.columns + columns);
  }

  std::string either(const std::string& first, const std::string& second) const {
    return cat("choose with ", options_.spell(first), " or ", options_.spell(second));
  }

  bool has_full_header() const { return header_width_ == width_; }

  void take_heading() {
    if (header_width_ > 0 && !follows_gap_) upper_headings_.emplace(header_width_, header_[0].row);
    header_ = rows_.cells();
    header_width_ = rows_.filled_width();
    follows_gap_ = false;
    layout_.start = rows_.position();
  }

  void skip_headings() {
    layout_.start = rows_.position();
    while (rows_.next()) {
      const List<Cell> cells = rows_.cells();
      if (rows_.filled_width() == 0) {
        follows_gap_ = true;
        continue;
      }
      const bool numbers_columns_beside_labels =
          cells[0].text.empty() && counts_from_zero({cells.data() + 1, cells.size() - 1}) &&
          chosen_.header != false && chosen_.row_labels != false;
      if (!numbers_columns_beside_labels && !is_heading(cells)) return;
      const bool is_lone_label = rows_.filled_width() == 1 && header_width_ > 1 && !follows_gap_ &&
                                 chosen_.row_labels.value_or(header_[0].text.empty());
      if (is_lone_label) return;
      if (follows_gap_) upper_headings_.clear();
      take_heading();
    }
  }

  Survey survey_table() {
    rows_.move_to(layout_.start);
    Survey survey(rows_);
    if (survey.filled_rows == 0) fail(Code::kFileFormat, "it holds no rows of numbers");
    width_ = std::max(survey.width, std::min(header_width_, survey.least_cells));
    layout_.rows = survey.filled_rows;
    layout_.columns = width_ - (chosen_.row_labels == true);
    return survey;
  }

  bool takes_first_row_as_header(const Survey& survey) const {
    if (has_full_header() || chosen_.header == false) return false;
    const std::vector<Cell>& first = survey.first_row;
    if (chosen_.header == true) {
      // A title may stand above a header that has numbers in it.
      const bool has_name = std::any_of(first.begin() + 1, first.end(), is_name) ||
                            (is_name(first[0]) && !survey.labels_are_words);
      return header_.empty() || has_name || survey.first_row_may_be_header();
    }
    if (!survey.first_row_may_be_header()) return false;
    const bool fits_as_header = fits(layout_.rows - 1, layout_.columns);
    if (fits_as_header != fits(layout_.rows, layout_.columns)) return fits_as_header;
    throw_error(Code::kFileFormat,
                cat("row ", first[0].row, " may be a header of column numbers, as pandas writes, ",
                    "or a row of data"),
                either("header=true", "header=false"));
  }

  void check_headings() const {
    if (chosen_.header == false && has_full_header()) {
      header_[0].refuse(cat("starts a row of words, though ", options_.spell("header=false")));
    }
    if (upper_headings_.contains(width_) && !fits_only_without(1, 0)) {
      header_[0].refuse(cat("may start a second row of headings, or spoilt values below the ",
                            "header in row ", upper_headings_.at(width_)),
                        cat("mend the row, or pass over the headings with ",
                            options_.spell(cat("skip_rows=", header_[0].row))));
    }
  }

  void find_labels(const Survey& survey) {
    if (chosen_.row_labels) {
      layout_.has_labels = *chosen_.row_labels;
      if (layout_.columns == 0) fail(Code::kFileFormat, "it has no column but the row labels");
      return;
    }
    // pandas and R's write.csv leave the labels' name empty, and R's write.table leaves it out.
    const bool name_is_empty = has_full_header() && header_[0].text.empty();
    const bool name_is_left_out = header_width_ > 0 && header_width_ == width_ - 1 &&
                                  header_width_ == std::ssize(header_) && !follows_gap_;
    if (!name_is_empty && !name_is_left_out) return;
    const bool is_sure =
        (survey.only_labels_are_quoted && header_.back().is_quoted) ||
        (name_is_empty && (survey.labels_count_from_zero || survey.labels_are_words));
    if (!is_sure && name_is_left_out && (header_width_ == 1 || !survey.labels_are_whole)) return;
    const bool fits_as_data = fits(layout_.rows, layout_.columns);
    if (!is_sure && (fits_as_data || !fits(layout_.rows, layout_.columns - 1))) {
      throw_error(Code::kFileFormat,
                  cat("column 1 has no name in row ", header_[0].row,
                      ", so it may be row labels, as pandas and R write, or data"),
                  either("row_labels=true", "row_labels=false"));
    }
    layout_.has_labels = true;
    --layout_.columns;
  }

  void check_last_column(const Survey& survey) {
    const int64_t unnamed = survey.least_cells - width_;
    if (unnamed <= 0 || has_full_header() || chosen_.skip_empty) return;
    if (chosen_.allow_missing) {
      layout_.columns += unnamed;
      width_ += unnamed;
    } else if (!fits_only_without(0, unnamed)) {
      throw_error(Code::kFileFormat,
                  cat("column ", width_ + 1, " is empty in every row, so it may be missing ",
                      "values or a delimiter that ends each row"),
                  either("allow_missing=true", "skip_empty=true"));
    }
  }

  void check_decimal_commas(const Survey& survey) const {
    if (rows_.delimiter() != ',' || !survey.has_only_digit_pairs || chosen_.decimal) return;
    if (layout_.has_labels || has_full_header() || fits_only_without(0, -1)) return;
    if ((header_.size() != 1 || follows_gap_) && !survey.suggests_one_column) return;
    throw_error(Code::kFileFormat,
                "it may be two columns of whole numbers, or one column with decimal commas",
                either(R"(decimal=".")", R"(decimal=",")"));
  }

  void check_gaps(const Survey& survey) {
    const Survey::Gaps& gaps = width_ == 1 ? survey.gaps_of_one_column : survey.gaps;
    if (gaps.count == 0 || chosen_.skip_empty) return;
    if (chosen_.allow_missing) {
      layout_.keeps_empty_rows = true;
      layout_.rows += gaps.count;
    } else if (!fits_only_without(gaps.count, 0)) {
      throw_error(Code::kFileFormat,
                  cat("row ", gaps.first.row, " is empty, so it may be missing values or a gap ",
                      "between rows"),
                  either("allow_missing=true", "skip_empty=true"));
    }
  }

  void find_decimal_mark() {
    if (chosen_.decimal) {
      layout_.decimal_mark = *chosen_.decimal;
      return;
    }
    DecimalMarks marks;
    for (rows_.move_to(layout_.start); rows_.next();) {
      for (int64_t i = layout_.has_labels; i < rows_.filled_width(); ++i) {
        marks.note(rows_.cells()[i]);
      }
    }
    layout_.decimal_mark = marks.decide(width_ > 1 ? rows_.delimiter() : '\0', options_);
  }

  CsvRows& rows_;
  const ReadOptions& options_;
  const TableOptions& chosen_;
  TableLayout layout_;
  int64_t width_ = 0;  // With the labels.

  std::vector<Cell> header_;  // The last heading, which may be a title.
  int64_t header_width_ = 0;
  bool follows_gap_ = false;                   // An empty row lies below it.
  std::map<int64_t, int64_t> upper_headings_;  // The rows of those right above it, by width.
};

}  // namespace

TableLayout find_layout(CsvRows& rows, const ReadOptions& options) {
  return LayoutFinder(rows, options).find();
}

}  // namespace mind::io

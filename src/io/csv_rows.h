// Splits delimited text into rows of cells, whatever its delimiter and line ends.
#pragma once

#include <string_view>
#include <vector>

#include "io/file.h"
#include "io/read_options.h"

namespace mind::io {

struct Cell {
  std::string_view text;  // Without quotes or surrounding spaces.
  bool is_quoted = false;
  // Both count from 1, blank rows and comments included, as a spreadsheet would show them.
  int64_t row = 0;
  int64_t column = 0;

  explicit operator bool() const { return row != 0; }
  std::string describe() const;
  [[noreturn]] void refuse(std::string_view why, std::string hint = {}) const;
};

class CsvRows {
 public:
  struct Position {
    std::string_view rest;
    int64_t row = 0;
  };

  // Starts after the rows that the options skip.
  CsvRows(FileBytes file, const TableOptions& options);

  // Moves to the next row that is no comment. False at the end.
  bool next();

  // At least one.
  const std::vector<Cell>& cells() const { return cells_; }
  // The number of cells without the empty ones that end the row.
  int64_t filled_width() const { return filled_width_; }
  // Whether the row has no text, no quotes and no delimiter.
  bool is_blank() const { return filled_width_ == 0 && cells_.size() == 1 && !cells_[0].is_quoted; }
  char delimiter() const { return delimiter_; }

  // Where the next row starts.
  Position position() const { return at_; }
  void move_to(Position position) { at_ = position; }

 private:
  void take_cell();
  std::string_view take_line();

  FileBytes text_;
  Position at_;
  char delimiter_ = ',';
  bool spaces_pad_ = true;
  std::vector<Cell> cells_;
  int64_t filled_width_ = 0;
};

}  // namespace mind::io

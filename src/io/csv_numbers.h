// How tables spell numbers: decimal marks, thousands separators and missing values.
#pragma once

#include "io/csv_rows.h"

namespace mind::io {

// The text as `parse_number` takes it, which `spare` may be used to hold. It is no number if the
// other of point and comma is there and does not group thousands.
std::string_view plain_number(std::string_view text, char decimal_mark, std::string& spare);

// With either decimal mark.
bool may_be_number(std::string_view text);

// Empty, or a word such as NA.
bool is_missing_value(std::string_view text);

// Finds whether points or commas mark the decimals of a table, from all of its cells.
class DecimalMarks {
 public:
  void note(const Cell& cell);
  // Fails if the cells have two meanings. `delimiter` is 0 for a single column.
  char decide(char delimiter, const ReadOptions& options) const;

 private:
  // The first cells that show something about one mark.
  struct Evidence {
    Cell is_decimal;  // As in 1.5.
    Cell may_group;   // As in 1.500.
  };
  struct Column {
    bool has_whole_number = false;
    bool has_padded_point = false;  // As in 1.500, which a shortest spelling would not have.
  };

  Evidence point_;
  Evidence comma_;
  bool groups_thousands_ = false;  // As 1,234.5 and 1,234,567 prove.
  std::vector<Column> columns_;
};

}  // namespace mind::io

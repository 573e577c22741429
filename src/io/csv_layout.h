// Finds which cells of a table are its values. What has two meanings is an error that names both.
#pragma once

#include "io/csv_rows.h"

namespace mind::io {

struct TableLayout {
  CsvRows::Position start;  // Below any title and header.
  int64_t rows = 0;
  int64_t columns = 0;      // Without the labels.
  bool has_labels = false;  // In the first column.
  bool has_header = false;
  bool keeps_empty_rows = false;
  char decimal_mark = '.';
  Dims shape;  // With the wanted rank, where that has one meaning. The caller checks the extents.

  // A blank line in a wider table only spaces its rows.
  bool keeps(const CsvRows& row) const {
    if (row.filled_width() > 0) return true;
    return keeps_empty_rows && (row.cells().size() > 1 || columns + has_labels == 1);
  }
};

TableLayout find_layout(CsvRows& rows, const ReadOptions& options);

}  // namespace mind::io

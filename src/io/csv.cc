#include "io/csv.h"

#include <cmath>

#include "io/csv_layout.h"
#include "io/csv_numbers.h"
#include "io/number_text.h"

namespace mind::io {
namespace {

class TableReader {
 public:
  TableReader(FileBytes file, const ReadOptions& options)
      : options_(options),
        dtype_(options.cell_dtype()),
        rows_(std::move(file), options.table),
        layout_(find_layout(rows_, options)),
        size_bound_(std::ssize(layout_.start.rest) + 1) {}

  Tensor read() {
    // Each cell takes a byte of text. A table with too few is ragged, and is read only to say
    // where.
    const bool is_ragged = layout_.rows > size_bound_ / layout_.columns;
    Tensor tensor({dtype_, is_ragged ? Dims{0} : layout_.shape});
    rows_.move_to(layout_.start);
    int64_t count = 0;
    for (int64_t row = 0; row < layout_.rows && rows_.next();) {
      if (!layout_.keeps(rows_)) continue;
      const std::vector<Cell>& cells = rows_.cells();
      for (int64_t i = layout_.has_labels; i < layout_.has_labels + layout_.columns; ++i) {
        if (i >= std::ssize(cells)) refuse_short_row();
        const Scalar value = value_of(cells[i], row == 0);
        if (!is_ragged) tensor.set(count++, value);
      }
      ++row;
    }
    MIND_CHECK(count == layout_.rows * layout_.columns);
    return tensor;
  }

 private:
  [[noreturn]] void refuse_short_row() const {
    const Cell& last = rows_.cells().back();
    const int64_t width = layout_.has_labels + layout_.columns;
    const bool may_have_decimal_commas = width == 2 && rows_.delimiter() == ',';
    Cell{.row = last.row, .column = last.column + 1}.refuse(
        cat("is empty, though the table has ", width, " columns"),
        may_have_decimal_commas ? cat("if it is one column with decimal commas, give ",
                                      options_.spell(R"(decimal=",")"))
                                : "");
  }

  Scalar value_of(const Cell& cell, bool is_in_first_row) {
    const std::string_view text = plain_number(cell.text, layout_.decimal_mark, spare_);
    if (const std::optional<Scalar> value = parse_number(text, dtype_)) return *value;
    if (is_number(text)) cell.refuse(cat("does not fit ", dtype_), wider_dtype_hint(text));
    const bool is_missing = is_missing_value(cell.text);
    if (is_missing && options_.table.allow_missing) {
      if (!is_float(dtype_)) cell.refuse(cat("is missing, and ", dtype_, " has no nan"));
      return Scalar::of(dtype_, NAN);
    }
    if (may_be_number(cell.text)) {
      cell.refuse(cat("is not a number with the decimal mark \"", layout_.decimal_mark, '"'));
    }
    std::string hint;
    const auto offer = [&](const std::string& choice, std::string_view effect) {
      hint += cat(hint.empty() ? "" : "; ", options_.spell(choice), ' ', effect);
    };
    if (is_missing) offer("allow_missing=true", "reads missing values as nan");
    if (is_in_first_row && !layout_.has_header && !options_.table.header)
      offer("header=true", "takes the row as a header");
    if (is_in_first_row && !is_missing) offer(cat("skip_rows=", cell.row), "passes over the row");
    if (cell.column == 1 && layout_.columns > 1 && !is_missing) {
      offer("row_labels=true", "leaves out the column");
    }
    if (cell.column == 1 && cell.text.starts_with('#') && !is_missing &&
        !cell.text.ends_with('!')) {
      cell.refuse("is not a number, though the row may be a comment",
                  "start a comment with \"# \"; " + hint);
    }
    cell.refuse(cell.text.empty() ? "is empty" : "is not a number", hint);
  }

  std::string wider_dtype_hint(std::string_view text) const {
    for (const DType wider : {DType::kF64, DType::kI64, DType::kU64}) {
      if (!is_float(dtype_) || !parse_number(text, wider)) continue;
      return cat("to read it as ", wider, ", give ", options_.spell(cat("dtype=", wider)));
    }
    return {};
  }

  const ReadOptions& options_;
  DType dtype_;
  CsvRows rows_;
  TableLayout layout_;
  int64_t size_bound_;
  std::string spare_;
};

}  // namespace

Tensor read_csv(FileBytes file, const ReadOptions& options) {
  return TableReader(std::move(file), options).read();
}

Pieces write_csv(const Tensor& tensor) {
  const int64_t count = tensor.count();
  const int64_t width = tensor.shape().product(1, tensor.shape().size());
  // A sign keeps a first row of 0,1,2 from looking like pandas' header.
  bool counts_up = !is_float(tensor.dtype()) && count > width;
  for (int64_t i = 0; i < width && counts_up; ++i) counts_up = tensor.at(i).as<int64_t>() == i;
  std::string text = counts_up ? "+" : "";
  for (int64_t i = 0; i < count; ++i) {
    append_number(text, tensor.at(i));
    text += (i + 1) % width == 0 ? '\n' : ',';
  }
  return {own(std::move(text))};
}

}  // namespace mind::io

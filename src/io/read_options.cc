#include "io/read_options.h"

#include "io/number_text.h"

namespace mind::io {

void TableOptions::set(std::string_view name, std::string_view value) {
  const auto require = [&](bool is_valid, std::string_view wanted) {
    if (!is_valid) fail(Code::kInvalidArgument, name, " takes ", wanted, ", not ", quote(value));
  };
  const auto flag = [&] {
    require(value == "true" || value == "false", "true or false");
    return value == "true";
  };
  if (name == "header") {
    header = flag();
  } else if (name == "row_labels") {
    row_labels = flag();
  } else if (name == "skip_empty") {
    skip_empty = flag();
  } else if (name == "allow_missing") {
    allow_missing = flag();
  } else if (name == "decimal") {
    require(value == "." || value == ",", R"("." or ",")");
    decimal = value[0];
  } else if (name == "skip_rows") {
    const std::optional<Scalar> count = parse_number(value, DType::kU32);
    require(is_digits(value) && count, "a count of rows");
    skip_rows = count->as<int64_t>();
  } else if (name == "dtype") {
    dtype = dtype_from_name(value);
    require(dtype.has_value(), "a dtype such as f64 or i64");
  } else {
    fail(Code::kInvalidArgument, "a table has no option ", quote(name),
         "; it has header, row_labels, decimal, skip_rows, skip_empty, allow_missing and dtype");
  }
}

}  // namespace mind::io

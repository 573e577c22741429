// What a reader is told about a file that does not say it itself. See docs/reference/files.md.
#pragma once

#include <functional>
#include <optional>

#include "base/tensor.h"

namespace mind::io {

// The user's choices. What is unset must be plain from the file, or reading it fails.
struct TableOptions {
  std::optional<bool> header;
  std::optional<bool> row_labels;
  std::optional<char> decimal;
  int64_t skip_rows = 0;
  bool skip_empty = false;
  bool allow_missing = false;
  std::optional<DType> dtype;  // The only one that applies to binary formats too.

  // Every front end has these names, with values such as "true", "2", "," and "f64".
  void set(std::string_view name, std::string_view value);
};

struct ReadOptions {
  TableOptions table;
  // CSV names no dtype or rank of its own. Its table is given the rank of `text_shape` where that
  // has one meaning. An extent of -1 is open, and a fixed one may rule out a reading.
  DType text_dtype = DType::kF32;
  Dims text_shape = {-1, -1};
  // How the caller's user writes a choice such as `header=true`, where that differs.
  std::function<std::string(const std::string& choice)> respell;

  DType cell_dtype() const { return table.dtype.value_or(text_dtype); }
  std::string spell(const std::string& choice) const { return respell ? respell(choice) : choice; }
};

}  // namespace mind::io

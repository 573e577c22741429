// The expressions and conditions of a stored graph.
#pragma once

#include "base/symbols.h"
#include "model/byte_stream.h"

namespace mind {

void write_symbols(ByteWriter& out, const Symbols& table);
// A number stands for itself, and an expression for its place in the table.
int64_t stored_word(Dim dim);

// It makes each expression again by arithmetic, so a damaged file cannot claim false bounds.
class SymbolReader {
 public:
  explicit SymbolReader(ByteReader& in);

  Dim find(int64_t stored) const;

 private:
  Dim read_expression();

  ByteReader& in_;
  std::shared_ptr<Symbols> table_ = std::make_shared<Symbols>();
  std::vector<Dim> expressions_;
};

}  // namespace mind

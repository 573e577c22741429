// Strings as tensors of integers, so that a model of text is an ordinary graph.
#pragma once

#include "ir/builder.h"

namespace mind::onnx {

// Each entry is a span of one vector of u32 code points, which is never empty.
struct Dictionary {
  Value characters;
  Value starts, lengths;     // In i64.
  std::optional<Dim> width;  // If there is one, no entry is longer.

  Dim size() const { return starts.shape()[0]; }
  // [size, columns], cut or padded with zeros.
  Value rows(Dim columns) const;
  // The same, wide enough for all.
  Value rows() const;
};

struct Strings {
  Value entries;
  Dictionary dictionary;
};

// To and from code points along a last axis, which are padded with zeros.
Strings from_padded(Value points);
Value to_padded(const Strings& strings);
Strings constant_strings(Builder& builder, List<std::string_view> texts);

// Gives them all one dictionary.
void share_dictionary(std::span<Strings> all);

Value are_equal(const Strings& a, const Strings& b);

}  // namespace mind::onnx

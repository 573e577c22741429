// How `print` writes a value: what follows the colon in "{:>8.3}", spelled as in Rust.
#pragma once

#include <optional>

#include "base/tensor.h"

namespace mind {

// [[fill]align][+][#][0][width][.precision][style]
struct Format {
  static constexpr int kMostDigits = 1000;  // Of the width and of the precision.

  // Fails on what it does not understand.
  static Format parse(std::string_view spec);

  // Each of these fails unless the format has a meaning for such a value.
  void expect_to_suit(DType dtype) const;
  void expect_to_suit_text() const;

  std::string fill = " ";
  char align = 0;  // '<', '^' or '>'. Otherwise numbers go to the right, and text to the left.
  bool plus = false;
  bool base_prefix = false;
  bool zeros = false;
  int width = 0;
  std::optional<int> precision;
  char style = 0;  // One of "eEfdxXob".
};

void append_formatted(std::string& out, std::string_view text, const Format& format);
void append_formatted(std::string& out, Scalar number, const Format& format);
// The format applies to each element. The middle of a large tensor is left out.
void append_formatted(std::string& out, const Tensor& tensor, const Format& format);

}  // namespace mind

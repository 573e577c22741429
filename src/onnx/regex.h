// Regular expressions in RE2's syntax, compiled to automata that a graph can run.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace mind::onnx {

// A deterministic automaton. It reads symbols, each of which is a range of code points. Symbol 0 is
// the code point 0 alone, which stands for either end of the text. State 0 matches nothing more.
struct Automaton {
  std::vector<uint32_t> first_points;  // Of each symbol, in ascending order.
  std::vector<int32_t> starts;         // By the symbol before the match.
  // These two are [symbol][state]. Whether a match can end may depend on the symbol after it.
  std::vector<int32_t> next;
  std::vector<uint8_t> accepts;
  int64_t state_count = 0;
};

// It has no flags, Unicode classes or lazy repeats, and fails with E1102 for those.
Automaton compile_regex(std::string_view pattern);

}  // namespace mind::onnx

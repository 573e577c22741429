# Joins HEADERS into one text with no includes, and writes C++ that gives it to OUTPUT.
set(text "")
foreach(header IN LISTS HEADERS)
  file(READ ${header} part)
  string(REGEX REPLACE "\n#(include|pragma once)[^\n]*" "" part "\n${part}")
  string(APPEND text "${part}")
endforeach()
# On NVRTC these two are no floats: see prelude.h.
string(REGEX REPLACE "constexpr float (kInfinity|kNan) " "constexpr auto \\1 " text "${text}")
string(REGEX REPLACE "\n\n+" "\n\n" text "${text}")
file(WRITE ${OUTPUT} "#include <string_view>
namespace mind::cuda {
std::string_view device_library() { return R\"embedded(${text})embedded\"; }
}
")

# Writes OUTPUT, which lists each function among SOURCES that gives a Family of the table of ops.
# Static initialisers could not do this: a linker drops the files that nothing refers to.
foreach(source IN LISTS SOURCES)
  file(STRINGS ${source} lines REGEX "^(ops::)?Family (ops::)?[a-z0-9_]+\\(\\)")
  list(TRANSFORM lines REPLACE "^[^ ]+ (ops::)?([a-z0-9_]+).*" "\\2")
  list(APPEND names ${lines})
endforeach()
list(JOIN names "(), " declared)
list(JOIN names ", " listed)
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include "ops/schema.h"
namespace mind::ops {
Family @declared@();
std::span<Family (*const)()> families() {
  static constexpr Family (*kAll[])() = {@listed@};
  return kAll;
}
}
]])

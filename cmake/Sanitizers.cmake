# Instruments the targets that have been defined, as MIND_SANITIZE asks.
# See docs/internals/testing.md.
if(NOT MIND_SANITIZE)
  return()
elseif(NOT MIND_SANITIZE MATCHES "^(address|thread)$")
  message(FATAL_ERROR "MIND_SANITIZE is ${MIND_SANITIZE}, but must be address or thread")
elseif(MIND_SANITIZE STREQUAL address AND NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "MIND_SANITIZE=address needs Clang, for libFuzzer")
endif()

# Generated code has no signature for `function` to read, hidden symbols confuse `vptr`, and
# AddressSanitizer sees all that `object-size` would.
set(undefined -fsanitize=undefined -fno-sanitize=function,vptr,object-size)
# Checking each pointer of the unrolled vector loops would take minutes to compile.
set(arithmetic -fsanitize=signed-integer-overflow,shift,integer-divide-by-zero,float-cast-overflow)
set(guided_libraries "^mind_(base|io|lang|onnx|model|ir|ops|transforms|passes|plan|kernel)$")
set(threaded_targets
  "^(mind_(base|threads|cpu|simd_scalar|runtime|profile|model|engines|capi)|test_.*)$")

function(mind_sanitize_addresses target)
  # A sanitizer turns on Highway's assertions, and some of AVX-512's need its library.
  target_link_options(${target} PRIVATE -fsanitize=address,undefined -fuse-ld=lld -lhwy)
  # The assertions check indices into arenas, where AddressSanitizer sees one large block.
  target_compile_options(${target} PRIVATE -O1 -gline-tables-only -fno-omit-frame-pointer -w
    -D_GLIBCXX_ASSERTIONS -fsanitize=address)
  if(target MATCHES "^mind_simd_")
    target_compile_options(${target} PRIVATE ${arithmetic} -fno-sanitize-address-use-after-scope)
  elseif(NOT target MATCHES "^test_" OR target STREQUAL test_math) # It instantiates src/math.
    target_compile_options(${target} PRIVATE ${undefined})
  endif()
  target_compile_options(${target} PRIVATE -fno-sanitize-recover=all)
  if(target MATCHES ${guided_libraries})
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()

  # The options differ from library to library, so each precompiles the headers for itself.
  get_target_property(sources ${target} SOURCES)
  list(LENGTH sources source_count)
  if(source_count GREATER 4 AND target MATCHES "^mind_" AND NOT target STREQUAL mind_python)
    target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
    target_precompile_headers(${target} PRIVATE
      <algorithm> <cmath> <functional> <memory> <optional> <span> <string> <variant> <vector>)
  endif()
endfunction()

# The other targets keep the ordinary build's flags, so a compiler cache may already have them.
function(mind_sanitize_threads target)
  target_link_options(${target} PRIVATE -fsanitize=thread)
  if(target MATCHES ${threaded_targets})
    target_compile_options(${target} PRIVATE -O1 -g1 -fsanitize=thread -Wno-error)
    set_target_properties(${target} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

function(mind_sanitize_folder folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^mind_stencil|_headers$")
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "INTERFACE_LIBRARY|UTILITY")
      continue()
    elseif(MIND_SANITIZE STREQUAL address)
      mind_sanitize_addresses(${target})
    else()
      mind_sanitize_threads(${target})
    endif()
  endforeach()
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    mind_sanitize_folder(${subfolder})
  endforeach()
endfunction()

mind_sanitize_folder(${PROJECT_SOURCE_DIR})

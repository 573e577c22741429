# The core build serves one emulated run, so all but its kernels trade speed for build time.
if(MIND_CORE_ONLY)
  foreach(folder base cpu ir ops transforms passes plan primitives lang runtime)
    get_target_property(type mind_${folder} TYPE)
    if(type STREQUAL STATIC_LIBRARY)
      if(folder MATCHES "base|cpu")
        target_compile_options(mind_${folder} PRIVATE -O1)
      else()
        target_compile_options(mind_${folder} PRIVATE -O0)
      endif()
      target_precompile_headers(mind_${folder} PRIVATE
        <algorithm> <functional> <memory> <optional> <span> <string> <vector>)
    endif()
  endforeach()
endif()

file(GLOB generator CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/runtime/random_*.cc)
list(FILTER generator EXCLUDE REGEX "_test\\.cc$")
add_library(golden_cases OBJECT cases.cc digits.cc ${generator})
target_include_directories(golden_cases PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(golden_cases PRIVATE -O1)
target_link_libraries(golden_cases PUBLIC mind_runtime mind_lang)

add_executable(golden_check check.cc)
target_compile_options(golden_check PRIVATE -O1)
target_link_libraries(golden_check PRIVATE golden_cases)
set_target_properties(golden_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

if(MIND_CORE_ONLY)
  # The few files that it needs from libraries which would bring in zlib and Mbed TLS.
  set(hashing io/elements.cc verify/fingerprint.cc verify/probe.cc)
  list(TRANSFORM hashing PREPEND ${PROJECT_SOURCE_DIR}/src/)
  target_sources(golden_check PRIVATE ${hashing} host_sha256.cc)
else()
  target_link_libraries(golden_check PRIVATE mind_verify)
  add_executable(write_golden_models write_models.cc)
  target_compile_options(write_golden_models PRIVATE -O1)
  target_link_libraries(write_golden_models PRIVATE golden_cases mind_model)
  set_property(TARGET write_golden_models
    PROPERTY RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME golden COMMAND golden_check WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()

if(CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR STREQUAL riscv64)
  target_sources(golden_check PRIVATE report_riscv_vectors.cc)
  # Shortening every call would take the linker longer than the run.
  target_link_options(golden_check PRIVATE LINKER:--wrap=getauxval LINKER:--no-relax)
endif()

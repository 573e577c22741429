# Compiles the JIT's stencils for each instruction set that has them, and turns the object files
# into tables. Without them, every tier runs precompiled loops.
set(stencil_isas ${MIND_ISAS})
list(FILTER stencil_isas INCLUDE REGEX "^(sse4|avx2|avx512|neon)$")
find_program(MIND_HOST_PYTHON python3 NO_CMAKE_FIND_ROOT_PATH)
if(NOT stencil_isas OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
elseif(NOT MIND_HOST_PYTHON)
  message(WARNING "python3 was not found, so this build has no JIT")
  return()
endif()

# Whatever the build type, a stencil must be bare code that ends in a tail call.
set(stencil_flags -O2 -g0 -DNDEBUG -Wno-psabi -fno-lto -fno-sanitize=all -fno-stack-protector
  -fno-profile-arcs -fcf-protection=none -fomit-frame-pointer -fno-asynchronous-unwind-tables
  -fno-exceptions)
set(stencil_arguments)
set(stencil_inputs)
foreach(isa IN LISTS stencil_isas)
  set(target mind_stencils_${isa})
  add_library(${target} OBJECT src/cpu/simd/stencils/stencils.cc)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${target} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
  target_compile_options(${target} PRIVATE ${MIND_FLAGS_${isa}} ${stencil_flags})
  if(isa STREQUAL neon)
    target_compile_options(${target} PRIVATE -mcmodel=tiny -mbranch-protection=none)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  else()
    target_compile_options(${target} PRIVATE -mno-vzeroupper)
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU) # Clang cannot set these registers aside.
      target_compile_options(${target} PRIVATE -ffixed-r8 -ffixed-r9 -ffixed-r10 -ffixed-r11)
      target_compile_definitions(${target} PRIVATE MIND_HAS_SPARE_REGISTERS)
    endif()
  endif()
  list(APPEND stencil_arguments ${isa}=$<TARGET_OBJECTS:${target}>)
  list(APPEND stencil_inputs ${target} $<TARGET_OBJECTS:${target}>)
endforeach()

# pyelftools is plain Python, so any python3 can use Debian's copy.
execute_process(COMMAND ${MIND_HOST_PYTHON} -c "import sys; print(*sys.path, sep=';', end='')"
  OUTPUT_VARIABLE python_path COMMAND_ERROR_IS_FATAL ANY)
find_path(pyelftools_folder elftools/__init__.py PATHS ${python_path} /usr/lib/python3/dist-packages
  NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
if(NOT pyelftools_folder)
  mind_download(pyelftools eliben/pyelftools v0.29)
  set(pyelftools_folder ${pyelftools_SOURCE_DIR})
endif()

set(extractor ${PROJECT_SOURCE_DIR}/tools/extract_stencils.py)
set(stencil_tables ${PROJECT_BINARY_DIR}/stencil_tables.cc)
add_custom_command(OUTPUT ${stencil_tables}
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${pyelftools_folder}
    ${MIND_HOST_PYTHON} -B ${extractor} ${stencil_tables} ${stencil_arguments}
  DEPENDS ${extractor} ${stencil_inputs} VERBATIM)
# A library of its own, so that the rest of mind_cpu need not wait for the stencils.
add_library(mind_stencil_tables OBJECT ${stencil_tables})
target_include_directories(mind_stencil_tables PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_sources(mind_cpu PRIVATE $<TARGET_OBJECTS:mind_stencil_tables>)
set_source_files_properties(src/cpu/jit/assembler.cc PROPERTIES
  COMPILE_DEFINITIONS MIND_HAS_STENCILS)

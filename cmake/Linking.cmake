# How programs and libraries are linked on Linux.

# Loading the shared C++ library would take longer than all the rest of a small run.
include(CheckLinkerFlag)
set(static_cxx -static-libstdc++ -static-libgcc)
check_linker_flag(CXX "${static_cxx}" MIND_HAS_STATIC_CXX)
set(packed_relocations LINKER:-z,pack-relative-relocs)
check_linker_flag(CXX "${packed_relocations};LINKER:--fatal-warnings" MIND_HAS_PACKED_RELOCATIONS)
function(mind_stand_alone target)
  if(MIND_HAS_STATIC_CXX AND NOT MIND_SANITIZE AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_link_options(${target} PRIVATE ${static_cxx} LINKER:--as-needed)
  endif()
  # They need glibc 2.36, and a wheel may go to an older one.
  if(MIND_HAS_PACKED_RELOCATIONS AND NOT SKBUILD)
    target_link_options(${target} PRIVATE ${packed_relocations})
  endif()
endfunction()

# Hiding all else also lets a static zlib that was compiled for programs go into a library.
function(mind_export_only target pattern)
  set(script ${PROJECT_BINARY_DIR}/${target}.exports)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${pattern}; local: *; };\n")
  # Binding a name on first use would take a lock in a real-time call.
  target_link_options(${target} PRIVATE LINKER:--version-script=${script},-z,now)
endfunction()

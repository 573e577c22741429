# The build for MIND_RUNTIME_ONLY: the runtime library, and what each system makes of it.
# Only kernels and the code that calls them are worth more than their size.
get_property(libraries GLOBAL PROPERTY MIND_LIBRARIES)
list(REMOVE_ITEM libraries mind_cpu mind_threads mind_runtime mind_engines)
foreach(library IN LISTS libraries)
  target_compile_options(${library} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()
set_property(SOURCE src/io/checksum.cc APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
target_include_directories(mind_capi PUBLIC ${PROJECT_SOURCE_DIR}/include)
include(cmake/PrecompiledHeaders.cmake)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  include(cmake/Linking.cmake)
elseif(WIN32) # Nothing but Windows' own DLLs is needed at run time.
  add_link_options(-static)
endif()
include(cmake/RuntimeLibrary.cmake)

if(WIN32)
  target_link_libraries(mind_io PUBLIC nlohmann_json::nlohmann_json)
  target_link_libraries(mind_profile PUBLIC mind_io)
  target_link_libraries(mind_os PRIVATE synchronization bcrypt psapi)
  add_executable(mind_runner src/programs/runner.cc src/programs/no_front_ends.cc)
  target_link_libraries(mind_runner PRIVATE mind_cli)
  target_link_options(mind_runner PRIVATE -s LINKER:--stack,8388608,--no-insert-timestamp)
  set_property(TARGET mind_runner PROPERTY OUTPUT_NAME runner-windows)
elseif(EMSCRIPTEN)
  include(cmake/WebAssembly.cmake)
endif()

# The Python package. In the build tree it is build/python/mindc: the extension module, beside
# links to the package's sources and to the programs.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/src/*.cc)
nanobind_add_module(mind_python NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
# Installed static libraries are compiled for programs, and link here only with hidden symbols.
target_link_options(mind_python PRIVATE LINKER:--exclude-libs,ALL)
target_link_libraries(mind_python PRIVATE mind_cli mind_cuda mind_engines Python::NumPy)
target_compile_options(nanobind-static PRIVATE -w -O1)
add_dependencies(mind_python mindc)

# Only the path of a cached call is worth the compiler's time.
set(cold_sources ${binding_sources})
list(FILTER cold_sources INCLUDE REGEX "/(bind_[a-z_]*|host|module)\\.cc$")
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -O1)

set(package ${PROJECT_BINARY_DIR}/python/mindc)
set_target_properties(mind_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS mind_python LIBRARY DESTINATION mindc COMPONENT python)
  install(TARGETS mindc RUNTIME DESTINATION mindc/_programs/bin COMPONENT python)
  install(TARGETS ${runners} RUNTIME DESTINATION mindc/_programs/libexec/mindc COMPONENT python)
  install(FILES ${MIND_WINDOWS_RUNNER}
    DESTINATION mindc/_programs/libexec/mindc COMPONENT python OPTIONAL)
  install(TARGETS ${prebuilt_libraries}
    LIBRARY DESTINATION mindc/_programs/libexec/mindc COMPONENT python)
else()
  file(MAKE_DIRECTORY ${package}/_programs)
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/_programs/bin SYMBOLIC)
  cmake_path(GET runner_build_folder PARENT_PATH libexec_folder)
  file(CREATE_LINK ${libexec_folder} ${package}/_programs/libexec SYMBOLIC)
  # PyTorch finds its back ends among the entry points of installed packages.
  set(metadata ${PROJECT_BINARY_DIR}/python/mindc_build_tree-0.dist-info)
  file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: mindc-build-tree\nVersion: 0\n")
  file(WRITE ${metadata}/entry_points.txt
    "[torch_dynamo_backends]\nmindc = mindc._torch.backend:compile_graph\n")
  set(sources ${PROJECT_SOURCE_DIR}/python/mindc)
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${sources} ${sources}/*)
  list(REMOVE_ITEM entries __pycache__)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${sources}/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()

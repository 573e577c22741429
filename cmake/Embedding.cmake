# What other programs link: libmind with its packages, and the library behind --emit=shared.
target_include_directories(mind_capi PUBLIC ${PROJECT_SOURCE_DIR}/include)

# Hiding all else also lets a static zlib that was compiled for programs go into a library.
function(mind_export_only target pattern)
  set(script ${PROJECT_BINARY_DIR}/${target}.exports)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${pattern}; local: *; };\n")
  # Binding a name on first use would take a lock in a real-time call.
  target_link_options(${target} PRIVATE LINKER:--version-script=${script},-z,now)
endfunction()

# src/cli/elf_image.cc relies on the long soname, the old kind of hash table and the segment.
add_library(mind_prebuilt_library MODULE src/programs/library.cc)
add_library(mind_prebuilt_library-cuda MODULE src/programs/library.cc src/programs/with_cuda.cc)
target_link_libraries(mind_prebuilt_library-cuda PRIVATE mind_cuda)
set(prebuilt_libraries mind_prebuilt_library mind_prebuilt_library-cuda)
string(REPEAT _ 255 room_for_soname)
foreach(library IN LISTS prebuilt_libraries)
  target_link_libraries(${library} PRIVATE mind_capi)
  mind_export_only(${library} room_for_*)
  mind_stand_alone(${library})
  target_link_options(${library} PRIVATE $<$<CONFIG:Release,MinSizeRel>:-s>
    LINKER:-soname,${room_for_soname},--hash-style=sysv,--build-id=none
    LINKER:-T,${PROJECT_SOURCE_DIR}/cmake/model_segment.ld)
  string(REPLACE mind_prebuilt_ "" name ${library})
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" SUFFIX "" LIBRARY_OUTPUT_DIRECTORY ${runner_build_folder})
  add_dependencies(mindc ${library})
endforeach()
install(TARGETS ${prebuilt_libraries} LIBRARY DESTINATION ${runner_folder})
if(SKBUILD)
  return()
endif()

add_library(mind SHARED $<TARGET_OBJECTS:mind_capi> src/programs/with_cuda.cc)
add_library(mind::mind ALIAS mind)
target_link_libraries(mind PRIVATE mind_engines mind_profile mind_cuda)
target_include_directories(mind INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
mind_export_only(mind mind_*)
set_target_properties(mind PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(mindc mind)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/mind)
install(TARGETS mind mindc EXPORT mind
  RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/mind TYPE INCLUDE)
install(EXPORT mind NAMESPACE mind:: FILE mindConfig.cmake DESTINATION ${package_folder})
include(CMakePackageConfigHelpers)
write_basic_package_version_file(mindConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/mindConfigVersion.cmake DESTINATION ${package_folder})

# Relative to the file itself, so that an installation can be moved.
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT mind.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@include_from_lib@

Name: mind
Description: Inference engines for .mind and ONNX models
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lmind
]])
install(FILES ${PROJECT_BINARY_DIR}/mind.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

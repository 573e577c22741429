# What other programs link: libmind with its packages, and the library behind --emit=shared.
target_include_directories(mind_capi PUBLIC ${PROJECT_SOURCE_DIR}/include)

# src/cli/elf_image.cc relies on the long soname, the old kind of hash table and the segment.
add_library(mind_library_entry OBJECT src/programs/library.cc)
target_link_libraries(mind_library_entry PUBLIC mind_capi)
add_library(mind_prebuilt_library MODULE src/programs/no_front_ends.cc)
add_library(mind_prebuilt_library-source MODULE)
add_library(mind_prebuilt_library-cuda MODULE src/programs/with_cuda.cc)
target_link_libraries(mind_prebuilt_library-cuda PRIVATE mind_cuda)
set(prebuilt_libraries mind_prebuilt_library mind_prebuilt_library-source
  mind_prebuilt_library-cuda)
string(REPEAT _ 255 room_for_soname)
foreach(library IN LISTS prebuilt_libraries)
  target_link_libraries(${library} PRIVATE mind_library_entry)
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

include(cmake/RuntimeLibrary.cmake)

add_library(mind SHARED $<TARGET_OBJECTS:mind_capi> src/programs/with_cuda.cc)
add_library(mind::mind ALIAS mind)
target_link_libraries(mind PRIVATE mind_engines mind_profile mind_cuda)
target_include_directories(mind INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
mind_export_only(mind mind_*)
set_target_properties(mind PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(mindc mind mind-runtime)

install(TARGETS mind mindc EXPORT mind
  RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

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

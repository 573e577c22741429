# A primitive's own file may hold its row in the table of ops too.
file(GLOB op_sources CONFIGURE_DEPENDS src/ops/*.cc src/primitives/*.cc)
set(family_list ${PROJECT_BINARY_DIR}/op_families.cc)
add_custom_command(OUTPUT ${family_list}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${op_sources}" -DOUTPUT=${family_list}
    -P ${PROJECT_SOURCE_DIR}/cmake/ListOpFamilies.cmake
  DEPENDS ${op_sources} cmake/ListOpFamilies.cmake VERBATIM)
target_sources(mind_ops PRIVATE ${family_list})

# ir declares the rules that `primitives` defines, so the linker has to go round these libraries.
target_link_libraries(mind_ir INTERFACE $<LINK_ONLY:mind_primitives>)
set_target_properties(mind_ir PROPERTIES LINK_INTERFACE_MULTIPLICITY 3)

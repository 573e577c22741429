file(GLOB stand_in_sources CONFIGURE_DEPENDS stand_in/*.cc)
add_library(cuda_stand_in MODULE ${stand_in_sources})
target_include_directories(cuda_stand_in PRIVATE ..)
target_compile_options(cuda_stand_in PRIVATE -O1)
target_link_libraries(cuda_stand_in PRIVATE mind_base ${CMAKE_DL_LIBS})
# The kernels that it loads take their maths from here.
target_link_options(cuda_stand_in PRIVATE LINKER:--push-state,--no-as-needed,-lm,--pop-state)
set_target_properties(cuda_stand_in PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(test_cuda golden_test.cc kernels_test.cc runner_test.cc)
target_compile_options(test_cuda PRIVATE -O0)
target_compile_definitions(test_cuda PRIVATE MIND_STAND_IN="$<TARGET_FILE:cuda_stand_in>")
target_link_libraries(test_cuda PRIVATE golden_cases mind_cuda mind_model GTest::gtest_main)
set_target_properties(test_cuda PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(test_cuda cuda_stand_in)
add_test(NAME cuda COMMAND test_cuda WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

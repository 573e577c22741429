# The folder web/: two modules that differ in their kernels, and the JavaScript that loads one.
mind_kernels(wasm-fma)
mind_static_runtime(mind-runtime-fma wasm-fma)

set(exports ${MIND_RUNTIME_FUNCTIONS} malloc free)
list(FILTER exports EXCLUDE REGEX "_load|_extreme_|_with_|_prepare|_run_into")
list(TRANSFORM exports PREPEND _)
list(JOIN exports , exports)
set(web_folder ${PROJECT_BINARY_DIR}/web)

function(mind_module name library)
  add_executable(${name}-module ${no_code})
  target_link_libraries(${name}-module PRIVATE ${library})
  # From -O2 on, Emscripten needs the Binaryen of its own release, which conda-forge lacks.
  target_link_options(${name}-module PRIVATE -O1 -Wno-version-check --no-entry -sSTANDALONE_WASM
    -sEXPORTED_FUNCTIONS=${exports} -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=4MB
    LINKER:--strip-all,--stack-first,--compress-relocations)
  set_target_properties(${name}-module PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .wasm RUNTIME_OUTPUT_DIRECTORY ${web_folder})
endfunction()
mind_module(mind mind-runtime-static)
mind_module(mind-fma mind-runtime-fma)

foreach(file mind.js mind.d.ts package.json)
  configure_file(web/${file} ${web_folder}/${file} COPYONLY)
endforeach()

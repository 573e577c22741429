# Which sources each system and the runtime library take. The patterns also match object files.
set(os_folders_Linux linux/|posix/)
set(os_folders_Darwin macos/|posix/|portable/)
set(os_folders_Windows windows/|portable/)
set(os_folders_Emscripten wasm/|posix/allocation|posix/files|portable/)
set(MIND_OS_FOLDERS ${os_folders_${CMAKE_SYSTEM_NAME}})
if(NOT MIND_OS_FOLDERS)
  message(FATAL_ERROR "src/os has nothing for ${CMAKE_SYSTEM_NAME}")
endif()

# It compiles a graph and runs it. The linker drops what only front ends call.
set(runtime_files
  "(os|base|kernel|threads|cpu|ir|ops|transforms|passes|plan|primitives|runtime)/.*"
  "io/(byte_buffer|checksum|file|loaded_file|sources)"
  "model/(byte_stream|model|origin|signature|state|stored_graph|stored_model|stored_symbols)"
  "engines/(extreme_engine|failures|samples|session)"
  "capi/(extreme|handles|session)")
list(JOIN runtime_files | pattern)
set(MIND_RUNTIME_FILES "/src/(${pattern})\\.cc")

# The runner of built executables adds files, profiles and a command line.
set(runner_files io/.* profile/.* model/own_model cli/session cli/values
  "cli/(argument_checks|arguments|benchmark|console|inputs|options|profiling|run|runner_main)")
if(WIN32)
  list(JOIN runner_files | more)
  string(APPEND pattern |${more})
endif()
set(MIND_RUNTIME_ONLY_FILES "/src/(${pattern})\\.cc")

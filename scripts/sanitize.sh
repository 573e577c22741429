#!/usr/bin/env bash
# Usage: sanitize.sh [address] [thread]
# Runs the suites under ASan and UBSan, and under TSan. Any report fails it.
# See docs/internals/testing.md.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/sanitized_build.sh

# Sets the canary's faults, the C++ suites, GoogleTest's filter and pytest's arguments.
choose_suites() {
  export GTEST_FILTER='-*NoSystemCall*' # A sanitizer makes its own.
  case $1 in
    address)
      faults=(heap-buffer-overflow signed-integer-overflow)
      programs=(threads math cpu matmul ir io runtime jit fast_math model profile verify engines onnx)
      pytests=(tests/{lang,jit,verify} tests/io/test_tensor_files.py tests/onnx/test_onnx_files.py
        tests/cli/test_{commands,stored_models}.py tests/python/test_{bunch,functions,model}.py
        tests/transforms/test_vmap.py tests/engines/test_engines.py tests/shapes
        tests/quantized/test_quantized_{kernels,onnx}.py
        tests/onnx/test_onnx_{classical,contributed,text}.py
        -k 'not test_limit and not test_a_large_program and not no_page_faults')
      ;;
    thread)
      GTEST_FILTER+=':*Fork*:*HostThatDenies*' # TSan cannot follow their child processes.
      faults=("data race")
      programs=(threads matmul jit model profile engines)
      pytests=()
      ;;
    *)
      echo "usage: sanitize.sh [address] [thread]" >&2
      exit 2
      ;;
  esac
}

# Reports go to files, where one counts even if a test expected its program to fail.
report_to() {
  rm -rf "$1"
  mkdir -p "$1"
  local common="log_path='$PWD/$1/report':exitcode=99:allocator_may_return_null=1"
  export ASAN_OPTIONS=$common
  export UBSAN_OPTIONS=$common:print_stacktrace=1:report_error_type=1
  export TSAN_OPTIONS=$common:die_after_fork=0
}

run_pytest() {
  local packages
  packages=$(.venv/bin/python -c 'import sys; print(*sys.path, sep=":")')
  MINDC=$1/bin/mindc PYTHONPATH=$PWD/$1/python:$packages unrandomized \
    "$1/bin/sanitized_python" -m pytest -o "pythonpath=tests tests/onnx $1/python" "${pytests[@]}"
}

sanitize() {
  local folder=build-$1 fault
  choose_suites "$1"
  build_sanitized "$1" test_canary "${programs[@]/#/test_}" ${pytests:+mind_python sanitized_python}

  for fault in "${faults[@]}"; do
    report_to "$folder/reports"
    if unrandomized "$folder/bin/test_canary" "$fault" ||
      ! grep --quiet --recursive "^SUMMARY: .*$fault" "$folder/reports"; then
      echo "sanitize.sh: a deliberate $fault went unreported" >&2
      exit 1
    fi
  done

  report_to "$folder/reports"
  unrandomized ctest --test-dir "$folder" --output-on-failure --no-tests=error --parallel "$jobs" \
    --tests-regex "^($(IFS='|' && echo "${programs[*]}"))\$" || status=1
  if ((${#pytests[@]} > 0)); then run_pytest "$folder" || status=1; fi
  if grep --recursive '^SUMMARY: ' "$folder/reports"; then
    status=1
  fi
}

sanitizers=("$@")
(($# > 0)) || sanitizers=(address thread)
for sanitizer in "${sanitizers[@]}"; do choose_suites "$sanitizer"; done
unset MIND_FULL_TESTS
export OPENBLAS_NUM_THREADS=1
status=0
for sanitizer in "${sanitizers[@]}"; do sanitize "$sanitizer"; done
exit "$status"

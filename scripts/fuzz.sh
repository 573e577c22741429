#!/usr/bin/env bash
# Usage: fuzz.sh [TARGET...] [--seconds N] [--jobs N]
# Runs each fuzzer, or those named, for N seconds of CPU time. It fails on a finding.
# See docs/internals/testing.md.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/sanitized_build.sh

known=(language onnx stored npy npz safetensors csv idx gzip)
targets=() seconds=600 at_once=$(nproc)
while (($# > 0)); do
  if [[ $1 =~ ^--(seconds|jobs)$ && ${2:-} =~ ^[1-9][0-9]*$ ]]; then
    if [[ $1 == --seconds ]]; then seconds=$2; else at_once=$2; fi
    shift
  elif [[ $1 != *' '* && " ${known[*]} " == *" $1 "* ]]; then
    targets+=("$1")
  else
    echo "usage: ./dev fuzz [TARGET...] [--seconds N] [--jobs N]; the targets are ${known[*]}" >&2
    exit 2
  fi
  shift
done
((${#targets[@]} > 0)) || targets=("${known[@]}")

build_sanitized address store_seeds "${targets[@]/#/fuzz_}"
work=build-address/fuzz
export ASAN_OPTIONS=quarantine_size_mb=64:malloc_context_size=10:handle_abort=1:detect_stack_use_after_return=0
export UBSAN_OPTIONS=print_stacktrace=1
.venv/bin/python tests/fuzz/seeds.py "$work"
if [[ " ${targets[*]} " == *" stored "* ]]; then
  unrandomized build-address/bin/store_seeds "$work/stored/seeds" "$work"/{language,onnx}/seeds/*
fi

# libFuzzer counts the time on the clock, so on a busy machine it is started again for the rest.
fuzz() {
  local folder=$work/$1 status=0 used=0 user system TIMEFORMAT='%0U %0S'
  mkdir -p "$folder/corpus"
  while ((status == 0 && used < seconds)); do
    { time unrandomized "build-address/bin/fuzz_$1" -max_total_time=$((seconds - used + 2)) \
      -timeout=120 -max_len=4096 -entropic=0 -dict="$folder/dictionary" \
      -artifact_prefix="$folder/" "$folder/corpus" "$folder/seeds"; } &>"$folder/log" || status=1
    read -r user system < <(tail -1 "$folder/log")
    used=$((used + user + system))
  done
  if ((status == 0)); then
    echo "$1: $(grep --text DONE "$folder/log" | tail -1), $used s of CPU time"
  else
    echo "$1: FAILED, and $folder/log has the report"
    grep --text -E '^(FINDING|SUMMARY)|runtime error|Test unit written' "$folder/log"
  fi
  return "$status"
}

export -f fuzz unrandomized
export work seconds
printf '%s\n' "${targets[@]}" | xargs --max-args=1 --max-procs="$at_once" bash -c 'fuzz "$@"' -

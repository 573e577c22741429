#!/usr/bin/env bash
# Usage: cross.sh [--long] [x86_64] [aarch64] [riscv64]
# Checks the golden hashes on emulated CPUs. --long adds the whole training of the digits model.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/setup.sh

length=--short
if [[ ${1:-} == --long ]]; then
  length=
  shift
fi
architectures=("$@")
(($# > 0)) || architectures=(x86_64 aarch64 riscv64)
if [[ $(uname -m) != x86_64 ]]; then
  echo "cross.sh: skipped, because it is set up for an x86-64 host" >&2
  exit 0
fi
need_packages g++ cmake ninja-build libhwy-dev libutfcpp-dev python3 python3-pyelftools qemu-user

build() {
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target golden_check
}

cross_build() {
  need_packages "g++-$1-linux-gnu"
  [[ -f build/$1/build.ninja ]] || cmake -S . -B "build/$1" -G Ninja -DMIND_WERROR=ON \
    -DMIND_CORE_ONLY=ON --toolchain "cmake/toolchains/$1.cmake" "${@:2}"
  build "build/$1"
}

# The native tests do the same for the host's instruction sets.
check_symbols() {
  local objects
  objects=$(find "build/$1/CMakeFiles/mind_simd_$2.dir" -name '*.o' -printf '%p;')
  cmake -DNM="$1-linux-gnu-nm" -DOBJECTS="$objects" -P tests/structure/isa_symbols.cmake
}

# QEMU has no Arm CPU without the crypto extension, but a Raspberry Pi 4 is one.
check_no_crypto() {
  aarch64-linux-gnu-objdump --disassemble --no-show-raw-insn build/aarch64/tests/golden_check \
    >build/aarch64/listing.txt
  if grep -E ':\s+(aes[a-z]+|sha[0-9]+[a-z0-9]*|pmull2?)\s' build/aarch64/listing.txt; then
    echo "cross.sh: these instructions need the crypto extension" >&2
    exit 1
  fi
}

runs=() # Each is an architecture, a CPU and an instruction set.
[[ -f build/build.ninja ]] || ./dev build
build build
for architecture in "${architectures[@]}"; do
  case $architecture in
    x86_64) runs+=(x86_64 qemu64 scalar x86_64 Nehalem sse4) ;;
    aarch64)
      cross_build aarch64
      check_symbols aarch64 neon
      check_symbols aarch64 sve
      check_no_crypto
      runs+=(aarch64 cortex-a72 neon aarch64 cortex-a76 neon) # Without and with sdot.
      for bytes in 16 64; do runs+=(aarch64 "max,sve-default-vector-length=$bytes" sve); done
      ;;
    riscv64)
      need_packages clang-15
      cross_build riscv64 -DMIND_RVV_COMPILER=clang++-15
      check_symbols riscv64 rvv
      runs+=(riscv64 "rv64,v=true,vext_spec=v1.0,vlen=256" rvv)
      ;;
    *)
      echo "cross.sh: unknown architecture $architecture" >&2
      exit 2
      ;;
  esac
done

# Fails unless the hashes match, and unless the graphs have the same fingerprints as on the host,
# which `mindc verify --against` relies on.
emulate() {
  local program=(build/tests/golden_check) report status=0 start=$SECONDS
  [[ $1 == x86_64 ]] || program=(-L "/usr/$1-linux-gnu" "build/$1/tests/golden_check")
  report=$("qemu-$1" -cpu "$2" "${program[@]}" --isa="$3" ${length:+"$length"}) || status=1
  echo "$1 $2, $((SECONDS - start)) s: $report"
  [[ $status == 0 && ${report##* } == "${native##* }" ]]
}

native=$(build/tests/golden_check ${length:+"$length"}) || { echo "$native" && exit 1; }
echo "host: $native"
export -f emulate
export length native
printf '%s\n' "${runs[@]}" | xargs --max-args=3 --max-procs="$(nproc)" bash -c 'emulate "$@"' -

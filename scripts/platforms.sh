#!/usr/bin/env bash
# Usage: platforms.sh [linux] [wasm] [windows] [macos]
# Builds the runtime for each into build/platforms/NAME, and first installs its toolchain.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/setup.sh

platforms=("$@")
(($# > 0)) || platforms=(linux wasm windows macos)
tools=${MIND_TOOLCHAINS:-$PWD/build/toolchains}
headers=$PWD/build/platforms/include
need_packages cmake ninja-build libhwy-dev libutfcpp-dev nlohmann-json3-dev

# A cross compiler must see these libraries, and nothing else of /usr/include.
mkdir -p "$headers"
ln --symbolic --force /usr/include/{hwy,nlohmann} "$headers"
find /usr/include -maxdepth 2 \( -name utf8 -o -name utf8.h \) -exec ln -sf {} "$headers" \;

build() {
  local folder=build/platforms/$1
  [[ -f $folder/build.ninja ]] || cmake -S . -B "$folder" -G Ninja -DMIND_RUNTIME_ONLY=ON \
    -DUTFCPP_INCLUDE_DIR="$headers" -DHIGHWAY_INCLUDE_DIR="$headers" "${@:2}"
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" -- -k 0
}

for platform in "${platforms[@]}"; do
  case $platform in
    linux)
      need_packages g++ python3-pyelftools
      build linux -DMIND_ISAS=avx2 -DMIND_LTO=ON
      ;;
    wasm)
      need_conda "$tools/emscripten" emscripten=4.0.9
      need_conda "$tools/highway" --no-deps libhwy=1.3.0
      PATH=$tools/emscripten/bin:$PATH build wasm -DHIGHWAY_INCLUDE_DIR="$tools/highway/include" \
        --toolchain "$tools/emscripten/lib/emscripten-4.0.9/cmake/Modules/Platform/Emscripten.cmake"
      ;;
    windows)
      need_packages clang-19 lld-19 g++-mingw-w64-x86-64-posix libz-mingw-w64-dev
      build windows --toolchain cmake/toolchains/windows.cmake -DJSON_INCLUDE_DIR="$headers"
      install -D --target-directory=build/libexec/mindc build/platforms/windows/bin/runner-windows.exe
      ;;
    macos)
      need_packages llvm-19
      need_conda "$tools/highway" --no-deps libhwy=1.3.0
      [[ -x $tools/zig/ziglang/zig ]] ||
        python3 -m pip install --quiet --target "$tools/zig" ziglang==0.15.2
      PATH=$tools/zig/ziglang:$PATH build macos --toolchain cmake/toolchains/macos.cmake \
        -DHIGHWAY_INCLUDE_DIR="$tools/highway/include"
      ;;
    *)
      echo "platforms.sh: unknown platform $platform" >&2
      exit 2
      ;;
  esac
done

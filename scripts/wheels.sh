#!/usr/bin/env bash
# Usage: wheels.sh [VERSION...]
# Builds a manylinux wheel into dist/ for each version of Python, and runs the tutorial with it in a
# new environment outside the checkout. Their tag is the oldest glibc that this machine allows.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/setup.sh

versions=("$@")
(($# > 0)) || versions=(3.11 3.12 3.13 3.14)
tools=${MIND_TOOLCHAINS:-$PWD/build/toolchains}
folder=${MIND_WHEEL_BUILD:-$PWD/build/wheel} # One for all, so that only the bindings compile again.
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
./dev configure

for version in "${versions[@]}"; do
  need_conda "$tools/python$version" "python=$version" pip
  python=$tools/python$version/bin/python
  "$python" -m pip install --quiet auditwheel patchelf numpy pyelftools
  # scikit-build-core starts afresh if it has moved, so all versions share one copy.
  [[ -d $tools/builder ]] ||
    "$python" -m pip install --quiet --target "$tools/builder" scikit-build-core nanobind
  PYTHONPATH=$tools/builder "$python" -m pip wheel . --no-deps --no-build-isolation \
    --check-build-dependencies --wheel-dir "$scratch/$version" \
    --config-settings build-dir="$folder" \
    --config-settings cmake.define.MIND_WINDOWS_RUNNER="$PWD/build/libexec/mindc/runner-windows.exe"
  PATH=$PATH:${python%/*} auditwheel repair --wheel-dir "$scratch/$version/repaired" \
    "$scratch/$version"/*.whl

  "$python" -m venv "$scratch/$version/env"
  "$scratch/$version/env/bin/pip" install --quiet --only-binary :all: \
    "$scratch/$version"/repaired/*.whl
  scripts/check_wheel.sh "$scratch/$version/env/bin"
  install -D --mode=644 --target-directory=dist "$scratch/$version"/repaired/*.whl
done

#!/usr/bin/env bash
# Usage: check_wheel.sh [FOLDER]
# Runs the README and the tutorial on an installed mindc. FOLDER has its python, or else PATH does.
set -euo pipefail
checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
bin=${1:-$(dirname "$(command -v python)")}
"$bin/python" -m pip install --quiet pytest hypothesis
cd "$(mktemp --directory)"
trap 'rm -rf "$PWD"' EXIT
# Without the project's settings, which would import the package from the checkout.
MINDC=$bin/mindc PYTHONPATH=$checkout/tests "$bin/python" -m pytest --config-file=/dev/null \
  --rootdir=. --confcutdir="$checkout/tests" "$checkout/tests/docs/test_manual.py" -k 'README or tutorial'

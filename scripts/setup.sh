# shellcheck shell=bash
# Installs what ./dev needs, when it is missing. Progress goes to standard error.

can_use_apt() {
  command -v apt-get >/dev/null && { ((EUID == 0)) || command -v sudo >/dev/null; }
}

run_apt() {
  local as_root=(env)
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes "$@" >&2
}

apt_install() {
  # One stale source fails the update, though the others may have what we need.
  run_apt update || true
  run_apt install --no-install-recommends "$@"
}

is_installed() {
  command -v "${1%-build}" >/dev/null ||
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# Takes Debian package names. Where they cannot be installed, a missing library is no obstacle,
# since CMake looks for it too and otherwise downloads it.
need_packages() {
  local package missing=() programs=()
  for package in "$@"; do
    if is_installed "$package"; then continue; fi
    missing+=("$package")
    [[ $package == *-dev || $package == python3-pyelftools ]] || programs+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if can_use_apt && apt_install "${missing[@]}"; then return 0; fi
  echo "dev: please install these, as Debian names them: ${missing[*]}" >&2
  ((${#programs[@]} == 0)) || exit 1
}

# Prints the command for an LLVM tool: the given version if it can be had, or else the default one.
need_llvm_tool() {
  local versioned=$1-$2
  if command -v "$versioned" >/dev/null || { can_use_apt && apt_install "$versioned"; }; then
    echo "$versioned"
  else
    need_packages "$1"
    echo "$1"
  fi
}

# Makes a virtual environment, and fills it again whenever the requirements change.
need_venv() {
  local folder=$1 requirements=$2
  if cmp --silent "$requirements" "$folder/installed.txt"; then return 0; fi
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
  if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "dev: please install Python 3.11 or later" >&2
    exit 1
  fi
  python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements" >&2
  cp "$requirements" "$folder/installed.txt"
}

# Takes a folder, and the packages of conda-forge to install there if it does not exist.
need_conda() {
  [[ ! -d $1 ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "dev: please install micromamba, which gets ${*: -1} from conda-forge" >&2
    exit 1
  fi
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@" >&2
}

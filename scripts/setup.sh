# Sourced by the other scripts: moves to the repository's root, and defines how to find or install
# what they need.
set -euo pipefail

# These are relative to the caller's folder.
for variable in FUSEC_MODELS FUSEC_BIN; do
  if [[ ${!variable:-/} != /* ]]; then export "$variable=$PWD/${!variable}"; fi
done
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# ONNX Runtime would otherwise report to its makers whenever it is imported.
export ORT_DISABLE_TELEMETRY=1

say() { echo "==> $*" >&2; }

die() {
  echo "error: $*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

# Installs those of the named Debian packages that are missing. Fails if it cannot.
apt_install() {
  have apt-get || return 1
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing with apt-get: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  # One unreachable source fails the update, and need not stop the install.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# Prints the folder that LLVM 22 is installed in. Fails if there is none.
llvm_prefix() {
  local config candidates=(llvm-config-22 llvm-config)
  [[ -z ${LLVM_CONFIG:-} ]] || candidates=("$LLVM_CONFIG")
  for config in "${candidates[@]}"; do
    if have "$config" && [[ $("$config" --version) == 22.* ]]; then
      "$config" --prefix
      return
    fi
  done
  return 1
}

# Prints the path of LLVM 22's copy of a program. Fails if there is none.
llvm_tool() { command -v "$(llvm_prefix)/bin/$1" || command -v "$1-22"; }

python_is_usable() {
  "${PYTHON:-python3}" - 2>/dev/null <<'END'
import ensurepip, os, sys, sysconfig
assert sys.version_info >= (3, 11) and os.path.exists(sysconfig.get_path("include") + "/Python.h")
END
}

# ensure_venv FOLDER REQUIREMENTS: makes a virtual environment, or brings it up to date.
ensure_venv() {
  if cmp -s "$2" "$1/installed.txt"; then return; fi
  if [[ ! -x $1/bin/pip ]]; then
    python_is_usable || apt_install python3 python3-venv python3-dev || true
    python_is_usable ||
      die "install Python 3.11 or newer, with venv and its C headers, or name one in PYTHON"
    "${PYTHON:-python3}" -m venv "$1"
  fi
  say "Installing the Python packages of $2 into $1"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$2" >&2
  cp "$2" "$1/installed.txt"
}

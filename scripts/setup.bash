# Set-up steps for the other scripts. Each is quick when it has nothing to do, and writes only to
# standard error.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
venv=$(realpath -ms "${LAMINA_VENV:-$root/.venv}")

build_packages=(
  g++ cmake ninja-build pkg-config protobuf-compiler libprotobuf-dev libhwy-dev libfmt-dev
  libcli11-dev nlohmann-json3-dev libjpeg-dev libpng-dev libwebp-dev libexif-dev zlib1g-dev
  libboost-dev libjs-chart.js libsqlite3-dev libpq-dev libmd-dev ocl-icd-opencl-dev libclblast-dev
  liblmdb-dev libopenmpi-dev libstb-dev
)
test_packages=(
  libgtest-dev libgmock-dev python3-venv python3-dev chromium postgresql pocl-opencl-icd zsh fish
  groff-base locales dpkg-dev curl nginx-light
)
unchecked_packages=()

refuse() {
  echo "$*" >&2
  exit 2
}

# Installs those of the given Debian packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    unchecked_packages+=("$@") # the build will tell, and `configure` then lists them
    return
  fi
  local installed package missing=() as_root=()
  installed=$(dpkg-query -W -f '${db:Status-Status}:${Package}\n' "$@" 2>/dev/null || true)
  for package; do
    grep -qxF "installed:$package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || refuse "As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  # One unreachable source of packages need not stop the installation.
  "${as_root[@]}" apt-get update -qq </dev/null >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" </dev/null >&2 ||
    refuse "Could not install: ${missing[*]}"
}

# Installs a dependency group of pyproject.toml into .venv. An environment that LAMINA_VENV names
# is used as it is.
need_python_group() {
  if [[ -n ${LAMINA_VENV:-} ]]; then
    [[ -x $venv/bin/python ]] || refuse "LAMINA_VENV is $venv, which has no bin/python"
    return
  fi
  local stamp=$venv/installed-$1.toml
  cmp -s "$root/pyproject.toml" "$stamp" && return
  {
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet "pip>=25.1"
    "$venv/bin/python" -m pip install --no-compile --group "$root/pyproject.toml:$1"
  } </dev/null >&2
  cp "$root/pyproject.toml" "$stamp"
}

# Configures build/ with the given CMake options.
configure() {
  cmake -S "$root" --preset release --log-level=WARNING "$@" </dev/null >&2 && return
  ((${#unchecked_packages[@]} == 0)) ||
    refuse "Install your system's counterparts of these Debian packages: ${unchecked_packages[*]}"
  refuse "Could not configure $root/build"
}

# Builds the given targets, or all. Concurrent scripts take turns.
build() {
  flock "$root/build" ninja -C "$root/build" -j "$(nproc)" "$@" </dev/null |
    sed -u -e '/^ninja: \(Entering\|no work\)/d' -e '/Re-checking globbed/d' >&2
}

# Builds the target $1. What scripts/test built is reused, but its stricter settings never stand in
# the way.
build_product() {
  [[ -f $root/build/build.ninja ]] && build "$1" && return
  configure -DLAMINA_WERROR=OFF -DLAMINA_TESTS=OFF -DLAMINA_PYTHON=OFF
  build "$1" || refuse "Could not build the program"
}

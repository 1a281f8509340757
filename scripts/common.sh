# shellcheck shell=bash
# Shared by the scripts beside it. TIRFLAT_BUILD_DIR chooses another folder than build/.
# All progress goes to standard error, so that standard output is tirflat's own.

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
build_dir="${TIRFLAT_BUILD_DIR:-$root/build}"
cores="$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)"

build_packages=(g++ make cmake ninja-build libcli11-dev nlohmann-json3-dev libspdlog-dev catch2)

is_debian() { command -v dpkg-query >/dev/null && command -v apt-get >/dev/null; }

apt_get() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >&2
}

# Installs those of the Debian packages that are missing. On any other system it leaves that to the user.
install_packages() {
  is_debian || return 0
  local package missing=()
  for package in "$@"; do
    [[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing with apt-get: ${missing[*]}" >&2
  apt_get update || true
  apt_get install -y --no-install-recommends "${missing[@]}" || echo "Could not install them; going on without." >&2
}

# Configures the build folder with the given CMake arguments.
# shellcheck disable=SC2120
configure() {
  install_packages "${build_packages[@]}"
  local generator=()
  [[ -f "$build_dir/CMakeCache.txt" ]] || ! command -v ninja >/dev/null || generator=(-G Ninja)
  cmake -S "$root" -B "$build_dir" ${generator[@]+"${generator[@]}"} --log-level=WARNING "$@" >&2
}

# Builds the given targets. A folder that is configured already keeps its settings.
build() {
  [[ -f "$build_dir/build.ninja" || -f "$build_dir/Makefile" ]] || configure
  # With these, ccache shares objects between checkouts.
  CCACHE_BASEDIR="$root" CCACHE_NOHASHDIR=1 cmake --build "$build_dir" --parallel "$cores" --target "$@" >&2
}

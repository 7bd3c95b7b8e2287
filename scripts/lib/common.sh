# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the checkout.

set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../.."

top=$PWD
jobs=$(nproc)
# The system's Python is the one that sees Debian's python3-* packages.
python=(env PATH="/usr/bin:$PATH" python3 -B)

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^$/s/^# \?//p' "scripts/${0##*/}"; }

# Installs whatever is missing from the named groups of scripts/packages.txt.
install_packages() {
    local wanted missing=() package root=()
    mapfile -t wanted < <(awk -v groups=" $* " \
        'index(groups, " " $1 " ") && NF { for (i = 2; i <= NF; i++) print $i }' \
        scripts/packages.txt | sort -u)
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian; going on as if you have the equivalents of: ${wanted[*]}" >&2
        return
    fi
    for package in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    echo "Installing ${missing[*]}"
    if ((EUID != 0)); then
        root=(sudo)
        sudo true 2>/dev/null || die "packages are missing, and sudo is not available. As root, run:
  apt-get update && apt-get install --no-install-recommends ${missing[*]}"
    fi
    local apt=("${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update || echo "Going on with the package lists that there are." >&2
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        die "could not install: ${missing[*]}"
}

# unpack_foreign_packages ARCHITECTURE FOLDER PACKAGE...: without adding that architecture to the system.
unpack_foreign_packages() {
    local work=$2.partial package
    local apt=(apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o "Dir::Cache=$work"
        -o "Dir::State::Lists=$work" -o Dir::State::status=/dev/null -o APT::Sandbox::User=root)
    rm -rf "$work"
    mkdir -p "$work/partial"
    "${apt[@]}" update || echo "Going on with the package lists that there are." >&2
    (cd "$work" && "${apt[@]}" download "${@:3}")
    for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$work/files"; done
    mv "$work/files" "$2"
    rm -r "$work"
}

# configure FOLDER [CMAKE_ARGUMENT...]: a unity build, with Ninja and ccache if the folder is new.
configure() {
    local folder=$1 new=()
    shift
    if [[ ! -e $folder/CMakeCache.txt ]]; then
        new=(-G Ninja -DCMAKE_UNITY_BUILD=ON)
        if command -v ccache >/dev/null; then new+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
    fi
    cmake -S . -B "$folder" --log-level=WARNING --no-warn-unused-cli "${new[@]}" "$@" >/dev/null
}

# build FOLDER TARGET...
build() { cmake --build "$1" -j "$jobs" --target "${@:2}"; }

# What an installation holds, in build/.
build_shipped() {
    [[ -e build/CMakeCache.txt ]] || configure build -DBUILD_TESTING=OFF
    build build weft_shipped
}

# Runs a module of the bench package.
run_bench_module() { PYTHONPATH=$top:$top/tests "${python[@]}" -m "$@"; }

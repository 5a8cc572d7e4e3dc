#!/usr/bin/env bash
# Installs whatever is missing, builds Lapilli into .venv and registers its Jupyter kernel.
# With arguments, it then runs `lapilli ARGUMENTS`. Before those, `--with-rust` also builds what `%%rust` needs, and
# `--dev` installs what the tests and checks need.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$root/.venv
extras=lab
rust_profile=
while [[ ${1-} == --dev || ${1-} == --with-rust ]]; do
    if [[ $1 == --dev ]]; then
        extras=lab,test,lint rust_profile=${rust_profile:-dev}
    else
        rust_profile=release
    fi
    shift
done

say() { echo "install.sh: $*" >&2; }
fail() { say "$*"; exit 1; }
has() { command -v "$1" >/dev/null; }
has_library() { PATH=$PATH:/sbin:/usr/sbin ldconfig -p | grep "$1" >/dev/null; }
has_vulkan_file() { compgen -G "/usr/share/vulkan/$1" >/dev/null || compgen -G "/etc/vulkan/$1" >/dev/null; }
links() { echo 'int main(void) { return 0; }' | cc -x c - -o /dev/null "$@" 2>/dev/null; }

# Prints the prefix of an LLVM 22 that has all its static libraries.
find_llvm() {
    local config
    for config in "${LLVM_SYS_221_PREFIX:-/usr/lib/llvm-22}/bin/llvm-config" llvm-config-22 llvm-config; do
        if has "$config" && [[ $("$config" --version) == 22.* ]] && "$config" --link-static --libfiles &>/dev/null; then
            # shellcheck disable=SC2046
            ls $("$config" --link-static --libfiles) &>/dev/null && "$config" --prefix && return
        fi
    done
    return 1
}

find_python() {
    local python
    for python in "${PYTHON:-python3}" python3.13 python3.12 python3.11; do
        has "$python" && "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' && echo "$python" && return
    done
    return 1
}

install_system_packages() {
    local missing=()
    has c++ || missing+=(build-essential)
    "$python" -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    find_llvm >/dev/null || missing+=(llvm-22-dev libpolly-22-dev)
    links -lzstd || missing+=(libzstd-dev)
    links -lz || missing+=(zlib1g-dev)
    has_library libvulkan.so.1 || missing+=(libvulkan1)
    has_vulkan_file 'icd.d/*.json' || [[ ${VK_DRIVER_FILES-}${VK_ICD_FILENAMES-} ]] || missing+=(mesa-vulkan-drivers)
    if [[ $extras == *test* ]]; then
        has spirv-val || missing+=(spirv-tools)
        has_vulkan_file 'icd.d/lvp_*.json' || missing+=(mesa-vulkan-drivers)
        has chromium || missing+=(chromium fonts-dejavu-core)
        has_vulkan_file 'explicit_layer.d/*khronos_validation.json' || missing+=(vulkan-validationlayers)
    fi
    ((${#missing[@]})) || return 0

    local command="apt-get update && apt-get install -y --no-install-recommends ${missing[*]}" as_root=()
    has apt-get || fail "install your system's equivalents of these Debian packages, and run this again: ${missing[*]}"
    if ((EUID != 0)); then
        has sudo && { [[ -t 0 ]] || sudo -n true 2>/dev/null; } || fail "run this as root, and then me again: $command"
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive sh -c "$command" >&2 || fail "this failed: $command"
}

# Changes whenever one of these files or folders does.
fingerprint() {
    (
        cd "$root"
        pwd
        find "$@" -type f -not -name '*.pyc' -not -name '*.so' -print0 | sort -z | xargs -0 sha256sum
    ) | sha256sum
}

need_cargo() {
    has cargo || PATH=$PATH:$HOME/.cargo/bin
    has cargo || fail "Rust 1.95 or later is needed: install it with rustup, and run this again"
}

build_rust_cells() {
    need_cargo
    say "building the executable behind %%rust; the first build takes several minutes"
    cargo install --path "$root/rust-cells" --root "$venv" --profile "$rust_profile" --locked --force --no-track --quiet \
        --target-dir "${CARGO_TARGET_DIR:-$root/target}/rust-cells" 2> >(grep -v 'to your PATH' >&2)
}

build() {
    need_cargo
    say "building Lapilli into $venv; the first build takes a few minutes"
    "$venv/bin/python" -c 'import pip' 2>/dev/null || "$python" -m venv --clear "$venv"
    local pip=("$venv/bin/python" -m pip --disable-pip-version-check --quiet) wheels=$venv/wheel
    rm -rf "$wheels"
    "${pip[@]}" install 'maturin[patchelf]>=1.9,<2'
    (
        cd "$root"
        LLVM_SYS_221_PREFIX=$(find_llvm) "$venv/bin/python" -m maturin build --release --locked --out "$wheels" \
            --interpreter "$venv/bin/python"
    )
    "${pip[@]}" install --force-reinstall --no-deps "$wheels"/*.whl
    "${pip[@]}" install "$(echo "$wheels"/*.whl)[$extras]"
}

python=$(find_python) || fail "Python 3.11 or later is needed"
install_system_packages
stamp=$venv/lapilli-installed
current=$(fingerprint Cargo.toml Cargo.lock pyproject.toml compiler runtime kernel repl python notebooks/tour.ipynb)
if [[ ! -f $stamp || $(<"$stamp") != "$current $extras"* ]]; then
    PATH=$venv/bin:$PATH build >&2
    echo "$current $extras" >"$stamp"
fi
stamp=$venv/rust-cells-installed
current=$(fingerprint rust-cells/src rust-cells/Cargo.toml rust-cells/Cargo.lock)
# An optimised build serves the tests too.
if [[ $rust_profile ]] && ! grep -qsxF -e "$current $rust_profile" -e "$current release" "$stamp"; then
    build_rust_cells >&2
    echo "$current $rust_profile" >"$stamp"
fi
if [[ $extras == *test* && ! -d $venv/mesa/usr ]]; then
    say "fetching AMD's driver and Mesa's drm-shim for the tests"
    "$root/tests/fetch_mesa.sh" "$venv/mesa" >&2
fi
"$venv/bin/lapilli" install >/dev/null
"$venv/bin/lapilli" install --sys-prefix >/dev/null

# The command goes where shells already look, unless something else has its name there.
if ((EUID == 0)); then link=/usr/local/bin/lapilli; else link=$HOME/.local/bin/lapilli; fi
if [[ $(readlink "$link") != "$venv/bin/lapilli" && (-L $link || ! -e $link) ]]; then
    mkdir -p "$(dirname "$link")" && ln -sfn "$venv/bin/lapilli" "$link" && say "linked $link"
fi

if (($#)); then
    exec "$venv/bin/lapilli" "$@"
fi
has lapilli && say "ready: run \`lapilli\` or \`lapilli lab\`" || say "ready: run $venv/bin/lapilli"

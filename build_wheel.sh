#!/usr/bin/env bash
# Builds dist/lapilli-*.whl for any x86-64 Linux with glibc 2.17 or later, and checks it with auditwheel.
# It needs Rust, Python and micromamba. The compilers and LLVM come from conda-forge, which builds them for that glibc.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=${CARGO_TARGET_DIR:-$root/target}/manylinux
tools=$work/tools
triple=x86_64-conda-linux-gnu

if [[ ! -x $tools/bin/llvm-config ]]; then
    micromamba create --quiet --yes --prefix "$tools" --channel conda-forge \
        llvmdev=22 gxx_linux-64 sysroot_linux-64=2.17 zlib zstd-static
fi
# Left as it is, this GCC records its own folder in all that it links.
sed -i -E 's/%\{!static:-rpath [^}]*\}//g' "$tools"/lib/gcc/$triple/*/specs

if [[ ! -x $work/venv/bin/auditwheel ]]; then
    "${PYTHON:-python3}" -m venv "$work/venv"
    "$work/venv/bin/pip" install --quiet --disable-pip-version-check 'maturin>=1.9,<2' auditwheel
fi

# LLVM names these as shared libraries. The linker takes an archive instead if it comes to a folder with only that first.
# Nothing that we use needs libxml2 or libffi, so those are empty.
mkdir -p "$work/static"
ln -sf "$tools"/lib/lib{z,zstd}.a "$("$tools/bin/$triple-g++" -print-file-name=libstdc++.a)" "$work/static"
printf '!<arch>\n' | tee "$work/static/libxml2.a" >"$work/static/libffi.a"

cd "$root"
rm -rf dist
export CARGO_TARGET_DIR=$work/target LLVM_SYS_221_PREFIX=$tools RUSTFLAGS="-L native=$work/static"
export CC=$tools/bin/$triple-gcc CXX=$tools/bin/$triple-g++ CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$tools/bin/$triple-gcc
PATH=$PATH:$HOME/.cargo/bin "$work/venv/bin/maturin" build --release --locked --out dist \
    --interpreter "$work/venv/bin/python" --compatibility manylinux_2_17 --auditwheel check
"$work/venv/bin/auditwheel" show dist/*.whl

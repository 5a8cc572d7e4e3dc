#!/usr/bin/env bash
# Sets everything up, and runs every test: Rust's, and then Python's. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
./install.sh --dev
LLVM_SYS_221_PREFIX=${LLVM_SYS_221_PREFIX:-/usr/lib/llvm-22} PATH=$PATH:$HOME/.cargo/bin \
    cargo test --release --locked --workspace --exclude lapilli-python --quiet
exec .venv/bin/python -m pytest --numprocesses auto --dist loadgroup --quiet "$@"

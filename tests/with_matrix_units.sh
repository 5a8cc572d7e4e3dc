#!/usr/bin/env bash
# Runs the tests of tiles on conda-forge's lavapipe, which has matrix units. It needs micromamba.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
mesa=$PWD/.venv/current-mesa
[[ -d $mesa ]] || micromamba create --yes --quiet --prefix "$mesa" --channel conda-forge 'mesa-lavapipe>=26' spirv-tools

# Debian's validation layer and spirv-val predate the extension.
export PATH=$mesa/bin:$PATH LAPILLI_VALIDATE=ir,spirv
export VK_DRIVER_FILES=$mesa/share/vulkan/icd.d/lvp_icd.x86_64.json
.venv/bin/python -m lapilli devices | grep 'matrix units for float16'
exec .venv/bin/python -m pytest --numprocesses auto --quiet -k 'not cpu and not sim' \
    tests/language/test_tiles.py tests/arrays/test_products.py tests/test_generated.py::test_programs_over_tiles_agree

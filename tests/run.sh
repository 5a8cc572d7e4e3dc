#!/usr/bin/env bash
# Sets everything up, and runs every test. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
./install.sh --dev
exec .venv/bin/python -m pytest --numprocesses auto --dist loadgroup --quiet "$@"

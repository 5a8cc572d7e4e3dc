"""Many integrated GPUs have no float64. Float32 arrays and the notebooks must not need it."""

import os
import subprocess
import sys
from pathlib import Path


def test_float32_functions_work_without_it():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("without_float64.py")]
    done = subprocess.run(command, env=os.environ | {"LAPILLI_DISABLE": "float64"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

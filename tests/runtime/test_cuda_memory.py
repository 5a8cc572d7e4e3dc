"""The exchange of arrays with CUDA, against a stand-in for its driver. `on_nvidia.py` uses the real one."""

import os
import subprocess
import sys
from pathlib import Path

import lapilli as lp

HERE = Path(__file__).parent


def test_the_cases_pass_with_a_fake_driver(tmp_path):
    library, device = tmp_path / "libcuda.so", lp.get_device("llvmpipe")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE / "fake_cuda.c"], check=True)
    settings = {"LAPILLI_CUDA_LIBRARY": str(library), "FAKE_UUID": device.uuid, "LAPILLI_DEVICE": str(device.index)}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", HERE / "with_fake_cuda.py"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

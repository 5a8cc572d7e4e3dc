"""What other drivers need of us: AMD's compiler with no GPU, limits on memory and on submissions, and missing GPUs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lapilli as lp
from lapilli import _native
from lapilli._jit import gpu_problems
from support import run_script

ROOT = Path(__file__).parents[2]
MESA = Path(sys.prefix, "mesa", "usr")


def amd_with_no_hardware(model):
    assert MESA.exists(), "the tests need Mesa's drm-shim: run ./install.sh --dev"
    (shim,), (manifest,) = MESA.rglob("libamdgpu_noop_drm_shim.so"), MESA.rglob("radeon_icd*.json")
    return {
        "LD_LIBRARY_PATH": str(shim.parent),
        "LD_PRELOAD": str(shim),
        "VK_DRIVER_FILES": str(manifest),
        "AMDGPU_GPU_ID": model,
        "LAPILLI_DEVICE": "",
        # Under the shim, the validation layer waits for ever, and so does a subprocess such as spirv-val.
        "LAPILLI_VALIDATE": "ir",
    }


@pytest.mark.parametrize(("model", "seed"), [("polaris10", 0), ("navi21", 100), ("navi31", 200)])
def test_amds_compiler_takes_the_kernels(model, seed):
    settings = {"LAPILLI_TUNING": f"random:{seed}" if seed else "off", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, ROOT / "tests/runtime/compile_only.py", str(seed)]
    environment = os.environ | amd_with_no_hardware(model) | settings
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    name, lanes, statistics = json.loads(done.stdout)
    assert model.upper() in name and lanes == 64 and len(statistics) > 120
    assert all(int(own["Instructions"]) > 0 for own in statistics.values())


def test_an_array_over_the_drivers_limit_is_refused_with_that_limit(tmp_path):
    done = run_script(tmp_path, "lp.empty(5 << 30, np.uint8)", **amd_with_no_hardware("navi21"))
    assert "MemoryError: cannot allocate 5368709120 bytes on AMD" in done.stderr
    assert "its driver allows at most 4294967040 for one array" in done.stderr


def test_a_large_fill_or_copy_is_made_in_pieces_and_profiled_as_one():
    size, index = (1 << 28) + 1000, (device := lp.get_device("llvmpipe")).index
    before = _native.submissions(index)
    with lp.profile() as times:
        filled = lp.full(size, 7, np.int32, device=device)
        filled[-1] = 8
        copied = filled.copy()
    assert copied[(1 << 28) - 1 :: 500].tolist() == [7, 7, 8] and _native.submissions(index) >= before + 4
    assert [what for what, _ in times.events if "GiB" in what] == ["fill of 1.0 GiB", "copy of 1.0 GiB"]


def test_a_long_launch_is_several_submissions_and_still_one_launch():
    @lp.kernel
    def churn(x, turns):
        i, value = lp.global_id(0), np.uint32(1)
        for _ in range(turns):
            value = value * 5 + 1
        x[i * 2] = value

    device = lp.get_device("llvmpipe")
    x = lp.zeros(1 << 16, np.uint32, device=device)
    churn.forall(8)(x, 1)
    before = _native.submissions(device.index)
    with pytest.raises(IndexError) as raised:
        churn.forall(1 << 16)(x, 4000)
        lp.synchronize()
    assert _native.submissions(device.index) >= before + 4 and not hasattr(raised.value, "__notes__")
    assert (x[::2] == x[0]).all() and x[0] > 6
    with lp.profile() as times:
        churn.forall(1 << 15)(x, 4000)
    assert len(times.events) == 1


def machine(root, vendor, driver, node):
    """The files that Linux has for one GPU. `node` is the mode of its device file, if that exists."""
    card, device = (
        root / "sys/bus/pci/devices/0000:03:00.0",
        "dev/nvidiactl" if driver == "nvidia" else "dev/dri/renderD128",
    )
    (card / "drm/renderD128").mkdir(parents=True)
    for name, text in ("class", "0x030000"), ("vendor", vendor), ("device", "0x73bf"):
        (card / name).write_text(f"{text}\n")
    if driver:
        (root / driver).mkdir()
        (card / "driver").symlink_to(root / driver)
    if node:
        (root / device).parent.mkdir(parents=True)
        (root / device).touch()


@pytest.mark.parametrize(
    ("vendor", "driver", "node", "cause"),
    [
        ("0x1002", None, False, "Linux has no driver for it"),
        ("0x1002", "amdgpu", False, "dev/dri/renderD128. If this is a container"),
        ("0x8086", "i915", "locked", "Join the group"),
        ("0x8086", "i915", True, "no Vulkan driver shows it. Install a current Mesa"),
        ("0x10de", "nvidia", True, "NVIDIA_DRIVER_CAPABILITIES"),
    ],
)
def test_a_gpu_that_no_driver_shows_is_named_with_the_cause(tmp_path, monkeypatch, vendor, driver, node, cause):
    machine(tmp_path, vendor, driver, node)
    monkeypatch.setattr(os, "access", lambda *_: node != "locked")
    for name in "VK_DRIVER_FILES", "VK_ICD_FILENAMES":
        monkeypatch.delenv(name, raising=False)
    (problem,) = gpu_problems.gpu_problems(tmp_path)
    assert f"GPU {vendor[2:]}:73bf at 0000:03:00.0 cannot be used" in problem and cause in problem


def test_a_gpu_that_lacks_a_feature_is_named_though_lavapipe_is_there(tmp_path):
    settings = amd_with_no_hardware("navi21")
    settings["VK_DRIVER_FILES"] += f":{next(MESA.rglob('lvp_icd*.json'))}"
    done = run_script(tmp_path, "print(lp.ones(1).device.name)", **settings, LAPILLI_DISABLE="int64")
    assert done.stdout == "cpu\n"
    assert (
        "on the CPU.\nAMD Radeon RX 6800 (RADV NAVI21) cannot be used: its driver lacks 64-bit integers" in done.stderr
    )


def test_nvidias_driver_is_opened_with_no_loader(tmp_path):
    """Lavapipe stands in for it, and an empty file for a loader that does not load."""
    (driver,) = MESA.rglob("libvulkan_lvp.so")
    (tmp_path / "libEGL_nvidia.so.0").symlink_to(driver)
    (tmp_path / "libvulkan.so.1").touch()
    settings = {"LD_LIBRARY_PATH": f"{tmp_path}:{driver.parent}", "LAPILLI_DEVICE": "llvmpipe"}
    done = run_script(tmp_path, "print(lp.arange(4).sum(), lp._native.findings().has_loader)", **settings)
    assert done.stdout == "6 False\n", done.stderr


def test_a_division_by_a_constant_zero_is_infinite_on_a_later_lavapipe(tmp_path):
    (manifest,), (driver,) = MESA.rglob("lvp_icd*.json"), MESA.rglob("libvulkan_lvp.so")
    source = """
    @lp.kernel
    def divide(x):
        x[lp.global_id(0)] /= 0.0

    divide.forall(3)(x := np.array([1, -2, 0], np.float32))
    print(x)
    """
    settings = {"VK_DRIVER_FILES": str(manifest), "LD_LIBRARY_PATH": str(driver.parent), "LAPILLI_VALIDATE": "ir"}
    assert run_script(tmp_path, source, **settings, LAPILLI_DEVICE="llvmpipe").stdout == "[ inf -inf  nan]\n"

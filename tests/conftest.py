"""Every module that a test makes goes through spirv-val, and every Vulkan call through the validation layer."""

import os

os.environ.setdefault("LAPILLI_VALIDATE", "spirv,layer")
# Small launches are merged too, so that the tests reach that code on any device.
os.environ.setdefault("LAPILLI_SATURATION", "4")

import pytest

import lapilli as lp


@pytest.fixture(params=["vulkan", "sim"])
def device(request):
    """Runs a test on the default Vulkan device, and again in the simulator."""
    default = lp.get_device()
    yield lp.select_device("sim" if request.param == "sim" else default)
    lp.select_device(default)


@pytest.fixture(autouse=True)
def nothing_left_to_report():
    assert lp.get_device().index is not None, "the tests need a Vulkan device"
    yield
    lp.synchronize()

"""The IR is verified after each pass, each module by spirv-val, and each Vulkan call by the validation layer."""

import atexit
import os
import shutil
import signal
import tempfile

os.environ.setdefault("LAPILLI_VALIDATE", "ir,spirv,layer")
# Small launches are coarsened too, so that the tests reach that code on any device.
os.environ.setdefault("LAPILLI_SATURATION", "4")
os.environ.setdefault("LAPILLI_TUNING", "off")
os.environ["LAPILLI_CACHE_DIR"] = tempfile.mkdtemp(prefix="lapilli-tests-")
os.environ["IPYTHONDIR"] = os.path.join(os.environ["LAPILLI_CACHE_DIR"], "ipython")
atexit.register(shutil.rmtree, os.environ["LAPILLI_CACHE_DIR"], ignore_errors=True)
# A shell starts a background job with SIGINT ignored, which the scripts that the tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

import pytest

import lapilli as lp

_VULKAN = [device for device in lp.list_devices() if device.kind != "CPU"]
assert _VULKAN, "the tests need a Vulkan device: run ./install.sh --dev"
# With no GPU, the default would be the CPU, and the way through SPIR-V would go untested.
os.environ.setdefault("LAPILLI_DEVICE", str(_VULKAN[0].index))


def _selected(name, monkeypatch):
    default = lp.get_device()
    if name == "cpu":
        monkeypatch.setenv("LAPILLI_DEVICE", name)
    yield lp.select_device(default if name == "vulkan" else name)
    lp.select_device(default)


@pytest.fixture(params=["vulkan", "cpu", "sim"])
def device(request, monkeypatch):
    """Runs a test on the best Vulkan device, on the CPU and in the simulator."""
    yield from _selected(request.param, monkeypatch)


@pytest.fixture(params=["vulkan", "cpu"])
def compiled(request, monkeypatch):
    """Runs a test, and the scripts that it starts, on both kinds of device that compile."""
    yield from _selected(request.param, monkeypatch)


@pytest.fixture
def cpu(monkeypatch):
    yield from _selected("cpu", monkeypatch)


@pytest.fixture(scope="module")
def notebook():
    from clients import Notebook

    opened = Notebook()
    yield opened
    opened.close()


@pytest.fixture
def page():
    """A page of headless Chromium."""
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "the tests need Chromium: run ./install.sh --dev"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1400, "height": 900})
        browser.close()


def pytest_configure(config):
    assert config.pluginmanager.has_plugin("lapilli"), "the tests need Lapilli's pytest plugin: run ./install.sh --dev"

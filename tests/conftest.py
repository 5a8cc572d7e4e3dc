"""Every module that a test makes goes through spirv-val, and every Vulkan call through the validation layer."""

import atexit
import os
import shutil
import tempfile

os.environ.setdefault("LAPILLI_VALIDATE", "spirv,layer")
# Small launches are merged too, so that the tests reach that code on any device.
os.environ.setdefault("LAPILLI_SATURATION", "4")
os.environ["LAPILLI_CACHE_DIR"] = tempfile.mkdtemp(prefix="lapilli-tests-")
os.environ["IPYTHONDIR"] = os.path.join(os.environ["LAPILLI_CACHE_DIR"], "ipython")
atexit.register(shutil.rmtree, os.environ["LAPILLI_CACHE_DIR"], ignore_errors=True)

import pytest

import lapilli as lp


@pytest.fixture(params=["vulkan", "sim"])
def device(request):
    """Runs a test on the default Vulkan device, and again in the simulator."""
    default = lp.get_device()
    yield lp.select_device("sim" if request.param == "sim" else default)
    lp.select_device(default)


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


@pytest.fixture(autouse=True)
def nothing_left_to_report():
    assert lp.get_device().index is not None, "the tests need a Vulkan device"
    yield
    lp.synchronize()

"""The notebooks: each one executed, and the tour, a slider and every view in real JupyterLab."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import nbclient
import nbformat
import pytest
from playwright.sync_api import expect

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
NAMES = sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb"))
WITH_PICTURES = ("tour", "arrays", "reductions", "finding_a_bug", "from_cuda", "path_tracer", "particles")
PATIENCE = 120_000


class Client(nbclient.NotebookClient):
    """nbclient can sleep through a reply that comes as it updates an `Output` widget, so this one looks again."""

    async def _async_poll_for_reply(self, *args):
        get_msg = self.kc.shell_channel.get_msg

        async def get_soon(timeout=None):
            while not await self.kc.shell_channel.socket.poll(200):
                pass
            return await get_msg(timeout)

        with mock.patch.object(self.kc.shell_channel, "get_msg", get_soon):
            return await super()._async_poll_for_reply(*args)


def outputs_of(name, first="", **options):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(first))
    return [output for cell in Client(notebook, **options).execute().cells for output in cell.get("outputs", [])]


# The Rust cell is slow to build, so its notebook runs once, in the next test.
@pytest.mark.parametrize("name", [name for name in NAMES if name != "rust_reference"])
def test_a_notebook_runs(compiled, name):
    outputs = outputs_of(name)
    assert outputs and not [output for output in outputs if output.get("name") == "stderr"]
    assert name not in WITH_PICTURES or any("image/png" in output.get("data", {}) for output in outputs)
    assert ("Uncoalesced" in str(outputs)) == (name == "slow_to_fast")
    assert ("two work-items race on `part[" in str(outputs)) == (name == "finding_a_bug")


@pytest.mark.parametrize("name", [name for name in NAMES if name != "rust_reference"])
def test_a_notebook_needs_no_float64(monkeypatch, name):
    monkeypatch.setenv("LAPILLI_DISABLE", "float64")
    assert outputs_of(name, "assert 'float64' not in lp.get_device().features")


@pytest.mark.parametrize("name", NAMES)
def test_the_checker_finds_only_the_planted_bug(cpu, name):
    outputs = outputs_of(name, "held = lp.check()\nheld.__enter__()", allow_errors=True)
    errors = {output.ename for output in outputs if output.output_type == "error"}
    assert errors == ({"RaceError"} if name == "finding_a_bug" else set())


@pytest.fixture
def lab(tmp_path):
    """The address of `lapilli lab` over a copy of the notebooks, with a place for a notebook's name."""
    shutil.copytree(NOTEBOOKS, tmp_path / "notebooks")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex()
    folders = {
        name: str(tmp_path / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTERLAB_WORKSPACES_DIR")
    }
    settings = tmp_path / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    # By default, only the cells in view are in the page.
    (settings := settings.with_name("notebook-extension")).mkdir()
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    # These would look for news and extensions on the internet.
    offline = [
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "lapilli", "lab", "--no-browser", "--ip=127.0.0.1", f"--port={port}", *offline]
    environment = os.environ | folders | {"JUPYTER_TOKEN": token}
    with (
        open(tmp_path / "log", "w") as log,
        subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=log) as server,
    ):
        try:
            while "is running at" not in (tmp_path / "log").read_text():
                with pytest.raises(subprocess.TimeoutExpired):
                    server.wait(0.2)
            yield f"http://127.0.0.1:{port}/doc/tree/{{}}.ipynb?token={token}"
        finally:
            server.terminate()


def run_all(page, address):
    page.goto(address)
    expect(page.get_by_text("Lapilli | Idle")).to_be_visible(timeout=PATIENCE)
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu [data-command='runmenu:run-all']").click()


def photograph(page, name):
    """`SCREENSHOTS=FOLDER` keeps what the test saw."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def test_jupyterlab_runs_the_tour_moves_a_slider_and_stops_a_kernel(page, lab):
    page.on("dialog", lambda dialog: dialog.accept())
    run_all(page, lab.format("tour"))
    last = page.locator(".jp-CodeCell").last
    expect(last.locator(".jp-OutputArea-output")).to_contain_text("row 1 had length 1.00", timeout=PATIENCE)
    photograph(page, "tour")

    run_all(page, lab.format("heat"))
    expect(page.get_by_text("After 20 steps")).to_be_visible(timeout=PATIENCE)
    page.locator(".noUi-base").last.click()
    expect(page.get_by_text(re.compile(r"After [45]\d0 steps"))).to_be_visible(timeout=PATIENCE)
    expect(page.locator(".jp-OutputArea-output img").last).to_be_visible()
    photograph(page, "slider")

    page.locator(".jp-CodeCell .cm-content:visible").last.click()
    page.keyboard.press("Escape")
    page.keyboard.press("b")
    page.locator(".jp-CodeCell .cm-content:visible").last.click()
    page.keyboard.insert_text("print('st' + 'arted'); kernel(lambda x: x.fill(1)).forall(2**46)(lp.zeros(1))")
    page.keyboard.press("Shift+Enter")
    expect(page.get_by_text("started", exact=True)).to_be_visible(timeout=PATIENCE)
    page.locator("[data-command='notebook:interrupt-kernel']:visible").click()
    expect(page.get_by_text("KeyboardInterrupt").last).to_be_visible(timeout=PATIENCE)
    photograph(page, "stopped")


def test_each_step_from_slow_to_fast_removes_the_finding_that_it_follows(compiled):
    texts = [output.data["text/plain"] for output in outputs_of("slow_to_fast") if "data" in output]
    findings = [
        set(re.findall(r"\^ ([\w ]+):", text)) - {"A check remains"} for text in texts if "Measured peaks" in text
    ]
    assert findings[:4] == [{"Uncoalesced"}, {"Bank conflicts"}, set(), {"Idle lanes", "Barriers"}]
    assert findings[4:] == [{"Barriers"}, set()]


VIEWS = {
    "types": "%types shown",
    "passes": "%passes shown",
    "ir": "%ir shown",
    "spirv": "%spirv shown",
    "asm": "%asm shown",
    "explore": "%explore shown",
    "trace": "%%trace 3\nshown[64, 64](x, out)",
    "profile": "%%profile --lines\nshown[64, 64](x, out)",
    "cache": "%cache",
}
SHOWN = """@kernel
def shown(x, out):
    tile, t = lp.shared.array(64, lp.float32), lp.local_id(0)
    tile[t] = np.sin(x[32 * lp.global_id(0)])  # <img src=x onerror=alert(1)></div>
    lp.barrier()
    if t % 2:
        out[lp.global_id(0)] = tile[63 - t] * 3

x, out = lp.ones(32 * 4096, lp.float32), lp.zeros(4096, lp.float32)
shown[64, 64](x, out)"""
# The least contrast between any text and the page, as WCAG defines it.
CONTRAST = """output => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(part => (part / 255) ** 2.2)
        .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
    const page = light(getComputedStyle(output.closest('.jp-Notebook')).backgroundColor);
    const texts = [...output.querySelectorAll('div, span')].map(text => light(getComputedStyle(text).color));
    return Math.min(...texts.map(text => Math.max(text / page, page / text)));
}"""


def look_at_views(page, name):
    for view, cell in zip(VIEWS, page.locator(".jp-CodeCell").all()[1:], strict=True):
        cell.evaluate("cell => cell.scrollIntoView()")
        output = cell.locator(".jp-RenderedHTML")
        expect(output).to_be_visible(timeout=PATIENCE)
        assert output.evaluate(CONTRAST) > 3, view
        assert output.evaluate("output => output.scrollWidth <= output.clientWidth + 1"), view
        assert output.locator("img:not([src^='data:']), script").count() == 0
        if view == "explore":
            barrier = output.locator("div[style*=background]", has_text="lp.barrier()")
            assert barrier.evaluate("row => getComputedStyle(row).backgroundColor").endswith("0.15)")
            assert all(pane.bounding_box()["width"] > 300 for pane in output.locator("b + div").all())
        if view == "profile":
            assert output.locator("img").evaluate("image => image.naturalWidth") > 0
        photograph(page, f"{name}-{view}")
    declarations = page.locator(".jp-CodeCell", has_text="%spirv").locator("details", has_text="declarations").first
    expect(declarations.get_by_text("OpMemoryModel")).to_be_hidden()
    for is_open in True, False:
        declarations.locator("summary").click()
        expect(declarations.get_by_text("OpMemoryModel")).to_be_visible(visible=is_open)


def test_every_view_in_both_themes_in_a_narrow_window_and_reopened(page, lab, tmp_path):
    page.on("dialog", lambda dialog: dialog.accept())
    notebook = nbformat.read(NOTEBOOKS / "tour.ipynb", 4)
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in (SHOWN, *VIEWS.values())]
    nbformat.write(notebook, tmp_path / "notebooks/views.ipynb")
    # Another process ran this copy, so JupyterLab does not trust it.
    nbformat.write(Client(notebook).execute(), tmp_path / "notebooks/saved.ipynb")
    run_all(page, lab.format("views"))
    look_at_views(page, "light")
    page.get_by_role("menuitem", name="Settings").click()
    page.locator(".lm-Menu").get_by_text("Theme", exact=True).click()
    page.get_by_text("JupyterLab Dark", exact=True).click()
    expect(page.locator("body[data-jp-theme-light=false]")).to_have_count(1)
    expect(page.locator("#jupyterlab-splash")).to_have_count(0, timeout=PATIENCE)
    look_at_views(page, "dark")
    page.set_viewport_size({"width": 640, "height": 900})
    page.goto(lab.format("saved"))
    expect(page.get_by_text("Lapilli | Idle")).to_be_visible(timeout=PATIENCE)
    expect(page.locator("#jupyterlab-splash")).to_have_count(0, timeout=PATIENCE)
    assert page.locator(".jp-OutputArea style").count() == 0
    look_at_views(page, "narrow-untrusted")

"""A device's fault fails the cell, callback, script or test that launched the kernel, and no other."""

import subprocess
import sys

import pytest

from clients import TIMEOUT
from support import lapilli, run_cells, run_script, script_file

PUT = "@lp.kernel\ndef put(out, at):\n    print('at', at)\n    out[at] = 1\n"
FAULT = "out = lp.zeros(4); put.forall(1)(out, 9)"


@pytest.mark.parametrize(
    "cell",
    [
        f"{FAULT}\nout",
        f"{FAULT}\ndisplay([out])\nNone",
        f"%%capture\n{FAULT}",
        f"%%capture\n{FAULT}\nout",
        f"%%capture\n%%simulate\n{FAULT}",
        f"%%time --no-raise-error\n{FAULT}",
        f"%%timeit -n1 -r1\n{FAULT}",
        f"%%prun -q\n{FAULT}",
        f"%%profile\n{FAULT}",
    ],
)
def test_a_fault_fails_its_own_cell(notebook, cell):
    notebook.run(PUT)
    reply = notebook.run(cell)[0]
    assert (reply["status"], reply["ename"]) == ("error", "IndexError")
    assert [notebook.run(later)[0]["status"] for later in ("", "%tb", "1")] == ["ok"] * 3


def test_a_fault_that_the_cell_catches_does_not_fail_it(notebook):
    assert notebook.run(f"{PUT}try:\n    {FAULT}; out.tolist()\nexcept IndexError:\n    pass")[0]["status"] == "ok"


def test_capture_does_not_hide_a_fault_from_a_terminal(tmp_path):
    result = run_cells(tmp_path, PUT, f"%%capture\n{FAULT}", "print('too far')")
    assert (result.returncode, result.stdout, result.stderr.count("IndexError")) == (1, "", 1)


@pytest.mark.parametrize("runner", ["python", "run", "pipe"])
def test_a_clean_exit_does_not_hide_a_fault(tmp_path, runner):
    source = f"{PUT}import sys; {FAULT}; sys.exit(0)\n"
    if runner == "python":
        result = run_script(tmp_path, source)
    else:
        result = lapilli("run", script_file(tmp_path, source)) if runner == "run" else lapilli(stdin=source)
    assert (result.returncode, result.stdout, result.stderr.count("IndexError")) == (1, "at 9\n", 1)


def test_a_script_that_faults_as_it_exits_still_shuts_down_properly(tmp_path):
    log = tmp_path / "log"
    source = (
        f"{PUT}import atexit; atexit.register(print, 'once')\nlog = open({str(log)!r}, 'w'); log.write('kept')\n{FAULT}"
    )
    result = run_script(tmp_path, source)
    assert (result.returncode, result.stdout, log.read_text()) == (1, "once\nat 9\n", "kept")


def test_an_output_widget_gets_the_prints_and_the_fault_of_its_own_launches(notebook):
    code = "import ipywidgets\nput.forall(1)(lp.zeros(4), 0)\nwith ipywidgets.Output():\n    " + FAULT
    events = []
    for message in notebook.outputs(notebook.start(PUT + code)):
        match message["msg_type"], message["content"]:
            case "comm_msg", {"data": {"state": {"msg_id": request}}}:
                events.append("enter" if request else "leave")
            case ("stream", {"text": text}) | ("error", {"ename": text}):
                events.append(text)
    assert events == ["at 0\n", "enter", "at 9\n", "IndexError", "leave"]


@pytest.mark.parametrize("ending", ["", "; out.tolist()"])
def test_debug_after_a_fault_says_what_to_do(notebook, ending):
    notebook.run("1 / 0")
    notebook.run(f"{PUT}{FAULT}{ending}")
    reply, text, _ = notebook.run("%debug")
    assert reply["status"] == "ok" and "%%simulate" in text


def test_debug_after_a_compile_error_goes_to_that_error(notebook):
    notebook.run("1 / 0")
    notebook.run("def launch(marker):\n    kernel(lambda x: x.missing).forall(1)(lp.zeros(1))\nlaunch(41)")
    request = notebook.start("%debug", allow_stdin=True)
    for command in ("p marker + 1000", "quit"):
        notebook.client.get_stdin_msg(timeout=TIMEOUT)
        notebook.client.input(command)
    assert "1041" in notebook.finish(request)[1]


@pytest.mark.parametrize(
    "failure", ["1 / 0", "put.forall(1)(held[0], -1 << 30); lp.synchronize()", "held[0].reshape(7)"]
)
def test_the_arrays_of_a_failed_cell_are_freed(notebook, failure):
    notebook.run(f"{PUT}import gc\ndef fail():\n    held = [lp.zeros(1 << 18)]\n    {failure}")
    usage = "lp._native.memory_usage(lp.get_device().index)[0] >> 20"
    before = notebook.value(f"gc.collect(); gc.disable(); {usage}")
    assert [notebook.run("fail()")[0]["status"] for _ in range(2)] == ["error"] * 2
    assert notebook.value("import sys; hasattr(sys, 'last_traceback')") == "True"
    assert notebook.value(f"gc.enable(); {usage}") == before
    assert "kept only for the next cell" in notebook.run("%debug")[1]


def pytest_on(folder, source):
    (folder / "test_mine.py").write_text(source)
    # Loading no other plugin keeps this quick.
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "pytest_lapilli", "-qrA"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120).stdout


def test_a_fault_fails_its_own_test_or_fixture(tmp_path):
    source = f"""import lapilli as lp, pytest
{PUT}
@pytest.fixture
def bad_start():
    {FAULT}
@pytest.fixture
def bad_end():
    yield
    {FAULT}
def test_bad():
    {FAULT}
def test_bad_twice():
    {FAULT}; 1 / 0
def test_start(bad_start): pass
def test_end(bad_end): pass
def test_good():
    assert lp.ones(1).tolist() == [1]
"""
    report = pytest_on(tmp_path, source)
    summary = [
        line.split()[0] + " " + line.split("::")[1].split()[0] for line in report.splitlines() if ".py::" in line
    ]
    assert sorted(summary) == [
        *("ERROR test_end", "ERROR test_start", "FAILED test_bad", "FAILED test_bad_twice"),
        *("PASSED test_end", "PASSED test_good"),
    ]
    assert "Captured stdout call" in report and "ZeroDivisionError" in report


def test_the_pytest_plugin_loads_nothing_for_tests_that_do_not_use_the_package(tmp_path):
    source = "import sys\ndef test_it():\n    print(sorted(name for name in sys.modules if name.startswith(('lapilli', 'numpy'))))"
    assert "[]" in pytest_on(tmp_path, source)

"""The REPL through a pipe, `lapilli run`, and the magics."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import lapilli, run_script

SAXPY = """\
@kernel
def saxpy(item, a, x, y):
    i = item.get_id(0)

    y[i] = a * x[i] + y[i]
x, y = lp.arange(8, dtype=lp.float32), lp.ones(8, dtype=lp.float32)
"""


def test_piped_input_is_run_as_cells():
    source = (
        f"{SAXPY}call_kernel(saxpy, Range(9), 2.0, x, y)\nif False:\n    pass\nelse:\n    print('goes on')\ny[:2]\n"
    )
    result = lapilli(stdin=source)
    assert (result.returncode, result.stdout) == (0, "goes on\nndarray([1., 3.], dtype=float32)\n")
    assert result.stderr.startswith("IndexError: `x[8]` is out of bounds") and "\x1b" not in result.stderr


@pytest.mark.parametrize("saved", ["plain", "crlf", "bom", "tabs"])
def test_run_takes_a_script_with_magics_as_users_save_it(tmp_path, saved):
    source = f"\n\n# é\n{SAXPY}call_kernel(saxpy, Range(8), 2.0, x, y)\n%ir saxpy\nprint(y[7])\ncall_kernel(saxpy, Range(9), 2.0, x, y)\n"
    forms = {
        "plain": source,
        "crlf": source.replace("\n", "\r\n"),
        "bom": "\ufeff" + source,
        "tabs": source.replace("    ", "\t"),
    }
    path = tmp_path / "mon café.py"
    path.write_bytes(forms[saved].encode())
    result = lapilli("run", path)
    assert result.returncode == 1 and "define void @saxpy(" in result.stdout and result.stdout.endswith("\n15.0\n")
    assert (
        f'File "{path}", line 8, in saxpy' in result.stderr and f'launched at File "{path}", line 13' in result.stderr
    )


def test_run_stops_a_notebook_at_its_first_error(tmp_path):
    cells = [{"cell_type": "code", "source": [source]} for source in ("6 * 7", "1 / 0", "print('too far')")]
    (tmp_path / "A.IPYNB").write_text(json.dumps({"cells": cells}))
    result = lapilli("run", tmp_path / "A.IPYNB")
    assert (result.returncode, result.stdout) == (1, "42\n") and "ZeroDivisionError" in result.stderr


def test_run_passes_on_arguments_and_the_exit_status(tmp_path):
    (tmp_path / "a.py").write_text("import sys\nif __name__ == '__main__':\n    sys.exit(int(sys.argv[2]))\n")
    assert [lapilli("run", tmp_path / "a.py", "--status", status).returncode for status in (0, 3)] == [0, 3]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("a.py", None, "No such file"), ("a.py", b"x = '\xe9'", "encoding"), ("a.ipynb", b"{", "not a notebook")],
)
def test_run_names_why_a_file_cannot_be_read(tmp_path, name, content, cause):
    if content:
        (tmp_path / name).write_bytes(content)
    result = lapilli("run", tmp_path / name)
    assert result.returncode == 1 and cause in result.stderr and "Traceback" not in result.stderr


def test_run_runs_the_tour():
    result = lapilli("run", Path(__file__).parents[2] / "notebooks" / "tour.ipynb")
    assert (result.returncode, result.stderr) == (0, "") and "row 1 had length 13.00" in result.stdout


def test_ir_and_spirv_before_a_launch_and_into_files(tmp_path):
    magics = ["%ir saxpy", "%ir --raw saxpy(2.0, x, y)", "%spirv saxpy(Range(8), 1, x, y) -o 'a b.spv'", "y[7]"]
    result = lapilli(stdin=SAXPY + "\n".join(magics), cwd=tmp_path)
    assert "has not been launched" in result.stderr and "define void @saxpy(" in result.stdout
    assert result.stdout.endswith("np.float32(1.0)\n")
    subprocess.run(["spirv-val", "--target-env", "vulkan1.2", tmp_path / "a b.spv"], check=True)


def test_any_ipython_can_load_the_magics(tmp_path):
    source = """
        from IPython import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext lapilli\\nimport lapilli as lp\\n%devices")
        print(shell.run_cell("lp.kernel(lambda x: x.fill(x[2])).forall(1)(lp.zeros(1))").success)
    """
    result = run_script(tmp_path, source, IPYTHONDIR=str(tmp_path))
    assert "subgroups of" in result.stdout and "IndexError" in result.stdout and result.stdout.endswith("False\n")


def test_piped_input_may_have_prompts_and_cell_magics():
    source = ">>> for n in range(2):\n...     print(n)\n...\n>>> 6 * 7\n%%simulate\nprint(lp._native.is_simulating())\n\nprint(lp._native.is_simulating())\n"
    assert lapilli(stdin=source).stdout == "0\n1\n42\nTrue\nFalse\n"


def test_a_cell_magic_in_a_script_ends_at_a_cell_marker_and_keeps_the_lines(tmp_path):
    source = '''\
# %% Set-up
text = """
%%time
"""
# %%
%%capture
print("hidden")
# %% [markdown]
# Words.
#%%
print("shown", text.split())
"not shown"
%%simulate
assert lp._native.is_simulating()
# %%
%%time
@kernel
def put(out):
    out[9] = 1
# %%
put.forall(1)(lp.zeros(1))
'''
    (tmp_path / "cells.py").write_text(source)
    result = lapilli("run", "cells.py", cwd=tmp_path)
    assert result.stdout.startswith("shown ['%%time']\nCPU times") and result.returncode == 1
    assert 'File "cells.py", line 19, in put' in result.stderr and 'at File "cells.py", line 21' in result.stderr


@pytest.mark.parametrize(
    "source",
    [
        "print(1); exit(); print(2)",
        "import atexit; atexit.register(print, 'bye')\nquit(3)\nprint(2)",
        "import other\nother.leave()",
        "import os\nos.chdir('/')\nprint(__file__, __doc__, len(open(__file__).read()))\n6 * 7",
    ],
)
def test_a_script_runs_as_it_does_under_python(tmp_path, source):
    (tmp_path / "a.py").write_text(source)
    (tmp_path / "other.py").write_text("def leave():\n    exit(['no', 'number'])")
    ours = lapilli("run", "a.py", cwd=tmp_path)
    pythons = subprocess.run([sys.executable, "a.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ours.returncode, ours.stdout, ours.stderr) == (pythons.returncode, pythons.stdout, pythons.stderr)


def test_exit_ends_piped_input_but_a_script_under_run_does_not(tmp_path):
    (tmp_path / "a.py").write_text("raise SystemExit(2)")
    result = lapilli(stdin="%tb\n%run a.py\nprint('on')\nexit(5); print('too far')\nprint('too far')\n", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (5, "on\n") and result.stderr.endswith("show.\nSystemExit: 2\n")

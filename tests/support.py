import itertools
import json
import linecache
import math
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import numpy as np

import lapilli as lp

_files = itertools.count()


def define(source, **names):
    """Runs source as a module that has a file's lines, and gives its globals."""
    source, filename = textwrap.dedent(source).lstrip("\n"), f"<generated {next(_files)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {"__name__": "generated", "lp": lp, "np": np, "math": math, **names}
    exec(compile(source, filename, "exec"), namespace)
    return namespace


def once(function, *args, **options):
    """Runs a function as a kernel of one work-item."""
    lp.kernel(**options)(function).forall(1)(*args)
    lp.synchronize()


def mapped(function, *inputs, dtype=None, **options):
    """Applies a function of numbers to each element, in a kernel."""

    @lp.kernel(**options)
    def apply(out, *arrays):
        i = lp.global_id(0)
        if len(arrays) == 1:
            out[i] = function(arrays[0][i])
        elif len(arrays) == 2:
            out[i] = function(arrays[0][i], arrays[1][i])
        else:
            out[i] = function(arrays[0][i], arrays[1][i], arrays[2][i])

    out = np.zeros(len(inputs[0]), inputs[0].dtype if dtype is None else dtype)
    apply.forall(out.size)(out, *inputs)
    return out


def features():
    """The default device's features, with the measured ones."""
    return lp._native.measure_device(lp.get_device().index)


@contextmanager
def general_variants():
    """Kernels that are first launched in here get no fast variant."""
    before = lp._native.disable_specialisation(True)
    try:
        yield
    finally:
        lp._native.disable_specialisation(before)


def assert_snapshot(path, today):
    """`UPDATE_EXPECT=1` writes today's text into the file."""
    if os.environ.get("UPDATE_EXPECT"):
        path.write_text(today)
    assert today == path.read_text()


def script_file(folder, source):
    path = folder / "script.py"
    path.write_text("import numpy as np\nimport lapilli as lp\n" + textwrap.dedent(source).lstrip("\n"))
    return path


def run_script(folder, source, **environment):
    command = [sys.executable, script_file(folder, source)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | environment)


def lapilli(*arguments, stdin=None, cwd=None, **environment):
    command = [sys.executable, "-m", "lapilli", *map(str, arguments)]
    options = {"capture_output": True, "text": True, "timeout": 300, "cwd": cwd}
    return subprocess.run(command, input=stdin, env=os.environ | environment, **options)


def run_cells(folder, *cells, **environment):
    """Runs each text as a cell of one notebook, under `lapilli run`."""
    notebook = {"cells": [{"cell_type": "code", "source": textwrap.dedent(cell).lstrip("\n")} for cell in cells]}
    (folder / "cells.ipynb").write_text(json.dumps(notebook))
    return lapilli("run", "cells.ipynb", cwd=folder, **environment)

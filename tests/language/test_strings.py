"""Functions that have no file: those of `exec`, `eval`, `python -c` and Python's own prompt."""

import ast
import subprocess
import sys

import numpy as np
import pexpect
import pytest

import lapilli as lp
from support import mapped


def made(text, filename=None):
    namespace = {"lp": lp}
    exec(text if filename is None else compile(text, filename, "exec"), namespace)
    return namespace["f"]


def test_each_function_gets_its_own_text(device):
    functions = [made(f"def f(x):\n    return x * {n}") for n in range(3)]
    functions.append(eval("lambda x: x * 3"))
    functions.append(made(ast.parse("def make(n):\n    return lambda x: x * n\nf = make(4)"), "generated.py"))
    assert [mapped(function, np.array([10]))[0] for function in functions] == [0, 10, 20, 30, 40]


def test_a_fault_shows_the_line_of_the_string(compiled):
    kernel = made("x = 1\n@lp.kernel\ndef f(a):\n    a[7] = 1\n")
    with pytest.raises(IndexError, match=r'(?s)"<string>", line 4.*a\[7\] = 1'):
        kernel.forall(1)(np.zeros(1))


def test_a_tree_that_no_text_gave_is_refused():
    tree = ast.parse("def f(x):\n    return x + 1000")
    tree.body[0].body[0].value.right.value += 1
    with pytest.raises(lp.CompileError, match="the source of `f` cannot be found"):
        mapped(made(tree, "<tree>"), np.zeros(1))


PROGRAM = """\
import lapilli as lp
def twice(x):
    return (2 *
x)

@lp.kernel
def show(n):
    print("answer", twice(n))

show.forall(1)(21); lp.synchronize()
"""


def test_the_command_of_python_c(cpu):
    done = subprocess.run([sys.executable, "-c", PROGRAM, "extra"], capture_output=True, text=True, timeout=120)
    assert done.stdout == "answer 42\n", done.stderr


def test_pythons_own_prompt(cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    prompt = pexpect.spawn(sys.executable, ["-q"], timeout=120, encoding="utf-8")
    for line in PROGRAM.splitlines():
        prompt.expect_exact([">>> ", "... "])
        prompt.sendline(line)
    assert prompt.expect_exact(["answer 42", "Error"]) == 0
    prompt.close()

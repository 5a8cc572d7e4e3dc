"""The REPL in a terminal, as its screen shows it."""

import os
import sys
import time

import pexpect
import pyte
import pytest

UP, RIGHT, END, BACKSPACE, SEARCH = "\x1b[A", "\x1b[C", "\x05", "\x7f", "\x12"


class Repl:
    def __init__(self, home, **environment):
        environment = os.environ | {"IPYTHONDIR": str(home), "TERM": "xterm", "NO_COLOR": ""} | environment
        self.child = pexpect.spawn(
            sys.executable, ["-m", "lapilli"], env=environment, encoding="utf-8", dimensions=(200, 100)
        )
        self.screen, self.raw = pyte.Screen(100, 200), ""
        self._stream = pyte.Stream(self.screen)
        self.type("", "In [1]:")

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def type(self, keys, ending):
        """Waits until the screen ends so."""
        self.child.send(keys)
        deadline = time.monotonic() + 60
        while True:
            try:
                self.raw += (more := self.child.read_nonblocking(1 << 16, 0.05))
                self._stream.feed(more)
            except pexpect.TIMEOUT:
                if self.text.endswith(ending):
                    return
                assert time.monotonic() < deadline, self.text

    def paste(self, text, ending):
        self.type(f"\x1b[200~{text}\x1b[201~", ending)


@pytest.fixture
def repl(tmp_path):
    opened = Repl(tmp_path)
    yield opened
    opened.child.close(force=True)


def test_a_kernel_is_typed_with_indentation_then_recalled_and_edited(repl):
    block = "\n@kernel\ndef double(item, x):\n    i = item.get_id(0)\n    if i:\n        x[i] *= 2\n    x[i] += 1"
    repl.type("@kernel\r", "In [1]:\n@kernel")
    repl.type(
        f"def double(item, x):\ri = item.get_id(0)\rif i:\rx[i] *= 2\r{BACKSPACE}x[i] += 1\r\r",
        f"In [1]:{block}\n\n\nIn [2]:",
    )
    run = "x = lp.arange(3); call_kernel(double, Range(3), x); x.tolist()\r"
    repl.type(run, "Out[2]: [1, 3, 5]\n\nIn [3]:")
    repl.type(UP * 2, f"In [3]:{block}")
    repl.type(f"{UP}{END}0\x1b\r", "x[i] *= 20\n    x[i] += 1\n\nIn [4]:")
    repl.type(run, "Out[4]: [1, 21, 41]\n\nIn [5]:")
    repl.type("%ir double\r", "In [6]:")
    assert "@double(" in repl.text


@pytest.mark.parametrize(
    "code",
    [
        "def f():\n    a = 6\n\n    return a * 7\n\nf()",
        ">>> def f():\n...     a = 6\n...\n...     return a * 7\n>>> f()",
    ],
    ids=["blank lines", "prompts"],
)
def test_pasted_code(repl, code):
    repl.paste(code, "f()")
    repl.type("\r", "Out[1]: 42\n\nIn [2]:")


def test_completion_and_history_that_persists_with_search_and_hints(repl, tmp_path):
    repl.type("lp.ones_l\t", "lp.ones_like")
    repl.type("([7 * 6]).size + 41\r", "Out[1]: 42\n\nIn [2]:")
    repl.type("0\r", "In [3]:")
    repl.child.sendeof()
    repl.child.expect(pexpect.EOF)
    assert repl.child.wait() == 0
    again = Repl(tmp_path)
    again.type(f"{SEARCH}size\r", "Out[1]: 42\n\nIn [2]:")
    again.type("lp.o", "lp.ones_like([7 * 6]).size + 41")
    again.type(f"{RIGHT}0\r", "Out[2]: 411\n\nIn [3]:")
    again.child.close(force=True)


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_highlighting_and_no_color(tmp_path, no_colour):
    repl = Repl(tmp_path, NO_COLOR=no_colour)
    repl.type("not 'é' / 0\r", "In [2]:")
    colours = {cell.fg for row in repl.screen.buffer.values() for cell in row.values()}
    assert (repl.screen.buffer[4][8].fg, colours == {"default"}) == (
        ("default", True) if no_colour else ("magenta", False)
    )
    repl.child.close(force=True)


def test_a_terminal_that_cannot_edit(tmp_path):
    repl = Repl(tmp_path, TERM="dumb")
    repl.type("if True:\r    print(6 * 7)\r\r", "42\n\nIn [2]:")
    repl.child.close(force=True)


def test_ctrl_c_clears_a_block_and_stops_a_kernel(repl):
    repl.type("unfinished(\r", "In [1]:\nunfinished(")
    repl.type("\x03", "KeyboardInterrupt\nIn [1]:")
    repl.type("x = lp.asarray([1]); print('st' + 'arted'); kernel(lambda x: x.fill(1)).forall(2**44)(x)\r", "started")
    time.sleep(1)
    repl.type("\x03", "In [2]:")
    repl.type("x.tolist()\r", "Out[2]: [1]\n\nIn [3]:")
    repl.child.send("exit()\r")
    repl.child.expect(pexpect.EOF)
    assert repl.child.wait() == 0


def test_a_cell_magic_is_indented_as_python_and_ends_at_a_blank_line(repl):
    repl.type("%%check\r", "In [1]:\n%%check")
    repl.type(f"for n in 1, 2:\rprint(n)\r{BACKSPACE}n * 21\r\r", "    print(n)\nn * 21\n\n1\n2\nOut[1]: 42\n\nIn [2]:")

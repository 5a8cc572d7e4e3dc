"""Sessions that print to standard output: the REPL, and `lapilli run`."""

import json
import os
import sys
import tokenize
import warnings
from pathlib import Path
from typing import Any, Self

from IPython.core.displayhook import DisplayHook
from IPython.core.inputtransformer2 import TransformerManager
from IPython.paths import get_ipython_dir

from .. import _native
from .._inspect.display import coloured, python_rows, wants_colour
from . import BANNER
from .shell import Shell

_INTERRUPTED = 130


class _PlainDisplayHook(DisplayHook):
    def write_output_prompt(self) -> None:
        """With no prompts for input, there are none for output."""


class TerminalShell(Shell):
    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        sys.stdout.flush()
        print(self.InteractiveTB.stb2text(stb).rstrip("\n"), file=sys.stderr)

    @classmethod
    def start(cls, **options: Any) -> Self:
        shell = super().start(**options)
        shell.prelude.load()
        return shell

    def run_and_flush(self, code: str) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "To exit: use")
            result = self.run_cell(code, store_history=True)
        sys.stdout.flush()
        return result


class Terminal:
    """What the REPL asks of the shell."""

    def __init__(self, shell: TerminalShell) -> None:
        self._shell = shell

    def execution_count(self) -> int:
        return int(self._shell.execution_count)

    def next_indent(self, code: str) -> int | None:
        """None if the code is ready to run."""
        if code.lstrip().startswith("%%"):
            # A cell magic ends at a blank line, and its body is indented as Python is.
            _, *body = code.lstrip().split("\n")
            return None if body and not body[-1].strip() else self.next_indent("\n".join(body)) or 0
        status, indent = TransformerManager().check_complete(code)
        return indent or 0 if status == "incomplete" else None

    def complete(self, code: str, cursor: int) -> tuple[int, list[str]]:
        start, _, candidates = self._shell.completions(code, cursor)
        return start, list(candidates)

    def highlight(self, code: str) -> str:
        return coloured(python_rows(code + "\n"))

    def run(self, code: str) -> tuple[bool, int | None]:
        return self._shell.run_and_flush(code).success, self._shell.exit_status


def _plain_shell() -> TerminalShell:
    os.environ.setdefault("MPLBACKEND", "agg")
    warnings.filterwarnings("ignore", ".* is non-interactive, and thus cannot be shown")
    return TerminalShell.start(is_personal=False, has_colour=wants_colour(), displayhook_class=_PlainDisplayHook)


def repl() -> int:
    if not sys.stdin.isatty():
        return _native.run_repl(Terminal(_plain_shell()), "", None, False)
    shell = TerminalShell.start(is_personal=True, has_colour=wants_colour())
    shell.run_startup()
    return _native.run_repl(Terminal(shell), BANNER + "\n", Path(get_ipython_dir(), "lapilli_history"), wants_colour())


def _notebook_cells(path: Path) -> list[str]:
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (KeyError, TypeError, ValueError) as problem:
        raise ValueError(f"it is not a notebook of format 4 ({type(problem).__name__}: {problem})") from None


def _script_cells(path: Path) -> list[str]:
    """A script is one cell, except that a cell magic at the margin starts another, which runs to the next."""
    with tokenize.open(path) as file:
        text = file.read()
    first, *magics = text.split("\n%%")
    return [first, *(f"%%{magic}" for magic in magics)] if magics and not _is_python(text) else [text]


def _is_python(text: str) -> bool:
    try:
        compile(text, "", "exec", dont_inherit=True)
    except SyntaxError:
        return False
    return True


def run_file(path: Path, arguments: list[str]) -> int:
    """Runs a script or a notebook up to its first error."""
    is_notebook = path.suffix.lower() == ".ipynb"
    try:
        cells = _notebook_cells(path) if is_notebook else _script_cells(path)
    except (OSError, SyntaxError, ValueError) as problem:
        print(f"lapilli: cannot read {path}: {getattr(problem, 'strerror', problem)}", file=sys.stderr)
        return 1
    shell = _plain_shell()
    sys.argv = [str(path), *arguments]
    sys.path.insert(0, str(path.parent.resolve()))
    if not is_notebook:
        shell.user_ns["__file__"] = str(path)
        _name_after_file(shell, path)
    for cell in cells:
        result = shell.run_and_flush(cell)
        if shell.exit_status is not None and result.success | isinstance(result.error_in_exec, SystemExit):
            return shell.exit_status
        if not result.success:
            return _INTERRUPTED if isinstance(result.error_in_exec, KeyboardInterrupt) else 1
    return 0


def _name_after_file(shell: Any, path: Path) -> None:
    """Makes errors name the script and its own lines. IPython would drop the blank lines that a cell starts with."""
    shell.input_transformer_manager.cleanup_transforms.clear()
    shell.compile.format_code_name = lambda name: ("File", f'"{path}"') if name in shell.compile._filename_map else None

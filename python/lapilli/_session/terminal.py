"""Sessions that print to standard output: the REPL, and `lapilli run`."""

import os
import sys
import warnings
from pathlib import Path
from typing import Any, Self

from IPython.core.displayhook import DisplayHook
from IPython.core.inputtransformer2 import TransformerManager
from IPython.paths import get_ipython_dir

from .. import _native
from .._display import coloured, python_rows, wants_colour
from . import BANNER
from .files import notebook_cells, script_cells
from .shell import Shell

_INTERRUPTED = 130


class _PlainDisplayHook(DisplayHook):
    def write_output_prompt(self) -> None:
        """With no prompts for input, there are none for output."""


class TerminalShell(Shell):
    lines_above_cell = 0
    """In a script, the number of lines above the cell that is running."""
    _exit_request: SystemExit | None = None

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        sys.stdout.flush()
        # As in a notebook, `%%capture` does not hide an error.
        print(self.InteractiveTB.stb2text(stb).rstrip("\n"), file=sys.__stderr__)

    def ask_exit(self, code: Any = None) -> None:
        raise SystemExit(code)

    def on_system_exit(self, request: SystemExit) -> None:
        """Whether this ends the session is known only after the cell, since `%run` catches a script's exit."""
        self._exit_request = request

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
        request, self._exit_request = self._exit_request, None
        if request is not None and result.success:
            super().on_system_exit(request)
        elif request is not None:
            # The cell has another error if one of its launches failed.
            self.exit_status = _status_of(request) or int(result.error_in_exec is not request)
        return result


def _status_of(request: SystemExit) -> int:
    """As in Python, a code that is not a number is printed."""
    if isinstance(request.code, int | None):
        return request.code or 0
    print(request.code, file=sys.stderr)
    return 1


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


def run_file(path: Path, arguments: list[str]) -> int:
    """Runs a script or a notebook up to its first error."""
    is_notebook = path.suffix.lower() == ".ipynb"
    try:
        cells = [(0, cell) for cell in notebook_cells(path)] if is_notebook else script_cells(path)
    except (OSError, SyntaxError, ValueError) as problem:
        print(f"lapilli: cannot read {path}: {getattr(problem, 'strerror', problem)}", file=sys.stderr)
        return 1
    shell = _plain_shell()
    sys.argv = [str(path), *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    if not is_notebook:
        _behave_as_script(shell, path)
    for lines_above, cell in cells:
        shell.lines_above_cell = lines_above
        # A cell magic is one only on the first line, so it becomes Python before it is moved down to its own line.
        result = shell.run_and_flush("\n" * lines_above + shell.transform_cell(cell) if lines_above else cell)
        if shell.exit_status is not None:
            return shell.exit_status
        if not result.success:
            return _INTERRUPTED if isinstance(result.error_in_exec, KeyboardInterrupt) else 1
    return 0


def _behave_as_script(shell: Any, path: Path) -> None:
    """Removes what tells a cell from a script that Python runs."""
    shell.user_ns.update(__file__=str(path.absolute()), __doc__=None)
    shell.ast_node_interactivity = "none"
    # IPython hides these from the modules that a cell imports.
    del shell.builtin_trap.auto_builtins["exit"], shell.builtin_trap.auto_builtins["quit"]
    # Errors name the script and its own lines. IPython would drop the blank lines that a cell starts with.
    shell.input_transformer_manager.cleanup_transforms.clear()
    shell.compile.format_code_name = lambda name: ("File", f'"{path}"') if name in shell.compile._filename_map else None

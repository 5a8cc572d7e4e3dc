"""Waits for the device at the end of each cell, so that a fault fails the cell that launched the kernel."""

import sys
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._language.errors import stands_alone

# How a cell magic starts, before and after IPython has turned it into Python.
_CELL_MAGIC = ("%%", "get_ipython().run_cell_magic(")


@dataclass
class _RunningCell:
    info: Any
    earlier_error: BaseException | None
    """The last error that the shell had shown when the cell started."""
    inner_error: BaseException | None = None
    """The error of a cell that this one ran, as `%%capture` does."""


class CellEnd:
    """Works in any IPython, since it uses only the shell's events."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._running: list[_RunningCell] = []
        shell.events.register("pre_run_cell", self._start)
        shell.events.register("post_run_cell", self.finish)

    def _start(self, info: Any) -> None:
        self._running.append(_RunningCell(info, _last_shown()))

    def finish(self, result: Any) -> None:
        """IPython calls this, except after a silent cell."""
        if result is None:
            return
        # There is no event for the start of a cell that is empty or silent.
        cell = self._running.pop() if self._running and self._running[-1].info is result.info else None
        swallowed = cell and _swallowed_by(cell)
        if isinstance(result.error_in_exec, KeyboardInterrupt):
            _native.interrupt()
        try:
            error = show_device_output(self._shell) or swallowed
        except KeyboardInterrupt as interrupt:
            self._shell.showtraceback(exception_only=True)
            error = interrupt
        if error is not None and (result.success or _is_clean_exit(result.error_in_exec)):
            result.error_in_exec, self._shell.last_execution_succeeded = error, False
        if self._running and not result.success:
            self._running[-1].inner_error = result.error_before_exec or result.error_in_exec


def show_device_output(shell: Any) -> Exception | None:
    """Waits for this thread's launches, and shows their prints and their fault. Gives the fault."""
    try:
        _native.synchronize()
    except Exception as error:
        shell.showtraceback(exception_only=True)
        return error
    return None


def _last_shown() -> BaseException | None:
    return getattr(sys, "last_value", None)


def _swallowed_by(cell: _RunningCell) -> BaseException | None:
    """An error that IPython has shown and then gone on from, as it does in a `repr`, in `%run` and in `%%capture`."""
    if cell.inner_error is not None and cell.info.raw_cell.lstrip().startswith(_CELL_MAGIC):
        return cell.inner_error
    shown = _last_shown()
    return shown if shown is not None and shown is not cell.earlier_error and stands_alone(shown) else None


def _is_clean_exit(error: BaseException | None) -> bool:
    return isinstance(error, SystemExit) and error.code in (None, 0)

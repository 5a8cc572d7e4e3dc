"""The shell that every kind of session runs its cells in."""

import sys
from typing import Any, Self

import numpy as np
from IPython.core.completer import provisionalcompleter, rectify_completions
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import lapilli

from .._devices import open_in_background
from .._errors import stands_alone
from .magics import install

BANNER = (
    f"Lapilli {lapilli.__version__} on Python {sys.version.split()[0]}\n"
    "lp, np, kernel, device_func, call_kernel, Range and NdRange are defined. Try %devices, %ir and %spirv."
)
_PREDEFINED = ("kernel", "device_func", "call_kernel", "Range", "NdRange")


class Shell(InteractiveShell):
    exit_status: int | None = None
    """Set once a cell asks the session to end."""

    @classmethod
    def start(cls, *, keeps_history: bool, has_colour: bool, **traits: Any) -> Self:
        open_in_background()
        config = Config()
        config.HistoryManager.hist_file = "" if keeps_history else ":memory:"
        config.Completer.use_jedi = False
        shell = cls.instance(config=config, colors="neutral" if has_colour else "nocolor", **traits)
        shell.push(
            {"lp": lapilli, "np": np} | {name: getattr(lapilli, name) for name in _PREDEFINED}, interactive=False
        )
        install(shell)
        if "" not in sys.path:
            sys.path.insert(0, "")
        return shell

    def ask_exit(self) -> None:
        self.exit_status = 0

    def enable_gui(self, gui: str | None = None) -> None:
        if gui not in (None, "inline"):
            raise NotImplementedError(f"this session has no event loop for {gui}")

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **keywords: Any) -> None:
        kind, error, _ = self._get_exc_info(exc_tuple)
        if isinstance(error, SystemExit):
            self.on_system_exit(error)
        elif stands_alone(error):
            self._showtraceback(kind, error, self.InteractiveTB.get_exception_only(kind, error))
        else:
            super().showtraceback(exc_tuple, *args, **keywords)

    def on_system_exit(self, request: SystemExit) -> None:
        if isinstance(request.code, str):
            print(request.code, file=sys.stderr)
        self.exit_status = request.code if isinstance(request.code, int) else int(request.code is not None)

    def completions(self, code: str, cursor: int) -> tuple[int, int, list[str]]:
        """The part of the code to replace, and the candidates."""
        with provisionalcompleter():
            found = list(rectify_completions(code, self.Completer.completions(code, cursor)))
        start, end = (found[0].start, found[0].end) if found else (cursor, cursor)
        return start, end, [completion.text for completion in found]

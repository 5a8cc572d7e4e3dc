"""The shell that every kind of session runs its cells in."""

import shlex
import sys
from pathlib import Path
from typing import Any, Self

from IPython.core.autocall import ExitAutocall
from IPython.core.interactiveshell import InteractiveShell
from IPython.paths import get_ipython_dir
from traitlets.config import Config
from traitlets.config.loader import PyFileConfigLoader

from .._language.errors import stands_alone
from .cell_end import CellEnd
from .post_mortem import release_failed_cell
from .prelude import Prelude

_CONFIG_FILES = ("ipython_config.py", "ipython_kernel_config.py")


class _Exit(ExitAutocall):
    """`exit` and `quit`. Unlike IPython's own, they take a status, as Python's do."""

    def __call__(self, code: object = None) -> None:
        shell: Any = self._ip
        shell.ask_exit(code)


class Shell(InteractiveShell):
    prelude: Prelude
    cell_end: CellEnd
    exit_status: int | None = None
    """Set once a cell asks the session to end."""

    @classmethod
    def start(cls, *, is_personal: bool, has_colour: bool, **traits: Any) -> Self:
        """A personal session has the history and the settings of the user's IPython profile."""
        config = Config()
        if is_personal:
            for name in _CONFIG_FILES:
                if (path := Path(get_ipython_dir(), "profile_default", name)).is_file():
                    config.merge(PyFileConfigLoader(str(path)).load_config())
        else:
            config.HistoryManager.hist_file = ":memory:"
        shell = cls.instance(config=config, colors="neutral" if has_colour else "nocolor", exiter=_Exit(), **traits)
        shell.exiter.set_ip(shell)
        shell.events.register("pre_run_cell", lambda info: release_failed_cell(shell, info.raw_cell))
        shell.prelude, shell.cell_end = Prelude(shell), CellEnd(shell)
        if "" not in sys.path:
            sys.path.insert(0, "")
        return shell

    def run_startup(self) -> None:
        """Runs what the user's IPython profile asks of every session."""
        settings = self.config.InteractiveShellApp
        lines = [*(f"%load_ext {name}" for name in settings.get("extensions", ())), *settings.get("exec_lines", ())]
        assert self.profile_dir is not None
        files = sorted(path for path in Path(self.profile_dir.startup_dir).glob("*") if path.suffix in (".py", ".ipy"))
        for code in (
            *lines,
            *(f"get_ipython().run_line_magic('run', {f'-i {shlex.quote(str(path))}'!r})" for path in files),
        ):
            self.run_cell(code, silent=True)

    def announce(self, text: str) -> None:
        print(text, file=sys.stderr)

    def ask_exit(self, code: object = None) -> None:
        """Ends the session after this cell."""
        self.exit_status = 0

    def enable_gui(self, gui: str | None = None) -> None:
        if gui not in (None, "inline"):
            raise NotImplementedError(f"this session has no event loop for {gui}")

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **keywords: Any) -> None:
        if not (exc_tuple or sys.exception() or hasattr(sys, "last_type")):
            # `%tb` has no error to show, which IPython reports.
            return super().showtraceback()
        kind, error, traceback = self._get_exc_info(exc_tuple)
        if isinstance(error, SystemExit):
            self.on_system_exit(error)
        elif stands_alone(error):
            self._showtraceback(kind, error, self.InteractiveTB.get_exception_only(kind, error))
            # Otherwise `%debug` would go to the last error that was shown with its frames.
            self.InteractiveTB.tb = traceback
        else:
            super().showtraceback(exc_tuple, *args, **keywords)

    def on_system_exit(self, request: SystemExit) -> None:
        self._showtraceback(SystemExit, request, [f"SystemExit: {request}"])

    def debugger(self, force: bool = False) -> None:
        if not (force or self.call_pdb):
            return
        if hasattr(getattr(sys, "last_value", None), "_launch"):
            print("A device keeps no frames to debug. Run the launch again under `%%simulate`, and then `%debug`.")
        elif getattr(sys, "last_traceback", None) is None:
            print("There is no traceback to debug. One that holds large arrays is kept only for the next cell.")
        else:
            super().debugger(force)

    def completions(self, code: str, cursor: int) -> tuple[int, int, dict[str, str]]:
        """The part of the code to replace, and the candidates, each with its kind."""
        from IPython.core.completer import provisionalcompleter, rectify_completions

        from . import completion

        self.prelude.load()
        typed, known = completion.complete(code[:cursor], self.user_ns)
        if known:
            return (
                cursor - len(typed),
                cursor,
                {name: "function" if callable(value) else "property" for name, value in known.items()},
            )
        with provisionalcompleter():
            found = list(rectify_completions(code, self.Completer.completions(code, cursor)))
        start, end = (found[0].start, found[0].end) if found else (cursor, cursor)
        return start, end, {each.text: each.type or "" for each in found}

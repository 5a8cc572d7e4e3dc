"""The shell under Jupyter: its output goes to the clients, and each request gets the content of its reply."""

import base64
import builtins
import getpass
import io
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from IPython.core import page, payloadpage
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.error import StdinNotImplementedError
from IPython.utils.tokenutil import token_at_cursor

from .. import _native
from .shell import BANNER, Shell

Content = dict[str, Any]

_KERNEL_INFO = {
    "implementation": "lapilli",
    "implementation_version": _native.__version__,
    "banner": BANNER,
    "help_links": [],
    "language_info": {
        "name": "python",
        "version": sys.version.split()[0],
        "mimetype": "text/x-python",
        "file_extension": ".py",
        "pygments_lexer": "ipython3",
        "codemirror_mode": {"name": "ipython", "version": 3},
        "nbconvert_exporter": "python",
    },
}


def _to_json(value: Any) -> str:
    def convert(other: Any) -> Any:
        if isinstance(other, bytes):
            return base64.b64encode(other).decode()
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return _well_formed(json.dumps(value, default=convert, ensure_ascii=False))


def _well_formed(text: str) -> str:
    """Text that UTF-8 can carry, which a lone surrogate is not."""
    return text.encode(errors="replace").decode()


class _Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, server: _native.JupyterServer, is_error: bool) -> None:
        self._server, self._is_error = server, is_error

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if text:
            self._server.write(self._is_error, _well_formed(text))
        return len(text)


class _Publisher(DisplayPublisher):
    shell: Any

    def publish(
        self, data: Any, metadata: Any = None, *args: Any, transient: Any = None, update: bool = False, **keywords: Any
    ) -> None:
        content = {"data": data, "metadata": metadata or {}, "transient": transient or {}}
        self.shell.publish("update_display_data" if update else "display_data", content)

    def clear_output(self, wait: bool = False) -> None:
        self.shell.publish("clear_output", {"wait": wait})


class _ResultHook(DisplayHook):
    shell: Any

    def write_output_prompt(self) -> None:
        """The client shows the prompt."""

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        content = {"execution_count": self.prompt_count, "data": format_dict, "metadata": md_dict or {}}
        self.shell.publish("execute_result", content)

    def finish_displayhook(self) -> None:
        self._is_active = False


class JupyterShell(Shell):
    server: _native.JupyterServer
    payload_manager: Any
    first_error: Content | None = None

    def publish(self, kind: str, content: Content) -> None:
        self.server.publish(kind, _to_json(content))

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        content = {"ename": etype.__name__, "evalue": str(evalue), "traceback": stb}
        self.first_error = self.first_error or content
        self.publish("error", content)

    def show_usage_error(self, exc: Exception) -> None:
        self._showtraceback(type(exc), exc, [f"UsageError: {exc}"])

    def on_system_exit(self, request: SystemExit) -> None:
        self._showtraceback(SystemExit, request, [f"SystemExit: {request}"])

    def set_next_input(self, s: str, replace: bool = False) -> None:
        self.payload_manager.write_payload({"source": "set_next_input", "text": s, "replace": replace})


class Interpreter:
    """Each public method answers the request of the same name."""

    def __init__(self, shell: JupyterShell) -> None:
        self._shell = shell
        self._allows_stdin = False

    def call(self, method: str, arguments: str) -> str:
        return _to_json(getattr(self, method)(*json.loads(arguments)))

    def execution_count(self) -> int:
        return int(self._shell.execution_count)

    def wants_exit(self) -> bool:
        return self._shell.exit_status is not None

    def ask(self, prompt: object = "", password: bool = False) -> str:
        if not self._allows_stdin:
            raise StdinNotImplementedError("this client cannot be asked for input")
        return self._shell.server.input(str(prompt), password)

    def execute(self, code: str, silent: bool, store_history: bool, allow_stdin: bool, expressions: Any) -> Content:
        shell, count = self._shell, self.execution_count()
        shell.first_error, self._allows_stdin = None, allow_stdin
        try:
            with _interruptible():
                shell.run_cell(code, store_history=store_history, silent=silent)
        except KeyboardInterrupt:
            # It came between the cell's own code and the shell's.
            _native.interrupt()
            shell.showtraceback(exception_only=True)
        payload = shell.payload_manager.read_payload()
        shell.payload_manager.clear_payload()
        if self.wants_exit():
            payload.append({"source": "ask_exit", "keepkernel": False})
        reply = {"execution_count": count if store_history else count - 1, "payload": payload}
        if shell.first_error:
            return reply | {"status": "error"} | shell.first_error
        return reply | {"status": "ok", "user_expressions": shell.user_expressions(expressions or {})}

    def complete(self, code: str, cursor: int) -> Content:
        start, end, matches = self._shell.completions(code, cursor)
        return {"status": "ok", "matches": matches, "cursor_start": start, "cursor_end": end, "metadata": {}}

    def inspect(self, code: str, cursor: int, detail: int) -> Content:
        try:
            data = self._shell.object_inspect_mime(token_at_cursor(code, cursor), detail_level=detail)
        except KeyError:
            data = {}
        return {"status": "ok", "found": bool(data), "data": data, "metadata": {}}

    def is_complete(self, code: str) -> Content:
        status, indent = self._shell.check_complete(code)
        return {"status": status} | ({"indent": indent} if status == "incomplete" else {})

    def history(self, request: Content) -> Content:
        history, form = (
            self._shell.history_manager,
            {"raw": request.get("raw", True), "output": request.get("output", False)},
        )
        assert history is not None
        match request.get("hist_access_type"):
            case "tail":
                found = history.get_tail(request.get("n", 10), include_latest=True, **form)
            case "search":
                found = history.search(
                    request.get("pattern", "*"), n=request.get("n"), unique=request.get("unique", False), **form
                )
            case _:
                found = history.get_range(
                    request.get("session", 0), request.get("start", 1), request.get("stop"), **form
                )
        # IPython numbers the current session 0 in a range, and by its real number elsewhere.
        return {"status": "ok", "history": [(session or history.session_number, *rest) for session, *rest in found]}


def _ignore_signal(*_: object) -> None:
    """Unlike `SIG_IGN`, this is not passed on to child processes."""


@contextmanager
def _interruptible() -> Iterator[None]:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, _ignore_signal)


def serve(connection_file: Path) -> int:
    signal.signal(signal.SIGINT, _ignore_signal)
    server = _native.JupyterServer(
        connection_file.read_text(encoding="utf-8"), json.dumps(_KERNEL_INFO), "JPY_PARENT_PID" in os.environ
    )
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    shell = JupyterShell.start(
        keeps_history=False, has_colour=True, display_pub_class=_Publisher, displayhook_class=_ResultHook
    )
    shell.server = server
    shell.set_hook("show_in_pager", page.as_hook(payloadpage.page), 99)
    interpreter = Interpreter(shell)
    vars(builtins)["input"] = interpreter.ask
    vars(getpass)["getpass"] = lambda prompt="Password: ", stream=None: interpreter.ask(prompt, password=True)
    sys.stdout, sys.stderr = _Stream(server, is_error=False), _Stream(server, is_error=True)
    try:
        server.serve(interpreter)
    finally:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        _native.interrupt()
    return 0

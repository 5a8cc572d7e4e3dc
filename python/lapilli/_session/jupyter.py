"""The shell under Jupyter: its output goes to the clients, and each request gets the content of its reply."""

import asyncio
import builtins
import getpass
import inspect
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from IPython.core import page, payloadpage
from IPython.core.error import StdinNotImplementedError
from IPython.display import clear_output
from IPython.utils.tokenutil import token_at_cursor

from .. import _native
from . import KERNEL_INFO, ignore_signal
from .cell_end import show_device_output
from .comms import KernelHandle
from .event_loop import EventLoop
from .output import Content, Output, Publisher, ResultHook, to_json
from .shell import Shell

# nbclient misses a reply that arrives while it is answering a widget's messages, and waits for ever. It gets this long.
_WIDGET_SECONDS = 0.05


class JupyterShell(Shell):
    output: Output
    kernel: KernelHandle
    loop_runner: Any
    payload_manager: Any
    last_error: Content | None = None

    def announce(self, text: str) -> None:
        """A notebook would show standard error as a warning."""
        self.display_pub.publish({"text/plain": text})

    def get_parent(self) -> Content:
        return self.kernel.get_parent()

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        if etype is asyncio.CancelledError and self.loop_runner.is_interrupted:
            etype, stb = KeyboardInterrupt, ["KeyboardInterrupt"]
        self.last_error = {"ename": etype.__name__, "evalue": str(evalue), "traceback": stb}
        self.output.publish("error", self.last_error)

    def show_usage_error(self, exc: Exception) -> None:
        self._showtraceback(type(exc), exc, [f"UsageError: {exc}"])

    def set_next_input(self, s: str, replace: bool = False) -> None:
        self.payload_manager.write_payload({"source": "set_next_input", "text": s, "replace": replace})


class Interpreter:
    """Each public method answers the request of the same name."""

    def __init__(self, shell: JupyterShell) -> None:
        self._shell = shell
        self._allows_stdin = False

    def call(self, method: str, arguments: str) -> str:
        return to_json(getattr(self, method)(*json.loads(arguments)))

    def execution_count(self) -> int:
        return int(self._shell.execution_count)

    def wants_exit(self) -> bool:
        return self._shell.exit_status is not None

    def ask(self, prompt: object = "", password: bool = False) -> str:
        if not self._allows_stdin:
            raise StdinNotImplementedError("this client cannot be asked for input")
        return self._shell.output.server.input(str(prompt), password)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Runs the user's code for the current request."""
        self._shell.loop_runner.make_current()
        with self._shell.output.for_current_request():
            try:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                try:
                    yield
                finally:
                    signal.signal(signal.SIGINT, ignore_signal)
            except KeyboardInterrupt:
                # It came where the shell does not catch it.
                _native.interrupt()
                self._shell.showtraceback(exception_only=True)

    def comm(self, kind: str) -> None:
        self._allows_stdin = False
        with self._running():
            self._shell.kernel.receive(kind)
            show_device_output(self._shell)

    def comm_info(self, target: str | None) -> Content:
        return {"status": "ok", "comms": self._shell.kernel.describe(target)}

    def idle_until(self, descriptor: int) -> bool:
        return bool(self._shell.loop_runner.idle_until(descriptor))

    def execute(self, code: str, silent: bool, store_history: bool, allow_stdin: bool, expressions: Any) -> Content:
        shell, count = self._shell, self.execution_count()
        shell.last_error, self._allows_stdin, has_succeeded = None, allow_stdin, False
        with self._running():
            result = shell.run_cell(code, store_history=store_history, silent=silent)
            if silent:
                shell.cell_end.finish(result)
            has_succeeded = result.success
        if shell.kernel.has_sent:
            shell.kernel.has_sent = False
            time.sleep(_WIDGET_SECONDS)
        payload = shell.payload_manager.read_payload()
        shell.payload_manager.clear_payload()
        if self.wants_exit():
            payload.append({"source": "ask_exit", "keepkernel": False})
        reply = {"execution_count": count if store_history else count - 1, "payload": payload}
        # A widget may have shown an error and swallowed it, and then the cell has not failed.
        if shell.last_error and not has_succeeded:
            return reply | {"status": "error"} | shell.last_error
        return reply | {"status": "ok", "user_expressions": shell.user_expressions(expressions or {})}

    def complete(self, code: str, cursor: int) -> Content:
        start, end, matches = self._shell.completions(code, cursor)
        kinds = [{"start": start, "end": end, "text": text, "type": kind} for text, kind in matches.items()]
        found = {"matches": list(matches), "metadata": {"_jupyter_types_experimental": kinds}}
        return {"status": "ok", "cursor_start": start, "cursor_end": end} | found

    def inspect(self, code: str, cursor: int, detail: int) -> Content:
        from .completion import call_tip, launched_at, member_at

        self._shell.prelude.load()
        if member := member_at(code, cursor):
            heading = f"{member.__qualname__}{inspect.signature(member)}\n\n" if callable(member) else ""
            return {
                "status": "ok",
                "found": True,
                "data": {"text/plain": heading + (inspect.getdoc(member) or "")},
                "metadata": {},
            }
        name = token_at_cursor(code, cursor)
        found = self._shell._ofind(launched_at(code, cursor) or name).obj
        if not detail and (tip := call_tip(found)):
            return {"status": "ok", "found": True, "data": {"text/plain": tip}, "metadata": {}}
        try:
            data = self._shell.object_inspect_mime(name, detail_level=detail)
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


def _add_magics(shell: JupyterShell, connection_file: Path) -> None:
    """Those that a notebook has and IPython's own shell does not."""

    def clear(line: str) -> None:
        """Clears the cell's output."""
        clear_output()

    def less(line: str) -> None:
        """Shows a file in the pager."""
        page.page(Path(line).expanduser().read_text(encoding="utf-8"))

    def connect_info(line: str) -> None:
        """Says how another client can join this session."""
        print(f"jupyter console --existing {connection_file}")

    for magic in (clear, less, connect_info):
        shell.register_magic_function(magic)


def serve(server: _native.JupyterServer, connection_file: Path) -> int:
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    shell = JupyterShell.start(
        is_personal=True, has_colour=True, display_pub_class=Publisher, displayhook_class=ResultHook
    )
    shell.output, shell.loop_runner = Output(server), EventLoop()
    shell.kernel = KernelHandle(shell.output, shell, KERNEL_INFO["language_info"])
    shell.set_hook("show_in_pager", page.as_hook(payloadpage.page), 99)
    _add_magics(shell, connection_file)
    interpreter = Interpreter(shell)
    vars(builtins)["input"] = interpreter.ask
    vars(getpass)["getpass"] = lambda prompt="Password: ", stream=None: interpreter.ask(prompt, password=True)
    shell.run_startup()
    shell.prelude.load_soon()
    shell.output.take_over()
    try:
        server.serve(interpreter)
    finally:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        _native.interrupt()
    return 0

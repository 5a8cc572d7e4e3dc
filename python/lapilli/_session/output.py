"""Where output goes under Jupyter: to the request that caused it, in the order in which it was made."""

import base64
import contextvars
import io
import json
import math
import numbers
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from contextlib import contextmanager
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher

from .. import _native

Content = dict[str, Any]

# A task inherits this by itself, and a thread is given it as it starts.
_origin: contextvars.ContextVar[_native.Origin | None] = contextvars.ContextVar("origin", default=None)
# Their threads go on to work for later cells.
_POOLS = ("concurrent.futures.thread", "multiprocessing.pool")


def to_json(value: Any) -> str:
    try:
        text = json.dumps(value, default=_convert, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        text = json.dumps(_cleaned(value), ensure_ascii=False, allow_nan=False)
    # UTF-8 cannot carry a lone surrogate.
    return text.encode(errors="replace").decode()


def _convert(value: Any) -> Any:
    """One step from a value that JSON has no type for towards one that it has."""
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist") and not isinstance(value, numbers.Complex):
        return value.tolist()
    return list(value) if isinstance(value, Set | ValuesView | range) else str(value)


def _cleaned(value: Any) -> Any:
    """A copy that strict JSON can hold. NaN and infinity become null, as they do in JavaScript, and keys become text."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {_key(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_cleaned, value))
    return value if isinstance(value, str | int | None) else _cleaned(_convert(value))


def _key(key: Any) -> str:
    plain = key if isinstance(key, str | int | float | None) else _convert(key)
    return plain if isinstance(plain, str) else json.dumps(plain) if isinstance(plain, int | float | None) else str(key)


class Output:
    def __init__(self, server: _native.JupyterServer) -> None:
        self.server = server

    def origin(self) -> _native.Origin:
        return _origin.get() or self.server.current()

    @contextmanager
    def for_current_request(self) -> Iterator[None]:
        token = _origin.set(self.server.current())
        try:
            yield
        finally:
            _origin.reset(token)
            for stream in (sys.__stdout__, sys.__stderr__):
                if stream and not stream.closed:
                    stream.flush()

    def publish(
        self, kind: str, content: Content, metadata: Content | None = None, buffers: Iterable[Any] = ()
    ) -> None:
        self.server.publish(self.origin(), kind, to_json(content), to_json(metadata or {}), list(map(bytes, buffers)))

    def take_over(self) -> None:
        """Makes every way of printing lead here."""
        self.server.capture_descriptors()
        sys.stdout, sys.stderr = _Stream(self, 1), _Stream(self, 2)
        start = threading.Thread.start

        def start_in_cell(thread: threading.Thread) -> None:
            origin, run = _origin.get(), thread.run

            def run_in_cell() -> None:
                del vars(thread)["run"]
                _origin.set(origin)
                run()

            if getattr(getattr(thread, "_target", None), "__module__", None) not in _POOLS:
                vars(thread)["run"] = run_in_cell
            start(thread)

        threading.Thread.start = start_in_cell  # type: ignore[assignment, method-assign]


class _Stream(io.TextIOBase):
    encoding, errors = "utf-8", "replace"

    def __init__(self, output: Output, descriptor: int) -> None:
        self._output, self._descriptor, self._is_forked = output, descriptor, False
        self.name = "<stdout>" if descriptor == 1 else "<stderr>"
        self.buffer = open(descriptor, "wb", buffering=0, closefd=False)
        # The thread that owns the sockets is not in a fork, but the parent still reads the descriptors.
        os.register_at_fork(after_in_child=lambda: setattr(self, "_is_forked", True))

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if self._is_forked:
            self.buffer.write(text.encode(errors="replace"))
        elif text:
            self._output.server.write(self._output.origin(), self._descriptor == 2, text)
        return len(text)


class Publisher(DisplayPublisher):
    shell: Any

    def publish(
        self, data: Any, metadata: Any = None, *args: Any, transient: Any = None, update: bool = False, **keywords: Any
    ) -> None:
        content = {"data": data, "metadata": metadata or {}, "transient": transient or {}}
        self.shell.output.publish("update_display_data" if update else "display_data", content)

    def clear_output(self, wait: bool = False) -> None:
        self.shell.output.publish("clear_output", {"wait": wait})


class ResultHook(DisplayHook):
    shell: Any

    def write_output_prompt(self) -> None:
        """The client shows the prompt."""

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        content = {"execution_count": self.prompt_count, "data": format_dict, "metadata": md_dict or {}}
        self.shell.output.publish("execute_result", content)

    def finish_displayhook(self) -> None:
        self._is_active = False

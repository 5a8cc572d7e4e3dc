"""`%%rust`: cells that run in the separate executable `lapilli-rust-cells`, over copies of the session's arrays."""

import argparse
import atexit
import json
import os
import queue
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
from IPython.core.error import UsageError

from .._arrays.array import ndarray
from .._language.dtypes import kind_of
from .._language.errors import RustError

EXECUTABLE = "lapilli-rust-cells"
_GRACE_SECONDS = 2


def _parse(line: str) -> dict[str, bool]:
    """Each array's name, and whether it is writable."""
    parser = argparse.ArgumentParser("%%rust", add_help=False, exit_on_error=False)
    for option in ("-i", "-o"):
        parser.add_argument(option, nargs="+", action="extend", default=[])
    try:
        options, unknown = parser.parse_known_args(shlex.split(line.replace(",", " ")))
    except (argparse.ArgumentError, ValueError) as problem:
        raise UsageError(str(problem)) from None
    names = dict.fromkeys(options.i, False) | dict.fromkeys(options.o, True)
    if unknown or not all(name.isidentifier() for name in names):
        raise UsageError("write `%%rust -i NAME -o NAME`, with the names of arrays to read and to write")
    return names


class _Value:
    def __init__(self, bundle: dict[str, str]) -> None:
        self._bundle = bundle

    def __repr__(self) -> str:
        return self._bundle.get("text/plain", "")

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return self._bundle


class RustCells:
    def __init__(self) -> None:
        path = shutil.which(EXECUTABLE, path=os.pathsep.join([str(Path(sys.prefix, "bin")), *os.get_exec_path()]))
        if path is None:
            raise UsageError("Rust cells are not installed. In Lapilli's checkout, run: ./install.sh --with-rust")
        self._folder = tempfile.TemporaryDirectory(prefix="lapilli-rust-")
        # Its own session keeps the terminal's Ctrl-C from it, and makes it the leader of all that it starts.
        # What it builds goes in our folder, which is removed however it ends.
        self.process = subprocess.Popen(
            [path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
            env=os.environ | {"TMPDIR": self._folder.name},
        )
        self._events: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="lapilli-rust", daemon=True).start()
        atexit.register(self._close)

    def _listen(self) -> None:
        # What is not JSON is Cargo's progress.
        for line in self.process.stdout or ():
            self._events.put(json.loads(line) if line.startswith("{") else {"stdout": line})
        self._events.put({"error": "the process behind Rust cells has ended. The next cell starts another."})

    def _close(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        self.process.wait()
        self._folder.cleanup()

    def _lend(self, name: str, array: Any) -> Any:
        """A copy that both processes map. Its file only ever grows, since Rust may still hold a view from before."""
        path = Path(self._folder.name, name)
        with path.open("ab") as file:
            file.truncate(max(path.stat().st_size, array.nbytes, 1))
        copy = np.ndarray(array.shape, array.dtype.newbyteorder("="), np.memmap(path, np.uint8, "r+"))
        copy[...] = array
        return copy

    def run(self, line: str, code: str, namespace: dict[str, Any]) -> _Value | None:
        names = _parse(line)
        for name, is_writable in names.items():
            array = namespace.get(name)
            if not isinstance(array, ndarray | np.ndarray) or kind_of(array.dtype) not in "biufc":
                raise UsageError(f"`{name}` is not an array of numbers")
            if is_writable and not array.flags.writeable:
                raise UsageError(f"`{name}` is read-only")
        copies = {name: self._lend(name, namespace[name]) for name in names}
        arrays = [
            {
                "name": name,
                "path": str(Path(self._folder.name, name)),
                "dtype": copy.dtype.name,
                "shape": copy.shape,
                "is_writable": names[name],
            }
            for name, copy in copies.items()
        ]
        request = {"code": code, "arrays": arrays, "panic_file": str(Path(self._folder.name, "panic.txt"))}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        try:
            outcome = self._outcome()
        except KeyboardInterrupt:
            self._stop()
            raise KeyboardInterrupt from None
        if "error" in outcome:
            raise RustError(outcome["error"])
        for name in filter(names.get, names):
            namespace[name][...] = copies[name]
        return _Value(outcome["value"]) if outcome["value"] else None

    def _outcome(self, timeout: float | None = None) -> dict[str, Any]:
        while not (event := self._events.get(timeout=timeout)).keys() & {"value", "error"}:
            for stream, text in event.items():
                print(text, end="", file=getattr(sys, stream), flush=True)
        return event

    def _stop(self) -> None:
        """The signal ends rustc or the cell's own code. Whatever ignores it costs the whole Rust session."""
        os.killpg(self.process.pid, signal.SIGINT)
        try:
            self._outcome(timeout=_GRACE_SECONDS)
        except (queue.Empty, KeyboardInterrupt):
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

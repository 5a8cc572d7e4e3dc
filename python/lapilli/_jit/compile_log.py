"""The log of what has been compiled, how long each stage took, and why."""

import collections
import dataclasses
import enum
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native
from .._language.functions import live
from .._language.source.bytecode import fingerprint as code_fingerprint
from .._language.values import is_same, plain_number
from .capture import Capture, Variable

_KEPT_ENTRIES = 200
# A number that has changed this often is passed with each launch from then on.
_CHANGES_BEFORE_INPUT = 2
STAGES = ("typing", "analysis", "LLVM", "driver")


@dataclass
class CompileStats:
    compiled: int = 0
    """The variants of the user's kernels that have gone through LLVM in this process."""
    disk_hits: int = 0
    memory_hits: int = 0
    """The variants whose code this process already had, under another definition."""
    seconds: float = 0
    """The time that all stages have taken."""


_stats = CompileStats()
entries: "collections.deque[Entry]" = collections.deque(maxlen=_KEPT_ENTRIES)


def compile_stats() -> CompileStats:
    """Counts of what this process has compiled, and the time that it took."""
    return dataclasses.replace(_stats)


def clear_cache() -> None:
    """Empties the cache, in memory and on disk."""
    for kernel in list(live):
        kernel._forget()
    entries.clear()
    _native.clear_cache()


def _summary(value: Any) -> tuple[str | None, object]:
    """The text of a captured value if it is short, and a fingerprint for comparing it later without keeping it alive."""
    if isinstance(value, np.ndarray):
        return None, (value.dtype, value.shape, zlib.crc32(value.tobytes()))
    if isinstance(value, tuple | list | str | enum.Enum | np.dtype | type | None) or plain_number(value) is not None:
        text = repr(value) if not isinstance(value, tuple | list) else repr([_summary(item)[1] for item in value])
        return (text if len(text) <= 30 and not isinstance(value, tuple | list) else None), text
    function = getattr(value, "py_func", value)
    return None, getattr(function, "__qualname__", None) or id(value)


class Entry:
    """One specialisation of a kernel, and the variants that were compiled from it."""

    def __init__(self, capture: Capture, signature: str, launches: _native.Counter, is_for_device: bool) -> None:
        kernel = capture.kernel
        self.name, self.signature, self._launches = kernel.py_func.__qualname__, signature, launches
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self.provenances: list[str] = []
        self.changing_numbers = _count_changes(kernel.changes, capture.values)
        self._is_users = is_for_device and not kernel.is_essential
        self._values = {name: _summary(value) for (_, name), value in capture.values.items()}
        self._functions = {
            function.__name__: (
                code_fingerprint(getattr(function, "py_func", function).__code__),
                getattr(function, "options", {}),
            )
            for function in capture.functions
        }
        earlier = next((entry for entry in reversed(entries) if entry.name == self.name), None)
        self.reason = "; ".join(self._differences(earlier)) or "defined again" if earlier else "first use"

    @property
    def launches(self) -> int:
        return self._launches.count

    def _differences(self, earlier: "Entry") -> list[str]:
        found = [] if self.signature == earlier.signature else ["new argument types"]
        for name, (code, options) in self._functions.items():
            old_code, old_options = earlier._functions.get(name, (code, options))
            found += [f"{name} was edited"] * (code != old_code)
            found += [f"the options of {name} changed"] * (options != old_options)
        for name, (shown, fingerprint) in self._values.items():
            old_shown, old_fingerprint = earlier._values.get(name, (shown, fingerprint))
            if fingerprint != old_fingerprint:
                found.append(f"{name} changed" + (f" from {old_shown} to {shown}" if shown and old_shown else ""))
        return found

    def typed(self, seconds: float, inputs: list[Variable]) -> None:
        self._spend({"typing": seconds})
        if inputs:
            self.reason += f"; now passed with each launch: {', '.join(name for _, name in inputs)}"
        if self._is_users:
            entries.append(self)

    def built(self, provenance: str | None, seconds: list[float]) -> None:
        """Records a variant. `provenance` says where its code came from, and is None if only the driver had work."""
        self._spend(dict(zip(STAGES[1:], seconds, strict=True)))
        if provenance and self._is_users:
            self.reason = "new shapes, strides or alignment" if self.provenances else self.reason
            self.provenances.append(provenance)
            _stats.compiled += provenance == "compiled"
            _stats.disk_hits += provenance == "disk"
            _stats.memory_hits += provenance == "memory"

    def _spend(self, seconds: dict[str, float]) -> None:
        for stage, time in seconds.items():
            self.seconds[stage] += time
            _stats.seconds += time


def _count_changes(changes: dict[Any, tuple[Any, int]], values: dict[Variable, Any]) -> list[Variable]:
    """Updates a kernel's counts, and gives the numbers that keep changing."""
    numbers = {
        variable: value
        for variable, value in values.items()
        if type(plain_number(value)) is type(value) and value is not None
    }
    for variable, value in numbers.items():
        last, count = changes.get(variable, (value, 0))
        changes[variable] = (value, count + (not is_same(value, last)))
    return [variable for variable in numbers if changes[variable][1] >= _CHANGES_BEFORE_INPUT]

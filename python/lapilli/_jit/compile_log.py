"""The log of what has been compiled, how long each stage took, and why."""

import collections
import dataclasses
import enum
import operator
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


def _definition_of(function: Any) -> tuple[object, dict[str, Any]]:
    """A fingerprint of a function's code and defaults, and its options."""
    plain = getattr(function, "py_func", function)
    defaults = [*(plain.__defaults__ or ()), *(plain.__kwdefaults__ or {}).values()]
    return (code_fingerprint(plain.__code__), [_summary(value)[1] for value in defaults]), getattr(
        function, "options", {}
    )


class Entry:
    """One specialisation of a kernel, and the variants that were compiled from it."""

    def __init__(
        self,
        capture: Capture,
        signature: str,
        launches: _native.Counter,
        is_for_device: bool,
        setting: tuple[str, str, list[int]],
    ) -> None:
        """`setting` is the device, the kind of grid, and the extents that became constants."""
        kernel = capture.kernel
        self._setting, self._definition = setting, kernel.serial
        self._is_thorough: bool | None = None
        self.name, self.signature, self._launches = kernel.py_func.__qualname__, signature, launches
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self.provenances: list[str] = []
        self.changing_numbers = _count_changes(kernel.changes, capture.values)
        self._is_users = is_for_device and not kernel.is_essential
        self._values = {name: _summary(value) for (_, name), value in capture.values.items()}
        self._functions = {function.__name__: _definition_of(function) for function in capture.functions}
        namesakes = [entry for entry in reversed(entries) if entry.name == self.name]
        earlier = max(namesakes, key=self._likeness, default=None)
        self.reason = "; ".join(self._differences(earlier)) or self._otherwise(earlier) if earlier else "first use"

    def _likeness(self, other: "Entry") -> tuple[bool, ...]:
        """A launch is best explained by how it differs from the last one that could have served it."""
        return self.signature == other.signature, *map(operator.eq, self._setting[:2], other._setting)

    def _otherwise(self, earlier: "Entry") -> str:
        if self._definition != earlier._definition:
            return "defined again"
        if self._setting != earlier._setting:
            return "a new shape of an array whose shape is part of the code"
        return "a new function, dtype or other constant as an argument"

    @property
    def launches(self) -> int:
        return self._launches.count

    def _differences(self, earlier: "Entry") -> list[str]:
        found = [] if self.signature == earlier.signature else ["new argument types"]
        found += [f"first use on {self._setting[0]}"] * (self._setting[0] != earlier._setting[0])
        found += ["a new kind of launch"] * (self._setting[1] != earlier._setting[1])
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

    def built(self, provenance: str | None, seconds: list[float], is_checked: bool, is_thorough: bool) -> None:
        """Records a variant. `provenance` says where its code came from, and is None if only the driver had work."""
        self._spend(dict(zip(STAGES[1:], seconds, strict=True)))
        if provenance and self._is_users:
            if is_checked:
                self.reason += "; compiled for the race checker too"
            elif self._is_thorough is False and is_thorough:
                self.reason = "optimised further, for a profile"
            elif self._is_thorough is not None:
                self.reason = "new shapes, strides, alignment or integer arguments"
            self._is_thorough = self._is_thorough if is_checked else is_thorough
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

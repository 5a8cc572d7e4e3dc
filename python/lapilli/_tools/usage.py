"""The state of the session: the cache, the arrays, and where the device's time goes."""

import sys
from collections.abc import Mapping
from typing import Any, Self

from .. import _native
from .._arrays.array import ndarray
from .._display import Display, Row, table
from .._jit import compile_log
from .._jit.devices import get_device
from .._language.functions import latest

_KEPT_TIMES = 1000
# For each launch as it is spelled: the definition last profiled, its mean time, and the previous definition's mean time.
_profiled: dict[str, tuple[object, float, float | None]] = {}


def _size(count: float) -> str:
    unit = min(4, max(0, int(count).bit_length() - 1) // 10)
    return f"{count:.0f} B" if unit == 0 else f"{count / 1024**unit:.1f} {'KMGT'[unit - 1]}iB"


def cache_info() -> Display:
    """What has been compiled in this process, the time that each stage took, and why."""

    def row(entry: compile_log.Entry) -> list[str]:
        times = [f"{1e3 * seconds:.1f}" for seconds in entry.seconds.values()]
        hits = max(0, entry.launches - len(entry.provenances))
        return [entry.signature, str(hits), ", ".join(entry.provenances), *times, entry.reason]

    heading = ["kernel", "hits", "variants", *(f"{stage} ms" for stage in compile_log.STAGES), "last rebuilt because"]
    folder, count, size = _native.cache_usage()
    rows = table(heading, map(row, compile_log.entries), numeric=[1, 3, 4, 5, 6])
    return Display([*rows, [(f"On disk: {count} entries, {_size(size)}, in {folder}", "comment")]])


def buffers(namespace: Mapping[str, Any] | None = None) -> Display:
    """The arrays among some variables, by default the caller's globals, and each device's memory."""
    variables = sys._getframe(1).f_globals if namespace is None else namespace
    arrays = {
        name: value for name, value in variables.items() if isinstance(value, ndarray) and not name.startswith("_")
    }
    owners: dict[int, str] = {}

    def row(name: str, array: ndarray) -> list[str]:
        owner = owners.setdefault(id(array._memory), name)
        shares = "" if owner == name else f"shares memory with {owner}"
        return [
            name,
            f"{array.dtype}{list(array.shape)}",
            _size(array.nbytes),
            array.usm_type,
            array.device.name,
            shares,
        ]

    ordered = sorted(arrays.items(), key=lambda item: (-item[1].nbytes, item[0]))
    rows = table(["name", "array", "size", "kind", "device", ""], [row(*item) for item in ordered], numeric=[2])
    for device in dict.fromkeys([get_device(), *(array.device for array in arrays.values())]):
        if device.index is not None:
            used, pooled = _native.memory_usage(device.index)
            rows.append(
                [(f"{device.name}: arrays hold {_size(used)}, and {_size(pooled)} is pooled for reuse", "comment")]
            )
    return Display(rows)


class profile(Display):
    """`with lp.profile() as times:` measures each launch and copy in the block by the device's clock."""

    def __init__(self) -> None:
        super().__init__([])
        self.events: list[tuple[str, float]] = []
        """What ran, in order, with its seconds."""
        self.compile_seconds = 0.0

    def __enter__(self) -> Self:
        if (index := get_device().index) is not None:
            # The launches that measure a device on its first use are not the user's.
            _native.measure_device(index)
        _native.synchronize()
        _native.start_profile()
        self.compile_seconds = -compile_log.compile_stats().seconds
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            _native.interrupt()
        groups: dict[tuple[str, str], list[float]] = {}
        for row in _native.finish_profile():
            self.events.append((row.what if row.kernel else f"{row.what} of {_size(row.bytes)}", row.seconds))
            groups.setdefault((row.kernel, self.events[-1][0]), []).append(row.seconds)
        self.compile_seconds += compile_log.compile_stats().seconds
        rows = [
            [
                what,
                str(len(times)),
                f"{1e3 * sum(times):.3f}",
                f"{1e3 * sum(times) / len(times):.3f}",
                _change(kernel, what, times),
            ]
            for (kernel, what), times in groups.items()
        ]
        total = sum(seconds for _, seconds in self.events)
        summary: Row = [
            (f"Device: {1e3 * total:.3f} ms. Compiling, on the host: {1e3 * self.compile_seconds:.1f} ms.", "comment")
        ]
        self._rows = [
            *table(
                ["what", "times", "total ms", "each ms", "against the previous definition"], rows, numeric=[1, 2, 3]
            ),
            summary,
        ]


def _change(kernel: str, launch: str, times: list[float]) -> str:
    definition = next((other.serial for other in latest.values() if other.__name__ == kernel), None)
    mean = sum(times) / len(times)
    last_definition, last_mean, before = _profiled.pop(launch, (definition, mean, None))
    before = before if definition == last_definition else last_mean
    _profiled[launch] = (definition, mean, before)
    if len(_profiled) > _KEPT_TIMES:
        del _profiled[next(iter(_profiled))]
    return f"{mean / before - 1:+.0%} from {1e3 * before:.3f} ms" if before else ""

"""The state of the session: the cache and the arrays."""

import sys
from collections.abc import Mapping
from typing import Any

from .. import _native
from .._arrays.array import ndarray
from .._display import Display, table
from .._jit import compile_log
from .._jit.devices import get_device


def size_text(count: float) -> str:
    unit = min(4, max(0, int(count).bit_length() - 1) // 10)
    return f"{count:.0f} B" if unit == 0 else f"{count / 1024**unit:.1f} {'KMGT'[unit - 1]}iB"


def cache_info() -> Display:
    """What has been compiled in this process, the time that each stage took, and why."""

    def row(entry: compile_log.Entry) -> list[str]:
        times = [f"{1e3 * seconds:.1f}" for seconds in entry.seconds.values()]
        hits = max(0, entry.launches - len(entry.provenances))
        return [str(hits), *times, entry.signature]

    heading = ["hits", *(f"{stage} ms" for stage in compile_log.STAGES), "kernel"]
    entries, (folder, count, size) = list(compile_log.entries), _native.cache_usage()
    first, *others = table(heading, map(row, entries), numeric=range(5))
    rows = [first]
    # The reason has a line of its own, so that no signature can push it out of view.
    for entry, line in zip(entries, others, strict=True):
        variants = [(f"  variants: {', '.join(entry.provenances)}", "comment")] * bool(entry.provenances)
        rows += [[*line, *variants], [(f"      {entry.reason}", "note")]]
    return Display([*rows, [(f"On disk: {count} entries, {size_text(size)}, in {folder}", "comment")]])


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
            size_text(array.nbytes),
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
                [
                    (
                        f"{device.name}: arrays hold {size_text(used)}, and {size_text(pooled)} is pooled for reuse",
                        "comment",
                    )
                ]
            )
    return Display(rows)

"""Measures which lane of a subgroup holds which element of a matrix unit's operands. Vulkan leaves that open."""

import functools
from typing import Any

import numpy as np

from .. import shared, subgroup
from .._language.functions import Kernel
from .._language.library.intrinsics import try_matrix_unit
from .._language.work_item import barrier
from .devices import get_device
from .memory import DeviceArray

Positions = list[list[tuple[int, int]]]
"""For each lane, the row and the column of each of its elements."""

# Every index is below this, and every operand's type holds it exactly.
_BASE = 64


def _prober(unit: int, starts: tuple[int, ...], words_each: int) -> Any:
    def probe(operands: Any, own: Any, found: Any) -> None:
        staged, lane = shared.array(starts[-1], np.uint32), subgroup.lane()
        for index in range(lane, starts[-1], subgroup.size()):
            staged[index] = operands[index]
        barrier()
        found[0, lane] = try_matrix_unit(unit, staged, starts[1], starts[0])
        for attempt in (1, 2):
            words = tuple(np.array(own[attempt - 1, lane, :words_each]))
            found[attempt, lane] = try_matrix_unit(unit, staged, starts[2], words)

    return probe


@functools.cache
def measure(index: int, unit: int, name: str, m: int, n: int, k: int) -> list[Positions]:
    """The positions of the sums, and of the left operand. Those that cannot be measured are empty."""
    device = get_device(index)
    lanes = device.subgroup_size
    if max(m, n, k, lanes, m * k // lanes) > _BASE:
        return [[], []]

    def as_words(values: Any) -> Any:
        # A bfloat16 is the upper half of a float32.
        cells = values.astype("f4").view("u2")[..., 1::2] if name == "bfloat16" else values.astype(name)
        return np.ascontiguousarray(cells).view(np.uint32)

    # The first product is `row * _BASE + column`. The others multiply each lane's number, and each register's, by one.
    left, right, each = np.zeros((m, k)), np.zeros((k, n)), m * k // lanes
    left[:, 0], left[:, 1], right[0], right[1] = np.arange(m), 1, _BASE, np.arange(n)
    operands = [as_words(own).ravel() for own in (left, right, np.eye(k, n))]
    starts = (0, *map(int, np.cumsum([own.size for own in operands])))
    own = as_words(np.indices((lanes, max(each, 4))))
    found = np.zeros((3, lanes, m * n // lanes), np.int32)
    arrays = [DeviceArray._from_host(array, device) for array in (np.concatenate(operands), own, found)]
    probe = _prober(unit, starts, max(1, each * operands[0].nbytes // left.size // 4))
    Kernel(probe, {"boundscheck": False}, [], "probe")[1, lanes](*arrays)
    # A fault of the user's that is waiting to be raised is not this launch's to report.
    arrays[2]._memory.download(0, found.reshape(-1).view(np.uint8), False)

    sums = [[divmod(position, _BASE) for position in lane] for lane in found[0].tolist()]
    holders = zip(found[1].ravel().tolist(), found[2].ravel().tolist(), strict=True)
    held = dict(zip(holders, (position for lane in sums for position in lane), strict=True))
    wanted = [[(lane, register) for register in range(each)] for lane in range(lanes)]
    is_whole = k == n and all(holder in held for lane in wanted for holder in lane)
    return [sums, [[held[holder] for holder in lane] for lane in wanted] if is_whole else []]

"""The float32 matrix product on a GPU.

A group of 16 by 16 works out 128 by 128 elements, from slabs of both factors in shared memory. Each work-item keeps 8 by
8 of them in registers, as a tuple of tuples.
"""

from typing import Any

import numpy as np

from .. import shared
from .._jit.decorators import essential
from .._language.work_item import barrier, group_id, local_id
from .._native import NdRange, call_kernel
from .array import ndarray

_SIDE = 128
_GROUP_SIDE = 16
_SLAB = tuple(range(8))
_FOUR = (0, 1, 2, 3)
# Two runs of four, so that the wide loads of neighbours fall in different banks.
_OWN = (0, 1, 2, 3, 64, 65, 66, 67)
_ZEROS = ((np.float32(0),) * len(_OWN),) * len(_OWN)
_MOST_TERMS = 1 << 19
"""More would make a loop that is too long to run without looking at the stop flag."""


def _added(totals: Any, x: Any, ys: Any) -> Any:
    result: Any = ()
    for total, y in zip(totals, ys):  # noqa: B905
        result = (*result, total + x * y)
    return result


def _tiled_product(c: Any, a: Any, b: Any) -> None:
    left, right = shared.array((len(_SLAB), _SIDE), np.float32), shared.array((len(_SLAB), _SIDE), np.float32)
    n, top, margin, x, y = group_id(2), group_id(1) * _SIDE, group_id(0) * _SIDE, local_id(0), local_id(1)
    t, totals = y * _GROUP_SIDE + x, _ZEROS
    for iteration in range(a.shape[2] // len(_SLAB)):
        start = iteration * len(_SLAB)
        across: Any = ()
        down: Any = ()
        for step in _FOUR:
            across = (*across, a[n, top + t % _SIDE, start + t // _SIDE * 4 + step])
            down = (*down, b[n, start + t // 32, margin + t % 32 * 4 + step])
        barrier()
        for step in _FOUR:
            left[t // _SIDE * 4 + step, t % _SIDE], right[t // 32, t % 32 * 4 + step] = across[step], down[step]
        barrier()
        for k in _SLAB:
            row: Any = ()
            for column in _OWN:
                row = (*row, right[k, x * 4 + column])
            updated: Any = ()
            for own, so_far in zip(_OWN, totals):  # noqa: B905
                updated = (*updated, _added(so_far, left[k, y * 4 + own], row))
            totals = updated
    for own, sums in zip(_OWN, totals):  # noqa: B905
        for column, total in zip(_OWN, sums):  # noqa: B905
            c[n, top + y * 4 + own, margin + x * 4 + column] = total


_kernel = essential(_tiled_product, fma=True)


def suit(a: ndarray, b: ndarray) -> bool:
    """Whether there are enough tiles to keep a GPU busy, and they are mostly full."""
    (count, rows, depth), columns = a.shape, b.shape[2]
    is_large = min(rows, depth, columns) >= _SIDE and count * rows * columns >= 64 * _SIDE**2 and depth <= _MOST_TERMS
    return is_large and a.dtype == np.float32 and a.device.is_gpu and a.device.max_group_items >= _GROUP_SIDE**2


def _padded(x: ndarray, rows: int, columns: int) -> ndarray:
    """Contiguous, in whole tiles."""
    shape = (len(x), x.shape[1] + -x.shape[1] % rows, x.shape[2] + -x.shape[2] % columns)
    if shape == x.shape and x._offset == 0 and x._order() == "C":
        return x
    padded = x._sibling(shape, x.dtype)
    padded._memory.fill(0)
    padded[:, : x.shape[1], : x.shape[2]] = x
    return padded


def product(a: ndarray, b: ndarray) -> ndarray:
    left, right = _padded(a, _SIDE, len(_SLAB)), _padded(b, len(_SLAB), _SIDE)
    c = a._sibling((len(a), left.shape[1], right.shape[2]), a.dtype)
    grid = NdRange((len(c), c.shape[1] // len(_OWN), c.shape[2] // len(_OWN)), (1, _GROUP_SIDE, _GROUP_SIDE))
    call_kernel(_kernel, grid, c, left, right)
    wanted: ndarray = c[:, : a.shape[1], : b.shape[2]]
    return c if wanted.shape == c.shape else wanted.copy()

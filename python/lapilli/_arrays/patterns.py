"""Arrays that repeat the elements of another, or keep a triangle or a diagonal of it."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._jit.order import as_shape
from .array import ndarray
from .creation import arange, zeros
from .dispatch import implements, on_device
from .searching import searchsorted
from .shapes import broadcast_to, diagonal
from .ufuncs import choice, lazily


def _spread(array: ndarray, spaced: list[int], filled: list[int], shape: Any) -> Any:
    """A copy in which the new axes of one element in `spaced` are as long as in `filled`."""
    return broadcast_to(array.reshape(spaced), filled).copy().reshape(shape)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    array = on_device(a, repeats)
    array = array.reshape(-1) if axis is None or not array.ndim else array
    axis = normalize_axis_index(axis or 0, array.ndim)
    before, length, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    if np.size(repeats) == 1 and np.ndim(repeats) < 2:
        (count,) = as_shape(repeats if np.ndim(repeats) == 0 else repeats[0])
        return _spread(
            array, [*before, length, 1, *after], [*before, length, count, *after], (*before, length * count, *after)
        )
    counts = on_device(repeats, array)
    if counts.dtype.kind not in "biu" and counts.size:
        raise TypeError(f"the repeats must be integers, not {counts.dtype}")
    if counts.shape != (length,) or (counts < 0).any():
        raise ValueError(f"the repeats must be one number or {length}, and not negative")
    ends = counts.cumsum(dtype=np.int64)
    return array.take(searchsorted(ends, arange(ends[-1] if length else 0, device=array.device), "right"), axis)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    array, counts = on_device(A), as_shape(reps)
    ndim = max(array.ndim, len(counts))
    pairs = list(zip((1,) * (ndim - len(counts)) + counts, (1,) * (ndim - array.ndim) + array.shape, strict=True))
    # Axes of one element are left out, since an array has only so many.
    filled = [(extent, is_own) for pair in pairs for is_own, extent in enumerate(pair) if extent != 1]
    spaced = [extent if is_own else 1 for extent, is_own in filled]
    return _spread(array, spaced, [extent for extent, _ in filled], [count * extent for count, extent in pairs])


def _triangle(m: Any, k: int, keeps: np.ufunc) -> Any:
    array, k = on_device(m), operator.index(k)
    if not array.ndim:
        raise TypeError("a triangle needs an array with at least one axis")
    rows, columns = (arange(extent, device=array.device) for extent in (array.shape * 2)[-2:])
    return choice(lazily(keeps, columns, lazily(np.add, rows[:, None], k)), array, array.dtype.type(0)).compute()


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Any:
    return _triangle(m, k, np.less_equal)


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Any:
    return _triangle(m, k, np.greater_equal)


@implements(np.diag, launches=False)
def diag(v: Any, k: int = 0) -> Any:
    if np.ndim(v) == 2:
        return diagonal(v, k)
    if (vector := on_device(v)).ndim != 1:
        raise ValueError("`diag` takes a vector or a matrix")
    result = zeros((len(vector) + abs(k),) * 2, vector.dtype, device=vector.device, usm_type=vector.usm_type)
    result._view(result._layout().diagonal(k))[...] = vector
    return result

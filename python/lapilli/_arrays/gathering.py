"""The kernel behind indexing with arrays. It gathers along the middle axis of a view with three."""

from typing import Any

import numpy as np

from .._jit.decorators import essential
from .._language.work_item import global_id
from .._native import Range, call_kernel
from .array import ndarray
from .copying import as_bits


def check_bounds(index: Any, axis: int, extent: int) -> None:
    """Takes an int, or an array of either side. For one on a device, it waits."""
    for end in (index,) if isinstance(index, int) else (int(index.min()), int(index.max())):
        if not -extent <= end < extent:
            raise IndexError(f"index {end} is out of bounds for axis {axis} with size {extent}")


def _gather(out: Any, source: Any, places: Any, fault: Any) -> None:
    """A place out of bounds sets `fault`, and reads the last element."""
    a, n, b = (0, global_id(0), 0) if out.ndim == 1 else (global_id(2), global_id(1), global_id(0))
    given, extent = np.int64(places[n] if places.ndim == 1 else places[a, n, b]), source.shape[out.ndim // 2]
    wrapped = np.uint64(given + extent if given < 0 else given)
    place = np.int64(min(wrapped, np.uint64(extent - 1)))
    if out.ndim == 1:
        out[n] = source[place]
    else:
        out[a, n, b] = source[a, place, b]
    if fault is not None and wrapped >= np.uint64(extent):
        fault[0] = 1


_kernel = essential(_gather, boundscheck=False)


def _middle(x: ndarray) -> ndarray:
    return ndarray(x._memory, x._offset, x.shape[1:2], x.strides[1:2], x.dtype, x._writable)


def gather(out: ndarray, source: ndarray, places: ndarray, unchecked_axis: int | None = None) -> None:
    """`places` is a vector, or has the shape of `out`. If it may be out of bounds, name its axis, and this waits."""
    fault, extent = None, source.shape[1]
    if unchecked_axis is not None and places.size:
        if out.size and extent:
            fault = ndarray._empty((1,), np.dtype(np.int32), out.device)
            fault._memory.fill(0)
        else:
            check_bounds(places, unchecked_axis, extent)
    if not out.size:
        return
    if out.size == out.shape[1]:
        # Along the fastest axis of a launch, the places are read and the results written several at a time.
        out, source, places = _middle(out), _middle(source), places if places.ndim == 1 else _middle(places)
    call_kernel(_kernel, Range(*out.shape), as_bits(out), as_bits(source), places, fault)
    if fault is not None and unchecked_axis is not None and fault._number(0):
        check_bounds(places, unchecked_axis, extent)

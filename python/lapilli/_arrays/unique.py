"""The distinct values of an array, which are found by sorting it."""

import math
from typing import Any, NamedTuple

import numpy as np

from .array import ndarray
from .creation import arange
from .dispatch import implements, on_device
from .indexing import flatnonzero
from .shapes import diff, moveaxis
from .sorting import argsort, lexsort, sort
from .ufuncs import mapped


class UniqueAllResult(NamedTuple):
    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


class UniqueCountsResult(NamedTuple):
    values: ndarray
    counts: ndarray


class UniqueInverseResult(NamedTuple):
    values: ndarray
    inverse_indices: ndarray


def _differs(a: Any, b: Any) -> Any:
    """NaNs count as equal."""
    return a != b and (a == a or b == b)


def _starts_of_runs(ordered: ndarray, equal_nan: bool) -> ndarray:
    """Whether each element of a vector, or each row of a matrix, differs from the one before."""
    starts = ordered._sibling(ordered.shape[:1], bool)
    starts[:1] = True
    if ordered.ndim == 2:
        starts[1:] = (ordered[1:] != ordered[:-1]).any(1)
    elif equal_nan:
        mapped(_differs, (ordered[1:], ordered[:-1]), (ordered.dtype,) * 2, starts.dtype).compute(starts[1:])
    else:
        starts[1:] = ordered[1:] != ordered[:-1]
    return starts


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """As `numpy.unique`, on a device. The values are always sorted."""
    array = on_device(ar)
    moved = array.reshape(-1) if axis is None else moveaxis(array, axis, 0)
    if moved.ndim > 1:
        items = moved.reshape(len(moved), math.prod(moved.shape[1:]))
        order = lexsort(items.T[::-1]) if items.size else arange(len(items), device=array.device)
    else:
        items, order = moved, argsort(moved) if return_index or return_inverse else None
    ordered = sort(items) if order is None else items[order]
    starts = _starts_of_runs(ordered, equal_nan)
    firsts = flatnonzero(starts)
    results = [moveaxis(ordered[firsts].reshape(len(firsts), *moved.shape[1:]), 0, axis or 0)]
    if return_index:
        results.append(order[firsts])
    if return_inverse:
        inverse = array._sibling(starts.shape, np.int64)
        inverse[order] = starts.cumsum() - 1
        results.append(inverse.reshape(array.shape) if axis is None else inverse)
    if return_counts:
        results.append(diff(firsts, append=len(starts)))
    return tuple(results) if len(results) > 1 else results[0]


@implements(np.unique_values, launches=False)
def unique_values(x: Any) -> Any:
    return unique(x, equal_nan=False)


@implements(np.unique_counts, launches=False)
def unique_counts(x: Any) -> UniqueCountsResult:
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse, launches=False)
def unique_inverse(x: Any) -> UniqueInverseResult:
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_all, launches=False)
def unique_all(x: Any) -> UniqueAllResult:
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))

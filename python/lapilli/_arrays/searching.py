"""Functions that look numbers up in a sorted vector. Each work-item makes one binary search."""

from typing import Any

import numpy as np

from .._jit.decorators import essential
from .._jit.memory import host_array
from .._native import Range, call_kernel
from .array import ndarray
from .dispatch import implements, imported, on_device
from .expression import Function
from .sorting import argsort, precedes, sort
from .ufuncs import common_type


def bisect(table: Any, value: Any, is_right: Any) -> int:
    """In a kernel, how many entries precede a value, or with `is_right`, do not follow it."""
    # Every work-item halves the same sizes, so the loop does not diverge.
    low, size = 0, len(table)
    for _ in range(64):
        if size == 0:
            break
        half = (size + 1) >> 1
        entry = table[np.uint64(low + half - 1)]
        is_before = not precedes(value, entry) if is_right else precedes(entry, value)
        low, size = low + half if is_before else low, size >> 1
    return low


def _look_up(item: Any, out: Any, x: Any, function: Any, *args: Any) -> None:
    out[item.get_id(0)] = function(x[item.get_id(0)], *args)


_kernel = essential(_look_up, boundscheck=False)


def _looked_up(function: Function, x: ndarray, dtype: Any, *args: Any) -> ndarray:
    out = x._sibling(x.shape, dtype)
    call_kernel(_kernel, Range(x.size), out.reshape(-1), x.reshape(-1), function, *args)
    return out


def _as_array(value: Any) -> Any:
    """A device's array or NumPy's, whichever needs no copy between the two."""
    return value if isinstance(value := imported(value), ndarray) else host_array(value)


def comparable(value: Any, other: Any, towards: Any) -> ndarray:
    """One side of a comparison, in the type in which it is made.

    Beside a device's float32, a double of the host is rounded `towards` the infinity that keeps the outcome, or for a
    test of equality, to a NaN. So the comparison is exact, and needs no float64.
    """
    own, theirs = _as_array(value), _as_array(other)
    dtype, on_devices = common_type(own, theirs), [each for each in (own, theirs) if isinstance(each, ndarray)]
    if dtype == np.float64 and all(each.dtype == np.float32 for each in on_devices) and on_devices:
        dtype = np.dtype(np.float32)
        if isinstance(own, np.ndarray):
            with np.errstate(over="ignore"):
                near = own.astype(dtype)
            is_kept = (near == own) | np.where(near > own, towards > 0, towards < 0)
            own = np.where(is_kept, near, np.nextafter(near, np.float32(towards)))
    placed: ndarray = on_device(own, theirs).astype(dtype, copy=False)
    return placed


def _leftmost(value: Any, table: Any) -> int:
    return bisect(table, value, False)


def _rightmost(value: Any, table: Any) -> int:
    return bisect(table, value, True)


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right"):
        raise ValueError(f'the side is "left" or "right", not {side!r}')
    towards = np.inf if side == "left" else -np.inf
    table, values = comparable(a, v, -towards), comparable(v, a, towards)
    if table.ndim != 1 or (sorter is not None and np.shape(sorter) != table.shape):
        raise ValueError("`searchsorted` needs a vector, and any `sorter` must be as long")
    table = table if sorter is None else table.take(sorter)
    return _looked_up(_leftmost if side == "left" else _rightmost, values, np.int64, table)._as_result()


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges, side = bins if isinstance(bins, ndarray) else host_array(bins), "left" if right else "right"
    if np.iscomplexobj(x):
        raise TypeError("`digitize` does not take complex numbers")
    if edges.ndim != 1:
        raise ValueError("`bins` must have one axis")
    if not (edges[1:] < edges[:-1]).any():
        return searchsorted(edges, x, side)
    if (edges[1:] > edges[:-1]).any():
        raise ValueError("`bins` must ascend or descend")
    return len(edges) - searchsorted(edges[::-1], x, side)


def _is_among(value: Any, table: Any, invert: bool) -> Any:
    place = bisect(table, value, False)
    return (place < len(table) and table[place] == value) != invert


def _as_one_kind_of_integer(element: Any, table: Any) -> tuple[Any, Any]:
    """uint64 and a signed type would meet as float64, which rounds. So the table keeps only what both can hold."""
    element, table = _as_array(element), _as_array(table)
    if {element.dtype.kind, table.dtype.kind} == {"i", "u"} and np.result_type(element.dtype, table.dtype).kind == "f":
        is_signed = table.dtype.kind == "i"
        table = table[table >= 0].astype(np.uint64) if is_signed else table[table < 2**63].astype(np.int64)
    return element, table


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Any:
    """As `numpy.isin`, on a device. It always sorts, which `assume_unique` and `kind` could only make faster."""
    element, test_elements = _as_one_kind_of_integer(element, test_elements)
    values, table = comparable(element, test_elements, np.nan), comparable(test_elements, element, np.nan)
    if kind not in (None, "sort", "table") or (kind == "table" and values.dtype.kind not in "biu"):
        raise ValueError(f"kind {kind!r} does not suit {values.dtype}")
    return _looked_up(_is_among, values, bool, sort(table, None), bool(invert))


def _interpolated(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    j, last = bisect(xp, x, True) - 1, len(xp) - 1
    if x != x and last > 0:
        return x
    if j < 0:
        return fp[0] if left is None else left
    if j == last or x == xp[j]:
        return fp[j] if right is None or not x > xp[j] else right
    slope = (fp[j + 1] - fp[j]) / (xp[j + 1] - xp[j])
    y = slope * (x - xp[j]) + fp[j]
    # An infinity at one end may make a NaN that starting from the other end does not.
    y = y if y == y else slope * (x - xp[j + 1]) + fp[j + 1]
    return fp[j] if y != y and fp[j] == fp[j + 1] else y


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: float | None = None) -> Any:
    at, knots, values = (on_device(each, x, xp, fp) for each in (x, xp, fp))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError("`xp` and `fp` must be vectors of one length, which is not zero")
    if values.dtype.kind == "c":
        result = at._sibling(at.shape, np.complex128)
        for part in (np.real, np.imag):
            ends = [None if end is None else part(end) for end in (left, right)]
            part(result)[...] = interp(at, knots, part(values), *ends, period)  # type: ignore[call-arg]
        return result._as_result()
    at, knots, values = (each.astype(np.float64, casting="safe", copy=False) for each in (at, knots, values))
    if period is not None:
        if not (period := abs(period)):
            raise ValueError("the period must not be zero")
        at, order = at % period, argsort(knots := knots % period)
        knots, values, left, right = knots[order], values[order], None, None
        knots = np.concatenate([knots[-1:] - period, knots, knots[:1] + period])  # type: ignore[assignment]
        values = np.concatenate([values[-1:], values, values[:1]])  # type: ignore[assignment]
    ends = [None if end is None else np.float64(end) for end in (left, right)]
    return _looked_up(_interpolated, at, np.float64, knots, values, *ends)._as_result()

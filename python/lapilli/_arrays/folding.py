"""The kernels behind reductions and scans. Each works along the middle axis of a view with three.

A work-item combines only a short run of elements, and further launches combine the results. So every loop is short,
the order is fixed, and a sum is as accurate as a pairwise one.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import shared
from .._jit.decorators import essential
from .._jit.order import Shape, contiguous_strides
from .._language.dtypes import widened
from .._language.functions import Kernel
from .._language.work_item import barrier, global_id, group_id, local_id
from .._native import Buffer, NdRange, Range, call_kernel
from . import loops
from .array import ndarray
from .expression import Function

_RUN = 64
_SCANNED_RUN = 16
_GROUP = 256
_ROOT = 16
"""A group adds up its totals in two rounds of this many."""


def _signed(combine: Function) -> Function:
    """A running total must keep its type, and the greatest common divisor is worked out unsigned."""
    return lambda a, b: np.int64(combine(a, b))


@dataclass(frozen=True)
class Fold:
    """An associative function of two numbers, and its identity."""

    combine: Function
    identity: np.generic

    @classmethod
    @functools.cache
    def of(cls, ufunc: np.ufunc, dtype: np.dtype[Any]) -> "Fold":
        """A 16-bit float is combined as float32."""
        dtype = widened(dtype)
        combine = loops.meaning(ufunc, (dtype, dtype))
        if combine is None:
            raise TypeError(f"a device cannot reduce an array of dtype {dtype}")
        if ufunc is np.gcd and dtype.kind == "i":
            combine = _signed(combine)
        if ufunc.identity is not None:
            # That of `bitwise_and` is -1, which wraps.
            return cls(combine, np.array(ufunc.identity).astype(dtype)[()])  # type: ignore[arg-type]
        seeks_least = ufunc in (np.minimum, np.fmin)
        if dtype.kind in "biu":
            low, high = (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            return cls(combine, dtype.type(high if seeks_least else low))
        far = math.nan if ufunc in (np.fmin, np.fmax) else math.inf if seeks_least else -math.inf
        return cls(combine, dtype.type(complex(far, far) if dtype.kind == "c" else far))


@functools.lru_cache(256)
def _strides(shape: Shape, itemsize: int) -> Shape:
    """They are contiguous. An axis of one element gets a stride of zero, so that it cannot prevent vector loads."""
    return tuple(
        stride * (extent > 1) for extent, stride in zip(shape, contiguous_strides(shape, itemsize), strict=True)
    )


@functools.lru_cache(256)
def _three_extents(whole: Shape, first: int, end: int) -> Shape:
    return math.prod(whole[:first]), math.prod(whole[first:end]), math.prod(whole[end:])


def with_three_axes(array: ndarray, first: int, end: int) -> ndarray:
    """The axes before, within and after a range, each as one. It is a copy if the layout allows no such view."""
    shape, dtype = _three_extents(array.shape, first, end), array.dtype
    if not array._is_row_major:
        view: ndarray = array.reshape(shape)
        return with_three_axes(view, 1, 2) if view._is_row_major else view
    return ndarray(array._memory, array._offset, shape, _strides(shape, dtype.itemsize), dtype, array._writable)


@functools.cache
def reader(source: np.dtype[Any], *stages: np.dtype[Any]) -> Function:
    """Reads an element, and converts it to each dtype in turn."""
    # A repeated stage changes nothing. Without it, the later launches of a sum share their kernels with the first.
    if (distinct := tuple(dtype for dtype, _ in itertools.groupby(stages))) != stages:
        return reader(source, *distinct)
    conversions = tuple(map(loops.conversion, (source, *stages), stages))

    def read(x: Any, extra: Any, a: int, r: int, b: int) -> Any:
        value = x[a, r, b]
        for convert in conversions:
            value = convert(value)
        return value

    return read


@functools.cache
def term_reader(term: Function, read: Function, dtype: np.dtype[Any]) -> Function:
    """Reads a function of an element, which then needs no array. It also gets the row's element of `extra`, if any."""
    kind = dtype.type

    def read_term(x: Any, extra: Any, a: int, r: int, b: int) -> Any:
        value = read(x, None, a, r, b)
        return kind(term(value) if extra is None else term(value, extra[a, 0, b]))

    return read_term


@functools.cache
def _by_items(combine: Function, read: Function, run: int) -> Kernel:
    def reduction(out: Any, x: Any, extra: Any, total: Any) -> None:
        a, part, b = global_id(2), global_id(1), global_id(0)
        for iteration in range(min(run, x.shape[1] - part * run)):
            total = combine(total, read(x, extra, a, part * run + iteration, b))
        out[a, part, b] = total

    return essential(reduction, boundscheck=False)


@functools.cache
def _by_groups(combine: Function, read: Function, width: int) -> Kernel:
    """Each work-item reads `width` neighbours at a time, which makes one wide load."""
    neighbours, step = tuple(range(width)), _GROUP * width

    def reduction(out: Any, x: Any, extra: Any, total: Any) -> None:
        a, part, t = group_id(1), group_id(0), local_id(0)
        start, totals = part * (_GROUP * _RUN), shared.array(_GROUP, out.dtype)
        length = min(_GROUP * _RUN, x.shape[1] - start)
        for iteration in range(length // step):
            for neighbour in neighbours:
                total = combine(total, read(x, extra, a, start + iteration * step + t * width + neighbour, 0))
        for r in range(length // step * step + t, length, _GROUP):
            total = combine(total, read(x, extra, a, start + r, 0))
        for count in (_ROOT, 1):
            if count <= t < count * _ROOT:
                totals[t] = total
            barrier()
            if t < count:
                for other in range(1, _ROOT):
                    total = combine(total, total.dtype.type(totals[t + other * count]))
        if t == 0:
            out[a, part, 0] = total

    return essential(reduction, boundscheck=False)


def _like(x: ndarray, length: int, dtype: np.dtype[Any]) -> ndarray:
    """A new array with another length along the middle axis."""
    (rows, _, columns), memory = x.shape, x._memory
    buffer = Buffer(memory.index, rows * length * columns * dtype.itemsize, memory.usm_type)
    shape = (rows, length, columns)
    return ndarray(buffer, 0, shape, _strides(shape, dtype.itemsize), dtype, True)


def _totals(x: ndarray, fold: Fold, read: Function, run: int, extra: ndarray | None = None) -> ndarray:
    """The total of each run of elements."""
    out = _like(x, max(1, -(-x.shape[1] // run)), fold.identity.dtype)
    call_kernel(_by_items(fold.combine, read, run), Range(*out.shape), out, x, extra, fold.identity)
    return out


def reduce(x: ndarray, fold: Fold, read: Function, extra: ndarray | None = None) -> ndarray:
    """Leaves one element along the middle axis. `read` takes `x`, `extra` and the three indices."""
    (rows, length, columns), device, dtype = x.shape, x.device, fold.identity.dtype
    if columns == 1 and length >= _GROUP and device.max_group_items >= _GROUP:
        out = _like(x, -(-length // (_GROUP * _RUN)), dtype)
        kernel = _by_groups(fold.combine, read, 4 if device.is_gpu else 1)
        call_kernel(kernel, NdRange((rows, out.shape[1] * _GROUP), (1, _GROUP)), out, x, extra, fold.identity)
    else:
        out = _totals(x, fold, read, _RUN, extra)
    return out if out.shape[1] == 1 else reduce(out, fold, reader(dtype, dtype))


@functools.cache
def _scanning(combine: Function, read: Function) -> Kernel:
    iterations = tuple(range(_SCANNED_RUN))

    def scan(out: Any, x: Any, carried: Any, total: Any) -> None:
        a, part, b = global_id(2), global_id(1), global_id(0)
        if carried is not None and part > 0:
            total = total.dtype.type(carried[a, part - 1, b])
        start = part * _SCANNED_RUN
        if start + _SCANNED_RUN <= x.shape[1]:
            # With all the loads before all the stores, both can be wide.
            totals: Any = ()
            for iteration in iterations:
                total = combine(total, read(x, None, a, start + iteration, b))
                totals = (*totals, total)
            for iteration in iterations:
                out[a, start + iteration, b] = totals[iteration]
        else:
            for r in range(start, x.shape[1]):
                total = combine(total, read(x, None, a, r, b))
                out[a, r, b] = total

    return essential(scan, boundscheck=False)


def scan(x: ndarray, fold: Fold, read: Function, dtype: np.dtype[Any]) -> ndarray:
    out, carried, own = _like(x, x.shape[1], dtype), None, fold.identity.dtype
    if x.shape[1] > _SCANNED_RUN:
        carried = scan(_totals(x, fold, read, _SCANNED_RUN), fold, reader(own, own), own)
    grid = Range(x.shape[0], -(-x.shape[1] // _SCANNED_RUN), x.shape[2])
    call_kernel(_scanning(fold.combine, read), grid, out, x, carried, fold.identity)
    return out

"""`ufunc.at`, which applies a ufunc in place once for each index, however often an index repeats."""

import functools
from typing import Any

import numpy as np

from .. import atomic
from .._jit.decorators import essential
from .._language.functions import Kernel
from .._language.work_item import global_id
from .._native import Range, call_kernel
from . import loops
from .array import ndarray
from .dispatch import implements, on_device
from .expression import Function
from .folding import with_three_axes
from .indexing import parts_of, select
from .shapes import broadcast_to
from .sorting import argsort
from .ufuncs import common_type, lazily

_OF_FLOATS: dict[Any, Function] = {np.add: atomic.add, np.subtract: atomic.sub}
_OF_INTEGERS: dict[Any, Function] = _OF_FLOATS | {
    np.minimum: atomic.min,
    np.maximum: atomic.max,
    np.bitwise_and: atomic.and_,
    np.bitwise_or: atomic.or_,
    np.bitwise_xor: atomic.xor,
}


@functools.cache
def _atomically(update: Function) -> Kernel:
    def update_atomically(target: Any, places: Any, values: Any) -> None:
        a, n, b = global_id(2), global_id(1), global_id(0)
        update(target, (a, places[n], b), target.dtype.type(values[a, n, b]))

    return essential(update_atomically, boundscheck=False)


@functools.cache
def _in_order(function: Function, convert: Function) -> Kernel:
    def update_in_order(target: Any, places: Any, order: Any, values: Any) -> None:
        """`order` sorts the places. The first work-item of each run of equal ones applies all of its values."""
        a, n, b = global_id(2), global_id(1), global_id(0)
        place = places[order[n]]
        if n == 0 or places[order[n - 1]] != place:
            while n < len(order) and places[order[n]] == place:
                operands = () if values is None else (values[a, order[n], b],)
                target[a, place, b] = convert(function(target[a, place, b], *operands))
                n += 1

    return Kernel(update_in_order, {"fma": False, "boundscheck": False}, [])  # type: ignore[arg-type]


def _at(ufunc: np.ufunc, array: Any, indices: Any, operands: tuple[Any, ...]) -> None:
    if not isinstance(array, ndarray):
        raise TypeError(f"the first operand of `at` must be a device array, not {type(array).__name__}")
    if len(operands) != ufunc.nin - 1:
        raise ValueError(f"`{ufunc.__name__}.at` takes {ufunc.nin - 1} operands after the indices")
    if not array._writable:
        raise ValueError("assignment destination is read-only")
    # A true bool adds an axis of one element, so that even a key of slices has an array in it.
    parts = parts_of(indices)
    selection = select(array, parts if any(hasattr(part, "dtype") for part in parts) else [np.array(True), *parts])
    places, target = selection.places.reshape(-1), with_three_axes(selection.view, selection.first, selection.end)
    values = []
    for operand in operands:
        own = on_device(np.asarray(operand, common_type(array, operand)) if type(operand) is float else operand, array)
        whole = broadcast_to(own.copy() if own._memory is array._memory else own, selection.shape)
        values.append(with_three_axes(whole, selection.first, selection.first + selection.places.ndim))
    loop, grid = lazily(ufunc, target, *values), Range(target.shape[0], places.size, target.shape[2])
    update = {"i": _OF_INTEGERS, "u": _OF_INTEGERS, "f": _OF_FLOATS}.get(array.dtype.kind, {}).get(ufunc)
    is_exact = loop.dtype == array.dtype or (loop.dtype.kind in "iu" and ufunc not in (np.minimum, np.maximum))
    if update and is_exact and array.itemsize >= 4:
        call_kernel(_atomically(update), grid, target, places, *values)
    else:
        kernel = _in_order(loop.function, loops.conversion(loop.dtype, array.dtype))
        call_kernel(kernel, grid, target, places, argsort(places), values[0] if values else None)
    selection.write_back(target)


def _implement(ufunc: np.ufunc) -> None:
    @implements(ufunc.at)
    def at(a: Any, indices: Any, *operands: Any) -> None:
        _at(ufunc, a, indices, operands)


for _ufunc in loops.UFUNCS:
    _implement(_ufunc)

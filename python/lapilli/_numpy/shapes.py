"""Views in other shapes, and arrays that are put together from others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from .._array import ndarray, order_like
from .dispatch import Function, implements, on_device
from .ufuncs import call, into


def _viewing(function: Any, writable: bool = True) -> Function:
    """The device's version of a NumPy function that only makes a view."""

    def view(a: Any, *args: Any, **keywords: Any) -> ndarray:
        array = on_device(a)
        layout = function(array._layout(), *args, **keywords)
        return array._view(layout, writable) if isinstance(layout, np.ndarray) else array

    view.__name__ = view.__qualname__ = function.__name__
    view.__module__ = "lapilli"
    return implements(function, launches=False)(view)


transpose, swapaxes, moveaxis, flip = map(_viewing, (np.transpose, np.swapaxes, np.moveaxis, np.flip))
squeeze, expand_dims, real = map(_viewing, (np.squeeze, np.expand_dims, np.real))
atleast_1d, atleast_2d = map(_viewing, (np.atleast_1d, np.atleast_2d))
broadcast_to, diagonal = _viewing(np.broadcast_to, writable=False), _viewing(np.diagonal, writable=False)


@implements(np.imag, launches=False)
def imag(val: Any) -> ndarray:
    array = on_device(val)
    if array.dtype.kind == "c":
        return array._view(array._layout().imag)
    zero: ndarray = broadcast_to(on_device(np.zeros((), array.dtype), array), array.shape)
    return zero


def reshaped_view(array: ndarray, shape: Any, order: Any = "C") -> ndarray | None:
    """None if the layout allows no such view."""
    try:
        return array._view(array._layout().reshape(shape, order=order, copy=False))
    except ValueError as problem:
        if "copy" in str(problem):
            return None
        raise


@implements(np.reshape, launches=False)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> ndarray:
    """A view if the layout allows it, and otherwise a copy."""
    array = on_device(a)
    order = order_like(array, order)
    view = reshaped_view(array, shape, order)
    if view is None and copy is False:
        raise ValueError("this array cannot be reshaped without a copy")
    return reshape(array.copy(order), shape, order) if view is None or copy else view


@implements(np.ravel, launches=False)
def ravel(a: Any, order: str = "C") -> ndarray:
    array = on_device(a)
    order = order_like(array, order)
    return reshape(array if array.flags[order] else array.copy(order), -1, order)


@implements(np.concatenate, launches=False)
def concatenate(arrays: Sequence[Any], axis: int | None = 0, out: Any = None, *, dtype: DTypeLike | None = None) -> Any:
    parts = [ravel(part) if axis is None else part for part in _together(arrays)]
    if not parts or not parts[0].ndim:
        raise ValueError("need at least one array to concatenate, with at least one axis")
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
    if any((part.ndim, part.shape[:axis], part.shape[axis + 1 :]) != (parts[0].ndim, before, after) for part in parts):
        raise ValueError(f"cannot concatenate shapes {', '.join(str(part.shape) for part in parts)} along axis {axis}")
    dtype = np.result_type(*(part.dtype for part in parts)) if dtype is None else dtype
    result, start = parts[0]._sibling((*before, sum(part.shape[axis] for part in parts), *after), dtype), 0
    for part in parts:
        result[(slice(None),) * axis + (slice(start, start := start + part.shape[axis]),)] = part
    return into(out, result)


def _together(arrays: Sequence[Any]) -> list[ndarray]:
    given = list(arrays)
    model = next((array for array in given if isinstance(array, ndarray)), None)
    return [on_device(array, model) for array in given]


@implements(np.stack, launches=False)
def stack(arrays: Sequence[Any], axis: int = 0, out: Any = None, *, dtype: DTypeLike | None = None) -> Any:
    parts = _together(arrays)
    if len({part.shape for part in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype)


@implements(np.vstack, launches=False)
def vstack(tup: Sequence[Any]) -> Any:
    return concatenate([atleast_2d(part) for part in _together(tup)])


@implements(np.hstack, launches=False)
def hstack(tup: Sequence[Any]) -> Any:
    parts = [atleast_1d(part) for part in _together(tup)]
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1))


@implements(np.meshgrid, launches=False)
def meshgrid(*xi: Any, indexing: Any = "xy") -> tuple[ndarray, ...]:
    vectors = [ravel(vector) for vector in _together(xi)]
    layouts = np.meshgrid(*(vector._layout() for vector in vectors), indexing=indexing, copy=False)
    return tuple(vector._view(layout).copy() for vector, layout in zip(vectors, layouts, strict=True))


@implements(np.roll, launches=False)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    array = on_device(a)
    if axis is None:
        return reshape(roll(ravel(array), int(np.sum(shift)), 0), array.shape)
    for distance, along in np.broadcast(shift, axis):
        rows = moveaxis(array, along, 0)
        cut, array = -int(distance) % max(len(rows), 1), array._sibling(array.shape, array.dtype)
        rolled = moveaxis(array, along, 0)
        rolled[: len(rows) - cut], rolled[len(rows) - cut :] = rows[cut:], rows[:cut]
    return array


@implements(np.diff, launches=False)
def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    if n < 0:
        raise ValueError(f"the order must not be negative, and is {n}")
    rows = moveaxis(on_device(a), axis, -1)
    for _ in range(n):
        rows = call(np.not_equal if rows.dtype == bool else np.subtract, rows[..., 1:], rows[..., :-1])
    return moveaxis(rows, -1, axis)

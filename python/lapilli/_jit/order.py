"""The order of an array's axes in memory, as NumPy's `order` parameters choose it."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native

Shape = tuple[int, ...]
Order = str | tuple[int, ...]
"""Either "C", or "F", or the axes from the slowest to the fastest."""


def check_order(order: str, allowed: str = "CFAK") -> None:
    if order not in tuple(allowed):
        raise ValueError(f"the order must be one of {', '.join(map(repr, allowed))}, not {order!r}")


def slowest_first(order: Order, ndim: int) -> Sequence[int]:
    return order if isinstance(order, tuple) else range(ndim)[:: 1 if order == "C" else -1]


@functools.lru_cache(256)
def contiguous_strides(shape: Shape, itemsize: int, order: Order = "C") -> Shape:
    return tuple(_native.contiguous_strides(shape, itemsize, slowest_first(order, len(shape))))


def _by_stride(array: Any) -> tuple[int, ...]:
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


def order_like(model: Any, order: str) -> Order:
    """The order of a copy of a device or NumPy array. "A" and "K" follow the model, and only "K" can give a tuple."""
    check_order(order)
    if order in ("C", "F"):
        return order
    if getattr(model, "_is_row_major", False):
        return "C"
    flags = model.flags
    if flags.c_contiguous or flags.f_contiguous:
        return "C" if flags.c_contiguous else "F"
    return _by_stride(model) if order == "K" else "C"


def iteration_order(layouts: Sequence[Any]) -> tuple[int, ...]:
    """The order in which NumPy's iterator visits the axes of arrays that are broadcast together.

    The iterator lays out an array that it allocates in that order. Two elements along each axis are enough to show it.
    """
    corners = [layout[(*[slice(2)] * layout.ndim, ...)] for layout in layouts]
    dtypes = [*(corner.dtype for corner in corners), np.dtype(np.uint8)]
    return _by_stride(np.nditer([*corners, None], ["zerosize_ok"], op_dtypes=dtypes).operands[-1])


def as_shape(shape: Any) -> Shape:
    is_sequence = type(shape) is tuple or (type(shape) is not int and np.ndim(shape))
    extents = tuple(map(operator.index, shape)) if is_sequence else (operator.index(shape),)
    if extents and min(extents) < 0:
        raise ValueError("negative dimensions are not allowed")
    return extents

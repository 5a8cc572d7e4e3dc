"""Helpers for the arguments of a launch, which are numbers, arrays and constants in nested tuples."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native

Args = tuple[Any, ...]


def map_leaves(change: Callable[[Any], Any], args: Args) -> Args:
    """Applies a function to every item that is not a tuple, and keeps the nesting and the class of each tuple."""
    return tuple.__new__(
        type(args), [map_leaves(change, arg) if isinstance(arg, tuple) else change(arg) for arg in args]
    )


def leaves(args: Args) -> Iterator[Any]:
    for arg in args:
        yield from leaves(arg) if isinstance(arg, tuple) else (arg,)


def stand_ins(args: Args) -> Args:
    """Replaces each NumPy array with a device array of the same type and no memory, for typing without launching."""

    def stand_in(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        dtype, strides = value.dtype.newbyteorder("="), (0,) * value.ndim
        return _native.Array(None, 0, value.shape, strides, dtype, value.flags.writeable)

    return map_leaves(stand_in, args)


def numpy_view(array: _native.Array, memory: Any) -> NDArray[Any]:
    """A NumPy array with the layout of a device array, over bytes that stand for the whole of that array's memory."""
    view: NDArray[Any] = np.ndarray(array.shape, array.dtype, memory, array._offset if array.size else 0, array.strides)
    if not array._writable:
        view.flags.writeable = False
    return view

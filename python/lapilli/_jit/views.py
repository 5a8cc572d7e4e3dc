"""The host's views of shared and host arrays, and the way back from such a view to its memory."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from .. import _native


class _Export:
    """The base of every NumPy view of one buffer."""

    def __init__(self, buffer: _native.Buffer) -> None:
        self.buffer, self.view = buffer, buffer.view()
        data = (self.view.address, False)
        self.__array_interface__ = {"version": 3, "shape": (buffer.nbytes,), "typestr": "u1", "data": data}


_live: WeakValueDictionary[int, _Export] = WeakValueDictionary()


def address_of(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def export(buffer: _native.Buffer) -> NDArray[np.uint8]:
    fresh = _Export(buffer)
    return np.asarray(_live.setdefault(fresh.view.address, fresh))


def home_of(array: NDArray[Any]) -> tuple[_native.Buffer, int] | None:
    """The buffer that a NumPy array is a view of, however it was made, and its offset there."""
    if not _live or not array.size or not array.dtype.isnative:
        return None
    low, high = byte_bounds(array)
    for start, exported in list(_live.items()):
        if start <= low and high <= start + exported.buffer.nbytes:
            return exported.buffer, address_of(array) - start
    return None

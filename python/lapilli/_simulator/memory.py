"""Lends the simulator the memory of device arrays for one launch."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._language.arguments import numpy_view


class Mirror:
    """Copies whole buffers to the host, so that views of one still overlap, and copies back those that changed."""

    def __init__(self) -> None:
        self._copies: dict[_native.Buffer, tuple[NDArray[np.uint8], NDArray[np.uint8]]] = {}

    def of(self, array: _native.Array) -> NDArray[Any]:
        buffer = array._memory
        if not isinstance(buffer, _native.Buffer):
            return numpy_view(array, buffer)
        if buffer not in self._copies:
            original = np.empty(buffer.nbytes, np.uint8)
            buffer.download(0, original)
            self._copies[buffer] = (original, original.copy())
        return numpy_view(array, self._copies[buffer][1])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for buffer, (original, copy) in self._copies.items():
            if not np.array_equal(original, copy):
                buffer.upload(0, copy)

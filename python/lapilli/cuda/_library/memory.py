"""CUDA's kinds of memory, and its loads and stores with hints for the cache."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..._language.atomic_ref import AtomicRef
from ..._language.builtins import builtin
from ..._language.running import running, work_item
from ..._language.work_item import PrivateArray

Shape = int | tuple[int, ...]


class shared:
    """Memory that the threads of a block share."""

    @staticmethod
    @builtin("lapilli.cuda.shared.array")
    def array(shape: Shape, dtype: DTypeLike, alignment: int | None = None) -> NDArray[Any]:
        """An array of constant shape. With a shape of 0, it is the memory whose size in bytes the launch gives."""
        if shape not in (0, (0,)):
            return work_item().shared_array(shape, dtype)
        dynamic = np.zeros(running.dynamic_shared_bytes // np.dtype(dtype).itemsize, dtype)
        array: NDArray[Any] = work_item().group.shared.setdefault(("dynamic", dynamic.dtype), dynamic)
        return array


class local:
    """Memory of one thread."""

    @staticmethod
    @builtin("lapilli.cuda.local.array")
    def array(shape: Shape, dtype: DTypeLike, alignment: int | None = None) -> NDArray[Any]:
        """An array of constant shape. Its elements start unset."""
        return PrivateArray(shape, dtype)


class const:
    """Memory that a kernel only reads."""

    @staticmethod
    def array_like(ary: Any) -> Any:
        """The array itself, since a NumPy array from outside the kernel is a constant table already."""
        return ary


def load(array: Any, i: Any) -> Any:
    """`array[i]`. Vulkan takes no hints for the cache."""
    return array[i]


def store(array: Any, i: Any, value: Any) -> None:
    """`array[i] = value`. Vulkan takes no hints for the cache."""
    array[i] = value


def ldcv(array: Any, i: Any) -> Any:
    """Reads `array[i]` anew each time, as an atomic does."""
    return AtomicRef(array, i).load()

"""Exchanges arrays with CUDA's libraries, on the GPU.

CUDA can map our memory, so our arrays are lent to it as they are. Vulkan cannot map CUDA's, so those arrays are copied.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from .. import _native
from .devices import Device, all_devices
from .foreign import CUDA, CudaArray, capsule_of
from .gpu_problems import gpu_problems
from .memory import DeviceArray, allocate
from .order import Shape
from .staging import ALIGNMENT, clusters

_A = TypeVar("_A", bound=DeviceArray)

_LONGEST_PITCH = 2**31 - 1
# An array that has less than this share of the bytes that it spans is copied row by row.
_SPARSE_SHARE = 0.5

_lent: WeakValueDictionary[int, _native.Buffer] = WeakValueDictionary()


def ordinal_of(array: DeviceArray) -> int | None:
    """CUDA's number for the GPU that has an array, if the array can be lent."""
    index = array.device.index
    return _native.cuda_ordinal(index) if index is not None and array.usm_type == "device" else None


def interface(array: DeviceArray) -> dict[str, Any]:
    """Lends an array, and describes it as both NumPy's and CUDA's array interface do."""
    address = array._memory.lend_to_cuda()
    _lent[address] = array._memory
    data = (address + array._offset if array.size else 0, not array._writable)
    return {**array._layout().__array_interface__, "data": data}


class _AsIfOnHost:
    """Has NumPy write the description of an array that is lent. Nothing may read the NumPy array that it gives."""

    def __init__(self, array: DeviceArray) -> None:
        self.array, self.__array_interface__ = array, interface(array)


def capsule(array: DeviceArray, ordinal: int, max_version: tuple[int, int] | None) -> Any:
    """Lends an array through DLPack. All work on it has ended by then, so it is ready for any stream."""
    # The interface describes bfloat16 only as two bytes, so the dtype is given again.
    made = capsule_of(np.asarray(_AsIfOnHost(array)).view(array.dtype), max_version=max_version)
    _native.relabel_dlpack(made, (CUDA, ordinal))
    return made


def adopted(kind: type[_A], theirs: CudaArray) -> _A | None:
    """The device array of which a foreign one is a view, if there is one."""
    low, high = theirs.bounds()
    for start, buffer in list(_lent.items()):
        if start <= low and high <= start + buffer.nbytes:
            return kind(buffer, theirs.address - start, theirs.shape, theirs.strides, theirs.dtype, theirs.is_writable)
    return None


class _Rows(NamedTuple):
    address: int
    width: int
    height: int
    pitch: int


class Copy(DeviceArray):
    """Stands for a foreign array during one launch."""

    __slots__ = ("_original", "_rows", "_start")
    _original: CudaArray
    _rows: _Rows
    _start: int

    def write_back(self) -> None:
        if self._writable:
            self._memory.exchange_with_cuda(self._start, self._rows, True)


def _device_of(theirs: CudaArray) -> Device:
    ordinal, name, index = _native.cuda_gpu_at(theirs.address)
    if index is None:
        raise ValueError(
            "\n".join(
                [f"this array is on cuda:{ordinal} ({name}), which is not among Lapilli's devices", *gpu_problems()]
            )
        )
    return all_devices()[index]


def _sparse_rows(theirs: CudaArray) -> tuple[_Rows, Shape] | None:
    """For an array of evenly spaced runs of bytes that lie far apart: those rows, and its strides once they are packed."""
    axes = sorted((stride, extent) for stride, extent in zip(theirs.strides, theirs.shape, strict=True) if extent > 1)
    width = theirs.dtype.itemsize
    while axes and axes[0][0] == width:
        width *= axes.pop(0)[1]
    if not axes or not width < _SPARSE_SHARE * (pitch := axes[0][0]) or pitch > _LONGEST_PITCH:
        return None
    extents = [extent for _, extent in axes]
    if any(stride != pitch * math.prod(extents[:axis]) for axis, (stride, _) in enumerate(axes)):
        return None
    packed = tuple(stride if stride < pitch else stride // pitch * width for stride in theirs.strides)
    return _Rows(theirs.address, width, math.prod(extents), pitch), packed


def staged(arrays: Iterable[CudaArray]) -> dict[int, DeviceArray]:
    """A device array for each of these, by identity. Those that overlap in CUDA's memory overlap here too."""
    found: dict[int, DeviceArray] = {}
    others = []
    for theirs in arrays:
        if (own := adopted(DeviceArray, theirs)) is None:
            others.append(theirs)
        else:
            found[id(theirs)] = own
    for cluster in clusters(others, CudaArray.bounds):
        sparse = _sparse_rows(cluster.members[0]) if len(cluster.members) == 1 else None
        rows, start = (sparse[0], 0) if sparse else (_span(cluster.low, cluster.high), cluster.low % ALIGNMENT)
        memory = allocate(start + rows.width * rows.height, _device_of(cluster.members[0]))
        memory.exchange_with_cuda(start, rows, False)
        for theirs in cluster.members:
            offset, strides = start + theirs.address - cluster.low, sparse[1] if sparse else theirs.strides
            copy = found[id(theirs)] = Copy(memory, offset, theirs.shape, strides, theirs.dtype, theirs.is_writable)
            low, high = theirs.bounds()
            copy._original, copy._start = theirs, start + low - cluster.low
            copy._rows = rows if sparse else _span(low, high)
    return found


def _span(low: int, high: int) -> _Rows:
    return _Rows(low, high - low, 1, high - low)

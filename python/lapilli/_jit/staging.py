"""Carries NumPy arrays to a device for one launch. The CPU uses them where they are."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from .. import _native
from .._language.values import LONGEST_LIST
from .devices import SIMULATOR, Device, get_device
from .memory import DeviceArray, allocate
from .views import address_of

ALIGNMENT = 16

_T = TypeVar("_T")


class _Region:
    """Lends NumPy a stretch of memory as bytes, and keeps its owners alive."""

    def __init__(self, low: int, high: int, owners: list[NDArray[Any]]) -> None:
        self.owners = owners
        self.__array_interface__ = {"version": 3, "shape": (high - low,), "typestr": "u1", "data": (low, False)}


def table(array: NDArray[Any], device_index: int | None) -> DeviceArray:
    """A copy of a NumPy array that a kernel has captured."""
    return DeviceArray._from_host(array, SIMULATOR if device_index is None else get_device(device_index))._read_only()


@dataclass
class _Cluster(Generic[_T]):
    """Arrays whose bytes overlap, and so must overlap on the device."""

    low: int
    high: int
    members: list[_T] = field(default_factory=list)


def clusters(arrays: Iterable[_T], bounds: Callable[[_T], tuple[int, int]]) -> list[_Cluster[_T]]:
    found: list[_Cluster[_T]] = []
    for array in sorted(arrays, key=bounds):
        low, high = bounds(array)
        if not found or low >= found[-1].high:
            found.append(_Cluster(low, high))
        found[-1].high = max(found[-1].high, high)
        found[-1].members.append(array)
    return found


def _place(cluster: _Cluster[NDArray[Any]], device: Device) -> tuple[_native.Buffer, int]:
    """Memory that holds a cluster's bytes, and where they start in it."""
    region, start = np.asarray(_Region(cluster.low, cluster.high, cluster.members)), cluster.low % ALIGNMENT
    if device.index is not None and device.kind == "CPU":
        return _native.Buffer.over(device.index, region)
    memory = allocate(start + region.size, device)
    memory.upload(start, region)
    return memory, start


def is_in_place(array: NDArray[Any], device: Device) -> bool:
    return device.kind == "CPU" and array.size > 0 and array.dtype.isnative and array.flags.aligned


def stage(arrays: Iterable[NDArray[Any]], device: Device) -> dict[int, DeviceArray]:
    """A device array for each of these, by identity."""
    staged = {}
    for cluster in clusters({id(array): array for array in arrays}.values(), byte_bounds):
        first, *others = cluster.members
        # A broadcast array is not packed, since that would turn each of its elements into several.
        packs = first.size == 0 or cluster.high - cluster.low >= first.nbytes or not first.dtype.isnative
        if not others and packs and not is_in_place(first, device):
            copy = DeviceArray._from_host(first, device)
            staged[id(first)] = copy if first.flags.writeable else copy._read_only()
            continue
        if not all(array.dtype.isnative for array in cluster.members):
            raise ValueError("arguments that overlap must be in this machine's byte order")
        memory, start = _place(cluster, device)
        for array in cluster.members:
            offset = start + address_of(array) - cluster.low
            staged[id(array)] = DeviceArray(
                memory, offset, array.shape, array.strides, array.dtype, array.flags.writeable
            )
    return staged


def copy_back(staged: DeviceArray, host: NDArray[Any]) -> None:
    """Downloads the bytes that a staged array spans, and assigns its elements to the NumPy array that it stands for."""
    layout = staged._layout()
    low, high = byte_bounds(layout)
    span, first = np.empty(high - low, np.uint8), address_of(layout) - low
    staged._memory.download(staged._offset - first, span)
    host[...] = np.ndarray(staged.shape, staged.dtype, span, first, staged.strides)


def tables_in(value: object) -> list[NDArray[Any]]:
    """The NumPy arrays in a captured value."""
    if isinstance(value, tuple) or (isinstance(value, list) and len(value) <= LONGEST_LIST):
        return [table for item in value for table in tables_in(item)]
    return [value] if isinstance(value, np.ndarray) else []

"""The SYCL spelling of the kernel API. Its `call_kernel` is the simulator."""

import sys
from typing import Any

from ._atomic_ref import AddressSpace, AtomicRef, MemoryOrder, MemoryScope, atomic_fence
from ._kernel import DeviceFunction, Kernel, device_func, kernel, not_a_kernel
from ._launch import call_kernel_async, settle
from ._native import Grid, LocalAccessor, NdRange, Range
from ._signatures import ArrayType, ItemType, NdItemType
from ._work_item import Group, Item, NdItem, PrivateArray, group_barrier

__all__ = [
    "AddressSpace",
    "ArrayType",
    "AtomicRef",
    "Group",
    "Item",
    "ItemType",
    "LocalAccessor",
    "MemoryOrder",
    "MemoryScope",
    "NdItem",
    "NdItemType",
    "NdRange",
    "PrivateArray",
    "Range",
    "atomic_fence",
    "call_kernel",
    "call_kernel_async",
    "device_func",
    "group_barrier",
    "kernel",
]


def call_kernel(function: Any, index_space: Range | NdRange, /, *args: Any, **keywords: Any) -> None:
    """Runs a kernel or a plain function in CPython, where a debugger can stop it."""
    from ._simulator import simulate

    if isinstance(function, DeviceFunction) or not callable(function):
        raise not_a_kernel(function)
    simulated = function if isinstance(function, Kernel) else kernel(function)
    grid, frame = Grid(index_space), sys._getframe(1)
    simulate(simulated, grid, settle(simulated, grid, args, keywords), (frame.f_code, frame.f_lineno))

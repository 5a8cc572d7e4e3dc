"""The SYCL spelling of the kernel API. Its `call_kernel` is the simulator."""

import sys
from typing import Any

from ._api import (
    AddressSpace,
    ArrayType,
    AtomicRef,
    DeviceFunction,
    Group,
    Item,
    ItemType,
    Kernel,
    LocalAccessor,
    MemoryOrder,
    MemoryScope,
    NdItem,
    NdItemType,
    NdRange,
    PrivateArray,
    Range,
    atomic_fence,
    call_kernel_async,
    device_func,
    group_barrier,
    kernel,
)
from ._jit.launch import normalise_arguments
from ._language.functions import not_a_kernel
from ._native import Grid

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
    simulate(simulated, grid, normalise_arguments(simulated, grid, args, keywords), (frame.f_code, frame.f_lineno))

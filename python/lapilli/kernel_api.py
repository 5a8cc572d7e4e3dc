"""The SYCL spelling of the kernel API. Its `call_kernel` is the simulator."""

import sys as _sys
from typing import Any as _Any

from . import _api, _native
from ._api import (
    AddressSpace as AddressSpace,
    ArrayType as ArrayType,
    AtomicRef as AtomicRef,
    Group as Group,
    Item as Item,
    ItemType as ItemType,
    LocalAccessor as LocalAccessor,
    MemoryOrder as MemoryOrder,
    MemoryScope as MemoryScope,
    NdItem as NdItem,
    NdItemType as NdItemType,
    NdRange as NdRange,
    PrivateArray as PrivateArray,
    Range as Range,
    atomic_fence as atomic_fence,
    call_kernel_async as call_kernel_async,
    device_func as device_func,
    group_barrier as group_barrier,
    kernel as kernel,
)
from ._jit import launch as _launch
from ._language import functions as _functions


def call_kernel(function: _Any, index_space: Range | NdRange, /, *args: _Any, **keywords: _Any) -> None:
    """Runs a kernel or a plain function in CPython, where a debugger can stop it."""
    if isinstance(function, _api.DeviceFunction) or not callable(function):
        raise _functions.not_a_kernel(function)
    simulated = function if isinstance(function, _api.Kernel) else kernel(function)
    grid, frame = _native.Grid(index_space), _sys._getframe(1)
    caller = (frame.f_code, frame.f_lineno)
    _launch.with_arguments(
        simulated, grid, args, keywords, lambda plain: _launch.run_simulated(simulated, grid, plain, caller)
    )

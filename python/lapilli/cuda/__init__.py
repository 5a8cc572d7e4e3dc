"""numba-cuda's spelling of the kernel language, so that `from lapilli import cuda` can replace `from numba import cuda`."""

from math import cbrt as cbrt
from typing import Any as _Any

from .. import types as types
from .._api import (
    DeviceError as _DeviceError,
    event_elapsed_time as event_elapsed_time,
    guvectorize as guvectorize,
    synchronize as synchronize,
    syncthreads as syncthreads,
    vectorize as vectorize,
)
from . import random as random
from ._arrays import (
    In as In,
    InOut as InOut,
    as_cuda_array as as_cuda_array,
    device_array as device_array,
    device_array_like as device_array_like,
    from_cuda_array_interface as from_cuda_array_interface,
    is_cuda_array as is_cuda_array,
    managed_array as managed_array,
    mapped as mapped,
    mapped_array as mapped_array,
    mapped_array_like as mapped_array_like,
    pinned as pinned,
    pinned_array as pinned_array,
    pinned_array_like as pinned_array_like,
    to_device as to_device,
)
from ._devices import (
    close as close,
    cuda_error as cuda_error,
    defer_cleanup as defer_cleanup,
    detect as detect,
    event as event,
    get_current_device as get_current_device,
    gpus as gpus,
    is_available as is_available,
    is_fp8_supported as is_fp8_supported,
    list_devices as list_devices,
    require_context as require_context,
    select_device as select_device,
    stream as stream,
)
from ._kernels import Reduce as Reduce, jit as jit, load_kernel as load_kernel
from ._library import memory as _memory
from ._library.atomics import atomic as atomic
from ._library.fp16 import fp16 as fp16
from ._library.memory import const as const, ldcv as ldcv, local as local, shared as shared
from ._library.numbers import (
    brev as brev,
    clz as clz,
    ffs as ffs,
    fma as fma,
    literal_unroll as literal_unroll,
    popc as popc,
    selp as selp,
)
from ._library.threads import (
    blockDim as blockDim,
    blockIdx as blockIdx,
    grid as grid,
    gridDim as gridDim,
    gridsize as gridsize,
    laneid as laneid,
    nanosleep as nanosleep,
    syncthreads_and as syncthreads_and,
    syncthreads_count as syncthreads_count,
    syncthreads_or as syncthreads_or,
    threadfence as threadfence,
    threadfence_block as threadfence_block,
    threadIdx as threadIdx,
    warpsize as warpsize,
)
from ._library.warps import (
    activemask as activemask,
    all_sync as all_sync,
    any_sync as any_sync,
    ballot_sync as ballot_sync,
    eq_sync as eq_sync,
    lanemask_lt as lanemask_lt,
    match_all_sync as match_all_sync,
    match_any_sync as match_any_sync,
    shfl_down_sync as shfl_down_sync,
    shfl_sync as shfl_sync,
    shfl_up_sync as shfl_up_sync,
    shfl_xor_sync as shfl_xor_sync,
    syncwarp as syncwarp,
)
from ._refused import REFUSED as _REFUSED

reduce = Reduce
Out = InOut
threadfence_system = threadfence
ldca = ldcg = ldcs = ldlu = _memory.load
stcg = stcs = stwb = stwt = _memory.store
default_stream = legacy_default_stream = per_thread_default_stream = stream
is_supported_version = is_float16_supported = is_bfloat16_supported = is_available
CudaSupportError = KernelRuntimeError = _DeviceError
implementation = "Lapilli"

_C_TYPES = {
    **{"byte": "uint8", "char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16", "bool": "bool_"},
    **dict.fromkeys(("int_", "long_", "longlong", "ssize_t"), "int64"),
    **dict.fromkeys(("uint", "ulong", "ulonglong", "size_t"), "uint64"),
}
globals().update({name: value for name, value in vars(types).items() if not name.startswith("_")})
globals().update({name: getattr(types, ours) for name, ours in _C_TYPES.items()})
globals().update(_REFUSED)


def __getattr__(name: str) -> _Any:
    """Tells type checkers that there are more names, which are the scalar types and the refused ones."""
    raise AttributeError(f"module 'lapilli.cuda' has no attribute {name!r}")

"""The public names, apart from the ufuncs and the submodules. Importing this loads every layer below the session."""

from numpy import (
    bool_ as bool_,
    broadcast_shapes as broadcast_shapes,
    can_cast as can_cast,
    cdouble as cdouble,
    complex64 as complex64,
    complex128 as complex128,
    complexfloating as complexfloating,
    csingle as csingle,
    double as double,
    dtype as dtype,
    e as e,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    floating as floating,
    iinfo as iinfo,
    inexact as inexact,
    inf as inf,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    intc as intc,
    integer as integer,
    intp as intp,
    nan as nan,
    ndim as ndim,
    newaxis as newaxis,
    number as number,
    pi as pi,
    result_type as result_type,
    shape as shape,
    signedinteger as signedinteger,
    single as single,
    size as size,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
    unsignedinteger as unsignedinteger,
)

from . import _stored  # noqa: F401  (It registers how our types are pickled.)
from ._arrays.array import ndarray as ndarray
from ._arrays.contractions import (
    cross as cross,
    einsum as einsum,
    inner as inner,
    tensordot as tensordot,
    vecdot as vecdot,
)
from ._arrays.copying import astype as astype, copy as copy, copyto as copyto
from ._arrays.creation import (
    arange as arange,
    array as array,
    asarray as asarray,
    ascontiguousarray as ascontiguousarray,
    asnumpy as asnumpy,
    device_array as device_array,
    device_array_like as device_array_like,
    empty as empty,
    empty_like as empty_like,
    eye as eye,
    from_dlpack as from_dlpack,
    full as full,
    full_like as full_like,
    identity as identity,
    linspace as linspace,
    ones as ones,
    ones_like as ones_like,
    pinned_array as pinned_array,
    to_device as to_device,
    zeros as zeros,
    zeros_like as zeros_like,
)
from ._arrays.dispatch import publish as _publish
from ._arrays.dpjit import dpjit as dpjit, prange as prange
from ._arrays.gufuncs import guvectorize as guvectorize
from ._arrays.histograms import bincount as bincount, histogram as histogram, histogram_bin_edges as histogram_bin_edges
from ._arrays.indexing import (
    argwhere as argwhere,
    compress as compress,
    flatnonzero as flatnonzero,
    nonzero as nonzero,
    put_along_axis as put_along_axis,
    take as take,
    take_along_axis as take_along_axis,
)
from ._arrays.nans import (
    nan_to_num as nan_to_num,
    nanargmax as nanargmax,
    nanargmin as nanargmin,
    nancumprod as nancumprod,
    nancumsum as nancumsum,
    nanmax as nanmax,
    nanmean as nanmean,
    nanmin as nanmin,
    nanprod as nanprod,
    nanstd as nanstd,
    nansum as nansum,
    nanvar as nanvar,
)
from ._arrays.padding import pad as pad
from ._arrays.patterns import diag as diag, repeat as repeat, tile as tile, tril as tril, triu as triu
from ._arrays.products import dot as dot, matmul as matmul, outer as outer
from ._arrays.quantiles import (
    median as median,
    nanmedian as nanmedian,
    nanpercentile as nanpercentile,
    nanquantile as nanquantile,
    percentile as percentile,
    quantile as quantile,
)
from ._arrays.reductions import (
    all as all,
    any as any,
    argmax as argmax,
    argmin as argmin,
    average as average,
    count_nonzero as count_nonzero,
    cumprod as cumprod,
    cumsum as cumsum,
    cumulative_prod as cumulative_prod,
    cumulative_sum as cumulative_sum,
    max as max,
    mean as mean,
    min as min,
    prod as prod,
    ptp as ptp,
    std as std,
    sum as sum,
    trace as trace,
    var as var,
)
from ._arrays.searching import digitize as digitize, interp as interp, isin as isin, searchsorted as searchsorted
from ._arrays.shapes import (
    append as append,
    array_split as array_split,
    atleast_1d as atleast_1d,
    atleast_2d as atleast_2d,
    broadcast_arrays as broadcast_arrays,
    broadcast_to as broadcast_to,
    column_stack as column_stack,
    concatenate as concatenate,
    diagonal as diagonal,
    diff as diff,
    expand_dims as expand_dims,
    flip as flip,
    hstack as hstack,
    imag as imag,
    matrix_transpose as matrix_transpose,
    meshgrid as meshgrid,
    moveaxis as moveaxis,
    ravel as ravel,
    real as real,
    reshape as reshape,
    roll as roll,
    split as split,
    squeeze as squeeze,
    stack as stack,
    swapaxes as swapaxes,
    transpose as transpose,
    unstack as unstack,
    vstack as vstack,
)
from ._arrays.sorting import (
    argpartition as argpartition,
    argsort as argsort,
    lexsort as lexsort,
    partition as partition,
    sort as sort,
)
from ._arrays.ufuncs import (
    allclose as allclose,
    angle as angle,
    array_equal as array_equal,
    clip as clip,
    isclose as isclose,
    round as round,
    where as where,
)
from ._arrays.unique import (
    unique as unique,
    unique_all as unique_all,
    unique_counts as unique_counts,
    unique_inverse as unique_inverse,
    unique_values as unique_values,
)
from ._arrays.vectorize import vectorize as vectorize
from ._jit.compile_log import clear_cache as clear_cache, compile_stats as compile_stats
from ._jit.decorators import device_func as device_func, jit as jit, kernel as kernel
from ._jit.devices import (
    Device as Device,
    DeviceType as DeviceType,
    get_device as get_device,
    list_devices as list_devices,
    select_device as select_device,
)
from ._jit.queues import SyclQueue as SyclQueue
from ._jit.streams import (
    Event as Event,
    Stream as Stream,
    call_kernel_async as call_kernel_async,
    event as event,
    event_elapsed_time as event_elapsed_time,
    stream as stream,
    synchronize as synchronize,
)
from ._language.atomic_ref import (
    AddressSpace as AddressSpace,
    AtomicRef as AtomicRef,
    MemoryOrder as MemoryOrder,
    MemoryScope as MemoryScope,
    atomic_fence as atomic_fence,
)
from ._language.bits import bit_reverse as bit_reverse, clz as clz, ctz as ctz, mul_high as mul_high
from ._language.declarations import TypeName as TypeName
from ._language.dtypes import finfo as finfo, isdtype as isdtype, issubdtype as issubdtype
from ._language.errors import (
    BarrierError as BarrierError,
    CompileError as CompileError,
    DeviceError as DeviceError,
    RaceError as RaceError,
    RustError as RustError,
)
from ._language.functions import DeviceFunction as DeviceFunction, Kernel as Kernel
from ._language.overloads import CompiledKernel as CompiledKernel
from ._language.signatures import ArrayType as ArrayType, ItemType as ItemType, NdItemType as NdItemType
from ._language.structs import Constant as Constant
from ._language.work_item import (
    Group as Group,
    Item as Item,
    NdItem as NdItem,
    PrivateArray as PrivateArray,
    barrier as barrier,
    global_id as global_id,
    group_barrier as group_barrier,
    group_id as group_id,
    local_id as local_id,
    local_size as local_size,
    num_groups as num_groups,
    syncthreads as syncthreads,
)
from ._native import (
    LocalAccessor as LocalAccessor,
    NdRange as NdRange,
    Range as Range,
    call_kernel as call_kernel,
)
from ._peers import (
    DeviceArray as DeviceArray,
    DpnpNdArray as DpnpNdArray,
    InvalidKernelSpecializationError as InvalidKernelSpecializationError,
    KernelHasReturnValueError as KernelHasReturnValueError,
    MissingSpecializationError as MissingSpecializationError,
    SpirvCodegenError as SpirvCodegenError,
    SyclDevice as SyclDevice,
    SyclEvent as SyclEvent,
    USMNdArray as USMNdArray,
    VulkanDispatcher as VulkanDispatcher,
    VulkanPerformanceWarning as VulkanPerformanceWarning,
    VulkanPrecisionWarning as VulkanPrecisionWarning,
    VulkanSupportError as VulkanSupportError,
    VulkanUnsupportedError as VulkanUnsupportedError,
    VulkanValidationWarning as VulkanValidationWarning,
    erf as erf,
    get_devices as get_devices,
    get_num_devices as get_num_devices,
    get_usm_ndarray as get_usm_ndarray,
    select_cpu_device as select_cpu_device,
    select_default_device as select_default_device,
    select_gpu_device as select_gpu_device,
    usm_ndarray as usm_ndarray,
)
from ._tools.autotune import autotune as autotune
from ._tools.check import check as check
from ._tools.profile import profile as profile
from ._tools.trace import trace_item as trace_item
from ._tools.usage import buffers as buffers, cache_info as cache_info
from .types import (
    b1 as b1,
    boolean as boolean,
    f4 as f4,
    f8 as f8,
    float_ as float_,
    i4 as i4,
    i8 as i8,
    none as none,
    u4 as u4,
    u8 as u8,
    void as void,
)

amax, amin, bool, device_type = max, min, bool_, DeviceType
concat, permute_dims = concatenate, transpose

_publish(globals(), "lapilli")

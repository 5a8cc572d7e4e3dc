"""Makes device arrays, and copies them to and from the host.

Every constructor takes `device`, and `usm_type`: "device", "shared" or "host". As in dpnp, `sycl_queue` also names a device.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._jit.devices import SIMULATOR, DeviceLike, device_to_use, get_device
from .._jit.memory import host_array
from .._jit.order import Order, as_shape, check_order, order_like
from .._jit.streams import Stream, on_stream
from .._language.builtins import builtin
from .._language.dtypes import is_bfloat16, kind_of
from .._native import Buffer, replay
from .array import Scalar, ndarray
from .dispatch import constructs, implements, imported, needs_copy
from .expression import generate
from .host_casts import note_cast
from .shapes import stack


def _allocated(shape: Any, dtype: DTypeLike | None, order: Order, device: DeviceLike, usm_type: str | None) -> ndarray:
    dtype = np.dtype(dtype)
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    result = ndarray._empty(as_shape(shape), native, device_to_use(device), order, usm_type or "device")
    if type(memory := result._memory) is Buffer:
        memory.mark_unset(result.size * native.itemsize)
    return result


def _filled(result: ndarray, value: Any) -> ndarray:
    """Fills a new array. A value that is one repeated 32-bit word needs no kernel."""
    value = value if isinstance(value, ndarray) else host_array(value, result.dtype)
    if isinstance(value, np.ndarray) and value.ndim == 0 and not result._is_simulated:
        repeated = value.tobytes() * 4
        if repeated == repeated[:4] * value.itemsize:
            result._memory.fill(int(np.frombuffer(repeated, np.uint32)[0]))
            return result
    result[...] = value
    return result


def _zeroed(result: ndarray) -> ndarray:
    result._memory.fill(0)
    return result


def _unset(shape: Any, dtype: DTypeLike | None, order: str | None, index: int | None, usm_type: str | None) -> ndarray:
    check_order(order := order or "C", "CF")
    return _allocated(shape, dtype, order, SIMULATOR if index is None else index, usm_type)


def _zeros(*args: Any) -> ndarray:
    return _zeroed(_unset(*args))


def _ones(*args: Any) -> ndarray:
    result = _unset(*args)
    return _filled(result, np.ones((), result.dtype))


def _full(fill_value: Any, shape: Any, dtype: DTypeLike | None, *rest: Any) -> ndarray:
    value = fill_value if isinstance(fill_value, ndarray) else host_array(fill_value, dtype)
    if value is not fill_value:
        note_cast(fill_value, value.dtype)
    return _filled(_unset(shape, value.dtype if dtype is None else dtype, *rest), value)


def _made(
    make: Callable[..., ndarray],
    *args: Any,
    device: DeviceLike = None,
    usm_type: str | None = None,
    sycl_queue: Stream | None = None,
) -> ndarray:
    """The device is chosen first, so that the rest depends only on its arguments, and can be replayed."""
    index = device_to_use(device if sycl_queue is None else on_stream(sycl_queue, device)).index
    made: ndarray = replay(make, (*args, index, usm_type))
    return made


@constructs(np.empty)
@builtin("numpy.empty")
def empty(
    shape: Any,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: DeviceLike = None,
    usm_type: str | None = None,
    sycl_queue: Stream | None = None,
) -> ndarray:
    """An array whose elements have not been set. `usm_type` is "device", "shared" or "host"."""
    return _made(_unset, shape, dtype, order, device=device, usm_type=usm_type, sycl_queue=sycl_queue)


@constructs(np.full)
@builtin("numpy.full")
def full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None, order: str = "C", **placement: Any) -> ndarray:
    """An array of one value. It takes `device` and `usm_type`."""
    return _made(_full, fill_value, shape, dtype, order, **placement)


@constructs(np.zeros)
@builtin("numpy.zeros")
def zeros(shape: Any, dtype: DTypeLike | None = None, order: str = "C", **placement: Any) -> ndarray:
    """An array of zeros. It takes `device` and `usm_type`."""
    return _made(_zeros, shape, dtype, order, **placement)


@constructs(np.ones)
@builtin("numpy.ones")
def ones(shape: Any, dtype: DTypeLike | None = None, order: str = "C", **placement: Any) -> ndarray:
    """An array of ones. It takes `device` and `usm_type`."""
    return _made(_ones, shape, dtype, order, **placement)


@implements(np.empty_like, launches=False)
def empty_like(
    prototype: Any,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike = None,
    usm_type: str | None = None,
    sycl_queue: Stream | None = None,
) -> ndarray:
    device = on_stream(sycl_queue, device)
    model = prototype if isinstance(prototype := imported(prototype), ndarray) else np.asarray(prototype)
    if isinstance(model, ndarray):
        device, usm_type = model.device if device is None else device, usm_type or model.usm_type
    shape, order = model.shape if shape is None else as_shape(shape), order or "K"
    chosen = "C" if order == "K" and len(shape) != model.ndim else order_like(model, order)
    return _allocated(shape, model.dtype if dtype is None else dtype, chosen, device, usm_type)


@implements(np.zeros_like, launches=False)
def zeros_like(a: Any, *args: Any, **options: Any) -> ndarray:
    """An array of zeros. It takes the arguments of `empty_like`."""
    return _zeroed(empty_like(a, *args, **options))


@implements(np.ones_like, launches=False)
def ones_like(a: Any, *args: Any, **options: Any) -> ndarray:
    """An array of ones. It takes the arguments of `empty_like`."""
    result = empty_like(a, *args, **options)
    return _filled(result, np.ones((), result.dtype))


@implements(np.full_like, launches=False)
def full_like(a: Any, fill_value: Any, *args: Any, **options: Any) -> ndarray:
    """An array of one value. After that value, it takes the arguments of `empty_like`."""
    return _filled(empty_like(a, *args, **options), fill_value)


def _is_computable(dtype: np.dtype[Any], placement: dict[str, Any]) -> bool:
    """Whether a sequence can be worked out on the device. Any other is NumPy's own, copied there."""
    device = on_stream(placement.get("sycl_queue"), placement.get("device"))
    return (
        dtype.kind in "iu" or dtype == np.float32 or (dtype == np.float64 and "float64" in get_device(device).features)
    )


def _counted(i: Any, kind: Any, first: Any, second: Any) -> Any:
    return np.where(i == 1, second, first + kind(i) * (second - first))


@constructs(np.arange)
def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: DTypeLike | None = None, **placement: Any
) -> ndarray:
    """The values of NumPy's `arange`. It takes `device` and `usm_type`."""
    if start is None and stop is None:
        raise TypeError("arange() needs a stop")
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    start, stop, step = (
        np.asarray(x)[()] if isinstance(x, ndarray) else x for x in (start, stop, 1 if step is None else step)
    )
    dtype = np.result_type(*map(np.asarray, (start, stop, step)), np.int64) if dtype is None else np.dtype(dtype)
    if not _is_computable(dtype, placement) or (length := math.ceil((stop - start) / step)) < 3:
        return asarray(np.arange(start, stop, step, dtype=dtype), **placement)
    return generate(
        _counted, empty(length, dtype, **placement), dtype.type, dtype.type(start), dtype.type(start + step)
    )


def _spaced(i: Any, start: Any, step: Any, last: Any, stop: Any) -> Any:
    return np.where(i == last, stop, start.dtype.type(i) * step + start)


@constructs(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    **placement: Any,
) -> Any:
    """The values of NumPy's `linspace`. It takes `device` and `usm_type`."""
    start, stop = (x if type(x) in (int, float, complex) else np.asarray(x)[()] for x in (start, stop))
    exact, gaps = np.result_type(start, stop, 1.0), operator.index(num) - bool(endpoint)
    is_plain = (
        gaps > 0
        and np.ndim(start) == np.ndim(stop) == axis == 0
        and kind_of(np.dtype(exact if dtype is None else dtype)) == "f"
    )
    if is_plain and _is_computable(exact, placement) and (step := (exact.type(stop) - exact.type(start)) / gaps):
        last = num - 1 if endpoint else -1
        values = generate(
            _spaced, empty(num, dtype or exact, **placement), exact.type(start), step, last, exact.type(stop)
        )
    else:
        host, step = np.linspace(start, stop, num, endpoint, retstep=True, dtype=dtype, axis=axis)
        values = asarray(host, **placement)
    return (values, step) if retstep else values


@constructs(np.eye)
def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None, order: str = "C", **placement: Any
) -> ndarray:
    """Ones on a diagonal. It takes `device` and `usm_type`."""
    result = zeros((N, N if M is None else M), dtype, order, **placement)
    result._view(result._layout().diagonal(k))[...] = 1
    return result


@constructs(np.identity)
def identity(
    n: int, dtype: DTypeLike | None = None, *, device: DeviceLike = None, usm_type: str | None = None
) -> ndarray:
    """The identity matrix. It takes `device` and `usm_type`."""
    return eye(n, dtype=dtype, device=device, usm_type=usm_type)


@constructs(np.asarray, np.asanyarray)
def asarray(
    source: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    usm_type: str | None = None,
    sycl_queue: Stream | None = None,
    copy: bool | None = None,
) -> ndarray:
    """Copies any library's array, or anything that NumPy takes, to a device. A device array that suits is given back."""
    device = on_stream(sycl_queue, device)
    if needs_copy(source):
        source, copy = (source, copy) if copy is False else (imported(source, owns_copy=True), None)
    else:
        source = imported(source)
    if isinstance(source, list | tuple) and source and all(isinstance(item, ndarray) for item in source):
        source, copy = (source, copy) if copy is False else (stack(source), None)
    if isinstance(source, ndarray):
        device, usm_type = source.device if device is None else get_device(device), usm_type or source.usm_type
        dtype = source.dtype if dtype is None else np.dtype(dtype)
        has_order = order is None or order in ("K", "A") or source.flags[str(order_like(source, order))]
        suits = has_order and (device, usm_type, dtype) == (source.device, source.usm_type, source.dtype)
        # A scalar cannot be written to, so as in NumPy, an array that is made of one is new.
        if suits and not copy and not isinstance(source, Scalar):
            return source
    if copy is False:
        raise ValueError("this cannot be made a device array without a copy")
    if isinstance(source, ndarray) and device == source.device:
        return _filled(empty_like(source, dtype, order, usm_type=usm_type), source)
    host = host_array(source, dtype)
    # Keeping the order of a broadcast array would make its repeated axis the fastest, which suits no kernel.
    order = order or ("A" if 0 in host.strides else "K")
    return ndarray._from_host(host, device_to_use(device), order, usm_type or "device")


@constructs(np.array)
@builtin("numpy.array")
def array(
    source: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    subok: bool = False,
    ndmin: int = 0,
    **options: Any,
) -> ndarray:
    """As `asarray`, but a new array by default."""
    result = asarray(source, dtype, copy=copy, **options)
    return result.reshape((1,) * (ndmin - result.ndim) + result.shape) if ndmin > result.ndim else result


@constructs(np.ascontiguousarray)
def ascontiguousarray(source: Any, dtype: DTypeLike | None = None, **placement: Any) -> ndarray:
    """As `asarray`, in row-major order and with at least one axis."""
    return array(source, dtype, copy=placement.pop("copy", None), order="C", ndmin=1, **placement)


def from_dlpack(
    source: Any, *, device: DeviceLike = None, usm_type: str | None = None, copy: bool | None = None
) -> ndarray:
    """Takes an array from any library. A view of one of our arrays comes back with no copy.

    Anything else is copied. A write to that copy would not reach its owner, so it is read-only unless `copy` is true.
    """
    if not needs_copy(source) and not isinstance(source := imported(source), ndarray):
        host = source if isinstance(source, np.ndarray) and is_bfloat16(source.dtype.type) else np.from_dlpack(source)
        source = own if (own := ndarray._adopted(host)) is not None else host
    try:
        result = asarray(source, device=device, usm_type=usm_type, copy=copy)
    except ValueError as problem:
        raise BufferError(problem) from None
    return result if copy or result is source else result._read_only()


def to_device(source: Any, device: DeviceLike = None, stream: Stream | None = None) -> ndarray:
    """As `asarray`, on a device or on a stream's."""
    return asarray(source, device=on_stream(stream, device))


def asnumpy(source: Any) -> NDArray[Any]:
    """Waits for all launches, and gives a copy of a device array on the host."""
    return source.asnumpy() if isinstance(source, ndarray) else np.asarray(source)


def device_array(shape: Any, dtype: DTypeLike | None = None, device: DeviceLike = None, **options: Any) -> ndarray:
    """As `empty`, with the device as the third argument."""
    return empty(shape, dtype, device=device, **options)


def device_array_like(prototype: Any, device: DeviceLike = None, **options: Any) -> ndarray:
    """As `empty_like`, with the device as the second argument."""
    return empty_like(prototype, device=device, **options)


def pinned_array(shape: Any, dtype: DTypeLike | None = None, device: DeviceLike = None) -> NDArray[Any]:
    """A NumPy array, with its elements unset, in host memory that the device's kernels use in place."""
    return np.asarray(empty(shape, dtype, device=device, usm_type="host"))

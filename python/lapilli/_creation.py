"""Makes device arrays, and copies them to and from the host.

Every constructor takes `device`, and `usm_type`: "device", "shared" or "host".
"""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._array import Shape, ndarray, order_like
from ._builtins import builtin
from ._devices import DeviceLike, device_to_use, get_device
from ._numpy.dispatch import adopted, host_array, implements
from ._numpy.expression import generate
from ._numpy.shapes import stack


def as_shape(shape: Any) -> Shape:
    extents = tuple(map(operator.index, shape if np.ndim(shape) else (shape,)))
    if any(extent < 0 for extent in extents):
        raise ValueError("negative dimensions are not allowed")
    return extents


@builtin("numpy.empty")
def empty(
    shape: Any,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    usm_type: str | None = None,
) -> ndarray:
    """An array whose elements have not been set. `usm_type` is "device", "shared" or "host"."""
    if order not in ("C", "F"):
        raise ValueError(f'the order is "C" or "F", not {order!r}')
    dtype = np.dtype(dtype)
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    return ndarray._empty(as_shape(shape), native, device_to_use(device), order, usm_type or "device")


@builtin("numpy.full")
def full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None, order: str = "C", **placement: Any) -> ndarray:
    """An array of one value. It takes `device` and `usm_type`."""
    value = fill_value if isinstance(fill_value, ndarray) else host_array(fill_value, dtype)
    result = empty(shape, value.dtype if dtype is None else dtype, order, **placement)
    if isinstance(value, np.ndarray) and value.ndim == 0 and not result._is_simulated:
        repeated = value.astype(result.dtype).tobytes() * 4
        if repeated == repeated[:4] * value.itemsize:
            result._memory.fill(int(np.frombuffer(repeated, np.uint32)[0]))
            return result
    result[...] = value
    return result


@builtin("numpy.zeros")
def zeros(shape: Any, dtype: DTypeLike | None = None, order: str = "C", **placement: Any) -> ndarray:
    """An array of zeros. It takes `device` and `usm_type`."""
    return full(shape, np.zeros((), dtype), None, order, **placement)


@builtin("numpy.ones")
def ones(shape: Any, dtype: DTypeLike | None = None, order: str = "C", **placement: Any) -> ndarray:
    """An array of ones. It takes `device` and `usm_type`."""
    return full(shape, np.ones((), dtype), None, order, **placement)


def _like(model: Any, dtype: DTypeLike | None, order: str, overrides: dict[str, Any]) -> dict[str, Any]:
    model = model if isinstance(model, ndarray) else np.asarray(model)
    like = {"shape": model.shape, "dtype": model.dtype if dtype is None else dtype, "order": order_like(model, order)}
    if isinstance(model, ndarray):
        like |= {"device": model.device, "usm_type": model.usm_type}
    return like | {name: value for name, value in overrides.items() if value is not None}


@implements(np.empty_like, launches=False)
def empty_like(model: Any, dtype: DTypeLike | None = None, order: str = "K", **overrides: Any) -> ndarray:
    return empty(**_like(model, dtype, order, overrides))


@implements(np.zeros_like, launches=False)
def zeros_like(model: Any, dtype: DTypeLike | None = None, order: str = "K", **overrides: Any) -> ndarray:
    return zeros(**_like(model, dtype, order, overrides))


@implements(np.ones_like, launches=False)
def ones_like(model: Any, dtype: DTypeLike | None = None, order: str = "K", **overrides: Any) -> ndarray:
    return ones(**_like(model, dtype, order, overrides))


@implements(np.full_like, launches=False)
def full_like(
    model: Any, fill_value: Any, dtype: DTypeLike | None = None, order: str = "K", **overrides: Any
) -> ndarray:
    return full(fill_value=fill_value, **_like(model, dtype, order, overrides))


def _is_computable(dtype: np.dtype[Any], placement: dict[str, Any]) -> bool:
    """Whether a sequence can be worked out on the device. Any other is NumPy's own, copied there."""
    return (
        dtype.kind in "iu"
        or dtype == np.float32
        or (dtype == np.float64 and "float64" in get_device(placement.get("device")).features)
    )


def _counted(i: Any, kind: Any, first: Any, second: Any) -> Any:
    return np.where(i == 1, second, first + kind(i) * (second - first))


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None, **placement: Any) -> ndarray:
    """The values of NumPy's `arange`. It takes `device` and `usm_type`."""
    start, stop, step = (
        np.asarray(x)[()] if isinstance(x, ndarray) else x
        for x in ((0, start, step) if stop is None else (start, stop, step))
    )
    dtype = np.result_type(*map(np.asarray, (start, stop, step)), np.int64) if dtype is None else np.dtype(dtype)
    if not _is_computable(dtype, placement) or (length := math.ceil((stop - start) / step)) < 3:
        return asarray(np.arange(start, stop, step, dtype=dtype), **placement)
    return generate(
        _counted, empty(length, dtype, **placement), dtype.type, dtype.type(start), dtype.type(start + step)
    )


def _spaced(i: Any, start: Any, step: Any, last: Any, stop: Any) -> Any:
    return np.where(i == last, stop, start.dtype.type(i) * step + start)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    **placement: Any,
) -> Any:
    """The values of NumPy's `linspace`. It takes `device` and `usm_type`."""
    start, stop = (x if type(x) in (int, float, complex) else np.asarray(x)[()] for x in (start, stop))
    exact, gaps = np.result_type(start, stop, 1.0), operator.index(num) - bool(endpoint)
    is_plain = (
        gaps > 0 and np.ndim(start) == np.ndim(stop) == 0 and np.dtype(exact if dtype is None else dtype).kind == "f"
    )
    if is_plain and _is_computable(exact, placement) and (step := (exact.type(stop) - exact.type(start)) / gaps):
        last = num - 1 if endpoint else -1
        values = generate(
            _spaced, empty(num, dtype or exact, **placement), exact.type(start), step, last, exact.type(stop)
        )
    else:
        host, step = np.linspace(start, stop, num, endpoint, retstep=True, dtype=dtype)
        values = asarray(host, **placement)
    return (values, step) if retstep else values


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None, order: str = "C", **placement: Any
) -> ndarray:
    """Ones on a diagonal. It takes `device` and `usm_type`."""
    result = zeros((N, N if M is None else M), dtype, order, **placement)
    result._view(result._layout().diagonal(k))[...] = 1
    return result


def identity(n: int, dtype: DTypeLike | None = None, **placement: Any) -> ndarray:
    """The identity matrix. It takes `device` and `usm_type`."""
    return eye(n, dtype=dtype, **placement)


def asarray(
    source: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    usm_type: str | None = None,
    copy: bool | None = None,
) -> ndarray:
    """Copies anything that NumPy takes to a device. A device array that already suits is given back."""
    if isinstance(source, list | tuple) and source and all(isinstance(item, ndarray) for item in source):
        source, copy = stack(source), copy and None
    if isinstance(source, ndarray):
        device, usm_type = source.device if device is None else get_device(device), usm_type or source.usm_type
        dtype = source.dtype if dtype is None else np.dtype(dtype)
        has_order = order in (None, "K", "A") or source.flags[order_like(source, order)]
        if not copy and has_order and (device, usm_type, dtype) == (source.device, source.usm_type, source.dtype):
            return source
    if copy is False:
        raise ValueError("this cannot be made a device array without a copy")
    if isinstance(source, ndarray) and device == source.device:
        result = empty(source.shape, dtype, order_like(source, order), device=device, usm_type=usm_type)
        result[...] = source
        return result
    return ndarray._from_host(host_array(source, dtype), device_to_use(device), order, usm_type or "device")


@builtin("numpy.array")
def array(source: Any, dtype: DTypeLike | None = None, *, copy: bool | None = True, **options: Any) -> ndarray:
    """As `asarray`, but a new array by default."""
    return asarray(source, dtype, copy=copy, **options)


def ascontiguousarray(source: Any, dtype: DTypeLike | None = None, **placement: Any) -> ndarray:
    """As `asarray`, in row-major order."""
    return asarray(source, dtype, "C", **placement)


def from_dlpack(
    source: Any, *, device: DeviceLike = None, usm_type: str | None = None, copy: bool | None = None
) -> ndarray:
    """Takes an array in host memory from any library. A view of a shared or host array comes back with no copy."""
    if not isinstance(source, ndarray):
        host = np.from_dlpack(source)
        source = own if (own := adopted(host)) is not None else host
    try:
        return asarray(source, device=device, usm_type=usm_type, copy=copy)
    except ValueError as problem:
        raise BufferError(problem) from None


def to_device(source: Any, device: DeviceLike = None) -> ndarray:
    """The same as `asarray`."""
    return asarray(source, device=device)


def asnumpy(source: Any) -> NDArray[Any]:
    """Waits for all launches, and gives a copy of a device array on the host."""
    return source.asnumpy() if isinstance(source, ndarray) else np.asarray(source)


device_array = empty
device_array_like = empty_like

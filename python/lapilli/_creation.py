"""Makes device arrays, and copies them to and from the host."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._array import Shape, ndarray
from ._builtins import builtin
from ._devices import DeviceLike, get_device
from ._kernel import essential
from ._work_item import global_id


def _shape(shape: Any) -> Shape:
    extents = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if any(extent < 0 for extent in extents):
        raise ValueError("negative dimensions are not allowed")
    return extents


def _check_usm_type(usm_type: str | None) -> None:
    if usm_type not in (None, "device"):
        raise ValueError(f'usm_type {usm_type!r} is not supported: arrays are "device" arrays')


@builtin("numpy.empty")
def empty(
    shape: Any,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    usm_type: str | None = None,
) -> ndarray:
    """An array whose elements have not been set."""
    _check_usm_type(usm_type)
    if order not in ("C", "F"):
        raise ValueError(f'the order is "C" or "F", not {order!r}')
    return ndarray._empty(_shape(shape), np.dtype(dtype).newbyteorder("="), get_device(device), order)


@builtin("numpy.full")
def full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None, order: str = "C", **placement: Any) -> ndarray:
    value = np.asarray(fill_value, dtype)
    result = empty(shape, value.dtype, order, **placement)
    word = (value.astype(result.dtype).tobytes() * 4)[:4]
    is_pattern = value.ndim == 0 and value.astype(result.dtype).tobytes() * 4 == word * value.itemsize
    if is_pattern and isinstance(result._memory, _native.Buffer):
        result._memory.fill(int(np.frombuffer(word, np.uint32)[0]))
    else:
        result[...] = value
    return result


@builtin("numpy.zeros")
def zeros(shape: Any, dtype: DTypeLike | None = None, order: str = "C", **placement: Any) -> ndarray:
    return full(shape, np.zeros((), dtype), None, order, **placement)


@builtin("numpy.ones")
def ones(shape: Any, dtype: DTypeLike | None = None, order: str = "C", **placement: Any) -> ndarray:
    return full(shape, np.ones((), dtype), None, order, **placement)


def _like(model: Any, dtype: DTypeLike | None, overrides: dict[str, Any]) -> dict[str, Any]:
    model = model if isinstance(model, ndarray) else np.asarray(model)
    return {
        "shape": model.shape,
        "dtype": model.dtype if dtype is None else dtype,
        "order": "F" if model.flags.f_contiguous and not model.flags.c_contiguous else "C",
        "device": model.device if isinstance(model, ndarray) else None,
    } | {name: value for name, value in overrides.items() if value is not None and value != "K"}


@builtin("numpy.empty_like")
def empty_like(model: Any, dtype: DTypeLike | None = None, **overrides: Any) -> ndarray:
    return empty(**_like(model, dtype, overrides))


@builtin("numpy.zeros_like")
def zeros_like(model: Any, dtype: DTypeLike | None = None, **overrides: Any) -> ndarray:
    return zeros(**_like(model, dtype, overrides))


@builtin("numpy.ones_like")
def ones_like(model: Any, dtype: DTypeLike | None = None, **overrides: Any) -> ndarray:
    return ones(**_like(model, dtype, overrides))


@builtin("numpy.full_like")
def full_like(model: Any, fill_value: Any, dtype: DTypeLike | None = None, **overrides: Any) -> ndarray:
    return full(fill_value=fill_value, **_like(model, dtype, overrides))


@essential
def _count(out: Any, first: Any, second: Any) -> None:
    i = global_id(0)
    out[i] = second if i == 1 else first + out.dtype.type(i) * (second - first)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None, **placement: Any) -> ndarray:
    """The values of NumPy's `arange`."""
    start, stop = (0, start) if stop is None else (start, stop)
    dtype = np.result_type(*map(np.asarray, (start, stop, step)), np.int64) if dtype is None else np.dtype(dtype)
    device, length = get_device(placement.get("device")), max(0, math.ceil((stop - start) / step))
    is_native = dtype.char in "ilILf" or (dtype == np.float64 and "float64" in device.features)
    if length < 3 or not is_native or device.index is None:
        return asarray(np.arange(start, stop, step, dtype=dtype), **placement)
    result = empty(length, dtype, **placement)
    _count.forall(length)(result, dtype.type(start), dtype.type(start + step))
    return result


def asarray(
    source: Any, dtype: DTypeLike | None = None, *, device: DeviceLike = None, usm_type: str | None = None
) -> ndarray:
    """Copies anything that NumPy takes to a device. A device array that already suits is given back."""
    _check_usm_type(usm_type)
    if isinstance(source, ndarray):
        device = source.device if device is None else get_device(device)
        if device == source.device and (dtype is None or dtype == source.dtype):
            return source
    return ndarray._from_host(np.asarray(source, dtype), get_device(device))


@builtin("numpy.array")
def array(source: Any, dtype: DTypeLike | None = None, **placement: Any) -> ndarray:
    """As `asarray`, but always a new array."""
    result = asarray(source, dtype, **placement)
    return result.copy() if result is source else result


def to_device(source: Any, device: DeviceLike = None) -> ndarray:
    return asarray(source, device=device)


def asnumpy(source: Any) -> NDArray[Any]:
    """Waits for all launches, and gives a copy of a device array on the host."""
    return np.asarray(source)


device_array = empty
device_array_like = empty_like

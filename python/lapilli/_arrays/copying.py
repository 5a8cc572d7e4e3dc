"""Copies, casts and assignment."""

import functools
import itertools
import math
import sys
import traceback
import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._jit.devices import DeviceLike, get_device
from .._jit.memory import host_array, unmasked
from .._jit.order import Shape, order_like
from .._language.dtypes import kind_of
from .._native import Buffer, prevent_replay
from .array import ndarray
from .dispatch import implements, imported, mask_of, on_device
from .expression import Expression
from .host_casts import note_cast
from .loops import same
from .ufuncs import cast, check_cast

_LARGE_BYTES = 1 << 20
"""From here on a kernel copies faster than a GPU's copy engine, which on an H200 reaches a quarter of the bandwidth."""


def as_bits(array: ndarray) -> ndarray:
    """A view whose elements are plain words. Moving those keeps every NaN, and needs no float64 on the device."""
    bits = _words(array.dtype.itemsize)
    return ndarray(array._memory, array._offset, array.shape, array.strides, bits, array._writable)


@functools.cache
def _words(size: int) -> np.dtype[Any]:
    word = np.dtype(f"u{math.gcd(size, 8)}")
    return word if word.itemsize == size else np.dtype([("words", word, size // word.itemsize)])


def host_shape(value: Any, dtype: np.dtype[Any]) -> Shape:
    """The shape of a value that is assigned to an array of this dtype. For records, a tuple is one element."""
    return host_array(value, dtype if dtype.names else None).shape


def _from_host(destination: ndarray, value: Any) -> ndarray | np.generic | None:
    """A value of the host in the destination's dtype: as a number, as a device array, or already assigned."""
    host = np.empty(host_shape(value, destination.dtype), destination.dtype)
    host[...] = value
    note_cast(value, host.dtype)
    if host.shape == destination.shape and destination._order() == "C":
        destination._write(host)
        return None
    if host.ndim == 0 and host.itemsize in (1, 2, 4, 8):
        return host.view(f"u{host.itemsize}")[()]  # type: ignore[return-value]
    return ndarray._from_host(host, destination.device)


def assign(destination: ndarray, value: Any) -> None:
    """`destination[...] = value`, for any value, which may overlap it."""
    if not destination._writable:
        raise ValueError("assignment destination is read-only")
    if isinstance(value, Expression):
        cast(value, destination.dtype).compute(destination)
        return
    if type(value) is ndarray and type(own := destination._memory) is type(value._memory) is Buffer:
        if own.index == value._memory.index:
            return _assign_array(destination, value)
    value = imported(value)
    if destination._is_simulated:
        destination._simulated()[...] = unmasked(value)
        return
    if not isinstance(value, ndarray) or value.device != destination.device:
        value = _from_host(destination, value)
    if isinstance(value, np.generic):
        Expression(same, (value,), value.dtype).compute(as_bits(destination))
    elif value is not None:
        _assign_array(destination, value)


def _users_level() -> int:
    """The `stacklevel` with which a warning of the caller's names the first line outside the package."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + len(list(itertools.takewhile(lambda frame: frame.f_globals.get("__package__") == __package__, frames)))


def _assign_array(destination: ndarray, source: ndarray) -> None:
    if source.dtype != destination.dtype:
        if source.dtype.names or destination.dtype.names:
            raise TypeError(f"cannot cast {source.dtype} to {destination.dtype} on a device")
        if source.dtype.kind == "c" and kind_of(destination.dtype) in "iuf":
            prevent_replay()
            warnings.warn(
                "Casting complex values to real discards the imaginary part",
                np.exceptions.ComplexWarning,
                _users_level(),
            )
        cast(source, destination.dtype).compute(destination)
    elif (
        source.shape == destination.shape
        and source._memory is not destination._memory
        and source.strides == destination.strides
        and source._order()
        and not (source.nbytes >= _LARGE_BYTES and source.device.is_gpu)
    ):
        destination._memory.copy_from(destination._offset, source._memory, source._offset, source.nbytes)
    else:
        bits = as_bits(source)
        Expression(same, (bits,), bits.dtype).compute(as_bits(destination))


def _has_order(array: ndarray, order: str) -> bool:
    if order == "A":
        return array._order() is not None
    return order == "K" or array.flags[str(order_like(array, order))]


@implements(np.copy, launches=False)
def copy(a: Any, order: str | None = "K", subok: bool = False) -> ndarray:
    array = on_device(a)
    return astype(array, array.dtype, order)


@implements(np.astype, launches=False)
def astype(
    x: Any,
    dtype: DTypeLike,
    order: str | None = "K",
    casting: Any = "unsafe",
    *,
    copy: bool = True,
    device: DeviceLike = None,
) -> ndarray:
    array, wanted, order = on_device(x), np.dtype(dtype), order or "K"
    if casting != "unsafe" or array.dtype.names:
        check_cast(array.dtype, wanted, casting)
    target = array.device if device is None else get_device(device)
    if not copy and (wanted, target) == (array.dtype, array.device) and _has_order(array, order):
        return array
    result = ndarray._empty(array.shape, wanted, target, order_like(array, order), array.usm_type)
    assign(result, array)
    return result


@implements(np.copyto, launches=False)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, ndarray | np.ndarray):
        raise TypeError(f"the destination of `copyto` must be an array, not {type(dst).__name__}")
    if type(src) in (int, float, complex):
        # NumPy has rules of its own for casting a Python number, which has no dtype.
        number, src = src, np.empty((), dst.dtype)
        np.copyto(src, number, casting)
    source = src if isinstance(src := imported(src), ndarray) else host_array(src)
    check_cast(source.dtype, dst.dtype, casting)
    if where is True:
        dst[...] = source
    elif isinstance(dst, np.ndarray):
        np.copyto(dst, np.asarray(source), casting, mask_of(where, source).asnumpy())
    else:
        dst[...] = np.where(mask_of(where, dst), on_device(source, dst).astype(dst.dtype, copy=False), dst)

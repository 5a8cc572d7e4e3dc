"""Copies, casts and assignment."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._array import ndarray, order_like
from .dispatch import host_array, implements, on_device
from .expression import Expression
from .loops import same
from .ufuncs import cast


def as_bits(array: ndarray) -> ndarray:
    """A view whose elements are plain words. Moving those keeps every NaN, and needs no float64 on the device."""
    word = np.dtype(f"u{math.gcd(array.itemsize, 8)}")
    bits = word if word.itemsize == array.itemsize else np.dtype([("words", word, array.itemsize // word.itemsize)])
    return ndarray(array._memory, array._offset, array.shape, array.strides, bits, array._writable)


def _from_host(destination: ndarray, value: Any) -> ndarray | np.generic | None:
    """A value of the host in the destination's dtype: as a number, as a device array, or already assigned."""
    shape = host_array(value, destination.dtype if destination.dtype.names else None).shape
    host = np.empty(shape, destination.dtype)
    host[...] = value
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
    if destination._is_simulated:
        destination._simulated()[...] = value
        return
    if not isinstance(value, ndarray) or value.device != destination.device:
        value = _from_host(destination, value)
    if isinstance(value, np.generic):
        Expression(same, (value,), value.dtype).compute(as_bits(destination))
    elif value is not None:
        _assign_array(destination, value)


def _assign_array(destination: ndarray, source: ndarray) -> None:
    if source.dtype != destination.dtype:
        if source.dtype.names or destination.dtype.names:
            raise TypeError(f"cannot cast {source.dtype} to {destination.dtype} on a device")
        if source.dtype.kind == "c" and destination.dtype.kind in "iuf":
            warnings.warn("Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning, 5)
        cast(source, destination.dtype).compute(destination)
    elif (
        source.shape == destination.shape
        and source._memory is not destination._memory
        and destination._order() == (source._order() or "none")
    ):
        destination._memory.copy_from(destination._offset, source._memory, source._offset, source.nbytes)
    else:
        bits = as_bits(source)
        Expression(same, (bits,), bits.dtype).compute(as_bits(destination))


@implements(np.copy, launches=False)
def copy(a: Any, order: str = "K") -> ndarray:
    array = on_device(a)
    return astype(array, array.dtype, order)


@implements(np.astype, launches=False)
def astype(x: Any, dtype: DTypeLike, order: str = "K", casting: Any = "unsafe", *, copy: bool = True) -> ndarray:
    array, wanted = on_device(x), np.dtype(dtype)
    if not np.can_cast(array.dtype, wanted, casting):
        raise TypeError(f"cannot cast {array.dtype} to {wanted} with casting rule {casting!r}")
    if not copy and wanted == array.dtype and (order in "KA" or array.flags[order]):
        return array
    result = array._sibling(array.shape, wanted.newbyteorder("="), order_like(array, order))
    assign(result, array)
    return result


@implements(np.copyto, launches=False)
def copyto(dst: Any, src: Any, casting: Any = "same_kind") -> None:
    dtype = np.result_type(src, dst.dtype) if type(src) in (int, float, complex) else on_device(src, dst).dtype
    if not np.can_cast(dtype, dst.dtype, casting):
        raise TypeError(f"cannot cast {dtype} to {dst.dtype} with casting rule {casting!r}")
    dst[...] = src

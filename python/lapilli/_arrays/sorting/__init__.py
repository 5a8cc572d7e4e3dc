"""NumPy's sorts. Every one is stable, whatever `kind` asks for, and a partition is a whole sort."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._language.dtypes import kind_of
from ..array import ndarray
from ..copying import as_bits
from ..dispatch import by_numpy, implements, missing, on_device
from ..indexing import take_along_axis
from ..shapes import flip, moveaxis, together
from ..ufuncs import mapped
from . import bitonic, radix
from .keys import coding_of


def _canonical(x: Any) -> Any:
    """Gives one bit pattern to values that tie, so that they keep their order."""
    return x.dtype.type(np.nan) if x != x else abs(x) if x == 0 else x


def _nan_parts(z: Any) -> Any:
    return 2 * int(np.isnan(z.real)) + int(np.isnan(z.imag))


def precedes(a: Any, b: Any) -> Any:
    """In a kernel, whether one number is sorted before another."""
    if not isinstance(a, (np.complex64, np.complex128)):
        return a < b or (b != b and a == a)
    if _nan_parts(a) != _nan_parts(b):
        return _nan_parts(a) < _nan_parts(b)
    return a.real < b.real or (not a.real > b.real and a.imag < b.imag)


def _by_kernels(array: ndarray, axis: int, gives_places: bool) -> ndarray:
    if not array.size:
        return array._sibling(array.shape, np.int64 if gives_places else array.dtype)
    moved = array if axis == array.ndim - 1 else moveaxis(array, axis, -1)
    words = as_bits(moved if moved._is_row_major else moved.copy()).reshape(-1, moved.shape[-1])
    method = bitonic if words.shape[1] <= bitonic.capacity(array.device, array.dtype) else radix
    rows: ndarray = method.sort(words, coding_of(array.dtype), gives_places)
    result: ndarray = (rows if gives_places else rows.view(array.dtype)).reshape(moved.shape)
    return result if moved is array else moveaxis(result, -1, axis).copy()


def _places(array: ndarray, axis: int) -> Any:
    if array._is_simulated:
        return by_numpy(np.argsort, (array, axis), {"stable": True})
    if array.dtype.kind == "c":
        nans = mapped(_nan_parts, (array,), (array.dtype,), np.dtype(np.uint8)).compute()
        return lexsort((array.imag, array.real, nans), axis)
    if kind_of(array.dtype) == "f":
        array = mapped(_canonical, (array,), (array.dtype,), array.dtype).compute()
    return _by_kernels(array, axis, gives_places=True)


def _operand(a: Any, axis: int | None, kind: Any, order: Any, stable: bool | None) -> tuple[ndarray, int]:
    array = on_device(a)
    if order is not None or array.dtype.names:
        raise TypeError(missing("sort` of records, or by `order"))
    # NumPy checks the options.
    np.sort(np.empty(0), kind=kind, stable=stable)
    return (array.reshape(-1), 0) if axis is None else (array, normalize_axis_index(axis, array.ndim))


@implements(np.sort, launches=False)
def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Any:
    array, axis = _operand(a, axis, kind, order, stable)
    # Only the signs of zeros and the payloads of NaNs could show that the bits were sorted, and not the values.
    shows_ties = kind_of(array.dtype) == "f" and (stable or (kind or "q")[0] in "smSM")
    if shows_ties or array.dtype.kind == "c" or array._is_simulated:
        return take_along_axis(array, argsort(array, axis, descending=descending), axis)
    result = _by_kernels(array, axis, gives_places=False)
    return flip(result, axis).copy() if descending else result


@implements(np.argsort, launches=False)
def argsort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Any:
    array = on_device(a)
    array, axis = _operand(array if array.ndim else array.reshape(1), axis, kind, order, stable)
    if descending:
        # Reversing both the input and the result keeps ties in their order.
        return (array.shape[axis] - 1) - flip(_places(flip(array, axis), axis), axis)
    return _places(array, axis)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Any:
    if isinstance(keys, ndarray) and keys.ndim:
        keys = [keys[row, ...] for row in range(len(keys))]
    if not (keys := together(keys)):
        raise TypeError("need a sequence of at least one key")
    if any(key.shape != keys[0].shape for key in keys):
        raise ValueError("all keys need to be the same shape")
    if not keys[0].ndim:
        return argsort(keys[0]).reshape(())._as_result()
    places = argsort(keys[0], operator.index(axis))
    for key in keys[1:]:
        places = take_along_axis(places, argsort(take_along_axis(key, places, axis), axis), axis)
    return places


def _partitioned(a: Any, kth: Any, axis: int | None, kind: str, order: Any) -> tuple[ndarray, int]:
    array, axis = _operand(a, axis, None, order, None)
    if kind != "introselect":
        raise ValueError(f'the kind of a partition is "introselect", not {kind!r}')
    ranks, length = np.asarray(kth), array.shape[axis]
    if ranks.dtype.kind not in "iu":
        raise TypeError(f"`kth` must hold integers, not {ranks.dtype}")
    if ranks.ndim > 1 or (array.size and ((ranks < -length) | (ranks >= length)).any()):
        raise ValueError(f"kth {ranks} is out of bounds for an axis of {length}")
    return array, axis


@implements(np.partition, launches=False)
def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None) -> Any:
    return sort(*_partitioned(a, kth, axis, kind, order))


@implements(np.argpartition, launches=False)
def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None) -> Any:
    return argsort(*_partitioned(a, kth, axis, kind, order))

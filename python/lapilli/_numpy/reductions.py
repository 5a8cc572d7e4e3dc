"""NumPy's reductions and scans. A reduction over every axis gives an array with none, which stays on the device."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from .._array import Shape, contiguous_strides, ndarray
from . import folding
from .dispatch import implements, on_device
from .folding import Fold, reader, with_three_axes
from .ufuncs import cast, into, lazily

_NOWHERE = 2**63 - 1


def _axes(array: ndarray, axis: Any) -> tuple[int, ...]:
    if axis is None or (array.ndim == 0 and axis in (0, -1)):
        return tuple(range(array.ndim))
    return tuple(sorted(normalize_axis_tuple(axis, array.ndim)))


def _remaining(array: ndarray, axes: tuple[int, ...], keepdims: bool) -> Shape:
    return tuple(
        1 if axis in axes else extent for axis, extent in enumerate(array.shape) if keepdims or axis not in axes
    )


def _gathered(array: ndarray, axes: tuple[int, ...]) -> ndarray:
    """A view or a copy with three axes, of which the middle one runs through `axes` in any order."""
    if axes and axes[-1] - axes[0] == len(axes) - 1 and array._is_row_major:
        return with_three_axes(array, axes[0], axes[-1] + 1)
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    folded = sorted(axes, key=lambda axis: -abs(array.strides[axis]))
    step = abs(array.strides[folded[-1]]) if folded else 0
    # Axes that are finer than the reduced ones stay after them, so that neighbouring work-items read neighbours.
    first = next((at for at, axis in enumerate(kept) if abs(array.strides[axis]) < step), len(kept))
    return with_three_axes(array.transpose([*kept[:first], *folded, *kept[first:]]), first, first + len(folded))


def _folded(ufunc: np.ufunc, array: ndarray, axis: Any, dtype: np.dtype[Any], keepdims: bool) -> ndarray:
    """The result is in the dtype in which it was combined."""
    axes, fold = _axes(array, axis), Fold.of(ufunc, dtype)
    if ufunc.identity is None and any(array.shape[axis] == 0 for axis in axes):
        raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
    result = folding.reduce(_gathered(array, axes), fold, reader(array.dtype, dtype, fold.identity.dtype))
    shape = _remaining(array, axes, keepdims)
    return ndarray(result._memory, 0, shape, contiguous_strides(shape, result.itemsize), result.dtype, True)


def _reduce(
    ufunc: np.ufunc, array: ndarray, axis: Any, dtype: np.dtype[Any], out: Any, keepdims: bool, initial: Any = None
) -> Any:
    if initial is None:
        result = _folded(ufunc, array, axis, dtype, keepdims)
        return into(out, result if result.dtype == dtype else result.astype(dtype), "unsafe")
    if array.size:
        return into(
            out,
            cast(lazily(ufunc, _folded(ufunc, array, axis, dtype, keepdims), dtype.type(initial)), dtype).compute(),
            "unsafe",
        )
    return into(
        out, on_device(np.full(_remaining(array, _axes(array, axis), keepdims), initial, dtype), array), "unsafe"
    )


def _total_type(array: ndarray, dtype: DTypeLike | None, out: Any) -> np.dtype[Any]:
    if dtype is not None or out is not None:
        return np.dtype(out.dtype if dtype is None else dtype)
    return np.dtype({"b": np.int64, "i": np.int64, "u": np.uint64}.get(array.dtype.kind, array.dtype))


@implements(np.sum)
def sum(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    array = on_device(a)
    return _reduce(np.add, array, axis, _total_type(array, dtype, out), out, keepdims, initial)


@implements(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    array = on_device(a)
    return _reduce(np.multiply, array, axis, _total_type(array, dtype, out), out, keepdims, initial)


@implements(np.min, np.amin)
def min(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
    array = on_device(a)
    return _reduce(np.minimum, array, axis, array.dtype, out, keepdims, initial)


@implements(np.max, np.amax)
def max(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
    array = on_device(a)
    return _reduce(np.maximum, array, axis, array.dtype, out, keepdims, initial)


@implements(np.any)
def any_(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return _reduce(np.logical_or, on_device(a), axis, np.dtype(bool), out, keepdims)


@implements(np.all)
def all_(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return _reduce(np.logical_and, on_device(a), axis, np.dtype(bool), out, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum(on_device(a).astype(bool, copy=False), axis, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return into(out, lazily(np.subtract, max(a, axis, keepdims=keepdims), min(a, axis, keepdims=keepdims)))


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Any:
    return sum(on_device(a).diagonal(offset, axis1, axis2), -1, dtype)


def _mean_type(array: ndarray, dtype: DTypeLike | None) -> np.dtype[Any]:
    return np.dtype((np.float64 if array.dtype.kind in "biu" else array.dtype) if dtype is None else dtype)


def _average(array: ndarray, axis: Any, dtype: np.dtype[Any], keepdims: bool, ddof: float = 0) -> Any:
    count = math.prod(array.shape[axis] for axis in _axes(array, axis)) - ddof
    return cast(
        lazily(np.divide, _folded(np.add, array, axis, dtype, keepdims), float(count if count > 0 else 0)), dtype
    )


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: DTypeLike | None = None, out: Any = None, keepdims: bool = False) -> Any:
    array = on_device(a)
    return into(out, _average(array, axis, _mean_type(array, dtype), keepdims).compute(), "unsafe")


@implements(np.var)
def var(
    a: Any, axis: Any = None, dtype: DTypeLike | None = None, out: Any = None, ddof: float = 0, keepdims: bool = False
) -> Any:
    array = on_device(a)
    wanted = _mean_type(array, dtype)
    deviation = lazily(np.subtract, array, mean(array, axis, np.promote_types(wanted, np.float32), keepdims=True))
    squares = lazily(np.square, lazily(np.absolute, deviation)).compute()
    return into(
        out, cast(_average(squares, axis, squares.dtype, keepdims, ddof), np.finfo(wanted).dtype).compute(), "unsafe"
    )


@implements(np.std)
def std(
    a: Any, axis: Any = None, dtype: DTypeLike | None = None, out: Any = None, ddof: float = 0, keepdims: bool = False
) -> Any:
    return into(out, lazily(np.sqrt, var(a, axis, dtype, None, ddof, keepdims)).compute(), "unsafe")


def _place_of_best(x: Any, best: Any, a: int, r: int, b: int) -> Any:
    """If any element is a NaN, so is the best."""
    value = x[a, r, b]
    return np.int64(r if value == best[a, 0, b] or value != value else _NOWHERE)


def _place_of(ufunc: np.ufunc, a: Any, axis: int | None, out: Any, keepdims: bool) -> Any:
    array = on_device(a)
    axes = _axes(array, axis if axis is None else axis.__index__())
    x = with_three_axes(array, axes[0], axes[-1] + 1) if axes else array.reshape(1, 1, 1)
    if x.shape[1] == 0:
        raise ValueError("attempt to get the place of an extreme of an empty sequence")
    best = _folded(ufunc, x, 1, array.dtype, keepdims=True)
    places = folding.reduce(x, Fold.of(np.minimum, np.dtype(np.int64)), _place_of_best, best)
    return into(out, places.reshape(_remaining(array, axes, keepdims)))


@implements(np.argmin)
def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return _place_of(np.minimum, a, axis, out, keepdims)


@implements(np.argmax)
def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return _place_of(np.maximum, a, axis, out, keepdims)


def _accumulate(ufunc: np.ufunc, a: Any, axis: int | None, dtype: DTypeLike | None, out: Any) -> Any:
    array = on_device(a)
    array = array.reshape(-1) if axis is None or array.ndim == 0 else array
    axis, wanted = normalize_axis_index(axis or 0, array.ndim), _total_type(array, dtype, out)
    fold = Fold.of(ufunc, wanted)
    read = reader(array.dtype, wanted, fold.identity.dtype)
    return into(
        out, folding.scan(with_three_axes(array, axis, axis + 1), fold, read, wanted).reshape(array.shape), "unsafe"
    )


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Any:
    return _accumulate(np.add, a, axis, dtype, out)


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Any:
    return _accumulate(np.multiply, a, axis, dtype, out)

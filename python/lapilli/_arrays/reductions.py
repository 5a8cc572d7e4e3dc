"""NumPy's reductions and scans. A reduction over every axis gives a scalar, which stays on the device."""

import builtins
import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from .._jit.order import Shape, contiguous_strides
from .._language.dtypes import finfo, is_half, kind_of, widened
from . import folding
from .array import ndarray
from .dispatch import Function, implements, mask_of, named_as, on_device
from .expression import Expression
from .folding import Fold, reader, with_three_axes
from .shapes import broadcast_to, concatenate
from .ufuncs import call, cast, choice, dtype_of_out, into, lazily, prepared

_PLACE = np.dtype(np.int64)
_NOWHERE = 2**63 - 1
# The associative ufuncs that have an identity. That of `gcd` and `hypot` drops a sign, which would show in a scan.
_SCANNED = (
    "add multiply minimum maximum fmin fmax logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor "
    "logaddexp logaddexp2"
).split()


def axes_of(array: ndarray, axis: Any) -> tuple[int, ...]:
    if type(axis) is int and array.ndim:
        return (normalize_axis_index(axis, array.ndim),)
    if axis is None or (array.ndim == 0 and axis in (0, -1)):
        return tuple(range(array.ndim))
    return tuple(sorted(normalize_axis_tuple(axis, array.ndim)))


def remaining(array: ndarray, axes: tuple[int, ...], keepdims: bool) -> Shape:
    return _without(array.shape, axes, bool(keepdims))


@functools.lru_cache(256)
def _without(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape) if keepdims or axis not in axes)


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
    axes, fold = axes_of(array, axis), Fold.of(ufunc, dtype)
    if ufunc.identity is None and builtins.any(array.shape[axis] == 0 for axis in axes):
        raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
    result = folding.reduce(_gathered(array, axes), fold, reader(array.dtype, dtype, fold.identity.dtype))
    return _shaped(result, remaining(array, axes, keepdims))


def _shaped(result: ndarray, shape: Shape) -> ndarray:
    dtype = result.dtype
    return ndarray(result._memory, 0, shape, contiguous_strides(shape, dtype.itemsize), dtype, True)


def sum_of_terms(term: Function, array: ndarray, axis: Any, dtype: np.dtype[Any], keepdims: bool) -> ndarray:
    """That of a function of each element, which needs no array of its own. 16-bit floats are summed as float32."""
    axes, fold = axes_of(array, axis), Fold.of(np.add, dtype)
    read = folding.term_reader(term, reader(array.dtype), fold.identity.dtype)
    return _shaped(folding.reduce(_gathered(array, axes), fold, read), remaining(array, axes, keepdims))


def _square(x: Any, centre: Any = 0) -> Any:
    gap = x - centre
    return gap.real * gap.real + gap.imag * gap.imag if isinstance(gap, (np.complex64, np.complex128)) else gap * gap


def sum_of_squares(
    array: ndarray, axis: Any, dtype: np.dtype[Any], keepdims: bool, is_centred: bool = False
) -> ndarray:
    """That of the sizes of the elements, or of their distances from their mean, in the real type of inexact `dtype`."""
    axes, fold = axes_of(array, axis), Fold.of(np.add, dtype)
    x, read, centre = _gathered(array, axes), reader(array.dtype, dtype, fold.identity.dtype), None
    if is_centred:
        centre = folding.reduce(x, fold, read)
        centre /= float(x.shape[1])
    real = fold.identity.real.dtype
    total = folding.reduce(x, Fold.of(np.add, real), folding.term_reader(_square, read, real), centre)
    return _shaped(total, remaining(array, axes, keepdims))


def _loop_type(ufunc: np.ufunc, array: ndarray, dtype: DTypeLike | None, out: Any) -> np.dtype[Any]:
    """The dtype in which NumPy combines the elements. That of `out` takes part in the promotion, and does not decide it."""
    wanted = None if dtype is None else np.dtype(dtype)
    return _resolved(ufunc, array.dtype, wanted, None if out is None else dtype_of_out(out))


@functools.lru_cache(256)
def _resolved(ufunc: np.ufunc, own: np.dtype[Any], wanted: Any, of_out: Any) -> np.dtype[Any]:
    signature = (wanted, None, None)
    return ufunc.resolve_dtypes((of_out, own, None), signature=signature, reduction=True, casting="unsafe")[0]


def _selected(array: ndarray, where: Any, dtype: np.dtype[Any], neutral: Any) -> ndarray:
    """The array with a value that changes no result in place of each element that `where` leaves out."""
    if where is True:
        return array
    mask = broadcast_to(mask_of(where, array), array.shape)
    return choice(mask, cast(array, dtype), dtype.type(neutral)).compute()


def reduce(
    ufunc: np.ufunc, a: Any, axis: Any, dtype: DTypeLike | None, out: Any, keepdims: bool, initial: Any, where: Any
) -> Any:
    array = on_device(a, out, where)
    dtype = _loop_type(ufunc, array, dtype, out)
    if initial is not None and np.ndim(initial):
        raise ValueError("`initial` must be one number")
    if where is not True and ufunc.identity is None and initial is None:
        raise ValueError(f"reduction operation {ufunc.__name__} has no identity, so `where` needs `initial`")
    if where is not True:
        array = _selected(array, where, dtype, initial if ufunc.identity is None else Fold.of(ufunc, dtype).identity)
    if initial is None:
        result = _folded(ufunc, array, axis, dtype, keepdims)
        result = result if result.dtype == dtype else result.astype(dtype)
    elif array.size:
        result = cast(lazily(ufunc, _folded(ufunc, array, axis, dtype, keepdims), dtype.type(initial)), dtype).compute()
    else:
        result = array._sibling(remaining(array, axes_of(array, axis), keepdims), dtype)
        result.fill(dtype.type(initial))
    return into(out, result, "unsafe")


@implements(np.sum)
def sum(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(np.add, a, axis, dtype, out, keepdims, initial, where)


@implements(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(np.multiply, a, axis, dtype, out, keepdims, initial, where)


@implements(np.min, np.amin)
def min(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return reduce(np.minimum, a, axis, None, out, keepdims, initial, where)


@implements(np.max, np.amax)
def max(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return reduce(np.maximum, a, axis, None, out, keepdims, initial, where)


@implements(np.any)
def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    return reduce(np.logical_or, a, axis, bool, out, keepdims, None, where)


@implements(np.all)
def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    return reduce(np.logical_and, a, axis, bool, out, keepdims, None, where)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum(on_device(a).astype(bool, copy=False), axis, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    array = on_device(a, out)
    # As in NumPy, the maximum goes through `out`, so a wider `out` keeps the difference from wrapping.
    least = min(array, axis, keepdims=keepdims)
    return call(np.subtract, max(array, axis, out, keepdims), least, out=out)


@implements(np.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None, out: Any = None
) -> Any:
    return sum(on_device(a, out).diagonal(offset, axis1, axis2), -1, dtype, out)


def _mean_type(array: ndarray, dtype: DTypeLike | None, out: Any) -> np.dtype[Any]:
    return _loop_type(np.add, array, np.float64 if dtype is None and array.dtype.kind in "biu" else dtype, out)


def _average(
    array: ndarray, axis: Any, dtype: np.dtype[Any], out: Any, keepdims: bool, where: Any, ddof: float = 0
) -> Expression:
    """The sum in `dtype`, over the number of its terms less `ddof`."""
    total: Any = _folded(np.add, _selected(array, where, dtype, 0), axis, dtype, keepdims)
    if out is not None:
        if total.shape != np.shape(out):
            raise ValueError(f"`out` has shape {np.shape(out)}, and the result {total.shape}")
        # NumPy stores the sum in `out` and divides it there, which shows if `out` holds integers.
        total = cast(total, dtype := dtype_of_out(out))
    count: Any
    if where is True:
        count = float(math.prod(array.shape[axis] for axis in axes_of(array, axis)) - ddof)
        count = count if count > 0 else 0.0
    else:
        terms = sum(broadcast_to(mask_of(where, array), array.shape), axis, keepdims=keepdims)
        real = finfo(np.result_type(total.dtype, np.float32)).dtype
        count = lazily(np.maximum, lazily(np.subtract, cast(terms, real), float(ddof)), 0)
    return cast(lazily(np.divide, total, count), dtype)


@implements(np.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    array = on_device(a, out, where)
    return into(out, _average(array, axis, _mean_type(array, dtype, out), out, keepdims, where))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    array = on_device(a, weights)
    if weights is None:
        mean = array.mean(axis, keepdims=keepdims)
        total: Any = np.asarray(array.size / (mean.size or 1), mean.dtype)
    else:
        weights = on_device(weights, array)
        if weights.shape != array.shape:
            if axis is None:
                raise TypeError("`axis` must be given when the shapes of the array and the weights differ")
            axes = normalize_axis_tuple(axis, array.ndim)
            if weights.shape != tuple(array.shape[each] for each in axes):
                raise ValueError("the weights must have the shape of the array along `axis`")
            spread = [extent if each in axes else 1 for each, extent in enumerate(array.shape)]
            weights = weights.transpose(np.argsort(axes).tolist()).reshape(spread)
        dtype = np.result_type(array.dtype, weights.dtype, *[np.float64] * (array.dtype.kind in "biu"))
        total = weights.sum(axis, dtype, keepdims=keepdims)
        if not total.all():
            raise ZeroDivisionError("the weights sum to zero")
        mean = lazily(np.multiply, array, weights, dtype=dtype).compute().sum(axis, keepdims=keepdims) / total
    return (mean, into(None, broadcast_to(on_device(total, array), mean.shape).copy())) if returned else mean


@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    if correction is not None and ddof != 0:
        raise ValueError("`ddof` and `correction` cannot both be given")
    array = on_device(a, out, where)
    wanted = _mean_type(array, dtype, None)
    # A 16-bit float is worked on as float32, in which the squares do not overflow.
    wide = widened(wanted)
    if dtype is None and out is None and mean is None and where is True:
        count = math.prod(array.shape[each] for each in axes_of(array, axis)) - (correction or ddof)
        total = sum_of_squares(array, axis, wide, keepdims, is_centred=True)
        return into(None, cast(lazily(np.divide, total, builtins.max(float(count), 0.0)), finfo(wanted).dtype))
    centre = _average(array, axis, wide, None, True, where).compute() if mean is None else mean
    deviation = lazily(np.subtract, *prepared((array, centre)))
    squares = lazily(np.square, lazily(np.absolute, deviation)).compute()
    if dtype is None:
        wide = _mean_type(squares, None, out)
        wanted = wanted if is_half(wanted.type) else wide
    variance = _average(squares, axis, wide, out, keepdims, where, ddof if correction is None else correction)
    return into(out, cast(variance, wanted) if out is None else variance)


@implements(np.std)
def std(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    variance = var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction)
    if out is not None or variance.ndim:
        return call(np.sqrt, variance, out=variance)
    return into(None, cast(lazily(np.sqrt, variance), variance.dtype))


def _place_of_best(x: Any, best: Any, a: int, r: int, b: int) -> Any:
    """If any element is a NaN, so is the best."""
    value = x[a, r, b]
    return np.int64(r if value == best[a, 0, b] or value != value else _NOWHERE)


@functools.cache
def _ranking(is_float: bool, seeks_greatest: bool) -> Function:
    """Reads an int64 with an element's rank above its place, so that one pass finds the first of the best."""

    def ranked(x: Any, extra: None, a: int, r: int, b: int) -> Any:
        value = x[a, r, b]
        if is_float:
            size: Any = np.int64(abs(value).view(np.int32))
            rank = -size if value < 0 else size
        else:
            rank = np.int64(value)
        rank = -(2**31) if value != value else ~rank if seeks_greatest else rank
        return np.int64(rank << 32 | r)

    return ranked


def _place_of(ufunc: np.ufunc, a: Any, axis: int | None, out: Any, keepdims: bool) -> Any:
    array = on_device(a)
    axes = axes_of(array, axis if axis is None else operator.index(axis))
    x = with_three_axes(array, axes[0], axes[-1] + 1) if axes else array.reshape(1, 1, 1)
    if x.shape[1] == 0:
        raise ValueError("attempt to get the place of an extreme of an empty sequence")
    shape, fold = remaining(array, axes, keepdims), Fold.of(np.minimum, _PLACE)
    if x.itemsize <= 4 and x.dtype != np.uint32 and x.shape[1] <= 2**32:
        ranked = folding.reduce(x, fold, _ranking(kind_of(x.dtype) == "f", ufunc is np.maximum))
        return into(out, lazily(np.bitwise_and, _shaped(ranked, shape), 2**32 - 1).compute())
    best = _folded(ufunc, x, 1, array.dtype, keepdims=True)
    return into(out, _shaped(folding.reduce(x, fold, _place_of_best, best), shape))


@implements(np.argmin)
def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return _place_of(np.minimum, a, axis, out, keepdims)


@implements(np.argmax)
def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    return _place_of(np.maximum, a, axis, out, keepdims)


def _accumulate(ufunc: np.ufunc, a: Any, axis: int | None, dtype: DTypeLike | None, out: Any) -> Any:
    array = on_device(a)
    array = array.reshape(-1) if axis is None or array.ndim == 0 else array
    axis, wanted = normalize_axis_index(axis or 0, array.ndim), _loop_type(ufunc, array, dtype, out)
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


def _cumulative(original: Function, ufunc: np.ufunc) -> Function:
    def cumulative(
        x: Any,
        /,
        *,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        include_initial: bool = False,
    ) -> Any:
        if axis is None and np.ndim(x) > 1:
            raise ValueError("an array with more than one axis needs `axis`")
        if not include_initial:
            return _accumulate(ufunc, x, axis, dtype, out)
        totals = _accumulate(ufunc, x, axis, _loop_type(ufunc, on_device(x), dtype, out), None)
        first = np.full(remaining(totals, axes_of(totals, axis), True), ufunc.identity, totals.dtype)
        return into(out, concatenate([first, totals], axis), "unsafe")

    return named_as(original, cumulative)


cumulative_sum, cumulative_prod = _cumulative(np.cumulative_sum, np.add), _cumulative(np.cumulative_prod, np.multiply)


def _implement_reduce(ufunc: np.ufunc) -> None:
    @implements(ufunc.reduce)
    def of_ufunc(
        array: Any,
        axis: Any = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return reduce(ufunc, array, axis, dtype, out, keepdims, initial, where)


def _implement_accumulate(ufunc: np.ufunc) -> None:
    @implements(ufunc.accumulate)
    def accumulate(array: Any, axis: int | None = 0, dtype: DTypeLike | None = None, out: Any = None) -> Any:
        if np.ndim(array) == 0 or (axis is None and np.ndim(array) > 1):
            raise ValueError("`accumulate` works along exactly one axis")
        return _accumulate(ufunc, array, axis, dtype, out)


for _name in _SCANNED:
    _implement_accumulate(getattr(np, _name))
for _name in (*_SCANNED, "gcd", "hypot"):
    _implement_reduce(getattr(np, _name))

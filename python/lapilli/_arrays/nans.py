"""Reductions and scans that skip NaNs."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._language.dtypes import finfo, kind_of
from . import reductions
from .array import ndarray
from .dispatch import Function, implements, mask_of, named_as, on_device
from .shapes import broadcast_to
from .ufuncs import call, cast, choice, into, lazily


def _replaced(array: ndarray, value: Any) -> ndarray:
    return choice(lazily(np.isnan, array), value, array).compute() if kind_of(array.dtype) in "fc" else array


def _with_neutral(original: Function, plain: Function, neutral: int) -> Function:
    def skipping(a: Any, *args: Any, **options: Any) -> Any:
        return plain(_replaced(on_device(a), neutral), *args, **options)

    return named_as(original, skipping)


def _extreme(original: Function, ufunc: np.ufunc) -> Function:
    def extreme(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        return reductions.reduce(ufunc, a, axis, None, out, keepdims, initial, where)

    return named_as(original, extreme)


def _place_of(original: Function, plain: Function, worst: float) -> Function:
    def place(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
        array = on_device(a)
        if array.size and (array != array).all(axis).any():
            raise ValueError("All-NaN slice encountered")
        return plain(_replaced(array, worst), axis, out, keepdims=keepdims)

    return named_as(original, place)


nansum, nanprod = _with_neutral(np.nansum, reductions.sum, 0), _with_neutral(np.nanprod, reductions.prod, 1)
nancumsum = _with_neutral(np.nancumsum, reductions.cumsum, 0)
nancumprod = _with_neutral(np.nancumprod, reductions.cumprod, 1)
nanmin, nanmax = _extreme(np.nanmin, np.fmin), _extreme(np.nanmax, np.fmax)
nanargmin, nanargmax = (
    _place_of(np.nanargmin, reductions.argmin, np.inf),
    _place_of(np.nanargmax, reductions.argmax, -np.inf),
)


def _counted(array: ndarray, where: Any, dtype: DTypeLike | None, out: Any) -> Any:
    """The `where` for an average that skips NaNs."""
    if kind_of(array.dtype) not in "fc":
        return where
    if any(kind_of(np.dtype(own)) not in "fc" for own in (dtype, getattr(out, "dtype", None))):
        raise TypeError("for an inexact array, `dtype` and `out` must be inexact")
    return array == array if where is True else (array == array) & broadcast_to(mask_of(where, array), array.shape)


def _or_zero(x: Any) -> Any:
    return x if x == x else 0


def _is_number(x: Any) -> Any:
    return x == x


@implements(np.nanmean)
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    array = on_device(a, out, where)
    if array.dtype.kind == "f" and where is True and dtype is None and out is None:
        total = reductions.sum_of_terms(_or_zero, array, axis, array.dtype, keepdims)
        count = reductions.sum_of_terms(_is_number, array, axis, np.dtype(np.int64), keepdims)
        return into(None, cast(lazily(np.divide, total, cast(count, total.dtype)), array.dtype))
    return reductions.mean(array, axis, dtype, out, keepdims, where=_counted(array, where, dtype, out))


def _spread(original: Function, plain: Function) -> Function:
    def spread(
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
        array = on_device(a, out, where)
        counted = _counted(array, where, dtype, out)
        result = plain(array, axis, dtype, out, ddof, keepdims, where=counted, mean=mean, correction=correction)
        if counted is where or not (lost := correction or ddof):
            return result
        # With no degree of freedom left, this gives NaN where `var` may give infinity.
        is_defined = call(np.greater, counted.sum(axis, keepdims=keepdims), int(lost // 1))
        return into(out, choice(is_defined, result, np.nan))

    return named_as(original, spread)


nanvar, nanstd = _spread(np.nanvar, reductions.var), _spread(np.nanstd, reductions.std)


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool | None = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if copy is False and not isinstance(x, ndarray):
        raise ValueError("this cannot be made a device array without a copy")
    array = on_device(x)
    result = array.astype(array.dtype) if copy and array.ndim else array if array.ndim else array.reshape(1).copy()
    for part in {"f": (result,), "c": (result.real, result.imag)}.get(kind_of(result.dtype), ()):
        info, value = finfo(part.dtype), part
        replacements = {np.inf: info.max if posinf is None else posinf, -np.inf: info.min if neginf is None else neginf}
        for infinity, finite in replacements.items():
            value = choice(lazily(np.equal, part, infinity), finite, value)
        into(part, choice(lazily(np.isnan, part), nan, value))
    return result if array.ndim else result.reshape(())._as_result()

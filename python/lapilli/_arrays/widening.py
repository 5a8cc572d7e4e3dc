"""Gives the simulator, whose array functions are NumPy's, the results that a device has for bfloat16.

NumPy rounds a running sum of bfloat16 at each step, so that ones add up to at most 256, and does not see its NaNs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._language.dtypes import finfo, is_bfloat16

Function = Callable[..., Any]

_WITH_NAN_FORMS = "sum prod mean var std cumsum cumprod argmin argmax median quantile percentile".split()
_WIDENED = [
    *(getattr(np, prefix + name) for name in _WITH_NAN_FORMS for prefix in ("", "nan")),
    *(np.nanmin, np.nanmax, np.trace, np.cumulative_sum, np.cumulative_prod, np.average, np.pad, np.nan_to_num),
    *(np.unique, np.unique_all, np.unique_counts, np.unique_inverse, np.unique_values),
    *(getattr(ufunc, name) for ufunc in (np.add, np.multiply) for name in ("reduce", "accumulate")),
]


def _like(model: Any, result: Any) -> Any:
    if isinstance(result, tuple):
        return getattr(result, "_make", tuple)(map(_like, model, result))
    return result if result is model else result.astype(model.dtype)


def _nan_to_num(x: Any, copy: bool | None = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    """The largest float32 would round back to infinity."""
    result, info = x.copy("K") if copy else x, finfo(x.dtype)
    posinf, neginf = info.max if posinf is None else posinf, info.min if neginf is None else neginf
    result[...] = np.nan_to_num(x.astype(np.float32), nan=nan, posinf=posinf, neginf=neginf)
    return result if result.ndim else result[()]


def with_float32_sums(function: Function) -> Function:
    """One of NumPy's functions. If it sums or looks for NaNs, it then takes a first argument of bfloat16 as float32."""

    def widening(*args: Any, **keywords: Any) -> Any:
        if not (args and isinstance(args[0], np.ndarray) and is_bfloat16(args[0].dtype.type)):
            return function(*args, **keywords)
        if function is np.nan_to_num:
            return _nan_to_num(*args, **keywords)
        wide = args[0].astype(np.float32)
        # The first call shows the dtype of the result, or the array that it goes to. `nanmedian` would fail in it.
        model = (np.median if function is np.nanmedian else function)(*args, **keywords)
        return _like(model, function(wide, *args[1:], **keywords))

    return widening if function in _WIDENED else function

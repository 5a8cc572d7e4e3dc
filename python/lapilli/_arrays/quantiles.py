"""Medians and quantiles. The device sorts, the host works out which ranks are wanted, and the device blends them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._language.dtypes import finfo, kind_of
from .array import ndarray
from .creation import asnumpy, full
from .dispatch import Function, named_as, on_device
from .gathering import gather
from .reductions import axes_of, remaining
from .shapes import broadcast_to
from .sorting import sort
from .ufuncs import cast, choice, into, lazily, mapped

# Hyndman and Fan's alpha and beta.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS: dict[str, Function] = {
    "linear": lambda rank: rank,
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.rint,
    "midpoint": lambda rank: (np.floor(rank) + np.ceil(rank)) / 2,
}


def _ranks(count: Any, q: NDArray[Any], method: str) -> Any:
    """The place of each quantile among `count` sorted values, which may lie between two."""
    if method in _ROUNDINGS:
        return _ROUNDINGS[method]((count - 1) * q)
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        return count * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "closest_observation":
        return np.rint(count * q) - 1
    lower = np.ceil(count * q) - 1
    return lower if method == "inverted_cdf" else (lower + np.floor(count * q)) / 2


def _blend(low: Any, high: Any, share: Any) -> Any:
    """It starts from the nearer end, so that it is exact at both."""
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)


def _midpoint(low: Any, high: Any, share: Any) -> Any:
    return (low + high) / 2 if share else low


def _pick(low: Any, high: Any, share: Any) -> Any:
    return low


def _at(ordered: ndarray, ranks: NDArray[Any]) -> Any:
    out = ordered._sibling((len(ordered), ranks.shape[1], 1), ordered.dtype)
    gather(out, ordered[..., None], broadcast_to(on_device(ranks.astype(np.int64)[..., None], ordered), out.shape))
    return out[..., 0]


def _order_statistics(
    array: ndarray,
    q: NDArray[Any],
    axis: Any,
    keepdims: bool,
    method: str,
    blend: Function,
    dtype: Any,
    skips_nan: bool,
) -> Any:
    axes = axes_of(array, axis)
    shape, length = q.shape + remaining(array, axes, keepdims), math.prod(array.shape[each] for each in axes)
    if not array.size:
        return full(shape, np.nan, np.result_type(dtype, 1.0), device=array.device, usm_type=array.usm_type)
    kept = [each for each in range(array.ndim) if each not in axes]
    ordered, is_inexact = sort(array.transpose([*kept, *axes]).reshape(-1, length)), kind_of(array.dtype) in "fc"
    count = asnumpy((ordered == ordered).sum(1, keepdims=True)) if skips_nan and is_inexact else np.array([[length]])
    ranks = np.clip(_ranks(count, q.reshape(-1), method), 0, np.maximum(count - 1, 0))
    low = np.floor(ranks)
    high = np.ceil(ranks) if blend is _midpoint else np.minimum(low + 1, np.maximum(count - 1, 0))
    share = on_device((ranks - low).astype(finfo(np.result_type(dtype, np.float32)).dtype), array)
    result = mapped(blend, (_at(ordered, low), _at(ordered, high), share), (dtype, dtype, share.dtype), dtype)
    if is_inexact and not skips_nan:
        # NaNs are sorted last.
        result = choice(lazily(np.isnan, ordered[:, -1:]), cast(ordered[:, -1:], dtype), result)
    return result.compute().T.reshape(shape)


def _median(original: Function, skips_nan: bool) -> Function:
    def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False) -> Any:
        array = on_device(a, out)
        dtype = np.result_type(array.dtype, 1.0)
        middle = _order_statistics(array, np.array(0.5), axis, keepdims, "linear", _midpoint, dtype, skips_nan)
        return into(out, middle, "unsafe")

    return named_as(original, median)


def _quantile(original: Function, whole: int, skips_nan: bool) -> Function:
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        array, q = on_device(a, q, out), asnumpy(q) if isinstance(q, ndarray) else q
        # NumPy checks the arguments, and says what type the result has.
        dtype = original(np.zeros(1, array.dtype), q, method=method).dtype
        picks = method in ("lower", "higher", "nearest", "inverted_cdf", "closest_observation") or kind_of(dtype) != "f"
        blend, shares = _pick if picks else _blend, np.asarray(q) / whole
        result = _order_statistics(array, shares, axis, keepdims, method, blend, dtype, skips_nan)
        return into(out, result, "unsafe" if picks or skips_nan else "same_kind")

    return named_as(original, quantile)


median, nanmedian = _median(np.median, skips_nan=False), _median(np.nanmedian, skips_nan=True)
quantile, nanquantile = _quantile(np.quantile, 1, skips_nan=False), _quantile(np.nanquantile, 1, skips_nan=True)
percentile = _quantile(np.percentile, 100, skips_nan=False)
nanpercentile = _quantile(np.nanpercentile, 100, skips_nan=True)

"""Counts in bins, by atomic additions. Weights are added in an order that varies, and so do the last bits of their sums."""

import operator
from typing import Any

import numpy as np

from .. import atomic
from .._jit.decorators import essential
from .._language.dtypes import kind_of
from .._language.work_item import global_id
from .._native import Range, call_kernel
from .array import ndarray
from .copying import as_bits
from .creation import asnumpy, zeros
from .dispatch import implements, missing, on_device
from .searching import bisect, comparable
from .shapes import diff


def _add_to_bin(totals: Any, x: Any, edges: Any, weights: Any) -> None:
    """With no edges, `x` holds the bins themselves. The last bin includes its right edge."""
    i = global_id(0)
    weight = totals.dtype.type(1 if weights is None else weights[i])
    if edges is None:
        atomic.add(totals, x[i], weight)
    elif edges[0] <= (value := edges.dtype.type(x[i])) <= edges[len(edges) - 1]:
        atomic.add(totals, bisect(edges[1:-1], value, True), weight)


_kernel = essential(_add_to_bin, boundscheck=False)


def _totals(x: ndarray, length: int, edges: ndarray | None, weights: ndarray | None, dtype: Any) -> Any:
    if np.dtype(dtype).kind == "c" and weights is not None:
        result = x._sibling((length,), dtype)
        result.real, result.imag = (
            _totals(x, length, edges, part, part.dtype) for part in (weights.real, weights.imag)
        )
        return result
    # Atomics need 32 bits, and are fastest with no more.
    wide = (
        np.uint32
        if weights is None and x.size < 2**32
        else np.promote_types(dtype, f"{kind_of(np.dtype(dtype))}4".replace("b", "i"))
    )
    totals = zeros(length, wide, device=x.device, usm_type=x.usm_type)
    if length:
        call_kernel(
            _kernel, Range(x.size), totals, x.reshape(-1), edges, None if weights is None else weights.reshape(-1)
        )
    return totals.astype(dtype, copy=False)


def _weights(weights: Any, x: ndarray) -> ndarray | None:
    if weights is not None and np.shape(weights) != x.shape:
        raise ValueError("the weights must have the shape of the array")
    return None if weights is None else on_device(weights, x)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    bins = on_device(np.empty(0, int) if isinstance(x, list | tuple) and not x else x, weights)
    if bins.dtype.kind not in "biu" or np.iscomplexobj(weights):
        raise TypeError("`bincount` takes integers, and real weights")
    if bins.ndim != 1 or operator.index(minlength) < 0:
        raise ValueError("`bincount` needs a vector, and a `minlength` that is not negative")
    # Among unsigned words a negative number is the largest, so one reduction finds both.
    largest = int((words := as_bits(bins)).max()) if bins.size else -1
    if bins.dtype.kind == "i" and largest > np.iinfo(bins.dtype).max:
        raise ValueError("`bincount` takes no negative numbers")
    dtype = np.int64 if weights is None or not bins.size else np.float64
    return _totals(words if bins.size else bins, max(largest + 1, minlength), None, _weights(weights, bins), dtype)


def _edges(x: ndarray, bins: Any, range: Any) -> Any:
    """NumPy works them out on the host, from the extremes alone."""
    if isinstance(bins, str):
        raise TypeError(missing(f"histogram` with `bins={bins!r}"))
    needs_extremes = range is None and x.size and not np.ndim(bins)
    extremes = np.array([x.min().item(), x.max().item()] if needs_extremes else [], x.dtype)
    limits = None if range is None else tuple(end.asnumpy()[()] if isinstance(end, ndarray) else end for end in range)
    return np.histogram_bin_edges(extremes, asnumpy(bins), limits)  # type: ignore[arg-type]


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    _weights(weights, x := on_device(a, bins))
    return on_device(_edges(x, bins, range), x)


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None) -> Any:
    x = on_device(a, bins, weights)
    weights, bounds = _weights(weights, x), _edges(x, bins, range)
    if x.dtype.kind == "c":
        raise TypeError(missing(f"histogram` for `{x.dtype}"))
    # The last edge alone is an upper bound that a value may equal.
    edges, compared = (
        on_device(bounds, x),
        comparable(bounds, x, np.append(np.full_like(bounds[1:], np.inf, float), -np.inf)),
    )
    totals = _totals(x, max(0, edges.size - 1), compared, weights, np.int64 if weights is None else weights.dtype)
    return (totals / diff(edges).astype(float) / totals.sum() if density else totals), edges

"""CUDA's atomics. Those that Vulkan lacks are loops round a compare-and-swap."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import atomic as ours
from ..._language.atomic_ref import AtomicRef
from ..._language.library.intrinsics import refuse


def _bits(x: Any) -> Any:
    return x.view(np.uint32 if x.dtype.itemsize == 4 else np.uint64)


def _update(ary: Any, idx: Any, val: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Replaces an element with `combine(element, val)`, and gives its old value."""
    val, old, is_stored = ary.dtype.type(val), AtomicRef(ary, idx).load(), False
    while not is_stored:
        seen = ours.cas(ary, idx, old, combine(old, val))
        old, is_stored = seen, bool(_bits(seen) == _bits(old))
    return old


def _counter(ary: Any) -> Any:
    if ary.dtype.kind != "u":
        refuse("`atomic.inc` and `atomic.dec` need an array of uint32 or uint64", "Use `atomic.add` for other types.")
    return ary


def _next(old: Any, limit: Any) -> Any:
    return 0 if old >= limit else old + 1


def _previous(old: Any, limit: Any) -> Any:
    return limit if old == 0 or old > limit else old - 1


class atomic:
    """Atomic updates of one element of a global or shared array. Each gives the element's old value."""

    add, sub, and_, or_, xor = ours.add, ours.sub, ours.and_, ours.or_, ours.xor
    exch, min, max, cas = ours.exch, ours.min, ours.max, ours.cas

    @staticmethod
    def compare_and_swap(ary: Any, old: Any, val: Any) -> Any:
        """As `cas`, on the first element of a vector."""
        return ours.cas(ary, 0, old, val)

    @staticmethod
    def inc(ary: Any, idx: Any, val: Any) -> Any:
        """Adds 1, or goes back to 0 from `val` or above."""
        return _update(_counter(ary), idx, val, _next)

    @staticmethod
    def dec(ary: Any, idx: Any, val: Any) -> Any:
        """Subtracts 1, or goes back to `val` from 0 or from above `val`."""
        return _update(_counter(ary), idx, val, _previous)

    @staticmethod
    def nanmin(ary: Any, idx: Any, val: Any) -> Any:
        """As `min`, where a NaN on either side counts as no value."""
        return _update(ary, idx, val, np.fmin) if ary.dtype.kind == "f" else ours.min(ary, idx, val)

    @staticmethod
    def nanmax(ary: Any, idx: Any, val: Any) -> Any:
        """As `max`, where a NaN on either side counts as no value."""
        return _update(ary, idx, val, np.fmax) if ary.dtype.kind == "f" else ours.max(ary, idx, val)

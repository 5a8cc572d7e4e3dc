"""Atomic updates of one element of a global or shared array. Each gives the element's old value."""

from typing import Any

from ._language.atomic_ref import AtomicRef
from ._language.builtins import builtin


@builtin("lapilli.atomic.add")
def add(array: Any, index: Any, value: Any) -> Any:
    return AtomicRef(array, index).fetch_add(value)


@builtin("lapilli.atomic.sub")
def sub(array: Any, index: Any, value: Any) -> Any:
    return AtomicRef(array, index).fetch_sub(value)


@builtin("lapilli.atomic.min")
def min(array: Any, index: Any, value: Any) -> Any:
    return AtomicRef(array, index).fetch_min(value)


@builtin("lapilli.atomic.max")
def max(array: Any, index: Any, value: Any) -> Any:
    return AtomicRef(array, index).fetch_max(value)


@builtin("lapilli.atomic.exch")
def exch(array: Any, index: Any, value: Any) -> Any:
    return AtomicRef(array, index).exchange(value)


@builtin("lapilli.atomic.and_")
def and_(array: Any, index: Any, value: Any) -> Any:
    return AtomicRef(array, index).fetch_and(value)


@builtin("lapilli.atomic.or_")
def or_(array: Any, index: Any, value: Any) -> Any:
    return AtomicRef(array, index).fetch_or(value)


@builtin("lapilli.atomic.xor")
def xor(array: Any, index: Any, value: Any) -> Any:
    return AtomicRef(array, index).fetch_xor(value)


@builtin("lapilli.atomic.cas")
def cas(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Stores `value` if the element has the bits of `expected`."""
    return AtomicRef(array, index)._swap_if(expected, value)[1]

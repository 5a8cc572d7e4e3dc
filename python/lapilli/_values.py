"""Captured values: which are numbers, how they are kept, and when two are the same to a kernel."""

import types
from typing import Any

import numpy as np

_NUMBERS: tuple[type, ...] = (bool, int, float, complex)
LONGEST_LIST = 4096
"""A list is captured as a tuple, if it is no longer than this."""


def snapshot(value: Any) -> Any:
    """A value that stays as this one is now."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, list) and len(value) <= LONGEST_LIST:
        return [snapshot(item) for item in value]
    if isinstance(value, tuple):
        items = [snapshot(item) for item in value]
        return value if all(map(lambda a, b: a is b, items, value)) else tuple.__new__(type(value), items)
    return value


def is_same(current: Any, expected: Any) -> bool:
    """Whether a kernel that was compiled with one value is right for the other."""
    if current is expected or type(current) is not type(expected):
        return current is expected
    if isinstance(current, np.ndarray | np.generic):
        return (current.dtype, current.shape, current.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
    if isinstance(current, tuple | list):
        return len(current) == len(expected) and all(map(is_same, current, expected))
    if type(current) in _NUMBERS:
        return repr(current) == repr(expected)
    return isinstance(current, str | range | slice | np.dtype | types.MethodType) and bool(current == expected)


def plain_number(value: object) -> Any:
    """The number that a kernel has for a value, if it has one."""
    if isinstance(value, np.generic):
        return value if value.dtype.kind in "biufc" and value.dtype.char not in "gG" else None
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return None
    return next((kind(value) for kind in _NUMBERS if isinstance(value, kind)), None)

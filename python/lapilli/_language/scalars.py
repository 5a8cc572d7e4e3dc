"""The types of numbers in a kernel, in terms of Python's and NumPy's own. The simulator is built on these rules."""

import enum
import functools
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .dtypes import is_bfloat16, is_half, kind_of

_F = TypeVar("_F", bound=Callable[..., Any])

PYTHON_TYPES: tuple[type, ...] = (bool, int, float, complex)
BOOL, INTEGER, FLOAT, COMPLEX = range(4)


def _by_type(function: _F) -> _F:
    """Remembers the answers of a function of types."""
    return typing.cast(_F, functools.cache(function))


def is_number(value: object) -> bool:
    return isinstance(value, int | float | complex | np.number | np.bool_) or is_bfloat16(type(value))


@_by_type
def rank(kind: type) -> int:
    return "bifc".index(kind_of(np.dtype(kind)).replace("u", "i"))


def strong(kind: type) -> type:
    """NumPy's type for one of Python's."""
    return np.dtype(kind).type


@_by_type
def common(first: type, second: type) -> type:
    """NumPy 2's promotion, except that an integer which meets a float takes that float's precision."""
    low, high = sorted((first, second), key=rank)
    if low in PYTHON_TYPES and high in PYTHON_TYPES:
        return high
    if rank(low) <= INTEGER < rank(high):
        return strong(high)
    return np.result_type(*(kind(0) for kind in (first, second))).type


@_by_type
def _bounds(kind: Any) -> tuple[int, int]:
    info = np.iinfo(np.dtype(kind))
    return int(info.min), int(info.max)


def wrap(value: int, kind: type = int) -> Any:
    low, high = _bounds(kind)
    return kind((value - low) % (high - low + 1) + low)


def is_huge(value: object) -> bool:
    """Whether it is a constant integer of more than 64 bits, which a kernel can only compare or take as a float."""
    return isinstance(value, int) and not -(2**63) <= value < 2**64


def cast(value: Any, kind: type) -> Any:
    """Converts as a store does: integers wrap, and floats are truncated."""
    if rank(kind) == INTEGER:
        return wrap(int(value), kind)
    if rank(kind) == BOOL or is_huge(value) or not isinstance(value, int | np.integer):
        return kind(value)
    # NumPy would take an integer through a double, and so round it twice.
    whole = np.array(value, np.int64 if isinstance(value, int) else None)
    return kind(whole.astype(np.float32 if is_half(kind) else kind)[()])


def promote(value: Any, kind: type) -> Any:
    """Converts to a type that the value was promoted to. As in NumPy, a Python int must fit."""
    if type(value) is kind:
        return value
    if isinstance(value, int) and rank(kind) == INTEGER and not _bounds(kind)[0] <= value <= _bounds(kind)[1]:
        raise OverflowError(f"Python integer {value} out of bounds for {kind.__name__}")
    return cast(value, kind)


@_by_type
def read_type(kind: type) -> type:
    """The type that reading an element gives."""
    dtype = np.dtype(kind)
    if dtype.kind in "iu":
        return np.int64 if dtype.kind == "i" else int if dtype.itemsize < 4 else np.dtype(dtype.name).type
    return np.float32 if is_half(kind) else kind


def read(element: Any) -> Any:
    """What a kernel sees of an array's element."""
    return (
        read_type(type(element))(element) if isinstance(element, np.number) or is_bfloat16(type(element)) else element
    )


def operand(value: Any) -> Any:
    """A number as it enters a kernel from outside."""
    if isinstance(value, enum.Enum) and is_number(value):
        return operand(next(kind(value) for kind in PYTHON_TYPES if isinstance(value, kind)))
    if isinstance(value, int) and 2**63 <= value < 2**64:
        return np.uint64(value)
    return np.float32(value) if is_half(type(value)) else value


def unboxed(value: Any) -> Any:
    """An array that has no axes serves wherever a number does."""
    return read(value[()]) if isinstance(value, np.ndarray) and not value.ndim else value


def index_value(value: Any) -> Any:
    """An integer as an index. A `uint64` past the signed range stays too large."""
    value = unboxed(value)
    return min(int(value), 2**63 - 1) if isinstance(value, np.integer | np.bool_) else value

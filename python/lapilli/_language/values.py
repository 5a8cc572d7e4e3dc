"""Captured values: which are numbers, how they are kept, and when two are the same to a kernel."""

import enum
import functools
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from .dtypes import is_numeric

_NUMBERS: tuple[type, ...] = (bool, int, float, complex)
LONGEST_LIST = 4096
"""A list is captured as a tuple, if it is no longer than this."""


_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor".split()
_OPERATORS = [
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r", "i")),
    *(f"__{name}__" for name in "neg pos abs invert eq ne lt le gt ge bool int float index round contains".split()),
]
_ACCESS = [f"__{name}__" for name in "getitem setitem iter reversed len getattribute".split()]
_NUMPY_HOOKS = ["__array_ufunc__", "__array_function__", "__array_wrap__"]
# Classes whose behaviour a kernel has, or that only store their items in another way.
_UNDERSTOOD = (object, *_NUMBERS, str, tuple, list, np.ndarray, np.memmap, np.recarray)
# A guard holds these strongly: they live as long as the session, or they are the guard's own copy.
_LASTING = (types.ModuleType, types.CodeType, types.BuiltinFunctionType, type, enum.Enum, np.ndarray)


def _overridden(kind: type, names: list[str]) -> list[str]:
    """Those of these attributes that a subclass defines for itself."""
    own = [base for base in kind.__mro__ if base not in _UNDERSTOOD and base.__module__ != "enum"]
    # `enum` copies the operators of `Flag` into each subclass.
    defined = {name for base in own for name, item in vars(base).items() if getattr(item, "__module__", "") != "enum"}
    return [name for name in names if name in defined]


def overridden_operators(kind: type) -> list[str]:
    return _overridden(kind, _OPERATORS)


def ignored_behaviour(value: object) -> str | None:
    """For a subclass of an array, a sequence, a string or a number: something of its own that a kernel would ignore."""
    return ignored_behaviour_of(type(value))


def ignored_behaviour_of(kind: type) -> str | None:
    """The operators of a tuple are left out, since a kernel calls them."""
    if kind in _UNDERSTOOD or issubclass(kind, np.generic | enum.Enum):
        return None
    if issubclass(kind, np.ndarray):
        names = [*_OPERATORS, *_ACCESS, *_NUMPY_HOOKS, *(name for name in vars(np.ndarray) if name[0] != "_")]
    elif issubclass(kind, tuple | list):
        fields = getattr(kind, "_fields", ())
        if redefined := [
            name for name in fields if sum(name in vars(base) for base in kind.__mro__ if base is not tuple) > 1
        ]:
            return str(redefined[0])
        names = _ACCESS
    else:
        names = [*_OPERATORS, *_ACCESS] if issubclass(kind, (*_NUMBERS, str)) else []
    return next(iter(_overridden(kind, names)), None)


class ConstantArgument:
    """An argument that is part of the kernel's code, as a value from outside is."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value


def weak_reference(value: object, kernel: Any) -> Callable[[], Any] | None:
    """A weak reference to an object that a kernel was compiled for, or None if it may as well be held.

    When the object dies, the kernel drops what it compiled for it, and with that the object's arrays.
    """
    if isinstance(value, _LASTING) or not (isinstance(value, types.MethodType) or type(value).__weakrefoffset__):
        return None
    forget = functools.partial(_forget_dead, weakref.ref(kernel))
    if isinstance(value, types.MethodType):
        return weakref.WeakMethod(value, forget) if type(value.__self__).__weakrefoffset__ else None
    return weakref.ref(value, forget)


def _forget_dead(kernel: Callable[[], Any], _: object) -> None:
    if (alive := kernel()) is not None:
        alive._forget_dead()


def snapshot(value: Any) -> Any:
    """Copies whatever can change in place, so that a guard can later compare the value with what it was."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) is list and len(value) <= LONGEST_LIST:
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
    if isinstance(current, ConstantArgument):
        return is_same(current.value, expected.value)
    if type(current) in _NUMBERS:
        return repr(current) == repr(expected)
    return isinstance(current, str | range | slice | np.dtype | types.MethodType) and bool(current == expected)


def plain_number(value: object) -> Any:
    """The number that a kernel has for a value, if it has one."""
    if isinstance(value, np.generic):
        return value if is_numeric(value.dtype) else None
    if (isinstance(value, int) and not -(2**63) <= value < 2**64) or ignored_behaviour(value):
        return None
    return next((kind(value) for kind in _NUMBERS if isinstance(value, kind)), None)

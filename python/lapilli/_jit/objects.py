"""Turns the objects among a launch's arguments into tuples of their attributes, and marks its constants.

Only the attributes that the kernel reads are passed, so an object may hold anything else. They are first guessed from the
names in the code. If the compiler then asks for one more, the launch starts again with it.
"""

import enum
import functools
import inspect
import operator
import types
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from .. import _native
from .._language import structs
from .._language.arguments import Args, leaves
from .._language.errors import CompileError
from .._language.functions import Kernel
from .._language.reload import python_function
from .._language.values import ConstantArgument
from . import foreign

_T = TypeVar("_T")

_DEEPEST = 8
_NOT_OBJECTS = (type, types.ModuleType, types.FunctionType, types.MethodType, enum.Enum, BaseException)
_DATA = (int, float, complex, str, list, dict, set, np.ndarray, np.generic, _native.Array)
# The classes of these packages stand for functions and types.
_PACKAGES = ("builtins", "functools", "lapilli", "numba", "numpy")

_read: "WeakKeyDictionary[Kernel, dict[type, frozenset[str]]]" = WeakKeyDictionary()
"""The attributes of each class that a kernel may read."""


class LeftOutError(Exception):
    """The compiler needs an attribute that was not passed. The arguments are its class and its name."""


@functools.lru_cache(1024)
def _is_object_class(kind: type) -> bool:
    return not issubclass(kind, _NOT_OBJECTS + _DATA) and kind.__module__.partition(".")[0] not in _PACKAGES


def _guess(kernel: Kernel, kind: type) -> frozenset[str]:
    """The names in the kernel, and in the methods and properties that those names lead to."""
    names, pending = set[str](), list(kernel.py_func.__code__.co_names)
    while pending:
        if (name := pending.pop()) not in names:
            names.add(name)
            if isinstance(found := structs.member(kind, name), structs.Unbound):
                pending += getattr(getattr(python_function(found.function), "__code__", None), "co_names", ())
    return frozenset(names)


@functools.lru_cache(1024)
def _constant_fields(kind: type, names: tuple[str, ...]) -> frozenset[int]:
    annotations = {name: own for base in reversed(kind.__mro__) for name, own in inspect.get_annotations(base).items()}
    return frozenset(at for at, name in enumerate(names) if structs.is_constant(annotations.get(name)))


@functools.lru_cache(1024)
def _layout(kind: type, held: tuple[str, ...], read: frozenset[str] | None) -> type[structs.Instance]:
    """The tuple for an object that holds these attributes."""
    names = structs.field_names(kind) if read is None else tuple(name for name in held if name in read)
    return structs.instance_type(kind, names, frozenset(held) - set(names))


def _constant(kernel: Kernel, value: Any) -> ConstantArgument:
    if type(value) is ConstantArgument:
        return value
    if any(isinstance(leaf, np.ndarray | _native.Array | list) for leaf in leaves((value,))):
        raise CompileError(
            f"a constant argument of `{kernel.__name__}` cannot be an array or a list\nPass a number or a tuple."
        )
    return ConstantArgument(value)


def _flattened(kernel: Kernel, value: Any, holders: tuple[int, ...]) -> Any:
    """An object that holds itself, or lies too deep, stays whole. The kernel then takes it as a value from outside."""
    kind: Any = type(value := structs.without_numba(value))
    if isinstance(value, tuple) and not isinstance(value, enum.Enum):
        return _items_flattened(kernel, value, _constant_fields(kind, getattr(kind, "_fields", ())), holders)
    if not (_is_object_class(kind) or kind is types.SimpleNamespace) or foreign.is_foreign(value):
        return value
    if not (held := structs.attribute_names(value)) and not hasattr(value, "__dict__"):
        return value
    if id(value) in holders or len(holders) > _DEEPEST:
        return value
    if kind not in (read := _read.setdefault(kernel, {})):
        read[kind] = _guess(kernel, kind)
    # A dataclass is passed whole if that adds only numbers, so that it has the same type as those that the kernel makes.
    instance = _layout(kind, held, None if structs.is_record(value, read[kind]) else read[kind])
    fields = instance(getattr(value, name) for name in instance._fields)
    return _items_flattened(kernel, fields, _constant_fields(kind, instance._fields), (*holders, id(value)))


def _items_flattened(kernel: Kernel, given: Args, constants: frozenset[int], holders: tuple[int, ...]) -> Args:
    items = [
        _constant(kernel, item) if at in constants else _flattened(kernel, item, holders)
        for at, item in enumerate(given)
    ]
    return given if all(map(operator.is_, items, given)) else tuple.__new__(type(given), items)


def _with_constants(kernel: Kernel, grid: _native.Grid, args: Args) -> Args:
    names = kernel.py_func.__code__.co_varnames[: kernel.py_func.__code__.co_argcount]
    if grid.is_sycl and len(args) != len(names):
        # The item takes the first parameter, or in a method the second.
        names = names[:1] + names[2:] if names[:1] == ("self",) else names[1:]
    annotations = kernel.py_func.__annotations__
    marked = (
        _constant(kernel, arg) if structs.is_constant(annotations.get(name)) else arg
        for name, arg in zip(names, args, strict=False)
    )
    return (*marked, *args[len(names) :])


def _repeater(given: Any, flat: Any) -> Callable[[Any], Any] | None:
    """A quick function that flattens a value as `given` was flattened. None if that left it as it was.

    A value of another kind comes out whole, and then finds no code that was compiled for it.
    """
    if flat is given:
        return None
    if not isinstance(flat, tuple):
        return ConstantArgument if type(flat) is ConstantArgument else structs.without_numba
    kind, flat_kind, held = type(given), type(flat), tuple(getattr(given, "__dict__", ()))
    names = None if isinstance(given, tuple) else flat_kind._fields  # type: ignore[attr-defined]

    def items(value: Any) -> list[Any]:
        return list(value) if names is None else [getattr(value, name, None) for name in names]

    inner, length = [(at, own) for at, own in enumerate(map(_repeater, items(given), flat)) if own], len(flat)

    def repeat(value: Any) -> Any:
        if (
            type(value) is not kind
            or tuple(getattr(value, "__dict__", ())) != held
            or len(parts := items(value)) != length
        ):
            return value
        for at, own in inner:
            parts[at] = own(parts[at])
        return tuple.__new__(flat_kind, parts)

    return repeat


def with_fields(kernel: Kernel, grid: _native.Grid, args: Args, run: Callable[[Args], _T]) -> _T:
    """Calls `run` with the arguments as tuples and constants."""
    marked = _with_constants(kernel, grid, args) if kernel.launch_rules[1] else args
    while True:
        try:
            result = run(flat := _flattened(kernel, marked, ()))
        except LeftOutError as missing:
            kind, name = missing.args
            _read[kernel][kind] |= {name}
            continue
        if not kernel.declared and any(map(operator.is_not, args, flat)) and (repeat := _repeater(args, flat)):
            kernel._shortcut = lambda given, repeat=repeat: None if (own := repeat(given)) is given else own
            kernel._open_shortcut()
        return result

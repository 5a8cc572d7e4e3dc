"""What rewritten functions call in place of Python's operators, subscripts, attributes and calls."""

import enum
import functools
import inspect
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .. import _native
from .._language import constants, scalars
from .._language.builtins import builtin_name
from .._language.declarations import numpy_type
from .._language.functions import DeviceFunction, Kernel
from .._language.registers import Register
from .._language.reload import python_function
from .._language.running import work_item
from .._language.scalars import INTEGER, PYTHON_TYPES, cast, is_number, operand, rank, read
from .._language.signatures import ArrayType, ScalarType
from .._language.structs import Instance, field_names, instance_type, is_record
from .._language.substitutes import substitute
from .._language.tile import Tile, converted
from . import arrays, functions, integers, rewrite, structs
from .arrays import each, item
from .functions import binary, unary
from .scheduler import Position
from .syntax import Place

__all__ = ["binary", "each", "item", "unary"]

_METHODS = (*arrays.REDUCTIONS, "dot", "astype", "copy", "clip", "conj", "conjugate")


class Typing:
    """What type inference found in one function: the types at its joins, and the typings of its callees."""

    def __init__(self, details: dict[Place, Any]) -> None:
        self._details = details
        self._code: WeakKeyDictionary[types.CodeType, rewrite.Rewritten] = WeakKeyDictionary()

    def rewritten(self, function: types.FunctionType) -> types.FunctionType:
        if function.__code__ not in self._code:
            self._code[function.__code__] = rewrite.Rewritten(function, self._details, sys.modules[__name__])
        return self._code[function.__code__].bound_like(function)


def promote(value: Any, kind: Any) -> Any:
    if isinstance(kind, tuple):
        return tuple.__new__(type(value), map(promote, value, kind))
    return value if kind is None else scalars.promote(operand(scalars.unboxed(value)), kind)


def promote_each(items: Iterable[Any], kind: Any) -> Iterator[Any]:
    return (promote(value, kind) for value in items)


def next_iteration(count: int) -> int:
    work_item().launch.count_iteration()
    return count + 1


def captured(value: Any) -> Any:
    """A global, a closure variable or an attribute of one, as a kernel sees it."""
    if isinstance(value, Register):
        return work_item().read(value)
    if is_record(value := substitute(value)):
        names = field_names(value.__class__)
        return instance_type(value.__class__, names)(captured(getattr(value, name)) for name in names)
    if isinstance(value, _native.Array):
        return work_item().launch.mirror.of(value)
    if isinstance(value, np.ndarray):
        table = np.asarray(value).view()
        table.flags.writeable = False
        return table
    if isinstance(value, tuple | list):
        return tuple.__new__(type(value) if isinstance(value, tuple) else tuple, map(captured, value))
    return value if isinstance(value, enum.Enum) else operand(numpy_type(value))


def constant(tree: constants.Tree, variables: Mapping[str, Any]) -> Any:
    """CPython's value for integer arithmetic on constants. None for an expression that follows the kernel's rules."""
    try:
        return captured(constants.evaluate(tree, variables.__getitem__, getattr))
    except constants.NotConstantError:
        return None


def attribute(base: Any, name: str) -> Any:
    if structs.class_of(base):
        return structs.attribute(base, name)
    if isinstance(base, np.ndarray | np.void) and name in (base.dtype.names or ()):
        if isinstance(base, np.void) or name not in ("shape", "size", "ndim", "dtype", "T", "flat"):
            return read(base[name])
    if isinstance(base, np.ndarray) and name in _METHODS:
        return functools.partial(functions.numpy_function, "conjugate" if name == "conj" else name, base)
    if isinstance(base, np.ndarray) and name == "fill":
        return functools.partial(arrays.store, base, ...)
    if is_number(base) and name in integers.METHODS:
        return functools.partial(integers.METHODS[name], base)
    found = getattr(base, name)
    return found if isinstance(base, np.ndarray | np.generic | tuple) else captured(found)


def _attribute_or(base: Any, name: str, *default: Any) -> Any:
    try:
        return attribute(base, name)
    except AttributeError:
        return default[0]


class Target:
    """Stands for an array or a struct on the left of an assignment. An attribute is named by a string."""

    def __init__(self, base: Any, is_attribute: bool) -> None:
        self._base, self._is_attribute = base, is_attribute

    def __getitem__(self, key: Any) -> Any:
        return attribute(self._base, key) if self._is_attribute else item(self._base, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(self._base, Instance):
            arrays.store(self._base, key, value)
        elif self._is_attribute:
            structs.assign(self._base, key, value)
        else:
            structs.special(self._base, "setitem", key, value)


def updating(target: Target, key: Any) -> tuple[Target, Any, Any]:
    """Reads the target of an augmented assignment, before its right side is evaluated."""
    return target, key, target[key]


def update(name: str, place: tuple[Target, Any, Any], value: Any) -> None:
    target, key, current = place
    if not structs.class_of(target._base):
        target[key] = binary(name, current, value)
    elif (result := in_place(name, current, value)) is not current or not isinstance(current, np.ndarray):
        target[key] = result


def in_place(name: str, current: Any, value: Any) -> Any:
    """An augmented assignment to a variable, which updates an array and replaces anything else."""
    if (result := structs.in_place(name, current, value)) is NotImplemented:
        result = binary(name, current, value)
    if isinstance(current, Tile):
        return converted(result, current.dtype)
    if not isinstance(current, np.ndarray) or not (current.ndim or current.flags.writeable):
        return result
    arrays.store(current, ..., result)
    return current


def truth(value: Any) -> Any:
    return value if not isinstance(value, tuple) or (own := structs.truth(value)) is NotImplemented else own


def compare(names: tuple[str, ...], left: Any, right: Any) -> Any:
    """One link of a comparison."""
    match names:
        case ["is"]:
            return left is right
        case ["in"] if (own := structs.special(right, "contains", left)) is not NotImplemented:
            return bool(truth(own))
        case ["in"] if isinstance(right, str | frozenset | enum.Flag | enum.EnumType):
            return left in right
        case ["in"]:
            return any(binary("equal", left, other) for other in each(right))
        case ["not", name]:
            return not compare((name,), left, right)
    return binary(names[0], left, right)


def _fits(declared: Any, value: Any, exactly: bool) -> bool:
    if isinstance(declared, ArrayType):
        return isinstance(value, np.ndarray) and (value.ndim, value.dtype) == (declared.ndim, declared.dtype)
    if not isinstance(declared, ScalarType) or not is_number(value):
        return not isinstance(declared, ScalarType)
    own, wanted = type(value), declared.kind
    if (is_same := np.dtype(own) == np.dtype(wanted)) or exactly:
        return is_same
    return rank(own) == rank(wanted) == INTEGER or (own in PYTHON_TYPES and rank(own) <= rank(wanted))


def conformed(function: Kernel | DeviceFunction, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
    """Casts the arguments to the declared signature that takes them."""
    bound = inspect.signature(function.py_func, follow_wrapped=False).bind(*args, **keywords)
    bound.apply_defaults()
    signature = next(
        signature
        for exactly in (True, False)
        for signature in function.declared
        if len(signature) == len(bound.args) and all(map(_fits, signature, bound.args, [exactly] * len(signature)))
    )
    pairs = zip(signature, bound.args, strict=True)
    return [cast(arg, kind.kind) if isinstance(kind, ScalarType) else arg for kind, arg in pairs]


def callee(function: Any, position: Position, typing: Typing | None) -> Any:
    """What to call in place of a function. A debugger must be called from the kernel's own frame."""
    is_debugger = (builtin_name(function) or "").startswith("debugger.")
    return function if is_debugger else functools.partial(_call, function, position, typing)


def _call(function: Any, position: Position, typing: Typing | None, /, *args: Any, **keywords: Any) -> Any:
    if (made := structs.call(function := structs.function_of(function), args, keywords)) is not NotImplemented:
        return made
    if isinstance(function, type) and issubclass(function, np.generic):
        return arrays.astype(args[0], function)
    if function is getattr:
        return _attribute_or(*args)
    if (name := builtin_name(function)) and (implementation := functions.implementation(name)):
        return implementation(*args, **keywords)
    running = work_item()
    caller, callers_model = running.function, running.error_model
    if typing is not None:
        if isinstance(function, types.MethodType):
            function, args = function.__func__, (function.__self__, *args)
        if isinstance(function, Kernel | DeviceFunction) and function.declared:
            args, keywords = tuple(conformed(function, args, keywords)), {}
        if isinstance(function, Kernel | DeviceFunction):
            running.error_model = function.options.get("error_model", callers_model)
        function = typing.rewritten(python_function(function))
        running.function = function.__code__
    running.path.append(position)
    try:
        return function(*args, **keywords)
    finally:
        running.path.pop()
        running.function, running.error_model = caller, callers_model

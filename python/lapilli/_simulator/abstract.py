"""Abstract values, which say what is known of a value before a kernel runs, and the operations on them.

A known value stands for itself, and a tuple holds abstract values. Any other value is one of the four classes below.
No rule for the type of an operation is written here: `apply` runs the simulator's own operation on examples of the
operands, and looks at the result.
"""

import contextlib
import enum
import functools
import itertools
import math
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._language.atomic_ref import AtomicRef
from .._language.registers import Register
from .._language.scalars import BOOL, INTEGER, common, is_number, operand, rank, read_type
from .._language.structs import Instance
from .._language.values import plain_number
from .._language.work_item import Group
from . import arrays, functions, operations, structs

# Operations on arrays take time for each element. No private array has more elements than this.
_LARGEST_EXAMPLE = 1 << 16
_VALUE_ERRORS = (ArithmeticError, IndexError, ValueError)


@dataclass(frozen=True)
class Unknown:
    """A number of this type, a record of this dtype, or an item or a group of this class."""

    kind: Any


@dataclass(frozen=True)
class Array:
    """Its elements are never known. An extent that is not known is None."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    is_writable: bool


@dataclass(frozen=True)
class OneOf:
    """One of several members of an enum."""

    members: tuple[enum.Enum, ...]


@dataclass(frozen=True)
class Compound:
    """What `function(*parts)` makes: a range, a slice, an iterator, an `AtomicRef` or a bound method."""

    function: Callable[..., Any]
    parts: tuple[Any, ...]


Truth = bool | Unknown


def _like(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of the same class, which may be a named one."""
    return tuple.__new__(type(model), items)


def from_constant(value: Any) -> Any:
    """The abstract value of a constant."""
    match value:
        case enum.Enum():
            return value
        case tuple():
            return _like(value, map(from_constant, value))
        case np.ndarray():
            return Array(value.dtype, value.shape, value.flags.writeable)
        case np.void():
            return Unknown(value.dtype)
        case Register():
            return Unknown(int)
        case Group():
            return Unknown(Group)
        case range() | slice():
            return Compound(type(value), (value.start, value.stop, value.step))
    return value if (number := plain_number(value)) is None else number


def is_known(value: Any) -> bool:
    return not holds(value, (Unknown, Array, OneOf))


def forget(value: Any) -> Any:
    """Keeps only the types of a result that came from examples. There, an extent of 1 may stand for any other."""
    match value:
        case tuple():
            return _like(value, map(forget, value))
        case Array(shape=shape):
            return replace(value, shape=tuple(None if extent == 1 else extent for extent in shape))
        case enum.Enum():
            return value
    return Unknown(type(value)) if is_number(value) else value


def identity(value: Any) -> object:
    """A key that is equal for the same abstract value. It tells `1` from `1.0`, and `0.0` from `-0.0`."""
    match value:
        case Unknown() | Array() | int() | str() | np.dtype():
            return type(value), value
        case tuple():
            return type(value), *map(identity, value)
        case Compound(function, parts):
            return function, identity(parts)
        case OneOf(members):
            return frozenset(map(id, members))
        case types.MethodType():
            return id(value.__func__), identity(value.__self__)
    return (type(value), np.asarray(value).tobytes()) if is_number(value) else id(value)


def number_types(value: Any) -> Any:
    """The type of a number, a tuple of such answers for a tuple, and None for any other value."""
    match value:
        case Unknown(type() as kind) if issubclass(kind, int | float | complex | np.generic):
            return kind
        case tuple() if not isinstance(value, enum.Enum):
            return tuple(map(number_types, value))
    return type(value) if is_number(value) and not isinstance(value, enum.Enum) else None


def is_integer(value: Any) -> bool:
    """Whether it is an integer or a bool that is not known."""
    return isinstance(value, Unknown) and number_types(value) is not None and rank(value.kind) <= INTEGER


def _members(value: Any) -> tuple[enum.Enum, ...]:
    return value.members if isinstance(value, OneOf) else (value,) if isinstance(value, enum.Enum) else ()


def _as_number(value: Any) -> type:
    """The type of a number, or of an enum's member or an array without axes that joins one."""
    if isinstance(value, Array):
        return read_type(value.dtype.type)
    return number_types(value) or type(operand(example(value)))


def join(a: Any, b: Any) -> Any:
    """The value of a variable that is `a` on one path and `b` on another."""
    if a is b or identity(a) == identity(b):
        return a
    if _members(a) and _members(b) and type(_members(a)[0]) is type(_members(b)[0]):
        return OneOf(tuple(dict.fromkeys(_members(a) + _members(b))))
    match a, b:
        case tuple(), tuple():
            return _like(a, itertools.starmap(join, zip(a, b, strict=True)))
        case Compound(), Compound():
            return Compound(a.function, join(a.parts, b.parts))
        case Array(), Array():
            shape = tuple(own if own == other else None for own, other in zip(a.shape, b.shape, strict=True))
            return Array(a.dtype, shape, a.is_writable or b.is_writable)
    return Unknown(common(_as_number(a), _as_number(b)))


def example(value: Any, limit: int | None = None, number: int | None = None) -> Any:
    """A value that fits an abstract one, with 1 for each number and extent that is not known.

    A `limit` replaces each extent that is larger, zero or not known. A `number` replaces every number.
    """
    match value:
        case enum.Enum():
            return value
        case tuple():
            return _like(value, (example(item, limit, number) for item in value))
        case Compound(function, parts):
            return _call(function, *example(parts, limit, number))
        case OneOf(members):
            return members[0]
        case Array(dtype, shape, is_writable):
            extents = [min(size or limit, limit) if limit else 1 if size is None else size for size in shape]
            extents = [1] * len(shape) if math.prod(extents) > _LARGEST_EXAMPLE else extents
            array = np.full(extents, 1 if number is None else number, dtype)
            array.flags.writeable = is_writable
            return array
        case Unknown(np.dtype() as record):
            return np.ones((), record)[()]
        case Unknown(kind):
            return kind(1 if number is None else number) if number_types(value) else kind()
    return type(value)(number) if number is not None and is_number(value) else value


def _call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return operations.callee(function, (), None)(*args, **keywords)


def apply(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """The result of a function that has no kernel source. It is known if all the operands are."""
    operands = (function, args, tuple(keywords.values()))
    has_number = any(isinstance(number_types(arg), type) for arg in args)
    for at, arg in enumerate(args):
        # An `IntEnum` that meets a number is just an integer. Otherwise each possible member is tried.
        if isinstance(arg, OneOf) and not (has_number and is_number(arg.members[0])):
            results = (apply(function, *args[:at], member, *args[at + 1 :], **keywords) for member in arg.members)
            return functools.reduce(join, results)

    def on_examples(limit: int | None = None, number: int | None = None) -> Any:
        callee, positional, named = example(operands, limit, number)
        return from_constant(_call(callee, *positional, **dict(zip(keywords, named, strict=True))))

    # An operation that fails on some values has a type all the same, which harmless values show: extents that agree,
    # then 1 for a divisor, and at last 0 for an index.
    for attempt in ((), (1,), (1, 1)):
        with contextlib.suppress(*_VALUE_ERRORS):
            result = on_examples(*attempt)
            break
    else:
        result = on_examples(1, 0)
    if not attempt and is_known(operands):
        return result
    result = forget(result)
    if isinstance(result, Array) and None in result.shape:
        # An extent that is still 1 in wider examples stands for no other.
        with contextlib.suppress(*_VALUE_ERRORS):
            pairs = zip(result.shape, on_examples(2).shape, strict=True)
            result = replace(result, shape=tuple(1 if wider == 1 else extent for extent, wider in pairs))
    return result


def truth(value: Any) -> Truth:
    found: Truth
    if (found := structs.truth(value)) is NotImplemented:
        found = bool(value) if isinstance(value, tuple) else apply(bool, value)
    return found


def negation(value: Truth) -> Truth:
    return value if isinstance(value, Unknown) else not value


def _all(values: Iterable[Any]) -> Truth:
    truths = tuple(map(truth, values))
    return False not in truths and (is_known(truths) or Unknown(bool))


def _any(values: Iterable[Any]) -> Truth:
    return negation(_all(negation(truth(value)) for value in values))


def _dot(a: Any, b: Any) -> Any:
    """The result does not depend on the extent that is summed over, so the examples agree on 1 for it."""
    a, b = (apply(np.array, value) if isinstance(value, tuple) else value for value in (a, b))
    return apply(arrays.dot, replace(a, shape=(*a.shape[:-1], 1)), replace(b, shape=(1, *b.shape[1:])))


def unary(name: str, value: Any) -> Any:
    return apply(functions.unary, name, value) if (own := structs.operator(name, value)) is NotImplemented else own


def in_place(name: str, a: Any, b: Any) -> Any:
    return binary(name, a, b) if (own := structs.in_place(name, a, b)) is NotImplemented else own


def binary(name: str, a: Any, b: Any) -> Any:
    if (own := structs.operator(name, a, b)) is not NotImplemented:
        return own
    if name == "matmul":
        return _dot(a, b)
    operands = (a, b)
    if any(isinstance(value, tuple) for value in operands) and not any(isinstance(value, Array) for value in operands):
        # Concatenation and repetition do not look at the items.
        return functions.binary(name, a, b)
    result = apply(functions.binary, name, a, b)
    if is_integer(result):
        # One operand may decide the result: a zero under `*` or `&`, and a `True` under `|` with another bool.
        kind, known = number_types(result), [value for value in operands if is_known(value)]
        if name in ("multiply", "bitwise_and") and not all(known):
            return kind(0)
        if name == "bitwise_or" and rank(kind) == BOOL and any(known):
            return kind(1)
    return result


def _never_equal(a: Any, b: Any) -> bool:
    """Whether just one of two values is a number, or just one is None."""
    if is_known((a, b)) or any(isinstance(value, Array | OneOf) for value in (a, b)):
        return False
    return a is None or b is None or is_number(example(a)) != is_number(example(b))


def compare(names: tuple[str, ...], a: Any, b: Any) -> Any:
    """One link of a comparison. The types of the operands may decide it even if their values are not known."""
    match names, a, b:
        case ["not", name], _, _:
            return negation(compare((name,), a, b))
        case ["is"], _, _ if not is_known((a, b)):
            return type(example(a)) is type(example(b)) and Unknown(bool)
        case ["in"], _, _ if (own := structs.special(b, "contains", a)) is not NotImplemented:
            return truth(own)
        case [name], _, _ if name not in ("is", "in") and (own := structs.operator(name, a, b)) is not NotImplemented:
            return own
        case ["in"], _, tuple() | Array() | Compound():
            return _any(compare(("equal",), a, other) for other in expand(b))
        case ["not_equal"], tuple(), tuple():
            return negation(compare(("equal",), a, b))
        case ["equal"], tuple(), tuple():
            return len(a) == len(b) and _all(compare(("equal",), *pair) for pair in zip(a, b, strict=True))
        case ["equal" | "not_equal"], _, _ if _never_equal(a, b):
            return names == ("not_equal",)
    return apply(operations.compare, names, a, b)


def _extent(extent: int | None) -> int | Unknown:
    return Unknown(int) if extent is None else extent


def attribute(base: Any, name: str) -> Any:
    match base, name:
        case _ if structs.class_of(base):
            return structs.attribute(base, name)
        case tuple(), _ if not isinstance(base, enum.Enum):
            return getattr(base, name)
        case Array(shape=shape), "shape":
            return tuple(map(_extent, shape))
        case Array(shape=shape), "size":
            return Unknown(int) if None in shape else math.prod(map(_extent, shape))
        case Compound(_, parts), "start" | "stop" | "step":
            return parts[("start", "stop", "step").index(name)]
        case Array(), "dot" if not base.dtype.names:
            return types.MethodType(np.dot, base)
    holder = example(base)
    found = operations.attribute(holder, name)
    is_static = name in ("ndim", "itemsize", "dimensions") and type(found) is int and not isinstance(holder, np.void)
    if is_static or is_known(base):
        return from_constant(found)
    if callable(found) or isinstance(found, np.flatiter):
        return Compound(operations.attribute, (base, name))
    return apply(operations.attribute, base, name)


def _slice_length(extent: int, key: slice) -> int:
    return len(arrays.item(range(extent), key))


def subscript(base: Any, key: Any) -> Any:
    """`base[key]`, unless it picks from a tuple by an index that is not known."""
    if isinstance(base, Instance):
        return structs.special(base, "getitem", key)
    if isinstance(base, tuple):
        return arrays.item(base, example(key))
    if isinstance(base, Compound):
        return apply(arrays.item, base, key) if is_known((base, key)) else element(base, Unknown(int))
    if not isinstance(base, Array) or isinstance(key, str):
        return apply(arrays.item, base, key)
    keys = key if isinstance(key, tuple) else (key,)
    extents, shape = iter(base.shape), list[int | None]()
    for part in keys:
        if part is None:
            shape.append(1)
        elif part is ...:
            shape += itertools.islice(extents, len(base.shape) - sum(k is not None and k is not ... for k in keys))
        elif isinstance(part, Compound):
            kept = apply(_slice_length, _extent(next(extents)), part)
            shape.append(kept if is_known(kept) else None)
        else:
            next(extents)
    shape += extents
    if shape or any(part is ... for part in keys):
        return replace(base, shape=tuple(shape))
    return Unknown(base.dtype if base.dtype.names else read_type(base.dtype.type))


def length(sequence: Any) -> int | Unknown:
    match sequence:
        case Array(shape=shape):
            return _extent(shape[0])
        case Unknown(np.dtype() as record):
            return len(record.names or ())
        case Compound(function, parts) if function is range:
            return len(example(sequence)) if is_known(parts) else Unknown(int)
        case Compound(function, parts) if function is zip:
            lengths = [known for known in map(length, parts) if isinstance(known, int)]
            return min(lengths, default=0) if len(lengths) == len(parts) else Unknown(int)
        case Compound(_, [array, str()]):
            size: int | Unknown = attribute(array, "size")
            return size
        case Compound(_, parts):
            return length(parts[0])
    return len(sequence)


def candidates(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """The items that an unknown index may pick, in the order in which they join. The last is the default."""
    return items[-1:] + items[:-1]


def element(sequence: Any, index: int | Unknown) -> Any:
    """The item that iteration gives at an index."""
    match sequence:
        case tuple() if isinstance(index, Unknown):
            return functools.reduce(join, candidates(sequence))
        case Compound(function, parts) if function is range:
            return example(sequence)[index] if is_known((parts, index)) else Unknown(int)
        case Compound(function, parts) if function is zip:
            return tuple(element(part, index) for part in parts)
        case Compound(function, [items, start]) if function is enumerate:
            return binary("add", apply(int, start), index), element(items, index)
        case Compound(function, [items]) if function is reversed:
            return element(items, binary("subtract", binary("subtract", length(items), 1), index))
        case Compound(_, [array, _]):
            return subscript(array, (0,) * len(array.shape))
    return subscript(sequence, index)


def expand(sequence: Any) -> tuple[Any, ...]:
    """All the items. A valid kernel asks for them only if their number is known."""
    return tuple(element(sequence, index) for index in range(example(length(sequence))))


def holds(value: Any, kind: type | tuple[type, ...]) -> bool:
    """Whether a value, or any part of it, is an instance of a class."""
    parts = value.parts if isinstance(value, Compound) else value if isinstance(value, tuple) else ()
    return isinstance(value, kind) or any(holds(part, kind) for part in parts)


def _getattr(base: Any, name: str, *default: Any) -> Any:
    try:
        return attribute(base, name)
    except AttributeError:
        return default[0]


def _sum(iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable, tuple) and any(map(structs.class_of, (*iterable, start))):
        return functools.reduce(functools.partial(binary, "add"), iterable, start)
    return apply(sum, iterable, start)


def _range(*bounds: Any) -> Compound:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return Compound(range, (apply(int, start), apply(int, stop), apply(int, step)))


# The functions that look at the structure of their arguments, by their qualified names.
STRUCTURAL: dict[str, Callable[..., Any]] = {
    "builtins.all": lambda iterable: _all(iterable) if isinstance(iterable, tuple) else apply(all, iterable),
    "builtins.any": lambda iterable: _any(iterable) if isinstance(iterable, tuple) else apply(any, iterable),
    "builtins.bool": truth,
    "builtins.enumerate": lambda iterable, start=0: Compound(enumerate, (iterable, start)),
    "builtins.getattr": _getattr,
    "builtins.hasattr": lambda base, name: _getattr(base, name, NotImplemented) is not NotImplemented,
    "builtins.len": length,
    "builtins.range": _range,
    "builtins.reversed": lambda sequence: Compound(reversed, (sequence,)),
    "builtins.slice": lambda *parts: Compound(slice, (None, *parts, None) if len(parts) == 1 else (*parts, None)[:3]),
    "builtins.sum": _sum,
    "builtins.tuple": expand,
    "builtins.zip": lambda *sequences: Compound(zip, sequences),
    "numpy.dot": _dot,
    "numpy.matmul": _dot,
    "lapilli.AtomicRef": lambda ref, *_, **__: Compound(AtomicRef, (replace(ref, shape=()), ())),
}

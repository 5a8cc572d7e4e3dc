"""Python's protocols on named tuples, dataclasses and objects, both for type inference and for the run.

The two differ only in how they call a method and keep a field, which is the `Mode`'s part. A dataclass is an `Instance`,
in which a field that the kernel assigns is a box.
"""

import contextlib
import dataclasses
import threading
import types
from collections.abc import Iterator
from typing import Any, Protocol

from .._language.constants import operate
from .._language.structs import (
    ABSENT,
    ComparedFields,
    Instance,
    Unbound,
    class_behind,
    constructor,
    field_names,
    instance_type,
    is_frozen,
    member,
)

Key = tuple[type, str]
"""A class, and the name of one of its fields."""

_METHOD_OF_UFUNC = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv"},
    **{"remainder": "mod", "power": "pow", "left_shift": "lshift", "right_shift": "rshift", "matmul": "matmul"},
    **{"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"},
    **{"negative": "neg", "positive": "pos", "invert": "invert", "absolute": "abs"},
}
# Each comparison's method, and that of its mirror image.
_COMPARISONS = {
    **{"equal": ("eq", "eq"), "not_equal": ("ne", "ne"), "less": ("lt", "gt"), "greater": ("gt", "lt")},
    **{"less_equal": ("le", "ge"), "greater_equal": ("ge", "le")},
}
_FORWARDED = (abs, len, int, float, complex, round)


class Mode(Protocol):
    def call(self, function: Any, *args: Any) -> Any: ...
    def outside(self, value: Any) -> Any:
        """A value from outside the kernel, as the kernel sees it."""

    def class_of(self, value: Any) -> type: ...
    def truth(self, value: Any, negated: bool = False) -> Any: ...
    def compare(self, name: str, left: tuple[Any, ...], right: tuple[Any, ...]) -> Any:
        """Compares two rows of fields as tuples compare."""

    def kept(self, key: Key, value: Any) -> Any:
        """What a new instance holds for a field: the value, or a box with it. The value may be `ABSENT`."""

    def read(self, held: Any) -> Any: ...
    def write(self, key: Key, held: Any, value: Any) -> None: ...


class _State(threading.local):
    mode: Mode


_state = _State()


@contextlib.contextmanager
def in_mode(mode: Mode) -> Iterator[None]:
    """Afterwards the thread has no hold on the mode, which refers to a kernel's functions and what they captured."""
    outer: Any = getattr(_state, "mode", None)
    _state.mode = mode
    try:
        yield
    finally:
        _state.mode = outer


def class_of(value: Any) -> type | None:
    return class_behind(type(value))


def special(receiver: Any, name: str, *others: Any) -> Any:
    """Calls a special method, given without its underscores. `NotImplemented` if there is none."""
    found = ABSENT if (kind := class_of(receiver)) is None else member(kind, f"__{name}__")
    if isinstance(found, Unbound):
        return _state.mode.call(found.function, receiver, *others)
    if isinstance(found, ComparedFields) and class_of(others[0]) is kind:
        rows = (tuple(attribute(own, field) for field in found.names) for own in (receiver, *others))
        return _state.mode.compare(next(key for key, own in _COMPARISONS.items() if own[0] == name), *rows)
    return NotImplemented


def _either_side(names: tuple[str, str], left: Any, right: Any) -> Any:
    sides, own, other = [(left, names[0], right), (right, names[1], left)], class_of(left), class_of(right)
    if own and other and issubclass(other, own) and member(own, f"__{names[1]}__") != member(other, f"__{names[1]}__"):
        sides.reverse()
    return next((result for side in sides if (result := special(*side)) is not NotImplemented), NotImplemented)


def operator(name: str, *operands: Any) -> Any:
    """An operator or a comparison by the name of its ufunc. `NotImplemented` leaves it to the usual rules."""
    if not any(map(class_of, operands)):
        return NotImplemented
    if len(operands) == 1:
        return special(operands[0], _METHOD_OF_UFUNC[name])
    if name not in _COMPARISONS:
        return _either_side((_METHOD_OF_UFUNC[name], f"r{_METHOD_OF_UFUNC[name]}"), *operands)
    (left, right), (own, mirrored) = operands, _COMPARISONS[name]
    are_tuples = all(isinstance(each, tuple) and not isinstance(each, Instance) for each in operands)
    if are_tuples and member(type(left), f"__{own}__") is ABSENT:
        # A tuple has every comparison, so only a subclass on the right can come before it.
        is_derived = type(right) is not type(left) and isinstance(right, type(left))
        return special(right, mirrored, left) if is_derived else NotImplemented
    result = _either_side(_COMPARISONS[name], *operands)
    if result is NotImplemented and name == "not_equal" and isinstance(left, Instance):
        result = operator("equal", *operands)
        return result if result is NotImplemented else _state.mode.truth(result, negated=True)
    return False if result is NotImplemented and any(isinstance(own, Instance) for own in operands) else result


def in_place(name: str, current: Any, value: Any) -> Any:
    return special(current, f"i{_METHOD_OF_UFUNC[name]}", value)


def truth(value: Any) -> Any:
    """`NotImplemented` for any value but a struct."""
    for name in "bool", "len":
        if (answer := special(value, name)) is not NotImplemented:
            return _state.mode.truth(answer)
    return isinstance(value, Instance) or NotImplemented


Instance.truth = staticmethod(truth)


def attribute(base: Any, name: str) -> Any:
    if name in (fields := getattr(base, "_fields", ())):
        return _state.mode.read(base[fields.index(name)])
    found = member(class_of(base) or tuple, name)
    if found is ABSENT:
        raise AttributeError(name)
    if found is dataclasses.replace:
        return types.MethodType(found, base)
    if not isinstance(found, Unbound):
        return _state.mode.outside(found)
    return _state.mode.call(found.function, base) if found.is_property else types.MethodType(found.function, base)


def assign(base: Instance, name: str, value: Any) -> None:
    if isinstance(setter := member(base._class, f"{name}.setter"), Unbound):
        _state.mode.call(setter.function, base, value)
        return
    _state.mode.write((base._class, name), base[base._fields.index(name)], value)


def _construct(kind: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    fields, positional, mode = constructor(kind), iter(args), _state.mode
    assert isinstance(fields, list)
    values = []
    for field in fields:
        value = keywords.get(field.name, next(positional, ABSENT) if field.is_positional else ABSENT)
        if value is ABSENT and field.default is not ABSENT:
            value = mode.call(field.default) if field.is_factory else mode.outside(field.default)
        values.append(value if is_frozen(kind) else mode.kept((kind, field.name), value))
    if issubclass(kind, tuple):
        return tuple.__new__(kind, values)
    made = instance_type(kind, field_names(kind))(values)
    special(made, "post_init")
    return made


def call(callee: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Calls a class, or a function that looks at one. `NotImplemented` for any other call."""
    if isinstance(callee, type) and (dataclasses.is_dataclass(callee) or hasattr(callee, "_field_defaults")):
        return _construct(callee, args, keywords)
    if isinstance(callee, types.MethodType) and callee.__func__ is dataclasses.replace:
        callee, args = callee.__func__, (callee.__self__,)
    if callee is dataclasses.replace:
        fields = constructor(kind := class_of(args[0]))
        assert isinstance(fields, list)
        return _construct(
            kind, (), {field.name: attribute(args[0], field.name) for field in fields if field.is_keyword} | keywords
        )
    if callee is type or callee is isinstance:
        kind = class_of(args[0]) or _state.mode.class_of(args[0])
        return kind if callee is type else operate("issubclass", [kind, args[1]])
    if args and class_of(args[0]) and not keywords:
        if callee is bool:
            return truth(args[0])
        if any(callee is own for own in _FORWARDED):
            return special(args[0], callee.__name__, *args[1:])
    return NotImplemented


def function_of(callee: Any) -> Any:
    """What is called in place of a struct. Any other callee is itself."""
    return attribute(callee, "__call__") if class_of(callee) else callee

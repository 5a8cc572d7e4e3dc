"""Named tuples, dataclasses and objects as a kernel sees them: their fields, and what their classes define."""

import dataclasses
import enum
import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar, cast

import numpy as np

from .builtins import builtin
from .reload import Decorated
from .values import plain_number

for _name, _function in {"isinstance": isinstance, "type": type, "NotImplemented": NotImplemented}.items():
    builtin(f"builtins.{_name}")(_function)
builtin("dataclasses.replace")(dataclasses.replace)

ABSENT: Any = object()
_COMPARISONS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")


if TYPE_CHECKING:
    _T = TypeVar("_T")
    Constant = Annotated[_T, "constant"]
else:

    class Constant:
        """An annotation. A kernel is compiled for each value of such a parameter or field, so it can size an array."""

        def __class_getitem__(cls, kind: object) -> type:
            return cls


def is_constant(annotation: object) -> bool:
    """Also where annotations are kept as text."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    is_text = isinstance(annotation, str)
    return annotation is Constant or (is_text and str(annotation).partition("[")[0].rpartition(".")[2] == "Constant")


class Instance(tuple[Any, ...]):
    """The values of an object's fields. Like a named tuple, it has a subclass for each class and set of fields."""

    __slots__ = ()
    _class: type
    _fields: tuple[str, ...]
    _left_out: frozenset[str]
    """The attributes that the object has besides."""
    truth: Callable[[Any], Any] = staticmethod(lambda _: True)
    """The simulator replaces this, since Python's own `if` asks an instance for it."""

    def __bool__(self) -> bool:
        return bool(Instance.truth(self))

    def __repr__(self) -> str:
        return f"{self._class.__name__}({', '.join(f'{name}={value!r}' for name, value in zip(self._fields, self, strict=True))})"


@functools.lru_cache(1024)
def _instance_type(kind: Any, fields: tuple[str, ...], left_out: frozenset[str]) -> type[Instance]:
    getters = {name: property(operator.itemgetter(index)) for index, name in enumerate(fields)}
    own = {"__slots__": (), "_class": kind, "_fields": fields, "_left_out": left_out}
    return type(kind.__name__, (Instance,), getters | own)


def instance_type(kind: Any, fields: tuple[str, ...], left_out: frozenset[str] = frozenset()) -> type[Instance]:
    return _instance_type(kind, fields, left_out)


def class_behind(kind: type) -> type | None:
    """The user's class for the type of a tuple. None for a plain tuple, and for what is no tuple."""
    if not issubclass(kind, tuple) or kind is tuple or issubclass(kind, enum.Enum):
        return None
    return kind._class if issubclass(kind, Instance) else kind


def is_frozen(kind: type) -> bool:
    return issubclass(kind, tuple) or getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)


def field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else kind._fields


def attribute_names(value: Any) -> tuple[str, ...]:
    """Those that an object holds itself, in a dictionary or in slots."""
    return (*(name for name in _slots(value.__class__) if hasattr(value, name)), *getattr(value, "__dict__", ()))


@functools.lru_cache(1024)
def _slots(kind: Any) -> tuple[str, ...]:
    members = (member for base in reversed(kind.__mro__) for member in vars(base).items())
    return tuple(name for name, member in members if isinstance(member, types.MemberDescriptorType))


def is_record(value: object, excepted: frozenset[str] = frozenset()) -> bool:
    """Whether it is an instance of a dataclass whose fields, but for those excepted, hold only numbers."""
    if not dataclasses.is_dataclass(value) or isinstance(value, type | enum.Enum):
        return False
    names = attribute_names(value)
    return set(names) == set(field_names(type(value))) and all(
        _is_plain(getattr(value, name), 0) for name in set(names) - excepted
    )


def _is_plain(value: object, depth: int) -> bool:
    if isinstance(value, tuple):
        return all(_is_plain(item, depth) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and depth < 8:
        return all(_is_plain(getattr(value, name), depth + 1) for name in attribute_names(value))
    return value is None or isinstance(value, enum.Enum) or plain_number(value) is not None


def _is_generated(member: object) -> bool:
    """Whether Python wrote this method, for a dataclass or a named tuple."""
    code = getattr(inspect.unwrap(member), "__code__", None) if callable(member) else None
    return code is not None and (
        (code.co_filename == "<string>" and "__create_fn__" in code.co_qualname)
        or getattr(member, "__module__", "").startswith(("collections", "namedtuple_"))
    )


class Unbound(NamedTuple):
    function: Any
    is_property: bool


class ComparedFields(NamedTuple):
    """Stands for a comparison that a dataclass was given."""

    names: tuple[str, ...]


def member(kind: type, name: str) -> Any:
    """What a class has under a name for its instances, or `ABSENT`. What comes from `object` or `tuple` is absent.

    `NAME.setter` asks for the setter of a property.
    """
    if name == "__class__":
        return kind
    name, is_setter = name.removesuffix(".setter"), name.endswith(".setter")
    holder = next((base for base in kind.__mro__ if name in vars(base) and base not in (object, tuple)), None)
    found = ABSENT if holder is None else vars(holder)[name]
    if is_setter:
        return Unbound(found.fset, False) if isinstance(found, property) and found.fset else ABSENT
    if name == "_replace" and _is_generated(found):
        return dataclasses.replace
    if _is_generated(found):
        fields = dataclasses.fields(holder) if holder and dataclasses.is_dataclass(holder) else ()
        if name == "__repr__" and not all(field.repr for field in fields):
            return found
        return (
            ComparedFields(tuple(field.name for field in fields if field.compare)) if name in _COMPARISONS else ABSENT
        )
    if isinstance(found, property):
        return Unbound(found.fget, True)
    if isinstance(found, types.FunctionType | Decorated):
        return Unbound(found, False)
    # Any other descriptor stays as it is, so that a kernel cannot take it for a value.
    return getattr(kind, name) if isinstance(found, staticmethod | classmethod) else found


class Field(NamedTuple):
    name: str
    is_positional: bool
    is_keyword: bool
    default: Any
    """Or `ABSENT`."""
    is_factory: bool


def constructor(kind: Any) -> list[Field] | str | None:
    """How a class's fields get their values. A string says why a kernel cannot make one, and None that it has no fields."""
    if (
        not isinstance(cast(object, kind), type)
        or kind.__module__ == "builtins"
        or issubclass(kind, enum.Enum | np.generic)
    ):
        return None
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_field_defaults")
    if not is_named_tuple and not dataclasses.is_dataclass(kind):
        is_users = kind.__module__.partition(".")[0] not in ("numpy", *sys.stdlib_module_names)
        return f"a kernel cannot make an instance of `{kind.__name__}`" if is_users else None
    of_sequences = ("__getitem__", "__iter__") * is_named_tuple
    for name in "__new__", "__init__", "__setattr__", "__getattribute__", *of_sequences:
        if (own := member(kind, name)) is not ABSENT and not _is_generated(own):
            return f"a kernel cannot make an instance of `{kind.__name__}`, which has its own `{name}`"
    if is_named_tuple:
        defaults = dict(zip(kind._fields[::-1], (kind.__new__.__defaults__ or ())[::-1], strict=False))
        return [Field(name, True, True, defaults.get(name, ABSENT), False) for name in kind._fields]
    maker = next(base for base in kind.__mro__ if "__init__" in vars(base))
    if vars(maker).get("__dataclass_fields__") is not kind.__dataclass_fields__ or (
        hasattr(kind, "__post_init__") and not hasattr(maker, "__post_init__")
    ):
        return f"a kernel cannot make an instance of `{kind.__name__}`, whose `__init__` was made for another class"
    if set(inspect.signature(kind).parameters) != {field.name for field in dataclasses.fields(kind) if field.init}:
        return f"a kernel cannot make an instance of `{kind.__name__}`, whose parameters are not its fields"

    def described(field: dataclasses.Field[Any]) -> Field:
        is_factory = field.default_factory is not dataclasses.MISSING
        default = (
            field.default_factory if is_factory else ABSENT if field.default is dataclasses.MISSING else field.default
        )
        return Field(field.name, field.init and not field.kw_only, field.init, default, is_factory)

    return list(map(described, dataclasses.fields(kind)))


def without_numba(value: Any) -> Any:
    """The function behind one that Numba's `njit` has decorated. Any other value is itself."""
    dispatcher = getattr(sys.modules.get("numba.core.registry"), "CPUDispatcher", ())
    return value.py_func if isinstance(value, dispatcher) else value

"""Describes Python's values to the compiler, and records each one that it reads, as a guard."""

import builtins
import enum
import types
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _library, _native, _staging
from ._array import ndarray
from ._builtins import builtin_name
from ._errors import CompileError
from ._kernel import DeviceFunction, Kernel
from ._rebuild import cells_of
from ._source import NoSourceError, Source, source_of
from ._values import LONGEST_LIST, plain_number, snapshot

Described = tuple[Any, ...]
"""A tag and its fields."""

Variable = tuple[int, str]
"""The identity of what holds a captured value, and the user's name for it."""

_ABSENT = object()


@dataclass
class FunctionInfo:
    source: Source
    defaults: list[tuple[str, Described]]
    options: dict[str, Any]
    role: str
    signatures: list[list[tuple[str, int, Any]]]


def _dtype_of(value: object) -> np.dtype[Any] | None:
    if isinstance(value, type) and issubclass(value, np.number | np.bool_) and value in np.sctypeDict.values():
        return np.dtype(value)
    return value if isinstance(value, np.dtype) else None


def _description(value: object) -> str:
    if isinstance(value, types.ModuleType):
        return f"the module `{value.__name__}`"
    if isinstance(value, int):
        return "an integer of more than 64 bits"
    name = getattr(value, "__name__", None) if callable(value) else None
    return f"`{name}`" if name else f"an object of type {type(value).__name__}"


class Capture:
    """The Python side of one compilation. The kernel has handle 0."""

    def __init__(self, kernel: Kernel, argument_slots: int, device_index: int | None, changing: list[Variable]) -> None:
        """The numbers in `changing` become inputs rather than constants."""
        self.kernel = kernel
        self.guards: list[tuple[object, str, bool, list[Any], bool]] = []
        self.hidden: list[ndarray | int] = []
        """What follows the arguments: an array, or the index of the guard that reads a number."""
        self.values: dict[Variable, Any] = {}
        self.functions: list[Any] = []
        self._changing = changing
        self._argument_slots = argument_slots
        self._device_index = device_index
        self._objects: list[Any] = [kernel]
        self._handles = {id(kernel): 0}
        self._answers: dict[Variable, Described | None] = {}
        self._captured: dict[int, tuple[object, Described]] = {}

    def exceptions(self) -> dict[int, type[BaseException]]:
        """The classes that the kernel may raise, by handle."""
        classes = ((handle, value) for handle, value in enumerate(self._objects) if isinstance(value, type))
        return {handle: value for handle, value in classes if issubclass(value, BaseException)}

    def _handle(self, value: object) -> int:
        if id(value) not in self._handles:
            self._handles[id(value)] = len(self._objects)
            self._objects.append(value)
        return self._handles[id(value)]

    def _function(self, handle: int) -> types.FunctionType:
        value = self._objects[handle]
        function: types.FunctionType = value.py_func if isinstance(value, Kernel | DeviceFunction) else value
        return function

    def _watch(self, holder: Any, name: str, is_entry: bool = False, is_input: bool = False) -> Any:
        """Reads an entry or an attribute, which each launch will read again."""
        try:
            value = holder[name] if is_entry else getattr(holder, name)
        except (AttributeError, KeyError, ValueError):
            value = _ABSENT
        if not (_library.owns(holder) or self.kernel.is_essential):
            self.guards.append((holder, name, is_entry, [] if value is _ABSENT else [snapshot(value)], is_input))
        return value

    def _read(self, holder: Any, name: str, is_entry: bool = False, called: str = "") -> Described | None:
        variable = (id(holder), called or name)
        if variable not in self._answers:
            value = self._watch(holder, name, is_entry, is_input=variable in self._changing)
            if value is not _ABSENT and not (_library.owns(holder) or self.kernel.is_essential):
                self.values[variable] = value
            if variable in self._changing:
                self._answers[variable] = ("changing", self._hide(len(self.guards) - 1), value)
            else:
                self._answers[variable] = None if value is _ABSENT else self._describe(value)
        return self._answers[variable]

    def _hide(self, argument: ndarray | int) -> int:
        """Gives its slot."""
        self.hidden.append(argument)
        return self._argument_slots + len(self.hidden) - 1

    def function(self, handle: int) -> FunctionInfo | str:
        """Gives a string if there is a problem."""
        declared, function = self._objects[handle], self._function(handle)
        if not handle and not declared.can_launch:
            return f"a reload has changed the parameters or signatures of `{declared.__name__}`: import it again"
        try:
            source = source_of(function)
        except NoSourceError as problem:
            return str(problem)
        # Reloading a module in place gives a decorated function a new `py_func`, and a plain one new code and defaults.
        # The kernel itself drops what it has compiled, so it needs no guard that would refer back to it.
        if handle and declared is not function:
            self._watch(declared, "py_func")
        code = self._watch(function, "__code__")
        positional = code.co_varnames[: code.co_argcount]
        keyword_only = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        defaults = {}
        if positional and (values := self._watch(function, "__defaults__")):
            defaults = dict(zip(positional[-len(values) :], values[-len(positional) :], strict=True))
        if keyword_only and (keywords := self._watch(function, "__kwdefaults__")) is not None:
            watched = {name: self._watch(keywords, name, is_entry=True) for name in keyword_only}
            defaults |= {name: value for name, value in watched.items() if name in keywords}
        if _library.owns(function) and handle:
            role = "library"
        else:
            role = "kernel" if isinstance(declared, Kernel) and not declared.is_helper_too else "helper"
        if role != "library":
            self.functions.append(declared)
        signatures = declared.declared if handle and declared is not function else []
        return FunctionInfo(
            source,
            [(name, self._describe(value)) for name, value in defaults.items()],
            {} if declared is function else declared.options,
            role,
            [[kind.described for kind in signature] for signature in signatures],
        )

    def variable(self, handle: int, name: str) -> Described | None:
        function = self._function(handle)
        cells = cells_of(function)
        if name in cells:
            return self._read(cells[name], "cell_contents", called=name)
        found = self._read(function.__globals__, name, is_entry=True)
        if found is None and name in vars(builtins):
            return self._describe(vars(builtins)[name])
        return found

    def attribute(self, handle: int, name: str) -> Described | None:
        holder = self._objects[handle]
        if isinstance(holder, types.ModuleType) and name in vars(holder):
            return self._read(vars(holder), name, is_entry=True)
        return self._read(holder, name)

    def variable_names(self, handle: int) -> list[str]:
        function = self._function(handle)
        return [*function.__code__.co_freevars, *map(str, function.__globals__), *vars(builtins)]

    def attribute_names(self, handle: int) -> list[str]:
        return dir(self._objects[handle])

    def library(self, name: str) -> int | None:
        function = _library.find(name)
        return None if function is None else self._handle(function)

    def argument(self, value: object) -> Described:
        described = self._describe(value)
        if described[0] == "object" and not isinstance(value, types.ModuleType) and not hasattr(value, "__dict__"):
            raise CompileError(
                f"`{self._objects[0].__name__}` cannot take {described[2]} as an argument\n"
                "Pass arrays, numbers, tuples, functions, dtypes or a LocalAccessor."
            )
        return described

    def _describe(self, value: Any) -> Described:
        if value is None or value is Ellipsis:
            return ("none" if value is None else "ellipsis",)
        if isinstance(value, enum.Enum):
            return self._member(value)
        if (number := plain_number(value)) is not None:
            return ("number", number)
        if isinstance(value, str):
            return ("str", value)
        if isinstance(value, tuple) or (isinstance(value, list) and len(value) <= LONGEST_LIST):
            return ("tuple", [self._describe(item) for item in value], getattr(value, "_fields", ()))
        if isinstance(value, range):
            return ("range", value.start, value.stop, value.step)
        if isinstance(value, slice):
            return ("slice", *map(self._describe, (value.start, value.stop, value.step)))
        if isinstance(value, np.ndarray | _native.Array):
            return self._array(value)
        if (dtype := _dtype_of(value)) is not None:
            return ("dtype", dtype)
        if name := builtin_name(value):
            return ("builtin", name)
        if isinstance(value, types.FunctionType | Kernel | DeviceFunction):
            return ("function", self._handle(value))
        if isinstance(value, types.MethodType) and isinstance(value.__func__, types.FunctionType | DeviceFunction):
            return ("method", self._handle(value.__func__), self._describe(value.__self__))
        if isinstance(value, type) and issubclass(value, BaseException):
            return ("exception", self._handle(value))
        return ("object", self._handle(value), _description(value))

    def _member(self, member: enum.Enum) -> Described:
        kind = type(member)
        if isinstance(member, int):
            return ("member", self._handle(kind), kind.__name__, None, int(member))
        members = list(kind) if member in list(kind) else [member]
        values = [self._describe(other.value) for other in members]
        return ("member", self._handle(kind), kind.__name__, values, members.index(member))

    def _array(self, array: Any) -> Described:
        if id(array) not in self._captured:
            captured = _staging.table(array, self._device_index) if isinstance(array, np.ndarray) else array
            self._captured[id(array)] = (array, ("array", self._hide(captured), captured))
        return self._captured[id(array)][1]

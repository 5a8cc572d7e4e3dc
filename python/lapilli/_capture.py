"""Describes Python's values to the compiler, and records each one that it reads, as a guard."""

import builtins
import enum
import sys
import types
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _constants, _library, _native, _staging
from ._array import ndarray
from ._builtins import builtin_name
from ._errors import CompileError
from ._kernel import DeviceFunction, Kernel
from ._numpy.dispatch import adopted
from ._rebuild import cells_of
from ._source import NoSourceError, Source, source_of
from ._values import LONGEST_LIST, ignored_behaviour, overridden_operators, plain_number, snapshot, tuple_class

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


class _LiveConstant:
    """A constant expression of a number that keeps changing. Each launch evaluates it again, and passes its value."""

    __slots__ = ("_function", "_tree")

    def __init__(self, function: types.FunctionType, tree: _constants.Tree) -> None:
        self._function, self._tree = function, tree

    @property
    def value(self) -> Any:
        return _constants.evaluate(self._tree, self._variable, getattr)

    def _variable(self, name: str) -> Any:
        cells, namespace = cells_of(self._function), self._function.__globals__
        return (
            cells[name].cell_contents if name in cells else (namespace if name in namespace else vars(builtins))[name]
        )


def _is_scalar_type(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, np.number | np.bool_) and value in np.sctypeDict.values()


def _description(value: object) -> str:
    if isinstance(value, types.ModuleType):
        return f"the module `{value.__name__}`"
    if name := ignored_behaviour(value):
        return f"an instance of `{type(value).__name__}`, whose own `{name}` a kernel would ignore"
    if isinstance(value, int):
        return "an integer that is too large even for a float"
    name = getattr(value, "__name__", None) if callable(value) else None
    return f"`{name}`" if name else f"an object of type {type(value).__name__}"


class Capture:
    """The Python side of one compilation. The kernel has handle 0."""

    def __init__(
        self,
        kernel: Kernel,
        argument_slots: int,
        device_index: int | None,
        changing: list[Variable],
        staged: dict[int, ndarray] | None,
    ) -> None:
        """The numbers in `changing` become inputs rather than constants.

        `staged` holds the captured NumPy arrays that are on the device already, by identity.
        """
        self.kernel = kernel
        self.guards: list[tuple[object, str, bool, list[Any], bool]] = []
        self.hidden: list[ndarray | int] = []
        """What follows the arguments: an array, or the index of the guard that reads a number."""
        self.values: dict[Variable, Any] = {}
        self.functions: list[Any] = []
        self.table_guards: list[int] = []
        """The indices of the guards whose values hold NumPy arrays."""
        self._changing = changing
        self._staged = staged or {}
        self._argument_slots = argument_slots
        self._device_index = device_index
        self._objects: list[Any] = [kernel]
        self._handles = {id(kernel): 0}
        self._answers: dict[Variable, tuple[Any, Described | None]] = {}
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
        if self._may_change(holder, name):
            self.table_guards += [len(self.guards)] * bool(_staging.tables_in(value))
            self.guards.append((holder, name, is_entry, [] if value is _ABSENT else [snapshot(value)], is_input))
        return value

    def _may_change(self, holder: Any, name: str) -> bool:
        is_fixed = isinstance(holder, enum.Enum) and name in ("name", "value")
        return not (is_fixed or _library.owns(holder) or self.kernel.is_essential)

    def _read(self, holder: Any, name: str, is_entry: bool = False, called: str = "") -> tuple[Any, Described | None]:
        """Gives the value and its description, which is None if there is no such name."""
        variable = (id(holder), called or name)
        if variable not in self._answers:
            value = self._watch(holder, name, is_entry, is_input=variable in self._changing)
            if value is not _ABSENT and self._may_change(holder, name):
                self.values[variable] = value
            if variable in self._changing:
                self._answers[variable] = value, ("changing", self._hide(len(self.guards) - 1), value)
            else:
                self._answers[variable] = value, None if value is _ABSENT else self._describe(value)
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

    def _variable(self, function: types.FunctionType, name: str) -> tuple[Any, Described | None]:
        cells = cells_of(function)
        if name in cells:
            return self._read(cells[name], "cell_contents", called=name)
        found = self._read(function.__globals__, name, is_entry=True)
        if found[1] is None and name in vars(builtins):
            return vars(builtins)[name], self._describe(vars(builtins)[name])
        return found

    def _attribute(self, holder: Any, name: str) -> tuple[Any, Described | None]:
        if isinstance(holder, types.ModuleType) and name in vars(holder):
            return self._read(vars(holder), name, is_entry=True)
        return self._read(holder, name)

    def variable(self, handle: int, name: str) -> Described | None:
        return self._variable(self._function(handle), name)[1]

    def attribute(self, handle: int, name: str) -> Described | None:
        return self._attribute(self._objects[handle], name)[1]

    def object(self, handle: int) -> Any:
        return self._objects[handle]

    def constant(self, handle: int, tree: _constants.Tree) -> Described | None:
        """What CPython makes of an expression in a function. None if it is not integer arithmetic on constants."""
        function, tags = self._function(handle), set()

        def noted(found: tuple[Any, Described | None]) -> Any:
            if found[1] is None:
                raise _constants.NotConstantError
            tags.add(found[1][0])
            return found[0]

        try:
            value = _constants.evaluate(
                tree,
                lambda name: noted(self._variable(function, name)),
                lambda holder, name: noted(self._attribute(holder, name)),
            )
        except _constants.NotConstantError:
            return None
        except _constants.OperandError as problem:
            raise CompileError(f"in `{function.__name__}`, {problem}") from None
        if "changing" not in tags:
            return self._describe(value)
        if plain_number(value) is None:
            # The kernel is then typed again, with the changing number as a constant.
            raise CompileError("a launch cannot pass this value")
        self._watch(_LiveConstant(function, tree), "value", is_input=True)
        return ("changing", self._hide(len(self.guards) - 1), value)

    def operate(self, name: str, operands: list[Any]) -> Described | str:
        """Gives a string if there is a problem."""
        try:
            return self._describe(_constants.operate(name, operands))
        except _constants.OperandError as problem:
            return str(problem)

    def variable_names(self, handle: int) -> list[str]:
        function = self._function(handle)
        return [*function.__code__.co_freevars, *map(str, function.__globals__), *vars(builtins)]

    def attribute_names(self, handle: int) -> list[str]:
        return dir(self._objects[handle])

    def library(self, name: str) -> int | None:
        function = _library.find(name)
        return None if function is None else self._handle(function)

    def tuple_argument(self, value: tuple[Any, ...]) -> tuple[Any, ...]:
        if ignored_behaviour(value):
            self.argument(value)
        return tuple_class(value)

    def argument(self, value: Any) -> Described:
        described = self._describe(value)
        has_attributes = hasattr(value, "__dict__") and not ignored_behaviour(value)
        if described[0] == "huge":
            described = ("object", None, "an integer of more than 64 bits")
        if described[0] == "object" and not has_attributes:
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
        if ignored_behaviour(value):
            return ("object", self._handle(value), _description(value))
        if (number := plain_number(value)) is not None:
            return ("number", number)
        if isinstance(value, int) and abs(value) <= sys.float_info.max:
            return ("huge", float(value))
        if isinstance(value, str):
            return ("str", value)
        if isinstance(value, tuple) or (type(value) is list and len(value) <= LONGEST_LIST):
            return ("tuple", [self._describe(item) for item in value], tuple_class(value))
        if isinstance(value, range):
            return ("range", value.start, value.stop, value.step)
        if isinstance(value, slice):
            return ("slice", *map(self._describe, (value.start, value.stop, value.step)))
        if isinstance(value, np.ndarray | _native.Array):
            return self._array(value)
        if isinstance(value, np.dtype) or _is_scalar_type(value):
            return ("dtype" if isinstance(value, np.dtype) else "scalar type", np.dtype(value))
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
        kind, handle = type(member), self._handle(member)
        if isinstance(member, int) and -(2**63) <= member < 2**63 and not overridden_operators(kind):
            return ("member", self._handle(kind), kind.__name__, True, int(member), handle)
        return ("member", self._handle(kind), kind.__name__, False, handle, handle)

    def _array(self, array: Any) -> Described:
        if id(array) not in self._captured:
            captured = self._table(array) if isinstance(array, np.ndarray) else array
            self._captured[id(array)] = (array, ("array", self._hide(captured), captured))
        return self._captured[id(array)][1]

    def _table(self, array: Any) -> ndarray:
        """A captured NumPy array is copied, unless it shares memory with something that the kernel may write."""
        in_place = self._staged.get(id(array), adopted(array))
        if in_place is not None and in_place.device.index == self._device_index:
            return _staging.read_only(in_place)
        return _staging.table(array, self._device_index)

    def is_own(self, array: ndarray) -> bool:
        """Whether a hidden array was made for this compilation, rather than captured as it is."""
        return id(array) not in self._captured

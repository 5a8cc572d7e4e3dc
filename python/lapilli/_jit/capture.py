"""Describes Python's values to the compiler, and records each one that it reads, as a guard."""

import builtins
import enum
import sys
import types
from typing import Any

import numpy as np

from .. import _native
from .._language import constants, library, structs
from .._language.builtins import builtin_name
from .._language.declarations import numpy_type
from .._language.dtypes import is_bfloat16
from .._language.errors import CompileError
from .._language.functions import DeviceFunction, Kernel
from .._language.source.lookup import NoSourceError, source_of
from .._language.source.rebuild import cells_of
from .._language.substitutes import substitute
from .._language.values import (
    LONGEST_LIST,
    ignored_behaviour,
    ignored_behaviour_of,
    overridden_operators,
    plain_number,
    snapshot,
)
from .._native import FunctionInfo, Read, TupleClass, Value
from . import staging
from .memory import DeviceArray
from .objects import LeftOutError

Variable = tuple[int, str]
"""The identity of what holds a captured value, and the user's name for it."""

_ABSENT = object()
_KNOWN_BYTES = 16 << 10


class _LiveConstant:
    """A constant expression of a number that keeps changing. Each launch evaluates it again, and passes its value."""

    __slots__ = ("_function", "_tree")

    def __init__(self, function: types.FunctionType, tree: constants.Tree) -> None:
        self._function, self._tree = function, tree

    @property
    def value(self) -> Any:
        return constants.evaluate(self._tree, self._variable, getattr)

    def _variable(self, name: str) -> Any:
        cells, namespace = cells_of(self._function), self._function.__globals__
        holder = namespace if name in namespace else vars(builtins)
        return cells[name].cell_contents if name in cells else holder[name]


def _is_scalar_type(value: object) -> bool:
    if is_bfloat16(value):
        return True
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
    """Answers the compiler's questions during one compilation. Objects are named by handles, and the kernel's is 0."""

    def __init__(
        self,
        kernel: Kernel,
        argument_slots: int,
        device_index: int | None,
        changing: list[Variable],
        staged: dict[int, DeviceArray] | None,
    ) -> None:
        """The numbers in `changing` become inputs rather than constants.

        `staged` holds the captured NumPy arrays that are on the device already, by identity.
        """
        self.kernel = kernel
        self.reads: list[Read] = []
        """The extension makes a guard of each."""
        self.hidden: list[DeviceArray | int] = []
        """What a launch passes after the arguments: an array, or the index of the guard that reads a number."""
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
        self._answers: dict[Variable, tuple[Any, Value | None]] = {}
        self._members: set[tuple[type, str]] = set()
        self._left_out: set[tuple[type, str]] = set()
        """The attributes of arguments that the launch has not passed."""
        self._captured: dict[int, tuple[object, Value]] = {}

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
            self.table_guards += [len(self.reads)] * bool(staging.tables_in(value))
            self.reads.append(Read(holder, name, is_entry, value is not _ABSENT, snapshot(value), is_input))
        return value

    def _may_change(self, holder: Any, name: str) -> bool:
        is_fixed = isinstance(holder, enum.Enum) and name in ("name", "value")
        return not (is_fixed or library.owns(holder) or self.kernel.is_essential)

    def _read(self, holder: Any, name: str, is_entry: bool = False, called: str = "") -> tuple[Any, Value | None]:
        """Gives the value and its description, which is None if there is no such name."""
        variable = (id(holder), called or name)
        if variable not in self._answers:
            value = self._watch(holder, name, is_entry, is_input=variable in self._changing)
            if value is not _ABSENT and self._may_change(holder, name):
                self.values[variable] = value
            if variable in self._changing:
                self._answers[variable] = value, Value.Changing(self._hide(len(self.reads) - 1), value)
            else:
                self._answers[variable] = value, None if value is _ABSENT else self._describe(value)
        return self._answers[variable]

    def _hide(self, argument: DeviceArray | int) -> int:
        """Adds a value that each launch passes after the arguments, and returns its slot."""
        self.hidden.append(argument)
        return self._argument_slots + len(self.hidden) - 1

    def function(self, handle: int) -> FunctionInfo | str:
        """A string in place of the answer says why the compiler cannot have one."""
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
        is_library = library.owns(function) and handle != 0
        if not is_library:
            self.functions.append(declared)
        signatures = declared.declared if handle and declared is not function else []
        return FunctionInfo(
            source,
            {name: self._describe(value) for name, value in defaults.items()},
            {} if declared is function else declared.options,
            [[kind.described for kind in signature] for signature in signatures],
            is_kernel=isinstance(declared, Kernel) and not declared.is_helper_too,
            is_library=is_library,
        )

    def _variable(self, function: types.FunctionType, name: str) -> tuple[Any, Value | None]:
        cells = cells_of(function)
        if name in cells:
            return self._read(cells[name], "cell_contents", called=name)
        found = self._read(function.__globals__, name, is_entry=True)
        if found[1] is None and name in vars(builtins):
            return vars(builtins)[name], self._describe(vars(builtins)[name])
        return found

    def _attribute(self, holder: Any, name: str) -> tuple[Any, Value | None]:
        if isinstance(holder, types.ModuleType) and name in vars(holder):
            return self._read(vars(holder), name, is_entry=True)
        return self._read(holder, name)

    def variable(self, handle: int, name: str) -> Value | None:
        return self._variable(self._function(handle), name)[1]

    def attribute(self, handle: int, name: str) -> Value | None:
        return self._attribute(self._objects[handle], name)[1]

    def member(self, handle: int, name: str) -> Value | None:
        """For `__init__`, a string says why a kernel cannot make an instance."""
        kind = self._objects[handle]
        if (kind, name) in self._left_out:
            raise LeftOutError(kind, name)
        if name == "__init__":
            return self._constructor(kind)
        if (kind, name) not in self._members:
            self._members.add((kind, name))
            self._watch(kind, name.removesuffix(".setter"))
        found = structs.member(kind, name)
        if isinstance(found, structs.Unbound):
            return Value.Unbound(self._handle(found.function), found.is_property)
        if isinstance(found, structs.ComparedFields):
            return self._describe(found.names)
        return None if found is structs.ABSENT else self._describe(found)

    def _constructor(self, kind: Any) -> Value | None:
        fields = structs.constructor(kind)
        if not isinstance(fields, list):
            return None if fields is None else Value.Str(fields)
        defaults = (None if field.default is structs.ABSENT else self._describe(field.default) for field in fields)
        return Value.Constructor(
            self._tuple_class(
                kind if issubclass(kind, tuple) else structs.instance_type(kind, structs.field_names(kind))
            ),
            [
                (own.is_positional, own.is_keyword, default, own.is_factory)
                for own, default in zip(fields, defaults, strict=True)
            ],
        )

    def _tuple_class(self, kind: type) -> TupleClass:
        if (own := structs.class_behind(kind)) is None:
            return TupleClass("list" if issubclass(kind, list) else "tuple", None, "", [])
        self._left_out |= {(own, name) for name in getattr(kind, "_left_out", ())}
        how = "tuple" if own is kind else "frozen" if structs.is_frozen(own) else "mutable"
        return TupleClass(how, self._handle(own), own.__name__, list(getattr(kind, "_fields", ())))

    def object(self, handle: int) -> Any:
        return self._objects[handle]

    def constant(self, handle: int, tree: constants.Tree) -> Value | None:
        """Evaluates an expression of a function in CPython. None if it is not integer arithmetic on constants."""
        function, kinds = self._function(handle), set()

        def noted(found: tuple[Any, Value | None]) -> Any:
            if found[1] is None:
                raise constants.NotConstantError
            kinds.add(type(found[1]))
            return found[0]

        try:
            value = constants.evaluate(
                tree,
                lambda name: noted(self._variable(function, name)),
                lambda holder, name: noted(self._attribute(holder, name)),
            )
        except constants.NotConstantError:
            return None
        except constants.OperandError as problem:
            raise CompileError(f"in `{function.__name__}`, {problem}") from None
        if Value.Changing not in kinds:
            return self._describe(value)
        if plain_number(value) is None:
            # The kernel is then typed again, with the changing number as a constant.
            raise CompileError("a launch cannot pass this value")
        self._watch(_LiveConstant(function, tree), "value", is_input=True)
        return Value.Changing(self._hide(len(self.reads) - 1), value)

    def operate(self, name: str, operands: list[Any]) -> Value | str:
        """A string in place of the answer says why the compiler cannot have one."""
        try:
            return self._describe(constants.operate(name, operands))
        except constants.OperandError as problem:
            return str(problem)

    def variable_names(self, handle: int) -> list[str]:
        function = self._function(handle)
        return [*function.__code__.co_freevars, *map(str, function.__globals__), *vars(builtins)]

    def attribute_names(self, handle: int) -> list[str]:
        return dir(self._objects[handle])

    def dynamic_shared_bytes(self) -> int:
        return self.kernel.dynamic_shared_bytes

    def library(self, name: str) -> int | None:
        function = library.find(name)
        return None if function is None else self._handle(function)

    def tuple_argument(self, kind: type) -> TupleClass:
        if name := ignored_behaviour_of(kind):
            raise CompileError(
                f"`{self.kernel.__name__}` cannot take an instance of `{kind.__name__}`, whose own `{name}` a kernel would "
                "ignore\nPass a plain tuple or a dataclass."
            )
        return self._tuple_class(kind)

    def argument(self, value: Any) -> Value:
        described = self._describe(value)
        has_attributes = hasattr(substitute(value), "__dict__") and not ignored_behaviour(value)
        if isinstance(described, Value.Huge):
            described = Value.Object(self._handle(value), "an integer of more than 64 bits")
        if isinstance(described, Value.Object) and not has_attributes:
            raise CompileError(
                f"`{self._objects[0].__name__}` cannot take {described.description} as an argument\n"
                "Pass arrays, numbers, tuples, objects, functions, dtypes or a LocalAccessor."
            )
        return described

    def _describe(self, value: Any) -> Value:
        value = substitute(numpy_type(value))
        if value is None or value is Ellipsis:
            return Value.Nothing() if value is None else Value.Ellipsis()
        if isinstance(value, enum.Enum):
            return self._member(value)
        if ignored_behaviour(value):
            return Value.Object(self._handle(value), _description(value))
        if (number := plain_number(value)) is not None:
            return Value.Number(number)
        if isinstance(value, int) and abs(value) <= sys.float_info.max:
            return Value.Huge(float(value))
        if isinstance(value, str):
            return Value.Str(value)
        if isinstance(value, tuple) or (type(value) is list and len(value) <= LONGEST_LIST):
            return Value.Tuple([self._describe(item) for item in value], self._tuple_class(type(value)))
        if structs.is_record(value):
            names = structs.field_names(type(value))
            fields = [self._read(value, name)[1] or Value.Nothing() for name in names]
            return Value.Tuple(fields, self._tuple_class(structs.instance_type(value.__class__, names)))
        if isinstance(value, range):
            return Value.Range(value)
        if isinstance(value, slice):
            return Value.Slice(*map(self._describe, (value.start, value.stop, value.step)))
        if isinstance(value, np.ndarray | _native.Array):
            return self._array(value)
        if isinstance(value, np.dtype) or _is_scalar_type(value):
            return Value.DType(value) if isinstance(value, np.dtype) else Value.ScalarType(np.dtype(value))
        if name := builtin_name(value):
            return Value.Builtin(name)
        if isinstance(value, types.FunctionType | Kernel | DeviceFunction):
            return Value.Function(self._handle(value))
        if isinstance(value, types.MethodType) and isinstance(value.__func__, types.FunctionType | DeviceFunction):
            return Value.Method(self._handle(value.__func__), self._describe(value.__self__))
        if isinstance(value, type) and issubclass(value, BaseException):
            return Value.Exception(self._handle(value))
        return Value.Object(self._handle(value), _description(value))

    def _member(self, member: enum.Enum) -> Value:
        kind, handle = type(member), self._handle(member)
        if isinstance(member, int) and -(2**63) <= member < 2**63 and not overridden_operators(kind):
            return Value.Member(self._handle(kind), kind.__name__, True, int(member), handle)
        return Value.Member(self._handle(kind), kind.__name__, False, handle, handle)

    def _array(self, array: Any) -> Value:
        if id(array) not in self._captured:
            captured, contents = self._table(array) if isinstance(array, np.ndarray) else (array, None)
            self._captured[id(array)] = (array, Value.Array(self._hide(captured), captured, contents))
        return self._captured[id(array)][1]

    def _table(self, array: Any) -> tuple[DeviceArray, bytes | None]:
        """A captured NumPy array is copied, unless it shares memory with something that the kernel may write.

        The compiler gets the bytes of a small copy, since those cannot change.
        """
        in_place = self._staged.get(id(array), DeviceArray._adopted(array))
        if in_place is not None and in_place.device.index == self._device_index:
            return in_place._read_only(), None
        dense = np.asarray(array, array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="), "C")
        return staging.table(dense, self._device_index), dense.tobytes() if dense.nbytes <= _KNOWN_BYTES else None

    def is_own(self, array: DeviceArray) -> bool:
        """Whether a hidden array was made for this compilation, rather than captured as it is."""
        return id(array) not in self._captured

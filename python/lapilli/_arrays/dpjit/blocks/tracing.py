"""Interprets a block for one call, without launching anything.

A value here is a `Node` for an array, a `Slot` for anything else that came from the call, a constant, or a tuple or a
slice of those. The tracer looks at the call only through `ask`, so it takes the same path whenever the answers are the same.
"""

import ast
import dataclasses
import functools
import operator
import types
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from ...._language.dtypes import is_bfloat16, is_numeric, kind_of
from ...._language.operators import ELEMENTWISE
from ...array import Scalar, ndarray
from ...methods import squares_bools
from . import operations, questions, views
from .graph import Home, Input, Node, Number, Slot, UntraceableError, View, base_of
from .operations import Changing
from .questions import NUMBERS, Question, Values

RESULT = "return"
"""The variable that a `return` statement sets."""


class Write(NamedTuple):
    """The value has the target's dtype, and broadcasts to its shape."""

    target: Node
    value: Node


class Tracer:
    def __init__(self, names: list[str], values: Values) -> None:
        self.values = values
        self.path: list[tuple[Question, Hashable]] = []
        self.write: Write | None = None
        self.ask(questions.describe, len(names))
        self.variables = {name: self._wrapped(place) for place, name in enumerate(names)}

    def ask(self, function: Callable[..., Hashable], *args: Any) -> Hashable:
        answer = function(self.values, *args)
        self.path.append((Question(function, args), answer))
        return answer

    def run(self, statement: ast.stmt) -> None:
        if self.write:
            raise UntraceableError
        match statement:
            case ast.Return(ast.expr() as value):
                self.variables[RESULT] = self._evaluate(value)
            case ast.Assign([ast.Subscript(container, key)], value):
                assigned = self._evaluate(value)
                self._store(self._part(self._evaluate(container), self._evaluate(key), is_target=True), assigned)
            case ast.Assign([target], value):
                self._bind(target, self._evaluate(value))
            case ast.AugAssign(target, op, value):
                self._update(target, self._evaluate(target), op, self._evaluate(value))
            case _:
                raise UntraceableError

    def _wrapped(self, place: int) -> Any:
        value, slot = self.values[place], Slot(place)
        if type(value) in (ndarray, Scalar) and not value._is_simulated:
            if not value.size or not is_numeric(value.dtype):
                return slot
            home, is_scalar = Home(value._memory.index, value.usm_type), type(value) is Scalar
            return Input(value.shape, value.strides, value.dtype, home, slot, value._writable, is_scalar=is_scalar)
        if value is None or value is Ellipsis:
            return value
        function = questions.known_function(value)
        return slot if function is None else _Known(function, slot)

    def _derived(self, function: Callable[..., Hashable], *args: Any) -> Any:
        if self.ask(function, *args) is None:
            raise UntraceableError
        return self._wrapped(len(self.values) - 1)

    def _kind(self, value: Any) -> type:
        return type(self.values[value.place] if type(value) is Slot else value)

    def _opened(self, value: Any) -> Any:
        """A tuple or a slice that came from the call, with a value for each of its parts."""
        if type(value) is Slot and self._kind(value) is slice:
            return slice(*(self._attribute(value, name) for name in ("start", "stop", "step")))
        if type(value) is Slot and self._kind(value) is tuple:
            count = self._constant(self._derived(questions.result, len, value))
            return tuple(self._derived(questions.result, operator.getitem, value, at) for at in range(count))
        return value

    def _constant(self, value: Any) -> Any:
        """Makes the plan depend on a value, such as an axis, and not only on its type."""
        value = self._opened(value)
        if type(value) is tuple:
            return tuple(map(self._constant, value))
        if type(value) is slice:
            return slice(*self._constant((value.start, value.stop, value.step)))
        if isinstance(value, Node):
            raise UntraceableError
        if type(value) is _Known:
            return value.function
        if type(value) is not Slot:
            return value
        if self._kind(value) not in (str, type) and not (
            self._is_number(value) or issubclass(self._kind(value), np.dtype)
        ):
            raise UntraceableError
        self.ask(questions.exact_value, value.place)
        return self.values[value.place]

    def _evaluate(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.variables[name]
            case ast.Tuple(items):
                return tuple(map(self._evaluate, items))
            case ast.Slice(lower, upper, step):
                return slice(*map(self._evaluate, (lower, upper, step)))
            case ast.Attribute(holder, name):
                return self._attribute(self._evaluate(holder), name)
            case ast.Subscript(container, key):
                return self._item(self._evaluate(container), self._evaluate(key))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._operate(*ELEMENTWISE[type(op)], self._evaluate(left), self._evaluate(right))
            case ast.UnaryOp(op, operand):
                return self._operate(*ELEMENTWISE[type(op)], self._evaluate(operand))
            case ast.Call(callee, args, keywords):
                function, given = self._evaluate(callee), list(map(self._evaluate, args))
                options = {str(own.arg): self._constant(self._evaluate(own.value)) for own in keywords}
                return self._call(function, given, options)
        raise UntraceableError

    def _attribute(self, holder: Any, name: str) -> Any:
        if isinstance(holder, Node):
            if name in operations.METHODS:
                return _Method(operations.METHODS[name], holder)
            if name == "T":
                return views.transpose(holder)
            if name in ("shape", "size", "ndim", "dtype", "itemsize"):
                return getattr(views.layout_of(holder), name)
        elif isinstance(holder, np.dtype) and name == "type":
            return _Known(holder.type, holder.type)
        elif type(holder) is Slot and questions.has_plain_attribute(self.values[holder.place], name):
            return self._derived(questions.attribute, holder.place, name)
        raise UntraceableError

    def _item(self, container: Any, key: Any) -> Any:
        if type(container := self._opened(container)) is tuple:
            return container[self._constant(key)]
        return self._part(container, key, is_target=False)

    def _part(self, array: Any, key: Any, is_target: bool) -> Node:
        """A view. Reading a single element waits for the device, so it is not traced."""
        key = self._opened(key)
        parts = tuple(map(self._opened, key if type(key) is tuple else (key,)))
        bounds = [
            own for part in parts for own in ((part.start, part.stop, part.step) if type(part) is slice else (part,))
        ]
        if not isinstance(array, Node) or array.is_scalar or not all(map(self._is_bound, bounds)):
            raise UntraceableError
        if len(parts) == len(array.shape) and all(issubclass(self._kind(own), int | np.integer) for own in parts):
            if not is_target:
                raise UntraceableError
            parts = (*parts, ...)
        if isinstance(array, Input) and any(type(own) is Slot for own in bounds):
            # Each call takes this view anew, so that one plan serves `x[i]` for every `i`.
            return _array(self._derived(questions.result, operator.getitem, array.slot, parts))
        fixed = tuple(int(own) if isinstance(own, np.integer) else own for own in self._constant(parts))
        return views.subscript(array, fixed)

    def _is_number(self, value: Any) -> bool:
        return (kind := self._kind(value)) in NUMBERS or is_bfloat16(kind)

    def _is_bound(self, value: Any) -> bool:
        kind = self._kind(value)
        return kind in (int, types.NoneType, types.EllipsisType) or (kind in NUMBERS and issubclass(kind, np.integer))

    def _on_host(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not all(map(self._is_number, operands)):
            raise UntraceableError
        if any(type(operand) is Slot for operand in operands):
            return self._derived(questions.result, function, *operands)
        # Anything that NumPy would warn of is left to the statement, which does so at each call.
        with np.errstate(all="raise"):
            return function(*operands)

    def _operand(self, value: Any) -> Any:
        if isinstance(value, Node):
            return value
        if not self._is_number(value):
            raise UntraceableError
        return Changing(self._kind(value), functools.partial(self._converted, value)) if type(value) is Slot else value

    def _converted(self, slot: Slot, kind: type) -> Number:
        return Number(slot if self._kind(slot) is kind else self._derived(questions.result, kind, slot))

    def _fixed(self, value: Any) -> Any:
        return value if value is None or isinstance(value, Node) else self._operand(self._constant(value))

    def _operate(self, function: Callable[..., Any], ufunc: np.ufunc, *operands: Any) -> Any:
        if not any(isinstance(operand, Node) for operand in operands):
            return self._on_host(function, *operands)
        if ufunc is np.power and self._kind(operands[-1]) in (int, float):
            # Some exponents have loops of their own.
            operands = (*operands[:-1], self._constant(operands[-1]))
            if function is operator.pow and not operands[0].is_scalar and squares_bools(operands[0].dtype, operands[1]):
                ufunc, operands = np.square, operands[:1]
        return operations.elementwise(ufunc, *map(self._operand, operands))

    def _call(self, callee: Any, args: list[Any], options: dict[str, Any]) -> Any:
        if type(callee) is _Method:
            return self._apply(callee.function, [callee.array, *args], options)
        if type(callee) is not _Known:
            raise UntraceableError
        function = callee.function
        if function in operations.FUNCTIONS:
            return self._apply(operations.FUNCTIONS[function], args, options)
        if options:
            raise UntraceableError
        if isinstance(function, np.ufunc) or function is abs:
            # Our own ufuncs put a number on the device.
            is_ours = self._kind(callee.origin) is not type(function)
            on_numbers = _untraceable if is_ours else function
            return self._operate(on_numbers, function if isinstance(function, np.ufunc) else np.absolute, *args)
        if function is len:
            (sized,) = map(self._opened, args)
            return (
                sized.shape[0]
                if isinstance(sized, Node)
                else tuple.__len__(sized)
                if type(sized) is tuple
                else _untraceable()
            )
        return slice(*args) if function is slice else self._on_host(function, *args)

    def _apply(self, function: Callable[..., Node], args: list[Any], options: dict[str, Any]) -> Node:
        if function is operations.where and any(isinstance(arg, Node) for arg in args):
            return function(*map(self._operand, args), **options)
        rest = map(self._fixed if function is operations.clip else self._constant, args[1:])
        return function(_array(args[0]), *rest, **options)

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
        elif isinstance(target, ast.Tuple) and type(value := self._opened(value)) is tuple:
            for own, item in zip(target.elts, value, strict=True):
                self._bind(own, item)
        else:
            raise UntraceableError

    def _store(self, target: Node, value: Any) -> None:
        """A plain copy is left to the array, which moves bits, and so is a scalar that an integer may not hold."""
        base, value = base_of(target), _array(value)
        is_unsafe = value.is_scalar and kind_of(value.dtype) in "fc" and target.dtype.kind in "iu"
        if isinstance(base_of(value), Input) or is_unsafe or (isinstance(base, Input) and not base.is_writable):
            raise UntraceableError
        if np.broadcast_shapes(target.shape, value.shape) != target.shape:
            raise UntraceableError
        self.write = Write(target, value if value.dtype == target.dtype else operations.astype(value, target.dtype))

    def _update(self, target: ast.expr, current: Any, op: ast.operator, operand: Any) -> None:
        value = self._operate(*ELEMENTWISE[type(op)], current, operand)
        if not isinstance(current, Node) or current.is_scalar:
            return self._bind(target, value)
        if value.shape != current.shape or not np.can_cast(value.dtype, current.dtype, "same_kind"):
            raise UntraceableError
        is_own = isinstance(target, ast.Name) and not isinstance(current, Input | View)
        if not is_own or any(_views(other, current) for other in self.variables.values() if other is not current):
            if isinstance(target, ast.Subscript) and type(self._opened(self._evaluate(target.value))) is tuple:
                raise UntraceableError
            return self._store(current, value)
        # Only these variables can see the array, which this block made, so they can as well be given a new one.
        updated = dataclasses.replace(
            operations.cast(value, current.dtype), strides=current.strides, home=current.home, is_scalar=False
        )
        self.variables = {name: updated if own is current else own for name, own in self.variables.items()}
        return None


@dataclasses.dataclass(frozen=True, eq=False)
class _Known:
    """A function that a block can call. The origin is the value that stood for it."""

    function: Any
    origin: Any


@dataclasses.dataclass(frozen=True, eq=False)
class _Method:
    function: Callable[..., Node]
    array: Node


def exported(value: Any) -> Any:
    """A variable's value as nodes, slots and constants, which may be in tuples."""
    if type(value) is tuple:
        return tuple(map(exported, value))
    if type(value) in (_Method, slice):
        raise UntraceableError
    return value.origin if type(value) is _Known else value


def _views(value: Any, array: Node) -> bool:
    if type(value) is tuple:
        return any(_views(item, array) for item in value)
    value = value.array if type(value) is _Method else value
    return isinstance(value, Node) and base_of(value) is array


def _array(value: Any) -> Node:
    return value if isinstance(value, Node) else _untraceable()


def _untraceable(*args: Any) -> Any:
    raise UntraceableError

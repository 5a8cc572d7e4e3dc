"""Lists the elements that one iteration of a loop may read and write, by abstract interpretation of its body.

The analysis runs just before the launch, so it knows every shape, stride and integer from outside the loop, and it
follows calls into helpers. Code that is not in the kernel language needs no care, since the compiler refuses it next.
"""

import ast
import builtins
import enum
import functools
import inspect
import math
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._language.builtins import builtin_name
from ..._language.functions import DeviceFunction, Kernel
from ..._language.scalars import is_number
from ..._language.source.lookup import NoSourceError, source_of
from ..._language.source.rebuild import cells_of, definition_of
from ..array import ndarray
from .affine import Affine, Equation, lesser
from .regions import Claimed, Items, Lookup, Region, Root, Unknown, View, any_of, is_opaque, regions_in
from .updates import Update, update_in

# These give a number or a new array, and write nothing. The first kind do not read their arguments' elements either.
_OF_LAYOUT = frozenset("len hasattr shape size ndim empty_like zeros_like ones_like".split())
_PURE = frozenset(
    """abs all any angle argmax argmin array bool clip complex conjugate copy dot empty float full full_like int max
    mean min ones pow print prod round sum type where zeros PrivateArray""".split()
)
_UNKNOWN_TRIP_COUNT = 256
_LONGEST_TUPLE = 64


class Kind(enum.Enum):
    READ, WRITE, UPDATE, ATOMIC = range(4)


@dataclass(frozen=True)
class Access:
    kind: Kind
    region: Region
    place: ast.stmt
    """The statement of the loop's own body that makes the access, perhaps through a helper."""
    constant: str | None = None
    """For a write of a literal, its text."""
    update: Update | None = None


class UnanalysableError(Exception):
    """The statement, which is the error's argument, uses a function or an object that is not known before it runs."""


@dataclass(frozen=True)
class _Element:
    """An `AtomicRef`."""

    regions: tuple[Region, ...]


@dataclass(frozen=True)
class _Flat(Unknown):
    """The `flat` of a view."""

    view: View = field(kw_only=True)


@dataclass
class _Frame:
    function: types.FunctionType
    variables: dict[str, Any]
    results: list[Any] = field(default_factory=list)
    assigned: list[tuple[str, Any]] = field(default_factory=list)
    """Every assignment so far, from which a loop learns what its variables may hold."""


_tree_of = functools.lru_cache(256)(definition_of)


class Interpreter:
    def __init__(self, function: types.FunctionType, inputs: dict[str, Any]) -> None:
        self.accesses: list[Access] = []
        self.identities: list[Equation] = []
        """These hold in every iteration. They tie a quotient and a remainder to their dividend."""
        self.captured: list[tuple[Any, str]] = []
        """The namespaces, cells and objects that were read, each with the name."""
        self.trips = 1
        """An estimate of how many iterations of inner loops the body makes."""
        self._roots: dict[Any, Root] = {}
        self._whole: dict[Root, Region] = {}
        self._invariants: dict[Region, Affine] = {}
        self._divisions: dict[tuple[Affine, int], tuple[Affine, Affine]] = {}
        self._repeats, self._helper_calls = 1, 0
        self._frames = [_Frame(function, {name: self._imported(value) for name, value in inputs.items()})]

    def run(self, body: list[ast.stmt], counters: dict[str, Affine]) -> None:
        self._frames[0].variables |= counters
        self._block(body)

    def _imported(self, value: Any) -> Any:
        if isinstance(value, ndarray | np.ndarray):
            root = Root(value)
            known = self._roots.setdefault(root.key, root)
            known.is_writable |= root.is_writable
            return View.of(known)
        if is_followed_integer(value):
            return Affine.of(int(value))
        if is_number(value) or isinstance(value, np.dtype):
            return Unknown()
        if isinstance(value, tuple | list):
            items = tuple(map(self._imported, value[:_LONGEST_TUPLE] if _is_table(value) else value))
            return any_of(*items) if _is_table(value) else tuple.__new__(_tuple_class(value), items)
        if isinstance(value, slice):
            return slice(*map(self._imported, (value.start, value.stop, value.step)))
        return value

    def _captured(self, holder: Any, name: str) -> Any:
        self.captured.append((holder, name))
        return self._imported(read_captured(holder, name))

    def _note(self, kind: Kind, regions: Iterable[Region], **details: Any) -> None:
        self.accesses += [Access(kind, region, self._place, **details) for region in regions]

    def _read(self, *values: Any) -> Unknown:
        """Uses the elements of some values, and gives a result that is computed from them."""
        self._note(Kind.READ, regions_in(values))
        for view in (value for value in values if isinstance(value, View) and value.axes):
            self.trips += self._repeats * math.prod(axis.extent for axis in view.axes)
        return Unknown()

    def _joined(self, a: Any, b: Any) -> Any:
        if a is b or (type(a) is type(b) and isinstance(a, Affine | Lookup | Claimed | View) and a == b):
            return a
        if isinstance(a, tuple) and type(a) is type(b) and len(a) == len(b):
            return tuple.__new__(type(a), map(self._joined, a, b))
        return any_of(a, b)

    def _widened(self, value: Any) -> Any:
        """Regions grow to their whole arrays, so that the analysis of a loop reaches a fixed point."""
        if isinstance(value, tuple):
            return tuple(map(self._widened, value))
        roots = {region.root for region in regions_in(value)}
        regions = frozenset(self._whole.setdefault(root, View.of(root).region()) for root in roots)
        return Unknown(regions, is_opaque(value))

    def _merge(self, variables: dict[str, Any], others: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        merged = dict(variables)
        for name, value in others:
            merged[name] = self._joined(merged.get(name, value), value)
        return merged

    def _block(self, body: list[ast.stmt]) -> None:
        for statement in body:
            if len(self._frames) == 1:
                self._place = statement
            self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        frame = self._frames[-1]
        if len(self._frames) == 1 and (update := update_in(statement)) and self._update(update):
            return
        match statement:
            case ast.Assign(targets, source):
                value = self._value(source)
                for target in targets:
                    self._assign(target, value, repr(source.value) if isinstance(source, ast.Constant) else None)
            case ast.AnnAssign(target, _, ast.expr() as source):
                self._assign(target, self._value(source))
            case ast.AugAssign(ast.Name() as target, op, source):
                current = self._value(target)
                result = self._binary(op, current, self._value(source))
                changed = [] if isinstance(current, tuple) else list(regions_in(current))
                changed = [region for region in changed if region.root.is_writable]
                self._note(Kind.WRITE, changed)
                if not changed or is_opaque(current):
                    self._assign(target, result)
            case ast.AugAssign(target, _, source):
                self._read(destination := self._location(target), self._value(source))
                self._note(Kind.WRITE, regions_in(destination))
            case ast.If(test, then, otherwise):
                self._read(self._value(test))
                before = dict(frame.variables)
                self._block(then)
                after, frame.variables = frame.variables, before
                self._block(otherwise)
                frame.variables = self._merge(after, frame.variables.items())
            case ast.For() | ast.While():
                self._loop(statement)
            case ast.Return(result):
                frame.results.append(result and self._value(result))
            case ast.FunctionDef(name):
                frame.variables[name] = Unknown(is_opaque=True)
            case _:
                self._read(*self._children(statement))

    def _update(self, update: Update) -> bool:
        """Notes a statement that an atomic could replace, or gives False and leaves it."""
        if isinstance(update.target, ast.Name) and update.own is not update.target:
            return False
        if update.callee and self._value(update.callee) is not getattr(builtins, update.operation, None):
            if builtin_name(self._value(update.callee)) != f"numpy.{update.operation}":
                return False
        calls, target = self._helper_calls, self._location(update.target)
        # An atomic evaluates the target once, which differs from twice if a helper in it has effects.
        if update.own is not update.target and calls != self._helper_calls:
            return False
        if not isinstance(target, View) or not target.origin.root.is_writable:
            return False
        self._read(self._value(update.operand))
        self.trips += self._repeats * (math.prod(axis.extent for axis in target.axes) - 1)
        self._note(Kind.UPDATE, [target.region()], update=replace(update, has_axes=bool(target.axes)))
        return True

    def _loop(self, loop: ast.For | ast.While) -> None:
        """Interprets the body until its variables cover every value that any iteration can leave in them."""
        frame, repeats = self._frames[-1], self._repeats
        iterable = self._value(loop.iter) if isinstance(loop, ast.For) else Unknown()
        items = self._items(iterable)
        first_access, first_assignment, trips = len(self.accesses), len(frame.assigned), self.trips
        entry, self._repeats = frame.variables, repeats * max(1, items.count)
        while True:
            del self.accesses[first_access:]
            frame.variables, self.trips = dict(entry), trips + self._repeats
            if isinstance(loop, ast.For):
                self._assign(loop.target, items.item)
            else:
                self._read(self._value(loop.test))
            self._block(loop.body)
            # The item is one value for all iterations, so one that outlives its iteration must not pass for the next.
            widened = self._merge(entry, ((name, _vague(value)) for name, value in frame.assigned[first_assignment:]))
            widened |= {name: self._widened(widened[name]) for name, _ in frame.assigned[first_assignment:]}
            if widened == entry:
                break
            entry = widened
        frame.variables, self._repeats = dict(entry), repeats
        self._block(loop.orelse)
        frame.variables = self._merge(entry, frame.variables.items())

    def _items(self, iterable: Any) -> Items:
        if isinstance(iterable, Items):
            return iterable
        if isinstance(iterable, View) and iterable.axes:
            return Items(self._loaded(iterable[Unknown()]), iterable.axes[0].extent)
        if isinstance(iterable, tuple) and iterable:
            return Items(functools.reduce(self._joined, iterable), len(iterable))
        self._read(iterable)
        return Items(Unknown() if isinstance(iterable, range) else any_of(iterable), _UNKNOWN_TRIP_COUNT)

    def _assign(self, target: ast.expr, value: Any, constant: str | None = None) -> None:
        match target:
            case ast.Name(name):
                self._frames[-1].variables[name] = value
                self._frames[-1].assigned.append((name, value))
            case ast.Tuple(parts) | ast.List(parts):
                is_starred = any(isinstance(part, ast.Starred) for part in parts)
                if is_starred or not isinstance(value, tuple) or len(value) != len(parts):
                    value = (_vague(self._items(value).item),) * len(parts)
                for part, item in zip(parts, value, strict=True):
                    self._assign(part, item)
            case ast.Starred(inner):
                self._assign(inner, any_of((value,)))
            case _:
                self._read(value)
                self._note(Kind.WRITE, regions_in(self._location(target)), constant=constant)

    def _location(self, node: ast.expr) -> Any:
        """The value of an expression, except that an element is a view of it and has not been read."""
        match node:
            case ast.Subscript(base, key):
                return self._subscript(self._value(base), self._value(key))
            case ast.Attribute(base, name):
                return self._attribute(self._value(base), name)
        return self._value(node)

    def _loaded(self, value: Any) -> Any:
        if isinstance(value, Unknown):
            self._read(value)
        if not isinstance(value, View) or value.axes or value.origin.dtype.names:
            return value
        self._read(value)
        if value.origin.field and not value.origin.indices:
            # The field of an array with no axes is a view, where that of a record is a number.
            return value.blurred()
        if value.origin.dtype.kind == "i" and all(
            type(each) is Affine and not each.terms for each in value.origin.indices
        ):
            # If the loop also wrote this element, that would conflict with the read.
            return self._invariants.setdefault(value.origin, Affine.invariant())
        match value.origin:
            case Region(root, (Affine() as position,), None) if value.origin.dtype.kind in "iu":
                return Lookup(root, position)
        return Unknown()

    def _children(self, node: ast.AST) -> Iterator[Any]:
        return (self._value(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))

    def _value(self, node: ast.expr) -> Any:
        frame = self._frames[-1]
        match node:
            case ast.Constant(value):
                return self._imported(value)
            case ast.Name(name) if name in frame.variables:
                return _reused(frame.variables[name])
            case ast.Name(name) if name in frame.function.__code__.co_freevars:
                return self._captured(cells_of(frame.function)[name], "cell_contents")
            case ast.Name(name):
                return self._captured(frame.function.__globals__, name)
            case ast.NamedExpr(target, source):
                self._assign(target, value := self._value(source))
                # The operator may be on a path that is not taken.
                frame.variables = self._merge(
                    frame.variables, [each for each in frame.assigned if each[0] == target.id]
                )
                return value
            case ast.Subscript(base, index):
                holder, key = self._value(base), self._value(index)
                found = self._subscript(holder, key)
                if isinstance(found, View) and not found.axes and not isinstance(holder, tuple):
                    found = found.blurred() if Ellipsis in (key if isinstance(key, tuple) else (key,)) else found
                return found if isinstance(holder, tuple) else self._loaded(found)
            case ast.Attribute(base, name):
                found = self._attribute(holder := self._value(base), name)
                return self._loaded(found) if isinstance(holder, View | Unknown) and name != "flat" else found
            case ast.Tuple(parts) | ast.List(parts):
                return self._sequence(parts)
            case ast.Slice(lower, upper, step):
                bounds = [part and self._value(part) for part in (lower, upper, step)]
                self._read(*bounds)
                return slice(*bounds)
            case ast.BinOp(left, op, right):
                return self._binary(op, self._value(left), self._value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return self._binary(ast.Sub(), Affine.of(0), self._value(operand))
            case ast.IfExp(test, then, otherwise):
                self._read(self._value(test))
                return self._joined(self._value(then), self._value(otherwise))
            case ast.BoolOp(_, parts):
                self._read(*(values := list(map(self._value, parts))))
                return functools.reduce(self._joined, values)
            case ast.Call():
                return self._call(node)
            case ast.UnaryOp() | ast.Compare() | ast.JoinedStr() | ast.FormattedValue():
                self._read(*self._children(node))
                return Unknown()
        raise UnanalysableError(self._place)

    def _sequence(self, parts: list[ast.expr]) -> Any:
        groups = [self._value(part.value) if isinstance(part, ast.Starred) else (self._value(part),) for part in parts]
        if all(isinstance(group, tuple) for group in groups):
            return tuple(item for group in groups for item in group)
        self._read(*(group for group in groups if not isinstance(group, tuple)))
        return any_of(tuple(groups))

    def _subscript(self, holder: Any, key: Any) -> Any:
        self._read(key)
        if isinstance(holder, View):
            return holder[key]
        if isinstance(holder, _Flat) and isinstance(key, Affine) and key.low >= 0:
            indices: list[Affine] = []
            for axis in holder.view.axes[:0:-1]:
                key, index = self._divided(key, max(1, axis.extent))
                indices.insert(0, index)
            return holder.view[key, *indices]
        if isinstance(holder, tuple) and holder:
            if isinstance(key, Affine) and not key.terms and -len(holder) <= key.constant < len(holder):
                return holder[key.constant]
            return any_of(holder) if is_opaque(key) else functools.reduce(self._joined, holder)
        return any_of(holder.item if isinstance(holder, Items) else holder)

    def _attribute(self, holder: Any, name: str) -> Any:
        if isinstance(holder, View | Unknown) and name in ("dtype", "itemsize", "ndim", "shape", "size", "strides"):
            if isinstance(holder, View) and name == "shape":
                return holder.shape
            if isinstance(holder, View) and name == "size" and holder.is_exact:
                return Affine.of(math.prod(axis.extent for axis in holder.axes))
            return Unknown(is_opaque=name in ("shape", "strides"))
        if isinstance(holder, View) and holder.axes:
            if name == "T":
                return View(holder.origin, holder.axes[::-1])
            if name == "flat" and holder.is_exact:
                return _Flat(holder.blurred().regions, view=holder)
            if name in ("real", "imag") and holder.origin.dtype.kind == "c":
                return holder
        if isinstance(holder, View):
            return holder.field(name)
        if isinstance(holder, Unknown) and holder.is_opaque:
            raise UnanalysableError(self._place)
        if isinstance(holder, Unknown | Affine | Lookup | Claimed | Items | slice):
            return any_of(holder) if isinstance(holder, Unknown) else Unknown()
        if isinstance(holder, tuple) and name in getattr(holder, "_fields", ()):
            return getattr(holder, name)
        if isinstance(holder, tuple):
            raise UnanalysableError(self._place)
        return self._captured(holder, name)

    def _binary(self, op: ast.operator, a: Any, b: Any) -> Any:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return (*a, *b)
        a, b = (self._loaded(each) if isinstance(each, View) else each for each in (a, b))
        if isinstance(a, Affine) and isinstance(b, Affine):
            result = self._arithmetic(op, a, b)
            # A kernel's integers wrap.
            return result if result is not None and -(2**63) <= result.low and result.high < 2**63 else Unknown()
        result_of_numbers = self._read(a, b)
        if isinstance(op, ast.Add | ast.Sub | ast.Mult) and (isinstance(a, Claimed) or isinstance(b, Claimed)):
            return Claimed()
        is_tuple = isinstance(op, ast.Add | ast.Mult) and not isinstance(a, View) and not isinstance(b, View)
        return any_of(a, b) if is_tuple and (is_opaque(a) or is_opaque(b)) else result_of_numbers

    def _arithmetic(self, op: ast.operator, a: Affine, b: Affine) -> Affine | None:
        match op:
            case ast.Add():
                return a + b
            case ast.Sub():
                return a - b
            case ast.Mult() if not a.terms or not b.terms:
                return a * b.constant if a.terms else b * a.constant
            case ast.LShift() if not b.terms and 0 <= b.constant < 64:
                return a * (1 << b.constant)
            case ast.FloorDiv() | ast.Mod() if not b.terms and b.constant > 0:
                return self._divided(a, b.constant)[isinstance(op, ast.Mod)]
        return None

    def _divided(self, dividend: Affine, divisor: int) -> tuple[Affine, Affine]:
        if (dividend, divisor) not in self._divisions:
            least, greatest = dividend.low // divisor, dividend.high // divisor
            quotient = Affine.of(least) + Affine.below(greatest - least + 1)
            remainder = Affine.below(divisor) if quotient.terms else dividend - quotient * divisor
            self._divisions[dividend, divisor] = quotient, remainder
            self.identities.append((zero := dividend - quotient * divisor - remainder, zero))
        return self._divisions[dividend, divisor]

    def _call(self, call: ast.Call) -> Any:
        holder = self._value(call.func.value) if isinstance(call.func, ast.Attribute) else None
        args, keywords = self._sequence(call.args), {each.arg or "": self._value(each.value) for each in call.keywords}
        if not isinstance(args, tuple):
            raise UnanalysableError(self._place)
        if not isinstance(call.func, ast.Attribute):
            callee = self._value(call.func)
        elif isinstance(holder, _Element):
            self._note(Kind.ATOMIC, holder.regions)
            self._note(Kind.WRITE, regions_in((*args, *keywords.values())))
            return Claimed() if call.func.attr in ("fetch_add", "fetch_sub") else Unknown()
        elif isinstance(holder, View | Unknown | Affine | Lookup | Claimed) and not is_opaque(holder):
            return self._builtin(f"method.{call.func.attr}", (holder, *args), keywords)
        else:
            callee = self._attribute(holder, call.func.attr)
        if isinstance(callee, Unknown) and not callee.is_opaque:
            # It is a cast or a bound method of an array.
            return self._builtin("method.unknown", (callee, *args), keywords)
        if isinstance(callee, types.MethodType):
            args, callee = (self._imported(callee.__self__), *args), callee.__func__
        if name := builtin_name(callee):
            return self._builtin(name, args, keywords)
        if isinstance(callee, type) and issubclass(callee, np.generic | BaseException):
            return self._builtin("builtins.int" if callee in (np.int32, np.int64) else "numpy.array", args, keywords)
        return self._helper(callee.py_func if isinstance(callee, Kernel | DeviceFunction) else callee, args, keywords)

    def _helper(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if not isinstance(function, types.FunctionType) or any(each.function is function for each in self._frames):
            raise UnanalysableError(self._place)
        self.captured += [(function, name) for name in ("__code__", "__defaults__", "__kwdefaults__")]
        try:
            body, signature = _tree_of(source_of(function)).body, inspect.signature(function, follow_wrapped=False)
            given = signature.bind(*args, **keywords).arguments
        except (NoSourceError, TypeError):
            raise UnanalysableError(self._place) from None
        defaults = {
            name: () if parameter.default is parameter.empty else self._imported(parameter.default)
            for name, parameter in signature.parameters.items()
        }
        self._helper_calls += 1
        self._frames.append(_Frame(function, defaults | given))
        self._block(body)
        return functools.reduce(self._joined, self._frames.pop().results or [None])

    def _builtin(self, qualified: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        module, _, name = qualified.rpartition(".")
        everything = (*args, *keywords.values())
        if module == "lapilli.atomic" or name == "AtomicRef":
            self._read(*everything[1:])
            regions = tuple(regions_in(self._subscript(*args[:2]) if len(args) > 1 else everything))
            self._note(Kind.ATOMIC, regions)
            return _Element(regions) if name == "AtomicRef" else Claimed() if name in ("add", "sub") else Unknown()
        if not keywords and module == "builtins" and (known := self._python_builtin(name, args)) is not None:
            return known
        if name in _OF_LAYOUT:
            return Unknown(is_opaque=name == "shape")
        result = self._read(*everything)
        ufunc = getattr(np, name, None)
        if "out" not in keywords and (len(args) == ufunc.nin if isinstance(ufunc, np.ufunc) else name in _PURE):
            return result
        if module in ("math", "cmath", "operator") and not any(map(is_opaque, args)):
            return Unknown(is_opaque=name in ("modf", "frexp"))
        if module != "builtins" and name not in ("transpose", "astype", "real", "imag"):
            self._note(Kind.WRITE, regions_in(everything))
        elif name == "getattr":
            raise UnanalysableError(self._place)
        return any_of(everything) if module == "builtins" else any_of(*everything[:1])

    def _python_builtin(self, name: str, args: tuple[Any, ...]) -> Any:
        """The result, where more is known of it than of other functions' results."""
        match name, args:
            case "range", _ if 1 <= len(args) <= 3:
                self._read(*args)
                return _range(*args) if len(args) > 1 else _range(Affine.of(0), *args)
            case "len", [View() as view] if view.axes:
                return view.shape[0]
            case "len", [tuple() as items]:
                return Affine.of(len(items))
            case "int", [Affine() | Lookup() | Claimed() as number]:
                return number
            case "min", [Affine() as a, Affine() as b]:
                return lesser(a, b)
            case "max", [Affine() as a, Affine() as b]:
                return lesser(a * -1, b * -1) * -1
            case "divmod", [a, b]:
                return self._binary(ast.FloorDiv(), a, b), self._binary(ast.Mod(), a, b)
            case "reversed", [sequence]:
                return self._items(sequence)
            case "enumerate" | "zip", [_, *_]:
                self._read(*args[1:] if name == "enumerate" else ())
                parts = [self._items(each) for each in (args if name == "zip" else args[:1])]
                counter = (Unknown(),) if name == "enumerate" else ()
                return Items((*counter, *(part.item for part in parts)), min(part.count for part in parts))
        return None


def _range(start: Any, stop: Any, step: Any = Affine.of(1)) -> Items:  # noqa: B008
    match start, stop, step:
        case Affine(), Affine(), Affine(constant=stride) if stride and not step.terms:
            count = -(-((stop - start) * (1 if stride > 0 else -1)).high // abs(stride))
            low, high = (start.low, stop.high - 1) if stride > 0 else (stop.low + 1, start.high)
            # The counter of a triangular loop is written so as to show that it is less than the outer one.
            is_triangular = stride == 1 and not start.terms and len(stop.terms) == 1 and stop.low >= 0
            first, stride = (stop - step, -1) if is_triangular else (start, stride)
            item = (first + Affine.below(count) * stride).within(low, high)
            return Items(item, count if count < 2**32 else _UNKNOWN_TRIP_COUNT)
        case Lookup(table, first, False), Lookup(other, second, False), _ if step == Affine.of(1):
            if table is other and second - first == step:
                return Items(Lookup(table, first, is_segment=True), _UNKNOWN_TRIP_COUNT)
    return Items(Unknown(), _UNKNOWN_TRIP_COUNT)


def _vague(value: Any) -> Any:
    """The value without its affine variables, so that nothing takes it to equal another that has them too."""
    return tuple(map(_vague, value)) if type(value) is tuple else any_of(value)


def _reused(value: Any) -> Any:
    """An iterable that has a name may drive two loops at once, whose items then differ."""
    if type(value) is tuple:
        return tuple(map(_reused, value))
    return Items(_vague(value.item), value.count) if isinstance(value, Items) else value


def _tuple_class(value: Any) -> Any:
    return type(value) if isinstance(value, tuple) else tuple


def is_followed_integer(value: Any) -> bool:
    """Whether the analysis uses an integer's value. Narrow and unsigned types soon wrap, so those are unknown."""
    return type(value) is int or (isinstance(value, np.signedinteger) and value.itemsize >= 4)


def _is_table(value: Any) -> bool:
    """Whether a sequence is a long table of numbers, whose values are not worth following."""
    return len(value) > _LONGEST_TUPLE and all(map(is_number, value))


def read_captured(holder: Any, name: str) -> Any:
    """A global, the contents of a cell or an attribute. A missing one reads as a number: the compiler reports it."""
    try:
        return holder.get(name, vars(builtins).get(name, 0.0)) if isinstance(holder, dict) else getattr(holder, name)
    except (AttributeError, ValueError):
        return 0.0

"""Works out the types that values take where paths join, which running one path cannot show.

This is an abstract interpreter. It runs a function over abstract values, down both sides of each branch whose condition
is not known, and round each loop until nothing changes. It may assume that the kernel is valid.
"""

import ast
import builtins
import contextlib
import functools
import inspect
import sys
import types
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._language.builtins import builtin_name
from .._language.functions import DeviceFunction, Kernel
from .._language.reload import python_function
from .._language.scalars import is_number
from .._language.source.lookup import source_of
from .._language.source.rebuild import cells_of, definition_of
from .._language.structs import Instance
from . import abstract, operations, structs
from .abstract import Array, Compound, OneOf, Truth, Unknown, apply, identity, is_known, number_types, truth
from .inferred_structs import Inferring, matcher
from .liveness import Liveness, names_in
from .operations import Typing
from .running_structs import ImplicitCall, Running
from .stand_in import standing_in
from .syntax import COMPARISON_LINKS, OPERATOR_NAMES, VALUE, Place, Site, constant_tree, site_of

Variables = dict[str, Any]
"""The abstract values at one point of a path. That of an expression or a `return` has the name `VALUE`."""

# What these give for an axis that the launch does not have.
_BEYOND_THE_LAST_AXIS = {"global_id": 0, "local_id": 0, "group_id": 0, "local_size": 1, "num_groups": 1}
# Typing a call takes several times as many Python frames as running it, and calls may be nested 100 deep.
_EXTRA_FRAMES = 5000


class _PathEndsError(Exception):
    """Control does not get past this point."""


class _Instance(NamedTuple):
    """A function that has been typed for some arguments."""

    typing: Typing
    results: list[Any]
    """What it returns. The list is empty if it never does."""
    is_pure: bool
    """Whether it uses no array, no kernel API and no output."""


@dataclass
class _Loop:
    """The paths that leave an iteration."""

    breaks: list[Variables] = field(default_factory=list)
    continues: list[Variables] = field(default_factory=list)


def infer(function: types.FunctionType, args: tuple[Any, ...], grid: _native.Grid) -> tuple[Typing, Running]:
    """Types a kernel, and the functions that it calls, for some abstract arguments."""
    sys.setrecursionlimit(sys.getrecursionlimit() + _EXTRA_FRAMES)
    try:
        fields: dict[structs.Key, Any] | None = {}
        while fields is not None:
            program = _Program(grid, Inferring(fields))
            try:
                with standing_in(grid), structs.in_mode(program.structs):
                    typing = _Function(function, program).typed(_bound(function, args, {}).arguments).typing
            except Exception:
                # Until every assigned field is known, the kernel may seem to do what a valid one cannot.
                if program.structs.widened() is None:
                    raise
            fields = program.structs.widened()
        return typing, program.structs.found
    finally:
        sys.setrecursionlimit(sys.getrecursionlimit() - _EXTRA_FRAMES)


def _captured(value: Any) -> Any:
    return abstract.from_constant(operations.captured(value))


def _conformed(arg: Any, cast: Any) -> Any:
    """An argument after the cast that a declared signature has made of its example."""
    return arg if not is_number(cast) else cast if is_known(arg) else Unknown(type(cast))


def _bound(function: types.FunctionType, args: tuple[Any, ...], keywords: Variables) -> inspect.BoundArguments:
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **keywords)
    given = set(bound.arguments)
    bound.apply_defaults()
    for name in bound.arguments.keys() - given:
        bound.arguments[name] = _captured(bound.arguments[name])
    return bound


def _joined(paths: list[Variables], names: Iterable[str]) -> Variables:
    values = {name: [path[name] for path in paths if name in path] for name in sorted(names)}
    return {name: functools.reduce(abstract.join, each) for name, each in values.items() if each}


class _Program:
    """What the functions of one kernel share."""

    def __init__(self, grid: _native.Grid, inferring: Inferring) -> None:
        self.grid, self.structs = grid, inferring
        self._trees: dict[types.FunctionType, tuple[ast.FunctionDef, Liveness]] = {}
        # Each entry keeps its arguments alive, since its key may hold their addresses.
        self._instances: dict[Hashable, tuple[_Instance, object]] = {}

    def parsed(self, function: types.FunctionType) -> tuple[ast.FunctionDef, Liveness]:
        if function not in self._trees:
            definition = definition_of(source_of(function))
            self._trees[function] = definition, Liveness(definition)
        return self._trees[function]

    def instance(self, callee: Any, args: tuple[Any, ...], keywords: Variables) -> _Instance:
        function = python_function(callee)
        bound = _bound(function, args, keywords)
        if isinstance(callee, Kernel | DeviceFunction) and callee.declared:
            casts = operations.conformed(callee, abstract.example(bound.args), {})
            bound = _bound(function, tuple(map(_conformed, bound.args, casts)), {})
        values = tuple(bound.arguments.values())
        key = (function, identity(values))
        if key not in self._instances:
            touches = self.structs.touches
            instance = _Function(function, self).typed(bound.arguments)
            instance = instance._replace(is_pure=instance.is_pure and touches == self.structs.touches)
            if instance.is_pure and is_known(values) and not is_known(tuple(instance.results)):
                # The result follows from constants alone, so running the call shows it, unless the call fails.
                bound.arguments.update(zip(bound.arguments, abstract.example(values), strict=True))
                with contextlib.suppress(Exception), standing_in(self.grid), structs.in_mode(self.structs.found):
                    result = instance.typing.rewritten(function)(*bound.args, **bound.kwargs)
                    instance = instance._replace(results=[abstract.from_constant(result)])
            self._instances[key] = instance, values
        return self._instances[key][0]


class _Function:
    """Types one function for one set of arguments."""

    def __init__(self, function: types.FunctionType, program: _Program) -> None:
        self._program = program
        self._definition, self._liveness = program.parsed(function)
        self._local_names = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        closure = {}
        for name, cell in cells_of(function).items():
            # A variable that only dead code reads may have no value.
            with contextlib.suppress(ValueError):
                closure[name] = cell.cell_contents
        self._outside = ChainMap(closure, function.__globals__, vars(builtins))
        self._variables: Variables = {}
        self._details: dict[Place, Any] = {}
        self._loops: list[_Loop] = []
        self._unrolled: list[tuple[Site, int]] = []
        self._returns: list[Variables] = []
        self._is_pure = True
        self._lines = range(0)

    def typed(self, arguments: Variables) -> _Instance:
        self._variables = dict(arguments)
        mode = self._program.structs
        outer, mode.invoke = getattr(mode, "invoke", self._implicit_call), self._implicit_call
        with contextlib.suppress(_PathEndsError):
            self._block([*self._definition.body, ast.Return(None)])
        mode.invoke = outer
        results = _joined(self._returns, [VALUE])
        self._record("return", None, self._returns, results)
        return _Instance(Typing(self._details), list(results.values()), self._is_pure)

    def _place(self, kind: str, node: ast.stmt | ast.expr | None, name: str = VALUE) -> Place:
        return Place(kind, site_of(node), tuple(self._unrolled), name)

    def _record(self, kind: str, node: ast.stmt | ast.expr | None, paths: list[Variables], joined: Variables) -> None:
        """Notes each variable whose type on some path is not the joined one."""
        for name, value in joined.items():
            others = [path[name] for path in paths if path.get(name, value) is not value]
            if any(number_types(other) != number_types(value) for other in others):
                self._details[self._place(kind, node, name)] = number_types(value)

    def _join(self, kind: str, node: ast.stmt | ast.expr, paths: list[Variables], live: Iterable[str]) -> None:
        """Goes on from where some paths meet."""
        if not paths:
            raise _PathEndsError
        self._variables = _joined(paths, live)
        self._record(kind, node, paths, self._variables)

    def _follow(self, start: Variables, action: Callable[[], Any]) -> list[Variables]:
        """Types some code from a starting point. Gives the path that reaches its end, if there is one."""
        self._variables = dict(start)
        try:
            value = action()
        except _PathEndsError:
            return []
        return [{**self._variables, VALUE: value}]

    def _fork(self, condition: Truth, then: Callable[[], Any], otherwise: Callable[[], Any]) -> list[Variables]:
        start = self._variables
        paths = [] if condition is False else self._follow(start, then)
        return paths if condition is True else paths + self._follow(start, otherwise)

    def _choose(self, node: ast.expr, condition: Truth, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """The value of an expression that branches."""
        paths = self._fork(condition, then, otherwise)
        self._join("value", node, paths, {name for path in paths for name in path})
        return self._variables.pop(VALUE)

    def _one_of(self, node: ast.expr, values: Iterable[Any]) -> Any:
        paths = [{VALUE: value} for value in values]
        joined = _joined(paths, [VALUE])
        self._record("value", node, paths, joined)
        if not joined:
            raise _PathEndsError
        return joined[VALUE]

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        if hasattr(node, "lineno"):
            self._lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        match node:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign(targets, value):
                assigned = self._value(value)
                for target in targets:
                    self._assign(target, assigned)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self._value(value))
            case ast.AugAssign(ast.Name(name) as target, op, value):
                current, operand = self._value(target), self._value(value)
                if not isinstance(current, Array) or not (current.shape or current.is_writable):
                    current = abstract.in_place(OPERATOR_NAMES[type(op)], current, operand)
                self._variables[name] = current
            case ast.AugAssign(ast.Attribute() | ast.Subscript() as target, op, value):
                base, *key = self._operands_of(target)
                if not structs.class_of(base):
                    self._value(value)
                    return
                current = (
                    abstract.subscript(base, *key) if key else abstract.attribute(base, getattr(target, "attr", ""))
                )
                operand = self._value(value)
                if not isinstance(current, Array):
                    self._store(target, base, key, abstract.in_place(OPERATOR_NAMES[type(op)], current, operand))
            case ast.If(test, body, orelse):
                paths = self._fork(self._condition(test), lambda: self._block(body), lambda: self._block(orelse))
                self._join("after", node, paths, self._liveness.after[node])
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Assert(test, message):
                paths = self._fork(self._condition(test), lambda: None, lambda: self._statement(ast.Raise(message)))
                self._join("after", node, paths, self._liveness.after[node])
            case ast.Break() | ast.Continue():
                loop = self._loops[-1]
                (loop.breaks if isinstance(node, ast.Break) else loop.continues).append(self._variables)
                raise _PathEndsError
            case ast.Return(returned):
                self._returns.append({VALUE: returned and self._value(returned)})
                raise _PathEndsError
            case ast.Raise(exception):
                self._values([exception] if exception else [])
                raise _PathEndsError

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._variables[name] = value
            case ast.Starred(inner):
                self._assign(inner, value)
            case ast.Tuple(targets) | ast.List(targets):
                star = next((at for at, part in enumerate(targets) if isinstance(part, ast.Starred)), None)
                if star is None:
                    items = [abstract.element(value, index) for index in range(len(targets))]
                else:
                    items = list(abstract.expand(value))
                    rest = slice(star, star + len(items) - len(targets) + 1)
                    items[rest] = [tuple(items[rest])]
                for part, item in zip(targets, items, strict=True):
                    self._assign(part, item)
            case _:
                base, *key = self._operands_of(target)
                if structs.class_of(base):
                    self._store(target, base, key, value)

    def _store(self, target: ast.expr, base: Any, key: list[Any], value: Any) -> None:
        if isinstance(target, ast.Attribute):
            structs.assign(base, target.attr, value)
        else:
            structs.special(base, "setitem", *key, value)

    def _loop(self, node: ast.For | ast.While) -> None:
        sequence = self._value(node.iter) if isinstance(node, ast.For) else None
        count = abstract.length(sequence) if abstract.holds(sequence, tuple) else None
        breaks: list[Variables] = []

        def finish() -> None:
            if isinstance(count, int):
                self._unroll(node, sequence, count, breaks)
            else:
                self._repeat(node, sequence, breaks)
            self._block(node.orelse)

        finished = self._follow(self._variables, finish)
        self._join("after", node, breaks + finished, self._liveness.after[node])

    def _iteration(self, node: ast.For | ast.While, item: Any) -> _Loop:
        def body() -> None:
            if isinstance(node, ast.For):
                self._assign(node.target, item)
            self._block(node.body)

        self._loops.append(_Loop())
        ended = self._follow(self._variables, body)
        self._loops[-1].continues += ended
        return self._loops.pop()

    def _unroll(self, node: ast.For | ast.While, sequence: Any, count: int, breaks: list[Variables]) -> None:
        """Types the body of a loop over a tuple once for each item."""
        for index in range(count):
            self._unrolled.append((site_of(node), index))
            try:
                exits = self._iteration(node, abstract.element(sequence, index))
                breaks += exits.breaks
                self._join("iteration", node, exits.continues, self._liveness.at_head[node])
            finally:
                self._unrolled.pop()

    def _repeat(self, node: ast.For | ast.While, sequence: Any, breaks: list[Variables]) -> None:
        """Types the body of a loop again and again, until the values at its head cover those at its end."""
        item = abstract.element(sequence, Unknown(int)) if isinstance(node, ast.For) else None
        if abstract.holds(sequence, tuple):
            self._details[self._place("item", node)] = number_types(item)
        live, assigned = self._liveness.at_head[node], names_in(node, ast.Store)
        entry, details, returns = _joined([self._variables], live), self._details, self._returns
        head = {
            name: Unknown(kind) if name in assigned and isinstance(kind := number_types(value), type) else value
            for name, value in entry.items()
        }
        while True:
            self._variables, self._details, self._returns = dict(head), dict(details), list(returns)
            is_endless = isinstance(node, ast.While) and self._condition(node.test) is True
            finished, exits = self._variables, self._iteration(node, item)
            widened = _joined([head, *exits.continues], live)
            if identity(tuple(widened.items())) == identity(tuple(head.items())):
                break
            head = widened
        self._record("iteration", node, [entry, *exits.continues], head)
        breaks += exits.breaks
        if is_endless:
            raise _PathEndsError
        self._variables = finished

    def _condition(self, node: ast.expr) -> Truth:
        """The truth of an expression. Here the operands of `and` and `or` take no common type."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return abstract.negation(self._condition(operand))
            case ast.BoolOp(_, operands):
                return truth(self._logical(node, operands, self._condition))
        return truth(self._value(node))

    def _short_circuit(self, node: ast.expr, stops_at: bool, first: Any, rest: Callable[[], Any]) -> Any:
        """`first or rest()` if it stops at True, and `first and rest()` if it stops at False."""
        kind = number_types(first)
        stopped = kind(stops_at) if kind in (bool, np.bool_) else first
        sides = (lambda: stopped, rest) if stops_at else (rest, lambda: stopped)
        return self._choose(node, truth(first), *sides)

    def _logical(self, node: ast.BoolOp, operands: list[ast.expr], evaluate: Callable[[ast.expr], Any]) -> Any:
        first = evaluate(operands[0])
        if len(operands) == 1:
            return first
        rest = functools.partial(self._logical, node, operands[1:], evaluate)
        return self._short_circuit(node, isinstance(node.op, ast.Or), first, rest)

    def _comparison(self, node: ast.Compare, left: Any, link: int = 0) -> Any:
        right = self._value(node.comparators[link])
        is_one = self._is_one_integer([node.left, *node.comparators][link], node.comparators[link])
        operands = abstract.example((left, right)) if is_one else (left, right)
        result = abstract.compare(COMPARISON_LINKS[type(node.ops[link])], *operands)
        if link + 1 == len(node.ops):
            return result
        return self._short_circuit(node, False, result, lambda: self._comparison(node, right, link + 1))

    def _values(self, nodes: Iterable[ast.expr]) -> tuple[Any, ...]:
        values: list[Any] = []
        for node in nodes:
            values += abstract.expand(self._value(node.value)) if isinstance(node, ast.Starred) else [self._value(node)]
        return tuple(values)

    def _operands_of(self, node: ast.expr) -> tuple[Any, ...]:
        return self._values(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))

    def _value(self, node: ast.expr) -> Any:
        tree = constant_tree(node, self._local_names)
        constant = tree and operations.constant(tree, self._outside)
        value = self._evaluate(node) if constant is None else abstract.from_constant(constant)
        self._is_pure &= not abstract.holds(value, Array)
        return value

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return _captured(value)
            case ast.Name(name) if name not in self._local_names:
                return _captured(self._outside[name])
            case ast.Name(name):
                if name not in self._variables:
                    raise _PathEndsError
                return self._variables[name]
            case ast.NamedExpr(target, value):
                self._assign(target, self._value(value))
                return self._variables[target.id]
            case ast.Tuple(items) | ast.List(items):
                return self._values(items)
            case ast.Slice(lower, upper, step):
                return Compound(slice, tuple(part and self._value(part) for part in (lower, upper, step)))
            case ast.Attribute(holder, name):
                base = self._value(holder)
                bases = base.members if isinstance(base, OneOf) else [base]
                return self._one_of(node, [abstract.attribute(each, name) for each in bases])
            case ast.Subscript():
                base, key = self._operands_of(node)
                if isinstance(base, tuple) and not isinstance(base, Instance) and not is_known(key):
                    return self._one_of(node, abstract.candidates(base))
                return abstract.subscript(base, key)
            case ast.UnaryOp(ast.Not()):
                return self._condition(node)
            case ast.UnaryOp(op, operand):
                return abstract.unary(OPERATOR_NAMES[type(op)], self._value(operand))
            case ast.BinOp(left, ast.Sub() | ast.BitXor() as op, right) if self._is_one_integer(left, right):
                return abstract.binary(OPERATOR_NAMES[type(op)], *[abstract.example(self._value(left))] * 2)
            case ast.BinOp(left, op, right):
                return abstract.binary(OPERATOR_NAMES[type(op)], self._value(left), self._value(right))
            case ast.BoolOp(_, operands):
                return self._logical(node, operands, self._value)
            case ast.Compare(left):
                return self._comparison(node, self._value(left))
            case ast.IfExp(test, body, orelse):
                return self._choose(node, self._condition(test), lambda: self._value(body), lambda: self._value(orelse))
            case ast.Call():
                return self._call(node)
        # What is left is an f-string or one of its fields, whose text decides nothing.
        self._operands_of(node)
        return ""

    def _is_one_integer(self, left: ast.expr, right: ast.expr) -> bool:
        """Whether two operands are one integer variable, so that any example gives their difference or their order."""
        if not (isinstance(left, ast.Name) and isinstance(right, ast.Name) and left.id == right.id):
            return False
        return abstract.is_integer(self._variables.get(left.id))

    def _call(self, node: ast.Call) -> Any:
        callee, args = self._value(node.func), self._values(node.args)
        keywords = {str(keyword.arg): self._value(keyword.value) for keyword in node.keywords}
        return self._call_value(
            callee, args, keywords, lambda typing: self._details.update({self._place("call", node): typing})
        )

    def _implicit_call(self, function: Any, args: tuple[Any, ...]) -> Any:
        def note(typing: Typing) -> None:
            self._program.structs.found.calls.append(ImplicitCall(self._lines, function, matcher(args), typing))

        return self._call_value(function, args, {}, note)

    def _call_value(
        self, callee: Any, args: tuple[Any, ...], keywords: Variables, note: Callable[[Typing], None]
    ) -> Any:
        if (result := structs.call(callee := structs.function_of(callee), args, keywords)) is not NotImplemented:
            return result
        if isinstance(callee, types.MethodType):
            args, callee = (callee.__self__, *args), callee.__func__
        if name := builtin_name(callee):
            return self._call_builtin(name, callee, args, keywords)
        if isinstance(callee, type) and issubclass(callee, BaseException):
            return callee
        if not isinstance(python_function(callee), types.FunctionType):
            return apply(callee, *args, **keywords)
        instance = self._program.instance(callee, args, keywords)
        note(instance.typing)
        self._is_pure &= instance.is_pure
        if not instance.results:
            raise _PathEndsError
        return instance.results[0]

    def _call_builtin(self, qualified: str, callee: Any, args: tuple[Any, ...], keywords: Variables) -> Any:
        module, _, name = qualified.partition(".")
        has_output = module == "debugger" or name == "print"
        self._is_pure &= module != "lapilli" and not has_output
        if has_output:
            return None
        if qualified in abstract.STRUCTURAL:
            return abstract.STRUCTURAL[qualified](*args, **keywords)
        if isinstance(callee, np.ufunc) and (out := args[callee.nin] if args[callee.nin :] else keywords.get("out")):
            return out
        result = apply(callee, *args, **keywords)
        if module != "lapilli" or name == "subgroup.size" or isinstance(result, Array):
            return result
        if name in _BEYOND_THE_LAST_AXIS and is_known(axis := (*args, *keywords.values())[0]):
            return result if axis >= self._program.grid.ndim else Unknown(int)
        return abstract.forget(result)

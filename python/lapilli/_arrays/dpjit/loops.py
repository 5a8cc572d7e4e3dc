"""A `prange` loop: sorts its variables into inputs, reductions and private ones, and runs it under a safe schedule."""

import ast
import math
import operator
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import _native
from ..._jit.launch import device_for
from ..._language.dtypes import kind_of
from ..._language.errors import CompileError
from ..._language.source.lookup import source_of
from ..._language.source.rebuild import cells_of, closure_values, definition_of
from ..array import ndarray
from .dependences import Schedule
from .kernels import Kernels
from .outline import outlined
from .plan import Plan, Planner
from .updates import Update, update_in

_AXES = 3
_REDUCING = ("add", "subtract", "multiply", "min", "max")
_SERIAL = Schedule(0)
# Some drivers end a work-item's loops after 65,535 iterations in all. This leaves room for a low estimate.
_ITERATIONS_PER_LAUNCH = 8192


def is_parallel(node: ast.AST) -> bool:
    match node:
        case ast.For(iter=ast.Call(func=ast.Name(id="prange") | ast.Attribute(attr="prange"))):
            return True
    return False


def _names(nodes: list[Any], context: type) -> Iterator[ast.Name]:
    return (
        each
        for node in nodes
        for each in ast.walk(node)
        if isinstance(each, ast.Name) and isinstance(each.ctx, context)
    )


def _in_order(node: ast.AST) -> Iterator[ast.Name]:
    """The names in a node, as Python meets them. An augmented assignment reads its target first."""
    match node:
        case ast.Name():
            yield node
        case ast.AugAssign(ast.Name(name) as target):
            yield ast.copy_location(ast.Name(name, ast.Load()), target)
        case ast.Assign(value=first) | ast.AnnAssign(value=ast.expr() as first) | ast.For(iter=first):
            yield from _in_order(first)
            yield from (name for child in ast.iter_child_nodes(node) if child is not first for name in _in_order(child))
            return
    for child in ast.iter_child_nodes(node):
        yield from _in_order(child)


def _may_vary(loop: ast.For, assigned: set[str]) -> bool:
    """Whether an inner loop's range uses a variable of the nest, or an element of an array that its body uses."""
    indexed = [each.value for each in ast.walk(loop.iter) if isinstance(each, ast.Subscript)]
    arrays = {name.id for name in _names([each for each in indexed if getattr(each, "attr", "") != "shape"], ast.Load)}
    return any(name.id in assigned for name in _names([loop.iter], ast.Load)) or any(
        name.id in arrays for name in _names(loop.body, ast.Load)
    )


def _escapes(node: ast.AST, in_inner_loop: bool = False) -> Iterator[ast.stmt]:
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not in_inner_loop):
        yield node
    for child in ast.iter_child_nodes(node):
        yield from _escapes(child, in_inner_loop or (isinstance(node, ast.For | ast.While) and child in node.body))


class Loop:
    def __init__(self, outermost: ast.For, function: types.FunctionType, options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self._source, self._nest = source_of(function), [outermost]
        assigned = {name.id for name in _names([outermost], ast.Store)}
        # Loops that are directly nested, with ranges that are the same in every iteration, are one launch.
        while len(self._nest) < _AXES and len(body := self._nest[-1].body) == 1 and is_parallel(body[0]):
            assert isinstance(body[0], ast.For)
            if _may_vary(body[0], assigned):
                break
            self._nest.append(body[0])
        body = self._nest[-1].body
        for loop in self._nest:
            if loop.orelse or not isinstance(loop.target, ast.Name):
                raise self._refusal(loop, "a `prange` loop has one variable and no `else`")
        for escape in _escapes(ast.Module(body, [])):
            raise self._refusal(escape, "the iterations of a `prange` loop have no order, so none can end it")
        self.ranges = [loop.iter for loop in self._nest]
        self.reductions = self._find_reductions(body)
        self.private = assigned - self.reductions.keys()
        self._refuse_carried(body)
        code = function.__code__
        known = {*code.co_varnames, *code.co_cellvars, *code.co_freevars} - assigned
        self._inputs = sorted({name.id for name in _names(body, ast.Load)} & known)
        self.variables = [*self._inputs, *sorted(assigned)]
        self._kernels: dict[tuple[Any, ...], Kernels] = {}
        self._planner = Planner(function, self._nest)

    def _refusal(self, node: ast.stmt | ast.expr, message: str, *hint: str) -> CompileError:
        source = self._source
        line = source.text.split("\n")[node.lineno - source.first_line].strip()
        place = f"  {source.label}, line {node.lineno}, in {source.function}\n    {line}"
        return CompileError("\n".join([message, place, *hint]))

    def _find_reductions(self, body: list[ast.stmt]) -> dict[str, list[Update]]:
        updates = filter(None, (update_in(node) for statement in body for node in ast.walk(statement)))
        folds = [each for each in updates if isinstance(each.target, ast.Name) and each.operation in _REDUCING]
        code, namespace = self._function.__code__, self._function.__globals__
        shadowed = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        shadowed |= {
            builtin.__name__ for builtin in (min, max) if namespace.get(builtin.__name__, builtin) is not builtin
        }
        folds = [fold for fold in folds if fold.callee is None or fold.operation not in shadowed]
        folding = {id(mention) for fold in folds for mention in (fold.target, fold.own)}
        # A variable that an iteration also sets outright is that iteration's own.
        own = {name.id for name in _names([self._nest[0]], ast.Store) if id(name) not in folding}
        reductions: dict[str, list[Update]] = {}
        for fold in folds:
            if (variable := ast.unparse(fold.target)) not in own:
                reductions.setdefault(variable, []).append(fold)
                if reductions[variable][0].family != fold.family:
                    raise self._refusal(fold.target, f"`{variable}` is reduced in two different ways")
        for name in _names(body, ast.Load):
            if name.id in reductions and id(name) not in folding:
                raise self._refusal(name, f"`{name.id}` is a reduction, so it has no value until the loop ends")
        return reductions

    def _refuse_carried(self, body: list[ast.stmt]) -> None:
        """A variable that is set before the loop, and that an iteration reads and then sets, is carried."""
        definition = definition_of(self._source)
        earlier = {name.id for name in _names([definition], ast.Store) if name.lineno < self._nest[0].lineno}
        earlier |= {node.arg for node in ast.walk(definition) if isinstance(node, ast.arg)}
        seen = {name.id for name in _names([loop.target for loop in self._nest], ast.Store)}
        for name in (name for statement in body for name in _in_order(statement)):
            if name.id in (self.private & earlier) - seen and isinstance(name.ctx, ast.Load):
                raise self._refusal(
                    name,
                    f"`{name.id}` would pass from one iteration of a `prange` loop to the next, but they have no order",
                    f"Change it only by `+=`, `-=`, `*=`, `{name.id} = min({name.id}, x)` or `{name.id} = max({name.id}, x)`.",
                )
            seen.add(name.id)

    def run(self, ranges: list[range], totals: list[Any], closure: types.FunctionType) -> list[Any]:
        """Gives the new value of each reduction. The closure holds the loop's `variables`."""
        if not all(ranges):
            return totals
        frame = sys._getframe(1)
        inputs = {name: value for name, value in closure_values(closure).items() if name in self._inputs}
        plan, starts = self._planner.plan(ranges, inputs), self._starts(totals)
        self._refuse_captured(plan, closure)
        schedule = self._choose(plan, ranges, starts, inputs)
        kernels, values = self._kernels_for(schedule, inputs), list(inputs.values())
        kinds = kernels.total_types(ranges, starts, values) if totals or schedule is _SERIAL else []
        if kinds is None:
            raise self._refusal(
                self._nest[0],
                "a reduction is a number, but this loop folds an array into one",
                "Reduce the array first, as in `total += a[i].sum()`, or use `a.sum(axis=0)` in place of the loop.",
            )
        obstacle = plan.obstacle
        for (name, updates), kind in zip(self.reductions.items(), kinds, strict=True):
            if kind_of(np.dtype(kind)) == "f" and any(update.is_ordered_by_nans for update in updates):
                extreme, schedule = updates[0].operation, _SERIAL
                obstacle = f"`{extreme}(x, {name})` depends on the order of any NaNs: write `{extreme}({name}, x)`"
        if schedule is _SERIAL:
            warnings.warn(f"this `prange` loop runs serially, since {obstacle}", RuntimeWarning, stacklevel=2)
            kernels = self._kernels_for(schedule, inputs)
        for piece in _pieces(ranges, plan.trips, values) if schedule is _SERIAL else [ranges]:
            parts = kernels.run(schedule.depth, piece, starts, kinds, values, (frame.f_code, frame.f_lineno))
            totals = list(map(_combined, self.reductions.values(), totals, kinds, parts))
            starts = self._starts(totals) if schedule is _SERIAL else starts
        return totals

    def _refuse_captured(self, plan: Plan, closure: types.FunctionType) -> None:
        """A helper would see the value that a variable had before the loop."""
        for name, cell in cells_of(closure).items():
            if name not in self._inputs and any(holder is cell for holder, _ in plan.captured):
                raise self._refusal(
                    self._nest[0], f"this loop assigns `{name}`, so a helper cannot capture it: pass it as an argument"
                )

    def _choose(self, plan: Plan, ranges: list[range], starts: list[Any], inputs: dict[str, Any]) -> Schedule:
        for schedule in plan.schedules:
            if all(check.holds() for check in schedule.checks) and self._compiles(schedule, ranges, starts, inputs):
                return schedule
        if plan.unsafe and _native.is_checking() and self._compiles(plan.unsafe, ranges, starts, inputs):
            return plan.unsafe
        return _SERIAL

    def _compiles(self, schedule: Schedule, ranges: list[range], starts: list[Any], inputs: dict[str, Any]) -> bool:
        """Whether the atomics suit the types of their operands, which only the compiler knows."""
        if schedule.atomic:
            try:
                self._kernels_for(schedule, inputs).total_types(ranges, starts, list(inputs.values()))
            except CompileError:
                # A mistake of the user's is reported here, with the text that they wrote.
                self._kernels_for(_SERIAL, inputs).total_types(ranges, starts, list(inputs.values()))
                return False
        return True

    def _kernels_for(self, schedule: Schedule, inputs: dict[str, Any]) -> Kernels:
        key = (schedule.atomic, *inputs)
        if key not in self._kernels:
            unset, namespace = [name for name in self._inputs if name not in inputs], self._function.__globals__
            body = outlined(self._source, namespace, self._nest, [*self.reductions], [*inputs], unset, schedule.atomic)
            self._kernels[key] = Kernels(body, self._options)
        return self._kernels[key]

    def _starts(self, totals: list[Any]) -> list[Any]:
        """The value from which each work-item starts each reduction."""
        starts = []
        for (name, (update, *_)), total in zip(self.reductions.items(), totals, strict=True):
            if np.ndim(total):
                raise self._refusal(
                    self._nest[0], f"every iteration would change the whole of the array `{name}`: write `{name}[:]`"
                )
            is_array = isinstance(total, ndarray | np.ndarray)
            if update.family in ("min", "max"):
                starts.append(np.asarray(total)[()] if is_array else total)
            else:
                starts.append((total.dtype.type if is_array else type(total))(update.family == "multiply"))
        return starts


def _pieces(ranges: list[range], trips: int, inputs: list[Any]) -> Iterator[list[range]]:
    """Splits a serial loop, if the device cannot run it in one launch."""
    outer, *inner = ranges
    index = device_for(tuple(inputs)).index
    if index is None or "long_loops" in _native.measure_device(index):
        yield ranges
    elif (count := _ITERATIONS_PER_LAUNCH // (trips * math.prod(map(len, inner)))) or not inner:
        yield from ([outer[start : start + (count or 1)], *inner] for start in range(0, len(outer), count or 1))
    else:
        yield from ([outer[at : at + 1], *rest] for at in range(len(outer)) for rest in _pieces(inner, trips, inputs))


def _combined(updates: list[Update], before: Any, kind: type, parts: ndarray) -> Any:
    """The result has the class that Python would give it, since a Python number is weaker than NumPy's."""
    family = updates[0].family
    if family in ("min", "max"):
        extreme = getattr(parts, family)().asnumpy()[()]
        # If nothing beat the first value, it stays as it was, and is not rounded to the others' type.
        with np.errstate(over="ignore"):
            return before if extreme == kind(before) else kind(extreme)
    total = kind((parts.sum if family == "add" else parts.prod)(dtype=parts.dtype).asnumpy()[()])
    # An augmented assignment changes an array with no axes in place.
    if all(update.own is update.target for update in updates):
        return (operator.iadd if family == "add" else operator.imul)(before, total)
    return before + total if family == "add" else before * total

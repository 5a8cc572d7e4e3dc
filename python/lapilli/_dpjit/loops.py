"""Turns a `prange` loop into a kernel.

The kernel's source is the loop's own lines under a new `def`, so that errors show the user's text at its own place. Each
work-item starts a reduction afresh and stores its part, and the parts are then combined.
"""

import ast
import dataclasses
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._array import ndarray
from .._errors import CompileError
from .._kernel import Kernel
from .._launch import device_for, launch, result_types, settle
from .._native import Grid, Range
from .._rebuild import definition_of, from_source
from .._source import Source, source_of

_AXES = 3
_KINDS = {ast.Add: "sum", ast.Sub: "sum", ast.Mult: "prod"}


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


def _reduction(statement: ast.AST) -> tuple[str, list[ast.Name]] | None:
    """The kind of a statement that folds a value into a variable, and its mentions of that variable."""
    match statement:
        case ast.AugAssign(ast.Name() as target, op) if type(op) in _KINDS:
            return _KINDS[type(op)], [target]
        case ast.Assign([ast.Name() as target], ast.BinOp(left, op, right)) if type(op) in _KINDS:
            kind, operands = _KINDS[type(op)], [left] if isinstance(op, ast.Sub) else [left, right]
        case ast.Assign([ast.Name() as target], ast.Call(ast.Name("min" | "max" as kind), operands, [])):
            pass
        case _:
            return None
    own = [operand for operand in operands if isinstance(operand, ast.Name) and operand.id == target.id]
    return (kind, [target, *own]) if len(own) == 1 else None


def _escapes(node: ast.AST, in_inner_loop: bool = False) -> Iterator[ast.stmt]:
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not in_inner_loop):
        yield node
    for child in ast.iter_child_nodes(node):
        yield from _escapes(child, in_inner_loop or (isinstance(node, ast.For | ast.While) and child in node.body))


class Loop:
    def __init__(self, outermost: ast.For, function: types.FunctionType, options: dict[str, Any]) -> None:
        self._source, self._nest = source_of(function), [outermost]
        assigned = {name.id for name in _names([outermost], ast.Store)}
        # Loops that are directly nested, with ranges that are the same in every turn, are one launch.
        while len(self._nest) < _AXES and len(body := self._nest[-1].body) == 1 and is_parallel(body[0]):
            assert isinstance(body[0], ast.For)
            if assigned & {name.id for name in _names([body[0].iter], ast.Load)}:
                break
            self._nest.append(body[0])
        body = self._nest[-1].body
        for loop in self._nest:
            if loop.orelse or not isinstance(loop.target, ast.Name):
                raise self._refusal(loop, "a `prange` loop has one variable and no `else`")
        for escape in _escapes(ast.Module(body, [])):
            raise self._refusal(escape, "the turns of a `prange` loop have no order, so none can end it")
        self.ranges = [loop.iter for loop in self._nest]
        self.reductions = self._find_reductions(body)
        self.private = assigned - self.reductions.keys()
        self._refuse_carried(body)
        code = function.__code__
        known = {*code.co_varnames, *code.co_cellvars, *code.co_freevars} - assigned
        self.inputs = sorted({name.id for name in _names(body, ast.Load)} & known)

        def kernel(tail: str, role: str) -> Kernel:
            return Kernel(from_source(self._kernel_source(tail), function.__globals__, {}), options, [], role)

        stores = (f"__parts__[{index}][__place__] = {name}" for index, name in enumerate(self.reductions))
        self._kernel = kernel("; ".join(stores) or "pass", "kernel")
        self._typer = kernel(f"return ({''.join(f'{name}, ' for name in self.reductions)})", "typer")
        self._ending = kernel("return 0", "typer")

    def _refusal(self, node: ast.stmt | ast.expr, message: str, *hint: str) -> CompileError:
        source = self._source
        line = source.text.split("\n")[node.lineno - source.first_line].strip()
        place = f"  {source.label}, line {node.lineno}, in {source.function}\n    {line}"
        return CompileError("\n".join([message, place, *hint]))

    def _find_reductions(self, body: list[ast.stmt]) -> dict[str, str]:
        folds = list(filter(None, (_reduction(node) for statement in body for node in ast.walk(statement))))
        folding = {id(mention) for _, mentions in folds for mention in mentions}
        # A variable that a turn also sets outright is that turn's own.
        own = {name.id for name in _names([self._nest[0]], ast.Store) if id(name) not in folding}
        reductions: dict[str, str] = {}
        for kind, (target, *_) in folds:
            if target.id not in own and reductions.setdefault(target.id, kind) != kind:
                raise self._refusal(target, f"`{target.id}` is reduced in two different ways")
        for name in _names(body, ast.Load):
            if name.id in reductions and id(name) not in folding:
                raise self._refusal(name, f"`{name.id}` is a reduction, so it has no value until the loop ends")
        return reductions

    def _refuse_carried(self, body: list[ast.stmt]) -> None:
        """A variable that is set before the loop, and that a turn reads and then sets, passes from turn to turn."""
        definition = definition_of(self._source)
        earlier = {name.id for name in _names([definition], ast.Store) if name.lineno < self._nest[0].lineno}
        earlier |= {node.arg for node in ast.walk(definition) if isinstance(node, ast.arg)}
        seen = {name.id for name in _names([loop.target for loop in self._nest], ast.Store)}
        for name in (name for statement in body for name in _in_order(statement)):
            if name.id in (self.private & earlier) - seen and isinstance(name.ctx, ast.Load):
                raise self._refusal(
                    name,
                    f"`{name.id}` would pass from one turn of a `prange` loop to the next, but turns have no order",
                    f"Change it only by `+=`, `-=`, `*=`, `{name.id} = min({name.id}, x)` or `{name.id} = max({name.id}, x)`.",
                )
            seen.add(name.id)

    def _kernel_source(self, tail: str) -> Source:
        """Each `for` becomes one of a single turn, in which `continue` still works."""
        first_line, outermost = self._source.first_line, self._nest[0]
        lines = [line.encode() for line in self._source.text.split("\n")]
        own_lines = slice(outermost.lineno - first_line, (outermost.end_lineno or 0) - first_line + 1)
        innermost, body = self._nest[-1], self._nest[-1].body[0]
        opening = lines[body.lineno - first_line][body.col_offset :]
        for axis, loop in enumerate(self._nest):
            start, end = loop.iter.lineno - first_line, (loop.iter.end_lineno or 0) - first_line
            index = (
                f"(__starts__[{axis}] + __item__.get_id({axis}) * (__steps__[{axis}] or 1),"
                + "\n" * (end - start)
                + ")"
            )
            whole = lines[start][: loop.iter.col_offset] + index.encode() + lines[end][loop.iter.end_col_offset :]
            lines[start : end + 1] = whole.split(b"\n")
        # A body on the line of its `for` keeps that line to itself, so that an error shows none of our text.
        if is_split := body.lineno == innermost.iter.end_lineno:
            indent = lines[innermost.lineno - first_line][: innermost.col_offset] + b" "
            lines[body.lineno - first_line] = (
                lines[body.lineno - first_line].removesuffix(opening) + b"\n" + indent + opening
            )
        own = b"\n".join(lines[own_lines]).decode().split("\n")
        parameters = ", ".join(["__item__", "__starts__", "__steps__", "__parts__", *self.reductions, *self.inputs])
        margin = own[0][: outermost.col_offset]
        text = [
            f"def {self._source.function}({parameters}):",
            *own,
            f"{margin}__place__ = __item__.get_linear_id(); {tail}\n",
        ]
        return dataclasses.replace(self._source, first_line=outermost.lineno - 1 - is_split, text="\n".join(text))

    def run(self, ranges: list[range], totals: list[Any], inputs: list[Any]) -> list[Any]:
        """Gives the new value of each reduction."""
        if not all(ranges):
            return totals
        frame, extent = sys._getframe(1), Range(*map(len, ranges))
        totals = [self._initial(name, total) for name, total in zip(self.reductions, totals, strict=True)]
        kinds = list(self.reductions.values())
        fresh = [
            total if kind in ("min", "max") else type(total)(kind == "prod")
            for kind, total in zip(kinds, totals, strict=True)
        ]
        # A step of None is known to the compiler, which can then see that neighbours access neighbours.
        head = (tuple(each.start for each in ranges), tuple(None if each.step == 1 else each.step for each in ranges))
        grid, parts = Grid(extent), []
        if totals:
            dtypes = self._total_types(grid, (*head, (), *fresh, *inputs)) or [np.dtype(type(each)) for each in totals]
            device = device_for(settle(self._kernel, grid, tuple(inputs), None))
            parts = [ndarray._empty((extent.size(),), dtype, device) for dtype in dtypes]
        if error := launch(
            self._kernel, grid, (*head, tuple(parts), *fresh, *inputs), None, None, (frame.f_code, frame.f_lineno)
        ):
            raise error
        return [_combined(kind, total, part) for kind, total, part in zip(kinds, totals, parts, strict=True)]

    def _total_types(self, grid: Grid, args: tuple[Any, ...]) -> list[np.dtype[Any]] | None:
        """None if every turn raises."""
        dtypes = result_types(self._typer, grid, args)
        if dtypes is None and result_types(self._ending, grid, args):
            raise self._refusal(
                self._nest[0],
                "a reduction is a number, but this loop folds an array into one",
                "Reduce the array first, as in `total += a[i].sum()`, or use `a.sum(axis=0)` in place of the loop.",
            )
        return dtypes

    def _initial(self, name: str, total: Any) -> Any:
        if np.ndim(total):
            raise self._refusal(
                self._nest[0], f"every turn would change the whole of the array `{name}`: index it, or use atomics"
            )
        return np.asarray(total)[()] if isinstance(total, ndarray | np.ndarray) else total


def _combined(kind: str, before: Any, parts: ndarray) -> Any:
    if kind in ("min", "max"):
        return getattr(parts, kind)().asnumpy()[()]
    total = getattr(parts, kind)(dtype=parts.dtype).asnumpy()[()]
    return before + total if kind == "sum" else before * total

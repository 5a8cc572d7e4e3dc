"""Finds what may be a block, from names alone. Whether it really is one is known only when it is traced."""

import ast
from collections.abc import Iterator, Sequence

import numpy as np

from ...._language.operators import ELEMENTWISE
from ... import loops
from .operations import FUNCTIONS, REDUCTIONS
from .questions import HOST_FUNCTIONS

INTROSPECTIVE = ("super", "locals", "globals", "vars", "dir", "eval", "exec", "breakpoint")
"""These look at the frame that calls them."""

_LONGEST_BLOCK = 32
_REDUCTIONS = {function.__name__ for function in REDUCTIONS}
_OF_NUMBERS = {"bool", "int", "float", "complex", "min", "max"}
_CALLEES = {
    "type",
    *(function.__name__ for function in (*FUNCTIONS, *HOST_FUNCTIONS)),
    *(name for name, value in vars(np).items() if isinstance(value, np.ufunc) and value in loops.UFUNCS),
}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)


def _callee(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


def has_reduction(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call) and _callee(each) in _REDUCTIONS for each in ast.walk(node))


def is_pure(node: ast.AST) -> bool:
    """Whether an expression is made only of what a trace may be able to follow."""
    return all(map(_is_traceable, ast.walk(node)))


def _is_traceable(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(name), args) if name in _OF_NUMBERS and any(map(has_reduction, args)):
            # This waits for the device. What it is given is a block of its own.
            return False
        case ast.Call():
            return _callee(node) in _CALLEES
        case ast.keyword(name):
            return name not in (None, "out")
        case ast.Compare(_, operators):
            return len(operators) == 1
    plain = (ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.BinOp, ast.UnaryOp)
    return isinstance(node, (*plain, ast.expr_context)) or type(node) in ELEMENTWISE


def _names(node: ast.AST) -> Iterator[ast.Name]:
    return (each for each in ast.walk(node) if isinstance(each, ast.Name))


def _reads(node: ast.AST) -> Iterator[ast.Name]:
    """The target of an augmented assignment is read too, and `del` needs its variable to be set."""
    updated = {each.target for each in ast.walk(node) if isinstance(each, ast.AugAssign)}
    return (name for name in _names(node) if not isinstance(name.ctx, ast.Store) or name in updated)


def assigned(statements: Sequence[ast.AST]) -> set[str]:
    return {name.id for statement in statements for name in _names(statement) if isinstance(name.ctx, ast.Store)}


def inputs(statements: Sequence[ast.AST]) -> list[ast.Name]:
    """The first use of each variable that the statements read before they assign it."""
    found: dict[str, ast.Name] = {}
    own: set[str] = set()
    for statement in statements:
        for name in _reads(statement):
            if name.id not in own:
                found.setdefault(name.id, name)
        own |= assigned([statement])
    return list(found.values())


class Scope:
    """What is known of a function's variables. It must be made before the function's tree is changed."""

    def __init__(self, definition: ast.FunctionDef) -> None:
        nodes = [node for statement in definition.body for node in ast.walk(statement)]
        self._outer = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
        self._always = {name.id for node in nodes if isinstance(node, _SCOPES) for name in _names(node)}
        if any(name.id in INTROSPECTIVE[1:] for name in _names(definition)):
            self._always = assigned([definition])
        self._reads = [(_start(name), name.id) for name in _reads(definition)]
        self._loops = [(_start(node), _end(node)) for node in nodes if isinstance(node, ast.For | ast.While)]
        guarded = (node for node in nodes if isinstance(node, ast.Try | ast.TryStar | ast.With))
        self._guarded = [(_start(node), _end(node)) for node in guarded]

    def runs(self, body: list[ast.stmt]) -> Iterator[tuple[list[ast.stmt], bool]]:
        """Divides a body into runs of statements, and says of each whether it may be a block."""
        run: list[ast.stmt] = []
        for statement in body:
            if not self._may_join(statement, run):
                yield from [(run, True)] * bool(run)
                yield [statement], False
                run = []
            elif self._ends(statement, run):
                yield [*run, statement], True
                run = []
            else:
                run.append(statement)
        yield from [(run, True)] * bool(run)

    def _may_join(self, statement: ast.stmt, run: list[ast.stmt]) -> bool:
        if assigned([statement]) & self._outer:
            return False
        match statement:
            case ast.Assign([ast.Subscript()], ast.Constant() | ast.Subscript() | ast.UnaryOp(operand=ast.Constant())):
                return False
            case ast.Assign([ast.Subscript()], ast.Name(name)) if name not in assigned(run):
                return False
            case ast.Assign([ast.Tuple(targets)], value):
                return all(isinstance(target, ast.Name) for target in targets) and is_pure(value)
            case ast.Assign([ast.Name() | ast.Subscript()]) | ast.AugAssign(ast.Name() | ast.Subscript()):
                return all(map(is_pure, ast.iter_child_nodes(statement)))
            case ast.Return(ast.expr() as value):
                return is_pure(value)
        return False

    def _ends(self, statement: ast.stmt, run: list[ast.stmt]) -> bool:
        """A write ends a block. So does each statement whose error could be caught, for the handler's sake."""
        if len(run) + 1 == _LONGEST_BLOCK or _within(statement, self._guarded):
            return True
        match statement:
            case ast.Assign([ast.Name() | ast.Tuple()]):
                return False
            case ast.AugAssign(ast.Name(name)):
                latest = next((own for own in reversed(run) if name in assigned([own])), None)
                is_made_here = isinstance(getattr(latest, "value", None), ast.BinOp | ast.UnaryOp | ast.Call)
                return not (is_made_here or isinstance(latest, ast.AugAssign))
        return True

    def live_after(self, run: list[ast.stmt]) -> set[str]:
        """The variables that may be read after a run, at any time."""
        if isinstance(run[-1], ast.Return) and not _within(run[-1], self._guarded):
            return self._always
        start, end = _start(run[0]), _end(run[-1])
        loops = [first for first, last in self._loops if first <= start <= last]
        again = {name.id for name in inputs(run)} if loops else set()
        later = {name for at, name in self._reads if at >= end or min(loops, default=start) <= at < start}
        return self._always | again | later


_Place = tuple[int, int]


def _start(node: ast.expr | ast.stmt) -> _Place:
    return node.lineno, node.col_offset


def _end(node: ast.stmt) -> _Place:
    return node.end_lineno or 0, node.end_col_offset or 0


def _within(statement: ast.stmt, spans: list[tuple[_Place, _Place]]) -> bool:
    return any(first <= _start(statement) <= last for first, last in spans)

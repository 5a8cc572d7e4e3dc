"""Rewrites a `@dpjit` function. Every node keeps its line, for tracebacks."""

import ast
import types
from typing import Any

from ..._language.operators import ELEMENTWISE
from ..._language.source.lookup import source_of
from ..._language.source.rebuild import bound_like, compiled, definition_of
from .fusion import Fusion
from .loops import Loop, is_parallel

_FUSION, _MAKER, _LOOPS = "__fusion__", "__Fusion__", "__loops__"
_OPERATORS = {node: each.function.__name__ for node, each in ELEMENTWISE.items()}
# These look at the frame that calls them.
_INTROSPECTIVE = ("super", "locals", "globals", "vars", "dir", "eval", "exec", "breakpoint")


def rewritten(function: types.FunctionType, options: dict[str, Any]) -> types.FunctionType:
    source, code = source_of(function), function.__code__
    definition, rewriter = definition_of(source), _Rewriter(function, options)
    rewriter.generic_visit(definition)
    definition.body[:0] = _parsed(f"{_FUSION} = {_MAKER}()", definition)
    cells = {_MAKER: types.CellType(Fusion), _LOOPS: types.CellType(rewriter.loops)}
    return bound_like(compiled(definition, source, [*code.co_freevars, *cells]), function, cells)


def _parsed(text: str, place: ast.stmt) -> list[ast.stmt]:
    """Statements that all lie at the start of another."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        vars(node).update(
            lineno=place.lineno, end_lineno=place.lineno, col_offset=place.col_offset, end_col_offset=place.col_offset
        )
    return tree.body


def _fusion(method: str, place: ast.AST, *args: ast.expr, keywords: list[ast.keyword] | None = None) -> ast.Call:
    callee = ast.Attribute(ast.Name(_FUSION, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(ast.copy_location(callee, place), list(args), keywords or []), place)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: types.FunctionType, options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self.loops: list[Loop] = []

    def _lazy(self, node: ast.expr) -> Any:
        """The node as something that may give an expression rather than its value."""
        match node:
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return _fusion("operate", node, ast.Constant(_OPERATORS[type(op)]), self._lazy(left), self._lazy(right))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _fusion("operate", node, ast.Constant(_OPERATORS[type(op)]), self._lazy(operand))
            case ast.Call(callee, args, keywords) if getattr(callee, "id", None) not in _INTROSPECTIVE:
                return _fusion(
                    "call", node, self.visit(callee), *map(self._lazy, args), keywords=list(map(self.visit, keywords))
                )
            case ast.BinOp() | ast.Compare() | ast.UnaryOp() | ast.Call():
                return self.generic_visit(node)
        return self.visit(node)

    def _eager(self, node: ast.expr) -> ast.expr:
        return _fusion("value", node, self._lazy(node))

    visit_BinOp = visit_UnaryOp = visit_Compare = visit_Call = _eager

    def _holder(self, node: ast.expr, attribute: str) -> ast.expr:
        return _fusion("holder", node, node, ast.Constant(attribute))

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript | ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            special = "__getitem__" if isinstance(node, ast.Subscript) else "__iter__"
            node.value = self._holder(node.value, getattr(node, "attr", special))
        return node

    visit_Subscript = visit_Starred = visit_Attribute

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = self._holder(node.iter, "__iter__")
        return node

    def visit_Yield(self, node: ast.Yield | ast.YieldFrom) -> ast.AST:
        node.value = _fusion("flushed", node, self.visit(node.value) if node.value else ast.Constant(None))
        return node

    visit_YieldFrom = visit_Yield

    def visit_MatchValue(self, node: ast.AST) -> ast.AST:
        """A pattern's names must stay plain."""
        return node

    visit_MatchClass = visit_MatchMapping = visit_MatchValue

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        match node.targets:
            case [ast.Subscript() as target]:
                target.value = _fusion("target", target, self.visit(target.value))
                target.slice, node.value = self.visit(target.slice), self._lazy(node.value)
                return node
        return self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not isinstance(node.target, ast.Name) or type(node.op) not in _OPERATORS:
            return self.generic_visit(node)
        current = ast.copy_location(ast.Name(node.target.id, ast.Load()), node.target)
        value = _fusion("update", node, ast.Constant(_OPERATORS[type(node.op)]), current, self._lazy(node.value))
        return ast.copy_location(ast.Assign([node.target], value), node)

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        """A function within this one may be for a kernel to call, so it stays as its source has it."""
        return node

    visit_Lambda = visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def visit_For(self, node: ast.For) -> Any:
        if not is_parallel(node):
            return self.generic_visit(node)
        loop = Loop(node, self._function, self._options)
        self.loops.append(loop)
        ranges, variables = (", ".join(parts) for parts in (map(ast.unparse, loop.ranges), loop.variables))
        totals, own = "".join(f"{name}, " for name in loop.reductions), sorted(loop.private)
        # The variables go in a closure, since one that the loop never reaches may be unset.
        run = f"[{totals}] = {_LOOPS}[{len(self.loops) - 1}].run([{ranges}], [{totals}], lambda: [{variables}])"
        # What a work-item assigns has no one value afterwards, so it must not keep its value from before.
        return _parsed(f"{run}\n{' = '.join(own)} = None\ndel {', '.join(own)}", node)

"""Rewrites a `@dpjit` function. Every node keeps its line, for tracebacks."""

import ast
import copy
import types
from typing import Any

from ..._language.operators import ELEMENTWISE
from ..._language.source.lookup import source_of
from ..._language.source.rebuild import bound_like, compiled, definition_of
from .blocks import syntax
from .blocks.block import Block
from .blocks.tracing import RESULT
from .fusion import Fusion
from .loops import Loop, is_parallel

_FUSION, _MAKER, _LOOPS = "__fusion__", "__Fusion__", "__loops__"
_BLOCKS, _LEFT, _DONE = "__blocks__", "__left__", "__done__"
_OPERATORS = {node: each.function.__name__ for node, each in ELEMENTWISE.items()}


def rewritten(function: types.FunctionType, options: dict[str, Any]) -> types.FunctionType:
    source, code = source_of(function), function.__code__
    definition = definition_of(source)
    rewriter = _Rewriter(function, options, syntax.Scope(definition))
    rewriter.generic_visit(definition)
    definition.body[:0] = _parsed(f"{_FUSION} = {_MAKER}()", definition)
    helpers = {_MAKER: Fusion, _LOOPS: rewriter.loops, _BLOCKS: rewriter.blocks}
    cells = {name: types.CellType(helper) for name, helper in helpers.items()}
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
    def __init__(self, function: types.FunctionType, options: dict[str, Any], scope: syntax.Scope) -> None:
        self._function, self._options, self._scope = function, options, scope
        self.loops: list[Loop] = []
        self.blocks: list[Block] = []

    def generic_visit(self, node: ast.AST) -> ast.AST:
        bodies = {
            name: own
            for name, own in ast.iter_fields(node)
            if isinstance(own, list) and own and isinstance(own[0], ast.stmt)
        }
        vars(node).update({name: [] for name in bodies})
        super().generic_visit(node)
        vars(node).update({name: self._body(body) for name, body in bodies.items()})
        return node

    def _body(self, body: list[ast.stmt]) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for run, is_block in self._scope.runs(body):
            statements += self._block(run, self._scope.live_after(run)) if is_block else self._statement(run[0])
        return statements

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        changed = self.visit(node)
        return changed if isinstance(changed, list) else [changed]

    def _attempt(self, method: str, statements: list[ast.stmt], live: set[str]) -> Any:
        """A call of a new block. Each variable keeps its place, in case it is unset."""
        inputs = syntax.inputs(statements)
        self.blocks.append(Block(statements, [name.id for name in inputs], live))
        call: Any = _parsed(f"{_BLOCKS}[{len(self.blocks) - 1}].{method}()", statements[0])[0]
        call.value.args = [ast.copy_location(ast.Name(name.id, ast.Load()), name) for name in inputs]
        return call.value

    def _block(self, run: list[ast.stmt], live: set[str]) -> list[ast.stmt]:
        """A block starts at each statement that no earlier block has run. After the first, `y = x + 1` becomes:

        if not __left__:
            __left__, __done__ = __blocks__[1].run(x, ...)
        if __left__:
            __left__ -= 1
            if "y" in __done__:
                y = __done__.pop("y")
        else:
            y = x + 1
        """
        originals, statements = copy.deepcopy(run), _parsed(f"{_LEFT} = 0", run[0])
        for at, statement in enumerate(run):
            lines = [f"if not {_LEFT}: {_LEFT}, {_DONE} = ...", f"if {_LEFT}:", f" {_LEFT} -= 1"]
            lines += [
                f" if {name!r} in {_DONE}: {name} = {_DONE}.pop({name!r})" for name in syntax.assigned([statement])
            ]
            lines += [f" return {_DONE}.pop({RESULT!r})"] * isinstance(statement, ast.Return)
            parts: list[Any] = _parsed("\n".join(lines), statement)
            parts[0].body[0].value = self._attempt("run", originals[at:], live)
            parts[1].orelse = self._statement(statement)
            statements += parts
        return statements

    def _lazy(self, node: ast.expr) -> Any:
        """The node as something that may give an expression rather than its value."""
        if not (
            isinstance(node, ast.Call | ast.BinOp | ast.Compare) and syntax.has_reduction(node) and syntax.is_pure(node)
        ):
            return self._operation(node)
        attempt = self._attempt("value", [ast.copy_location(ast.Return(copy.deepcopy(node)), node)], set())
        either = ast.BoolOp(ast.Or(), [attempt, ast.Tuple([self._operation(node)], ast.Load())])
        return ast.copy_location(ast.Subscript(either, ast.Constant(0), ast.Load()), node)

    def _operation(self, node: ast.expr) -> Any:
        match node:
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return _fusion("operate", node, ast.Constant(_OPERATORS[type(op)]), self._lazy(left), self._lazy(right))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _fusion("operate", node, ast.Constant(_OPERATORS[type(op)]), self._lazy(operand))
            case ast.Call(callee, args, keywords) if getattr(callee, "id", None) not in syntax.INTROSPECTIVE:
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

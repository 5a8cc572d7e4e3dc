"""Rewrites a function so that CPython gives it a kernel's meaning. Every node keeps its line, for debuggers."""

import ast
import itertools
import types
from collections import defaultdict
from typing import Any

from .._language.source.lookup import source_of
from .._language.source.rebuild import bound_like, compiled, definition_of
from .syntax import COMPARISON_LINKS, OPERATOR_NAMES, VALUE, Place, Site, constant_tree, site_of

_OPERATIONS, _CONSTANTS = "__operations__", "__constants__"


class Rewritten:
    def __init__(self, function: types.FunctionType, details: dict[Place, Any], operations: types.ModuleType) -> None:
        code = function.__code__
        definition = definition_of(source_of(function))
        rewriter = _Rewriter({*code.co_varnames, *code.co_cellvars}, details)
        definition.body = rewriter.block(definition.body)
        self._code = compiled(definition, source_of(function), [*code.co_freevars, _OPERATIONS, _CONSTANTS])
        self._cells = {_OPERATIONS: types.CellType(operations), _CONSTANTS: types.CellType(rewriter.constants)}

    def bound_like(self, function: types.FunctionType) -> types.FunctionType:
        """The rewritten code with the globals, closure and defaults of one function that has the original."""
        return bound_like(self._code, function, self._cells)


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value, lineno=0)


def _operation(name: str, *args: Any) -> ast.Call:
    arguments = [arg if isinstance(arg, ast.expr) else ast.Constant(arg) for arg in args]
    return ast.Call(ast.Attribute(_load(_OPERATIONS), name, ast.Load()), arguments, [])


def _counter(loop: Site) -> str:
    """The variable that counts the iterations of a loop."""
    return f"__iteration_{loop[0]}_{loop[1]}__"


class _Rewriter(ast.NodeTransformer):
    def __init__(self, local_names: set[str], details: dict[Place, Any]) -> None:
        self.constants: list[Any] = []
        self._local_names = local_names
        self._loops: list[ast.For | ast.While] = []
        self._operands = itertools.count()
        self._details: dict[tuple[str, Site], list[tuple[Place, Any]]] = defaultdict(list)
        for place, detail in details.items():
            self._details[place.kind, place.site].append((place, detail))

    def _constant(self, value: Any) -> ast.expr:
        self.constants.append(value)
        return ast.Subscript(_load(_CONSTANTS), ast.Constant(len(self.constants) - 1), ast.Load())

    def _applies(self, place: Place) -> ast.expr:
        tests = [ast.Compare(_load(_counter(loop)), [ast.Eq()], [ast.Constant(at)]) for loop, at in place.iterations]
        return ast.BoolOp(ast.And(), [ast.Constant(True), ast.Constant(True), *tests])

    def _detail(self, kind: str, node: ast.stmt | ast.expr | None) -> ast.expr | None:
        """An expression for what was inferred of a node in the current iterations. None if nothing ever was."""
        chosen: ast.expr | None = None
        for place, detail in self._details[kind, site_of(node)]:
            if place.name == VALUE:
                chosen = ast.IfExp(self._applies(place), self._constant(detail), chosen or ast.Constant(None))
        return chosen

    def _promote_variables(self, kind: str, node: ast.stmt, on_entry: bool = False) -> list[ast.stmt]:
        statements = []
        for place, detail in self._details[kind, site_of(node)]:
            if not (on_entry and any(loop == place.site for loop, _ in place.iterations)):
                value = _operation("promote", _load(place.name), self._constant(detail))
                unset = ast.ExceptHandler(self._constant(UnboundLocalError), None, [ast.Pass()])
                attempt = ast.Try([_assign(place.name, value)], [unset], [], [])
                statements.append(ast.If(self._applies(place), [attempt], []))
        return [_at_line(statement, node) for statement in statements]

    def _promote_value(self, node: ast.expr, value: ast.expr) -> ast.expr:
        """Promotes the value of an expression that branches, and the variables that `:=` assigns on its paths."""
        if kind := self._detail("value", node):
            value = _operation("promote", value, kind)
        for place, detail in self._details["value", site_of(node)]:
            if place.name != VALUE:
                is_set = ast.Compare(ast.Constant(place.name), [ast.In()], [ast.Call(self._constant(locals), [], [])])
                promoted = _operation("promote", _load(place.name), self._constant(detail))
                assign = ast.NamedExpr(ast.Name(place.name, ast.Store()), promoted)
                attempt = ast.BoolOp(ast.And(), [self._applies(place), is_set, assign])
                value = ast.Subscript(ast.Tuple([value, attempt], ast.Load()), ast.Constant(0), ast.Load())
        return value

    def _end_of_iteration(self) -> list[ast.stmt]:
        loop = self._loops[-1]
        counter = _counter(site_of(loop))
        count = _assign(counter, _operation("next_iteration", _load(counter)))
        return [*self._promote_variables("iteration", loop), _at_line(count, loop)]

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        rewritten = (self.visit(statement) for statement in statements)
        return [part for parts in rewritten for part in (parts if isinstance(parts, list) else [parts])]

    def visit(self, node: ast.AST) -> Any:
        tree = constant_tree(node, self._local_names)
        names = sorted({part.id for part in ast.walk(node) if isinstance(part, ast.Name)}) if tree else []
        result = super().visit(node)
        if tree:
            variables = ast.Dict([ast.Constant(name) for name in names], [_load(name) for name in names])
            value = _operation("constant", self._constant(tree), variables)
            name = f"__operand_{next(self._operands)}__"
            is_known = ast.Compare(
                ast.NamedExpr(ast.Name(name, ast.Store()), value), [ast.IsNot()], [ast.Constant(None)]
            )
            result = ast.IfExp(is_known, _load(name), ast.copy_location(result, node))
        if isinstance(node, ast.BoolOp | ast.IfExp | ast.Compare | ast.Subscript | ast.Attribute):
            result = self._promote_value(node, result)
        return result if isinstance(result, list) else ast.copy_location(result, node)

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        node.test, node.body, node.orelse = self.visit(node.test), self.block(node.body), self.block(node.orelse)
        return [node, *self._promote_variables("after", node)]

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        unpacking: list[ast.stmt] = []
        if isinstance(node, ast.For):
            items = _operation("each", self.visit(node.iter))
            if kind := self._detail("item", node):
                items = _operation("promote_each", items, kind)
            node.iter = ast.copy_location(items, node.iter)
            node.target, unpacking = self._target(node.target)
        self._loops.append(node)
        if isinstance(node, ast.While):
            node.test = self.visit(node.test)
        node.body = [*unpacking, *self.block(node.body), *self._end_of_iteration()]
        self._loops.pop()
        node.orelse = self.block(node.orelse)
        reset = _at_line(_assign(_counter(site_of(node)), ast.Constant(0)), node)
        return [
            reset,
            *self._promote_variables("iteration", node, on_entry=True),
            node,
            *self._promote_variables("after", node),
        ]

    visit_For = visit_While = _loop

    def visit_Continue(self, node: ast.Continue) -> list[ast.stmt]:
        return [*self._end_of_iteration(), node]

    def visit_Return(self, node: ast.Return) -> ast.Return:
        kind = self._detail("return", None)
        value = self.visit(node.value) if node.value else None
        return ast.Return(_operation("promote", value, kind) if value and kind else value)

    def _target(self, target: ast.expr) -> tuple[ast.expr, list[ast.stmt]]:
        """A target, and the statements that finish the assignment. An array is unpacked as a kernel reads it."""
        if not isinstance(target, ast.Tuple | ast.List):
            return self.visit(target), []
        whole = f"__operand_{next(self._operands)}__"
        parts = [f"__operand_{next(self._operands)}__" for _ in target.elts]
        names: list[ast.expr] = [ast.Name(part, ast.Store()) for part in parts]
        statements: list[ast.stmt] = []
        for index, element in enumerate(target.elts):
            value: ast.expr = _load(parts[index])
            if isinstance(element, ast.Starred):
                names[index], element = ast.Starred(names[index], ast.Store()), element.value
                value = ast.Tuple([ast.Starred(value, ast.Load())], ast.Load())
            inner, rest = self._target(element)
            statements += [ast.Assign([inner], value, lineno=0), *rest]
        unpack = ast.Assign([ast.Tuple(names, ast.Store())], _operation("each", _load(whole)), lineno=0)
        return ast.Name(whole, ast.Store()), [_at_line(statement, target) for statement in (unpack, *statements)]

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        value, statements = self.visit(node.value), []
        if len(node.targets) > 1:
            name = f"__operand_{next(self._operands)}__"
            value, statements = _load(name), [_at_line(_assign(name, value), node)]
        for target, rest in map(self._target, node.targets):
            statements += [_at_line(ast.Assign([target], value, lineno=0), node), *rest]
        return statements

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [_at_line(ast.Pass(), node)]
        return self.visit_Assign(ast.copy_location(ast.Assign([node.target], node.value, lineno=0), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        name, target = OPERATOR_NAMES[type(node.op)], node.target
        if isinstance(target, ast.Name):
            return _assign(target.id, _operation("in_place", name, _load(target.id), self.visit(node.value)))
        key = target.attr if isinstance(target, ast.Attribute) else self.visit(target.slice)
        place = _operation(
            "updating", _operation("Target", self.visit(target.value), isinstance(target, ast.Attribute)), key
        )
        return ast.Expr(_operation("update", name, place, self.visit(node.value)))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self._local_names else _operation("captured", node)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return _operation("captured", node) if type(node.value) is int and node.value >= 2**63 else node

    def visit_List(self, node: ast.List) -> ast.expr:
        return ast.Tuple([self.visit(element) for element in node.elts], node.ctx)

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        return ast.Starred(_operation("each", self.visit(node.value)), node.ctx)

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        parts = [self.visit(part) if part else ast.Constant(None) for part in (node.lower, node.upper, node.step)]
        return ast.Call(self._constant(slice), parts, [])

    def _access(self, node: ast.Subscript | ast.Attribute, reading: str, key: ast.expr) -> ast.expr:
        base = self.visit(node.value)
        if isinstance(node.ctx, ast.Load):
            return _operation(reading, base, key)
        return ast.Subscript(_operation("Target", base, isinstance(node, ast.Attribute)), key, node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self._access(node, "item", self.visit(node.slice))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return self._access(node, "attribute", ast.Constant(node.attr))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return _operation("binary", OPERATOR_NAMES[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return _operation("unary", OPERATOR_NAMES[type(node.op)], self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        left, links = self.visit(node.left), []
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            right, name = self.visit(comparator), f"__operand_{next(self._operands)}__"
            if comparator is not node.comparators[-1]:
                right = ast.NamedExpr(ast.Name(name, ast.Store()), right)
            links.append(_operation("compare", COMPARISON_LINKS[type(op)], left, right))
            left = _load(name)
        return ast.BoolOp(ast.And(), list(links)) if len(links) > 1 else links[0]

    def visit_Call(self, node: ast.Call) -> ast.expr:
        position: list[ast.expr] = []
        for loop in self._loops:
            # A `for` loop's iterable is evaluated before its iterations.
            start = loop.body[0] if isinstance(loop, ast.For) else loop
            position += [
                self._constant((start.lineno, start.col_offset)),
                _load(_counter(site_of(loop))),
            ]
        position.append(self._constant((node.end_lineno, node.end_col_offset)))
        typing = self._detail("call", node)
        self.generic_visit(node)
        node.func = _operation("callee", node.func, ast.Tuple(position, ast.Load()), typing)
        return node


def _at_line(statement: ast.stmt, node: ast.stmt | ast.expr) -> ast.stmt:
    """Places a statement of ours, and those within it, at the start of a node."""
    for part in ast.walk(statement):
        if isinstance(part, ast.stmt) and not getattr(part, "lineno", 0):
            part.lineno = part.end_lineno = node.lineno
            part.col_offset = part.end_col_offset = node.col_offset
    return statement

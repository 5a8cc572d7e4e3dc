"""What type inference and the rewriter agree on about a function's syntax tree."""

import ast
import itertools
from typing import NamedTuple

from .._language import operators
from .._language.constants import Tree

_UFUNC_NAMES = {node: each.ufunc.__name__ for node, each in operators.ELEMENTWISE.items()}

OPERATOR_NAMES = {**_UFUNC_NAMES, ast.MatMult: "matmul"}
COMPARISON_LINKS = {
    **{node: (_UFUNC_NAMES[node],) for node in operators.COMPARISONS},
    ast.Is: ("is",),
    ast.IsNot: ("not", "is"),
    ast.In: ("in",),
    ast.NotIn: ("not", "in"),
}


Site = tuple[int | None, ...]

VALUE = ""
"""Stands in for a variable's name, where the value of an expression or of a `return` is meant."""


class Place(NamedTuple):
    """Where type inference has something to tell the rewriter.

    | Kind | What it tells |
    |---|---|
    | `after` | The type of a variable after an `if` or a loop |
    | `iteration` | The type of a variable on entering a loop, and at the end of each iteration |
    | `item` | The type of the items of a `for` loop |
    | `value` | The type of an expression, or of a variable that it assigns on some paths |
    | `return` | The type of what the function returns |
    | `call` | The typing of the function that is called |
    """

    kind: str
    site: Site
    iterations: tuple[tuple[Site, int], ...]
    """The iteration of each enclosing loop over a tuple to which it applies."""
    name: str


def site_of(node: ast.stmt | ast.expr | None) -> Site:
    """Identifies a node in any parse of the same source. None means the whole function."""
    return (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset) if node else ()


def constant_tree(node: ast.AST, local_names: set[str]) -> Tree | None:
    """An operation as `constants.evaluate` takes it. None if it has a local variable or another kind of node."""
    return _tree(node, local_names) if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Call) else None


def _tree(node: ast.AST, local_names: set[str]) -> Tree | None:
    operands: list[ast.expr]
    match node:
        case ast.Constant(value):
            return "value", value
        case ast.Name(name):
            return None if name in local_names else ("name", name)
        case ast.Attribute(base, name):
            return (holder := _tree(base, local_names)) and ("attribute", holder, name)
        case ast.Tuple(items) | ast.List(items):
            name, operands = "tuple", items
        case ast.Subscript(base, index):
            name, operands = "getitem", [base, index]
        case ast.Call(callee, args, []):
            name, operands = "call", [callee, *args]
        case ast.UnaryOp(op, operand) if type(op) in _UFUNC_NAMES:
            name, operands = operators.ELEMENTWISE[type(op)].function.__name__, [operand]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _UFUNC_NAMES:
            name, operands = operators.ELEMENTWISE[type(op)].function.__name__, [left, right]
        case _:
            return None
    trees = list(itertools.takewhile(bool, (_tree(operand, local_names) for operand in reversed(operands))))
    return (name, trees[::-1]) if len(trees) == len(operands) else None

"""Recognises the statements that fold a value into a target, such as `s += x` and `a[k] = min(a[k], x)`."""

import ast
from dataclasses import dataclass

from ..._language.operators import ARITHMETIC

_FOLDING: tuple[type, ...] = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.BitAnd, ast.BitOr, ast.BitXor)
_OPERATORS = {node: ARITHMETIC[node].ufunc.__name__ for node in _FOLDING}
_INVERSES = {"subtract": "add", "divide": "multiply"}


@dataclass(frozen=True)
class Update:
    statement: ast.stmt
    operation: str
    """The name of a ufunc, or of Python's `min` or `max`."""
    target: ast.expr
    own: ast.expr
    """The operand that repeats the target. In an augmented assignment it is the target."""
    operand: ast.expr
    callee: ast.expr | None = None
    is_swapped: bool = False
    """Whether the target is the second operand."""
    has_axes: bool = False
    """Whether the target is a row or a slice, which is known once the loop has its inputs."""

    @property
    def family(self) -> str:
        """Updates of one family give the same result in any order, apart from rounding."""
        return _INVERSES.get(self.operation, self.operation)

    @property
    def is_ordered_by_nans(self) -> bool:
        """`min(x, s)` takes a NaN `x` and drops it at the next number, so on floats the order of updates matters."""
        return self.is_swapped and self.operation in ("min", "max")


def update_in(statement: ast.AST) -> Update | None:
    callee: ast.expr | None = None
    match statement:
        case ast.AugAssign(target, op, operand) if type(op) in _OPERATORS:
            return Update(statement, _OPERATORS[type(op)], target, target, operand)
        case ast.Assign([target], ast.BinOp(left, op, right)) if type(op) in _OPERATORS:
            operation = _OPERATORS[type(op)]
        case ast.Assign([target], ast.Call(ast.Name("min" | "max" as operation) as callee, [left, right], [])):
            pass
        case ast.Assign(
            [target], ast.Call(ast.Attribute(_, "minimum" | "maximum" as operation) as callee, [left, right], [])
        ):
            pass
        case _:
            return None
    if ast.unparse(left) == ast.unparse(target):
        return Update(statement, operation, target, left, right, callee)
    if ast.unparse(right) == ast.unparse(target) and operation not in _INVERSES:
        return Update(statement, operation, target, right, left, callee, is_swapped=True)
    return None

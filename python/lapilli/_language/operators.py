"""Python's operators. The simulator and `@dpjit` both read this table as they rewrite a function."""

import ast
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Operator(NamedTuple):
    function: Callable[..., Any]
    ufunc: np.ufunc


Operators = dict[type[ast.AST], Operator]

ARITHMETIC: Operators = {
    ast.Add: Operator(operator.add, np.add),
    ast.Sub: Operator(operator.sub, np.subtract),
    ast.Mult: Operator(operator.mul, np.multiply),
    ast.Div: Operator(operator.truediv, np.divide),
    ast.FloorDiv: Operator(operator.floordiv, np.floor_divide),
    ast.Mod: Operator(operator.mod, np.remainder),
    ast.Pow: Operator(operator.pow, np.power),
    ast.LShift: Operator(operator.lshift, np.left_shift),
    ast.RShift: Operator(operator.rshift, np.right_shift),
    ast.BitAnd: Operator(operator.and_, np.bitwise_and),
    ast.BitOr: Operator(operator.or_, np.bitwise_or),
    ast.BitXor: Operator(operator.xor, np.bitwise_xor),
}
COMPARISONS: Operators = {
    ast.Eq: Operator(operator.eq, np.equal),
    ast.NotEq: Operator(operator.ne, np.not_equal),
    ast.Lt: Operator(operator.lt, np.less),
    ast.LtE: Operator(operator.le, np.less_equal),
    ast.Gt: Operator(operator.gt, np.greater),
    ast.GtE: Operator(operator.ge, np.greater_equal),
}
UNARY: Operators = {
    ast.UAdd: Operator(operator.pos, np.positive),
    ast.USub: Operator(operator.neg, np.negative),
    ast.Invert: Operator(operator.invert, np.invert),
}
ELEMENTWISE = ARITHMETIC | COMPARISONS | UNARY
"""Every operator that works on an array element by element, by the class of its syntax node."""

"""What CPython itself evaluates for a kernel: integer arithmetic on constants, and operators on enums and the like.

The compiler and the simulator both hand an expression over as a tree of tuples: `("value", v)`, `("name", name)`,
`("attribute", base, name)`, or an operation's name and a list of operands.
"""

import enum
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .values import overridden_operators

Tree = tuple[Any, ...]

_OF_INTEGERS = (abs, divmod, max, min, pow, sum, math.gcd, math.isqrt, math.lcm)
_PRODUCTS = (math.comb, math.factorial, math.perm)
_TO_INTEGER = (int, round, math.ceil, math.floor, math.trunc)
_NO_NAMESPACES = (int, float, complex, str, enum.Enum, np.ndarray, np.generic, np.dtype, _native.Array)
_IMMUTABLE = (int, float, complex, str, tuple, list, frozenset, enum.Enum, enum.EnumType, np.generic, np.dtype)
# A power or a shift of more bits than this would take CPython long.
_MOST_BITS = 1 << 20
# So would a product of more factors than this.
_MOST_FACTORS = 10_000


class NotConstantError(Exception):
    """The expression is left to the kernel's own rules."""


class OperandError(Exception):
    """A kernel cannot apply an operator to these values. The text says why."""


def evaluate(tree: Tree, variable: Callable[[str], Any], attribute: Callable[[Any, str], Any]) -> Any:
    """The value of an expression whose operators all take Python ints. The two functions read what it captures."""

    def value_of(tree: Tree) -> Any:
        match tree:
            case "value", value:
                return value
            case "name", name:
                return variable(name)
            case "attribute", base, name:
                holder = value_of(base)
                if isinstance(holder, _NO_NAMESPACES):
                    raise NotConstantError
                return getattr(holder, name) if isinstance(holder, tuple) else attribute(holder, name)
            case "call", [callee, *args]:
                function = value_of(callee)
                if not any(function is known for known in (*_OF_INTEGERS, *_PRODUCTS, *_TO_INTEGER)):
                    raise NotConstantError
                return _apply(function, [value_of(arg) for arg in args])
            case "tuple", items:
                return tuple(map(value_of, items))
            case _:
                return _apply(getattr(operator, tree[0]), [value_of(operand) for operand in tree[1]])

    try:
        return value_of(tree)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        # The kernel may never get there. If it does, its own rules raise the error, or refuse the code.
        raise NotConstantError from None


def _apply(function: Callable[..., Any], operands: list[Any]) -> Any:
    if function is operator.getitem:
        numbers = operands[1:] if isinstance(operands[0], tuple | list) else [None]
    elif function in (max, min, sum) and len(operands) == 1 and isinstance(operands[0], tuple | list):
        numbers = list(operands[0])
    else:
        numbers = operands
    kinds = (int, bool, float) if function in _TO_INTEGER and len(operands) == 1 else (int, bool)
    if not all(type(number) in kinds for number in numbers):
        raise NotConstantError
    if function in _PRODUCTS and min(operands) > _MOST_FACTORS:
        raise NotConstantError
    if function in (pow, operator.pow, operator.lshift) and len(operands) == 2:
        base, count = operands
        if count * (1 if function is operator.lshift else base.bit_length() - 1) > _MOST_BITS:
            raise OperandError("this constant is an integer of more than a million bits")
    return function(*operands)


def _equals_by_identity(value: object) -> bool:
    return not any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])


def number_of(value: Any) -> Any:
    """The Python number that an enum's member or another object stands for. None if it equals no number."""
    kind = next((kind for kind in (int, float, complex) if isinstance(value, kind)), None)
    if kind is None and _equals_by_identity(value):
        return None
    if names := overridden_operators(type(value)):
        raise OperandError(f"`{type(value).__name__}` defines `{names[0]}`, which a kernel cannot call")
    return None if kind is None else kind(value)


_OF_ANY_VALUE: dict[str, Callable[..., Any]] = {
    "number": number_of,
    "type": type,
    "array_class": lambda: np.ndarray,
    # In a kernel, our arrays and NumPy's are the same.
    "issubclass": lambda kind, classes: issubclass(kind, classes) or (kind is np.ndarray and _has_our_array(classes)),
}


def _has_our_array(classes: Any) -> bool:
    return any(map(_has_our_array, classes)) if isinstance(classes, tuple) else issubclass(classes, _native.Array)


def operate(name: str, operands: list[Any]) -> Any:
    """Applies a function of the `operator` module, or one of those above, to values whose answer cannot change."""
    if name in _OF_ANY_VALUE:
        try:
            return _OF_ANY_VALUE[name](*operands)
        except TypeError as problem:
            raise OperandError(str(problem)) from None
    for value in operands:
        by_identity = name in ("eq", "ne") and _equals_by_identity(value)
        if not (by_identity or value is None or isinstance(value, _IMMUTABLE)):
            raise OperandError(f"a kernel cannot apply an operator to an object of type {type(value).__name__}")
    try:
        return getattr(operator, name)(*operands)
    except Exception as problem:
        raise OperandError(str(problem)) from None

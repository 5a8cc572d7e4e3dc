"""Functions of the bits of an integer, within its own width. A Python int has 64 bits. They work on the host too."""

import operator
from typing import Any

import numpy as np

from .builtins import builtin
from .scalars import common, operand, promote, unboxed, wrap


def integer_operand(value: Any) -> Any:
    """An integer in its own type. A bool counts as a Python int."""
    value = operand(unboxed(value))
    return (
        value
        if isinstance(value, np.integer)
        else int(value)
        if isinstance(value, np.bool_)
        else int(operator.index(value))
    )


def _digits(x: Any) -> str:
    """The bits in two's complement, from the highest."""
    x = integer_operand(x)
    width = 8 * np.dtype(type(x)).itemsize
    return format(int(x) % 2**width, f"0{width}b")


@builtin("lapilli.clz")
def clz(x: Any) -> int:
    """The number of zeros above the highest set bit. For 0, that is the width."""
    return len(_digits(x).partition("1")[0])


@builtin("lapilli.ctz")
def ctz(x: Any) -> int:
    """The number of zeros below the lowest set bit. For 0, that is the width."""
    return len(_digits(x).rpartition("1")[2])


@builtin("lapilli.bit_reverse")
def bit_reverse(x: Any) -> Any:
    """The integer of the same type whose bits are in the opposite order."""
    return wrap(int(_digits(x)[::-1], 2), type(integer_operand(x)))


@builtin("lapilli.mul_high")
def mul_high(a: Any, b: Any) -> Any:
    """The high half of the full product, in the type of `a * b`."""
    a, b = integer_operand(a), integer_operand(b)
    kind = common(type(a), type(b))
    return kind(int(promote(a, kind)) * int(promote(b, kind)) >> 8 * np.dtype(kind).itemsize)

"""CUDA's functions of single numbers.

A signed element reads as int64, and an index is a Python int, where Numba would keep 32 bits. So a function whose
result depends on the width does not guess it.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ..._language import bits
from ..._language.builtins import builtin
from ..._language.library.intrinsics import refuse
from ..._simulator.arithmetic import floats


def _is_widened(x: Any) -> bool:
    """Whether the number may have been narrower in Numba."""
    return not hasattr(x, "dtype") or bool(x.dtype == np.int64)


def _with_its_width(x: Any) -> Any:
    if _is_widened(x):
        refuse(
            "the result depends on the operand's width, and an int32 reads as 64 bits here",
            "Say which is meant, with `np.uint32(x)` or `np.uint64(x)`.",
        )
    return x


def clz(x: Any) -> int:
    """The number of zeros above the highest set bit."""
    return bits.clz(_with_its_width(x))


def brev(x: Any) -> Any:
    """The integer whose bits are in the opposite order."""
    return bits.bit_reverse(_with_its_width(x))


def ffs(x: Any) -> int:
    """The position of the lowest set bit, counted from 1. For 0, it is 0."""
    return bits.ctz(x) + 1 if x else 0


def popc(x: Any) -> int:
    """The number of set bits."""
    if _is_widened(x):
        if -(2**31) <= x < 0:
            raise ValueError("`popc` of a negative number depends on its width: use `np.uint32(x)` or `np.uint64(x)`")
        return int(np.uint64(x).bit_count())
    return int(8 * x.dtype.itemsize - (~x).bit_count() if x < 0 else x.bit_count())


def selp(test: Any, a: Any, b: Any) -> Any:
    """`a if test else b`."""
    return a if test else b


@builtin("lapilli.cuda.fma")
def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    a, b, c = floats(a, b, c)
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact, info = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c)), np.finfo(a.dtype)
    if not exact:
        return a * b + c
    # The denominator is a power of two, so the lengths give the exponent exactly.
    exponent = max(exact.numerator.bit_length() - exact.denominator.bit_length(), info.minexp) - info.nmant
    return np.ldexp(np.copysign(type(a)(round(exact / Fraction(2) ** exponent)), -1 if exact < 0 else 1), exponent)


def literal_unroll(container: Any) -> Any:
    """The container itself, since every loop over a tuple is unrolled."""
    return container

"""`cuda.fp16`: arithmetic that rounds each result to float16, where a kernel's operators would keep float32."""

from collections.abc import Callable
from typing import Any

import numpy as np

_half = np.float16


def _unary(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda a: _half(function(_half(a)))


def _binary(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: _half(function(_half(a), _half(b)))


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], bool]:
    return lambda a, b: bool(function(_half(a), _half(b)))


class fp16:
    """Each function takes float16 operands, and rounds its result to float16."""

    hadd, hsub, hmul, hdiv = map(_binary, (np.add, np.subtract, np.multiply, np.divide))
    hmin, hmax = map(_binary, (np.fmin, np.fmax))
    heq, hne, hlt = map(_comparison, (np.equal, np.not_equal, np.less))
    hle, hgt, hge = map(_comparison, (np.less_equal, np.greater, np.greater_equal))
    hneg, habs, hsqrt, hrcp = map(_unary, (np.negative, np.absolute, np.sqrt, np.reciprocal))
    hceil, hfloor, hrint, htrunc = map(_unary, (np.ceil, np.floor, np.rint, np.trunc))
    hsin, hcos, htanh, hexp, hexp2 = map(_unary, (np.sin, np.cos, np.tanh, np.exp, np.exp2))
    hlog, hlog2, hlog10 = map(_unary, (np.log, np.log2, np.log10))
    hexp10 = _unary(lambda a: 10**a)
    hrsqrt = _unary(lambda a: 1 / np.sqrt(a))

    @staticmethod
    def hfma(a: Any, b: Any, c: Any) -> Any:
        """`a * b + c`, rounded once."""
        product, addend = _half(a) * _half(b), _half(c)
        total = product + addend
        lost = (product - (total - (total - product))) + (addend - (total - product))
        # The product is exact in float32. Rounding the sum to odd keeps the rounding to float16 from meeting a false tie.
        if abs(lost) > 0 and total.view(np.uint32) & 1 == 0:
            total = np.nextafter(total, lost * np.inf)
        return _half(total)

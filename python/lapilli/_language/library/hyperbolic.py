"""The hyperbolic functions and their inverses."""

import numpy as np

from .exponential import LN2, scaled_exp
from .precision import NAN, Number, mad, with_sign

# From here on, `exp(-x)` is lost beside `exp(x)`, and 1 beside `x * x`.
_ONE_SIDED, _HUGE = 20.0, 2.0**28


def sinh(x: Number) -> Number:
    if abs(x) < 1:
        grown = np.expm1(abs(x))
        return with_sign(mad(grown * -0.5, grown / (grown + 1), grown), x)
    half = scaled_exp(abs(x), -1)
    return with_sign(half if abs(x) > _ONE_SIDED else half - 0.25 / half, x)


def cosh(x: Number) -> Number:
    half = scaled_exp(abs(x), -1)
    return half if abs(x) > _ONE_SIDED else half + 0.25 / half


def tanh(x: Number) -> Number:
    shrunk = np.expm1(-2 * abs(x))
    return with_sign(shrunk / (shrunk + 2), x)


def asinh(x: Number) -> Number:
    size = abs(x)
    if size > _HUGE:
        return with_sign(np.log(size) + LN2, x)
    return with_sign(np.log1p(mad(size, size / (1 + np.sqrt(mad(size, size, 1))), size)), x)


def acosh(x: Number) -> Number:
    if not 1 <= x <= _HUGE:
        return np.log(x) + LN2 if x > 1 else x.dtype.type(NAN)
    excess = x - 1
    return np.log1p(excess + np.sqrt(mad(excess, excess, 2 * excess)))


def atanh(x: Number) -> Number:
    size = abs(x)
    return with_sign(0.5 * np.log1p(2 * size / (1 - size)) if size <= 1 else NAN, x)

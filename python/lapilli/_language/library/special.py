"""The error and gamma functions."""

import math

import numpy as np

from .coefficients import ERFC_PIVOT, STIRLING_FROM
from .exponential import pair_exp, pair_log
from .intrinsics import to_int32
from .precision import (
    INF,
    NAN,
    Number,
    Pair,
    clamp,
    exact_product,
    exact_sum,
    format_of,
    mad,
    pair_product,
    pair_sum,
    polynomial,
    quotient,
    with_sign,
)
from .trigonometric import sin_pi

_ERFC_VANISHES = 28.0
_GAMMA_OVERFLOWS = 200.0
_HEADROOM = 40


def _tail(x: Number) -> Number:
    """`erfc` of a number that is not negative. The substitution maps the half-line to a short interval."""
    F, x = format_of(x), clamp(x, _ERFC_VANISHES)
    square, error = exact_product(x, x)
    fitted = polynomial(quotient(x - ERFC_PIVOT, x + ERFC_PIVOT), F.ERFC)
    return quotient(fitted, mad(x, 2, 1)) * (1 - error) * np.exp(-square)


def erf(x: Number) -> Number:
    if abs(x) < 1:
        return with_sign(mad(x, polynomial(x * x, format_of(x).ERF), x), x)
    return with_sign(1 - _tail(abs(x)), x)


def erfc(x: Number) -> Number:
    tail = _tail(abs(x))
    return x.dtype.type(1) if x == 0 else 2 - tail if x < 0 else tail


def _stirling(x: Number) -> Pair:
    """The logarithm of gamma, for a large `x`."""
    F, inverse = format_of(x), 1 / x
    leading = pair_sum(pair_product(pair_log(x), exact_sum(x, F.Float(-0.5))), (-x, 0.0))
    rest = exact_sum(F.Float(F.LOG_ROOT_TWO_PI[0]), inverse * polynomial(inverse * inverse, F.STIRLING))
    return pair_sum(leading, (rest[0], rest[1] + F.LOG_ROOT_TWO_PI[1]))


def _near_two(x: Number) -> tuple[Number, Number, Number]:
    """For a small, positive `x`: `gamma(2 + t) - 1` for the nearest such `t`, and what to multiply and divide it by."""
    F, whole = format_of(x), np.rint(x)
    t, product = x - whole, F.Float(1)
    for step in range(2, to_int32(whole)):
        product *= t + step
    return t * polynomial(t, F.GAMMA), product, x * (1 + x) if whole == 0 else x if whole == 1 else 1.0


def gamma(x: Number) -> Number:
    size = clamp(abs(x), _GAMMA_OVERFLOWS)
    if not x > 0 and (x == np.floor(x) or x != x):
        return with_sign(INF, x) if x == 0 else x.dtype.type(NAN)
    if size < 2.0**-60:
        return 1 / x
    # Reflection leaves this to be divided by the gamma of `-x`.
    reflected = -math.pi / (x * sin_pi(np.fmod(x, 2))) if x < 0 else 1.0
    if size < STIRLING_FROM:
        excess, product, divisor = _near_two(size)
        value = mad(excess, product, product) / divisor
        return reflected / value if x < 0 else value
    high, low = _stirling(size)
    if x > 0:
        return pair_exp((high, low), 0)
    return reflected * pair_exp((-high, -low), _HEADROOM) * 0.5**_HEADROOM


def _positive_lgamma(x: Number) -> Number:
    if x > 2.0**30:
        return mad(x, np.log(x) - 1, mad(np.log(x), -0.5, format_of(x).LOG_ROOT_TWO_PI[0]))
    if x >= STIRLING_FROM:
        return _stirling(x)[0]
    excess, product, divisor = _near_two(x)
    return np.log1p(excess) + (np.log(product) - np.log(divisor))


def lgamma(x: Number) -> Number:
    if x != x or abs(x) == INF or (x <= 0 and x == np.floor(x)):
        return x if x != x else x.dtype.type(INF)
    if abs(x) < 2.0**-60:
        return -np.log(abs(x))
    value = _positive_lgamma(abs(x))
    return value if x > 0 else np.log(math.pi / abs(x * sin_pi(np.fmod(x, 2)))) - value

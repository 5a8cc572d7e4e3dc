"""Functions that take floats apart, and are exact."""

import math

import numpy as np

from .intrinsics import fail, from_bits, shift_left, shift_right, to_bits
from .precision import INF, Number, Pair, decompose, format_of, leading_bit, power_of_two, with_sign


def isnan(x: Number) -> Number:
    return x != x


def isinf(x: Number) -> Number:
    return abs(x) == INF


def isfinite(x: Number) -> Number:
    return abs(x) < INF


def signbit(x: Number) -> Number:
    return to_bits(x) >> (format_of(x).WIDTH - 1) != 0


def copysign(x: Number, y: Number) -> Number:
    return with_sign(x, y)


def isclose(a: Number, b: Number, rel_tol: Number, abs_tol: Number) -> Number:
    if rel_tol < 0 or abs_tol < 0:
        fail("ValueError", "tolerances must be non-negative")
    gap = abs(a - b)
    is_near = gap <= abs(rel_tol * a) or gap <= abs(rel_tol * b) or gap <= abs_tol
    return a == b or (is_near and not isinf(a) and not isinf(b))


def degrees(x: Number) -> Number:
    return x * (180 / math.pi)


def radians(x: Number) -> Number:
    return x * (math.pi / 180)


def nextafter(x: Number, towards: Number) -> Number:
    if x != x or towards != towards:
        return x + towards
    if x == towards:
        return towards
    if x == 0:
        return with_sign(from_bits(format_of(x).Bits(1)), towards)
    return from_bits(to_bits(x) + 1 if (x < towards) == (x > 0) else to_bits(x) - 1)


def modf(x: Number) -> Pair:
    whole = np.trunc(x)
    return with_sign(0.0 if abs(x) == INF else x - whole, x), whole


def is_ordinary(x: Number) -> Number:
    """Whether a number is finite and not zero."""
    return abs(x) < INF and x != 0


def compose(F: Number, significand: Number, exponent: Number) -> Number:
    """The float nearest to `significand * 2**exponent`, for a significand that is not zero, and an int32 exponent."""
    shift = F.WIDTH - 2 - leading_bit(significand)
    significand, biased = shift_left(significand, F.Bits(shift)), exponent - shift + F.WIDTH - 2 + F.BIAS
    dropped = F.Bits(F.WIDTH - 2 - F.FRACTION + max(1 - biased, np.int32(0)))
    if dropped >= F.WIDTH or biased > 2 * F.BIAS:
        return F.Float(INF) if biased > 0 else F.Float(0)
    bias = shift_left(F.Bits(1), dropped - 1) - 1 + (shift_right(significand, dropped) & 1)
    # The leading bit, and any carry from rounding, add to the exponent.
    return from_bits((F.Bits(max(biased - 1, np.int32(0))) << F.FRACTION) + shift_right(significand + bias, dropped))


def frexp(x: Number) -> Pair:
    F = format_of(x)
    if not is_ordinary(x):
        return x, 0
    significand, exponent = decompose(x)
    return with_sign(from_bits(significand + (F.BIAS - 2 << F.FRACTION)), x), int(exponent) + 1


def ldexp(x: Number, exponent: Number) -> Number:
    F = format_of(x)
    if 1 - F.BIAS <= exponent <= F.BIAS:
        return x * power_of_two(F, np.int32(exponent))
    if not is_ordinary(x):
        return x
    significand, own = decompose(x)
    return with_sign(compose(F, significand, own - F.FRACTION + np.int32(max(-9999, min(exponent, 9999)))), x)

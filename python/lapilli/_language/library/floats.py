"""Functions that take floats apart, and are exact."""

import math

import numpy as np

from .intrinsics import fail, fma, from_bits, has_feature, shift_left, shift_right, to_bits
from .precision import (
    INF,
    Number,
    Pair,
    decompose,
    exact_product,
    exact_sum,
    format_of,
    leading_bit,
    power_of_two,
    with_sign,
)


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


def fused_multiply_add(a: Number, b: Number, c: Number) -> Number:
    """Where the device does not fuse, this is Boldo and Melquiond's method, which is exact away from the range's ends."""
    if has_feature(format_of(a).FUSED):
        return fma(a, b, c)
    product, product_error = exact_product(a, b)
    total, sum_error = exact_sum(product, c)
    rest, lost = exact_sum(sum_error, product_error)
    # Rounding the small part to odd keeps the last addition from meeting a false tie.
    if lost != 0 and to_bits(rest) & 1 == 0:
        rest = nextafter(rest, with_sign(INF, lost))
    return total + rest if is_ordinary(total + rest) else c if isinf(c) and isfinite(a) and isfinite(b) else product + c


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

"""The circular functions and their inverses."""

import math

import numpy as np

from .coefficients import TWO_OVER_PI
from .floats import signbit
from .intrinsics import has_feature, likely, shift_left, shift_right, to_bits, to_int32
from .precision import (
    INF,
    NAN,
    Double,
    Number,
    Pair,
    exact_sum,
    format_of,
    mad,
    nearest_whole,
    pair_product,
    polynomial,
    with_sign,
)

_WORDS = tuple(map(np.uint64, TWO_OVER_PI))


def _high_product(a: Number, b: Number) -> Number:
    """The upper half of the 128-bit product."""
    a_low, b_low, a_high, b_high = a & 0xFFFF_FFFF, b & 0xFFFF_FFFF, a >> 32, b >> 32
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & 0xFFFF_FFFF)
    return a_high * b_high + (first >> 32) + (second >> 32)


def _bits_of_two_over_pi(offset: Number, is_double: bool) -> tuple[Number, Number, Number]:
    """The 192 bits from an offset on. Halving the table at each step needs no array."""
    index, shift = offset >> 6, offset & 63
    words: Number = _WORDS
    for step in (8, 4, 2, 1) if is_double else (2, 1):
        words = words[step : 2 * step + 3] if index & step else words[: step + 3]
    if is_double:
        words = _WORDS[16:] if index == 16 else words
    first, second, third, fourth = words
    return _joined(first, second, shift), _joined(second, third, shift), _joined(third, fourth, shift)


def _joined(high: Number, low: Number, shift: Number) -> Number:
    return shift_left(high, shift) | shift_right(low >> 1, 63 - shift)


def _reduce_large(x: Number) -> Pair:
    """Multiplies the significand by just those bits of 2/pi that decide the quadrant and the fraction."""
    F = format_of(x)
    bits = np.uint64(to_bits(abs(x)))
    significand = bits & (1 << F.FRACTION) - 1 | 1 << F.FRACTION
    first, second, third = _bits_of_two_over_pi((bits >> F.FRACTION) + 62 - (F.BIAS + F.FRACTION), F is Double)
    carried = _high_product(significand, third)
    low = significand * second + carried
    high = significand * first + _high_product(significand, second) + np.uint64(low < carried) + (low >> 63)
    quadrant = high + (1 << 61) >> 62
    fraction = np.int64(high - (quadrant << 62))
    head = fraction + (1 << 39) >> 40 << 40
    turn = exact_sum(F.Float(head), mad(F.Float(np.int64(low)), 2.0**-64, F.Float(fraction - head)))
    angle = pair_product(turn, F.HALF_PI[:2])
    r = (angle[0] + angle[1]) * 2.0**-62 if abs(x) < INF else F.Float(NAN)
    return (-np.int32(quadrant), -r) if x < 0 else (np.int32(quadrant), r)


def _is_moderate(x: Number) -> Number:
    F = format_of(x)
    return abs(x) <= (2.0**20 if F is Double else 2.0**15 if has_feature(F.FUSED) else 2.0**12)


def _reduce(x: Number) -> Pair:
    """An int32 `k` and an `r` within about pi/4 of zero, with `x = k * pi/2 + r` up to whole turns. `x` is moderate."""
    F = format_of(x)
    k, quadrant = nearest_whole(x, 2 / math.pi)
    r = x
    # Each product is exact, by fusion or because the piece is short.
    for piece in F.HALF_PI if has_feature(F.FUSED) else F.HALF_PI_SHORT:
        r = mad(k, -piece, r)
    return quadrant, r


def small_sin(r: Number) -> Number:
    square = r * r
    return r if r == 0 else mad(r * square, polynomial(square, format_of(r).SIN), r)


def small_cos(r: Number) -> Number:
    square = r * r
    return mad(square, mad(square, polynomial(square, format_of(r).COS), -0.5), 1)


def _sine(quadrant: Number, r: Number) -> Number:
    # Neighbouring work-items are in different quadrants, so a branch would run both.
    sine, cosine = small_sin(r), small_cos(r)
    value = cosine if quadrant & 1 else sine
    return -value if quadrant & 2 else value


def _large_sine(x: Number, quarter_turns: Number) -> Number:
    quadrant, r = _reduce_large(x)
    return _sine(quadrant + quarter_turns, r)


def sin(x: Number) -> Number:
    if likely(_is_moderate(x)):
        value = _sine(*_reduce(x))
        return x if x == 0 else value
    return _large_sine(x, np.int32(0))


def cos(x: Number) -> Number:
    if likely(_is_moderate(x)):
        quadrant, r = _reduce(x)
        return _sine(quadrant + 1, r)
    return _large_sine(x, np.int32(1))


def tan(x: Number) -> Number:
    quadrant, r = _reduce(x) if _is_moderate(x) else _reduce_large(x)
    sine, cosine = small_sin(r), small_cos(r)
    top, bottom = (-cosine, sine) if quadrant & 1 else (sine, cosine)
    return x if x == 0 else top / bottom


def sin_pi(x: Number) -> Number:
    """`sin(pi * x)`, for an `x` of moderate size."""
    halves = np.rint(2 * x)
    return _sine(to_int32(halves), (x - halves * 0.5) * math.pi)


def _from_right_angles(count: int, angle: Number) -> Number:
    """`count * pi/2 - angle`."""
    high, low, _ = format_of(angle).HALF_PI
    return count * high - (angle - count * low)


def _half_range_asin(x: Number) -> Pair:
    """Whether `abs(x)` is large; and its arcsine if not, or else its arccosine."""
    is_large = abs(x) > 0.5
    square = (1 - abs(x)) * 0.5 if is_large else x * x
    s = np.sqrt(square) if is_large else abs(x)
    angle = mad(s * square, polynomial(square, format_of(x).ASIN), s)
    return is_large, 2 * angle if is_large else angle


def asin(x: Number) -> Number:
    is_large, angle = _half_range_asin(x)
    return with_sign(_from_right_angles(1, angle) if is_large else angle, x)


def acos(x: Number) -> Number:
    is_large, angle = _half_range_asin(x)
    if is_large:
        return angle if x > 0 else _from_right_angles(2, angle)
    return _from_right_angles(1, with_sign(angle, x))


def _unit_atan(t: Number) -> Number:
    square = t * t
    return mad(t * square, polynomial(square, format_of(t).ATAN), t)


def atan(x: Number) -> Number:
    is_steep = abs(x) > 1
    angle = _unit_atan(1 / abs(x) if is_steep else abs(x))
    return with_sign(_from_right_angles(1, angle) if is_steep else angle, x)


def atan2(y: Number, x: Number) -> Number:
    is_steep = abs(y) > abs(x)
    smaller, larger = (abs(x), abs(y)) if is_steep else (abs(y), abs(x))
    angle = _unit_atan(smaller / larger if smaller != larger else x.dtype.type(larger != 0))
    if is_steep:
        angle = _from_right_angles(1, -angle if signbit(x) else angle)
    elif signbit(x):
        angle = _from_right_angles(2, angle)
    return with_sign(angle, y)

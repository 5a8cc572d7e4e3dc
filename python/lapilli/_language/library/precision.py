"""The two float formats, and the pieces that every function is built from.

A *pair* is two floats whose sum stands for one number of about twice the precision.
"""

from typing import Any

import numpy as np

from .coefficients import DoubleCoefficients, SingleCoefficients
from .intrinsics import divide, fma, from_bits, has_feature, highest_bit, mul_add, shift_left, to_bits

Number = Any
Pair = tuple[Number, Number]

INF, NAN = float("inf"), float("nan")


class Single(SingleCoefficients):
    Float, Bits = np.float32, np.uint32
    WIDTH, FRACTION, BIAS = 32, 23, 127
    FUSED = "fused_fma_float32"
    SMALLEST_NORMAL = 2.0**-126
    # `exp` is 0 and infinite well before this.
    EXP_LIMIT = 150.0


class Double(DoubleCoefficients):
    Float, Bits = np.float64, np.uint64
    WIDTH, FRACTION, BIAS = 64, 52, 1023
    FUSED = "fused_fma_float64"
    SMALLEST_NORMAL = 2.0**-1022
    EXP_LIMIT = 1000.0


def format_of(x: Number) -> Any:
    return Single if x.dtype == np.float32 else Double


def mad(a: Number, b: Number, c: Number) -> Number:
    """`a * b + c`, where it does not matter whether the product is rounded. `a` has the precision."""
    return mul_add(a, b, c) if has_feature(format_of(a).FUSED) else a * b + c


def nearest_whole(x: Number, factor: float) -> Pair:
    """The whole number nearest to a product that is far below `2**FRACTION`, as a float and as an int32."""
    F = format_of(x)
    # A sum with this number has no fraction, and its low bits are the integer. Conversions are slower than that.
    whole = 1.5 * 2.0**F.FRACTION
    shifted = mad(x, factor, whole)
    return shifted - whole, np.int32(to_bits(shifted) - to_bits(F.Float(whole)))


def quotient(a: Number, b: Number) -> Number:
    """`a / b` to a few ulp, for a `b` of moderate size."""
    return divide(a, b) if format_of(b) is Single else a / b


def polynomial(x: Number, coefficients: tuple[float, ...]) -> Number:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = mad(x, total, coefficient)
    return total


def clamp(x: Number, limit: Number) -> Number:
    """A NaN stays."""
    return -limit if x < -limit else limit if x > limit else x


def with_sign(magnitude: Number, x: Number) -> Number:
    F = format_of(x)
    return from_bits(to_bits(abs(F.Float(magnitude))) | to_bits(x) >> (F.WIDTH - 1) << (F.WIDTH - 1))


def power_of_two(F: Any, exponent: Number) -> Number:
    """For an int32 within the normal range."""
    return from_bits(F.Bits(exponent + F.BIAS) << F.FRACTION)


def scale(x: Number, exponent: Number) -> Number:
    """`x * 2**exponent`, rounded once, for an `x` near 1 and an exponent within twice the normal range."""
    F, half = format_of(x), exponent >> 1
    return x * power_of_two(F, half) * power_of_two(F, exponent - half)


def decompose(x: Number) -> Pair:
    """A whole significand with its leading bit in the usual place, and the int32 exponent of that bit.

    `x` is finite and not zero, and its sign is ignored. No float arithmetic is done, which might flush a subnormal.
    """
    F = format_of(x)
    bits = to_bits(abs(x))
    biased, fraction = np.int32(bits >> F.FRACTION), bits & (1 << F.FRACTION) - 1
    if biased != 0:
        return fraction | 1 << F.FRACTION, biased - F.BIAS
    shift = F.FRACTION - leading_bit(fraction)
    return shift_left(fraction, F.Bits(shift)), 1 - F.BIAS - shift


def leading_bit(bits: Number) -> Number:
    upper = np.uint32(bits >> 32)
    return highest_bit(upper) + 32 if upper != 0 else highest_bit(np.uint32(bits))


def exact_sum(a: Number, b: Number) -> Pair:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(x: Number) -> Pair:
    spread = x * ((1 << format_of(x).FRACTION // 2 + 1) + 1)
    high = spread - (spread - x)
    return high, x - high


def exact_product(a: Number, b: Number) -> Pair:
    F = format_of(a)
    product = a * b
    if has_feature(F.FUSED):
        return product, fma(a, b, -product)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(F.Float(b))
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def pair_sum(a: Pair, b: Pair) -> Pair:
    total, error = exact_sum(a[0], b[0])
    return exact_sum(total, error + (a[1] + b[1]))


def pair_product(a: Pair, b: Pair) -> Pair:
    product, error = exact_product(a[0], b[0])
    return product, mad(a[0], b[1], mad(a[1], b[0], error))

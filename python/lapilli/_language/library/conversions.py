"""Conversions to integers and to and from float16, and the integer functions that are no single instruction."""

import numpy as np

from .intrinsics import (
    fail,
    from_bits,
    has_feature,
    int_modulo,
    likely,
    pack_half,
    shift_left,
    to_bits,
    to_int32,
    to_int64,
    unpack_half,
)
from .precision import INF, Number, format_of, with_sign


def truncate(x: Number) -> Number:
    """As Python's `int`, wrapped to 64 bits."""
    F = format_of(x)
    if likely(abs(x) < 2.0**63):
        return to_int64(x)
    if x != x:
        fail("ValueError", "cannot convert float NaN to integer")
    if abs(x) == INF:
        fail("OverflowError", "cannot convert float infinity to integer")
    bits = int(to_bits(abs(x)))
    shift = (bits >> F.FRACTION) - F.BIAS - F.FRACTION
    magnitude = shift_left(bits & (1 << F.FRACTION) - 1 | 1 << F.FRACTION, shift) if shift < 64 else 0
    return -magnitude if x < 0 else magnitude


def half_value(bits: Number) -> Number:
    if has_feature("exact_half"):
        return unpack_half(from_bits(bits))
    magnitude = bits & 0x7FFF
    rebiased = (magnitude << 13) + (np.uint32(0x7000_0000) if magnitude >= 0x7C00 else np.uint32(0x3800_0000))
    value = to_bits(np.float32(magnitude) * 2.0**-24) if magnitude < 0x400 else rebiased
    return from_bits(value | (bits & 0x8000) << 16)


def half_bits(x: Number) -> Number:
    if has_feature("exact_half") and x.dtype == np.float32:
        return to_bits(pack_half(x))
    F, magnitude = format_of(x), abs(x)
    bits, dropped = to_bits(magnitude), F.FRACTION - 10
    # Adding just under a half, and one more if the result is odd, rounds ties to even.
    half = np.uint32((bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1) >> dropped) - (F.BIAS - 15 << 10))
    if magnitude < 2.0**-14:
        half = np.uint32(to_int32(np.rint(magnitude * 2.0**24)))
    if not magnitude < 65520.0:
        half = np.uint32(0x7C00) if x == x else np.uint32(0x7E00)
    return half | np.uint32(to_bits(x) >> (F.WIDTH - 1)) << 15


def bfloat16_bits(x: Number) -> Number:
    bits = to_bits(x)
    return bits + 0x7FFF + (bits >> 16 & 1) >> 16 if x == x else bits >> 16 & 0x8000 | 0x7FC0


def integer_power(base: Number, exponent: Number) -> Number:
    result = base.dtype.type(1)
    while exponent > 0:
        result = result * base if exponent & 1 else result
        base, exponent = base * base, exponent >> 1
    return result


def integer_fmod(a: Number, b: Number) -> Number:
    """The remainder with the sign of `a`, and as in NumPy, 0 for a `b` of 0."""
    remainder = int_modulo(a, b)
    return remainder - b if remainder != 0 and (a < 0) != (b < 0) else remainder


def sign(x: Number) -> Number:
    one = x.dtype.type(1)
    if x.dtype.kind == "f":
        return one - one if x == 0 else with_sign(one, x) if x == x else x
    return one if x > 0 else -one if x < 0 else x

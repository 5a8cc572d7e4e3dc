"""Exponentials, logarithms and powers."""

import math

import numpy as np

from .floats import signbit
from .intrinsics import from_bits, likely, power, to_bits, to_int32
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
    nearest_whole,
    pair_product,
    pair_sum,
    polynomial,
    power_of_two,
    quotient,
    scale,
    with_sign,
)

LN2, LOG2_E, ROOT_HALF = math.log(2), 1 / math.log(2), math.sqrt(0.5)


def _reduce(x: Number) -> tuple[Number, Number, Number]:
    """An int32 `k` and a small pair `r`, with `x = k * log(2) + r`. `x` is within the format's `EXP_LIMIT`."""
    F = format_of(x)
    k, doublings = nearest_whole(x, LOG2_E)
    return doublings, mad(k, -F.LN2[0], x), k * -F.LN2[1]


def _small_expm1(r: Number) -> Number:
    return mad(r * r, polynomial(r, format_of(r).EXP), r)


def scaled_exp(x: Number, doublings: int) -> Number:
    """`exp(x) * 2**doublings`, which may be in range when `exp(x)` is not."""
    k, high, low = _reduce(clamp(x, format_of(x).EXP_LIMIT))
    return scale(1 + _small_expm1(high + low), k + doublings)


def exp(x: Number) -> Number:
    F = format_of(x)
    k, high, low = _reduce(x)
    near_one = 1 + _small_expm1(high + low)
    if likely(abs(x) < (F.BIAS - 3) * LN2):
        return from_bits(to_bits(near_one) + (F.Bits(k) << F.FRACTION))
    return scale(near_one, k) if abs(x) < F.EXP_LIMIT else x * INF if x > 0 else F.Float(0) if x < 0 else x


def exp2(x: Number) -> Number:
    x = clamp(x, format_of(x).EXP_LIMIT * LOG2_E)
    k = np.rint(x)
    return scale(1 + _small_expm1((x - k) * LN2), to_int32(k))


def expm1(x: Number) -> Number:
    F = format_of(x)
    k, high, low = _reduce(clamp(x, format_of(x).EXP_LIMIT))
    small = _small_expm1(high + low)
    if abs(k) > F.FRACTION + 2:
        return scale(1 + small, k) - 1
    factor = power_of_two(F, k)
    return x if x == 0 else mad(small, factor, factor - 1)


def pair_exp(x: Pair, doublings: int) -> Number:
    """As `scaled_exp`, with an error little over half an ulp, so that an exact result comes out exact."""
    F = format_of(x[0])
    k, high, low = _reduce(clamp(x[0], F.EXP_LIMIT))
    r, error = exact_sum(high, low + (x[1] if abs(x[0]) < F.EXP_LIMIT else 0))
    head, tail = exact_sum(F.Float(1), r)
    return scale(head + mad(r * r, polynomial(r, F.EXP), mad(error, head, tail)), k + doublings)


def _split(x: Number) -> Pair:
    """`f` and a float `k` with `x = (1 + f) * 2**k`, and `1 + f` within a factor of root 2 from 1."""
    F = format_of(x)
    is_subnormal = x < F.SMALLEST_NORMAL
    f, k = _split_normal(x * 2.0**F.WIDTH if is_subnormal else x)
    return f, k - F.WIDTH if is_subnormal else k


def _split_normal(x: Number) -> Pair:
    F, bits = format_of(x), to_bits(x)
    biased = bits + (to_bits(F.Float(1)) - to_bits(F.Float(ROOT_HALF))) >> F.FRACTION
    return from_bits(bits - (biased - F.BIAS << F.FRACTION)) - 1, F.Float(np.int32(biased) - F.BIAS)


def _small_log1p(f: Number) -> Number:
    # With s = f / (2 + f), the logarithm is 2 * atanh(s), and 2 * s is f - s * f, in which an error of s counts less.
    s = quotient(f, 2 + f)
    square = s * s
    return mad(s, mad(square, polynomial(square, format_of(f).LOG), -f), f)


def _within_domain(x: Number, logarithm: Number) -> Number:
    return logarithm if 0 < x < INF else -INF if x == 0 else x if x > 0 else x.dtype.type(NAN)


def _log_of_parts(f: Number, k: Number) -> Number:
    F = format_of(f)
    return mad(k, F.LN2[0], mad(k, F.LN2[1], _small_log1p(f)))


def log(x: Number) -> Number:
    if likely((x >= format_of(x).SMALLEST_NORMAL) & (x < INF)):
        return _log_of_parts(*_split_normal(x))
    return _within_domain(x, _log_of_parts(*_split(x)))


def log2(x: Number) -> Number:
    f, k = _split(x)
    return _within_domain(x, mad(_small_log1p(f), LOG2_E, k))


def pair_log(x: Number) -> Pair:
    """For a positive, finite `x`."""
    F = format_of(x)
    f, k = _split(x)
    divisor = exact_sum(F.Float(2), f)
    high = quotient(f, divisor[0])
    back = pair_product(divisor, (high, 0.0))
    s = exact_sum(high, quotient(f - back[0] - back[1], divisor[0]))
    square = pair_product(s, s)
    series = exact_sum(F.Float(F.TWO_THIRDS[0]), mad(square[0], polynomial(square[0], F.LOG_TAIL), F.TWO_THIRDS[1]))
    fraction = pair_sum((2 * s[0], 2 * s[1]), pair_product(pair_product(square, s), series))
    return pair_sum(pair_sum((k * F.LN2[0], 0.0), exact_product(k, F.LN2[1])), fraction)


def log10(x: Number) -> Number:
    high, low = pair_product(pair_log(x), format_of(x).LOG10_E)
    return _within_domain(x, high + low)


def log1p(x: Number) -> Number:
    rounded = 1 + x
    logarithm = np.log(rounded)
    if rounded == 1:
        return x
    # What the sum lost moves the logarithm by its share of the sum.
    return logarithm + quotient(x - (rounded - 1), rounded) if 0 < rounded < 2.0**20 else logarithm


def logaddexp(x: Number, y: Number) -> Number:
    return x + LN2 if x == y else np.maximum(x, y) + np.log1p(np.exp(-abs(x - y)))


def cbrt(x: Number) -> Number:
    if not 0 < abs(x) < INF:
        return x
    f, k = _split(abs(x))
    third = np.rint(k * (1 / 3))
    reduced = scale(1 + f, to_int32(k - 3 * third))
    root = np.exp(np.log(reduced) * (1 / 3))
    square = exact_product(root, root)
    cube = pair_product(square, (root, 0.0))
    return with_sign(scale(root - quotient(cube[0] - reduced + cube[1], 3 * square[0]), to_int32(third)), x)


def _signed_power(x: Number, y: Number, magnitude: Number) -> Number:
    """`x ** y`, given what it is for `abs(x)` when both are finite and `x` is not zero."""
    base, is_whole = abs(x), np.floor(y) == y
    if base == 0 or base == INF or abs(y) == INF:
        magnitude = x.dtype.type(1) if base == 1 else INF if (base > 1) == (y > 0) else 0.0
    if x != x or y != y or (-INF < x < 0 and not is_whole):
        magnitude = NAN
    if x == 1 or y == 0:
        magnitude = 1.0
    return -magnitude if signbit(x) & is_whole & (np.floor(y * 0.5) != y * 0.5) else magnitude


def pow(x: Number, y: Number) -> Number:
    # Beyond this, any base but 1 gives 0 or infinity, and the exact product could overflow.
    bounded = clamp(y, 2.0 ** (format_of(x).FRACTION + 14))
    return _signed_power(x, y, pair_exp(pair_product(pair_log(abs(x)), (bounded, 0.0)), 0))


def fast_pow(x: Number, y: Number) -> Number:
    return _signed_power(x, y, power(abs(x), y))

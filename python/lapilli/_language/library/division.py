"""Correctly rounded division and square roots, for a device whose own are not, and remainders."""

import numpy as np

from . import intrinsics
from .floats import compose, is_ordinary
from .intrinsics import fma, has_feature, int_modulo, likely, rsqrt, shift_left, to_bits
from .precision import INF, NAN, Double, Number, decompose, exact_product, format_of, mad, power_of_two, with_sign


def divide(a: Number, b: Number) -> Number:
    F = format_of(a)
    if has_feature(F.FUSED):
        # With a good reciprocal, the exact remainder corrects the quotient's last bit, unless something underflows.
        reciprocal = intrinsics.divide(F.Float(1), b)
        for _ in (0, 1, 2) if F is Double else (0,):
            reciprocal = fma(fma(-b, reciprocal, 1), reciprocal, reciprocal)
        estimate = a * reciprocal
        result = fma(fma(-b, estimate, a), reciprocal, estimate)
        safe = F.SMALLEST_NORMAL * 2.0 ** (F.FRACTION + 3)
        if likely((abs(a) > safe) & (abs(result) > safe) & (abs(b) > safe) & (abs(b) < 1 / safe)):
            return result
    return _divide_bits(a, b)


def _divide_bits(a: Number, b: Number) -> Number:
    F = format_of(a)
    if not (is_ordinary(a) & is_ordinary(b)):
        inverse = with_sign(INF if b == 0 else 0.0 if abs(b) == INF else F.Float(1), b)
        return a * (inverse if b == b else b)
    (rest, exponent), (divisor, divisor_exponent) = decompose(a), decompose(b)
    bits = F.Bits(0)
    for _ in range(F.FRACTION + 3):
        fits = rest >= divisor
        bits, rest = bits << 1 | F.Bits(fits), (rest - divisor if fits else rest) << 1
    magnitude = compose(F, bits << 1 | F.Bits(rest != 0), exponent - divisor_exponent - F.FRACTION - 3)
    return with_sign(magnitude, intrinsics.from_bits(to_bits(a) ^ to_bits(b)))


def sqrt(x: Number) -> Number:
    F = format_of(x)
    if has_feature(F.FUSED):
        estimate = rsqrt(x)
        root, half_inverse = x * estimate, 0.5 * estimate
        for _ in (0, 1) if F is Double else ():
            error = fma(-root, half_inverse, 0.5)
            root, half_inverse = fma(root, error, root), fma(half_inverse, error, half_inverse)
        root = fma(fma(-root, root, x), half_inverse, root)
        # An infinite operand has become a NaN by now.
        if likely((x > F.SMALLEST_NORMAL * 2.0 ** (F.FRACTION + 3)) & (root == root)):
            return root
    return _root_bits(x)


def _root_bits(x: Number) -> Number:
    F = format_of(x)
    if not 0 < x < INF:
        return F.Float(NAN) if x < 0 else x
    significand, exponent = decompose(x)
    rest, root = shift_left(significand, F.Bits(1 + (exponent & 1))), F.Bits(0)
    bit = F.Bits(2 << F.FRACTION)
    while bit != 0:
        trial = (root << 1) + bit
        if rest >= trial:
            rest, root = rest - trial, root + bit
        rest, bit = rest << 1, bit >> 1
    return compose(F, root << 1 | F.Bits(rest != 0), (exponent >> 1) - F.FRACTION - 2)


def half_power(x: Number) -> Number:
    """`x ** 0.5`, which NumPy also takes as the square root."""
    return np.sqrt(x)


def hypot(x: Number, y: Number) -> Number:
    F, x, y = format_of(x), abs(x), abs(y)
    if x == INF or y == INF:
        return F.Float(INF)
    # Scaling by a power of two is exact, and keeps the squares in range.
    larger, step = max(x, y), np.int32(F.BIAS * 3 // 4)
    exponent = -step if larger > 2.0 ** (F.BIAS // 3) else step if larger < 0.5 ** (F.BIAS // 3) else np.int32(0)
    x, y = x * power_of_two(F, exponent), y * power_of_two(F, exponent)
    return np.sqrt(mad(x, x, y * y)) * power_of_two(F, -exponent)


def fmod(x: Number, y: Number) -> Number:
    F = format_of(x)
    if not abs(x) < INF or y == 0 or y != y:
        return F.Float(NAN)
    if abs(x) < abs(y):
        return x
    (significand, exponent), (divisor, divisor_exponent) = decompose(x), decompose(y)
    rest, gap = np.uint64(significand), exponent - divisor_exponent
    while True:
        step = min(gap, np.int32(63 - F.FRACTION))
        rest, gap = int_modulo(shift_left(rest, np.uint64(step)), np.uint64(divisor)), gap - step
        if gap == 0:
            return with_sign(compose(F, F.Bits(rest), divisor_exponent - F.FRACTION) if rest else 0.0, x)


def remainder(x: Number, y: Number) -> Number:
    """IEEE's remainder, which is from the nearest multiple, or from the even one at a tie."""
    y = abs(y)
    rest = abs(np.fmod(x, y + y))
    if rest > y - rest:
        rest -= y
        if rest >= y - rest:
            rest -= y
    return rest * with_sign(1.0, x)


def modulo(a: Number, b: Number) -> Number:
    """Python's `%`, which has the sign of `b`."""
    rest = np.fmod(a, b)
    if rest == 0:
        return with_sign(0.0, b)
    return rest + b if (rest < 0) != (b < 0) else rest


def floor_divide(a: Number, b: Number) -> Number:
    """The whole number that goes with `modulo`, which `floor(a / b)` need not be."""
    rest = np.fmod(a, b)
    whole = (a - rest) / b if b != 0 else a / b
    if b != 0 and rest != 0 and (rest < 0) != (b < 0):
        whole -= 1
    if whole == 0:
        return with_sign(0.0, a * with_sign(1.0, b))
    below = np.floor(whole)
    return below + 1 if whole - below > 0.5 else below


def round_to_fraction(x: Number, scale: Number) -> Number:
    """Python's `round(x, n)` for a `scale` of `10**n`. It rounds the exact product, so 2.675 gives 2.67."""
    scaled, error = exact_product(x, scale)
    return _nearest_whole(scaled, error) / scale if abs(scaled) < 2.0**53 else x


def round_to_multiple(x: Number, scale: Number) -> Number:
    """Python's `round(x, -n)` for a `scale` of `10**n`."""
    scaled = x / scale
    product, error = exact_product(scaled, scale)
    return _nearest_whole(scaled, (x - product) - error) * scale if abs(scaled) < 2.0**53 else x


def _nearest_whole(x: Number, excess: Number) -> Number:
    """Rounds a number of which `x` is the nearest float. The sign of `excess` says on which side of `x` it lies."""
    is_false_tie = abs(x - np.rint(x)) == 0.5 and excess != 0
    return with_sign(x + with_sign(0.5, excess), x) if is_false_tie else np.rint(x)

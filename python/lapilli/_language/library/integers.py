"""The integer functions of `math`, and `pow` with a modulus. An argument is an int64 or a uint64.

They work on magnitudes, as uint64. A result that an int64 cannot hold is an `OverflowError`.
"""

import numpy as np

from .bits import bit_length, clz, ctz, mul_high
from .intrinsics import fail, int_divide, int_modulo, shift_left, shift_right
from .precision import Number

_TOO_LARGE = "the result is an integer of more than 64 bits"
# A product that has overflowed sticks at this value, which no int64 holds.
_SATURATED = np.uint64(2**64 - 1)


def magnitude(x: Number) -> Number:
    return np.uint64(abs(x))


def _product(a: Number, b: Number) -> Number:
    return a * b if mul_high(a, b) == 0 else _SATURATED


def fitted(x: Number) -> Number:
    if x >> 63 != 0:
        fail("OverflowError", _TOO_LARGE)
    return np.int64(x)


def gcd(x: Number, y: Number) -> Number:
    """Stein's algorithm, which needs no division. This and `lcm` take magnitudes."""
    if x == 0 or y == 0:
        return x | y
    twos = ctz(x | y)
    x = shift_right(x, ctz(x))
    while y != 0:
        y = shift_right(y, ctz(y))
        x, y = min(x, y), max(x, y) - min(x, y)
    return shift_left(x, twos)


def lcm(a: Number, b: Number) -> Number:
    return _product(int_divide(a, gcd(a, b)), b)


def isqrt(n: Number) -> Number:
    """Finds the root a bit at a time, from the highest."""
    if n < 0:
        fail("ValueError", "isqrt() argument must be nonnegative")
    rest, root = np.uint64(n), np.uint64(0)
    bit = shift_left(np.uint64(1), bit_length(rest | 1) - 1 & ~1)
    while bit != 0:
        fits = rest >= root + bit
        rest, root = (rest - root - bit, (root >> 1) + bit) if fits else (rest, root >> 1)
        bit >>= 2
    return np.int64(root)


def _require_counts(n: Number, k: Number) -> None:
    if n < 0:
        fail("ValueError", "n must be a non-negative integer")
    if k < 0:
        fail("ValueError", "k must be a non-negative integer")


def perm(n: Number, k: Number) -> Number:
    _require_counts(n, k)
    factor, left = np.uint64(n), np.uint64(k)
    result = np.uint64(left <= factor)
    while left != 0 and 0 < result < _SATURATED:
        result, factor, left = _product(result, factor), factor - 1, left - 1
    return fitted(result)


def factorial(n: Number) -> Number:
    if n < 0:
        fail("ValueError", "factorial() not defined for negative values")
    return perm(n, n)


def comb(n: Number, k: Number) -> Number:
    _require_counts(n, k)
    total, chosen = np.uint64(n), np.uint64(k)
    if chosen > total:
        return np.int64(0)
    result, step = np.uint64(1), np.uint64(0)
    while step < min(chosen, total - chosen) and result < _SATURATED:
        # The next coefficient is `result * (total - step) / (step + 1)`. Dividing first keeps it from overflowing.
        shared = gcd(result, step + 1)
        result = _product(int_divide(result, shared), int_divide(total - step, int_divide(step + 1, shared)))
        step += 1
    return fitted(result)


def _modular_product(a: Number, b: Number, modulus: Number) -> Number:
    """`a * b % modulus`, for factors below the modulus. A wide product takes Knuth's long division, in base 2**32."""
    if modulus >> 32 == 0:
        return int_modulo(a * b, modulus)
    shift = clz(modulus)
    divisor, scaled = shift_left(modulus, shift), shift_left(a, shift)
    rest, low = mul_high(scaled, b), scaled * b
    for digit in (low >> 32, low & 0xFFFF_FFFF):
        guess = min(int_divide(rest, divisor >> 32), np.uint64(0xFFFF_FFFF))
        bottom = rest << 32 | digit
        top = (rest >> 32) - mul_high(guess, divisor) - np.uint64(bottom < guess * divisor)
        rest = bottom - guess * divisor
        # The guess is at most two too large, and then the difference is negative.
        for _ in (1, 2):
            if top != 0:
                rest += divisor
                top += np.uint64(rest < divisor)
    return shift_right(rest, shift)


def _inverse(x: Number, modulus: Number) -> Number:
    """Euclid's extended algorithm. The coefficients alternate in sign, so only their magnitudes are kept."""
    a, b, previous, current, is_negative = modulus, x, np.uint64(0), np.uint64(1), True
    while b != 0:
        times = int_divide(a, b)
        a, b, previous, current, is_negative = b, a - times * b, current, previous + times * current, not is_negative
    if a != 1:
        fail("ValueError", "base is not invertible for the given modulus")
    return _negated(previous, modulus) if is_negative else previous


def _negated(residue: Number, modulus: Number) -> Number:
    return modulus - residue if residue != 0 else residue


def modular_power(base: Number, exponent: Number, mod: Number) -> Number:
    if mod == 0:
        fail("ValueError", "pow() 3rd argument cannot be 0")
    modulus, bits = magnitude(mod), magnitude(exponent)
    factor = int_modulo(magnitude(base), modulus)
    factor = _negated(factor, modulus) if base < 0 else factor
    factor = _inverse(factor, modulus) if exponent < 0 else factor
    result = np.uint64(modulus != 1)
    while bits != 0:
        if bits & 1:
            result = _modular_product(result, factor, modulus)
        factor, bits = _modular_product(factor, factor, modulus), bits >> 1
    return -_negated(result, modulus) if mod < 0 else result

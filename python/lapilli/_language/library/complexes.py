"""Functions of complex numbers. Infinities, NaNs and signed zeros give what they do in NumPy, which is C99's Annex G.

Sizes are scaled so that a part overflows or underflows only if its true value does.
"""

import math

import numpy as np

from .exponential import LN2, LOG2_E
from .intrinsics import make_complex, to_int32
from .precision import INF, NAN, Number, exact_product, format_of, pair_sum, power_of_two, with_sign

# From here on, `exp(-x)` is lost beside `exp(x)`.
_ONE_SIDED = 20.0
# As in NumPy, a whole power below this is a product, and so is exact where the product is.
_LONGEST_PRODUCT = 100


def _scaled(z: Number, factor: Number) -> Number:
    """Unlike a complex product, this does not make a NaN of one part because the other is infinite."""
    return make_complex(z.real * factor, z.imag * factor)


def complex_divide(a: Number, b: Number) -> Number:
    """Divides through by the larger part of `b` first, so that nothing overflows needlessly."""
    if b == 0:
        return make_complex(a.real / abs(b.real), a.imag / abs(b.real))
    if abs(b.real) >= abs(b.imag):
        ratio = b.imag / b.real
        inverse = 1 / (b.real + b.imag * ratio)
        return make_complex((a.real + a.imag * ratio) * inverse, (a.imag - a.real * ratio) * inverse)
    ratio = b.real / b.imag
    inverse = 1 / (b.imag + b.real * ratio)
    return make_complex((a.real * ratio + a.imag) * inverse, (a.imag * ratio - a.real) * inverse)


def complex_reciprocal(z: Number) -> Number:
    if abs(z.imag) <= abs(z.real):
        ratio = z.imag / z.real
        divisor = z.real + z.imag * ratio
        return make_complex(1 / divisor, -ratio / divisor)
    ratio = z.real / z.imag
    divisor = z.real * ratio + z.imag
    return make_complex(ratio / divisor, -1 / divisor)


def _direction(z: Number) -> Number:
    """A factor as Annex G multiplies it again: an infinite one has parts of size 1 or 0, and any other has no NaN."""
    if np.isinf(z):
        return make_complex(
            with_sign(1.0 if np.isinf(z.real) else 0.0, z.real), with_sign(1.0 if np.isinf(z.imag) else 0.0, z.imag)
        )
    return make_complex(
        with_sign(0.0, z.real) if np.isnan(z.real) else z.real, with_sign(0.0, z.imag) if np.isnan(z.imag) else z.imag
    )


def _product_keeping_infinities(a: Number, b: Number) -> Number:
    product = a * b
    if not (np.isnan(product.real) and np.isnan(product.imag)):
        return product
    has_overflowed = np.isinf(_scaled(a, b.real)) or np.isinf(_scaled(a, b.imag))
    return _scaled(_direction(a) * _direction(b), INF) if np.isinf(a) or np.isinf(b) or has_overflowed else product


def _whole_power(z: Number, exponent: Number) -> Number:
    """For an int32 exponent. The products are in NumPy's order, which decides where infinities become NaNs."""
    if 1 <= exponent <= 3:
        return z if exponent == 1 else z * z if exponent == 2 else z * (z * z)
    one, rest = z.dtype.type(1), abs(exponent)
    result = one
    while rest != 0:
        result = result * z if rest & 1 else result
        z, rest = z * z, rest >> 1
    return one / result if exponent < 0 else result


def complex_power(a: Number, b: Number) -> Number:
    if b == 0:
        return a.dtype.type(1)
    if a == 0:
        return a.dtype.type(0) if b.real > 0 else a.dtype.type(complex(NAN, NAN))
    if b.imag == 0 and abs(b.real) < _LONGEST_PRODUCT and b.real == np.trunc(b.real):
        return _whole_power(a, to_int32(b.real))
    return np.exp(_product_keeping_infinities(b, np.log(a)))


def _halvings_into_range(z: Number) -> Number:
    """An even int32 `k` for which `abs(z / 2**k)` neither overflows nor is subnormal."""
    F, larger = format_of(z.real), max(abs(z.real), abs(z.imag))
    if larger > 2.0 ** (F.BIAS - 2):
        return np.int32(2)
    return np.int32(-2 * F.FRACTION if larger < F.SMALLEST_NORMAL * 2.0**F.FRACTION else 0)


def complex_sqrt(z: Number) -> Number:
    if z == 0 or abs(z.imag) == INF:
        return make_complex(abs(z.imag), z.imag)
    F, halvings = format_of(z.real), _halvings_into_range(z)
    near = _scaled(z, power_of_two(F, -halvings))
    larger = np.sqrt(0.5 * (abs(near.real) + abs(near))) * power_of_two(F, halvings >> 1)
    smaller = abs(z.imag) / (2 * larger)
    return (
        make_complex(larger, with_sign(smaller, z.imag))
        if z.real >= 0
        else make_complex(smaller, with_sign(larger, z.imag))
    )


def _is_beyond_exp(x: Number) -> Number:
    return x > (format_of(x).BIAS - 1) * LN2


def _times_huge_exp(factor: Number, x: Number, share: Number) -> Number:
    """`factor * share * exp(x)`, which a small factor may keep in range. An exact zero stays zero."""
    root = np.exp(0.25 * x)
    return factor if factor == 0 else factor * root * (root * share) * root * root


def complex_exp(z: Number) -> Number:
    x, y = z.real, z.imag
    if np.isinf(x) and not np.isfinite(y):
        return make_complex(x, y - y) if x > 0 else make_complex(x.dtype.type(0), with_sign(0.0, y))
    cosine, sine = np.cos(y), np.sin(y)
    if _is_beyond_exp(x):
        return make_complex(_times_huge_exp(cosine, x, 1.0), _times_huge_exp(sine, x, 1.0))
    size = np.exp(x)
    return make_complex(size * cosine, y if y == 0 else size * sine)


def complex_exp2(z: Number) -> Number:
    return np.exp(_scaled(z, LN2))


def complex_log(z: Number) -> Number:
    F, halvings = format_of(z.real), _halvings_into_range(z)
    size = abs(_scaled(z, power_of_two(F, -halvings)))
    if not 0.5 < size < 2:
        return make_complex(np.log(size) + F.Float(halvings) * LN2, np.angle(z))
    # Near the unit circle, the squares and 1 nearly cancel.
    larger, smaller = max(abs(z.real), abs(z.imag)), min(abs(z.real), abs(z.imag))
    excess = pair_sum(
        pair_sum(exact_product(larger, larger), (F.Float(-1), F.Float(0))), exact_product(smaller, smaller)
    )
    return make_complex(0.5 * np.log1p(excess[0]), np.angle(z))


def complex_log2(z: Number) -> Number:
    return _scaled(np.log(z), LOG2_E)


def complex_log10(z: Number) -> Number:
    return _scaled(np.log(z), math.log10(math.e))


def _times_cosh(factor: Number, x: Number) -> Number:
    if _is_beyond_exp(abs(x)):
        return _times_huge_exp(factor, abs(x), 0.5)
    return factor if factor == 0 else factor * np.cosh(x)


def _times_sinh(factor: Number, x: Number) -> Number:
    if _is_beyond_exp(abs(x)):
        return _times_huge_exp(factor, abs(x), 0.5) * with_sign(1.0, x)
    return factor * with_sign(1.0, x) if factor == 0 else factor * np.sinh(x)


def complex_sinh(z: Number) -> Number:
    x, y = z.real, z.imag
    if not np.isfinite(y) and (x == 0 or np.isinf(x)):
        return make_complex(x if x == 0 else abs(x), y - y)
    return make_complex(_times_sinh(np.cos(y), x), _times_cosh(np.sin(y), x))


def complex_cosh(z: Number) -> Number:
    x, y = z.real, z.imag
    if not np.isfinite(y) and (x == 0 or np.isinf(x)):
        return make_complex(y - y, abs(x)) if x == 0 else make_complex(abs(x), y - y)
    return make_complex(_times_cosh(np.cos(y), x), y if y == 0 and x != x else _times_sinh(np.sin(y), x))


def complex_tanh(z: Number) -> Number:
    x, y = z.real, z.imag
    if not np.isfinite(y):
        if np.isinf(x):
            return make_complex(with_sign(1.0, x), with_sign(0.0, y))
        return make_complex(x if x == 0 else y - y, y - y)
    cosine, sine = np.cos(y), np.sin(y)
    if abs(x) > _ONE_SIDED:
        decay = np.exp(-abs(x))
        return make_complex(with_sign(1.0, x), 4 * sine * cosine * decay * decay)
    growth = np.sinh(x)
    divisor = growth * growth + cosine * cosine
    return make_complex(growth * np.cosh(x) / divisor, y if y == 0 else sine * cosine / divisor)


def _turned(z: Number, quarter_turns: int) -> Number:
    return make_complex(-z.imag, z.real) if quarter_turns > 0 else make_complex(z.imag, -z.real)


def complex_sin(z: Number) -> Number:
    result = _turned(np.sinh(_turned(z, 1)), -1)
    # Annex G leaves the sign of this infinity open, and NumPy's is positive.
    return make_complex(result.real, abs(result.imag)) if np.isinf(z.imag) and not np.isfinite(z.real) else result


def complex_cos(z: Number) -> Number:
    return np.cosh(_turned(z, 1))


def complex_tan(z: Number) -> Number:
    return _turned(np.tanh(_turned(z, 1)), -1)


def complex_sign(z: Number) -> Number:
    size = abs(z)
    if size == 0:
        return z.dtype.type(0)
    if size != INF:
        return make_complex(z.real / size, z.imag / size)
    if not np.isinf(z.real):
        return make_complex(size.dtype.type(0), with_sign(1.0, z.imag))
    return (
        z.dtype.type(complex(NAN, NAN))
        if np.isinf(z.imag)
        else make_complex(with_sign(1.0, z.real), size.dtype.type(0))
    )


def complex_rint(z: Number) -> Number:
    return make_complex(np.rint(z.real), np.rint(z.imag))


def complex_isnan(z: Number) -> Number:
    return z != z


def complex_isinf(z: Number) -> Number:
    return np.isinf(z.real) | np.isinf(z.imag)


def complex_isfinite(z: Number) -> Number:
    return np.isfinite(z.real) & np.isfinite(z.imag)

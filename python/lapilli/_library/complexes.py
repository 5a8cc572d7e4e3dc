"""Functions of complex numbers."""

import math

import numpy as np

from .intrinsics import make_complex
from .precision import INF, NAN, Number, with_sign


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


def complex_power(a: Number, b: Number) -> Number:
    if b == 0:
        return a.dtype.type(1)
    if a == 0:
        return a.dtype.type(0) if b.real > 0 else a.dtype.type(complex(NAN, NAN))
    return np.exp(b * np.log(a))


def complex_sqrt(z: Number) -> Number:
    if z == 0 or abs(z.imag) == INF:
        return make_complex(abs(z.imag), z.imag)
    larger = np.sqrt(0.5 * abs(z.real) + np.hypot(0.5 * z.real, 0.5 * z.imag))
    smaller = abs(z.imag) / (2 * larger)
    return (
        make_complex(larger, with_sign(smaller, z.imag))
        if z.real >= 0
        else make_complex(smaller, with_sign(larger, z.imag))
    )


def _times(size: Number, factor: Number) -> Number:
    """An exact zero stays zero, however large the size."""
    return factor * with_sign(1.0, size) if factor == 0 else size * factor


def complex_exp(z: Number) -> Number:
    size = np.exp(z.real)
    return make_complex(size * np.cos(z.imag), _times(size, np.sin(z.imag)))


def complex_log(z: Number) -> Number:
    larger, smaller = max(abs(z.real), abs(z.imag)), min(abs(z.real), abs(z.imag))
    near_one = 0.5 < larger < 2
    size = 0.5 * np.log1p((larger - 1) * (larger + 1) + smaller * smaller) if near_one else np.log(abs(z))
    return make_complex(size, np.angle(z))


def complex_log10(z: Number) -> Number:
    logarithm = np.log(z)
    return make_complex(logarithm.real * math.log10(math.e), logarithm.imag * math.log10(math.e))


def complex_sinh(z: Number) -> Number:
    return make_complex(np.sinh(z.real) * np.cos(z.imag), _times(np.cosh(z.real), np.sin(z.imag)))


def complex_cosh(z: Number) -> Number:
    return make_complex(np.cosh(z.real) * np.cos(z.imag), _times(np.sinh(z.real), np.sin(z.imag)))


def complex_tanh(z: Number) -> Number:
    steep, turn = np.tanh(z.real), np.tan(z.imag)
    flat, both = 1 / np.cosh(z.real), 1 + steep * turn * (steep * turn)
    return make_complex(steep * (1 + turn * turn) / both, turn * flat * flat / both)


def _turned(z: Number, quarter_turns: int) -> Number:
    return make_complex(-z.imag, z.real) if quarter_turns > 0 else make_complex(z.imag, -z.real)


def complex_sin(z: Number) -> Number:
    return _turned(np.sinh(_turned(z, 1)), -1)


def complex_cos(z: Number) -> Number:
    return np.cosh(_turned(z, 1))


def complex_tan(z: Number) -> Number:
    return _turned(np.tanh(_turned(z, 1)), -1)


def complex_isnan(z: Number) -> Number:
    return z != z


def complex_isinf(z: Number) -> Number:
    return np.isinf(z.real) | np.isinf(z.imag)


def complex_isfinite(z: Number) -> Number:
    return np.isfinite(z.real) & np.isfinite(z.imag)

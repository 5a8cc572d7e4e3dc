"""The functions of complex numbers that arrays have and kernels lack. Branch cuts follow the signs of zeros, as in C99."""

import math
from typing import Any

import numpy as np

from .._language.library.intrinsics import make_complex

_HUGE = 2.0**30
"""From here on, 1 is lost beside the square of a number."""


def _is_huge(z: Any) -> Any:
    return abs(z.real) > _HUGE or abs(z.imag) > _HUGE


def _swapped(z: Any) -> Any:
    return make_complex(z.imag, z.real)


def _inverse_sine_parts(z: Any) -> Any:
    """The real parts of arcsin and arccos, and the imaginary part of arcsin. Products of roots do not cancel."""
    x, y = z.real, z.imag
    if _is_huge(z):
        return np.arctan2(x, abs(y)), np.arctan2(abs(y), x), np.copysign(np.log(z).real + math.log(2), y)
    below, above = np.sqrt(make_complex(1 - x, -y)), np.sqrt(make_complex(1 + x, y))
    height = np.arcsinh(below.real * above.imag - below.imag * above.real)
    if x == 0:
        return x, x + math.pi / 2, height
    return (
        np.arctan2(x, below.real * above.real - below.imag * above.imag),
        2 * np.arctan2(below.real, above.real),
        height,
    )


def _arcsin(z: Any) -> Any:
    angle, _, height = _inverse_sine_parts(z)
    return make_complex(angle, height)


def _arccos(z: Any) -> Any:
    _, angle, height = _inverse_sine_parts(z)
    return make_complex(angle, -height)


def _arccosh(z: Any) -> Any:
    _, angle, height = _inverse_sine_parts(z)
    return make_complex(abs(height), np.copysign(angle, z.imag))


def _arctanh(z: Any) -> Any:
    x, y = abs(z.real), z.imag
    if _is_huge(z):
        half = np.hypot(x / 2, y / 2)
        size = x.dtype.type(0) if np.isinf(half) else x / 4 / half / half
        angle = y.dtype.type(math.pi / 2 if x == x or np.isinf(y) else math.nan)
        return make_complex(np.copysign(size, z.real), y if y != y else np.copysign(angle, y))
    if x == 1:
        size = (np.log(np.hypot(x + x, y)) - np.log(abs(y))) / 2
    else:
        size = x if x == 0 else np.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4
    return make_complex(np.copysign(size, z.real), np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


def _expm1(z: Any) -> Any:
    x, y, whole = z.real, z.imag, np.exp(z)
    half = np.sin(y / 2)
    return make_complex(np.expm1(x) * np.cos(y) - 2 * half * half if abs(x) < 1 else whole.real - 1, whole.imag)


def _log1p(z: Any) -> Any:
    x, y = z.real, z.imag
    whole = np.log(make_complex(1 + x, y))
    return make_complex(np.log1p(x * (2 + x) + y * y) / 2 if abs(z) < 0.5 else whole.real, whole.imag)


LOOPS: dict[Any, Any] = {
    np.arcsin: _arcsin,
    np.arccos: _arccos,
    np.arctan: lambda z: _swapped(_arctanh(_swapped(z))),
    np.arcsinh: lambda z: _swapped(_arcsin(_swapped(z))),
    np.arccosh: _arccosh,
    np.arctanh: _arctanh,
    np.expm1: _expm1,
    np.log1p: _log1p,
}

"""Random numbers from Philox4x32-10 (Salmon and others, 2011), which makes 128 bits of each counter and key."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..functions import DeviceFunction
from .intrinsics import refuse

_ROUNDS = tuple(range(10))


def _halves(word: Any) -> Any:
    return np.uint32(word), np.uint32(word >> 32)


def philox(place: Any, call: Any, key: Any) -> Any:
    """Gives two words of 64 bits."""
    (a, b), (c, d), (first, second) = _halves(np.uint64(place)), _halves(call), _halves(key)
    for _ in _ROUNDS:
        low, high = _halves(np.uint64(a) * 0xD2511F53)
        other_low, other_high = _halves(np.uint64(c) * 0xCD9E8D57)
        a, b, c, d = other_high ^ b ^ first, other_low, high ^ d ^ second, low
        first, second = first + 0x9E3779B9, second + 0xBB67AE85
    return np.uint64(a) | np.uint64(b) << 32, np.uint64(c) | np.uint64(d) << 32


def fraction(word: Any, kind: Any) -> Any:
    """In [0, 1)."""
    bits = 53 if kind(0).dtype.itemsize == 8 else 24
    return kind(word >> (64 - bits)) * 2.0**-bits


def _high_product(x: Any, y: Any) -> Any:
    x_low, x_high, y_low, y_high = x & 0xFFFF_FFFF, x >> 32, y & 0xFFFF_FFFF, y >> 32
    middle = x_high * y_low + (x_low * y_low >> 32)
    return x_high * y_high + (middle >> 32) + (x_low * y_high + (middle & 0xFFFF_FFFF) >> 32)


def _scaled(upper: Any, lower: Any, count: Any) -> Any:
    """Scales all 128 bits to below `count`, so that no count has a bias that could be seen."""
    carries = upper * count + _high_product(lower, count) < upper * count
    return _high_product(upper, count) + np.uint64(carries)


def integer(place: Any, call: Any, key: Any, kind: Any, low: Any, count: Any) -> Any:
    """A count of 0 stands for 2**64."""
    upper, lower = philox(place, call, key)
    return kind(low + np.where(count == 0, upper, _scaled(upper, lower, count)))


def _unfused(function: Any) -> Any:
    """Without fused products, every device rounds alike."""
    return DeviceFunction(function, {"fma": False, "fastmath": False}, [])


# Taylor's series of `atanh(s) / s` and of `sin(s) / s` in `s * s`, highest power first, for float32 and for float64.
_ATANH = tuple(tuple(1 / (2 * k + 1) for k in reversed(range(terms))) for terms in (5, 11))
_SINE = tuple(tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(terms))) for terms in (7, 11))


def _odd_series(s: Any, series: Any) -> Any:
    coefficients = series[s.dtype.itemsize == 8]
    total = s.dtype.type(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * (s * s) + coefficient
    return total * s


@_unfused
def _standard_normal(radial: Any, angular: Any, kind: Any) -> Any:
    """By the method of Box and Muller. The usual `log` and `sin` may differ between devices in their last bits."""
    mantissa, exponent = math.frexp(kind(radial >> 1) + 1)
    mantissa = kind(mantissa) * math.sqrt(2)
    logarithm = 2 * _odd_series((mantissa - 1) / (mantissa + 1), _ATANH) + (kind(exponent) - 63.5) * math.log(2)
    return np.sqrt(abs(2 * logarithm)) * _odd_series((fraction(angular, kind) - 0.5) * math.pi, _SINE)


@dataclass
class Stream:
    """The random numbers of one work-item. Floats are float32 unless a `dtype` is given."""

    seed: Any
    index: Any
    count: int = 0
    """The words of 64 bits that have been drawn."""
    spare: Any = np.uint64(0)  # noqa: RUF009  (A NumPy scalar is immutable.)

    def _word(self) -> Any:
        word = self.spare
        if not self.count & 1:
            word, self.spare = philox(self.index, np.uint64(self.count >> 1), self.seed)
        self.count += 1
        return word

    def random(self, dtype: Any = np.float32) -> Any:
        """Uniform in [0, 1)."""
        if isinstance(dtype, (int, tuple)):
            refuse("in a kernel, a stream gives one number at a time", "Call it in a loop. Its argument is a dtype.")
        return fraction(self._word(), dtype)

    @_unfused
    def uniform(self, low: Any = 0.0, high: Any = 1.0, dtype: Any = np.float32) -> Any:
        return dtype(low) + (dtype(high) - dtype(low)) * self.random(dtype)

    @_unfused
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, dtype: Any = np.float32) -> Any:
        return dtype(loc) + dtype(scale) * _standard_normal(self._word(), self._word(), dtype)

    def integers(self, low: Any, high: Any = None) -> Any:
        """From `low` up to `high`, or from 0 up to `low`."""
        first, end = (0, int(low)) if high is None else (int(low), int(high))
        if first >= end:
            raise ValueError(f"there are no integers from {first} up to {end}")
        return first + int(_scaled(self._word(), self._word(), np.uint64(end - first)))


def stream(seed: Any, index: Any = 0) -> Stream:
    """In a kernel: the stream with this index, usually the work-item's, of those that a seed gives."""
    if not isinstance(seed, (int, np.integer)) or not isinstance(index, (int, np.integer)):
        refuse("the seed and the index of a stream must be integers", "Cast them with `int(...)`.")
    return Stream(np.uint64(seed), np.uint64(index))

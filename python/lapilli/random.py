"""Seeded random arrays, made on the device, and with `stream`, random numbers in kernels.

Each element is Philox4x32-10 (Salmon and others, 2011) of its place and of the number of the call. So a seed gives the
same integers and uniform numbers on every device, though not NumPy's.
"""

import math
import operator
import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._api import asarray, empty, ndarray
from ._arrays.dispatch import device_of
from ._arrays.expression import generate
from ._arrays.ufuncs import dtype_of_out, into
from ._jit.order import as_shape
from ._language.library.philox import fraction, integer, philox, stream

__all__ = [
    "Generator",
    "default_rng",
    "integers",
    "normal",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "standard_normal",
    "stream",
    "uniform",
]


def _uniform(place: Any, call: Any, key: Any, kind: Any) -> Any:
    return fraction(philox(place, call, key)[0], kind)


def _normal(place: Any, call: Any, key: Any, kind: Any) -> Any:
    """By the method of Box and Muller."""
    radial, angular = philox(place, call, key)
    # Small fractions make the tails, so they keep all the bits that they have.
    small = (kind(radial >> 1) + 1) * 2.0**-63
    return np.sqrt(abs(2 * np.log(small))) * np.cos(math.tau * fraction(angular, kind))


class Generator:
    """Its methods take `device` and `usm_type`. With no size, they give a scalar on the device."""

    def __init__(self, seed: Any = None) -> None:
        # Without a seed, NumPy's own random module need not be imported.
        self._key = (
            np.uint64(int.from_bytes(os.urandom(8)))
            if seed is None
            else np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        )
        self._calls = 0

    def _draw(self, function: Any, size: Any, dtype: DTypeLike, placement: dict[str, Any], *args: Any) -> ndarray:
        out = empty(() if size is None else size, dtype, **placement)
        self._calls = call = self._calls + 1
        return generate(function, out, np.uint64(call), self._key, out.dtype.type, *args)

    def _floats(
        self, function: Any, size: Any, dtype: DTypeLike, placement: dict[str, Any], shift: Any = 0, scale: Any = 1
    ) -> ndarray:
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError(f"random floats are float32 or float64, not {np.dtype(dtype)}")
        shape = np.broadcast_shapes(np.shape(shift), np.shape(scale)) if size is None else size
        values = self._draw(function, shape, dtype, placement)
        # In the values' own precision, since the device may have no other.
        if np.ndim(scale) or scale != 1:
            values *= asarray(scale, dtype, device=values.device) if np.ndim(scale) else float(scale)
        if np.ndim(shift) or shift != 0:
            values += asarray(shift, dtype, device=values.device) if np.ndim(shift) else float(shift)
        return values._as_result() if size is None else values

    def _standard(self, function: Any, size: Any, dtype: DTypeLike, out: Any, placement: dict[str, Any]) -> Any:
        if out is None:
            return self._floats(function, size, dtype, placement)
        if dtype_of_out(out) != np.dtype(dtype):
            raise TypeError(f"`out` has dtype {out.dtype}, and `dtype` is {np.dtype(dtype)}")
        placement = {"device": device_of(out)} | placement
        return into(out, self._floats(function, out.shape if size is None else size, dtype, placement))

    def random(self, size: Any = None, dtype: DTypeLike = np.float64, out: Any = None, **placement: Any) -> Any:
        """Uniform in [0, 1)."""
        return self._standard(_uniform, size, dtype, out, placement)

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: DTypeLike = np.float64, **placement: Any
    ) -> ndarray:
        # The bounds become floats first, since a difference of integers could wrap.
        width = np.subtract(float(high) if type(high) in (int, float) else np.multiply(high, 1.0), low)
        if not np.all(np.isfinite(width)):
            raise OverflowError("the range from `low` to `high` must be finite")
        return self._floats(_uniform, size, dtype, placement, low, width)

    def standard_normal(
        self, size: Any = None, dtype: DTypeLike = np.float64, out: Any = None, **placement: Any
    ) -> Any:
        return self._standard(_normal, size, dtype, out, placement)

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: DTypeLike = np.float64, **placement: Any
    ) -> ndarray:
        if np.any(np.less(scale, 0)):
            raise ValueError("the scale must not be negative")
        return self._floats(_normal, size, dtype, placement, loc, scale)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Any = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
        **placement: Any,
    ) -> ndarray:
        """From `low` up to `high`, or from 0 up to `low`."""
        first, end = (0, operator.index(low)) if high is None else (operator.index(low), operator.index(high))
        end += endpoint
        limits = np.iinfo(np.dtype(dtype).str)
        if not limits.min <= first < end <= limits.max + 1:
            raise ValueError(f"range({first}, {end}) is empty, or does not fit {np.dtype(dtype)}")
        values = self._draw(integer, size, dtype, placement, np.uint64(first % 2**64), np.uint64((end - first) % 2**64))
        return values._as_result() if size is None else values


def default_rng(seed: Any = None) -> Generator:
    """A generator with its own stream."""
    return seed if isinstance(seed, Generator) else Generator(seed)


_shared = Generator()
random, uniform, normal, standard_normal = _shared.random, _shared.uniform, _shared.normal, _shared.standard_normal
randint = integers = _shared.integers


def seed(seed: Any = None) -> None:
    """Starts the stream of this module's own functions anew."""
    vars(_shared).update(vars(Generator(seed)))


def rand(*shape: int, **options: Any) -> Any:
    return random(as_shape(shape) or None, **options)


def randn(*shape: int, **options: Any) -> Any:
    return standard_normal(as_shape(shape) or None, **options)

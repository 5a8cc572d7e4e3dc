"""Descriptions of a launch and its arguments. Each prints as the Python that makes it, and can be made on any device."""

import math
from typing import NamedTuple

import ml_dtypes  # noqa: F401  (NumPy then knows bfloat16 by name.)
import numpy as np

import lapilli as lp

# The number of elements on either side of an array that no kernel may change.
GUARD_BAND = 64


class Number(NamedTuple):
    dtype: str
    value: object

    def made(self):
        return np.array(self.value).astype(self.dtype)[()]


class Accessor(NamedTuple):
    dtype: str
    size: int


class SameAs(NamedTuple):
    """The very array that is passed for an earlier parameter."""

    name: str


class Array(NamedTuple):
    """A view into the middle of a larger buffer."""

    dtype: object
    shape: tuple
    seed: int
    # Either "any", or "small" for whole numbers that can bound a loop.
    contents: str = "any"
    steps: tuple | None = None
    order: str = "C"
    offset: int = 0

    def __repr__(self):
        changed = [
            f"{name}={getattr(self, name)!r}"
            for name, default in self._field_defaults.items()
            if getattr(self, name) != default
        ]
        return f"Array({', '.join([repr(self.dtype), repr(self.shape), f'seed={self.seed}', *changed])})"

    def _padded_shape(self):
        return [extent * abs(step) for extent, step in zip(self.shape, self.steps or (1,) * 4, strict=False)]

    def buffer(self):
        size = math.prod(self._padded_shape()) + 2 * GUARD_BAND + self.offset
        return _values(np.random.default_rng(self.seed), np.dtype(self.dtype), (size,), self.contents)

    def within(self, buffer):
        """This array's view of a buffer, which may be NumPy's or a device's."""
        shape, start = self._padded_shape(), GUARD_BAND + self.offset
        flat = buffer[start : start + math.prod(shape)]
        whole = flat.reshape(shape) if self.order == "C" else flat.reshape(shape[::-1]).T
        return whole[tuple(slice(None, None, step) for step in self.steps)] if self.steps else whole


def _values(random, dtype, shape, contents):
    """Mostly small numbers, so that comparisons go both ways, with a few from the ends of the type's range."""
    if dtype.names:
        records = np.zeros(shape, dtype)
        for name in dtype.names:
            records[name] = _values(random, dtype[name].base, shape + dtype[name].shape, contents)
        return records
    if dtype.kind == "c":
        parts = _values(random, np.dtype(dtype.char.lower()), (*shape, 2), contents)
        return parts.view(dtype).reshape(shape)
    small = random.integers(-2, 8, shape)
    if dtype.kind == "b":
        return small > 2
    if contents == "small":
        return small.astype(dtype)
    roll = random.random(shape)
    if lp.issubdtype(dtype, np.floating):
        values = np.where(roll < 0.5, small, small * roll * 1.7)
        values[roll < 0.02] = random.choice([-0.0, np.inf, -np.inf, np.nan, 6e4], np.count_nonzero(roll < 0.02))
        return values.astype(dtype)
    return np.where(roll < 0.9, small, random.integers(-(2**63), 2**63, shape)).astype(dtype)


class Launch(NamedTuple):
    # One of "sycl", "cuda" and "tiles".
    spelling: str
    # The number of work-items and the size of a group, if there are groups. Axis 0 is the fastest.
    size: tuple
    local: tuple | None
    arguments: dict
    captured: dict | None = None

    def given(self, arguments):
        return self._replace(arguments=self.arguments | arguments)

    def restricted_to(self, arguments, captured):
        def resolved(name):
            value = self.arguments[name]
            return resolved(value.name) if isinstance(value, SameAs) and value.name not in arguments else value

        return self._replace(
            arguments={name: resolved(name) for name in arguments},
            captured={name: self.arguments[name] for name in captured},
        )

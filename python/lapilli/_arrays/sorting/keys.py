"""Maps the bits of numbers to unsigned keys that have the same order, so that one kernel sorts every dtype of a size."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..._language.dtypes import finfo, kind_of


class Coding(NamedTuple):
    """A bijection, so a sort keeps every bit of its input. It puts -0.0 before 0.0, and NaNs of both signs last."""

    sign: Any
    magnitude: Any
    """The bits to invert in a negative number, which is none for integers."""
    negative_nans: Any
    """How many there are. They would come first, and subtracting this wraps them round to the end."""

    def key(self, word: Any) -> Any:
        return ((word ^ self.magnitude if word & self.sign else word) ^ self.sign) - self.negative_nans

    def word(self, key: Any) -> Any:
        word = (key + self.negative_nans) ^ self.sign
        return word ^ self.magnitude if word & self.sign else word


def key_type(dtype: np.dtype[Any]) -> Any:
    return np.uint64 if dtype.itemsize == 8 else np.uint32


@functools.cache
def coding_of(dtype: np.dtype[Any]) -> Coding:
    sign = 1 << (8 * dtype.itemsize - 1)
    if kind_of(dtype) == "f":
        return Coding(*map(key_type(dtype), (sign, sign - 1, (1 << finfo(dtype).nmant) - 1)))
    return Coding(*map(key_type(dtype), (sign if dtype.kind == "i" else 0, 0, 0)))

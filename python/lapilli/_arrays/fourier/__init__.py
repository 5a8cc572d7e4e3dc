"""Fourier transforms along one axis or several. `lapilli.fft` gives them NumPy's names."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._language.dtypes import kind_of
from ..array import ndarray
from ..folding import with_three_axes
from . import bluestein, stockham


class Transform(NamedTuple):
    is_inverse: bool
    takes_real: bool = False
    """The result is half of a spectrum."""
    gives_real: bool = False
    """The operand is half of a spectrum."""


def _scale(norm: str | None, length: int, is_inverse: bool) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'`norm` is "backward", "ortho" or "forward", not {norm!r}')
    return 1 / math.sqrt(length) if norm == "ortho" else 1 / length if (norm == "forward") != is_inverse else 1.0


def along_axis(kind: Transform, array: ndarray, n: int | None, axis: int, norm: str | None) -> ndarray:
    if kind_of(array.dtype) not in ("biuf" if kind.takes_real else "biufc"):
        raise TypeError(f"this transform does not take an array of dtype {array.dtype}")
    axis = normalize_axis_index(axis, array.ndim)
    given = array.shape[axis]
    length = operator.index(n) if n is not None else 2 * (given - 1) if kind.gives_real else given
    if length < 1:
        raise ValueError(f"a Fourier transform needs at least one point, not {length}")
    scale, dtype = _scale(norm, length, kind.is_inverse), np.result_type(array.dtype, 1j)
    shape = (*array.shape[:axis], length // 2 + 1 if kind.takes_real else length, *array.shape[axis + 1 :])
    result = array._sibling(shape, np.finfo(dtype).dtype if kind.gives_real else dtype)
    if kind.gives_real:
        read, array = stockham.read_hermitian, array.astype(dtype, copy=False)
    else:
        read = stockham.read_padded if given < length else stockham.read_whole
    if result.size:
        out, x = (with_three_axes(each, axis, axis + 1) for each in (result, array))
        if length > 1 and length.bit_count() == 1:
            side = stockham.Side(conjugates=kind.is_inverse)
            stockham.transform(out, x, length, read, side, side, scale)
        else:
            bluestein.transform(out, x, length, read, kind.is_inverse, scale)
    return result


def along_axes(
    kind: Transform, array: ndarray, s: Sequence[Any] | None, axes: Sequence[int] | None, norm: Any
) -> ndarray:
    """The last of the axes is the one that may be real."""
    axes = range(-(array.ndim if s is None else len(s)), 0) if axes is None else axes
    if s is not None and len(s) != len(axes):
        raise ValueError("`s` and `axes` have different lengths")
    lengths = (
        [None] * len(axes)
        if s is None
        else [array.shape[axis] if n == -1 else n for n, axis in zip(s, axes, strict=True)]
    )
    steps = [(Transform(kind.is_inverse), n, axis) for n, axis in zip(lengths, axes, strict=True)]
    if not steps:
        if kind.takes_real or kind.gives_real:
            raise IndexError("a real transform needs at least one axis")
        return array
    steps[-1] = (kind, *steps[-1][1:])
    for own, n, axis in steps if kind.gives_real else steps[::-1]:
        array = along_axis(own, array, n, axis, norm)
    return array

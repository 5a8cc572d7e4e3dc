"""Fourier transforms of lengths that are powers of two, along the middle axis of a view with three.

Stockham's form needs no reordering, and is used at two levels. A launch is one stage whose radix is as large as shared
memory allows, so 2**12 points take one pass over memory and 2**20 take two. Within a launch, each work-item holds 16
points in registers, and the stages have radix 16.
"""

import cmath
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ... import shared
from ..._jit.decorators import essential
from ..._jit.devices import Device
from ..._language.functions import Kernel
from ..._language.library.intrinsics import make_complex
from ..._language.work_item import barrier, group_id, local_id
from ..._native import NdRange, call_kernel
from .. import loops
from ..array import ndarray
from ..expression import Function

_RADIX = 16
_TILE_BYTES = 1 << 15
_SIDE_BY_SIDE = 4
"""The fewest strided transforms that a group takes, so that it uses whole 32-byte sectors of memory."""


def _rotation(step: int, size: int) -> Function:
    root = cmath.exp(-2j * math.pi * step / size)
    if 4 * step == size:
        return lambda z: make_complex(z.imag, -z.real)
    return (lambda z: z * root) if step else loops.same


@functools.cache
def _butterfly(size: int) -> Function:
    """Makes the transform of a tuple of numbers."""
    if size == 1:
        return loops.same
    half, rotations = _butterfly(size // 2), tuple(_rotation(step, size) for step in range(size // 2))

    def butterfly(values: Any) -> Any:
        low: Any = ()
        high: Any = ()
        for rotate, even, odd in zip(rotations, half(values[::2]), half(values[1::2])):  # noqa: B905
            turned = rotate(odd)
            low, high = (*low, even + turned), (*high, even - turned)
        return (*low, *high)

    return butterfly


def _root(roots: Any, power: int, bits: int) -> Any:
    """A power of the root of unity of order `2**bits`, from a table of its coarse powers and one of its fine powers."""
    return roots[0, power >> (bits >> 1)] * roots[1, power & ((1 << (bits >> 1)) - 1)]


def _twiddled(values: Any, first: Any, doublings: Any) -> Any:
    """Multiplies value `q` by `first * w**q`, given w, w**2, w**4 and so on. `first` may be None, for 1."""
    factors: Any = (first,)
    for doubling in doublings:
        for factor in factors:
            factors = (*factors, doubling if factor is None else factor * doubling)
    result: Any = ()
    for value, factor in zip(values, factors):  # noqa: B905
        result = (*result, value if factor is None else value * factor)
    return result


def read_whole(x: Any, a: int, n: int, i: int, length: int) -> Any:
    return x[a, n, i]


def read_padded(x: Any, a: int, n: int, i: int, length: int) -> Any:
    return x[a, n, i] if n < x.shape[1] else x.dtype.type(0)


def read_hermitian(x: Any, a: int, n: int, i: int, length: int) -> Any:
    """Extends half of the spectrum of a real signal. The terms that are their own mirror images are real."""
    z = read_padded(x, a, min(n, length - n), i, length)
    return make_complex(
        z.real, z.imag.dtype.type(0) if n == 0 or 2 * n == length else z.imag if 2 * n < length else -z.imag
    )


class Side(NamedTuple):
    """What is done to each point on its way into a transform, or in the opposite order, on its way out.

    Conjugating both sides gives the inverse. Weights on the way in end the signal, and zeros follow it.
    """

    conjugates: bool = False
    weights: ndarray | None = None


class _Pass(NamedTuple):
    """One launch, which joins sets of `radix` transforms of `done` points, on the way to transforms of `length`."""

    kind: Any
    length: int
    done: int
    radix: int
    tile: int
    read: Function
    is_last_axis: bool
    is_cut: bool
    is_real: bool
    device: Device


@functools.cache
def _kernel(plan: _Pass) -> Kernel:
    kind, length, done, radix, tile, read, is_last_axis, is_cut, is_real, device = plan
    part, held, columns = np.finfo(kind).dtype.type, min(_RADIX, radix), length // radix
    is_first, bits = done == 1, (done * radix).bit_length() - 1
    # Whether the points of a transform are neighbours in memory. If not, those of neighbouring transforms are.
    reads_along, writes_along = is_last_axis and columns == 1, is_last_axis and is_first
    team, abreast = radix // held, tile // radix
    # The first stage takes the factor that is left over, since it needs no twiddles.
    later = (radix.bit_length() - 2) // 4
    opening = radix // _RADIX**later
    spans = tuple(opening * _RADIX**stage for stage in range(later))
    points, pieces, doublings = tuple(range(held)), held // opening, tuple(range(held.bit_length() - 1))
    each_piece, open_piece, butterfly = tuple(range(pieces)), _butterfly(opening), _butterfly(held)
    # Padding keeps both strided writes and neighbouring transforms in different banks.
    pitch = (radix + radix // _RADIX) | 1
    # As arguments, these would keep a call from being replayed.
    near, far = (
        _near_roots(radix, np.dtype(kind), device),
        None if is_first else _far_roots(bits, np.dtype(kind), device),
    )

    def role(along: bool) -> Any:
        """This work-item's transform in the group, and its first point."""
        t = local_id(0)
        return (t // team, t % team) if along else (t % abreast, t // abreast)

    def located(b: int, inner: int, count: int) -> Any:
        rest, i = divmod(max(0, min(group_id(0) * abreast + b, count - 1)), 1 if is_last_axis else inner)
        return rest // columns, rest % columns, i

    def fourier_pass(
        out: Any, x: Any, count: int, sign: Any, before: Any, of_real: Any, of_imag: Any, after: Any
    ) -> None:
        """`sign` multiplies the imaginary parts of the input, and `of_real` and `of_imag` the parts of the output."""
        planes = shared.array((2, abreast * pitch if later else 1), part)
        b, j = role(reads_along)
        a, column, i = located(b, x.shape[2], count)
        values: Any = ()
        for q in points:
            n, z = column + (j + q * team) * columns, kind(0)
            if before is None or n < len(before):
                z = kind(read(x, a, n, i, length if before is None else len(before)))
                z = make_complex(z.real, z.imag * sign) if is_first else z
                z = z if before is None else z * before[n]
            values = (*values, z)
        if not is_first:
            k = column % done
            steps: Any = ()
            for doubling in doublings:
                steps = (*steps, _root(far, (k * team) << doubling, bits))
            values = _twiddled(values, _root(far, k * j, bits), steps)

        results: Any = ()
        for piece in each_piece:
            results = (*results, *open_piece(values[piece::pieces]))
        places: Any = ()
        for q in points:
            places = (*places, (j + q // opening * team) * opening + q % opening)
        for span in spans:
            if span != opening:
                barrier()
            for place, z in zip(places, results):  # noqa: B905
                slot = b * pitch + place + place // _RADIX
                planes[0, slot], planes[1, slot] = z.real, z.imag
            barrier()
            b, j = role(writes_along)
            values, places, steps = (), (), ()
            for q in points:
                slot = b * pitch + j + q * team + (j + q * team) // _RADIX
                values = (*values, make_complex(planes[0, slot], planes[1, slot]))
                places = (*places, j // span * span * _RADIX + j % span + q * span)
            for doubling in doublings:
                steps = (*steps, near[(j % span * (team // span)) << doubling])
            results = butterfly(_twiddled(values, None, steps))

        a, column, i = located(b, x.shape[2], count)
        start = column // done * done * radix + column % done
        if group_id(0) * abreast + b < count:
            for place, z in zip(places, results):  # noqa: B905
                n = start + place * done
                if not is_cut or n < out.shape[1]:
                    z = z if after is None else z * after[n]
                    out[a, n, i] = z.real * of_real if is_real else make_complex(z.real * of_real, z.imag * of_imag)

    return essential(fourier_pass, fma=True, boundscheck=False)


def _unit_circle(steps: Any, order: int, dtype: np.dtype[Any], device: Device) -> ndarray:
    return ndarray._from_host(np.exp(steps * (-2j * np.pi / order)).astype(dtype), device)


@functools.lru_cache(32)
def _near_roots(order: int, dtype: np.dtype[Any], device: Device) -> ndarray:
    return _unit_circle(np.arange(order // 2), order, dtype, device)


@functools.lru_cache(32)
def _far_roots(bits: int, dtype: np.dtype[Any], device: Device) -> ndarray:
    steps = np.arange(1 << (bits - bits // 2))
    return _unit_circle(np.stack([steps << bits // 2, steps]), 1 << bits, dtype, device)


def _tile(device: Device, dtype: np.dtype[Any]) -> int:
    """The points that a group holds. An eighth of its memory is for padding."""
    fitting = min(_TILE_BYTES, device.local_memory_bytes * 7 // 8) // dtype.itemsize
    return 1 << (min(fitting, device.max_group_items * _RADIX).bit_length() - 1)


def transform(out: ndarray, x: ndarray, length: int, read: Function, before: Side, after: Side, scale: float) -> None:
    """`length` is at least 2. `out` takes as many of the results as it has room for, or if it is real, their real parts."""
    (outer, _, inner), device, bits = x.shape, x.device, length.bit_length() - 1
    dtype = np.result_type(out.dtype, np.complex64)
    tile, part = _tile(device, dtype), np.finfo(dtype).dtype.type
    passes = 1 if inner == 1 and length <= tile else -(-bits // ((tile // _SIDE_BY_SIDE).bit_length() - 1))
    done = 1
    for remaining in range(passes, 0, -1):
        radix = 1 << ((length // done).bit_length() - 1) // remaining
        target = out if remaining == 1 else x._sibling((outer, length, inner), dtype)
        first = before if done == 1 else Side()
        last, factor = (after, scale) if remaining == 1 else (Side(), 1)
        # With a radix below 16, a work-item holds fewer points.
        own_tile, group, count = min(tile, tile // _RADIX * radix), tile // _RADIX, outer * inner * length // radix
        is_cut, is_real = target.shape[1] < length, target.dtype != dtype
        kernel = _kernel(_Pass(dtype.type, length, done, radix, own_tile, read, inner == 1, is_cut, is_real, device))
        grid = NdRange((-(-count // (own_tile // radix)) * group,), (group,))
        entering = (part(-1 if first.conjugates else 1), first.weights)
        leaving = (part(factor), part(-factor if last.conjugates else factor), last.weights)
        call_kernel(kernel, grid, target, x, count, *entering, *leaving)
        x, read, done = target, read_whole, done * radix

"""Numba's generators for kernels, with the same streams. Each state is 2**64 draws on from the one before it."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._api import ndarray
from ._arrays import device_array
from ._library.xoroshiro import (
    advanced,
    xoroshiro128p_next as xoroshiro128p_next,
    xoroshiro128p_normal_float32 as xoroshiro128p_normal_float32,
    xoroshiro128p_normal_float64 as xoroshiro128p_normal_float64,
    xoroshiro128p_uniform_float32 as xoroshiro128p_uniform_float32,
    xoroshiro128p_uniform_float64 as xoroshiro128p_uniform_float64,
)

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)

States = NDArray[np.uint64]
"""A row for each state. A step is linear in the bits, so the images of the 128 unit states describe any number of steps."""

_UNITS = np.array([(1 << bit & 2**64 - 1, 1 << bit >> 64) for bit in range(128)], np.uint64)


def _applied(steps: States, states: States) -> States:
    result = np.zeros_like(states)
    for bit, image in enumerate(steps):
        result ^= (states[:, bit // 64, None] >> bit % 64 & 1) * image
    return result


@functools.cache
def _steps(doublings: int) -> States:
    """What `2**doublings` steps make of each unit state."""
    if doublings == 0:
        return np.stack(advanced(*_UNITS.T), axis=1)
    half = _steps(doublings - 1)
    return _applied(half, half)


def _splitmix64(seed: int) -> int:
    mixed = (seed + 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> shift) * factor % 2**64
    return mixed ^ mixed >> 31


def init_xoroshiro128p_states(states: ndarray, seed: int, subsequence_start: int = 0, stream: Any = 0) -> None:
    """Seeds an array of states. The first skips `subsequence_start` subsequences of 2**64 draws."""
    made, skipped = np.full((1, 2), _splitmix64(operator.index(seed)), np.uint64), operator.index(subsequence_start)
    for bit in range(64):
        made = _applied(_steps(64 + bit), made) if skipped >> bit & 1 else made
    while len(made) < len(states):
        later = _applied(_steps(63 + len(made).bit_length()), made[: len(states) - len(made)])
        made = np.concatenate([made, later])
    states[...] = made[: len(states)].view(xoroshiro128p_dtype)[:, 0]


def create_xoroshiro128p_states(n: int, seed: int, subsequence_start: int = 0, stream: Any = 0) -> ndarray:
    """A device array of `n` states, usually one for each thread."""
    states = device_array(n, xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start)
    return states

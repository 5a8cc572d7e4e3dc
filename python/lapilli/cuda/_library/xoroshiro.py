"""Draws from Blackman and Vigna's xoroshiro128+, whose state is a record in an array."""

import math
from typing import Any

import numpy as np


def advanced(s0: Any, s1: Any) -> tuple[Any, Any]:
    """The next state, from two uint64 or two arrays of them."""
    mixed = s0 ^ s1
    return (s0 << 55 | s0 >> 9) ^ mixed ^ mixed << 14, mixed << 36 | mixed >> 28


def xoroshiro128p_next(states: Any, index: int) -> Any:
    """A uint64 from the generator at an index, which it advances."""
    s0, s1 = states[index]["s0"], states[index]["s1"]
    states[index]["s0"], states[index]["s1"] = advanced(s0, s1)
    return s0 + s1


def _uniform(kind: Any, states: Any, index: int) -> Any:
    return kind(xoroshiro128p_next(states, index) >> 11) * 2.0**-53


def _normal(kind: Any, states: Any, index: int) -> Any:
    """The Box-Muller transform, which takes two draws."""
    radius = math.sqrt(-2 * math.log(_uniform(kind, states, index)))
    return kind(radius * math.cos(math.tau * _uniform(kind, states, index)))


def xoroshiro128p_uniform_float32(states: Any, index: int) -> Any:
    """A float32 from 0 to 1. As in Numba, rounding can give 1 itself."""
    return _uniform(np.float32, states, index)


def xoroshiro128p_uniform_float64(states: Any, index: int) -> Any:
    """A float64 from 0 up to 1."""
    return _uniform(np.float64, states, index)


def xoroshiro128p_normal_float32(states: Any, index: int) -> Any:
    """A float32 from the standard normal distribution."""
    return _normal(np.float32, states, index)


def xoroshiro128p_normal_float64(states: Any, index: int) -> Any:
    """A float64 from the standard normal distribution."""
    return _normal(np.float64, states, index)

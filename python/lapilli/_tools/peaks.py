"""Measures how fast a device can move memory and do arithmetic, once in a process."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native, tiles
from .._arrays.creation import zeros
from .._jit.decorators import essential
from .._jit.devices import Device
from .._language.work_item import global_id, group_id

_ROUNDS = 64
_CHAINS = 16
_TRIES = 4
_SIDE, _DEPTH = 128, 32


@essential
def _add(x: Any, y: Any) -> None:
    i = global_id(0)
    y[i] += x[i]


def _step(values: Any, scale: Any) -> Any:
    """Four multiply-adds that do not wait for each other."""
    a, b, c, d = values
    return a * scale + scale, b * scale + scale, c * scale + scale, d * scale + scale


def _multiply_add(x: Any, scale: Any) -> None:
    i = global_id(0)
    low, high = (x[i], x[i] + 1, x[i] + 2, x[i] + 3), (x[i] + 4, x[i] + 5, x[i] + 6, x[i] + 7)
    for _ in range(_ROUNDS):
        low, high = _step(_step(low, scale), scale), _step(_step(high, scale), scale)
    x[i] = sum(low) + sum(high)


_arithmetic = essential(_multiply_add, fma=True)


@essential
def _products(x: Any, out: Any) -> None:
    factor, total = tiles.load(x, (0, 0), (_SIDE, _DEPTH)), tiles.zeros((_SIDE, _SIDE), np.float32)
    for _ in range(_ROUNDS):
        total += factor @ tiles.load(x, (0, 0), (_DEPTH, _SIDE))
    tiles.store(out, (group_id(0), 0), total.sum(1))


def _best_seconds(launch: Callable[[], None]) -> float:
    _native.start_profile(wants_lines=False, samples=False)
    try:
        for _ in range(_TRIES):
            launch()
    finally:
        rows, _ = _native.finish_profile()
    return min(row.seconds for row in rows if row.typing)


@functools.cache
def bytes_per_second(device: Device) -> float:
    """Of `y += x`, on arrays that are larger than the caches."""
    size = min(device.memory_bytes // 256, 2**26 if device.is_gpu else 2**24 if device.kind == "CPU" else 2**21)
    x, y = (zeros(size, np.float32, device=device) for _ in range(2))
    return 3 * x.nbytes / _best_seconds(lambda: _add.forall(size)(x, y))


@functools.cache
def operations_per_second(device: Device, dtype: type[np.floating[Any]]) -> float:
    """Of multiply-adds, which count as two."""
    size = 2**22 if device.is_gpu else 2**16 if device.kind == "CPU" else 2**14
    x = zeros(size, dtype, device=device)
    return 2 * _CHAINS * _ROUNDS * size / _best_seconds(lambda: _arithmetic.forall(size)(x, dtype(0.5)))


@functools.cache
def matrix_operations_per_second(device: Device) -> float:
    """Of products of float16 tiles that stay in the caches."""
    groups = 2**12 if device.is_gpu else 2
    x, out = zeros((_SIDE, _SIDE), np.float16, device=device), zeros((groups, _SIDE), np.float32, device=device)
    return 2 * _SIDE**2 * _DEPTH * _ROUNDS * groups / _best_seconds(lambda: _products.tiles(groups)(x, out))

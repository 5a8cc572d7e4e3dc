"""Tiles: small arrays of constant shape that a whole group holds. Launch their kernels with `kernel.tiles(groups)`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._language.builtins import builtin
from ._language.scalars import cast, index_value, operand, unboxed
from ._language.tile import Tile, converted

Indices = int | tuple[int, ...]


def _as_tuple(indices: Indices) -> tuple[int, ...]:
    return tuple(map(index_value, indices if isinstance(indices, tuple) else (indices,)))


def _covered(array: NDArray[Any], offset: Indices, shape: tuple[int, ...]) -> tuple[NDArray[Any], Any]:
    """The part of an array under a tile, and the index of the same part in the tile."""
    starts = _as_tuple(offset)
    if min(starts) < 0:
        raise IndexError(f"the offset {starts} of a tile is negative")
    extents = (1,) * (array.ndim - len(shape)) + shape
    part = array[tuple(slice(start, start + extent) for start, extent in zip(starts, extents, strict=True))]
    return part, ((None,) * (array.ndim - len(shape)), tuple(map(slice, part.shape)))


@builtin("lapilli.tiles.full")
def full(shape: Indices, fill_value: Any, dtype: DTypeLike | None = None) -> Tile:
    value = operand(unboxed(fill_value))
    kind = np.dtype(type(value) if dtype is None else dtype).type
    return np.full(_as_tuple(shape), cast(value, kind), kind).view(Tile)


@builtin("lapilli.tiles.zeros")
def zeros(shape: Indices, dtype: DTypeLike | None = None) -> Tile:
    return full(shape, 0.0, dtype)


@builtin("lapilli.tiles.arange")
def arange(start: int, stop: int | None = None, step: int | None = None, dtype: DTypeLike | None = None) -> Tile:
    """The bounds and the step must be constant integers."""
    bounds = (0, start) if stop is None else (start, stop)
    return converted(np.array(range(*bounds, step or 1), np.int64), np.int64 if dtype is None else dtype)


@builtin("lapilli.tiles.load")
def load(array: NDArray[Any], offset: Indices, shape: Indices, fill: Any = 0) -> Tile:
    """The tile whose first element is `array[offset]`, along the array's last axes. Past its end, elements are `fill`."""
    tile = full(shape, fill, array.dtype)
    part, (axes, own) = _covered(array, offset, tile.shape)
    tile[axes][own] = part
    return tile


@builtin("lapilli.tiles.store")
def store(array: NDArray[Any], offset: Indices, tile: Tile) -> None:
    """Writes a tile with its first element at `array[offset]`. What lies past the array's end is left out."""
    part, (axes, own) = _covered(array, offset, tile.shape)
    part[...] = converted(tile, array.dtype)[axes][own]


@builtin("lapilli.tiles.atomic_add")
def atomic_add(array: NDArray[Any], offset: Indices, tile: Tile) -> None:
    """As `store`, but it adds each element, and other groups may add to the same ones."""
    part, (axes, own) = _covered(array, offset, tile.shape)
    part += converted(tile, array.dtype)[axes][own]

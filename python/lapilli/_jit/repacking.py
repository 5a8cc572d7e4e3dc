"""Copies the factors of a product over tiles into dense, aligned rows. `python/src/repack.rs` decides when."""

import contextlib
from typing import Any

from .. import tiles
from .._language.arguments import Args, map_leaves
from .._language.dtypes import is_numeric
from .._language.structs import Constant
from .._language.work_item import group_id
from .decorators import essential
from .launch import by_slot
from .memory import DeviceArray

_SIDE = 64
_ROW_BYTES = 64


def _copy(out: Any, x: Any, is_turned: Constant[bool]) -> None:
    (m, n), i, j = divmod(group_id(2), x.shape[1]), group_id(1) * _SIDE, group_id(0) * _SIDE
    if is_turned:
        tiles.store(out, (m, n, i, j), tiles.load(x[m, n].T, (j, i), (_SIDE, _SIDE)).T)
    else:
        tiles.store(out, (m, n, i, j), tiles.load(x, (m, n, i, j), (_SIDE, _SIDE)))


_kernel = essential(_copy, boundscheck=False)


def _with_four_axes(x: DeviceArray) -> DeviceArray:
    added = 4 - len(x.shape)
    return DeviceArray(x._memory, x._offset, (1,) * added + x.shape, (0,) * added + x.strides, x.dtype, x._writable)


def _repacked(x: DeviceArray) -> DeviceArray:
    *leading, columns = x.shape
    padded = DeviceArray._empty((*leading, columns + -columns % (_ROW_BYTES // x.dtype.itemsize)), x.dtype, x.device)
    out, (m, n, rows, _) = _with_four_axes(padded), _with_four_axes(x).shape
    groups = (-(-columns // _SIDE), -(-rows // _SIDE), m * n)
    _kernel.tiles(groups)(out, _with_four_axes(x), abs(x.strides[-2]) < abs(x.strides[-1]))
    return DeviceArray(padded._memory, 0, x.shape, padded.strides, x.dtype, x._writable)


def repacked(args: Args, slots: list[int]) -> Args:
    """Replaces the arrays of numbers in some slots, as far as there is memory for it."""
    given, copies = by_slot(args), {}
    with contextlib.suppress(MemoryError):
        for key, array in {id(given[slot]): given[slot] for slot in slots if is_numeric(given[slot].dtype)}.items():
            copies[key] = _repacked(array)
    return map_leaves(lambda value: copies.get(id(value), value), args)

"""Sorts short rows in shared memory with a bitonic network, in one launch.

A group holds as many rows as fit, each padded to a power of two. Places break ties, which makes the order stable.
"""

import functools
from typing import Any

import numpy as np

from ... import shared
from ..._jit.decorators import essential
from ..._jit.devices import Device
from ..._language.functions import Kernel
from ..._language.work_item import barrier, group_id, local_id
from ..._native import NdRange, call_kernel
from ..array import ndarray
from .keys import Coding, key_type

_GROUP = 512
_TILE_BYTES = 1 << 15
_RESERVED = 64
"""Bytes of shared memory that are left to the compiler."""
_LONGEST = 4096


def capacity(device: Device, dtype: np.dtype[Any]) -> int:
    """The longest row that fits, with its places."""
    fitting = min(_TILE_BYTES, device.local_memory_bytes - _RESERVED) // (max(4, dtype.itemsize) + 4)
    return min(_LONGEST, 1 << (fitting.bit_length() - 1))


@functools.cache
def _network(kind: Any, tile: int, group: int, gives_places: bool) -> Kernel:
    padding, one, most_levels = ~kind(0), np.uint32(1), tile.bit_length() - 1
    slots, pairs = tile // group, tuple(range(0, tile // 2, group))

    def bitonic_sort(out: Any, words: Any, coding: Any, levels: int) -> None:
        """Each row is padded to `2**levels`."""
        keys, places = shared.array(tile, kind), shared.array(tile if gives_places else 1, np.uint32)
        t, levels, length = local_id(0), min(levels & 15, most_levels), words.shape[1]
        first = group_id(0) * (tile >> levels)
        used = min(tile, (words.shape[0] - first) << levels)
        for step in range(slots):
            if (slot := step * group + t) < used:
                row, i = first + (slot >> levels), slot & ((1 << levels) - 1)
                keys[slot] = coding.key(kind(words[row, i])) if i < length else padding
                if gives_places:
                    places[slot] = i
        for level in range(levels):
            for step in range(level + 1):
                distance = one << np.uint32((level - step) & 15)
                # The first step of a merge mirrors its second half, so that every comparison ascends.
                mirror = distance if step else distance + distance - one
                barrier()
                for offset in pairs:
                    pair = np.uint32(offset + t)
                    low = pair + (pair & ~(distance - one))
                    if low < np.uint32(used):
                        high = low ^ mirror
                        a, b = keys[low], keys[high]
                        if a > b or (gives_places and a == b and places[low] > places[high]):
                            keys[low], keys[high] = b, a
                            if gives_places:
                                places[low], places[high] = places[high], places[low]
        barrier()
        for step in range(slots):
            slot = step * group + t
            row, i = first + (slot >> levels), slot & ((1 << levels) - 1)
            if slot < used and i < length:
                out[row, i] = places[slot] if gives_places else coding.word(keys[slot])

    return essential(bitonic_sort, boundscheck=False)


def sort(words: ndarray, coding: Coding, gives_places: bool) -> ndarray:
    """The sorted rows of a matrix, or the int64 places that sort them."""
    (rows, length), device = words.shape, words.device
    tile, levels = capacity(device, words.dtype), (length - 1).bit_length()
    group = min(_GROUP, tile // 2, 1 << (device.max_group_items.bit_length() - 1))
    out = words._sibling(words.shape, np.int64 if gives_places else words.dtype)
    grid = NdRange((-(-rows // (tile >> levels)) * group,), (group,))
    call_kernel(_network(key_type(words.dtype), tile, group, gives_places), grid, out, words, coding, levels)
    return out

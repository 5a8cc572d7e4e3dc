"""Keeps the elements that a mask selects.

The mask is packed into words, and a scan counts the bits up to the end of each. An element's place in the result then
follows from one word and one count, so both the reads and the writes of neighbouring work-items are neighbours.
"""

from typing import Any

import numpy as np

from .._jit.decorators import essential
from .._language.work_item import global_id
from .._native import Range, call_kernel
from . import folding
from .array import ndarray
from .copying import as_bits

_BITS = tuple(range(32))


def _pack(words: Any, mask: Any, on_cpu: bool | None) -> None:
    """On a GPU, unrolling makes the loads wide. On the CPU it would only take long to compile."""
    start, word = global_id(0) * len(_BITS), np.uint32(0)
    if on_cpu is None and start + len(_BITS) <= len(mask):
        for bit in _BITS:
            word |= np.uint32(mask[start + bit] != 0) << np.uint32(bit)
    else:
        for bit in range(min(len(mask) - start, len(_BITS))):
            word |= np.uint32(mask[start + bit] != 0) << np.uint32(bit)
    words[0, global_id(0), 0] = word


def _bits_in(words: Any, extra: None, a: int, r: int, b: int) -> Any:
    return np.int64(words[a, r, b].bit_count())


def _keep(out: Any, values: Any, words: Any, counts: Any) -> None:
    i = global_id(0)
    from_here = words[0, i >> 5, 0] >> np.uint32(i & 31)
    if from_here & 1:
        out[counts[0, i >> 5, 0] - np.int64(from_here.bit_count())] = i if values is None else values[i]


_packing, _keeping = essential(_pack, boundscheck=False), essential(_keep, boundscheck=False)


def compacted(mask: ndarray, values: ndarray | None) -> ndarray:
    """The values where a vector is not zero, or with no values, the places. It waits, to learn how many there are."""
    model, dtype = (mask, np.dtype(np.int64)) if values is None else (values, values.dtype)
    if not mask.size:
        return model._sibling((0,), dtype)
    words = folding.with_three_axes(mask._sibling((-(-mask.size // len(_BITS)),), np.uint32), 0, 1)
    call_kernel(_packing, Range(words.size), words, mask, mask.device.kind == "CPU" or None)
    counts = folding.scan(words, folding.Fold.of(np.add, np.dtype(np.int64)), _bits_in, np.dtype(np.int64))
    out = model._sibling((int(counts[0, -1, 0]),), dtype)
    call_kernel(_keeping, Range(mask.size), as_bits(out), None if values is None else as_bits(values), words, counts)
    return out

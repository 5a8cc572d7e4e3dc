"""Sorts long rows by a stable radix sort, from the least significant digit.

A pass cuts each row into tiles. One launch counts the digits of each tile, and a scan turns the counts into offsets. A
last launch orders each tile in shared memory, so that it writes runs of neighbours. No group waits for another.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ... import atomic, shared, subgroup
from ..._jit.decorators import essential
from ..._jit.devices import Device
from ..._language.functions import Kernel
from ..._language.work_item import barrier, group_id, local_id
from ..._native import NdRange, call_kernel
from .. import folding
from ..array import ndarray
from .keys import Coding, key_type

_COUNT = np.dtype(np.uint32)
_ZERO, _ONE = np.uint32(0), np.uint32(1)


class _Tiling(NamedTuple):
    """A group has a work-item for each value of a digit, so subgroups of 32 give digits of 8 bits."""

    kind: Any
    lanes: int
    group: int
    run: int
    """The keys of one work-item."""

    @classmethod
    def choose(cls, device: Device, kind: Any, has_places: bool) -> "_Tiling":
        lanes = device.subgroup_size if "subgroups" in device.features else 1
        group, size = min(8 * lanes, 256, 1 << (device.max_group_items.bit_length() - 1)), np.dtype(kind).itemsize
        spare = device.local_memory_bytes - 4 * group * (group // lanes + 2)
        return cls(kind, lanes, group, min(64 // size, spare // (group * (size + 4 * has_places)) // 4 * 4))


@functools.cache
def _counting(tiling: _Tiling) -> Kernel:
    kind, _, group, run = tiling
    tile, last_digit = group * run, kind(group - 1)
    # Four neighbours at a time make one wide load.
    offsets = tuple(step // 4 * 4 * group + step % 4 for step in range(run))

    def count_digits(counts: Any, words: Any, coding: Any, shift: Any) -> None:
        row, start, t = group_id(1), group_id(0) * tile, local_id(0)
        bins = shared.array(group, np.uint32)
        bins[t] = 0
        barrier()
        if start + tile <= words.shape[1]:
            own: Any = ()
            for offset in offsets:
                own = (*own, kind(words[row, start + 4 * t + offset]))
            for word in own:
                atomic.add(bins, (coding.key(word) >> (shift & 63)) & last_digit, _ONE)
        else:
            for i in range(start + t, words.shape[1], group):
                atomic.add(bins, (coding.key(kind(words[row, i])) >> (shift & 63)) & last_digit, _ONE)
        barrier()
        counts[row, group_id(0), t] = bins[t]

    return essential(count_digits, boundscheck=False)


def _matching(lanes: int, bits: int) -> Any:
    """Makes a function that counts the lanes that hold the same digit: those before this one, and all of them."""
    ballot_words, masks = tuple(range(-(-lanes // 32))), tuple(np.uint32(1 << bit) for bit in range(bits))
    everyone = np.uint32((1 << min(lanes, 32)) - 1)

    def match(digit: Any, lane: int) -> Any:
        before = total = _ZERO
        for word in ballot_words:
            peers = everyone
            for mask in masks:
                is_set = digit & mask != 0
                peers &= subgroup.ballot(is_set)[word] ^ (_ZERO if is_set else ~_ZERO)
            earlier = (_ONE << np.uint32(lane & 31)) - _ONE
            if lanes > 32 and lane >> 5 != word:
                earlier = ~_ZERO if lane >> 5 > word else _ZERO
            before += np.uint32((peers & earlier).bit_count())
            total += np.uint32(peers.bit_count())
        return before, total

    return match if lanes > 1 else lambda digit, lane: (_ZERO, _ONE)


@functools.cache
def _scattering(tiling: _Tiling, has_places: bool) -> Kernel:
    kind, lanes, group, run = tiling
    tile, last_digit, padding = group * run, kind(group - 1), ~kind(0)
    steps, teams, match = tuple(range(run)), tuple(range(group // lanes)), _matching(lanes, group.bit_length() - 1)

    def sum_before(value: Any, sums: Any, team: int) -> Any:
        """An exclusive scan across the group."""
        inclusive = np.uint32(subgroup.inclusive_sum(value)) if lanes > 1 else value
        if lanes == 1 or subgroup.lane() == lanes - 1:
            sums[team] = inclusive
        barrier()
        for other in teams[:-1]:
            inclusive += sums[other] if other < team else _ZERO
        return inclusive - value

    def scatter_digits(out: Any, moved: Any, words: Any, places: Any, totals: Any, coding: Any, shift: Any) -> None:
        """`totals` counts each digit up to the end of each tile. In the first pass, `places` holds nothing yet."""
        counts, sums = shared.array((len(teams), group), np.uint32), shared.array((2, len(teams)), np.uint32)
        staged, staged_places = shared.array(tile, kind), shared.array(tile if has_places else 1, np.uint32)
        offsets = shared.array(group, np.uint32)
        # A team is a subgroup. It takes consecutive keys, so that ranking them in turn keeps their order.
        team, lane = (subgroup.id(), subgroup.lane()) if lanes > 1 else (local_id(0), 0)
        row, part, t, first = group_id(1), group_id(0), team * lanes + lane, team * lanes * run + lane
        start, shift = part * tile, shift & 63
        length = min(tile, words.shape[1] - start)
        keys: Any = ()
        for step in steps:
            i = first + step * lanes
            key = coding.key(kind(words[row, start + min(i, length - 1)]))
            keys = (*keys, key if i < length else padding)
        in_row, in_earlier_tiles = totals[row, totals.shape[1] - 1, t], totals[row, part - 1, t] if part else _ZERO
        for other in teams:
            counts[other, t] = 0
        barrier()

        ranks: Any = ()
        for key in keys:
            digit = np.uint32((key >> shift) & last_digit)
            (before, total), seen = match(digit, lane), counts[team, digit]
            if lanes > 1:
                subgroup.barrier()
            if before == 0:
                counts[team, digit] = seen + total
            if lanes > 1:
                subgroup.barrier()
            ranks = (*ranks, seen + before)
        barrier()

        # Work-item `t` works out where digit `t` starts: in the tile for each team, and in the row.
        in_tile = _ZERO
        for other in teams:
            in_tile += counts[other, t]
        slot = sum_before(in_tile, sums[0], team)
        offsets[t] = sum_before(in_row, sums[1], team) + in_earlier_tiles - slot
        for other in teams:
            counts[other, t], slot = slot, slot + counts[other, t]
        barrier()

        for step in steps:
            slot = counts[team, (keys[step] >> shift) & last_digit] + ranks[step]
            staged[slot] = keys[step]
            if has_places:
                i = start + min(first + step * lanes, length - 1)
                staged_places[slot] = places[row, i] if shift else np.uint32(i)
        barrier()
        for step in range(run):
            if (i := step * group + t) < length:
                key = staged[i]
                place = offsets[(key >> shift) & last_digit] + np.uint32(i)
                out[row, place] = coding.word(key)
                if has_places:
                    moved[row, place] = staged_places[i]

    return essential(scatter_digits, boundscheck=False)


def sort(words: ndarray, coding: Coding, gives_places: bool) -> ndarray:
    """The sorted rows of a matrix, or the int64 places that sort them."""
    rows, length = words.shape
    if length >= 2**32:
        raise ValueError("a device sorts along axes of fewer than 2**32 elements")
    tiling = _Tiling.choose(words.device, key_type(words.dtype), gives_places)
    tiles, fold, read = (
        -(-length // (tiling.group * tiling.run)),
        folding.Fold.of(np.add, _COUNT),
        folding.reader(_COUNT),
    )
    grid, counts = (
        NdRange((rows, tiles * tiling.group), (1, tiling.group)),
        words._sibling((rows, tiles, tiling.group), _COUNT),
    )
    places: Any = words._sibling(words.shape, _COUNT) if gives_places else None
    for shift in map(tiling.kind, range(0, 8 * words.itemsize, tiling.group.bit_length() - 1)):
        call_kernel(_counting(tiling), grid, counts, words, coding, shift)
        totals = folding.scan(counts, fold, read, _COUNT)
        out, moved = (
            words._sibling(words.shape, words.dtype),
            words._sibling(words.shape, _COUNT) if gives_places else None,
        )
        call_kernel(_scattering(tiling, gives_places), grid, out, moved, words, places, totals, coding, shift)
        words, places = out, moved
    return places.astype(np.int64) if gives_places else words

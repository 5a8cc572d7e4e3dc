"""Shuffles and votes within a warp, which has 32 lanes on every device.

A wider subgroup holds several warps. The CPU compiles these kernels for subgroups of 32, and any other device with
narrower ones refuses them. A mask is a Python int, so that it mixes with any other integer.
"""

from typing import Any

from ..._language.builtins import builtin
from ...subgroup import ballot, barrier, lane, match_any, shuffle, size
from .threads import warpsize

_EVERY_LANE = 2**warpsize - 1


@builtin("lapilli.cuda.require_warps")
def _require_warps() -> None:
    """The simulator's subgroups are warps."""


def _own_lane() -> int:
    _require_warps()
    return int(lane() % warpsize)


def _of_this_warp(words: tuple[Any, ...], mask: Any) -> int:
    """The lanes of a mask that are set in a ballot."""
    _require_warps()
    return int(words[0] if size() == warpsize else words[lane() // warpsize]) & int(mask)


def _from_lane(value: Any, source: int) -> Any:
    """A lane outside the warp gives this one's own value."""
    own = _own_lane()
    return shuffle(value, lane() - own + (source if 0 <= source < warpsize else own))


def shfl_sync(mask: int, value: Any, src_lane: int) -> Any:
    """The value of another lane."""
    return _from_lane(value, int(src_lane) % warpsize)


def shfl_up_sync(mask: int, value: Any, delta: int) -> Any:
    """The value of the lane that is `delta` lower, or this one's own if there is none."""
    return _from_lane(value, _own_lane() - int(delta) % warpsize)


def shfl_down_sync(mask: int, value: Any, delta: int) -> Any:
    """The value of the lane that is `delta` higher, or this one's own if there is none."""
    return _from_lane(value, _own_lane() + int(delta) % warpsize)


def shfl_xor_sync(mask: int, value: Any, lane_mask: int) -> Any:
    """The value of the lane whose index differs from this one's in the bits of `lane_mask`."""
    return _from_lane(value, _own_lane() ^ int(lane_mask) % warpsize)


def ballot_sync(mask: int, predicate: Any) -> int:
    """The lanes of the mask in which the predicate holds."""
    return _of_this_warp(ballot(predicate), mask)


def any_sync(mask: int, predicate: Any) -> bool:
    """Whether the predicate holds in any lane of the mask."""
    return ballot_sync(mask, predicate) != 0


def all_sync(mask: int, predicate: Any) -> bool:
    """Whether the predicate holds in every lane of the mask."""
    return ballot_sync(mask, not predicate) == 0


def eq_sync(mask: int, predicate: Any) -> bool:
    """Whether the predicate is the same in every lane of the mask."""
    return all_sync(mask, predicate) | all_sync(mask, not predicate)


def match_any_sync(mask: int, value: Any) -> int:
    """The lanes of the mask whose value has the same bits as this one's."""
    return _of_this_warp(match_any(value), mask)


def match_all_sync(mask: int, value: Any) -> tuple[int, bool]:
    """The lanes of the mask that take part and True, if they all have the same value. Otherwise 0 and False."""
    same = match_any_sync(mask, value)
    agree = same == ballot_sync(mask, True)
    return (same if agree else 0), agree


def activemask() -> int:
    """The lanes that reach this call together."""
    return ballot_sync(_EVERY_LANE, True)


def lanemask_lt() -> int:
    """The lanes below this one."""
    return (1 << _own_lane()) - 1


def syncwarp(mask: int = _EVERY_LANE) -> None:
    """Waits for the lanes that reach this call, which then see each other's writes."""
    _require_warps()
    barrier()

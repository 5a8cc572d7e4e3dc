"""Operations across the lanes of a subgroup. Only the lanes that reach a call together take part in it."""

import builtins
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ._language.builtins import builtin
from ._language.running import work_item
from ._language.scalars import cast

_SIMULATED_SIZE = 32


def _operation(function: Callable[..., Any]) -> Callable[..., Any]:
    return builtin(f"lapilli.subgroup.{function.__name__}")(function)


def _gather(value: Any) -> dict[int, Any]:
    """The value of each lane that takes part, in order."""
    return work_item().exchange(id(), lane(), value)


def _words(lanes: Iterable[int]) -> tuple[np.uint32, ...]:
    bits = builtins.sum(1 << lane for lane in lanes)
    return tuple(np.uint32(bits >> 32 * word & 0xFFFF_FFFF) for word in range(4))


@_operation
def size() -> int:
    work_item()
    return _SIMULATED_SIZE


@_operation
def lane() -> int:
    return work_item().linear_id % _SIMULATED_SIZE


@_operation
def id() -> int:
    """The subgroup's position in its group."""
    return work_item().linear_id // _SIMULATED_SIZE


@_operation
def count() -> int:
    """The number of subgroups in a group."""
    return -(-math.prod(work_item().launch.local_size) // _SIMULATED_SIZE)


@_operation
def any(predicate: Any) -> bool:
    return builtins.any(_gather(predicate).values())


@_operation
def all(predicate: Any) -> bool:
    return builtins.all(_gather(predicate).values())


@_operation
def elect() -> bool:
    """True in the lowest lane that takes part."""
    return bool(next(iter(_gather(None))) == lane())


@_operation
def ballot(predicate: Any) -> tuple[np.uint32, ...]:
    """Four words, with a bit for each lane in which the predicate holds."""
    return _words(lane for lane, holds in _gather(predicate).items() if holds)


@_operation
def ballot_count(predicate: Any) -> int:
    return builtins.sum(map(bool, _gather(predicate).values()))


@_operation
def match_any(value: Any) -> tuple[np.uint32, ...]:
    """The lanes whose value has the same bits as this one's, as `ballot` gives them."""
    bits = np.asarray(value).tobytes()
    return _words(lane for lane, other in _gather(bits).items() if other == bits)


@_operation
def barrier() -> None:
    """Waits for the lanes that take part, which then see each other's writes."""
    _gather(None)


@_operation
def broadcast_first(value: Any) -> Any:
    return next(iter(_gather(value).values()))


@_operation
def shuffle(value: Any, lane: int) -> Any:
    """The value of another lane, or this one's own if the subgroup has no such lane."""
    return _gather(value).get(int(lane), value)


@_operation
def broadcast(value: Any, lane: int) -> Any:
    return shuffle(value, lane)


@_operation
def shuffle_xor(value: Any, mask: int) -> Any:
    return shuffle(value, lane() ^ int(mask))


@_operation
def shuffle_up(value: Any, delta: int) -> Any:
    return shuffle(value, lane() - int(delta))


@_operation
def shuffle_down(value: Any, delta: int) -> Any:
    return shuffle(value, lane() + int(delta))


def _identity(name: str, kind: type) -> Any:
    if name in ("sum", "prod"):
        return kind(name == "prod")
    low, high = (-math.inf, math.inf) if np.dtype(kind).kind == "f" else (np.iinfo(kind).min, np.iinfo(kind).max)
    return kind(high if name == "min" else low)


def _combination(name: str, combine: Callable[[Any, Any], Any], scan: str) -> Callable[..., Any]:
    def combined(value: Any) -> Any:
        value = int(value) if isinstance(value, bool | np.bool_) else value
        end = {"": _SIMULATED_SIZE, "inclusive_": lane() + 1, "exclusive_": lane()}[scan]
        values = [other for lane, other in _gather(value).items() if lane < end]
        return cast(functools.reduce(combine, values, _identity(name, type(value))), type(value))

    combined.__name__ = combined.__qualname__ = scan + name
    lanes = {"": "all lanes", "inclusive_": "the lanes up to this one", "exclusive_": "the lanes before this one"}[scan]
    combined.__doc__ = f"The `{name}` of the value over {lanes}."
    return _operation(combined)


def _family(name: str, combine: Callable[[Any, Any], Any]) -> list[Callable[..., Any]]:
    return [_combination(name, combine, scan) for scan in ("", "inclusive_", "exclusive_")]


sum, inclusive_sum, exclusive_sum = _family("sum", operator.add)
prod, inclusive_prod, exclusive_prod = _family("prod", operator.mul)
min, inclusive_min, exclusive_min = _family("min", builtins.min)
max, inclusive_max, exclusive_max = _family("max", builtins.max)

"""How type inference finds the fields that a kernel assigns, and their types.

Such a field has one type in all the instances of its class: the join of every value that it is given. The kernel is typed
again until that settles.
"""

import contextlib
import enum
from collections.abc import Callable
from dataclasses import dataclass
from operator import call
from typing import Any

import numpy as np

from .._language.structs import ABSENT
from . import abstract, operations
from .abstract import Array, Unknown, forget, identity, number_types
from .running_structs import Box, Running
from .structs import Key


@dataclass(frozen=True)
class _Cell:
    """`Unknown` of this stands for a field's box. Calling it gives an example."""

    key: Key

    def __call__(self) -> Box:
        return Box(None)


def matcher(wanted: Any) -> Callable[[Any], bool]:
    """Tells whether a value is among those that an abstract one stands for. It keeps no object of the user's alive."""
    match wanted:
        case tuple():
            kind, parts = type(wanted), list(map(matcher, wanted))
            return lambda value: type(value) is kind and len(value) == len(parts) and all(map(call, parts, value))
        case Array(dtype, shape):
            return lambda value: isinstance(value, np.ndarray) and (value.dtype, value.ndim) == (dtype, len(shape))
        case Unknown() if number := number_types(wanted):
            return lambda value: type(value) is number
    if not abstract.is_known(wanted):
        return lambda _: True
    if hasattr(holder := getattr(wanted, "__self__", wanted), "__dict__") and not isinstance(wanted, enum.Enum):
        address = id(holder)
        return lambda value: id(getattr(value, "__self__", value)) == address
    known = identity(wanted)
    return lambda value: known == identity(abstract.from_constant(value))


class Inferring:
    def __init__(self, known: dict[Key, Any]) -> None:
        """`known` has what the last attempt found."""
        self._known, self._seen, self._assigned = known, dict(known), set(known)
        self.found = Running({key: number_types(value) for key, value in known.items()})
        self.invoke: Callable[[Any, tuple[Any, ...]], Any]
        """Types a call from the function that is being typed."""
        self.touches = 0
        """Counts the uses of boxes."""

    def widened(self) -> dict[Key, Any] | None:
        """What the next attempt should know, if there must be one."""
        seen = {key: self._seen[key] for key in self._seen if key in self._assigned}
        is_same = seen.keys() == self._known.keys() and all(
            identity(seen[key]) == identity(self._known[key]) for key in seen
        )
        return None if is_same else seen

    def call(self, function: Any, *args: Any) -> Any:
        return self.invoke(function, args)

    def outside(self, value: Any) -> Any:
        return abstract.from_constant(operations.captured(value))

    def class_of(self, value: Any) -> type:
        return np.ndarray if isinstance(value, Array) else type(abstract.example(value))

    def truth(self, value: Any, negated: bool = False) -> Any:
        return abstract.negation(abstract.truth(value)) if negated else abstract.truth(value)

    def compare(self, name: str, left: tuple[Any, ...], right: tuple[Any, ...]) -> Any:
        result: Any = name.endswith("equal")
        for pair in reversed(list(zip(left, right, strict=True))):
            equal, holds = (abstract.truth(abstract.compare((how,), *pair)) for how in ("equal", name))
            result = result if equal is True else holds if equal is False else abstract.join(result, holds)
        return result

    def _note(self, key: Key, value: Any, is_written: bool = False) -> None:
        # Values that have no join are in a field that is never assigned.
        with contextlib.suppress(TypeError, ValueError, KeyError, AttributeError):
            # The only arrays that can be assigned to a field are tiles.
            if is_written or not abstract.holds(value, Array):
                self._seen[key] = abstract.join(self._seen.get(key, forget(value)), forget(value))

    def kept(self, key: Key, value: Any) -> Any:
        if value is not ABSENT:
            self._note(key, value)
        self.touches += key in self._known
        return Unknown(_Cell(key)) if key in self._known else None if value is ABSENT else value

    def read(self, held: Any) -> Any:
        return self._known[held.kind.key] if isinstance(held, Unknown) and isinstance(held.kind, _Cell) else held

    def write(self, key: Key, held: Any, value: Any) -> None:
        self._assigned.add(key)
        self.touches += 1
        self._note(key, value, is_written=True)

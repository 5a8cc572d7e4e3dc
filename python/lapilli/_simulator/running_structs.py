"""How the simulator keeps assigned fields, and calls special methods, while a kernel runs."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._language.running import work_item
from .._language.structs import ABSENT
from . import functions, operations, structs


class ImplicitCall(NamedTuple):
    """A call that an operator, a property or a constructor makes, as type inference saw it."""

    lines: range
    """Those of the statement that makes it."""
    function: Any
    suits: Callable[[tuple[Any, ...]], bool]
    typing: operations.Typing


@dataclass
class Box:
    value: Any

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass
class Running:
    """What type inference found of a kernel's structs."""

    field_types: dict[structs.Key, Any] = field(default_factory=dict)
    calls: list[ImplicitCall] = field(default_factory=list)

    def call(self, function: Any, *args: Any) -> Any:
        frame = sys._getframe()
        while frame.f_back and frame.f_code is not work_item().function:
            frame = frame.f_back
        # A loop is typed several times, and the last is what counts.
        suiting = [own for own in reversed(self.calls) if own.function is function and own.suits(args)]
        chosen = max(suiting, key=lambda own: frame.f_lineno in own.lines, default=None)
        return operations.callee(function, ((frame.f_lineno, 0),), chosen and chosen.typing)(*args)

    def outside(self, value: Any) -> Any:
        return operations.captured(value)

    def class_of(self, value: Any) -> type:
        return np.ndarray if isinstance(value, np.ndarray) else type(value)

    def truth(self, value: Any, negated: bool = False) -> bool:
        return bool(operations.truth(value)) != negated

    def compare(self, name: str, left: tuple[Any, ...], right: tuple[Any, ...]) -> bool:
        differing = next((pair for pair in zip(left, right, strict=True) if not functions.binary("equal", *pair)), None)
        return name.endswith("equal") if differing is None else bool(functions.binary(name, *differing))

    def kept(self, key: structs.Key, value: Any) -> Any:
        if key not in self.field_types:
            return None if value is ABSENT else value
        box = Box(kind(0) if isinstance(kind := self.field_types[key], type) else None)
        if value is not ABSENT:
            self.write(key, box, value)
        return box

    def read(self, held: Any) -> Any:
        return held.value if isinstance(held, Box) else held

    def write(self, key: structs.Key, held: Any, value: Any) -> None:
        held.value = operations.promote(value, self.field_types[key])

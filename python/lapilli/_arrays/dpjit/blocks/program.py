"""What one kernel computes, as a list of instructions over a space of positions.

The space's *inner* axes are those that its reductions run along. Each position along the other, *outer*, axes is a *row*.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...._jit.order import Shape
from ...folding import Fold
from .graph import Index, Node, Slot

PART = -1
"""The axis that counts the parts of a row which several groups share."""


class Access(NamedTuple):
    """The element of an array's memory for each position. The strides are in bytes, for the axes that it moves along."""

    holder: Node
    offset: int
    strides: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, holder: Node, offset: int, strides: Shape, index: Index) -> "Access":
        pairs = list(zip(index, strides, strict=True))
        moving = sorted((own.axis, own.step * stride) for own, stride in pairs if own.axis is not None and stride)
        return cls(holder, offset + sum(own.start * stride for own, stride in pairs), tuple(moving))

    def stride(self, axis: int) -> int:
        return dict(self.strides).get(axis, 0)

    def span(self, extents: list[int]) -> tuple[int, int]:
        """The offsets of its first byte, and of the one after its last."""
        reaches = [(extents[axis] - 1) * stride for axis, stride in self.strides]
        low, high = sum(min(own, 0) for own in reaches), sum(max(own, 0) for own in reaches)
        return self.offset + low, self.offset + high + self.holder.dtype.itemsize


@dataclass(frozen=True)
class Load:
    access: Access


@dataclass(frozen=True)
class Argument:
    """A number. Constants are compared by their bits."""

    key: Slot | tuple[np.dtype[Any], bytes]
    value: Slot | np.generic = field(compare=False)


@dataclass(frozen=True)
class Apply:
    function: Callable[..., Any]
    operands: tuple[int, ...]


@dataclass(frozen=True)
class Total:
    """Combines a value over the inner axes."""

    fold: Fold
    operand: int


Instruction = Load | Argument | Apply | Total
"""It names an earlier instruction by its place in the list."""


@dataclass
class Program:
    extents: list[int]
    inner: tuple[int, ...] | None = None
    """None until a reduction has decided them."""
    model: Access | None = None
    """The order of the axes in memory is taken from this."""
    instructions: dict[Instruction, int] = field(default_factory=dict)
    stores: list[tuple[Access, int]] = field(default_factory=list)

    def add(self, instruction: Instruction) -> int:
        """Equal instructions are one."""
        return self.instructions.setdefault(instruction, len(self.instructions))

    @property
    def outer(self) -> tuple[int, ...]:
        return tuple(axis for axis, extent in enumerate(self.extents) if extent > 1 and axis not in (self.inner or ()))

    @property
    def loads(self) -> list[Access]:
        return [own.access for own in self.instructions if isinstance(own, Load)]

    def merged(self, axes: tuple[int, ...]) -> list[tuple[int, int]]:
        """An axis and an extent for each run of axes that is contiguous in every access, with the fastest last."""
        accesses = [*self.loads, *(access for access, _ in self.stores)]
        model = self.model or accesses[-1]
        runs: list[tuple[int, int]] = []
        for axis in sorted(axes, key=lambda axis: -abs(model.stride(axis))):
            extent = self.extents[axis]
            if runs and all(own.stride(runs[-1][0]) == own.stride(axis) * extent for own in accesses):
                extent *= runs.pop()[1]
            runs.append((axis, extent))
        return runs

    def runs_across(self, access: Access | None) -> bool:
        """Whether neighbours in memory lie in different rows."""
        finest = min(access.strides if access else (), key=lambda own: abs(own[1]), default=None)
        return finest is not None and finest[0] not in (self.inner or ())

    def count(self, axes: tuple[int, ...] | None) -> int:
        return math.prod(self.extents[axis] for axis in axes or ())

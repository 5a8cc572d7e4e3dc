"""The arrays of a block, as a graph of operations that have not run. A node never changes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...._jit.order import Shape
from ...folding import Fold


class UntraceableError(Exception):
    """The block does something that a plan cannot, so it must run as it was written."""


class Step(NamedTuple):
    """The position `start + step * p` along an axis, where `p` is the position along `axis` of another space."""

    axis: int | None
    start: int = 0
    step: int = 1


Index = tuple[Step, ...]
"""Maps the positions of some space to those of an array, with an entry for each axis of the array."""

FIRST = Step(None)


class Home(NamedTuple):
    """A device's index, and a kind of memory."""

    device: int
    usm_type: str


@dataclass(frozen=True)
class Slot:
    """A value that may differ from call to call, by its place in the list that a call fills."""

    place: int


@dataclass(frozen=True, eq=False)
class Number:
    value: Slot | np.generic


@dataclass(frozen=True, eq=False)
class Node:
    """An array. One that is computed gets these strides if it has to be stored."""

    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]
    home: Home
    is_scalar: bool = field(default=False, kw_only=True)
    """Whether NumPy would give a scalar, rather than an array with no axes."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sources(self) -> "tuple[Node, ...]":
        return ()


@dataclass(frozen=True, eq=False)
class Input(Node):
    slot: Slot
    is_writable: bool


@dataclass(frozen=True, eq=False)
class Map(Node):
    """A function of numbers, applied to operands that broadcast."""

    function: Callable[..., Any]
    operands: tuple[Node | Number, ...]

    @property
    def sources(self) -> tuple[Node, ...]:
        return tuple(operand for operand in self.operands if isinstance(operand, Node))


@dataclass(frozen=True, eq=False)
class Reduction(Node):
    """The operand has the fold's dtype, and more than one element along each of `axes`."""

    fold: Fold
    operand: Node
    axes: tuple[int, ...]
    kept: Index
    """Maps the result's positions to the first element of each row of the operand."""

    @property
    def sources(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(frozen=True, eq=False)
class View(Node):
    """The base is not itself a view. With no `index`, as after most reshapes, the base must be stored to be read."""

    base: Node
    offset: int
    index: Index | None

    @property
    def sources(self) -> tuple[Node, ...]:
        return (self.base,)


def base_of(node: Node) -> Node:
    return node.base if isinstance(node, View) else node


def identity(shape: Shape) -> Index:
    return tuple(Step(axis) if extent > 1 else FIRST for axis, extent in enumerate(shape))


def broadcast(index: Index, shape: Shape) -> Index:
    """The index of an operand of this shape, given that of the result."""
    own = index[len(index) - len(shape) :]
    return tuple(step if extent > 1 else FIRST for step, extent in zip(own, shape, strict=True))


def composed(first: Index, second: Index) -> Index:
    """Maps as `first` does, and then as `second` does."""

    def through(own: Step) -> Step:
        if own.axis is None:
            return own
        axis, start, step = first[own.axis]
        return Step(axis, own.start + own.step * start, 1 if axis is None else own.step * step)

    return tuple(map(through, second))


def in_order(roots: list[Node]) -> Iterator[Node]:
    """Every node that the roots depend on, each after its sources."""
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((source, False) for source in reversed(node.sources))]

"""The values of the dependence analysis: arrays, views of them, and the sets of elements that a view may cover.

A value is one of the classes here, an `Affine` for an integer, a tuple or slice of values, or an object of the host.
Whatever cannot be followed exactly becomes `Unknown`, which errs towards covering more elements.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._jit.views import address_of
from ..array import ndarray
from .affine import Affine

# NumPy's exact test of overlap can take exponential time. This allows for any two slices of one array.
_OVERLAP_EFFORT = 10_000


def located(array: Any) -> tuple[int, Any]:
    """The identity of an array's buffer and the array within it. NumPy's own memory counts as one buffer, 0."""
    if isinstance(array, np.ndarray) and (own := ndarray._adopted(array)) is not None:
        array = own
    if not isinstance(array, ndarray):
        return 0, array
    return (0, array._simulated()) if array._is_simulated else (id(array._memory), array)


class Root:
    """An array from outside the loop."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self._buffer, own = located(array)
        self.layout: NDArray[Any] = own._layout() if isinstance(own, ndarray) else own
        self.is_writable: bool = array.flags.writeable
        self.key = (self._buffer, address_of(self.layout), array.shape, array.strides, array.dtype)

    def overlaps(self, other: "Root") -> bool:
        if self._buffer != other._buffer:
            return False
        try:
            return np.shares_memory(self.layout, other.layout, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    @property
    def has_distinct_elements(self) -> bool:
        """Whether different indices name different memory, which strides of zero, for one, prevent."""
        reach = self.layout.itemsize
        for stride, extent in sorted(zip(map(abs, self.layout.strides), self.layout.shape, strict=True)):
            if extent > 1 and stride < reach:
                return False
            reach += stride * (extent - 1)
        return True


@dataclass(frozen=True)
class Lookup:
    """The integer `table[position]`, or for a segment, any in `range(table[position], table[position + 1])`."""

    table: Root
    position: Affine
    is_segment: bool = False


@dataclass(frozen=True)
class Claimed:
    """The old value of a counter that an explicit atomic has moved. As an index, it is taken to belong to one iteration."""


Index = Affine | Lookup | Claimed


@dataclass(frozen=True)
class Region:
    """Some elements of an array, by an index for each of its axes, and perhaps only one field of them."""

    root: Root
    indices: tuple[Index, ...]
    field: str | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        whole = self.root.layout.dtype
        return whole if self.field is None else whole[self.field]

    @property
    def is_claimed(self) -> bool:
        return any(isinstance(index, Claimed) for index in self.indices)


@dataclass(frozen=True)
class Unknown:
    """A number, a private array, or any part of these regions. If it is opaque, it may be a tuple or an object too."""

    regions: frozenset[Region] = frozenset()
    is_opaque: bool = False


@dataclass(frozen=True)
class Items:
    """An iterable, by a value that stands for each of its items, and about how many there are."""

    item: Any
    count: int


@dataclass(frozen=True)
class _Axis:
    """An axis of a view, which moves along an axis of its root unless `None` made it."""

    along: int | None
    step: int
    extent: int
    is_exact: bool = True
    """If not, the extent is an upper bound."""


@dataclass(frozen=True)
class View:
    """An array whose first element is `origin`."""

    origin: Region
    axes: tuple[_Axis, ...]

    @staticmethod
    def of(root: Root) -> "View":
        axes = tuple(_Axis(axis, 1, extent) for axis, extent in enumerate(root.layout.shape))
        return View(Region(root, (Affine.of(0),) * len(axes)), axes)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(Affine.of(axis.extent) if axis.is_exact else Unknown() for axis in self.axes)

    @property
    def is_exact(self) -> bool:
        return all(axis.is_exact for axis in self.axes)

    def region(self) -> Region:
        origin = self.origin
        for axis in self.axes:
            origin = self._moved(origin, axis, Affine.below(axis.extent))
        return origin

    def blurred(self) -> Unknown:
        return Unknown(frozenset({self.region()}))

    def field(self, name: str) -> "View | Unknown":
        fields: Any = self.origin.dtype.fields or {}
        if name not in fields or self.origin.field is not None:
            return self.blurred()
        view = View(dataclasses.replace(self.origin, field=name), self.axes)
        return view.blurred() if view.origin.dtype.shape else view

    def __getitem__(self, key: Any) -> "View | Unknown":
        """A single element is a view with no axes."""
        if isinstance(key, str):
            return self.field(key)
        parts = key if isinstance(key, tuple) else (key,)
        origin, kept, rest = self.origin, list[_Axis](), list(self.axes)
        for place, part in enumerate(parts):
            later = parts[place + 1 :]
            if part is None:
                kept.append(_Axis(None, 0, 1))
            elif part is Ellipsis and all(each is None or _takes_one_axis(each) for each in later):
                skipped = max(0, len(rest) - sum(each is not None for each in later))
                kept, rest = kept + rest[:skipped], rest[skipped:]
            elif not rest or not _takes_one_axis(part):
                return View(origin, (*kept, *rest)).blurred()
            elif not isinstance(part, slice):
                axis = rest.pop(0)
                origin = self._moved(origin, axis, self._position(axis, part))
            elif (sliced := _sliced(rest[0], part)) is None:
                return View(origin, (*kept, *rest)).blurred()
            else:
                origin = self._moved(origin, rest.pop(0), sliced[0])
                kept.append(sliced[1])
        return View(origin, (*kept, *rest))

    def _position(self, axis: _Axis, index: Any) -> Index:
        """Where an index lands on an axis. One that is out of bounds raises, and so lands nowhere."""
        if isinstance(index, Claimed):
            return index
        if isinstance(index, Lookup) and axis in View.of(self.origin.root).axes:
            return index
        if not isinstance(index, Affine) or (index.low < 0 and not axis.is_exact):
            return Affine.below(axis.extent)
        wraps = Affine.of(0) if index.low >= 0 else Affine.of(1) if index.high < 0 else Affine.below(2)
        return (index + wraps * axis.extent).within(0, axis.extent - 1)

    @staticmethod
    def _moved(origin: Region, axis: _Axis, position: Index) -> Region:
        if axis.along is None:
            return origin
        indices = list(origin.indices)
        start = indices[axis.along]
        assert isinstance(start, Affine)
        indices[axis.along] = start + position * axis.step if isinstance(position, Affine) else position
        return Region(origin.root, tuple(indices), origin.field)


def _takes_one_axis(index: Any) -> bool:
    if isinstance(index, Unknown):
        return not index.is_opaque
    return not index.axes if isinstance(index, View) else isinstance(index, Affine | Lookup | Claimed | slice)


def _sliced(axis: _Axis, bounds: slice) -> tuple[Affine, _Axis] | None:
    """Where a slice starts, and the axis that it leaves. None if that is not known."""
    parts = (bounds.start, bounds.stop, bounds.step)
    if axis.is_exact and all(part is None or (isinstance(part, Affine) and not part.terms) for part in parts):
        if bounds.step == Affine.of(0):
            return None
        chosen = range(axis.extent)[slice(*(part and part.constant for part in parts))]
        return Affine.of(chosen.start), _Axis(axis.along, axis.step * chosen.step, len(chosen))
    start, stop = bounds.start or Affine.of(0), bounds.stop
    if bounds.step is not None or not isinstance(start, Affine) or start.low < 0:
        return None
    stop = stop if isinstance(stop, Affine) and stop.low >= 0 else Affine.of(axis.extent)
    return start, _Axis(axis.along, axis.step, (stop - start).high, is_exact=False)


def regions_in(value: Any) -> Iterator[Region]:
    if isinstance(value, View):
        yield value.region()
    elif isinstance(value, Unknown):
        yield from value.regions
    elif isinstance(value, Items):
        yield from regions_in(value.item)
    elif isinstance(value, tuple):
        for item in value:
            yield from regions_in(item)


def is_opaque(value: Any) -> bool:
    return value.is_opaque if isinstance(value, Unknown) else not isinstance(value, Affine | Lookup | Claimed | View)


def any_of(*values: Any) -> Unknown:
    """What is known of a value that may be any of these, or be made from their parts."""
    return Unknown(frozenset(regions_in(values)), any(map(is_opaque, values)))

"""Decides how much of a loop nest can run in parallel and still give the serial result.

Two accesses conflict if different iterations may make them to one element, and one of them writes. Conflicts between
updates that commute are made safe by atomics. Any other conflict makes inner loops serial, or failing that, all of them.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import atomics
from .accesses import Access, Interpreter, Kind
from .affine import Affine, Equation, Variable, can_hold_between_iterations
from .regions import Lookup, Region, Root
from .updates import Update

# Inner loops with up to this many iterations run serially in preference to atomics, since that is exact and repeatable.
_SHORT_INNER_LOOPS = 1024


@dataclass(frozen=True)
class IndexCheck:
    """A property of an index array on which a schedule relies. It is tested before each launch."""

    table: Root
    is_segments: bool
    extent: int
    """That of the axis which the table indexes."""

    def holds(self) -> bool:
        """Segments must ascend, and other indices must differ."""
        table = self.table.array
        if self.is_segments:
            return bool((table[:1] >= 0).all() & (table[1:] >= table[:-1]).all())
        if not 0 < table.size <= self.extent:
            return False
        is_hit = np.zeros_like(table, bool, shape=self.extent)
        is_hit[table.astype(np.int64, copy=False) % self.extent] = True
        return int(np.count_nonzero(is_hit)) == int(table.size)


@dataclass(frozen=True)
class Schedule:
    depth: int
    """How many loops of the nest, from the outside, are parallel."""
    atomic: frozenset[Update] = frozenset()
    checks: frozenset[IndexCheck] = frozenset()


@dataclass(frozen=True)
class Conflict:
    writer: Access
    other: Access

    @property
    def is_between_updates(self) -> bool:
        return self.writer.kind is self.other.kind is Kind.UPDATE

    @property
    def commutes(self) -> bool:
        a, b, dtype = self.writer.update, self.other.update, self.writer.region.dtype
        if a is None or b is None or a.family != b.family or dtype != self.other.region.dtype:
            return False
        return atomics.can_replace(a, dtype) and atomics.can_replace(b, dtype)


def atomic_updates(conflicts: list[Conflict]) -> frozenset[Update]:
    return frozenset(each.writer.update for each in conflicts if each.writer.update and each.commutes)


class Dependences:
    def __init__(self, body: Interpreter, counters: list[Affine]) -> None:
        self._identities, self._counters = body.identities, counters
        accesses = list(dict.fromkeys(body.accesses))
        roots = {access.region.root for access in accesses}
        written = {access.region.root for access in accesses if access.kind is not Kind.READ}
        overlapping = {(a, b) for a in written for b in roots if a is b or a.overlaps(b)}
        self._conflicts: dict[int, list[Conflict]] = {}
        self._changing = {root for _, root in overlapping}
        self._pairs = [
            Conflict(a, b)
            for a, b in itertools.product((each for each in accesses if each.kind is not Kind.READ), accesses)
            if (a.region.root, b.region.root) in overlapping and not _is_harmless(a, b)
        ]

    def schedules(self) -> list[Schedule]:
        """The parallel schedules that give the serial result if their checks hold, best first."""
        found: list[Schedule] = []
        for depth in range(len(self._counters), 0, -1):
            conflicts = self.conflicts(depth)
            checks = {each: self._check_for(each, depth) for each in conflicts if not each.commutes}
            if all(checks.values()):
                found.append(Schedule(depth, atomic_updates(conflicts), frozenset(filter(None, checks.values()))))
        return sorted(found, key=self._cost)

    def _cost(self, schedule: Schedule) -> tuple[bool, bool]:
        extents = [counter.high + 1 for counter in self._counters]
        parallel, serial = math.prod(extents[: schedule.depth]), math.prod(extents[schedule.depth :])
        return serial > max(_SHORT_INNER_LOOPS, parallel), bool(schedule.atomic or schedule.checks)

    def conflicts(self, depth: int) -> list[Conflict]:
        if depth not in self._conflicts:
            pairs = self._pairs
            self._conflicts[depth] = [
                each for each in pairs if self._may_meet(each.writer.region, each.other.region, depth)
            ]
        return self._conflicts[depth]

    def _may_meet(self, a: Region, b: Region, depth: int, *further: Equation) -> bool:
        counters: set[Variable] = set().union(*(counter.variables for counter in self._counters[:depth]))
        if a.root is not b.root or not a.root.has_distinct_elements:
            return bool(counters)
        if _are_apart(a, b):
            return False
        pairs = zip(a.indices, b.indices, strict=True)
        equations = [(x, y) for x, y in pairs if isinstance(x, Affine) and isinstance(y, Affine)]
        return can_hold_between_iterations([*equations, *further, *self._identities], counters)

    def _check_for(self, conflict: Conflict, depth: int) -> IndexCheck | None:
        """The check under which `x[p[i]]` conflicts no more than `x[i]` would, if that resolves the conflict."""
        a, b = conflict.writer.region, conflict.other.region
        for x, y, extent in zip(a.indices, b.indices, a.root.layout.shape, strict=False):
            if not isinstance(x, Lookup) or not isinstance(y, Lookup) or x.table in self._changing:
                continue
            is_alike = x.table is y.table and x.is_segment == y.is_segment
            if is_alike and not self._may_meet(a, b, depth, (x.position, y.position)):
                return IndexCheck(x.table, x.is_segment, extent)
        return None


def _are_apart(a: Region, b: Region) -> bool:
    """Whether two regions of one array are in fields that share no byte."""
    if a.field is None or b.field is None:
        return False
    fields: Any = a.root.layout.dtype.fields
    first, second = sorted((fields[a.field], fields[b.field]), key=lambda field: field[1])
    return bool(first[1] + first[0].itemsize <= second[1])


def _is_harmless(a: Access, b: Access) -> bool:
    """Explicit atomics and the slots that they claim are the user's to order, and stores of one literal leave the same bytes in any order."""
    if a.region.is_claimed and b.region.is_claimed and not Conflict(a, b).commutes:
        return a.region.root is b.region.root
    is_same_store = a.constant is not None and a.constant == b.constant
    return a.kind is b.kind is Kind.ATOMIC or (
        is_same_store and a.region.root is b.region.root and a.region.field == b.region.field
    )

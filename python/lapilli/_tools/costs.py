"""Turns the counts of a sampled run into figures for each line of a kernel, and into advice."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .._native import Count, Sample
from .source import Where

# An access is worth a finding if it takes more than this many times the least passes. Rows of three take three times as
# many sectors, but the caches make up for that.
_SPREAD, _CONFLICTS, _TURNS = 3, 1.5, 3
# Idle lanes are worth one if they are this share of a line's, and this share of the whole kernel's.
_IDLE_IN_LINE, _IDLE_IN_KERNEL = 0.4, 0.04
# Barriers are worth one if there are this many for each access to global memory.
_BARRIERS_PER_ACCESS = 0.5


@dataclass(frozen=True)
class Line:
    """What one line of source costs. Counts are for the whole launch, and a ratio is None if it does not apply."""

    function: str
    line: int
    operations: int
    """On floats. A multiply-add is two, and a math function is one."""
    float64_operations: int
    bytes: int
    """Read from and written to global memory, whether or not a cache has them."""
    coalescing: float | None
    """The sectors of global memory that the accesses need, as a share of those that they touch."""
    bank_conflicts: float | None
    """The passes through shared memory, over the least that would do. So 1 means no conflict."""
    idle: float | None
    """The share of a subgroup's lanes that have nothing to do."""
    checks: int
    barriers: int
    findings: list[str]


def _ratio(counts: list[Count]) -> float | None:
    return sum(count.passes for count in counts) / sum(count.least_passes for count in counts) if counts else None


def _slots(counts: list[Count], lanes: int) -> tuple[int, int]:
    """The instructions that lanes were given, and those that the lanes ran."""
    return (
        sum(count.instructions * count.requests * lanes for count in counts),
        sum(count.instructions * count.lanes for count in counts),
    )


class Costs:
    """The costs of one launch."""

    def __init__(self, sample: Sample) -> None:
        assert sample.compiled
        self.compiled, self._counts = sample.compiled, sample.counts
        # In a kernel over tiles, what each lane does is the compiler's choice, and the sampled run makes another.
        self._shows_lanes = self.compiled.grid.kind != "Tiles"
        self._lanes = sample.lanes if self._shows_lanes else 1
        self._scale = sample.groups[1] / sample.groups[0]
        self._items = math.prod(self.compiled.grid.global_size)
        self._all_slots = _slots(self._counts, self._lanes)[0]
        by_line: dict[Where, list[Count]] = defaultdict(list)
        for count in self._counts:
            by_line[count.line].append(count)
        # Barriers cost as a whole, so the finding goes to the one that is passed most often.
        barriers = [count for count in self._counts if count.kind == "barrier" and self._shows_lanes]
        self._busiest_barrier = max(barriers, key=lambda count: count.lanes).line if barriers else None
        names = [source[0] for source in self.compiled.sources]
        self.lines = {where: self._line(names[where[0]], where, by_line[where]) for where in sorted(by_line)}
        self.operations = sum(line.operations for line in self.lines.values())
        self.float64_operations = sum(line.float64_operations for line in self.lines.values())
        self.bytes = self._least_bytes()

    def _least_bytes(self) -> int:
        """What must move between memory and the caches: an element counts once as read, and once as written."""
        asked: dict[tuple[str, int, str], float] = defaultdict(float)
        for count in self._counts:
            if count.array_bytes is not None:
                for way in ("read", "write") if count.kind == "atomic" else (count.kind,):
                    asked[count.array, count.array_bytes, way] += self._scale * count.lanes * count.size
        return round(sum(min(total, held) for (_, held, _), total in asked.items()))

    def _total(self, counts: list[Count], each: str) -> int:
        return round(self._scale * sum(count.lanes * getattr(count, each) for count in counts))

    def _times(self, counts: list[Count]) -> int:
        return round(self._scale * sum(count.lanes for count in counts))

    def _line(self, function: str, where: Where, counts: list[Count]) -> Line:
        in_global = [count for count in counts if count.array_bytes is not None]
        plain = [count for count in counts if count.kind in ("read", "write") and self._lanes > 1]
        spread = _ratio([count for count in plain if count.array_bytes is not None])
        given, ran = _slots(counts, self._lanes)
        return Line(
            function,
            where[1],
            operations=self._total(counts, "flops"),
            float64_operations=self._total(counts, "doubles"),
            bytes=self._total(in_global, "size"),
            coalescing=spread and 1 / spread,
            bank_conflicts=_ratio([count for count in plain if count.array_bytes is None]),
            idle=1 - ran / given if given and self._lanes > 1 else None,
            checks=self._total(counts, "checks"),
            barriers=self._times([count for count in counts if count.kind == "barrier"]),
            findings=list(
                dict.fromkeys([*_of_accesses(counts if self._shows_lanes else []), *self._of_work(where, counts)])
            ),
        )

    def _of_work(self, where: Where, counts: list[Count]) -> Iterator[str]:
        given, ran = _slots(counts, self._lanes)
        if self._shows_lanes and given - ran > max(_IDLE_IN_LINE * given, _IDLE_IN_KERNEL * self._all_slots):
            yield (
                f"Idle lanes: {1 - ran / given:.0%} have nothing to do here, so try giving this work to neighbouring "
                "work-items, which lets whole subgroups skip it."
            )
        if any(count.doubles for count in counts):
            yield "float64: most GPUs are many times slower at it, so try float32 arrays, and `np.float32` of integers and Python floats."
        if any(count.checks for count in counts):
            yield (
                "A check remains: try an index or a divisor that the launch's shapes settle, "
                "or bound it with `min`, `%` or `&`."
            )
        if where == self._busiest_barrier:
            barriers = self._times([count for count in self._counts if count.kind == "barrier"])
            accesses = self._times([count for count in self._counts if count.array_bytes is not None])
            if barriers > max(self._items * 2, _BARRIERS_PER_ACCESS * accesses):
                yield (
                    f"Barriers: a work-item waits at {barriers / self._items:.3g} for its {accesses / self._items:.2g} "
                    "accesses to global memory, so try giving it more elements, and `lp.subgroup` operations in place of a tree."
                )


def _of_accesses(counts: list[Count]) -> Iterator[str]:
    for count in counts:
        if count.kind not in ("read", "write", "atomic"):
            continue
        excess = count.passes / count.least_passes
        taken, least = (f"{passes / count.requests:.3g}" for passes in (count.passes, count.least_passes))
        access = f"a subgroup's {count.kind} of `{count.array}`"
        if count.kind == "atomic":
            if excess > _TURNS:
                yield (
                    f"Contention: {taken} lanes take turns at one element of `{count.array}`, "
                    "so try combining their values first, as `lp.subgroup.sum` does."
                )
        elif count.array_bytes is None:
            if excess > _CONFLICTS:
                yield (
                    f"Bank conflicts: {access} takes {taken} passes where {least} would do, so try padding its rows "
                    "by one element, or giving neighbouring work-items neighbouring elements."
                )
        elif excess > _SPREAD:
            yield (
                f"Uncoalesced: {access} touches {taken} sectors where {least} would do, so try giving neighbouring "
                "work-items neighbouring elements, through a tile in shared memory if another access needs them as they are."
            )

"""Where a device's time goes, and how that compares with what the device can do."""

import contextlib
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .. import _native
from .._display import Display, Row, parts_html, table
from .._jit import compile_log
from .._jit.devices import Device, get_device
from . import peaks
from .costs import Costs, Line
from .roofline import Point, roofline, si
from .source import annotated, source_rows
from .usage import size_text

_KEPT_TIMES = 1000
# For each launch as it is spelled, and its argument types: the typing that was last profiled, its mean time, and the mean
# time of the one before.
_profiled: dict[tuple[str, int], tuple[int, float, float | None]] = {}


@dataclass
class Activity:
    """The launches or copies of one kind in a profile."""

    what: str
    times: list[float] = field(default_factory=list)
    """In seconds."""
    earlier: float | None = None
    """The mean time before the kernel, a helper or a captured value last changed."""
    bytes: int | None = None
    """The least that one of them moves between memory and the caches. The counts are None if it was not sampled."""
    operations: int | None = None
    share_of_peak: float | None = None
    """The least time that the device's measured peaks allow, over the mean time."""
    limit: str = ""
    """Which peak that is, "memory" or "arithmetic"."""
    lines: list[Line] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sum(self.times) / len(self.times)

    def _cells(self) -> list[str]:
        def rate(count: int | None, unit: str) -> str:
            return si(count / self.seconds, unit) if count and self.seconds else ""

        return [
            self.what,
            str(len(self.times)),
            f"{1e3 * sum(self.times):.3f}",
            f"{1e3 * self.seconds:.3f}",
            rate(self.bytes, "B/s"),
            rate(self.operations, "FLOP/s"),
            f"{share:.{int(share < 0.1)}%} of {self.limit}" if (share := self.share_of_peak) else "",
            f"{self.seconds / self.earlier - 1:+.0%} from {1e3 * self.earlier:.3f} ms" if self.earlier else "",
        ]


class profile(Display):
    """`with lp.profile() as times:` measures each launch and copy in the block by the device's clock.

    Bytes and operations come from a sampled run of each kind of launch. With `lines`, they are shown on the source.
    """

    def __init__(self, lines: bool = False) -> None:
        super().__init__([])
        self._shows_lines = bool(lines)
        self._peaks: dict[Device, dict[str, float]] = {}
        self.events: list[tuple[str, float]] = []
        """What ran, in order, with its seconds."""
        self.activities: list[Activity] = []
        self.compile_seconds = 0.0

    @property
    def lines(self) -> list[Line]:
        """The costs of each line of each launch."""
        return [line for activity in self.activities for line in activity.lines]

    def __enter__(self) -> Self:
        if (index := get_device().index) is not None:
            # The launches that measure a device on its first use are not the user's.
            _native.measure_device(index)
        _native.synchronize()
        _native.start_profile(self._shows_lines, samples=True)
        self.compile_seconds = -compile_log.compile_stats().seconds
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            _native.interrupt()
        rows, samples = _native.finish_profile()
        self.compile_seconds += compile_log.compile_stats().seconds
        groups: dict[tuple[str, int, int], Activity] = {}
        for row in rows:
            what = row.what if row.typing else f"{row.what} of {size_text(row.bytes)}"
            self.events.append((what, row.seconds))
            key = (what, row.typing.family, row.typing.serial) if row.typing else (what, 0, 0)
            groups.setdefault(key, Activity(what, bytes=row.bytes or None)).times.append(row.seconds)
        for key, activity in groups.items():
            activity.earlier = _earlier_time(*key, activity.seconds)
        self.activities = list(groups.values())
        details: list[Row] = []
        points: dict[Device, list[Point]] = {}
        for sample in samples if kind is None else []:
            if sampled := groups.get((sample.what, sample.typing.family, sample.typing.serial)):
                details += self._add(sample, sampled, points.setdefault(get_device(sample.device), []))
        summary = self._summary()
        self._rows = [*summary, *details]
        plots = [
            roofline(
                own,
                self._peaks[device]["memory"],
                {name: peak for name, peak in self._peaks[device].items() if name != "memory"},
            )
            for device, own in points.items()
            if own
        ]
        self._page = parts_html(summary) + "".join(plots) + parts_html(details)
        if kind is None:
            _native.synchronize()  # Raises the block's fault, if it had one.

    def _summary(self) -> list[Row]:
        heading = [
            "what",
            "times",
            "total ms",
            "each ms",
            "bytes",
            "operations",
            "of the peak",
            "against the previous definition",
        ]
        cells = [activity._cells() for activity in self.activities]
        used = [column for column in range(len(heading)) if column < 4 or any(row[column] for row in cells)]
        numeric = [place for place, column in enumerate(used) if 0 < column < 7]
        rows = table([heading[column] for column in used], ([row[column] for column in used] for row in cells), numeric)
        total = sum(seconds for _, seconds in self.events)
        rows.append(
            [(f"Device: {1e3 * total:.3f} ms. Compiling, on the host: {1e3 * self.compile_seconds:.1f} ms.", "comment")]
        )
        for device, own in self._peaks.items():
            listed = (
                si(peak, "B/s") if name == "memory" else f"{si(peak, 'FLOP/s')} in {name}" for name, peak in own.items()
            )
            rows.append([(f"Measured peaks of {device.name}: {', '.join(listed)}.", "comment")])
        return rows

    def _add(self, sample: _native.Sample, activity: Activity, points: list[Point]) -> list[Row]:
        """Fills in what a sampled run tells of an activity, and gives the rows to show for it."""
        if sample.problem:
            return [[(f"{sample.what} has no counts: {sample.problem}", "note")]]
        if not sample.counts:
            return []
        costs = Costs(sample)
        activity.lines = list(costs.lines.values())
        if not sample.was_cut_short and costs.bytes and activity.seconds:
            activity.bytes, activity.operations = costs.bytes, costs.operations
            # Without the memory to measure the peaks, the times still stand.
            with contextlib.suppress(MemoryError):
                self._compare_with_peaks(get_device(sample.device), costs, activity)
                rates = (count / activity.seconds for count in (costs.bytes, costs.operations))
                points.append(Point(costs.compiled.sources[0][0], *rates))
        if self._shows_lines:
            return _by_line(sample, costs)
        findings = sum(len(line.findings) for line in activity.lines)
        return [
            [(f"`%%profile --lines` has {findings} finding{'s' * (findings > 1)} on {sample.what}.", "note")]
        ] * bool(findings)

    def _compare_with_peaks(self, device: Device, costs: Costs, activity: Activity) -> None:
        measured = {"memory": peaks.bytes_per_second(device)}
        usual = measured["float32"] = peaks.operations_per_second(device, np.float32)
        if costs.compiled.uses_matrix_units and "float16" in device.matrix_units:
            usual = measured["matrix units"] = peaks.matrix_operations_per_second(device)
        arithmetic = (costs.operations - costs.float64_operations) / usual
        if costs.float64_operations and "float64" in device.features:
            measured["float64"] = peaks.operations_per_second(device, np.float64)
            arithmetic += costs.float64_operations / measured["float64"]
        self._peaks.setdefault(device, {}).update(measured)
        least, activity.limit = max((costs.bytes / measured["memory"], "memory"), (arithmetic, "arithmetic"))
        activity.share_of_peak = least / activity.seconds


def _earlier_time(what: str, family: int, serial: int, mean: float) -> float | None:
    last_serial, last_mean, before = _profiled.pop((what, family), (serial, mean, None))
    before = before if serial == last_serial else last_mean
    _profiled[what, family] = (serial, mean, before)
    if len(_profiled) > _KEPT_TIMES:
        del _profiled[next(iter(_profiled))]
    return before


def _by_line(sample: _native.Sample, costs: Costs) -> list[Row]:
    def cells(line: Line) -> dict[str, str]:
        return {
            "float ops": si(line.operations) if line.operations else "",
            "float64": si(line.float64_operations) if line.float64_operations else "",
            "bytes": si(line.bytes) if line.bytes else "",
            "coalesced": f"{line.coalescing:.0%}" if line.coalescing else "",
            "conflicts": f"{line.bank_conflicts:.3g}x" if line.bank_conflicts else "",
            "idle": f"{line.idle:.0%}" if line.idle and line.idle >= 0.005 else "",
            "checks": si(line.checks) if line.checks else "",
        }

    every = {where: cells(line) for where, line in costs.lines.items()}
    names = [name for name in next(iter(every.values()), {}) if any(own[name] for own in every.values())]
    heading, *margins = table(names, ([own[name] for name in names] for own in every.values()), range(len(names)))
    notes = [(where, finding) for where, line in costs.lines.items() for finding in line.findings]
    width = len(heading[0][0])
    marked = {where: margin[0][0].ljust(width) for where, margin in zip(every, margins, strict=True)}
    how = f"{sample.groups[0]} of its {sample.groups[1]} groups, in subgroups of {sample.lanes}"
    warning = " A group took too long and was stopped, so only the ratios hold." * sample.was_cut_short
    return [
        [],
        [(sample.what, "heading"), (f": counts from {how}.{warning}", "comment")],
        heading,
        *annotated(costs.compiled, source_rows(costs.compiled), notes, marked),
    ]

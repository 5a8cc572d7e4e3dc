"""Decides how the rows of a kernel with reductions are divided among work-items.

A short row goes to one work-item, a longer one to some lanes of a subgroup or to a whole group, and where there are too few
rows to fill a device, each goes in parts to several groups. The choice depends only on the device and the layout, so a
sum's order is repeatable. The sizes for a GPU follow from its architecture, and have not been tuned by measurement.
"""

from dataclasses import dataclass

from ...._jit.devices import Device

_SHORT_ROW = 8
_PER_STEP = 16
"""The elements that a work-item loads before it uses any. That keeps enough loads in flight to hide their latency."""
_PER_ITERATION = 8
"""The same for a loop, which the compiler unrolls further."""
_HELD = 32
"""The most elements of a row that a work-item keeps in registers from one reduction to the next."""
_GROUP, _LARGEST_GROUP = 256, 512
_WIDE_BYTES = 16
_COALESCED_ROWS = 32
_BUSY_GROUPS, _BUSY_ITEMS = 128, 1 << 17
"""About what fills a large GPU."""
_FEW_STEPS, _MOST_STEPS = 8, 512
"""A row of more steps than the first is split if the device would be idle, and of more than the second, always."""
_PART_STEPS, _MOST_PARTS = 4, 2048
_CPU_STEPS = 128
"""On the CPU, both the steps of a part and the most of a row that is not split."""
_LONGEST_ALONE = _FEW_STEPS * _LARGEST_GROUP * _PER_STEP
"""The longest row that a lone group takes."""


@dataclass(frozen=True)
class Schedule:
    """In each of `steps`, each of a row's `lanes` work-items takes `unrolled` chunks of `width` neighbouring elements."""

    lanes: int = 1
    rows: int = 1
    """For each group."""
    is_across: bool = False
    """Whether neighbouring work-items take neighbouring rows, because those are neighbours in memory."""
    width: int = 1
    unrolled: int = 1
    steps: int = 1
    parts: int = 1


def divided_up(count: int, size: int) -> int:
    return -(-count // size)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _sharing(device: Device, rows: int, length: int, is_across: bool) -> tuple[int, int]:
    """The work-items for each row, and the rows for each group."""
    largest = min(_LARGEST_GROUP, 1 << device.max_group_items.bit_length() - 1)
    wanted = _power_of_two(divided_up(length, _PER_STEP))
    if length <= _SHORT_ROW or (is_across and (length <= _HELD or (rows >= _BUSY_ITEMS and wanted <= _MOST_STEPS))):
        return 1, 1
    if device.kind == "CPU":
        # The CPU runs a subgroup as one vector, and a barrier costs it more than reading a row again from its cache.
        together = min(_GROUP, _power_of_two(rows)) if is_across else 1
        return max(1, device.subgroup_size // together), together
    if is_across:
        together = min(_COALESCED_ROWS, _power_of_two(rows))
        lanes = min(wanted, largest // together)
    else:
        # Eight lanes read a whole cache line. Where a row is split anyway, smaller groups share out more evenly.
        largest = largest if length <= _LONGEST_ALONE else min(largest, _GROUP)
        together, lanes = 1, min(max(wanted, min(8, _power_of_two(length) // 4)), largest)
    return lanes, max(together, min(_GROUP, largest) // lanes)


def parts_for(device: Device, rows: int, length: int, is_across: bool) -> int:
    """How many groups should share each row. With more than one, another launch combines their totals."""
    lanes, together = _sharing(device, rows, length, is_across)
    steps = divided_up(length, lanes * _PER_STEP)
    few, each = (_CPU_STEPS, _CPU_STEPS) if device.kind == "CPU" and not is_across else (_FEW_STEPS, _PART_STEPS)
    if lanes * together == 1 or steps <= (few if rows < _BUSY_GROUPS * together else _MOST_STEPS):
        return 1
    return divided_up(steps, max(each, divided_up(steps, _MOST_PARTS)))


def suit_as_parts(length: int, piece: int) -> bool:
    """Whether the pieces of a row are each worth some lanes, and few enough for one group to combine their totals."""
    return piece >= _GROUP and length // piece <= _LONGEST_ALONE


def schedule_for(
    device: Device, rows: int, length: int, is_across: bool, run: int, itemsize: int, parts: int
) -> Schedule:
    """A row is made of runs of `run` elements, within which loads can be wide. `itemsize` is the largest element's."""
    lanes, together = _sharing(device, rows, length, is_across)
    width = 1
    if lanes > 1 and not is_across and device.kind != "CPU":
        width = min(max(1, _WIDE_BYTES // itemsize), 8, run & -run, _power_of_two(divided_up(length, lanes)))
    chunks = divided_up(length, lanes * width * parts)
    unrolled = chunks if chunks * width <= _HELD and parts == 1 else _PER_ITERATION // width
    return Schedule(lanes, together, is_across, width, unrolled, divided_up(chunks, unrolled), parts)

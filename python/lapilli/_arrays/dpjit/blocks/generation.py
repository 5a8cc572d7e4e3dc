"""Writes a program as a kernel. For `x - x.max(1, keepdims=True)`, with four lanes for each row of eight:

    def fused(a0, a1):
        item = local_id(0)
        lane = item % 4
        o0 = group_id(0) * 64 + item // 4
        v0_0 = a0[o0, lane]
        v0_1 = a0[o0, lane + 4]
        v1 = maximum(v0_0, v0_1)
        v1 = maximum(v1, shuffle_xor(v1, 1))
        v1 = maximum(v1, shuffle_xor(v1, 2))
        a1[o0, lane] = subtract(v0_0, v1)
        a1[o0, lane + 4] = subtract(v0_1, v1)

There is a pass over the row for each level of reductions, and one for the stores. A row that takes a single step stays
in registers between passes. A longer one is read again in each, by a loop. A work-item past the end of a row, or past the
last row, repeats the last one's loads and discards them, so that loads need no branches and barriers are uniform.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .... import shared, subgroup
from ...._jit.decorators import essential
from ...._jit.devices import Device
from ...._jit.order import Shape
from ...._language.atomic_ref import MemoryOrder, MemoryScope, atomic_fence
from ...._language.functions import Kernel
from ...._language.source.lookup import Source
from ...._language.source.rebuild import from_source
from ...._language.work_item import barrier, global_id, group_id, local_id
from ...._native import NdRange, Range
from .graph import Node, Slot
from .program import PART, Access, Apply, Argument, Load, Program, Total
from .schedule import Schedule, divided_up


def _keep_groups_apart() -> None:
    """A fence, which here has nothing to wait for, keeps the compiler from running several groups in one.

    A work-item already has all the elements that suit it. With those of several rows, the code would be as many times
    longer, and its stores would be interleaved and no longer wide.
    """
    atomic_fence(MemoryOrder.RELEASE, MemoryScope.SUB_GROUP)


_CALLED = (_keep_groups_apart, barrier, global_id, group_id, local_id, subgroup.shuffle_xor, np.int32)
_NAMESPACE = {"shared": shared, **{function.__name__: function for function in _CALLED}}
_RADIX = 16
"""The most totals that a work-item reads from shared memory after one barrier."""
_FARTHEST_SHIFT = 4

Position = dict[int, str]
"""The text of the index along each axis."""


class Window(NamedTuple):
    """An array that a kernel takes: a view of the holder's memory, at an offset from the holder's own."""

    holder: Node
    offset: int
    shape: Shape
    strides: Shape


class Launch(NamedTuple):
    kernel: Kernel
    grid: Range | NdRange
    args: list[Window | Slot | np.generic | int]


def launch_for(program: Program, schedule: Schedule, device: Device) -> Launch:
    writer = _Writer(program, schedule, device)
    grid = writer.write()
    text = "\n    ".join([f"def fused({', '.join(writer.args)}):", *writer.lines]) + "\n"
    return Launch(_kernel(text, tuple(writer.captured)), grid, list(writer.args.values()))


@functools.lru_cache(1024)
def _kernel(text: str, captured: tuple[Any, ...]) -> Kernel:
    namespace = _NAMESPACE | {f"f{place}": value for place, value in enumerate(captured)}
    return essential(from_source(Source("fused", "<dpjit>", 1, text), namespace, {}), boundscheck=False)


class _Writer:
    def __init__(self, program: Program, schedule: Schedule, device: Device) -> None:
        self._program, self._schedule, self._device = program, schedule, device
        self._instructions = list(program.instructions)
        self._outer, self._inner = program.merged(program.outer), program.merged(program.inner or ())
        self.lines: list[str] = []
        self.args: dict[str, Any] = {}
        self.captured: dict[Any, str] = {}
        self._indent = ""
        self._names: dict[tuple[int, int | None], str] = {}
        """The variable for each instruction and element of a step. A value that is one for the row has no element."""
        self._row: Position = {PART: "part"}
        self._in_grid: list[str] = []
        self._scratch: dict[np.dtype[Any], str] = {}
        self._varies: list[bool] = []
        self._levels: list[int] = []
        for instruction in self._instructions:
            self._classify(instruction)
        self._places = {access: self._place(access) for access, _ in program.stores}
        self._share_windows(program.loads)

    def _classify(self, instruction: Any) -> None:
        """Notes whether a value varies along the row, and how many reductions in a chain it must wait for."""
        varies, level = isinstance(instruction, Load) and self._moves_along_row(instruction.access), 0
        if isinstance(instruction, Apply):
            varies = any(self._varies[operand] for operand in instruction.operands)
            level = max(self._levels[operand] for operand in instruction.operands)
        elif isinstance(instruction, Total):
            level = self._levels[instruction.operand] + 1
        self._varies.append(varies)
        self._levels.append(level)

    def _moves_along_row(self, access: Access) -> bool:
        return any(access.stride(axis) for axis, _ in self._inner)

    def _line(self, text: str) -> None:
        self.lines.append(self._indent + text)

    def _argument(self, value: Any) -> str:
        self.args[name := f"a{len(self.args)}"] = value
        return name

    def _capture(self, value: Any) -> str:
        return self.captured.setdefault(value, f"f{len(self.captured)}")

    def _axes_of(self, access: Access) -> list[tuple[int, int]]:
        axes = (*self._outer, *self._inner, (PART, self._schedule.parts))
        return [(axis, extent) for axis, extent in axes if access.stride(axis)]

    def _place(self, access: Access) -> Callable[[Position], str]:
        """Passes an array for an access, and gives what spells its element at a position."""
        axes = self._axes_of(access)
        shape, strides = [extent for _, extent in axes], [access.stride(axis) for axis, _ in axes]
        indices = [f"{{{at}}}" for at in range(len(axes))]
        is_whole_row = (
            self._schedule.lanes == self._schedule.steps == self._schedule.parts == 1 and axes[-1:] == self._inner
        )
        if is_whole_row and len(axes) > 1 and strides[-2] == strides[-1] * shape[-1]:
            # With the distance between short rows as a constant, the compiler can join the loads of several.
            indices[-2:] = [f"{indices[-2]} * {shape[-1]} + {indices[-1]}"]
            shape[-2:], strides[-2:] = [shape[-2] * shape[-1]], strides[-1:]
        name = self._argument(Window(access.holder, access.offset, tuple(shape or [1]), tuple(strides or [0])))
        return functools.partial(_element, f"{name}[{', '.join(indices) or 0}]", axes)

    def _share_windows(self, loads: list[Access]) -> None:
        """Shifted slices of one array, as in a stencil, are read through one argument and so from one base address."""
        while loads:
            first, axes = loads[0], self._axes_of(loads[0])
            strides = tuple(first.stride(axis) for axis, _ in axes)
            alike = (own for own in loads if (own.holder, own.strides) == (first.holder, first.strides))
            shifts = {own: found for own in alike if (found := _shift(own.offset - first.offset, strides))}
            lows, highs = ([extreme(column) for column in zip(*shifts.values(), strict=True)] for extreme in (min, max))
            offset = first.offset + sum(map(int.__mul__, lows, strides))
            shape = tuple(extent + high - low for (_, extent), low, high in zip(axes, lows, highs, strict=False))
            if len(shifts) > 1 and _lies_within(window := Window(first.holder, offset, shape, strides)):
                name = self._argument(window)
                for access, shift in shifts.items():
                    indices = (f"{{{at}}} + {own - lows[at]}" for at, own in enumerate(shift))
                    self._places[access] = functools.partial(_element, f"{name}[{', '.join(indices)}]", axes)
            elif first not in self._places:
                self._places[first] = self._place(first)
            loads = [own for own in loads if own not in self._places]

    def write(self) -> Range | NdRange:
        grid = self._find_row() if self._schedule.lanes == self._schedule.rows == 1 else self._find_row_in_group()
        for level in range(max(self._levels) + 1):
            for place, own in enumerate(self._levels):
                if own == level and not self._varies[place]:
                    self._value(place, None, self._row)
            totals = [
                at
                for at, own in enumerate(self._instructions)
                if isinstance(own, Total) and self._levels[at] == level + 1
            ]
            if totals:
                self._reduce(totals)
        stores = self._program.stores
        if along := [store for store in stores if self._moves_along_row(store[0])]:
            self._each_step(functools.partial(self._store_step, along))
        leads = ["lane == 0"] * (self._schedule.lanes > 1)
        once = [
            (self._places[access](self._row), self._names[value, None])
            for access, value in stores
            if (access, value) not in along
        ]
        self._store([*self._in_grid, *leads], once)
        return grid

    def _split(self, text: str, axes: list[tuple[int, int]], prefix: str) -> Position:
        """Takes a count through several axes apart."""
        position: Position = {}
        for at, (axis, extent) in reversed(list(enumerate(axes))):
            position[axis] = f"{prefix}{at}"
            if at:
                size = self._size(extent)
                self._line(f"{prefix}{at}, {prefix}rest = ({text}) % {size}, ({text}) // {size}")
                text = f"{prefix}rest"
            else:
                self._line(f"{prefix}{at} = {text}")
        return position

    def _size(self, value: int) -> str:
        """Sizes are arguments, so that one kernel serves many shapes."""
        known = (name for name, own in self.args.items() if type(own) is int and own == value)
        return next(known, None) or self._argument(value)

    def _find_row(self) -> Range:
        slow, fast = self._outer[:-2], self._outer[-2:]
        self._row |= {axis: f"global_id({at})" for at, (axis, _) in enumerate(reversed(fast))}
        self._row |= self._split("global_id(2)", slow, "o")
        extents = [math.prod(extent for _, extent in slow)] * bool(slow) + [extent for _, extent in fast]
        return Range(*extents or [1])

    def _find_row_in_group(self) -> NdRange:
        lanes, together, parts = self._schedule.lanes, self._schedule.rows, self._schedule.parts
        rows = self._program.count(self._program.outer)
        # Without Vulkan's memory model, a fence would make every access volatile.
        if self._device.kind != "CPU" and {"subgroups", "memory_model"} <= set(self._device.features):
            self._line("_keep_groups_apart()")
        self._line("item, group = local_id(0), group_id(0)")
        if parts > 1:
            self._line(
                f"part, group = group % {self._size(parts)}, group // {self._size(parts)}"
                if rows > 1
                else "part, group = group, 0"
            )
        if self._schedule.is_across:
            self._line(f"lane, row = item // {together}, group * {together} + item % {together}")
        else:
            self._line(
                f"lane, row = item % {lanes}, group * {together} + item // {lanes}"
                if together > 1
                else "lane, row = item, group"
            )
        if rows % together:
            self._in_grid = [f"row < {self._size(rows)}"]
        self._row |= self._split(f"min(row, {self._size(rows)} - 1)" if self._in_grid else "row", self._outer, "o")
        return NdRange((divided_up(rows, together) * parts * together * lanes,), (together * lanes,))

    def _value(self, place: int, element: int | None, position: Position) -> str:
        element = element if self._varies[place] else None
        if (place, element) not in self._names:
            match self._instructions[place]:
                case Load(access):
                    text = self._places[access](position)
                case Argument(_, value):
                    text = self._argument(value)
                case Apply(function, operands):
                    text = f"{self._capture(function)}({', '.join(self._value(own, element, position) for own in operands)})"
            name = self._names[place, element] = f"v{place}" if element is None else f"v{place}_{element}"
            self._line(f"{name} = {text}")
        return self._names[place, element]

    def _each_step(self, body: "Callable[[list[_Chunk]], None]") -> None:
        """One pass over the row."""
        if self._schedule.steps == self._schedule.parts == 1:
            return body(self._held_chunks)
        before = dict(self._names)
        steps = self._argument(self._schedule.steps)
        self._line(f"for step in range({steps}):")
        self._indent += "    "
        body(self._chunks(f"(part * {steps} + step)" if self._schedule.parts > 1 else "step"))
        self._indent, self._names = "", before
        return None

    @functools.cached_property
    def _held_chunks(self) -> "list[_Chunk]":
        return self._chunks(None)

    def _chunks(self, step: str | None) -> "list[_Chunk]":
        own = self._schedule
        count, (last, run) = self._program.count(self._program.inner) // own.width, self._inner[-1]
        is_exact = count == own.lanes * own.unrolled * own.steps * own.parts
        chunks = []
        for at in range(own.unrolled):
            terms = [f"{step} * {own.lanes * own.unrolled}"] * bool(step) + ["lane"] * (own.lanes > 1)
            text, in_row = " + ".join([*terms, str(at * own.lanes)]), []
            if not is_exact and (step or (at + 1) * own.lanes > count):
                self._line(f"inside{at} = {text} < {self._size(count)}")
                text, in_row = f"min({text}, {self._size(count)} - 1)", [f"inside{at}"]
            start = self._row | self._split(text, [*self._inner[:-1], (last, run // own.width)], f"i{at}_")
            positions = {
                at * own.width + k: start | {last: f"({start[last]} * {own.width} + {k})"} for k in range(own.width)
            }
            chunks.append(_Chunk(in_row, positions))
        return chunks

    def _load_step(self, values: list[int], chunks: "list[_Chunk]") -> None:
        """With every load ahead of the branches in the arithmetic, the loads can be wide and in flight together."""
        needed, stack = set(), list(values)
        while stack:
            if self._varies[place := stack.pop()] and place not in needed:
                needed.add(place)
                stack += getattr(self._instructions[place], "operands", ())
        for place in sorted(needed):
            if isinstance(self._instructions[place], Load):
                for chunk in chunks:
                    for element, position in chunk.positions.items():
                        self._value(place, element, position)

    def _store_step(self, stores: list[tuple[Access, int]], chunks: "list[_Chunk]") -> None:
        self._load_step([value for _, value in stores], chunks)
        for chunk in chunks:
            assignments = [
                (self._places[access](position), self._value(value, element, position))
                for access, value in stores
                for element, position in chunk.positions.items()
            ]
            self._store([*self._in_grid, *chunk.in_row], assignments)

    def _store(self, conditions: list[str], assignments: list[tuple[str, str]]) -> None:
        if conditions and assignments:
            self._line(f"if {' and '.join(conditions)}:")
        for target, value in assignments:
            self._line(f"{'    ' * bool(conditions)}{target} = {value}")

    def _reduce(self, places: list[int]) -> None:
        totals = {f"v{place}": own for place in places if isinstance(own := self._instructions[place], Total)}
        starts = {name: self._argument(total.fold.identity) for name, total in totals.items()}
        for name, start in starts.items():
            self._line(f"{name} = {start}")

        def accumulate(chunks: list[_Chunk]) -> None:
            self._load_step([total.operand for total in totals.values()], chunks)
            for name, total in totals.items():
                terms = []
                for chunk in chunks:
                    term = self._tree(total, [self._value(total.operand, *each) for each in chunk.positions.items()])
                    terms.append(f"({term} if {chunk.in_row[0]} else {starts[name]})" if chunk.in_row else term)
                self._line(f"{name} = {self._tree(total, [name, self._tree(total, terms)])}")

        self._each_step(accumulate)
        for name, total in totals.items():
            self._combine_lanes(name, total)
        self._names |= {(place, None): f"v{place}" for place in places}

    def _tree(self, total: Total, terms: list[str]) -> str:
        """Combines pairwise, which is accurate and leaves the operations independent."""
        if len(terms) == 1:
            return terms[0]
        half = len(terms) // 2
        return (
            f"{self._capture(total.fold.combine)}({self._tree(total, terms[:half])}, {self._tree(total, terms[half:])})"
        )

    def _combine_lanes(self, name: str, total: Total) -> None:
        """Gives every lane its row's total: by shuffles within a subgroup, and then through shared memory."""
        schedule, dtype = self._schedule, total.fold.identity.dtype
        distance = schedule.rows if schedule.is_across else 1
        end, kind = distance * schedule.lanes, self._capture(dtype.type)
        if dtype.kind != "c" and ("subgroups_64" if dtype.itemsize == 8 else "subgroups") in self._device.features:
            while distance < min(end, self._device.subgroup_size):
                other = f"{kind}(shuffle_xor({name if dtype.itemsize >= 4 else f'int32({name})'}, {distance}))"
                self._line(f"{name} = {self._tree(total, [name, other])}")
                distance *= 2
        while distance < end:
            if dtype in self._scratch:
                self._line("barrier()")
            else:
                self._scratch[dtype] = f"totals{len(self._scratch)}"
                self._line(f"{self._scratch[dtype]} = shared.array({schedule.lanes * schedule.rows}, {kind})")
            scratch, radix = self._scratch[dtype], min(_RADIX, end // distance)
            self._line(f"{scratch}[item] = {name}")
            self._line("barrier()")
            self._line(f"first = item // {distance * radix} * {distance * radix} + item % {distance}")
            terms = [f"{kind}({scratch}[first + {at * distance}])" for at in range(radix)]
            self._line(f"{name} = {self._tree(total, terms)}")
            distance *= radix


class _Chunk(NamedTuple):
    in_row: list[str]
    """The condition, if any is needed, under which the chunk lies within the row."""
    positions: dict[int, Position]
    """By the element's number within the step."""


def _element(template: str, axes: list[tuple[int, int]], position: Position) -> str:
    return template.format(*(position[axis] for axis, _ in axes))


def _shift(distance: int, strides: Shape) -> Shape | None:
    """A distance in bytes as a few steps along each axis, if it is that."""
    steps = []
    for stride in strides:
        steps.append(round(distance / stride))
        distance -= steps[-1] * stride
    return None if distance or any(abs(step) > _FARTHEST_SHIFT for step in steps) else tuple(steps)


def _lies_within(window: Window) -> bool:
    def span(offset: int, shape: Shape, strides: Shape) -> tuple[int, int]:
        reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
        return offset + sum(min(own, 0) for own in reaches), offset + sum(max(own, 0) for own in reaches)

    (low, high), (start, end) = span(*window[1:]), span(0, window.holder.shape, window.holder.strides)
    return start <= low and high <= end

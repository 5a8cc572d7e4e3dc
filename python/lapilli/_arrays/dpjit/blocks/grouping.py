"""Divides a graph into kernels.

A kernel starts from an array that must be stored, and takes in everything that the array depends on, except for:

- a reduction whose rows are not the kernel's own, which would be computed many times over;
- a row that is long enough for several groups to share, which needs a launch for the parts and one to combine them;
- what lies behind a reshape, or would make the kernel too large.

Those are stored by earlier kernels. Other results that fit the kernel's space are stored along with the first.
"""

import dataclasses
from collections.abc import Callable, Hashable

import numpy as np

from ...._jit.devices import Device, all_devices
from ...._jit.order import contiguous_strides
from . import questions
from .generation import Launch, launch_for
from .graph import (
    FIRST,
    Index,
    Input,
    Map,
    Node,
    Number,
    Reduction,
    Slot,
    Step,
    View,
    base_of,
    broadcast,
    composed,
    identity,
    in_order,
)
from .operations import cast
from .program import PART, Access, Apply, Argument, Load, Program, Total
from .questions import Hazard
from .schedule import Schedule, parts_for, schedule_for, suit_as_parts
from .tracing import Write

_MOST_TERMS = 64
"""A kernel with more operations than this is slow to compile, and with its row unrolled, short of registers."""


def launches_for(results: list[Node], write: Write | None, ask: Callable[..., Hashable]) -> list[Launch]:
    """The launches that store the results, none of which is a view, and then make the write."""
    grouper = _Grouper()
    grouper.prepare([*results, *(write or ())])
    if write:
        grouper.store_and_write(results, write, ask)
    else:
        grouper.store(results)
    return grouper.launches


def _device(node: Node) -> Device:
    return all_devices()[node.home.device]


class _Grouper:
    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.stored: set[Node] = set()
        self.finals: dict[Node, Reduction] = {}
        """For a reduction whose rows were split, the one that combines the parts."""
        self.terms: dict[Node, frozenset[Hashable]] = {}
        """The operations that a kernel would need for a node. Each slice of a computed array needs them anew."""

    def is_in_memory(self, node: Node) -> bool:
        return isinstance(node, Input) or node in self.stored

    def prepare(self, roots: list[Node]) -> None:
        """Stores what is too large to fuse, and the parts of long rows."""
        nodes = list(in_order(roots))
        depths: dict[Node, int] = {}
        for node in nodes:
            depths[node] = max(map(depths.__getitem__, node.sources), default=0) + isinstance(node, Reduction)
        # In this order, everything that reductions of one depth need comes before the first of them.
        nodes.sort(key=depths.__getitem__)
        for at, node in enumerate(nodes):
            while len(terms := self._terms(node)) > _MOST_TERMS:
                self.store([base_of(max(node.sources, key=lambda source: len(self._terms_of(source))))])
            self.terms[node] = terms
            if isinstance(node, Reduction) and node not in self.finals and _parts(_over_rows(node), node) > 1:
                alike = [own for own in nodes[at:] if isinstance(own, Reduction) and depths[own] == depths[node]]
                self._split(node, alike)

    def _terms_of(self, node: Node) -> frozenset[Hashable]:
        return frozenset([node]) if self.is_in_memory(base_of(node)) else self.terms[node]

    def _terms(self, node: Node) -> frozenset[Hashable]:
        terms = frozenset[Hashable]().union(*map(self._terms_of, node.sources))
        if isinstance(node, View):
            return terms if node.size == node.base.size else frozenset((node, term) for term in terms)
        return terms | {node}

    def fits(self, terms: set[Hashable], node: Node) -> bool:
        """Adds a node's operations to those of a kernel, unless they would be too many."""
        own = self._terms_of(node) if node in self.terms else {node}
        if terms and len(terms | own) > _MOST_TERMS:
            return False
        terms |= own
        return True

    def _split(self, first: Reduction, others: list[Reduction]) -> None:
        """One launch finds the totals of the parts, for all the reductions that have the rows of the first."""
        shape, index = first.operand.shape, identity(first.operand.shape)
        kernel = _Kernel(self, program := _over_rows(first))
        values = {
            node: kernel.value(node.operand, index, can_reduce=False)
            for node in others
            if (node.operand.shape, node.axes, node.home.device) == (shape, first.axes, first.home.device)
            and node not in self.finals
            and self.fits(kernel.terms, node.operand)
        }
        # Where a row is in pieces, as in a slice of a matrix, the pieces are its parts. No index then needs a division.
        *pieces, (finest, _) = program.merged(first.axes)
        is_long = suit_as_parts(program.count(first.axes), shape[finest])
        if pieces and is_long and not program.runs_across(program.model):
            program.inner = (finest,)
        kept, parts = [axis for axis in range(len(shape)) if axis not in (program.inner or ())], _parts(program, first)
        extents = (*(shape[axis] for axis in kept), parts)
        places = (*(index[axis] for axis in kept), Step(PART) if parts > 1 else FIRST)
        axes = tuple(at for at, axis in enumerate((*kept, PART)) if axis in (*first.axes, PART) and extents[at] > 1)
        for node, value in values.items():
            totals = Node(extents, contiguous_strides(extents, node.dtype.itemsize), node.dtype, node.home)
            program.stores.append((_access(totals, places), program.add(Total(node.fold, value))))
            self.stored.add(totals)
            own = (*(node.kept[axis] for axis in kept), FIRST)
            self.finals[node] = dataclasses.replace(node, operand=cast(totals, node.dtype), axes=axes, kept=own)
        self._launch(kernel, first, parts)

    def store(self, nodes: list[Node]) -> None:
        """The largest go first, since their kernels are likely to compute the smaller ones on the way."""
        for node in sorted(nodes, key=lambda node: -node.size):
            if not self.is_in_memory(node):
                kernel = self._kernel_for(node, node)
                self._join(kernel, node, nodes)
                self._launch(kernel, node)

    def store_and_write(self, results: list[Node], write: Write, ask: Callable[..., Hashable]) -> None:
        """The write comes last, since the results need the values from before it."""
        target, value = write
        self.store([base_of(target)])
        kernel = self._kernel_for(target, value)
        self._join(kernel, target, results)
        if _collides(kernel.program, ask):
            value = cast(value, value.dtype)
            self.store([*results, value])
            kernel = self._kernel_for(target, value)
        self.store([node for node in results if node not in kernel.results])
        self._launch(kernel, target)

    def _kernel_for(self, target: Node, value: Node) -> "_Kernel":
        kernel, index = _Kernel(self, Program(list(target.shape))), identity(target.shape)
        self.fits(kernel.terms, value)
        kernel.add_store(target, index, kernel.value(value, broadcast(index, value.shape)))
        return kernel

    def _join(self, kernel: "_Kernel", first: Node, others: list[Node]) -> None:
        for node in others:
            if node in kernel.results or self.is_in_memory(node) or node.home.device != first.home.device:
                continue
            index, matching = kernel.covering_index(node), kernel.matching_index(node)
            if index is None and matching is not None and self.fits(kernel.terms, node):
                index = matching
            if index is not None:
                place = kernel.value(node, index)
                # A reduction that does not suit this kernel has just been stored by another.
                if not self.is_in_memory(node):
                    kernel.add_store(node, index, place)

    def _launch(self, kernel: "_Kernel", placed_as: Node, parts: int = 1) -> None:
        program, device, schedule = kernel.program, _device(placed_as), Schedule()
        if program.inner and program.model:
            accesses = [*program.loads, *(access for access, _ in program.stores)]
            along = [own.holder.dtype.itemsize for own in accesses if any(map(own.stride, program.inner))]
            rows, length = program.count(program.outer), program.count(program.inner)
            is_across, (_, run) = program.runs_across(program.model), program.merged(program.inner)[-1]
            schedule = schedule_for(device, rows, length, is_across, run, max(along, default=1), parts)
        self.launches.append(launch_for(program, schedule, device))
        self.stored |= kernel.results


def _over_rows(node: Reduction) -> Program:
    """An empty program whose space is that of a reduction's operand."""
    operand = node.operand
    return Program(list(operand.shape), node.axes, _access(operand, identity(operand.shape)))


def _parts(program: Program, node: Reduction) -> int:
    rows, length = program.count(program.outer), program.count(program.inner)
    return parts_for(_device(node), rows, length, program.runs_across(program.model))


def _collides(program: Program, ask: Callable[..., Hashable]) -> bool:
    """Whether the first store could change what another work-item loads."""
    store = program.stores[0][0]
    target, (start, end) = store.holder, store.span(program.extents)
    hazards: dict[Node, list[Hazard]] = {}
    # A work-item past the last row computes on another's elements. Once those are overwritten, a power could raise.
    functions = [getattr(own.function, "inner", None) for own in program.instructions if isinstance(own, Apply)]
    may_raise = bool(program.inner) and np.power in functions
    for load in program.loads:
        low, high = load.span(program.extents)
        is_in_step = (load.strides, load.holder.dtype.itemsize) == (store.strides, target.dtype.itemsize)
        hazard = Hazard(start - high, end - low, store.offset - load.offset if is_in_step and not may_raise else None)
        hazards.setdefault(load.holder, []).append(hazard)
    return any(hazard.arises(0) for hazard in hazards.pop(target, ())) or any(
        ask(questions.collides, target.slot.place, source.slot.place, tuple(own))
        for source, own in hazards.items()
        if isinstance(source, Input) and isinstance(target, Input)
    )


class _Kernel:
    """Builds one program."""

    def __init__(self, grouper: _Grouper, program: Program) -> None:
        self._grouper, self.program = grouper, program
        self._values: dict[tuple[Node, Index], int] = {}
        self.results: set[Node] = set()
        self.terms: set[Hashable] = set()

    def add_store(self, target: Node, index: Index, value: int) -> None:
        self.program.stores.append((_access(target, index), value))
        self.results.add(target)

    def _spaces(self) -> list[list[int]]:
        """The axes of a result with an element for each row, and of one with an element for each position."""
        return [sorted(self.program.outer), sorted([*self.program.outer, *(self.program.inner or ())])]

    def covering_index(self, node: Node) -> Index | None:
        """An index at which the kernel already computes each element of a node just once."""
        for own, index in self._values:
            axes = sorted(step.axis for step in index if step.axis is not None)
            if own is node and axes in self._spaces() and self.program.count(tuple(axes)) == node.size:
                return index
        return None

    def matching_index(self, node: Node) -> Index | None:
        """An index at which it could do so, because the extents are the same."""
        for axes in self._spaces():
            if [self.program.extents[axis] for axis in axes] == [extent for extent in node.shape if extent > 1]:
                return tuple(Step(axes.pop(0)) if extent > 1 else FIRST for extent in node.shape)
        return None

    def value(self, node: Node | Number, index: Index, can_reduce: bool = True) -> int:
        """The instruction that gives a node's element at an index."""
        if isinstance(node, Number):
            number = node.value
            return self.program.add(
                Argument(number if isinstance(number, Slot) else (number.dtype, number.tobytes()), number)
            )
        if (node, index) not in self._values:
            self._values[node, index] = self._lowered(node, index, can_reduce)
        return self._values[node, index]

    def _lowered(self, node: Node, index: Index, can_reduce: bool) -> int:
        grouper, program = self._grouper, self.program
        if not grouper.is_in_memory(base_of(node)):
            if isinstance(node, Map):
                operands = (
                    self.value(own, broadcast(index, getattr(own, "shape", ())), can_reduce) for own in node.operands
                )
                return program.add(Apply(node.function, tuple(operands)))
            if isinstance(node, View) and node.index is not None:
                return self.value(node.base, composed(index, node.index), can_reduce)
            if isinstance(node, Reduction):
                own = grouper.finals.get(node, node)
                if not own.axes:
                    return self.value(own.operand, composed(index, own.kept), can_reduce)
                if can_reduce and (whole := self._along_row(own, index)) is not None:
                    return program.add(Total(own.fold, self.value(own.operand, whole)))
            grouper.store([base_of(node)])
        return program.add(Load(_access(node, index)))

    def _along_row(self, node: Reduction, index: Index) -> Index | None:
        """The index at which to read a reduction's operand, if its rows can be the kernel's."""
        program, extents = self.program, [node.operand.shape[axis] for axis in node.axes]
        used = {step.axis for step in index if step.axis is not None}
        inner = program.inner or tuple(axis for axis in program.outer if axis not in used)
        if not inner:
            inner = tuple(range(len(program.extents), len(program.extents) + len(extents)))
            program.extents += extents
        if [program.extents[axis] for axis in inner] != extents or used != set(program.outer) - set(inner):
            return None
        steps = dict(zip(node.axes, map(Step, inner), strict=True))
        whole = tuple(steps.get(axis, step) for axis, step in enumerate(composed(index, node.kept)))
        model = _access(node.operand, whole)
        # Sums of a square's rows and of its columns would fit one kernel, but its loads could not all coalesce.
        if program.model and program.runs_across(model) != program.runs_across(program.model):
            return None
        program.inner, program.model = inner, program.model or model
        return whole


def _access(node: Node, index: Index) -> Access:
    return Access.of(base_of(node), node.offset if isinstance(node, View) else 0, node.strides, index)

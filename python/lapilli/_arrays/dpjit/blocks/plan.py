"""What a call of a block does once its plan is known: a flat list of allocations, views and launches."""

import operator
from collections.abc import Callable
from typing import Any

from ...._native import Buffer, call_kernel
from ...array import Scalar, ndarray
from .generation import Launch, Window
from .graph import Input, Node, Slot, View
from .questions import Values

Outcome = tuple[int, dict[str, Any]]
"""How many statements have run, and the variables of theirs that are needed afterwards."""


class Plan:
    """The steps read and set entries of the call's list of values, which the plan extends with its own."""

    def __init__(self, given: int, launches: list[Launch], count: int, results: dict[str, Any]) -> None:
        self._given, self._count = given, count
        self._own: Values = []
        self._steps: list[Callable[[Values], None]] = []
        self._places: dict[Node, int] = {}
        for launch in launches:
            self._add_launch(launch)
        self._results = [(name, self._place(value)) for name, value in results.items()]

    def run(self, values: Values) -> Outcome:
        values += self._own
        for step in self._steps:
            step(values)
        return self._count, {name: values[place] for name, place in self._results}

    def _reserve(self, value: Any = None) -> int:
        self._own.append(value)
        return self._given + len(self._own) - 1

    def _place(self, value: Any) -> int:
        """Where a value will be, after adding any steps that make it."""
        if type(value) is Slot:
            return value.place
        if type(value) is Window:
            holder = value.holder
            if value[1:] == (0, holder.shape, holder.strides):
                return self._place(holder)
            return self._add_view(value)
        if type(value) is tuple:
            return self._add_tuple(list(map(self._place, value)))
        if isinstance(value, Input):
            return value.slot.place
        if not isinstance(value, Node):
            return self._reserve(value)
        if value not in self._places:
            if isinstance(value, View):
                self._places[value] = self._add_view(Window(value.base, value.offset, value.shape, value.strides))
            else:
                self._places[value] = self._add_allocation(value)
        return self._places[value]

    def _add_allocation(self, node: Node) -> int:
        place, (device, usm_type), nbytes = self._reserve(), node.home, node.size * node.dtype.itemsize
        kind = Scalar if node.is_scalar else ndarray
        layout = (0, node.shape, node.strides, node.dtype, not node.is_scalar)

        def allocate(values: Values) -> None:
            values[place] = kind(Buffer(device, nbytes, usm_type), *layout)

        self._steps.append(allocate)
        return place

    def _add_view(self, window: Window) -> int:
        holder, offset, shape, strides = window
        source, place, dtype = self._place(holder), self._reserve(), holder.dtype
        is_writable = not isinstance(holder, Input) or holder.is_writable

        def view(values: Values) -> None:
            whole = values[source]
            values[place] = ndarray(whole._memory, whole._offset + offset, shape, strides, dtype, is_writable)

        self._steps.append(view)
        return place

    def _add_tuple(self, items: list[int]) -> int:
        place = self._reserve()

        def pack(values: Values) -> None:
            values[place] = tuple([values[item] for item in items])

        self._steps.append(pack)
        return place

    def _add_launch(self, launch: Launch) -> None:
        arguments = operator.itemgetter(
            self._reserve(launch.kernel), self._reserve(launch.grid), *map(self._place, launch.args)
        )
        self._steps.append(lambda values: call_kernel(*arguments(values)))

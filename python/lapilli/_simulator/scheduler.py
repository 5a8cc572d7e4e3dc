"""Runs the work-items of a group in turn, each until it must wait for the others."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import TracebackType
from typing import Any

import numpy as np
from greenlet import getcurrent, greenlet
from numpy.typing import DTypeLike, NDArray

from .. import _native
from .._language.errors import BarrierError, Caller, launched_at
from .._language.registers import Register
from .._language.running import running
from .memory import Mirror

Axes = tuple[int, ...]
Position = tuple[Any, ...]
"""Where a call is within its function: each enclosing loop and its iteration, then the call. Earlier ones sort first."""


def _positions(sizes: Axes) -> Iterator[Axes]:
    """Axis 0 runs fastest."""
    return ((x, y, z) for z in range(sizes[2]) for y in range(sizes[1]) for x in range(sizes[0]))


def _hide_our_frames(traceback: TracebackType | None) -> None:
    """Leaves only the user's frames after the first, so that a debugger stops in the kernel."""
    while traceback and traceback.tb_next:
        if traceback.tb_next.tb_frame.f_globals.get("__name__", "").startswith("lapilli."):
            traceback.tb_next = traceback.tb_next.tb_next
        else:
            traceback = traceback.tb_next


class Launch:
    error_model: str | None = None

    def __init__(self, name: str, grid: _native.Grid, caller: Caller, mirror: Mirror) -> None:
        self.name, self.grid, self.caller, self.mirror = name, grid, caller, mirror
        self.ndim, self.global_size, self.local_size = grid.ndim, tuple(grid.global_size), tuple(grid.local_size)
        self.groups = tuple(-(-size // local) for size, local in zip(self.global_size, self.local_size, strict=True))

    def group_positions(self) -> Iterator[Axes]:
        return _positions(self.groups)

    def count_iteration(self) -> None:
        """Each iteration of a loop ends with this. A real launch may run any number of them."""


@dataclass
class _Wait:
    path: list[Position]
    subgroup: int | None = None
    """None at a barrier."""
    lane: int = 0
    value: Any = None


class WorkItem:
    def __init__(self, group: "Group", local_id: Axes, linear_id: int) -> None:
        self.group, self.launch, self.local_id, self.linear_id = group, group.launch, local_id, linear_id
        corner = map(int.__mul__, group.position, self.launch.local_size)
        self.global_id = tuple(map(int.__add__, corner, local_id))
        self.path: list[Position] = []
        """The calls that it is within."""
        self.function: object = None
        self.error_model = self.launch.error_model
        self.thread: Any = None

    def barrier(self) -> None:
        getcurrent().parent.switch(_Wait(self.path))

    def exchange(self, subgroup: int, lane: int, value: Any) -> dict[int, Any]:
        values: dict[int, Any] = getcurrent().parent.switch(_Wait(self.path, subgroup, lane, value))
        return values

    def read(self, register: Register) -> int | Register:
        return register.read()

    def give_way(self) -> None:
        """Lets the others run, since this one may be waiting for one of them to write."""
        getcurrent().parent.switch(None)

    def shared_array(self, shape: int | Axes, dtype: DTypeLike) -> NDArray[Any]:
        key = (self.function, self.path[-1][-1], shape, np.dtype(dtype))
        return self.group.shared.setdefault(key, np.zeros(shape, dtype))

    def resume(self, action: Callable[..., Any], *args: Any) -> _Wait | None:
        outer, running.item = running.item, self
        try:
            wait: _Wait | None = action(*args)
        except Exception as error:
            launch = self.launch
            error.add_note(launched_at(launch.grid.describe(launch.name, self.global_id), launch.caller))
            _hide_our_frames(error.__traceback__)
            raise
        finally:
            running.item = outer
        return wait


class Group:
    def __init__(self, launch: Launch, position: Axes) -> None:
        self.launch, self.position = launch, position
        self.shared: dict[object, NDArray[Any]] = {}

    def run(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        everyone = (
            WorkItem(self, local_id, index) for index, local_id in enumerate(_positions(self.launch.local_size))
        )
        items = [item for item in everyone if all(map(int.__lt__, item.global_id, self.launch.global_size))]
        context = getcurrent().gr_context
        for item in items:
            item.function, item.thread = function.__code__, greenlet(function)
            # NumPy keeps its error state in the context.
            item.thread.gr_context = context
        ready: list[tuple[WorkItem, tuple[Any, ...]]] = [(item, args) for item in items]
        waiting: dict[WorkItem, _Wait] = {}
        while ready or waiting:
            turn, ready = ready or self._release(waiting, len(items)), []
            for item, values in turn:
                if wait := item.resume(item.thread.switch, *values):
                    waiting[item] = wait
                elif not item.thread.dead:
                    ready.append((item, ()))

    def _release(self, waiting: dict[WorkItem, _Wait], size: int) -> list[tuple[WorkItem, tuple[Any, ...]]]:
        """Lets those go on who wait at the earliest point, and so keeps the group in step."""
        order = sorted(waiting, key=lambda item: (waiting[item].path, item.linear_id))
        first = waiting[order[0]]
        met = list(itertools.takewhile(lambda item: waiting[item].path == first.path, order))
        if first.subgroup is None and len(met) < size:
            order[0].resume(order[0].thread.throw, BarrierError("only part of the group reached this barrier"))
        waits = [waiting.pop(item) for item in met]
        lanes: dict[int | None, dict[int, Any]] = {wait.subgroup: {} for wait in waits}
        for wait in waits:
            lanes[wait.subgroup][wait.lane] = wait.value
        return [(item, (lanes[wait.subgroup],)) for item, wait in zip(met, waits, strict=True)]

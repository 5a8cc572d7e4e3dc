"""The kernels that run an outlined loop nest, and their launches.

The outer `depth` loops are spread over work-items, and each work-item runs the rest in order. With reductions, a
bounded number of work-items each run a fixed share of the iterations and store a partial result, so the memory is
constant and the order of additions depends only on the ranges.
"""

import contextlib
import math
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._jit.launch import device_for, launch, normalise_arguments
from ..._language.arguments import stand_ins
from ..._language.errors import Caller, CompileError
from ..._language.functions import DeviceFunction, Kernel
from ..._native import Grid, Range
from ..array import ndarray

# This is about as many work-items as the largest GPUs keep resident.
_MOST_PARTS = 1 << 18
_LANES = 256


def _iterables(bounds: Any, position: Any) -> Any:
    """What each loop iterates over: the one index at `position` for a parallel loop, and its range for the others."""
    iterables: Any = ()
    for (start, _, step), place in zip(bounds, position):  # noqa: B905
        iterables = (*iterables, (start + place * (step or 1),))
    for start, stop, step in bounds[len(position) :]:
        iterables = (*iterables, range(start, stop, step or 1))
    return iterables


def _bounds(ranges: list[range]) -> tuple[Any, ...]:
    """A step of None is known to the compiler, which can then see that neighbours access neighbours."""
    return tuple((each.start, each.stop, None if each.step == 1 else each.step) for each in ranges)


@contextlib.contextmanager
def _hiding_our_calls() -> Iterator[None]:
    """To the user the loop is the kernel, so a refusal does not say what called it."""
    try:
        yield
    except CompileError as error:
        error.args = ("\n".join(line for line in str(error).split("\n") if f'from File "{__file__}"' not in line),)
        raise


class Kernels:
    def __init__(self, function: types.FunctionType, options: dict[str, Any]) -> None:
        body = DeviceFunction(function, options, [])

        def each(item: Any, bounds: Any, axes: Any, *inputs: Any) -> None:
            position: Any = ()
            for _ in axes:
                position = (*position, item.get_id(len(position)))
            body(_iterables(bounds, position), *inputs)

        def reducing(item: Any, bounds: Any, extents: Any, shares: Any, parts: Any, totals: Any, *inputs: Any) -> None:
            """The innermost parallel loop gives the columns, and those around it the rows."""
            rows, iterations = shares
            for row in range(item.get_id(0), rows, item.get_range(0)):
                outer = divmod(row, extents[1]) if len(extents) == 3 else (row,) if len(extents) == 2 else ()
                for iteration in range(iterations):
                    column = (item.get_id(1) * iterations + iteration) * item.get_range(2) + item.get_id(2)
                    if column < extents[-1]:
                        totals = body(_iterables(bounds, (*outer, column)), *totals, *inputs)
            for part, total in zip(parts, totals):  # noqa: B905
                part[item.get_linear_id()] = total

        def serial(item: Any, bounds: Any, parts: Any, totals: Any, *inputs: Any) -> None:
            for part, total in zip(parts, body(_iterables(bounds, ()), *totals, *inputs)):  # noqa: B905
                part[0] = total

        def results(item: Any, bounds: Any, *args: Any) -> Any:
            return body(_iterables(bounds, (item.get_id(0),) * len(bounds)), *args)

        def ending(item: Any, bounds: Any, *args: Any) -> int:
            results(item, bounds, *args)
            return 0

        def kernel(driver: Any, role: str = "kernel") -> Kernel:
            driver.__name__ = driver.__qualname__ = function.__name__
            return Kernel(driver, options, [], role)

        self._each, self._reducing, self._serial = kernel(each), kernel(reducing), kernel(serial)
        self._results, self._ending = kernel(results, "typer"), kernel(ending, "typer")

    @_hiding_our_calls()
    def total_types(self, ranges: list[range], totals: list[Any], inputs: list[Any]) -> list[type] | None:
        """The class of each reduction after an iteration, or None if one is not a number. It checks the body too."""
        grid = Grid(Range(1))
        args = stand_ins(normalise_arguments(self._results, grid, (_bounds(ranges), *totals, *inputs), None))
        kinds = self._results._result_types(grid, args)
        if kinds is None and not self._ending._result_types(grid, args):
            # Every iteration raises.
            return list(map(type, totals))
        return kinds

    def run(
        self, depth: int, ranges: list[range], totals: list[Any], kinds: list[type], inputs: list[Any], caller: Caller
    ) -> list[ndarray]:
        """Gives the partial results of each reduction. Each started from its value in `totals`."""
        extents, bounds = tuple(map(len, ranges[:depth])), _bounds(ranges)
        if depth and not totals:
            _launch(self._each, Range(*extents), (bounds, (None,) * depth, *inputs), caller)
            return []
        extent, shares = _shared_out(extents) if depth else (Range(1), ())
        device = device_for(normalise_arguments(self._serial, Grid(extent), tuple(inputs), None))
        parts = tuple(ndarray._empty((extent.size(),), np.dtype(kind), device) for kind in kinds)
        kernel, head = (self._reducing, (bounds, extents, shares)) if depth else (self._serial, (bounds,))
        _launch(kernel, extent, (*head, parts, tuple(totals), *inputs), caller)
        return list(parts)


def _shared_out(extents: tuple[int, ...]) -> tuple[Range, tuple[int, int]]:
    """The work-items of a reduction, the number of rows, and how many columns of a row each work-item takes."""
    rows, lanes = math.prod(extents[:-1]), min(extents[-1], _LANES)
    blocks = -(-extents[-1] // lanes)
    iterations = -(-blocks // max(1, _MOST_PARTS // (lanes * rows)))
    blocks = -(-blocks // iterations)
    return Range(min(rows, _MOST_PARTS // (lanes * blocks)), blocks, lanes), (rows, iterations)


@_hiding_our_calls()
def _launch(kernel: Kernel, extent: Range, args: tuple[Any, ...], caller: Caller) -> None:
    if error := launch(kernel, Grid(extent), args, None, None, caller):
        raise error

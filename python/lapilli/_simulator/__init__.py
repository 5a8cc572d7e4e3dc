"""Runs kernels in CPython. This is the definition of the language, and shares no lowering with the compiler.

The compiler's front end checks each kernel first, so the simulator may assume a valid one. It takes no type from it:
`inference` works out the types where paths join, and `rewrite` makes the function convert its values there.
"""

import enum
import itertools
from typing import Any

import numpy as np

from .. import _native
from .._language.arguments import Args, map_leaves, stand_ins
from .._language.errors import Caller
from .._language.functions import Kernel
from .._language.running import running
from .._language.scalars import is_number, operand
from .._language.substitutes import substitute
from .._language.work_item import Item, NdItem
from . import structs
from .abstract import Array, Unknown, from_constant
from .inference import infer
from .memory import Mirror
from .operations import Typing, captured
from .running_structs import Running
from .scheduler import Group, Launch


def typing_for(kernel: Kernel, grid: _native.Grid, args: Args) -> tuple[bool, list[int], tuple[Typing, Running]]:
    """Checks a launch. Gives whether the kernel takes an item, the slots that it may write, and its typing."""
    args, running.dynamic_shared_bytes = stand_ins(args), kernel.dynamic_shared_bytes
    takes_item, constant_extents, written, cache = kernel._simulation(grid, args)
    if not cache:
        item = (Unknown(NdItem if grid.has_groups else Item),) * takes_item
        cache.append(infer(kernel.py_func, _with_item(kernel, item, _abstract_arguments(args, constant_extents)), grid))
    return takes_item, written, cache[0]


def _with_item(kernel: Kernel, item: Args, args: Args) -> Args:
    """A method takes the item after its object."""
    first = int(kernel.py_func.__code__.co_varnames[:1] == ("self",) and isinstance((*args, None)[0], tuple))
    return (*args[:first], *item, *args[first:])


def _abstract_arguments(args: Args, constant_extents: list[tuple[int, int]]) -> Args:
    """Each array and number takes a slot. Of their values, only the extents with these slots and axes are known."""
    slots = itertools.count()

    def argument(value: Any) -> Any:
        if isinstance(value, _native.Array | _native.LocalAccessor):
            slot = next(slots)
            shape = tuple(size if (slot, axis) in constant_extents else None for axis, size in enumerate(value.shape))
            return Array(value.dtype, shape, isinstance(value, _native.LocalAccessor) or value._writable)
        if is_number(value) and not isinstance(value, enum.Enum):
            next(slots)
            return Unknown(type(operand(value)))
        return from_constant(value if substitute(value) is value else captured(value))

    return map_leaves(argument, args)


def simulate(kernel: Kernel, grid: _native.Grid, args: Args, caller: Caller) -> list[int]:
    """Runs a launch, and gives the slots of the arrays that it may have written."""
    takes_item, written, (typing, found) = typing_for(kernel, grid, args)
    function, item = typing.rewritten(kernel.py_func), (NdItem() if grid.has_groups else Item(),) * takes_item
    _native.synchronize()
    with Mirror() as mirror, np.errstate(all="ignore"), structs.in_mode(found):

        def enter(value: Any) -> Any:
            return mirror.of(value) if isinstance(value, _native.Array) else _entered(value)

        launch, entered = Launch(kernel.__name__, grid, caller, mirror), map_leaves(enter, args)
        launch.error_model = kernel.options.get("error_model")
        for position in launch.group_positions():
            own = map_leaves(_local_memory, entered)
            Group(launch, position).run(function, _with_item(kernel, item, own))
    return written


def _entered(value: Any) -> Any:
    return captured(value) if substitute(value) is not value else operand(value)


def _local_memory(value: Any) -> Any:
    return np.zeros(value.shape, value.dtype) if isinstance(value, _native.LocalAccessor) else value

"""Runs kernels in CPython. This is the definition of the language, and shares no lowering with the compiler.

The compiler's front end does check each kernel first, and says where paths join with different types, since running
one path cannot show that.
"""

from typing import Any

import numpy as np

from .. import _native
from .._language.arguments import Args, map_leaves, stand_ins
from .._language.errors import Caller
from .._language.functions import Kernel
from .._language.scalars import operand
from .._language.work_item import Item, NdItem
from .memory import Mirror
from .operations import Typing
from .scheduler import Group, Launch


def typing_for(kernel: Kernel, grid: _native.Grid, args: Args) -> tuple[bool, Typing]:
    """Checks a launch. Gives whether the kernel takes an item, and its typing."""
    return kernel._simulation(grid, stand_ins(args), Typing)


def simulate(kernel: Kernel, grid: _native.Grid, args: Args, caller: Caller) -> None:
    takes_item, typing = typing_for(kernel, grid, args)
    function, item = typing.rewritten(kernel.py_func), (NdItem() if grid.has_groups else Item(),) * takes_item
    _native.synchronize()
    with Mirror() as mirror, np.errstate(all="ignore"):

        def enter(value: Any) -> Any:
            return mirror.of(value) if isinstance(value, _native.Array) else operand(value)

        launch, entered = Launch(kernel.__name__, grid, caller, mirror), map_leaves(enter, args)
        for position in launch.group_positions():
            own = map_leaves(_local_memory, entered)
            Group(launch, position).run(function, (*item, *own))


def _local_memory(value: Any) -> Any:
    return np.zeros(value.shape, value.dtype) if isinstance(value, _native.LocalAccessor) else value

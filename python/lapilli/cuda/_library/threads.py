"""A thread's place in the grid, and the barriers and fences of a block."""

import functools
from typing import Any

import numpy as np

from ... import atomic, shared
from ..._language.atomic_ref import MemoryOrder, MemoryScope, atomic_fence
from ..._language.library.intrinsics import refuse
from ..._language.registers import Register
from ..._language.running import work_item
from ..._language.work_item import barrier, global_id, group_id, local_id, local_size, num_groups

warpsize = 32
laneid = Register("laneid", lambda: work_item().linear_id % warpsize)


def _axes(query: Any) -> list[Register]:
    return [Register(f"{query.__name__}.{axis}", functools.partial(query, axis), axis) for axis in range(3)]


class threadIdx:
    """The thread's position in its block."""

    x, y, z = _axes(local_id)


class blockIdx:
    """The block's position in the grid."""

    x, y, z = _axes(group_id)


class blockDim:
    """The threads of a block along each axis."""

    x, y, z = _axes(local_size)


class gridDim:
    """The blocks of the grid along each axis."""

    x, y, z = _axes(num_groups)


def _first(ndim: int, values: tuple[int, int, int]) -> Any:
    if ndim not in (1, 2, 3):
        refuse("the number of dimensions must be 1, 2 or 3", "Write it as a literal or a global.")
    return values[0] if ndim == 1 else values[:ndim]


def grid(ndim: int) -> Any:
    """The thread's position in the grid: a number for one dimension, and otherwise a tuple."""
    return _first(ndim, (global_id(0), global_id(1), global_id(2)))


def gridsize(ndim: int) -> Any:
    """The threads of the grid: a number for one dimension, and otherwise a tuple."""
    return _first(ndim, (local_size(0) * num_groups(0), local_size(1) * num_groups(1), local_size(2) * num_groups(2)))


def syncthreads_count(predicate: Any) -> int:
    """A barrier that counts the threads of the block in which the predicate holds."""
    count = shared.array(1, np.uint32)
    # Every call uses the one counter, so the readers of the last must have finished before it is cleared.
    barrier()
    if local_id(0) == 0 and local_id(1) == 0 and local_id(2) == 0:
        count[0] = 0
    barrier()
    if predicate:
        atomic.add(count, 0, 1)
    barrier()
    return int(count[0])


def syncthreads_and(predicate: Any) -> int:
    """A barrier that gives 1 if the predicate holds in every thread of the block, and otherwise 0."""
    return int(syncthreads_count(not predicate) == 0)


def syncthreads_or(predicate: Any) -> int:
    """A barrier that gives 1 if the predicate holds in any thread of the block, and otherwise 0."""
    return int(syncthreads_count(predicate) != 0)


def threadfence_block() -> None:
    """Orders this thread's reads and writes, as its block sees them."""
    atomic_fence(MemoryOrder.SEQ_CST, MemoryScope.WORK_GROUP)


def threadfence() -> None:
    """Orders this thread's reads and writes, as the whole grid sees them."""
    atomic_fence(MemoryOrder.SEQ_CST, MemoryScope.DEVICE)


def nanosleep(ns: int) -> None:
    """Returns at once, which CUDA allows."""

"""A work-item's place in its launch, in both spellings, and barriers."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .builtins import builtin
from .running import work_item

Axes = tuple[int, ...]


def _on_axis(values: Axes, axis: int, what: str = "axis") -> int:
    if not 0 <= operator.index(axis) < len(values):
        raise IndexError(f"there is no {what} {axis} in a launch of {len(values)} dimensions")
    return values[axis]


@builtin("lapilli.global_id")
def global_id(axis: int) -> int:
    """The work-item's position in the launch. Axis 0 is the fastest."""
    return _on_axis(work_item().global_id, axis)


@builtin("lapilli.local_id")
def local_id(axis: int) -> int:
    """The work-item's position in its group."""
    return _on_axis(work_item().local_id, axis)


@builtin("lapilli.group_id")
def group_id(axis: int) -> int:
    """The group's position in the launch."""
    return _on_axis(work_item().group.position, axis)


@builtin("lapilli.local_size")
def local_size(axis: int) -> int:
    """The size of a group."""
    return _on_axis(work_item().launch.local_size, axis)


@builtin("lapilli.num_groups")
def num_groups(axis: int) -> int:
    """The number of groups."""
    return _on_axis(work_item().launch.groups, axis)


@builtin("lapilli.barrier")
def barrier() -> None:
    """Waits for the whole group, which then sees each other's writes."""
    work_item().barrier()


syncthreads = barrier


@builtin("lapilli.group_barrier")
def group_barrier(group: "Group", fence_scope: int | None = None) -> None:
    """Waits for the whole group, and orders memory at a `MemoryScope`, by default the group's."""
    work_item().barrier()


@builtin("lapilli.PrivateArray")
def PrivateArray(shape: int | Axes, dtype: DTypeLike, fill_zeros: bool = False) -> NDArray[Any]:
    """An array of constant shape for one work-item."""
    work_item()
    return np.zeros(shape, dtype)


class _Indexed:
    """The SYCL spelling counts dimensions from the slowest."""

    @property
    def dimensions(self) -> int:
        """The number of dimensions of the launch."""
        return int(work_item().launch.ndim)

    def _along(self, values: Axes, dimension: int) -> int:
        return _on_axis(values[: self.dimensions][::-1], dimension, "dimension")

    @staticmethod
    def _linear(position: Axes, sizes: Axes) -> int:
        return position[0] + sizes[0] * (position[1] + sizes[1] * position[2])


class Item(_Indexed):
    """A work-item of a `Range` launch."""

    def get_id(self, dimension: int) -> int:
        """The work-item's position along a dimension. The last dimension is the fastest."""
        return self._along(work_item().global_id, dimension)

    def get_range(self, dimension: int) -> int:
        """The size of the launch along a dimension."""
        return self._along(work_item().launch.global_size, dimension)

    def get_linear_id(self) -> int:
        """The work-item's position, counted in row-major order."""
        return self._linear(work_item().global_id, work_item().launch.global_size)

    def get_linear_range(self) -> int:
        """The number of work-items."""
        return math.prod(work_item().launch.global_size)


class _Grouped(_Indexed):
    def get_local_range(self, dimension: int) -> int:
        """The size of a group along a dimension."""
        return self._along(work_item().launch.local_size, dimension)

    def get_local_linear_range(self) -> int:
        """The number of work-items in a group."""
        return math.prod(work_item().launch.local_size)


class Group(_Grouped):
    """A group of an `NdRange` launch."""

    @property
    def leader(self) -> bool:
        """Whether this work-item is the first of its group."""
        return not any(work_item().local_id)

    def get_group_id(self, dimension: int) -> int:
        """The group's position along a dimension."""
        return self._along(work_item().group.position, dimension)

    def get_group_range(self, dimension: int) -> int:
        """The number of groups along a dimension."""
        return self._along(work_item().launch.groups, dimension)

    def get_group_linear_id(self) -> int:
        """The group's position, counted in row-major order."""
        return self._linear(work_item().group.position, work_item().launch.groups)

    def get_group_linear_range(self) -> int:
        """The number of groups."""
        return math.prod(work_item().launch.groups)


class NdItem(_Grouped):
    """A work-item of an `NdRange` launch."""

    def get_global_id(self, dimension: int) -> int:
        """The work-item's position in the launch along a dimension. The last dimension is the fastest."""
        return Item().get_id(dimension)

    def get_global_range(self, dimension: int) -> int:
        """The number of work-items along a dimension."""
        return Item().get_range(dimension)

    def get_global_linear_id(self) -> int:
        """The work-item's position in the launch, counted in row-major order."""
        return Item().get_linear_id()

    def get_global_linear_range(self) -> int:
        """The number of work-items."""
        return Item().get_linear_range()

    def get_local_id(self, dimension: int) -> int:
        """The work-item's position in its group along a dimension."""
        return self._along(work_item().local_id, dimension)

    def get_local_linear_id(self) -> int:
        """The work-item's position in its group, counted in row-major order."""
        return work_item().linear_id

    def get_group(self) -> Group:
        """The work-item's group."""
        return Group()

"""A stand-in work-item, so that type inference can call the kernel API and run helpers whose arguments are known."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .. import _native
from .._language.registers import Register
from .._language.running import running
from .memory import Mirror
from .scheduler import Group, Launch, WorkItem

# A call on constants that takes more iterations than this is left until the kernel runs, since it may never end.
_MOST_ITERATIONS = 100_000


class _Layouts(Mirror):
    """Lends the shape and dtype of a device array, without copying its contents."""

    def of(self, array: _native.Array) -> NDArray[Any]:
        strides = (0,) * array.ndim
        return as_strided(np.ones(1, array.dtype), array.shape, strides, writeable=array._writable)


class _ShortLaunch(Launch):
    _iterations = 0

    def count_iteration(self) -> None:
        self._iterations += 1
        if self._iterations > _MOST_ITERATIONS:
            raise TimeoutError


class _StandIn(WorkItem):
    """It is alone in its group, so it never waits."""

    def barrier(self) -> None:
        pass

    def exchange(self, subgroup: int, lane: int, value: Any) -> dict[int, Any]:
        return {lane: value}

    def read(self, register: Register) -> int | Register:
        """The register stands for its own value, unless that is the same for every work-item of every launch."""
        return register.read() if register.axis >= self.launch.ndim else register

    def give_way(self) -> None:
        pass

    def shared_array(self, shape: int | tuple[int, ...], dtype: Any) -> NDArray[Any]:
        return np.zeros(shape, dtype)


@contextlib.contextmanager
def standing_in(grid: _native.Grid) -> Iterator[None]:
    group = Group(_ShortLaunch("", grid, (None, 0), _Layouts()), (0, 0, 0))
    outer, running.item = running.item, _StandIn(group, (0, 0, 0), 0)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        running.item = outer

"""Atomics and fences in the SYCL spelling. The simulator runs one work-item at a time, so every order holds there."""

import operator
import threading
import typing
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from .. import _native
from .builtins import builtin
from .running import running
from .scalars import cast, index_value, read

# Makes an update atomic among the host's threads.
_updating = threading.RLock()


def _give_way() -> None:
    if running.item is not None:
        running.item.give_way()


class MemoryOrder(IntEnum):
    """How an atomic or a fence orders the accesses around it."""

    RELAXED = 0
    ACQUIRE = 1
    CONSUME_UNSUPPORTED = 2
    RELEASE = 3
    ACQ_REL = 4
    SEQ_CST = 5


class MemoryScope(IntEnum):
    """The work-items for which an order holds."""

    WORK_ITEM = 0
    SUB_GROUP = 1
    WORK_GROUP = 2
    DEVICE = 3
    SYSTEM = 4


class AddressSpace(IntEnum):
    """The kind of memory that an array is in."""

    PRIVATE = 0
    GLOBAL = 1
    CONSTANT = 2
    LOCAL = 3
    GENERIC = 4


@builtin("lapilli.atomic_fence")
def atomic_fence(memory_order: MemoryOrder, memory_scope: MemoryScope) -> None:
    """Orders this work-item's reads and writes, as seen within a scope. On the host, they are in order already."""


@builtin("lapilli.AtomicRef")
class AtomicRef:
    """One element of a global or local array. Each `fetch_` method gives its old value. It works on the host too."""

    def __init__(
        self,
        ref: Any,
        index: Any,
        memory_order: MemoryOrder = MemoryOrder.RELAXED,
        memory_scope: MemoryScope = MemoryScope.DEVICE,
        address_space: AddressSpace = AddressSpace.GENERIC,
    ) -> None:
        if not isinstance(ref, np.ndarray | _native.Array):
            raise TypeError(f"`AtomicRef` refers to an element of an array, not of {type(ref).__name__}")
        self.ref = typing.cast(Any, ref)
        self.memory_order, self.memory_scope, self.address_space = memory_order, memory_scope, address_space
        self._cell: Any = self.ref[(*map(index_value, index if isinstance(index, tuple) else (index,)), ...)]
        if self._cell.ndim:
            raise IndexError(f"`AtomicRef` needs an index for each of the array's {ref.ndim} axes")

    def _update(self, combine: Callable[[Any, Any], Any], val: Any) -> Any:
        with _updating:
            old = self._cell[()]
            self._cell[()] = combine(old, cast(val, type(old)))
        return read(old)

    def _swap_if(self, expected: Any, desired: Any) -> tuple[bool, Any]:
        with _updating:
            matches = cast(expected, self._cell.dtype.type).tobytes() == self._cell[()].tobytes()
            old = self._update(lambda old, new: new if matches else old, desired)
        if not matches:
            _give_way()
        return matches, old

    def fetch_add(self, val: Any) -> Any:
        return self._update(operator.add, val)

    def fetch_sub(self, val: Any) -> Any:
        return self._update(operator.sub, val)

    def fetch_min(self, val: Any) -> Any:
        return self._update(min, val)

    def fetch_max(self, val: Any) -> Any:
        return self._update(max, val)

    def fetch_and(self, val: Any) -> Any:
        return self._update(operator.and_, val)

    def fetch_or(self, val: Any) -> Any:
        return self._update(operator.or_, val)

    def fetch_xor(self, val: Any) -> Any:
        return self._update(operator.xor, val)

    def exchange(self, val: Any) -> Any:
        return self._update(lambda _, new: new, val)

    def store(self, val: Any) -> None:
        self.exchange(val)

    def load(self) -> Any:
        value = read(self._cell[()])
        _give_way()
        return value

    def compare_exchange(
        self, expected: Any = None, desired: Any = None, expected_idx: Any = 0, *, expected_ref: Any = None
    ) -> bool:
        """Stores `desired` if the element equals `expected[expected_idx]`, which otherwise gets the element's value.

        `expected_ref` is another name for `expected`.
        """
        expected = expected_ref if expected is None else expected
        matches, seen = self._swap_if(read(expected[expected_idx]), desired)
        if not matches:
            expected[expected_idx] = cast(seen, expected.dtype.type)
        return matches

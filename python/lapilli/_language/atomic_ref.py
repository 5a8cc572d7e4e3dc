"""Atomics and fences in the SYCL spelling. The simulator runs one work-item at a time, so every order holds there."""

import operator
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from .builtins import builtin
from .running import work_item
from .scalars import cast, index_value, read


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
    """Orders this work-item's reads and writes, as seen within a scope."""
    work_item()


@builtin("lapilli.AtomicRef")
class AtomicRef:
    """One element of a global or local array. Each `fetch_` method gives its old value."""

    def __init__(
        self,
        ref: Any,
        index: Any,
        memory_order: MemoryOrder = MemoryOrder.RELAXED,
        memory_scope: MemoryScope = MemoryScope.DEVICE,
        address_space: AddressSpace = AddressSpace.GENERIC,
    ) -> None:
        work_item()
        self._cell = ref[(*map(index_value, index if isinstance(index, tuple) else (index,)), ...)]

    def _update(self, combine: Callable[[Any, Any], Any], val: Any) -> Any:
        old = self._cell[()]
        self._cell[()] = combine(old, cast(val, type(old)))
        return read(old)

    def _swap_if(self, expected: Any, desired: Any) -> tuple[bool, Any]:
        matches = cast(expected, self._cell.dtype.type).tobytes() == self._cell.tobytes()
        old = self._update(lambda old, new: new if matches else old, desired)
        if not matches:
            work_item().give_way()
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
        work_item().give_way()
        return value

    def compare_exchange(self, expected: Any, desired: Any, expected_idx: Any = 0) -> bool:
        """Stores `desired` if the element equals `expected[expected_idx]`, which otherwise gets the element's value."""
        matches, seen = self._swap_if(read(expected[expected_idx]), desired)
        if not matches:
            expected[expected_idx] = cast(seen, expected.dtype.type)
        return matches

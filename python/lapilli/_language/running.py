"""The work-item that the simulator is running, through which the kernel API's functions work in CPython."""

import threading
from typing import Any, Protocol

from numpy.typing import DTypeLike, NDArray


class WorkItem(Protocol):
    """The simulator's scheduler implements this."""

    launch: Any
    group: Any
    global_id: tuple[int, ...]
    local_id: tuple[int, ...]
    linear_id: int
    path: list[tuple[Any, ...]]
    function: object
    error_model: str | None

    def barrier(self) -> None: ...
    def read(self, register: Any) -> Any: ...
    def give_way(self) -> None: ...
    def exchange(self, subgroup: int, lane: int, value: Any) -> dict[int, Any]: ...
    def shared_array(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]: ...


class _Running(threading.local):
    item: WorkItem | None = None
    dynamic_shared_bytes = 0
    """That of the kernel which is being typed or run."""


running = _Running()


def error_model() -> str | None:
    """The `error_model` option of the function that is running, or else of its nearest caller that has one."""
    return None if running.item is None else running.item.error_model


def work_item() -> WorkItem:
    if running.item is None:
        raise RuntimeError("this function can be called only in a kernel")
    return running.item

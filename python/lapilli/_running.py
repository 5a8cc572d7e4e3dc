"""The work-item that the simulator is running. The kernel API's functions are its side of that API."""

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._simulator.scheduler import WorkItem


class _Running(threading.local):
    item: "WorkItem | None" = None


running = _Running()


def work_item() -> "WorkItem":
    if running.item is None:
        raise RuntimeError("this function can be called only in a kernel")
    return running.item

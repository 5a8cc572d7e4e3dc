"""dpctl's queues, which are streams with copies of raw bytes."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from .devices import Device
from .memory import DeviceArray
from .streams import Event, Stream, follow


def _first_bytes(memory: Any, count: int) -> Any:
    whole: Any = memory if isinstance(memory, DeviceArray) else np.frombuffer(memory, np.uint8)
    if (whole.dtype, whole.ndim) != (np.uint8, 1):
        raise TypeError("`memcpy` takes an array's `usm_data`, or a buffer on the host")
    if not 0 <= operator.index(count) <= whole.size:
        raise ValueError(f"cannot copy {count} bytes of a buffer that has {whole.size}")
    return whole[:count]


class SyclQueue(Stream):
    """A device's queue. All that are made for one device are equal, since it has only one."""

    @property
    def sycl_device(self) -> Device:
        return self.device

    def memcpy(self, dest: Any, src: Any, count: int) -> None:
        """Copies bytes between the `usm_data` of arrays and buffers on the host, and waits for the copy."""
        self.memcpy_async(dest, src, count).wait()

    def memcpy_async(self, dest: Any, src: Any, count: int, dEvents: Iterable[Event] | None = None) -> Event:
        """Queues such a copy after the events, and gives the event of its end."""
        follow(dEvents or (), self.device)
        _first_bytes(dest, count)[...] = _first_bytes(src, count)
        return Event(self.device).record()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SyclQueue) and other.device == self.device

    def __hash__(self) -> int:
        return hash(self.device)

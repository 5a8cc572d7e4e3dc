"""Streams, and events that mark and time points in a device's work.

A device has one queue, which all of its streams share. So work runs in the order in which it was given, whatever its
stream, and no stream ever needs to wait for another.
"""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, Self

from .. import _native
from .._language.functions import Kernel, not_a_kernel
from .devices import Device, DeviceLike, StandsForDevice, device_to_use, get_device
from .launch import device_for, launch


def synchronize(device: DeviceLike = None) -> None:
    """Waits for every launch, shows what they printed, and raises the first fault. Naming a device changes nothing."""
    if device is not None:
        get_device(device)
    _native.synchronize()


class Stream(StandsForDevice):
    """A sequence of copies and launches on one device. It can be given wherever a device can."""

    def __init__(self, device: DeviceLike = None) -> None:
        self.device = device_to_use(device)

    def query(self) -> bool:
        """Whether all the work given so far has ended."""
        return bool(_mark(self.device, is_timed=False).is_reached())

    def synchronize(self) -> None:
        """Waits for all the work given so far, and raises its first fault."""
        _native.synchronize()

    wait = synchronize

    @contextlib.contextmanager
    def auto_synchronize(self) -> Iterator[Self]:
        """A block that waits for the stream when it ends."""
        yield self
        self.synchronize()

    def _on(self, device: DeviceLike) -> Device:
        """The stream's device, which must be the one given, if any is."""
        if device is not None and (other := get_device(device)) != self.device:
            raise ValueError(f"this stream belongs to {self.device.name}, and cannot be used on {other.name}")
        return self.device

    def __repr__(self) -> str:
        return f"<Stream on {self.device.name}>"


def on_stream(stream: Stream | int | None, device: DeviceLike) -> DeviceLike:
    """The device for work that has a `stream` argument, a device, or both. As in CUDA, 0 is the default stream."""
    if stream is None or (isinstance(stream, int) and stream == 0):
        return device
    if not isinstance(stream, Stream):
        raise TypeError(f"expected a stream from `lp.stream()`, not {type(stream).__name__}")
    return stream._on(device)


class _HostMark:
    """Stands in for a device's timestamp in the simulator and on the CPU, whose launches end before they return."""

    def __init__(self) -> None:
        self.nanoseconds = time.perf_counter_ns()

    def is_reached(self) -> bool:
        return True

    def seconds_since(self, start: "_HostMark") -> float:
        return (self.nanoseconds - start.nanoseconds) / 1e9


def _mark(device: Device, is_timed: bool) -> Any:
    return _HostMark() if device.index is None or device.kind == "CPU" else _native.Mark(device.index, is_timed)


class Event:
    """A point in a device's work, and the time on the device's clock at which it is reached."""

    def __init__(self, device: DeviceLike = None) -> None:
        self.device = device_to_use(device)
        self._mark: Any = None

    def record(self, stream: Stream | None = None) -> Self:
        """Moves the event to the end of the work given so far. It does not wait for that work."""
        on_stream(stream, self.device)
        self._mark = _mark(self.device, is_timed=True)
        return self

    def _recorded(self) -> Any:
        if self._mark is None:
            raise RuntimeError("this event was not recorded: call its `record()` first")
        return self._mark

    def query(self) -> bool:
        """Whether the work before the event has ended. Before `record`, there is no such work."""
        return self._mark is None or bool(self._mark.is_reached())

    def wait(self, stream: Stream | None = None) -> None:
        """Waits for the work before the event, and raises its first fault. It may wait for later work too.

        Given a stream, only that stream waits, which costs nothing on the event's own device.
        """
        if stream is None or get_device(on_stream(stream, None)) != self.device:
            _native.synchronize()

    def synchronize(self) -> None:
        """As `wait`, for an event that has been recorded."""
        self._recorded()
        self.wait()

    def elapsed_time(self, end: "Event") -> float:
        """Waits for both events, and gives the milliseconds from this one to `end`."""
        if end.device != self.device:
            raise ValueError(f"these events belong to different devices, {self.device.name} and {end.device.name}")
        first, last = self._recorded(), end._recorded()
        self.wait()
        return 1e3 * float(last.seconds_since(first))

    def __repr__(self) -> str:
        return f"<Event on {self.device.name}>"


def stream(device: DeviceLike = None) -> Stream:
    """A new stream, for `kernel[groups, local_size, stream]` and the `stream` argument of a copy."""
    return Stream(device)


def event(device: DeviceLike = None) -> Event:
    """A new event, which marks nothing until its `record` is called."""
    return Event(device)


def event_elapsed_time(start: Event, end: Event) -> float:
    """Waits for both events, and gives the milliseconds between them."""
    return start.elapsed_time(end)


def follow(events: Iterable[Event], device: Device) -> None:
    """Makes a device's next work come after some events. That is so already for the device's own."""
    for earlier in events:
        if earlier.device != device and not earlier.query():
            earlier.wait()


def call_kernel_async(kernel: Any, index_space: Any, events: Iterable[Event], /, *args: Any) -> tuple[Event, Event]:
    """As `call_kernel`, for a launch that follows `events`. Only those of another device are waited for here.

    Gives two events, for the release of the arguments and for the kernel. Both are the end of the launch.
    """
    if not isinstance(kernel, Kernel):
        raise not_a_kernel(kernel)
    if not isinstance(events, list | tuple) or not all(isinstance(event, Event) for event in events):
        raise TypeError("the third argument of `call_kernel_async` is a list of events, which may be empty")
    device = device_for(args)
    follow(events, device)
    frame = sys._getframe(1)
    if error := launch(kernel, _native.Grid(index_space), args, None, None, (frame.f_code, frame.f_lineno)):
        raise error
    end = Event(device).record()
    return end, end

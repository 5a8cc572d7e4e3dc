"""Numba's functions for devices and streams."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Self

from .. import _api
from .._jit.devices import Device, StandsForDevice, describe_devices
from .._jit.streams import Event, Stream
from ._library.threads import warpsize


class CudaDevice(StandsForDevice):
    """A device with Numba's names for its limits. In a `with` block, it is the selected one."""

    WARP_SIZE = warpsize

    def __init__(self, device: Device) -> None:
        self.device, self.name, self.uuid, self.id = device, device.name, device.uuid, _candidates().index(device)
        self.MAX_THREADS_PER_BLOCK = device.max_group_items
        self.MAX_SHARED_MEMORY_PER_BLOCK = device.local_memory_bytes
        self._outer: list[Device] = []

    @property
    def compute_capability(self) -> Any:
        raise AttributeError("a Vulkan device has no compute capability: see `lp.get_device().features`")

    def __enter__(self) -> Self:
        self._outer.append(_api.get_device())
        _api.select_device(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _api.select_device(self._outer.pop())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CudaDevice) and other.device == self.device

    def __hash__(self) -> int:
        return hash(self.device)

    def __repr__(self) -> str:
        return f"<CUDA device {self.id}: {self.name}>"


def _candidates() -> list[Device]:
    """The devices that are numbered as CUDA's would be: the GPUs, or else just the device that stands in for one."""
    selected = _api.get_device()
    return [device for device in _api.list_devices() if device.is_gpu] if selected.is_gpu else [selected]


def get_current_device() -> CudaDevice:
    """The selected device."""
    return CudaDevice(_api.get_device())


class _Gpus(Sequence[CudaDevice]):
    current = property(lambda self: get_current_device())

    def __len__(self) -> int:
        return len(_candidates())

    def __getitem__(self, index: Any) -> Any:
        return list_devices()[index]


gpus = _Gpus()


def list_devices() -> list[CudaDevice]:
    """The GPUs. While the CPU or the simulator is selected, it is the only one."""
    return list(map(CudaDevice, _candidates()))


def select_device(device_id: int) -> CudaDevice:
    """Selects one of `list_devices`."""
    return CudaDevice(_api.select_device(gpus[device_id]))


def is_available() -> bool:
    """True, since kernels run on the CPU where there is no GPU."""
    return True


def cuda_error() -> None:
    """None, since there is always a device. `detect` says why a GPU cannot be used."""


def detect() -> bool:
    """Prints the devices, and gives True."""
    print(describe_devices())
    return True


def close() -> None:
    """Waits for every launch. Arrays stay valid."""
    _api.synchronize()


def stream() -> Stream:
    """A stream on the selected device. All streams share its one queue."""
    return Stream()


def event(timing: bool = True) -> Event:
    """An event on the selected device."""
    return Event()


@contextlib.contextmanager
def defer_cleanup() -> Iterator[None]:
    """A block that changes nothing, since freeing an array never waits for the device."""
    yield


def require_context(function: Any) -> Any:
    """The function itself, since a device is opened on its first use."""
    return function


def is_fp8_supported() -> bool:
    """False, since there are no 8-bit floats."""
    return False

"""The devices that a session can use, and which of them is the default."""

import atexit
import ctypes
import enum
import functools
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field

from .. import _native
from .._language.errors import DeviceError, stands_alone
from .gpu_problems import gpu_problems, vulkan_problem


class DeviceType(enum.StrEnum):
    """SYCL's classes of devices. Lavapipe and the simulator are `custom`."""

    all = enum.auto()
    cpu = enum.auto()
    gpu = enum.auto()
    custom = enum.auto()


@dataclass(frozen=True)
class DeviceInfo:
    """A device as numba-vulkan describes it. Every device has the features that have defaults."""

    index: int | None
    name: str
    kind: str
    float64: bool
    max_local_invocations: int
    max_shared_memory: int
    subgroup_size: int
    int64: bool = True
    int16: bool = True
    int8: bool = True


@dataclass(frozen=True, repr=False)
class Device:
    """A Vulkan device, the CPU, or with no index, the simulator."""

    __module__ = "lapilli"

    index: int | None
    name: str
    kind: str
    driver: str
    memory_bytes: int
    local_memory_bytes: int
    max_group_items: int
    subgroup_size: int
    features: list[str] = field(hash=False)
    uuid: str = ""
    """In hexadecimal, for a Vulkan device. It is the one that `nvidia-smi -L` shows."""
    matrix_units: dict[str, tuple[int, int, int]] = field(default_factory=dict, hash=False)
    """For each dtype that has one: the rows, columns and terms of the product that a subgroup makes at once."""

    @property
    def is_gpu(self) -> bool:
        return self.kind.endswith("GPU")

    @property
    def device_type(self) -> DeviceType:
        return DeviceType("gpu" if self.is_gpu else "cpu" if self.kind == "CPU" else "custom")

    @property
    def sycl_device(self) -> "Device":
        return self

    @property
    def filter_string(self) -> str:
        """A name by which `get_device` finds it."""
        return "sim" if self.index is None else str(self.index)

    @property
    def has_aspect_fp64(self) -> bool:
        return self.index is None or "float64" in self.features

    @property
    def has_aspect_fp16(self) -> bool:
        """Every device has float16 arrays."""
        return True

    @property
    def max_work_group_size(self) -> int:
        return self.max_group_items

    @property
    def info(self) -> "DeviceInfo":
        """Its features and limits, under numba-vulkan's names."""
        limits = (self.max_group_items, self.local_memory_bytes, self.subgroup_size)
        return DeviceInfo(self.index, self.name, self.kind.removesuffix(" GPU").lower(), self.has_aspect_fp64, *limits)

    def synchronize(self) -> None:
        """Waits for every launch, as `lapilli.synchronize` does."""
        _native.synchronize()

    def _description(self) -> list[str]:
        units = [f"{dtype} {m}x{n}x{k}" for dtype, (m, n, k) in self.matrix_units.items()]
        return [
            f"{self.filter_string}: {self.name} ({self.kind}; {self.driver})",
            f"   {self.memory_bytes / 2**30:.1f} GiB of memory, {self.local_memory_bytes // 1024} KiB of local "
            f"memory, groups of up to {self.max_group_items}, subgroups of {self.subgroup_size}",
            f"   {', '.join(self.features)}",
            *([f"   matrix units for {', '.join(units)}"] if units else []),
        ]

    def print_device_info(self) -> None:
        """Prints what `lapilli devices` says of it."""
        print("\n".join(self._description()).rstrip())

    def __repr__(self) -> str:
        return f"<Device {'sim' if self.index is None else self.index}: {self.name} ({self.kind})>"


SIMULATOR = Device(None, "simulator", "CPython", f"Python {sys.version.split()[0]}", 0, 1 << 20, 1024, 32, [])


class StandsForDevice:
    """The base of streams, which can be given in place of their device."""

    device: Device


DeviceLike = Device | StandsForDevice | int | str | None

_selected: Device | None = None
_has_announced = False
_show: Callable[[str], object] | None = None


@functools.cache
def all_devices() -> tuple[Device, ...]:
    return tuple(Device(index, **description) for index, description in enumerate(_native.describe_devices()))


def list_devices() -> list[Device]:
    """The devices that run compiled code, best first."""
    return list(all_devices())


def get_device(which: DeviceLike = None) -> Device:
    """The device with an index or with part of a name, "gpu", "cpu" or "sim". With nothing, the selected one."""
    if which is None:
        _native.prevent_replay()
        return _selected or _named(os.environ.get("LAPILLI_DEVICE") or "0")
    if isinstance(which, Device):
        return which
    if isinstance(which, StandsForDevice):
        return which.device
    return _named(which if isinstance(which, int) else str(which))


@functools.lru_cache(typed=True)
def _named(which: int | str) -> Device:
    wanted = str(which).lower()
    if wanted in ("sim", "simulator"):
        return SIMULATOR
    devices = all_devices()
    # A filter string of SYCL's has a backend, which means nothing here, a type, and a position among those of that type.
    selector = re.fullmatch(r"(?:(?:opencl|level_zero|cuda|hip):)?(cpu|gpu)(?::(\d+))?", wanted)
    if selector:
        found = [device for device in devices if device.device_type == selector[1]][int(selector[2] or 0) :]
    else:
        found = [device for device in devices if _is_called(device, wanted)]
    if found:
        return found[0]
    known = ", ".join(f"{device.index} ({device.name})" for device in devices)
    choices = f"there is no device {which!r}. The choices, also for LAPILLI_DEVICE, are {known} and sim."
    raise DeviceError("\n".join([choices, *_vulkan_trouble()]))


def _is_called(device: Device, wanted: str) -> bool:
    return wanted == str(device.index) if wanted.isdecimal() else wanted in device.name.lower()


def _vulkan_trouble() -> list[str]:
    return gpu_problems() or vulkan_problem()


def announce_with(show: Callable[[str], object]) -> None:
    """Has a session say which device it chose. A script says so only if it might have hoped for a better one."""
    global _show
    _show = show


def device_to_use(which: DeviceLike = None) -> Device:
    """As `get_device`, for an array or a launch. If the choice was left to us, the user is told of it once."""
    global _has_announced
    device = get_device(which)
    if which is None and not _has_announced and not _selected:
        _has_announced = True
        if os.environ.get("LAPILLI_DEVICE"):
            return device
        problems = [] if device.kind == "discrete GPU" else gpu_problems()
        place = device.name if device.is_gpu else "the CPU" if problems else "the CPU, since no GPU was found"
        if _show or problems or not device.is_gpu:
            (_show or functools.partial(print, file=sys.stderr))(
                "\n".join([f"Lapilli runs kernels on {place}.", *problems])
            )
    return device


def select_device(which: DeviceLike) -> Device:
    """Makes a device the one on which new arrays are made. Arrays that exist stay where they are."""
    global _selected
    _selected = get_device(which)
    return _selected


def describe_devices() -> str:
    """Each device with its features and limits, and a mark on the selected one."""
    selected, lines = get_device(), []
    for device in all_devices():
        first, *rest = device._description()
        lines += [f"{'*' if device == selected else ' '} {first}", *(f"  {line}" for line in rest)]
    return "\n".join(
        [*lines, f"{'*' if selected == SIMULATOR else ' '} sim: the simulator, in CPython", *_vulkan_trouble()]
    )


def open_in_background() -> None:
    """Opens the default device while the user types. Any failure is left for its first use to report."""

    def open_default() -> None:
        try:
            if (index := get_device().index) is not None:
                _native.open_device(index)
        except DeviceError:
            return

    threading.Thread(target=open_default, name="lapilli-opener").start()


def _finish(_: _native.ExitToken) -> None:
    """Waits for the last launches, so that their faults fail the script."""
    try:
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            _native.interrupt()
        _native.synchronize()
    except BaseException as error:
        traceback.print_exception(error.with_traceback(None) if stands_alone(error) else error)
        # An exit handler of Python's cannot set the status. One of C's can, after Python has closed the script's files.
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc._exit, ctypes.c_void_p(130 if isinstance(error, KeyboardInterrupt) else 1), None)


atexit.register(_finish, _native.ExitToken())
os.register_at_fork(after_in_child=_native.note_fork)

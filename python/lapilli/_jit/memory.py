"""Device memory, and the part of an array that needs no kernel: its layout, and copies of its bytes."""

import functools
import math
import mmap
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _native
from .._language.arguments import numpy_view
from . import foreign, views
from .devices import SIMULATOR, Device, all_devices
from .order import Order, Shape, contiguous_strides, order_like, slowest_first
from .views import address_of

_A = TypeVar("_A", bound="DeviceArray")

USM_TYPES = ("host", "shared", "device")


class SimulatedMemory(np.ndarray[Any, Any]):
    usm_type = "device"


@dataclass(frozen=True)
class Flags:
    c_contiguous: bool
    f_contiguous: bool
    writeable: bool

    def __getitem__(self, key: str) -> bool:
        names = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}
        return bool(vars(self)[names.get(key, key.lower())])


@functools.cache
def _blank(bits: int) -> tuple[mmap.mmap, int]:
    """Maps `2**bits` bytes that read as zeros and use no physical memory. Returns the mapping and its address."""
    space = mmap.mmap(-1, 1 << bits, mmap.MAP_PRIVATE, mmap.PROT_READ)
    return space, address_of(np.frombuffer(space, np.uint8, 1))


def as_bytes(contiguous: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(contiguous).reshape(-1, order="A").view(np.uint8)


def allocate(nbytes: int, device: Device, usm_type: str = "device") -> Any:
    if usm_type not in USM_TYPES:
        raise ValueError(f'usm_type is "device", "shared" or "host", not {usm_type!r}')
    if device.index is None:
        memory = SimulatedMemory(nbytes, np.uint8)
        memory.usm_type = usm_type
        return memory
    if nbytes >= 2**63:
        raise MemoryError(f"cannot allocate {nbytes} bytes on {device.name}, which has {device.memory_bytes}")
    return _native.Buffer(device.index, nbytes, usm_type)


@functools.lru_cache(256)
def _packed(shape: Shape, dtype: np.dtype[Any], order: Order) -> tuple[int, Shape]:
    """The bytes and the strides of a new array."""
    # An array with no memory is made first, so that a bad dtype or too many axes is refused before the allocation.
    _native.Array(None, 0, (0,) * len(shape), (0,) * len(shape), dtype, True)
    return math.prod(shape) * dtype.itemsize, contiguous_strides(shape, dtype.itemsize, order)


def unmasked(value: Any) -> Any:
    """Refuses a masked array, whose mask would be dropped."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("a device has no masked arrays: pass `a.filled(value)`, or `a.data` and `a.mask` apart")
    return value


def host_array(value: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    if foreign.is_foreign(value) and isinstance(value := foreign.view(value), foreign.CudaArray):
        raise TypeError("an array of CUDA's cannot be used here: pass `lp.asarray` of it")
    return np.asarray(unmasked(value), dtype)


class DeviceArray(_native.Array):
    """The base of `ndarray`. A launch also makes these, for the NumPy arrays that it copies to a device."""

    __slots__ = ("__weakref__",)

    @classmethod
    def _empty(
        cls, shape: Shape, dtype: np.dtype[Any], device: Device, order: Order = "C", usm_type: str = "device"
    ) -> Self:
        nbytes, strides = _packed(shape, dtype, order)
        return cls(allocate(nbytes, device, usm_type), 0, shape, strides, dtype, True)

    @classmethod
    def _from_host(cls, host: NDArray[Any], device: Device, order: str = "A", usm_type: str = "device") -> Self:
        chosen = order_like(host, order)
        dtype = host.dtype if host.dtype.isnative else host.dtype.newbyteorder("=")
        array = cls._empty(host.shape, dtype, device, chosen, usm_type)
        array._write(np.asarray(host.transpose(slowest_first(chosen, host.ndim)), dtype, "C"))
        return array

    @classmethod
    def _adopted(cls, host: NDArray[Any]) -> Self | None:
        """The device array of which a NumPy array is a view, if there is one."""
        home = views.home_of(host)
        return None if home is None else cls(*home, host.shape, host.strides, host.dtype, host.flags.writeable)

    def _alias(self, kind: type[_A], writable: bool) -> _A:
        """The same elements as an instance of another class, or with other access."""
        return kind(self._memory, self._offset, self.shape, self.strides, self.dtype, writable)

    def _read_only(self) -> Self:
        return self._alias(type(self), False)

    def _write(self, host: NDArray[Any]) -> None:
        """Overwrites the bytes of this array, which must be contiguous, with those of a contiguous NumPy array."""
        if self._is_simulated:
            self._memory[self._offset : self._offset + host.nbytes] = as_bytes(host)
        else:
            self._memory.upload(self._offset, as_bytes(host))

    @property
    def _is_simulated(self) -> bool:
        return type(self._memory) is not _native.Buffer

    @property
    def device(self) -> Device:
        memory = self._memory
        return all_devices()[memory.index] if type(memory) is _native.Buffer else SIMULATOR

    @property
    def usm_type(self) -> str:
        """Where it lives: "device", "shared" or "host"."""
        return str(self._memory.usm_type)

    @property
    def itemsize(self) -> int:
        return int(self.dtype.itemsize)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def flags(self) -> Flags:
        flags = self._layout().flags
        return Flags(flags.c_contiguous, flags.f_contiguous, self._writable)

    def _space(self) -> tuple[mmap.mmap, int]:
        """Blank address space that is at least as large as this array's memory."""
        return _blank(max(32, self._memory.nbytes.bit_length()))

    def _layout(self) -> NDArray[Any]:
        """A NumPy array that has this one's layout and none of its contents, on which NumPy works out views."""
        return numpy_view(self, self._space()[0])

    def _simulated(self) -> NDArray[Any]:
        """The NumPy array behind an array of the simulator."""
        return numpy_view(self, self._memory.view(np.ndarray))

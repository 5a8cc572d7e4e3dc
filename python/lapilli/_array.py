"""The device array: its memory, its layout, and its way to and from the host. `_methods` adds the rest of NumPy's surface."""

import functools
import math
import mmap
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native, _views
from ._devices import SIMULATOR, Device, all_devices
from ._methods import Methods, _library
from ._order import Order, Shape, contiguous_strides, order_like, slowest_first
from ._views import address_of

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
    """Address space that reads as zeros and takes no memory, and where it starts."""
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


class ndarray(_native.Array, Methods):
    """An array on a device, with NumPy's operators and methods. Make one with `asarray`, `zeros` or their kin."""

    __module__ = "lapilli"
    __slots__ = ("__weakref__",)

    @staticmethod
    def _empty(
        shape: Shape, dtype: np.dtype[Any], device: Device, order: Order = "C", usm_type: str = "device"
    ) -> "ndarray":
        # Made first with no memory, so that a dtype or a shape that cannot be is refused before the allocation.
        _native.Array(None, 0, (0,) * len(shape), (0,) * len(shape), dtype, True)
        memory = allocate(math.prod(shape) * dtype.itemsize, device, usm_type)
        return ndarray(memory, 0, shape, contiguous_strides(shape, dtype.itemsize, order), dtype, True)

    @staticmethod
    def _from_host(host: NDArray[Any], device: Device, order: str = "A", usm_type: str = "device") -> "ndarray":
        chosen = order_like(host, order)
        dtype = host.dtype if host.dtype.isnative else host.dtype.newbyteorder("=")
        array = ndarray._empty(host.shape, dtype, device, chosen, usm_type)
        array._write(np.asarray(host.transpose(slowest_first(chosen, host.ndim)), dtype, "C"))
        return array

    def _alias(self, kind: type["ndarray"], writable: bool) -> "ndarray":
        """The same elements as an instance of another class, or with other access."""
        return kind(self._memory, self._offset, self.shape, self.strides, self.dtype, writable)

    def _read_only(self) -> "ndarray":
        return self._alias(ndarray, False)

    def _as_result(self) -> "ndarray":
        """A new array as the result of an operation: with no axes, it becomes a scalar, as in NumPy."""
        if self.ndim:
            return self
        elements = _library().elements
        return self._alias(elements.Record, True) if self.dtype.names else self._alias(elements.Scalar, False)

    def _write(self, host: NDArray[Any]) -> None:
        """Overwrites the bytes of this array, which must be contiguous, with those of a contiguous NumPy array."""
        if self._is_simulated:
            self._memory[self._offset : self._offset + host.nbytes] = as_bytes(host)
        else:
            self._memory.upload(self._offset, as_bytes(host))

    def _sibling(self, shape: Shape, dtype: DTypeLike, order: Order = "C") -> "ndarray":
        """A new array in the same kind of memory."""
        return self._empty(shape, np.dtype(dtype), self.device, order, self.usm_type)

    @property
    def _is_simulated(self) -> bool:
        return type(self._memory) is not _native.Buffer

    @property
    def device(self) -> Device:
        return SIMULATOR if self._is_simulated else all_devices()[self._memory.index]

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

    def _over(self, memory: Any) -> NDArray[Any]:
        """A NumPy array with this one's layout, over bytes that stand for the whole of its memory."""
        array: NDArray[Any] = np.ndarray(self.shape, self.dtype, memory, self._offset if self.size else 0, self.strides)
        if not self._writable:
            array.flags.writeable = False
        return array

    def _space(self) -> tuple[mmap.mmap, int]:
        return _blank(max(32, self._memory.nbytes.bit_length()))

    def _layout(self) -> NDArray[Any]:
        """A NumPy array that has this one's layout and none of its contents, on which NumPy works out views."""
        return self._over(self._space()[0])

    def _view(self, layout: NDArray[Any], writable: bool = True) -> "ndarray":
        offset = address_of(layout) - self._space()[1] if layout.size else 0
        return ndarray(self._memory, offset, layout.shape, layout.strides, layout.dtype, writable and self._writable)

    def _simulated(self) -> NDArray[Any]:
        """The NumPy array behind an array of the simulator."""
        return self._over(self._memory.view(np.ndarray))

    def _order(self) -> str | None:
        return "C" if self._is_row_major else "F" if self._layout().flags.f_contiguous else None

    def asnumpy(self) -> NDArray[Any]:
        """Waits for all launches, and gives a copy on the host."""
        if self._is_simulated:
            _native.synchronize()
            return np.array(self._simulated(), order="K")
        order = self._order()
        if order is None:
            packed: ndarray = self.copy()
            return packed.asnumpy()
        result: NDArray[Any] = np.empty(self.shape, self.dtype, "F" if order == "F" else "C")
        self._memory.download(self._offset, as_bytes(result))
        return result

    def copy_to_host(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        if out is None:
            return self.asnumpy()
        if (out.shape, out.dtype) != (self.shape, self.dtype):
            raise ValueError(f"cannot copy {self.dtype}{self.shape} into {out.dtype}{out.shape}")
        out[...] = self.asnumpy()
        return out

    def copy_to_device(self, source: Any) -> None:
        self[...] = source

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """A view of shared or host memory. A copy that stands in for a view is read-only, so that no write is lost."""
        if self.usm_type != "device" and not copy:
            view = self._simulated() if self._is_simulated else self._over(_views.export(self._memory))
            return np.asarray(view, dtype, copy=copy)
        if copy is False:
            raise ValueError('a device array cannot be given to NumPy without a copy: make it with usm_type="shared"')
        fetched = self.asnumpy()
        fetched.flags.writeable = bool(copy)
        return np.asarray(fetched, dtype)

    def to_numpy(self) -> NDArray[Any]:
        """The same as `np.asarray(a)`. It is the name that Matplotlib looks for."""
        return self.__array__()

    def __dlpack_device__(self) -> tuple[int, int]:
        """The host, since that is where every kind of array is exported."""
        return (1, 0)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if copy is False and self.usm_type == "device":
            raise BufferError('a device array cannot be exported without a copy: make it with usm_type="shared"')
        return self.__array__(copy=copy).__dlpack__(**options)

    def __reduce__(self) -> tuple[Any, ...]:
        from . import _stored

        return _stored.load_array, (_stored.VERSION, self.asnumpy(), self.usm_type)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        """Reads each element when the loop reaches it, since the loop may have written to it."""
        if self.ndim == 1 and not (self._is_simulated or self.dtype.names):
            return self._numbers()
        return map(self.__getitem__, range(len(self)))

    def _numbers(self) -> Iterator[Any]:
        """The elements of a vector, fetched one at a time but without making a view of each."""
        number, stride = np.empty(1, self.dtype), self.strides[0]
        room = as_bytes(number)
        for index in range(len(self)):
            self._memory.download(self._offset + index * stride, room)
            yield number[0]

    def _only(self) -> NDArray[Any]:
        """The contents, if there is one element. Any other array is refused by NumPy with nothing fetched."""
        return self.asnumpy() if self.size == 1 else self._layout()

    def item(self, *index: Any) -> Any:
        """One element as a Python value. A single integer counts through the flattened array."""
        position = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        if not position:
            return self._only().item()
        # NumPy checks the index, on an array that has no contents to fetch.
        self._layout().item(*index)
        if len(position) == 1:
            position = np.unravel_index(operator.index(position[0]) % self.size, self.shape)
        return self[(*map(operator.index, position), ...)].item()

    def tolist(self) -> Any:
        return self.asnumpy().tolist()

    def __bool__(self) -> bool:
        return bool(self._only())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        return operator.index(self._only())

    def __round__(self, digits: int | None = None) -> Any:
        number: Any = self._only()[()]
        return round(number, digits)

    def __format__(self, spec: str) -> str:
        return format(self._only(), spec) if spec else str(self)

    def __str__(self) -> str:
        return self._format(" ", "") if self.ndim else str(self.asnumpy())

    def __repr__(self) -> str:
        shape = "" if 0 < self.size <= np.get_printoptions()["threshold"] else f", shape={self.shape}"
        kind = "" if self.usm_type == "device" else f", usm_type={self.usm_type!r}"
        return f"ndarray({self._format(', ', 'ndarray(')}{shape}, dtype={self.dtype}{kind})"

    def _format(self, separator: str, prefix: str) -> str:
        options = np.get_printoptions()
        if self.size <= options["threshold"]:
            return np.array2string(self.asnumpy(), separator=separator, prefix=prefix)
        return np.array2string(self._edges(options["edgeitems"]), separator=separator, prefix=prefix, threshold=0)

    def _edges(self, count: int) -> NDArray[Any]:
        """Fetches only what a summary shows: each long axis has its ends, around one element that is never shown."""
        axis = next((axis for axis, extent in enumerate(self.shape) if extent > 2 * count + 2), None)
        if axis is None:
            return self.asnumpy()
        parts = (slice(count + 1), slice(self.shape[axis] - count, None))
        return np.concatenate([self[(slice(None),) * axis + (part,)]._edges(count) for part in parts], axis)

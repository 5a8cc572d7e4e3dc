"""The device array."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._devices import SIMULATOR, Device, get_device
from ._kernel import essential
from ._work_item import global_id

Shape = tuple[int, ...]

_STAND_IN_ADDRESS = 1 << 62


class _Described:
    """Lends NumPy a layout over memory that is never touched."""

    def __init__(self, shape: Shape, strides: Shape, itemsize: int) -> None:
        data = (_STAND_IN_ADDRESS, False)
        self.__array_interface__ = {
            "version": 3,
            "shape": shape,
            "strides": strides,
            "typestr": f"V{itemsize}",
            "data": data,
        }


def address_of(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def as_bytes(contiguous: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(contiguous).reshape(-1, order="A").view(np.uint8)


def allocate(nbytes: int, device: Device) -> Any:
    if device.index is None:
        return np.empty(nbytes, np.uint8)
    if nbytes >= 2**63:
        raise MemoryError(f"cannot allocate {nbytes} bytes on {device.name}, which has {device.memory_bytes}")
    return _native.allocate(device.index, nbytes)


def contiguous_strides(shape: Shape, itemsize: int, order: str = "C") -> Shape:
    extents = [max(extent, 1) for extent in shape]
    return tuple(
        itemsize * math.prod(extents[axis + 1 :] if order == "C" else extents[:axis]) for axis in range(len(shape))
    )


@essential
def _assign_vector(destination: Any, source: Any) -> None:
    i = global_id(0)
    destination[i] = source[i]


@essential
def _assign_matrix(destination: Any, source: Any) -> None:
    i, j = global_id(1), global_id(0)
    destination[i, j] = source[i, j]


@essential
def _assign_any(destination: Any, source: Any) -> None:
    i = global_id(0)
    destination.flat[i] = source.flat[i]


class ndarray(_native.Array):
    """An array on a device. Make one with `asarray`, `zeros` or their kin, and read it with `asnumpy`."""

    __module__ = "lapilli"
    __slots__ = ()

    @classmethod
    def _empty(cls, shape: Shape, dtype: np.dtype[Any], device: Device, order: str = "C") -> Self:
        memory = allocate(math.prod(shape) * dtype.itemsize, device)
        return cls(memory, 0, shape, contiguous_strides(shape, dtype.itemsize, order), dtype, True)

    @property
    def device(self) -> Device:
        return get_device(self._memory.index) if isinstance(self._memory, _native.Buffer) else SIMULATOR

    @property
    def usm_type(self) -> str:
        return "device"

    @property
    def itemsize(self) -> int:
        return int(self.dtype.itemsize)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def flags(self) -> Any:
        layout = self._layout()
        layout.flags.writeable = self._writable
        return layout.flags

    def _layout(self) -> NDArray[Any]:
        """A NumPy array that has this one's layout and no memory, on which NumPy works out views."""
        return np.asarray(_Described(self.shape, self.strides, self.itemsize)).view(self.dtype)

    def _view(self, layout: NDArray[Any]) -> Self:
        offset = self._offset + (address_of(layout) - _STAND_IN_ADDRESS if layout.size else 0)
        return type(self)(self._memory, offset, layout.shape, layout.strides, layout.dtype, self._writable)

    def _simulated(self) -> NDArray[Any]:
        """The NumPy array behind an array of the simulator."""
        array: NDArray[Any] = np.ndarray(
            self.shape, self.dtype, self._memory, self._offset if self.size else 0, self.strides
        )
        array.flags.writeable = self._writable
        return array

    def _order(self) -> str | None:
        flags = self._layout().flags
        return "C" if flags.c_contiguous else "F" if flags.f_contiguous else None

    def asnumpy(self) -> NDArray[Any]:
        """Waits for all launches, and gives a copy on the host."""
        if not isinstance(self._memory, _native.Buffer):
            _native.synchronize()
            return self._simulated().copy(order="K")
        order = self._order()
        if order is None:
            return self.copy().asnumpy()
        result = np.empty(self.shape, self.dtype, "F" if order == "F" else "C")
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
        if copy is False:
            raise ValueError("a device array cannot be given to NumPy without a copy")
        return np.asarray(self.asnumpy(), dtype)

    def _select(self, key: Any) -> Self:
        if isinstance(key, str):
            return self._view(self._layout()[key])
        keys = key if isinstance(key, tuple) else (key,)
        for part in keys:
            is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
            if not (is_integer or part is None or part is Ellipsis or isinstance(part, slice)):
                raise IndexError(f"a device array takes integers, slices, `...` and None, not {type(part).__name__}")
        return self._view(self._layout()[keys if Ellipsis in keys else (*keys, ...)])

    def __getitem__(self, key: Any) -> Any:
        """A view, or for a single element, its value."""
        view = self._select(key)
        is_element = view.ndim == 0 and Ellipsis not in (key if isinstance(key, tuple) else (key,))
        return view.asnumpy()[()] if is_element else view

    def __setitem__(self, key: Any, value: Any) -> None:
        destination = self._select(key)
        if not self._writable:
            raise ValueError("assignment destination is read-only")
        if not isinstance(self._memory, _native.Buffer):
            destination._simulated()[...] = value
            return
        if not isinstance(value, ndarray) or value.device != self.device or value.dtype != self.dtype:
            host = np.empty(
                np.shape(value) if self.dtype.names is None else np.asarray(value, self.dtype).shape, self.dtype
            )
            host[...] = value
            if host.shape == destination.shape and destination._order() == "C":
                self._memory.upload(destination._offset, as_bytes(host))
                return
            value = ndarray._from_host(host, self.device)
        elif value._memory is self._memory:
            value = value.copy()
        destination._assign(value)

    @classmethod
    def _from_host(cls, host: NDArray[Any], device: Device) -> Self:
        order = "F" if host.flags.f_contiguous and not host.flags.c_contiguous else "C"
        host = np.asarray(host, host.dtype.newbyteorder("="), "F" if order == "F" else "C")
        array = cls._empty(host.shape, host.dtype, device, order)
        if device.index is None:
            array._memory[:] = as_bytes(host)
        else:
            array._memory.upload(0, as_bytes(host))
        return array

    def _assign(self, source: "ndarray") -> None:
        """Copies from an array of the same dtype in other memory of the same device."""
        layout = source._layout()
        while layout.ndim > self.ndim and layout.shape[0] == 1:
            layout = layout[0, ...]
        source = source._view(np.broadcast_to(layout, self.shape))
        if not isinstance(self._memory, _native.Buffer):
            self._simulated()[...] = source._simulated()
        elif self._order() and self._order() == source._order():
            self._memory.copy_from(self._offset, source._memory, source._offset, self.nbytes)
        elif self.size:
            # Moving bits keeps every NaN, and needs no float64 on the device.
            word = np.dtype(f"u{math.gcd(self.itemsize, 8)}")
            bits = (
                word if word.itemsize == self.itemsize else np.dtype([("words", word, self.itemsize // word.itemsize)])
            )
            pair = [array._view(array._layout().view(bits)) for array in (self, source)]
            if self.ndim == 2:
                _assign_matrix.forall(self.shape[::-1])(*pair)
            else:
                (_assign_vector if self.ndim == 1 else _assign_any).forall(self.size)(*pair)

    def copy(self, order: str = "C") -> Self:
        result = self._empty(self.shape, self.dtype, self.device, order)
        result._assign(self)
        return result

    def fill(self, value: Any) -> None:
        self[...] = value

    def reshape(self, *shape: Any) -> Self:
        """A view if the layout allows it, and otherwise a copy."""
        whole = self if self._order() == "C" else self.copy()
        return whole._view(whole._layout().reshape(*shape))

    def ravel(self) -> Self:
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> Self:
        return self._view(self._layout().transpose(*axes))

    @property
    def T(self) -> Self:
        return self.transpose()

    def __len__(self) -> int:
        return len(self._layout())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.asnumpy()) if self.ndim < 2 else (self[row] for row in range(len(self)))

    def item(self) -> Any:
        return self.asnumpy().item()

    def tolist(self) -> Any:
        return self.asnumpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.asnumpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __eq__(self, other: object) -> Any:
        return self.asnumpy() == other

    def __ne__(self, other: object) -> Any:
        return self.asnumpy() != other

    def __reduce__(self) -> tuple[Any, ...]:
        from ._creation import asarray

        return asarray, (self.asnumpy(),)

    def __str__(self) -> str:
        return self._format(" ", "")

    def __repr__(self) -> str:
        shape = "" if 0 < self.size <= np.get_printoptions()["threshold"] else f", shape={self.shape}"
        return f"ndarray({self._format(', ', 'ndarray(')}{shape}, dtype={self.dtype})"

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
        ends = [self._select((slice(None),) * axis + (part,)) for part in (slice(count + 1), slice(-count, None))]
        return np.concatenate([end._edges(count) for end in ends], axis)

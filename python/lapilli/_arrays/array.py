"""`ndarray`, with its conversions to host values, and its two subclasses that stand in for NumPy's scalars."""

import math
import numbers
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _native
from .._jit import cuda, foreign, views
from .._jit.devices import Device, DeviceLike, device_to_use
from .._jit.memory import DeviceArray, as_bytes
from .._jit.order import Order, Shape, as_shape, check_order
from .._jit.queues import SyclQueue
from .._jit.streams import Stream, on_stream
from .._jit.views import address_of
from .._language.arguments import numpy_view
from .methods import FUNCTIONS, Methods


class ndarray(DeviceArray, Methods):
    """An array on a device, with NumPy's operators and methods. Make one with `asarray`, `zeros` or the like."""

    __module__ = "lapilli"
    __slots__ = ()

    # The extension answers the commonest keys itself, and hands the rest back.
    __getitem__, _any_subscript = DeviceArray._subscript, Methods.__getitem__
    T = DeviceArray._transposed

    @classmethod
    def _parts_for(
        cls,
        shape: Any,
        dtype: DTypeLike | None = None,
        buffer: Any = None,
        *,
        order: str = "C",
        device: DeviceLike = None,
        usm_type: str = "device",
    ) -> tuple[Any, ...]:
        """What calling the class makes: a new array, or as in dpnp, a view of all of the device array `buffer`."""
        check_order(order, "CF")
        if buffer is None:
            made = cls._empty(as_shape(shape), np.dtype(dtype), device_to_use(device), order, usm_type)
        elif isinstance(buffer, ndarray) and buffer.flags[order] and device is None:
            flat = buffer.reshape(-1, order=order)
            made = (flat if dtype is None else flat.view(dtype)).reshape(shape, order=order)
        else:
            raise TypeError(f"`buffer` must be a device array that is contiguous in order {order}, with no `device`")
        return made._memory, made._offset, made.shape, made.strides, made.dtype, made._writable

    def _as_result(self) -> "ndarray":
        """A new array as the result of an operation: with no axes, it becomes a scalar, as in NumPy."""
        if self.ndim:
            return self
        return self._alias(Record, True) if self.dtype.names else self._alias(Scalar, False)

    def _sibling(self, shape: Shape, dtype: DTypeLike, order: Order = "C") -> "ndarray":
        """A new array in the same kind of memory."""
        return ndarray._empty(shape, np.dtype(dtype), self.device, order, self._memory.usm_type)

    def _view(self, layout: NDArray[Any], writable: bool = True) -> "ndarray":
        offset = address_of(layout) - self._space()[1] if layout.size else 0
        return ndarray(self._memory, offset, layout.shape, layout.strides, layout.dtype, writable and self._writable)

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

    def copy_to_host(self, out: NDArray[Any] | None = None, stream: Stream | None = None) -> NDArray[Any]:
        """As `asnumpy`, or into `out`. The copy has ended when this returns, with a stream or without."""
        on_stream(stream, self.device)
        if out is None:
            return self.asnumpy()
        if (out.shape, out.dtype) != (self.shape, self.dtype):
            raise ValueError(f"cannot copy {self.dtype}{self.shape} into {out.dtype}{out.shape}")
        # Only device memory is sure not to overlap `out`.
        is_apart = self.usm_type == "device" and not self._is_simulated
        if is_apart and self._is_row_major and type(out) is np.ndarray and out.flags.carray:
            self._memory.download(self._offset, as_bytes(out))
        else:
            out[...] = self.asnumpy()
        return out

    def copy_to_device(self, source: Any, stream: Stream | None = None) -> "ndarray":
        """Overwrites the elements, and gives this array. `source` may be changed as soon as this returns."""
        on_stream(stream, self.device)
        self[...] = source
        return self

    def to_device(self, device: DeviceLike, /, *, stream: Stream | None = None) -> "ndarray":
        """This array if it is on the device, and otherwise a copy there."""
        moved: ndarray = FUNCTIONS[np.astype](self, self.dtype, copy=False, device=on_stream(stream, device))
        return moved

    @property
    def is_contiguous(self) -> bool:
        return self.flags.c_contiguous

    @property
    def sycl_device(self) -> Device:
        return self.device

    @property
    def sycl_queue(self) -> SyclQueue:
        return SyclQueue(self.device)

    @property
    def usm_data(self) -> "ndarray":
        """The bytes of the whole allocation that this array is a view of."""
        return ndarray(self._memory, 0, (self._memory.nbytes,), (1,), np.dtype(np.uint8), self._writable)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """A view of shared or host memory. A copy that stands in for a view is read-only, so that no write is lost."""
        if self.usm_type != "device" and not copy:
            view = self._simulated() if self._is_simulated else numpy_view(self, views.export(self._memory))
            return np.asarray(view, dtype, copy=copy)
        if copy is False:
            raise ValueError('a device array cannot be given to NumPy without a copy: make it with usm_type="shared"')
        fetched = self.asnumpy()
        fetched.flags.writeable = bool(copy)
        return np.asarray(fetched, dtype)

    def to_numpy(self) -> NDArray[Any]:
        """The same as `np.asarray(a)`. It is the name that Matplotlib looks for."""
        return self.__array__()

    def _cuda_ordinal(self) -> int | None:
        return cuda.ordinal_of(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._cuda_ordinal() is None:
            raise AttributeError("only a device array on an NVIDIA GPU has `__cuda_array_interface__`")
        return cuda.interface(self)

    def __dlpack_device__(self) -> tuple[int, int]:
        ordinal = self._cuda_ordinal()
        return foreign.HOST if ordinal is None else (foreign.CUDA, ordinal)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A consumer that names neither a stream nor a device, as NumPy does, gets host memory."""
        wanted = tuple(dl_device or (foreign.HOST if stream is None else self.__dlpack_device__()))
        if wanted != foreign.HOST:
            if wanted != self.__dlpack_device__():
                raise BufferError(
                    f"this array is on {self.device.name}, and cannot be exported to DLPack's device {wanted}"
                )
            return cuda.capsule(self.copy() if copy else self, wanted[1], max_version)
        if copy is False and self.usm_type == "device":
            raise BufferError('a device array cannot be exported without a copy: make it with usm_type="shared"')
        return foreign.capsule_of(self.__array__(copy=copy), stream=stream, max_version=max_version)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        """Reads each element when the loop reaches it, since the loop may have written to it."""
        if self.ndim == 1 and not (self._is_simulated or self.dtype.names):
            return (self._number(index * self.strides[0]) for index in range(len(self)))
        return map(self.__getitem__, range(len(self)))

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


def _unless_repeating(multiply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Leaves a product with a list or a tuple to Python, which repeats the sequence."""
    return lambda self, other: NotImplemented if isinstance(other, list | tuple) else multiply(self, other)


def _declined(self: Any, other: Any) -> Any:
    """Python answers an in-place operator that declines by applying the plain one and rebinding the name."""
    return NotImplemented


@numbers.Number.register
class Scalar(ndarray):
    """A result for which NumPy gives a scalar. Nothing else refers to its memory, so its value never changes."""

    __slots__ = ("_fetched",)
    _fetched: Any

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _declined
    __imatmul__ = __ilshift__ = __irshift__ = __iand__ = __ior__ = __ixor__ = _declined
    __mul__, __rmul__ = map(_unless_repeating, (ndarray.__mul__, ndarray.__rmul__))
    __pow__ = ndarray._power
    __iter__ = __len__ = None  # type: ignore[assignment]

    def _only(self) -> Any:
        """The value is fetched once. That also gives a NaN, which Python hashes by identity, a constant hash."""
        _native.prevent_replay()
        if not hasattr(self, "_fetched"):
            self._fetched = self.asnumpy()[()] if self._is_simulated else self._number(0)
        return self._fetched

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self._only())

    def _cuda_ordinal(self) -> None:
        """Other libraries take it as a number."""

    def __trunc__(self) -> Any:
        return math.trunc(self.item())

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("a scalar result cannot be changed: `lp.array(s)` gives an array that can")

    def _view(self, layout: NDArray[Any], writable: bool = True) -> ndarray:
        """As in NumPy, giving a scalar axes makes a new array."""
        view = super()._view(layout, writable)
        if not view.ndim:
            return view._as_result()
        copy: ndarray = view.copy() if writable else view
        return copy

    def copy(self, order: str | None = "C") -> Any:
        return self

    def astype(self, *args: Any, **options: Any) -> Any:
        return super().astype(*args, **options)._as_result()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._only(), dtype, copy=copy)


class Record(ndarray):
    """One element of an array of records. Like NumPy's `void`, it is a view, and its fields have names and positions."""

    __slots__ = ()

    def _key(self, key: Any) -> Any:
        return self.dtype.names[key] if isinstance(key, int | np.integer | Scalar) else key  # type: ignore[index]

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key := self._key(key))
        return element(part) if isinstance(key, str) and not part.ndim else part

    def __setitem__(self, key: Any, value: Any) -> None:
        ndarray._view(self, self._layout())[self._key(key)] = value

    def __len__(self) -> int:
        return len(self.dtype.names or ())

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def _compared(self, compare: Callable[[Any, Any], Any], other: Any) -> Any:
        return compare(self.asnumpy()[()], other.asnumpy() if isinstance(other, ndarray) else other)

    def __eq__(self, other: Any) -> Any:
        return self._compared(operator.eq, other)

    def __ne__(self, other: Any) -> Any:
        return self._compared(operator.ne, other)


def element(view: ndarray) -> Any:
    """What indexing gives for a view with no axes: a record that is still a view, or a number on the host."""
    return view._alias(Record, view._writable) if view.dtype.names else view.asnumpy()[()]

"""Reads the arrays of other libraries, through DLPack and CUDA's array interface. None of those libraries is imported."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .order import Shape, contiguous_strides

HOST = (1, 0)
"""The host, as DLPack names it."""
CUDA = 2
_CUDA_MANAGED = 13
_CUDA_INTERFACE = "__cuda_array_interface__"


@dataclass(frozen=True, eq=False)
class CudaArray:
    """Elements that lie in CUDA's memory, and stay there for as long as `owner` lives."""

    address: int
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]
    is_writable: bool
    owner: object = field(repr=False)

    def bounds(self) -> tuple[int, int]:
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.dtype.itemsize


def is_foreign(value: object) -> bool:
    kind = type(value)
    if kind is np.ndarray or isinstance(value, np.ndarray | _native.Array | type):
        return False
    return (
        hasattr(kind, "__dlpack__")
        or hasattr(kind, _CUDA_INTERFACE)
        or _CUDA_INTERFACE in getattr(value, "__dict__", ())
    )


def _is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def view(value: Any) -> NDArray[Any] | CudaArray:
    """The elements of a foreign array. Those on a device that is neither the host nor CUDA's come as a read-only copy."""
    if _is_tensor(value):
        if value.is_conj() or value.is_neg():
            raise TypeError(
                "this tensor's memory holds other values than it shows: pass `t.resolve_conj().resolve_neg()`"
            )
        # PyTorch exports no tensor that has a gradient, though that is what an `autograd.Function` is given.
        value = value.detach()
    try:
        if (interface := getattr(value, _CUDA_INTERFACE, None)) is not None:
            return _from_interface(interface, value)
        return np.asarray(value.numpy()) if _is_tensor(value) and value.is_cpu else _from_dlpack(value)
    except (AttributeError, BufferError, KeyError, RuntimeError, TypeError, ValueError) as problem:
        dtype = f" of {value.dtype}" if hasattr(value, "dtype") else ""
        raise TypeError(f"cannot take this `{type(value).__name__}`{dtype} as an array: {problem}") from None


def note_write(value: object) -> None:
    """Tells PyTorch, so that it refuses a gradient that needs the old values."""
    if _is_tensor(value):
        sys.modules["torch"].autograd.graph.increment_version(value)


def _from_interface(interface: dict[str, Any], owner: object) -> NDArray[Any] | CudaArray:
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if dtype.kind == "V":
        dtype = np.lib.format.descr_to_dtype(interface.get("descr") or [("", dtype.str)])
    if not (dtype.kind in "biufc" or dtype.names) or not dtype.isnative:
        raise TypeError("kernels have no such dtype")
    if interface.get("mask") is not None:
        raise TypeError("it has a mask")
    address, is_read_only = interface["data"]
    strides = tuple(interface.get("strides") or contiguous_strides(shape, dtype.itemsize, "C"))
    return np.empty(shape, dtype) if 0 in shape else CudaArray(address, shape, strides, dtype, not is_read_only, owner)


class _AsIfOnHost:
    """Has NumPy read the description of a CUDA array."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        _native.relabel_dlpack(capsule, HOST)
        return capsule

    @staticmethod
    def described(producer: Any) -> tuple[dict[str, Any], object]:
        """Its interface and its owner. NumPy's array goes no further, since even its `repr` would crash."""
        unreadable = np.from_dlpack(_AsIfOnHost(producer))
        return unreadable.__array_interface__, unreadable.base


def _from_dlpack(value: Any) -> NDArray[Any] | CudaArray:
    kind = value.__dlpack_device__()[0]
    if kind in (CUDA, _CUDA_MANAGED):
        return _from_interface(*_AsIfOnHost.described(value))
    if kind == HOST[0]:
        return np.from_dlpack(value)
    copy = np.from_dlpack(value, device="cpu")
    copy.flags.writeable = False
    return copy

"""Reads the arrays of other libraries, through DLPack and CUDA's array interface. None of those libraries is imported."""

import sys
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._language.dtypes import bfloat16, is_bfloat16, kind_of
from .order import Shape, contiguous_strides

HOST = (1, 0)
"""The host, as DLPack names it."""
CUDA = 2
_CUDA_MANAGED = 13
_CUDA_INTERFACE = "__cuda_array_interface__"
# DLPack's codes for kinds of number. NumPy refuses bfloat16, so it is shown the same bits as uint16.
_UNSIGNED, _BFLOAT = 1, 4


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
        value, torch = value.detach(), sys.modules["torch"]
        if value.dtype == torch.bfloat16 and value.layout == torch.strided:
            return _as_bfloat16(view(value.view(torch.int16)))
    try:
        if (interface := getattr(value, _CUDA_INTERFACE, None)) is not None:
            return _from_interface(interface, value)
        return np.asarray(value.numpy()) if _is_tensor(value) and value.is_cpu else _from_dlpack(value)
    except (AttributeError, BufferError, KeyError, RuntimeError, TypeError, ValueError) as problem:
        dtype = f" of {value.dtype}" if hasattr(value, "dtype") else ""
        raise TypeError(f"cannot take this `{type(value).__name__}`{dtype} as an array: {problem}") from None


def _as_bfloat16(bits: NDArray[Any] | CudaArray) -> NDArray[Any] | CudaArray:
    return replace(bits, dtype=np.dtype(bfloat16())) if isinstance(bits, CudaArray) else bits.view(bfloat16())


def capsule_of(array: NDArray[Any], **options: Any) -> Any:
    """As `array.__dlpack__`, also for bfloat16."""
    if not is_bfloat16(array.dtype.type):
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _native.recode_dlpack(capsule, _UNSIGNED, _BFLOAT)
    return capsule


def note_write(value: object) -> None:
    """Tells PyTorch, so that it refuses a gradient that needs the old values."""
    if _is_tensor(value):
        sys.modules["torch"].autograd.graph.increment_version(value)


def _from_interface(interface: dict[str, Any], owner: object) -> NDArray[Any] | CudaArray:
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if dtype.kind == "V" and str(getattr(owner, "dtype", None)) == "bfloat16":
        # The interface describes it only as two bytes.
        dtype = np.dtype(bfloat16())
    elif dtype.kind == "V":
        dtype = np.lib.format.descr_to_dtype(interface.get("descr") or [("", dtype.str)])
    if not (kind_of(dtype) in "biufc" or dtype.names) or not dtype.isnative:
        raise TypeError("kernels have no such dtype")
    if interface.get("mask") is not None:
        raise TypeError("it has a mask")
    address, is_read_only = interface["data"]
    strides = tuple(interface.get("strides") or contiguous_strides(shape, dtype.itemsize, "C"))
    return np.empty(shape, dtype) if 0 in shape else CudaArray(address, shape, strides, dtype, not is_read_only, owner)


class _Readable:
    """Has NumPy read a description that it would refuse: that of a CUDA array, or of bfloat16."""

    def __init__(self, producer: Any, is_in_cuda: bool) -> None:
        self._producer, self._is_in_cuda, self.is_bfloat16 = producer, is_in_cuda, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        if self._is_in_cuda:
            _native.relabel_dlpack(capsule, HOST)
        self.is_bfloat16 = _native.recode_dlpack(capsule, _BFLOAT, _UNSIGNED)
        return capsule

    def described(self) -> tuple[dict[str, Any], object]:
        """A CUDA array's interface and owner. NumPy's array goes no further, since even its `repr` would crash."""
        unreadable = np.from_dlpack(self)
        return unreadable.__array_interface__, unreadable.base


def _from_dlpack(value: Any) -> NDArray[Any] | CudaArray:
    kind = value.__dlpack_device__()[0]
    is_in_cuda = kind in (CUDA, _CUDA_MANAGED)
    readable = _Readable(value, is_in_cuda)
    if is_in_cuda:
        found = _from_interface(*readable.described())
    elif kind == HOST[0]:
        found = np.from_dlpack(readable)
    else:
        found = np.from_dlpack(readable, device="cpu")
        found.flags.writeable = False
    return _as_bfloat16(found) if readable.is_bfloat16 else found

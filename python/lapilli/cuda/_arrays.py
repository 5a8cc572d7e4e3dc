"""Numba's functions that make and move arrays. A `stream` of 0 is the default one."""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _api
from .._api import ndarray
from .._jit.streams import on_stream


def _require_dense(strides: object) -> None:
    if strides is not None:
        raise NotImplementedError("a new array takes no `strides`: give its `order`, or slice a larger one")


def device_array(
    shape: Any, dtype: DTypeLike = np.float64, strides: None = None, order: Any = "C", stream: Any = 0
) -> ndarray:
    """An array on the device, with its elements unset."""
    _require_dense(strides)
    return _api.empty(shape, dtype, order, device=on_stream(stream, None))


def _order_of(ary: Any) -> str:
    steps = [abs(stride) for stride, extent in zip(ary.strides, ary.shape, strict=True) if extent > 1]
    return "F" if len(steps) > 1 and steps[0] < steps[-1] else "C"


def device_array_like(ary: Any, stream: Any = 0) -> ndarray:
    """As `device_array`, with the shape, dtype and order of another."""
    return device_array(ary.shape, ary.dtype, None, _order_of(ary), stream)


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: ndarray | None = None) -> ndarray:
    """Copies an array to the device, or into `to`. Without `copy`, it only allocates. A device array is left as it is."""
    if to is not None:
        return to.copy_to_device(obj, stream) if copy else to
    if is_cuda_array(obj):
        return as_cuda_array(obj)
    return _api.array(obj, device=on_stream(stream, None)) if copy else device_array_like(np.asarray(obj), stream)


def pinned_array(shape: Any, dtype: DTypeLike = np.float64, strides: None = None, order: Any = "C") -> NDArray[Any]:
    """A NumPy array, with its elements unset, that kernels use in place."""
    _require_dense(strides)
    return np.asarray(_api.empty(shape, dtype, order, usm_type="host"))


def pinned_array_like(ary: Any) -> NDArray[Any]:
    """As `pinned_array`, with the shape, dtype and order of another."""
    return pinned_array(ary.shape, ary.dtype, None, _order_of(ary))


def mapped_array(
    shape: Any,
    dtype: DTypeLike = np.float64,
    strides: None = None,
    order: Any = "C",
    stream: Any = 0,
    portable: bool = False,
    wc: bool = False,
) -> NDArray[Any]:
    """The same as `pinned_array`."""
    return pinned_array(shape, dtype, strides, order)


def mapped_array_like(ary: Any, stream: Any = 0, portable: bool = False, wc: bool = False) -> NDArray[Any]:
    """The same as `pinned_array_like`."""
    return pinned_array_like(ary)


def managed_array(
    shape: Any,
    dtype: DTypeLike = np.float64,
    strides: None = None,
    order: Any = "C",
    stream: Any = 0,
    attach_global: bool = True,
) -> NDArray[Any]:
    """A NumPy array, with its elements unset, in memory that the host and the device share."""
    _require_dense(strides)
    return np.asarray(_api.empty(shape, dtype, order, device=on_stream(stream, None), usm_type="shared"))


@contextlib.contextmanager
def pinned(*arylist: NDArray[Any]) -> Iterator[None]:
    """A block that changes nothing, since a copy needs no pinning."""
    yield


@contextlib.contextmanager
def mapped(*arylist: NDArray[Any], stream: Any = 0) -> Iterator[Any]:
    """A block that gives the arrays themselves, since what a kernel writes to a NumPy array arrives in it."""
    yield arylist[0] if len(arylist) == 1 else list(arylist)


def is_cuda_array(obj: object) -> bool:
    """Whether it is one of our device arrays, or has `__cuda_array_interface__`."""
    return isinstance(obj, ndarray) or hasattr(obj, "__cuda_array_interface__")


def as_cuda_array(obj: Any, sync: bool = True) -> ndarray:
    """A device array over the same memory. Vulkan cannot map what CUDA allocated, so that raises `ValueError`."""
    if not is_cuda_array(obj):
        raise TypeError(f"an object of type {type(obj).__name__} has no `__cuda_array_interface__`")
    return _api.asarray(obj, copy=False)


def from_cuda_array_interface(desc: dict[str, Any], owner: object = None, sync: bool = True) -> ndarray:
    """As `as_cuda_array`, from the interface itself."""
    return as_cuda_array(SimpleNamespace(__cuda_array_interface__=desc, owner=owner))


def In(value: Any) -> ndarray:
    """An argument that is not copied back."""
    return to_device(value)


def InOut(value: Any) -> Any:
    """The argument itself, since a NumPy array is copied back if the kernel may write it."""
    return value

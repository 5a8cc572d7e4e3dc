"""The names by which numba-vulkan, numba-dpex, dpnp and dpctl know things that have other names here."""

import math
from typing import Any

from ._arrays.array import ndarray
from ._arrays.vectorize import Vectorized
from ._jit.devices import Device, DeviceLike, all_devices, get_device
from ._jit.streams import Event
from ._language.declarations import numpy_type
from ._language.errors import CompileError, DeviceError
from ._language.functions import Kernel
from ._language.signatures import ArrayType

DeviceArray, VulkanDispatcher, SyclEvent = ndarray, Kernel, Event
VulkanUnsupportedError = SpirvCodegenError = CompileError
InvalidKernelSpecializationError = MissingSpecializationError = KernelHasReturnValueError = CompileError
VulkanSupportError = DeviceError


class VulkanPerformanceWarning(UserWarning):
    """Never issued, so that a filter for it has no effect. `%types` points out float64 where it is slow."""


class VulkanPrecisionWarning(UserWarning):
    """Never issued, since float64 is never narrowed. A kernel that needs it is refused on a device that lacks it."""


class VulkanValidationWarning(UserWarning):
    """Never issued. With `LAPILLI_VALIDATE=layer`, what Vulkan's validation layer finds is a `DeviceError`."""


def usm_ndarray(ndim: int, layout: str = "C", dtype: Any = None, usm_type: str = "device") -> ArrayType:
    """An `ArrayType`, with numba-dpex's order of arguments. It takes arrays in every kind of memory."""
    return ArrayType(ndim, numpy_type(dtype), layout)


USMNdArray = DpnpNdArray = usm_ndarray


def get_usm_ndarray(array: ndarray) -> ndarray:
    """The array itself, since one class serves for both dpnp's arrays and dpctl's."""
    if not isinstance(array, ndarray):
        raise TypeError(f"expected a device array, not {type(array).__name__}")
    return array


def SyclDevice(which: DeviceLike = None) -> Device:
    """The same as `get_device`."""
    return get_device(which)


def select_default_device() -> Device:
    """The selected device. Like dpctl's other `select_` functions, it changes nothing."""
    return get_device()


def select_cpu_device() -> Device:
    """The CPU device."""
    return get_device("cpu")


def select_gpu_device() -> Device:
    """The best GPU."""
    return get_device("gpu")


def get_devices(backend: str = "all", device_type: str = "all") -> list[Device]:
    """The devices of a type, which is "cpu", "gpu" or "all". Each stands for every backend of SYCL's."""
    return [device for device in all_devices() if device_type in ("all", device.device_type)]


def get_num_devices(backend: str = "all", device_type: str = "all") -> int:
    """The length of `get_devices`."""
    return len(get_devices(backend, device_type))


class _PublicUfunc(Vectorized):
    """A ufunc of the package's, which is pickled by its name."""

    def __reduce__(self) -> str:
        return self.__name__


def _erf(x: Any) -> Any:
    """The error function, of each element."""
    return math.erf(x)


_erf.__name__ = "erf"
erf = _PublicUfunc(_erf, {}, None)  # type: ignore[arg-type]

_NUMBA_TYPE = "it is a type within Numba's compiler, and no signature here needs one. "
REFUSED = {
    "DpctlSyclQueue": _NUMBA_TYPE + "Pass a `SyclQueue` to a `@dpjit` function as it is.",
    "DpctlSyclEvent": _NUMBA_TYPE + "Pass a `SyclEvent` to a `@dpjit` function as it is.",
    "IntEnumLiteral": _NUMBA_TYPE + "Use the member of an `IntEnum` in a kernel as it is.",
    "KernelDispatcherType": _NUMBA_TYPE + "Launch a `Kernel` from a `@dpjit` function as it is.",
    "NdRangeType": _NUMBA_TYPE + "Use an `NdRange` in a `@dpjit` function as it is.",
    "RangeType": _NUMBA_TYPE + "Use a `Range` in a `@dpjit` function as it is.",
    "config": "there are no global settings. Give `inline_threshold` and `debug` to the decorator.",
}
"""The peers' names that cannot exist here, each with the reason and the alternative."""

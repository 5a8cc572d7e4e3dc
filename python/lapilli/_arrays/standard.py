"""What the array API standard lets a library ask about the namespace."""

from typing import Any

import numpy as np

from .._jit.devices import Device, DeviceLike, all_devices, get_device

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_MOST_AXES = 16
_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128".split()


class NamespaceInfo:
    """The result of `__array_namespace_info__()`."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _MOST_AXES}

    def default_device(self) -> Device:
        return get_device()

    def devices(self) -> tuple[Device, ...]:
        return all_devices()

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, np.dtype[Any]]:
        """They are NumPy's, on every device."""
        get_device(device)
        kinds = {"real floating": float, "complex floating": complex, "integral": int, "indexing": np.intp}
        return {kind: np.dtype(own) for kind, own in kinds.items()}

    def dtypes(self, *, device: DeviceLike = None, kind: Any = None) -> dict[str, np.dtype[Any]]:
        """Those in which the device can compute."""
        lacking = () if get_device(device).has_aspect_fp64 else ("float64", "complex128")
        known = {name: np.dtype(name) for name in _DTYPES if name not in lacking}
        return {name: dtype for name, dtype in known.items() if kind is None or np.isdtype(dtype, kind)}

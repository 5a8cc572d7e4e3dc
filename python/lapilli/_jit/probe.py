"""Measures what Vulkan does not promise: exact arithmetic, subnormals and long loops."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._language.functions import Kernel
from .._language.library.intrinsics import divide, fma, opaque, pack_half, sqrt, unpack_half
from .._language.work_item import global_id
from .devices import get_device
from .memory import DeviceArray

_SAMPLES = 1024
_ITERATIONS = 70_000


def _try_arithmetic(values: Any) -> None:
    i = global_id(0)
    a, b = values[0, i], values[1, i]
    values[0, i], values[1, i], values[2, i] = divide(a, b), sqrt(a), fma(a, b, values[2, i])
    special = values[4, i]
    values[3, i] = values[3, i] * opaque(values.dtype.type(0.5))
    values[4, i] = special * 0.0 if i & 1 else special - special
    values[5, i] = divide(b, b.dtype.type(0))


def _try_subnormal_fma(values: Any) -> None:
    i = global_id(0)
    values[0, i] = fma(values[0, i], values[1, i], values[2, i])


def _try_rounding(values: Any) -> None:
    i = global_id(0)
    x = values[0, i]
    values[0, i], values[1, i], values[2, i], values[3, i] = np.floor(x), np.ceil(x), np.trunc(x), np.rint(x)


def _try_halves(values: Any) -> None:
    i = global_id(0)
    values[0, i], values[1, i] = unpack_half(values[0, i]), pack_half(values[1, i])


def _count(iterations: Any) -> None:
    total = np.int32(0)
    for _ in range(iterations[0]):
        total = opaque(total) + 1
    iterations[0] = -total


def _run(function: Any, values: NDArray[Any], index: int) -> NDArray[Any]:
    array = DeviceArray._from_host(values, get_device(index))
    kernel = Kernel(function, {"fma": False, "boundscheck": False}, [], "probe")
    kernel.forall(values.shape[-1])(array)
    # A fault of the user's that is waiting to be raised is not this launch's to report.
    result = np.empty_like(values)
    array._memory.download(0, result.reshape(-1).view(np.uint8), False)
    return result


def _arithmetic_features(kind: Any, index: int) -> dict[str, bool]:
    """Operands are in [1, 2), and then at the ends of the range, where a fast division fails."""
    info, count = np.finfo(kind), np.arange(1, _SAMPLES + 1)
    a, b = ((1 + count * irrational % 1).astype(kind) for irrational in (5**0.5, 2**0.5))
    a[-2:], b[-2:] = (info.max, info.smallest_normal * 3), (info.max * 0.75, info.smallest_normal * 7)
    with np.errstate(all="ignore"):
        rounded = a * b
    tiny = np.full_like(a, info.smallest_normal / 4)
    a[0], b[0] = tiny[0], tiny[0] * 3
    rows = np.stack([a, b, -rounded, tiny, np.full_like(a, np.inf), a])
    quotient, root, error, halved, undefined, infinite = _run(_try_arithmetic, rows, index)
    x = np.concatenate([np.arange(-4, 4, 0.25), np.geomspace(1, 1e17, 32) * -np.pi]).astype(kind)
    whole = np.stack([np.floor(x), np.ceil(x), np.trunc(x), np.rint(x)])
    return {
        "exact_rounding": _run(_try_rounding, np.stack([x] * 4), index).tobytes() == whole.tobytes(),
        "exact_divide": np.array_equal(quotient, a / b),
        "exact_sqrt": np.array_equal(root, np.sqrt(a)),
        # Only a fused product keeps the error of its rounding.
        "fused_fma": bool(error[1:-2].any()),
        "identities": bool(np.isnan(undefined).all() and np.isinf(infinite).all()),
        "subnormal_fma": _run(_try_subnormal_fma, np.array([tiny[:1], [2], tiny[:1]], kind), index)[0, 0]
        == tiny[0] * 3,
        "keeps_subnormals": np.array_equal(halved, tiny / 2),
    }


def _converts_halves(index: int) -> bool:
    """Tries every float16 from 0 to infinity, and the floats at and around the ties between them, with both signs."""
    halves = np.arange(0x7C01, dtype=np.uint16)
    halves[1::2] |= 0x8000
    floats = halves.view(np.float16).astype(np.float32)
    nudges = np.resize(np.array([-1, 0, 1], np.int32), halves.size)
    magnitudes = np.minimum(abs(floats), 2**16)
    middles = (magnitudes + np.roll(magnitudes, 1)) / 2
    ties = np.copysign((middles.view(np.int32) + nudges).view(np.float32), floats)
    unpacked, packed = _run(_try_halves, np.stack([halves.astype(np.uint32).view(np.float32), ties]), index)
    with np.errstate(over="ignore"):
        rounded = ties.astype(np.float16).view(np.uint16)
    return unpacked.tobytes() == floats.tobytes() and np.array_equal(packed.view(np.uint32), rounded)


def measure(index: int) -> list[str]:
    """The names of the measured features that a device has."""
    device = get_device(index)
    found = {
        "long_loops": device.kind != "software"
        or _run(_count, np.array([_ITERATIONS], np.int32), index)[0] == -_ITERATIONS
    }
    for kind in (np.float32, np.float64) if "float64" in device.features else (np.float32,):
        found |= {f"{name}_{kind.__name__}": holds for name, holds in _arithmetic_features(kind, index).items()}
    found["exact_half"] = device.kind != "software" and _converts_halves(index)
    found["exact_identities"] = all(holds for name, holds in found.items() if name.startswith("identities"))
    disabled = os.environ.get("LAPILLI_DISABLE", "").split(",")
    return [name for name, holds in found.items() if holds and name not in disabled]

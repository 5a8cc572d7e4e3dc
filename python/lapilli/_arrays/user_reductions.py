"""Reduces an array with a function of the user's. Elements are always combined in their order, from the left."""

from typing import Any

import numpy as np

from .._language.functions import DeviceFunction, Kernel
from .._native import Range, call_kernel
from .array import ndarray
from .creation import asarray
from .expression import cached_by_function

# The elements that one work-item combines at each level of a tree.
_RUN = 16
# Those that it combines in one launch of a serial reduction, which is well within lavapipe's limit on loops.
_SERIAL_RUN = 1 << 12


@cached_by_function
def _folding(function: DeviceFunction, kind: Any, resumes: bool) -> Kernel:
    """With `resumes`, a run goes on from the total that is in `out`. Otherwise it starts from its first element."""
    skipped = int(not resumes)

    def fold(item: Any, out: Any, x: Any, run: int) -> None:
        a, part, b = item.get_id(0), item.get_id(1), item.get_id(2)
        total = kind(out[a, part, b] if resumes else x[a, part * run, b])
        for r in range(part * run + skipped, min(x.shape[1], (part + 1) * run)):
            total = kind(function(total, kind(x[a, r, b])))
        out[a, part, b] = total

    fold.__name__ = fold.__qualname__ = function.__name__
    return Kernel(fold, {}, [])  # type: ignore[arg-type]


def reduced(function: DeviceFunction, x: ndarray, dtype: np.dtype[Any], is_associative: bool) -> ndarray:
    """Leaves one element along the middle of three axes, which must have at least one."""
    x, (rows, length, columns) = asarray(x, dtype), x.shape
    if is_associative:
        out = x._sibling((rows, -(-length // _RUN), columns), dtype)
        call_kernel(_folding(function, dtype.type, False), Range(*out.shape), out, x, _RUN)
        return out if length <= _RUN else reduced(function, out, dtype, is_associative)
    out = x._sibling((rows, 1, columns), dtype)
    for start in range(0, length, _SERIAL_RUN):
        part = x[:, start : start + _SERIAL_RUN]
        call_kernel(_folding(function, dtype.type, start > 0), Range(*out.shape), out, part, _SERIAL_RUN)
    return out

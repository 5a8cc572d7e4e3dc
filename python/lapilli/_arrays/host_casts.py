"""Keeps a call from being replayed if NumPy has something to say about one of its conversions on the host."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._language.dtypes import is_numeric, kind_of
from .._native import is_recording, prevent_replay


def _is_quiet(value: Any, dtype: np.dtype[Any]) -> bool:
    host = np.asarray(value)
    if not (is_numeric(host.dtype) and is_numeric(dtype)) or (host.dtype.kind == "c" and kind_of(dtype) != "c"):
        return False
    try:
        with np.errstate(all="raise"):
            host.astype(dtype)
    except FloatingPointError:
        return False
    return True


def note_cast(value: Any, dtype: DTypeLike) -> None:
    """A replay would drop the cast's warning, or the error that `np.errstate` makes of it."""
    if is_recording() and not _is_quiet(value, np.dtype(dtype)):
        prevent_replay()

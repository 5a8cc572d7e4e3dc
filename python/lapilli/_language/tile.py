"""A tile as the simulator has it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .scalars import INTEGER, cast, rank, read


class Tile(np.ndarray[Any, Any]):
    """A NumPy array that is never changed: `+=` gives its variable a new one."""


def converted(values: NDArray[Any], dtype: DTypeLike) -> Tile:
    """Converts each element as a store does."""
    kind = np.dtype(dtype).type
    if values.dtype == kind or min(rank(values.dtype.type), rank(kind)) > INTEGER:
        return values.astype(kind).view(Tile)
    return np.array([cast(read(value), kind) for value in values.flat], kind).reshape(values.shape).view(Tile)

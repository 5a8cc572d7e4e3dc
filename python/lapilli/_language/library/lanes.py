"""The subgroup operations that are built from others."""

import numpy as np

from .intrinsics import ballot, broadcast_first
from .precision import Number


def match_any(word: Number) -> tuple[Number, ...]:
    """Each iteration serves the lanes that have the same word as the first lane that is left."""
    lanes, is_served = (np.uint32(0),) * 4, False
    while not is_served:
        is_served = bool(broadcast_first(word) == word)
        lanes = ballot(is_served)
    return lanes

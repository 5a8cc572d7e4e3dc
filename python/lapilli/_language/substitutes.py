"""The values that a kernel sees in place of those that it names."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .library import linear_algebra
from .structs import without_numba
from .values import ConstantArgument

_IN_THE_LIBRARY: dict[int, Callable[..., Any]] = {
    id(function): getattr(linear_algebra, function.__name__)
    for function in (
        np.cross,
        np.outer,
        np.eye,
        np.identity,
        np.trace,
        np.linalg.norm,
        np.linalg.det,
        np.linalg.inv,
        np.linalg.solve,
    )
}


def substitute(value: Any) -> Any:
    return value.value if type(value) is ConstantArgument else _IN_THE_LIBRARY.get(id(value)) or without_numba(value)

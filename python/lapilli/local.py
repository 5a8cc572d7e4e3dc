"""Memory of one work-item."""

from typing import Any

from numpy.typing import DTypeLike, NDArray

from ._language.builtins import builtin
from ._language.work_item import PrivateArray


@builtin("lapilli.local.array")
def array(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array of constant shape for this work-item alone. Its elements start unset."""
    return PrivateArray(shape, dtype)

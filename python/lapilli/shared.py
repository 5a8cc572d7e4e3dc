"""Memory that the work-items of a group share."""

from typing import Any

from numpy.typing import DTypeLike, NDArray

from ._language.builtins import builtin
from ._language.running import work_item


@builtin("lapilli.shared.array")
def array(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array of constant shape, the same one for the whole group. Its elements start unset."""
    return work_item().shared_array(shape, dtype)

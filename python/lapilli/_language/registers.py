"""Numbers that CUDA spells as attributes rather than calls, such as `threadIdx.x`."""

from collections.abc import Callable
from typing import NoReturn

from .builtins import builtin


class Register:
    """Stands for a number that only a work-item knows. A kernel that names it gets that number."""

    def __init__(self, name: str, read: Callable[[], int], axis: int = 0) -> None:
        """In a launch that lacks `axis`, the number is a constant."""
        self.read, self.axis = read, axis
        builtin(f"register.{name}")(self)

    def _outside_a_kernel(self, *other: object) -> NoReturn:
        raise RuntimeError("this value can be read only in a kernel")

    __bool__ = __eq__ = __index__ = _outside_a_kernel
    __hash__ = object.__hash__

"""A kernel that is a method, together with its object."""

import functools
import operator
from collections.abc import Callable
from typing import Any


class BoundKernel:
    """It is launched as the kernel is, and passes the object first. Any other attribute is the kernel's."""

    __slots__ = ("_kernel_and_object",)

    def __init__(self, kernel: Any, instance: object) -> None:
        self._kernel_and_object = kernel, instance

    def __getitem__(self, configuration: tuple[Any, ...]) -> Callable[..., None]:
        kernel, instance = self._kernel_and_object
        return functools.partial(kernel[configuration], instance)

    def forall(self, *args: Any, **keywords: Any) -> Callable[..., None]:
        kernel, instance = self._kernel_and_object
        return functools.partial(kernel.forall(*args, **keywords), instance)

    def tiles(self, *args: Any, **keywords: Any) -> Callable[..., None]:
        kernel, instance = self._kernel_and_object
        return functools.partial(kernel.tiles(*args, **keywords), instance)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._kernel_and_object[0](*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._kernel_and_object[0], name)

    def __reduce__(self) -> tuple[Any, ...]:
        kernel, instance = self._kernel_and_object
        return getattr, (instance, kernel.__name__)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoundKernel) and all(
            map(operator.is_, self._kernel_and_object, other._kernel_and_object)
        )

    def __hash__(self) -> int:
        return hash(tuple(map(id, self._kernel_and_object)))

    def __repr__(self) -> str:
        kernel, instance = self._kernel_and_object
        return f"<kernel {kernel.__qualname__} of a {type(instance).__name__}>"

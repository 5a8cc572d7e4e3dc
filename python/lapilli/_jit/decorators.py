"""The decorators that declare kernels and device functions."""

import types
from collections.abc import Callable
from typing import Any, overload

from .._language.functions import DeviceFunction, Kernel
from .._language.reload import follow_autoreload, python_function
from .._language.signatures import parse
from .._language.source.lookup import remember
from .launch import compile_declared

Function = Callable[..., Any]

_FLAGS = ("debug", "boundscheck", "fastmath", "fma")


def check_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name == "inline_threshold":
            if type(value) is not int or not 0 <= value <= 3:
                raise ValueError(f"`inline_threshold` is an integer from 0 to 3, not {value!r}")
        elif name not in _FLAGS:
            raise TypeError(f"there is no option `{name}`: the options are {', '.join(_FLAGS)} and inline_threshold")
        elif not isinstance(value, bool):
            raise TypeError(f"`{name}` is True or False, not {value!r}")


def accept(decorated: Any) -> types.FunctionType:
    """Gives the Python function that a decorator is to compile, and starts to keep track of its source."""
    function = python_function(decorated)
    if type(function) is not types.FunctionType:
        raise TypeError(f"only a function written in Python can be compiled, not {type(function).__name__}")
    remember(function)
    follow_autoreload()
    return function


def _decorator(role: str, first: Any, options: dict[str, Any]) -> Any:
    check_options(options)
    is_bare = callable(first) and not isinstance(first, type)
    declared = [] if is_bare else parse(first)

    def decorate(function: Any) -> Kernel | DeviceFunction:
        function = accept(function)
        made = (
            DeviceFunction(function, options, declared)
            if role == "helper"
            else Kernel(function, options, declared, role)
        )
        for signature in declared:
            compile_declared(made, signature)
        return made

    return decorate(first) if is_bare else decorate


@overload
def kernel(function: Function, /, **options: Any) -> Kernel: ...
@overload
def kernel(
    signatures: tuple[Any, ...] | list[Any] | None = None, /, **options: Any
) -> Callable[[Function], Kernel]: ...
def kernel(first: Any = None, /, **options: Any) -> Any:
    """Declares a kernel, which is compiled for the types of each launch.

    Given a signature or a list of them, it is compiled at once, and takes no other types. The options are `debug`,
    `inline_threshold`, `boundscheck`, `fastmath` and `fma`.
    """
    return _decorator("kernel", first, options)


def device_func(first: Any = None, /, **options: Any) -> Any:
    """Declares a function for kernels to call. It takes the signatures and options that `kernel` does."""
    return _decorator("helper", first, options)


def jit(first: Any = None, /, **options: Any) -> Any:
    """Declares a function that is a kernel when it is launched, and a device function when a kernel calls it."""
    return _decorator("jit", first, options)


def essential(function: Any, **options: bool) -> Kernel:
    """Declares one of the package's own kernels.

    It has no long loop, an interrupt does not cancel it, and what it captures never changes.
    """
    return Kernel(function, {"fma": False} | options, [], "essential")

"""The decorators that declare kernels and device functions."""

import types
from collections.abc import Callable
from typing import Any, overload

import numpy as np

from .._language.declarations import Declaration, parse
from .._language.errors import CompileError
from .._language.functions import DeviceFunction, Kernel
from .._language.reload import follow_autoreload, python_function
from .._language.results import with_results
from .._language.signatures import ArrayType, Returning, example_launch
from .._language.source.lookup import remember
from .launch import compile_declared, result_types
from .options import checked_options

Function = Callable[..., Any]


def accept(decorated: Any) -> types.FunctionType:
    """Gives the Python function that a decorator is to compile, and starts to keep track of its source."""
    function = python_function(decorated)
    if type(function) is not types.FunctionType:
        raise TypeError(f"only a function written in Python can be compiled, not {type(function).__name__}")
    remember(function)
    follow_autoreload()
    return function


def _check_results(function: types.FunctionType, options: dict[str, Any], declarations: list[Declaration]) -> None:
    """Types the function without the wrapper that converts its result, so that an error shows only the user's lines."""
    for declared in declarations:
        if isinstance(declared.result, np.dtype):
            typer, (grid, args) = Kernel(function, options, [], "typer"), example_launch(declared.signature)
            if len(result_types(typer, grid or typer[1, 1].grid, args) or ()) != 1:
                raise CompileError(
                    f"`{function.__name__}` is declared as {declared}, but does not return one number\n"
                    "To leave its result open, declare only a tuple of its arguments' types."
                )


def declare(role: str, first: Any, options: dict[str, Any], kind: type[Kernel] = Kernel) -> Any:
    """Does a decorator's work. `first` is the function itself, or else its signatures."""
    options = checked_options(options)
    is_bare = callable(first) and not isinstance(first, type | ArrayType)
    declarations = [] if is_bare else parse(first)
    declared = [own.signature for own in declarations]
    if role == "kernel" and (returning := [own for own in declarations if own.result is not None]):
        raise CompileError(
            f"a kernel returns nothing, so it cannot be declared as {returning[0]}\nWrite `void`, or use `@device_func`."
        )

    def decorate(function: Any) -> Kernel | DeviceFunction:
        written = accept(function)
        function = with_results(written, declarations)
        _check_results(written, options, declarations)
        made = (
            DeviceFunction(function, options, declared) if role == "helper" else kind(function, options, declared, role)
        )
        for signature in declared:
            compile_declared(made, signature)
        return made

    return decorate(first) if is_bare else decorate


@overload
def kernel(function: Function, /, **options: Any) -> Kernel: ...
@overload
def kernel(
    signatures: Returning | str | tuple[Any, ...] | list[Any] | None = None, /, **options: Any
) -> Callable[[Function], Kernel]: ...
def kernel(first: Any = None, /, **options: Any) -> Any:
    """Declares a kernel, which is compiled for the types of each launch.

    Given a signature or a list of them, it is compiled at once, and takes no other types. The options are `debug`,
    `inline_threshold`, `boundscheck`, `fastmath`, `fma` and `error_model`.
    """
    return declare("kernel", first, options)


def device_func(first: Any = None, /, **options: Any) -> Any:
    """Declares a function for kernels to call. It takes the signatures and options that `kernel` does."""
    return declare("helper", first, options)


def jit(first: Any = None, /, **options: Any) -> Any:
    """Declares a function that is a kernel when it is launched, and a device function when a kernel calls it."""
    return declare("jit", first, options)


def essential(function: Any, **options: bool) -> Kernel:
    """Declares one of the package's own kernels.

    It has no long loop, an interrupt does not cancel it, and what it captures never changes.
    """
    return Kernel(function, {"fma": False} | options, [], "essential")

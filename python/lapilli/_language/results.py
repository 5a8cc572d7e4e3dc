"""Makes a function convert what it returns to the result type of the signature that it was called with."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .declarations import Declaration
from .errors import CompileError
from .signatures import ArrayType, ScalarType, Type
from .source.lookup import Source
from .source.rebuild import from_source


def _ndim_and_dtype(kind: Type) -> tuple[int, np.dtype[Any]] | None:
    if isinstance(kind, ScalarType):
        return 0, np.dtype(kind.kind)
    return (kind.ndim, kind.dtype) if isinstance(kind, ArrayType) else None


def with_results(function: types.FunctionType, declarations: list[Declaration]) -> types.FunctionType:
    """The function as kernels call it. Its arguments arrive cast to one of the signatures, which says what it returns."""
    table = tuple(
        (tuple(map(_ndim_and_dtype, declared.signature)), declared.result)
        for declared in declarations
        if isinstance(declared.result, np.dtype)
    )
    if not table:
        return function

    def converted(*args: Any) -> Any:
        for parameters, result in table:
            matches = True
            for arg, parameter in zip(args, parameters):  # noqa: B905
                if parameter is not None:
                    matches = matches and hasattr(arg, "dtype") and (getattr(arg, "ndim", 0), arg.dtype) == parameter
            if matches:
                return result.type(function(*args))
        return function(*args)

    # A signature is matched against parameters, so there must be one for each argument.
    code, takes_any = function.__code__, function.__code__.co_flags & inspect.CO_VARARGS
    if not takes_any and (wrong := [own for own in declarations if len(own.signature) != code.co_argcount]):
        raise CompileError(f"`{function.__name__}{inspect.signature(function)}` cannot be declared as {wrong[0]}")
    return forwarding(function, len(declarations[0].signature), converted)


def forwarding(function: types.FunctionType, count: int, target: Callable[..., Any]) -> types.FunctionType:
    """A function that looks like another, and passes its `count` arguments to `target` by position."""
    code, takes_any = function.__code__, function.__code__.co_flags & inspect.CO_VARARGS
    names = ", ".join([f"x{n}" for n in range(count)] if takes_any else code.co_varnames[:count])
    text = f"def declared({names}):\n    return __converted__({names})\n"
    declared = from_source(Source(function.__name__, "<signature>", 2, text), {"__converted__": target}, {})
    declared.__defaults__ = None if takes_any else function.__defaults__
    functools.update_wrapper(declared, function)
    return declared

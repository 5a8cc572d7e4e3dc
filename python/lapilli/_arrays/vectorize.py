"""`@vectorize`: a function of numbers as a ufunc."""

import functools
import re
import types
import weakref
from typing import Any

import numpy as np

from .._jit.decorators import accept, check_options
from .._jit.launch import result_types
from .._language.errors import CompileError
from .._language.functions import DeviceFunction, Kernel
from .._language.scalars import read_type
from .._language.signatures import ScalarType, Signature
from .._language.source.lookup import Source
from .._language.source.rebuild import from_source
from .array import ndarray
from .expression import Expression, cached_by_function
from .ufuncs import first_array, into, mapped, prepared

DTypes = tuple[np.dtype[Any], ...]


def _parsed(signature: str) -> tuple[DTypes, np.dtype[Any]]:
    match = re.fullmatch(r"\s*(\w+)\s*\(([\w\s,]+)\)\s*", signature) if isinstance(signature, str) else None
    if match is None:
        raise TypeError(f'a signature for `vectorize` reads like "float32(float32, float32)", not {signature!r}')
    result, *inputs = (np.dtype(name.replace("boolean", "bool")) for name in (match[1], *re.findall(r"\w+", match[2])))
    return tuple(inputs), result


def _with_results(function: Any, loops: list[tuple[DTypes, np.dtype[Any]]]) -> Any:
    """The function as kernels call it. Its arguments arrive cast to one of the signatures, which says what it returns."""
    table = tuple(loops)

    def vectorized(*args: Any) -> Any:
        for inputs, result in table:
            matches = True
            for arg, dtype in zip(args, inputs):  # noqa: B905
                matches = matches and arg.dtype == dtype
            if matches:
                return result.type(function(*args))
        return function(*args)

    # A signature is matched against parameters, so there must be one for each argument.
    parameters = ", ".join(f"x{n}" for n in range(len(loops[0][0])))
    text = f"def declared({parameters}):\n    return vectorized({parameters})\n"
    return functools.wraps(function)(
        from_source(Source(function.__name__, "<vectorize>", 2, text), {"vectorized": vectorized}, {})
    )


def _drop_kernels(function: "weakref.ref[DeviceFunction]") -> None:
    if alive := function():
        alive.derived.clear()


class Vectorized(DeviceFunction):
    """Broadcasts over arrays on the host, and is a device function in a kernel."""

    __slots__ = ("_loops", "_typer", "_untyped", "scalar_function", "spelled_signatures")
    __module__ = "lapilli"

    def __init__(self, function: types.FunctionType, options: dict[str, Any], signatures: list[str]) -> None:
        self.scalar_function, self.spelled_signatures = function, signatures
        self._loops = list(map(_parsed, signatures))
        declared: list[Signature] = [tuple(ScalarType(dtype.type) for dtype in inputs) for inputs, _ in self._loops]
        super().__init__(
            _with_results(function, self._loops) if signatures else function, {"fma": True} | options, declared
        )
        self._untyped = DeviceFunction(function, self.options, [])
        self._typer = Kernel(function, self.options, [], "typer")
        # The kernels refer back to the function. This frees them at once, without waiting for the cycle collector.
        weakref.finalize(self, _drop_kernels, weakref.ref(self._untyped))

    def _loop(self, operands: tuple[Any, ...]) -> tuple[DTypes, np.dtype[Any]]:
        given = [getattr(operand, "dtype", operand) for operand in operands]
        for inputs, result in self._loops:
            if len(inputs) == len(given) and all(
                np.result_type(own, dtype) == dtype for own, dtype in zip(given, inputs, strict=True)
            ):
                return inputs, result
        spelled = ", ".join(str(own) if isinstance(own, np.dtype) else type(own).__name__ for own in given)
        raise CompileError(
            f"`{self.__name__}` does not take ({spelled})\nIt was declared for {' and '.join(self.spelled_signatures)}."
        )

    def lazily(self, *args: Any) -> Expression:
        operands = prepared(args)
        if self._loops:
            return mapped(self._untyped, operands, *self._loop(operands))
        # Elements are read as in a kernel, so that a call there gives the same.
        examples = tuple(
            read_type(each.dtype.type)() if isinstance(each, ndarray | Expression) else each for each in operands
        )
        results = result_types(self._typer, self._typer.forall(1).grid, examples)
        if results is None or len(results) != 1:
            raise CompileError(f"`{self.__name__}` must return one number to be a ufunc")
        return Expression(_reading(self._untyped, tuple(map(type, examples))), operands, results[0])

    def __call__(self, *args: Any, out: Any = None) -> Any:
        """Gives a device array, or if no argument is one, a NumPy array or a number."""
        if first_array((*args, out)) is not None or out is not None:
            return into(out, self.lazily(*args))
        return self.lazily(*args).compute().asnumpy()[()]

    def __repr__(self) -> str:
        return f"<vectorized {self.__name__}>"


@cached_by_function
def _reading(function: DeviceFunction, kinds: tuple[type, ...]) -> Any:
    """Gives the values of fused operands the types that they would have been read with."""

    def call(*values: Any) -> Any:
        args: Any = ()
        for kind, value in zip(kinds, values):  # noqa: B905
            args = (*args, kind(value))
        return function(*args)

    vars(call)["inner"] = function
    return call


def vectorize(first: Any = None, /, **options: Any) -> Any:
    """Makes a ufunc of a function of numbers. Kernels can call it too.

    It is typed for each call, unless it is given signatures such as `["float32(float32, float32)"]`. It takes the options
    that `kernel` does.
    """
    check_options(options)

    def decorate(function: Any) -> Vectorized:
        signatures = [] if callable(first) else [first] if isinstance(first, str) else list(first or ())
        return Vectorized(accept(function), options, signatures)

    return decorate(first) if callable(first) else decorate

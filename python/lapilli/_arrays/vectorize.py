"""`@vectorize`: a function of numbers as a ufunc."""

import math
import numbers
import weakref
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._jit.decorators import accept
from .._jit.devices import DeviceLike
from .._jit.launch import device_for, result_types
from .._jit.options import checked_options
from .._language.declarations import Declaration, parse
from .._language.errors import CompileError
from .._language.functions import DeviceFunction, Kernel
from .._language.results import with_results
from .._language.scalars import read_type
from .._language.signatures import ArrayType, ScalarType
from .array import ndarray
from .creation import asarray, full
from .expression import Expression, cached_by_function
from .ufuncs import first_array, into, mapped, prepared
from .user_reductions import reduced

DTypes = tuple[np.dtype[Any], ...]


def ufunc_options(options: dict[str, Any]) -> dict[str, Any]:
    """Checks the options of `vectorize` or `guvectorize`. Those that are not a kernel's stay among the rest."""
    own = {name: options[name] for name in ("identity", "device") if name in options}
    if options.get("target", "vulkan") not in ("vulkan", "cuda"):
        raise ValueError(f"there is no target {options['target']!r}: choose where a ufunc runs with `device=`")
    if not isinstance(identity := own.get("identity"), numbers.Number | np.bool_ | None) and identity != "reorderable":
        raise ValueError(f'`identity` is a number, "reorderable" or None, not {identity!r}')
    return own | checked_options({name: value for name, value in options.items() if name not in (*own, "target")})


def first_taking(function: Any, choices: list[DTypes], operands: Sequence[Any]) -> int:
    """The index of the first list of dtypes to which the operands can be cast safely."""
    given = [getattr(operand, "dtype", operand) for operand in operands]
    for index, dtypes in enumerate(choices):
        if len(dtypes) == len(given) and all(
            np.result_type(own, dtype) == dtype for own, dtype in zip(given, dtypes, strict=True)
        ):
            return index
    spelled = ", ".join(str(own) if isinstance(own, np.dtype) else type(own).__name__ for own in given)
    declared = " and ".join(function.spelled_signatures)
    raise CompileError(f"`{function.__name__}` does not take ({spelled})\nIt was declared for {declared}.")


def _drop_kernels(function: "weakref.ref[DeviceFunction]") -> None:
    if alive := function():
        alive.derived.clear()


class Vectorized(DeviceFunction):
    """Broadcasts over arrays on the host, and is a device function in a kernel."""

    __slots__ = ("_loops", "_typer", "_untyped", "scalar_function", "spelled_signatures")
    __module__ = "lapilli"

    def __init__(self, function: FunctionType, options: dict[str, Any], signatures: Any) -> None:
        options = {"fma": True} | options
        self.scalar_function = function
        self._untyped = DeviceFunction(function, options, [])
        self._typer = Kernel(function, options, [], "typer")
        self._loops = list(map(self._declared_loop, parse(signatures)))
        declarations = [
            Declaration(tuple(ScalarType(dtype.type) for dtype in inputs), result) for inputs, result in self._loops
        ]
        self.spelled_signatures = list(map(str, declarations))
        super().__init__(with_results(function, declarations), options, [own.signature for own in declarations])
        # The kernels refer back to the function. This frees them at once, without waiting for the cycle collector.
        weakref.finalize(self, _drop_kernels, weakref.ref(self._untyped))

    @property
    def pyfunc(self) -> FunctionType:
        return self.scalar_function

    @property
    def nin(self) -> int:
        return int(self.py_func.__code__.co_argcount)

    @property
    def nout(self) -> int:
        return 1

    @property
    def identity(self) -> Any:
        identity = self.options.get("identity")
        return None if isinstance(identity, str) else identity

    def _declared_loop(self, declared: Declaration) -> tuple[DTypes, np.dtype[Any]]:
        inputs = tuple(np.dtype(kind.kind) for kind in declared.signature if isinstance(kind, ScalarType))
        if len(inputs) != len(declared.signature) or isinstance(declared.result, ArrayType):
            raise TypeError(f"`vectorize` takes a function of numbers, not {declared}: use `guvectorize` for arrays")
        examples = tuple(dtype.type(0) for dtype in inputs)
        return inputs, self._result_for(examples) if declared.result is None else declared.result

    def _result_for(self, examples: tuple[Any, ...]) -> np.dtype[Any]:
        results = result_types(self._typer, self._typer.forall(1).grid, examples)
        if results is None or len(results) != 1:
            raise CompileError(f"`{self._typer.__name__}` must return one number to be a ufunc")
        return results[0]

    def _loop(self, operands: tuple[Any, ...]) -> tuple[DTypes, np.dtype[Any]]:
        return self._loops[first_taking(self, [inputs for inputs, _ in self._loops], operands)]

    def lazily(self, *args: Any) -> Expression:
        operands = prepared(args)
        if self._loops:
            return mapped(self._untyped, operands, *self._loop(operands))
        # Elements are read as in a kernel, so that a call there gives the same.
        examples = tuple(
            read_type(each.dtype.type)() if isinstance(each, ndarray | Expression) else each for each in operands
        )
        return Expression(_reading(self._untyped, tuple(map(type, examples))), operands, self._result_for(examples))

    def _placed(self, args: tuple[Any, ...], out: Any, device: DeviceLike) -> tuple[Any, ...]:
        """The operands, with one of them on the device that was asked for or that `out` is on. The rest follow it."""
        device = self.options.get("device") if device is None else device
        if device is None and not isinstance(out, ndarray):
            return args
        place, is_strong = device_for((*args, out), device), [type(arg) not in (int, float, complex) for arg in args]
        if first_array(args) is not None or not args:
            return args
        index = is_strong.index(max(is_strong))
        return (*args[:index], asarray(args[index], device=place), *args[index + 1 :])

    def __call__(self, *args: Any, out: Any = None, device: DeviceLike = None) -> Any:
        """Gives a device array, or if no argument is one, a NumPy array or a number."""
        result = self.lazily(*self._placed(args, out, device))
        if first_array(args) is not None or out is not None:
            return into(out, result)
        return result.compute().asnumpy()[()]

    def _accumulator(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """The type in which elements are reduced: one that they fit in, and that the function gives for two of them."""
        tried = []
        while dtype not in tried:
            tried.append(dtype)
            pair = (read_type(dtype.type)(),) * 2
            inputs, result = self._loop((dtype.type(0),) * 2) if self._loops else ((), self._result_for(pair))
            # A function of small integers computes in 64 bits, as it does when it is called.
            if all(own == result for own in inputs) and np.result_type(dtype, result) == result:
                if self._loops or self._result_for((read_type(result.type)(),) * 2) == result:
                    return result
            dtype = np.result_type(dtype, result)
        raise TypeError(f"`{self.__name__}` cannot reduce {tried[0]}, since it must return the type of its operands")

    def reduce(self, array: Any, axis: int | None = 0, *, keepdims: bool = False, device: DeviceLike = None) -> Any:
        """Combines the elements along an axis, or with None, all of them.

        As in NumPy, only a function that was given an `identity` is taken to be associative, and so runs as a tree.
        """
        if self.nin != 2:
            raise TypeError(f"`reduce` needs a function of two arguments, and `{self.__name__}` takes {self.nin}")
        x = asarray(*self._placed((array,), None, device))
        first, end = (0, x.ndim) if axis is None else (first := normalize_axis_index(axis, x.ndim), first + 1)
        shape = (*x.shape[:first], *(1,) * (end - first) * keepdims, *x.shape[end:])
        dtype = self._accumulator(x.dtype)
        if 0 not in x.shape[first:end]:
            three = x.reshape([math.prod(part) for part in (x.shape[:first], x.shape[first:end], x.shape[end:])])
            is_associative = self.options.get("identity") is not None
            result = reduced(self._untyped, three, dtype, is_associative).reshape(shape)
        elif self.identity is None:
            raise ValueError(f"`{self.__name__}` has no identity, so it cannot reduce an empty array")
        else:
            result = full(shape, self.identity, dtype, device=x.device)
        return result._as_result() if isinstance(array, ndarray) else result.asnumpy()[()]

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
    that `kernel` does, a `device`, and an `identity` for `reduce`.
    """
    options, is_bare = ufunc_options(options), callable(first)

    def decorate(function: Any) -> Vectorized:
        # Numba also takes several signatures as a tuple, which must be told from a tuple of types.
        is_several = isinstance(first, tuple) and all(isinstance(own, str) and "(" in own for own in first)
        return Vectorized(accept(function), options, None if is_bare else list(first) if is_several else first)

    return decorate(first) if is_bare else decorate

"""Saves the arrays that some code can reach, so that what it does to them can be undone."""

import contextlib
import functools
import gc
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .._arrays.array import ndarray
from .._jit import cuda, foreign
from .._jit.memory import DeviceArray
from .._language.reload import python_function
from .._language.source.bytecode import nested_code
from .._language.source.rebuild import closure_values

# Everything in a process can be reached through these.
_OPAQUE = (types.ModuleType, type, types.FrameType, types.CodeType, types.BuiltinFunctionType)


def _used_by(function: types.FunctionType) -> Iterator[Any]:
    """A function's closure and defaults, the globals that its code names, and their attributes that it names."""
    names = {name for code in nested_code(function.__code__) for name in code.co_names}
    values = [*closure_values(function).values(), *(function.__globals__.get(name) for name in names)]
    yield from (function.__defaults__, function.__kwdefaults__, *values)
    for holder in values:
        if isinstance(holder, types.ModuleType | type):
            yield from (vars(holder).get(name) for name in names)


def arrays_reached(roots: Iterable[Any]) -> Iterator[Any]:
    """Looks through containers, objects and functions, for our arrays, NumPy's and other libraries'."""
    pending, seen = list(roots), {}
    while pending:
        value = python_function(pending.pop())
        if id(value) in seen or isinstance(value, _OPAQUE):
            continue
        seen[id(value)] = value
        if isinstance(value, np.ndarray | DeviceArray) or foreign.is_foreign(value):
            yield value
        elif not isinstance(value, types.FunctionType):
            pending += gc.get_referents(value)
        elif str(value.__globals__.get("__name__")).startswith("lapilli."):
            pending += closure_values(value).values()
        else:
            pending += _used_by(value)


def _restorer(array: Any) -> Callable[[], object] | None:
    """Copies an array, and gives the function that puts the copy back. None if nothing can write to the array."""
    if foreign.is_foreign(array):
        try:
            array = foreign.view(array)
        except TypeError:
            return None
    if isinstance(array, foreign.CudaArray):
        array = cuda.staged([array])[id(array)]
        if isinstance(array, cuda.Copy):
            return array.write_back
    if not array.flags.writeable:
        return None
    array = array._alias(ndarray, True) if isinstance(array, DeviceArray) else np.asarray(array)
    return functools.partial(array.__setitem__, ..., array.copy())


@contextlib.contextmanager
def undone(roots: Iterable[Any]) -> Iterator[Callable[[], None]]:
    """A block after which the arrays that `roots` reach are as they were. Gives a function that restores them earlier."""
    restorers = list(filter(None, map(_restorer, arrays_reached(roots))))

    def restore() -> None:
        for restorer in restorers:
            restorer()

    try:
        yield restore
    finally:
        restore()

"""Pickles of arrays and kernels.

They are stored data: the names and parameters of the `load_*` and `_new_function` and `_fill_function` functions are the
format, and change only with `VERSION`. A function travels as its source and the values that it captures. Bytecode
would tie it to one Python, and the compiler needs the source anyway.
"""

import contextlib
import dis
import io
import pickle
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import cloudpickle
from numpy.typing import NDArray

from ._array import ndarray
from ._bytecode import nested_code
from ._closures import closure_values
from ._creation import asarray
from ._dpjit import Compiled
from ._errors import DeviceError
from ._kernel import DeviceFunction, Kernel
from ._methods import Methods
from ._rebuild import cells_of, from_source
from ._signatures import described_signature, signature_from
from ._source import NoSourceError, Source, source_of
from ._vectorize import Vectorized

VERSION = 1


def _check(version: int) -> None:
    if version > VERSION:
        raise pickle.UnpicklingError(
            f"this was pickled in format {version}, and this Lapilli reads up to {VERSION}: upgrade it"
        )


def load_array(version: int, values: NDArray[Any], usm_type: str) -> "ndarray | _Stranded":
    """It arrives on the selected device of the process that loads it."""
    _check(version)
    try:
        return asarray(values, usm_type=usm_type)
    except DeviceError as error:
        return _Stranded(str(error))


class _Stranded(Methods):
    """Stands for an array that was loaded where there is no usable device, and raises that error at any use.

    A worker of `multiprocessing` that fails to load its task dies without a reply, and its pool then waits for ever.
    """

    def __init__(self, problem: str) -> None:
        self._problem = problem

    def _fail(self, *args: Any, **keywords: Any) -> NoReturn:
        raise DeviceError(self._problem)

    __getattr__ = __array__ = __array_function__ = __array_ufunc__ = __getitem__ = __setitem__ = __reduce__ = _fail
    __len__ = __bool__ = __index__ = __float__ = __complex__ = __str__ = __format__ = _fail


def load_function(version: int, pickled: bytes) -> Any:
    _check(version)
    return pickle.loads(pickled)


def reduced(value: object) -> tuple[Any, ...]:
    file = io.BytesIO()
    _Pickler(file, protocol=5).dump(value)
    return load_function, (VERSION, file.getvalue())


def _new_function(source: dict[str, Any], closure_names: list[str]) -> types.FunctionType:
    """Its values are filled in afterwards, since they may refer back to it."""
    return from_source(Source(**source), {"__name__": "__main__"}, {name: types.CellType() for name in closure_names})


def _fill_function(function: types.FunctionType, state: dict[str, Any]) -> None:
    function.__globals__.update(state["globals"])
    function.__defaults__, function.__kwdefaults__ = state["defaults"], state["keyword_defaults"]
    for name, cell in cells_of(function).items():
        if name in state["closure"]:
            cell.cell_contents = state["closure"][name]


def load_declared(role: str, function: types.FunctionType, options: dict[str, Any], signatures: list[Any]) -> Any:
    if role == "dpjit":
        return Compiled(function, options)
    if role == "vectorize":
        return Vectorized(function, options, signatures)
    declared = [signature_from(signature) for signature in signatures]
    return (
        DeviceFunction(function, options, declared) if role == "helper" else Kernel(function, options, declared, role)
    )


def _is_importable(function: types.FunctionType) -> bool:
    found: Any = None if function.__module__ == "__main__" else sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function


def _submodules(values: Iterable[object], attributes: set[str]) -> Iterator[types.ModuleType]:
    """The modules such as `a.b.c` that code with these attribute names may reach. Importing `a` need not load them."""
    for module in (value for value in values if isinstance(value, types.ModuleType)):
        children = (sys.modules.get(f"{module.__name__}.{name}") for name in sorted(attributes))
        for child in filter(None, children):
            if child.__name__.startswith(f"{module.__name__}."):
                yield child
                yield from _submodules([child], attributes)


def _by_source(function: types.FunctionType) -> tuple[Any, ...]:
    loads = (op for code in nested_code(function.__code__) for op in dis.get_instructions(code))
    names = sorted({op.argval for op in loads if op.opname == "LOAD_GLOBAL"} & function.__globals__.keys())
    used, closure = {name: function.__globals__[name] for name in names}, closure_values(function)
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    attributes = {name for code in nested_code(function.__code__) for name in code.co_names}
    state = {
        "globals": used,
        "closure": closure,
        "defaults": function.__defaults__,
        "keyword_defaults": function.__kwdefaults__,
        # Unpickling these imports them, which is all that they are here for.
        "submodules": list(_submodules([*used.values(), *closure.values(), *defaults], attributes)),
    }
    return _new_function, (vars(source_of(function)), list(cells_of(function))), state, None, None, _fill_function


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle carries what else a cell may have defined, such as classes."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Compiled):
            return load_declared, ("dpjit", value.py_func, value.options, [])
        if isinstance(value, Vectorized):
            return load_declared, ("vectorize", value.scalar_function, value.options, value.spelled_signatures)
        if isinstance(value, Kernel | DeviceFunction):
            role = "helper" if isinstance(value, DeviceFunction) else "jit" if value.is_helper_too else "kernel"
            return load_declared, (role, value.py_func, value.options, list(map(described_signature, value.declared)))
        if isinstance(value, types.FunctionType) and not _is_importable(value):
            with contextlib.suppress(NoSourceError):
                return _by_source(value)
        return super().reducer_override(value)

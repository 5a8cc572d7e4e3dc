"""Pickles of arrays, kernels and ranges. Importing this module registers how each is pickled.

Pickles are stored data. This module's name, and the names and parameters of `load_*`, `_new_function` and
`_fill_function`, are the format, and change only with `VERSION`. A function travels as its source and the values that
it captures. Bytecode would tie it to one Python, and the compiler needs the source anyway.
"""

import contextlib
import copyreg
import dis
import io
import pickle
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from numpy.typing import NDArray

from . import _tools  # noqa: F401  (A kernel that is loaded can be inspected.)
from ._arrays.array import Record, Scalar, ndarray
from ._arrays.creation import asarray
from ._arrays.dpjit import Compiled
from ._arrays.gufuncs import GUVectorized
from ._arrays.methods import Methods
from ._arrays.vectorize import Vectorized
from ._language.errors import DeviceError
from ._language.functions import DeviceFunction, Kernel
from ._language.signatures import described_signature, signature_from
from ._language.source.bytecode import nested_code
from ._language.source.lookup import NoSourceError, Source, source_of
from ._language.source.rebuild import cells_of, closure_values, from_source
from ._native import LocalAccessor, NdRange, Range

VERSION = 1


def _check(version: int) -> None:
    if version > VERSION:
        raise pickle.UnpicklingError(
            f"this was pickled in format {version}, and this Lapilli reads up to {VERSION}: upgrade it"
        )


def load_array(version: int, values: NDArray[Any], usm_type: str) -> Any:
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


def load_element(array: Any) -> Any:
    """Loads a scalar or a record."""
    return array._as_result() if isinstance(array, ndarray) else array


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Format 1 may name a public function or class by a private module that has since moved."""
        try:
            return super().find_class(module, name)
        except ModuleNotFoundError:
            if not module.startswith("lapilli._"):
                raise
        return super().find_class("lapilli", name.removesuffix("_"))


def load_function(version: int, pickled: bytes) -> Any:
    _check(version)
    return _Unpickler(io.BytesIO(pickled)).load()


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
    if role.startswith("guvectorize "):
        return GUVectorized(function, options, signatures, role.removeprefix("guvectorize "))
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


def _reduce_inner(value: Any) -> tuple[Any, ...] | None:
    """How to pickle a function within a function's pickle. None leaves the value to cloudpickle."""
    if isinstance(value, Compiled):
        return load_declared, ("dpjit", value.py_func, value.options, [])
    if isinstance(value, Vectorized):
        return load_declared, ("vectorize", value.scalar_function, value.options, value.spelled_signatures)
    if isinstance(value, GUVectorized):
        return load_declared, (f"guvectorize {value.layout}", value.py_func, value.options, value.spelled_signatures)
    if isinstance(value, Kernel | DeviceFunction):
        role = "helper" if isinstance(value, DeviceFunction) else "jit" if value.is_helper_too else "kernel"
        return load_declared, (role, value.py_func, value.options, list(map(described_signature, value.declared)))
    if isinstance(value, types.FunctionType) and not _is_importable(value):
        with contextlib.suppress(NoSourceError):
            return _by_source(value)
    return None


def _reduce_function(value: object) -> tuple[Any, ...]:
    # cloudpickle carries what else a cell may have defined, such as classes. It is slow to import.
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            return _reduce_inner(value) or super().reducer_override(value)

    file = io.BytesIO()
    Pickler(file, protocol=5).dump(value)
    return load_function, (VERSION, file.getvalue())


for _kind in (Kernel, DeviceFunction, Vectorized, GUVectorized, Compiled):
    copyreg.pickle(_kind, _reduce_function)
for _element in (Scalar, Record):
    copyreg.pickle(_element, lambda value: (load_element, (value._alias(ndarray, False),)))
copyreg.pickle(ndarray, lambda value: (load_array, (VERSION, value.asnumpy(), value.usm_type)))
copyreg.pickle(Range, lambda value: (Range, tuple(value)))
copyreg.pickle(NdRange, lambda value: (NdRange, (value.global_range, value.local_range)))
copyreg.pickle(LocalAccessor, lambda value: (LocalAccessor, (value.shape, value.dtype)))

"""Which of NumPy's functions a device has, and how their arguments get there."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .._jit import cuda, foreign
from .._jit.devices import Device, device_to_use
from .._jit.memory import USM_TYPES, host_array, unmasked
from .._language.builtins import builtin, builtin_name
from .._native import Buffer, replay
from .array import ndarray
from .methods import FUNCTIONS
from .widening import with_float32_sums

Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)

_CONSTRUCTORS: dict[Function, Function] = {}

NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default
"""NumPy's default for some parameters. Libraries that wrap its functions pass it on."""

_OF_LAYOUT = (np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj)
# Their whole purpose is to bring the values to the host.
_OF_CONTENTS = (np.save, np.savez, np.savez_compressed, np.savetxt, np.array2string, np.array_repr, np.array_str)


def missing(name: str) -> str:
    return f"lapilli has no `{name}`. Copy the array to the host with `lp.asnumpy`, and use NumPy's."


def _map_arrays(change: Function, value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_map_arrays(change, item) for item in value)
    if type(value) is dict:
        return {name: _map_arrays(change, item) for name, item in value.items()}
    return change(value) if isinstance(value, ndarray) else value


def _arrays(values: Any) -> Iterator[ndarray]:
    for value in values:
        if isinstance(value, ndarray):
            yield value
        elif type(value) in (tuple, list):
            yield from (item for item in value if isinstance(item, ndarray))


def device_of(*values: Any) -> Device:
    """The device of the first device array among the values, or else the selected device."""
    first = next(_arrays(values), None)
    return device_to_use() if first is None else first.device


def imported(value: Any, owns_copy: bool = False) -> Any:
    """Another library's array as NumPy's, or if it is CUDA's, as ours. Any other value is given back.

    A write to a copy would not reach its original, so a copy is read-only unless the caller `owns_copy`.
    """
    if not foreign.is_foreign(value):
        return value
    view = foreign.view(value)
    if not isinstance(view, foreign.CudaArray):
        return view
    staged = cuda.staged([view])[id(view)]
    if not isinstance(staged, cuda.Copy):
        return staged._alias(ndarray, staged._writable)
    copy = staged._alias(ndarray, owns_copy)
    return copy.copy("K") if owns_copy and copy._order() is None else copy


def needs_copy(value: Any) -> bool:
    """Whether this is one of CUDA's arrays that is not a view of ours."""
    view = foreign.view(value) if foreign.is_foreign(value) else None
    return isinstance(view, foreign.CudaArray) and cuda.adopted(ndarray, view) is None


def on_device(value: Any, *others: Any) -> ndarray:
    """An operand as an array beside the others."""
    if type(value) is ndarray:
        return value
    value = imported(value)
    return value if isinstance(value, ndarray) else ndarray._from_host(host_array(value), device_of(*others))


def mask_of(where: Any, *others: Any) -> ndarray:
    """A `where` argument as an array beside the others."""
    where = imported(where)
    if isinstance(where, ndarray | np.ndarray) and where.dtype != bool:
        raise TypeError(f"`where` must be an array of bools, not of {where.dtype}")
    return on_device(where if isinstance(where, ndarray) else host_array(where, bool), *others)


def common_placement(arrays: list[ndarray]) -> tuple[Device, str]:
    """The device and the kind of memory for the result of an operation on these arrays."""
    device = arrays[0].device if arrays else device_to_use()
    for array in arrays[1:]:
        if array.device is not device and array.device != device:
            raise ValueError("these arrays are on different devices. Move them with `asarray(a, device=...)`.")
    return device, max([array._memory.usm_type for array in arrays], key=USM_TYPES.index, default="device")


def by_numpy(function: Function, args: Any, keywords: dict[str, Any]) -> Any:
    """Runs an operation on the host. Arrays of the simulator are NumPy's own memory, and any others are copied."""
    args, keywords = tuple(map(imported, args)), {name: imported(value) for name, value in keywords.items()}
    given = tuple(map(unmasked, (*args, *keywords.values())))
    device, usm_type = common_placement(list(_arrays(given)))
    # A result that is one of the arguments is an `out`, and the caller gets back what it passed.
    originals: dict[int, Any] = {id(value): value for value in given if isinstance(value, np.ndarray)}

    def unwrapped(array: ndarray) -> NDArray[Any]:
        host = array._simulated() if array._is_simulated else array.asnumpy()
        originals[id(host)] = array
        return host

    def wrapped(value: Any) -> Any:
        if id(value) in originals or not hasattr(value, "dtype"):
            return originals.get(id(value), value)
        array = ndarray._from_host(np.asarray(value), device, "K", usm_type)
        return array._as_result() if isinstance(value, np.generic) else array

    args, keywords = _map_arrays(unwrapped, (args, keywords))
    with np.errstate(all="ignore"):
        result = function(*args, **keywords)
    if isinstance(result, tuple | list):
        return getattr(result, "_make", type(result))(map(wrapped, result))
    return wrapped(result)


def implements(original: Function, *aliases: Function, launches: bool = True) -> Callable[[_F], _F]:
    """Declares the device's version of a NumPy function. In a kernel, it stands for NumPy's.

    A repeated call is replayed by the extension. So if the function depends on more than its arguments, or has an effect
    on the host, it must call `prevent_replay`. Copies to or from the host, and asking for the selected device, do so.

    One that `launches` kernels of its own would be slow in the simulator, which gets NumPy's instead.
    """

    def register(function: _F) -> _F:
        def anywhere(*args: Any, **keywords: Any) -> Any:
            is_compiled = args and type(args[0]) is ndarray and type(args[0]._memory) is Buffer
            if not is_compiled and device_of(*args, *keywords.values()).index is None:
                return by_numpy(with_float32_sums(original), args, keywords)
            return function(*args, **keywords)

        called = anywhere if launches else function

        @functools.wraps(function)
        def chosen(*args: Any, **keywords: Any) -> Any:
            return replay(called, args, keywords)

        name = f"{getattr(original, '__module__', None) or 'numpy'}.{original.__name__}"
        chosen.__doc__ = function.__doc__ or f"As `{name}`, on a device."
        FUNCTIONS.update(dict.fromkeys((original, *aliases), chosen))
        return cast(_F, builtin(builtin_name(original) or name)(chosen))

    return register


def named_as(original: Function, function: Function, launches: bool = True) -> Function:
    """As `implements`, for a function that was made by another, and so has no name of its own yet."""
    function.__name__ = function.__qualname__ = original.__name__
    return implements(original, launches=launches)(function)


def publish(namespace: dict[str, Any], module: str) -> None:
    """A pickle names a function or a class by its `__module__`, which must stay right when private modules move."""
    for name, value in namespace.items():
        if not name.startswith("_") and getattr(value, "__module__", "").startswith("lapilli._"):
            value.__module__ = module


def constructs(*originals: Function) -> Callable[[_F], _F]:
    """Declares the device's version of a NumPy constructor. The result is placed as the array that NumPy dispatched on.

    That array is the `like` argument, or for `linspace`, one of the ends.
    """

    def register(function: _F) -> _F:
        _CONSTRUCTORS.update(dict.fromkeys(originals, function))
        return function

    return register


def array_function(array: ndarray, function: Function, args: Any, keywords: dict[str, Any]) -> Any:
    """Answers `array.__array_function__`."""
    keywords = {name: value for name, value in keywords.items() if value is not NOT_GIVEN}
    if function in FUNCTIONS:
        return FUNCTIONS[function](*args, **keywords)
    if function in _CONSTRUCTORS:
        device = keywords.pop("device", None) or array.device
        return _CONSTRUCTORS[function](*args, **keywords, device=device, usm_type=array.usm_type)
    if function not in _OF_LAYOUT + _OF_CONTENTS:
        raise TypeError(missing(function.__name__))
    to_host = ndarray._layout if function in _OF_LAYOUT else ndarray.asnumpy
    return function(*_map_arrays(to_host, args), **_map_arrays(to_host, keywords))

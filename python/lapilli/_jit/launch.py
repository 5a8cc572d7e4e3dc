"""The slow path of a launch, for other libraries' arrays, keywords, declared signatures and the simulator.

The extension runs any other launch without calling Python.
"""

import enum
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .. import _native
from .._language import signatures
from .._language.arguments import Args, leaves, map_leaves, stand_ins
from .._language.errors import Caller, CompileError, stands_alone
from .._language.functions import DeviceFunction, Kernel
from .._language.signatures import Signature
from .._language.values import ignored_behaviour, plain_number
from . import cuda, foreign, staging
from .devices import SIMULATOR, Device, DeviceLike, device_to_use, get_device
from .memory import DeviceArray, host_array
from .objects import with_fields

_T = TypeVar("_T")


def by_slot(args: Args) -> list[Any]:
    """The arguments that are passed at run time, in the order of their slots. All others are compile-time constants."""
    kinds = (np.ndarray, _native.Array, _native.LocalAccessor)
    return [arg for arg in leaves(args) if isinstance(arg, kinds) or _is_number(arg)]


def _is_number(value: object) -> bool:
    return not isinstance(value, enum.Enum) and plain_number(value) is not None


def _plain(kernel: Kernel, value: Any) -> Any:
    """Converts a subclass of a number, a list or any library's array to something that the extension understands."""
    if _is_number(value):
        return plain_number(value)
    if foreign.is_foreign(value):
        value = foreign.view(value)
    if not isinstance(value, list | np.ndarray | np.void):
        return value
    array = host_array(value)
    if name := ignored_behaviour(value):
        raise CompileError(
            f"`{kernel.__name__}` cannot take an instance of `{type(value).__name__}`, whose own `{name}` a kernel "
            "would ignore\nPass `np.asarray` of it."
        )
    if (own := DeviceArray._adopted(array)) is not None:
        return own
    if array.dtype.hasobject or array.dtype.kind not in "biufcV" or array.dtype.char in "gG":
        raise CompileError(
            f"`{kernel.__name__}` cannot take an array of dtype {array.dtype}\nUse numbers, or records of them."
        )
    if isinstance(value, list):
        # A write would be lost, since the list cannot take it back.
        array.flags.writeable = False
    return array


def _with_keywords(kernel: Kernel, grid: _native.Grid, args: Args, keywords: dict[str, Any]) -> Args:
    signature = inspect.signature(kernel.py_func, follow_wrapped=False)
    takes_item = grid.is_sycl and len(args) + len(keywords) != len(signature.parameters)
    try:
        bound = signature.bind(*[None] * takes_item, *args, **keywords)
    except TypeError as problem:
        raise CompileError(f"`{kernel.__name__}{signature}`: {problem}") from None
    if any(bound.signature.parameters[name].kind == inspect.Parameter.KEYWORD_ONLY for name in keywords):
        raise CompileError(f"a launch cannot set a keyword-only parameter of `{kernel.__name__}`\nRemove the `*`.")
    bound.apply_defaults()
    return bound.args[takes_item:]


def normalise_arguments(kernel: Kernel, grid: _native.Grid, args: Args, keywords: dict[str, Any] | None) -> Args:
    """The arguments as the kernel takes them: by position, and as plain numbers and arrays."""
    args = _with_keywords(kernel, grid, args, keywords) if keywords else args
    args = map_leaves(lambda value: _plain(kernel, value), args)
    if in_cuda := [arg for arg in leaves(args) if isinstance(arg, foreign.CudaArray)]:
        args = _replaced(args, cuda.staged(in_cuda))
    return signatures.conform(kernel.__name__, kernel.declared, grid, args) if kernel.declared else args


def device_for(args: Args, requested: DeviceLike = None) -> Device:
    """The device that holds the arrays, or if there are none, the selected one."""
    devices = {arg.device for arg in leaves(args) if isinstance(arg, DeviceArray)}
    devices |= set() if requested is None else {get_device(requested)}
    if len(devices) > 1:
        names = " and ".join(sorted(device.name for device in devices))
        raise ValueError(f"this launch has arrays on both {names}. Move them with `asarray(a, device=...)`.")
    return devices.pop() if devices else device_to_use()


def _staged(args: Args, device: Device) -> Args:
    return _replaced(args, staging.stage(staging.tables_in(args), device))


def _replaced(args: Args, staged: dict[int, DeviceArray]) -> Args:
    return map_leaves(lambda value: staged.get(id(value), value), args)


def _run_staged(kernel: Kernel, grid: _native.Grid, args: Args, device: Device, caller: Caller) -> list[Any]:
    """Copies the NumPy arrays to the device, launches, and copies back. Gives the arrays that the kernel may have written."""
    assert device.index is not None
    staged = _staged(args, device)

    def restage(captured: list[Any], written: list[int]) -> tuple[Args, dict[int, DeviceArray]] | None:
        """A captured array that overlaps a written argument must see the writes, so the two are staged together."""
        nonlocal staged
        tables = staging.tables_in(tuple(captured))
        hosts = [arg for slot, arg in enumerate(by_slot(args)) if slot in written and isinstance(arg, np.ndarray)]
        if not any(np.may_share_memory(table, host) for table in tables for host in hosts):
            return None
        together = staging.stage([*staging.tables_in(args), *tables], device)
        staged = _replaced(args, together)
        return staged, together

    slots = kernel._run(grid, staged, device.index, caller, restage).written
    pairs = [pair for slot, pair in enumerate(zip(by_slot(args), by_slot(staged), strict=True)) if slot in slots]
    for host, copy in pairs:
        if host is not copy and host.flags.writeable and not staging.is_in_place(host, device):
            staging.copy_back(copy, host)
    return [host for host, _ in pairs]


def _run_anywhere(kernel: Kernel, grid: _native.Grid, args: Args, requested: DeviceLike, caller: Caller) -> list[Any]:
    """Gives the arrays that the kernel may have written."""
    device = SIMULATOR if _native.is_simulating() and not kernel.is_essential else device_for(args, requested)
    if device.index is not None:
        return _run_staged(kernel, grid, args, device, caller)
    if (_native.is_checking() or _native.is_tracing()) and not _native.is_simulating() and not kernel.is_essential:
        on_host = map_leaves(lambda value: value._simulated() if isinstance(value, DeviceArray) else value, args)
        return _run_staged(kernel, grid, on_host, get_device("cpu"), caller)
    return run_simulated(kernel, grid, args, caller)


def run_simulated(kernel: Kernel, grid: _native.Grid, args: Args, caller: Caller) -> list[Any]:
    """Gives the arrays that the kernel may have written."""
    from .._simulator import simulate

    slots = simulate(kernel, grid, args, caller)
    return [arg for slot, arg in enumerate(by_slot(args)) if slot in slots]


def with_arguments(
    kernel: Kernel, grid: _native.Grid, args: Args, keywords: dict[str, Any] | None, run: Callable[[Args], list[Any]]
) -> None:
    """Calls `run` on the normalised arguments. What it wrote to other libraries' arrays then arrives in them."""
    given = _with_keywords(kernel, grid, args, keywords) if keywords else args

    def run_flat(flat: Args) -> None:
        plain = normalise_arguments(kernel, grid, flat, None)
        written = set(map(id, run(plain)))
        for original, array in zip(leaves(flat), leaves(plain), strict=True):
            if id(array) in written:
                if isinstance(array, cuda.Copy):
                    array.write_back()
                foreign.note_write(original)

    with_fields(kernel, grid, given, run_flat)


def launch(
    kernel: Kernel, grid: _native.Grid, args: Args, keywords: dict[str, Any] | None, device: DeviceLike, caller: Caller
) -> BaseException | None:
    """Makes a launch. An error whose own text says where it happened is returned rather than raised."""
    try:
        with_arguments(kernel, grid, args, keywords, lambda plain: _run_anywhere(kernel, grid, plain, device, caller))
    except Exception as error:
        if not stands_alone(error):
            raise
        return error.with_traceback(None)
    return None


def prepare(kernel: Kernel, grid: _native.Grid, args: Args, keywords: dict[str, Any] | None = None) -> _native.Compiled:
    """Compiles for a launch without making it."""

    def prepare_flat(flat: Args) -> _native.Compiled:
        plain = normalise_arguments(kernel, grid, flat, None)
        if (device := device_for(plain)).index is None:
            raise ValueError("the simulator runs Python and compiles nothing: select another device")
        return kernel._prepare(grid, _staged(plain, device), device.index)

    return with_fields(kernel, grid, _with_keywords(kernel, grid, args, keywords) if keywords else args, prepare_flat)


def result_types(typer: Kernel, grid: _native.Grid, args: Args) -> list[np.dtype[Any]] | None:
    """The dtypes of the numbers that a function returns for these arguments. None if it returns anything else."""
    kinds = typer._result_types(grid, stand_ins(normalise_arguments(typer, grid, args, None)))
    return None if kinds is None else [np.dtype(kind) for kind in kinds]


def on_guessed_grid(kernel: Kernel, grid: _native.Grid, compile_for: Callable[[_native.Grid], _T]) -> _T:
    """Compiles a kernel that has not shown how it is launched, for this grid or else for one of tiles."""
    try:
        return compile_for(grid)
    except CompileError as error:
        if "needs a launch over tiles" not in str(error):
            raise
    return compile_for(kernel.tiles((1, 1, 1)).grid)


def compile_declared(function: Kernel | DeviceFunction, signature: Signature) -> None:
    """Compiles for a declared signature, so that its mistakes show where it is defined."""
    kernel = function if isinstance(function, Kernel) else Kernel(function.py_func, function.options, [])
    grid, args = signatures.example_launch(signature)
    grid = grid or Kernel.__getitem__(kernel, (1, 1)).grid
    device = get_device()
    if kernel is not function or kernel.is_helper_too:
        kernel._as_helper(grid, stand_ins(args))
    elif device.index is None:
        from .._simulator import typing_for

        on_guessed_grid(kernel, grid, lambda own: typing_for(kernel, own, args))
    else:
        index = device.index
        on_guessed_grid(kernel, grid, lambda own: kernel._prepare(own, _staged(args, device), index))

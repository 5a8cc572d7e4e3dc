"""Finds the compiled code that a tool is asked to show."""

import functools
from typing import Any

from .._jit.launch import normalise_arguments, on_guessed_grid, prepare
from .._language.arguments import stand_ins
from .._language.bound import BoundKernel
from .._language.functions import DeviceFunction, Kernel, live
from .._language.source.lookup import source_of
from .._native import Compiled, Grid, Launcher, NdRange, Range

_EXAMPLE_SIZE = 256


class NothingToShow(ValueError):
    """Its text says what to do instead."""


def compiled_for(subject: Any, args: tuple[Any, ...]) -> Compiled:
    """The variant of a kernel, a launcher or a device function for these arguments, or with none, its last."""
    if isinstance(subject, functools.partial):
        return compiled_for(subject.func, (*subject.args, *args))
    if isinstance(subject, BoundKernel):
        own, instance = subject._kernel_and_object
        start = int(bool(args) and isinstance(args[0], Range | NdRange))
        return compiled_for(own, (*args[:start], instance, *args[start:]) if args else ())
    if isinstance(subject, Launcher):
        kernel: Any = subject.kernel
        return prepare(kernel, subject.grid, args)
    if isinstance(subject, Kernel):
        return _of_kernel(subject, args)
    function = getattr(subject, "py_func", subject)
    if not hasattr(function, "__code__"):
        raise NothingToShow(f"{type(subject).__name__} is neither a kernel nor a function")
    if not args and function.__code__.co_argcount:
        return _last_user(function)
    alone = Kernel(function, subject.options if isinstance(subject, DeviceFunction) else {}, [], "essential")
    grid = alone[1, 1].grid
    return alone._as_helper(grid, stand_ins(normalise_arguments(alone, grid, args, None)))


def _of_kernel(kernel: Kernel, args: tuple[Any, ...]) -> Compiled:
    if args and isinstance(args[0], Range | NdRange):
        return prepare(kernel, Grid(args[0]), args[1:])
    if args and kernel._last_run:
        return prepare(kernel, kernel._last_run.grid, args)
    if args:
        return on_guessed_grid(kernel, _likely_grid(kernel, args), lambda grid: prepare(kernel, grid, args))
    if kernel._last_run is None:
        name = kernel.__name__
        raise NothingToShow(
            f"`{name}` has not been launched on a device. Launch it, or give arguments: `{name}(Range(n), x, y)`."
        )
    return kernel._last_run


def _likely_grid(kernel: Kernel, args: tuple[Any, ...]) -> Grid:
    """A launch over the last array, for a kernel that has not shown how it is launched."""
    code = kernel.py_func.__code__
    shapes = [arg.shape for arg in args if getattr(arg, "ndim", 0)]
    shape = shapes[-1][:3] if shapes else (_EXAMPLE_SIZE,)
    if code.co_argcount == len(args):
        return kernel.forall(shape[::-1]).grid
    has_groups = any(name.startswith(("get_global", "get_local", "get_group")) for name in code.co_names)
    return Grid(NdRange(shape, (1,) * len(shape)) if has_groups else Range(*shape))


def _last_user(function: Any) -> Compiled:
    """What last ran of a kernel that calls this function."""
    source = source_of(function)
    own = (source.function, source.first_line)
    for kernel in sorted(live, key=lambda kernel: kernel.__name__):
        if kernel._last_run and any((name, line) == own for name, _, line, _ in kernel._last_run.sources[1:]):
            return kernel._last_run
    raise NothingToShow(
        f"no kernel has run with `{function.__name__}`. Give it arguments: `{function.__name__}(x, 1.0)`."
    )


def kernel_of(subject: Any, compiled: Compiled) -> Kernel:
    """The kernel that `compiled_for` took this code from."""
    subject = getattr(subject, "_kernel_and_object", [getattr(subject, "func", subject)])[0]
    kernel = getattr(subject, "kernel", subject)
    if isinstance(kernel, Kernel):
        return kernel
    for user in live:
        if user._last_run and user._last_run.typing.serial == compiled.typing.serial:
            return user
    raise NothingToShow(f"`{subject.__name__}` is a device function: name a kernel that calls it")


def before_the_edit(subject: Any, compiled: Compiled) -> Compiled:
    """What ran before the last change to the kernel, to its helpers or to the values that it captures."""
    kernel, now = kernel_of(subject, compiled), compiled.typing
    runs = [run for run in (kernel._last_run, kernel._earlier_run) if run and run.typing.family == now.family]
    earlier = next((run for run in runs if run.typing.serial != now.serial), kernel.previous)
    if earlier is None:
        raise NothingToShow(f"no earlier definition of `{kernel.__name__}` has been launched")
    return earlier

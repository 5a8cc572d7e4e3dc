"""The decorators, and what they make of a function."""

import functools
import inspect
import itertools
import types
from collections.abc import Callable
from typing import Any, NoReturn, Self, overload
from weakref import WeakSet, WeakValueDictionary

from . import _native, _signatures
from ._errors import CompileError
from ._inspect import Inspectable
from ._reload import Reloadable, follow_autoreload, python_function, rebind
from ._signatures import Signature
from ._source import remember

Function = Callable[..., Any]

_FLAGS = ("debug", "boundscheck", "fastmath", "fma")


_serials = itertools.count()
latest: "WeakValueDictionary[str, Kernel]" = WeakValueDictionary()
live: "WeakSet[Kernel]" = WeakSet()


class Portable(Reloadable):
    """Pickles with its source and the values that it captures. A copy is the thing itself, as for any function."""

    def __reduce__(self) -> tuple[Any, ...]:
        from ._stored import reduced

        return reduced(self)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Kernel(_native.KernelBase, Inspectable, Portable):
    """A function that the host launches over many work-items. `py_func` is the function as it was written."""

    __slots__ = ("changes", "declared", "is_helper_too", "launch_rules", "options", "previous", "py_func", "serial")
    __module__ = "lapilli"
    __name__: str
    options: dict[str, Any]
    declared: list[Signature]
    is_helper_too: bool
    launch_rules: tuple[int | None, bool]
    """What `_launch_rules` gave when the kernel was made. The native base class keeps these for good."""
    serial: int
    """Tells this definition from others of its name."""
    changes: dict[Any, tuple[Any, int]]
    """The last value of each captured number, and how often it has changed."""
    previous: _native.Compiled | None
    """What last ran of an earlier definition of the same name."""

    def __new__(
        cls, function: types.FunctionType, options: dict[str, Any], declared: list[Signature], role: str = "kernel"
    ) -> Self:
        """The role is "kernel" or "jit"; "essential" or "probe" for the package's own; or "typer" if it is never run."""
        rules = _launch_rules(function, declared)
        is_essential = role in ("essential", "probe")
        self = super().__new__(cls, function.__name__, *rules, is_essential, role == "probe")
        functools.update_wrapper(self, function)
        self.py_func, self.options, self.declared, self.is_helper_too = function, options, declared, role == "jit"
        self.changes, self.serial, self.launch_rules = {}, next(_serials), rules
        is_users = role in ("kernel", "jit")
        earlier = latest.get(function.__qualname__) if is_users else None
        self.previous = (earlier._last_run or earlier.previous) if earlier else None
        if is_users:
            latest[function.__qualname__] = self
        live.add(self)
        return self

    @property
    def can_launch(self) -> bool:
        """False once a reload has changed how a launch must pass its arguments."""
        return self.launch_rules == _launch_rules(self.py_func, self.declared)

    def _take_definition(self, new: "Kernel") -> None:
        rules = self.launch_rules
        super()._take_definition(new)
        self.launch_rules = rules
        self._forget()
        if not self.can_launch:
            rebind(self, new)

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        name = self.__name__
        raise CompileError(
            f"`{name}` is a kernel, so it is launched rather than called\n"
            f"Write `call_kernel({name}, Range(n), ...)`, `{name}.forall(n)(...)` or `{name}[groups, local_size](...)`."
        )

    def getdoc(self) -> str:
        """What IPython shows for `kernel?` and Shift-Tab."""
        compiled = "".join(f"\n    {signature}" for signature in self.signatures)
        return f"{inspect.getdoc(self.py_func) or 'A kernel.'}\n\n" + (
            f"Compiled for:{compiled}" if compiled else "Not compiled yet."
        )

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}{inspect.signature(self.py_func)}>"


def _launch_rules(function: types.FunctionType, declared: list[Signature]) -> tuple[int | None, bool]:
    """How many arguments leave no parameter for the item, and whether there are signatures to check them against."""
    code = function.__code__
    return None if code.co_flags & inspect.CO_VARARGS else code.co_argcount, bool(declared)


class DeviceFunction(Inspectable, Portable):
    """A function that kernels call. On the host it is the plain Python function."""

    __slots__ = ("declared", "derived", "options", "py_func", "serial")
    __module__ = "lapilli"
    __name__: str

    def __init__(self, function: types.FunctionType, options: dict[str, Any], declared: list[Signature]) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self.options, self.declared = function, options, declared
        self.serial = next(_serials)
        self.derived: dict[Any, Any] = {}
        """The loops and kernels that have been made from this function, to apply it to arrays."""

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.py_func(*args, **keywords)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getitem__(self, configuration: object) -> NoReturn:
        raise not_a_kernel(self)

    def forall(self, *args: Any, **keywords: Any) -> NoReturn:
        raise not_a_kernel(self)

    def __repr__(self) -> str:
        return f"<device function {self.__name__}{inspect.signature(self.py_func)}>"


def not_a_kernel(value: object) -> CompileError:
    if isinstance(value, DeviceFunction):
        return CompileError(
            f"`{value.__name__}` is a device function, which only a kernel can call\n"
            "Declare it with `@kernel` to launch it, or call it from a kernel."
        )
    if isinstance(value, types.FunctionType):
        return CompileError(f"`{value.__name__}` is a plain function, not a kernel\nDeclare it with `@kernel`.")
    return CompileError(
        f"the first argument of a launch is the kernel, not {type(value).__name__}\n"
        "Write `call_kernel(kernel, Range(n), ...)`."
    )


def check_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name == "inline_threshold":
            if type(value) is not int or not 0 <= value <= 3:
                raise ValueError(f"`inline_threshold` is an integer from 0 to 3, not {value!r}")
        elif name not in _FLAGS:
            raise TypeError(f"there is no option `{name}`: the options are {', '.join(_FLAGS)} and inline_threshold")
        elif not isinstance(value, bool):
            raise TypeError(f"`{name}` is True or False, not {value!r}")


def accept(decorated: Any) -> types.FunctionType:
    """Gives the Python function that a decorator is to compile, and starts to keep track of its source."""
    function = python_function(decorated)
    if type(function) is not types.FunctionType:
        raise TypeError(f"only a function written in Python can be compiled, not {type(function).__name__}")
    remember(function)
    follow_autoreload()
    return function


def _decorator(role: str, first: Any, options: dict[str, Any]) -> Any:
    check_options(options)
    is_bare = callable(first) and not isinstance(first, type)
    declared = [] if is_bare else _signatures.parse(first)

    def decorate(function: Any) -> Kernel | DeviceFunction:
        function = accept(function)
        made = (
            DeviceFunction(function, options, declared)
            if role == "helper"
            else Kernel(function, options, declared, role)
        )
        for signature in declared:
            from ._launch import compile_declared

            compile_declared(made, signature)
        return made

    return decorate(first) if is_bare else decorate


@overload
def kernel(function: Function, /, **options: Any) -> Kernel: ...
@overload
def kernel(
    signatures: tuple[Any, ...] | list[Any] | None = None, /, **options: Any
) -> Callable[[Function], Kernel]: ...
def kernel(first: Any = None, /, **options: Any) -> Any:
    """Declares a kernel, which is compiled for the types of each launch.

    Given a signature or a list of them, it is compiled at once, and takes no other types. The options are `debug`,
    `inline_threshold`, `boundscheck`, `fastmath` and `fma`.
    """
    return _decorator("kernel", first, options)


def device_func(first: Any = None, /, **options: Any) -> Any:
    """Declares a function for kernels to call. It takes the signatures and options that `kernel` does."""
    return _decorator("helper", first, options)


def jit(first: Any = None, /, **options: Any) -> Any:
    """Declares a function that is a kernel when it is launched, and a device function when a kernel calls it."""
    return _decorator("jit", first, options)


def essential(function: Any, **options: bool) -> Kernel:
    """Declares one of the package's own kernels.

    It has no long loop, an interrupt does not cancel it, and what it captures never changes.
    """
    return Kernel(function, {"fma": False} | options, [], "essential")

"""Kernels and device functions: the objects that the decorators return."""

import functools
import inspect
import itertools
import types
from typing import Any, NoReturn, Self
from weakref import WeakSet, WeakValueDictionary

from .. import _native
from .bound import BoundKernel
from .errors import CompileError
from .inspectable import Inspectable
from .overloads import CompiledKernel
from .reload import Decorated, rebind
from .signatures import Signature, example_launch
from .structs import is_constant

_serials = itertools.count()
latest: "WeakValueDictionary[str, Kernel]" = WeakValueDictionary()
"""The newest definition of each of the user's kernels, by qualified name."""
live: "WeakSet[Kernel]" = WeakSet()


class Kernel(_native.KernelBase, Inspectable, Decorated):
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
    """The variant that an earlier definition of the same name last ran, for `%ir --diff`."""
    _shortcut: Any
    """Flattens the arguments of a launch that is like the last one with objects or constants, or gives None."""
    dynamic_shared_bytes = 0
    """The size of the memory that `cuda.shared.array(0, dtype)` names."""

    def __new__(
        cls, function: types.FunctionType, options: dict[str, Any], declared: list[Signature], role: str = "kernel"
    ) -> Self:
        """The role says what the kernel is for.

        - "kernel" and "jit" are the user's, from the decorators of those names.
        - "essential" is one of the package's own, which runs even after an interrupt.
        - "probe" is an essential kernel that measures a device, and so cannot wait for the measurements.
        - "typer" is never launched. It is typed to find what the function returns, or compiled to be shown.
        """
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

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else BoundKernel(self, instance)

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        name = self.__name__
        raise CompileError(
            f"`{name}` is a kernel, so it is launched rather than called\n"
            f"Write `call_kernel({name}, Range(n), ...)`, `{name}.forall(n)(...)`, `{name}[groups, local_size](...)` "
            f"or `{name}.tiles(groups)(...)`."
        )

    @property
    def overloads(self) -> dict[str, CompiledKernel]:
        """The code for each list of argument types that has been declared or launched with, by its text."""
        launched = [text.removeprefix(self.__name__) for text in self.signatures]
        return _overloads(self, launched)

    def compile(self, argtypes: Any, ndim: int = 1, *, local_size: Any = None) -> CompiledKernel:
        """Compiles for a signature without launching. Unless that has an item, the grid has `ndim` axes."""
        compiled = CompiledKernel(self.__name__, argtypes, functools.partial(_general, self, ndim, local_size))
        compiled._compiled  # noqa: B018  (Its mistakes show now.)
        return compiled

    def getdoc(self) -> str:
        """What IPython shows for `kernel?` and Shift-Tab."""
        compiled = "".join(f"\n    {signature}" for signature in self.signatures)
        return f"{inspect.getdoc(self.py_func) or 'A kernel.'}\n\n" + (
            f"Compiled for:{compiled}" if compiled else "Not compiled yet."
        )

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}{inspect.signature(self.py_func)}>"


def _launch_rules(function: types.FunctionType, declared: list[Signature]) -> tuple[int | None, bool]:
    """The number of parameters, or None with `*args`, and whether there are signatures or constants to see to at a launch."""
    code = function.__code__
    return None if code.co_flags & inspect.CO_VARARGS else code.co_argcount, bool(declared) or any(
        map(is_constant, function.__annotations__.values())
    )


class DeviceFunction(Inspectable, Decorated):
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

    @property
    def overloads(self) -> dict[str, CompiledKernel]:
        """The code for each declared signature, by its text. Other uses are compiled as part of their kernels."""
        return _overloads(self, [])

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getitem__(self, configuration: object) -> NoReturn:
        raise not_a_kernel(self)

    def forall(self, *args: Any, **keywords: Any) -> NoReturn:
        raise not_a_kernel(self)

    def __repr__(self) -> str:
        return f"<device function {self.__name__}{inspect.signature(self.py_func)}>"


def _overloads(function: Kernel | DeviceFunction, launched: list[str]) -> dict[str, CompiledKernel]:
    declared = {f"({', '.join(map(str, signature))})": signature for signature in function.declared}
    signatures: dict[str, Any] = declared or {text: text for text in launched}
    compile = functools.partial(_general, function, 1, None)
    return {text: CompiledKernel(function.__name__, signature, compile) for text, signature in signatures.items()}


def _general(function: Kernel | DeviceFunction, ndim: int, local_size: Any, signature: Signature) -> _native.Compiled:
    """Compiles the variant that assumes nothing of a launch. A copy of the kernel has it, so launches are not slowed."""
    grid, args = example_launch(signature)
    if isinstance(function, DeviceFunction):
        return function._inspector.compiled_for(function, args)
    copy, was_general = Kernel(function.py_func, function.options, [], "typer"), _native.disable_specialisation(True)
    try:
        grid = grid or copy.forall((1,) * ndim, local_size=local_size).grid
        return function._inspector.prepare(copy, grid, args)
    finally:
        _native.disable_specialisation(was_general)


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

"""`cuda.jit`, `cuda.reduce`, and Numba's way to configure a launch."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .. import _api, _native
from .._api import DeviceFunction, Kernel, ndarray
from .._arrays.user_reductions import reduced
from .._jit.decorators import accept, declare
from .._jit.streams import on_stream
from .._language.declarations import Declaration, parse
from .._language.results import forwarding
from .._language.scalars import read_type
from .._language.signatures import ScalarType

# These guide NVIDIA's compiler, and change no result.
_HINTS = ("inline", "forceinline", "opt", "lineinfo", "launch_bounds", "lto", "max_registers", "shared_memory_carveout")
# The threads of a block, where `forall` is given none.
_USUAL_BLOCK = 128


class CudaKernel(Kernel):
    """A kernel that is launched as `kernel[blocks, threads, stream, sharedmem](...)`. Other kernels may call it too."""

    def __getitem__(self, configuration: Any) -> _native.Launcher:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise TypeError(f"write `{self.__name__}[blocks, threads](...)`, which may add a stream and `sharedmem`")
        blocks, threads, stream, sharedmem = (*configuration, 0, 0)[:4]
        device = on_stream(stream, None)
        launch = (blocks, threads) if device is None else (blocks, threads, device)
        return Kernel.__getitem__(self._with_shared(sharedmem), launch)

    def _with_shared(self, size: int) -> Kernel:
        """The size of dynamic shared memory is a constant, so each has a kernel. The first to be asked for is this one."""
        sized: dict[int, Kernel | None] = vars(self).setdefault("_sized", {})
        if size not in sized:
            if operator.index(size) < 0:
                raise ValueError(f"`sharedmem` is a number of bytes, not {size}")
            sized[size] = Kernel(self.py_func, self.options, self.declared, "typer") if sized else None
            (sized[size] or self).dynamic_shared_bytes = int(size)
            if size and sized[size] is None:
                # A signature may have been compiled already, for no such memory.
                self._forget()
        return sized[size] or self

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Any:  # type: ignore[override]
        """Prepares a launch of whole blocks that hold at least `ntasks` threads."""
        if ntasks < 0:
            raise ValueError(f"`forall` cannot launch {ntasks} threads")
        threads = tpb or _USUAL_BLOCK
        return self[-(-ntasks // threads), threads, stream, sharedmem]

    def specialize(self, *args: Any) -> "CudaKernel":
        """The kernel itself, which finds the code for a launch's types at no extra cost."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return load_kernel, (DeviceFunction(self.py_func, self.options, self.declared),)


def load_kernel(helper: DeviceFunction) -> CudaKernel:
    """Pickles name this function, as a member of `lapilli.cuda`."""
    return CudaKernel(helper.py_func, helper.options, helper.declared, "jit")


load_kernel.__module__ = "lapilli.cuda"


def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """Declares a kernel, or with `device=True`, a function for kernels to call. It takes signatures as Numba's does.

    Besides the options of `lp.kernel`, it accepts those that only guide NVIDIA's compiler.
    """
    for name in ("link", "extensions"):
        if options.pop(name, None):
            raise NotImplementedError(f"`{name}=` is not available on Vulkan: write the code in Python")
    if options.get("debug"):
        options.setdefault("error_model", "python")
    options = {name: value for name, value in options.items() if name not in _HINTS and value is not None}
    made = declare("helper" if device else "jit", func_or_sig, options, CudaKernel)
    if isinstance(made, Kernel | DeviceFunction) or len(declarations := parse(func_or_sig)) != 1:
        return made
    return lambda function: _casting(made(function), accept(function), declarations[0])


def _casting(declared: Kernel | DeviceFunction, function: Any, declaration: Declaration) -> Kernel | DeviceFunction:
    """As in Numba, a lone signature casts any numbers. A narrow integer then widens, as an element does when it is read."""
    signature = declaration.signature
    if isinstance(declared, Kernel):
        declared.declared = [
            tuple(replace(own, casts=True) if isinstance(own, ScalarType) else own for own in signature)
        ]
        return declared
    kinds = [own.kind if isinstance(own, ScalarType) else None for own in signature]
    casts, result_cast = tuple(map(_cast_to, kinds)), _cast_to(getattr(declaration.result, "type", None))

    def cast_and_call(*args: Any) -> Any:
        given: tuple[Any, ...] = ()
        for arg, cast in zip(args, casts):  # noqa: B905
            given += (cast(arg),)
        return result_cast(function(*given))

    return DeviceFunction(forwarding(function, len(casts), cast_and_call), declared.options, [])


def _cast_to(kind: Any) -> Callable[[Any], Any]:
    if kind is None:
        return lambda value: value
    widened = read_type(kind)
    return lambda value: widened(kind(value))


class Reduce:
    """Makes a reduction of vectors from an associative function of two numbers."""

    def __init__(self, functor: Any) -> None:
        self._function = jit(functor, device=True)

    def __call__(
        self, arr: Any, size: int | None = None, res: ndarray | None = None, init: Any = 0, stream: Any = 0
    ) -> Any:
        """Combines `init` and the first `size` elements. With `res`, the result goes to its first element."""
        if arr.ndim != 1:
            raise TypeError(f"a reduction takes a vector, not an array of {arr.ndim} axes")
        values = _api.asarray(arr[:size], device=on_stream(stream, None))
        total = _api.full((1, 2, 1), init, values.dtype, device=values.device)
        if values.size:
            total[:, 1:] = reduced(self._function, values[None, :, None], values.dtype, is_associative=True)
            total = reduced(self._function, total, values.dtype, is_associative=True)
        if res is None:
            return total.asnumpy()[0, 0, 0]
        res[:1] = total[0, 0]
        return None

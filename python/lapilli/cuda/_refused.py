"""The names of `numba.cuda` that cannot exist on Vulkan."""

from typing import Any, NoReturn

from .._language.builtins import builtin

_ALIASES = "char short int long longlong uchar ushort uint ulong ulonglong float double".split()
_ELEMENTS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64".split()
_VECTORS = [
    f"{prefix}{length}" for prefix in (*(f"{name}x" for name in _ELEMENTS), *_ALIASES) for length in range(1, 5)
]

# The names, the reason and the alternative.
_GROUPS = [
    ("cg", "Vulkan cannot make a whole grid wait", "End the kernel there, and launch another."),
    (
        "libdevice",
        "it is NVIDIA's own library",
        "Use `math` or NumPy's ufuncs, with `fastmath=True` for the fast forms.",
    ),
    ("bf16 fp8", "its intrinsics are NVIDIA's own", "Compute in float32, with operators and `math`."),
    (" ".join(_VECTORS), "Vulkan's vectors are not exposed", "Use a named tuple, or a row of an array."),
    (
        "compile compile_all compile_for_current_device compile_ptx compile_ptx_for_current_device nvvm",
        "kernels are compiled to SPIR-V, not to PTX",
        "Use `kernel.spirv()` or `kernel.export(folder)`.",
    ),
    (
        "declare_device LinkableCode Archive CUSource Cubin Fatbin LTOIR Object PTXSource ffi",
        "Vulkan cannot link CUDA's code",
        "Write the function in Python, with `@cuda.jit(device=True)`.",
    ),
    (
        "BaseCUDAMemoryManager HostOnlyCUDAMemoryManager MemoryPointer MappedMemory PinnedMemory MemoryInfo "
        "set_memory_manager",
        "arrays are in Vulkan's memory, which CUDA's allocators cannot supply",
        "Use `lp.buffers()` to see what is allocated.",
    ),
    (
        "open_ipc_array IpcHandle GetIpcHandleMixin",
        "processes cannot share a device array",
        "Pickle it, which copies it.",
    ),
    (
        "current_context external_stream runtime cudadrv",
        "there is no CUDA context",
        "Use `cuda.get_current_device()`, `cuda.stream()` and `cuda.synchronize()`.",
    ),
    ("profiling profile_start profile_stop", "CUDA's profilers do not see Vulkan's work", "Use `lp.profile()`."),
    (
        "extending literal optional deferred_type ffi_forced_object dim3 grid_group Dim3 GridGroup",
        "it belongs to Numba's type system",
        "Use plain functions, named tuples and dataclasses.",
    ),
]


class _UnavailableError(NotImplementedError, AttributeError):
    """It is an `AttributeError` too, so that `hasattr` finds nothing in a refused name."""


class Refused:
    """It can be imported. Naming it in a kernel is refused, and on the host, any use raises `NotImplementedError`."""

    def __init__(self, name: str, reason: str, alternative: str) -> None:
        self._text = f"`cuda.{name}` is not available, since {reason}\n{alternative}"
        builtin(f"refused.{self._text}")(self)

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise _UnavailableError(self._text)

    __getattr__ = __getitem__ = __call__

    def __repr__(self) -> str:
        return f"<{self._text.splitlines()[0]}>"


REFUSED = {name: Refused(name, *why) for names, *why in _GROUPS for name in names.split()}

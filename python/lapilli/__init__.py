"""GPU kernels in Python, compiled through LLVM and run on Vulkan or on the CPU."""

import importlib as _importlib
import sys as _sys
import typing as _typing

from ._language.source import strings as _strings  # noqa: F401  (It must see what `exec` compiles from here on.)

if _typing.TYPE_CHECKING:
    from ml_dtypes import bfloat16 as bfloat16

    from . import atomic, cuda, fft, kernel_api, linalg, local, random, shared, subgroup, tiles, types  # noqa: F401
    from ._api import *  # noqa: F403
    from ._arrays.ufunc_names import *  # noqa: F403
    from ._native import __version__ as __version__
else:
    _SUBMODULES = ("atomic", "fft", "kernel_api", "linalg", "local", "random", "shared", "subgroup", "tiles", "types")
    _SPECIAL = ("__all__", "__version__", "__array_api_version__", "__array_namespace_info__")

    def __getattr__(name: str) -> object:
        """The names load on first use, so that a Jupyter kernel starts without waiting for NumPy."""
        problem = f"module 'lapilli' has no attribute {name!r}"
        # `cuda` stays out of `import *`, which would replace the one that a program took from Numba.
        if name in (*_SUBMODULES, "cuda"):
            return _importlib.import_module(f"{__name__}.{name}")
        if name == "bfloat16":
            return _importlib.import_module(f"{__name__}._language.dtypes").bfloat16()
        if not name.startswith("_") or name in _SPECIAL:
            from . import _api, _native, _peers
            from ._arrays import dispatch, standard, ufunc_names, ufuncs

            names = {key: value for key, value in vars(ufunc_names).items() if isinstance(value, ufuncs.Ufunc)}
            names |= {key: value for key, value in vars(_api).items() if not key.startswith("_")}
            names["__version__"] = _native.__version__
            globals().update(names, __all__=[*names, *_SUBMODULES])
            globals().update(
                __array_api_version__=standard.VERSIONS[-1], __array_namespace_info__=standard.NamespaceInfo
            )
            if name in globals():
                return globals()[name]
            if name in _peers.REFUSED:
                problem = f"lapilli has no `{name}`: {_peers.REFUSED[name]}"
            elif name in vars(_sys.modules["numpy"]):
                problem = dispatch.missing(name)
        raise AttributeError(problem, name=name, obj=_sys.modules[__name__])

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "load_ipython_extension"]


def load_ipython_extension(shell: _typing.Any) -> None:
    """Gives any IPython the magics, through `%load_ext lapilli`."""
    from ._session.magics import install

    install(shell)

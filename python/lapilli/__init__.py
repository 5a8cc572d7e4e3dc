"""GPU kernels in Python, compiled through LLVM and run on Vulkan or on the processor."""

import importlib as _importlib
import sys as _sys
import typing as _typing

if _typing.TYPE_CHECKING:
    from ._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """The names load on first use, so that a Jupyter kernel starts without waiting for NumPy."""
        problem = f"module 'lapilli' has no attribute {name!r}"
        if not name.startswith("_") or name in ("__all__", "__version__"):
            # A submodule is asked for in this way too, by the very imports that load the names.
            if name in ("atomic", "kernel_api", "local", "random", "shared", "subgroup"):
                return _importlib.import_module(f"{__name__}.{name}")
            api = _importlib.import_module(f"{__name__}._api")
            globals().update({public: getattr(api, public) for public in ("__all__", *api.__all__)})
            if name in globals():
                return globals()[name]
            if name in vars(_sys.modules["numpy"]):
                problem = _sys.modules[f"{__name__}._numpy.dispatch"].missing(name)
        raise AttributeError(problem, name=name, obj=_sys.modules[__name__])

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "load_ipython_extension"]


def load_ipython_extension(shell: _typing.Any) -> None:
    """Gives any IPython the magics, through `%load_ext lapilli`."""
    from ._session.magics import install

    install(shell)

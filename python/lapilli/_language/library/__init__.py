"""Functions in the kernel language that the compiler calls for what a device has no accurate instruction.

Each is typed once in a process for each precision. Their arguments are NumPy's types, and nothing in them is fused
unless they ask for it. Most must raise nothing, so that they stay pure: hence `int32` arithmetic, and intrinsics in
place of `int`, `%` and shifts by a variable.
"""

import importlib
import types
from typing import Any

_MODULES = (
    "conversions",
    "floats",
    "division",
    "exponential",
    "trigonometric",
    "hyperbolic",
    "special",
    "complexes",
    "bits",
    "integers",
)


def find(name: str) -> types.FunctionType | None:
    for module in _MODULES:
        function = vars(importlib.import_module(f"{__name__}.{module}")).get(name)
        if isinstance(function, types.FunctionType) and function.__module__ == f"{__name__}.{module}":
            return function
    return None


def owns(holder: Any) -> bool:
    """Whether a function, a class or a module's globals is the library's, which never changes."""
    module = holder.get("__name__") if isinstance(holder, dict) else getattr(holder, "__module__", None)
    return isinstance(module, str) and module.startswith((__name__, "lapilli.cuda._library"))

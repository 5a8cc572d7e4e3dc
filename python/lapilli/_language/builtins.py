"""The qualified names by which the compiler and the simulator know functions that have no kernel source."""

import builtins
import cmath
import math
import operator
import sys
from collections.abc import Callable
from typing import TypeVar

import numpy as np

_T = TypeVar("_T")

_PYTHON = (
    "abs all any bool complex divmod enumerate float getattr hasattr int len max min pow print range reversed round "
    "slice sum tuple zip"
).split()
_NUMPY_ALIASES = {"amin": "min", "amax": "max", "around": "round"}
_MODULES = {"math": math, "cmath": cmath, "_operator": operator}

# By identity. Each of these objects lives as long as the process.
_names: dict[int, str] = {id(getattr(builtins, name)): f"builtins.{name}" for name in _PYTHON}
_names[id(breakpoint)] = "debugger.breakpoint"


def builtin(name: str) -> Callable[[_T], _T]:
    """Declares that a function of this package is the one that the compiler knows by this name."""

    def register(function: _T) -> _T:
        _names[id(function)] = name
        return function

    return register


def builtin_name(value: object) -> str | None:
    if id(value) in _names:
        return _names[id(value)]
    name = getattr(value, "__name__", None) if callable(value) else None
    if not isinstance(name, str):
        return None
    if vars(np).get(name) is value and not isinstance(value, type):
        return f"numpy.{_NUMPY_ALIASES.get(name, name)}"
    home = getattr(value, "__module__", "")
    if home in _MODULES and vars(_MODULES[home]).get(name) is value:
        return f"{_MODULES[home].__name__}.{name}"
    if name == "set_trace" and value is getattr(sys.modules.get(home), name, None):
        return "debugger.set_trace"
    return None

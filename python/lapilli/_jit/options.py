"""The options of the decorators. One of Numba's is honoured or refused, unless it could not change a result."""

from typing import Any

_FLAGS = ("debug", "boundscheck", "fastmath", "fma")
# Every kernel is cached, none needs the interpreter or holds its lock, and float64 functions need no narrowing.
_IMPLIED = (
    *("cache", "nopython", "nogil", "narrow_math"),
    *("release_gil", "no_compile", "no_cpython_wrapper", "no_cfunc_wrapper"),
)


def checked_options(options: dict[str, Any]) -> dict[str, Any]:
    """Raises an error for an option that is unknown or cannot be honoured. Gives those that the compiler needs."""
    for name, value in options.items():
        if name == "inline_threshold":
            if type(value) is not int or not 0 <= value <= 3:
                raise ValueError(f"`inline_threshold` is an integer from 0 to 3, not {value!r}")
        elif name == "error_model":
            if value not in ("numpy", "python"):
                raise ValueError(f'`error_model` is "numpy" or "python", not {value!r}')
        elif name == "narrow":
            if value not in (None, False):
                raise ValueError(
                    f"`narrow={value!r}` is refused, since 64-bit types always keep their 64 bits. Indices are already "
                    "computed in 32 bits where that changes no result. For the rest, use int32 and float32 arrays."
                )
        elif name not in _FLAGS + _IMPLIED:
            known = ", ".join(_FLAGS)
            raise TypeError(f"there is no option `{name}`: the options are {known}, error_model and inline_threshold")
        elif not isinstance(value, bool):
            raise TypeError(f"`{name}` is True or False, not {value!r}")
    return {name: value for name, value in options.items() if name not in (*_IMPLIED, "narrow")}

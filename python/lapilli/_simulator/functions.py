"""What each of Python's, `math`'s and NumPy's functions means in a kernel."""

import enum
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._language.running import error_model
from .._language.scalars import FLOAT, INTEGER, cast, index_value, is_number, operand, rank, read_type, unboxed
from .._language.values import overridden_operators
from . import arithmetic, arrays, integers, structs
from .arrays import each

Function = Callable[..., Any]

_UFUNC_OF_MATH = {name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")}
_UFUNC_OF_OPERATOR = {
    function.__name__: name
    for name, function in (arithmetic.OPERATORS | arithmetic.COMPARISONS | arithmetic.UNARY).items()
}


def _is_left_to_python(value: Any, other: Any) -> bool:
    """An enum's member is a number only beside a number or an array, and if its class has no operators of its own."""
    return isinstance(value, enum.Enum) and (isinstance(other, enum.Enum) or bool(overridden_operators(type(value))))


def binary(name: str, a: Any, b: Any) -> Any:
    """An operator or a comparison, by the name of its ufunc."""
    if (isinstance(a, tuple) or isinstance(b, tuple)) and (own := structs.operator(name, a, b)) is not NotImplemented:
        return own
    if _is_left_to_python(a, b) or _is_left_to_python(b, a):
        return (arithmetic.OPERATORS | arithmetic.COMPARISONS)[name](a, b)
    if is_number(a) and is_number(b):
        if name in ("divide", "floor_divide", "remainder") and error_model() == "python" and not b:
            # `//` and `%` on integers have a check of their own.
            if name == "divide" or max(rank(type(operand(own))) for own in (a, b)) > INTEGER:
                raise ZeroDivisionError("division by zero")
        return (arithmetic.binary if name in arithmetic.OPERATORS else arithmetic.compare)(name, a, b)
    if name == "matmul":
        return arrays.dot(a, b)
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return arrays.ufunc(name, a, b)
    if name in ("equal", "not_equal") and isinstance(a, tuple) and isinstance(b, tuple):
        is_equal = len(a) == len(b) and all(binary("equal", x, y) for x, y in zip(a, b, strict=True))
        return is_equal == (name == "equal")
    return (arithmetic.OPERATORS | arithmetic.COMPARISONS)[name](a, b)


def unary(name: str, value: Any) -> Any:
    if (own := structs.operator(name, value)) is not NotImplemented:
        return own
    if isinstance(value, enum.Enum) and name != "absolute":
        return arithmetic.UNARY[name](value)
    return arithmetic.unary(name, value) if is_number(value) else arrays.ufunc(name, value)


def _as_python(value: Any) -> Any:
    """Python's type, unless the value has single precision."""
    if isinstance(value, tuple):
        return tuple(map(_as_python, value))
    return value.item() if isinstance(value, np.bool_ | np.integer | np.float64 | np.complex128) else value


def _through_double(name: str, args: list[Any]) -> Any:
    """One of the functions that NumPy lacks, with IEEE's answer where Python raises."""
    kind, x = type(args[0]), float(args[0])
    try:
        return kind(getattr(math, name)(*map(float, args)))
    except OverflowError:
        return kind(math.copysign(math.inf, x if name == "gamma" else 1))
    except ValueError:
        return kind(
            math.inf if name == "lgamma" else math.copysign(math.inf, x) if name == "gamma" and not x else math.nan
        )


def _math(name: str, *args: Any) -> Any:
    args = tuple(map(operand, args))
    match name, args:
        case "floor" | "ceil" | "trunc", _:
            return cast(arithmetic.ufunc(name, *args), int)
        case "log", [_, _]:
            x, base = map(np.log, arithmetic.floats(*args))
            result = x / base
        case "hypot", _:
            result = functools.reduce(np.hypot, arithmetic.floats(*args))
        case "pow", _:
            # NumPy takes a lone exponent of 0.5 for a square root, which differs at minus infinity.
            result = np.power(*(np.array([arg, arg]) for arg in arithmetic.floats(*args)))[0]
        case "ldexp", _:
            result = arithmetic.ufunc(name, *args)
        case "erf" | "erfc" | "gamma" | "lgamma" | "remainder", _:
            result = _through_double(name, arithmetic.floats(*args))
        case _:
            result = getattr(np, _UFUNC_OF_MATH.get(name, name))(*arithmetic.floats(*args))
    return _as_python(result)


def _cmath(name: str, z: Any) -> Any:
    z = cast(z, np.complex64 if isinstance(z, np.float32 | np.complex64) else np.complex128)
    return _as_python(getattr(np, "angle" if name == "phase" else name)(z))


def _filled(shape: Any, fill_value: Any, dtype: Any = None) -> arrays.Array:
    natural = read_type(fill_value.dtype.type) if isinstance(fill_value, np.ndarray) else type(operand(fill_value))
    array = np.empty(shape, natural if dtype is None else dtype)
    arrays.store(array, ..., fill_value)
    return array


def _copied(a: Any, dtype: Any = None) -> Any:
    if isinstance(a, np.ndarray):
        return arrays.astype(a, a.dtype if dtype is None else dtype)
    return arrays.from_nested(a, dtype)


def _clipped(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    raised = a if a_min is None else arrays.ufunc("maximum", a, a_min)
    return raised if a_max is None else arrays.ufunc("minimum", raised, a_max)


def _rounded(a: Any) -> Any:
    return arrays.ufunc("trunc" if rank(np.asarray(a).dtype.type) <= INTEGER else "rint", a)


_NUMPY: dict[str, Function] = {
    "dot": arrays.dot,
    "matmul": arrays.dot,
    "zeros": np.zeros,
    "ones": np.ones,
    "empty": np.zeros,
    "zeros_like": np.zeros_like,
    "ones_like": np.ones_like,
    "empty_like": np.zeros_like,
    "full": _filled,
    "full_like": lambda a, fill_value, dtype=None: _filled(a.shape, fill_value, a.dtype if dtype is None else dtype),
    "array": _copied,
    "copy": _copied,
    "astype": _copied,
    "transpose": np.transpose,
    "clip": _clipped,
    "round": _rounded,
    **{name: functools.partial(arrays.reduce, name) for name in arrays.REDUCTIONS},
}


def numpy_function(name: str, *args: Any, out: Any = None, **keywords: Any) -> Any:
    if name in _NUMPY:
        return _NUMPY[name](*args, **keywords)
    if name in ("real", "imag") and isinstance(args[0], np.ndarray) and out is None:
        return getattr(args[0], name)
    if len(args) > getattr(getattr(np, name), "nin", len(args)):
        args, out = args[:-1], args[-1]
    result = arrays.ufunc(name, *args)
    if out is not None:
        arrays.store(out, ..., result)
    return result if out is None else out


def _extreme(greatest: bool, *args: Any) -> Any:
    items = list(each(args[0])) if len(args) == 1 else args
    if not items:
        raise ValueError("an empty array has no extreme")
    return functools.reduce(functools.partial(arithmetic.extreme, greatest), items)


def _sum(iterable: Any, start: Any = 0) -> Any:
    if not isinstance(iterable, np.ndarray):
        return functools.reduce(functools.partial(binary, "add"), each(iterable), start)
    total, element = arrays.reduce("sum", iterable, 0), read_type(iterable.dtype.type)
    return binary("add", start, cast(total, element) if is_number(total) and rank(element) == INTEGER else total)


def _round(number: Any, ndigits: int | None = None) -> Any:
    if ndigits is None:
        return cast(np.rint(number) if rank(type(number)) == FLOAT else number, int)
    if type(number) is float:
        return round(number, ndigits)
    there, back = ("divide", "multiply") if ndigits < 0 else ("multiply", "divide")
    scale = 10.0 ** abs(ndigits)
    return binary(back, type(number)(np.rint(binary(there, number, scale))), scale)


_PYTHON: dict[str, Function] = {
    "abs": functools.partial(unary, "absolute"),
    "int": lambda x: cast(x, int),
    "float": lambda x: cast(x, float),
    "min": functools.partial(_extreme, False),
    "max": functools.partial(_extreme, True),
    "pow": lambda base, exp, mod=None: (
        binary("power", base, exp) if mod is None else integers.modular_power(base, exp, mod)
    ),
    "divmod": lambda a, b: (binary("floor_divide", a, b), binary("remainder", a, b)),
    "range": lambda *bounds: range(*map(index_value, bounds)),
    "enumerate": lambda iterable, start=0: arrays.Zipped(range(int(start), 2**63 - 1 + min(int(start), 0)), iterable),
    "zip": arrays.Zipped,
    "reversed": arrays.Reversed,
    "tuple": lambda iterable: tuple(each(iterable)),
    "round": _round,
    "sum": _sum,
}


def _also_of_tiles(function: Callable[..., Any]) -> Callable[..., Any]:
    def mapped(*args: Any) -> Any:
        is_tile = len(args) == 1 and isinstance(args[0], np.ndarray) and args[0].ndim
        return arrays.elementwise(function, *args).view(type(args[0])) if is_tile else function(*args)

    return mapped


def _of_numbers(function: Function) -> Function:
    return lambda *args, **keywords: function(*map(unboxed, args), **keywords)


def implementation(qualified: str) -> Function | None:
    """None if the function is right as it is."""
    module, _, name = qualified.partition(".")
    if module == "operator":
        return functools.partial(unary if name == "neg" else binary, _UFUNC_OF_OPERATOR[name])
    if module == "numpy":
        return functools.partial(numpy_function, name)
    if qualified == "math.isclose":
        return arithmetic.is_close
    if module == "math" and name in integers.MATH:
        return functools.partial(integers.math_function, name)
    if module in ("math", "cmath"):
        return _also_of_tiles(_of_numbers(functools.partial(_math if module == "math" else _cmath, name)))
    return _of_numbers(_PYTHON[name]) if module == "builtins" and name in _PYTHON else None

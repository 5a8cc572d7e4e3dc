"""Operators on single numbers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._language import operators
from .._language.running import error_model
from .._language.scalars import (
    BOOL,
    FLOAT,
    INTEGER,
    PYTHON_TYPES,
    cast,
    common,
    is_huge,
    operand,
    promote,
    rank,
    strong,
    unboxed,
    wrap,
)

Function = Callable[..., Any]

# By the name of the ufunc that means the same.
OPERATORS, COMPARISONS, UNARY = (
    {each.ufunc.__name__: each.function for each in table.values()}
    for table in (operators.ARITHMETIC, operators.COMPARISONS, operators.UNARY)
)
UNARY["absolute"] = operator.abs


def _python_integers(name: str, a: int, b: int) -> Any:
    if name == "divide" or (name == "power" and b < 0):
        kind = np.float64 if error_model() == "numpy" else float
        return float(OPERATORS[name](kind(a), kind(b)))
    if name in ("floor_divide", "remainder") and not b and error_model() == "numpy":
        return 0
    if name == "power":
        return wrap(pow(a, b, 2**64))
    result = OPERATORS[name](a, min(b, 64) if name == "left_shift" else b)
    return result if isinstance(result, bool) else wrap(result)


def _complex_product(a: Any, b: Any) -> Any:
    """NumPy's own may be fused, depending on the processor."""
    return type(a)(complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real))


def binary(name: str, a: Any, b: Any) -> Any:
    a, b = (float(value) if is_huge(value) else operand(value) for value in (a, b))
    kind = common(type(a), type(b))
    if max(rank(type(a)), rank(type(b))) <= INTEGER:
        if kind in PYTHON_TYPES:
            return _python_integers(name, a, b)
        kind = np.float64 if name == "divide" else kind
    convert = cast if name == "bitwise_and" and kind is np.uint64 else promote
    x, y = convert(a, strong(kind)), convert(b, strong(kind))
    if rank(kind) <= INTEGER and name in ("floor_divide", "remainder") and not y and error_model() != "numpy":
        raise ZeroDivisionError(f"integer {'modulo' if name == 'remainder' else 'division'} by zero")
    if name == "multiply" and rank(kind) > FLOAT:
        return kind(_complex_product(x, y))
    result = OPERATORS[name](x, y)
    return kind(result) if kind in PYTHON_TYPES else result


def compare(name: str, a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    result = bool if type(a) in PYTHON_TYPES and type(b) in PYTHON_TYPES else np.bool_
    if max(rank(type(a)), rank(type(b))) <= INTEGER:
        return result(COMPARISONS[name](int(a), int(b)))
    kind = common(type(a), type(b))
    return result(COMPARISONS[name](cast(a, kind), cast(b, kind)))


def unary(name: str, value: Any) -> Any:
    value = operand(value)
    return wrap(UNARY[name](int(value))) if isinstance(value, int) else UNARY[name](value)


def extreme(greatest: bool, a: Any, b: Any) -> Any:
    """As Python's `min` and `max`: the first, unless the second beats it."""
    a, b = operand(a), operand(b)
    kind = common(type(a), type(b))
    return promote(b if compare("greater" if greatest else "less", b, a) else a, kind)


def floats(*args: Any) -> list[Any]:
    """The operands in their common type, which is at least a float."""
    kind: type = float
    for arg in args:
        kind = common(kind, type(arg)) if rank(type(arg)) >= FLOAT else kind
    return [cast(arg, strong(kind)) for arg in args]


def is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    """`math.isclose`, in the precision of its operands."""
    a, b, rel_tol, abs_tol = floats(*(operand(unboxed(arg)) for arg in (a, b, rel_tol, abs_tol)))
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    if np.isinf(a) or np.isinf(b):
        return bool(a == b)
    return bool(a == b or abs(a - b) <= np.fmax(rel_tol * max(abs(a), abs(b)), abs_tol))


def _in_common_type(*args: Any) -> list[Any]:
    kind = common(*map(type, args))
    return [promote(arg, kind) for arg in args]


def ufunc(name: str, *args: Any) -> Any:
    """A ufunc on numbers. Its result is always one of NumPy's types."""
    if name in COMPARISONS and any(map(is_huge, args)):
        return np.bool_(compare(name, *args))
    args = tuple(float(arg) if is_huge(arg) else operand(arg) for arg in args)
    if all(type(arg) in PYTHON_TYPES for arg in args[name == "where" :]):
        args = tuple(strong(type(arg))(arg) for arg in args)
    result = _ufunc(name, args)
    return strong(type(result))(result)


def _ufunc(name: str, args: tuple[Any, ...]) -> Any:
    is_whole = all(rank(type(arg)) <= INTEGER for arg in args)
    if name in OPERATORS:
        return binary(name, *args)
    if name in COMPARISONS:
        return compare(name, *args)
    if name in UNARY:
        return unary(name, *args)
    match name, args:
        case "square", [x]:
            return binary("multiply", x, x)
        case "bitwise_count", [x]:
            return np.uint8(int(x).bit_count())
        case "where", [condition, *choices]:
            return _in_common_type(*choices)[not condition]
        case "minimum" | "maximum" | "fmin" | "fmax", _:
            a, b = _in_common_type(*args)
            tested = a if name.startswith("f") else b
            return b if tested != tested else extreme("max" in name, a, b)
        case "ldexp", [x, exponent]:
            return np.ldexp(floats(x)[0], max(-(2**20), min(int(exponent), 2**20)))
        case "floor" | "ceil" | "trunc" | "conjugate" | "real", [x] if is_whole:
            return x
        case "fmod", _ if is_whole:
            return np.fmod(*_in_common_type(*args))
        case "sign" | "imag", [x] if is_whole and rank(type(x)) != BOOL:
            return getattr(np, name)(x)
    return getattr(np, name)(*(args if name.startswith("logical") else floats(*args)))

"""Casts and ufuncs as functions of numbers, with NumPy's meaning where a kernel's own differs.

A kernel widens small integers as it reads them and raises on division by zero. An array operation does neither.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._language import operators
from .._language.dtypes import is_half, is_numeric, kind_of
from .._language.library.complexes import complex_reciprocal
from .._native import ufunc_names
from . import complex_loops

Function = Callable[..., Any]
DType = np.dtype[Any]


@functools.cache
def conversion(source: DType, target: DType) -> Function:
    kind = target.type

    def to_integer(x: Any) -> Any:
        # NumPy leaves the rest undefined, and a kernel would raise.
        return kind(x) if abs(x) < 2.0**64 else kind(0)

    def real_part(z: Any) -> Any:
        return of_real(z.real)

    of_real = to_integer if kind_of(source) in "fc" and target.kind in "iu" else kind
    return real_part if source.kind == "c" and kind_of(target) in "iuf" else of_real


def converting(function: Function, sources: tuple[DType, ...], inputs: tuple[DType, ...], result: DType) -> Function:
    """Wraps a function of numbers to cast its operands from `sources` to `inputs`, and its result to `result`."""
    conversions, kind = tuple(map(conversion, sources, inputs)), result.type

    def loop(*values: Any) -> Any:
        operands: Any = ()
        for convert, value in zip(conversions, values):  # noqa: B905
            operands = (*operands, convert(value))
        return kind(function(*operands))

    vars(loop)["inner"] = function
    return loop


def same(x: Any) -> Any:
    return x


def _never(x: Any) -> bool:
    return False


def _always(x: Any) -> bool:
    return True


def _floor_divide(a: Any, b: Any) -> Any:
    return a // b if b != 0 else b


def _remainder(a: Any, b: Any) -> Any:
    return a % b if b != 0 else b


def _reciprocal(a: Any) -> Any:
    return a if abs(a) == 1 else a - a


def _left_shift(a: Any, b: Any) -> Any:
    return a << b if 0 <= b < 8 * a.dtype.itemsize else a - a


def _right_shift(a: Any, b: Any) -> Any:
    return a >> b if 0 <= b < 8 * a.dtype.itemsize else a.dtype.type(-1 if a < 0 else 0)


def _magnitude(a: Any) -> Any:
    return np.uint64(0) - np.uint64(a) if a < 0 else np.uint64(a)


def _gcd(a: Any, b: Any) -> Any:
    a, b = _magnitude(a), _magnitude(b)
    while b != 0:
        a, b = b, a % b
    return a


def _lcm(a: Any, b: Any) -> Any:
    return _floor_divide(_magnitude(a), _gcd(a, b)) * _magnitude(b)


def _heaviside(x: Any, at_zero: Any) -> Any:
    return at_zero if x == 0 else x if x != x else x.dtype.type(x > 0)


def _logaddexp2(a: Any, b: Any) -> Any:
    return a + 1 if a == b else np.maximum(a, b) + np.log1p(np.exp2(-abs(a - b))) * math.log2(math.e)


def _complex_less(a: Any, b: Any) -> Any:
    return (a.real < b.real and a.imag == a.imag and b.imag == b.imag) or (a.real == b.real and a.imag < b.imag)


def _complex_less_equal(a: Any, b: Any) -> Any:
    return _complex_less(a, b) or a == b


def _complex_maximum(a: Any, b: Any) -> Any:
    return a if a != a or _complex_less_equal(b, a) else b


def _complex_minimum(a: Any, b: Any) -> Any:
    return a if a != a or _complex_less_equal(a, b) else b


def _across_signs(compare: Function) -> Function:
    """Compares int64 with uint64, for which a kernel wants a cast."""

    def comparison(a: Any, b: Any) -> Any:
        return compare(int(b < 0), int(a < 0)) if a < 0 or b < 0 else compare(np.uint64(a), np.uint64(b))

    return comparison


COMPARISONS = [each.ufunc for each in operators.COMPARISONS.values()]

_OF_INTEGERS: dict[Any, Function] = {
    np.floor_divide: _floor_divide,
    np.remainder: _remainder,
    np.reciprocal: _reciprocal,
    np.left_shift: _left_shift,
    np.right_shift: _right_shift,
    np.gcd: _gcd,
    np.lcm: _lcm,
    np.isnan: _never,
    np.isinf: _never,
    np.isfinite: _always,
}
_OF_FLOATS: dict[Any, Function] = {np.heaviside: _heaviside, np.logaddexp2: _logaddexp2, np.float_power: np.power}
_OF_COMPLEX: dict[Any, Function] = {
    np.less: _complex_less,
    np.less_equal: _complex_less_equal,
    np.greater: lambda a, b: _complex_less(b, a),
    np.greater_equal: lambda a, b: _complex_less_equal(b, a),
    np.maximum: _complex_maximum,
    np.minimum: _complex_minimum,
    np.fmax: lambda a, b: a if b != b or _complex_less_equal(b, a) else b,
    np.fmin: lambda a, b: a if b != b or _complex_less_equal(a, b) else b,
    np.reciprocal: complex_reciprocal,
    np.float_power: np.power,
    **complex_loops.LOOPS,
}

_OF_KERNELS = [function for name in ufunc_names() if isinstance(function := getattr(np, name), np.ufunc)]
UFUNCS = frozenset([*_OF_KERNELS, *_OF_INTEGERS, *_OF_FLOATS])
"""The ufuncs with one result that a device has: those in the compiler's table, and those written above."""


@functools.cache
def meaning(ufunc: np.ufunc, inputs: tuple[DType, ...]) -> Function | None:
    """What a ufunc does to numbers that have the types of one of its loops. None if a device has no such loop."""
    kinds = {kind_of(dtype) for dtype in inputs}
    if ufunc not in UFUNCS or not all(map(is_numeric, inputs)):
        return None
    if "c" in kinds:
        return _OF_COMPLEX.get(ufunc, ufunc)
    if "f" in kinds:
        # A 16-bit float is worked on as float32, whose next number is another.
        return None if ufunc.__name__ == "nextafter" and is_half(inputs[0].type) else _OF_FLOATS.get(ufunc, ufunc)
    return _across_signs(ufunc) if ufunc in COMPARISONS and kinds == {"i", "u"} else _OF_INTEGERS.get(ufunc, ufunc)

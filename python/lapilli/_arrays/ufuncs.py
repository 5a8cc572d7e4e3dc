"""NumPy's ufuncs, and its other element-wise functions."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._jit.memory import host_array
from .._jit.order import check_order, order_like
from .._language.builtins import builtin
from .._language.dtypes import finfo, is_bfloat16, kind_of, widened
from .._language.functions import Kernel
from .._native import Buffer, for_each_element, replay
from . import loops
from .array import ndarray
from .dispatch import NOT_GIVEN, by_numpy, device_of, implements, imported, mask_of, missing, on_device
from .expression import Expression, Function, cached_by_function, computed, kernel_for, result_for
from .host_casts import note_cast
from .methods import FUNCTIONS

# Python's numbers are weak in NumPy's promotion: they take the precision of the other operand.
_WEAK = (int, float, complex)
_TYPED = (ndarray, Expression)
# NumPy's `**` has these too. They are exact, and far cheaper.
_POWERS: dict[Any, np.ufunc] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}


@dataclass(frozen=True)
class _Loop:
    """As in NumPy, a loop is a ufunc's implementation for one combination of dtypes."""

    function: Function
    scalar_types: tuple[Any, ...]
    """For each operand that is a number, the type that it is passed as."""
    result: np.dtype[Any]

    @functools.cached_property
    def kernel(self) -> Kernel:
        return kernel_for((self.function, *range(len(self.scalar_types))))

    def passed(self, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        if not any(self.scalar_types):
            return operands
        for kind, each in zip(self.scalar_types, operands, strict=True):
            if kind:
                note_cast(each, kind)
        return tuple([kind(each) if kind else each for kind, each in zip(self.scalar_types, operands, strict=True)])


def first_array(operands: Any) -> ndarray | None:
    for operand in operands:
        found = first_array(operand.operands) if type(operand) is Expression else operand
        if isinstance(found, ndarray):
            return found
    return None


def prepared(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """Each operand as an expression, a device array or a number, and at least one as an array."""
    model = first_array(operands)

    def normalise(value: Any) -> Any:
        if isinstance(value, ndarray | Expression | np.generic) or type(value) in _WEAK:
            return value
        if isinstance(value := imported(value), ndarray):
            return value
        host = host_array(value)
        return host[()] if host.ndim == 0 and not host.dtype.hasobject else on_device(host, model)

    normalised = list(map(normalise, operands))
    if first_array(normalised) is None:
        strongest = max(range(len(normalised)), key=lambda index: isinstance(normalised[index], np.generic))
        normalised[strongest] = on_device(normalised[strongest])
    return tuple(normalised)


def _types(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([each.dtype if isinstance(each, _TYPED) else type(each) for each in operands])


def _loop(
    function: Function, types: tuple[Any, ...], inputs: tuple[np.dtype[Any], ...], result: np.dtype[Any]
) -> _Loop:
    sources = tuple(own if isinstance(own, np.dtype) else wanted for own, wanted in zip(types, inputs, strict=True))
    scalar_types = tuple(
        None if isinstance(own, np.dtype) else source.type for own, source in zip(types, sources, strict=True)
    )
    return _Loop(loops.converting(function, sources, inputs, result), scalar_types, result)


def _bound(loop: _Loop, operands: tuple[Any, ...]) -> Expression:
    return Expression(loop.function, loop.passed(operands), loop.result)


_ufunc_loops: dict[tuple[Any, ...], _Loop] = {}


def _resolve(ufunc: np.ufunc, types: tuple[Any, ...], dtype: Any, casting: Any) -> _Loop:
    given = tuple(kind if any(kind is weak for weak in _WEAK) else np.dtype(kind) for kind in types)
    options: dict[str, Any] = {} if dtype is None else {"signature": (None,) * len(given) + (np.dtype(dtype),)}
    if ufunc not in loops.UFUNCS:
        raise TypeError(missing(ufunc.__name__))
    *inputs, result = ufunc.resolve_dtypes((*given, None), casting=casting, **options)
    function = loops.meaning(ufunc, tuple(inputs))
    if function is None:
        raise TypeError(missing(f"{ufunc.__name__}` for `{inputs[0]}"))
    return _loop(function, types, tuple(inputs), result)


def lazily(ufunc: np.ufunc, *operands: Any, dtype: DTypeLike | None = None, casting: str = "same_kind") -> Expression:
    """The expression for a ufunc of operands that have been `prepared`."""
    if ufunc is np.power and type(exponent := operands[1]) in (int, float) and dtype is None:
        if kind_of(operands[0].dtype) in "fc" and exponent in _POWERS:
            return lazily(_POWERS[exponent], operands[0])
        if operands[0].dtype.kind in "biu" and type(exponent) is int and exponent < 0:
            raise ValueError("Integers to negative integer powers are not allowed.")
    key = (ufunc, _types(operands), dtype and np.dtype(dtype), casting)
    loop = _ufunc_loops.get(key) or _ufunc_loops.setdefault(key, _resolve(*key))
    try:
        return _bound(loop, operands)
    except OverflowError:
        if ufunc not in loops.COMPARISONS or any(getattr(each, "dtype", None) == np.bool_ for each in operands):
            raise
    # A Python int is compared by its value, whether or not the array could hold it.
    return lazily(
        ufunc, *(np.float32(math.inf if each > 0 else -math.inf) if type(each) is int else each for each in operands)
    )


def mapped(
    function: Function, operands: tuple[Any, ...], inputs: tuple[np.dtype[Any], ...], result: np.dtype[Any]
) -> Expression:
    """The expression for a function of numbers of the given dtypes, over operands that have been `prepared`."""
    return _bound(_mapped_loop(function, _types(operands), inputs, result), operands)


_mapped_loop = cached_by_function(_loop)


def cast(value: ndarray | Expression, dtype: np.dtype[Any]) -> Expression:
    if isinstance(value, Expression) and value.dtype == dtype:
        return value
    return mapped(loops.same, (value,), (dtype,), dtype)


def _quickly(ufunc: np.ufunc, operands: tuple[Any, ...], out: ndarray | None = None) -> ndarray | None:
    """The fast path for device arrays and Python's numbers, once their loop is known. Otherwise it gives None."""
    types: list[Any] = []
    has_numbers = False
    for operand in operands:
        if isinstance(operand, ndarray) and type(operand._memory) is Buffer:
            if out is not None and operand.ndim > out.ndim:
                return None
            types.append(operand.dtype)
        elif type(operand) is float or type(operand) is int:
            types.append(type(operand))
            has_numbers = True
        else:
            return None
    if ufunc is np.power and has_numbers:
        exponent = operands[-1]
        is_simple = len(operands) == 2 and getattr(types[0], "kind", "") == "f"
        return _quickly(_POWERS[exponent], operands[:1], out) if is_simple and exponent in _POWERS else None
    loop = _ufunc_loops.get((ufunc, tuple(types), None, "same_kind"))
    if loop is None or (out is not None and out.dtype != loop.result):
        return None
    if has_numbers:
        try:
            operands = loop.passed(operands)
        except OverflowError:
            return None
    out = result_for(operands, loop.result) if out is None else out
    return out if for_each_element(loop.kernel, (out, *operands)) else None


def apply(ufunc: np.ufunc, *operands: Any) -> Any:
    """A ufunc with no options."""
    out = _quickly(ufunc, operands)
    return _in_full(ufunc, operands, None, {}) if out is None else out if out.ndim else out._as_result()


def check_cast(source: np.dtype[Any], target: np.dtype[Any], casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"cannot cast {source} to {target} with casting rule {casting!r}")


def dtype_of_out(out: Any) -> np.dtype[Any]:
    if not isinstance(out, ndarray | np.ndarray):
        raise TypeError(f"`out` must be an array, not {type(out).__name__}")
    return out.dtype


def into(out: Any, value: ndarray | Expression, casting: Any = "same_kind") -> Any:
    """Stores a result in `out`, or with no `out`, returns it. An array passed as `value` must be the caller's own."""
    if out is None:
        return computed(value)._as_result()
    check_cast(value.dtype, dtype_of_out(out), casting)
    if isinstance(value, ndarray) and value.shape != out.shape:
        raise ValueError(f"`out` has shape {out.shape}, and the result {value.shape}")
    # An assignment would drop leading axes of one element, which an operation must not.
    if isinstance(value, Expression) and _ndim(value) > out.ndim:
        raise ValueError(f"could not broadcast a result with {_ndim(value)} axes into shape {out.shape}")
    out[...] = value if isinstance(out, ndarray) else computed(value).asnumpy()
    return out


def _ndim(value: Any) -> int:
    return max(map(_ndim, value.operands)) if type(value) is Expression else getattr(value, "ndim", 0)


def _masked(result: Expression, out: Any, where: Any, casting: str) -> Expression:
    """The result where the mask is true, and elsewhere what `out` holds. With no `out`, the rest is zero."""
    if where is True:
        return result
    model = first_array((result,))
    if out is None:
        return choice(mask_of(where, model), result, result.dtype.type(0))
    check_cast(result.dtype, dtype_of_out(out), casting)
    kept = on_device(out, model)
    return choice(mask_of(where, model), cast(result, kept.dtype), kept)


def in_order(result: Any, order: str | None, operands: tuple[Any, ...]) -> Any:
    """A new result, laid out as the `order` of a ufunc asks."""
    if order is None or order == "K":
        return result
    check_order(order)
    if order == "A":
        order = "F" if all(each.flags.f_contiguous for each in operands if isinstance(each, ndarray)) else "C"
    return result.astype(result.dtype, order, copy=False)


def _finished(
    result: Expression, operands: tuple[Any, ...], out: Any, where: Any, casting: str, order: str | None
) -> Any:
    """Computes the expression for a ufunc, as its keywords ask."""
    value = into(out, _masked(result, out, where, casting), casting)
    return in_order(value, order, operands) if out is None else value


def _outputs(ufunc: np.ufunc, by_position: tuple[Any, ...], by_keyword: Any) -> tuple[Any, ...]:
    """An array or None for each result."""
    if by_keyword is None:
        return by_position + (None,) * (ufunc.nout - len(by_position))
    if by_position:
        raise TypeError("cannot specify `out` as both a positional and a keyword argument")
    outputs = by_keyword if isinstance(by_keyword, tuple) else (by_keyword,)
    if len(outputs) != ufunc.nout:
        raise TypeError(f"`out` must be a tuple with one entry for each of the {ufunc.nout} results")
    return outputs


def call(ufunc: np.ufunc, *args: Any, out: Any = None, **options: Any) -> Any:
    """A ufunc with any of its arguments."""
    if not options:
        if out is None:
            return apply(ufunc, *args)
        if (
            type(out) is ndarray
            and out._writable
            and args
            and out is args[0]
            and _quickly(ufunc, args, out) is not None
        ):
            return out
    return _in_full(ufunc, args, out, options)


def _in_full(ufunc: np.ufunc, args: tuple[Any, ...], out: Any, options: dict[str, Any]) -> Any:
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands, not {len(args)}")
    args, outputs = args[: ufunc.nin], _outputs(ufunc, args[ufunc.nin :], out)
    if ufunc in FUNCTIONS:
        return FUNCTIONS[ufunc](*args, *outputs, **options)
    model = first_array((*args, *outputs, options.get("where")))
    if device_of(model).index is None:
        return by_numpy(ufunc, (*args, *outputs), options)
    operands = prepared((*args, model))[:-1] if first_array(args) is not None else prepared(_beside(args, model))
    return _elementwise(ufunc, operands, outputs, **options)


def _elementwise(
    ufunc: np.ufunc,
    operands: tuple[Any, ...],
    outputs: tuple[Any, ...],
    /,
    *,
    where: Any = True,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    order: str | None = "K",
    subok: bool = True,
    **others: Any,
) -> Any:
    """There are no subclasses of a device array to keep, so `subok` makes no difference."""
    if others:
        raise TypeError(f"`{ufunc.__name__}` does not take `{next(iter(others))}` on a device")
    if ufunc is not np.divmod:
        result = lazily(ufunc, *operands, dtype=dtype, casting=casting)
        return _finished(result, operands, outputs[0], where, casting, order)
    # Both are computed before either is stored, since an output may be an operand.
    parts = [
        lazily(part, *operands, dtype=dtype, casting=casting).compute() for part in (np.floor_divide, np.remainder)
    ]
    return tuple(
        _finished(cast(part, part.dtype), operands, out, where, casting, order)
        for part, out in zip(parts, outputs, strict=True)
    )


def _beside(args: tuple[Any, ...], model: ndarray | None) -> tuple[Any, ...]:
    """Puts operands of which none is on a device where the model is. Python's numbers stay weak if they can."""
    strong = [type(arg) not in _WEAK for arg in args]
    return tuple(
        on_device(arg, model) if is_strong or not any(strong) else arg
        for arg, is_strong in zip(args, strong, strict=True)
    )


def dispatch(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Answers `__array_ufunc__`."""
    if method == "__call__":
        return replay(call, (ufunc, *inputs), options)
    if method == "outer":
        a, b = (on_device(each, *inputs) for each in inputs)
        return call(ufunc, a.reshape(a.shape + (1,) * b.ndim), b, **options)
    function = FUNCTIONS.get(getattr(ufunc, method))
    if function is None:
        raise TypeError(missing(f"{ufunc.__name__}.{method}"))
    if method == "at":
        return function(*inputs)
    given = {name: value for name, value in options.items() if value is not NOT_GIVEN}
    return function(*inputs, **given | {"out": _outputs(ufunc, (), given.get("out"))[0]})


class Ufunc:
    """One of NumPy's ufuncs, which copies its operands to the device if they are not there."""

    __module__ = "lapilli"

    def __init__(self, ufunc: np.ufunc) -> None:
        self.ufunc, self.__name__, self._call = ufunc, ufunc.__name__, functools.partial(call, ufunc)
        self.__doc__ = f"As `numpy.{ufunc.__name__}`, on a device. It takes every keyword but `signature`."
        builtin(f"numpy.{ufunc.__name__}")(self)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return replay(self._call, args, options)

    def reduce(self, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, **options: Any) -> Any:
        return dispatch(self.ufunc, "reduce", (array,), options | {"axis": axis, "dtype": dtype, "out": out})

    def accumulate(self, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
        return dispatch(self.ufunc, "accumulate", (array,), {"axis": axis, "dtype": dtype, "out": out})

    def at(self, a: Any, indices: Any, *operands: Any) -> None:
        dispatch(self.ufunc, "at", (a, indices, *operands), {})

    def outer(self, a: Any, b: Any, **options: Any) -> Any:
        return dispatch(self.ufunc, "outer", (a, b), options)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<lapilli ufunc {self.__name__!r}>"


def common_type(*operands: Any) -> np.dtype[Any]:
    return np.result_type(*(getattr(operand, "dtype", operand) for operand in operands))


def _choose(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


def choice(condition: Any, x: Any, y: Any) -> Expression:
    condition, x, y = prepared((condition, x, y))
    dtype = common_type(x, y)
    if kind_of(dtype) not in "biufc":
        raise TypeError(missing(f"where` for `{dtype}"))
    return mapped(_choose, (condition, x, y), (np.dtype(bool), dtype, dtype), dtype)


@implements(np.where)
def where(condition: Any, /, *values: Any) -> Any:
    if len(values) not in (0, 2):
        raise ValueError("either both or neither of x and y should be given")
    return choice(condition, *values).compute() if values else FUNCTIONS[np.nonzero](condition)


def clipped(
    a: Any, low: Any = None, high: Any = None, dtype: DTypeLike | None = None, casting: str = "same_kind"
) -> Expression:
    a = a if isinstance(a, Expression) else on_device(a, low, high)
    if a.dtype.kind in "iu":
        # As in NumPy, a Python int beyond the dtype's range is no bound.
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    bounds = {ufunc: bound for ufunc, bound in ((np.maximum, low), (np.minimum, high)) if bound is not None}
    operands = prepared((a, *bounds.values()))
    # All three operands are promoted together, before either bound is applied.
    common = common_type(*operands) if dtype is None else np.dtype(dtype)
    if dtype is None and len(bounds) == 2 and is_bfloat16(common.type):
        # NumPy's `clip` has no loop for it.
        common = widened(common)
    check_cast(a.dtype, common, casting)
    result = cast(a, common)
    for ufunc, bound in zip(bounds, operands[1:], strict=True):
        result = lazily(ufunc, result, bound, dtype=common, casting=casting)
    return result


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    where: Any = True,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    order: str | None = "K",
    subok: bool = True,
) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("give the bounds either as `a_min` and `a_max` or as `min` and `max`")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return _finished(clipped(a, low, high, dtype, casting), (a, low, high), out, where, casting, order)


def _rounded(array: ndarray, decimals: int) -> Expression:
    if array.dtype.kind in "iu" and decimals >= 0:
        return cast(array, array.dtype)
    if decimals == 0:
        return lazily(np.rint, array)
    if array.dtype.kind == "b":
        raise TypeError("bools cannot be rounded to a number of decimals")
    there, back = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    scale = 10.0 ** abs(decimals)
    return cast(lazily(back, lazily(np.rint, lazily(there, array, scale)), scale), array.dtype)


@implements(np.round, np.around)
def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    array, decimals = on_device(a), operator.index(decimals)
    if array.dtype.kind != "c":
        return into(out, _rounded(array, decimals))
    # Each part is scaled alone, since a complex product would turn an infinity in one part into a NaN in the other.
    result = array._sibling(array.shape, array.dtype, order_like(array, "K"))
    result.real, result.imag = _rounded(array.real, decimals), _rounded(array.imag, decimals)
    return into(out, result)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    array = on_device(z)
    radians = lazily(np.arctan2, array.imag if array.dtype.kind == "c" else 0, array.real)
    return into(None, lazily(np.multiply, radians, 180 / math.pi) if deg else radians)


def _is_close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    return (abs(a - b) <= atol + rtol * abs(b) and np.isfinite(b)) or a == b or (equal_nan and a != a and b != b)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    operands = prepared((a, b, rtol, atol, np.bool_(equal_nan)))
    # NumPy makes `b` inexact on its own, so an array of integers there means a comparison in float64.
    dtype = common_type(operands[0], 1.0 if type(b) in _WEAK else common_type(operands[1], 1.0), operands[1])
    inputs = (dtype, dtype, *[finfo(dtype).dtype] * 2, np.dtype(bool))
    return into(None, mapped(_is_close, operands, inputs, np.dtype(bool)))


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a, b = on_device(a1, a2), on_device(a2, a1)
    if a.shape != b.shape:
        return False
    equal = lazily(np.equal, a, b)
    if equal_nan:
        equal = lazily(np.logical_or, equal, lazily(np.logical_and, lazily(np.isnan, a), lazily(np.isnan, b)))
    return bool(equal.compute().all())

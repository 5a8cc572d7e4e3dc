"""NumPy's ufuncs, and its other element-wise functions."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._array import ndarray
from .._builtins import builtin
from .._kernel import Kernel
from .._native import Buffer, for_each_element, result_for
from . import loops
from .dispatch import FUNCTIONS, by_numpy, device_of, host_array, implements, missing, on_device
from .expression import Expression, Function, computed, kernel_for

_WEAK = (int, float, complex)
_REDUCTIONS: dict[Any, Function] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.minimum: np.min,
    np.maximum: np.max,
    np.logical_or: np.any,
    np.logical_and: np.all,
}
_SCANS: dict[Any, Function] = {np.add: np.cumsum, np.multiply: np.cumprod}
# NumPy's `**` has these too. They are exact, and far cheaper.
_POWERS: dict[Any, np.ufunc] = {2: np.square, 0.5: np.sqrt}


@dataclass(frozen=True)
class _Loop:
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
        return tuple([kind(each) if kind else each for kind, each in zip(self.scalar_types, operands, strict=True)])


def first_array(operands: Any) -> ndarray | None:
    for operand in operands:
        found = first_array(operand.operands) if type(operand) is Expression else operand
        if type(found) is ndarray:
            return found
    return None


def prepared(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """Each operand as an expression, a device array or a number, and at least one as an array."""
    model = first_array(operands)

    def settle(value: Any) -> Any:
        if isinstance(value, ndarray | Expression | np.generic) or type(value) in _WEAK:
            return value
        host = host_array(value)
        return host[()] if host.ndim == 0 and not host.dtype.hasobject else on_device(host, model)

    settled = list(map(settle, operands))
    if first_array(settled) is None:
        strongest = max(range(len(settled)), key=lambda index: isinstance(settled[index], np.generic))
        settled[strongest] = on_device(settled[strongest])
    return tuple(settled)


def _types(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([each.dtype if type(each) is ndarray or type(each) is Expression else type(each) for each in operands])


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
        if operands[0].dtype.kind in "fc" and exponent in _POWERS:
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


_mapped_loop = functools.lru_cache(1024)(_loop)


def cast(value: ndarray | Expression, dtype: np.dtype[Any]) -> Expression:
    if isinstance(value, Expression) and value.dtype == dtype:
        return value
    return mapped(loops.same, (value,), (dtype,), dtype)


def apply(ufunc: np.ufunc, *operands: Any) -> Any:
    """A ufunc with no options. Device arrays and Python's numbers take the short way, once their loop is known."""
    types: list[Any] = []
    for operand in operands:
        if type(operand) is ndarray and type(operand._memory) is Buffer:
            types.append(operand.dtype)
        elif type(operand) is float or type(operand) is int:
            types.append(type(operand))
        else:
            return call(ufunc, *operands)
    loop = _ufunc_loops.get((ufunc, tuple(types), None, "same_kind"))
    if loop is None or ufunc is np.power:
        return call(ufunc, *operands)
    try:
        operands = loop.passed(operands)
    except OverflowError:
        return call(ufunc, *operands)
    out = result_for(operands, loop.result)
    for_each_element(loop.kernel, (out, *operands))
    return out if out.ndim else out._as_result()


def into(out: Any, value: ndarray | Expression, casting: Any = "same_kind") -> Any:
    """Gives a result as an `out=` parameter asks."""
    if out is None:
        return computed(value)._as_result()
    if not isinstance(out, ndarray | np.ndarray):
        raise TypeError(f"`out` must be an array, not {type(out).__name__}")
    if not np.can_cast(value.dtype, out.dtype, casting):
        raise TypeError(f"cannot cast the result from {value.dtype} to {out.dtype} with casting rule {casting!r}")
    if isinstance(value, ndarray) and value.shape != out.shape:
        raise ValueError(f"`out` has shape {out.shape}, and the result {value.shape}")
    out[...] = value if isinstance(out, ndarray) else computed(value).asnumpy()
    return out


def call(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Any:
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands, not {len(args)}")
    args, out = args[: ufunc.nin], args[ufunc.nin :] or out
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if ufunc is np.matmul:
        return FUNCTIONS[np.matmul](*args, out=out)
    model = first_array((*args, out))
    if device_of(model).index is None:
        given = ({} if out is None else {"out": out}) | ({} if where is True else {"where": where})
        return by_numpy(ufunc, args, given | {"dtype": dtype, "casting": casting})
    operands = prepared((*args, model))[:-1] if first_array(args) is not None else prepared(_beside(args, model))
    if ufunc is np.divmod:
        parts = [
            lazily(part, *operands, dtype=dtype, casting=casting).compute() for part in (np.floor_divide, np.remainder)
        ]
        return tuple(into(target, part, casting) for target, part in zip(out or (None, None), parts, strict=True))
    result = lazily(ufunc, *operands, dtype=dtype, casting=casting)
    if where is not True and out is not None:
        mask, kept = on_device(where, model), on_device(out, model)
        if np.can_cast(result.dtype, kept.dtype, casting):  # type: ignore[arg-type]
            result = choice(mask, cast(result, kept.dtype), kept)
    return into(out, result, casting)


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
        return call(ufunc, *inputs, **options)
    if method == "outer":
        a, b = (on_device(each, *inputs) for each in inputs)
        return call(ufunc, a.reshape(a.shape + (1,) * b.ndim), b, **options)
    function = {"reduce": _REDUCTIONS, "accumulate": _SCANS}.get(method, {}).get(ufunc)
    if function is None:
        raise TypeError(missing(f"{ufunc.__name__}.{method}"))
    given = {
        name: value[0] if name == "out" and isinstance(value, tuple) else value
        for name, value in options.items()
        if value is not None or name == "axis"
    }
    return FUNCTIONS[function](*inputs, **{"axis": 0} | given)


class Ufunc:
    """One of NumPy's ufuncs, which copies its operands to the device if they are not there."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self.ufunc, self.__name__ = ufunc, ufunc.__name__
        self.__doc__ = f"As `numpy.{ufunc.__name__}`, on a device. It takes `out`, `where`, `dtype` and `casting`."
        builtin(f"numpy.{ufunc.__name__}")(self)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return call(self.ufunc, *args, **options)

    def reduce(self, array: Any, axis: Any = 0, **options: Any) -> Any:
        return dispatch(self.ufunc, "reduce", (array,), options | {"axis": axis})

    def accumulate(self, array: Any, axis: int = 0, **options: Any) -> Any:
        return dispatch(self.ufunc, "accumulate", (array,), options | {"axis": axis})

    def outer(self, a: Any, b: Any, **options: Any) -> Any:
        return dispatch(self.ufunc, "outer", (a, b), options)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<lapilli ufunc {self.__name__!r}>"


Ufunc.__module__ = "lapilli"
ufunc_of = functools.cache(Ufunc)


def common_type(*operands: Any) -> np.dtype[Any]:
    return np.result_type(*(getattr(operand, "dtype", operand) for operand in operands))


def _choose(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


def choice(condition: Any, x: Any, y: Any) -> Expression:
    condition, x, y = prepared((condition, x, y))
    dtype = common_type(x, y)
    return mapped(_choose, (condition, x, y), (np.dtype(bool), dtype, dtype), dtype)


@implements(np.where)
def where(condition: Any, /, *values: Any) -> Any:
    if len(values) not in (0, 2):
        raise ValueError("either both or neither of x and y should be given")
    return choice(condition, *values).compute() if values else FUNCTIONS[np.nonzero](condition)


def clipped(a: Any, low: Any = None, high: Any = None) -> Expression:
    a = a if isinstance(a, Expression) else on_device(a, low, high)
    result, limits = cast(a, a.dtype), np.iinfo(a.dtype) if a.dtype.kind in "iu" else None
    # As in NumPy, a Python int beyond the dtype's range is no bound.
    if not (low is None or (limits and type(low) is int and low <= limits.min)):
        result = lazily(np.maximum, *prepared((result, low)))
    if not (high is None or (limits and type(high) is int and high >= limits.max)):
        result = lazily(np.minimum, *prepared((result, high)))
    return result


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return into(out, clipped(a, min if a_min is None else a_min, max if a_max is None else a_max))


@implements(np.round, np.around)
def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    array = on_device(a)
    if decimals == 0 or (array.dtype.kind in "biu" and decimals > 0):
        return into(out, array.copy() if array.dtype.kind in "iu" else lazily(np.rint, array))
    there, back = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    scale = 10.0 ** abs(decimals)
    return into(out, cast(lazily(back, lazily(np.rint, lazily(there, array, scale)), scale), array.dtype))


@implements(np.angle)
def angle(z: Any) -> Any:
    array = on_device(z)
    return call(np.arctan2, array.imag, array.real)


def _is_close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    return (abs(a - b) <= atol + rtol * abs(b) and np.isfinite(b)) or a == b or (equal_nan and a != a and b != b)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    operands = prepared((a, b, rtol, atol, np.bool_(equal_nan)))
    dtype = common_type(*operands[:2], 1.0)
    inputs = (dtype, dtype, *[np.finfo(dtype).dtype] * 2, np.dtype(bool))
    return mapped(_is_close, operands, inputs, np.dtype(bool)).compute()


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

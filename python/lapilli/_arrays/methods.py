"""The operators and methods of an array.

The functions behind them are written in terms of arrays, so this module cannot import them. They are registered in
`FUNCTIONS` and `Methods._operations` as the package `_arrays` loads.
"""

import operator
import sys
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._jit.memory import unmasked
from .._native import replay
from .standard import VERSIONS

Method = Callable[..., Any]

FUNCTIONS: dict[Method, Method] = {}
"""The device's version of each NumPy function that has one. `dispatch.implements` adds to it."""


class Operations(NamedTuple):
    """The operations on arrays that are not functions of NumPy's."""

    apply_ufunc: Method
    call_ufunc: Method
    array_ufunc: Method
    array_function: Method
    get_item: Callable[[Any, Any], Any]
    set_item: Callable[[Any, Any, Any], None]


def is_foreign(other: object) -> bool:
    """Whether an operand is of a type that may know better what the operator means."""
    return not isinstance(other, _KNOWN)


def _replayed(operate: Method) -> Method:
    def method(self: Any, other: Any) -> Any:
        return replay(operate, (self, other))

    return method


def squares_bools(dtype: object, exponent: object) -> bool:
    """NumPy's `**` hands an array's square to `square`, which for bools gives int8 where `power` gives int64."""
    return type(exponent) is int and exponent == 2 and dtype == np.bool_


def _operators(ufunc: np.ufunc) -> tuple[Method, Method, Method]:
    """The three methods for a binary operator, such as `__add__`, `__radd__` and `__iadd__`."""

    def plain(self: Any, other: Any) -> Any:
        return NotImplemented if is_foreign(other) else self._operations.apply_ufunc(ufunc, self, other)

    def reflected(self: Any, other: Any) -> Any:
        return NotImplemented if is_foreign(other) else self._operations.apply_ufunc(ufunc, other, self)

    def in_place(self: Any, other: Any) -> Any:
        # Deferring to a foreign operand would rebind the name and leave the array as it was.
        return self._operations.call_ufunc(ufunc, self, other, out=self)

    return _replayed(plain), _replayed(reflected), _replayed(in_place)


def _equality(ufunc: np.ufunc) -> Method:
    """`==` or `!=`. If both operands declined, Python would compare their identities and give one wrong bool."""

    def compare(self: Any, other: Any) -> Any:
        kind: Any = type(other)
        if not is_foreign(other):
            return self._operations.apply_ufunc(ufunc, self, other)
        if other is None or isinstance(other, str | bytes) or kind.__eq__ is object.__eq__:
            # No element equals such a value, and NumPy says so for each of them.
            return FUNCTIONS[np.full_like](self, ufunc is np.not_equal, bool)._as_result()
        return (
            self._operations.call_ufunc(ufunc, self, other) if isinstance(other, Number | Sequence) else NotImplemented
        )

    return _replayed(compare)


def _unary(ufunc: np.ufunc) -> Method:
    return lambda self: replay(self._operations.apply_ufunc, (ufunc, self))


def _method(function: Any) -> Method:
    def method(*args: Any, **keywords: Any) -> Any:
        return replay(FUNCTIONS[function], args, keywords)

    method.__name__, method.__doc__ = function.__name__, f"As `lp.{function.__name__}`."
    return method


def _part(function: Any) -> property:
    """The real or imaginary part. `c.imag *= 2` updates the view, and then assigns it back."""
    get = _method(function)

    def put(self: Any, value: Any) -> None:
        if function is np.imag and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        get(self)[...] = value

    return property(get, put)


class Operand:
    """An array, or an expression that stands for one."""

    __slots__ = ()


_KNOWN = (Operand, int, float, complex, np.ndarray, np.generic, list, tuple, range)


class Methods(Operand):
    __slots__ = ()
    _operations: ClassVar[Operations]
    __hash__: ClassVar[None] = None  # type: ignore[assignment]

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    _power, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __lt__, __gt__ = _operators(np.less)[:2]
    __le__, __ge__ = _operators(np.less_equal)[:2]
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    sum, prod, mean, var, std = map(_method, (np.sum, np.prod, np.mean, np.var, np.std))
    min, max, argmin, argmax = map(_method, (np.min, np.max, np.argmin, np.argmax))
    any, all, cumsum, cumprod = map(_method, (np.any, np.all, np.cumsum, np.cumprod))
    trace, round, take, nonzero = map(_method, (np.trace, np.round, np.take, np.nonzero))
    ravel, squeeze, swapaxes, diagonal = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.diagonal))
    argsort, argpartition, searchsorted = map(_method, (np.argsort, np.argpartition, np.searchsorted))
    repeat = _method(np.repeat)
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    real, imag = _part(np.real), _part(np.imag)

    def __pow__(self: Any, other: Any) -> Any:
        if squares_bools(self.dtype, other):
            return self._operations.apply_ufunc(np.square, self)
        return self._power(other)

    def conjugate(self: Any) -> Any:
        """The complex conjugate. An array of real numbers is its own."""
        return self._operations.apply_ufunc(np.conjugate, self) if self.dtype.kind == "c" else self

    conj = conjugate

    def dot(self, other: Any, /, out: Any = None) -> Any:
        """As `lp.dot`."""
        return FUNCTIONS[np.dot](self, other, out)

    def sort(self: Any, axis: int = -1, kind: str | None = None, order: None = None, **options: Any) -> None:
        """As `lp.sort`, in place."""
        self[...] = FUNCTIONS[np.sort](self, operator.index(axis), kind, order, **options)

    def partition(self: Any, kth: Any, axis: int = -1, kind: str = "introselect", order: None = None) -> None:
        """As `lp.partition`, in place."""
        self[...] = FUNCTIONS[np.partition](self, kth, operator.index(axis), kind, order)

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        """As `lp.compress`."""
        return FUNCTIONS[np.compress](condition, self, axis, out)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        """As `lp.clip`."""
        return FUNCTIONS[np.clip](self, min, max, out, **options)

    def astype(
        self, dtype: Any, order: str | None = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        """As `lp.astype`."""
        return FUNCTIONS[np.astype](self, dtype, order, casting, copy=copy)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        """A view if the layout allows it, and otherwise a copy."""
        return replay(FUNCTIONS[np.reshape], (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Any) -> Any:
        return FUNCTIONS[np.transpose](self, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None)

    def copy(self, order: str | None = "C") -> Any:
        return replay(FUNCTIONS[np.copy], (self, order or "C"))

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy("K")

    def flatten(self: Any, order: str | None = "C") -> Any:
        """As `ravel`, but always a copy."""
        flat = self.ravel(order)
        return flat.copy() if flat._memory is self._memory else flat

    def view(self: Any, dtype: Any = None) -> Any:
        """The same memory as another dtype."""
        return self._view(self._layout().view(self.dtype if dtype is None else dtype))

    def fill(self: Any, value: Any) -> None:
        if not self.dtype.names and np.ndim(unmasked(value)):
            raise ValueError("`fill` takes one value: assign an array with `a[...] = values`")
        self[...] = value

    def __getitem__(self, key: Any) -> Any:
        """A view; a copy for an array of indices or a mask; and for a single element, its value."""
        return replay(self._operations.get_item, (self, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        replay(self._operations.set_item, (self, key, value))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version is not None and api_version not in VERSIONS:
            raise ValueError(f"the versions of the array API standard are {', '.join(VERSIONS)}, not {api_version!r}")
        return sys.modules["lapilli"]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(map(is_foreign, inputs[::2] if method == "at" else inputs)):
            return NotImplemented
        return self._operations.array_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Method, types: Any, args: Any, keywords: Any) -> Any:
        if next((kind for kind in types if not issubclass(kind, Operand | np.ndarray)), None):
            return NotImplemented
        return self._operations.array_function(self, function, args, keywords)

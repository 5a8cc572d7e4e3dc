"""The operators and methods of an array. Each is a function of `_numpy`, which is imported after the array itself."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

Method = Callable[..., Any]


@functools.cache
def _library() -> Any:
    """The package `_numpy`, with all its modules."""
    from . import _api, _numpy  # noqa: F401

    return _numpy


def is_foreign(other: object) -> bool:
    """Whether an operand is of a type that may know better what the operator means."""
    return not isinstance(other, _KNOWN)


def _operators(ufunc: np.ufunc) -> tuple[Method, Method, Method]:
    """Plain, reflected and in place."""

    def plain(self: Any, other: Any) -> Any:
        return NotImplemented if is_foreign(other) else _library().ufuncs.apply(ufunc, self, other)

    def reflected(self: Any, other: Any) -> Any:
        return NotImplemented if is_foreign(other) else _library().ufuncs.apply(ufunc, other, self)

    def in_place(self: Any, other: Any) -> Any:
        if getattr(self, "_is_number", False):
            return plain(self, other)
        return NotImplemented if is_foreign(other) else _library().ufuncs.call(ufunc, self, other, out=self)

    return plain, reflected, in_place


def _unary(ufunc: np.ufunc) -> Method:
    return lambda self: _library().ufuncs.apply(ufunc, self)


def _method(function: Any) -> Method:
    def method(self: Any, *args: Any, **keywords: Any) -> Any:
        return _library().dispatch.FUNCTIONS[function](self, *args, **keywords)

    method.__name__, method.__doc__ = function.__name__, f"As `lp.{function.__name__}`."
    return method


class Operand:
    """An array, or an expression that stands for one."""

    __slots__ = ()


_KNOWN = (Operand, int, float, complex, np.ndarray, np.generic, list, tuple, range)


class Methods(Operand):
    __slots__ = ()
    __hash__: ClassVar[None] = None  # type: ignore[assignment]

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __eq__, __ne__ = _operators(np.equal)[0], _operators(np.not_equal)[0]
    __lt__, __gt__ = _operators(np.less)[:2]
    __le__, __ge__ = _operators(np.less_equal)[:2]
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    conj = conjugate = _unary(np.conjugate)

    sum, prod, mean, var, std = map(_method, (np.sum, np.prod, np.mean, np.var, np.std))
    min, max, argmin, argmax = map(_method, (np.min, np.max, np.argmin, np.argmax))
    any, all, cumsum, cumprod = map(_method, (np.any, np.all, np.cumsum, np.cumprod))
    dot, trace, clip, round = map(_method, (np.dot, np.trace, np.clip, np.round))
    ravel, squeeze, swapaxes, diagonal = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.diagonal))
    take, nonzero, astype = map(_method, (np.take, np.nonzero, np.astype))
    T = property(_method(np.transpose))
    real, imag = property(_method(np.real)), property(_method(np.imag))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        """A view if the layout allows it, and otherwise a copy."""
        return _library().dispatch.FUNCTIONS[np.reshape](self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return _library().dispatch.FUNCTIONS[np.transpose](
            self, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None
        )

    def copy(self, order: str = "C") -> Any:
        return _library().copying.copy(self, order)

    __copy__ = functools.partialmethod(copy, "K")

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy("K")

    def flatten(self, order: str = "C") -> Any:
        return self.copy(order).ravel(order)

    def view(self: Any, dtype: Any = None) -> Any:
        """The same memory as another dtype."""
        return self._view(self._layout().view(self.dtype if dtype is None else dtype))

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getitem__(self, key: Any) -> Any:
        """A view; a copy for an array of indices or a mask; and for a single element, its value."""
        return _library().indexing.get(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _library().indexing.put(self, key, value)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if next(filter(is_foreign, inputs), None) is not None:
            return NotImplemented
        return _library().ufuncs.dispatch(ufunc, method, inputs, options)

    def __array_function__(self, function: Method, types: Any, args: Any, keywords: Any) -> Any:
        if next((kind for kind in types if not issubclass(kind, Operand | np.ndarray)), None):
            return NotImplemented
        return _library().dispatch.array_function(function, args, keywords)

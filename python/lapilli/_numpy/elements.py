"""The arrays with no axes that stand in for NumPy's scalars: a number that stays on the device, and one record."""

import math
import numbers
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._array import ndarray


def _unless_repeating(multiply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Leaves a product with a list or a tuple to Python, which repeats the sequence."""
    return lambda self, other: NotImplemented if isinstance(other, list | tuple) else multiply(self, other)


def _declined(self: Any, other: Any) -> Any:
    """Python answers an in-place operator that declines by applying the plain one and rebinding the name."""
    return NotImplemented


@numbers.Number.register
class Scalar(ndarray):
    """A result for which NumPy gives a scalar. Nothing else refers to its memory, so its value never changes."""

    __slots__ = ("_fetched",)
    _fetched: Any

    def __new__(cls, memory: Any, offset: int, shape: Any, strides: Any, dtype: Any, writable: bool) -> Any:
        # The extension makes results and broadcast views with the class of an operand, and those are plain arrays.
        kind = ndarray if shape or writable else cls
        return ndarray.__new__(kind, memory, offset, shape, strides, dtype, writable)

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _declined
    __imatmul__ = __ilshift__ = __irshift__ = __iand__ = __ior__ = __ixor__ = _declined
    __mul__, __rmul__ = map(_unless_repeating, (ndarray.__mul__, ndarray.__rmul__))
    __iter__ = __len__ = None  # type: ignore[assignment]

    def _only(self) -> Any:
        """The value is fetched once. That also gives a NaN, which Python hashes by identity, a constant hash."""
        if not hasattr(self, "_fetched"):
            self._fetched = self.asnumpy()[()]
        return self._fetched

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self._only())

    def __trunc__(self) -> Any:
        return math.trunc(self.item())

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("a scalar result cannot be changed: `lp.array(s)` gives an array that can")

    def _view(self, layout: NDArray[Any], writable: bool = True) -> ndarray:
        """As in NumPy, giving a scalar axes makes a new array."""
        view = super()._view(layout, writable)
        if not view.ndim:
            return view._as_result()
        copy: ndarray = view.copy() if writable else view
        return copy

    def copy(self, order: str | None = "C") -> Any:
        return self

    def astype(self, *args: Any, **options: Any) -> Any:
        return super().astype(*args, **options)._as_result()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._only(), dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_element, (self._read_only(),)


class Record(ndarray):
    """One element of an array of records. Like NumPy's `void`, it is a view, and its fields have names and positions."""

    __slots__ = ()

    def _key(self, key: Any) -> Any:
        return self.dtype.names[key] if isinstance(key, int | np.integer | Scalar) else key  # type: ignore[index]

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key := self._key(key))
        return element(part) if isinstance(key, str) and not part.ndim else part

    def __setitem__(self, key: Any, value: Any) -> None:
        ndarray._view(self, self._layout())[self._key(key)] = value

    def __len__(self) -> int:
        return len(self.dtype.names or ())

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def _compared(self, compare: Callable[[Any, Any], Any], other: Any) -> Any:
        return compare(self.asnumpy()[()], other.asnumpy() if isinstance(other, ndarray) else other)

    def __eq__(self, other: Any) -> Any:
        return self._compared(operator.eq, other)

    def __ne__(self, other: Any) -> Any:
        return self._compared(operator.ne, other)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_element, (self._read_only(),)


def element(view: ndarray) -> Any:
    """What indexing gives for a view with no axes: a record that is still a view, or a number on the host."""
    return view._alias(Record, view._writable) if view.dtype.names else view.asnumpy()[()]


def load_element(array: Any) -> Any:
    """Unpickles a scalar or a record. Stored pickles name this function, so it keeps its name and its module."""
    # Where there is no usable device, what was loaded is a placeholder that raises when it is used.
    return array._as_result() if isinstance(array, ndarray) else array

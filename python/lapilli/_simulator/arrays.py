"""Arrays in a kernel. Whatever is done to a whole array is done to each element as a kernel reads it."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._language.scalars import (
    BOOL,
    INTEGER,
    cast,
    common,
    index_value,
    is_number,
    operand,
    rank,
    read,
    read_type,
    strong,
)
from .._language.structs import Instance
from .._language.tile import Tile, converted
from . import arithmetic, structs

Array = NDArray[Any]
REDUCTIONS = ("sum", "prod", "mean", "min", "max", "argmin", "argmax", "any", "all")


_IN_MEMORY: Any = (np.ndarray, np.flatiter, np.void)


def each(sequence: Any) -> Any:
    """Iterates as a kernel does."""
    return map(read, sequence) if isinstance(sequence, _IN_MEMORY) else sequence


def _key(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_key, key))
    return slice(*map(index_value, (key.start, key.stop, key.step))) if isinstance(key, slice) else index_value(key)


def item(base: Any, key: Any) -> Any:
    if isinstance(base, Instance):
        return structs.special(base, "getitem", key)
    found = base[_key(key)]
    return read(found) if isinstance(base, np.ndarray | np.void | np.flatiter) else found


class Zipped:
    """Unlike Python's `zip`, it has a length, and can be reversed or iterated again."""

    def __init__(self, *sequences: Any) -> None:
        self._sequences = sequences

    def __len__(self) -> int:
        return min(map(len, self._sequences), default=0)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(item(sequence, range(len(self))[index]) for sequence in self._sequences)


class Reversed:
    def __init__(self, sequence: Any) -> None:
        self._sequence = sequence

    def __len__(self) -> int:
        return len(self._sequence)

    def __getitem__(self, index: int) -> Any:
        return item(self._sequence, range(len(self))[::-1][index])


def _stored(value: Any, dtype: np.dtype[Any]) -> Any:
    """A value in the type in which it is stored."""
    if isinstance(value, np.ndarray):
        return value.copy() if value.dtype == dtype else astype(value, dtype)
    if dtype.names is None:
        return from_nested(value, dtype) if isinstance(value, tuple) else cast(operand(value), dtype.type)
    record = np.zeros((), dtype)
    if isinstance(value, Instance):
        value = tuple(structs.attribute(value, name) for name in dtype.names)
    parts: Any = value if isinstance(value, tuple | np.void) else [value] * len(dtype.names)
    for name, part in zip(dtype.names, parts, strict=True):
        record[name] = _stored(part, dtype[name].base)
    return record


def store(base: Any, key: Any, value: Any) -> None:
    if isinstance(base, np.flatiter):
        base, key = base.base, np.unravel_index(range(len(base))[_key(key)], base.base.shape)
    if isinstance(key, str) and base.dtype.names is None:
        base, key = getattr(base, key), ...
    key = _key(key)
    base[key] = _stored(value, base[key].dtype)


def from_nested(nested: Any, dtype: Any = None) -> Array:
    """`np.array` of nested tuples of numbers."""

    def expanded(value: Any) -> Any:
        return operand(value) if is_number(value) else [expanded(part) for part in each(value)]

    def numbers(value: Any) -> Iterator[Any]:
        yield from (number for part in value for number in numbers(part)) if isinstance(value, list) else [value]

    rows = expanded(nested)
    flat = list(numbers(rows))
    if dtype is None:
        dtype = functools.reduce(common, [strong(type(number)) for number in flat] or [np.float64])
    return np.array([cast(number, np.dtype(dtype).type) for number in flat], dtype).reshape(np.shape(rows))


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    operands = tuple(from_nested(value) if isinstance(value, tuple) else value for value in operands)
    shape = np.broadcast_shapes(*map(np.shape, operands))
    spread = [np.broadcast_to(value, shape) if isinstance(value, np.ndarray) else value for value in operands]
    results = [
        function(*(read(value[index]) if isinstance(value, np.ndarray) else value for value in spread))
        for index in np.ndindex(shape)
    ]
    if not shape:
        return results[0]
    if results:
        return np.array(results, type(results[0])).reshape(shape)
    ones = (read(value.dtype.type(1)) if isinstance(value, np.ndarray) else value for value in operands)
    return np.empty(shape, type(function(*ones)))


def _like(operands: tuple[Any, ...], result: Any) -> Any:
    """What is computed from a tile is a tile."""
    is_tile = isinstance(result, np.ndarray) and any(isinstance(value, Tile) for value in operands)
    return result.view(Tile) if is_tile else result


def ufunc(name: str, *operands: Any) -> Any:
    return _like(operands, elementwise(functools.partial(arithmetic.ufunc, name), *operands))


def astype(value: Any, dtype: Any) -> Any:
    kind = np.dtype(dtype).type
    if isinstance(value, Tile):
        return converted(value, kind)
    if isinstance(value, np.ndarray):
        return np.asarray(elementwise(lambda number: cast(number, kind), value))
    return operand(cast(operand(value), kind))


def _running_type(name: str, element: type) -> type:
    if name in ("any", "all"):
        return np.bool_
    if name == "mean" and rank(element) <= INTEGER:
        return np.float64
    if name in ("sum", "prod") and (rank(element) == BOOL or element is np.uint32):
        return np.uint64 if element is np.uint32 else np.int64
    return strong(element)


def _reduce_all(name: str, elements: Array) -> Any:
    """Combines elements one by one, in row-major order."""
    kind = _running_type(name, read_type(elements.dtype.type))
    values = [cast(element, kind) for element in elements.flat]
    if name.endswith(("min", "max")):
        best = np.argmin(values) if name.endswith("min") else np.argmax(values)
        return np.int64(best) if name.startswith("arg") else values[best]
    is_product = name in ("prod", "all")
    combine = functools.partial(arithmetic.binary, "multiply" if is_product else "add")
    total = functools.reduce(combine, values, kind(is_product))
    return arithmetic.binary("divide", total, len(values)) if name == "mean" else total


def reduce(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = a if isinstance(a, np.ndarray) else from_nested(a)
    axes = range(a.ndim) if axis is None else sorted(int(axis) % a.ndim for axis in np.atleast_1d(axis))
    moved = np.moveaxis(a, list(axes), range(a.ndim - len(axes), a.ndim))
    kept, reduced = moved.shape[: a.ndim - len(axes)], moved.shape[a.ndim - len(axes) :]
    if name.endswith(("min", "max")) and 0 in reduced:
        raise ValueError(f"`{name}` of an empty array")
    if not kept and not keepdims:
        return _reduce_all(name, moved)
    kind = type(_reduce_all(name, np.ones(1, a.dtype)))
    results = np.array([_reduce_all(name, moved[index]) for index in np.ndindex(kept)], kind).reshape(kept)
    return _like((a,), np.expand_dims(results, tuple(axes)) if keepdims else results)


def _tile_product(a: Tile, b: Tile) -> Any:
    """The order of the sums is left open, so NumPy's own product serves."""
    ones = (np.ones(1, own.dtype) for own in (a, b))
    dtype = np.int32 if a.dtype == b.dtype == np.int8 else ufunc("multiply", *ones).dtype
    product = converted(a, dtype) @ converted(b, dtype)
    return product if product.ndim else read(np.asarray(product)[()])


def dot(a: Any, b: Any) -> Any:
    a, b = (value if isinstance(value, np.ndarray) else from_nested(value) for value in (a, b))
    if a.shape[-1] != b.shape[0]:
        raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned")
    if isinstance(a, Tile):
        return _tile_product(a, b)
    products = ufunc("multiply", a[..., None] if b.ndim == 2 else a, b)
    return astype(reduce("sum", products, a.ndim - 1), read_type(products.dtype.type))

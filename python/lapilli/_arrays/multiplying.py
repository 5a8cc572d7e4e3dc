"""The kernels behind products, and the choice between them by shape.

Each multiplies stacks of matrices. If the result is too small to keep a device busy, the summed axis is cut into *parts*,
whose products are added afterwards. That also keeps every loop short.
"""

import functools
import math
from typing import Any

import numpy as np

from .. import tiles
from .._jit.decorators import essential
from .._language.dtypes import DType
from .._language.scalars import read_type
from .._language.structs import Constant
from .._language.work_item import global_id, group_id
from .._native import Range, call_kernel
from . import folding
from .array import ndarray
from .expression import Function
from .folding import Fold, with_three_axes

_BUSY_GROUPS = 256
_BUSY_ITEMS = 1 << 18
_MOST_TERMS = 4032
"""Of a part that one work-item adds up. It is too few for the loop ever to look at the stop flag."""
_MOST_STEPS = 1024
"""Of a loop over tiles."""
_SMALL_RESULT = 64
"""The elements of a product that would leave most of a group idle."""
_VECTOR_TILE = 4096
_LEAST_ON_CPU = 384
"""The extent from which tiles are worth the time that a CPU takes to compile them."""


def product(c: Any, a: Any, b: Any, span: int, total: Any) -> None:
    (n, part), i, j = divmod(global_id(2), c.shape[1]), global_id(1), global_id(0)
    for step in range(min(span, a.shape[2] - part * span)):
        total += a[n, i, part * span + step] * b[n, part * span + step, j]
    c[n, part, i, j] = total


def _load(stack: Any, n: int, row: int, column: int, shape: tuple[int, int], is_turned: bool) -> Any:
    """A stack that is stored by columns is given transposed, so that its loads coalesce."""
    if is_turned:
        return tiles.load(stack, (n, column, row), shape[::-1]).T
    return tiles.load(stack, (n, row, column), shape)


def tiled_product(c: Any, a: Any, b: Any, terms: int, span: int, zero: Any, plan: Constant[Any]) -> None:
    rows, columns, depth, turns_a, turns_b = plan
    (n, part), i, j = divmod(group_id(2), c.shape[1]), group_id(1) * rows, group_id(0) * columns
    total = tiles.full((rows, columns), zero, zero.dtype)
    for step in range((min(span, terms - part * span) + depth - 1) // depth):
        k = (part * (span // depth) + step) * depth
        total += _load(a, n, i, k, (rows, depth), turns_a) @ _load(b, n, k, j, (depth, columns), turns_b)
    tiles.store(c, (n, part, i, j), total)


def vector_product(c: Any, a: Any, v: Any, span: int, zero: Any, plan: Constant[Any]) -> None:
    rows, depth, is_turned = plan
    n, part, i = group_id(2), group_id(1), group_id(0) * rows
    total = tiles.full((rows, depth), zero)
    for step in range((min(span, v.shape[1] - part * span) + depth - 1) // depth):
        k = (part * (span // depth) + step) * depth
        total += _load(a, n, i, k, (rows, depth), is_turned) * tiles.load(v, (n, k), depth)
    tiles.store(c, (n, part, i), total.sum(1))


_element_kernel, _tile_kernel, _vector_kernel = (
    essential(function, fma=True, boundscheck=False) for function in (product, tiled_product, vector_product)
)


def _count(extent: int, each: int) -> int:
    return -(-extent // each)


def _fitted(extent: int, least: int, most: int) -> int:
    """A power of two that covers an extent, within limits."""
    return max(least, min(most, 1 << (extent - 1).bit_length()))


def _stored(stack: ndarray) -> tuple[ndarray, bool]:
    """The stack with its finer axis last, and whether that is a transpose."""
    is_turned = min(stack.shape[1:]) > 1 and abs(stack.strides[1]) < abs(stack.strides[2])
    return (stack.swapaxes(1, 2) if is_turned else stack), is_turned


def _span(terms: int, wanted_parts: int, step: int, least_steps: int, most_steps: int) -> int:
    """The terms of each part, which are a whole number of steps."""
    return step * max(least_steps, min(most_steps, _count(terms, step * wanted_parts)))


def _parts(a: ndarray, span: int, shape: tuple[int, ...], zero: Any, dtype: DType) -> ndarray:
    """An array for the product of each part. A single one goes straight into the result's dtype."""
    parts = max(1, _count(a.shape[2], span))
    return a._sibling((len(a), parts, *shape), dtype if parts == 1 else zero.dtype)


def _in_elements(a: ndarray, b: ndarray, zero: Any, dtype: DType) -> ndarray:
    (count, rows, terms), columns = a.shape, b.shape[2]
    busy = _BUSY_ITEMS if _is_gpu(a) else _BUSY_GROUPS
    span = _span(terms, _count(busy, max(1, count * rows * columns)), 1, 64, _MOST_TERMS)
    c = _parts(a, span, (rows, columns), zero, dtype)
    call_kernel(_element_kernel, Range(count * c.shape[1], rows, columns), c, a, b, span, zero)
    return c


def _in_tiles(a: ndarray, b: ndarray, zero: Any, dtype: DType) -> ndarray:
    (count, rows, terms), columns = a.shape, b.shape[2]
    zero = np.int32(0) if a.dtype == np.int8 else zero
    # The sums of the largest tile fill about a quarter of a work-item's registers.
    tile = [
        _fitted(rows, 16, 128 if zero.itemsize <= 8 else 64),
        _fitted(columns, 16, 128 if zero.itemsize <= 4 else 64),
    ]
    while max(tile) > 32 and 2 * count * _count(rows, tile[0]) * _count(columns, tile[1]) < _BUSY_GROUPS:
        tile[tile.index(max(tile))] //= 2
    groups = (_count(columns, tile[1]), _count(rows, tile[0]))
    depth = 32 if max(tile) <= 32 else 8 if a.itemsize >= 4 else 64 // a.itemsize
    span = _span(terms, max(1, _BUSY_GROUPS // (count * math.prod(groups))), depth, 8, _MOST_STEPS)
    c, (left, turns_a), (right, turns_b) = _parts(a, span, (rows, columns), zero, dtype), _stored(a), _stored(b)
    plan = (*tile, depth, turns_a, turns_b)
    _tile_kernel.tiles((*groups, count * c.shape[1]))(c, left, right, terms, span, zero, plan)
    return c


def _vectors_in_tiles(a: ndarray, v: ndarray, zero: Any, dtype: DType) -> ndarray:
    (count, length, terms), (stack, is_turned) = a.shape, _stored(a)
    along = _fitted(stack.shape[2], 4, 128 if is_turned else 1024)
    across = _fitted(stack.shape[1], 1, _VECTOR_TILE // along)
    rows, depth = (along, across) if is_turned else (across, along)
    groups = _count(length, rows)
    span = _span(terms, max(1, 4 * _BUSY_GROUPS // (count * groups)), depth, 4, _MOST_STEPS)
    c = _parts(a, span, (length,), zero, dtype)
    _vector_kernel.tiles((groups, c.shape[1], count))(c, stack, v, span, zero, (rows, depth, is_turned))
    return c


@functools.cache
def _term_reader(dtype: DType) -> Function:
    kind = dtype.type

    def term(rows: Any, vectors: Any, row: int, k: int, _: int) -> Any:
        return kind(rows[row, k, 0] * vectors[row // (len(rows) // len(vectors)), k])

    return term


def _is_gpu(a: ndarray) -> bool:
    return a.device.is_gpu


def _times_vectors(a: ndarray, v: ndarray, zero: Any, dtype: DType) -> ndarray:
    """A CPU is fastest when its lanes run along the matrix's finer axis."""
    if _is_gpu(a):
        return _vectors_in_tiles(a, v, zero, dtype)
    if (stored := _stored(a))[1]:
        return _in_elements(v[:, None], stored[0], zero, dtype)
    # Such a stack, which may be one matrix broadcast, could not be seen as rows without a copy.
    if len(a) > 1 and a.strides[0] != a.shape[1] * a.strides[1]:
        return _in_elements(a, v[:, :, None], zero, dtype)
    return folding.reduce(with_three_axes(a, 2, 3), Fold.of(np.add, zero.dtype), _term_reader(zero.dtype), v)


def _suits_tiles(a: ndarray, columns: int) -> bool:
    _, rows, terms = a.shape
    if _is_gpu(a):
        return rows * columns > _SMALL_RESULT and sorted((rows, terms, columns))[1] > 8
    return a.device.kind == "CPU" and min(rows, terms, columns) >= _LEAST_ON_CPU


def multiply_stacks(a: ndarray, b: ndarray, dtype: DType) -> ndarray:
    """The factors have one dtype. The result's elements are in order, but its shape is left open."""
    (count, rows, terms), columns = a.shape, b.shape[2]
    zero = np.array(0 if a.dtype == bool else read_type(a.dtype.type)(0))[()]
    if a.dtype == bool or not count or rows * terms * columns <= _SMALL_RESULT:
        c = _in_elements(a, b, zero, dtype)
    elif columns == 1:
        c = _times_vectors(a, b[:, :, 0], zero, dtype)
    elif rows == 1:
        c = _times_vectors(b.swapaxes(1, 2), a[:, 0], zero, dtype)
    else:
        c = (_in_tiles if _suits_tiles(a, columns) else _in_elements)(a, b, zero, dtype)
    total: ndarray = (c if c.shape[1] == 1 else c.sum(1)).astype(dtype, copy=False)
    return total

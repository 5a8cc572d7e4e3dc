"""Products of matrices and vectors."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._jit.decorators import essential
from .._language.scalars import read_type
from .._language.work_item import global_id
from .._native import Range, call_kernel
from . import tiles
from .array import ndarray
from .dispatch import implements, on_device
from .shapes import broadcast_to, moveaxis
from .ufuncs import call, in_order, into

_DEPTH = 4032
"""The terms that one launch adds up. It is too few for the loop ever to look at the stop flag."""


def _product(c: Any, a: Any, b: Any, zero: Any, continues: Any) -> None:
    n, i, j = global_id(2), global_id(1), global_id(0)
    total = zero if continues is None else c[n, i, j]
    for k in range(a.shape[2]):
        total += a[n, i, k] * b[n, k, j]
    c[n, i, j] = total


_plain_product = essential(_product, fma=True)


def _batched(a: ndarray, b: ndarray) -> ndarray:
    """Takes stacks of matrices of one dtype, and gives their products in the dtype in which they are summed."""
    (count, rows, depth), columns = a.shape, b.shape[2]
    wide = np.dtype(np.float32) if a.dtype == np.float16 else a.dtype
    if columns == 1:
        total: ndarray = call(np.multiply, a, b.swapaxes(1, 2), dtype=wide).sum(2, wide, keepdims=True)
        return total
    if tiles.suit(a, b):
        return tiles.product(a, b)
    c, zero = a._sibling((count, rows, columns), wide), np.int64(0) if a.dtype == bool else read_type(a.dtype.type)(0)
    for start in range(0, max(depth, 1), _DEPTH):
        terms = slice(start, start + _DEPTH)
        call_kernel(_plain_product, Range(*c.shape), c, a[:, :, terms], b[:, terms], zero, True if start else None)
    return c


@implements(np.matmul)
def matmul(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
    order: str | None = "K",
    subok: bool = True,
) -> Any:
    a, b = on_device(x1, x2), on_device(x2, x1)
    if not (a.ndim and b.ndim):
        raise ValueError("matmul needs operands with at least one axis: use `*` to scale")
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if left.shape[-1] != right.shape[-2]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} do not match in the axis that is summed")
    signature = (None, None, None if dtype is None else np.dtype(dtype))
    dtype = np.matmul.resolve_dtypes((a.dtype, b.dtype, None), signature=signature, casting=casting)[2]
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left, right = (
        broadcast_to(x.astype(dtype, copy=False), stack + x.shape[-2:]).reshape(math.prod(stack), *x.shape[-2:])
        for x in (left, right)
    )
    shape = stack + left.shape[1:2] * (a.ndim > 1) + right.shape[2:] * (b.ndim > 1)
    product = _batched(left, right).astype(dtype, copy=False).reshape(shape)
    return into(out, in_order(product, order, (a, b)), casting)


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = on_device(a, b), on_device(b, a)
    if not (a.ndim and b.ndim):
        return call(np.multiply, a, b, out=out)
    if b.ndim <= 2:
        return matmul(a, b, out)
    columns = moveaxis(b, -2, 0)
    matrix = columns.reshape(len(columns), math.prod(columns.shape[1:]))
    return into(out, matmul(a, matrix).reshape(a.shape[:-1] + columns.shape[1:]))


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return call(np.multiply, on_device(a, b).reshape(-1, 1), on_device(b, a).reshape(-1), out=out)

"""Products of matrices and vectors."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._language.dtypes import is_half
from .array import ndarray
from .dispatch import implements, on_device
from .multiplying import multiply_stacks
from .shapes import broadcast_to, moveaxis
from .ufuncs import call, common_type, in_order, into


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
    # Sums of 16-bit floats are float32 anyway, and matrix units need the factors as they are.
    factor = a.dtype if a.dtype == b.dtype and is_half(a.dtype.type) and dtype == np.float32 else dtype
    left, right = (
        broadcast_to(x.astype(factor, copy=False), stack + x.shape[-2:]).reshape(math.prod(stack), *x.shape[-2:])
        for x in (left, right)
    )
    shape = stack + left.shape[1:2] * (a.ndim > 1) + right.shape[2:] * (b.ndim > 1)
    product = multiply_stacks(left, right, dtype).reshape(shape)
    return into(out, in_order(product, order, (a, b)), casting)


def matmul_unwidened(a: ndarray, b: ndarray) -> Any:
    """In the factors' common dtype. Of NumPy's products, only `matmul` widens bfloat16."""
    return matmul(a, b).astype(common_type(a, b), copy=False)


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = on_device(a, b), on_device(b, a)
    if not (a.ndim and b.ndim):
        return call(np.multiply, a, b, out=out)
    if b.ndim <= 2:
        return into(out, matmul_unwidened(a, b))
    columns = moveaxis(b, -2, 0)
    matrix = columns.reshape(len(columns), math.prod(columns.shape[1:]))
    return into(out, matmul_unwidened(a, matrix).reshape(a.shape[:-1] + columns.shape[1:]))


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return call(np.multiply, on_device(a, b).reshape(-1, 1), on_device(b, a).reshape(-1), out=out)

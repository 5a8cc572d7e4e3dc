"""Linear algebra, as in `numpy.linalg`.

Products and norms run on the device. A factorisation, and whatever needs one, copies its operands to the host, calls
NumPy's LAPACK, and copies the results back.
"""

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.linalg import LinAlgError as LinAlgError
from numpy.typing import DTypeLike

from . import contractions, creation, products, reductions, shapes
from .dispatch import Function, by_numpy, implements, named_as, on_device
from .ufuncs import cast, into, lazily


def _on_host(original: Any) -> Function:
    @functools.wraps(original, assigned=())
    def through_host(*args: Any, **options: Any) -> Any:
        return by_numpy(original, args, options)

    through_host.__doc__ = f"As `numpy.linalg.{original.__name__}`, which it calls on copies on the host."
    return named_as(original, through_host, launches=False)


cholesky, qr, svd, svdvals = map(_on_host, (np.linalg.cholesky, np.linalg.qr, np.linalg.svd, np.linalg.svdvals))
eig, eigh, eigvals, eigvalsh = map(_on_host, (np.linalg.eig, np.linalg.eigh, np.linalg.eigvals, np.linalg.eigvalsh))
solve, lstsq, inv, pinv = map(_on_host, (np.linalg.solve, np.linalg.lstsq, np.linalg.inv, np.linalg.pinv))
det, slogdet, cond, matrix_rank = map(
    _on_host, (np.linalg.det, np.linalg.slogdet, np.linalg.cond, np.linalg.matrix_rank)
)


@implements(np.linalg.matmul, launches=False)
def matmul(x1: Any, x2: Any, /) -> Any:
    return products.matmul(x1, x2)


@implements(np.linalg.tensordot, launches=False)
def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return contractions.tensordot(x1, x2, axes)


@implements(np.linalg.vecdot, launches=False)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return contractions.vecdot(x1, x2, axis=axis)


@implements(np.linalg.cross)
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return contractions.cross(x1, x2, axis=axis)


@implements(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("`linalg.outer` takes two vectors")
    return products.outer(x1, x2)


@implements(np.linalg.matrix_transpose, launches=False)
def matrix_transpose(x: Any, /) -> Any:
    return shapes.matrix_transpose(x)


@implements(np.linalg.diagonal, launches=False)
def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    return shapes.diagonal(x, offset, -2, -1)


@implements(np.linalg.trace, launches=False)
def trace(x: Any, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Any:
    return reductions.trace(x, offset, -2, -1, dtype)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    base, n = on_device(a), operator.index(n)
    if base.ndim < 2 or base.shape[-1] != base.shape[-2]:
        raise LinAlgError("the last two axes of the array must be square")
    if n == 0:
        return creation.full_like(base, creation.eye(base.shape[-1], dtype=base.dtype, device=base.device))
    result = base = inv(base) if n < 0 else base
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def _inexact(x: Any) -> Any:
    array = on_device(x)
    return array if array.dtype.kind in "fc" else array.astype(float)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"a vector has no norm of order {ord!r}")
    sizes = lazily(np.absolute, array := _inexact(x))
    if ord == 2:
        return into(
            None, cast(lazily(np.sqrt, reductions.sum_of_squares(array, axis, array.dtype, keepdims)), sizes.dtype)
        )
    if ord == math.inf:
        return sizes.compute().max(axis, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return sizes.compute().min(axis, keepdims=keepdims)
    if ord in (0, 1):
        terms = sizes if ord else cast(lazily(np.not_equal, sizes, 0), sizes.dtype)
        return terms.compute().sum(axis, keepdims=keepdims)
    return lazily(np.power, sizes, float(ord)).compute().sum(axis, keepdims=keepdims) ** (1 / float(ord))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    array = _inexact(x)
    axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
    if (ord is None and axis is None) or len(axes) == 1 or (len(axes) == 2 and ord in (None, "fro", "f")):
        return vector_norm(array, axis=axes, keepdims=keepdims, ord=ord if len(axes) == 1 and ord is not None else 2)
    if len(axes) != 2 or ord not in (1, -1, 2, -2, math.inf, -math.inf, "nuc"):
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    matrices = shapes.moveaxis(array, axes, (-2, -1))
    # Each of these is the largest, the smallest or the sum of a vector: of singular values, or of norms of lines.
    parts = (
        svdvals(matrices) if ord in (2, -2, "nuc") else vector_norm(matrices, axis=-2 if ord in (1, -1) else -1, ord=1)
    )
    result = vector_norm(parts, axis=-1, ord=1 if ord == "nuc" else math.copysign(math.inf, ord))
    return into(None, result.reshape(reductions.remaining(array, axes, keepdims)))

"""NumPy's functions of small vectors and matrices, under their own names.

Unpacking an array makes its length a constant, so that every loop here can be unrolled and every array kept in registers.
"""

from typing import Any

import numpy as np

from ..functions import DeviceFunction
from .intrinsics import refuse

Array = Any

_LARGEST = 4


def _vector(a: Array) -> Array:
    vector = np.array(a)
    if vector.ndim != 1:
        refuse("in a kernel, `cross` and `outer` take vectors", "Index the array down to one axis.")
    return vector


def cross(a: Array, b: Array) -> Array:
    first, second = _vector(a), _vector(b)
    if len(tuple(first)) != 3 or len(tuple(second)) != 3:
        refuse("in a kernel, `cross` takes vectors of three elements", "In a plane, write `a[0] * b[1] - a[1] * b[0]`.")
    (ax, ay, az), (bx, by, bz) = first, second
    return np.array((ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx))


def outer(a: Array, b: Array) -> Array:
    return _vector(a)[:, None] * _vector(b)[None, :]


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:
    result = np.zeros((N, N if M is None else M), dtype)
    for row in range(N):
        for column in range(result.shape[1]):
            result[row, column] = column - row == k
    return result


def identity(n: int, dtype: Any = float) -> Array:
    return eye(n, n, 0, dtype)


def trace(a: Array) -> Any:
    rows, columns = a.shape
    total = a[:0, :0].sum()
    for index in range(min(rows, columns)):
        total += a[index, index]
    return total


def norm(x: Array, ord: Any = None, axis: int | None = None) -> Any:
    values = (np.array(x) if isinstance(x, tuple) else x) * 1.0
    if ord is not None and ord != "fro" and values.ndim > 1 and axis is None:
        refuse("a kernel has no norm of a matrix but Frobenius's", "Leave out `ord`, or give an `axis`.")
    if ord is None or ord in ("fro", 2):
        is_complex = values.dtype.kind == "c"
        return np.sqrt(
            (values.real * values.real + values.imag * values.imag if is_complex else values * values).sum(axis)
        )
    if ord == np.inf:
        return abs(values).max(axis)
    if ord == -np.inf:
        return abs(values).min(axis)
    if ord == 0:
        return (values != 0).astype(values.real.dtype).sum(axis)
    return abs(values).sum(axis) if ord == 1 else (abs(values) ** ord).sum(axis) ** (1 / ord)


def _square(a: Array) -> Array:
    """A copy in floats."""
    matrix = np.array(a) * 1.0
    if matrix.ndim != 2:
        refuse("in a kernel, `det`, `inv` and `solve` take one matrix", "Index the array down to two axes.")
    if len(tuple(matrix)) != len(tuple(matrix.T)) or len(matrix) > _LARGEST:
        refuse(
            "in a kernel, `det`, `inv` and `solve` take square matrices up to 4 by 4", "Solve larger ones on the host."
        )
    return matrix


def _swap_rows(matrix: Array, first: int, second: int, swaps: Any) -> None:
    for column in range(matrix.shape[1]):
        a, b = matrix[first, column], matrix[second, column]
        matrix[first, column], matrix[second, column] = np.where(swaps, b, a), np.where(swaps, a, b)


def _eliminate(matrix: Array, right: Array) -> Any:
    """Gaussian elimination with partial pivoting, in place. Gives whether the rows were swapped an odd number of times."""
    size, is_odd = len(matrix), False
    for pivot in range(size):
        for row in range(pivot + 1, size):
            swaps = abs(matrix[row, pivot]) > abs(matrix[pivot, pivot])
            _swap_rows(matrix, pivot, row, swaps)
            _swap_rows(right, pivot, row, swaps)
            is_odd ^= swaps
        for row in range(pivot + 1, size):
            factor = matrix[row, pivot] / np.where(matrix[pivot, pivot] == 0, 1, matrix[pivot, pivot])
            for column in range(pivot + 1, size):
                matrix[row, column] -= factor * matrix[pivot, column]
            for column in range(right.shape[1]):
                right[row, column] -= factor * right[pivot, column]
    return is_odd


# Every device must meet a zero pivot alike.
_eliminate_unfused = DeviceFunction(_eliminate, {"fma": False}, [])  # type: ignore[arg-type]


def det(a: Array) -> Any:
    m = _square(a)
    product = m.dtype.type(-1 if _eliminate_unfused(m, m[:, :0]) else 1)
    for index in range(len(m)):
        product *= m[index, index]
    return product


def solve(a: Array, b: Array) -> Array:
    square, given = _square(a), np.array(b) * 1.0
    dtype = (square[0, 0] * given.dtype.type(0)).dtype
    matrix, result = square.astype(dtype), given.astype(dtype)
    right = result[:, None] if result.ndim == 1 else result
    if len(tuple(right)) != len(matrix):
        refuse("the right side of `solve` must have a row for each of the matrix", "Check the two shapes.")
    _eliminate_unfused(matrix, right)
    for row in range(len(matrix) - 1, -1, -1):
        if matrix[row, row] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for column in range(len(tuple(right.T))):
            for later in range(row + 1, len(matrix)):
                right[row, column] -= matrix[row, later] * right[later, column]
            right[row, column] /= matrix[row, row]
    return result


def inv(a: Array) -> Array:
    matrix = _square(a)
    return solve(matrix, identity(len(matrix), matrix.dtype))

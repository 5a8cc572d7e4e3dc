"""Linear algebra, as in `numpy.linalg`.

Products and norms run on the device. A factorisation, and whatever needs one, copies its operands to the host, calls
NumPy's LAPACK, and copies the results back.
"""

from ._arrays.dispatch import publish as _publish
from ._arrays.linalg import (
    LinAlgError as LinAlgError,
    cholesky as cholesky,
    cond as cond,
    cross as cross,
    det as det,
    diagonal as diagonal,
    eig as eig,
    eigh as eigh,
    eigvals as eigvals,
    eigvalsh as eigvalsh,
    inv as inv,
    lstsq as lstsq,
    matmul as matmul,
    matrix_norm as matrix_norm,
    matrix_power as matrix_power,
    matrix_rank as matrix_rank,
    matrix_transpose as matrix_transpose,
    norm as norm,
    outer as outer,
    pinv as pinv,
    qr as qr,
    slogdet as slogdet,
    solve as solve,
    svd as svd,
    svdvals as svdvals,
    tensordot as tensordot,
    trace as trace,
    vecdot as vecdot,
    vector_norm as vector_norm,
)

_publish(globals(), __name__)

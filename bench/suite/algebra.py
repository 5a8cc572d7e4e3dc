"""Linear algebra and signals."""

import numpy as np

import lapilli as lp

from .problem import Catalogue, Problem, Scale, f32, integers, uniform

catalogue = Catalogue()

GROUP = 256
TILE = 32
UNKNOWNS = 24


@lp.kernel
def matrix_vector(a, x, y):
    i = lp.global_id(0)
    if i < a.shape[0]:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * x[k]
        y[i] = total


@catalogue.add("matrix times vector")
@catalogue.add("matrix times vector, odd size", 3)
def _(scale: Scale, less: int = 0) -> Problem:
    rows, columns = scale.side(100_000), scale.side(512) - less
    return Problem(
        matrix_vector, (rows,), [uniform(rows, columns), uniform(columns), np.zeros(rows, f32)], (rows, columns), 2
    )


@lp.kernel
def dot(x, y, result):
    sums = lp.shared.array(GROUP, np.float64)
    t, total = lp.local_id(0), 0.0
    for i in range(lp.global_id(0), x.size, lp.num_groups(0) * lp.local_size(0)):
        total += x[i] * y[i]
    sums[t] = total
    lp.barrier()
    stride = lp.local_size(0) // 2
    while stride > 0:
        if t < stride:
            sums[t] += sums[t + stride]
        lp.barrier()
        stride //= 2
    if t == 0:
        lp.atomic.add(result, 0, sums[0])


@catalogue.add("dot product")
def _(scale: Scale) -> Problem:
    n = scale.length(30_000_001)
    args = [uniform(n).astype(float), uniform(n, seed=1).astype(float), np.zeros(1)]
    return Problem(dot, (GROUP * scale.side(1024),), args, (n,), 2, (GROUP,))


@lp.kernel
def tiled_transpose(a, out):
    tile = lp.shared.array((TILE, TILE + 1), f32)
    x, y, left, top = lp.local_id(0), lp.local_id(1), lp.group_id(0) * TILE, lp.group_id(1) * TILE
    if top + y < a.shape[0] and left + x < a.shape[1]:
        tile[y, x] = a[top + y, left + x]
    lp.barrier()
    if left + y < a.shape[1] and top + x < a.shape[0]:
        out[left + y, top + x] = tile[x, y]


@catalogue.add("tiled transpose")
def _(scale: Scale) -> Problem:
    h, w = scale.side(5000), scale.side(7000)
    return Problem(tiled_transpose, (w, h), [uniform(h, w), np.zeros((w, h), f32)], (h, w), 1, (TILE, TILE))


@lp.kernel
def compose(a, b, c):
    n = lp.global_id(0)
    if n < a.shape[0]:
        for i in range(4):
            for j in range(4):
                total = 0.0
                for k in range(4):
                    total += a[n, i, k] * b[n, k, j]
                c[n, i, j] = total


@catalogue.add("batched 4 by 4 products")
def _(scale: Scale) -> Problem:
    n = scale.length(2_000_000)
    return Problem(compose, (n,), [uniform(n, 4, 4), uniform(n, 4, 4, seed=1), np.zeros((n, 4, 4), f32)], (n,), 2)


@lp.kernel
def tridiagonal(diagonal, right, out):
    system = lp.global_id(0)
    if system < out.shape[1]:
        c, d = lp.local.array(UNKNOWNS, np.float64), lp.local.array(UNKNOWNS, np.float64)
        c[0], d[0] = -1 / diagonal[0, system], right[0, system] / diagonal[0, system]
        for k in range(1, UNKNOWNS):
            pivot = diagonal[k, system] + c[k - 1]
            c[k], d[k] = -1 / pivot, (right[k, system] + d[k - 1]) / pivot
        x = 0.0
        for k in range(UNKNOWNS - 1, -1, -1):
            x = d[k] - c[k] * x
            out[k, system] = x


@catalogue.add("tridiagonal systems")
def _(scale: Scale) -> Problem:
    n = scale.length(600_001)
    args = [uniform(UNKNOWNS, n).astype(float) + 3, uniform(UNKNOWNS, n, seed=1).astype(float), np.zeros((UNKNOWNS, n))]
    return Problem(tridiagonal, (n,), args, (n,), 2)


@lp.kernel
def butterflies(x, twiddles, out, span):
    i = lp.global_id(0)
    half = x.size // 2
    if i < half:
        k = i % span
        a, b = x[i], x[i + half] * twiddles[k * (half // span)]
        out[2 * (i - k) + k] = a + b
        out[2 * (i - k) + k + span] = a - b


@catalogue.add("FFT stage, complex64", np.complex64, 2**25)
@catalogue.add("FFT stage, complex128, small", np.complex128, 2**12)
def _(scale: Scale, dtype: type, length: int) -> Problem:
    n = 1 << max(scale.length(length), 64).bit_length() - 1
    x, twiddles = uniform(n, 2).view(np.complex64).ravel(), np.exp(-2j * np.pi * np.arange(n // 2, dtype=f32) / n)
    args = [x.astype(dtype), twiddles.astype(dtype), np.zeros(n, dtype), np.int32(16)]
    return Problem(butterflies, (n // 2,), args, (n,), 2, suffix=f"_{np.dtype(dtype)}")


@lp.kernel
def fir_filter(signal, taps, out):
    i = lp.global_id(0)
    if i < out.size:
        total = 0.0
        for k in range(taps.size):
            total += taps[k] * signal[i + k]
        out[i] = total


@catalogue.add("FIR filter")
def _(scale: Scale) -> Problem:
    n = scale.length(20_000_000)
    return Problem(
        fir_filter, (n,), [integers(-3000, 3000, n + 30, np.int16), uniform(31), np.zeros(n, f32)], (n, 31), 2
    )

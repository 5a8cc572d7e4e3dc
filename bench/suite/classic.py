"""Textbook kernels, which numba-cuda and numba-vulkan compile too. They have NumPy's answers.

Constants are written as float32, since Numba would otherwise work in double precision.
"""

import math
from typing import Any

import numpy as np

import lapilli as lp

from .problem import Catalogue, Problem, Scale, f32, near, uniform

TILE = 16
GROUP = 256
BINS = 256
ESCAPE_TURNS = 256

catalogue = Catalogue()


@lp.kernel
def saxpy(a, x, y):
    i = lp.global_id(0)
    if i < y.shape[0]:
        y[i] = a * x[i] + y[i]


@lp.kernel
def stencil(a, out):
    j, i = lp.global_id(0), lp.global_id(1)
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        out[i, j] = f32(0.2) * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@lp.kernel
def transpose(a, out):
    j, i = lp.global_id(0), lp.global_id(1)
    if i < a.shape[0] and j < a.shape[1]:
        out[j, i] = a[i, j]


@lp.kernel
def naive_product(a, b, c):
    j, i = lp.global_id(0), lp.global_id(1)
    if i < c.shape[0] and j < c.shape[1]:
        total = f32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total


@lp.kernel
def tiled_product(a, b, c):
    left, right = lp.shared.array((TILE, TILE), f32), lp.shared.array((TILE, TILE), f32)
    x, y, j, i = lp.local_id(0), lp.local_id(1), lp.global_id(0), lp.global_id(1)
    total = f32(0)
    for start in range(0, a.shape[1], TILE):
        left[y, x] = a[i, start + x] if i < a.shape[0] and start + x < a.shape[1] else f32(0)
        right[y, x] = b[start + y, j] if start + y < b.shape[0] and j < b.shape[1] else f32(0)
        lp.barrier()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        lp.barrier()
    if i < c.shape[0] and j < c.shape[1]:
        c[i, j] = total


@lp.kernel
def tree_reduction(x, partial):
    sums = lp.shared.array(GROUP, f32)
    t, i = lp.local_id(0), lp.global_id(0)
    sums[t] = x[i] if i < x.shape[0] else f32(0)
    lp.barrier()
    stride = GROUP // 2
    while stride > 0:
        if t < stride:
            sums[t] += sums[t + stride]
        lp.barrier()
        stride //= 2
    if t == 0:
        partial[lp.group_id(0)] = sums[0]


@lp.kernel
def subgroup_reduction(x, partial):
    i = lp.global_id(0)
    total = x[i] if i < x.shape[0] else f32(0)
    distance = lp.subgroup.size() // 2
    while distance > 0:
        total += lp.subgroup.shuffle_down(total, distance)
        distance //= 2
    if lp.subgroup.lane() == 0:
        lp.atomic.add(partial, lp.group_id(0), total)


@lp.kernel
def scan(x, out):
    sums = lp.shared.array(GROUP, f32)
    t, i = lp.local_id(0), lp.global_id(0)
    sums[t] = x[i] if i < x.shape[0] else f32(0)
    lp.barrier()
    distance = 1
    while distance < GROUP:
        before = sums[t - distance] if t >= distance else f32(0)
        lp.barrier()
        sums[t] += before
        lp.barrier()
        distance *= 2
    if i < out.shape[0]:
        out[i] = sums[t]


@lp.kernel
def histogram(values, bins):
    i = lp.global_id(0)
    if i < values.shape[0]:
        lp.atomic.add(bins, values[i], 1)


@lp.kernel
def sparse_product(starts, columns, values, x, y):
    row = lp.global_id(0)
    if row < y.shape[0]:
        total = f32(0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


@lp.kernel
def mandelbrot(step, counts):
    j, i = lp.global_id(0), lp.global_id(1)
    if i < counts.shape[0] and j < counts.shape[1]:
        re, im = f32(j) * step - f32(2), f32(i) * step - f32(1.25)
        x, y, turns = f32(0), f32(0), 0
        while turns < ESCAPE_TURNS and x * x + y * y <= f32(4):
            x, y = x * x - y * y + re, f32(2) * x * y + im
            turns += 1
        counts[i, j] = turns


@lp.kernel
def n_body(bodies, forces):
    i = lp.global_id(0)
    if i < bodies.shape[0]:
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        fx, fy, fz = f32(0), f32(0), f32(0)
        for j in range(bodies.shape[0]):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            inverse = f32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + f32(0.01))
            pull = bodies[j, 3] * inverse * inverse * inverse
            fx, fy, fz = fx + dx * pull, fy + dy * pull, fz + dz * pull
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


@lp.device_func
def normal_cdf(d):
    """Formula 26.2.17 of Abramowitz and Stegun."""
    k = f32(1) / (f32(1) + f32(0.2316419) * abs(d))
    series = k * (
        f32(0.31938153)
        + k * (f32(-0.356563782) + k * (f32(1.781477937) + k * (f32(-1.821255978) + k * f32(1.330274429))))
    )
    tail = f32(0.3989422804) * math.exp(f32(-0.5) * d * d) * series
    return f32(1) - tail if d > 0 else tail


@lp.kernel
def black_scholes(price, strike, years, rate, volatility, call, put):
    i = lp.global_id(0)
    if i < price.shape[0]:
        s, x, t = price[i], strike[i], years[i]
        spread = volatility * math.sqrt(t)
        d = (math.log(s / x) + (rate + f32(0.5) * volatility * volatility) * t) / spread
        first, second, discounted = normal_cdf(d), normal_cdf(d - spread), x * math.exp(-rate * t)
        call[i] = s * first - discounted * second
        put[i] = discounted * (f32(1) - second) - s * (f32(1) - first)


@catalogue.add("saxpy")
@catalogue.add("saxpy, odd size", 12345)
def _(scale: Scale, less: int = 0) -> Problem:
    n = scale.length(2**26) - less // scale.shrink
    x, y = uniform(n), uniform(n)[::-1].copy()
    return Problem(saxpy, (n,), [f32(2), x, y], (n,), 2, is_right=near(2 * x + y))


@catalogue.add("stencil")
@catalogue.add("stencil, odd size", 11)
def _(scale: Scale, less: int = 0) -> Problem:
    n = scale.side(8192) - less
    a = uniform(n, n)
    expected = 0.2 * (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
    return Problem(stencil, (n, n), [a, np.zeros_like(a)], (n, n), 1, is_right=near(expected, rows=np.s_[1:-1, 1:-1]))


@catalogue.add("transpose")
@catalogue.add("transpose, odd size", 11)
def _(scale: Scale, less: int = 0) -> Problem:
    n = scale.side(8192) - less
    a = uniform(n, n)
    return Problem(transpose, (n, n), [a, np.zeros_like(a)], (n, n), 1, is_right=near(a.T, 0))


@catalogue.add("naive product", naive_product)
@catalogue.add("naive product, odd size", naive_product, 11)
@catalogue.add("tiled product", tiled_product)
@catalogue.add("tiled product, odd size", tiled_product, 11)
def _(scale: Scale, kernel: lp.Kernel, less: int = 0) -> Problem:
    return product(kernel, max(scale.side(2048), 64) - less)


def product(kernel: lp.Kernel, n: int) -> Problem:
    a, b, group = uniform(n, n), uniform(n, n).T.copy(), (TILE, TILE) if kernel is tiled_product else None
    return Problem(kernel, (n, n), [a, b, np.zeros_like(a)], (n,), 2, group, is_right=near(a @ b))


@catalogue.add("tree reduction", tree_reduction)
@catalogue.add("subgroup reduction", subgroup_reduction)
@catalogue.add("scan", scan)
def _(scale: Scale, kernel: lp.Kernel) -> Problem:
    n = scale.length(2**26) - 77
    x = uniform(n)
    rows = np.pad(x, (0, -n % GROUP)).reshape(-1, GROUP)
    expected = rows.cumsum(1).ravel()[:n] if kernel is scan else rows.sum(1)
    return Problem(kernel, (n,), [x, np.zeros_like(expected)], (n,), 1, (GROUP,), is_right=near(expected))


@catalogue.add("histogram")
def _(scale: Scale) -> Problem:
    n = scale.length(2**22) + 3
    values = np.random.default_rng(0).integers(0, BINS, n, np.int32)
    is_right = near(np.bincount(values, minlength=BINS), 0)
    return Problem(histogram, (n,), [values, np.zeros(BINS, np.int32)], (n,), 1, is_right=is_right)


@catalogue.add("sparse product")
def _(scale: Scale) -> Problem:
    rows, random = scale.length(2**21) + 3, np.random.default_rng(0)
    lengths = random.integers(8, 25, rows)
    starts = np.append(0, lengths.cumsum()).astype(np.int32)
    columns = ((np.arange(rows).repeat(lengths) + random.integers(-500, 500, starts[-1])) % rows).astype(np.int32)
    values, x = uniform(int(starts[-1])), uniform(rows)
    is_right = near(np.add.reduceat(values * x[columns], starts[:-1]))
    return Problem(
        sparse_product, (rows,), [starts, columns, values, x, np.zeros_like(x)], (rows,), 4, is_right=is_right
    )


@catalogue.add("Mandelbrot")
def _(scale: Scale) -> Problem:
    n = scale.side(4096) + 3
    step, every = f32(2.5 / n), max(1, n // 256)
    axis = np.arange(0, n, every, dtype=f32) * step
    c = (axis - 2) + np.complex64(1j) * (axis[:, None] - f32(1.25))
    z, counts = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for _ in range(ESCAPE_TURNS):
        is_inside = z.real**2 + z.imag**2 <= 4
        z, counts = np.where(is_inside, z * z + c, z), counts + is_inside

    def is_right(got: Any) -> bool:
        # Rounding decides the count of a few points on the boundary.
        return bool((got[::every, ::every] != counts).mean() < 0.01)

    return Problem(mandelbrot, (n, n), [step, np.zeros((n, n), np.int32)], (n, n), 1, is_right=is_right)


@catalogue.add("n-body")
def _(scale: Scale) -> Problem:
    n = scale.side(2**16) + 3
    bodies, sample = uniform(n, 4), slice(None, None, max(1, n // 64))
    offsets = bodies[None, :, :3].astype(float) - bodies[sample, None, :3]
    expected = (offsets * (bodies[:, 3] * ((offsets**2).sum(2) + 0.01) ** -1.5)[..., None]).sum(1)

    def is_right(got: Any) -> bool:
        return bool(abs(got[sample] - expected).max() < 1e-3 * abs(expected).max())

    return Problem(n_body, (n,), [bodies, np.zeros((n, 3), f32)], (n,), 1, is_right=is_right)


@catalogue.add("Black-Scholes, float32", np.float32)
@catalogue.add("Black-Scholes, float64", np.float64)
def _(scale: Scale, kind: Any) -> Problem:
    n = scale.length(2**24) + 3
    price, strike, years = (uniform(3, n) * [[25], [99], [9.75]] + [[5], [1], [0.25]]).astype(kind)
    rate, volatility, sample = kind(0.02), kind(0.3), slice(None, None, max(1, n // 4096))

    def normal_cdf(d: Any) -> Any:
        k = 1 / (1 + 0.2316419 * abs(d))
        tail = (
            0.3989422804
            * np.exp(-0.5 * d * d)
            * np.polyval([1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153, 0], k)
        )
        return np.where(d > 0, 1 - tail, tail)

    s, x, t = price[sample], strike[sample], years[sample]
    d = (np.log(s / x) + (rate + volatility**2 / 2) * t) / (volatility * np.sqrt(t))
    call = s * normal_cdf(d) - x * np.exp(-rate * t) * normal_cdf(d - volatility * np.sqrt(t))
    args = [price, strike, years, rate, volatility, np.zeros_like(price), np.zeros_like(price)]
    return Problem(black_scholes, (n,), args, (n,), 5, is_right=near(call, rows=sample), suffix=f"_{price.dtype}")

"""The suite's kernels. Lapilli, numba-cuda and numba-vulkan each compile this same source.

Each peer runs the module with its own `global_id`, `barrier` and so on. Constants are
written as float32, since Numba would otherwise work in double precision.
"""

import math
from typing import Any

import numpy as np

TILE = 16
GROUP = 256
BINS = 256
ESCAPE_TURNS = 256

f32 = np.float32

# Set by the dialect.
global_id = local_id = group_id = barrier = shared_array = atomic_add = shuffle_down = lane = subgroup_size = None
normal_cdf: Any = None


def saxpy(a, x, y):
    i = global_id(0)
    if i < y.shape[0]:
        y[i] = a * x[i] + y[i]


def stencil(a, out):
    j, i = global_id(0), global_id(1)
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        out[i, j] = f32(0.2) * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def transpose(a, out):
    j, i = global_id(0), global_id(1)
    if i < a.shape[0] and j < a.shape[1]:
        out[j, i] = a[i, j]


def naive_product(a, b, c):
    j, i = global_id(0), global_id(1)
    if i < c.shape[0] and j < c.shape[1]:
        total = f32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total


def tiled_product(a, b, c):
    left, right = shared_array((TILE, TILE), f32), shared_array((TILE, TILE), f32)
    x, y, j, i = local_id(0), local_id(1), global_id(0), global_id(1)
    total = f32(0)
    for start in range(0, a.shape[1], TILE):
        left[y, x] = a[i, start + x] if i < a.shape[0] and start + x < a.shape[1] else f32(0)
        right[y, x] = b[start + y, j] if start + y < b.shape[0] and j < b.shape[1] else f32(0)
        barrier()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        barrier()
    if i < c.shape[0] and j < c.shape[1]:
        c[i, j] = total


def tree_reduction(x, partial):
    sums = shared_array(GROUP, f32)
    t, i = local_id(0), global_id(0)
    sums[t] = x[i] if i < x.shape[0] else f32(0)
    barrier()
    stride = GROUP // 2
    while stride > 0:
        if t < stride:
            sums[t] += sums[t + stride]
        barrier()
        stride //= 2
    if t == 0:
        partial[group_id(0)] = sums[0]


def subgroup_reduction(x, partial):
    i = global_id(0)
    total = x[i] if i < x.shape[0] else f32(0)
    distance = subgroup_size() // 2
    while distance > 0:
        total += shuffle_down(total, distance)
        distance //= 2
    if lane() == 0:
        atomic_add(partial, group_id(0), total)


def scan(x, out):
    sums = shared_array(GROUP, f32)
    t, i = local_id(0), global_id(0)
    sums[t] = x[i] if i < x.shape[0] else f32(0)
    barrier()
    distance = 1
    while distance < GROUP:
        before = sums[t - distance] if t >= distance else f32(0)
        barrier()
        sums[t] += before
        barrier()
        distance *= 2
    if i < out.shape[0]:
        out[i] = sums[t]


def histogram(values, bins):
    i = global_id(0)
    if i < values.shape[0]:
        atomic_add(bins, values[i], 1)


def sparse_product(starts, columns, values, x, y):
    row = global_id(0)
    if row < y.shape[0]:
        total = f32(0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


def mandelbrot(step, counts):
    j, i = global_id(0), global_id(1)
    if i < counts.shape[0] and j < counts.shape[1]:
        re, im = f32(j) * step - f32(2), f32(i) * step - f32(1.25)
        x, y, turns = f32(0), f32(0), 0
        while turns < ESCAPE_TURNS and x * x + y * y <= f32(4):
            x, y = x * x - y * y + re, f32(2) * x * y + im
            turns += 1
        counts[i, j] = turns


def n_body(bodies, forces):
    i = global_id(0)
    if i < bodies.shape[0]:
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        fx, fy, fz = f32(0), f32(0), f32(0)
        for j in range(bodies.shape[0]):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            inverse = f32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + f32(0.01))
            pull = bodies[j, 3] * inverse * inverse * inverse
            fx, fy, fz = fx + dx * pull, fy + dy * pull, fz + dz * pull
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


def polynomial_normal_cdf(d):
    """Formula 26.2.17 of Abramowitz and Stegun."""
    k = f32(1) / (f32(1) + f32(0.2316419) * abs(d))
    series = k * (
        f32(0.31938153)
        + k * (f32(-0.356563782) + k * (f32(1.781477937) + k * (f32(-1.821255978) + k * f32(1.330274429))))
    )
    tail = f32(0.3989422804) * math.exp(f32(-0.5) * d * d) * series
    return f32(1) - tail if d > 0 else tail


def black_scholes(price, strike, years, rate, volatility, call, put):
    i = global_id(0)
    if i < price.shape[0]:
        s, x, t = price[i], strike[i], years[i]
        spread = volatility * math.sqrt(t)
        d = (math.log(s / x) + (rate + f32(0.5) * volatility * volatility) * t) / spread
        first, second, discounted = normal_cdf(d), normal_cdf(d - spread), x * math.exp(-rate * t)
        call[i] = s * first - discounted * second
        put[i] = discounted * (f32(1) - second) - s * (f32(1) - first)

"""The classic kernels that need no groups, as one would write them for Numba's `parallel=True`."""

import math

import numba
import numpy as np
from numba import prange

from suite import classic
from suite.classic import BINS, ESCAPE_TURNS, f32

parallel = numba.njit(parallel=True, error_model="numpy")
normal_cdf = numba.njit(error_model="numpy")(classic.normal_cdf.py_func)


@parallel
def saxpy(a, x, y):
    for i in prange(y.shape[0]):
        y[i] = a * x[i] + y[i]


@parallel
def stencil(a, out):
    for i in prange(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = f32(0.2) * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@parallel
def transpose(a, out):
    for i in prange(a.shape[0]):
        for j in range(a.shape[1]):
            out[j, i] = a[i, j]


@parallel
def naive_product(a, b, c):
    for i in prange(c.shape[0]):
        for j in range(c.shape[1]):
            total = f32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


@parallel
def histogram(values, bins):
    """Numba has no atomics on the CPU, so each thread counts for itself."""
    threads = numba.get_num_threads()
    counts = np.zeros((threads, BINS), np.int32)
    for thread in prange(threads):
        for value in values[thread * values.size // threads : (thread + 1) * values.size // threads]:
            counts[thread, value] += 1
    for thread in range(threads):
        for index in range(BINS):
            bins[index] += counts[thread, index]


@parallel
def sparse_product(starts, columns, values, x, y):
    for row in prange(y.shape[0]):
        total = f32(0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


@parallel
def mandelbrot(step, counts):
    for i in prange(counts.shape[0]):
        for j in range(counts.shape[1]):
            re, im = f32(j) * step - f32(2), f32(i) * step - f32(1.25)
            x, y, turns = f32(0), f32(0), 0
            while turns < ESCAPE_TURNS and x * x + y * y <= f32(4):
                x, y = x * x - y * y + re, f32(2) * x * y + im
                turns += 1
            counts[i, j] = turns


@parallel
def n_body(bodies, forces):
    for i in prange(bodies.shape[0]):
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        fx, fy, fz = f32(0), f32(0), f32(0)
        for j in range(bodies.shape[0]):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            inverse = f32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + f32(0.01))
            pull = bodies[j, 3] * inverse * inverse * inverse
            fx, fy, fz = fx + dx * pull, fy + dy * pull, fz + dz * pull
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


@parallel
def black_scholes(price, strike, years, rate, volatility, call, put):
    for i in prange(price.shape[0]):
        s, x, t = price[i], strike[i], years[i]
        spread = volatility * math.sqrt(t)
        d = (math.log(s / x) + (rate + f32(0.5) * volatility * volatility) * t) / spread
        first, second, discounted = normal_cdf(d), normal_cdf(d - spread), x * math.exp(-rate * t)
        call[i] = s * first - discounted * second
        put[i] = discounted * (f32(1) - second) - s * (f32(1) - first)

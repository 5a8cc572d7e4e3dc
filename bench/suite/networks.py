"""Layers of neural networks, and clustering."""

import math

import numpy as np

import lapilli as lp

from .problem import Catalogue, Problem, Scale, f32, integers, uniform

catalogue = Catalogue()

GROUP = 256


@lp.kernel
def softmax(x, out):
    shared = lp.shared.array(GROUP, f32)
    row, t = lp.group_id(0), lp.local_id(0)
    largest = -math.inf
    for j in range(t, x.shape[1], GROUP):
        largest = max(largest, x[row, j])
    shared[t] = largest
    lp.barrier()
    stride = GROUP // 2
    while stride > 0:
        if t < stride:
            shared[t] = max(shared[t], shared[t + stride])
        lp.barrier()
        stride //= 2
    largest, total = shared[0], 0.0
    lp.barrier()
    for j in range(t, x.shape[1], GROUP):
        total += math.exp(x[row, j] - largest)
    shared[t] = total
    lp.barrier()
    stride = GROUP // 2
    while stride > 0:
        if t < stride:
            shared[t] += shared[t + stride]
        lp.barrier()
        stride //= 2
    for j in range(t, x.shape[1], GROUP):
        out[row, j] = math.exp(x[row, j] - largest) / shared[0]


@catalogue.add("softmax")
def _(scale: Scale) -> Problem:
    rows, columns = scale.length(32768), max(scale.side(1000), 300)
    args = [8 * uniform(rows, columns), np.zeros((rows, columns), f32)]
    return Problem(softmax, (rows * GROUP,), args, (columns,), 1, (GROUP,))


@lp.kernel
def layer_norm(x, gain, bias, out):
    i = lp.global_id(0)
    rows, n = x.shape
    if i < rows:
        mean = variance = 0.0
        for j in range(n):
            mean += x[i, j]
        mean /= n
        for j in range(n):
            variance += (x[i, j] - mean) ** 2
        scale = 1 / math.sqrt(variance / n + 1e-5)
        for j in range(n):
            out[i, j] = (x[i, j] - mean) * scale * gain[j] + bias[j]


@catalogue.add("layer norm")
def _(scale: Scale) -> Problem:
    rows = scale.length(200_000)
    args = [uniform(rows, 96), uniform(96), uniform(96, seed=1), np.zeros((rows, 96), f32)]
    return Problem(layer_norm, (rows,), args, (rows, 96), 3)


@lp.kernel
def convolve(x, weights, out):
    column, row, feature = lp.global_id(0), lp.global_id(1), lp.global_id(2)
    if feature < out.shape[0] and row < out.shape[1] and column < out.shape[2]:
        total = 0.0
        for channel in range(x.shape[0]):
            for i in range(weights.shape[2]):
                for j in range(weights.shape[3]):
                    total += x[channel, row + i, column + j] * weights[feature, channel, i, j]
        out[feature, row, column] = max(total, 0.0)


@catalogue.add("convolution layer")
def _(scale: Scale) -> Problem:
    n, channels = scale.side(254), scale.side(32)
    args = [
        uniform(channels, n + 2, n + 2),
        uniform(2 * channels, channels, 3, 3) - 0.5,
        np.zeros((2 * channels, n, n), f32),
    ]
    return Problem(convolve, (n, n, 2 * channels), args, (2 * channels, channels, n, 3), 2)


@lp.kernel
def gelu(x, bias, out):
    i = lp.group_id(0) * lp.local_size(0) + lp.local_id(0)
    if i < x.size:
        v = x[i] + bias[i % bias.size]
        out[i] = 0.5 * v * (1 + math.tanh(0.7978846 * (v + 0.044715 * v * v * v)))


@catalogue.add("GELU, float16")
def _(scale: Scale) -> Problem:
    n = scale.length(3072 * 16384)
    args = [(4 * uniform(n) - 2).astype(np.float16), uniform(3072).astype(np.float16), np.zeros(n, np.float16)]
    return Problem(gelu, (n,), args, (n, 3072), 2, (256,), tolerance=2e-3)


@lp.kernel
def max_pool(x, out):
    i = lp.global_id(0)
    planes, h, w = out.shape
    if i < planes * h * w:
        plane, row, column = i // (h * w), i // w % h, i % w
        best = -math.inf
        for dy in range(2):
            for dx in range(2):
                best = max(best, x[plane, 2 * row + dy, 2 * column + dx])
        out[plane, row, column] = best


@catalogue.add("max pooling")
def _(scale: Scale) -> Problem:
    planes, n = scale.side(4096), scale.side(56)
    args = [uniform(planes, 2 * n, 2 * n), np.zeros((planes, n, n), f32)]
    return Problem(max_pool, (planes * n * n,), args, (planes, n, n), 1)


@lp.kernel
def quantised_layer(x, weights, out):
    j, i = lp.global_id(0), lp.global_id(1)
    if i < out.shape[0] and j < out.shape[1]:
        total = 0
        for k in range(x.shape[1]):
            total += x[i, k] * weights[j, k]
        out[i, j] = min(max(total >> 10, -128), 127)


@catalogue.add("int8 layer")
def _(scale: Scale) -> Problem:
    n, k = scale.side(1024), scale.side(768)
    args = [integers(-128, 128, (n, k), np.int8, seed) for seed in (0, 1)]
    return Problem(quantised_layer, (n, n), [*args, np.zeros((n, n), np.int8)], (n, n, k), 2)


@lp.kernel
def embed(tokens, table, out):
    j, i = lp.global_id(0), lp.global_id(1)
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = table[tokens[i], j]


@catalogue.add("embedding")
def _(scale: Scale) -> Problem:
    n, words, width = scale.side(65536), scale.side(50257), scale.side(768)
    args = [integers(0, words, n, np.int64), uniform(words, width), np.zeros((n, width), f32)]
    return Problem(embed, (width, n), args, (n, width), 2, (64, 4))


@lp.kernel
def nearest_centre(points, centres, labels):
    i = lp.global_id(0)
    if i < points.shape[0]:
        best, label = math.inf, 0
        for c in range(centres.shape[0]):
            distance = 0.0
            for k in range(points.shape[1]):
                difference = points[i, k] - centres[c, k]
                distance += difference * difference
            if distance < best:
                best, label = distance, c
        labels[i] = label


@catalogue.add("k-means")
def _(scale: Scale) -> Problem:
    n = scale.length(1_000_003)
    return Problem(
        nearest_centre, (n,), [uniform(n, 10), uniform(40, 10), np.zeros(n, np.int32)], (n, 40, 10), 2, outliers=1e-4
    )

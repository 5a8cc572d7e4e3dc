"""Ten kernels from many fields, which no pass was tuned on."""

import math
import zlib

import numpy as np

import lapilli as lp

from .problem import Catalogue, Problem, Scale, f32, integers, near, uniform

catalogue = Catalogue()

CRC_TABLE = np.array([zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)], np.uint32)
TREE_STEPS = 32
RADIUS = 8


@lp.kernel
def dilate(image, out):
    x, y = lp.global_id(0), lp.global_id(1)
    h, w = image.shape
    if y < h and x < w:
        brightest = 0
        for dy in range(-2, 3):
            for dx in range(-2, 3):
                if 0 <= y + dy < h and 0 <= x + dx < w:
                    brightest = max(brightest, image[y + dy, x + dx])
        out[y, x] = brightest


@catalogue.add("dilation")
def _(scale: Scale) -> Problem:
    h, w = scale.side(3000), scale.side(4000)
    return Problem(dilate, (w, h), [integers(0, 256, (h, w), np.uint8), np.zeros((h, w), np.uint8)], (h, w), 1)


@lp.kernel
def to_hsv(rgb, hsv):
    i = lp.global_id(0)
    if i < rgb.shape[0]:
        r, g, b = rgb[i, 0], rgb[i, 1], rgb[i, 2]
        high = max(r, g, b)
        spread = high - min(r, g, b)
        if spread == 0:
            hue = f32(0)
        elif high == r:
            hue = (g - b) / spread
        elif high == g:
            hue = 2 + (b - r) / spread
        else:
            hue = 4 + (r - g) / spread
        hsv[i, 0] = hue * 60 + 360 if hue < 0 else hue * 60
        hsv[i, 1] = spread / high if high > 0 else 0
        hsv[i, 2] = high


@catalogue.add("RGB to HSV")
def _(scale: Scale) -> Problem:
    n = scale.length(20_000_000)
    return Problem(to_hsv, (n,), [uniform(n, 3), np.zeros((n, 3), f32)], (n,), 1)


@lp.kernel
def stereo(left, right, disparity):
    x, y = lp.global_id(0), lp.global_id(1)
    h, w = left.shape
    if 2 <= y < h - 2 and 17 <= x < w - 2:
        best, least = 0, 1 << 30
        for d in range(16):
            cost = 0
            for dy in range(-2, 3):
                for dx in range(-2, 3):
                    cost += abs(left[y + dy, x + dx] - right[y + dy, x + dx - d])
            if cost < least:
                best, least = d, cost
        disparity[y, x] = best


@catalogue.add("stereo matching")
def _(scale: Scale) -> Problem:
    h, w = scale.side(1080), max(scale.side(1920), 24)
    left, right = integers(0, 256, (2, h, w), np.uint8)
    return Problem(stereo, (w, h), [left, right, np.zeros((h, w), np.uint8)], (h, w), 2)


@lp.kernel
def wave(before, now, speed, after):
    x, y = lp.global_id(0), lp.global_id(1)
    h, w = now.shape
    if 2 <= y < h - 2 and 2 <= x < w - 2:
        close = now[y - 1, x] + now[y + 1, x] + now[y, x - 1] + now[y, x + 1]
        far = now[y - 2, x] + now[y + 2, x] + now[y, x - 2] + now[y, x + 2]
        after[y, x] = 2 * now[y, x] - before[y, x] + speed[y, x] * (4 / 3 * close - far / 12 - 5 * now[y, x])


@catalogue.add("wave equation")
def _(scale: Scale) -> Problem:
    h, w = scale.side(5000), scale.side(7001)
    return Problem(wave, (w, h), [*uniform(3, h, w), np.zeros((h, w), f32)], (h, w), 3)


@lp.kernel
def cloth_forces(position, force, rest):
    x, y = lp.global_id(0), lp.global_id(1)
    h, w = position.shape[:2]
    if y < h and x < w:
        fx = fy = fz = f32(0)
        for dy, dx in ((-1, 0), (1, 0), (0, -1), (0, 1)):
            if 0 <= y + dy < h and 0 <= x + dx < w:
                ex = position[y + dy, x + dx, 0] - position[y, x, 0]
                ey = position[y + dy, x + dx, 1] - position[y, x, 1]
                ez = position[y + dy, x + dx, 2] - position[y, x, 2]
                pull = 1 - rest / math.sqrt(ex * ex + ey * ey + ez * ez)
                fx, fy, fz = fx + pull * ex, fy + pull * ey, fz + pull * ez
        force[y, x, 0], force[y, x, 1], force[y, x, 2] = fx, fy, fz


@catalogue.add("cloth springs")
def _(scale: Scale) -> Problem:
    h, w = scale.side(3000), scale.side(3000)
    return Problem(cloth_forces, (w, h), [uniform(h, w, 3), np.zeros((h, w, 3), f32), f32(0.1)], (h, w), 1)


@lp.kernel
def rotary(x, out):
    pair, head, token = lp.global_id(0), lp.global_id(1), lp.global_id(2)
    tokens, heads, width = x.shape
    if token < tokens and head < heads and 2 * pair < width:
        angle = f32(token) * math.exp(f32(pair) * (f32(-18.42) / width))
        a, b = x[token, head, 2 * pair], x[token, head, 2 * pair + 1]
        out[token, head, 2 * pair] = a * math.cos(angle) - b * math.sin(angle)
        out[token, head, 2 * pair + 1] = a * math.sin(angle) + b * math.cos(angle)


@catalogue.add("rotary embedding")
def _(scale: Scale) -> Problem:
    shape = (scale.length(8192), 32, 128)
    return Problem(rotary, (64, 32, shape[0]), [uniform(*shape), np.zeros(shape, f32)], shape, 1, tolerance=3e-3)


@lp.kernel
def checksums(packets, out):
    i = lp.global_id(0)
    if i < out.size:
        crc = np.uint32(0xFFFFFFFF)
        for byte in packets[i]:
            crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
        out[i] = ~crc


@catalogue.add("CRC-32")
def _(scale: Scale) -> Problem:
    packets = integers(0, 256, (scale.length(300_000), 500), np.uint8)
    is_right = near([zlib.crc32(packet) for packet in packets], 0)
    args = [packets, np.zeros(len(packets), np.uint32)]
    return Problem(checksums, (len(packets),), args, packets.shape, 1, is_right=is_right)


@lp.kernel
def page_rank(starts, sources, degrees, rank, out):
    v = lp.global_id(0)
    if v < rank.size:
        total = 0.0
        for e in range(starts[v], starts[v + 1]):
            total += rank[sources[e]] / degrees[sources[e]]
        out[v] = 0.15 / rank.size + 0.85 * total


@catalogue.add("PageRank")
def _(scale: Scale) -> Problem:
    n = scale.length(1_500_000)
    starts = np.append(0, integers(0, 24, n, np.int32).cumsum()).astype(np.int32)
    sources = integers(0, n, int(starts[-1]), np.int32)
    degrees = np.bincount(sources, minlength=n).astype(np.int32)
    return Problem(page_rank, (n,), [starts, sources, degrees, np.full(n, 1 / n), np.zeros(n)], (n,), 4)


@lp.kernel
def american_put(spot, strike, price):
    i = lp.global_id(0)
    if i < price.size:
        up, chance, discount = f32(1.03), f32(0.51), f32(0.999)
        values = lp.local.array(TREE_STEPS + 1, f32)
        lowest = spot[i] / up**TREE_STEPS
        level = lowest
        for k in range(TREE_STEPS + 1):
            values[k] = max(strike[i] - level, 0)
            level *= up * up
        for step in range(TREE_STEPS, 0, -1):
            lowest *= up
            level = lowest
            for k in range(step):
                held = discount * (chance * values[k + 1] + (1 - chance) * values[k])
                values[k] = max(held, strike[i] - level)
                level *= up * up
        price[i] = values[0]


@catalogue.add("binomial tree")
def _(scale: Scale) -> Problem:
    n = scale.length(2_000_000)
    return Problem(american_put, (n,), [*(50 + 50 * uniform(2, n)), np.zeros(n, f32)], (n,), 2)


@lp.kernel
def moving_average(x, out):
    window = lp.shared.array(256 + 2 * RADIUS, f32)
    t, i = lp.local_id(0), lp.global_id(0)
    for k in range(t, 256 + 2 * RADIUS, 256):
        j = i - t + k - RADIUS
        window[k] = x[j] if 0 <= j < x.size else 0
    lp.barrier()
    if i < x.size:
        total = f32(0)
        for k in range(2 * RADIUS + 1):
            total += window[t + k]
        out[i] = total / (2 * RADIUS + 1)


@catalogue.add("moving average")
def _(scale: Scale) -> Problem:
    n = scale.length(50_000_001)
    return Problem(moving_average, (n,), [uniform(n), np.zeros(n, f32)], (n,), 1, (256,))

"""Particles, rays and Monte Carlo."""

import math

import numpy as np

import lapilli as lp

from .problem import Catalogue, Problem, Scale, f32, integers, uniform

catalogue = Catalogue()

GROUP = 128
PARTICLE = np.dtype([("x", f32), ("y", f32), ("vx", f32), ("vy", f32), ("age", np.int32)])


@lp.kernel
def bounce(position, velocity, dt):
    i = lp.global_id(0)
    if i < position.shape[0]:
        velocity[i, 2] -= 9.81 * dt
        for axis in range(3):
            p = position[i, axis] + dt * velocity[i, axis]
            if p < 0 or p > 1:
                velocity[i, axis] *= -0.9
                p = min(max(p, 0.0), 1.0)
            position[i, axis] = p


@catalogue.add("bouncing particles")
@catalogue.add("bouncing particles, small", 3000)
def _(scale: Scale, count: int = 10_000_001) -> Problem:
    n = scale.length(count)
    return Problem(bounce, (n,), [uniform(n, 3), uniform(n, 3, seed=1) - 0.5, f32(0.01)], (n,), 0)


@lp.kernel
def drift(particles, dt):
    i = lp.global_id(0)
    if i < len(particles):
        p = particles[i]
        p["x"] += p["vx"] * dt
        p["y"] += p["vy"] * dt
        p["age"] += 1


@catalogue.add("records")
def _(scale: Scale) -> Problem:
    n = scale.length(12_000_000)
    return Problem(drift, (n,), [uniform(n, 5).view(PARTICLE).ravel(), f32(0.1)], (n,), 0, (256,))


@lp.kernel
def deposit(x, y, charge, grid):
    p = lp.global_id(0)
    if p < x.size:
        j, i = int(x[p]), int(y[p])
        s, t = x[p] - j, y[p] - i
        lp.atomic.add(grid, (i, j), charge[p] * (1 - s) * (1 - t))
        lp.atomic.add(grid, (i, j + 1), charge[p] * s * (1 - t))
        lp.atomic.add(grid, (i + 1, j), charge[p] * (1 - s) * t)
        lp.atomic.add(grid, (i + 1, j + 1), charge[p] * s * t)


@catalogue.add("charge deposit")
def _(scale: Scale) -> Problem:
    n = scale.length(4_000_000)
    args = [63 * uniform(n), 63 * uniform(n, seed=1), uniform(n, seed=2), np.zeros((65, 65), f32)]
    return Problem(deposit, (n,), args, (n, 65), 3)


@lp.kernel
def lennard_jones(atoms, energy):
    tile = lp.shared.array((GROUP, 3), f32)
    i, t = lp.global_id(0), lp.local_id(0)
    x, y, z = atoms[i, 0], atoms[i, 1], atoms[i, 2]
    total = 0.0
    for start in range(0, atoms.shape[0], GROUP):
        for axis in range(3):
            tile[t, axis] = atoms[start + t, axis]
        lp.barrier()
        for j in range(GROUP):
            dx, dy, dz = tile[j, 0] - x, tile[j, 1] - y, tile[j, 2] - z
            squared = dx * dx + dy * dy + dz * dz
            if 0 < squared < 6.25:
                inverse = 1 / (squared * squared * squared + 0.5)
                total += 4 * inverse * (inverse - 1)
        lp.barrier()
    energy[i] = total


@catalogue.add("Lennard-Jones")
def _(scale: Scale) -> Problem:
    n = GROUP * max(1, 512 // scale.shrink)
    return Problem(
        lennard_jones, (n,), [1.2 * n ** (1 / 3) * uniform(n, 3), np.zeros(n, f32)], (n,), 1, (GROUP,), outliers=0.01
    )


@lp.kernel
def trace(spheres, image):
    column, row = lp.global_id(0), lp.global_id(1)
    h, w = image.shape
    if row < h and column < w:
        dx, dy = f32(2 * column - w) / w, f32(2 * row - h) / w
        norm = math.sqrt(dx * dx + dy * dy + 1)
        dx, dy, dz = dx / norm, dy / norm, 1 / norm
        nearest, hit = f32(1e9), -1
        for k in range(spheres.shape[0]):
            cx, cy, cz, radius = spheres[k]
            along = cx * dx + cy * dy + cz * dz
            gap = along * along - (cx * cx + cy * cy + cz * cz) + radius * radius
            if gap > 0:
                distance = along - math.sqrt(gap)
                if 0 < distance < nearest:
                    nearest, hit = distance, k
        image[row, column] = 0 if hit < 0 else max(0.1, (spheres[hit, 1] - nearest * dy) / spheres[hit, 3])


@catalogue.add("ray tracing")
def _(scale: Scale) -> Problem:
    h, w = scale.side(2160), scale.side(3840)
    spheres = (uniform(64, 4) * [12, 8, 4, 0.5] + [-6, -4, 5, 0.2]).astype(f32)
    return Problem(trace, (w, h), [spheres, np.zeros((h, w), f32)], (64, h, w), 1, tolerance=1e-2, outliers=0.01)


@lp.device_func
def scene(x, y, z):
    ring = math.sqrt(x * x + z * z) - 1
    return min(math.sqrt(ring * ring + y * y) - 0.3, y + 0.8 + 0.1 * math.sin(3 * x) * math.cos(3 * z))


@lp.kernel
def march(depth):
    column, row = lp.global_id(0), lp.global_id(1)
    h, w = depth.shape
    if row < h and column < w:
        dx, dy, t = f32(column) / w - 0.5, 0.1 - f32(row) / w, f32(0)
        for _ in range(64):
            distance = scene(t * dx, 0.7 + t * dy, 0.8 * t - 3)
            if distance < 0.001 or t > 20:
                break
            t += distance
        depth[row, column] = t


@catalogue.add("ray marching")
def _(scale: Scale) -> Problem:
    h, w = scale.side(1080), scale.side(1920)
    return Problem(march, (w, h), [np.zeros((h, w), f32)], (h, w), 0, tolerance=1e-3, outliers=0.02)


@lp.device_func
def xorshift(state):
    state ^= state << 13
    state ^= state >> 17
    state ^= state << 5
    return state, f32(state >> 8) / 16777216


@lp.kernel
def darts(seeds, throws, hits):
    i = lp.global_id(0)
    if i < seeds.size:
        state, inside = seeds[i], 0
        for _ in range(throws):
            state, x = xorshift(state)
            state, y = xorshift(state)
            if x * x + y * y <= 1:
                inside += 1
        lp.atomic.add(hits, i % hits.size, inside)


@catalogue.add("Monte Carlo pi")
def _(scale: Scale) -> Problem:
    n = scale.length(2**21)
    return Problem(
        darts, (n,), [integers(1, 2**32, n, np.uint32), np.int32(100), np.zeros(8, np.int64)], (n, 8), 2, tolerance=1e-6
    )


@lp.kernel
def asian_option(seeds, days, drift, volatility, payoff):
    i = lp.global_id(0)
    if i < seeds.size:
        state, price, total = seeds[i], f32(100), 0.0
        for _ in range(days):
            state, a = xorshift(state)
            state, b = xorshift(state)
            normal = math.sqrt(-2 * math.log(1 - a)) * math.cos(2 * math.pi * b)
            price *= math.exp(drift + volatility * normal)
            total += price
        payoff[i] = max(total / days - 100, 0.0)


@catalogue.add("Asian option")
def _(scale: Scale) -> Problem:
    n = scale.length(1_000_000)
    args = [integers(1, 2**32, n, np.uint32), np.int32(60), f32(1e-4), f32(0.02), np.zeros(n, f32)]
    return Problem(asian_option, (n,), args, (n,), 4, (256,))

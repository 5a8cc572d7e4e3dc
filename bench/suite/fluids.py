"""Stencils, fluids and cellular automata."""

import math

import numpy as np

import lapilli as lp

from .problem import Catalogue, Problem, Scale, f32, integers, uniform

catalogue = Catalogue()

VELOCITY_X = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1], np.int32)
VELOCITY_Y = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1], np.int32)
WEIGHTS = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1], f32) / 36


@lp.kernel
def life(board, out):
    x, y = lp.global_id(0), lp.global_id(1)
    h, w = board.shape
    if y < h and x < w:
        neighbours = -board[y, x]
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                neighbours += board[(y + dy) % h, (x + dx) % w]
        out[y, x] = neighbours == 3 or (neighbours == 2 and board[y, x] == 1)


@catalogue.add("Life")
@catalogue.add("Life, small", 96)
def _(scale: Scale, side: int = 6000) -> Problem:
    n = scale.side(side)
    return Problem(life, (n, n), [integers(0, 2, (n, n), np.uint8), np.zeros((n, n), np.uint8)], (n, n), 1)


@lp.kernel
def lattice_boltzmann(old, new, omega):
    x, y = lp.global_id(0), lp.global_id(1)
    _, h, w = old.shape
    if y < h and x < w:
        f = lp.local.array(9, f32)
        density = ux = uy = 0.0
        for k in range(9):
            f[k] = old[k, (y - VELOCITY_Y[k]) % h, (x - VELOCITY_X[k]) % w]
            density += f[k]
            ux += f[k] * VELOCITY_X[k]
            uy += f[k] * VELOCITY_Y[k]
        ux, uy = ux / density, uy / density
        for k in range(9):
            along = 3 * (VELOCITY_X[k] * ux + VELOCITY_Y[k] * uy)
            balance = WEIGHTS[k] * density * (1 + along + 0.5 * along * along - 1.5 * (ux * ux + uy * uy))
            new[k, y, x] = f[k] + omega * (balance - f[k])


@catalogue.add("lattice Boltzmann")
def _(scale: Scale) -> Problem:
    h, w = scale.side(2000), scale.side(3000)
    args = [1 + uniform(9, h, w), np.zeros((9, h, w), f32), f32(1.2)]
    return Problem(lattice_boltzmann, (w, h), args, (h, w), 1, (32, 8))


@lp.kernel
def heat(u, out, rate):
    k, j, i = lp.global_id(0), lp.global_id(1), lp.global_id(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1 and 0 < k < u.shape[2] - 1:
        around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k] + u[i, j, k - 1] + u[i, j, k + 1]
        out[i, j, k] = u[i, j, k] + rate * (around - 6 * u[i, j, k])


@catalogue.add("heat in 3-D")
def _(scale: Scale) -> Problem:
    n = scale.side(322)
    return Problem(heat, (n, n, n), [uniform(n, n, n).astype(float), np.zeros((n, n, n)), np.float64(0.1)], (n,), 1)


@lp.device_func
def laplacian(a, y, x):
    h, w = a.shape
    return a[y - 1, x] + a[(y + 1) % h, x] + a[y, x - 1] + a[y, (x + 1) % w] - 4 * a[y, x]


@lp.kernel
def gray_scott(u, v, next_u, next_v, feed, kill):
    x, y = lp.global_id(0), lp.global_id(1)
    if y < u.shape[0] and x < u.shape[1]:
        reaction = u[y, x] * v[y, x] * v[y, x]
        next_u[y, x] = u[y, x] + 0.16 * laplacian(u, y, x) - reaction + feed * (1 - u[y, x])
        next_v[y, x] = v[y, x] + 0.08 * laplacian(v, y, x) + reaction - (feed + kill) * v[y, x]


@catalogue.add("reaction-diffusion")
def _(scale: Scale) -> Problem:
    n = scale.side(4097)
    args = [uniform(n, n), uniform(n, n, seed=1), np.zeros((n, n), f32), np.zeros((n, n), f32), f32(0.03), f32(0.06)]
    return Problem(gray_scott, (n, n), args, (n, n), 3)


@lp.kernel
def advect(dye, velocity, out, dt):
    x, y = lp.global_id(0), lp.global_id(1)
    h, w = dye.shape
    if y < h and x < w:
        u = min(max(x - dt * velocity[y, x, 0], 0.0), w - 1.5)
        v = min(max(y - dt * velocity[y, x, 1], 0.0), h - 1.5)
        j, i = math.floor(u), math.floor(v)
        s, t = u - j, v - i
        out[y, x] = (1 - t) * ((1 - s) * dye[i, j] + s * dye[i, j + 1]) + t * (
            (1 - s) * dye[i + 1, j] + s * dye[i + 1, j + 1]
        )


@catalogue.add("advection")
def _(scale: Scale) -> Problem:
    n = scale.side(4096)
    args = [uniform(n, n), uniform(n, n, 2) - 0.5, np.zeros((n, n), f32), f32(3)]
    return Problem(advect, (n, n), args, (n, n), 2, tolerance=2e-3)


@lp.kernel
def red_black(p, source, colour):
    x, y = lp.global_id(0), lp.global_id(1)
    if 0 < y < p.shape[0] - 1 and 0 < x < p.shape[1] - 1 and (x + y) % 2 == colour:
        p[y, x] = 0.25 * (p[y - 1, x] + p[y + 1, x] + p[y, x - 1] + p[y, x + 1] - source[y, x])


@catalogue.add("red-black relaxation")
def _(scale: Scale) -> Problem:
    n = scale.side(5002)
    return Problem(red_black, (n, n), [uniform(n, n), uniform(n, n, seed=1), np.int32(1)], (n, n), 0, (16, 16))

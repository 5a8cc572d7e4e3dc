"""The kernels of `tiles.py`, in Triton."""

import triton
import triton.language as tl


@triton.jit
def product(a, b, c, n):
    i, j = tl.program_id(1) * 128 + tl.arange(0, 128)[:, None], tl.program_id(0) * 128 + tl.arange(0, 128)[None, :]
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, n, 32):
        k = start + tl.arange(0, 32)
        left = tl.load(a + i * n + k[None, :], (i < n) & (k[None, :] < n), 0)
        total += tl.dot(left, tl.load(b + k[:, None] * n + j, (k[:, None] < n) & (j < n), 0))
    tl.store(c + i * n + j, total, (i < n) & (j < n))


@triton.jit
def softmax(x, out, n, width: tl.constexpr):
    start, j = tl.program_id(0) * n, tl.arange(0, width)
    row = tl.load(x + start + j, j < n, -float("inf"))
    shares = tl.exp(row - tl.max(row, 0))
    tl.store(out + start + j, shares / tl.sum(shares, 0), j < n)


@triton.jit
def layer_norm(x, gain, bias, out, n, width: tl.constexpr):
    start, j = tl.program_id(0) * n, tl.arange(0, width)
    row = tl.load(x + start + j, j < n, 0)
    centred = tl.where(j < n, row - tl.sum(row, 0) / n, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, 0) / n + 1e-5)
    tl.store(out + start + j, centred * scale * tl.load(gain + j, j < n) + tl.load(bias + j, j < n), j < n)

"""The suite's inputs, and NumPy's answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels import BINS, ESCAPE_TURNS, GROUP, TILE

f32 = np.float32


@dataclass
class Problem:
    name: str
    kernel: str
    extent: tuple[int, ...]
    """Axis 0 is the fastest."""
    args: list[Any]
    sizes: tuple[int, ...]
    """What CUDA C is given in place of shapes."""
    output: int
    """The argument that holds the answer after one launch."""
    is_right: Callable[[Any], bool]
    flops: float = 0
    """If given, the kernel is measured against peak arithmetic rather than bandwidth."""
    uses_groups: bool = False
    is_affine: bool = True

    @property
    def group(self) -> tuple[int, ...]:
        return (GROUP,) if len(self.extent) == 1 else (TILE, TILE)

    @property
    def groups(self) -> tuple[int, ...]:
        return tuple(-(-size // local) for size, local in zip(self.extent, self.group, strict=True))

    @property
    def traffic(self) -> int:
        """The bytes that must move at the least."""
        arrays = [arg for arg in self.args if isinstance(arg, np.ndarray)]
        return sum(array.nbytes for array in arrays) + (arrays[-1].nbytes if self.kernel == "saxpy" else 0)


def near(expected: Any, tolerance: float = 1e-4, rows: Any = ...) -> Callable[[Any], bool]:
    return lambda got: bool(np.allclose(got[rows], expected, rtol=tolerance, atol=tolerance))


def uniform(*shape: int) -> Any:
    return np.random.default_rng(shape).random(shape, f32)


def saxpy(name: str, n: int) -> Problem:
    x, y = uniform(n), uniform(n)[::-1].copy()
    return Problem(name, "saxpy", (n,), [f32(2), x, y], (n,), 2, near(2 * x + y))


def stencil(name: str, n: int) -> Problem:
    a = uniform(n, n)
    expected = 0.2 * (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
    return Problem(name, "stencil", (n, n), [a, np.zeros_like(a)], (n, n), 1, near(expected, rows=np.s_[1:-1, 1:-1]))


def transpose(name: str, n: int) -> Problem:
    a = uniform(n, n)
    return Problem(name, "transpose", (n, n), [a, np.zeros_like(a)], (n, n), 1, near(a.T, 0))


def product(name: str, kernel: str, n: int) -> Problem:
    a, b = uniform(n, n), uniform(n, n).T.copy()
    return Problem(
        name, kernel, (n, n), [a, b, np.zeros_like(a)], (n,), 2, near(a @ b), 2 * n**3, kernel == "tiled_product"
    )


def by_groups(name: str, kernel: str, n: int) -> Problem:
    x = uniform(n)
    rows = np.pad(x, (0, -n % GROUP)).reshape(-1, GROUP)
    expected = rows.cumsum(1).ravel()[:n] if kernel == "scan" else rows.sum(1)
    return Problem(name, kernel, (n,), [x, np.zeros_like(expected)], (n,), 1, near(expected), uses_groups=True)


def histogram(name: str, n: int) -> Problem:
    values = np.random.default_rng(0).integers(0, BINS, n, np.int32)
    is_right = near(np.bincount(values, minlength=BINS), 0)
    return Problem(name, "histogram", (n,), [values, np.zeros(BINS, np.int32)], (n,), 1, is_right, is_affine=False)


def sparse_product(name: str, rows: int) -> Problem:
    random = np.random.default_rng(0)
    lengths = random.integers(8, 25, rows)
    starts = np.append(0, lengths.cumsum()).astype(np.int32)
    columns = ((np.arange(rows).repeat(lengths) + random.integers(-500, 500, starts[-1])) % rows).astype(np.int32)
    values, x = uniform(int(starts[-1])), uniform(rows)
    is_right = near(np.add.reduceat(values * x[columns], starts[:-1]))
    args = [starts, columns, values, x, np.zeros_like(x)]
    return Problem(name, "sparse_product", (rows,), args, (rows,), 4, is_right, is_affine=False)


def mandelbrot(name: str, n: int) -> Problem:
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

    return Problem(
        name, "mandelbrot", (n, n), [step, np.zeros((n, n), np.int32)], (n, n), 1, is_right, 8 * counts.mean() * n * n
    )


def n_body(name: str, n: int) -> Problem:
    bodies, sample = uniform(n, 4), slice(None, None, max(1, n // 64))
    offsets = bodies[None, :, :3].astype(float) - bodies[sample, None, :3]
    expected = (offsets * (bodies[:, 3] * ((offsets**2).sum(2) + 0.01) ** -1.5)[..., None]).sum(1)

    def is_right(got: Any) -> bool:
        return bool(abs(got[sample] - expected).max() < 1e-3 * abs(expected).max())

    return Problem(name, "n_body", (n,), [bodies, np.zeros((n, 3), f32)], (n,), 1, is_right, 20 * n * n)


def black_scholes(name: str, n: int, kind: Any) -> Problem:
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
    return Problem(name, "black_scholes", (n,), args, (n,), 5, near(call, rows=sample))


def suite(shrink: int = 1, only: str = "") -> Iterator[Problem]:
    """`shrink` divides each side of a square, and its square divides a length. `only` is part of a name."""
    long, side, matrix = 2**26 // shrink**2, 8192 // shrink, 2048 // min(shrink, 32)
    makers: list[tuple[Any, ...]] = [
        ("saxpy", saxpy, long),
        ("saxpy, odd size", saxpy, long - 12345 // shrink),
        ("stencil", stencil, side),
        ("stencil, odd size", stencil, side - 11),
        ("transpose", transpose, side),
        ("transpose, odd size", transpose, side - 11),
        ("naive product", product, "naive_product", matrix),
        ("naive product, odd size", product, "naive_product", matrix - 11),
        ("tiled product", product, "tiled_product", matrix),
        ("tiled product, odd size", product, "tiled_product", matrix - 11),
        ("tree reduction", by_groups, "tree_reduction", long - 77),
        ("subgroup reduction", by_groups, "subgroup_reduction", long - 77),
        ("scan", by_groups, "scan", long - 77),
        ("histogram", histogram, long // 16 + 3),
        ("sparse product", sparse_product, long // 32 + 3),
        ("Mandelbrot", mandelbrot, side // 2 + 3),
        ("n-body", n_body, 2**16 // shrink + 3),
        ("Black-Scholes, float32", black_scholes, long // 4 + 3, np.float32),
        ("Black-Scholes, float64", black_scholes, long // 4 + 3, np.float64),
    ]
    return (make(name, *args) for name, make, *args in makers if any(part in name for part in only.split("|")))

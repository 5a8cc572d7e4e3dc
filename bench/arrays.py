"""Times array operations beside CuPy, and prints the table of `docs/performance.md`."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

import lapilli as lp

ELEMENTS = 2**26
ROUNDS = 7


def formula(a: Any, b: Any) -> Any:
    return a * b + a * 2


fused = lp.dpjit(formula)

# Each takes the module and two arrays, whose shape is given, and is run this many times in a round.
OPERATIONS: dict[str, tuple[Callable[..., Any], tuple[int, ...], int]] = {
    "`a + b`": (lambda xp, a, b: a + b, (ELEMENTS,), 50),
    "`a * 2`": (lambda xp, a, b: a * 2, (ELEMENTS,), 50),
    "`a > b`": (lambda xp, a, b: a > b, (ELEMENTS,), 50),
    "`sqrt(a)`": (lambda xp, a, b: xp.sqrt(a), (ELEMENTS,), 50),
    "`exp(a)`": (lambda xp, a, b: xp.exp(a), (ELEMENTS,), 50),
    "`sin(a)`": (lambda xp, a, b: xp.sin(a), (ELEMENTS,), 50),
    "`a - b[0]`, 8192 square": (lambda xp, a, b: a - b[0], (8192, 8192), 50),
    "`a.sum()`": (lambda xp, a, b: a.sum(), (ELEMENTS,), 100),
    "`a.sum(0)`, 8192 square": (lambda xp, a, b: a.sum(0), (8192, 8192), 50),
    "`a.cumsum()`": (lambda xp, a, b: a.cumsum(), (ELEMENTS,), 30),
    "`a * b + a * 2` under `@dpjit`": (lambda xp, a, b: (fused if xp is lp else formula)(a, b), (ELEMENTS,), 30),
    "`a + b`, 16 elements": (lambda xp, a, b: a + b, (16,), 3000),
    "`a @ b`, 2048 square": (lambda xp, a, b: a @ b, (2048, 2048), 30),
}
WAITS = {lp: lp.synchronize, cupy: cupy.cuda.Device().synchronize}


def seconds(module: Any, operation: Callable[..., Any], arrays: list[Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        operation(module, *arrays)
    WAITS[module]()
    return (time.perf_counter() - start) / count


def main() -> None:
    print(f"{lp.get_device().name}\n\n| float32 | Lapilli, µs | over CuPy |\n|---|---|---|")
    values = np.random.default_rng(0).random((2, ELEMENTS), np.float32)
    for name, (operation, shape, count) in OPERATIONS.items():
        host = [row[: np.prod(shape)].reshape(shape) for row in values]
        arrays = {module: list(map(module.asarray, host)) for module in WAITS}
        ours, theirs = (module.asnumpy(operation(module, *own)) for module, own in arrays.items())
        np.testing.assert_allclose(ours.ravel()[::101], theirs.ravel()[::101], rtol=1e-3)
        rounds = [[seconds(module, operation, own, count) for module, own in arrays.items()] for _ in range(ROUNDS)]
        own_time, other_time = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {name} | {1e6 * own_time:.3g} | {own_time / other_time:.2f} |", flush=True)


if __name__ == "__main__":
    main()

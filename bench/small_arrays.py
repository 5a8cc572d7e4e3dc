"""Times operations on arrays of 64 by 64 beside NumPy's, where the cost of a call shows more than that of its kernels.

Run it with `LAPILLI_DEVICE=cpu`. On a GPU it times how long a call takes to queue its work.
"""

import itertools
import statistics
import timeit
from typing import Any

import numpy as np

import lapilli as lp

ROWS = """
a + b; a * 2; a > b; xp.exp(a); xp.sqrt(a); -a; a * b + a; xp.where(m, a, b); a - u; c.__iadd__(b); np.exp(a); a[1:] - a[:-1]
a.sum(); a.sum(0); a.max(1); a.mean(); a.argmax(); a.cumsum(); a.std(); float(a.sum())
a[3, 4]; a[1:]; a[:, 2]; a.T; a.reshape(-1)
a.copy(); a.astype(np.float64); a.T.copy(); xp.zeros((64, 64)); xp.empty((64, 64)); xp.concatenate([a, b])
"""
NEVER_REPEATED = "a * next(numbers)"
CALLS, ROUNDS = 100, 40


def bound(module: Any, text: str) -> Any:
    a, b = np.random.default_rng(0).random((2, 64, 64), np.float32)
    operands = {name: module.array(value) for name, value in {"a": a, "b": b, "c": b, "u": a[0], "m": a > 0.5}.items()}
    return eval(f"lambda: {text}", operands | {"xp": module, "np": np, "numbers": itertools.count(0.5)})


def row(text: str) -> float:
    """Prints the row, and gives its ratio."""
    functions = [bound(module, text) for module in (lp, np)]
    rounds = [[timeit.timeit(function, number=CALLS) / CALLS for function in functions] for _ in range(ROUNDS)]
    ours, numpys = map(min, zip(*rounds, strict=True))
    print(f"| `{text.replace('xp.', '')}` | {1e6 * ours:.2f} | {ours / numpys:.1f} |")
    return float(ours / numpys)


if __name__ == "__main__":
    print(f"| {lp.get_device().name} | Lapilli, µs | over NumPy |\n|---|---|---|")
    ratios = [row(text) for text in ROWS.strip().replace("\n", "; ").split("; ")]
    print(f"| Geometric mean | | {statistics.geometric_mean(ratios):.2f} |")
    row(NEVER_REPEATED)

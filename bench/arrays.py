"""Times array expressions beside CuPy, and prints the table of `docs/performance.md`.

With no GPU or no CuPy, it runs beside NumPy on small arrays. Arguments choose the rows whose text holds one of them.
"""

import functools
import importlib.util
import math
import statistics
import sys
import time
from typing import Any

import numpy as np

import lapilli as lp

IS_FULL = lp.get_device().is_gpu and importlib.util.find_spec("cupy") is not None
peer = importlib.import_module("cupy" if IS_FULL else "numpy")
WAITS = {lp: lp.synchronize, peer: peer.cuda.Device().synchronize if IS_FULL else lambda: None}

SIDE = 4096 if IS_FULL else 128
ROUNDS, SECONDS_IN_ROUND = 5, 0.01
DEADLINE = 33
"""No row starts after this many seconds. The rows that CuPy takes longest to compile come last."""

RANDOM = np.random.default_rng(0)
OPERANDS = {
    "a": lambda: RANDOM.random(4 * SIDE**2, np.float32),
    "b": lambda: on_host("a")[::-1].copy(),
    "v": lambda: on_host("a")[: SIDE**2],
    "m": lambda: on_host("v").reshape(SIDE, SIDE),
    "u": lambda: on_host("a")[:SIDE],
    "s": lambda: on_host("a")[:256],
    "p": lambda: on_host("a")[: 3 * SIDE**2 // 4].reshape(-1, 3),
    "batch": lambda: on_host("v").reshape(-1, 32, 32),
    "half": lambda: (on_host("m") / 8).astype(np.float16),
    "double": lambda: on_host("m").astype(np.float64),
    "z": lambda: (on_host("a")[: 2 * SIDE**2] - 0.5).view(np.complex64),
    "zm": lambda: on_host("z").reshape(SIDE, SIDE),
    "rows": lambda: RANDOM.permutation(SIDE),
    "indices": lambda: RANDOM.integers(0, SIDE**2, SIDE**2),
    "labels": lambda: (on_host("v") * 1000).astype(np.int32),
    "table": lambda: np.sort(on_host("a")[: 16 * SIDE]),
}
ORDINARY = """
a + b; a * 2; a > b; xp.exp(a); xp.where(a > b, a, b); m - u; m.T.copy(); m[1:] - m[:-1]; xp.concatenate([v, v])
a.sum(); m.sum(0); m.max(1); m.std(1); v.argmax(); v.cumsum(); xp.linalg.norm(p, axis=1)
m[rows]; v[indices]; v[v > 0.5]; xp.zeros(256); float(s[3]); s.sum(); s + s
m @ m; m @ u; p.T @ p; batch @ batch; xp.einsum("ij,ij->i", m, m)
xp.searchsorted(table, v); xp.bincount(labels); xp.histogram(v, 100, (0, 1))[0]; xp.pad(m, 2)
"""
TABLES = {
    "Sorts and Fourier transforms": """
xp.sort(a); xp.argsort(v, kind="stable"); xp.sort(m); xp.sort(u); xp.fft.fft(z); xp.fft.fft(zm); xp.fft.fft2(zm); xp.fft.rfft(m)
xp.fft.fft(zm[:, :100])
""",
    "Products in float16 and float64": "half @ half; double @ double",
    "Ordinary expressions": ORDINARY + "xp.unique(labels); xp.median(m, 1); fused(a, b)",
}


def formula(a: Any, b: Any) -> Any:
    return a * b + a * 2


@functools.cache
def on_host(name: str) -> Any:
    return OPERANDS[name]()


@functools.cache
def operand(module: Any, name: str) -> Any:
    if name == "fused":
        return lp.dpjit(formula) if module is lp else formula
    return module.asarray(on_host(name))


def bound(module: Any, text: str) -> Any:
    names = [name for name in compile(text, "<row>", "eval").co_names if name in (*OPERANDS, "fused")]
    return eval(f"lambda: {text}", {"xp": module} | {name: operand(module, name) for name in names})


def seconds(module: Any, function: Any, count: int) -> float:
    WAITS[module]()
    start = time.perf_counter()
    for _ in range(count):
        function()
    WAITS[module]()
    return (time.perf_counter() - start) / count


def sample(module: Any, result: Any) -> Any:
    """Some of the elements, on the host."""
    flat = module.asarray(result).reshape(-1)
    part = flat[:: max(1, flat.size >> 16) | 1]
    return part if module is np else module.asnumpy(part)


def measure(text: str) -> tuple[float, float, float]:
    """The seconds of a call here and in the peer, and of the first call here. The results must agree."""
    functions = {module: bound(module, text) for module in WAITS}
    first = seconds(lp, functions[lp], 1)
    ours, theirs = (function() for function in functions.values())
    assert np.shape(ours) == np.shape(theirs), "the shapes differ"
    ours, theirs = sample(lp, ours), sample(peer, theirs)
    if theirs.dtype.kind in "fc":
        tolerance = 1e-2 if theirs.dtype == np.float16 else 1e-3
        np.testing.assert_allclose(ours, theirs, tolerance, 1e-5 * float(abs(theirs).max()))
    else:
        np.testing.assert_array_equal(ours, theirs)
    counts = {module: math.ceil(SECONDS_IN_ROUND / seconds(module, own, 2)) for module, own in functions.items()}
    rounds = [[seconds(module, own, counts[module]) for module, own in functions.items()] for _ in range(ROUNDS)]
    own_time, other_time = map(statistics.median, zip(*rounds, strict=True))
    return own_time, other_time, first


def main() -> int:
    start, failures = time.perf_counter(), 0
    print(f"{lp.get_device().name}, beside {peer.__name__}, with matrices of {SIDE} by {SIDE}")
    (lp.ones(4, np.int8) + 1).asnumpy()
    for title, rows in TABLES.items():
        print(f"\n| {title} | Lapilli, µs | over {peer.__name__} | First call, ms |\n|---|---|---|---|")
        ratios = []
        for text in map(str.strip, rows.strip().replace("\n", ";").split(";")):
            if sys.argv[1:] and not any(word in text for word in sys.argv[1:]):
                continue
            try:
                if time.perf_counter() - start > DEADLINE:
                    raise TimeoutError("no time was left: run this row by name")
                own_time, other_time, first = measure(text)
                ratios.append(own_time / other_time)
                cells = f"{1e6 * own_time:.4g} | {ratios[-1]:.2f} | {1e3 * first:.0f}"
            except Exception as error:
                failures, cells = failures + 1, f"{type(error).__name__}: {' '.join(str(error).split())[:300]} | |"
            print(f"| `{text.replace('xp.', '')}` | {cells} |", flush=True)
        if ratios:
            print(
                f"| Geometric mean | | {statistics.geometric_mean(ratios):.2f} | |\n| Worst | | {max(ratios):.2f} | |"
            )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())

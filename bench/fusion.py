"""Times whole programs under `@dpjit` beside CuPy, and with `--torch`, beside `torch.compile`.

Without CuPy, the peer is NumPy and the arrays are small, which only shows that the programs run.
"""

import argparse
import functools
import importlib.util
import statistics
import time
import types
from collections.abc import Callable
from typing import Any

import numpy as np

import lapilli as lp
from lapilli import _native

ROUNDS, CALLS = 5, 40
TUNING_SECONDS = 0.4

xp: Any = np
"""Each peer gets a copy of a program in which this is its own module."""


def softmax(x):
    e = xp.exp(x - xp.amax(x, axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def layer_norm(x, gain, bias):
    centred = x - x.mean(axis=1, keepdims=True)
    variance = (centred * centred).mean(axis=1, keepdims=True)
    return centred / xp.sqrt(variance + 1e-5) * gain + bias


def stencil(x):
    return 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])


def squared_distance(a, b):
    return ((a - b) ** 2).sum()


def row_norms(p):
    return xp.sqrt((p * p).sum(axis=1))


def log_sum_exp(x):
    top = xp.amax(x, axis=1)
    return top + xp.log(xp.exp(x - top[:, None]).sum(axis=1))


def cosines(a, b):
    return (a * b).sum(axis=1) / xp.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))


def standardised_columns(x):
    centred = x - x.mean(axis=0)
    return centred / xp.sqrt((centred * centred).mean(axis=0))


def total_variation(x):
    return (abs(x[1:, 1:] - x[:-1, 1:]) + abs(x[1:, 1:] - x[1:, :-1])).sum()


def rms_norm(x, gain):
    return x * gain / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-6)


def programs(side: int) -> list[tuple[Callable[..., Any], list[tuple[int, ...]]]]:
    """Each program with the shapes of its float32 arguments, which are full size for a side of 4096."""
    square, area = (side, side), side * side
    return [
        (softmax, [square]),
        (layer_norm, [square, (side,), (side,)]),
        (stencil, [square]),
        (squared_distance, [(2 * area,)] * 2),
        (row_norms, [(area // 4, 3)]),
        (log_sum_exp, [(side // 8, 12 * side + 1105)]),
        (cosines, [(area // 128, 128)] * 2),
        (standardised_columns, [(4 * side, side // 4)]),
        (total_variation, [square]),
        (rms_norm, [(8, side // 2, 1000), (1000,)]),
    ]


def with_module(program: Any, module: Any) -> Any:
    return types.FunctionType(program.__code__, globals() | {"xp": module})


def seconds(call: Callable[[], Any], wait: Callable[[], Any], count: int = CALLS) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return (time.perf_counter() - start) / count


def tune(call: Callable[[], Any], limit: float) -> None:
    deadline, activity = time.perf_counter() + limit, None
    while activity != (activity := _native.tuning_activity()) and time.perf_counter() < deadline:
        seconds(call, lp.synchronize, 4 * CALLS)


def row(program: Any, host: list[Any], peer: Any, torch: Any, tuning: float) -> str:
    ours = functools.partial(lp.dpjit(with_module(program, lp)), *map(lp.asarray, host))
    theirs = functools.partial(with_module(program, peer), *map(peer.asarray, host))
    timed = [(ours, lp.synchronize), (theirs, (lambda: None) if peer is np else peer.cuda.Device().synchronize)]
    if torch:
        place = "cpu" if peer is np else "cuda"
        tensors = [torch.from_numpy(array).to(place) for array in host]
        compiled = functools.partial(torch.compile(with_module(program, torch), dynamic=False), *tensors)
        compiled()
        timed.append((compiled, getattr(torch, place).synchronize))
    first = seconds(ours, lp.synchronize, 1)
    tune(ours, tuning)
    got, expected = ours().asnumpy(), getattr(peer, "asnumpy", np.asarray)(theirs())
    np.testing.assert_allclose(got.ravel()[::37], expected.ravel()[::37], 1e-3, 1e-4 * abs(expected.flat[:99]).max())
    rounds = [[seconds(*each) for each in timed] for _ in range(ROUNDS)]
    own, *others = map(statistics.median, zip(*rounds, strict=True))
    queueing = seconds(ours, lambda: None, 8)
    with lp.profile() as profile:
        ours()
    launches = sum(" over " in what for what, _ in profile.events)
    ratios = " | ".join(f"{own / other:.2f}" for other in others)
    return f"{1e6 * own:.1f} | {ratios} | {launches} | {1e6 * queueing:.1f} | {1e3 * first:.0f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", action="store_true", help="also time torch.compile, which takes seconds a program")
    parser.add_argument("--tuning", type=float, default=TUNING_SECONDS, help="the most seconds to tune each program")
    parser.add_argument("names", nargs="*", help="the programs to time; by default, all")
    options = parser.parse_args()
    is_full = lp.get_device().is_gpu and importlib.util.find_spec("cupy") is not None
    peer = importlib.import_module("cupy") if is_full else np
    torch = importlib.import_module("torch") if options.torch else None
    peers = ["CuPy" if is_full else "NumPy", *["`torch.compile`"] * options.torch]
    columns = ["float32", "Lapilli, µs", *(f"over {name}" for name in peers), "Launches", "Host, µs", "First call, ms"]
    print(f"{lp.get_device().name}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    side, failures = 4096 if is_full else 128, 0
    chosen = [own for own in programs(side) if own[0].__name__ in options.names or not options.names]
    # Every argument is a stretch of one array, since making random numbers would take longer than the timing.
    values = np.random.default_rng(0).random(max(np.prod(shapes[0]) for _, shapes in chosen) + 64, np.float32)
    for program, shapes in chosen:
        host = [values[16 * at :][: np.prod(shape)].reshape(shape) for at, shape in enumerate(shapes)]
        try:
            cells = row(program, host, peer, torch, options.tuning)
        except Exception as error:
            cells, failures = f"failed: {error!r:.300}", failures + 1
        print(f"| {program.__name__.replace('_', ' ')}, {shapes[0]} | {cells} |", flush=True)
    return failures


if __name__ == "__main__":
    raise SystemExit(main())

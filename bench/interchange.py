"""Times saxpy on PyTorch's and CuPy's arrays beside our own, on an NVIDIA GPU."""

import statistics
from typing import Any

import cupy
import numpy as np
import torch

import lapilli as lp
from lapilli._tools.warm_up import until_tuned
from run import elapsed
from suite.classic import saxpy
from suite.problem import uniform

ROUNDS = 21


def milliseconds(size: int, x: object, y: object) -> float:
    def launch() -> None:
        saxpy.forall(size)(np.float32(2), x, y)
        lp.synchronize()

    until_tuned(lambda: [launch() for _ in range(ROUNDS)])
    return 1e3 * statistics.median(elapsed(launch) for _ in range(ROUNDS))


def lent(values: Any) -> lp.ndarray:
    array = lp.asarray(values)
    torch.as_tensor(array, device="cuda")
    return array


MAKERS = {
    "ours": lp.asarray,
    "ours, once lent": lent,
    "PyTorch's": lambda values: torch.as_tensor(values, device="cuda"),
    "CuPy's": cupy.asarray,
}
print("| A launch and its wait, ms |", " | ".join(MAKERS), "|")
print("|---" * (1 + len(MAKERS)) + "|")
for bits in 10, 26:
    x, y = uniform(2, 2**bits)
    times = (milliseconds(2**bits, make(x), make(y)) for make in MAKERS.values())
    print(f"| saxpy of 2**{bits} elements |", " | ".join(f"{time:.3f}" for time in times), "|")

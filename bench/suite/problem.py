"""What the benchmark knows of a kernel: its launch, its inputs, and how to tell that its answer is right."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import lapilli as lp

f32 = np.float32

CUDA_GROUPS = {1: (256,), 2: (16, 16), 3: (32, 4, 2)}


@dataclass
class Problem:
    kernel: lp.Kernel
    extent: tuple[int, ...]
    """Axis 0 is the fastest."""
    args: list[Any]
    sizes: tuple[int, ...]
    """What CUDA C is given in place of shapes."""
    output: int
    """The argument that holds the answer after one launch."""
    group: tuple[int, ...] | None = None
    """Without it, Lapilli's launch is `forall`, and the peers get a usual group."""
    is_right: Callable[[Any], bool] | None = None
    """Compares an answer with NumPy's. Without it, the answer is compared with CUDA C's or the simulator's."""
    tolerance: float | None = None
    """As a share of the largest element. By default it is 1e-4 for floats, and integers must be equal."""
    outliers: float = 0
    """The share of elements that may differ, where a last bit decides a branch or a rounding."""
    views: dict[int, Any] = field(default_factory=dict)
    """An index to apply to an argument. CUDA C gets the whole array, and does that arithmetic itself."""
    suffix: str = ""
    """Tells apart the instances of a template in CUDA C."""
    name: str = ""

    @property
    def local(self) -> tuple[int, ...]:
        return self.group or CUDA_GROUPS[len(self.extent)]

    @property
    def groups(self) -> tuple[int, ...]:
        return tuple(-(-size // local) for size, local in zip(self.extent, self.local, strict=True))

    def agrees(self, got: Any, expected: Any) -> bool:
        if got.dtype.names:
            return all(self.agrees(got[name], expected[name]) for name in got.dtype.names)
        if got.dtype.kind in "fc" or self.tolerance:
            matches = abs(got - expected) <= (self.tolerance or 1e-4) * abs(expected).max()
        else:
            matches = got == expected
        return bool(1 - matches.mean() <= self.outliers)


@dataclass(frozen=True)
class Scale:
    """Shrinks the problems, for tests and for the CPU."""

    shrink: int

    def side(self, full: int) -> int:
        return max(full // self.shrink, min(full, 5))

    def length(self, full: int) -> int:
        return max(full // self.shrink**2, min(full, 5))


Maker = Callable[..., Problem]


class Catalogue:
    """The problems of one family, by name. Inputs are made only when they are asked for."""

    def __init__(self) -> None:
        self.makers: dict[str, Callable[[Scale], Problem]] = {}

    def add(self, name: str, *args: Any) -> Callable[[Maker], Maker]:
        def register(make: Maker) -> Maker:
            self.makers[name] = lambda scale: make(scale, *args)
            return make

        return register


def near(expected: Any, tolerance: float = 1e-4, rows: Any = ...) -> Callable[[Any], bool]:
    return lambda got: bool(np.allclose(got[rows], expected, rtol=tolerance, atol=tolerance))


def uniform(*shape: int, seed: int = 0) -> Any:
    return np.random.default_rng((*shape, seed) if seed else shape).random(shape, f32)


def integers(low: int, high: int, shape: Any, dtype: Any, seed: int = 0) -> Any:
    return np.random.default_rng(seed).integers(low, high, shape, dtype)

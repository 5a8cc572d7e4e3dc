"""Measures the error of each math function against mpmath. Run it to print the table of `docs/language.md`."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np
from mpmath import mp, mpf
from numpy.typing import NDArray

import lapilli as lp

Floats = NDArray[Any]


@dataclass
class Case:
    function: Callable[..., Any]
    exact: Callable[..., Any]
    ranges: list[tuple[float, float]]
    """For each argument, where half of the samples lie. The others are spread over every exponent."""
    bound: float = 4


def _real_cube_root(x: Any) -> Any:
    return mp.sign(x) * mp.cbrt(abs(x))


def _log_gamma(x: Any) -> Any:
    # Between the negative poles it crosses zero, where no relative bound can hold.
    return mp.loggamma(x) if x > 0 else mp.nan


CASES = {
    "/": Case(lambda a, b: a / b, lambda a, b: a / b, [(-9, 9), (-9, 9)], 0.5),
    "sqrt": Case(math.sqrt, mp.sqrt, [(0, 100)], 0.5),
    "cbrt": Case(math.cbrt, _real_cube_root, [(-100, 100)], 2),
    "hypot": Case(math.hypot, mp.hypot, [(-9, 9), (-9, 9)]),
    "exp": Case(math.exp, mp.exp, [(-90, 90)]),
    "exp2": Case(math.exp2, lambda x: mpf(2) ** x, [(-130, 130)]),
    "expm1": Case(math.expm1, mp.expm1, [(-3, 3)]),
    "log": Case(math.log, mp.log, [(0, 4)]),
    "log2": Case(math.log2, lambda x: mp.log(x, 2), [(0, 4)]),
    "log10": Case(math.log10, mp.log10, [(0, 4)]),
    "log1p": Case(math.log1p, mp.log1p, [(-1, 3)]),
    "pow": Case(math.pow, mp.power, [(0, 3), (-80, 80)]),
    "sin": Case(math.sin, mp.sin, [(-50, 50)]),
    "cos": Case(math.cos, mp.cos, [(-50, 50)]),
    "tan": Case(math.tan, mp.tan, [(-50, 50)]),
    "asin": Case(math.asin, mp.asin, [(-1, 1)]),
    "acos": Case(math.acos, mp.acos, [(-1, 1)]),
    "atan": Case(math.atan, mp.atan, [(-4, 4)]),
    "atan2": Case(math.atan2, mp.atan2, [(-4, 4), (-4, 4)]),
    "sinh": Case(math.sinh, mp.sinh, [(-4, 4)]),
    "cosh": Case(math.cosh, mp.cosh, [(-4, 4)]),
    "tanh": Case(math.tanh, mp.tanh, [(-3, 3)]),
    "asinh": Case(math.asinh, mp.asinh, [(-4, 4)]),
    "acosh": Case(math.acosh, mp.acosh, [(1, 4)]),
    "atanh": Case(math.atanh, mp.atanh, [(-1, 1)]),
    "erf": Case(math.erf, mp.erf, [(-4, 4)], 16),
    "erfc": Case(math.erfc, mp.erfc, [(-2, 26)], 16),
    "gamma": Case(math.gamma, mp.gamma, [(-36, 36)], 16),
    "lgamma": Case(math.lgamma, _log_gamma, [(0, 16)], 16),
}
_SATURATING = {"exp", "exp2", "expm1", "sinh", "cosh", "tanh", "erf", "erfc", "gamma"}


@lp.kernel
def _apply(function: Any, out: Any, x: Any, y: Any) -> None:
    i = lp.global_id(0)
    out[i] = function(x[i]) if y is None else function(x[i], y[i])


def on_device(function: Callable[..., Any], *args: Floats) -> Floats:
    out = np.empty_like(args[0])
    _apply.forall(out.size)(function, out, *args, *[None] * (2 - len(args)))
    return out


def _samples(name: str, dtype: Any, count: int) -> list[Floats]:
    random, info, args = np.random.default_rng(0), np.finfo(dtype), []
    for position, (low, high) in enumerate(CASES[name].ranges):
        largest = 9.5 if name in _SATURATING or (name, position) == ("pow", 1) else info.maxexp - 0.01
        exponents = np.concatenate(
            [random.uniform(info.minexp, largest, count // 4), random.uniform(-9, min(largest, 24), count // 4)]
        )
        spread = np.exp2(exponents) * random.choice([1, -1] if low < 0 else [1], exponents.size)
        args.append(np.concatenate([random.uniform(low, high, count // 2), spread]).astype(dtype))
    return args


def worst_error(name: str, dtype: Any, count: int) -> float:
    """In units of the last place, over the samples whose exact result is a normal number."""
    case, info, args = CASES[name], np.finfo(dtype), _samples(name, dtype, count)
    errors = []
    with mp.workprec(120):
        for got, *point in zip(on_device(case.function, *args).tolist(), *(arg.tolist() for arg in args), strict=True):
            exact = case.exact(*map(mpf, point))
            if isinstance(exact, mpmath.mpf) and float(info.smallest_normal) <= abs(exact) <= float(info.max):
                unit = mp.ldexp(1, mp.frexp(exact)[1] - 1 - int(info.nmant))
                errors.append(float(abs(got - exact) / unit) if math.isfinite(got) else math.inf)
    return max(errors)


if __name__ == "__main__":
    samples = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
    print(f"{lp.get_device().name}, {samples} samples\n\n| Function | float32 | float64 |\n|---|---|---|")
    for name in CASES:
        print(
            f"| `{name}` | {worst_error(name, np.float32, samples):.2f} | {worst_error(name, np.float64, samples):.2f} |"
        )

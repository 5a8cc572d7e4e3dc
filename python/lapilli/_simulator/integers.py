"""The bits of single numbers, the integer functions of `math`, and `pow` with a modulus."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._language.bits import integer_operand
from .._language.scalars import operand

# With more factors than this, a permutation or a combination is sure to overflow, and might take long to compute.
_MOST_FACTORS = 64


def _view(number: Any, dtype: Any) -> Any:
    is_half = isinstance(number, np.float32) and np.dtype(dtype).itemsize == 2
    return operand((np.float16(number) if is_half else number).view(dtype))


METHODS: dict[str, Callable[..., Any]] = {
    "view": _view,
    "bit_count": lambda number: int(number).bit_count(),
    "bit_length": lambda number: int(number).bit_length(),
}
MATH = ("gcd", "lcm", "isqrt", "factorial", "comb", "perm")


def _factors(name: str, n: int = 0, k: int | None = None, *_: int) -> int:
    """How many factors a function multiplies."""
    k = n if k is None else k
    return 0 if name not in ("factorial", "comb", "perm") or k > n else min(k, n - k) if name == "comb" else k


def math_function(name: str, *args: Any) -> int:
    whole = [int(arg) for arg in args if arg is not None]
    if _factors(name, *whole) > _MOST_FACTORS or (result := getattr(math, name)(*whole)) >= 2**63:
        raise OverflowError("the result is an integer of more than 64 bits")
    return int(result)


def modular_power(base: Any, exp: Any, mod: Any) -> Any:
    return type(integer_operand(mod))(pow(int(base), int(exp), int(mod)))

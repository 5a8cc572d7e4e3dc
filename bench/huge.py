"""Checks both variants of a kernel on more than 2**31 elements, where 32-bit indices would be wrong. Needs 9 GiB."""

from typing import Any

import numpy as np

import lapilli as lp

LENGTH = 2**32 + 5
SAMPLED = (0, 2**31 - 3, 2**32 - 3)


def mirror(item: Any, out: Any, x: Any) -> None:
    i = item.get_id(0)
    out[i] = x[x.size - 1 - i] + 1


@lp.kernel
def number(item: Any, x: Any) -> None:
    x[item.get_id(0)] = item.get_id(0) % 251


if __name__ == "__main__":
    x = lp.empty(LENGTH, np.uint8)
    lp.call_kernel(number, lp.Range(LENGTH), x)
    for is_general in (False, True):
        lp._native.disable_specialisation(is_general)
        kernel, out = lp.kernel(mirror), lp.zeros(LENGTH, np.uint8)
        lp.call_kernel(kernel, lp.Range(LENGTH), out, x)
        for start in SAMPLED:
            expected = (LENGTH - 1 - np.arange(start, start + 8)) % 251 + 1
            np.testing.assert_array_equal(out[start : start + 8].asnumpy(), expected)
        with np.testing.assert_raises_regex(IndexError, rf"out\[{LENGTH - 1}\]"):
            lp.call_kernel(kernel, lp.Range(LENGTH), out[:-1], x)
            lp.synchronize()
        print(f"The {'general' if is_general else 'fast'} variant is right on {LENGTH} elements.")

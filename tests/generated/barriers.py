"""Barriers in every kind of control flow, against the simulator."""

import numpy as np

import lapilli as lp
from support import define

from .common import Writer, outcome, verdict

# A group is more than one subgroup on the processor and on lavapipe, and not a whole number of them.
GROUPS, SIZE = 2, 20


class Barriers(Writer):
    """`u` and `k` may be the same throughout a group, and `a` and `t` differ. A program has one kind of fault at most."""

    def __init__(self, seed):
        super().__init__(seed)
        self.fault = self.choice([None, "barrier", "barrier", "index"])

    def uniform(self):
        # Only the data shows that `same[t]` is uniform.
        return self.choice(["u", "k", "g", "n", "same[i]", "same[i]", "(u + k)", str(self.randint(0, 3))])

    def steering(self):
        return (
            self.choice(["a", "t", "(t // 19)"]) if self.fault == "barrier" and self.random() < 0.15 else self.uniform()
        )

    def condition(self):
        return f"({self.steering()} + {self.uniform()}) % 3 {self.choice(['==', '!=', '>='])} 1"

    def count(self):
        return f"{self.steering()} % 4"

    def simple(self):
        neighbour = f"(t + {self.uniform()} + 1) % {SIZE}"
        slip = f" + (a % 7 == 0) * {SIZE}" if self.fault == "index" and self.random() < 0.3 else ""
        return self.choice(
            [
                ["s[t] = a", "lp.barrier()", f"a = (a * 3 + s[{neighbour}{slip}]) % 1009", "lp.barrier()"],
                [f"a = exchange(s, t, {neighbour}, a) + 1"],
                [f"u = (u * 5 + {self.uniform()}) % 11"],
                [f"out[i{slip * 2}] += a"],
                ["for m in range(a % 3):", f"    a += same[i{slip * 2}] + m"],
                ["if a % 2:", "    a = a * 3 + t"],
            ]
        )


def check(seed):
    writer = Barriers(seed)
    lines = [
        "def exchange(s, t, other, value):",
        "    s[t] = value",
        "    lp.barrier()",
        "    value = s[other]",
        "    lp.barrier()",
        "    return value",
        "def function(item, n, same, out):",
        "    i, t, g = lp.global_id(0), lp.local_id(0), lp.group_id(0)",
        f"    s, a, u, k = lp.shared.array({SIZE}, np.int32), i * i, 2, 0",
        *writer.block(writer.randint(1, 4), length=3),
        "    out[i] += a + u",
    ]
    source = "\n".join(lines)
    kernel, grid = lp.kernel(define(source)["function"]), lp.NdRange(GROUPS * SIZE, SIZE)
    arrays = np.random.default_rng(seed).integers(0, 9, GROUPS).repeat(SIZE), np.zeros(GROUPS * SIZE, np.int64)

    def run(call):
        return outcome(lambda *arrays: call(kernel, grid, seed % 5, *arrays), *arrays)

    expected = run(lp.kernel_api.call_kernel)
    if lp.get_device().kind == "CPU":
        # No program here has a race.
        with lp.check():
            verdict(source, run(lp.call_kernel), expected)
    return verdict(source, run(lp.call_kernel), expected)

"""Nested control flow over small integers, against plain CPython."""

import numpy as np

import lapilli as lp
from support import define

from .common import Writer, outcome, verdict

ITEMS = 24
PRELUDE = """
def note(row, mark):
    row[0] = (row[0] * 31 + mark) % 1000003
    return row[0] % 3

def launch(x, out):
    i = lp.global_id(0)
    body(int(x[i]), i, out[i])
"""


class ControlFlow(Writer):
    def value(self, depth=2):
        if depth == 0:
            return self.choice(["a", "b", "c", "k", str(self.randint(-5, 9))])
        x, y = self.value(depth - 1), self.value(self.randint(0, depth - 1))
        return self.pick(
            lambda: f"({x} {self.choice('+-*&|^')} {y})",
            lambda: f"({x} {self.choice(['//', '%'])} ({y} * 2 + 1))",
            lambda: f"({x} if {self.condition(depth - 1)} else {y})",
            lambda: f"({x} {self.choice(['and', 'or'])} {y})",
            lambda: f"note(row, {x})",
            lambda: x,
        )

    def condition(self, depth=2):
        if depth == 0:
            return f"{self.value(0)} {self.choice(['<', '<=', '==', '!=', '>'])} {self.value(0)}"
        return self.pick(
            lambda: f"({self.condition(depth - 1)} {self.choice(['and', 'or'])} {self.condition(depth - 1)})",
            lambda: f"(not {self.condition(depth - 1)})",
            lambda: f"{self.value(1)} < {self.value(1)} <= {self.value(1)}",
            lambda: f"{self.value(1)} % 3",
        )

    def count(self):
        return f"{self.value(1)} % 5"

    def simple(self):
        name = self.choice("abc")
        return [f"{name} = {self.value()} % 101 - 30", f"note(row, {name} + {self.randint(0, 999)})"][
            : self.randint(1, 2)
        ]


def check(seed):
    writer = ControlFlow(seed)
    body = [
        "def body(a, b, row):",
        "    c = k = 1",
        *writer.block(writer.randint(2, 5), length=3),
        "    row[1:] = a, b, c, k",
    ]
    source = "\n".join(body)
    module = define(PRELUDE + source)

    def in_cpython(x, out):
        for i in range(ITEMS):
            module["body"](int(x[i]), i, out[i])

    arrays = np.random.default_rng(seed).integers(-20, 20, ITEMS), np.zeros((ITEMS, 5), np.int64)
    return verdict(source, outcome(lp.kernel(module["launch"]).forall(ITEMS), *arrays), outcome(in_cpython, *arrays))

import random

import numpy as np

import lapilli as lp

FAULTS = (ArithmeticError, AssertionError, IndexError, UnboundLocalError, ValueError, lp.BarrierError)


class Writer(random.Random):
    """Random nested control flow. A subclass gives `simple`, `condition` and `count`."""

    def __init__(self, seed):
        super().__init__(seed)
        self.loops = 0

    def pick(self, *makers):
        return self.choice(makers)()

    def block(self, depth, in_loop=False, length=None):
        statements = [self.statement(depth, in_loop) for _ in range(length or self.randint(1, 3))]
        return ["    " + line for statement in statements for line in statement]

    def statement(self, depth, in_loop):
        roll = self.random()
        if depth == 0 or roll < 0.4:
            return self.simple()
        if roll < 0.55:
            jump = self.choice(["break", "continue"] * 3 + ["return"] if in_loop else ["return", "pass"])
            return [f"if {self.condition()}:", *self.block(0)[: self.choice([0, 99])], f"    {jump}"]
        if roll < 0.78:
            heads = [
                f"if {self.condition()}:",
                *(f"elif {self.condition()}:" for _ in range(self.choice([0, 0, 1, 2]))),
            ]
            heads += ["else:"] * self.randint(0, 1)
            return [line for head in heads for line in (head, *self.block(depth - 1, in_loop))]
        otherwise = ["else:", *self.block(depth - 1, in_loop)] if self.random() < 0.3 else []
        return [*self.loop_head(), *self.block(depth - 1, in_loop=True), *otherwise]

    def loop_head(self):
        self.loops += 1
        n, count = f"n{self.loops}", self.count()
        return self.choice(
            [
                [f"for k in range({count}):"],
                [f"for k in range({self.randint(-3, 3)}, {count}, {self.randint(1, 3)}):"],
                [f"for k in range({count}, -1, -{self.randint(1, 2)}):"],
                [f"{n} = 0", f"while {n} < {count}:", f"    {n} += 1"],
                [f"{n} = {count}", f"while {n} > 0 and {self.condition()}:", f"    {n} //= 2"],
                [f"{n} = 0", "while True:", f"    {n} += 1", f"    if {n} > {count}:", "        break"],
            ]
        )


def outcome(run, *arrays):
    """The type of the fault, or else the arrays as `run` leaves copies of them."""
    copies = [array.copy() for array in arrays]
    try:
        run(*copies)
        lp.synchronize()
    except FAULTS as fault:
        return type(fault)
    return copies


def is_same(got, expected):
    if isinstance(got, type) or isinstance(expected, type):
        return got is expected
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(got, expected, strict=True))


def verdict(source, got, expected):
    assert is_same(got, expected), f"\n{source}\ngot {got}\nexpected {expected}"
    return [expected.__name__ if isinstance(expected, type) else "finished"]

"""The race checker on random accesses, atomics and barriers, against a search of every pair of accesses."""

import itertools
import random

import numpy as np
import pytest

import lapilli as lp
from support import define

GROUPS, SIZE = 3, 20
CELLS = GROUPS * SIZE
STATEMENTS = {
    "read": "total += {array}[{index}]",
    "write": "{array}[{index}] = i",
    "update": "{array}[{index}] += 1",
    "atomic": "lp.atomic.add({array}, {index}, 1)",
}


def step(chooser):
    """None for a barrier."""
    if chooser.random() < 0.4:
        return None
    array, kind = chooser.choice(["s", "s", "x"]), chooser.choice(["read", *STATEMENTS])
    own = "t" if array == "s" else "i"
    index = chooser.choice([own, own, own, f"{own} ^ 1", f"{own} + 17", f"{own} // 2", "t", "g", "3", f"order[{own}]"])
    guard = chooser.choice(["True", "True", "t == 3", "t < 16", "t >= 16", "g == 1", "i % 2 == 0", "i == 41"])
    return array, kind, f"({index}) % {CELLS}" if "+" in index else index, guard


def has_race(steps, order):
    accesses = {}
    for g, t in itertools.product(range(GROUPS), range(SIZE)):
        names, barriers = {"g": g, "t": t, "i": g * SIZE + t, "order": order}, 0
        for each in steps:
            barriers += each is None
            if each and eval(each[3], names):
                cell = (g if each[0] == "s" else None, eval(each[2], names))
                accesses.setdefault(cell, []).append((g, t, barriers, each[1]))
    return any(
        (a[0] != b[0] or (a[1] != b[1] and a[2] == b[2])) and {a[3], b[3]} not in ({"read"}, {"atomic"})
        for same_cell in accesses.values()
        for a, b in itertools.combinations(same_cell, 2)
    )


def check(seed):
    """Gives whether the program of this seed has a race."""
    chooser = random.Random(seed)
    steps, order = [step(chooser) for _ in range(chooser.randint(2, 7))], np.random.default_rng(seed).permutation(CELLS)
    lines = [
        f"i, t, g, total, s = lp.global_id(0), lp.local_id(0), lp.group_id(0), 0, lp.shared.array({CELLS}, np.int32)",
        f"s[t::{SIZE}] = 0",
        "lp.barrier()",
        *(
            f"if {each[3]}: " + STATEMENTS[each[1]].format(array=each[0], index=each[2]) if each else "lp.barrier()"
            for each in steps
        ),
        "out[i] = total",
    ]
    source = "def function(x, order, out):\n" + "".join(f"    {line}\n" for line in lines)
    kernel, found = lp.kernel(define(source)["function"]), False
    try:
        with lp.check():
            kernel[GROUPS, SIZE](lp.zeros(CELLS, np.int32), lp.asarray(order), lp.zeros(CELLS, np.int32))
    except lp.RaceError:
        found = True
    assert found == has_race(steps, order), f"\n{source}\nthe checker {'found a' if found else 'found no'} race"
    return found


@pytest.mark.parametrize("first", range(0, 100, 20))
def test_the_checker_finds_a_race_exactly_when_there_is_one(compiled, first):
    assert {check(seed) for seed in range(first, first + 20)} == {True, False}

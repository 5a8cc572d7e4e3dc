"""The types of values where paths join. Each expected type is derived from the rule, not from a run."""

import enum
import textwrap

import numpy as np
import pytest

import lapilli as lp
from support import define, once

PYTHON_TYPES = tuple((kind.__name__, np.dtype(kind)) for kind in (bool, int, float, complex))
NUMPY_TYPES = tuple((f"np.{name}", np.dtype(name)) for name in "bool int64 uint32 float32 float64 complex64".split())


class Mode(enum.Enum):
    WHOLE = 1
    HALF = 0.5
    NONE = 0


def show(*values):
    for value in values:
        for name, dtype in NUMPY_TYPES if hasattr(value, "dtype") else PYTHON_TYPES:
            if np.array((value,)).dtype == dtype:
                print(name)


def either(condition, a, b):
    if condition:
        return a
    return b


def triangle(count):
    total = 0
    for k in range(count):
        total += k
    return total


def never_ends(k):
    while k != 1:
        k *= 2
    return k


def types_shown(body, capsys):
    """Runs a kernel in which `no` is a False and `zero` a 0 that are known only while it runs."""
    source = "def kernel(f32, f64, i32, u32, rows, no, zero, nothing):\n" + textwrap.indent(
        textwrap.dedent(body), "    "
    )
    helpers = {"show": show, "either": either, "triangle": triangle, "never_ends": never_ends}
    kernel = define(source, Mode=Mode, OFF=False, TABLE=np.ones(3), **helpers)["kernel"]
    arrays = [np.ones(2, dtype) for dtype in (np.float32, np.float64, np.int32, np.uint32)]
    once(kernel, *arrays, np.ones((2, 3), np.float32), False, 0, None)
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("taken", "other", "joined"),
    [
        ("True", "1", "int"),
        ("1", "0.5", "float"),
        ("0.5", "1j", "complex"),
        ("True", "f32[0] > 0", "np.bool"),
        ("1", "i32[0]", "np.int64"),
        ("1", "u32[0]", "np.uint32"),
        ("u32[0]", "i32[0]", "np.int64"),
        ("0.5", "f32[0]", "np.float32"),
        ("i32[0]", "f32[0]", "np.float32"),
        ("i32[0]", "0.5", "np.float64"),
        ("f32[0]", "f64[0]", "np.float64"),
        ("f32[0]", "1j", "np.complex64"),
    ],
)
def test_every_kind_of_join_promotes(device, capsys, taken, other, joined):
    body = f"""
        a = b = c = {taken}
        if no:
            a = {other}
        for _ in range(zero):
            b = {other}
        while no:
            c = {other}
        show(a, b, c, {other} if no else {taken}, ({taken}, {other})[zero], either(no, {other}, {taken}))
    """
    assert types_shown(body, capsys).split() == [joined] * 6


CASES = {
    "a loop promotes from its first iteration": (
        """
        s = 0.0
        for x in f32:
            show(s)
            s += x
        """,
        "np.float32 np.float32",
    ),
    "a type takes several iterations to spread": (
        """
        a = b = c = 0
        for _ in range(zero):
            a, b, c = b, c, f32[0]
        show(a, b, c)
        """,
        "np.float32 np.float32 np.float32",
    ),
    "an assignment starts afresh": (
        """
        s = f64[0] if no else 0
        s = 1
        show(s)
        """,
        "int",
    ),
    "a path that leaves does not join": (
        """
        s = 0
        if no:
            s = f64[0]
            return
        if no:
            s = f32[0]
            raise ValueError
        show(s)
        """,
        "int",
    ),
    "break joins after the loop, and continue at its head": (
        """
        a = b = 0
        for _ in range(1):
            show(a, b)
            if no:
                a = f32[0]
                break
            if no:
                b = f64[0]
                continue
        else:
            show(a)
        show(a, b)
        """,
        "int np.float64 int np.float32 np.float64",
    ),
    "an endless loop is left only by break": (
        """
        s = f64[0]
        while True:
            s = 1
            if not no:
                break
        show(s)
        """,
        "int",
    ),
    "the body of a loop always counts": (
        """
        s = 0
        for _ in range(0):
            s = f32[0]
        show(s)
        """,
        "np.float32",
    ),
    "tuples join item by item": (
        """
        pair = (0, (0.5, True))
        if no:
            pair = (i32[0], (f32[0], False))
        show(pair[0], *pair[1])
        """,
        "np.int64 np.float32 bool",
    ),
    "a loop over a tuple is typed for each item": (
        """
        s = 0
        for x in (1, f32[0], f64[0]):
            if no:
                s = x
            show(x, s)
        """,
        "int int np.float32 np.float32 np.float64 np.float64",
    ),
    "a tuple that is zipped with an array is not unrolled": (
        """
        for weight, _ in zip((1, 0.5), f32):
            show(weight)
        """,
        "float float",
    ),
    "and and or promote their operands, except in a condition": (
        """
        show(zero and f32[0], 1 + zero or 0.5, zero > 1 > f32[0])
        if zero - 1 or u32[0]:
            show(zero)
        """,
        "np.float32 float np.bool int",
    ),
    "an assignment within an expression joins too": (
        """
        s = 0.5
        if no and (s := f32[0]) > 0:
            return
        show(s)
        """,
        "np.float32",
    ),
    "a variable that is not read again is not converted": (
        """
        s = -1
        if no:
            s = u32[0]
        s = 0.5
        show(s)
        """,
        "float",
    ),
    "a variable may be unset on a path": (
        """
        if no:
            s = f32[0]
        elif zero == 0:
            s = 1
        show(s)
        """,
        "np.float32",
    ),
    "a helper is typed for each call": ("show(either(no, f32[0], 1), either(no, 0.5, 1))", "np.float32 float"),
    "an attribute of an enum joins over its possible members": (
        "show((Mode.HALF if no else Mode.WHOLE).value, (Mode.NONE if no else Mode.WHOLE).value)",
        "float int",
    ),
    "an operation that would fail still has a type": (
        "show(u32[0] + -1 if no else 0, 1 // 0 if no else True, TABLE[7] if no else 0, TABLE[:0].max() if no else 0)",
        "np.uint32 int np.float64 np.float64",
    ),
    "a product keeps the extents that are known": (
        "show(*(np.ones((2, 3), np.float32) @ rows[0]), np.dot((1, 2, 3), rows[0]) if no else 0)",
        "np.float32 np.float32 np.float32",
    ),
    "a helper that never ends is not waited for": ("show(never_ends(0) if no else True)", "int"),
    "an extent is known if the kernel is compiled for it": (
        """
        doubled = rows[0] * 2
        doubled[0] = 0
        show(1 if rows.shape[1] == 3 else f32[0], *doubled)
        """,
        "int np.float32 np.float32 np.float32",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_types_at_joins(device, capsys, case):
    body, expected = CASES[case]
    assert types_shown(body, capsys) == expected


KNOWN_TO_BE_FALSE = [
    "OFF",
    "off",
    "not 2 ** 70 > 1",
    "math.sqrt(4.0) > 3",
    "f32.dtype == np.float64",
    "f32[0].dtype.itemsize == 8",
    "f32.ndim == 2 or len(rows.shape) == 1 or f32.shape == ()",
    "nothing is not None or zero is None",
    'zero == "auto"',
    "(f32[:, None] * 2).T.shape[0] != 1",
    "range(zero).step < 0",
    "no and OFF",
    "OFF & no",
    "zero < zero",
    "len(TABLE) > 3 or np.zeros((2, 3))[1:, zero].size > 1",
    "(zero, 0)[1]",
    "either(no, 0, 0)",
    "either(True, 0, zero)",
    "triangle(4) != 6",
    "lp.global_id(1)",
    "(Mode.HALF if no else Mode.WHOLE) == Mode.NONE",
]
FALSE_AT_RUN_TIME = [
    "no",
    "f32[0] != f32[0]",
    "TABLE[0] > 1",
    "len(f32) > 2",
    "lp.global_id(0)",
    "either(no, 1, 0)",
    "triangle(zero)",
    "counter",
]


@pytest.mark.parametrize(("conditions", "expected"), [(KNOWN_TO_BE_FALSE, "int"), (FALSE_AT_RUN_TIME, "np.float32")])
def test_only_a_known_condition_keeps_a_branch_from_joining(device, capsys, conditions, expected):
    lines = ["off = counter = 0", "for _ in range(zero):", "    counter = 0"]
    for condition in conditions:
        lines += ["s = 1", f"if {condition}:", "    s = f32[0]", "show(s)"]
    shown = types_shown("\n".join(lines), capsys).split()
    assert dict(zip(conditions, shown, strict=True)) == dict.fromkeys(conditions, expected)


def test_types_follow_a_captured_value_that_changes(device, capsys):
    @lp.kernel
    def choose(x):
        show(x[0] if is_single else 1)

    for is_single in (False, True, False):  # noqa: B007
        choose.forall(1)(np.ones(1, np.float32))
        lp.synchronize()
    assert capsys.readouterr().out.split() == ["int", "np.float32", "int"]


def test_a_branch_is_typed_when_a_number_that_keeps_changing_first_reaches_it(device, capsys):
    def doubled(pixels):
        return pixels[0] + pixels[0]

    @lp.kernel
    def late(pixels):
        if step == 9:
            print(doubled(pixels))

    for step in range(10):  # noqa: B007
        late.forall(1)(np.full(1, 200, np.uint8))
    lp.synchronize()
    assert capsys.readouterr().out == "400\n"


def test_a_join_at_the_end_of_a_long_chain_of_calls(device, capsys):
    links = [f"def f{k}(x, no):\n    if not no:\n        return +f{k + 1}(x, no)\n    return 0\n" for k in range(90)]
    first = define("".join(links) + "def f90(x, no):\n    return x[0] if no else 1")["f0"]
    once(lambda x, no: show(first(x, no)), np.ones(1, np.float32), False)
    assert capsys.readouterr().out == "np.float32\n"


def test_an_inner_loop_is_typed_anew_when_the_outer_one_widens_what_it_reads(device, capsys):
    def nested(whole, single, zero):
        step = 0.5
        for _ in range(2):
            total = np.int32(whole[0])
            for _ in range(zero):
                total = total + step
            show(total)
            step = single[0]

    once(nested, np.ones(1, np.int32), np.ones(1, np.float32), 0)
    assert capsys.readouterr().out.split() == ["np.float32"] * 2


def test_an_item_of_a_tuple_is_rounded_once(device):
    def pick(out, single, odd, index):
        out[0] = (odd, single[0], out[0], single[0])[index]

    out = np.zeros(1)
    once(pick, out, np.ones(1, np.float32), 2**24 + 1, 0)
    assert out[0] == 2**24 + 1


@pytest.mark.parametrize("body", ["if N > 3: s += v", "if N <= 3: continue\n        s += v"])
def test_a_type_does_not_depend_on_earlier_values_of_a_captured_number(device, capsys, body):
    names = define(f"def total(x):\n    s = 0.0\n    for v in x:\n        {body}\n    show(s)\n", show=show)
    total = lp.kernel(names["total"])
    for names["N"] in (4, 5, 6, 7, 8, 2):
        total.forall(1)(np.ones(1, np.float32))
        lp.synchronize()
    assert capsys.readouterr().out.split() == ["np.float32"] * 5 + ["float"]

"""Device functions, captured values and the forms of Python's syntax, on a device and in the simulator."""

import collections
import enum
import importlib
import math
import operator
import sys
import types

import numpy as np
import pytest

import lapilli as lp
from support import define, mapped, once

pytestmark = pytest.mark.usefixtures("device")

ONE_TO_FOUR = np.arange(1, 5)


class Colour(enum.Enum):
    RED = 1.5
    GREEN = 2.5


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 3


def test_globals_and_helpers_are_read_at_each_launch():
    module = define("""
        K = 3
        def twice(x): return x * 2
        @lp.kernel
        def k(o): o[0] = twice(K)
    """)
    out, seen = lp.zeros(1, int), []
    for change in ({}, {"K": 4}, {"K": 4.75}, {"twice": define("def f(x): return x * 20")["f"]}):
        module.update(change)
        module["k"].forall(1)(out)
        seen.append(out.item())
    assert seen == [6, 8, 9, 95]


def test_closures_attributes_and_tables_are_read_at_each_launch():
    offset, settings, table, weights = 1, types.SimpleNamespace(gain=10), np.array([100, 200]), [1000, 2000]

    @lp.kernel
    def k(o):
        o[0] = offset + settings.gain + table[1] + weights[0]

    out = np.zeros(1, int)
    k.forall(1)(out)
    assert out == [1211]
    for step, expected in enumerate([1212, 1222, 1322, 2322]):
        offset += step == 0
        settings.gain += 10 * (step == 1)
        table[1] += 100 * (step == 2)
        weights[0] += 1000 * (step == 3)
        k.forall(1)(out)
        assert out == [expected]


def test_kernels_from_one_factory():
    def make(function):
        @lp.kernel
        def apply(x):
            x[0] = function(x[0])

        return apply

    results = [np.array([5]), np.array([5])]
    for function, x in zip((lambda x: x + x, lambda x: x * x), results, strict=True):
        make(function).forall(1)(x)
    assert results == [[10], [25]]


def test_functions_dtypes_and_tuples_as_arguments():
    @lp.kernel
    def apply(out, function, dtype, pair, label):
        out[0] = dtype(function(pair.left, pair.right[1])) + (label == "more")

    Pair, out = collections.namedtuple("Pair", "left right"), np.zeros(1)
    cases = [(max, np.int32, "", 4), (operator.mul, np.float32, "more", 15), (math.hypot, int, "", 5)]
    for function, dtype, label, expected in cases:
        apply.forall(1)(out, function, dtype, Pair(3.5, np.array([0, 4])), label)
        assert out == [expected]


def test_a_captured_device_array_is_written():
    log = lp.zeros(2, int)

    def note(x):
        log[1] = x[0]

    once(note, np.array([7]))
    assert log.tolist() == [0, 7]


def test_a_captured_numpy_table_is_read_only():
    table = np.zeros(2)

    def spoil(x):
        table[0] = x[0]

    with pytest.raises(ValueError, match="read-only"):
        once(spoil, np.ones(1))


def test_enums_tuples_and_getattr():
    steps, name = (1, 2.5, (3, 4)), "sqrt"

    def function(x):
        colour = Colour.RED if x > Level.HIGH - 1 else Colour.GREEN
        total = colour.value + (colour is Colour.RED) + steps[2][x % 2] + getattr(math, name)(4.0) + Level.LOW.value
        for step in steps[:2]:
            total *= step
        return total + (x in (1, 4))

    assert mapped(function, ONE_TO_FOUR, dtype=float).tolist() == [function(x) for x in ONE_TO_FOUR]


def test_the_dead_side_of_a_constant_branch_is_not_typed():
    debug, extra = False, None

    def function(x, scale=None):
        if debug or extra is not None:
            with open(extra.missing) as file:
                return {file: x}
        if x.dtype == np.float32:
            return "never"
        return x if scale is None else x * scale

    assert mapped(lambda x: function(x) + function(x, 10), ONE_TO_FOUR).tolist() == [11, 22, 33, 44]


def test_forms_of_calls_and_assignments():
    @lp.device_func
    def affine(x, /, gain=2, *rest, bias=1):
        """A docstring."""
        return x * gain + bias + len(rest), -x

    def function(x):
        a = b = affine(x)[0]
        c: int = affine(x, bias=5, gain=x)[0]
        (d, e), f = affine(*(x, 3, 0, 0)), (g := x + 1) * 2
        a, b = b + 1, a
        a <<= 1
        return a + b * 3 + c * 5 + d * 7 + e * 11 + f * 13 + g + (1 < x <= 3 != a) + ((x > 2 and x) or 100)

    assert mapped(function, ONE_TO_FOUR).tolist() == [function(x) for x in ONE_TO_FOUR]


def test_a_chained_comparison_evaluates_its_middle_once():
    def count(c, out):
        out[0] = 0 <= lp.atomic.add(c, 0, 1) < 5

    c, out = np.zeros(1, np.int32), np.zeros(1, bool)
    once(count, c, out)
    assert c == [1] and out == [True]


def test_functions_in_classes_and_blocks():
    class Physics:
        gravity = 10

        def __init__(self, mass):
            self.mass = mass

        @staticmethod
        @lp.device_func
        def half(x):
            return x / 2

        def weight(self, x):
            return self.half(self.mass * self.gravity * x)

    body = Physics(3)
    assert mapped(body.weight, ONE_TO_FOUR).tolist() == [15, 30, 45, 60]


@pytest.mark.parametrize("saved", ["plain", "crlf", "bom", "latin-1"])
def test_source_as_users_save_it(tmp_path, monkeypatch, saved):
    source = 'import lapilli as lp\nif True:\n\t@lp.kernel\n\tdef noyau(é):\n\t\t"""à\nb"""\n\t\tà = é[0] if é[0] else 0.5\n\t\té[0] = à + \\\n1\n'
    encoded = {
        "plain": source.encode(),
        "crlf": source.replace("\n", "\r\n").encode(),
        "bom": source.encode("utf-8-sig"),
        "latin-1": f"# coding: latin-1\n{source}".encode("latin-1"),
    }
    (tmp_path / "my kernels").mkdir()
    (tmp_path / "my kernels" / "saved.py").write_bytes(encoded[saved])
    monkeypatch.syspath_prepend(tmp_path / "my kernels")
    monkeypatch.delitem(sys.modules, "saved", raising=False)
    x = np.zeros(1)
    importlib.import_module("saved").noyau.forall(1)(x)
    assert x == [1.5]


def test_a_helper_whose_file_has_changed_is_refused(tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text("def gain(x):\n    return x * 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "edited", raising=False)
    module = importlib.import_module("edited")
    (tmp_path / "edited.py").write_text("def gain(x):\n    return x * 300\n")
    with pytest.raises(lp.CompileError, match="changed since it was imported"):
        mapped(module.gain, ONE_TO_FOUR)


def test_jit_is_a_kernel_or_a_helper_by_use():
    @lp.jit
    def put(out, value):
        out[lp.global_id(0)] = value

    @lp.jit(fastmath=True)
    def outer(out):
        put(out, 2)

    out = np.zeros(4)
    outer[1, 4](out)
    put.forall(2)(out, value=5)
    assert out.tolist() == [5, 5, 2, 2]


@pytest.mark.parametrize(
    "options", [{"debug": True}, {"boundscheck": False}, *({"inline_threshold": n} for n in range(4))]
)
def test_options_do_not_change_results(options):
    def step(x):
        return (x * 3 + 1) // 2 if x % 2 else x // 2 + (x * x) % 7 - abs(x - 5) * (x & 3) + (x >> 1)

    def function(x):
        for _ in range(5):
            x = step(step(x))
        return x

    assert mapped(function, ONE_TO_FOUR, **options).tolist() == [function(x) for x in ONE_TO_FOUR]


def test_signatures():
    vector = lp.ArrayType(ndim=1, dtype=lp.float32, layout="C")

    @lp.device_func((lp.int32, lp.int32))
    def product(a, b):
        return a * b

    @lp.kernel([(lp.ItemType(1), vector, lp.float32), (lp.ItemType(1), lp.ArrayType(1, lp.int64), lp.int64)])
    def fill(item, out, value):
        out[item.get_id(0)] = value + product(1 << 16, item.get_id(0) << 16)

    singles, wholes = lp.zeros(4, lp.float32), np.zeros(4, np.int64)
    lp.call_kernel(fill, lp.Range(4), singles, 0.1)
    lp.call_kernel(fill, lp.Range(4), wholes, 3)
    assert singles.tolist() == [np.float32(0.1)] * 4 and wholes.tolist() == [3] * 4
    for refused in [(np.zeros(4), 1.0), (singles[::2], 1.0), (wholes, 1.5)]:
        with pytest.raises(lp.CompileError, match="was declared for"):
            lp.call_kernel(fill, lp.Range(2), *refused)
    with pytest.raises(lp.CompileError, match="missing_name"):
        define("@lp.kernel((lp.ItemType(1), lp.int32))\ndef k(item, n): missing_name")


def test_print_is_formatted_as_python_does(capsys):
    def report(x, n, z):
        print("plain", x[0], n, z, True, (n, 2.5), sep="|", end=";")
        print(f"{x[1]:8.3f} {n:#x} {n!r:>5} {x[0]} {{}} é {x[0] > 1}")
        print()

    x = np.array([0.1, 2.71828], np.float32)
    report(x, 255, 1 - 2j)
    expected = capsys.readouterr().out
    once(report, x, 255, 1 - 2j)
    assert capsys.readouterr().out == expected


def test_prints_come_in_the_order_of_work_items(capsys):
    lp.call_kernel(lp.kernel(lambda item: print(item.get_id(0), item.get_id(1))), lp.Range(30, 20))
    lp.synchronize()
    assert capsys.readouterr().out.splitlines() == [f"{i} {j}" for i in range(30) for j in range(20)]

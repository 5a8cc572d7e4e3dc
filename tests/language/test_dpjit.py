"""`@vectorize` and `@dpjit`."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lapilli as lp
from lapilli import dpjit, prange, vectorize
from random_arrays import assert_same
from support import define, mapped

GAIN = 2


@vectorize
def distance(x, y):
    return math.sqrt(x * x + y * y) if x > 0 else GAIN * y


def launches(work):
    with lp.profile() as profile:
        work()
    return [what.split()[0] for what, _ in profile.events if " over " in what]


def test_a_vectorized_function_broadcasts_and_kernels_call_it(device):
    x, y = np.float32([[3], [-1]]), np.float32([4, 0])
    expected = np.float32([[5, 3], [8, 0]])
    assert_same(distance(lp.asarray(x), y), expected)
    assert_array_equal(distance(x, y), expected, strict=True)
    assert distance(3, 4.0) == 5 and mapped(distance, x.ravel(), y).tolist() == [5, 0]
    out = lp.zeros((2, 2))
    assert distance(lp.asarray(x), 4, out=out) is out and out.tolist() == [[5, 5], [8, 8]]


def test_a_vectorized_function_uses_todays_globals(monkeypatch):
    assert distance(lp.asarray([-1]), 3).tolist() == [6]
    monkeypatch.setitem(globals(), "GAIN", 0.25j)
    assert distance(lp.asarray([-1]), 3).tolist() == [0.75j]


def test_a_vectorized_function_with_signatures(device):
    @vectorize(["int16(int32, int32)", "float32(float64, float64)"])
    def mean(a, b):
        return (a + b) / 2

    assert_same(mean(lp.asarray([1, 2], np.int8), 4), np.int16([2, 3]))
    assert_same(mean(lp.asarray([1, 2]), 4), np.float32([2.5, 3]))
    assert mapped(lambda x: mean(np.int32(x), np.int32(4)), np.array([1, 2]), dtype=float).tolist() == [2, 3]
    with pytest.raises(lp.CompileError, match=r"does not take \(complex128, int\)"):
        mean(lp.ones(1, complex), 1)


def test_the_mistakes_of_a_vectorized_function_are_at_its_own_lines():
    module = define("@lp.vectorize\ndef ratio(a, b):\n    return a // b\n@lp.vectorize\ndef typo(a):\n    return b")
    with pytest.raises(ZeroDivisionError, match="line 3, in ratio") as fault:
        module["ratio"](lp.ones(2, int), 0).tolist()
    with pytest.raises(lp.CompileError, match="line 6, in typo") as refusal:
        module["typo"](lp.ones(2))
    assert "lapilli/" not in f"{fault.value}{refusal.value}"


@dpjit
def statistics(a, scale=2):
    out = lp.empty_like(a)
    total, product, low, high, count = 0.0, 1, np.inf, a[0], 10
    for i in prange(a.shape[0]):
        value = a[i] * scale
        out[i] = value
        if value == 4:
            continue
        total += value
        product *= 2 if i < 3 else 1
        low = min(low, value)
        high = max(high, value)
        count = count - 1
    return out, total, product, low, high, count


def test_prange_with_reductions(device):
    host = np.float32([3, 2, -1, 8, 5])
    out, *totals = statistics(lp.asarray(host))
    assert_same(out, host * 2)
    assert totals == [30, 4, -2, 16, 6] and type(totals[0]) is np.float32


def test_nested_pranges_are_one_launch_with_any_start_and_step(compiled):
    def mark(a, rows):
        for i in lp.prange(1, rows):
            for j in prange(a.shape[1] - 1,
                            0, -2):  # fmt: skip
                for k in prange(i):
                    a[i, j] += k + GAIN
        for i in prange(0):
            a[i, 99] = 1

    expected, a, host = np.zeros((4, 6), int), lp.zeros((4, 6), int), np.zeros((4, 6), int)
    mark(expected, 4)
    assert launches(lambda: dpjit(mark)(a, 4)) == ["mark"]
    dpjit(parallel=True)(mark)(host, 4)
    assert a.tolist() == host.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("s += a[i]; a[i] = s", lp.CompileError, "is a reduction.*\n.*line 5"),
        ("s += 1; s *= 2", lp.CompileError, "two different ways"),
        ("break", lp.CompileError, "no order"),
        ("a += 1", lp.CompileError, "the whole of the array"),
        ("a[i] = missing", lp.CompileError, "line 5, in f"),
        ("a[i + 1] = 0", IndexError, "(?s)line 5, in f.*launched at .*line 4"),
        ("s = a[i]", UnboundLocalError, "(?s)'s'.*unset after it"),
        ("s = s // 2", lp.CompileError, "`s` would pass from one iteration"),
        ("s //= 2", lp.CompileError, "`s` would pass from one iteration"),
        ("if a[i] > s: s = a[i]", lp.CompileError, r"(?s)line 5, in f.*`s = max\(s, x\)`"),
        ("s = max(s, a[i])\n    max = min", lp.CompileError, "`s` would pass from one iteration"),
        ("s += a[i:]", lp.CompileError, "folds an array into one"),
        ("s += 1; raise KeyError", KeyError, "line 5, in f"),
    ],
)
def test_a_loop_that_cannot_be_parallel_is_never_silently_wrong(body, error, message):
    function = define(
        f"@lp.dpjit\ndef f(a):\n    s = 0\n    for i in lp.prange(a.size):\n        {body}\n    lp.synchronize()\n    return s"
    )["f"]
    with pytest.raises(error, match=message) as raised:
        function(lp.ones(4, int))
    assert "lapilli/" not in str(raised.value)


def test_a_turn_may_reuse_a_name_from_before_the_loop(device):
    @dpjit
    def double(a, x):
        for i in prange(a.size):
            x = a[i]
            x *= 2
            a[i] = x

    double(a := lp.arange(3), 7)
    assert a.tolist() == [0, 2, 4]


@pytest.mark.parametrize("loops", ["for i in lp.prange(4):", "for j in lp.prange(1):\n  for i in lp.prange(\n4):"])
def test_the_error_of_a_loop_on_one_line_shows_only_the_users_text(loops):
    function = lp.dpjit(define(f"def f(a):\n {loops} a[i] = 1; a[i + 1] = 1")["f"])
    with pytest.raises(IndexError, match=f"line {2 + len(loops.splitlines()) - 1}, in f\n    a.i. = 1; a.i . 1. = 1\n"):
        function(np.ones(4))


def formula(a, b, c):
    c[1:] = lp.where(a > 2, abs(-a) ** 2, np.sin(b) * 3)[1:]
    c += distance(a, b) / 2
    c[:] = c * a + c
    return (a * b + a * 2).sum() + len(a), [x * 2 for x in (1, 2)], "%d" % 3  # noqa: UP031


def test_each_array_expression_is_one_kernel_with_numpys_result(compiled):
    host = [np.arange(5, dtype=np.float32) + n for n in range(3)]
    a, b, c = map(lp.asarray, host)
    total, *rest = dpjit(formula)(a, b, c)
    expected = formula(*map(lp.asarray, host[:2]), unfused := lp.asarray(host[2]))
    assert_allclose(c.asnumpy(), unfused.asnumpy(), rtol=1e-6)
    assert (float(total), *rest) == (float(expected[0]), *expected[1:])
    assert launches(lambda: dpjit(formula)(a, b, c)) == ["elementwise", "distance", "fused", "fused"]


def test_fusion_keeps_small_integers_wrapping_and_the_order_of_effects(device):
    def bump(a):
        a += 1
        return a

    @dpjit
    def mixed(a):
        return (a * 100) // 7 + bump(a) * 0, a[::-1] + a

    host = np.int8([1, 2, 3])
    for got, expected in zip(mixed(lp.asarray(host)), mixed.py_func(host), strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize("later", ["b.value", "b[0]", "(b + 1)", "[*b][0]", "[x for x in iter_b][0]"])
def test_an_expression_is_computed_before_an_object_can_change_its_operands(later):
    class Clearing:
        def clear(self, other=None):
            a.fill(0)
            return 1

        def __iter__(self):
            yield self.clear()

        value, __getitem__, __add__ = property(clear), clear, clear

    function = define(f"@lp.dpjit\ndef f(a, b, iter_b):\n    return a * 2 + {later}")["f"]
    a = lp.ones(2)
    assert function(a, Clearing(), iter(Clearing())).tolist() == [3, 3]


def test_an_expression_is_computed_before_a_yield():
    @dpjit
    def steps(a):
        yield a * 2 + (yield)

    next(running := steps(a := lp.ones(2)))
    a.fill(0)
    assert running.send(1).tolist() == [3, 3]


def test_an_expression_too_long_for_one_kernel():
    function = define("@lp.dpjit\ndef f(a):\n    return " + " + ".join(f"a * {n}" for n in range(120)))["f"]
    assert function(lp.ones(2, int)).tolist() == [sum(range(120))] * 2

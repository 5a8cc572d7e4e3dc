"""Traces of one work-item, against values that are worked out by hand."""

import numpy as np
import pytest

import lapilli as lp
from support import define, lapilli

SOURCE = """
@lp.device_func
def twice(value):
    doubled = 2 * value
    return doubled

@lp.kernel
def kernel(x, out):
    tile, t = lp.shared.array(8, lp.int64), lp.local_id(0)
    tile[t] = twice(x[lp.global_id(0)])
    lp.barrier()
    total = 0
    for k in range(3):
        if k == 1:
            continue
        total += tile[7 - k]
    out[lp.global_id(0)] = total + 250
"""


def traced(item, launch):
    with lp.trace_item(item) as trace:
        launch()
    return trace


def values(trace, name):
    return [step.value for step in trace.steps if step.name == name]


def test_each_line_is_shown_through_helpers_and_barriers(device):
    kernel, x, out = define(SOURCE)["kernel"], lp.arange(32), lp.zeros(32, np.uint8)
    trace = traced(10, lambda: kernel[4, 8](x, out))
    first = trace.steps[0].line
    assert [(step.line - first, step.name, step.value) for step in trace.steps] == [
        (0, "tile", "local int64[:]"),
        (0, "t", 2),
        (-6, "value", 10),
        (-5, "doubled", 20),
        (-4, None, 20),
        (1, "tile[t]", 20),
        (2, None, None),
        (3, "total", 0),
        *[(4, "k", 0), (5, None, False), (7, "total", 30)],
        *[(4, "k", 1), (5, None, True), (6, None, None)],
        *[(4, "k", 2), (5, None, False), (7, "total", 56)],
        (8, "out[lp.global_id(0)]", 50),
    ]
    assert {step.function for step in trace.steps} == {"kernel", "twice"}
    assert "work-item 10 of kernel[4, 8]" in trace and "# total = 56" in trace
    assert out.asnumpy().tolist() == [(16 * (2 * group) + 24 + 250) % 256 for group in range(4) for _ in range(8)]


def test_axes_are_in_the_kernels_own_order(compiled):
    @lp.kernel
    def with_item(item, out):
        i, j = item.get_id(0), item.get_id(1)
        out[i, j] = 1

    @lp.kernel
    def without(out):
        i, j = lp.global_id(0), lp.global_id(1)
        out[i, j] = 1

    out = lp.zeros((3, 40))
    for launch in lambda: lp.call_kernel(with_item, lp.Range(3, 40), out), lambda: without.forall((3, 40))(out):
        trace = traced((2, 37), launch)
        assert (values(trace, "i"), values(trace, "j")) == ([2], [37])
        for missing in (37, 2), 5:
            assert not traced(missing, launch).steps and "No launch had a work-item" in traced(missing, launch)


def test_values_keep_their_types(compiled):
    @lp.kernel
    def kinds(x, out):
        pair = x[0], 1j
        row = x[:3] * 2 if x.size else x[:3] * 3
        small = np.array([1, 2]) + 1
        if (flag := x[1] > 0) and small[0]:
            out[0] = pair[0] + row[1] / 3 + flag

    trace = traced(0, lambda: kinds.forall(1)(np.float32([0.5, 1, 2]), np.zeros(1, np.float16)))
    assert values(trace, "pair") == [(0.5, 1j)] and type(values(trace, "pair")[0][0]) is np.float32
    assert values(trace, "small")[0].tolist() == [2, 3] and values(trace, "flag") == [True]
    assert values(trace, "out[0]") == [np.float16(0.5 + 2 / 3 + 1)]


def test_a_long_loop_is_cut_and_what_follows_it_is_shown(compiled):
    @lp.kernel
    def long(out):
        total = 0
        for k in range(out.size, 20_000):
            total += k
        out[0] = total

    trace = traced(0, lambda: long.forall(1)(lp.zeros(1, int)))
    assert values(trace, "k") == list(range(1, 201)) and values(trace, "out[0]") == [sum(range(20_000))]
    assert "left out" in trace and len(repr(trace).splitlines()) < 100


def test_many_launches_are_bounded(compiled):
    @lp.kernel
    def busy(out):
        for k in range(200):
            out[0] = k

    out = lp.zeros(1, int)
    trace = traced(0, lambda: [busy.forall(1)(out) for _ in range(300)])
    assert 40_000 < len(trace.steps) <= 100_000 and "some steps are missing" in trace
    assert values(trace, "k")[:400] == 2 * list(range(200))
    assert len(traced(0, lambda: busy.forall(1)(out)).steps) == 400


def test_the_steps_before_a_fault_are_kept_and_prints_still_show(compiled, capsys):
    @lp.kernel
    def faulty(x):
        i = lp.global_id(0)
        if i == 2:
            print("hello")
        x[2 * i] = 1

    with pytest.raises(IndexError), lp.trace_item(3) as trace:
        faulty.forall(4)(lp.zeros(5))
    assert [(step.name, step.value) for step in trace.steps] == [("i", 3), (None, False)]
    assert capsys.readouterr().out == "hello\n"


def test_a_trace_is_of_the_real_launch(compiled):
    @lp.kernel
    def claim(count, slots, x):
        i = lp.global_id(0)
        slot = lp.atomic.add(count, 0, 1)
        slots[i] = slot
        product = x[i] * x[i]
        x[i] = product - 1

    start = 1 + np.random.default_rng(0).random(5000, np.float32) / 1000
    slots, x, plain = lp.zeros(5000, np.int32), lp.asarray(start), lp.asarray(start)
    claim.forall(5000)(lp.zeros(1, np.int32), slots, plain)
    ran = claim._last_run.typing.serial
    trace = traced(4321, lambda: claim.forall(5000)(lp.zeros(1, np.int32), slots, x))
    assert values(trace, "slot") == [slots[4321]]
    assert x.asnumpy().tobytes() == plain.asnumpy().tobytes()
    assert claim._last_run.typing.serial == ran
    if compiled.kind == "CPU":
        with lp.check(nan=True):
            claim.forall(5000)(lp.zeros(1, np.int32), slots, checked := start.copy())
        assert checked.tobytes() == plain.asnumpy().tobytes()


@pytest.mark.parametrize("item", [-1, (), (1, 2, 3, 4), 1.5, "a"])
def test_a_bad_item_is_refused(item):
    with pytest.raises((TypeError, ValueError), match="a work-item"):
        lp.trace_item(item)


def test_the_magic_shows_the_trace_also_after_a_fault():
    done = lapilli(
        stdin="@kernel\ndef k(x):\n    i = lp.global_id(0)\n    x[i] = 1\n\nn = 2\n"
        "%%trace n + 1\nk.forall(4)(lp.zeros(3))\n\n%%trace\npass\n\n"
    )
    assert "# i = 3" in done.stdout and "IndexError" in done.stdout + done.stderr
    assert "UsageError: write `%%trace 5`" in done.stderr

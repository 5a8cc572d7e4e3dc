"""A repeated call is replayed by the extension, and must give what the function as written would."""

import gc
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lapilli as lp

pytestmark = pytest.mark.usefixtures("compiled")

CALLS = 5
"""Enough for a call to be seen, recorded, and then replayed more than once."""


def python_calls(function):
    """How many Python functions run in a call of this one."""
    events = []
    sys.setprofile(lambda frame, event, arg: events.append(event))
    try:
        function()
    finally:
        sys.setprofile(None)
    return events.count("call")


REPLAYED = """
a + b; a * 2; 2.5 - a; -a; a > b; xp.exp(a); np.sqrt(a); xp.where(a > b, a, 0); a - b[0]; a / a.sum(); a.__iadd__(b)
a.sum(); a.max(1); a.std(axis=0, keepdims=True); a.argmax(); a.cumsum(); xp.sort(a); xp.concatenate([a, b, a])
a.copy(); a.T.copy(); a.astype(np.int8); a.reshape(-1); xp.flip(a, 0); xp.zeros((3, 4), np.int32); xp.add(a, b, out=b)
xp.ones(5, np.int16); xp.full((2, 3), 0.1); xp.full(3, a.max()); xp.zeros_like(a)
"""
AS_WRITTEN = "a[a > 0.5]; a[(b[0] * 6).astype(int)]; xp.unique(a); xp.pad(a, 1, constant_values=b.max()); a + [1] * 8"


@pytest.mark.parametrize("line", [*REPLAYED.strip().splitlines(), AS_WRITTEN])
def test_each_call_has_its_own_operands_and_result(line):
    random = np.random.default_rng(0)
    for text in line.split("; "):
        function, results = eval(f"lambda xp, a, b: {text}"), []
        for call in range(CALLS):
            host = random.random((2 * CALLS, 2, 8, 8), np.float32)
            # Each call's operands lie further into their buffers.
            a, b = (lp.asarray(host[:, part].copy())[call + 1, :6] for part in range(2))
            results.append((function(lp, a, b), function(np, *host[call + 1, :, :6])))
        for got, expected in results:
            assert (got.dtype, got.shape, type(got) is lp.ndarray) == (expected.dtype, expected.shape, got.ndim > 0)
            assert_allclose(got.asnumpy(), expected, 1e-5, err_msg=text)
        assert line is AS_WRITTEN or python_calls(lambda: function(lp, a, b)) <= 16, text  # noqa: B023


def test_overlap_is_judged_for_each_call():
    host = np.arange(1024.0)
    a, other = lp.asarray(host), lp.ones(1024)
    for shift in [0] * CALLS + [32, 0, 32, -32] * CALLS:
        a[64:512].__iadd__(other[64 + shift : 512 + shift])
        a[64:512].__isub__(a[64 + shift : 512 + shift][::1])
        host[64:512] += 1
        host[64:512] -= host[64 + shift : 512 + shift]
        a[64:512] += lp.arange(448)
        host[64:512] += np.arange(448)
        assert_array_equal(a.asnumpy(), host)


def test_numbers_that_are_equal_or_have_the_same_bits_are_told_apart():
    a, wide = lp.ones(2, np.int8), lp.ones(2)
    for number in [1, True, 1.0, np.int16(1), 0.0, -0.0] * CALLS:
        assert (a * number).asnumpy().tobytes() == (np.ones(2, np.int8) * number).tobytes()
    for number in [-1, 2**64 - 1] * CALLS:
        assert (wide * number)[0] == float(number)


def test_what_the_host_reads_warns_of_or_refuses_is_not_lost():
    a, z = lp.arange(4), lp.ones(2, np.complex64)
    for call in range(CALLS):
        count = lp.full(1, call + 1).sum()
        assert int(count) == call + 1 and a.reshape(2, 2).repeat(2, 0).shape == (4, 2)
        assert_array_equal(lp.roll(a, count).asnumpy(), np.roll(np.arange(4), call + 1))
        with pytest.warns(np.exceptions.ComplexWarning) as caught:
            z.astype(np.float32)
        assert caught[0].filename == __file__
        a += 0
    with pytest.raises(ValueError, match="read-only"):
        lp.broadcast_to(a, 4).__iadd__(0)


def test_a_result_follows_the_selected_device_and_the_kind_of_memory(compiled):
    for device in [compiled] * CALLS + [lp.get_device("sim"), *lp.list_devices()] * CALLS:
        lp.select_device(device)
        assert lp.zeros(3).device == lp.zeros_like([1, 2]).device == device
    for kind in ["device", "shared", "host"] * CALLS:
        a = lp.zeros(3, usm_type=kind, device=compiled)
        assert (a + a).usm_type == kind


def test_a_view_on_the_host_sees_a_replayed_write():
    a = lp.zeros(3, usm_type="shared")
    for _ in range(CALLS):
        a += 1
    view = np.asarray(a)
    view[0] = 0
    a += 1
    assert view.tolist() == [1, CALLS + 1, CALLS + 1]


def test_the_checker_and_the_profiler_see_replayed_calls():
    @lp.kernel
    def read(a):
        a[0] += 1

    a = lp.ones(4)
    for _ in range(CALLS):
        unset = lp.empty(4)
        with lp.profile() as profile:
            a + a
        assert len(profile.events) == 1
    with pytest.raises(lp.RaceError, match="nothing has written"), lp.check():
        read.forall(1)(unset)


def test_a_plan_holds_no_memory(cpu):
    before = lp._native.memory_usage(cpu.index)[0]
    for _ in range(CALLS):
        lp.ones(1 << 16).std()
    assert lp._native.memory_usage(cpu.index)[0] <= before


def test_threads_record_and_replay_side_by_side():
    wrong = []

    def work(value):
        for length in list(range(1, 30)) * CALLS:
            if (lp.full(length, value) * 2).sum() != 2 * value * length:
                wrong.append((value, length))

    threads = [threading.Thread(target=work, args=(value,)) for value in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


def test_every_basic_key_agrees_with_numpy():
    host = np.arange(24).reshape(2, 3, 4)[:, ::-1]
    a, random = lp.arange(24).reshape(2, 3, 4)[:, ::-1], np.random.default_rng(0)
    parts = [0, -1, 2, -4, 2**70, None, ..., *np.s_[:, 1:, ::-2, 3:1, :: 2**62, -9:9, ::0, :1.5]]
    for _ in range(1500):
        key = tuple(parts[at] for at in random.integers(0, len(parts), random.integers(0, 5)))
        try:
            expected = host[key]
        except (IndexError, TypeError, ValueError):
            with pytest.raises((IndexError, TypeError, ValueError)):
                a[key]
            continue
        got = a[key]
        assert isinstance(got, np.generic) == isinstance(expected, np.generic), key
        assert got.shape == expected.shape and got.tolist() == expected.tolist(), key


@pytest.mark.parametrize(
    "text", ["h * 1e6", "h.__setitem__(slice(1, None), 1e6)", "lp.where(h > 0, h, 1e9)", "lp.full(3, 1e6, 'f2')"]
)
def test_a_cast_on_the_host_overflows_at_each_call(text):
    function = eval(f"lambda: {text}", {"lp": lp, "h": lp.ones(4, np.float16)})
    for _ in range(CALLS):
        with np.errstate(over="ignore"):
            function()
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        function()


def test_a_finaliser_is_not_recorded():
    x, y = lp.zeros(3), lp.ones(3)

    class Cycle:
        def __del__(self):
            x[...] += 100

    lp._native.forget_replays()
    thresholds = gc.get_threshold()
    for _ in range(2):
        gc.collect()
        cycle = Cycle()
        cycle.own = cycle
        del cycle
        gc.set_threshold(5)
        try:
            lp.clip(x, 0, y)
        finally:
            gc.set_threshold(*thresholds)
    gc.collect()
    x[...] = 0
    lp.clip(x, 0, y)
    assert not x.any() and gc.isenabled()


def test_renaming_the_fields_of_one_result_leaves_the_others():
    made = [lp.zeros(2, [("x", "i4"), ("y", "i4")]) for _ in range(CALLS)]
    made[-1].dtype.names = ("p", "q")
    assert made[-2].dtype.names == ("x", "y")

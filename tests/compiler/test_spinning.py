"""A work-item that spins on an atomic lets the rest of its group run, on the CPU and in the simulator."""

import contextlib

import numpy as np
import pytest

import lapilli as lp
from lapilli import AtomicRef, MemoryOrder


@pytest.fixture(params=["cpu", "cpu, checked", "sim"])
def place(request):
    """Gives the device for a test's arrays, and runs the test under the race checker if it is to be."""
    name, _, is_checked = request.param.partition(", ")
    with lp.check() if is_checked else contextlib.nullcontext():
        yield name


def wait_for(flags, index):
    while not AtomicRef(flags, index, MemoryOrder.ACQUIRE).load():
        continue


def announce(flags, index):
    AtomicRef(flags, index, MemoryOrder.RELEASE).store(1)


@pytest.mark.parametrize("n", [2, 37])
def test_each_work_item_waits_for_the_next(place, n):
    @lp.kernel
    def suffix_sums(item, sums, flags):
        i = item.get_id(0)
        own = lp.local.array(4, np.int64)
        for k in range(4):
            own[k] = i * k
        later = 0
        if i + 1 < sums.size:
            wait_for(flags, i + 1)
            later = sums[i + 1]
        sums[i] = later + own[flags.size % 4]
        announce(flags, i)

    sums = lp.zeros(n, np.int64, device=place)
    lp.call_kernel(suffix_sums, lp.Range(n), sums, lp.zeros(n, np.int32, device=place))
    assert sums.tolist() == np.cumsum(np.arange(n)[::-1] * (n % 4))[::-1].tolist()


def test_a_barrier_holds_while_others_spin(place):
    @lp.kernel
    def relay(out):
        t = lp.local_id(0)
        flags, values = lp.shared.array(8, np.int32), lp.shared.array(8, np.int64)
        total = 0
        for step in range(3):
            flags[t] = 0
            lp.barrier()
            later = step
            if t < 7:
                wait_for(flags, t + 1)
                later = values[t + 1]
            values[t] = later + 1
            announce(flags, t)
            lp.barrier()
            total += values[0] * t
            lp.barrier()
        out[lp.global_id(0)] = total

    out = lp.zeros(24, np.int64, device=place)
    relay[3, 8](out)
    assert out.tolist() == [(8 + 9 + 10) * t for t in range(8)] * 3


def test_a_counted_loop_waits_for_a_later_row(place):
    @lp.kernel
    def last_row_first(out, flags, tries):
        x, y = lp.local_id(0), lp.local_id(1)
        if y == 0:
            for _ in range(tries):
                if AtomicRef(flags, x, MemoryOrder.ACQUIRE).load():
                    out[x] *= 2
                    break
        elif y == 2:
            out[x] = x + 1
            announce(flags, x)

    out = lp.zeros(5, np.int64, device=place)
    last_row_first[1, (5, 3)](out, lp.zeros(5, np.int32, device=place), 2**60)
    assert out.tolist() == [2, 4, 6, 8, 10]


def test_a_subgroup_waits_for_a_later_one(place):
    @lp.kernel
    def first_waits(out, flags):
        t = lp.local_id(0)
        before = lp.subgroup.shuffle(t, 0) + t
        if t < 3:
            wait_for(flags, t)
            out[t] += before
        elif t > 60:
            out[63 - t] = t
            announce(flags, 63 - t)

    out = lp.zeros(3, np.int64, device=place)
    first_waits[1, 64](out, lp.zeros(3, np.int32, device=place))
    assert out.tolist() == [63] * 3


def test_the_checker_finds_a_wait_that_orders_nothing(cpu):
    @lp.kernel
    def unordered(item, value, flag):
        if item.get_id(0) == 0:
            while not AtomicRef(flag, 0).load():
                pass
            value[0] += 1
        else:
            value[0] = 1
            AtomicRef(flag, 0).store(1)

    with pytest.raises(lp.RaceError), lp.check():
        lp.call_kernel(unordered, lp.Range(2), lp.zeros(1, np.int32), lp.zeros(1, np.int32))

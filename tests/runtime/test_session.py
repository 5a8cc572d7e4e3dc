"""Devices that are missing, lost or full; forks; interrupts; limits; leaks."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest

import lapilli as lp
from lapilli import NdRange, Range, call_kernel, kernel
from support import define, once, run_script, script_file

# Each takes well over the time that the test allows, and ends by itself. Old lavapipe cuts one work-item's loops short.
SLOW_WORK = {
    "long loops": "spin.forall(2**22 if is_software else 2**10)(x, 2**31 if is_software else 2**30)",
    "long loops with a barrier": "spin_together[2**16 if is_software else 64, 64](x, 2**27)",
    "a huge grid": "spin.forall(2**37 if is_software else 2**41)(x, 2)",
    "a long queue": "[spin.forall(2**12 if is_software else 2**21)(x, 2**12) for _ in range(6000)]",
}
SLOW_KERNELS = """
    import sys, time
    is_software = not lp.get_device().is_gpu

    @lp.kernel
    def spin(x, turns):
        value = x[0] + lp.global_id(0)
        for _ in range(turns):
            value = value * value % 1000003 + 1
        if value == 77:
            x[1] = 6

    @lp.kernel
    def spin_together(x, turns):
        value = x[0]
        for _ in range(turns):
            lp.barrier()
            value = value * value % 1000003 + 1
        if value == 77:
            x[1] = 6
"""


@kernel
def fill(item, x, value):
    x[item.get_id(0)] = value


@pytest.mark.parametrize("work", SLOW_WORK)
def test_an_interrupt_ends_the_work_and_keeps_the_arrays(compiled, tmp_path, work):
    source = f"""{SLOW_KERNELS}
    x = lp.asarray([5, 6])
    try:
        print("started", flush=True)
        {SLOW_WORK[work]}
        made_after = lp.arange(1000)
        lp.synchronize()
    except KeyboardInterrupt:
        lp._native.interrupt()
        print(time.time(), flush=True)
    spin.forall(4)(x, 3)
    print(x.tolist(), globals().get("made_after", np.arange(1000)).tolist() == list(range(1000)))
    """
    with subprocess.Popen([sys.executable, script_file(tmp_path, source)], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "started\n"
            time.sleep(1.5)
            sent = time.time()
            child.send_signal(signal.SIGINT)
            stopped, state = child.communicate(timeout=20)[0].splitlines()
        finally:
            child.kill()
    print(f"{work}: stopped after {float(stopped) - sent:.3f} s")
    assert state == "[5, 6] True" and child.returncode == 0


def test_an_unhandled_interrupt_ends_the_script(compiled, tmp_path):
    source = f"{SLOW_KERNELS}\n    x = lp.asarray([5, 6])\n    print(flush=True)\n    {SLOW_WORK['long loops']}\n    time.sleep(60)"
    with subprocess.Popen(
        [sys.executable, script_file(tmp_path, source)], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            time.sleep(1.5)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=20)[1]
        finally:
            child.kill()


def test_other_threads_run_during_a_wait():
    @kernel
    def spin(x):
        for _ in range(20_000):
            x[lp.global_id(0)] = x[lp.global_id(0)] * 3 % 1000003

    x, ticks, is_done = lp.ones(2**10, int), [], threading.Event()

    def tick():
        while not is_done.wait(1e-4):
            ticks.append(None)

    interval, thread = sys.getswitchinterval(), threading.Thread(target=tick)
    spin.forall(x.size)(x)
    thread.start()
    # With no forced switches, the other thread runs only if the wait lets go of the GIL.
    sys.setswitchinterval(100)
    try:
        spin.forall(x.size)(x)
        before = len(ticks)
        lp.synchronize()
        assert len(ticks) > before
    finally:
        sys.setswitchinterval(interval)
        is_done.set()


def test_a_lost_device_is_opened_again():
    old = lp.zeros(4)
    call_kernel(fill, Range(4), old, 1.0)
    lp._native.inject(lp.get_device().index)
    with pytest.raises(lp.DeviceError, match="was lost"):
        lp.synchronize()
    new = lp.zeros(4)
    call_kernel(fill, Range(4), new, 2.0)
    assert new.tolist() == [2] * 4
    for touch in (
        old.asnumpy,
        lambda: call_kernel(fill, Range(4), old, 3.0),
        lambda: new.copy_to_device(old),
        lambda: old.fill(0),
    ):
        with pytest.raises(lp.DeviceError, match="was lost"):
            touch()


def test_running_out_of_memory_frees_what_it_can_and_tries_again(compiled):
    index, cycle = lp.get_device().index, [lp.empty(1 << 20, np.uint8)]
    cycle.append(cycle)
    gc.collect()
    held = lp._native.memory_usage(index)[0]
    del cycle
    lp._native.inject(index, 1)
    fresh = lp.empty(256, np.uint8)
    assert lp._native.memory_usage(index) == (held - (1 << 20) + fresh.nbytes, 0)
    lp._native.inject(index, 2)
    with pytest.raises(MemoryError, match=r"cannot allocate 800 bytes on .*: arrays hold \d+ bytes of its \d+"):
        lp.zeros(100)
    for shape in (2**45, (2**40, 2**40)):
        with pytest.raises(MemoryError, match="cannot allocate"):
            lp.empty(shape)
    assert lp.ones(3).tolist() == [1] * 3


def test_arrays_outlive_a_change_of_device():
    default, old = lp.get_device(), lp.zeros(3)
    try:
        lp.select_device("sim")
        call_kernel(fill, Range(3), old, 4.0)
        assert old.device == default and old.tolist() == [4] * 3
        with pytest.raises(ValueError, match="arrays on both"):
            once(lambda a, b: None, old, lp.zeros(3))
        assert lp.asarray(old, device="sim").tolist() == [4] * 3
    finally:
        lp.select_device(default)


def test_a_device_cannot_be_used_after_a_fork(compiled, tmp_path):
    source = """
        import os, sys
        x = lp.ones(4)
        if os.fork() == 0:
            for touch in (x.asnumpy, lambda: lp.zeros(1), lambda: lp.kernel(lambda x: None).forall(1)(x)):
                try:
                    touch()
                except lp.DeviceError as error:
                    print("spawn" in str(error))
            del x, touch
            sys.exit(0)
        print(os.wait()[1], x.tolist())
    """
    assert run_script(tmp_path, source).stdout == "True\nTrue\nTrue\n0 [1.0, 1.0, 1.0, 1.0]\n"


def test_importing_opens_nothing_and_leaves_ipython_alone(tmp_path):
    source = "import sys\nprint('IPython' in sys.modules, 'libvulkan' in open('/proc/self/maps').read())"
    assert run_script(tmp_path, source).stdout == "False False\n"


@pytest.mark.parametrize(
    "grid", [Range(2**24 + 3), Range(70_000 * 16, 16), Range(70_000, 16, 16), NdRange((70_000, 1), (1, 1))]
)
def test_grids_past_the_devices_group_limits(compiled, grid):
    @kernel
    def mark(x):
        x[lp.global_id(2), lp.global_id(1), lp.global_id(0)] += 1

    sizes = tuple(getattr(grid, "global_range", grid))
    x = lp.zeros((1,) * (3 - len(sizes)) + sizes, np.uint8)
    call_kernel(mark, grid, x)
    assert (x.asnumpy() == 1).all()


def test_inputs_past_the_push_constants(compiled):
    @kernel
    def total(out, *arrays):
        for weight, array in enumerate(arrays):
            out[lp.global_id(0)] += weight * array[lp.global_id(0), out[0] * 0 - 1]

    out, arrays = lp.zeros(1, int), [lp.full((1, 2 + n), n)[:, ::2] for n in range(60)]
    for _ in range(300):
        total.forall(1)(out, *arrays)
    assert out.tolist() == [300 * sum(n * n for n in range(60))]


def test_large_copies_go_in_chunks(compiled):
    host = np.random.default_rng(0).integers(0, 255, (70 << 20) + 5, np.uint8)
    assert np.array_equal(lp.asarray(host)[3:].asnumpy(), host[3:])


@pytest.mark.parametrize(
    "body",
    [
        "x[0] = " + " + ".join(f"x[1] * {n % 7}" for n in range(2000)),
        "if x[1] == 0: x[0] = 0\n    "
        + "\n    ".join(f"elif x[1] == {n}: x[0] = 5995 * {n}" for n in range(200, 0, -1)),
        "\n    ".join(f"if x[1] == {n}: return" for n in range(2, 200)) + "\n    x[0] = 5995",
    ],
    ids=["terms", "arms", "returns"],
)
def test_large_kernels_below_the_limits(compiled, body):
    x = np.array([0, 1])
    once(define(f"def function(x):\n    {body}")["function"], x)
    assert x[0] == 5995


def test_a_redefined_kernel_is_collected():
    module = define("gain = 2\n@lp.kernel\ndef scale(x): x[0] *= helper(gain)\ndef helper(x): return x")
    module["scale"].forall(1)(np.ones(1))
    collected = weakref.ref(module["scale"])
    del module
    gc.collect()
    assert collected() is None


@pytest.mark.parametrize("signatures", [[], ["float64(float64)"]])
def test_a_redefined_ufunc_is_freed_with_what_it_captured(device, signatures):
    def ufunc_over(table):
        return lp.vectorize(signatures)(lambda x: x + table[0])

    kept, table = lp.vectorize(lambda x: x * 2), np.ones(4)
    dropped, captured = ufunc_over(table), weakref.ref(table)
    fused = lp.dpjit(lambda f, x: kept(f(x)) + 1)
    assert dropped(lp.ones(2)).tolist() == [2, 2] and fused(dropped, lp.ones(2)).tolist() == [5, 5]
    del dropped, table
    gc.collect()
    assert captured() is None


def test_memory_stays_level(compiled):
    script = Path(__file__).parents[2] / "bench" / "leaks.py"
    # The validation layer keeps a record of its own.
    result = subprocess.run(
        [sys.executable, script, "300", "30000"],
        capture_output=True,
        text=True,
        env=os.environ | {"LAPILLI_VALIDATE": ""},
    )
    host, device = map(float, result.stdout.splitlines()[-1].split()[1::3])
    assert host < 3 and device == 0, result.stdout

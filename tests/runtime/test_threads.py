"""Faults and interrupts reach the thread that they concern."""

import concurrent.futures
import threading

import pytest

import lapilli as lp
from support import run_script


@lp.kernel
def put(out, index):
    out[index] = 1


def test_many_faults_of_one_thread_neither_reach_nor_hide_anothers(compiled):
    launched, done, seen = threading.Event(), threading.Event(), []

    def fail_often():
        out = lp.zeros(1)
        for _ in range(40):
            put.forall(1)(out, 7)
        launched.set()
        done.wait()
        with pytest.raises(IndexError, match=r"out\[7\]") as caught:
            lp.synchronize()
        seen.extend(caught.value.__notes__[-1:])

    thread = threading.Thread(target=fail_often)
    thread.start()
    launched.wait()
    try:
        out = lp.zeros(1)
        put.forall(1)(out, 3)
        with pytest.raises(IndexError, match=r"out\[3\]"):
            out.asnumpy()
        lp.synchronize()
    finally:
        done.set()
        thread.join()
    assert seen == ["So did 36 more."]


def test_the_fault_of_a_thread_that_will_not_wait_goes_to_the_next_that_does(compiled):
    out = lp.zeros(1)
    thread = threading.Thread(target=put.forall(1), args=(out, 4))
    thread.start()
    thread.join()
    with pytest.raises(IndexError, match=r"out\[4\]"):
        out.asnumpy()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(put.forall(1), out, 5).result()
        with pytest.raises(IndexError, match=r"out\[5\]"):
            out.asnumpy()


PRELUDE = """
    import os, signal, threading, time
    @lp.kernel
    def endless(out):
        x = np.uint32(lp.global_id(0))
        for _ in range(60_000):
            x = x * 1664525 + 1013904223
        out[0] = x
    def work():
        try:
            endless.forall(1 << 36)(lp.zeros(1, np.uint32))
            lp.synchronize()
        except KeyboardInterrupt:
            print("the thread was told")
    def press_soon():
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    endless.forall(1)(lp.zeros(1, np.uint32))
"""


@pytest.mark.parametrize("wait", ["time.sleep(60)", "lp._native.interrupt() if time.sleep(0.5) is None else 0"])
def test_an_interrupt_stops_a_background_launch_and_tells_its_thread(compiled, tmp_path, wait):
    source = f"""
    thread = threading.Thread(target=work)
    thread.start()
    press_soon()
    try:
        {wait}
        time.sleep(60)
    except KeyboardInterrupt:
        thread.join()
    print(lp.ones(2).tolist())
    """
    assert run_script(tmp_path, PRELUDE + source).stdout == "the thread was told\n[1.0, 1.0]\n"


LARGE = """
    import linecache, os, signal, threading, time
    def large(n):
        lines = [f"    a[{i}] = np.sin(a[a.size - {i + n}]) if a[{i + 1}] > 0 else a[{i}] // {n + 2}\\n" for i in range(900)]
        lines.insert(0, "def large(a):\\n")
        linecache.cache[f"<{n}>"] = (0, None, lines, f"<{n}>")
        exec(compile("".join(lines), f"<{n}>", "exec"), names := {"np": np})
        return lp.kernel(names["large"])
    def is_compiling():
        return any("compile" in open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task"))
    a = lp.ones(2000) + 1
    lp.synchronize()
"""


def test_an_interrupt_does_not_wait_for_the_compiler(compiled, tmp_path):
    source = """
    def press():
        while not is_compiling():
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)
    kernel = large(1)
    threading.Thread(target=press).start()
    try:
        kernel.forall(1)(a)
    except KeyboardInterrupt:
        print(is_compiling(), a[0])
    """
    done = run_script(tmp_path, LARGE + source)
    assert (done.returncode, done.stdout) == (0, "True 2.0\n")


def test_a_script_ends_cleanly_while_a_daemon_thread_compiles(compiled, tmp_path):
    source = """
    def compile_forever():
        for n in range(1, 1000):
            lp.kernel(lambda a: a.fill(np.sin(a[0]) * n)).forall(1)(a)
    for _ in range(3):
        threading.Thread(target=compile_forever, daemon=True).start()
    time.sleep(0.2)
    """
    for _ in range(3):
        done = run_script(tmp_path, LARGE + source)
        assert (done.returncode, done.stderr) == (0, "")

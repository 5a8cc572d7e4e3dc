"""What is particular to the CPU as a device. The behaviour suite covers the rest."""

import subprocess
import threading
import time

import numpy as np
import pytest

import lapilli as lp
import suite
from clients import Notebook
from lapilli import Range, call_kernel, kernel
from peers import Lapilli
from support import define, lapilli, mapped, once, run_script

pytestmark = pytest.mark.usefixtures("cpu")

NO_DRIVER = {"VK_DRIVER_FILES": "/nowhere.json", "VK_ICD_FILENAMES": "/nowhere.json", "LAPILLI_DEVICE": ""}
NOTICE = "Lapilli runs kernels on the CPU, since no GPU was found."
COUNTING = """
@lp.kernel
def count(total, turns):
    for _ in range(turns):
        total[0] += 1

total = lp.zeros(1, int)
count.forall(1)(total, 1_000_000)
print(total[0], lp.ones(1).device.name)
"""


def test_it_comes_after_the_gpus_and_before_lavapipe():
    order = ["discrete GPU", "integrated GPU", "CPU", "software"]
    kinds = [device.kind for device in lp.list_devices()]
    assert kinds.count("CPU") == 1 and kinds == sorted(kinds, key=order.index)


def test_with_no_vulkan_it_is_the_default_and_says_so_once(tmp_path):
    for result in (run_script(tmp_path, COUNTING, **NO_DRIVER), lapilli(stdin=COUNTING, **NO_DRIVER)):
        assert (result.stdout, result.stderr) == ("1000000 cpu\n", f"{NOTICE}\n")
    assert run_script(tmp_path, COUNTING, **NO_DRIVER | {"LAPILLI_DEVICE": "cpu"}).stderr == ""


def test_a_notebook_says_once_which_device_it_chose(monkeypatch):
    for name, value in NO_DRIVER.items():
        monkeypatch.setenv(name, value)
    notebook = Notebook()
    try:
        shown = [output for code in ("1 + 1;", "x = lp.ones(3)", "y = lp.ones(3)") for output in notebook.shown(code)]
    finally:
        notebook.close()
    assert [(kind, content["data"]) for kind, content in shown] == [("display_data", {"text/plain": NOTICE})]


def test_whoever_looks_for_a_gpu_is_told_why_there_is_none():
    listed, asked = lapilli("devices", **NO_DRIVER), lapilli(stdin="lp.select_device('gpu')\n", **NO_DRIVER)
    assert (listed.returncode, asked.returncode) == (0, 1) and "* 0: cpu" in listed.stdout
    assert all(
        "no driver would start" in text and "mesa-vulkan-drivers" in text for text in (listed.stdout, asked.stderr)
    )


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[1::3]])
def test_numpy_arrays_are_used_in_place(view):
    @kernel
    def double(item, x):
        x[item.get_id(0)] *= 2

    whole, expected = np.arange(100.0), np.arange(100.0)
    expected[view] *= 2
    with lp.profile() as profile:
        call_kernel(double, Range(whole[view].size), whole[view])
    assert np.array_equal(whole, expected) and "double" in profile and "load" not in profile


def test_an_array_that_ends_at_a_page_is_not_overrun(tmp_path):
    source = """
        import ctypes, mmap
        pages = mmap.mmap(-1, 3 * mmap.PAGESIZE)
        whole = np.frombuffer(pages, np.uint8)
        for page in (0, 2):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.ctypes.data + page * mmap.PAGESIZE), mmap.PAGESIZE, 0) == 0
        for kind in (np.uint8, np.float32, np.float64):
            middle = whole[mmap.PAGESIZE : 2 * mmap.PAGESIZE].view(kind)
            middle[:] = 1

            @lp.kernel
            def spread(x):
                i = lp.global_id(0) - 3
                if 0 <= i < x.size:
                    x[i] += 1

            for part in (middle[:21], middle[-21:]):
                spread.forall(64)(part)
            print(int(middle.sum()) - middle.size)
    """
    assert run_script(tmp_path, source).stdout == "42\n" * 3


def test_spirv_is_what_a_gpu_would_get_and_says_so(tmp_path):
    @kernel
    def scale(item, x):
        x[item.get_id(0)] *= 3

    call_kernel(scale, Range(100), lp.ones(100, np.float32))
    lanes = lp.get_device().subgroup_size
    assert f"fmul <{lanes} x float>" in scale.llvm_ir() and f"{lanes} work-items run in each vector" in scale.types()
    for shown in (scale.spirv(), scale.explore()):
        assert "what a GPU with its features would get" in shown and "OpFMul" in shown
    assert ": x[item.get_id(0)] *= 3" in scale.llvm_ir()
    (tmp_path / "scale.spv").write_bytes(scale._last_run.spirv_binary())
    subprocess.run(["spirv-val", "--target-env", "vulkan1.2", tmp_path / "scale.spv"], check=True)


@pytest.mark.parametrize("name", suite.names("classic"))
def test_only_kernels_that_gather_give_up_vectors(name):
    peer, problem = Lapilli(), suite.problem(name, 128)
    peer.launcher(problem, peer.arguments(problem))()
    assert ("in each vector" in peer.last_kernel.types()) != (name in ("histogram", "sparse product"))


def test_fastmath_keeps_its_vectors():
    x = np.linspace(0.1, 3, 64, dtype=np.float32)
    got = mapped(lambda v: np.sin(v) + np.exp(v) ** v, x, fastmath=True)
    np.testing.assert_allclose(got, np.sin(x) + np.exp(x) ** x, rtol=1e-5)


@pytest.mark.parametrize("local", [(4, 4, 4), (5, 3, 2), (1, 32, 1), (32, 2, 1)])
def test_subgroups_run_through_the_rows_of_a_group(local):
    @kernel
    def where(out):
        own = (lp.local_id(2) * lp.local_size(1) + lp.local_id(1)) * lp.local_size(0) + lp.local_id(0)
        out[lp.group_id(0), own] = lp.subgroup.id(), lp.subgroup.lane(), lp.subgroup.count(), lp.subgroup.sum(1)

    size, items = lp.get_device().subgroup_size, np.arange(np.prod(local))
    out = np.zeros((2, items.size, 4), int)
    where[(2, 1, 1), local](out)
    expected = [
        items // size,
        items % size,
        0 * items - (-items.size // size),
        np.bincount(items // size)[items // size],
    ]
    assert (out == np.stack(expected, 1)).all()


def test_a_lock_works_between_neighbouring_work_items():
    @kernel
    def add(lock, total):
        held = lp.AtomicRef(lock, 0, lp.MemoryOrder.ACQ_REL)
        while held.exchange(1):
            pass
        total[0] += 1
        held.store(0)

    total = np.zeros(1, int)
    add.forall(20_000)(np.zeros(1, np.int32), total)
    assert total[0] == 20_000


@pytest.mark.parametrize(
    "wait",
    [
        "while lp.atomic.add(turn, 0, 0) != i: pass",
        "while lp.atomic.max(turn, 0, 0) != i: pass",
        "for _ in range(1000):\n                if lp.AtomicRef(turn, 0).load() == i: break",
    ],
)
def test_a_work_item_can_wait_for_an_earlier_one(wait):
    source = f"""
        @lp.kernel
        def queue(turn, out):
            i, x = lp.global_id(0), 1.0
            for _ in range(50):
                x = math.sin(x + i)
            {wait}
            out[i] = lp.AtomicRef(turn, 0).load() + (x > 2)
            lp.atomic.add(turn, 0, 1)
    """
    out = np.zeros(64, int)
    define(source)["queue"].forall(64)(np.zeros(1, np.int32), out)
    assert out.tolist() == list(range(64))


def test_an_unaligned_array_takes_atomics():
    @kernel
    def count(counts):
        lp.atomic.add(counts, 1, 1)

    packed = np.zeros(4, [("tag", np.uint8), ("count", np.int32)])
    count.forall(100)(packed["count"])
    assert packed["count"].tolist() == [0, 100, 0, 0]


@pytest.mark.parametrize("last", ["x[i] += 1", "x[i] += lp.subgroup.max(1)"])
def test_a_kernel_with_hundreds_of_branches(last):
    lines = [f"if x[i] == {n}: x[i] = 1000 + x[(i + x[i]) % 1 + i]" for n in range(0, 300, 2)]
    x = np.arange(320)
    kernel(define("\n    ".join(["def function(x):", "i = lp.global_id(0)", *lines, last]))["function"]).forall(320)(x)
    assert x.tolist() == [n + 1 + 1000 * (n % 2 == 0 and n < 300) for n in range(320)]


def test_the_largest_private_arrays_last_across_a_barrier():
    @kernel
    def keep(out):
        t, own = lp.local_id(0), lp.local.array(2**13, np.int64)
        for k in range(own.size):
            own[k] = k * t
        lp.barrier()
        out[lp.global_id(0)] = own[t * 7 % own.size] + own[-1]

    out, t = np.zeros(2048, int), np.arange(2048) % 1024
    keep[2, 1024](out)
    assert np.array_equal(out, (t * 7 + 2**13 - 1) * t)


def test_an_interrupt_reaches_the_launch_of_another_thread():
    def spin(flags):
        flags[0] = 1
        while not lp.AtomicRef(flags, 1).load():
            pass

    flags, outcomes = np.zeros(2, np.int32), []

    def launch():
        with pytest.raises(KeyboardInterrupt):
            once(spin, flags)
        outcomes.append("stopped")

    thread = threading.Thread(target=launch)
    thread.start()
    try:
        # This also shows that a launch lets go of the GIL.
        while not flags[0] and thread.is_alive():
            time.sleep(0.01)
        lp._native.interrupt()
        thread.join(20)
    finally:
        flags[1] = 1
    assert outcomes == ["stopped"] and lp.arange(5).sum() == 10


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_each_group_runs_once_however_they_are_shared_out(tmp_path, threads):
    script = """
    @lp.kernel
    def bump(a):
        a[lp.global_id(1), lp.global_id(0)] += 1

    for shape in (3001, 1777), (1, 9_000_001), (700_001, 5):
        a = np.zeros(shape, np.int8)
        bump.forall(shape[::-1])(a)
        print(a.min(), a.max())
    """
    done = run_script(tmp_path, script, LAPILLI_DEVICE="cpu", RAYON_NUM_THREADS=str(threads))
    assert done.stdout == "1 1\n" * 3, done.stderr


def test_large_arrays_of_one_size_are_aligned_and_start_at_different_places_in_a_page(cpu):
    views = [np.asarray(lp.full(2**20, n, np.float32, usm_type="host")) for n in range(8)]
    places = {view.ctypes.data % 4096 for view in views}
    assert len(places) == 8 and all(place % 64 == 0 for place in places)
    assert all((view == n).all() for n, view in enumerate(views))

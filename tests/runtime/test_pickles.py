"""Kernels and arrays in other processes: pickles, and Dask's workers."""

import copy
import copyreg
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import lapilli as lp
from support import define, run_script

STORED = sorted(Path(__file__).parents[1].glob("stored/format_*.pickle"))
SOURCE = """
    TABLE, SCALE, unrelated = np.array([10, 20, 30]), 2, (n for n in ())

    def shifted(by):
        return lambda x: x + by

    @lp.device_func(fma=False)
    def lookup(i, shift=shifted(1)):
        return shift(TABLE[i]) * math.floor(SCALE + 0.5)

    @lp.kernel((lp.ItemType(1), lp.ArrayType(1, np.int64, "C"), np.int32))
    def fill(item, out, offset):
        out[item.get_id(0)] = lookup(item.get_id(0)) + offset

    @lp.vectorize(["float32(float32)"])
    def halve(x):
        return x / SCALE

    @lp.dpjit
    def total(a):
        s = 0
        for i in lp.prange(a.size):
            s += a[i]
        return s

    values = lp.asarray(np.arange(6, dtype=np.int16).reshape(2, 3).T, usm_type="shared")
    everything = {"fill": fill, "halve": halve, "total": total, "values": values}
"""


def check(loaded):
    out, values = lp.zeros(3, int), loaded["values"]
    lp.call_kernel(loaded["fill"], lp.Range(3), out, 100)
    assert (out.tolist(), loaded["halve"](values[0]).tolist(), loaded["total"](out)) == ([122, 142, 162], [0, 1.5], 426)
    assert (values.tolist(), values.dtype, values.usm_type) == ([[0, 3], [1, 4], [2, 5]], np.int16, "shared")
    shown = "index 3" if lp.get_device().index is None else r"line 8, in lookup\n +return shift\(TABLE\[i\]\)"
    with pytest.raises(IndexError, match=shown):
        lp.call_kernel(loaded["fill"], lp.Range(4), lp.zeros(4, int), 0)
        lp.synchronize()


def test_a_pickle_has_the_source_and_the_values_of_its_time(device):
    module = define(SOURCE)
    pickled = pickle.dumps(module["everything"])
    module["TABLE"][0] = module["SCALE"] = 0
    check(pickle.loads(pickle.dumps(pickle.loads(pickled))))


def test_every_format_has_a_fixture_that_opens():
    from lapilli._stored import VERSION

    assert [path.stem for path in STORED] == [f"format_{version}" for version in range(1, VERSION + 1)]
    for path in STORED:
        check(pickle.loads(path.read_bytes()))


def test_a_later_format_is_refused():
    load, (version, *rest) = copyreg.dispatch_table[lp.ndarray](lp.ones(1))
    with pytest.raises(pickle.UnpicklingError, match="upgrade"):
        load(version + 1, *rest)


def test_a_pickle_names_only_places_that_do_not_move():
    public = [value for value in map(lp.__dict__.get, lp.__all__) if callable(value)]
    kernel = define("from lapilli import global_id\nfill = lp.kernel(lambda a: a.fill(global_id(0)))")["fill"]
    pickled = pickle.dumps([public, kernel, lp.ones(2), lp.ones(2).sum(), lp.zeros(2, "i4,f4")[0]])
    assert set(re.findall(rb"lapilli\.\w+", pickled)) == {b"lapilli._stored"}
    assert pickle.loads(pickled)[0] == public


@pytest.mark.parametrize("place, name", [("_work_item\nglobal_id", "global_id"), ("_numpy.reductions\nall_", "all")])
def test_a_function_of_format_1_finds_what_it_captured_from_a_module_that_has_moved(place, name):
    assert lp._stored.load_function(1, f"clapilli.{place}\n.".encode()) is getattr(lp, name)


def test_the_types_of_a_launch():
    sizes = [lp.Range(2, 3), lp.NdRange((8, 6), (4, 2))]
    *loaded, accessor = pickle.loads(pickle.dumps([*sizes, lp.LocalAccessor((4, 2), np.int16)]))
    assert (loaded, accessor.shape, accessor.dtype) == (sizes, (4, 2), np.int16)


def test_copies_stay_on_the_device():
    a, kernel = lp.arange(3), lp.kernel(lambda x: None)
    for duplicate in (copy.copy, copy.deepcopy):
        duplicate(a).fill(9)
        assert a.tolist() == [0, 1, 2] and duplicate(kernel) is kernel


def test_a_function_imports_the_submodules_that_it_uses(tmp_path):
    (tmp_path / "physics" / "constants").mkdir(parents=True)
    (tmp_path / "physics" / "constants" / "earth.py").write_text("GRAVITY = 9.75")
    saving = """
        import pickle, physics.constants.earth

        def weight(mass):
            return mass * physics.constants.earth.GRAVITY

        print(pickle.dumps(lp.vectorize(lambda mass: weight(mass))).hex())
    """
    pickled = run_script(tmp_path, saving).stdout.strip()
    result = run_script(tmp_path, f"import pickle; print(pickle.loads(bytes.fromhex('{pickled}'))(2.0))")
    assert result.stdout == "19.5\n", result.stderr


def test_a_function_that_calls_itself():
    source = "@lp.dpjit\ndef doubled(a, times):\n    return doubled(a * 2, times - 1) if times else a"
    assert pickle.loads(pickle.dumps(define(source)["doubled"]))(lp.ones(1), 3).tolist() == [8]


def test_a_forked_worker_reports_that_it_cannot_use_an_array(tmp_path):
    source = """
        import multiprocessing, operator

        @lp.kernel
        def clear(a):
            a[0] = 0

        def launch(a):
            clear.forall(1)(a)

        a = lp.ones(2)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for use in (operator.neg, operator.methodcaller("sum"), np.sin, lp.asnumpy, len, list, str, launch):
                try:
                    print(pool.apply_async(use, (a,)).get(60))
                except lp.DeviceError as error:
                    print("spawn" in str(error))
    """
    result = run_script(tmp_path, source)
    assert result.stdout == "True\n" * 8, result.stderr


def test_a_kernel_runs_on_dask_workers(tmp_path):
    source = """
        import enum
        import dask.array as da
        from distributed import Client, LocalCluster

        class Mode(enum.Enum):
            PLAIN, SQUARED = 1, 2

        MODE = Mode.SQUARED

        @lp.kernel
        def step(item, x):
            i = item.get_id(0)
            x[i] = x[i] * x[i] if MODE is Mode.SQUARED else x[i]

        def on_device(block):
            x = lp.asarray(block)
            lp.call_kernel(step, lp.Range(x.size), x)
            return lp.asnumpy(x + 1)

        if __name__ == "__main__":
            with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster, Client(cluster) as client:
                result = da.arange(64, chunks=8).map_blocks(on_device, meta=np.zeros(0, int)).compute()
                print(result.tolist() == [n * n + 1 for n in range(64)])
                print(sum(client.run(lambda: lp.compile_stats().seconds > 0).values()))
                print(client.submit(lambda a: a * 2, lp.arange(3)).result())
    """
    result = run_script(tmp_path, source)
    assert result.stdout == "True\n2\n[0 2 4]\n", result.stderr

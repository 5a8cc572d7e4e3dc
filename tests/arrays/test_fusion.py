"""`@dpjit` across statements, reductions and slices: NumPy's results, in few launches."""

import dataclasses
import os
import types
import weakref

import numpy as np
import pytest
from fusion_programs import Program
from numpy.testing import assert_allclose

import fusion
import lapilli as lp
from lapilli._arrays.dpjit.blocks import block, grouping
from random_arrays import DTYPES, Source, assert_same
from support import define

SEEDS = range(*map(int, os.environ.get("FUSION_SEEDS", "0:40").split(":")))


def launches(function, *args):
    with lp.profile() as profile:
        result = function(*args)
    return result, sum(" over " in what for what, _ in profile.events)


def defined(parameters, *lines):
    return define("\n    ".join([f"def f({parameters}):", *lines]))["f"]


def data(*shape, dtype=np.float32):
    return Source(0).values(shape, np.dtype(dtype), is_tame=True)


def check(function, *hosts, count=None, tolerance=1e-5):
    """Compares the results and the arguments with NumPy's, as the block is traced and as it is replayed."""
    fused = lp.dpjit(function)
    for _ in range(2):
        theirs, ours = (
            [copy(own) if type(own) is np.ndarray else own for own in hosts] for copy in (np.copy, lp.array)
        )
        with np.errstate(all="ignore"):
            expected = function(*theirs)
        got, made = launches(fused, *ours)
        results = zip(*(own if type(own) is tuple else (own,) for own in (got, expected)), strict=True)
        for own, other in (*results, *zip(ours, theirs, strict=True)):
            if isinstance(own, lp.ndarray):
                assert (own.shape, own.dtype) == (other.shape, other.dtype)
                assert_allclose(own.asnumpy(), other, tolerance, tolerance)
            else:
                assert own == other
        assert count in (None, made)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(compiled, seed):
    program = Program(2 * seed + (compiled.kind == "CPU"))
    function, (hosts, arrays) = define(program.text)["f"], zip(*program.pairs.values(), strict=True)
    expected, got = function(np, *hosts, 2), lp.dpjit(function)([lp, np][seed % 2], *arrays, 2)
    coarsest = max(np.finfo(dtype).eps for dtype in (*program.dtypes, np.dtype(float)) if dtype.kind in "fc")
    for name, own, other in zip([*program.results, *"abc"], (*got, *arrays), (*expected, *hosts), strict=True):
        context = f"{name} of {[(host.dtype, host.shape, host.strides) for host in hosts]} in\n{program.text}"
        own = lp.asarray(own)
        if name in program.rounded:
            assert (own.shape, own.dtype) == (other.shape, other.dtype), context
            bound = min(0.05, 3000 * float(coarsest))
            assert_allclose(own.asnumpy(), other, bound, bound * max(1, abs(other).max()), err_msg=context)
        else:
            assert_same(own, other, context)


@pytest.mark.parametrize(("program", "shapes"), fusion.programs(64), ids=lambda own: getattr(own, "__name__", ""))
def test_each_program_of_the_benchmark_is_one_launch(program, shapes):
    random = np.random.default_rng(0)
    check(program, *(random.random(shape, np.float32) for shape in shapes), count=1, tolerance=1e-4)


@pytest.mark.parametrize(
    ("shape", "text", "count"),
    [
        ((300_001,), "((x - x[::-1]) ** 2).sum()", 2),
        ((300_001,), "x.max() - x.min(), (x * x).mean()", 2),
        ((40_000, 3), "x.mean(0)", 2),
        ((2, 400, 300), "abs(x[:, 1:, 1:] - x[:, :-1, :-1]).sum((1, 2))", 2),
        ((3, 20_000), "(x - x.mean(1)[:, None]) / x.std(1, keepdims=True)", 1),
        ((50, 20), "x - x.mean(1, keepdims=True), x.mean(1), x.var(1, ddof=1)", 1),
        ((50, 20), "x - x.max(0) - x.max(1)[:, None]", 2),
        ((5, 6, 7, 8), "x / np.sqrt(x.var((0, 2, 3), keepdims=True) + 1)", 1),
        ((6, 40), "x.reshape(6, 4, -1) - x.reshape(6, 4, -1).mean(-1, keepdims=True)", 1),
        ((50, 20), "np.linalg.norm(x[:, None] - x[None], axis=-1)", 1),
        ((50, 20), "(x > 0).any(1) & (x < 2).all(1), np.count_nonzero(x, 1), x.prod(1)", 1),
        ((50, 20), "x.clip(max=0).sum(1) + np.clip(x, 0, None).sum(1) + x.clip(-1, x[0]).sum(1)", 1),
        ((50, 20), "(x * x)[1:] - (x * x)[:-1]", 1),
        ((50, 20), "[float((x * x).sum())]", 1),
    ],
)
def test_launches(shape, text, count):
    check(defined("x", f"return {text}"), data(*shape), count=count, tolerance=1e-3)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_across_lanes_and_subgroups(compiled, dtype):
    source = Source(1)
    host = source.values((3, 700), dtype, is_tame=dtype.kind in "fc")
    host[1, 555] = np.nan if dtype.kind in "fc" else 1
    check(defined("x", "return x.max(1), x.sum(1), x.min(1), x.all(1)"), host, count=1, tolerance=0)


@pytest.mark.parametrize("missing", [["subgroups", "subgroups_64"], []])
def test_a_device_with_small_groups_or_no_subgroup_operations(monkeypatch, missing):
    own = lp.get_device()
    modest = dataclasses.replace(
        own, max_group_items=128, features=[name for name in own.features if name not in missing]
    )
    monkeypatch.setattr(grouping, "_device", lambda node: modest)
    check(fusion.softmax, data(5, 3000), count=1)
    check(fusion.standardised_columns, data(300, 50), count=1)


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        (["y = x * 2", "x[...] = 0", "return y + x"], None),
        (["y = x.sum(1)", "x += 1", "return y, x.sum(1)"], None),
        (["y = x * 2", "v = x[1:]", "v -= y[1:]", "return y, v"], None),
        (["y = x + 1", "z = y", "w = y * 2", "y *= 3", "return w, y, z"], 1),
        (["y = x + 1", "v = y[0]", "y *= 3", "return v + 1"], None),
        (["y = x + 1", "v = y[0]", "v[1:] = v[:-1] * 2", "return y"], None),
        (["s = x.sum()", "t = s", "s += 1", "return s, t"], 1),
        (["e = np.exp(x)", "e /= e.sum(1, keepdims=True)", "return e"], 1),
        (["x -= x.mean(1, keepdims=True)"], 1),
        (["x -= x[0]"], 2),
        (["x[1:-1] = x[2:] + x[:-2]"], 2),
        (["x[:10] = x[20:30] + x[10:20]"], 1),
        (["x[...] = x.T - x.max(1)"], None),
        (["for i in range(1, 4):", "    x[i] = x[i - 1] - x[i].max()"], 3),
        (["t = x * 0", "for i in range(3):", "    u = t + x", "    t = u - u.min(1)[:, None]", "return t"], 4),
        (["y = x * 2", "def later(): return y", "y = x * 3", "return later()"], None),
        (["y = x * 2", "z = y + 1", "return locals()['y']"], None),
        (["try:", "    y = x * 2", "    y = x[1:] + x", "except ValueError:", "    return y"], None),
        (["g = x[[0, 2]]", "m = g.max(1)", "return g - m[:, None]"], None),
        (["m = x.max(1)[:, None]", "e = x - m", "y = e * 2", "c = y[0, 0]", "z = e * c", "return z.sum(1) + 1"], 2),
        (["y = x * 2", "total = y.sum", "first = y[0, 0]", "return total() + first"], None),
        (["v = x[1:]", "y = x * 2", "v += 1", "w = v.T", "w *= 2", "return y + x"], None),
        (["v = np.transpose(x)", "y = x * 2", "v += 1", "return y + x"], None),
        (["n, d = x.shape", "y = x.sum(1) / math.sqrt(d) + len(x)", "return y, n"], 1),
    ],
)
def test_writes_aliases_and_control_flow_mean_what_they_do_in_numpy(lines, count):
    check(defined("x", *lines), data(30, 30), count=count)


def test_an_integer_power_never_sees_overwritten_exponents(compiled):
    check(defined("x", "x -= (2**x).max(1, keepdims=True)"), abs(data(3, 20, dtype=int)))


def test_arguments_that_overlap_only_in_some_calls():
    function = defined("out, x", "out[...] = x - x.max()")
    fused, host = lp.dpjit(function), np.arange(6000, dtype=np.float32)
    array = lp.asarray(host)
    for start, count in [(3000, 1), (0, 1), (1, 2), (2999, 2), (3000, 1)]:
        function(host[start : start + 3000], host[:3000])
        assert launches(fused, array[start : start + 3000], array[:3000])[1] == count
        assert_same(array, host)


def test_results_are_laid_out_and_shared_as_without_fusion():
    function = defined("x", "y = x.T * 2", "return y, y[1], y, x, x.sum(), np.where(x.sum() > 0, 1, 2), x[::2]")
    x = lp.ones((4, 6), np.float32, usm_type="shared")
    got, expected = lp.dpjit(function)(x), function(x)
    for own, other in zip(got, expected, strict=True):
        assert (type(own), own.strides, own.usm_type, own.flags) == (type(other), other.strides, "shared", other.flags)
    got[1][...] = 7
    assert got[0] is got[2] and got[3] is x and got[0][1, 0] == 7


def test_one_trace_serves_changing_numbers_rows_and_attributes(monkeypatch):
    traces = []
    monkeypatch.setattr(block, "launches_for", lambda *args: traces.append(args) or grouping.launches_for(*args))
    function = defined("x, i, layer, axis", "return (x[i] * layer.gain + i / 2).sum(axis) * layer.scale")
    fused, host = lp.dpjit(function), data(5, 4, 4)
    for axis in (0, 1):
        for i in range(5):
            layers = [types.SimpleNamespace(gain=make(host[i, 0]), scale=0.5 * i) for make in (lp.asarray, np.asarray)]
            assert_same(fused(lp.asarray(host), i, layers[0], axis), function(host, i, layers[1], axis))
    assert len(traces) == 2


def test_shapes_that_never_repeat_are_not_all_traced(monkeypatch):
    traces = []
    monkeypatch.setattr(block, "launches_for", lambda *args: traces.append(args) or grouping.launches_for(*args))
    fused, x = lp.dpjit(defined("x", "return x + 1")), lp.zeros(300, np.int32)
    assert all(fused(x[:n]).tolist() == [1] * n for n in range(1, 300))
    assert len(traces) < 100


def test_a_property_runs_once_and_in_its_turn():
    class Clearing:
        reads = 0

        @property
        def value(self):
            self.reads += 1
            x.fill(0)
            return 1

    x, holder = lp.ones(4), Clearing()
    assert lp.dpjit(defined("x, holder", "y = x * 2", "return (y + holder.value).sum()"))(x, holder) == 12
    assert holder.reads == 1


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("y = x.sum(2)", np.exceptions.AxisError),
        ("y = x + x.T", ValueError),
        ("y = x[:0].max(0)", ValueError),
        ("y = x[k].sum()", IndexError),
        ("y = x + k", OverflowError),
        ("y = x * (1 // (k - 300))", ZeroDivisionError),
        ("x += 0.5", TypeError),
        ("y = x + missing", NameError),
    ],
)
def test_an_error_is_raised_at_its_own_line(line, error):
    fused = lp.dpjit(defined("x, k", "z = x * 2", line, "return z"))
    for _ in range(2):
        with pytest.raises(error) as raised:
            fused(lp.ones((2, 3), np.int8), 300)
        assert [entry.lineno + 1 for entry in raised.traceback if entry.name == "f"] == [3]


def test_a_plan_keeps_no_array_alive():
    fused, x = lp.dpjit(fusion.softmax), lp.ones((4, 4))
    references = [weakref.ref(x), weakref.ref(fused(x))]
    del x
    assert [reference() for reference in references] == [None, None]


def test_a_long_program_is_divided_into_kernels():
    smoothing = ["x = (x[2:] + x[1:-1] + x[:-2]) / 4"] * 40
    check(defined("x", *smoothing, "return x.sum()"), data(100), tolerance=1e-4)


def test_the_simulator_and_numpy_arrays_run_the_statements_as_written(device):
    host = data(4, 5)
    for x in (host, lp.asarray(host)):
        assert_allclose(np.asarray(lp.dpjit(fusion.softmax)(x)), fusion.softmax(host), 1e-5)

"""Where a device array could differ from NumPy's without anyone noticing: writes to copies, scalars, and layouts."""

import array
import copy
import io
import itertools
import math
import operator
import pickle
from collections.abc import Hashable, Iterable
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lapilli as lp
from lapilli._arrays.dispatch import NOT_GIVEN
from random_arrays import Source, agree, assert_same
from support import define, once

pytestmark = [pytest.mark.usefixtures("device"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

PARTICLE = np.dtype([("mass", "f4"), ("at", "i2", 2), ("more", [("tag", "u1")])])


def particles():
    return np.array([(1, (2, 3), (4,)), (5, (6, 7), (8,))], PARTICLE)


@pytest.mark.parametrize("export", [np.asarray, np.ascontiguousarray, np.from_dlpack, lp.ndarray.to_numpy])
def test_a_copy_that_numpy_takes_for_a_view_is_read_only(export):
    a = lp.arange(3)
    assert export(a).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="read-only"):
        export(a)[0] = 7
    shared = lp.arange(3, usm_type="shared")
    export(shared)[0] = 7
    assert shared.tolist() == [7, 1, 2]


def test_a_copy_that_was_asked_for_is_writable():
    a = lp.arange(3)
    for copied in (np.array(a), a.asnumpy(), np.asarray(a, float), np.from_dlpack(a, copy=True), np.asarray(a.sum())):
        copied[...] = 7
    assert a.tolist() == [0, 1, 2]


def test_a_device_copy_that_stands_for_a_view_of_a_numpy_array_is_read_only():
    host = np.zeros((2, 2))
    for view in (lp.from_dlpack, lp.transpose, lp.ravel, lp.real, lp.atleast_1d, lambda a: lp.reshape(a, 4)):
        with pytest.raises(ValueError, match="read-only"):
            view(host)[...] = 1
    for copied in (lp.from_dlpack(host, copy=True), lp.asarray(host), lp.ravel([1, 2]), lp.ravel(host.T)):
        copied[...] = 1
    assert not host.any()


def test_libraries_take_a_device_array():
    import dask.array as da
    import pandas as pd

    a = lp.arange(6.0).reshape(3, 2)
    frame = pd.DataFrame({"x": a[:, 0], "y": a[:, 1]})
    frame.loc[0, "x"] = 9
    assert (frame["x"].tolist(), (pd.Series(a[0]) + a[1]).tolist()) == ([9, 2, 4], [2, 4])
    assert pd.DataFrame(np.asarray(a)).sum().tolist() == [6, 9]
    blocks = da.from_array(a, chunks=2, asarray=False)
    results = da.compute((blocks * 2).sum(), blocks.mean(axis=0), blocks.max(), scheduler="synchronous")
    assert [np.asarray(result).tolist() for result in results] == [30, [2, 3], 5]
    np.save(file := io.BytesIO(), a.sum())
    assert np.load(io.BytesIO(file.getvalue())) == 15


@pytest.mark.parametrize(
    "statement",
    [
        "r[0]['mass'] = 9",
        "r[1]['at'][0] += 9",
        "r[1]['more']['tag'] = 9",
        "r[0][0] = r[1][-1][0]",
        "r[0] = r[1]",
        "r[[1]][0]['mass'] = 9",
        "for p in r: p['mass'] *= 2",
        "p = r[0]; r['mass'] = 9; r[1]['at'] = p['mass']",
        "old = r[0]['mass']; r[0]['mass'] = 9; r[1]['mass'] = old",
        "mass, at, more = r[0]; at[:] = mass, len(more)",
        "r[0]['at'] = r[0] == r[0], r[0] != r[1]",
    ],
)
def test_a_record_is_a_view(statement):
    host, device = particles(), lp.asarray(particles())
    exec(statement, {"r": host})
    exec(statement, {"r": device})
    assert_array_equal(device.asnumpy(), host)


def test_a_record_can_be_passed_to_a_kernel():
    def weigh(out, particle):
        out[0] = particle["mass"]

    out = lp.zeros(1)
    once(weigh, out, lp.asarray(particles())[1])
    assert out.item() == 5


@pytest.mark.parametrize(
    "statement",
    [
        "c.imag *= 2",
        "c.real = c.imag",
        "a.real += 1",
        "a.conj()[0] = 9",
        "for i, value in enumerate(a[0, :-1]): a[0, i + 1] += value",
        "for i, value in enumerate(a[::-1, 1]): a[0, 1] += value * 2",
        "for row in a: row += a[0]",
        "a.take(1, 0)[...] = 9",
        "a[xp.array(1)][...] = 9",
        "a[a[0].argmax() - 1][...] = 9",
        "first = a.take(0); a[...] = 9; a[1] = first",
        "a.flatten()[...] = 9",
        "a.T.ravel('K')[1] = 9",
        "xp.roll(a, (), ())[...] = 9",
        "xp.round(a)[...] = 9",
        "xp.atleast_2d(a, c)[1][...] = 9",
        "xp.copyto(a, 9, where=a > 2)",
        "same = a; same += array.array('q', [1, 2, 3])",
    ],
)
def test_a_write_reaches_what_it_would_in_numpy(statement):
    def run(xp, a, c):
        exec(statement, {"xp": xp, "a": a, "c": c, "array": array})
        return a + c

    agree(run, *((host, lp.asarray(host)) for host in (np.arange(6).reshape(2, 3), np.array([1 + 2j, 3 - 4j, 5j]))))


def test_attributes_that_a_device_array_cannot_change_are_refused():
    a = lp.zeros(4)
    for name, value in {"flat": 1, "shape": (2, 2), "dtype": np.int64}.items():
        with pytest.raises(AttributeError):
            setattr(a, name, value)
    with pytest.raises(TypeError, match="imaginary"):
        a.imag = 1


def test_what_a_device_cannot_honour_is_refused():
    a, native = lp.arange(3), lp.arange(3, device="cpu")
    for attempt in (
        lambda: a.astype(">i8"),
        lambda: native == Fraction(1),
        lambda: a + np.ma.masked_less([0, 1, 2], 1),
    ):
        with pytest.raises(TypeError):
            attempt()


SCALARS = [
    lambda xp, a: a.sum(),
    lambda xp, a: a @ a,
    lambda xp, a: a.argmax() + 1,
    lambda xp, a: xp.take(a, 1),
    lambda xp, a: xp.add.reduce(a),
    lambda xp, a: a.max().astype(np.int8),
    lambda xp, a: copy.deepcopy(a.max().real),
    lambda xp, a: pickle.loads(pickle.dumps(a.sum())),
]


@pytest.mark.parametrize("make", SCALARS)
def test_a_scalar_result_behaves_as_numpys(make):
    scalar, number = make(lp, lp.asarray([1, 2])), make(np, np.array([1, 2]))
    assert isinstance(scalar, lp.ndarray) and isinstance(scalar, Hashable) and not isinstance(scalar, Iterable)
    assert np.isscalar(scalar) and {number: "found"}[scalar] == "found" and math.trunc(scalar) == number
    assert ([0] * scalar, scalar * (1,), "ab" * scalar) == ([0] * number, number * (1,), "ab" * number)
    assert list(range(9))[scalar:] == list(range(number, 9))
    for update in (operator.iadd, operator.imul, operator.itruediv, operator.ilshift):
        assert_same(update(scalar, 2), update(number, 2))
    for made in (lp.asarray(scalar), scalar.reshape(1), lp.atleast_2d(scalar), scalar + lp.zeros(1, int)):
        made[...] = 99
    with pytest.raises(TypeError):
        scalar[...] = 99
    with pytest.raises((TypeError, ValueError)):
        np.add(1, 98, out=scalar)
    assert scalar.asnumpy() == number and not scalar.flags.writeable


def test_a_scalar_nan_is_found_by_identity_and_a_scalar_rounds_as_numpys():
    nan = lp.full(1, np.nan).sum()
    assert nan in {nan}
    assert round(lp.asarray([2.675]).sum(), 2) == round(np.float64(2.675), 2)


def test_a_kernel_cannot_write_to_a_scalar():
    def overwrite(total):
        total[()] = 0

    with pytest.raises((lp.CompileError, ValueError), match="read-only"):
        once(overwrite, lp.ones(2).sum())


def test_an_array_with_no_axes_stays_mutable():
    a = lp.arange(3)
    for cell in (a[1, ...], lp.zeros((), int), lp.where(a.any(), a.sum(), 0), lp.copy(a.sum())):
        alias, before = cell, cell.item()
        alias += 1
        assert cell.item() == before + 1 and not isinstance(cell, Hashable)


def test_a_random_draw_with_no_size_is_a_scalar():
    random = lp.random.default_rng(0)
    for draw in (random.random(), random.normal(3, 2), random.integers(5), lp.random.rand()):
        assert hash(draw) == hash(draw.item())


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_memory_order_is_numpys(axes):
    host = np.arange(48).reshape(2, 4, 6)
    pair = [a.transpose(axes)[:, ::-1] for a in (host, lp.asarray(host))]
    for make in (
        lambda xp, a: a,
        lambda xp, a: a + 1,
        lambda xp, a: a.astype(np.int8),
        lambda xp, a: xp.copy(a[..., ::2]),
        lambda xp, a: xp.broadcast_to(a[:, :1], a.shape),
    ):
        agree(lambda xp, a, make=make: xp.concatenate([make(xp, a).ravel(order) for order in "KACF"]), pair)


@pytest.mark.parametrize(
    "expression",
    [
        "xp.sum(xp.asarray([1e9 + 1, -1e9]), out=xp.zeros((), np.float32))",
        "xp.cumsum(f / 4, out=xp.zeros(6, int))",
        "xp.ptp(xp.asarray([-100, 100], np.int8), out=xp.zeros((), int))",
        "np.sum(f, 0, keepdims=NOT_GIVEN)",
        "xp.mean(f, 1, where=i > 0)",
        "xp.max(f, 1, where=i > 9, initial=-7)",
        "xp.concatenate([f, f], dtype=int)",
        "xp.clip(f, 0.1, np.float64(1))",
        "xp.clip(i, 200, 1000.0)",
        "xp.isclose(f * 0 + 1, i * 0 + 1, 0, 1e-50)",
        "xp.round(xp.asarray([complex(np.inf, 0.26), 0.35 + 1j]), 1)",
        "xp.angle(i > 0)",
        "xp.ascontiguousarray(f[0, 0, ...])",
        "xp.take(i, [-1, 7], mode='wrap') + xp.take(i, [-1, 7], mode='clip')",
        "xp.take(i, f)",
        "xp.add(f, f[None], out=f)",
        "xp.add(f, 1, f, out=f)",
        "xp.copyto(i, 1000)",
        "f.fill(f[0])",
        "np.linspace(i.min(), i.max(), 5)",
        "np.asanyarray([1, 2], like=f)",
        "f[[], [5]]",
        "f == None",
        "f == object()",
        "i == array.array('b', [0, 1, 2])",
        "i.__setitem__(0, f.sum() * np.nan)",
        "xp.asarray([1j, 2]) ** -1",
        "f != 'auto'",
        "(i > 0).conj()",
        "xp.asarray([f.item(-2), f.item(1, 0), f.item((0, 1))])",
        "f.item(6)",
    ],
)
def test_corners_of_numpys_functions(expression):
    source = Source(0)
    agree(
        lambda xp, f, i: eval(expression, {"xp": xp, "np": np, "array": array, "NOT_GIVEN": NOT_GIVEN, "f": f, "i": i}),
        source.pair((2, 3), np.float32, is_tame=True),
        source.pair((2, 3), np.int8, is_tame=True),
        context=expression,
    )


@pytest.mark.parametrize(
    "text", ["x ** 2", "x ** 3", "x ** 2.0", "np.power(x, 2)", "x.any() ** 2", "(~x) ** 2 + x[[0]]"]
)
def test_powers_of_bools_have_numpys_dtype(device, text):
    host, function = np.array([True, False]), define(f"def power(x): return {text}")["power"]
    for own in (function, lp.dpjit(function)):
        got = own(lp.asarray(host))
        assert (got.dtype, got.tolist()) == (function(host).dtype, function(host).tolist())

"""Sorting, searching, counting and order statistics, against NumPy."""

import functools
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lapilli as lp
from lapilli._arrays.copying import as_bits
from lapilli._arrays.fourier import stockham
from lapilli._arrays.sorting import bitonic, radix
from lapilli._arrays.sorting.keys import coding_of
from random_arrays import Source, agree, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SEEDS = range(int(os.environ.get("ROUNDS", "1")))
METHODS = (
    "linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation "
    "interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"
).split()


def axis_of(source, shape):
    return source.pick([None, *range(-len(shape), len(shape))])


@pytest.mark.parametrize("seed", SEEDS)
def test_short_axes(device, seed):
    source = Source(seed)
    for _ in range(10):
        shape = (*source.shape(most=2), source.pick([0, 1, 2, 33, 300]))
        a, axis = source.pair(shape), axis_of(source, shape)
        # NumPy's own unstable sort of float16 misplaces NaNs on some processors.
        agree(lambda xp, x, axis=axis: xp.sort(x, axis, stable=xp is np), a)
        agree(lambda xp, x, axis=axis: x.argsort(axis, stable=True), a)


@pytest.mark.parametrize(("dtype", "shape"), [("f4", (20_011,)), ("i8", (3, 4097)), ("u1", (8192,))])
def test_long_axes(compiled, dtype, shape):
    host, a = Source(1).pair(shape, dtype)
    assert_same(lp.sort(a), np.sort(host))
    assert_same(lp.argsort(a), np.argsort(host, stable=True))


@pytest.mark.parametrize("lanes", [32, 1])
def test_the_radix_sort_with_other_subgroups(lanes, monkeypatch):
    """The simulator has a GPU's subgroups. A device with none has teams of one work-item."""
    tiling = radix._Tiling(np.uint32, lanes, 8 * lanes, 4)
    monkeypatch.setattr(radix._Tiling, "choose", lambda *_: tiling)
    host = Source(2).values((1, 1100), np.dtype("i1"))
    words, coding = as_bits(lp.asarray(host, device="sim" if lanes == 32 else "cpu")), coding_of(host.dtype)
    if lanes == 32:
        monkeypatch.setattr(radix.folding, "scan", lambda counts, *_: counts.cumsum(1, counts.dtype))
    assert_same(radix.sort(words, coding, gives_places=True), np.argsort(host, stable=True))


def test_ties_and_nans(device):
    host = np.array([0.0, np.nan, -0.0, -np.nan, 1, -np.inf, 0.0, 1], np.float32)
    a = lp.asarray(host)
    assert_array_equal(lp.sort(a, stable=True).asnumpy().view("u4"), np.sort(host, stable=True).view("u4"))
    assert sorted(lp.sort(a).asnumpy().view("u4")) == sorted(host.view("u4"))
    assert lp.argsort(a, descending=True).tolist() == [1, 3, 4, 7, 0, 2, 6, 5]
    assert_same(lp.sort(a, descending=True), np.sort(host)[::-1])
    z = np.array([complex(x, y) for x in (np.nan, 1, 0) for y in (2, np.nan, 1)])
    assert_same(lp.argsort(z), np.argsort(z, stable=True))
    assert_same(lp.searchsorted(np.sort(z), z), np.searchsorted(np.sort(z), z))


def test_in_place_and_by_several_keys(device):
    host, a = Source(3).pair((5, 40), "i4", is_tame=True)
    assert_same(lp.lexsort(a), np.lexsort(host))
    a[::-2].sort(0), host[::-2].sort(0)
    assert_same(a, host)
    a.partition(7)
    assert_same(a[:, 7], np.partition(host, 7)[:, 7])
    with pytest.raises(ValueError, match="out of bounds"):
        lp.argpartition(a, 40)


@pytest.mark.parametrize("seed", SEEDS)
def test_searches(device, seed):
    source = Source(seed)
    for _ in range(4):
        table, values = source.pair((source.pick([0, 1, 50]),)), source.pair(source.shape())
        side = source.pick(["left", "right"])
        agree(lambda xp, t, v, side=side: xp.searchsorted(t, v, side, xp.argsort(t, stable=True)), table, values)
        agree(lambda xp, t, v: xp.isin(v, t), table, values)
    knots, values, x = source.pair((9,), "f8", is_tame=True), source.pair((9,), "f8"), source.pair((60,), "f8")
    agree(lambda xp, k, v, x: xp.interp(x, xp.sort(k), v, right=7), knots, values, x, ulps=4)
    agree(lambda xp, k, x: xp.digitize(x, xp.sort(k)[::-1]), knots, x)
    # A Python float is not rounded to the array's precision.
    doubles = [-1e300, 0.1, 0.5, 0.7, 1e300]
    singles = np.array([-np.inf, 0.1, 0.5, 0.7, np.inf], "f4")
    for compare in (
        lambda xp, x: xp.stack([xp.searchsorted(x, doubles), xp.searchsorted(x, doubles, "right")]),
        lambda xp, x: xp.stack([xp.digitize(x, doubles), xp.digitize(x, doubles, right=True)]),
        lambda xp, x: xp.stack([xp.isin(x, doubles), xp.isin(doubles, x)]),
        lambda xp, x: xp.histogram(x, doubles[1:4])[0],
        lambda xp, x: xp.histogram(x, [0, 0.1])[0],
    ):
        agree(compare, (singles, lp.asarray(singles)))


@pytest.mark.parametrize("seed", SEEDS)
def test_unique(compiled, seed):
    source = Source(seed)
    for dtype in ("f4", "i8", "c8", "?"):
        for shape in (source.shape(), (40, 2)):
            host, a = source.pair(shape, dtype, is_tame=dtype != "f4")
            for options in ({}, {"equal_nan": False}, *[{"axis": 0}] * (dtype == "i8" and bool(shape))):
                results = (xp.unique(x, True, True, True, **options) for xp, x in ((lp, a), (np, host)))
                for got, expected in zip(*results, strict=True):
                    assert_same(got, expected, (dtype, shape, options))
                assert_same(lp.unique(a, **options), np.unique(host, **options))


@pytest.mark.parametrize("seed", SEEDS)
def test_counts(compiled, seed):
    source = Source(seed)
    for length in (0, 1, 3000):
        bins, x = source.pair((length,), source.pick(["i1", "u4", "i8"]), is_tame=True), source.pair((length,), "f4")
        weights = source.pair((length,), source.pick(["f4", "i2", "c8"]), is_tame=True)
        agree(lambda xp, b: xp.bincount(b), bins)
        agree(lambda xp, b, w: xp.bincount(abs(b), w.real, 2), bins, weights)
        agree(lambda xp, x: xp.histogram(x)[0], x)
        agree(lambda xp, b: xp.histogram(b, 4)[0], bins)
        agree(lambda xp, x, w: xp.histogram(x, 7, (-1, 2.5), weights=w)[0], x, weights)
        agree(lambda xp, x: xp.histogram(x, [-1, 0, 0, 0.5, np.inf])[0], x)


@pytest.mark.parametrize("seed", SEEDS)
def test_order_statistics(compiled, seed):
    source = Source(seed)
    for method in METHODS:
        shape = (source.pick([1, 4, 5]), source.pick([1, 2, 8, 11]))
        host = source.values(shape, np.dtype(source.pick(["f4", "i4"]))) // 4
        a = (host := np.where(np.isinf(host), 0, host), lp.asarray(host))
        axis, q = source.pick([None, 0, -1, (0, 1)]), source.pick([0.25, [0, 0.5, 0.625, 1]])
        for name in ("quantile", "nanquantile"):
            # For a row of NaNs, NumPy's result keeps the dtype of the operand.
            got, expected = (getattr(np, name)(x, q, axis, method=method) for x in a[::-1])
            np.testing.assert_allclose(got.asnumpy(), expected, 1e-6, 1e-6, err_msg=f"{name} {method}")
        agree(lambda xp, x, axis=axis: xp.median(x, axis), a, ulps=1)
        agree(lambda xp, x, axis=axis: xp.nanmedian(x, axis, keepdims=True), a, ulps=1)
    agree(lambda xp, x: xp.median(x, 0), source.pair((0, 3), "f4"))
    agree(lambda xp, x: xp.percentile(x, 101), a)


def test_the_kernels_with_shared_memory_have_no_races_and_stay_in_bounds(cpu, monkeypatch):
    """The package's own kernels are exempt from both checks, so here they are declared as a user's."""
    makers = {radix: ("_counting", "_scattering"), bitonic: ("_network",), stockham: ("_kernel",)}
    for module, names in makers.items():
        monkeypatch.setattr(module, "essential", lambda function, **_: lp.kernel(function))
        for name in names:
            monkeypatch.setattr(module, name, functools.cache(getattr(module, name).__wrapped__))
    lp._native.forget_replays()
    host, a = Source(4).pair((2, 4100), "i2")
    with lp.check():
        assert_same(lp.argsort(a), np.argsort(host, stable=True))
        assert_same(lp.argsort(a[:, :37]), np.argsort(host[:, :37], stable=True))
        for length in (512, 8192):
            np.testing.assert_allclose(lp.fft.rfft(a, length).asnumpy(), np.fft.rfft(host, length), atol=1e-6)

"""Gathers, updates, padding, contractions, norms and the reductions that skip NaNs, against NumPy."""

import itertools
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lapilli as lp
from lapilli._arrays.complex_loops import LOOPS
from random_arrays import Source, agree, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SEEDS = range(int(os.environ.get("ROUNDS", "1")))


def test_an_index_out_of_bounds_raises_at_once(device):
    a = lp.arange(12).reshape(3, 4)
    for index in (lp.asarray([0, 4]), lp.asarray([-5]), lp.asarray([2**40]), [1, 4]):
        for attempt in (lambda i: a[:, i], lambda i: a[0][i], lambda i: lp.take_along_axis(a[0], lp.asarray(i), 0)):
            with pytest.raises(IndexError, match=r"out of bounds for axis [01] with size 4"):
                attempt(index)
    with pytest.raises(IndexError, match="size 0"):
        a[:0][lp.asarray([0])]


@pytest.mark.parametrize("seed", SEEDS)
def test_gathers_and_masks(compiled, seed):
    source = Source(seed)
    for length in (1, 31, 32, 1000):
        a, places = source.pair((length, 5)), source.pair((length, 3), "i2", is_tame=True)
        agree(lambda xp, x, p: xp.take_along_axis(x, p, 1), a, places)
        agree(lambda xp, x, p: xp.take_along_axis(x[:1], p, 1), a, places)
        agree(lambda xp, x, p: (x[:, p], xp.put_along_axis(x, p, 1, 1))[0], a, places)
        agree(lambda xp, x: x[x != 1], a)
        agree(lambda xp, x: xp.argwhere(x), a)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("add", "f4"), ("subtract", "i8"), ("maximum", "i4"), ("maximum", "f4"), ("power", "u1"), ("add", "c8")],
)
def test_at_applies_each_repeat(device, name, dtype):
    source = Source(4)
    a, values, rows = source.pair((4, 3), dtype, True), source.pair((9, 3), dtype, True), source.pair((9,), "i8", True)

    def updated(xp, x, v, i):
        at = getattr(xp, name).at
        at(x, i, v), at(x, (i, i), v[:, 0]), at(x, np.s_[1:], x[:-1].copy()), at(x, ([1, 1],), x[2]), at(x, [], 1)
        np.negative.at(x, i)
        return x

    agree(updated, a, values, rows)
    agree(lambda xp, x: xp.add.at(x, [4], 1), a)


@pytest.mark.parametrize("name", "minimum fmax logical_xor bitwise_and logaddexp".split())
def test_reduce_and_accumulate(compiled, name):
    a = Source(5).pair((3, 40), "u2" if name.startswith(("bit", "logi")) else "f4")
    for method in ("reduce", "accumulate"):
        agree(lambda xp, x, method=method: getattr(getattr(xp, name), method)(x, 1), a, ulps=16)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i4", "u2", "?", "u4"])
def test_the_first_extreme_wins(compiled, dtype):
    """Random values hold the ends of the dtype's range, both zeros, and in some rows NaNs."""
    a = Source(8).pair((300, 6), dtype)
    for axis in (None, 1):
        agree(lambda xp, x, axis=axis: xp.stack([x.argmin(axis), x.argmax(axis)]), a)


@pytest.mark.parametrize("seed", SEEDS)
def test_reductions_that_skip_nans(compiled, seed):
    source = Source(seed)
    for name in "sum prod min max argmin argmax mean var std cumsum cumprod".split():
        for shape in (source.shape(1, 3), (6, 2)):
            axis = source.pick([None, 0, -1])
            host = np.where(source.random.random(shape) < 0.4, np.nan, source.values(shape, np.dtype("f4"), True))
            options = {"ddof": 1} if name == "std" else {}
            call = lambda xp, x, name=name, axis=axis, options=options: getattr(xp, f"nan{name}")(x, axis, **options)  # noqa: E731
            agree(call, (host, lp.asarray(host)), context=name, ulps=8)


@pytest.mark.parametrize("seed", SEEDS)
def test_padding_and_repeats(cpu, seed):
    source = Source(seed)
    modes = {mode: {} for mode in "edge wrap reflect symmetric minimum median".split()}
    modes |= {"constant": {"constant_values": (1, 2)}, "linear_ramp": {"end_values": 4}, "mean": {"stat_length": 2}}
    for (mode, options), dtype in itertools.product(modes.items(), ["f8", "i4"]):
        shape = source.shape(1, 2)
        a, widths = source.pair(shape, dtype, is_tame=True), source.random.choice([0, 1, 2, 8], (len(shape), 2))
        agree(lambda xp, x, w=widths, m=mode, o=options: xp.pad(x, w, m, **o), a, context=(mode, widths), ulps=4)
        agree(lambda xp, x, w=widths: xp.tile(x, w[0].tolist()), a)
        agree(lambda xp, x, w=widths: xp.triu(x, w[0, 0] - 1), a)
        counts = source.random.integers(0, 3, shape[-1])
        agree(lambda xp, x, counts=counts: x.repeat(counts, -1), a)


EINSUMS = {
    "ij,jk": [(2, 3), (3, 4)],
    "ba": [(2, 3)],
    "ii": [(3, 3)],
    "iij->ji": [(3, 3, 2)],
    "bij,bjk,bkl->lib": [(2, 3, 4), (1, 4, 0), (2, 0, 3)],
    "...i,...i": [(2, 1, 3), (4, 3)],
    "i...,,j->...j": [(2, 3), (), (4,)],
    "ij,ij,ij->j": [(2, 3), (2, 1), (2, 3)],
    "ij,jk->iz": [(2, 3), (3, 4)],
    "ij,ij": [(2, 3), (3, 2)],
    "i": [(2, 3)],
    "...i->i": [(2, 3)],
}


@pytest.mark.parametrize("dtype", ["f4", "i2", "?"])
def test_contractions(cpu, dtype):
    source = Source(6)
    for subscripts, shapes in EINSUMS.items():
        pairs = [source.pair(shape, dtype, is_tame=True) for shape in shapes]
        agree(lambda xp, *x, subscripts=subscripts: xp.einsum(subscripts, *x), *pairs, context=subscripts)
    a, b = source.pair((2, 3, 4), dtype, is_tame=True), source.pair((4, 3, 2), "c8", is_tame=True)
    agree(lambda xp, x, y: xp.einsum(x, [..., 1, 30], y, [30, 1, ...], [1, ...]), a, b)
    agree(lambda xp, x, y: xp.tensordot(x, y, ([2, 0], [0, -1])), a, b)
    agree(lambda xp, x, y: xp.vecdot(y.T, x, axis=1), a, b)
    agree(lambda xp, x, y: xp.cross(x, y.T, axis=1), a, b)


def test_norms(device):
    a = Source(7).pair((3, 4, 2), "c8")
    for order, axis in itertools.product([None, 0, 1, 2, -1.5, np.inf, -np.inf, "fro", "nuc"], [None, 1, (2, 0)]):
        agree(lambda xp, x, o=order, axis=axis: xp.linalg.norm(x, o, axis, axis == (2, 0)), a, context=order, ulps=16)


def test_factorisations_come_back_to_the_device(device):
    host = np.array([[4.0, 1.0], [1.0, 3.0]], np.float32)
    a = lp.asarray(host, usm_type="shared")
    for name in "cholesky qr svd svdvals eig eigh eigvalsh inv pinv det slogdet cond matrix_rank".split():
        got, expected = getattr(np.linalg, name)(a), getattr(np.linalg, name)(host)
        assert getattr(got, "_fields", None) == getattr(expected, "_fields", None)
        for ours, theirs in zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]:
            assert_same(ours, theirs, name)
            assert (ours.device, ours.usm_type) == (device, "shared")
    assert_same(lp.linalg.solve(a, host[0]), np.linalg.solve(host, host[0]))
    for power in (0, 5, -2):
        assert_same(lp.linalg.matrix_power(a, power), np.linalg.matrix_power(host, power), ulps=8)
    with pytest.raises(lp.linalg.LinAlgError):
        lp.linalg.inv(a * 0)


@pytest.mark.parametrize("ufunc", LOOPS, ids=lambda ufunc: ufunc.__name__)
def test_complex_functions_on_cuts_and_at_extremes(cpu, ufunc):
    sizes = [0.0, 1e-20, 0.3, 1, 2.5, *[1e30, np.inf, np.nan] * ufunc.__name__.startswith("arc")]
    parts = [sign * size for size in sizes for sign in (1, -1)]
    z = np.array([complex(x, y) for x in parts for y in parts], np.complex64)
    got, expected = ufunc(lp.asarray(z)).asnumpy(), ufunc(z.astype(complex))
    for ours, theirs in ((got.real, expected.real), (got.imag, expected.imag)):
        # C leaves the sign of a part open where the other part of the operand is a NaN.
        ours, theirs = (np.where(np.isnan(z), abs(part), part) for part in (ours, theirs))
        assert_allclose(ours, theirs, 2e-6, 1e-15)


def test_an_object_with_index_is_an_index(compiled):
    class Second:
        def __index__(self):
            return 1

    a = lp.arange(6).reshape(2, 3)
    a[0, Second()] = 9
    assert a[:, Second()].tolist() == [9, 4]


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "u2", "u8"])
@pytest.mark.parametrize("length", [3, 700])
def test_the_greatest_common_divisor_of_many(compiled, dtype, length):
    values = np.resize(np.array([12, 18, -30 if "i" in dtype else 30], dtype), length)
    assert np.gcd.reduce(lp.array(values)) == 6


def test_isin_is_exact_between_uint64_and_signed_integers(compiled):
    unsigned, signed = np.uint64([2**60, 2**60 + 1, 2**64 - 1, 5]), np.int64([2**60 + 1, -1])
    assert lp.isin(lp.array(unsigned), signed.tolist()).tolist() == [False, True, False, False]
    assert lp.isin(lp.array(unsigned), 5).tolist() == [False, False, False, True]
    assert lp.isin(lp.array(signed), lp.array(unsigned)).tolist() == [True, False]

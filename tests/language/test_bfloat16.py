"""bfloat16 in kernels and in arrays, on every device."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lapilli as lp
from lapilli import bfloat16, cuda
from support import mapped, once, run_script

EVERY = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)


def assert_same(got, expected):
    """The two have the same dtype and values. NumPy's own test does not see the NaNs of bfloat16."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert got.dtype == expected.dtype
    assert_array_equal(got.astype(complex), expected.astype(complex))


def test_its_package_is_loaded_only_when_it_is_named(tmp_path):
    source = """
        import sys
        from lapilli import *
        lp.ones(3, np.float16).sum(), lp.finfo(np.float32), lp.types.float16
        print("ml_dtypes" in sys.modules)
        print(lp.vectorize(["bfloat16(bfloat16)"])(lambda x: x).spelled_signatures is not None, lp.types.bfloat16)
    """
    done = run_script(tmp_path, source, LAPILLI_DEVICE="cpu")
    assert done.stdout.split() == ["False", "True", "bfloat16"], done.stderr


def test_questions_about_the_dtype():
    assert (lp.finfo(bfloat16).eps, lp.finfo(lp.zeros(1, bfloat16)).nmant, lp.finfo(float).bits) == (2**-7, 7, 64)
    assert lp.isdtype(bfloat16, "real floating") and lp.isdtype(np.dtype(bfloat16), ("integral", bfloat16))
    assert not lp.isdtype(bfloat16, ("integral", np.float16)) and not lp.isdtype(np.float16, bfloat16)
    assert lp.issubdtype(bfloat16, np.floating) and lp.issubdtype("bfloat16", np.number)
    assert not lp.issubdtype(bfloat16, np.float16) and not lp.issubdtype(bfloat16, np.integer)
    assert lp.result_type(lp.zeros(1, bfloat16), np.float16) == np.float32 and lp.can_cast(bfloat16, np.float32)
    assert cuda.is_bfloat16_supported()


@pytest.mark.filterwarnings("ignore:.*encountered in cast")
def test_it_is_storage(device):
    stored = EVERY[:: 61 if device.index is None else 1]
    assert_same(mapped(lambda x: x, stored, dtype=np.float32), stored.astype(np.float32))
    words = stored.view(np.uint16).astype(np.uint32) << 16
    around_ties = np.concatenate([words + nudge for nudge in (0x7FFF, 0x8000, 0x8001, 0xFFFF)]).view(np.float32)
    for source in (around_ties, around_ties.astype(np.float64), np.array([257, 259, -(2**40) - 1]), np.array([True])):
        assert_same(mapped(lambda x: x, source, dtype=bfloat16), source.astype(bfloat16))
    assert mapped(lambda x: x + 0.25, np.array([256], bfloat16), dtype=np.float32) == [256.25]


def test_casts_scalars_and_constants(device):
    out, captured, table = np.zeros(7, np.float32), bfloat16(0.1), np.array([0.7], bfloat16)

    def compute(out, a, scalar):
        out[0], out[1], out[2] = lp.bfloat16(a[0] / 3), a.dtype.type(257), lp.types.bfloat16(0.1)
        out[3], out[4] = scalar / 3, captured + table[0]
        out[5] = lp.bfloat16(a[0]).view(np.uint32) >> 16
        out[6] = a.dtype == lp.bfloat16 and a.dtype != np.float16 and a.dtype.kind == "V"

    once(compute, out, np.ones(1, bfloat16), bfloat16(1))
    third = np.float32(1) / 3
    assert_array_equal(
        out, np.float32([bfloat16(third), 256, captured, third, np.float32(captured) + table[0], 0x3F80, 1])
    )


def test_private_shared_and_record_storage(device):
    records = np.zeros(4, [("flag", "u1"), ("x", bfloat16), ("pair", bfloat16, 2)])

    @lp.kernel
    def rotate(records, accessor):
        t = lp.local_id(0)
        shared, private = lp.shared.array(4, lp.bfloat16), np.zeros(2, lp.bfloat16)
        shared[t], accessor[t], private[t % 2] = 257 + 2 * t, t + 0.1, 1.001
        lp.barrier()
        records[t]["x"] = shared[(t + 1) % 4] - 256
        records[t]["pair"][0], records[t]["pair"][1] = accessor[3 - t], private.sum()

    rotate[1, 4](records, lp.LocalAccessor(4, bfloat16))
    assert records["x"].tolist() == [4, 4, 8, 0]
    assert_same(records["pair"], np.array([[3.1, 1], [2.1, 1], [1.1, 1], [0.1, 1]], bfloat16))


def test_declared_signatures_printing_and_pickles(device, capsys):
    @lp.kernel("void(bfloat16[::1], bfloat16)")
    def scale(a, factor):
        a[0] *= factor
        print(a[0], factor, a.dtype)

    a = pickle.loads(pickle.dumps(lp.full(1, 3, bfloat16)))
    pickle.loads(pickle.dumps(scale)).forall(1)(a, 0.1)
    assert repr(a) == "ndarray([0.300781], dtype=bfloat16)"
    assert capsys.readouterr().out == "0.30078125 0.100097656 bfloat16\n"
    with pytest.raises(lp.CompileError, match=r"does not take \(float16\[::1\], float\)"):
        scale.forall(1)(np.ones(1, np.float16), 0.1)


def operands(convert):
    random = np.random.default_rng(0)
    a, b, v = (random.uniform(low, 4, shape).astype(bfloat16) for low, shape in ((-4, (6, 8)), (1, (6, 8)), (0, 5000)))
    n = a.copy()
    n[1, 2], n[3, 3], n[4, 4], n[4, 5] = np.nan, -np.inf, -np.nan, np.nan
    others = {"i": random.integers(0, 6, 8), "f": random.random(8, np.float32), "h": np.ones(8, np.float16)}
    return {name: convert(value) for name, value in (others | {"a": a, "b": b, "v": v, "n": n}).items()}


def as_float32(array):
    return array.astype(np.float32) if array.dtype == bfloat16 else array


EXPRESSIONS = """
a * 2.5; a + f; a + h; a + i; a + 1j; a ** 2; b ** 1.3; a // b; a > 1; f + B(3); np.exp(a); np.isnan(n); np.heaviside(a, b)
np.where(a > 0, a, 0.5); np.clip(a, 0, 1); np.isclose(a, b); np.nan_to_num(n[1]); n[1].astype(bool); a.astype(int)
v.sum(); v.mean(); v.std(); a.var(0, where=b > 2); v.cumsum(); n.max(1); n.argmin(1); f.sum(dtype=B); np.average(v)
np.nansum(n, 1); np.nanmean(n, 1); np.nanargmax(n, 1); np.median(v); np.percentile(a, 30, 1); np.linalg.norm(a)
np.sort(v); np.sort(n); np.argsort(v, stable=True); np.unique(n); np.searchsorted(np.sort(v), b); np.bincount(i, a[0])
np.histogram(f, 4, weights=b[0])[0]; np.inner(a, b); a @ b.T; np.fft.rfft(a); a[a > 0]; np.pad(b, 1, "mean")
xp.full(3, B(2)); xp.arange(5, dtype=B); xp.linspace(0, 1, 7, dtype=B); xp.eye(3, dtype=B)
"""


@pytest.mark.parametrize("line", EXPRESSIONS.strip().splitlines())
def test_array_functions_have_numpys_dtypes_and_the_values_of_float32(device, line):
    for text in line.split("; "):
        with warnings.catch_warnings(action="ignore"):
            narrow, wide = (
                eval(text, operands(own) | {"np": np, "xp": np, "B": bfloat16}) for own in (np.array, as_float32)
            )
        got = np.asarray(eval(text, operands(lp.asarray) | {"np": np, "xp": lp, "B": bfloat16}))
        assert got.dtype == narrow.dtype, text
        assert_allclose(got.astype(complex), wide.astype(complex), 2**-7, 1e-3, err_msg=text)


def test_functions_that_write(device):
    a = lp.array([1, np.nan, np.inf], bfloat16)
    assert lp.nanmedian(a[:2]) == 1 and lp.nan_to_num(a)[2] == lp.finfo(bfloat16).max
    assert lp.nan_to_num(a, copy=False, posinf=5) is a
    np.add.at(a, [0, 0], 1)
    a += lp.ones(3, np.float32)
    assert lp.cumsum(a, out=a) is a
    assert a.tolist() == [4, 5, 11]


def test_random_numbers_are_cast(device):
    assert lp.random.default_rng(0).random(9, np.float32).astype(bfloat16).max() <= 1


def test_vectorize_and_guvectorize(device):
    a = np.array([[1, 2, 300]], bfloat16)
    assert_same(lp.vectorize(["bfloat16(bfloat16, bfloat16)"])(lambda x, y: x / y)(lp.asarray(a), 3), a / 3)
    assert_same(lp.vectorize(lambda x: x / 3)(lp.asarray(a)), a.astype(np.float32) / 3)

    @lp.guvectorize(["void(bfloat16[:], bfloat16[:])"], "(n)->()")
    def total(row, out):
        out[0] = row.sum()

    assert_same(total(lp.asarray(a)), np.array([303], bfloat16))


def test_dpjit_fuses_it_and_loops_over_it(compiled):
    @lp.dpjit
    def softmax(x, scale):
        e = np.exp((x - x.max(axis=1, keepdims=True)) * scale)
        return e / e.sum(axis=1, keepdims=True)

    @lp.dpjit
    def doubled_total(x, factor):
        total = 0.0
        for i in lp.prange(x.size):
            x[i] *= factor
            total += x[i]
        return total

    x = lp.zeros((2, 1000), bfloat16)
    with lp.profile() as profile:
        y = softmax(x, bfloat16(2))
    assert sum(what.startswith("fused") for what, _ in profile.events) == 1
    assert_same(y, np.full((2, 1000), 0.001, bfloat16))
    assert doubled_total(lp.ones(1000, bfloat16), bfloat16(2)) == 2000


def test_the_checker_finds_a_store_that_overflows(compiled):
    @lp.kernel
    def narrow(x, out):
        out[0] = x[0]

    with pytest.raises(FloatingPointError, match="bfloat16"), lp.check(nan=True):
        narrow.forall(1)(np.float32([3.4e38]), np.zeros(1, lp.bfloat16))


def test_products_have_numpys_dtypes(device):
    a = np.eye(3, dtype=lp.bfloat16)
    assert [(lp.array(a) @ a).dtype, lp.dot(lp.array(a), a).dtype] == [(a @ a).dtype, np.dot(a, a).dtype]

"""The cases that `test_without_float64.py` runs, in a process whose device lacks float64."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lapilli as lp
from support import once

f32 = np.float32
A, B = np.random.default_rng(0).uniform(0.1, 0.9, (2, 6, 40)).astype(f32)
UFUNCS = [
    name
    for name in lp.__all__
    if isinstance(own := getattr(np, name, None), np.ufunc)
    and name not in ("matmul", "vecdot")
    and any(types.startswith("f" * own.nin + "-") for types in own.types)
]
EXPRESSIONS = """
a + 0.1; 2 / a; a // 0.25; a % 0.25; a ** 2.5; 2 ** a; a ** 3; a > 0.5; a * np.float16(2); abs(a + 1j * b) + np.angle(a - b * 1j)
np.ldexp(a, 3); np.divmod(a, 0.25)[1]; np.exp(1j * a) / (b + 2j); np.sqrt(a - 1 + 0j); np.angle(a * 1j, deg=True)
a.sum(); a.sum(0); a.prod(1); a.mean(); a.mean(1, keepdims=True); a.var(); a.var(0, ddof=1); a.std(1); a.std(ddof=0.5)
a.mean(where=a > 0.5); a.var(1, where=b > 0.2); a.sum(initial=0.5); a.max(initial=0.1); np.ptp(a, 1); a.argmax(1); a.argmin()
(a + 1j * b).mean(); (a + 1j * b).var(); a.astype(np.float16).mean(); a.astype(np.float16).std(); (a > 0.5).mean(dtype=f32)
a.cumsum(); a.cumprod(0); np.diff(a, 2); np.diff(a, prepend=f32(0)); np.trace(a); np.count_nonzero(a); a.all(); a.any(0)
a @ b.T; np.dot(a[0], b[0]); np.outer(a[0], b[1]); a @ b[0]; np.dot(a, f32(2)); (a + 1j) @ b.T
np.clip(a, 0.2, 0.7); a.clip(0.3); np.round(a, 2); a.round(); np.round(a * 1000, -1); np.where(a > 0.5, a, 0.0)
np.isclose(a, b, 0.1); np.allclose(a, a + 1e-7); np.isclose(a, 0.5, atol=0.1); np.array_equal(a, b)
a.astype(np.int32); (a * 9).astype(np.int64).astype(f32); a[a > 0.5]; a[[0, 2]]; np.take(a, [1, 5]); np.nonzero(a > 0.5)[1]
np.concatenate([a, b]); np.stack([a, b], 2); np.roll(a, 3); a.T.copy(); np.full_like(a, 0.1); np.meshgrid(a[0], b[0])[0]
xp.arange(5, dtype=f32); xp.arange(0.5, 3, 0.1, dtype=f32); xp.linspace(0, 1, 7, dtype=f32); xp.eye(3, dtype=f32)
np.sort(a); np.argsort(a, 0); np.unique(a); np.searchsorted(np.sort(a[0]), b); np.searchsorted(np.sort(a[0]), 0.5); np.isin(a, b)
np.median(a, 1); np.quantile(a, 0.3); np.nanpercentile(a, 40, 0); np.histogram(a, 5)[0]; np.histogram(a, [0, 0.5, 1], weights=b)[0]
np.nanmean(a); np.nanstd(a, 1, ddof=1); np.nanmax(a, 0); np.nanargmin(a); np.nan_to_num(a); np.average(a, 1, b); np.average(a)
np.pad(a, 2, "linear_ramp"); np.pad(a, 1, constant_values=0.5); np.pad(a, 1, "mean"); np.einsum("ij,kj", a, b); np.tril(a)
np.fft.irfft(np.fft.rfft(a + 1)); np.fft.fft(a[:, :1] + 1j, 8); np.linalg.norm(a); np.linalg.norm(a, 3, 1); np.linalg.svdvals(a)
np.arcsin(a + 1j * b); np.arctanh(a * 1j + 0.5); np.log1p(a + 1j * b); np.expm1(a + 1j); np.logaddexp.reduce(a)
xp.full(3, 0.1, f32); xp.ones(3, f32); xp.asarray([0.1, 0.2], f32)
"""


def test_the_device_lacks_it():
    assert "float64" not in lp.get_device().features


@pytest.mark.parametrize("name", UFUNCS)
def test_each_ufunc(name):
    ufunc = getattr(np, name)
    for operands in [(A, B), (A, 0.75), (3, B)][: 2 * ufunc.nin - 1]:
        operands = operands[: ufunc.nin]
        with np.errstate(all="ignore"):
            expected = ufunc(*operands)
        got = getattr(lp, name)(*(lp.asarray(each) if each is A or each is B else each for each in operands))
        assert_allclose(np.asarray(got), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "text", [part.strip() for line in EXPRESSIONS.strip().splitlines() for part in line.split(";")]
)
def test_an_expression(text):
    got = eval(text, globals(), {"xp": lp, "a": lp.asarray(A), "b": lp.asarray(B)})
    expected = eval(text, globals(), {"xp": np, "a": A, "b": B})
    assert np.asarray(got).dtype == np.asarray(expected).dtype
    assert_allclose(np.asarray(got), expected, rtol=2e-3 if "float16" in text else 1e-4, atol=1e-6)


def test_assignments_random_numbers_and_compiled_functions():
    a, generator = lp.asarray(A), lp.random.default_rng(0)
    a[0], a[1, :2], a[a > 0.8] = 0.5, [0.1, 0.2], 0.25
    a *= 0.5
    assert a[0, 0] == 0.25 and a[1, 1] == f32(0.1) and a.max() <= 0.4
    assert abs(generator.normal(2, 0.5, 10_000, f32).mean() - 2) < 0.05
    assert abs(generator.uniform(a[0], 0.75, (500, 40), f32).mean() - 0.5) < 0.05

    @lp.dpjit
    def spread(x, scale):
        total = f32(0)
        for i in lp.prange(x.shape[0]):
            total += x[i] * scale
        return (x * 0.5 + total).sum()

    assert_allclose(float(spread(lp.asarray(B[0]), 0.1)), (B[0] * 0.5 + B[0].sum() * 0.1).sum(), rtol=1e-5)
    assert_allclose(
        lp.vectorize(lambda x, k: math.sin(x) * k + 0.1)(a, 0.5).asnumpy(), np.sin(a.asnumpy()) * 0.5 + 0.1, 1e-5
    )


def test_fused_reductions():
    def normalised(x, floor):
        centred = x - x.mean(1)[:, None]
        return centred / np.sqrt(x.var(1, keepdims=True) + floor) * 0.5 + np.linalg.norm(x) / x.size

    assert_allclose(lp.dpjit(normalised)(lp.asarray(A), 1e-5).asnumpy(), normalised(A, 1e-5), atol=1e-5)


def test_python_floats_that_meet_float32_need_none():
    def accumulate(x, scale, out):
        total, least = 0.0, math.inf
        for k in range(x.size):
            total += x[k] * scale
            least = min(least, x[k])
        out[0], out[1], out[2] = total / x.size, least * (scale / 2), 1 / 3 if total > 0.5 else math.pi

    out = np.zeros(3, f32)
    once(accumulate, A[0], 0.5, out)
    assert_allclose(out, [A[0].mean() / 2, A[0].min() / 4, 1 / 3], 1e-5)

"""Complex functions against NumPy's, at infinities, NaNs, signed zeros and the ends of the range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lapilli as lp
from support import features, mapped

FUNCTIONS = "exp exp2 log log2 log10 sqrt sin cos tan sinh cosh tanh absolute angle sign rint".split()

pytestmark = [
    pytest.mark.parametrize("dtype", [np.complex64, np.complex128]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def keeps_subnormals(dtype):
    return lp.get_device().index is None or f"keeps_subnormals_{np.finfo(dtype).dtype}" in features()


def grid(dtype, sizes):
    """Every number whose parts have these sizes and either sign, or are NaN."""
    parts = np.array([*sizes, *(-float(size) for size in sizes), np.nan], np.finfo(dtype).dtype)
    z = np.empty((parts.size, parts.size), dtype)
    z.real, z.imag = parts[:, None], parts
    return z.ravel()


def awkward(dtype):
    info = np.finfo(dtype)
    edge = np.log(info.max)
    sizes = [0, info.tiny * 4, 1e-20, 0.6, 0.8, 1, 2.5, 30, edge + 0.2, edge + 30, edge * 2.02, 1e20, info.max, np.inf]
    return grid(dtype, sizes + [info.smallest_subnormal * 3] * keeps_subnormals(dtype))


def assert_same_parts(got, expected):
    info = np.finfo(expected.dtype)
    least = info.tiny * (8 * info.eps if keeps_subnormals(expected.dtype) else 2)
    for ours, numpys in ((got.real, expected.real), (got.imag, expected.imag)):
        assert_allclose(ours, numpys, rtol=16 * info.eps, atol=least)
        assert_array_equal(np.signbit(ours) | np.isnan(ours), np.signbit(numpys) | np.isnan(numpys))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_in_a_kernel(device, dtype, name):
    function, z = getattr(np, name), awkward(dtype)
    expected = function(z)
    assert_same_parts(mapped(function, z, dtype=expected.dtype), expected)


@pytest.mark.parametrize("name", ["exp2", "log2", "sign", "rint", "reciprocal"])
def test_functions_of_arrays(compiled, dtype, name):
    function, z = getattr(np, name), awkward(dtype)
    assert_same_parts(function(lp.asarray(z)).asnumpy(), function(z))


def pairs(dtype, sizes):
    z = grid(dtype, sizes)
    return np.repeat(z, z.size), np.tile(z, z.size)


def test_division(device, dtype):
    a, b = pairs(dtype, [0, 1e-15, 1, 2, np.finfo(dtype).max / 8, np.inf])
    assert_same_parts(lp.asnumpy(lp.asarray(a) / lp.asarray(b)), a / b)


def test_powers(device, dtype):
    a, b = pairs(dtype, [0, 0.5, 1, 2, 5, np.inf])
    got, expected = lp.asnumpy(lp.asarray(a) ** lp.asarray(b)), a**b
    # A finite power is accurate as a whole, and not in a part that nearly cancels.
    is_ordinary = np.isfinite(expected) & (expected != 0)
    assert_allclose(got[is_ordinary], expected[is_ordinary], rtol=100 * np.finfo(dtype).eps)
    # C leaves the signs of a zero open when its angle is NaN, and they then differ between devices.
    has_no_angle = (expected == 0) & (a != 0) & ~np.isfinite((b * np.log(a)).imag)
    assert not got[has_no_angle].any()
    is_special = ~is_ordinary & ~has_no_angle
    assert_same_parts(got[is_special], expected[is_special])
    assert (lp.asarray([1 + 2j], dtype) ** lp.asarray([5], dtype)).tolist() == [41 - 38j]
